"""The logged outcomes that a ladder chooses its rows from. They are read from an index, with no text."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sql

from mstack.hashing import hashed
from mstack.store.database import Database
from mstack.store.tables import recorded, requests, streamed

_NOT_KEPT = "context not kept"  # in place of the behaviour of a request that no reviewer could judge
_SHUFFLE = 12  # the characters of a hash that come before the group in a request's `place`
_row = requests.c


class Logged(NamedTuple):
    """One request that stands for its group, and what the frozen policy made of it."""

    id: str
    group: str
    score: float | None
    claims: int
    traffic: list[str]


def outcome_columns(id: str, request: Mapping[str, Any]) -> dict[str, Any]:
    """Return the indexed columns of a request's row. Sorted by `place`, groups are in random order."""
    outcome = {} if request.get("erased") else request.get("measures", {}).get("outcome", {})
    group = request.get("group") or request.get("row") or id
    return {
        "behaviour": outcome.get("behaviour") if request.get("whole", True) else _NOT_KEPT,
        "place": hashed(["ladder", group])[:_SHUFFLE] + group,
        "score": outcome.get("score"),
        "claims": outcome.get("claims"),
        "traffic": "\n".join(outcome.get("traffic", ())),
    }


class Outcomes:
    """The outcomes of one route's requests of one kind."""

    def __init__(self, database: Database, route: str, kind: str) -> None:
        self._database, self._own = database, (_row.route == route) & (_row.kind == kind)

    def counts(self, behaviours: Iterable[str] | None = None) -> dict[str, int]:
        """Return how many usable requests each behaviour has logged. None stands for all behaviours."""
        which = _row.behaviour.is_not(None) if behaviours is None else _row.behaviour.in_(list(behaviours))
        columns: list[Any] = [_row.behaviour, sql.func.count()]
        query = sql.select(*columns).where(self._own, which, self._usable())
        return dict(self._database.select(query.group_by(_row.behaviour)))

    def without_context(self) -> int:
        """Return how many requests were logged without their context."""
        query = sql.select(sql.func.count()).where(self._own, _row.behaviour == _NOT_KEPT)
        return int(self._database.select(query)[0][0])

    def _usable(self) -> sql.ColumnElement[bool]:
        """Passing over just the requests without a context would bias the rest, so earlier ones go too."""
        time = _row.time + ""  # given the bare column, SQLite would walk the whole log by its time
        query = sql.select(sql.func.max(time)).where(self._own, _row.behaviour == _NOT_KEPT)
        return time > last if (last := self._database.select(query)[0][0]) else sql.true()

    def draw(self, behaviours: Iterable[str], count: int, taken: Collection[str] = ()) -> list[Logged]:
        """Return one random request from each of up to `count` random groups, other than those `taken`.

        The order is fixed by hashes and by the requests' random ids, so it cannot be drawn again for luck.
        """
        rows = sorted(row for behaviour in behaviours for row in self._firsts(behaviour, count, taken))
        found: dict[str, Logged] = {}
        for place, id, score, claims, traffic in rows:
            found.setdefault(place, Logged(id, place[_SHUFFLE:], score, claims, traffic.split("\n")))
        return list(found.values())[:count]

    def _firsts(self, behaviour: str, count: int, taken: Collection[str]) -> list[tuple[Any, ...]]:
        """The first request of each of a behaviour's first groups. The index is read only as far as that."""
        query = sql.select(_row.place, _row.id, _row.score, _row.claims, _row.traffic)
        query = query.where(self._own, _row.behaviour == behaviour, self._usable())
        query, found = streamed(query.order_by(_row.place, _row.id)), dict[str, tuple[Any, ...]]()
        with self._database.transaction() as db, db.execute(query) as rows:
            for row in rows:
                if row[0][_SHUFFLE:] not in taken:
                    found.setdefault(row[0], tuple(row))
                    if len(found) == count:
                        break
        return list(found.values())

    def erased(self, ids: Sequence[str]) -> set[str]:
        """Return those of these outcomes' requests whose text has been erased since."""
        query = sql.select(_row.id).where(_row.behaviour.is_(None))
        return {row.id for row in self._among(query, ids)}

    def rows(self, ids: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Return the rows of these requests by id, without their feedback."""
        return {row.id: row._asdict() for row in self._among(recorded(requests), ids)}

    def period(self, ids: Sequence[str]) -> tuple[str, str]:
        """Return the times of the earliest and the latest of these requests."""
        times = [row.time for row in self._among(sql.select(_row.time), ids)]
        return min(times), max(times)

    def _among(self, query: sql.Select[Any], ids: Sequence[str]) -> list[Any]:
        parts = (ids[at : at + 500] for at in range(0, len(ids), 500))
        return [row for part in parts for row in self._database.select(query.where(_row.id.in_(part)))]
