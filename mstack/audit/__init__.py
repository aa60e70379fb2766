"""`stack.audit`: verifying, explaining, exporting and erasing the log. docs/audit.md says what it proves."""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sql

from mstack.audit.bundle import export
from mstack.audit.verify import Checkpoint, Verdict, latest, verify
from mstack.errors import InputError
from mstack.files import user_path
from mstack.store import chain, erasure, moving, tables
from mstack.store.keys import PUBLIC_FILE, Public
from mstack.store.log import Log

StrPath = str | os.PathLike[str]


class Audit:
    def __init__(self, log: Log) -> None:
        self._log = log

    def _public(self, key: StrPath | None = None) -> Public:
        if not self._log.exists():  # opening it would make an empty one, which verifies
            raise InputError(f"There is no log at {self._log.backend.name}.")
        self._log.open()
        return Public.read(self._log.home / PUBLIC_FILE if key is None else user_path(key))

    def verify(self, key: StrPath | None = None, checkpoint: StrPath | None = None) -> Verdict:
        """`key` is the public key's file. An earlier `checkpoint` shows whether the tail was cut since."""
        earlier = None if checkpoint is None else Checkpoint.read(user_path(checkpoint))
        return verify(self._log, self._public(key), earlier)

    def checkpoint(self) -> Checkpoint:
        self._public()
        with self._log.transaction() as db:
            if not (found := latest(db)):
                raise InputError("The log has no records yet.")
            return found

    def show(self, id: str) -> dict[str, Any]:
        """A request's row, with its records. `intact` is about these alone, and not about the whole chain."""
        public, row, records = self._public(), self._log.get(id), tables.chain.c
        rows = [(tables.requests, id), *((tables.feedback, label["id"]) for label in row["feedback"])]
        own = sql.select(records.seq, records.hash, records.record).filter_by(subject=chain.subject(*rows[0]))
        with self._log.transaction() as db:
            return row | {
                "intact": all(chain.is_intact(db, public, *one) for one in rows),
                "records": list(map(dict, db.execute(own.order_by(records.seq)).mappings())),
            }

    def adopt(self) -> int:
        """Sign the rows that have no record, as they are found. It is for a log from before format 3."""
        self._public()
        key = self._log.key
        with self._log.writing() as db:
            return chain.adopt(db, key)

    def copy(self, store: str) -> int:
        """Copy the whole log to an empty store, named by its URL. It returns how many rows."""
        self._public()
        return moving.copy(self._log, store)

    def export(self, out: StrPath, since: str | None = None, until: str | None = None) -> dict[str, Any]:
        """Write a ZIP file of the evidence for a period, and return its summary."""
        start, end = _time(since, "since") or "", _time(until, "until") or "9"
        if start >= end:
            raise InputError("since must come before until.")
        return export(self._log, self._public(), user_path(out), start, end)

    def erase(self, ids: str | Sequence[str] = (), older_than_days: float | None = None) -> int:
        """Erase the text of these requests, or of all that are this old. It returns how many had text."""
        self._public()
        ids = [ids] if isinstance(ids, str) else list(ids)
        if bool(ids) == (older_than_days is not None):
            raise InputError("Name either the requests' ids, or an age in days.")
        if older_than_days is None:
            for id in ids:
                self._log.get(id)
            return erasure.erase(self._log, tables.requests.c.id.in_(ids))
        if not 0 <= older_than_days <= 36_500:
            raise InputError("The age must be from 0 to 36,500 days.")
        before = (datetime.now(UTC) - timedelta(days=older_than_days)).isoformat(timespec="microseconds")
        return erasure.erase(self._log, tables.requests.c.time < before)


def _time(text: str | None, name: str) -> str | None:
    """As the log writes times."""
    if text is None:
        return None
    try:
        found = datetime.fromisoformat(text.strip())
        return found.replace(tzinfo=found.tzinfo or UTC).astimezone(UTC).isoformat(timespec="microseconds")
    except (ValueError, OverflowError):
        raise InputError(
            f"{name} must be a date or time such as 2026-03-01 or 2026-03-01T09:00+01:00."
        ) from None
