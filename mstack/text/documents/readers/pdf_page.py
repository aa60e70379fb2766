"""What PDFium finds on a page: its words with their places, its rules, and how much of it is pictures."""

from __future__ import annotations

import ctypes
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import pypdfium2.raw as pdfium

from mstack.text.documents.readers.lines import Rule, Word

_BOLD = re.compile(rb"bold|black|heavy|demi|-medi\b|bx\d", re.IGNORECASE)
_LINE_END_HYPHENS = (0x02, 0xAD, 0xFFFE)
_THIN = 2.5  # points; a filled box as thin as this is a rule
_MOST_PATHS = 20_000


def turned(point: Sequence[float], degrees: int) -> tuple[float, float]:
    """A point as seen by someone who reads text set at this angle, with y growing downward."""
    x, y = point
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return (x * cos + y * sin, x * sin - y * cos) if degrees else (x, -y)


def words(page: Any) -> dict[int, list[Word]]:
    """The page's words, by the angle at which they are set."""
    text = page.get_textpage()
    raw, found = text.raw, dict[int, list[Word]]()
    box, matrix, name = pdfium.FS_RECTF(), pdfium.FS_MATRIX(), ctypes.create_string_buffer(128)
    x, y = ctypes.c_double(), ctypes.c_double()
    word, angle, is_raised = None, 0, False
    for i in range(text.count_chars() + 1):
        code = pdfium.FPDFText_GetUnicode(raw, i)
        char = "\xad" if code in _LINE_END_HYPHENS else chr(code) if 0 < code < 0x110000 else " "
        if not char.isspace():
            pdfium.FPDFText_GetLooseCharBox(raw, i, box)
            left, right = box.left, box.right
            if angle:
                left, right = sorted(turned(at, angle)[0] for at in ((left, box.bottom), (right, box.top)))
        if word and (
            char.isspace()
            or word.text[-1] == "\xad"
            or not word.left - 1 <= left < word.right + word.size / 2
        ):
            found.setdefault(angle, []).append(_spelt(word))
            word = None
        if char.isspace():
            continue
        if not word:
            pdfium.FPDFText_GetMatrix(raw, i, matrix)
            pdfium.FPDFText_GetCharOrigin(raw, i, x, y)
            pdfium.FPDFText_GetFontInfo(raw, i, name, len(name), None)
            angle = round(math.degrees(math.atan2(matrix.b, matrix.a)) / 5) * 5 % 360
            size = abs(pdfium.FPDFText_GetFontSize(raw, i)) * math.hypot(matrix.c, matrix.d)
            size = size if size > 2 else max(box.top - box.bottom, 2)  # a bitmap font has no size of its own
            left, right = sorted(
                turned(at, angle)[0] for at in ((box.left, box.bottom), (box.right, box.top))
            )
            base, is_raised = turned((x.value, y.value), angle)[1], False
            word = Word(char, left, right, base, size, bool(_BOLD.search(name.value)))
            continue
        if char.isdigit() and not is_raised:  # or £5 with footnote 1 would read as £51
            pdfium.FPDFText_GetCharOrigin(raw, i, x, y)
            is_raised = word.base - turned((x.value, y.value), angle)[1] > 0.2 * word.size
            char = "^" * is_raised + char
        word = Word(word.text + char, word.left, max(word.right, right), word.base, word.size, word.is_bold)
    text.close()
    return found


def _spelt(word: Word) -> Word:
    """The word with its ligatures written out, and its surrogate pairs joined."""
    if word.text.isascii():
        return word
    text = word.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return word._replace(
        text=re.sub("[\ufb00-\ufb06]", lambda one: unicodedata.normalize("NFKC", one[0]), text)
    )


def drawings(page: Any, angle: int) -> tuple[list[Rule], float, int]:
    """The page's rules, the share of it that images cover, and how many shapes are drawn on it."""
    rules, covered, shapes = list[Rule](), 0.0, 0
    for one in itertools.islice(
        page.get_objects(filter=(pdfium.FPDF_PAGEOBJ_PATH, pdfium.FPDF_PAGEOBJ_IMAGE)), _MOST_PATHS
    ):
        matrix, outer = one.get_matrix(), one.container
        while outer:
            matrix, outer = matrix.multiply(outer.get_matrix()), outer.container
        if one.type == pdfium.FPDF_PAGEOBJ_IMAGE:
            covered += abs(matrix.a * matrix.d - matrix.b * matrix.c)
        else:
            shapes += pdfium.FPDFPath_CountSegments(one)
            rules += _rules(one, matrix, angle)
    return rules, covered / max(math.prod(page.get_size()), 1), shapes


def _rules(path: Any, matrix: Any, angle: int) -> Iterator[Rule]:
    """The straight lines of a path. A filled box gives none unless it is thin, as shading parts no cells."""
    fill, stroke, x, y = ctypes.c_int(), ctypes.c_int(), ctypes.c_float(), ctypes.c_float()
    pdfium.FPDFPath_GetDrawMode(path, fill, stroke)
    figures: list[list[tuple[float, float]]] = []
    for i in range(min(pdfium.FPDFPath_CountSegments(path), _MOST_PATHS)):
        segment = pdfium.FPDFPath_GetPathSegment(path, i)
        pdfium.FPDFPathSegment_GetPoint(segment, x, y)
        if pdfium.FPDFPathSegment_GetType(segment) != pdfium.FPDF_SEGMENT_LINETO or not figures:
            figures.append([])
        figures[-1].append(turned(matrix.on_point(x.value, y.value), angle))
    for points in figures:
        for xs, ys in (
            zip(*pair, strict=True) for pair in (itertools.pairwise(points) if stroke.value else [points])
        ):
            left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
            if bottom - top < _THIN < right - left:
                yield Rule(left, top, right, top)
            elif right - left < _THIN < bottom - top:
                yield Rule(left, top, left, bottom)
