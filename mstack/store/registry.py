"""The registry: each route's calibrations, which one is active, and every attempt to certify one.

Rows are only ever added, and each change is one transaction, so a crash leaves the active policy whole.
"""

from __future__ import annotations

import hashlib
from typing import NamedTuple

import sqlalchemy as sql

from mstack.errors import InputError, StoreError
from mstack.store import chain
from mstack.store.database import Database
from mstack.store.tables import activations, attempts, calibrations, signatures


class Entry(NamedTuple):
    id: str
    time: str
    route: str
    kind: str


class Attempt(NamedTuple):
    test: str  # a hash of the policies, rows and labels
    spent: float  # of delta
    labels: int
    rows: list[str]


class Registry:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, route: str, kind: str, data: str) -> str:
        """Store a calibration under the hash of its JSON, with a signature."""
        id = _id(data)
        if not self._database.select(sql.select(calibrations.c.id).filter_by(id=id)):
            self._database.insert(calibrations, id=id, route=route, kind=kind, data=data)
        return id

    def read(self, id: str) -> str:
        found = self._database.select(
            sql.select(calibrations.c.data, signatures.c.signature)
            .filter_by(id=id)
            .outerjoin_from(calibrations, signatures)
        )
        if not found or _id(found[0].data) != id:
            raise StoreError(f"The policy {id} is missing or was edited. Run mstack policy rollback.")
        if not self._database.key.public.signed(chain.POLICY + found[0].data, found[0].signature):
            raise StoreError(
                f"The signature of the policy {id} fails. Run mstack policy rollback, or if the log is "
                "from before format 3 and you trust it, mstack audit adopt."
            )
        return str(found[0].data)

    def entries(self, route: str | None = None) -> list[Entry]:
        query = sql.select(*(calibrations.c[name] for name in Entry._fields)).order_by(calibrations.c.time)
        found = self._database.select(query if route is None else query.filter_by(route=route))
        return [Entry(*row) for row in found]

    def find(self, prefix: str) -> Entry:
        found = [entry for entry in self.entries() if prefix and entry.id.startswith(prefix)]
        if len(found) != 1:
            how_many = "More than one policy has" if found else "No policy has"
            raise InputError(f"{how_many} an id that starts with '{prefix}'. See mstack policy list.")
        return found[0]

    def active(self, route: str, kind: str) -> str | None:
        query = sql.select(activations.c.calibration).filter_by(route=route, kind=kind)
        found = self._database.select(query.order_by(activations.c.id.desc()).limit(1))
        return found[0].calibration if found else None

    def activate(self, id: str) -> Entry:
        entry = self.find(id)
        if self.active(entry.route, entry.kind) != entry.id:
            self._database.insert(
                activations, route=entry.route, kind=entry.kind, move="activate", calibration=entry.id
            )
        return entry

    def rollback(self, route: str, kind: str) -> str | None:
        """Undo the latest activation that still stands. None means that the threshold policy is back."""
        query = activations.select().filter_by(route=route, kind=kind).order_by(activations.c.id)
        standing: list[str] = []
        for row in self._database.select(query):
            standing = [*standing, row.calibration] if row.move == "activate" else standing[:-1]
        if not standing:
            raise InputError(f"The route '{route}' has no active policy to roll back.")
        earlier = standing[-2] if len(standing) > 1 else None
        self._database.insert(activations, route=route, kind=kind, move="rollback", calibration=earlier)
        return earlier

    def attempts(self, route: str, kind: str) -> list[Attempt]:
        query = sql.select(*(attempts.c[name] for name in Attempt._fields)).filter_by(route=route, kind=kind)
        return [Attempt(*row) for row in self._database.select(query.order_by(attempts.c.id))]

    def add_attempt(self, route: str, kind: str, attempt: Attempt) -> None:
        self._database.insert(attempts, route=route, kind=kind, **attempt._asdict())


def _id(data: str) -> str:
    return hashlib.sha256(data.encode()).hexdigest()[:16]
