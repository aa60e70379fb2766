"""The log of requests and feedback."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sql

from mstack.errors import InputError
from mstack.hashing import hashed
from mstack.store import chain
from mstack.store.database import Database, NewRow
from mstack.store.erasure import without_text
from mstack.store.history import History
from mstack.store.outcomes import outcome_columns
from mstack.store.registry import Registry
from mstack.store.tables import GROUP, feedback, has_text, kept, recorded, requests

TRUSTED = ("review", "ladder", "file")  # sources of labels that nobody volunteered

Logged = tuple[str, dict[str, Any], dict[str, Any]]  # a request's kind, what was asked, and its result


class Served(NamedTuple):
    """How one request ended and what it cost, with its label if it has one that can be trusted."""

    policy: str
    action: str
    confidence: float | None
    tokens: int
    seconds: float
    correct: bool | None


class Log(Database):
    """The database, with the methods that store and read requests, feedback and kept data."""

    @property
    def history(self) -> History:
        """The queries that a route's monitors make."""
        return History(self)

    @property
    def registry(self) -> Registry:
        """The proposals, decisions and policies."""
        return Registry(self)

    def add(self, kind: str, request: dict[str, Any], result: dict[str, Any]) -> None:
        """Store one request."""
        if error := self.add_all([(kind, request, result)])[0]:
            raise error

    def add_all(self, entries: list[Logged]) -> list[BaseException | None]:
        """Store requests in one commit, and return the error of each, or None where it was stored."""
        return self.insert_all([_row_of(*entry) for entry in entries])

    def add_feedback(
        self, request_id: str, source: str, correct: bool | None, reference: list[str] | None
    ) -> None:
        """Store a verdict or a reference for a request. One that keeps no text takes only the verdict."""
        route, key = self.get(request_id)["route"], self.key
        with self.writing() as db:  # so that no erasure comes in between
            if reference and not has_text(db, request_id):
                if correct is None:
                    raise InputError(
                        "This request keeps no text, so it takes no reference. Say if it was correct."
                    )
                reference = None
            label = {"source": source, "correct": correct, "reference": reference}
            chain.insert(db, key, feedback, request_id=request_id, route=route, **label)

    def add_label(
        self, request_id: str, source: str, correct: bool | None, reference: list[str] | None
    ) -> None:
        """Add feedback, unless it is empty or repeats the source's last, as when a file is read twice."""
        if (label := (correct, reference)) != (None, None):
            row = self.get(request_id)
            entries = row["feedback"]
            if row["request"].get("erased") and reference:
                return self.add_label(request_id, source, correct, None)
            known = [(f["correct"], f["reference"]) for f in entries if f["source"] == source]
            if known[-1:] != [label]:
                self.add_feedback(request_id, source, *label)

    def get(self, request_id: str) -> dict[str, Any]:
        """Return a request's row, with its feedback in the order given. An unknown id raises InputError."""
        with self.transaction() as db:
            query = recorded(requests).filter_by(id=request_id)
            row = db.execute(query).mappings().first() if request_id.isprintable() else None
            if row is None:
                raise InputError(f"No request has the id '{request_id}' in {self.backend.name}.")
            entries = db.execute(recorded(feedback).filter_by(request_id=request_id).order_by(feedback.c.id))
            return {**row, "feedback": [dict(entry) for entry in entries.mappings()]}

    def keep(self, entries: Mapping[str, Any], of: str | None = None) -> None:
        """Store data under a hash of what determines it. An entry that is there already stays.

        What was made `of` a logged request is dropped if that has been erased meanwhile.
        """
        with self.writing() if of else self.transaction() as db:
            if entries and (not of or has_text(db, of)):
                rows = [{"key": key, "data": data} for key, data in entries.items()]
                db.execute(self.backend.insert_new(kept), rows)

    def kept(self, keys: Iterable[str]) -> dict[str, Any]:
        """Return the data that `keep` stored under these keys. A key with none is left out."""
        wanted, found = list(keys), dict[str, Any]()
        for at in range(0, len(wanted), 500):
            found.update(self.select(kept.select().where(kept.c.key.in_(wanted[at : at + 500]))))
        return found

    def votes(self, route: str, latest: int) -> list[dict[str, int]]:
        """Return how the paths voted in a route's latest requests."""
        return [
            votes for (votes,) in self.select(_latest(route, latest, requests.c.request["votes"])) if votes
        ]

    def questions(self, route: str, latest: int) -> list[str]:
        """Return the questions of a route's latest requests, each once."""
        rows = self.select(_latest(route, latest, requests.c.request["question"]))
        return list(dict.fromkeys(question for (question,) in rows if question))

    def judged_drafts(self, route: str, latest: int) -> list[tuple[str, dict[str, Any]]]:
        """Return the question and the trace's event for each draft that the judge scored step by step."""
        found = {}
        for asked, trace in self.select(
            _latest(route, latest, requests.c.request["question"], requests.c.result["trace"])
        ):
            for event in trace:
                if any(s["by"] == "judge" and s["start"] is not None for s in event.get("steps", ())):
                    found[asked, event["draft"]] = event
        return [(asked, event) for (asked, _), event in found.items()]

    def served(self, route: str, policies: Iterable[str], latest: int) -> list[Served]:
        """Return how these policies' latest requests ended, oldest first."""
        row = requests.c
        label = (
            sql.select(feedback.c.correct)
            .where(feedback.c.request_id == row.id, feedback.c.source.in_(TRUSTED))
            .where(feedback.c.correct.is_not(None))
            .order_by(feedback.c.id.desc())
            .limit(1)
            .scalar_subquery()
        )
        seconds = row.result["usage"]["seconds"].as_float()
        query = _latest(
            route, latest, row.policy, row.action, row.confidence, row.total_tokens, seconds, label
        )
        found = self.select(query.where(row.policy.in_(list(policies)), row.action != "error"))
        return [Served(*one) for one in reversed(found)]

    def volunteered(
        self, route: str, kind: str, latest: int
    ) -> dict[str, tuple[str, str, dict[str, Any], bool]]:
        """Return the latest requests on which a user gave a verdict, by id.

        Each has its group, its question, the `state` that it ended in, and the user's last verdict.
        """
        own = requests.c.request
        query = (
            _latest(route, latest, requests.c.id, GROUP, own["question"], own["state"], feedback.c.correct)
            .join_from(requests, feedback)
            .where(requests.c.kind == kind, feedback.c.source == "user", feedback.c.correct.is_not(None))
            .order_by(feedback.c.id.desc())
        )
        return {
            id: (group, asked, state, y)
            for id, group, asked, state, y in reversed(self.select(query))
            if state
        }


def _row_of(kind: str, request: dict[str, Any], result: dict[str, Any]) -> NewRow:
    """A request's row. Its columns repeat the parts of `result` that queries filter on."""
    if request.get("erased"):
        request, result = without_text(request, result)
    row = {name: result.get(name) for name in ("id", "route", "model", "policy", "action", "confidence")}
    row |= {name: result["usage"][name] for name in ("total_tokens", "cost")}
    row |= outcome_columns(result["id"], request)
    beside = {}
    if (sources := request.get("context")) is not None:  # stored once, for all requests that have it
        request = request | {"context": f"context/{hashed(sources)}"}
        beside = {request["context"]: sources}
    return NewRow(requests, row | {"kind": kind, "request": request, "result": result}, beside)


def _latest(route: str, count: int, *columns: Any) -> sql.Select[Any]:
    return sql.select(*columns).where(requests.c.route == route).order_by(requests.c.time.desc()).limit(count)
