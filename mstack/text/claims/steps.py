"""An answer as the steps that a judge scores."""

from __future__ import annotations

import itertools
import math
import re
from bisect import bisect_left
from collections.abc import Iterable

from mstack.text.claims.markdown import block_tokens, line_spans
from mstack.text.code import blocks, parts
from mstack.text.sentences import sentences

MOST = 12  # where each step costs a call
MOST_IN_ONE_CALL = 40

Span = tuple[int, int]

_FORMULA = re.compile(
    r"\\\[.{0,4000}?\\\]|\$\$.{0,4000}?\$\$|\\begin\{([\w*]{1,20})\}.{0,4000}?\\end\{\1\}", re.DOTALL
)
_INLINE_FORMULA = re.compile(r"\\\(.{0,600}?\\\)", re.DOTALL)
# A heading, a line in bold or a bare number. With a figure after "=", it is working and no title.
_TITLE = re.compile(r"(?:#{1,6} [^=\n]*|(?:\d+[.)] +)?\*\*[^*=\n]+\*\*:?|\d+[.)])")
_NUMBERED = re.compile(r"#{1,6} |\W{0,2}(?:\w+ )?\d{1,2}[.):]\W{0,2}\s")  # as "2. " and "**Step 2:** "


def steps(text: str, most: int = MOST) -> list[Span]:
    """The spans of an answer's steps: its paragraphs and numbered items, else its lines, else its sentences.

    The first of those that gives three steps is used. A formula, a table or a block of code is never cut, and
    stays with the words that lead into it. Neighbours are joined to keep to `most`, so no text is left out.
    """
    whole_lines = line_spans(text)
    lines = [start for start, _ in whole_lines]
    tokens = [(token, token.map) for token in block_tokens(text) if token.map]
    whole = [found.span() for pattern in (_FORMULA, _INLINE_FORMULA) for found in pattern.finditer(text)]
    whole += [
        (lines[first], lines[min(last, len(lines) - 1)])
        for token, (first, last) in tokens
        if token.type in ("fence", "table_open")
    ]
    paragraphs = [
        lines[first]
        for token, (first, _) in tokens
        if token.level == 0 or (token.level == 1 and token.type == "list_item_open" and token.info)
    ]
    ends = (span for line in whole_lines for span in sentences(text, *line))
    spans: list[Span] = []
    for cuts in (paragraphs, lines, (start for start, _ in ends)):
        if len(spans := _joined(text, _pieces(text, cuts, whole))) >= 3:
            break
    size = max(math.ceil(len(spans) / most), 1)
    return [(spans[i][0], spans[i : i + size][-1][1]) for i in range(0, len(spans), size)]


def program_steps(text: str) -> list[Span]:
    """The spans of a program's steps: one for each function or class, with all the text up to the next."""
    starts = sorted(start for start, _ in parts(text).values()) or [start for start, _ in blocks(text)]
    return _pieces(text, starts[1:MOST_IN_ONE_CALL], ())


def _pieces(text: str, cuts: Iterable[int], whole: Iterable[Span]) -> list[Span]:
    """The text cut at each offset that lies inside no `whole` span, without the space around the pieces."""
    edges = sorted({0, *cuts, len(text)})
    for start, end in whole:
        del edges[bisect_left(edges, start + 1) : bisect_left(edges, end)]
    found = ((start, text[start:end]) for start, end in itertools.pairwise(edges))
    return [(at + len(p) - len(p.lstrip()), at + len(p.rstrip())) for at, p in found if p.strip()]


def _joined(text: str, pieces: list[Span]) -> list[Span]:
    """The pieces, with each that is no step by itself joined to the one that it belongs with."""
    found: list[Span] = []
    before = ""
    for start, end in pieces:
        piece = text[start:end]
        leads_in = before.rstrip("*_").endswith((":", "：")) and not _NUMBERED.match(piece)
        follows_words = bool(_FORMULA.match(piece)) and before[-1:].isalpha()  # "... which gives"
        if found and (leads_in or follows_words or _TITLE.fullmatch(before) or _is_a_rule(piece)):
            found[-1] = (found[-1][0], end)
        else:
            found.append((start, end))
        before = piece
    return found


def _is_a_rule(piece: str) -> bool:
    return not any(map(str.isalnum, piece))
