"""Ladders and their labels, and an index to the outcomes that a ladder chooses its rows from."""

from typing import Any

import sqlalchemy as sql
from alembic import op

from mstack.store.migrations.steps import needed, serial, table, texts

revision, down_revision = "6", "5"

_OUTCOME = {
    "behaviour": sql.String,
    "place": sql.String,
    "score": sql.Float,
    "claims": sql.Integer,
    "traffic": sql.String,
}


def upgrade() -> None:
    _add_columns("requests", _OUTCOME)
    _add_columns("draws", {"unit": sql.String})
    indexed = ["route", "kind", "behaviour", "place", "id", "time", "score", "claims", "traffic"]
    op.create_index("ix_requests_outcomes", "requests", indexed, if_not_exists=True)
    table(
        "ladders",
        serial(),
        *texts("time", "route", "kind", "move"),
        needed("data", sql.JSON),
        indexed=("route",),
    )
    table(
        "labels",
        serial(),
        *texts("time", "route", "kind"),
        needed("request_id", sql.String, sql.ForeignKey("requests.id")),
        *texts("task", "reviewer", "source", "verdict"),
        sql.Column("claims", sql.JSON),
        needed("data", sql.JSON),
        indexed=("route", "request_id"),
    )
    table("holds", serial(), *texts("time", "route", "kind", "task", "reviewer", "until"), indexed=("route",))


def _add_columns(name: str, columns: dict[str, Any]) -> None:
    present = {column["name"] for column in sql.inspect(op.get_bind()).get_columns(name)}
    for column, kind in columns.items():
        if column not in present:
            op.add_column(name, sql.Column(column, kind))
