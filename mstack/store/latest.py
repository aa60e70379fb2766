"""The latest decision, activations, feedback and event, which every request asks for, in one query."""

from __future__ import annotations

from typing import NamedTuple

import sqlalchemy as sql

from mstack.runtime.grouping import shared
from mstack.store.database import Database
from mstack.store.tables import activations, decisions, events, feedback


class Latest(NamedTuple):
    """What a route's requests depend on. A value is None where the log has no such row."""

    decision: int | None
    decided_at: str | None
    answer: str | None  # the id of the calibration in force for this kind of request
    check: str | None
    feedback: int | None  # of any route, as is the event
    event: int | None


def _last(column: sql.Column[object], **where: object) -> sql.ScalarSelect[object]:
    return sql.select(column).filter_by(**where).order_by(column.table.c.id.desc()).limit(1).scalar_subquery()


_ROUTE = sql.bindparam("route", type_=sql.String)
_QUERY = sql.select(
    *(_last(column, route=_ROUTE) for column in (decisions.c.id, decisions.c.time)),
    *(_last(activations.c.calibration, route=_ROUTE, kind=kind) for kind in ("answer", "check")),
    *(_last(table.c.id) for table in (feedback, events)),
)


@shared
def latest_of(database: Database, route: str) -> Latest:
    """Read what a route's requests depend on."""
    with database.transaction() as db:
        return Latest._make(db.execute(_QUERY, {"route": route}).one())
