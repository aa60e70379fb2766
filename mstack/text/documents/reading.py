"""Turning a file into an entry of the index, here or in a child process.

Splitting a text and counting its terms is pure Python. On a thread, much of that would slow every request, as
a model takes the interpreter's lock again after each of its hundreds of operations.
"""

from __future__ import annotations

import json
import os
import pickle
import signal
import subprocess
import sys
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mstack.errors import InputError
from mstack.runtime.threads import give_up_when
from mstack.text.documents.extract import read
from mstack.text.documents.folders import Stamp
from mstack.text.documents.model import EXTRACTION, Content, Statement
from mstack.text.documents.sources import Document

EMPTY = "holds no text."
CRASHED = "made its reader crash, or run out of memory."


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
        content = read(path)
    except InputError as error:
        why = str(error).removeprefix(f"{path} ").replace(f"Cannot read {path}:", "cannot be read:")
        return Entry(why.encode(errors="replace").decode())
    unread = "\n".join(" ".join(str(part).split()) for part in content.unread)
    document = Document("", content.text, content.statements)
    if not document.stops:
        return Entry(EMPTY, unread)
    packed = zlib.compress(json.dumps(content.as_json() | {"text": ""}).encode(), 1)
    return Entry("", unread, content.text, packed, " ".join(map(str, document.stops)), document.counts)


class ChildReader:
    """Reads files in a child process, which starts on first use, and again after a crash."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def entry_of(self, path: Path) -> Entry:
        if self._child is None:
            command = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import _serve; _serve()"
            pipe = subprocess.PIPE
            self._child = subprocess.Popen([sys.executable, "-c", command], stdin=pipe, stdout=pipe)
        assert self._child.stdin and self._child.stdout
        try:
            pickle.dump(str(path.absolute()), self._child.stdin)
            self._child.stdin.flush()
            return Entry(*pickle.load(self._child.stdout))
        except BaseException as error:
            self._child.kill()
            self.close()
            if isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                return Entry(CRASHED)
            raise

    def close(self) -> None:
        if child := self._child:
            self._child = None
            with suppress(OSError, ValueError), child:  # which waits for it to end
                assert child.stdin
                pickle.dump(None, child.stdin)  # closing is not enough, if a fork has a copy of the pipe


def _serve() -> None:
    """Answer each path on standard input with its entry, until there is none or the parent ends."""
    parent, replies = os.getppid(), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library that prints must not spoil the replies
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    give_up_when(lambda: os.getppid() != parent)
    with suppress(EOFError, BrokenPipeError, CancelledError), replies:
        while path := pickle.load(sys.stdin.buffer):
            pickle.dump(tuple(entry_of(Path(path))), replies)
            replies.flush()
