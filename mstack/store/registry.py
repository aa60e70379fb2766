"""The registry: each route's proposals, the decisions on them, its policies, and each attempt to certify one.

Nothing learnt takes effect but through `_decide`. Rows are only ever added, and each decision is one
transaction that holds the chain's lock, so of two at once the second sees the first.
"""

from __future__ import annotations

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sql

from mstack.errors import InputError, StoreError
from mstack.hashing import hashed
from mstack.store import chain
from mstack.store.database import Database
from mstack.store.keys import Key, Public
from mstack.store.latest import latest_of
from mstack.store.tables import (
    activations,
    attempts,
    calibrations,
    decisions,
    has_text,
    inserted,
    proposals,
    signatures,
)

HAND = "hand"  # a person, as a source or a decider
_STATES = {"approve": "approved", "reject": "rejected", "rollback": "rolled back"}


class Entry(NamedTuple):
    """A stored calibration's id, and when and for what it was made."""

    id: str
    time: str
    route: str
    kind: str


class Attempt(NamedTuple):
    """One test of a route's policies, kept so that later tests spend only the delta that is left."""

    test: str  # a hash of the policies, rows and labels
    spent: float  # of delta
    labels: int
    rows: list[str]


class Decision(NamedTuple):
    """One approval, rejection or rollback of a proposal."""

    id: int
    time: str
    move: str  # "approve", "reject" or "rollback"
    decider: str
    reason: str


@dataclass(frozen=True)
class Change:
    """A proposal as it is stored. Only `data` may hold text."""

    route: str
    kind: str
    key: str
    source: str
    follows: str | None  # the latest approved proposal for the key, when this one was made
    evidence: dict[str, Any]
    data: dict[str, Any]  # before, after and note; and base, a hash of the config's own value
    id: str = ""
    time: str = ""
    decisions: tuple[Decision, ...] = ()

    @property
    def state(self) -> str:
        """What the last decision made it: pending, approved, rejected, rolled back, or damaged."""
        return _STATES.get(self.decisions[-1].move, "damaged") if self.decisions else "pending"


def standing(changes: Sequence[Change]) -> list[Change]:
    """Return the proposals that are approved and not rolled back, in the order of their approval."""
    return sorted((one for one in changes if one.state == "approved"), key=lambda one: one.decisions[-1].id)


def latest(changes: Sequence[Change]) -> str | None:
    """Return the id of the last of one key's proposals that stands, which a new proposal follows."""
    return next((one.id for one in reversed(standing(changes))), None)


def belief_key(request_id: str) -> str:
    """Return the key of the belief learnt from a request. Citations show it, so it hides the request's id."""
    return f"beliefs.learnt-{hashed(request_id)[:12]}"


class Registry:
    """Stores and reads proposals, decisions, calibrations and attempts to certify."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def propose(self, change: Change, move: str | None, decider: str, reason: str = "") -> str | None:
        """Store a proposal, with any decision that is made at once, and return its id.

        One that is there already is not made twice, and only a person repeats one that was turned down.
        None means that the request which it was learnt from has been erased.
        """
        key = self._database.key
        with self._database.writing() as db:
            if (request := change.evidence.get("request")) and not has_text(db, request):
                return None
            others = _read(db, route=change.route, key=change.key)
            same = [one for one in others if (one.data, one.follows) == (change.data, change.follows)]
            if same and same[-1].state == "pending":
                id = same[-1].id
            elif same and HAND not in (change.source, decider):
                return same[-1].id
            else:
                id = secrets.token_hex(6)
                row = chain.only(
                    vars(change), "route", "kind", "key", "source", "follows", "evidence", "data"
                )
                chain.insert(db, key, proposals, id=id, **row)
                for one in others:
                    if one.state == "pending" and one.source == change.source != HAND:
                        _decide(db, key, one.id, "reject", "newer", f"The proposal {id} replaces it.")
            if move:
                _decide(db, key, id, move, decider, reason)
            return id

    def decide(self, id: str, move: str, reason: str = "") -> None:
        """Approve, reject or roll back a proposal as a person. Raise InputError if its state forbids it."""
        key = self._database.key
        with self._database.writing() as db:
            _decide(db, key, id, move, HAND, reason)

    def changes(self, **where: str) -> list[Change]:
        """Return the proposals whose columns have these values, oldest first."""
        with self._database.transaction() as db:
            return _read(db, **where)

    def change(self, prefix: str) -> Change:
        """Return the one proposal whose id starts with `prefix`, or raise InputError."""
        query = sql.select(proposals.c.id).where(proposals.c.id.startswith(prefix[:100]))
        found = self._database.select(query.limit(2)) if prefix.isalnum() and self._database.exists() else []
        if len(found) != 1:
            how_many = "More than one proposal has" if found else "No proposal has"
            raise InputError(f"{how_many} an id that starts with '{prefix[:100]}'. See mstack proposal list.")
        return self.changes(id=found[0].id)[0]

    def last_decision(self, route: str) -> tuple[Any, ...]:
        """Return a mark of the route's last decision, which changes whenever what is in force may."""
        now = latest_of(self._database, route)
        return () if now.decision is None else (now.decision, now.decided_at)

    def approved(self, route: str, known: Mapping[str, Change]) -> list[Change]:
        """Return the route's proposals that stand, other than policies.

        Any that is not already `known` must match its signed records, or this raises StoreError.
        """
        key = self._database.public
        with self._database.snapshot() as db:
            found = [one for one in standing(_read(db, route=route)) if one.kind != "policy"]
            for one in found:
                if known.get(one.id) != one and not _is_intact(db, key, one):
                    raise StoreError(
                        f"The proposal {one.id} or its approval was edited. "
                        f"Run mstack proposal rollback {one.id}."
                    )
            return found

    def add(self, route: str, kind: str, data: str) -> str:
        """Store a calibration's JSON with a signature, and return its id, which is its hash."""
        id = _id(data)
        if not self._database.select(sql.select(calibrations.c.id).filter_by(id=id)):
            self._database.insert(calibrations, id=id, route=route, kind=kind, data=data)
        return id

    def read(self, id: str) -> str:
        """Return a calibration's JSON. Raise StoreError if it is missing, edited or wrongly signed."""
        found = self._database.select(
            sql.select(calibrations.c.data, signatures.c.signature)
            .filter_by(id=id)
            .outerjoin_from(calibrations, signatures)
        )
        if not found or _id(found[0].data) != id:
            raise StoreError(f"The policy {id} is missing or was edited. Run mstack policy rollback.")
        if not self._database.public.signed(chain.POLICY + found[0].data, found[0].signature):
            raise StoreError(
                f"The signature of the policy {id} fails. Run mstack policy rollback, or if the log is "
                "from before format 3 and you trust it, mstack audit adopt."
            )
        return str(found[0].data)

    def entries(self, route: str | None = None) -> list[Entry]:
        """Return the stored calibrations of one route, or of all, oldest first."""
        query = sql.select(*(calibrations.c[name] for name in Entry._fields)).order_by(calibrations.c.time)
        found = self._database.select(query if route is None else query.filter_by(route=route))
        return [Entry(*row) for row in found]

    def find(self, prefix: str) -> Entry:
        """Return the one calibration whose id starts with `prefix`, or raise InputError."""
        found = [entry for entry in self.entries() if prefix and entry.id.startswith(prefix)]
        if len(found) != 1:
            how_many = "More than one policy has" if found else "No policy has"
            raise InputError(f"{how_many} an id that starts with '{prefix}'. See mstack policy list.")
        return found[0]

    def active(self, route: str, kind: str) -> str | None:
        """Return the id of the calibration in force for a route and kind, or None."""
        now = latest_of(self._database, route)
        return {"answer": now.answer, "check": now.check}.get(kind)

    def rollback(self, route: str, kind: str) -> str | None:
        """Undo the latest activation that stands, and return the id now in force.

        None means that the threshold policy is back.
        """
        key = self._database.key
        with self._database.writing() as db:
            if id := latest(_read(db, route=route, key=f"policy.{kind}")):
                _decide(db, key, id, "rollback", HAND)
            else:  # activated before format 5
                _deactivate(db, key, route, kind)
        return self.active(route, kind)

    def attempts(self, route: str, kind: str) -> list[Attempt]:
        """Return the attempts to certify a route and kind, oldest first."""
        with self._database.transaction() as db:
            return _attempts(db, route, kind)

    def add_attempt(
        self, route: str, kind: str, attempt: Attempt, most: Callable[[list[Attempt]], float] | None = None
    ) -> None:
        """Store an attempt to certify a route and kind. If its test is stored already, add its rows.

        `most` gives what it may spend after the attempts so far, which are read under the write lock. If it
        spends more, this raises InputError.
        """
        own = {"route": route, "kind": kind, "test": attempt.test}
        with self._database.writing() as db:
            if most and attempt.spent > most(_attempts(db, route, kind)):
                raise InputError(
                    "Another test on the same requests has just taken this one's share of delta. Try again, "
                    "and it gets half of what is left."
                )
            if known := db.execute(sql.select(attempts.c.rows).filter_by(**own)).first():
                db.execute(attempts.update().filter_by(**own).values(rows=sorted({*known[0], *attempt.rows})))
            else:
                inserted(db, attempts, [own | attempt._asdict()])


def withdraw(db: sql.Connection, key: Key, keys: Collection[str]) -> list[Change]:
    """End every proposal for these keys, as their text is about to be erased, and return them."""
    found = _read(db, proposals.c.key.in_(keys))
    for one in reversed(standing(found)):
        _decide(db, key, one.id, "rollback", "erasure")
    for one in found:
        if one.state == "pending":
            _decide(db, key, one.id, "reject", "erasure")
    return found


def _attempts(db: sql.Connection, route: str, kind: str) -> list[Attempt]:
    query = sql.select(*(attempts.c[name] for name in Attempt._fields)).filter_by(route=route, kind=kind)
    return [Attempt._make(row) for row in db.execute(query.order_by(attempts.c.id))]


def _read(db: sql.Connection, *conditions: sql.ColumnElement[bool], **where: str) -> list[Change]:
    query = proposals.select().filter_by(**where).where(*conditions)
    rows = db.execute(query.order_by(proposals.c.time)).mappings().all()
    own = decisions.select().where(decisions.c.proposal.in_(query.with_only_columns(proposals.c.id)))
    made = defaultdict(list)
    for one in db.execute(own.order_by(decisions.c.id)):
        made[one.proposal].append(
            Decision(one.id, one.time, one.move, one.decider, one.data.get("reason", ""))
        )
    return [Change(**row, decisions=tuple(made[row["id"]])) for row in rows]


def _is_intact(db: sql.Connection, key: Public, change: Change) -> bool:
    rows = [(proposals, change.id), *((decisions, one.id) for one in change.decisions)]
    return all(chain.is_intact(db, key, *row) for row in rows)


def _decide(db: sql.Connection, key: Key, id: str, move: str, decider: str, reason: str = "") -> None:
    """Store a decision if the proposal's state allows it, and activate or deactivate its policy."""
    (change,) = _read(db, id=id)
    last = latest(_read(db, route=change.route, key=change.key))
    if change.state != ("approved" if move == "rollback" else "pending"):
        raise InputError(f"The proposal {id} is {change.state}, so it cannot be {_STATES[move]} now.")
    if move == "rollback" and last != id:
        raise InputError(f"The proposal {last} has changed {change.key} since. Roll that back first.")
    if move == "approve" and last != change.follows:
        raise InputError(stale(change))
    if move == "approve" and not _is_intact(db, key.public, change):
        raise StoreError(f"The proposal {id} was edited, so it can only be rejected.")
    row = {"move": move, "decider": decider, "data": {"reason": reason} if reason else {}}
    chain.insert(db, key, decisions, route=change.route, proposal=id, **row)
    kind = change.key.removeprefix("policy.")
    if change.kind == "policy" and move == "approve":
        row = {"route": change.route, "kind": kind, "calibration": change.data["after"]}
        chain.insert(db, key, activations, move="activate", **row)
    elif change.kind == "policy" and move == "rollback":
        _deactivate(db, key, change.route, kind)


def stale(change: Change) -> str:
    """Return the message for a proposal whose key has changed since it was made."""
    again = (
        f"run mstack policy activate {change.data.get('after')}"
        if change.kind == "policy"
        else "add it again"
    )
    return (
        f"The proposal {change.id} is stale: {change.key} has changed since it was made. "
        f"Reject it, and {again} if it is still wanted."
    )


def _deactivate(db: sql.Connection, key: Key, route: str, kind: str) -> None:
    ids: list[str] = []
    for row in db.execute(activations.select().filter_by(route=route, kind=kind).order_by(activations.c.id)):
        ids = [*ids, row.calibration] if row.move == "activate" else ids[:-1]
    if not ids:
        raise InputError(f"The route '{route}' has no active policy to roll back.")
    earlier = ids[-2] if len(ids) > 1 else None
    chain.insert(db, key, activations, route=route, kind=kind, move="rollback", calibration=earlier)


def _id(data: str) -> str:
    return hashlib.sha256(data.encode()).hexdigest()[:16]
