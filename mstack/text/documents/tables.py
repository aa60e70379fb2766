"""Finding the titles, headers and data in a grid of cells. The tables of every format are read here."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mstack.text.documents.grids import BLANK, Cell, Row, check_cells
from mstack.text.documents.headers import (
    SAMPLE,
    all_differ,
    column_names,
    distinct,
    figure_columns,
    has_values,
    header_rows,
    is_a_note,
    is_all_headers,
    texts_of,
)


class Line(NamedTuple):
    """A row of a grid as it is understood. A title or a note has no `header`, not even an empty one."""

    row: int
    values: Sequence[str]
    header: Sequence[str] | None = None
    titles: str = ""  # the table's title, and that of its section


def lines(grid: Sequence[Row]) -> Iterator[Line]:
    """Each row of a grid that is a title or data, in order. The grid may hold tables one below another."""
    width = max(map(len, grid), default=0)
    check_cells(width * len(grid))
    filled = {at: [*row, *[BLANK] * (width - len(row))] for at, row in enumerate(grid) if distinct(row)}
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
    rows = [row[columns.start : columns.stop] for row in grid[: 10 * SAMPLE]]
    figures = figure_columns([row for row in rows if len(distinct(row)) > 1][1:])
    return bool(figures) and 0 not in figures


def _stacked(rows: dict[int, list[Cell]]) -> Iterator[list[int]]:
    """The rows of each table. Another begins at a header that follows a gap or a title, or that is marked."""
    numbers = list(rows)
    wide = [at for at in numbers if len(distinct(rows[at])) > 1]
    start = first = 0
    for i in range(1, len(wide) - 1):
        above, row, below = (rows[at] for at in wide[i - 1 : i + 2])
        is_apart = wide[i] - wide[i - 1] > 1
        is_marked = is_all_headers(row) and not is_all_headers(above) and not is_all_headers(below)
        is_first = i - first < 2  # only a title stands above, and only a gap can tell
        if not (is_apart or is_marked) or (
            is_first and not (is_apart and row[0].text and wide[i + 1] == wide[i] + 1)
        ):
            continue
        after = [rows[at] for at in wide[i + 1 : i + 6]]
        figures = figure_columns(after) | figure_columns([above])
        names_figures = sum(bool(row[x].text) for x in figures) > len(figures) / 2
        places = [[bool(cell.text) for cell in one] for one in (rows[wide[first]], above, row, below)]
        is_reshaped = places[0] == places[1] != places[2] == places[3]
        is_new = (names_figures and all_differ(row)) or (not is_first and (is_marked or is_reshaped))
        # A title that is narrower than its table stays with it.
        if is_new and not has_values(row) and not (is_first and places[1] != places[2]):
            cut = numbers.index(wide[i], start)
            while numbers[cut - 1] != wide[i - 1] and not distinct(rows[numbers[cut - 1]])[0].text.endswith(
                "."
            ):
                cut -= 1  # its titles go with it
            yield numbers[start:cut]
            start, first = cut, i
    yield numbers[start:]


def _table(rows: list[list[Cell]]) -> Iterator[Line]:
    """The lines of one table, whose rows all have text."""
    top, stop = header_rows(rows)
    header = column_names(rows[top:stop]) if stop > top else [""] * len(rows[0] if rows else ())
    for at in range(top):
        yield Line(at, texts_of(distinct(rows[at])))
    title = ", ".join(cell.text for row in rows[:top] for cell in distinct(row))[:200]
    repeats, section, above = [texts_of(row) for row in rows[top:stop]], "", ""
    is_grouped = _is_grouped(rows[stop:])
    for at in range(stop, len(rows)):
        row, values = rows[at], texts_of(rows[at])
        if values in repeats:  # as at the top of each page
            continue
        if is_a_note(row):
            section = "" if values[0].endswith(".") or len(values[0]) > 80 or len(row) == 1 else values[0]
            yield Line(at, values[:1], titles=title)
            continue
        values[1:] = ["" if cell is row[0] else cell.text for cell in row[1:]]
        above = values[0] = values[0] or (above if is_grouped else "")
        yield Line(at, values, header, ", ".join(filter(None, (title, section))))


def _is_grouped(body: Sequence[Row]) -> bool:
    """Whether the first column names each group of rows once, as merged cells do when saved as CSV."""
    rows = [row for row in body[: 10 * SAMPLE] if len(distinct(row)) > 1]
    figures = figure_columns(rows)
    blanks = [row for row in rows if not row[0].text]
    names = {row[1].text for row in rows if row[0].text}
    is_regular = 3 * len(blanks) >= len(rows) or all(row[1].text in names for row in blanks)
    return bool(rows and rows[0][0].text and figures) and 1 not in figures and is_regular
