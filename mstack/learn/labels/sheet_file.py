"""Writing a table for a person to fill in, as CSV or as an Excel workbook. Its text stays text in both."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mstack.errors import InputError
from mstack.files import csv_line, write_whole

CELL = 30_000  # UTF-16 code units, under Excel's limit of 32,767
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LIKE_AN_ESCAPE = re.compile("_(?=x[0-9A-Fa-f]{4}_)")  # Excel would show _x0041_ as A
_WIDTHS = {"id": 8, "question": 34, "correct": 11, "wrong claims": 14, "reference": 24, "note": 24}
_WIDE, _LINE, _TALLEST = 50, 15, 409  # characters; points; points


def validate_name(path: Path) -> None:
    """Raise InputError unless a sheet can be written under this name."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"A sheet's name must end in .csv or .xlsx, not {path.name!r}.")


def write_table(
    path: Path, rows: Sequence[Mapping[str, str]], shown: Sequence[str], asked: Sequence[str]
) -> None:
    """Write the `shown` columns, and empty `asked` ones. A long text goes on in further columns."""
    validate_name(path)
    titles, table = list[str](), [list[str]() for _ in rows]
    for name in shown:
        parts = [list(_parts(row.get(name, ""))) for row in rows]
        count = max(map(len, parts), default=1)
        titles += [name, *(f"{name}, part {n}" for n in range(2, count + 1))]
        for cells, own in zip(table, parts, strict=True):
            cells += own + [""] * (count - len(own))
    table = [[*titles, *asked], *(cells + [""] * len(asked) for cells in table)]
    is_csv = path.suffix.lower() == ".csv"
    try:
        write_whole(
            path, "\ufeff".encode() + b"".join(map(csv_line, table)) if is_csv else _workbook(table, asked)
        )
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _parts(text: str) -> Iterator[str]:
    """Split a text into pieces that each fit a cell."""
    while True:
        size = CELL
        while (over := len(_escaped(text[:size]).encode("utf-16-le")) // 2 - CELL) > 0:
            size -= (over + 1) // 2
        yield text[:size]
        if not (text := text[size:]):
            return


def _escaped(text: str) -> str:
    return _LIKE_AN_ESCAPE.sub("_x005F_", _NOT_IN_XML.sub("\ufffd", text))


def _workbook(table: list[list[str]], asked: Sequence[str]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book, titles, file = Workbook(), table[0], io.BytesIO()
    sheet, widths = book.active, [_WIDTHS.get(title, _WIDE) for title in titles]
    sheet.title, sheet.freeze_panes = "labels", "A2"
    wrapped, yellow = Alignment(wrap_text=True, vertical="top"), PatternFill("solid", fgColor="FFF6D5")
    for number, texts in enumerate(table, 1):
        for column, (title, text) in enumerate(zip(titles, texts, strict=True), 1):
            cell = sheet.cell(number, column)
            cell.alignment = wrapped
            if text:
                cell.value = _escaped(text)
                cell.data_type, cell.quotePrefix = "s", True  # never a formula, even once it is edited
            if title in asked:
                cell.fill, cell.number_format = yellow, "@"  # so that 1-3 does not become a date
            if number == 1:
                cell.font = Font(bold=True)
        lines = (
            sum(len(line) // width + 1 for line in text.split("\n"))
            for title, text, width in zip(titles, texts, widths, strict=True)
            if not title.startswith("sources")
        )
        sheet.row_dimensions[number].height = min(_LINE * (max(lines) + 1), _TALLEST)
    for column, width in enumerate(widths, 1):
        sheet.column_dimensions[get_column_letter(column)].width = width
    choices = DataValidation(type="list", formula1='"yes,no,not sure"', allow_blank=True)
    letter = get_column_letter(titles.index("correct") + 1)
    choices.add(f"{letter}2:{letter}{max(len(table), 2)}")
    sheet.add_data_validation(choices)
    book.save(file)
    return file.getvalue()
