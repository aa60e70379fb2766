"""Proposals and the decisions on them, and an index to a route's feedback."""

import sqlalchemy as sql
from alembic import op

from mstack.store.migrations.steps import index, needed, serial, table, texts

revision, down_revision = "5", "4"


def upgrade() -> None:
    table(
        "proposals",
        needed("id", sql.String, primary_key=True),
        *texts("time", "route", "kind", "key", "source"),
        sql.Column("follows", sql.String),
        needed("evidence", sql.JSON),
        needed("data", sql.JSON),
        indexed=("route", "key"),
    )
    table(
        "decisions",
        serial(),
        *texts("time", "route"),
        needed("proposal", sql.String, sql.ForeignKey("proposals.id")),
        *texts("move", "decider"),
        needed("data", sql.JSON),
        indexed=("proposal",),
    )
    index("decisions", "route", "id")
    if all(column["name"] != "route" for column in sql.inspect(op.get_bind()).get_columns("feedback")):
        op.add_column("feedback", sql.Column("route", sql.String))
    op.execute(
        "UPDATE feedback SET route = (SELECT route FROM requests WHERE requests.id = feedback.request_id) "
        "WHERE route IS NULL"
    )
    index("feedback", "route", "id")
