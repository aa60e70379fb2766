"""The tables. docs/reference/log.md describes the format."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any, TypeVar

import sqlalchemy as sql

Query = TypeVar("Query", bound=sql.Executable)

schema = sql.MetaData()
_WHOLE = sql.BigInteger().with_variant(sql.Integer, "sqlite")  # which has 64 bits there


def _needed(name: str, kind: Any, **options: Any) -> sql.Column[Any]:
    return sql.Column(name, kind, nullable=False, **options)


def _serial() -> sql.Column[int]:
    return sql.Column("id", _WHOLE, primary_key=True)


def _of_a_route() -> list[sql.Column[Any]]:
    return [
        _needed("time", sql.String),
        _needed("route", sql.String, index=True),
        _needed("kind", sql.String),
    ]


meta = sql.Table("meta", schema, _needed("key", sql.String, primary_key=True), _needed("value", sql.String))
requests = sql.Table(
    "requests",
    schema,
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
    # Copies from the request's `measures`, so that a ladder can choose its rows from an index alone.
    sql.Column("behaviour", sql.String),
    sql.Column("place", sql.String),
    sql.Column("score", sql.Float),
    sql.Column("claims", sql.Integer),
    sql.Column("traffic", sql.String),
    sql.Index("ix_requests_route_time", "route", "time"),
    sql.Index(
        "ix_requests_outcomes",
        *("route", "kind", "behaviour", "place", "id", "time", "score", "claims", "traffic"),
    ),
)
feedback = sql.Table(
    "feedback",
    schema,
    _serial(),
    _needed("request_id", sql.ForeignKey("requests.id"), index=True),
    _needed("time", sql.String),
    _needed("source", sql.String),
    sql.Column("correct", sql.Boolean),
    sql.Column("reference", sql.JSON(none_as_null=True)),
    sql.Column("route", sql.String),  # a copy of its request's, for the index
    sql.Index("ix_feedback_route_id", "route", "id"),
)
kept = sql.Table("kept", schema, _needed("key", sql.String, primary_key=True), _needed("data", sql.JSON))
draws = sql.Table(
    "draws",
    schema,
    _serial(),
    *_of_a_route(),
    _needed("request_id", sql.ForeignKey("requests.id"), unique=True),
    _needed("answers", sql.JSON),
    sql.Column("reference", sql.JSON(none_as_null=True)),
    sql.Column("unit", sql.String),  # "group" if it was drawn uniformly over groups; null before format 6
)
ladders = sql.Table(
    "ladders", schema, _serial(), *_of_a_route(), _needed("move", sql.String), _needed("data", sql.JSON)
)
labels = sql.Table(
    "labels",
    schema,
    _serial(),
    *_of_a_route(),
    _needed("request_id", sql.ForeignKey("requests.id"), index=True),
    *(_needed(name, sql.String) for name in ("task", "reviewer", "source", "verdict")),
    sql.Column("claims", sql.JSON(none_as_null=True)),
    _needed("data", sql.JSON),
)
holds = sql.Table(
    "holds",
    schema,
    _serial(),
    *_of_a_route(),
    *(_needed(name, sql.String) for name in ("task", "reviewer", "until")),
)
calibrations = sql.Table(
    "calibrations",
    schema,
    _needed("id", sql.String, primary_key=True),
    *_of_a_route(),
    _needed("data", sql.Text),
)
activations = sql.Table(
    "activations",
    schema,
    _serial(),
    *_of_a_route(),
    _needed("move", sql.String),
    sql.Column("calibration", sql.ForeignKey("calibrations.id")),
)
proposals = sql.Table(
    "proposals",
    schema,
    _needed("id", sql.String, primary_key=True),
    *_of_a_route(),
    _needed("key", sql.String, index=True),
    _needed("source", sql.String),
    sql.Column("follows", sql.String),
    _needed("evidence", sql.JSON),
    _needed("data", sql.JSON),
)
decisions = sql.Table(
    "decisions",
    schema,
    _serial(),
    *(_needed(name, sql.String) for name in ("time", "route")),
    _needed("proposal", sql.ForeignKey("proposals.id"), index=True),
    *(_needed(name, sql.String) for name in ("move", "decider")),
    _needed("data", sql.JSON),
    sql.Index("ix_decisions_route_id", "route", "id"),
)
attempts = sql.Table(
    "attempts",
    schema,
    _serial(),
    *_of_a_route(),
    _needed("test", sql.String),
    _needed("spent", sql.Float),
    _needed("labels", sql.Integer),
    _needed("rows", sql.JSON),
)
events = sql.Table(
    "events",
    schema,
    _serial(),
    *(_needed(name, sql.String) for name in ("time", "route", "kind", "name")),
    _needed("facts", sql.JSON),
    sql.Index("ix_events_route_kind_name_id", "route", "kind", "name", "id"),
)
signatures = sql.Table(
    "signatures",
    schema,
    _needed("calibration", sql.ForeignKey("calibrations.id"), primary_key=True),
    _needed("signature", sql.String),
)
chain = sql.Table(
    "chain",
    schema,
    _needed("seq", _WHOLE, primary_key=True, autoincrement=False),
    _needed("subject", sql.String, index=True),
    _needed("record", sql.Text),
    _needed("hash", sql.String),
    _needed("signature", sql.String),
    sql.Column("salt", sql.String),
)

_COPIES = {"feedback": {"route"}, "requests": {"behaviour", "place", "score", "claims", "traffic"}}

HAS_TEXT = requests.c.request["erased"].as_boolean().is_not(True)
# A conversation's turns share one group, as do the runs of a batch's row. Any other request has its own.
GROUP = sql.func.coalesce(*(requests.c.request[key].as_string() for key in ("group", "row")), requests.c.id)


def inserted(db: sql.Connection, table: sql.Table, rows: list[dict[str, Any]]) -> list[Any]:
    """Add rows, stamped with the time, and return their ids."""
    rows = [{"time": now(), **row} for row in rows]
    if db.dialect.insert_returning:
        return list(db.scalars(table.insert().returning(table.c.id), rows))
    # SQLite before 3.35, as on RHEL 9.
    return [id for row in rows for id in db.execute(table.insert(), row).inserted_primary_key or ()]


def has_text(db: sql.Connection, request_id: str) -> bool:
    """Whether a request is in the log with its text, which erasing removes."""
    return db.execute(sql.select(requests.c.id).filter_by(id=request_id).where(HAS_TEXT)).first() is not None


def recorded(table: sql.Table) -> sql.Select[Any]:
    """Select the columns that a row's record commits to.

    Columns that are copies for an index are left out, as older records were made without them.
    """
    return sql.select(*(column for column in table.c if column.name not in _COPIES.get(table.name, ())))


def streamed(query: Query) -> Query:
    """Make a query fetch its rows in parts. PostgreSQL's driver would else hold them all in memory."""
    return query.execution_options(yield_per=500)


def now() -> str:
    """Return the time in UTC as the log stores it, in ISO 8601, which sorts as text."""
    return datetime.now(UTC).isoformat(timespec="microseconds")
