"""What a route found out about itself, and an index to its latest requests."""

import sqlalchemy as sql

from mstack.store.migrations.steps import index, needed, serial, table, texts

revision, down_revision = "4", "3"


def upgrade() -> None:
    index("requests", "route", "time")
    table("events", serial(), *texts("time", "route", "kind", "name"), needed("facts", sql.JSON))
    index("events", "route", "kind", "name", "id")
