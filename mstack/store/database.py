"""The one SQLite file that holds all state, and its tables. docs/log.md describes the format."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from filelock import FileLock

from mstack.errors import StoreError

VERSION = 2
_OLDER = (None, "1")  # version 2 only adds tables

_schema = sql.MetaData()


def _needed(name: str, kind: Any, **options: Any) -> sql.Column[Any]:
    return sql.Column(name, kind, nullable=False, **options)


def _serial() -> sql.Column[int]:
    return sql.Column("id", sql.Integer, primary_key=True)


def _of_a_route() -> list[sql.Column[Any]]:
    return [
        _needed("time", sql.String),
        _needed("route", sql.String, index=True),
        _needed("kind", sql.String),
    ]


meta = sql.Table("meta", _schema, _needed("key", sql.String, primary_key=True), _needed("value", sql.String))
requests = sql.Table(
    "requests",
    _schema,
    _needed("id", sql.String, primary_key=True),
    _needed("time", sql.String, index=True),
    _needed("kind", sql.String),
    _needed("route", sql.String, index=True),
    sql.Column("model", sql.String),
    _needed("policy", sql.String),
    _needed("action", sql.String),
    sql.Column("confidence", sql.Float),
    _needed("total_tokens", sql.Integer),
    sql.Column("cost", sql.Float),
    _needed("request", sql.JSON),
    _needed("result", sql.JSON),
)
feedback = sql.Table(
    "feedback",
    _schema,
    _serial(),
    _needed("request_id", sql.ForeignKey("requests.id"), index=True),
    _needed("time", sql.String),
    _needed("source", sql.String),
    sql.Column("correct", sql.Boolean),
    sql.Column("reference", sql.JSON(none_as_null=True)),
)
kept = sql.Table("kept", _schema, _needed("key", sql.String, primary_key=True), _needed("data", sql.JSON))
draws = sql.Table(
    "draws",
    _schema,
    _serial(),
    *_of_a_route(),
    _needed("request_id", sql.ForeignKey("requests.id"), unique=True),
    _needed("answers", sql.JSON),
    sql.Column("reference", sql.JSON(none_as_null=True)),
)
calibrations = sql.Table(
    "calibrations",
    _schema,
    _needed("id", sql.String, primary_key=True),
    *_of_a_route(),
    _needed("data", sql.Text),
)
activations = sql.Table(
    "activations",
    _schema,
    _serial(),
    *_of_a_route(),
    _needed("move", sql.String),
    sql.Column("calibration", sql.ForeignKey("calibrations.id")),
)
attempts = sql.Table(
    "attempts",
    _schema,
    _serial(),
    *_of_a_route(),
    _needed("test", sql.String),
    _needed("spent", sql.Float),
    _needed("labels", sql.Integer),
    _needed("rows", sql.JSON),
)


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._engine: sql.Engine | None = None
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
            with FileLock(self.path.with_suffix(".lock")), engine.begin() as db:
                known = sql.inspect(db).has_table("meta")
                version = db.scalar(sql.select(meta.c.value).filter_by(key="version")) if known else None
                if version in _OLDER:
                    db.exec_driver_sql("PRAGMA journal_mode=WAL")
                    _schema.create_all(db)
                    db.execute(meta.delete().filter_by(key="version"))
                    db.execute(meta.insert().values(key="version", value=str(VERSION)))
                elif version != str(VERSION):
                    raise StoreError(
                        f"{self.path} has format version {version}, and this M-Stack reads {VERSION}. "
                        "Upgrade M-Stack."
                    )
            self._engine = engine

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        self.open()
        assert self._engine is not None
        with self._errors(), self._engine.begin() as db:
            yield db

    def select(self, query: sql.Select[Any]) -> list[Any]:
        with self.transaction() as db:
            return list(db.execute(query))

    def insert(self, table: sql.Table, **row: Any) -> None:
        with self.transaction() as db:
            db.execute(table.insert().values(time=now(), **row))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sql.exc.SQLAlchemyError, OSError) as error:
            cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
            raise StoreError(f"Cannot use the log at {self.path}: {cause}.") from None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
