"""The blocks that readers find in a file, and how they become its text and statements."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mstack.text.documents.grids import Refused, Row, check_cells
from mstack.text.documents.model import NOWHERE, Content, Form, Place, Statement, Unread
from mstack.text.documents.rows import line_statements, understood
from mstack.text.documents.statements import continues, plain
from mstack.text.sentences import sentences

TEXT_LIMIT = 50_000_000  # characters read from one file
PAGE_LIMIT = 5_000  # pages or slides

_NUMBERED = re.compile(r"\(?(?:\d{1,3}|[a-z]|[ivx]{1,4})[.)] ")
_CLAUSE = re.compile(r"(?:\d{1,3}\.|[IVX]{1,4}\.)+ (?=\S)")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\xad\u200b\ufeff\ud800-\udfff]")


class Text(NamedTuple):
    """A paragraph, list item, heading or piece of code. `level` is a heading's, where 1 is the highest."""

    text: str
    form: Form = "prose"
    level: int = 0
    place: Place = NOWHERE


class Table(NamedTuple):
    """A grid of cells, with the place of each row if the format has places."""

    grid: Sequence[Row]
    places: Sequence[Place] = ()


Block = Text | Table | Unread


def tidy(text: str) -> str:
    """The text on one line, without control characters."""
    return " ".join(_UNPRINTABLE.sub("", text).split())


def check_pages(count: int, noun: str) -> None:
    """Refuse a file that has more pages or slides than the limit."""
    if count > PAGE_LIMIT:
        raise Refused(f"has {count:,} {noun}, over the limit of {PAGE_LIMIT:,}.")


def compose(blocks: Iterable[Block]) -> Content:
    """Write blocks as Markdown, and cut that into statements."""
    writer = _Writer()
    for block in blocks:
        if isinstance(block, Unread):
            writer.unread.append(block)
        elif isinstance(block, Table):
            writer.table(block)
        else:
            writer.text(block)
    return Content("".join(writer.parts), writer.statements, writer.unread)


class _Writer:
    """The text so far, with its statements and the headings in force."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.statements: list[Statement] = []
        self.unread: list[Unread] = []
        self._size = self._cells = 0
        self._headings: dict[int, str] = {}
        self._form: Form | None = None
        self._paragraph = ""  # the last block, if that is prose

    def text(self, block: Text) -> None:
        if block.form == "code":
            text = _UNPRINTABLE.sub("", block.text).strip("\n").rstrip()
        else:
            text = "\n".join(filter(None, map(tidy, block.text.splitlines())))
        if block.form == "heading":
            text = text.replace("\n", " ")
            self._headings = {level: title for level, title in self._headings.items() if level < block.level}
        if text or block.form == "heading":
            self._paragraph = text if block.form == "prose" else ""
        if not text:
            return
        mark = {"heading": "#" * min(block.level, 6) + " ", "item": "- ", "code": "```\n"}.get(block.form, "")
        if block.form == "item" and (number := _NUMBERED.match(text)):  # as in Markdown, it is no statement
            mark, text = number[0], text[number.end() :]
        start = self._write("\n" if block.form == self._form == "item" else "\n\n", mark + text) + len(mark)
        for first, last in [(0, len(text))] if block.form == "code" else _entries(text):
            clause = _CLAUSE.match(text, first, last)  # the dot in "4.2. Refunds" ends no sentence
            for a, b in sentences(text, clause.end() if clause else first, last):
                a = first if clause and a == clause.end() else a
                if said := text[a:b] if block.form == "code" else plain(text[a:b]):
                    self.statements.append(
                        Statement(start + a, start + b, said, block.form, self._heading(), block.place)
                    )
        if block.form == "code":
            self._write("\n", "```")
        if block.form == "heading":
            self._headings[block.level] = plain(text)
        self._form = block.form

    def table(self, block: Table) -> None:
        self._cells += sum(map(len, block.grid))
        check_cells(self._cells)
        header: Sequence[str] | None = None
        for line, cells in understood(block.grid, self._paragraph):
            place = block.places[line.row] if block.places else NOWHERE
            if line.header is None:
                self.text(Text(", ".join(line.values), place=place))
            else:
                if line.header != header:
                    self._write("\n\n", f"{_piped(line.header)}\n{'|---' * len(line.header)}|")
                span = self._write("\n", _piped(line.values)), self._size
                self.statements += line_statements(line, cells, span, self._heading(), place)
            header, self._form, self._paragraph = line.header, "row", ""

    def _heading(self) -> str:
        return ", ".join(self._headings.values())[-200:]

    def _write(self, gap: str, text: str) -> int:
        """Append text after a gap, and return where it starts."""
        self.parts.append(gap + text if self.parts else text)
        self._size += len(self.parts[-1])
        if self._size > TEXT_LIMIT:
            raise Refused(f"holds more than the limit of {TEXT_LIMIT:,} characters.")
        return self._size - len(text)


def _piped(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _entries(text: str) -> Iterator[tuple[int, int]]:
    """The spans of a paragraph between its line breaks, except those that only wrap a sentence."""
    start, end, before = 0, -1, ""
    for line in text.split("\n"):
        if before and not continues(before, line):
            yield start, end
            start = end + 1
        end, before = end + 1 + len(line), line
    yield start, end
