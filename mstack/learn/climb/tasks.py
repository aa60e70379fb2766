"""The texts that reviewers judge, and the uniform sample that measures the route without a threshold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mstack.errors import InputError
from mstack.learn.climb.journal import Journal
from mstack.learn.climb.plan import Entry, Plan, task_id
from mstack.learn.labels.labelling import draft_of
from mstack.store.log import Log
from mstack.store.outcomes import Outcomes

Row = dict[str, Any]

SAMPLE = 50  # the first rows of the pool, which are labelled whatever their score
_FIRST = "first"


@dataclass(frozen=True)
class Task:
    """One text for a reviewer to judge. `row` is its request in the log, with the result that gave it."""

    id: str
    request_id: str
    text: str
    claims: list[tuple[int, int]]  # where the claims are in `text`, if the route caps claims
    row: Row


@dataclass(frozen=True)
class SampleRow:
    """One request of the uniform sample. An answer that the reviewer was not sure of is not right."""

    first_right: bool | None  # of the model's first reply; None if that was no answer
    score: float | None  # None if the frozen policy withholds it at any threshold
    draft_right: bool | None  # of the text that the policy delivers; None if it has no score
    time: str
    claims: int  # of that text

    @property
    def emitted(self) -> bool:
        """Whether the route emits it when it has no certificate."""
        return self.score is not None


def rescored_key(version: str, request_id: str) -> str:
    """Where a request's new outcome is kept. Erasing the request deletes it, as it does any recording."""
    return f"recording/{version}/{request_id}-ladder"


def names_of(row: Row) -> dict[str, str]:
    """The name of each text that a request has given. A text keeps its name, and so its labels, for good."""
    first = row["request"]["samples"][0]
    return dict(row.get("names") or {first: _FIRST} | {draft_of(row): ""})


class Tasks:
    """Reads the rows and the texts behind a route's plans."""

    def __init__(self, log: Log, outcomes: Outcomes, journal: Journal) -> None:
        self._log, self._outcomes, self._journal = log, outcomes, journal
        self._sampled: dict[Entry, tuple[str | None, str | None, str]] = {}

    def rows(self, entries: Sequence[Entry]) -> dict[str, Row]:
        """The rows of these entries by id, as their plan scored them. Erased ones are left out."""
        logged = self._outcomes.rows([entry.id for entry in entries])
        again = self._log.kept(rescored_key(entry.rescored, entry.id) for entry in entries if entry.rescored)
        return {
            entry.id: _overlaid(logged[entry.id], again.get(rescored_key(entry.rescored, entry.id)))
            for entry in entries
            if not logged[entry.id]["request"].get("erased")
        }

    def task(self, id: str, shows_claims: bool) -> Task:
        """The task with this id. Its text is empty if the request has been erased."""
        request_id, _, name = id.partition("-")
        logged = self._log.get(request_id)
        if logged["request"].get("erased"):
            return Task(id, request_id, "", [], logged)
        for row in self._versions(logged):
            draft, names = draft_of(row), names_of(row)
            for text in (draft, row["request"]["samples"][0]):
                if names[text] == name:
                    claims = counted_claims(row) if shows_claims and text == draft else []
                    return Task(id, request_id, text, claims, row)
        raise InputError(f"The request {request_id} has no answer '{name}'.")

    def _versions(self, logged: Row) -> Iterator[Row]:
        """A request's row as each plan scored it, latest first, and then as it was logged."""
        for plan in reversed([*self._journal.retired, *self._journal.plans]):
            if (entry := plan.by_request.get(logged["id"])) and entry.rescored:
                kept = self._log.kept([rescored_key(entry.rescored, entry.id)])
                yield from (_overlaid(logged, again) for again in kept.values())
        yield logged

    def sampled(self, plan: Plan) -> list[tuple[Entry, str | None, str | None, str]]:
        """Each row of the uniform sample, with the tasks of its first reply and its draft, and its time."""
        entries = plan.pool[:SAMPLE] if plan.rungs else plan.pool
        if new := [entry for entry in entries if entry not in self._sampled]:
            rows = self.rows(new)
            self._sampled |= {entry: _sampled(entry, rows[entry.id]) for entry in new if entry.id in rows}
        return [(entry, *self._sampled[entry]) for entry in entries if entry in self._sampled]

    def sample(self, plan: Plan) -> list[SampleRow]:
        """The sample's rows before the first that lacks a label. Any later one was labelled for its score."""
        found, verdict = [], self._journal.verdict
        for entry, first, draft, time in self.sampled(plan):
            if not all(map(verdict, filter(None, (first, draft)))):
                break
            first_right, draft_right = (task and verdict(task) == "right" for task in (first, draft))
            found.append(SampleRow(_flag(first_right), entry.score, _flag(draft_right), time, entry.claims))
        return found


def _flag(value: object) -> bool | None:
    return None if value is None else bool(value)


def _sampled(entry: Entry, row: Row) -> tuple[str | None, str | None, str]:
    first = row["request"]["samples"][0]
    is_an_answer = row["result"]["checked"] or first != draft_of(row)
    first_task = task_id(entry.id, names_of(row)[first]) if is_an_answer and first.strip() else None
    return first_task, None if entry.score is None else entry.task, row["time"]


def _overlaid(logged: Row, again: Row | None) -> Row:
    return logged | again | {"request": logged["request"] | again["request"]} if again else logged


def counted_claims(row: Row) -> list[tuple[int, int]]:
    """Where a draft's claims are, without its courtesies and other asides."""
    spans: Iterable[Sequence[int]] = row["request"]["measures"]["outcome"]["spans"]
    return [(start, end) for start, end in spans]
