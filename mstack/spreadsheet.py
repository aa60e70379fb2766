"""Reading a table with a header, from CSV as people save it or from an Excel workbook."""

from __future__ import annotations

import io
import warnings
import zipfile
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from mstack.errors import InputError
from mstack.files import Record, delimiters, read_bytes, records

FILE_LIMIT = 200 * 2**20

_HEADER_WITHIN = 20  # rows
_LAST_ROW = 2**20  # Excel's
_MOST_COLUMNS = 1000  # of a workbook, where one stray cell far to the right pads its whole row


@dataclass(frozen=True)
class Header:
    """How to know a table's header."""

    name: Callable[[str], str | None]  # the field that a column's title stands for, if any
    needs: Set[str]  # one of these fields must be there
    wanted: str  # the same, in words
    may_repeat: Set[str] = frozenset()  # the fields that columns with different titles may hold

    def known(self, cells: list[str]) -> int:
        """Return how many fields these titles name, or 0 if they cannot be the header."""
        names = {self.name(cell) for cell in cells} - {None}
        return len(names) if names & self.needs else 0


@dataclass(frozen=True)
class TableRow:
    """A row's filled cells with their columns' titles, or what is wrong with it."""

    row: int  # as a spreadsheet numbers it
    line: int  # of a CSV file, where it starts
    cells: list[tuple[str, str]]
    problem: str | None = None


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def read_table(path: Path, text: str, header: Header) -> Iterator[TableRow]:
    """Yield the rows below the header. `text` is the file's, unless it is a workbook."""
    if is_workbook(path):
        table, delimiter = _best_sheet(path, header), ""
        numbers = [record.line for record in table]
    elif text.strip():
        delimiter = max(
            delimiters(text), key=lambda one: _find_header(records(text[:200_000], one), header)[:2]
        )
        table = records(text, delimiter)
        numbers = list(_row_numbers(table, text))
    else:
        return
    known, _, top = _find_header(table, header)
    if not known:
        raise InputError(f"{path} has no header row with {header.wanted}.")
    titles, name = table[top].cells, header.name
    names = [title if name(title) in header.may_repeat else name(title) for title in titles]
    if twice := [one for one in names if one and names.count(one) > 1]:
        place = f"{'line' if delimiter else 'row'} {table[top].line}"
        raise InputError(f"{path}, {place}: more than one column holds the {twice[0]}.")
    for number, record in islice(zip(numbers, table, strict=True), top + 1, None):
        cells, problem = record.cells, None
        if all(
            a == b or (name(a) and name(a) == name(b)) for a, b in zip_longest(cells, titles, fillvalue="")
        ):
            continue  # the header again, as when files were joined
        if delimiter and len(titles) == 1 and len(cells) > 1:  # a plain list, whose commas are just commas
            cells = [text[record.start : record.end].strip()]
        if record.unclosed:
            problem = "It opens a quote that is never closed."
        elif delimiter and any(cells[len(titles) :]):
            problem = (
                f"It has {len(cells)} cells for {len(titles)} columns. "
                f"Put quotes around text that holds a {delimiter!r}."
            )
        filled = [(title, cell) for title, cell in zip(titles, cells, strict=False) if cell]
        yield TableRow(number, record.line, [] if problem else filled, problem)


def _find_header(table: list[Record], header: Header) -> tuple[int, int, int]:
    """Return the known names, the filled cells and the index of the row that has most of them.

    The first row with a known name is not enough, as a title may well be "Questions".
    """
    options = (
        (header.known(record.cells), sum(map(bool, record.cells)), top)
        for top, record in enumerate(table[:_HEADER_WITHIN])
    )
    return max(options, key=lambda option: option[:2], default=(0, 0, 0))


def _row_numbers(table: list[Record], text: str) -> Iterator[int]:
    """Yield each record's row in a spreadsheet, which shows neither a cell's line breaks nor `sep=;`."""
    hidden = int(text.lstrip('"')[:4].lower() == "sep=")
    for record in table:
        yield record.line - hidden
        hidden += text.count("\n", record.start, record.end)


def _best_sheet(path: Path, header: Header) -> list[Record]:
    """Return the filled rows of the first sheet whose header names the most fields."""
    import openpyxl

    data = io.BytesIO(read_bytes(path, FILE_LIMIT))
    try:
        with zipfile.ZipFile(data) as archive:
            is_too_big = sum(part.file_size for part in archive.infolist()) > FILE_LIMIT
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            sheets = [] if is_too_big else openpyxl.load_workbook(data, True, data_only=True).worksheets
            tables = [list(_filled_rows(sheet)) for sheet in sheets]
    except Exception:  # openpyxl raises whatever its zip and XML readers do
        raise InputError(
            f"{path} is not an Excel workbook, or it is damaged or has a password. Save it again as .xlsx."
        ) from None
    if is_too_big:
        raise InputError(f"{path} unpacks to over the limit of {FILE_LIMIT // 2**20} MiB.")
    return max(tables, key=lambda table: _find_header(table, header)[0], default=[])


def _filled_rows(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # some programs write a wrong size, which would hide rows
    for number, row in enumerate(islice(sheet.iter_rows(), _LAST_ROW), 1):
        if any(cells := [_text(cell) for cell in row[:_MOST_COLUMNS]]):
            yield Record(cells, number, 0, 0, False)


def _text(cell: Any) -> str:
    """Return a cell as it was typed, as nearly as its value tells."""
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if type(value) in (int, float):
        return f"{100 * value:.15g}%" if "%" in (cell.number_format or "") else f"{value:.15g}"
    return "" if value is None else str(value).replace("_x000D_", "").strip()
