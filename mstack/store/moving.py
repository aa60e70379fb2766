"""Copying a whole log to another database. Its chain verifies there as it did here."""

from __future__ import annotations

import sqlalchemy as sql

from mstack.errors import InputError
from mstack.store import rotation, tables
from mstack.store.database import Database


def copy(source: Database, url: str) -> int:
    """Copy the log to the empty database at `url`, and return the number of rows."""
    source.ready()  # with no key, opening the target would make another
    return copy_into(source, Database(source.path, url))


def copy_into(source: Database, target: Database) -> int:
    """Copy every row and return how many. It is one transaction, so a failure leaves the target empty."""
    copied = 0
    own = [table for table in tables.schema.sorted_tables if table is not tables.meta]
    target.ready()
    with source.snapshot() as old, target.writing() as new:
        if any(new.execute(sql.select(1).select_from(table).limit(1)).first() for table in own):
            raise InputError(f"There is a log at {target.backend.name} already.")
        for table in own:
            for rows in old.execute(tables.streamed(table.select())).mappings().partitions():
                new.execute(table.insert(), list(map(dict, rows)))
                copied += len(rows)
            target.backend.continue_ids(new, table)
        rotation.set_key_in_force(new, rotation.key_in_force(old))
    return copied
