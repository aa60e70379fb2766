"""Short forms for the revisions. They repeat `tables`, which changes while a revision must not."""

from typing import Any

import sqlalchemy as sql
from alembic import op

WHOLE = sql.BigInteger().with_variant(sql.Integer, "sqlite")


def needed(name: str, *kind: Any, **options: Any) -> sql.Column[Any]:
    return sql.Column(name, *kind, nullable=False, **options)


def serial() -> sql.Column[int]:
    return sql.Column("id", WHOLE, primary_key=True)


def texts(*names: str) -> list[sql.Column[Any]]:
    return [needed(name, sql.String) for name in names]


def table(name: str, *columns: sql.Column[Any], indexed: tuple[str, ...] = ()) -> None:
    op.create_table(name, *columns, if_not_exists=True)
    for column in indexed:
        index(name, column)


def index(table: str, *columns: str) -> None:
    op.create_index("_".join(("ix", table, *columns)), table, columns, if_not_exists=True)
