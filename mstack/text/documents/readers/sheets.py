"""Excel, through openpyxl and xlrd: each sheet that is shown, with its values as they are displayed."""

from __future__ import annotations

import functools
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from mstack.text.documents.grids import Cell, Grid, Refused, cell_name, check_cells
from mstack.text.documents.model import Place, Unread
from mstack.text.documents.readers.blocks import Block, Table, Text, tidy
from mstack.text.documents.readers.displayed import displayed
from mstack.text.documents.tables import side_by_side

At = tuple[int, int]  # a row and a column, from 0

_FILLED_CELL = re.compile(rb"</(?:\w+:)?c>")
_UNNAMED = re.compile(r"Sheet ?\d*")


class _Sheet(NamedTuple):
    """What both libraries give of a sheet."""

    name: str
    cells: dict[At, Cell]
    merged: Iterable[tuple[range, range]]
    hidden_rows: set[int]
    hidden_columns: set[int]
    lacking: list[At]  # formulas with no stored value


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """openpyxl's streaming parser. Its public ones fill in each blank cell, or drop merges."""

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        if cell["value"] is None and element.get("t") != "str" and element.find(FORMULA_TAG) is not None:
            cell["data_type"] = "f"
        return cell


def read(data: bytes) -> Iterator[Block]:
    """The blocks of an .xlsx workbook."""
    _count_cells(data)
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            yield from _blocks(_parsed(sheet, book.epoch))
        else:
            yield Unread(Place(sheet=sheet.title), "it is hidden")


def _count_cells(data: bytes) -> None:
    """Refuse a workbook of too many cells before any is parsed, which takes far longer."""
    archive, count = zipfile.ZipFile(io.BytesIO(data)), 0
    for name in (name for name in archive.namelist() if "worksheets/" in name):
        with archive.open(name) as part:
            while chunk := part.read(2**20):
                check_cells(count := count + len(_FILLED_CELL.findall(chunk)))


def _parsed(sheet: Any, epoch: Any) -> _Sheet:
    @functools.cache
    def style(id: int) -> tuple[str, bool, bool]:
        cell = ReadOnlyCell(sheet, 1, 1, None, style_id=id)
        return cell.number_format, bool(cell.font.b), bool(cell.font.strike)

    cells, lacking = {}, []
    with sheet._get_source() as source:
        parser = _Parser(source, sheet._shared_strings, data_only=True)
        for cell in (cell for _, row in parser.parse() for cell in row):
            at = cell["row"] - 1, cell["column"] - 1
            if cell["data_type"] == "f":
                lacking.append(at)
            elif cell["value"] is not None:
                code, is_bold, is_struck = style(cell["style_id"] or 0)
                cells[at] = Cell("" if is_struck else tidy(displayed(cell["value"], code, epoch)), is_bold)
    ranges = parser.merged_cells.mergeCell if parser.merged_cells else ()
    merged = [(range(r.min_row - 1, r.max_row), range(r.min_col - 1, r.max_col)) for r in ranges]
    rows = {int(y) - 1 for y, row in parser.row_dimensions.items() if row.get("hidden") in ("1", "true")}
    spans = [one for one in parser.column_dimensions.values() if one.get("hidden") in ("1", "true")]
    columns = {x for one in spans for x in range(int(one["min"]) - 1, min(int(one["max"]), 2**14))}
    return _Sheet(sheet.title, cells, merged, rows, columns, lacking)


def read_old(data: bytes) -> Iterator[Block]:
    """The blocks of an .xls workbook."""
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):  # xlrd has one class for all of its errors
            raise Refused("is encrypted. Save a copy without a password.") from None
        raise
    check_cells(sum(sheet.row_len(y) for sheet in book.sheets() for y in range(sheet.nrows)))
    for sheet in book.sheets():
        if sheet.visibility:
            yield Unread(Place(sheet=sheet.name), "it is hidden")
            continue
        cells = {}
        for y, x, cell in ((n, *one) for n, row in enumerate(sheet.get_rows()) for one in enumerate(row)):
            style, value = book.xf_list[cell.xf_index], cell.value
            font, form = book.font_list[style.font_index], book.format_map.get(style.format_key)
            if cell.ctype in (xlrd.XL_CELL_BOOLEAN, xlrd.XL_CELL_ERROR):
                value = (
                    bool(value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else xlrd.error_text_from_code[value]
                )
            text = displayed(
                value, (form and form.format_str) or "", MAC_EPOCH if book.datemode else WINDOWS_EPOCH
            )
            cells[y, x] = Cell("" if font.struck_out else tidy(text), font.weight > 400)
        merged = [(range(top, bottom), range(left, right)) for top, bottom, left, right in sheet.merged_cells]
        rows, columns = (
            {at for at, one in info.items() if one.hidden} for info in (sheet.rowinfo_map, sheet.colinfo_map)
        )
        yield from _blocks(_Sheet(sheet.name, cells, merged, rows, columns, []))


def _blocks(sheet: _Sheet) -> Iterator[Block]:
    cells, place = {at: cell for at, cell in sheet.cells.items() if cell.text}, Place(sheet=sheet.name)
    # A merge may run to the sheet's edge, so it is spread only as far as there are values.
    height = max((y + 1 for y, _ in cells), default=0)
    size, used = len(cells), sorted({x for _, x in cells})
    for rows, columns in sheet.merged:
        if cell := cells.get((rows.start, columns.start)):
            rows, own = rows[: height - rows.start], [x for x in used if x in columns]
            check_cells(size := size + len(rows) * len(own))
            cells |= {(y, x): cell for y in rows for x in own}
    shown = {
        (y, x): cell
        for (y, x), cell in cells.items()
        if y not in sheet.hidden_rows and x not in sheet.hidden_columns
    }
    if len(shown) < len(cells):
        yield Unread(place, "its hidden rows and columns are not read")
    if sheet.lacking:
        yield Unread(
            place._replace(
                cells=", ".join(cell_name(*at) for at in sheet.lacking[:5])
                + " and more" * (len(sheet.lacking) > 5)
            ),
            "formulas have no stored value. Open the file in a spreadsheet, and save it",
        )
    grid = Grid.of(shown)
    if grid.cells:
        yield Text("" if _UNNAMED.fullmatch(sheet.name) else sheet.name, "heading", 1, place)
    for columns in side_by_side(grid.cells):
        places = [place._replace(cells=grid.name(y, columns)) for y in range(len(grid.rows))]
        yield Table([row[columns.start : columns.stop] for row in grid.cells], places)
