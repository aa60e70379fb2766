"""Requests picked from the log for a person: uniform random draws to label, and abstentions to answer."""

from __future__ import annotations

import random
from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sql

from mstack.store.database import Database
from mstack.store.tables import GROUP, HAS_TEXT, draws, feedback, now, requests


class Draw(NamedTuple):
    """A logged request that was drawn for labelling, with the labels that it has so far."""

    request_id: str
    answers: dict[str, bool | None]  # each answer that the request may give, and a person's verdict on it
    reference: list[str] | None
    group: str  # its conversation, or else its request's id
    unit: str | None  # "group" if groups were drawn uniformly; before format 6, requests were


class Draws:
    """The draws from one route's requests of one kind, `answer` or `check`."""

    def __init__(self, database: Database, route: str, kind: str) -> None:
        self._database, self._own = database, {"route": route, "kind": kind}

    def all(self) -> list[Draw]:
        """Return the draws in the order in which they were made."""
        return self._read(**self._own)

    def _read(self, **where: str) -> list[Draw]:
        columns = draws.c.request_id, draws.c.answers, draws.c.reference, GROUP, draws.c.unit
        query = sql.select(*columns).select_from(draws)
        query = query.join(requests).where(*(draws.c[name] == value for name, value in where.items()))
        return [Draw(*row) for row in self._database.select(query.order_by(draws.c.id))]

    def undrawn(self) -> list[str]:
        """Return the ids of the requests that can still be drawn: one from each group, in random order.

        A certificate counts a group once, so a busy group must be no likelier to be drawn than a quiet one.

        Those with a background recording are a random share, and go first. A request whose context was not
        kept cannot be run again. Passing over just those would bias the draw, so all that came before the
        latest of them is left out too.
        """
        query = (
            sql.select(GROUP, requests.c.id, requests.c.request["audited"].as_boolean())
            .filter_by(**self._own)
            .where(requests.c.action != "error", requests.c.time > self._whole_since(), HAS_TEXT)
        )
        taken, rng, found = (
            {draw.group for draw in self.uniform()},
            random.SystemRandom(),
            self._database.select(query),
        )
        rng.shuffle(found)
        chosen = list(
            {group: (id, is_recorded) for group, id, is_recorded in found if group not in taken}.values()
        )
        rng.shuffle(chosen)  # a dict is in the order of first sight, which favours busy groups
        return [id for id, _ in sorted(chosen, key=lambda row: not row[1])]

    def uniform(self) -> list[Draw]:
        """Return the draws that are a uniform sample of groups.

        One from before format 6 is, only if no group had several requests when such draws were made.
        """
        query = sql.select(sql.func.max(draws.c.time)).filter_by(**self._own).where(draws.c.unit.is_(None))
        ((until,),) = self._database.select(query)
        is_biased = until and self.has_groups(until)
        return [draw for draw in self.all() if draw.unit or not is_biased]

    def has_groups(self, until: str = "9") -> bool:
        """Whether any group had more than one request by the time `until`."""
        own = (
            sql.select(GROUP.label("name")).filter_by(**self._own).where(requests.c.time <= until).subquery()
        )
        query = sql.select(own.c.name).group_by(own.c.name).having(sql.func.count() > 1)
        return bool(self._database.select(query.limit(1)))

    def without_context(self) -> int:
        """Return how many requests cannot be drawn because their context, or a later one's, was not kept."""
        query = sql.select(sql.func.count()).select_from(requests).filter_by(**self._own)
        return int(self._database.select(query.where(requests.c.time <= self._whole_since()))[0][0])

    def _whole_since(self) -> str:
        """Return the time of the last request that cannot be run again, or "" if there is none."""
        is_whole = sql.func.coalesce(requests.c.request["whole"].as_boolean(), False)
        query = (
            sql.select(sql.func.max(requests.c.time)).filter_by(**self._own).where(is_whole == sql.false())
        )
        return self._database.select(query)[0][0] or ""

    def add(self, request_id: str, answers: Mapping[str, bool | None]) -> Draw:
        """Store a new draw, with the answers that its request may give, and return it."""
        with self._database.transaction() as db:
            row = {"request_id": request_id, "time": now(), "answers": dict(answers), **self._own}
            db.execute(self._database.backend.insert_new(draws), [row])  # it may be a draw of the older kind
            db.execute(draws.update().filter_by(request_id=request_id).values(unit="group"))
        return self._read(request_id=request_id)[0]

    def update(
        self, request_id: str, answers: Mapping[str, bool | None], reference: list[str] | None
    ) -> Draw:
        """Add answers and verdicts to a draw, and return it. None never replaces what a person has given."""
        with self._database.transaction() as db:
            own = draws.update().filter_by(request_id=request_id)
            db.execute(own.values(request_id=request_id))  # takes the write lock before reading
            old = db.execute(draws.select().filter_by(request_id=request_id)).one()
            new = {text: old.answers.get(text) if y is None else y for text, y in answers.items()}
            db.execute(
                own.values(
                    answers=old.answers | new, reference=old.reference if reference is None else reference
                )
            )
        return self._read(request_id=request_id)[0]

    def abstained(self, answered_too: bool = False) -> list[str]:
        """Return the ids of abstentions that nobody has answered: highest stakes first, then oldest."""
        answered = sql.exists().where(feedback.c.request_id == requests.c.id, feedback.c.source == "queue")
        query = (
            sql.select(requests.c.id)
            .filter_by(action="abstain", **self._own)
            .where(HAS_TEXT)
            .where(sql.true() if answered_too else ~answered)
            .order_by(requests.c.request["stakes"].as_float().desc(), requests.c.time)
        )
        return [id for (id,) in self._database.select(query)]


def kinds(database: Database, route: str) -> list[str]:
    """Return which of `answer` and `check` a route has served."""
    query = sql.select(requests.c.kind).filter_by(route=route).distinct()
    return sorted(kind for (kind,) in database.select(query))
