"""An index to a route's latest requests."""

from mstack.store.migrations.steps import index

revision, down_revision = "4", "3"


def upgrade() -> None:
    index("requests", "route", "time")
