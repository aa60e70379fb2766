"""Reading a SQLite log that may not be written, as an auditor gets it.

In place, SQLite needs to make files beside a log in WAL mode, or else has to ignore the rows in its WAL. And
an older format has to be upgraded. So such a log is read from a private copy.
"""

from __future__ import annotations

import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sql

from mstack.errors import StoreError
from mstack.store.backends import Sqlite

_TRIES = 5


class Copy(Sqlite):
    """A copy of a log and its WAL, in a temporary folder that only this user can read."""

    def __init__(self, original: Path) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="mstack-reading-", ignore_cleanup_errors=True)
        weakref.finalize(self, self._folder.cleanup)
        super().__init__(Path(self._folder.name, "log.db"))
        self._original = original.resolve()
        for _ in range(_TRIES):
            self._copied = self._state()
            shutil.copyfile(self._original, self.path)
            _wal(self.path).unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                shutil.copyfile(_wal(self._original), _wal(self.path))
            if self._state() == self._copied:
                return
        raise StoreError(
            f"The log at {original} is read-only here, and keeps changing while it is read. Read a backup."
        )

    def _state(self) -> list[tuple[int, int]]:
        found = []
        for path in (self._original, _wal(self._original)):
            with suppress(FileNotFoundError):
                found.append(((status := path.stat()).st_size, status.st_mtime_ns))
        return found

    def is_stale(self) -> bool:
        """Whether the original has changed since it was copied, or may now be written."""
        return self.is_gone() or self._state() != self._copied or not Sqlite(self._original).is_read_only()

    def sealed(self, engine: sql.Engine) -> sql.Engine:
        """Make the copy's engine refuse to write, since what it wrote would be lost."""
        sql.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA query_only=ON"))
        return engine


def _wal(path: Path) -> Path:
    return Path(f"{path}-wal")
