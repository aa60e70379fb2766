"""Grids of cells, as the readers hand them over, and the limit on their size."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mstack.errors import InputError

CELL_LIMIT = 1_000_000  # in one file, counting the blank and merged cells inside its tables


class Refused(InputError):
    """A file cannot be read. The message goes on from the file's name, which the reader does not know."""


@dataclass(frozen=True, eq=False, slots=True)
class Cell:
    """A cell's text, and whether its file marks it as a header. A merged cell repeats one object."""

    text: str = ""
    is_header: bool = False


BLANK = Cell()
Row = Sequence[Cell]


class Grid(NamedTuple):
    """The filled part of a sheet, with the number from 0 that each row and column has there."""

    cells: list[list[Cell]]
    rows: list[int]
    columns: list[int]

    @classmethod
    def of(cls, cells: Mapping[tuple[int, int], Cell]) -> Grid:
        """The grid of cells given by row and column. Each gap shrinks to one, so a far cell costs nothing."""
        filled = [at for at, cell in cells.items() if cell.text]
        rows, columns = _with_gaps(y for y, _ in filled), _with_gaps(x for _, x in filled)
        check_cells(len(rows) * len(columns))
        return cls([[cells.get((y, x), BLANK) for x in columns] for y in rows], rows, columns)

    def name(self, row: int, columns: range) -> str:
        """The filled cells of a row, among these columns, as a spreadsheet names them: "A3:C3"."""
        own = [self.columns[x] for x in columns if self.cells[row][x].text]
        return ":".join(dict.fromkeys(cell_name(self.rows[row], x) for x in own[:1] + own[-1:]))


def cell_name(row: int, column: int) -> str:
    """A cell's name, such as "B3", from its row and column counted from 0."""
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def check_cells(count: int) -> None:
    """Refuse a file that has more cells than the limit."""
    if count > CELL_LIMIT:
        raise Refused(f"has more than the limit of {CELL_LIMIT:,} cells.")


def _with_gaps(numbers: Iterable[int]) -> list[int]:
    used = sorted(set(numbers))
    return sorted({*used, *(a + 1 for a, _ in itertools.pairwise(used))})
