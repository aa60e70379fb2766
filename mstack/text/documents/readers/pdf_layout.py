"""A page's words in reading order, as paragraphs and tables. Columns of text are read one after another."""

from __future__ import annotations

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mstack.text.documents.grids import Cell
from mstack.text.documents.readers.lines import MARK, Line, Rule, Word, lines_of
from mstack.text.documents.readers.pdf_tables import aligned_table, with_ruled_tables

_MOST_GUTTERS = 6  # that are tried on one part of a page
_ENDS = (".", "!", "?", ":", "。")


class Paragraph(NamedTuple):
    """Lines of text that belong together."""

    lines: list[Line]


Piece = Paragraph | list[list[Cell]]


def layout(words: list[Word], rules: Sequence[Rule]) -> list[Piece]:
    """The paragraphs and tables of a page."""
    return list(_region(lines_of(with_ruled_tables(words, rules)), rules))


def _region(lines: list[Line], rules: Sequence[Rule]) -> Iterator[Piece]:
    while band := _columns(lines):
        start, stop, gutter = band
        yield from _region(lines[:start], rules)
        for side in _sides(lines[start:stop], gutter):
            yield from _region(side, rules)
        lines = lines[stop:]
    text: list[Line] = []
    at = 0
    while at < len(lines):
        stop = _table_end(lines, at)
        grid = lines[at].words[0].grid or (aligned_table(lines[at:stop], rules) if stop > at + 1 else None)
        if grid:
            yield from _paragraphs(text)
            yield grid
            text, at = [], stop
        else:
            text.append(lines[at])
            at += 1
    yield from _paragraphs(text)


def _sides(lines: Sequence[Line], gutter: float) -> tuple[list[Line], list[Line]]:
    words = [word for line in lines for word in line.words]
    return lines_of(w for w in words if w.left < gutter), lines_of(w for w in words if w.left >= gutter)


def _columns(lines: list[Line]) -> tuple[int, int, float] | None:
    """The longest run of lines that is set in columns of text, and where the gap between two of them lies."""
    margin = min((line.left for line in lines), default=0)
    starts = Counter(round(p.left) for line in lines for p in line.phrases if p.left > margin + 8 * line.size)
    found = []
    for gutter in (start - 2 for start, count in starts.most_common(_MOST_GUTTERS) if count > 1):
        is_clear = [not any(p.left < gutter and gutter - 3 < p.right for p in line.phrases) for line in lines]
        runs: list[list[int]] = []
        for at in itertools.compress(range(len(lines)), is_clear):
            is_near = at and (
                lines[at].base - lines[at - 1].base < 2.6 * lines[at].size or lines[at - 1].words[0].grid
            )
            if runs and runs[-1][-1] == at - 1 and is_near:
                runs[-1].append(at)
            else:
                runs.append([at])
        for run in runs:
            # A wide table above or below may happen to leave the gap clear.
            while run and _is_a_row(lines[run[-1]], gutter):
                run.pop()
            run = list(itertools.dropwhile(lambda at: _is_a_row(lines[at], gutter), run))  # noqa: B023
            if run[1:] and _are_columns(*_sides(lines[run[0] : run[-1] + 1], gutter)):
                found.append((run[0], run[-1] + 1, gutter))
    return max(found, key=lambda band: band[1] - band[0], default=None)


def _is_a_row(line: Line, gutter: float) -> bool:
    return (
        len(line.phrases) > 2
        and line.left < gutter < line.right
        and all(len(p.words) < 4 for p in line.phrases)
    )


def _are_columns(left: list[Line], right: list[Line]) -> bool:
    """Whether two sides of a gap are separate texts, and not the cells of the same rows."""
    if not (left and right):
        return False
    prose = [_is_prose(left), _is_prose(right)]
    if all(prose) or not any(prose):
        return all(prose)
    if any(line.words[0].grid for line in left + right):
        return True
    other, own = (right, left) if prose[0] else (left, right)
    level = sum(any(abs(line.base - one.base) < 0.15 * line.size for one in own) for line in other)
    # A table's labels are level with their text, and are fewer than its lines.
    return (
        level < 0.5 * len(other)
        and (len(other) > 2 or prose[0])
        and not (prose[1] and 2 * len(other) <= len(own))
    )


def _is_prose(lines: list[Line]) -> bool:
    """Whether lines are running text: sentences that wrap at the same margin, or that each take a line."""
    width = statistics.quantiles([0, *(line.phrases[0].right - line.left for line in lines)], n=5)[-1]
    long = [len(line.phrases[0].words) > 3 or len(line.phrases[0].text) > 20 for line in lines]
    wraps = sum(
        is_long
        and a.phrases[0].right - a.left > 0.7 * width
        and b.text[:1].isalpha()
        and not b.text[0].isupper()
        for (a, b), is_long in zip(itertools.pairwise(lines), long, strict=False)
    )
    whole = sum(
        is_long and line.phrases[0].text.endswith((".", "。"))
        for line, is_long in zip(lines, long, strict=True)
    )
    return (wraps > 0 and wraps + whole > max(1, len(lines) / 4)) or (whole > 1 and 2 * whole >= len(lines))


def _table_end(lines: list[Line], start: int) -> int:
    """Where the lines stop that may form a table with this one."""
    stop = start + 1
    if len(lines[start].phrases) < 2:
        return stop
    for at in range(start + 1, len(lines)):
        line, before, last = lines[at], lines[at - 1], lines[stop - 1]
        gaps = [b.base - a.base for a, b in itertools.pairwise(lines[start : min(at, start + 8)])]
        gap, is_alone = line.base - before.base, len(line.phrases) == 1
        wide = max(
            [lines[start], *lines[max(start, stop - 4) : stop]][::-1], key=lambda one: len(one.phrases)
        )
        crosses = is_alone and line.left < wide.phrases[0].right and line.right > wide.phrases[1].left
        is_far = gap > 4 * line.size or (gaps and gap > max(2.2 * line.size, 1.6 * max(gaps)))
        if line.words[0].grid or crosses or is_far or (is_alone and line.size > 1.15 * last.size):
            break
        is_wrapped = (
            at == stop
            and gap < 1.45 * line.size
            and (line.left > wide.phrases[0].right or line.text[0].islower())
        )
        if not is_alone or is_wrapped:
            stop = at + 1
    return stop


def _paragraphs(lines: list[Line]) -> Iterator[Paragraph]:
    gaps = [(b.base - a.base) / b.size for a, b in itertools.pairwise(lines) if b.text[0].islower()]
    usual = min(statistics.median(gaps), 2.4) if gaps else 1.3
    own: list[Line] = []
    for line in lines:
        if own and _begins_anew(own[-1], line, usual):
            yield Paragraph(own)
            own = []
        own.append(line)
    if own:
        yield Paragraph(own)


def _begins_anew(before: Line, line: Line, usual: float) -> bool:
    runs_on = line.text[0].islower() and not before.text.endswith(_ENDS)
    is_an_item = MARK.fullmatch(line.words[0].text) and (
        re.match(r"[^\w(–—-]", line.text) or len(before.text) < 60 or before.text.endswith((*_ENDS, ";"))
    )
    is_restyled = abs(line.size - before.size) > 0.1 * line.size or (
        line.is_bold != before.is_bold and not runs_on
    )
    return bool(is_an_item) or is_restyled or line.base - before.base > 1.25 * usual * line.size
