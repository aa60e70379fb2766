"""PDF, through PDFium: headings, paragraphs and tables page by page, with OCR for scans."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import pypdfium2

from mstack.text.documents.grids import Cell, Refused
from mstack.text.documents.model import Place, Unread
from mstack.text.documents.readers import ocr, pdf_page
from mstack.text.documents.readers.blocks import Block, Table, Text, check_pages, tidy
from mstack.text.documents.readers.kinds import ENCRYPTED
from mstack.text.documents.readers.lines import MARK, Word, unwrapped
from mstack.text.documents.readers.pdf_layout import Paragraph, layout
from mstack.text.sentences import sentences

_FEW = 200  # characters, such as a scanner's stamp
_MARGIN = 0.1  # of a page's height, where running headers and footers stand
_WORD = re.compile(r"[^\W\d]+")


class _Text(NamedTuple):
    """A paragraph, with what tells whether it is a heading or a running header."""

    text: str
    place: Place
    size: int
    is_bold: bool
    in_margin: bool


def read(data: bytes, language: str | None) -> Iterator[Block]:
    """The blocks of a PDF. Scans are read if OCR has a `language`."""
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise Refused(ENCRYPTED) from None
        raise
    with document:
        check_pages(len(document), "pages")
        if document.get_formtype() == pypdfium2.raw.FORMTYPE_XFA_FULL:
            raise Refused("is an XFA form, which only Adobe's programs can show. Print it to a PDF.")
        document.init_forms()
        found = [one for number in range(len(document)) for one in _page(document, number, language)]
    if not found:
        raise Refused("holds no text, and no scan for OCR. Its pages are blank or damaged.")
    yield from _mended(_across_pages(_blocks(_without_running_text(found))))


def _page(document: Any, number: int, language: str | None) -> Iterator[_Text | Table | Unread]:
    place = Place(page=number + 1)
    try:
        page = document[number]
        if (
            document.formenv and page.flatten() == pypdfium2.raw.FLATTEN_SUCCESS
        ):  # a form's entries become text
            page.close()
            page = document[number]
        words = pdf_page.words(page)
    except pypdfium2.PdfiumError:
        yield Unread(place, "it is damaged")
        return
    angles = sorted(words, key=lambda angle: -len(words[angle])) or [0]
    rules, covered, shapes = pdf_page.drawings(page, angles[0])
    text = "".join(word.text for own in words.values() for word in own)
    is_garbled = 3 * sum(
        unicodedata.category(char) in ("Cc", "Co", "Cn") or char == "\ufffd" for char in text
    ) > len(text)
    edges = sorted(
        pdf_page.turned(corner, angles[0])[1] for corner in (page.get_bbox()[:2], page.get_bbox()[2:])
    )
    if is_garbled or (len(text) < _FEW and (covered > (0.3 if text else 0) or (shapes > 500 and not text))):
        what = "its fonts do not say which letters they show" if is_garbled else "it is a scan or a picture"
        scanned, why = _scanned(page, language)
        if sum(len(word.text) for word in scanned) > (0 if is_garbled else 1.2 * len(text)):
            words, angles, rules, edges = {0: scanned}, [0], [], [0, page.get_height()]
        elif not scanned:
            yield Unread(place, f"{what}. {why}")
            words = {} if is_garbled else words
    page.close()
    margin = _MARGIN * (edges[1] - edges[0])
    for angle in angles:
        pieces = layout(words.get(angle, []), rules if angle == angles[0] else [])
        for piece in pieces:
            if isinstance(piece, Paragraph):
                first, last = piece.lines[0], piece.lines[-1]
                in_margin = (
                    last.base < edges[0] + margin or first.base > edges[1] - margin or angle != angles[0]
                )
                in_margin = in_margin or (piece is pieces[-1] and first.text == str(number + 1))
                is_bold = all(line.is_bold for line in piece.lines)
                size = round(first.size) if angle == angles[0] else 0  # a watermark is no heading
                yield _Text(_joined(piece), place, size, is_bold, in_margin)
            else:
                yield Table(piece, [place] * len(piece))


def _scanned(page: Any, language: str | None) -> tuple[list[Word], str]:
    """A page's words by OCR, and what to tell the user if there are none."""
    try:
        return (ocr.words(page, language), "OCR found no text") if language else ([], ocr.ADVICE)
    except RuntimeError as error:
        return [], f"OCR failed: {tidy(str(error))[:200]}"


def _joined(paragraph: Paragraph) -> str:
    """A paragraph's text. A line break stays only where the next word would have fitted on the line."""
    right, text = max(line.right for line in paragraph.lines), ""
    for before, line in zip([None, *paragraph.lines], paragraph.lines, strict=False):
        word = line.words[0]
        is_wrapped = (
            before and len(before.text) > 25 and before.right + line.size + word.right - word.left > right
        )
        is_an_entry = re.match(r"[^:.]{1,30}:\s", line.text) and not line.text[0].islower()
        text = unwrapped(
            [text, line.text], " " if (is_wrapped and not is_an_entry) or line.text[0].islower() else "\n"
        )
    return text


def _without_running_text(found: list[_Text | Table | Unread]) -> list[_Text | Table | Unread]:
    """The blocks without page numbers, and with a running header or footer only where it first stands."""
    seen, kept = set[object](), []
    for one in found:
        if isinstance(one, _Text) and one.in_margin:
            # The same text, but for one number that keeps step with the page's.
            keys: set[object] = {one.text} | {
                (one.text[: n.start()], int(n[0]) - (one.place.page or 0), one.text[n.end() :])
                for n in re.finditer(r"\b\d{1,4}\b", one.text[:200])
            }
            is_repeated = bool(keys & seen)
            seen |= keys
            if is_repeated or re.fullmatch(r"\W*\d{1,4}\W*", one.text):
                continue
        kept.append(one)
    return kept


def _blocks(found: list[_Text | Table | Unread]) -> Iterator[tuple[Block, bool]]:
    """Each block, and whether it stands in a margin. A heading is short, and large or bold."""
    sizes = Counter[int]()
    for one in found:
        if isinstance(one, _Text):
            sizes[one.size] += len(one.text)
    body = max(sizes, key=sizes.__getitem__, default=0)
    larger = sorted((size for size in sizes if size > 1.12 * body), reverse=True)
    for one in found:
        if not isinstance(one, _Text):
            yield one, False
            continue
        mark, _, rest = one.text.partition(" ")
        is_short = (
            len(one.text) < 120 and not one.text.endswith((".", ",", ";")) and bool(_WORD.search(one.text))
        )
        if is_short and (one.size in larger or (one.is_bold and one.size >= body)):
            yield Text(one.text, "heading", sum(size > one.size for size in larger) + 1, one.place), False
        elif MARK.fullmatch(mark) and rest:
            yield Text(one.text if mark.endswith((".", ")")) else rest, "item", place=one.place), False
        else:
            yield Text(one.text, place=one.place), one.in_margin and len(one.text) < 100


def _across_pages(blocks: Iterator[tuple[Block, bool]]) -> list[Block]:
    """The blocks, with each table or sentence that a page or a column cuts joined again."""
    kept: list[Block] = []
    last = 0  # the last block that is not in a margin
    for block, in_margin in blocks:
        before = kept[last] if kept else None
        if isinstance(before, Table) and isinstance(block, Table) and _goes_on(before, block):
            # The blank row lets a table with a header of its own be told apart.
            kept[last] = Table(
                [*before.grid, [], *block.grid], [*before.places, block.places[0], *block.places]
            )
            continue
        cut = next((at for at in (len(kept) - 1, last) if kept and _runs_on(kept[at], block)), None)
        if cut is not None and isinstance(start := kept[cut], Text) and isinstance(block, Text):
            _, end = next(sentences(block.text))
            kept[cut] = start._replace(text=unwrapped([start.text, block.text[:end]]))
            block = block._replace(text=block.text[end:].strip())
            if not block.text:
                last = cut
                continue
        kept.append(block)
        last = last if in_margin else len(kept) - 1
    return kept


def _goes_on(before: Table, table: Table) -> bool:
    return (
        len(before.grid[-1]) == len(table.grid[0])
        and (before.places[-1].page or 0) + 1 == table.places[0].page
    )


def _runs_on(before: Block, text: Block) -> bool:
    if not (isinstance(before, Text) and isinstance(text, Text)):
        return False
    is_cut = (
        before.form != "heading" and len(before.text) > 25 and not before.text.endswith((".", "!", "?", ":"))
    )
    return is_cut and text.form == "prose" and text.text[0].islower()


def _mended(blocks: list[Block]) -> Iterator[Block]:
    """The blocks with a hyphen at a line's end kept only if both halves are words elsewhere in the file."""
    texts = [one.text for one in blocks if isinstance(one, Text)]
    known = set(_WORD.findall(re.sub(r"\w*\xad\w*", "", " ".join(texts).lower())))

    def rejoin(found: re.Match[str]) -> str:
        a, b = found[1], found[2]
        is_one_word = (
            a.isalpha()
            and b.islower()
            and b.isalpha()
            and (f"{a}{b}".lower() in known or not {a.lower(), b} <= known)
        )
        return a + b if is_one_word else f"{a}-{b}"

    def mend(text: str) -> str:
        return re.sub(r"\b(\w+)\xad(\w*)", rejoin, text) if "\xad" in text else text

    for block in blocks:
        if isinstance(block, Table):
            cells = {cell: Cell(tidy(mend(cell.text)), cell.is_header) for row in block.grid for cell in row}
            yield block._replace(grid=[[cells[cell] for cell in row] for row in block.grid])
        else:
            yield block._replace(text=mend(block.text)) if isinstance(block, Text) else block
