"""Reading a file of rows: JSON Lines, a JSON array, an Excel workbook, or CSV as people save it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mstack.errors import InputError
from mstack.files import read_text
from mstack.spreadsheet import FILE_LIMIT, Header, is_workbook, read_table

_FIELDS = ("query", "messages", "id", "group", "context", "reference", "response", "correct", "samples")
_NAMES = {name: name for name in _FIELDS} | {
    "question": "query",
    "questions": "query",
    "prompt": "query",
    "references": "reference",
}
_ASKING = {"query", "messages", "response"}
# Spreadsheets save true and false in their user's language.
_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero", "vero", "waar"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0", "0.0", "falsch", "faux", "falso", "onwaar"), False)
_TRUTH |= {"t": True, "right": True, "correct": True, "f": False, "wrong": False, "incorrect": False}
_UNSURE = ("not sure", "unsure", "don't know", "unknown", "skip", "?")
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # pandas writes NaN for a missing value
_SHOWN = 5  # bad rows


@dataclass(frozen=True)
class Row:
    """A row's known fields, or what is wrong with it."""

    line: int
    fields: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None


def read_rows(path: Path) -> tuple[list[Row], set[str]]:
    """Return a file's rows, and the names of the columns that were ignored.

    A bad row is returned with its `problem`. A file with no rows or no header raises InputError.
    """
    ignored: set[str] = set()
    rows = [_tidy(row, ignored) for row in raw_rows(path, _HEADER)]
    return rows, ignored


def raw_rows(path: Path, header: Header, by_sheet_row: bool = False) -> list[Row]:
    """Return a file's rows under the file's own column names, or raise InputError if it has none.

    With `by_sheet_row`, a CSV row is numbered as a spreadsheet shows it, and not by its first line.
    """
    text = "" if is_workbook(path) else read_text(path, FILE_LIMIT)
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json") or (
        path.suffix.lower() not in (".csv", ".tsv") and text.lstrip()[:1] in ("{", "[")
    )
    if is_json:
        rows = list(_json(text))
    else:
        rows = [
            Row(one.row if by_sheet_row else one.line, {k: _cell(k, v) for k, v in one.cells}, one.problem)
            for one in read_table(path, text, header)
        ]
    if not rows:
        raise InputError(f"{path} has no rows.")
    return rows


def refuse(path: Path, problems: Sequence[tuple[int, InputError]], unit: str | None = None) -> None:
    """Raise one InputError that names the first bad lines or rows, if there are any."""
    if problems:
        unit = unit or ("row" if is_workbook(path) else "line")
        shown = " Also ".join(f"{unit} {line}: {error}" for line, error in problems[:_SHOWN])
        more = f" And {len(problems) - _SHOWN} more." if len(problems) > _SHOWN else ""
        raise InputError(f"{path}, {shown}{more}")


def truth_of(value: Any) -> Any:
    """Return True or False for a word that means so, None for "not sure", and any other value as it is."""
    if not isinstance(value, str):
        return value
    word = " ".join(value.lower().replace("’", "'").replace("_", " ").split()).rstrip(".")
    return None if word in _UNSURE else _TRUTH.get(word, value)


def _name(key: str) -> str | None:
    """Return the field that a column's name or a JSON key stands for, or None."""
    return _NAMES.get(key.strip(" \t\u00a0\ufeff:*").lower())


_HEADER = Header(_name, _ASKING, "a column named query, question, messages or response")


def _json(text: str) -> Iterator[Row]:
    """Yield a row for each JSON value, on one line or several. A broken value spoils only its own line."""
    position, line = 0, 1
    while start := re.compile(r"[^\s,\ufeff]").search(text, position):
        is_first = position == 0
        line += text.count("\n", position, start.start())
        line_end = text.find("\n", start.start()) % (len(text) + 1)  # the end, if this is the last line
        try:
            value, position = _decode(text, start.start(), line_end)
        except (ValueError, RecursionError) as error:
            position = line_end
            yield Row(
                line, problem=f"It is not valid JSON ({getattr(error, 'msg', 'too deep or too long')})."
            )
            continue
        whole_file = isinstance(value, list) and is_first and not text[position:].strip()
        for number, item in enumerate(value, 1) if whole_file else [(line, value)]:
            yield (
                Row(number, item)
                if isinstance(item, dict)
                else Row(number, problem="It is not a JSON object.")
            )
        line += text.count("\n", start.start(), position)


def _decode(text: str, start: int, line_end: int) -> tuple[Any, int]:
    """Return the JSON value at `start`, and where it ends.

    The line alone is tried first, as an error within the whole text costs a pass over all of it.
    """
    try:
        value, size = _DECODER.raw_decode(text[start:line_end])
    except json.JSONDecodeError as error:
        if error.pos < len(error.doc.rstrip()):
            raise
        return _DECODER.raw_decode(text, start)
    return value, start + size


def _cell(key: str, cell: str) -> Any:
    """Return a cell's text, or its JSON list in a column that may hold one."""
    if _name(key) in ("messages", "samples", "reference", "context") and cell.startswith("["):
        try:
            value = json.loads(cell)
        except (ValueError, RecursionError):
            return cell
        if _name(key) != "context" or all(
            isinstance(v, str) or (isinstance(v, dict) and "text" in v) for v in value
        ):
            return value
    return cell


def _tidy(row: Row, ignored: set[str]) -> Row:
    """Return the row with standard field names and values, and add its unknown keys to `ignored`."""
    if row.problem:
        return row
    ignored.update(key for key in row.fields if key and not _name(key))
    fields = {name: value for key, value in row.fields.items() if (name := _name(key)) and value is not None}
    if "correct" in fields:  # a doubt counts as wrong, which can only make a certificate stricter
        fields["correct"] = False if (said := truth_of(fields["correct"])) is None else said
    if "reference" in fields:  # a year or a count is often saved as a number
        answers = fields["reference"] if isinstance(fields["reference"], list) else [fields["reference"]]
        fields["reference"] = [str(answer) if type(answer) in (int, float) else answer for answer in answers]
    asking = [
        key for key, value in row.fields.items() if _name(key) in ("query", "messages") and value is not None
    ]
    if len(asking) > 1:
        return Row(row.line, fields, f"It has both '{asking[0]}' and '{asking[1]}'. Keep one.")
    if not fields.keys() & _ASKING:
        return Row(row.line, fields, "It has no query, messages or response.")
    return Row(row.line, fields)
