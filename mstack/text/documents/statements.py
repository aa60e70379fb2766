"""A text as statements: sentences, list items, table rows and JSON values, each with its offsets."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, takewhile, zip_longest

from mstack.files import delimiters, records
from mstack.text.documents.grids import CELL_LIMIT, Cell, Grid, Row, check_cells
from mstack.text.documents.headers import is_figure
from mstack.text.documents.model import NOWHERE, Form, Place
from mstack.text.documents.model import Statement as Statement
from mstack.text.documents.rows import absence, in_words, line_statements, pieces, understood
from mstack.text.documents.tables import side_by_side
from mstack.text.sentences import sentences

_ITEM = re.compile(r"\s*(?:[-*+•–]|\d{1,3}[.)])\s+")
_HEADING = re.compile(r"\s{0,3}(#{1,6})\s+")
_RULE = re.compile(r"[\s|:+=_*-]*")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]]|[^\s,:{}\[\]]+')
WITHDRAWN = re.compile(r"<!--(?:(?!<!--)[\s\S])*?-->|(?<!~)~~[^~\n]+~~")  # comments and struck-out text
_NAME_KEYS = ("name", "title", "question", "id")
_WRAPPED = 60  # a line this long that ends without punctuation probably goes on in the next


def statements(text: str, is_csv: bool = False) -> list[Statement]:
    """The statements of a text, which is read as CSV, as JSON if it is that, or else as Markdown."""
    if is_csv:
        return sorted(_csv(text), key=lambda statement: statement.start)
    if is_json(text):
        return list(_json(text))
    return list(_markdown(text))


def plain(markdown: str) -> str:
    """The text on one line, without bold, code and numbered citation marks, and with links spelt out."""
    text = re.sub(r"\*\*|`|\s?\[\d{1,3}\]", "", markdown)
    return " ".join(re.sub(r"!?\[([^\[\]]*)\]\(([^()\s]*)\)", r"\1 (\2)", text).split()).replace(" ()", "")


def _markdown(text: str) -> Iterator[Statement]:
    text = WITHDRAWN.sub(lambda found: re.sub(r".", " ", found[0]), text)  # blanks keep the offsets
    headings: dict[int, str] = {}
    table_end = 0  # the line after the last table
    block: tuple[int, int, Form] | None = None  # the lines of the paragraph or item being read
    lines, in_code = text.split("\n"), False
    paragraph = ""  # the last block, if that is prose
    starts = [0, *accumulate(len(line) + 1 for line in lines)]

    def close() -> Iterator[Statement]:
        nonlocal block, paragraph
        if block:
            paragraph = plain(text[block[0] : block[1]]) if block[2] == "prose" else ""
            for a, b in sentences(text, block[0], block[1]):
                if said := text[a:b] if block[2] == "code" else plain(text[a:b]):
                    yield Statement(a, b, said, block[2], ", ".join(headings.values())[-200:])
        block = None

    for number, raw in enumerate(lines):
        start, line = starts[number], raw.rstrip()
        end = start + len(line)
        if number < table_end:
            continue
        if re.fullmatch(r"\s*(?:```|~~~)[\w+#-]*", line):
            yield from close()
            in_code = not in_code
        elif in_code:
            block = (block[0] if block else start, end, "code")
        elif _RULE.fullmatch(line):
            yield from close()
        elif table := table_at(lines, number):
            yield from close()
            numbers, table_end = list(table), max(table) + 1
            above, paragraph = paragraph, ""
            for found, cells in understood(list(table.values()), above):
                at = numbers[found.row]
                span = starts[at], starts[at] + len(lines[at].rstrip())
                yield from line_statements(found, cells, span, ", ".join(headings.values()), NOWHERE)
        elif mark := _HEADING.match(line):
            yield from close()
            headings = {level: title for level, title in headings.items() if level < len(mark[1])}
            block = (start + mark.end(), end, "heading")
            yield from close()
            headings[len(mark[1])] = plain(line[mark.end() :])
        elif mark := _ITEM.match(line):
            yield from close()
            block = (start + mark.end(), end, "item")
        elif block and continues(lines[number - 1].rstrip(), line.lstrip()):
            block = (block[0], end, block[2])
        else:
            yield from close()
            block = (start, end, "prose")
    yield from close()


def continues(previous: str, line: str) -> bool:
    """Whether a line break is only wrapping, as in PDFs and plain text, and not a new entry."""
    labelled = re.match(r"[^:.]{1,30}:\s", line)
    return not labelled and not previous.endswith(":") and (line[0].islower() or len(previous) >= _WRAPPED)


def _cells(line: str) -> list[str]:
    return [plain(cell) for cell in re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))]


def row_in_words(header: list[str], cells: list[str]) -> str:
    """A table's row as a sentence that names its columns."""
    return in_words(tuple((label, cell) for label, cell in zip_longest(header, cells, fillvalue="") if cell))


def table_at(lines: list[str], at: int) -> dict[int, Row]:
    """The rows of the table that begins on this line, if one does: in Markdown, spaces or tabs."""
    line, following = lines[at], lines[at + 1] if at + 1 < len(lines) else ""
    rest = range(at, len(lines))
    if "|" in line and "|" in following and "-" in following and _RULE.fullmatch(following):
        own = [n for n in takewhile(lambda n: "|" in lines[n], rest) if not _RULE.fullmatch(lines[n])]
        return {n: [Cell(cell, n == at) for cell in _cells(lines[n])] for n in own}
    if len(columns := _spaced(line)) > 2:
        own = [
            n
            for n in takewhile(lambda n: _lines_up(lines[n], columns), rest)
            if not _RULE.fullmatch(lines[n])
        ]
        if len(own) > 2 and any(is_figure(cell[0]) for cell in _spaced(lines[own[-1]])):
            return {n: [Cell(cell[0]) for cell in _spaced(lines[n])] for n in own}
    tabs = line.count("\t")
    own = list(takewhile(lambda n: lines[n].count("\t") == tabs and _has_tabs(lines[n]), rest))
    rows = {n: lines[n].split("\t") for n in own}
    return (
        {n: [Cell(plain(cell)) for cell in rows[n]] for n in own} if is_a_table(list(rows.values())) else {}
    )


def is_a_table(rows: list[list[str]]) -> bool:
    """Whether lines with as many tabs make a table. Two do only if the second has several figures."""
    return len(rows) > 2 or (len(rows) == 2 and sum(map(is_figure, rows[1])) > 1)


def _spaced(line: str) -> list[re.Match[str]]:
    """The cells of a line that has several spaces between them."""
    return (
        list(re.finditer(r"\S+(?: \S+)*", line))
        if "  " in line and "\t" not in line and len(line) < 200
        else []
    )


def _lines_up(line: str, columns: list[re.Match[str]]) -> bool:
    """Whether a line is a rule, or has one cell under each of these."""
    cells = _spaced(line)
    under = (a.start() < b.end() and b.start() < a.end() for a, b in zip(cells, columns, strict=True))
    return bool(line.strip() and _RULE.fullmatch(line)) or (len(cells) == len(columns) and all(under))


def _has_tabs(line: str) -> bool:
    """Whether a line has tabs between its cells. An indent, or a tab after a list's mark, is not that."""
    mark = _ITEM.match(line)
    return "\t" in line[mark.end() if mark else 0 :].lstrip()


def is_tabbed(text: str) -> bool:
    """Whether a text is a sheet that was saved with tabs between its cells."""
    sample = [line for line in text[:20_000].split("\n") if line.strip()]
    return sum(map(_has_tabs, sample)) > max(1, 0.6 * len(sample))


def _csv(text: str) -> Iterator[Statement]:
    """The statements of a sheet that was saved as text. Their cells are named as a spreadsheet shows them."""
    delimiter = delimiters(text)[0]
    if text.count(delimiter) + text.count("\n") > CELL_LIMIT:  # counting is far quicker than reading
        for count in accumulate(map(len, csv.reader(io.StringIO(text), delimiter=delimiter))):
            check_cells(count)
    rows, inner = {}, 1
    for record in records(text, delimiter):
        rows[record.line - inner] = record
        inner += text.count("\n", record.start, record.end)
    wide = [row.cells for row in rows.values() if sum(map(bool, row.cells)) > 1]
    if delimiter == "\t" and len(set(map(len, wide))) > len({sum(map(bool, cells)) for cells in wide}) == 1:
        # Someone typed more tabs to line the columns up.
        rows = {y: replace(row, cells=list(filter(None, row.cells))) for y, row in rows.items()}
    grid = Grid.of(
        {(y, x): Cell(" ".join(cell.split())) for y, row in rows.items() for x, cell in enumerate(row.cells)}
    )
    for columns in side_by_side(grid.cells):
        for line, cells in understood([row[columns.start : columns.stop] for row in grid.cells]):
            record, place = rows[grid.rows[line.row]], Place(cells=grid.name(line.row, columns))
            yield from line_statements(line, cells, (record.start, record.end), "", place)


def is_json(text: str) -> bool:
    """Whether the text is one JSON object or list, or several in a row as in JSON Lines."""
    if text.lstrip()[:1] not in ("{", "["):
        return False
    decoder, position = json.JSONDecoder(strict=False), 0
    try:
        while value := re.compile(r"\S").search(text, position):
            position = decoder.raw_decode(text, value.start())[1]
    except (ValueError, RecursionError):
        return False
    return True


@dataclass
class _Container:
    """A JSON object or list that is being read."""

    is_object: bool
    path: list[str]
    parent: _Container | None
    key: tuple[str, int] | None = None  # the key that awaits its value, and where it starts
    fields: dict[str, str] = field(default_factory=dict)

    def subject(self) -> str:
        """What its values are about: its name, or in a list its first field, after its parents'."""
        subjects, node = [], self
        while True:
            name = next((node.fields[key] for key in _NAME_KEYS if key in node.fields), None)
            if name is None and node.fields and not (node.parent and node.parent.is_object):
                name = " ".join(next(iter(node.fields.items()))) if node.parent else None
            subjects += [name[:80]] if name else []
            if node.parent is None:
                return ", ".join(reversed(subjects[:3]))
            node = node.parent


def _json(text: str) -> Iterator[Statement]:
    """A statement for each JSON value. The json module gives no offsets, so this walks the tokens."""
    values: list[tuple[_Container, list[str], str, int, int]] = []
    root = inside = _Container(False, [], None)
    for token in _JSON_TOKEN.finditer(text):
        raw = token[0]
        if raw in "}]":
            inside = inside.parent or root
            continue
        value = (
            json.loads(raw, strict=False).encode(errors="replace").decode()
            if raw[0] == '"'
            else "yes"
            if raw == "true"
            else raw
        )
        if inside.is_object and inside.key is None:
            inside.key = (re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|_", " ", value)[:80], token.start())
            continue
        key, inside.key = inside.key, None
        path = [*inside.path, key[0]][-4:] if key else inside.path
        if raw in "{[":
            inside = _Container(raw == "{", path, None if inside is root and raw == "{" else inside)
        else:
            if key:
                inside.fields.setdefault(key[0].lower(), value)
            values.append((inside, path, value, key[1] if key else token.start(), token.end()))
    for container, path, value, start, end in values:
        subject, label = container.subject(), " ".join(path)
        prefix = f"For {subject}, " if subject and subject != value else ""
        if path and (lack := absence(path[-1], value)):
            label, value = " ".join(path[:-1]), lack
        yield from pieces(prefix + (f"{label}: " if label else ""), " ".join(value.split()), start, end)
