"""Requests and feedback."""

import sqlalchemy as sql

from mstack.store.migrations.steps import needed, serial, table, texts

revision, down_revision = "1", None


def upgrade() -> None:
    table("meta", needed("key", sql.String, primary_key=True), *texts("value"))
    table(
        "requests",
        needed("id", sql.String, primary_key=True),
        *texts("time", "kind", "route"),
        sql.Column("model", sql.String),
        *texts("policy", "action"),
        sql.Column("confidence", sql.Float),
        needed("total_tokens", sql.Integer),
        sql.Column("cost", sql.Float),
        needed("request", sql.JSON),
        needed("result", sql.JSON),
        indexed=("time", "route"),
    )
    table(
        "feedback",
        serial(),
        needed("request_id", sql.String, sql.ForeignKey("requests.id")),
        *texts("time", "source"),
        sql.Column("correct", sql.Boolean),
        sql.Column("reference", sql.JSON),
        indexed=("request_id",),
    )
