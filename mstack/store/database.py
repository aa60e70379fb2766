"""The one SQLite file that holds all state: opening it, bringing it up to date, and its key."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from filelock import FileLock

from mstack.errors import StoreError
from mstack.files import write_whole
from mstack.store import chain
from mstack.store.keys import PUBLIC_FILE, Key, key_path, load_key
from mstack.store.tables import meta, now, schema

VERSION = 3
_OLDER = (None, "1", "2")  # each version only adds tables


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._engine: sql.Engine | None = None
        self._key: Key | None = None
        self._opening = threading.Lock()

    def open(self) -> None:
        """Make sure that the file can be written, before anything is paid for."""
        with self._opening, self._errors():
            if self._engine is not None and self.path.exists():
                return
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            # No pool: a connection that is kept open must not cross a fork.
            url = sql.URL.create("sqlite", database=str(self.path))
            engine = sql.create_engine(url, poolclass=sql.NullPool, connect_args={"timeout": 30})
            # Text that is erased must not stay behind in a free page.
            sql.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA secure_delete=ON"))
            with FileLock(self.path.with_suffix(".lock")), engine.connect() as db:
                known = sql.inspect(db).has_table("meta")
                version = db.scalar(sql.select(meta.c.value).filter_by(key="version")) if known else None
                if version in _OLDER:
                    db.exec_driver_sql("PRAGMA journal_mode=WAL")
                    if version:  # older formats left deleted text in free pages
                        db.exec_driver_sql("VACUUM")
                    schema.create_all(db)
                    self._upgrade(db)
                elif version != str(VERSION):
                    raise StoreError(
                        f"{self.path} has format version {version}, and this M-Stack reads {VERSION}. "
                        "Upgrade M-Stack."
                    )
            self._engine, self._key = engine, None

    def _upgrade(self, db: sql.Connection) -> None:
        """Rows from before the chain are signed as they are found, but only with a key that is new.

        Else whoever can edit the file could have anything signed, by marking the file as older.
        """
        is_new = not key_path(self.path.parent).exists()
        key, public = load_key(self.path.parent, may_create=True), self.path.parent / PUBLIC_FILE
        db.execute(meta.delete().where(meta.c.key.in_(["version", "public_key"])))
        db.execute(
            meta.insert(),
            [{"key": "version", "value": str(VERSION)}, {"key": "public_key", "value": key.public.pem}],
        )
        if is_new:
            chain.adopt(db, key)
        db.commit()
        write_whole(public, key.public.pem.encode())

    @property
    def key(self) -> Key:
        """Only writing and loading a policy need it."""
        self.open()
        if self._key is None:
            key = load_key(self.path.parent, may_create=False)
            if self.select(sql.select(meta.c.value).filter_by(key="public_key")) != [(key.public.pem,)]:
                raise StoreError(
                    f"{self.path} was signed with another key. Restore the signing key that goes with it."
                )
            self._key = key
        return self._key

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        self.open()
        assert self._engine is not None
        with self._errors(), self._engine.begin() as db:
            yield db

    def select(self, query: sql.Select[Any]) -> list[Any]:
        with self.transaction() as db:
            return list(db.execute(query))

    def insert(self, table: sql.Table, beside: sql.Executable | None = None, /, **row: Any) -> None:
        """A row of a table that the chain covers gets its record in the same transaction."""
        key = self.key
        with self.transaction() as db:
            id = db.scalar(table.insert().values(time=now(), **row).returning(table.c.id))
            if beside is not None:
                db.execute(beside)
            if table in chain.COVERED:
                chain.add(db, key, table, id)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sql.exc.SQLAlchemyError, OSError) as error:
            cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
            raise StoreError(f"Cannot use the log at {self.path}: {cause}.") from None
