"""`stack.audit`: verifying, showing, exporting and erasing the log. docs/audit.md says what it proves."""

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
from mstack.store import chain, erasure, moving, rotation, tables
from mstack.store.keys import PUBLIC_FILE, Public
from mstack.store.log import Log

StrPath = str | os.PathLike[str]
_MOST_LISTED = 5  # ids in an error


class Audit:
    """The signed log of a stack, as `stack.audit`. See audit.md.

    Every method raises `InputError` if there is no log yet. `verify`, `checkpoint`, `show` and `export` work
    on a read-only log, and need no private key.

    Example:
        >>> stack = mstack.Stack()
        >>> r = stack.check("The shop is in Leeds.", context="The shop is in Leeds.")
        >>> stack.audit.verify().is_intact, stack.audit.show(r.id)["intact"]
        (True, True)
        >>> saved = stack.audit.checkpoint().model_dump_json()
        >>> stack.audit.export("evidence.zip", since="2026-01-01")["problems"]
        []
        >>> public_key = stack.audit.rotate()
        >>> rows = stack.audit.copy("sqlite:///copy.db")
        >>> stack.audit.erase(r.id), stack.audit.adopt()
        (1, 0)
    """

    def __init__(self, log: Log) -> None:
        self._log = log

    def _open(self) -> None:
        if not self._log.exists():  # opening it would make an empty one, which verifies
            raise InputError(f"There is no log at {self._log.backend.name}.")
        self._log.open()

    def _public(self, key: StrPath | None) -> Public | None:
        """The key to verify with. A read-only log from before format 3 has none, and no signature either."""
        self._open()
        with self._log.transaction() as db:
            if key is None and rotation.key_in_force(db) is None:
                return None
        return Public.read(self._log.home / PUBLIC_FILE if key is None else user_path(key))

    def verify(self, key: StrPath | None = None, checkpoint: StrPath | None = None) -> Verdict:
        """Verify the chain of signatures, and every row that it covers.

        Args:
            key: The file of a public key of the log: its first, its newest or any between. The default is
                the one in the stack's home.
            checkpoint: The file of an earlier checkpoint, which shows whether the log's end was cut off
                since.

        Returns:
            A verdict with `is_intact`, the number of `records`, and the first 100 `problems`.

        Raises:
            InputError: The key or the checkpoint cannot be read.
        """
        earlier = None if checkpoint is None else Checkpoint.read(user_path(checkpoint))
        return verify(self._log, self._public(key), earlier)

    def checkpoint(self) -> Checkpoint:
        """Return the last record's `seq`, `hash` and `signature`, to keep elsewhere for `verify`.

        Raises:
            InputError: The log has no records.
        """
        self._open()
        with self._log.transaction() as db:
            if not (found := latest(db)):
                raise InputError("The log has no records yet.")
            return found

    def show(self, id: str, key: StrPath | None = None) -> dict[str, Any]:
        """Return the logged row of one request, with its feedback and its signed records.

        Its `intact` is about these alone, and not about the whole chain.

        Args:
            id: The request's id, or the start of it.
            key: As for `verify`.

        Raises:
            InputError: No request's id starts like this, or several do.
        """
        public, records = self._public(key), tables.chain.c
        row = self._log.get(self._whole_id(id))
        rows = [(tables.requests, row["id"]), *((tables.feedback, label["id"]) for label in row["feedback"])]
        own = sql.select(records.seq, records.hash, records.record).filter_by(subject=chain.subject(*rows[0]))
        with self._log.transaction() as db:
            signers = rotation.signers(db, public)
            return row | {
                "intact": all(chain.is_intact(db, signers, *one) for one in rows),
                "records": list(map(dict, db.execute(own.order_by(records.seq)).mappings())),
            }

    def _whole_id(self, start: str) -> str:
        """Return the one id that starts with `start`, or else `start` itself if none does."""
        start, ids = start.strip(), tables.requests.c.id
        if not (start and start.isprintable()):
            return start
        following = sql.select(ids).where(ids >= start).order_by(ids).limit(_MOST_LISTED + 1)  # by the index
        found = [str(id) for (id,) in self._log.select(following) if id.startswith(start)]
        if len(found) > 1 and start not in found:
            listed = ", ".join(found[:_MOST_LISTED]) + " and more" * (len(found) > _MOST_LISTED)
            raise InputError(f"Several requests have an id that starts with '{start}': {listed}.")
        return found[0] if found else start

    def rotate(self) -> str:
        """Replace the signing key, and return the new public key in PEM.

        The old key and the new both sign the change, so the whole log verifies with either public key.

        Raises:
            InputError: MSTACK_SIGNING_KEY names the key and no next one lies beside it, or the next key has
                signed this log before.
            StoreError: The key in force is missing, or the log is read-only.
        """
        self._open()
        return self._log.rotate_key().public.pem

    def adopt(self) -> int:
        """Sign the rows that have no record, as in a log from before format 3, and return how many."""
        self._open()
        key = self._log.key
        with self._log.writing() as db:
            return chain.adopt(db, key)

    def copy(self, store: str) -> int:
        """Copy the whole log to the empty store whose URL is `store`, and return the number of rows.

        Raises:
            InputError: That store holds a log already.
        """
        self._open()
        return moving.copy(self._log, store)

    def export(
        self, out: StrPath, since: str | None = None, until: str | None = None, key: StrPath | None = None
    ) -> dict[str, Any]:
        """Write the evidence for a period to a ZIP file, and return its summary.

        Args:
            out: The file, which must not exist yet.
            since: The period's start, as an ISO date or time. It is in UTC unless it names a zone.
            until: The period's end, which is not included.
            key: As for `verify`.

        Raises:
            InputError: A time is malformed, the period is empty, or the file cannot be made.
        """
        start, end = _time(since, "since") or "", _time(until, "until") or "9"
        if start >= end:
            raise InputError("since must come before until.")
        return export(self._log, self._public(key), user_path(out), start, end)

    def erase(self, ids: str | Sequence[str] = (), older_than_days: float | None = None) -> int:
        """Erase the text of some requests, and return how many of them had text.

        Args:
            ids: One request's id, or a list of them.
            older_than_days: Erase every request that is older than this instead.

        Raises:
            InputError: Both arguments or neither are given, an id is unknown, or the age is not from 0 to
                36,500.
        """
        self._open()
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
    """Return an ISO date or time in the form that the log stores: UTC, to the microsecond."""
    if text is None:
        return None
    try:
        found = datetime.fromisoformat(text.strip())
        return found.replace(tzinfo=found.tzinfo or UTC).astimezone(UTC).isoformat(timespec="microseconds")
    except (ValueError, OverflowError):
        raise InputError(
            f"{name} must be a date or time such as 2026-03-01 or 2026-03-01T09:00+01:00."
        ) from None
