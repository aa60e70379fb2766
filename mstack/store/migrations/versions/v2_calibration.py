"""Draws, recordings and the registry."""

import sqlalchemy as sql

from mstack.store.migrations.steps import needed, serial, table, texts

revision, down_revision = "2", "1"


def upgrade() -> None:
    table("kept", needed("key", sql.String, primary_key=True), needed("data", sql.JSON))
    table(
        "draws",
        serial(),
        *texts("time", "route", "kind"),
        needed("request_id", sql.String, sql.ForeignKey("requests.id"), unique=True),
        needed("answers", sql.JSON),
        sql.Column("reference", sql.JSON),
        indexed=("route",),
    )
    table(
        "calibrations",
        needed("id", sql.String, primary_key=True),
        *texts("time", "route", "kind"),
        needed("data", sql.Text),
        indexed=("route",),
    )
    table(
        "activations",
        serial(),
        *texts("time", "route", "kind", "move"),
        sql.Column("calibration", sql.String, sql.ForeignKey("calibrations.id")),
        indexed=("route",),
    )
    table(
        "attempts",
        serial(),
        *texts("time", "route", "kind", "test"),
        needed("spent", sql.Float),
        needed("labels", sql.Integer),
        needed("rows", sql.JSON),
        indexed=("route",),
    )
