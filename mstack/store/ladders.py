"""A route's ladders, the labels that reviewers give them, and which reviewer holds which task.

Ladders and labels are only ever added, each with a signed record. A hold is no evidence, and is not signed.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sql

from mstack.errors import StoreError
from mstack.store import chain
from mstack.store.database import Database
from mstack.store.tables import feedback, has_text, holds, inserted, labels, ladders, now

UNDONE = "undone"  # the verdict of a row that takes back its reviewer's last label of the task


class Label(NamedTuple):
    """One reviewer's verdict on one answer."""

    id: int
    task: str
    reviewer: str
    source: str  # "person", "grader" (from a person's reference) or "file" (a batch row's own label)
    verdict: str  # "right", "wrong", "unsure" or UNDONE
    claims: dict[str, Any] | None  # the indexes of the `wrong` ones, out `of` how many
    data: dict[str, str]  # the note, which erasure removes


class Hold(NamedTuple):
    """A task that was handed to a reviewer, and is kept from the others `until` a time."""

    id: int
    task: str
    reviewer: str
    until: str


class Ladders:
    """Stores and reads the ladders, labels and holds of one route and kind of request."""

    def __init__(self, database: Database, route: str, kind: str) -> None:
        self._database, self._own = database, {"route": route, "kind": kind}
        read = {ladders: ("id", "move", "data"), labels: Label._fields, holds: Hold._fields}
        self._after = [  # built once, as every task and label reads them
            sql.select(*(table.c[name] for name in names))
            .filter_by(**self._own)
            .where(table.c.id > sql.bindparam("last"))
            .order_by(table.c.id)
            for table, names in read.items()
        ]

    def news(self, moves: int, labelled: int, held: int) -> tuple[list[Any], list[Label], list[Hold]]:
        """Return the rows of ladders, labels and holds that come after these ids, oldest first."""
        with self._database.snapshot() as db:
            lasts = zip(self._after, (moves, labelled, held), strict=True)
            planned, given, handed = (list(db.execute(query, {"last": id})) for query, id in lasts)
        return planned, [Label(*row) for row in given], [Hold(*row) for row in handed]

    def exist(self) -> bool:
        """Whether a ladder has been begun, or given a label."""
        queries = (sql.select(table.c.id).filter_by(**self._own).limit(1) for table in (ladders, labels))
        return any(map(self._database.select, queries))

    def add(self, move: str, data: dict[str, Any], last: int) -> None:
        """Store a plan, an extension or a restart, unless another process has stored one since row `last`."""
        key = self._database.key
        with self._database.writing() as db:
            if not self._has_news(db, ladders, last):
                chain.insert(db, key, ladders, move=move, data=data, **self._own)

    def hold(self, tasks: Sequence[str], reviewer: str, seconds: float, last: int) -> bool:
        """Hand tasks to a reviewer. Return False, and do nothing, if any was handed out since hold `last`."""
        until = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat(timespec="microseconds")
        rows = [{"task": task, "reviewer": reviewer, "until": until, **self._own} for task in tasks]
        with self._database.writing() as db:
            if self._has_news(db, holds, last, holds.c.task.in_(tasks)):
                return False
            db.execute(holds.insert().values(time=now()), rows)
            return True

    def _has_news(self, db: sql.Connection, table: sql.Table, last: int, *where: Any) -> bool:
        query = sql.select(table.c.id).filter_by(**self._own).where(table.c.id > last, *where)
        return db.execute(query.limit(1)).first() is not None

    def label(self, request_id: str, label: Label, as_feedback: dict[str, Any] | None) -> None:
        """Store a label, and with it any `source`, `correct` and `reference` for the request's feedback."""
        key, row = self._database.key, label._asdict() | self._own | {"request_id": request_id}
        del row["id"]
        with self._database.writing() as db:
            if not has_text(db, request_id):  # a note or a reference may quote what was erased
                row, as_feedback = row | {"data": {}}, None
            chain.add(db, key, labels, inserted(db, labels, [row]))
            if as_feedback:
                head = {"request_id": request_id, "route": self._own["route"]}
                chain.insert(db, key, feedback, **head, **as_feedback)

    def verify(self) -> None:
        """Raise StoreError if a ladder or a label does not match its signed record."""
        key = self._database.public
        with self._database.snapshot() as db:
            for table in (ladders, labels):
                for id in db.scalars(sql.select(table.c.id).filter_by(**self._own)).all():
                    if not chain.is_intact(db, key, table, id):
                        name = chain.subject(table, id)
                        raise StoreError(
                            f"The row {name} was edited, so it cannot certify. See mstack audit."
                        )
