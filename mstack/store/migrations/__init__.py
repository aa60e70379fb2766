"""The log's formats, as Alembic revisions. A revision's id is the format's version."""

from __future__ import annotations

import threading
from pathlib import Path

import sqlalchemy as sql

from mstack.runtime.imports import collector_paused
from mstack.store.tables import meta

VERSIONS = ("1", "2", "3", "4", "5", "6")
LATEST = VERSIONS[-1]

_lock = threading.Lock()  # Alembic keeps its context in a module


def version_of(db: sql.Connection) -> str | None:
    """Return the database's format version, or None if it holds no log."""
    known = sql.inspect(db).has_table("meta")
    return db.scalar(sql.select(meta.c.value).filter_by(key="version")) if known else None


def upgrade(db: sql.Connection, version: str | None) -> None:
    """Run the revisions after `version`.

    The version comes from `meta`, as the first formats have no table of Alembic's. SQLite commits some steps
    singly, so each step can be run again after a crash.
    """
    with collector_paused():
        from alembic import command
        from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _lock:
        command.stamp(config, version or "base", purge=True)
        command.upgrade(config, LATEST)
