"""The hash chain, and the policies' signatures."""

import sqlalchemy as sql

from mstack.store.migrations.steps import WHOLE, needed, table, texts

revision, down_revision = "3", "2"


def upgrade() -> None:
    table(
        "signatures",
        needed("calibration", sql.String, sql.ForeignKey("calibrations.id"), primary_key=True),
        *texts("signature"),
    )
    table(
        "chain",
        needed("seq", WHOLE, primary_key=True, autoincrement=False),
        *texts("subject"),
        needed("record", sql.Text),
        *texts("hash", "signature"),
        sql.Column("salt", sql.String),
        indexed=("subject",),
    )
