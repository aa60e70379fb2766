"""All that differs between SQLite and PostgreSQL."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from filelock import FileLock

from mstack.errors import ConfigError, InputError
from mstack.files import only_one, user_path
from mstack.hashing import hashed

# A server that vanishes or stalls with a lock would else hold up all the others for ever. A time limit that
# the database, the role or the URL sets is kept.
_LIMITS = "SET LOCAL tcp_keepalives_idle = 10; SET LOCAL tcp_keepalives_interval = 3; " + "; ".join(
    f"SELECT set_config('{name}', '60s', true) WHERE current_setting('{name}') = '0'"
    for name in ("lock_timeout", "idle_in_transaction_session_timeout")
)


class Sqlite:
    """A log in one SQLite file, for one machine."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)

    def is_gone(self) -> bool:
        """Whether the file is missing."""
        return not self.path.exists()

    def is_read_only(self) -> bool:
        """Whether the file, or the folder where SQLite keeps its WAL, may not be written.

        Root could write there whatever the mode says, but a log that was marked read-only is evidence.
        """
        return not self.is_gone() and not all(
            os.access(path, os.W_OK) and path.stat().st_mode & 0o222
            for path in (self.path, self.path.resolve().parent)
        )

    def connect(self) -> sql.Engine:
        """Return a new SQLAlchemy engine for the database."""
        if self.is_gone():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
        # No pool: a connection that is kept open must not cross a fork.
        url = sql.URL.create("sqlite", database=str(self.path))
        engine = sql.create_engine(url, poolclass=sql.NullPool, connect_args={"timeout": 30})
        # Text that is erased must not stay behind in a free page.
        sql.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA secure_delete=ON"))
        return engine

    def migrating(self, db: sql.Connection) -> AbstractContextManager[object]:
        """Hold the lock that lets one process at a time upgrade the format."""
        return FileLock(self.path.with_suffix(".lock"))

    def prepare(self, db: sql.Connection, version: str | None) -> None:
        """Set the file up before it is upgraded from format `version`."""
        db.exec_driver_sql("PRAGMA journal_mode=WAL")
        if version in ("1", "2"):  # these left deleted text in free pages
            db.exec_driver_sql("VACUUM")

    def lock(self, db: sql.Connection) -> None:
        """Take the write lock, among all processes, until the transaction ends."""
        db.exec_driver_sql("BEGIN IMMEDIATE")

    def freeze(self, db: sql.Connection) -> None:
        """Make the transaction read the database as of one moment."""
        db.exec_driver_sql("BEGIN")  # the driver begins a transaction only for a write

    def scrub(self, db: sql.Connection) -> None:
        """Remove the copies of erased text that the database still holds."""
        db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")  # old versions of rows linger in the WAL

    def insert_new(self, table: sql.Table) -> sql.Executable:
        """Return an INSERT that skips rows whose key is already there."""
        from sqlalchemy.dialects.sqlite import insert

        return insert(table).on_conflict_do_nothing()

    def continue_ids(self, db: sql.Connection, table: sql.Table) -> None:
        """Do nothing, as SQLite goes on from the highest id by itself."""

    def only_one(self, engine: sql.Engine, job: str, busy: str) -> AbstractContextManager[None]:
        """Hold the lock on a named job. If another process holds it, raise an InputError that says `busy`."""
        return only_one(self.path.with_name(f"{hashed(job)[:16]}.lock"), busy)


class Postgres:
    """A log in a PostgreSQL database, which several machines may share.

    Nothing outlasts a transaction: no setting, lock or prepared statement. A pooler such as PgBouncer may
    give the next transaction another session.
    """

    def __init__(self, url: sql.URL) -> None:
        self._url = url.set(drivername="postgresql+psycopg")
        self.name = url.set(query={}).render_as_string()  # with no password

    def is_gone(self) -> bool:
        """Return False, as only a file can be deleted under a running process."""
        return False

    def connect(self) -> sql.Engine:
        """Return a new SQLAlchemy engine for the database."""
        given = {"connect_timeout": "10", "tcp_user_timeout": "30000", **self._url.query}
        try:
            return sql.create_engine(
                self._url.set(query=given),
                connect_args={"prepare_threshold": None},
                pool_pre_ping=True,
                isolation_level="READ COMMITTED",  # a writer has to see the record before its own
                json_serializer=_dumps,
                json_deserializer=_loads,
            )
        except ImportError:
            raise ConfigError(
                "A PostgreSQL store needs psycopg: run pip install '.[postgres]' in M-Stack's folder."
            ) from None

    @contextmanager
    def migrating(self, db: sql.Connection) -> Iterator[None]:
        """Hold the lock that lets one process at a time upgrade the format."""
        self.lock(db)
        yield

    def prepare(self, db: sql.Connection, version: str | None) -> None:
        """Raise ConfigError unless the database's encoding is UTF8."""
        if (encoding := db.exec_driver_sql("SHOW server_encoding").scalar()) != "UTF8":
            raise ConfigError(f"The database at {self.name} has the encoding {encoding}, and needs UTF8.")

    def lock(self, db: sql.Connection) -> None:
        """Take the write lock, among all processes, until the transaction ends."""
        db.exec_driver_sql(f"{_LIMITS}; SELECT pg_advisory_xact_lock({_lock_id('write')})")

    def freeze(self, db: sql.Connection) -> None:
        """Make the transaction read the database as of one moment."""
        db.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def scrub(self, db: sql.Connection) -> None:
        """Do nothing. Only VACUUM FULL removes old rows, and it locks the tables for as long as it takes."""

    def insert_new(self, table: sql.Table) -> sql.Executable:
        """Return an INSERT that skips rows whose key is already there."""
        from sqlalchemy.dialects.postgresql import insert

        return insert(table).on_conflict_do_nothing()

    def continue_ids(self, db: sql.Connection, table: sql.Table) -> None:
        """Make new ids follow those of rows that were copied in."""
        if (id := table.autoincrement_column) is not None:
            counter = sql.func.pg_get_serial_sequence(table.name, id.name)
            db.execute(sql.select(sql.func.setval(counter, sql.func.max(id))))

    @contextmanager
    def only_one(self, engine: sql.Engine, job: str, busy: str) -> Iterator[None]:
        """Hold the lock on a named job. If another process holds it, raise an InputError that says `busy`."""
        with engine.connect() as db:
            try:
                if not db.exec_driver_sql(f"SELECT pg_try_advisory_xact_lock({_lock_id(job)})").scalar():
                    raise InputError(busy)
                # The transaction idles for as long as the job runs. It has no snapshot to hold VACUUM up.
                db.exec_driver_sql(f"{_LIMITS}; SET LOCAL idle_in_transaction_session_timeout = 0")
                yield
            finally:
                with suppress(sql.exc.DBAPIError):  # a lost connection has let go of the lock too
                    db.rollback()


def backend_for(store: str) -> Sqlite | Postgres:
    """Return the backend for a store's URL. Raise ConfigError if it is neither SQLite nor PostgreSQL."""
    try:
        url = sql.make_url(store.strip())
    except (sql.exc.ArgumentError, ValueError):
        url = None
    if (
        url
        and url.drivername in ("postgres", "postgresql", "postgresql+psycopg")
        and "@" not in str(url.host)
    ):
        return Postgres(url)
    if url and url.drivername == "sqlite" and not url.host and url.database not in (None, "", ":memory:"):
        return Sqlite(user_path(str(url.database)).absolute())
    # The message leaves the value out, as it may hold a password.
    raise ConfigError(
        "The store must be a URL such as sqlite:///log.db or postgresql://user@host/database. "
        "An @ in a password is written %40."
    )


def _lock_id(name: str) -> int:
    """Return the number of the advisory lock with this name."""
    return int(hashed(f"mstack {name}")[:15], 16)


# One NUL or lone surrogate in a JSON value makes PostgreSQL fail every query that looks inside that column.
# So these, and U+F8FE itself, are stored as U+F8FE and four hex digits.
_ESCAPES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|\\u(0000|d[89a-f]..|f8fe)")
_STAND_INS = re.compile(r"\\\\|\\uf8fe([0-9a-f]{4})")


def _dumps(data: object) -> str:
    return _ESCAPES.sub(lambda found: rf"\uf8fe{found[1]}" if found[1] else found[0], json.dumps(data))


def _loads(data: str | bytes) -> Any:
    text = data if isinstance(data, str) else data.decode()
    return json.loads(_STAND_INS.sub(lambda found: rf"\u{found[1]}" if found[1] else found[0], text))
