"""Turning a file into an entry of the index, here or in a child process.

Splitting a text and counting its terms is pure Python. On a thread, much of that would slow every request, as
a model takes the interpreter's lock again after each of its hundreds of operations.
"""

from __future__ import annotations

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mstack.errors import InputError
from mstack.files import read_bytes
from mstack.text.documents.extract import FILE_LIMIT, parse, read
from mstack.text.documents.folders import Stamp
from mstack.text.documents.model import EXTRACTION, Content, Statement
from mstack.text.documents.readers import kinds, ocr, worker
from mstack.text.documents.sources import Document

EMPTY = "holds no text."


class Entry(NamedTuple):
    """What is kept of a file's content. Nothing in it depends on the file's name."""

    problem: str = ""  # why none of it can be read, as words that follow its path
    unread: str = ""  # a line for each part that was left out
    text: str = ""
    statements: bytes = b""
    stops: str = ""  # the statement that ends each passage
    counts: bytes = b""

    def document(self, id: str, stamp: Stamp | None = None) -> Document:
        stops = list(map(int, self.stops.split()))
        return Document(id, self.text, _Packed(self.statements), "", EXTRACTION, stops, self.counts, stamp)


class _Packed(Sequence[Statement]):
    """Statements that are unpacked when first used, as a request looks at few of a folder's documents."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed
        self._statements: Sequence[Statement] | None = None

    def _unpacked(self) -> Sequence[Statement]:
        if self._statements is None:
            self._statements = Content.from_json(json.loads(zlib.decompress(self._packed))).statements
        return self._statements

    def __getitem__(self, index: Any) -> Any:
        return self._unpacked()[index]

    def __iter__(self) -> Iterator[Statement]:
        return iter(self._unpacked())

    def __len__(self) -> int:
        return len(self._unpacked())


def entry_of(path: Path) -> Entry:
    """Read a file, cut it into passages and count their terms. A failure is the entry's `problem`."""
    try:
        return _entry(read(path))
    except InputError as error:
        return _failure(path, error)


def entry_from_child(path: Path) -> Entry:
    """Like `entry_of`, with all of the work done in the readers' child process."""
    try:
        data, suffix = read_bytes(path, FILE_LIMIT), path.suffix.lower()
        is_capped = not kinds.is_plain(data, suffix)  # plain text cannot expand
        *texts, statements, stops, counts = worker.call(
            _entry_as_json, data, suffix, ocr.language(), is_capped=is_capped
        )
    except InputError as error:
        return _failure(path, error)
    return Entry(*texts)._replace(statements=b64decode(statements), stops=stops, counts=b64decode(counts))


def _entry_as_json(data: bytes, suffix: str, language: str | None) -> list[str]:
    entry = _entry(parse(data, suffix, language))
    return [part if isinstance(part, str) else b64encode(part).decode() for part in entry]


def _failure(path: Path, error: InputError) -> Entry:
    why = str(error).removeprefix(f"{path} ").replace(f"Cannot read {path}:", "cannot be read:")
    return Entry(why.encode(errors="replace").decode())


def _entry(content: Content) -> Entry:
    unread = "\n".join(" ".join(str(part).split()) for part in content.unread)
    document = Document("", content.text, content.statements)
    if not document.stops:
        return Entry(EMPTY, unread)
    packed = zlib.compress(json.dumps(content.as_json() | {"text": ""}).encode(), 1)
    return Entry("", unread, content.text, packed, " ".join(map(str, document.stops)), document.counts)
