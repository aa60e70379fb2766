"""Finding the titles, headers and data in a grid of cells. The tables of every format are read here."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mstack.text.documents.grids import BLANK, Cell, Row, check_cells
from mstack.text.quantities import quantities, standard_dates

_SAMPLE = 30  # rows that a table's header is told from
_MOST_LEVELS = 4  # of a header
_LONGEST_LABEL = 120  # characters
_FIGURE = re.compile(r"\W{0,4}(?:[A-Z]{1,3}\$|[A-Z]{3} )?\d[\d\s.,:/'’–-]*+(?:\W*+\w++){0,4}\W*")
_DATED = re.compile(r"\d [A-Z][a-z]+ \d{4}|\d[./-]\d\d?[./-]\d\d")
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-–/]\d\d(?:\d\d)?)?")


class Line(NamedTuple):
    """A row of a grid as it is understood. A title or a note has no `header`, not even an empty one."""

    row: int
    values: Sequence[str]
    header: Sequence[str] | None = None
    titles: str = ""  # the table's title, and that of its section


def is_figure(text: str) -> bool:
    """Whether a cell holds a number, an amount, a date or a time, with at most a few words after it."""
    return len(text) < 60 and bool(_FIGURE.fullmatch(text))


def lines(grid: Sequence[Row]) -> Iterator[Line]:
    """Each row of a grid that is a title or data, in order. The grid may hold tables one below another."""
    width = max(map(len, grid), default=0)
    check_cells(width * len(grid))
    filled = {at: [*row, *[BLANK] * (width - len(row))] for at, row in enumerate(grid) if _distinct(row)}
    for numbers in _stacked(filled):
        rows = [filled[at] for at in numbers]
        used = [x for x in range(width) if any(r[x].text and not (x and r[x] is r[x - 1]) for r in rows)]
        rows = [[row[x] for x in used] for row in rows]
        yield from (line._replace(row=numbers[line.row]) for line in _table(rows))


def side_by_side(grid: Sequence[Row]) -> list[range]:
    """The columns of each table in a rectangular grid. A blank column that is only a spacer parts nothing."""
    used = [any(cell.text for cell in column) for column in zip(*grid, strict=True)]
    runs = [list(run) for is_used, run in itertools.groupby(range(len(used)), used.__getitem__) if is_used]
    found: list[range] = []
    for run in runs:
        own = range(run[0], run[-1] + 1)
        if found and not (_stands_alone(grid, found[-1]) and _stands_alone(grid, own)):
            own = range(found.pop().start, own.stop)
        found.append(own)
    return found


def _stands_alone(grid: Sequence[Row], columns: range) -> bool:
    """Whether some columns make a table by themselves: names in the first, and figures after it."""
    rows = [row[columns.start : columns.stop] for row in grid[: 10 * _SAMPLE]]
    figures = _figure_columns([row for row in rows if len(_distinct(row)) > 1][1:])
    return bool(figures) and 0 not in figures


def _distinct(row: Row) -> list[Cell]:
    return list(dict.fromkeys(cell for cell in row if cell.text))


def _texts(row: Row) -> list[str]:
    return [cell.text for cell in row]


def _figure_columns(rows: Sequence[Row]) -> set[int]:
    """The columns in which at least half of the filled cells are figures."""
    columns = ([cell.text for cell in column if cell.text] for column in zip(*rows[:_SAMPLE], strict=True))
    return {x for x, texts in enumerate(columns) if texts and 2 * sum(map(is_figure, texts)) >= len(texts)}


def _has_values(row: Row) -> bool:
    """Whether a row holds a figure that is not a year, as years often head columns."""
    return any(is_figure(cell.text) and not _PERIOD.fullmatch(cell.text) for cell in row)


def _is_marked(row: Row) -> bool:
    return all(cell.is_header for cell in _distinct(row))


def _stacked(rows: dict[int, list[Cell]]) -> Iterator[list[int]]:
    """The rows of each table. Another begins at a header that follows a gap or a title, or that is marked."""
    numbers = list(rows)
    wide = [at for at in numbers if len(_distinct(rows[at])) > 1]
    start = first = 0
    for i in range(1, len(wide) - 1):
        above, row, below = (rows[at] for at in wide[i - 1 : i + 2])
        is_apart = wide[i] - wide[i - 1] > 1
        is_marked = _is_marked(row) and not _is_marked(above) and not _is_marked(below)
        is_first = i - first < 2  # only a title stands above, and only a gap can tell
        if not (is_apart or is_marked) or (
            is_first and not (is_apart and row[0].text and wide[i + 1] == wide[i] + 1)
        ):
            continue
        after = [rows[at] for at in wide[i + 1 : i + 6]]
        figures = _figure_columns(after) | _figure_columns([above])
        names_figures = sum(bool(row[x].text) for x in figures) > len(figures) / 2
        places = [[bool(cell.text) for cell in one] for one in (rows[wide[first]], above, row, below)]
        is_reshaped = places[0] == places[1] != places[2] == places[3]
        is_new = (names_figures and _all_differ(row)) or (not is_first and (is_marked or is_reshaped))
        # A title that is narrower than its table stays with it.
        if is_new and not _has_values(row) and not (is_first and places[1] != places[2]):
            cut = numbers.index(wide[i], start)
            while numbers[cut - 1] != wide[i - 1] and not _distinct(rows[numbers[cut - 1]])[0].text.endswith(
                "."
            ):
                cut -= 1  # its titles go with it
            yield numbers[start:cut]
            start, first = cut, i
    yield numbers[start:]


def _all_differ(row: Row) -> bool:
    """Whether a row's cells are words that all differ, unlike "Free, Free" or a dash for no value."""
    texts = _texts(_distinct(row))
    return len(set(texts)) == len(texts) and all(re.search(r"\w", text) for text in texts)


def _table(rows: list[list[Cell]]) -> Iterator[Line]:
    """The lines of one table, whose rows all have text."""
    top, stop = _header_rows(rows)
    header = _labels(rows[top:stop]) if stop > top else [""] * len(rows[0] if rows else ())
    for at in range(top):
        yield Line(at, _texts(_distinct(rows[at])))
    title = ", ".join(cell.text for row in rows[:top] for cell in _distinct(row))[:200]
    repeats, section, above = [_texts(row) for row in rows[top:stop]], "", ""
    is_grouped = _is_grouped(rows[stop:])
    for at in range(stop, len(rows)):
        row, values = rows[at], _texts(rows[at])
        if values in repeats:  # as at the top of each page
            continue
        if _is_a_note(row):
            section = "" if values[0].endswith(".") or len(values[0]) > 80 or len(row) == 1 else values[0]
            yield Line(at, values[:1], titles=title)
            continue
        values[1:] = ["" if cell is row[0] else cell.text for cell in row[1:]]
        above = values[0] = values[0] or (above if is_grouped else "")
        yield Line(at, values, header, ", ".join(filter(None, (title, section))))


def _is_a_note(row: Row) -> bool:
    """Whether a row is one text at the left: a section's title, or a note."""
    return (
        len(_distinct(row)) == 1
        and bool(row[0].text)
        and (len(row) != 2 or row[0] is row[1] or row[0].is_header)
    )


def _is_grouped(body: Sequence[Row]) -> bool:
    """Whether the first column names each group of rows once, as merged cells do when saved as CSV."""
    rows = [row for row in body[: 10 * _SAMPLE] if len(_distinct(row)) > 1]
    figures = _figure_columns(rows)
    blanks = [row for row in rows if not row[0].text]
    names = {row[1].text for row in rows if row[0].text}
    is_regular = 3 * len(blanks) >= len(rows) or all(row[1].text in names for row in blanks)
    return bool(rows and rows[0][0].text and figures) and 1 not in figures and is_regular


def _header_rows(rows: Sequence[Row]) -> tuple[int, int]:
    """Where a table's header starts and stops. Titles come before it. With no header, the two are equal."""
    sizes = {
        at: sum(map(bool, _texts(row))) for at, row in enumerate(rows[:_SAMPLE]) if len(_distinct(row)) > 1
    }
    if not sizes:
        return 0, 0
    counts = Counter(sizes.values())
    usual = max(counts, key=lambda size: (counts[size] * size, size))
    first = next(at for at, size in sizes.items() if 2 * size > usual or _is_marked(rows[at]))
    full = next(at for at, size in sizes.items() if size + (not rows[at][0].text) >= usual)
    if first < full < first + 10 and not _has_values(rows[full]) and _figure_columns(rows[full + 1 :]):
        first = full  # what stands above it is a preamble, or an upper level
    if first and len(rows[0]) == 2 and not rows[first - 1][0].text:  # a blank corner, and one column's name
        first -= 1
    last = first
    while last + 2 < len(rows) and last - first < _MOST_LEVELS and _goes_on(rows, last):
        last += 1
    above = [_texts(row) for row in rows[: last + 1]]
    body = [
        row
        for row in rows[last + 1 : last + 10 * _SAMPLE]
        if not _is_a_note(row) and _texts(row) not in above
    ][:_SAMPLE]
    if not body or (last == first and _is_data(rows[last], body)):
        return last, last
    top = last
    while top and last - top < _MOST_LEVELS and _is_level(rows[top - 1], rows[top : last + 1]):
        top -= 1
    return top, last + 1


def _goes_on(rows: Sequence[Row], at: int) -> bool:
    """Whether the row after this one is still part of the header, or is the header below a title."""
    row, below, body = rows[at], rows[at + 1], rows[at + 2 : at + 2 + _SAMPLE]
    if _is_marked(below) and len(_distinct(below)) > 1 and not all(map(_is_marked, body)):
        return not _is_alike(below, body)  # a total may be in bold too
    figures = _figure_columns(body)
    if len(_distinct(below)) == 1 and below[0].text:
        return False
    if _has_values([below[x] for x in figures] or below):
        return False
    if any(a is b and a.text for a, b in zip(row, below, strict=True)):
        return True
    if not below[0].text and body[0][0].text and figures:  # units, or the lower of two levels
        return True
    is_whole = all(_texts(row[1:])) and len(set(_texts(row))) == len(row)
    is_fuller = all(_texts(below[1:]))
    if figures:
        if not any(re.search(r"\w\w", below[x].text) for x in figures):
            return False
        if is_whole:  # a title that fills the row, as in "Prices, printed 2026-01-03"
            is_dated = re.search(r"\d", row[0].text) or _DATED.search(standard_dates(row[-1].text))
            return len(row) == 2 and bool(is_dated) and is_fuller and _all_differ(below)
        return not any(_PERIOD.fullmatch(below[x].text) for x in figures & {0})
    is_sparse = len(_distinct(row)) < len(row) - (not row[0].text)
    return (
        is_sparse
        and is_fuller
        and (not _is_marked(row) or len(set(row) - {BLANK}) < sum(map(bool, _texts(row))))
    )


def _is_data(row: Row, body: Sequence[Row]) -> bool:
    """Whether a table's first row is like those below it, so that the table has no header."""
    if _is_marked(row) or not row[0].text:
        return False
    body = [one for one in body if len(_distinct(one)) > 1]

    if len(row) == 2:  # it may be a list of names and values, such as "Check-in, 3 pm"
        kinds = [found[0].kind for one in body if (found := quantities(one[1].text))]
        if row[0].is_header or row[0].text.endswith(":") or len(set(kinds) - {None}) > 1:
            return True
        if 1 in _figure_columns(body):
            return _has_values(row[1:]) and (len(kinds) < 2 or _is_alike(row, body))
        return len(row[1].text) > 40 or any(re.search(r"\d", one[1].text) for one in (row, *body))
    steps = [int(cell.text) for cell in row[1:] if cell.text.isdecimal() and len(cell.text) < 9]
    is_a_scale = len(steps) == len(row) - 1 > 2 and steps == sorted(set(steps))  # as in sizes 10, 50, 100
    return _is_alike(row, body) and not is_a_scale


def _is_alike(row: Row, body: Sequence[Row]) -> bool:
    """Whether a row has figures where those below it do, and in the same units."""

    def units(x: int, rows: Sequence[Row]) -> set[str]:
        return {re.sub(r"[\d.,\s−-]+", "", one[x].text) for one in rows if is_figure(one[x].text)}

    figures = _figure_columns(body)
    return bool(figures) and _has_values(row) and all(units(x, [row]) & units(x, body) for x in figures)


def _is_level(row: Row, lower: Sequence[Row]) -> bool:
    """Whether a row above a header is a level of it, and not a title."""
    labels = _labels(lower)
    if row[0].text and len(_distinct(row)) == 1 and (all(labels) or row[0] is row[-1]):
        return False
    if not row[0].text or not labels[0] or len(set(labels)) < len(labels) or not all(labels):
        return True
    is_merged = any(a is b and a.text for a, b in itertools.pairwise(row))
    is_titled = row[0] is row[1] and any(re.search(r"\d", cell.text) for cell in row)
    return (is_merged and not is_titled) or row[0] is lower[0][0]


def _labels(levels: Sequence[Row]) -> list[str]:
    """Each column's header, with the levels above it first: "Peak Single"."""
    labels = [text.strip("-") if levels[1:] else text for text in _texts(levels[-1])]  # a dash for no unit
    for row, lower in reversed(list(itertools.pairwise(levels))):
        groups = _spread(row, labels)
        labels = [
            own if cell is under or group == own else f"{group} {own}".strip()
            for group, own, cell, under in zip(groups, labels, row, lower, strict=True)
        ]
        labels = [own or group for own, group in zip(labels, groups, strict=True)]
    return [label[:_LONGEST_LABEL] for label in labels]


def _spread(row: Row, below: Sequence[str]) -> list[str]:
    """A header's upper level, with each label over all of its columns even if the cells are not merged."""
    texts = _texts(row)
    start = next((x for x, label in enumerate(below) if label and below.count(label) > 1), None)
    if start is not None:  # "Single, Return, Single, Return" shows where each group begins
        edges = [x for x, label in enumerate(below) if label == below[start]]
        for a, b in itertools.pairwise([*edges, 2 * edges[-1] - edges[-2]]):
            if len(own := set(texts[a:b]) - {""}) == 1:
                texts[a:b] = [own.pop()] * len(texts[a:b])
        return texts
    places = [x for x, text in enumerate(texts) if text and x]
    if len(places) > 1 and all(texts[x + 1 : x + 2] == [""] for x in places):
        texts[1:] = itertools.accumulate(texts[1:], lambda left, own: own or left)
    elif len(places) > 1 and all(x > 1 and not texts[x - 1] for x in places):  # set flush right
        texts[:0:-1] = itertools.accumulate(texts[:0:-1], lambda right, own: own or right)
    return texts
