"""The files of a corpus: each gets its document or its problem, from the index or by being read."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mstack.errors import InputError
from mstack.runtime.imports import collector_paused
from mstack.text.documents.extract import fingerprint
from mstack.text.documents.folders import Listed, Stamp, file_hash, has_changed
from mstack.text.documents.progress import Progress
from mstack.text.documents.readers.worker import CRASHED
from mstack.text.documents.reading import EMPTY, Entry, entry_from_child, entry_of
from mstack.text.documents.sources import Document
from mstack.text.documents.stored import Stored

APART = 100_000  # bytes to read, from which they are worth a child process


@dataclass(eq=False)
class File:
    """One version of a file, and what was read from it. Corpora share it, so that it is worked on once."""

    name: str
    path: Path
    stamp: Stamp
    document: Document | None = None
    problem: str = ""  # why it has no document
    unread: Sequence[str] = ()
    key: str = ""  # of its content, if that is stored
    is_reported: bool = False
    reading: threading.Lock = field(default_factory=threading.Lock)
    embedding: threading.Lock = field(default_factory=threading.Lock)

    @property
    def may_heal(self) -> bool:
        """Whether its problem lies with the system and not with its content, and so is worth another try."""
        return bool(self.problem) and not self.key and self.problem != CRASHED

    @property
    def is_read(self) -> bool:
        return bool(self.document or (self.problem and not self.may_heal))

    @property
    def warnings(self) -> list[str]:
        skipped = [f"Skipped: {self.path} {self.problem}"] if self.problem else []
        return [*skipped, *(f"Not read in {self.path}: {part}" for part in self.unread)]

    def recall(self, key: str, entry: Entry | None) -> bool:
        """Take the stored entry, if there is one and no other build is at the file. Return whether it did."""
        if not entry or not self.reading.acquire(blocking=False):
            return False
        try:
            if not self.is_read:
                self.key = key
                self.take(entry)
        finally:
            self.reading.release()
        return True

    def take(self, entry: Entry, is_a_pipe: bool = False) -> None:
        self.problem, self.unread = entry.problem, entry.unread.splitlines()
        self.document = (
            None if entry.problem else entry.document(self.name, None if is_a_pipe else self.stamp)
        )


def read_files(files: Sequence[File], stored: Stored) -> set[bytes]:
    """Give each file its document or its problem, from the index if it is there. Return the full paths."""
    here, version, paths, new = os.getcwd(), fingerprint(), set[bytes](), []
    with stored.at_once(), collector_paused():
        for file in files:
            path, stamp = full_path(here, file), f"{file.stamp} {version}"
            paths.update([path] if file.stamp else ())
            if not (file.is_read or file.recall(*stored.last_seen(path, stamp))):
                new.append((file, path, stamp))
    is_much = sum(file.stamp[0] for file, _, _ in new if file.stamp) >= APART
    progress = Progress("Reading documents", len(new))
    for file, path, stamp in new:
        with file.reading:
            if not file.is_read:  # another build may have done it
                _read(file, path, stamp, version, stored, entry_from_child if is_much else entry_of)
        progress.advance(1)
    stored.save()
    return paths


def _read(
    file: File, path: bytes, stamp: str, version: str, stored: Stored, reader: Callable[[Path], Entry]
) -> None:
    """Read one file, unless the index has its content under another name or stamp."""
    if isinstance(file.path, Listed) and not os.path.isfile(path):  # reading a pipe might never end
        return file.take(Entry("is no ordinary file." if file.stamp else "is gone, or is a broken link."))
    digest = file_hash(file.path) if os.path.isfile(path) else ""
    if not digest:  # a pipe that was named, or a file that cannot be opened, whose reader will say why
        return file.take(entry_of(file.path), is_a_pipe=True)
    key = f"{digest}{file.path.suffix.lower()} {version}".encode(errors="replace").decode()
    known = stored.entry(key)
    entry = known or reader(file.path)
    if entry.problem != CRASHED and not has_changed(file.path, file.stamp):  # else the hash may be another's
        file.key = key
        stored.add_file(path, stamp, key, None if known else entry)
    file.take(entry)


def to_report(file: File) -> list[str]:
    """A file's warnings, the first time. One that was named and cannot be read is an error instead."""
    file.is_reported = True
    return [] if _is_an_error(file) else file.warnings


def _is_an_error(file: File) -> bool:
    return file.problem not in ("", EMPTY) and not isinstance(file.path, Listed)


def require_readable(files: Sequence[File], has_strings: bool = False) -> None:
    """Raise InputError if a file that was named cannot be read, or there is nothing to answer from."""
    if named := next(filter(_is_an_error, files), None):
        raise InputError(f"{named.path} {named.problem}")
    if not (has_strings or any(file.document for file in files)):
        others = f" mstack docs says why all {len(files):,} are skipped." * (len(files) > 1)
        lead = "There is no readable document. " * isinstance(files[0].path, Listed)
        raise InputError(f"{lead}{files[0].path} {files[0].problem}{others}")


def full_path(here: str, file: File) -> bytes:
    return os.fsencode(os.path.join(here, str(file.path)))
