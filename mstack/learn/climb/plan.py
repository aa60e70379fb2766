"""All that a route's ladder fixes before its first label: its terms, its rungs, and its rows in order."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter, ValidationError

from mstack.config import Route
from mstack.errors import StoreError
from mstack.learn.certify import frozen, kinds
from mstack.learn.certify.open_ladder import OpenLadder
from mstack.learn.certify.rungs import Rungs
from mstack.learn.certify.threshold import fewest_emitted
from mstack.learn.identity import manifest, recordings_id
from mstack.store.outcomes import Logged

MOST_REFERENCE, LEAST_REFERENCE = 1000, 10
REFERENCE_SHARE = 0.2  # of a log that is too small to spare `MOST_REFERENCE`
_ROOM = 2  # a first rung needs this many times the answers that would pass it with none wrong


class Entry(NamedTuple):
    """One request of a ladder, and what the frozen policy makes of it."""

    id: str
    group: str
    score: float | None  # None if it is withheld at any threshold
    claims: int
    answer: str = ""  # which of the request's texts the policy delivers; "" is the logged draft
    rescored: str = ""  # the version that scored it again, or "" if the log's own row holds

    @property
    def task(self) -> str:
        return task_id(self.id, self.answer)


def task_id(request_id: str, answer: str) -> str:
    """The id of one text of one request, which its labels are stored under."""
    return f"{request_id}-{answer}" if answer else request_id


@dataclass(frozen=True)
class Terms:
    """What a route asks of a ladder. Other terms make another test, with its own share of delta."""

    behaviour: str
    alpha: float
    delta: float
    cap: Literal["answers", "claims"]
    labels: int

    @classmethod
    def of(cls, route: Route) -> Terms:
        risk, behaviour = route.aim, frozen.behaviour_id(recordings_id(manifest(route)), route)
        return cls(behaviour, risk.alpha, risk.delta, risk.cap, risk.labels or _usual_labels(risk.alpha))

    @property
    def batch(self) -> int:
        """How many requests join the pool at a time. The lowest rung uses a small share of them."""
        return min(self.labels * (30 if self.cap == "claims" else 10), 10_000)


def _usual_labels(alpha: float) -> int:
    return min(max(round(30 / alpha), 100), 10_000)


@dataclass(frozen=True)
class Plan:
    """One ladder. Its pool may grow at the end, and nothing else changes."""

    test: str  # its id in the account of delta
    terms: Terms
    start: int  # the number of restarts before it
    level: float  # the part of delta that its test has
    spent: float  # what that takes from the account
    variant: frozen.Variant
    fingerprint: dict[str, str]
    documents: str | None
    traffic: list[str]
    reference: list[Entry]
    pool: list[Entry]
    rungs: Rungs | None = None  # None while the log is too small. Such a plan is not stored
    size: int | None = None  # the pool's length that set the rungs. Its later lengths depend on the labels
    version: Literal[1] = 1

    @cached_property
    def places(self) -> dict[str, int]:
        """The index in the pool of each task that a rung may ask for."""
        return {entry.task: i for i, entry in enumerate(self.pool)}

    @cached_property
    def by_request(self) -> dict[str, Entry]:
        return {entry.id: entry for entry in self.pool}

    @cached_property
    def by_group(self) -> dict[str, Entry]:
        return {entry.group: entry for entry in self.pool}

    @cached_property
    def groups(self) -> set[str]:
        return {entry.group for entry in (*self.reference, *self.pool)}

    @property
    def unit(self) -> str:
        """What was drawn uniformly, and so what the cap counts once."""
        return "request" if all(entry.group == entry.id for entry in self.pool) else "group"

    @property
    def planned(self) -> int:
        return self.terms.labels

    @property
    def fewest(self) -> int:
        """About how many answers a rung needs in the pool to have a fair chance."""
        return _ROOM * fewest_emitted(self.terms.alpha, self.level)

    def ladder(self) -> OpenLadder:
        """The ladder of these rungs and this pool, with no labels."""
        assert self.rungs is not None
        claims = [entry.claims for entry in self.pool] if self.terms.cap == "claims" else None
        return OpenLadder.resume(self.rungs, [entry.score for entry in self.pool], claims)

    def with_rungs(self) -> Plan:
        """The plan with its rungs set, or with none if the pool is too small for any.

        The pool's first size and the reference decide, and no label does. A rung with too few answers to
        pass would stop the climb for good, so the ladder starts above it.
        """
        if len(self.reference) < LEAST_REFERENCE or self.level <= 0:
            return replace(self, rungs=None)
        terms, counts = self.terms, [entry.claims for entry in self.reference]
        size = self.size or len(self.pool)
        claims: dict[str, Any] = (
            {"reference_claims": counts, "pool_claims": []} if terms.cap == "claims" else {}
        )
        scores, planned = [entry.score for entry in self.reference], min(terms.labels, size or 1)
        rungs = OpenLadder(scores, [], terms.alpha, self.level, planned, **claims).rungs
        used = min(sum(counts) / len(counts) / rungs.max_claims, 1) if rungs.max_claims else 1
        sizes = [coverage * used * size for coverage in rungs.coverages]
        if not sizes or sizes[-1] < self.fewest * 0.75:
            return replace(self, rungs=None)
        if first := min(sum(one < self.fewest for one in sizes), len(sizes) - 1):
            high = max(rungs.high_start - first, 0)
            rungs = replace(
                rungs,
                thresholds=rungs.thresholds[first:],
                coverages=rungs.coverages[first:],
                high_start=high,
                high_share=rungs.high_share * bool(high),
            )
        return replace(self, rungs=rungs, size=size)

    def requests_lacking(self) -> int | None:
        """About how many more requests the log needs for a first rung, or None if it has emitted nothing."""
        rows = [*self.reference, *self.pool]
        emitted = [entry.claims for entry in rows if entry.score is not None]
        if rows and not emitted:
            return None
        share = len(emitted) / len(rows) if rows else 1
        if self.terms.cap == "claims" and any(emitted):
            share *= sum(emitted) / len(emitted) / max(emitted)
        wanted = max(self.fewest / share / (1 - REFERENCE_SHARE), LEAST_REFERENCE / REFERENCE_SHARE)
        return max(math.ceil((wanted - len(rows)) / 10) * 10, 10)

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = _PLANS.dump_python(self, mode="json")
        return data

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Plan:
        try:
            return _PLANS.validate_python(data)
        except ValidationError:
            raise StoreError("A stored ladder is not of format version 1. Upgrade M-Stack.") from None


_PLANS = TypeAdapter(Plan)


def split(drawn: Sequence[Logged]) -> tuple[list[str], list[Entry], list[Entry]]:
    """The kinds to cover, the reference and the pool, from requests in random order.

    The reference comes from the end, so that the pool begins alike as a small log grows.
    """
    at = len(drawn) - min(MOST_REFERENCE, int(REFERENCE_SHARE * len(drawn)))
    traffic = kinds.common([one.traffic for one in drawn[at:] or drawn])
    return traffic, entries(drawn[at:], traffic), entries(drawn[:at], traffic)


def entries(drawn: Iterable[Logged], traffic: Sequence[str]) -> list[Entry]:
    """The entries of those requests that are of a covered kind."""
    return [Entry(*one[:4]) for one in drawn if kinds.is_covered(one.traffic, traffic)]
