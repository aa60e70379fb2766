"""The one database that holds all state: opening it, its key, and writing to it."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sql

from mstack.errors import StoreError
from mstack.files import write_whole
from mstack.runtime.grouping import shared
from mstack.store import chain, migrations, rotation
from mstack.store.backends import Postgres, Sqlite, backend_for
from mstack.store.keys import PUBLIC_FILE, Key, Public, find_key, key_path, load_key
from mstack.store.readonly import Copy
from mstack.store.tables import inserted, kept, meta


class NewRow(NamedTuple):
    """A row to insert, with any entries to keep beside it."""

    table: sql.Table
    row: dict[str, Any]
    beside: dict[str, Any]


class _Waiting(NamedTuple):
    """A row that waits for its turn to be written."""

    table: sql.Table
    row: dict[str, Any]
    beside: dict[str, Any]
    written: Future[None]


class _Process:
    """The connections, locks and queue of one process, which a forked child cannot share."""

    def __init__(self) -> None:
        self.engine: sql.Engine | None = None
        self.copy: Copy | None = None  # what the engine reads, if the log is a read-only file
        self.opening, self.writing = threading.Lock(), threading.Lock()
        self.waiting = deque[_Waiting]()


class Database:
    """Opens and upgrades the database on first use, and runs its transactions. It raises StoreError."""

    def __init__(self, path: Path, url: str | None = None) -> None:
        """`path` is the SQLite file to use if there is no `url`. The keys lie beside it either way."""
        self.path, self.home = path, path.parent
        self.backend: Sqlite | Postgres = backend_for(url) if url else Sqlite(path)
        self._processes: dict[int, _Process] = {}
        self._key: Key | None = None
        self._is_key_in_force = False

    @property
    def _own(self) -> _Process:
        return self._processes.get(os.getpid()) or self._processes.setdefault(os.getpid(), _Process())

    def exists(self) -> bool:
        """Whether there is a log already. Asking makes none."""
        if self.backend.is_gone():
            return False
        if self._own.engine:
            return True
        with self._errors(), ExitStack() as stack:
            if file := self._read_only_file():
                return file.stat().st_size > 0
            engine = self.backend.connect()
            stack.callback(engine.dispose)
            return migrations.version_of(stack.enter_context(engine.connect())) is not None

    def open(self) -> None:
        """Create the database, or upgrade its format, if that is needed."""
        self._engine()

    @shared
    def ready(self) -> None:
        """Make sure that the log can be written and signed, before anything is paid for."""
        _ = self.key

    def _read_only_file(self) -> Path | None:
        backend = self.backend
        return backend.path if isinstance(backend, Sqlite) and backend.is_read_only() else None

    def _engine(self) -> sql.Engine:
        own = self._own
        with own.opening, self._errors():
            if own.engine is None or self.backend.is_gone() or (own.copy and own.copy.is_stale()):
                file = self._read_only_file()
                copy = Copy(file) if file else None
                own.engine, own.copy = self._opened(copy), copy
                self._is_key_in_force = False
            return own.engine

    def _opened(self, copy: Copy | None) -> sql.Engine:
        """Return an engine for the log, or for its copy, in the latest format."""
        backend = copy or self.backend
        with suppress(OSError):  # a reader needs no home
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        engine = backend.connect()
        with engine.connect() as db, backend.migrating(db):
            if (version := migrations.version_of(db)) != migrations.LATEST:
                if copy and version is None:
                    raise StoreError(f"{self.backend.name} is read-only, and holds no log.")
                self._upgrade(backend, db, version)
        return copy.sealed(engine) if copy else engine

    def _upgrade(self, backend: Sqlite | Postgres, db: sql.Connection, version: str | None) -> None:
        """Bring the database to the latest format.

        Rows from before the chain are signed as they are found, but only with a key that is new. Else whoever
        can edit the log could have anything signed, by marking it as older. A copy is never signed.
        """
        if version not in (None, *migrations.VERSIONS):
            raise StoreError(
                f"{self.backend.name} has format version {version}, and this M-Stack reads "
                f"{migrations.LATEST}. Upgrade M-Stack."
            )
        backend.prepare(db, version)
        migrations.upgrade(db, version)
        if version in (None, "1", "2") and backend is self.backend:
            is_new = not key_path(self.home).exists()
            key = load_key(key_path(self.home), may_create=True)
            db.execute(meta.delete().filter_by(key="public_key"))
            db.execute(meta.insert().values(key="public_key", value=key.public.pem))
            if is_new:
                chain.adopt(db, key)
            write_whole(self.home / PUBLIC_FILE, key.public.pem.encode())
        db.execute(meta.delete().filter_by(key="version"))
        db.execute(meta.insert().values(key="version", value=migrations.LATEST))
        db.commit()

    @property
    def key(self) -> Key:
        """The signing key, loaded on first use. Only writing needs it."""
        self.open()
        if self._own.copy:
            raise StoreError(
                f"Cannot write to the log at {self.backend.name}: it or its folder is read-only."
            )
        if self._key and self._is_key_in_force:
            return self._key
        with self.writing() as db:
            return self._key_in_force(db)

    def _key_in_force(self, db: sql.Connection) -> Key:
        """Return the key that the log names, which any process may have rotated. Hold the write lock."""
        pem = rotation.key_in_force(db)
        if not (self._key and self._key.public.pem == pem):
            self._is_key_in_force = False  # if it cannot be found, the next request fails before it spends
            found = self._private_key(pem)
            if not (self.home / PUBLIC_FILE).exists():  # as on each server after the first
                with suppress(OSError):
                    write_whole(self.home / PUBLIC_FILE, found.public.pem.encode())
            self._key = self._key or found
            self._key.become(found)
        self._is_key_in_force = True
        return self._key

    def _private_key(self, pem: str | None) -> Key:
        if not (found := find_key(self.home, pem)):
            raise StoreError(
                f"{self.backend.name} was signed with another key. Restore the signing key that goes with "
                "it, or after mstack audit rotate, bring the new one."
            )
        return found

    @property
    def public(self) -> Public:
        """The key that verifies policies and approvals. With no private key, `signing.pub` leads to it."""
        with self.transaction() as db:
            pem = rotation.key_in_force(db)
            if self._key and self._key.public.pem == pem:
                return self._key.public
            if not self._own.copy and os.access(key_path(self.home), os.R_OK):
                return self._private_key(pem).public
            return rotation.signers(db, Public.read(self.home / PUBLIC_FILE)).terms[-1][0]

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        """Yield a connection whose work is committed at the end, or rolled back on an error."""
        with self._errors(), self._engine().begin() as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        """Yield a transaction that holds the write lock, so that no other process can extend the chain."""
        with self.transaction() as db:
            self.backend.lock(db)
            if self._key:
                self._key_in_force(db)
            yield db

    @contextmanager
    def snapshot(self) -> Iterator[sql.Connection]:
        """Yield a transaction that reads the log as of one moment, while others go on writing to it."""
        with self.transaction() as db:
            self.backend.freeze(db)
            yield db

    @contextmanager
    def only_one(self, job: str, busy: str) -> Iterator[None]:
        """Hold the lock on a named job. If another process holds it, raise an InputError that says `busy`."""
        with ExitStack() as held:
            with self._errors():
                held.enter_context(self.backend.only_one(self._engine(), job, busy))
            yield

    def rotate_key(self) -> Key:
        """Put the next signing key in force, and return it. See `rotation`."""
        key = self.key
        with self.only_one("rotate", "The signing key is already being rotated."), self._errors():
            with self.writing() as db:
                successor = rotation.hand_over(db, key, self.home)
            rotation.move_into_place(self.home, successor)
        return successor

    def select(self, query: sql.Select[Any]) -> list[Any]:
        """Run a query in a transaction of its own, and return its rows."""
        with self.transaction() as db:
            return list(db.execute(query))

    def insert(self, table: sql.Table, beside: dict[str, Any] | None = None, /, **row: Any) -> None:
        """Commit a row, with its record if the chain covers it, and any entries to keep `beside` it."""
        if error := self.insert_all([NewRow(table, row, beside or {})])[0]:
            raise error

    def insert_all(self, rows: list[NewRow]) -> list[BaseException | None]:
        """Commit rows as `insert` does, and return the error of each, or None where it was written.

        Writers take turns, so whoever's turn it is commits the rows of all who wait.
        """
        own, mine = self._own, [_Waiting(*row, Future()) for row in rows]
        key = self.key
        own.waiting.extend(mine)
        with own.writing:
            if not all(one.written.done() for one in mine):
                self._write([own.waiting.popleft() for _ in range(len(own.waiting))], key)
        return [one.written.exception() for one in mine]

    def _write(self, group: list[_Waiting], key: Key) -> None:
        try:
            with self.writing() as db:
                for table in dict.fromkeys(one.table for one in group):
                    ids = inserted(db, table, [one.row for one in group if one.table is table])
                    if table in chain.COVERED:
                        chain.add(db, key, table, ids)
                beside = {k: data for one in group for k, data in one.beside.items()}
                if entries := [{"key": k, "data": data} for k, data in beside.items()]:
                    db.execute(self.backend.insert_new(kept), entries)
        except Exception as error:
            is_outage = isinstance(error.__context__, sql.exc.OperationalError)
            for one in group:
                if is_outage or len(group) == 1:
                    one.written.set_exception(error)
                else:  # one bad row must not take the others with it
                    self._write([one], key)
        except BaseException:
            for one in group:
                one.written.set_exception(StoreError("Writing to the log was interrupted."))
            raise
        else:
            for one in group:
                one.written.set_result(None)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sql.exc.SQLAlchemyError, OSError) as error:
            cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
            first = str(cause).strip().partition("\n")[0]  # the rest may quote a row
            raise StoreError(f"Cannot use the log at {self.backend.name}: {first}.") from None
