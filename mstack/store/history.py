"""What a route's monitors read from the log, and the events that they add. No query reads the whole log."""

from __future__ import annotations

from typing import Any, NamedTuple

import sqlalchemy as sql

from mstack.store.database import Database
from mstack.store.latest import latest_of
from mstack.store.tables import events, feedback, requests

_row = requests.c


class Trace(NamedTuple):
    """The figures of one logged request, without its text."""

    id: str
    time: str
    action: str
    tokens: int
    measures: dict[str, Any]  # empty for a row from before format 4


class Outcome(NamedTuple):
    """A checked request with feedback. It has a verdict, or else a reference and the text to grade by it."""

    id: str
    time: str  # of the request
    action: str
    confidence: float
    measures: dict[str, Any]
    correct: bool | None
    reference: list[str] | None
    question: str
    answer: str


class LoggedEvent(NamedTuple):
    """An event in a route's history, such as an alarm, an intervention or a probe's score."""

    time: str
    name: str
    facts: dict[str, Any]


class History:
    """Queries for a route's latest requests, outcomes and events. Lists are oldest first."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def traces(self, route: str, latest: int, since: str = "") -> list[Trace]:
        """Return a route's `latest` requests after the time `since`."""
        query = sql.select(_row.id, _row.time, _row.action, _row.total_tokens, _row.request["measures"])
        query = query.where(_row.route == route, _row.time > since).order_by(_row.time.desc()).limit(latest)
        return [Trace._make([*head, own or {}]) for *head, own in reversed(self._database.select(query))]

    def latest_regime(self, route: str) -> str:
        """Return the regime id of the route's last request, or "" if none of its last 20 has one."""
        found = [one.measures["under"] for one in self.traces(route, 20) if one.measures]
        return str(found[-1]) if found else ""

    def news(self, route: str) -> tuple[int | None, ...]:
        """Return the ids of the last feedback and the last event, which change when there is more to read."""
        now = latest_of(self._database, route)
        return now.feedback, now.event

    def count(self, route: str, since: str) -> int:
        """Return how many requests a route has logged after the time `since`."""
        query = sql.select(sql.func.count()).where(_row.route == route, _row.time > since)
        return int(self._database.select(query)[0][0])

    def outcomes(self, route: str, latest: int, *sources: str) -> list[Outcome]:
        """Return the `latest` checked requests that have feedback, from `sources` if any are given.

        Each comes once, in the order of its last feedback. A verdict wins over a reference.
        """
        confidence = sql.select(_row.confidence).where(_row.id == feedback.c.request_id).scalar_subquery()
        query = feedback.select().filter_by(route=route).where(confidence.is_not(None))
        query = query.where(feedback.c.source.in_(sources)) if sources else query
        labels, before = dict[str, Any](), 2**62
        while len(labels) < latest:
            page = query.where(feedback.c.id < before).order_by(feedback.c.id.desc()).limit(2 * latest)
            for label in (found := self._database.select(page)):
                known, before = labels.get(label.request_id), label.id
                if label.correct is not None if known else (label.correct, label.reference) != (None, None):
                    labels[label.request_id] = known if known and known.correct is not None else label
            if len(found) < 2 * latest:
                break
        ids = list(labels)[:latest]
        texts = _row.request["question"], _row.result["text"], _row.result["draft"]
        facts = sql.select(_row.id, _row.time, _row.action, _row.confidence, _row.request["measures"], *texts)
        rows = {row.id: row for row in self._database.select(facts.where(_row.id.in_(ids)))}
        return [_outcome(rows[id], labels[id]) for id in reversed(ids)]

    def add(self, route: str, kind: str, name: str, facts: dict[str, Any]) -> None:
        """Add an event. `facts` must hold no user's text, as erasing does not reach them."""
        self._database.insert(events, route=route, kind=kind, name=name, facts=facts)

    def events(self, route: str, kind: str, name: str | None = None, latest: int = 200) -> list[LoggedEvent]:
        """Return a route's `latest` events of one kind, and of one name if that is given."""
        query = sql.select(events.c.time, events.c.name, events.c.facts).filter_by(route=route, kind=kind)
        query = (query.filter_by(name=name) if name else query).order_by(events.c.id.desc()).limit(latest)
        return [LoggedEvent(*row) for row in reversed(self._database.select(query))]

    def repeatable(self, route: str, latest: int) -> list[str]:
        """Return the ids of the latest answers that can be asked for again, newest first."""
        query = sql.select(_row.id, _row.kind, _row.request["whole"], _row.request["erased"])
        query = query.where(_row.route == route, _row.confidence.is_not(None))
        found = self._database.select(query.order_by(_row.time.desc()).limit(latest))
        return [
            id for id, kind, is_whole, is_erased in found if kind == "answer" and is_whole and not is_erased
        ]


def _outcome(row: Any, label: Any) -> Outcome:
    id, time, action, confidence, measures, question, text, draft = row
    texts = question or "", draft or text or ""
    return Outcome(id, time, action, confidence, measures or {}, label.correct, label.reference, *texts)
