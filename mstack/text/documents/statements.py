"""A text as statements: sentences, list items, table rows and JSON values, each with its offsets."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from statistics import mode

from mstack.files import delimiters, records
from mstack.text.documents.model import Form
from mstack.text.documents.model import Statement as Statement
from mstack.text.sentences import LONGEST, sentences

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
        return list(_csv(text))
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
    header: list[str] | None = None
    block: tuple[int, int, Form] | None = None  # the lines of the paragraph or item being read
    lines, position, in_code = text.split("\n"), 0, False

    def close() -> Iterator[Statement]:
        nonlocal block
        if block:
            for a, b in sentences(text, block[0], block[1]):
                if said := text[a:b] if block[2] == "code" else plain(text[a:b]):
                    yield Statement(a, b, said, block[2], ", ".join(headings.values())[-200:])
        block = None

    for number, raw in enumerate(lines):
        start, line = position, raw.rstrip()
        end, position = start + len(line), position + len(raw) + 1
        following = lines[number + 1] if number + 1 < len(lines) else ""
        header = header if "|" in line else None
        if re.fullmatch(r"\s*(?:```|~~~)[\w+#-]*", line):
            yield from close()
            in_code = not in_code
        elif in_code:
            block = (block[0] if block else start, end, "code")
        elif _RULE.fullmatch(line):
            yield from close()
        elif header is not None:
            yield from _row(header, _cells(line), start, end, ", ".join(headings.values()))
        elif "|" in line and "|" in following and "-" in following and _RULE.fullmatch(following):
            yield from close()
            header = _cells(line)
        elif mark := _HEADING.match(line):
            yield from close()
            headings = {level: title for level, title in headings.items() if level < len(mark[1])}
            block = (start + mark.end(), end, "heading")
            yield from close()
            headings[len(mark[1])] = plain(line[mark.end() :])
        elif mark := _ITEM.match(line):
            yield from close()
            block = (start + mark.end(), end, "item")
        elif block and _continues(lines[number - 1].rstrip(), line.lstrip()):
            block = (block[0], end, block[2])
        else:
            yield from close()
            block = (start, end, "prose")
    yield from close()


def _continues(previous: str, line: str) -> bool:
    """Whether a line break is only wrapping, as in PDFs and plain text, and not a new entry."""
    labelled = re.match(r"[^:.]{1,30}:\s", line)
    return not labelled and not previous.endswith(":") and (line[0].islower() or len(previous) >= _WRAPPED)


def _cells(line: str) -> list[str]:
    return [plain(cell) for cell in re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))]


def _row(header: list[str], cells: list[str], start: int, end: int, heading: str = "") -> Iterator[Statement]:
    """A row as "For plan Team, the price is $40, the seats is 5": the first cell says whose row it is."""
    labels = [name.replace("_", " ") for name in header] + [""] * len(cells)
    pairs = [(label, " ".join(cell.split())) for label, cell in zip(labels, cells, strict=False) if cell]
    facts = ", ".join(
        _absence(label, cell) or f"the {label} is {cell}" if label else cell for label, cell in pairs[1:]
    )
    subject = " ".join(pairs[0]).strip() if pairs else ""
    if not facts or len(subject) > LONGEST // 3:
        subject, facts = "", f"{subject} {facts}".strip()
    yield from _pieces(f"For {subject}, " if subject else "", facts, start, end, heading)


def row_in_words(header: list[str], cells: list[str]) -> str:
    """A table's row as a sentence that names its columns."""
    return " ".join(piece.text for piece in _row(header, cells, 0, 0))


def _absence(label: str, value: str) -> str | None:
    """A false or missing value, spelt out: NLI models read "pool: no" as saying that there is a pool."""
    if value.lower() in ("no", "false"):
        return f"there is no {label}"
    return (
        f"it is not stated whether there is {label}" if value.lower() in ("null", "n/a", "unknown") else None
    )


def _pieces(prefix: str, said: str, start: int, end: int, heading: str = "") -> Iterator[Statement]:
    """A row or value as statements that share its span: one, or one for each sentence if it is long."""
    for piece in [said] if len(said) <= LONGEST else [said[a:b] for a, b in sentences(said)]:
        if piece:
            yield Statement(
                start, end, f"{prefix}{piece}{'' if piece[-1] in '.!?' else '.'}", "row", heading[-200:]
            )


def _csv(text: str) -> Iterator[Statement]:
    rows = records(text, delimiters(text)[0])
    # The header is the first row to reach the last column. Titles and group labels above it stop short.
    reach = [max(i for i, cell in enumerate(row.cells) if cell) for row in rows[:50]]
    top = next((i for i, last in enumerate(reach) if last >= mode(reach[-9:])), 0)
    title = " ".join(cell for row in rows[:top] for cell in row.cells if cell)
    header = rows[top].cells if rows else []
    for number, row in enumerate(rows):
        if (
            number == top + 1
            and all(len(c) < 6 and not re.search(r"\d", c) for c in row.cells)
            and not row.cells[0]
        ):
            units = zip_longest(header, row.cells, fillvalue="")
            header = [f"{name} in {unit}" if unit.strip("-") else name for name, unit in units]
        elif number > top:
            yield from _row(header, row.cells, row.start, row.end, title)
        elif number < top or len(rows) == top + 1:
            yield from _pieces("", ", ".join(filter(None, row.cells)), row.start, row.end)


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
        if path and (absence := _absence(path[-1], value)):
            label, value = " ".join(path[:-1]), absence
        yield from _pieces(prefix + (f"{label}: " if label else ""), " ".join(value.split()), start, end)
