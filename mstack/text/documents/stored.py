"""The index on disk: one SQLite file, which processes can share. It is a cache: deleting it loses nothing.

Entries and vectors are filed under a hash of the file's content, so a file that is moved, copied or deployed
again is not read again.
"""

from __future__ import annotations

import os
import re
import sqlite3
import time
from collections.abc import Container, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mstack.errors import StoreError
from mstack.text.documents.reading import Entry
from mstack.text.embeddings import Vectors

VERSION = 5  # raise it when the tables, passages or terms change: everything is then read again
_SAVE_EVERY_S = 2.0  # so a stop midway keeps nearly all that was done
_OLDER = re.compile(r"[0-9a-f]{64}\.json|documents-(\d+)\.db")  # up to version 2, a file for each document
_TABLES = f"""
PRAGMA page_size = 32768;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, key TEXT, earlier TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, {", ".join(Entry._fields)});
CREATE TABLE IF NOT EXISTS vectors (key TEXT, model TEXT, passages TEXT, data BLOB, PRIMARY KEY (key, model));
"""
# An edited file points at its `earlier` vectors until it has its own, which may be in another run.
_NOTE_FILE = """
INSERT INTO files VALUES (?, ?, ?, NULL) ON CONFLICT (path) DO UPDATE SET stamp = excluded.stamp,
key = excluded.key, earlier = coalesce((SELECT key FROM vectors WHERE vectors.key = files.key), earlier)
"""
_PRUNE = (
    "UPDATE files SET earlier = NULL WHERE earlier NOTNULL AND key IN (SELECT key FROM vectors)",
    "DELETE FROM entries WHERE key NOT IN (SELECT key FROM files)",
    "DELETE FROM vectors WHERE key NOT IN (SELECT coalesce(earlier, key) FROM files)",
)


class Damaged(StoreError):
    """The index was damaged, and has been deleted."""


class Stored:
    """One thread's connection to the index. Writes are gathered, and saved every few seconds."""

    def __init__(self, db: sqlite3.Connection, retries: bool) -> None:
        self._db, self._retries, self._saved = db, retries, time.monotonic()
        self._unsaved: list[tuple[str, tuple[object, ...]]] = []
        self.has_changed = False

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Make many look-ups under one lock on the file, which costs more than they do. Never wait inside."""
        with self._db:
            self._db.execute("BEGIN")
            yield

    def last_seen(self, path: bytes, stamp: str) -> tuple[str, Entry | None]:
        """The key and the entry of a file's content, if it had this stamp when it was last read."""
        query = "SELECT entries.* FROM files JOIN entries USING (key) WHERE path = ? AND stamp = ?"
        row = self._db.execute(query, (path, stamp)).fetchone()
        return (row[0], self._entry(row)) if row else ("", None)

    def entry(self, key: str) -> Entry | None:
        return self._entry(self._db.execute("SELECT * FROM entries WHERE key = ?", (key,)).fetchone())

    def _entry(self, row: Any) -> Entry | None:
        entry = Entry(*row[1:]) if row else None
        return None if entry and entry.problem and self._retries else entry

    def vectors(self, key: str, model: str, passages: int) -> Vectors | None:
        query = "SELECT data FROM vectors WHERE key = ? AND model = ?"
        row = self._db.execute(query, (key, model)).fetchone()
        return np.frombuffer(row[0], "<f4").reshape(passages, -1) if row else None

    def before_the_edit(self, path: bytes, model: str) -> dict[str, Vectors]:
        """The vector of each passage that a file had when it was last embedded, by the passage's hash."""
        query = "SELECT passages, data FROM files JOIN vectors ON vectors.key = earlier"
        if not (row := self._db.execute(f"{query} WHERE path = ? AND model = ?", (path, model)).fetchone()):
            return {}
        hashes = row[0].split()
        return dict(zip(hashes, np.frombuffer(row[1], "<f4").reshape(len(hashes), -1), strict=True))

    def add_file(self, path: bytes, stamp: str, key: str, entry: Entry | None) -> None:
        """Note a file's content, and keep its entry if that is new."""
        if entry:
            self._write(f"REPLACE INTO entries VALUES (?{', ?' * len(entry)})", key, *entry)
        self._write(_NOTE_FILE, path, stamp, key)
        self._save_if_due()

    def add_vectors(self, key: str, model: str, hashes: Sequence[str], vectors: Vectors) -> None:
        data = vectors.astype("<f4").tobytes()
        self._write("REPLACE INTO vectors VALUES (?, ?, ?, ?)", key, model, " ".join(hashes), data)
        self._save_if_due()

    def save(self) -> None:
        with self._db:
            for statement, values in self._unsaved:
                self._db.execute(statement, values)
        self._unsaved, self._saved = [], time.monotonic()

    def prune(self, in_use: Container[bytes]) -> None:
        """Delete what no file holds any more. The paths `in_use` are known to exist."""
        paths = self._db.execute("SELECT path FROM files").fetchall()
        gone = [row for row in paths if row[0] not in in_use and not os.path.exists(row[0])]
        if gone or self.has_changed:
            with self._db:
                self._db.executemany("DELETE FROM files WHERE path = ?", gone)
                for statement in _PRUNE:
                    self._db.execute(statement)

    def _write(self, statement: str, *values: object) -> None:
        self.has_changed = True
        self._unsaved.append((statement, values))

    def _save_if_due(self) -> None:
        if time.monotonic() - self._saved > _SAVE_EVERY_S:
            self.save()


@contextmanager
def opened(folder: Path, retries: bool = False) -> Iterator[Stored]:
    """The index in a folder, made if there is none. It raises StoreError, or Damaged, if that fails.

    With `retries`, it forgets which files could not be read.
    """
    file = folder / f"documents-{VERSION}.db"
    try:
        if not file.exists():
            folder.mkdir(parents=True, exist_ok=True)
            _delete_older(folder)
        with closing(sqlite3.connect(file, timeout=60)) as db:
            db.executescript(_TABLES)
            yield Stored(db, retries)
    except (OSError, sqlite3.Error) as error:
        message = f"Cannot write the document index in {folder}: {getattr(error, 'strerror', error)}."
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            file.unlink(missing_ok=True)
            raise Damaged(message) from None
        raise StoreError(message) from None


def _delete_older(folder: Path) -> None:
    """Delete an index of an earlier version, which would keep the documents' text for ever."""
    for file in folder.iterdir():
        if (older := _OLDER.fullmatch(file.name)) and int(older[1] or 0) < VERSION:
            file.unlink(missing_ok=True)
