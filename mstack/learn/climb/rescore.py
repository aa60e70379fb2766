"""Scoring a ladder's requests again after the route has changed, so that their labels count again."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mstack.config import Endpoint
from mstack.control.policy import ThresholdPolicy
from mstack.episode import Sample
from mstack.errors import ConfigError, InputError, MStackError, OutOfScope, OutOfTime, ProviderError
from mstack.hashing import hashed
from mstack.learn.certify import frozen, kinds
from mstack.learn.climb.certificate import AFRESH
from mstack.learn.climb.climb import Climb
from mstack.learn.climb.plan import Entry, Plan, Terms
from mstack.learn.climb.planner import documents_of
from mstack.learn.climb.progress import Progress
from mstack.learn.climb.tasks import SAMPLE, Row, names_of, rescored_key
from mstack.learn.collect import Watch, workers_for
from mstack.learn.identity import changed
from mstack.learn.labels.examples import to_run_again
from mstack.learn.labels.labelling import draft_of
from mstack.loop import ending
from mstack.loop.hooks import Finished
from mstack.loop.precision import providers_in_precision, route_in_precision
from mstack.loop.run import run
from mstack.loop.settings import RequestSettings, TrafficStats
from mstack.providers.base import Call, Completion, Provider, estimate_tokens
from mstack.providers.meter import Meter
from mstack.result import Event
from mstack.runtime.clock import Clock, is_batch_work
from mstack.runtime.hub import own_precision, unless_own
from mstack.runtime.workers import each

_REFERENCE = 200  # rows; more would cost calls, and place the rungs little better
_MOST_FAILED = 0.05  # with more, the rest may no longer be like the traffic
_WRITER = {"model", "sampling settings", "prompt_version"}  # after these change, no logged reply stands


def outdated_plan(climb: Climb, progress: Progress, is_scheduled: bool) -> Plan | None:
    """The plan whose requests are to be scored again, if any.

    New documents void no certificate, and a new test takes delta. So they lead to one only when a person asks
    to calibrate a route whose ladder has nothing else to certify.
    """
    if (plan := climb.planner.find(climb.route)) is None:
        return climb.planner.last_labelled(Terms.of(climb.route))
    is_certified = progress.threshold is not None and not progress.is_certifiable
    has_new_documents = documents_of(climb.route) not in (None, plan.documents)
    return plan if is_certified and has_new_documents and not is_scheduled else None


class Rescoring:
    """Runs an old plan's requests through the route as it is now, and stores a plan of the new outcomes.

    Each outcome is kept as it comes, so a stopped run goes on from there.
    """

    def __init__(self, climb: Climb, old: Plan) -> None:
        self._climb, self._old, self._route, self._log = climb, old, climb.route, climb.engine.log
        self._terms, self._documents = Terms.of(self._route), documents_of(self._route)
        precision = (old.variant.precision or own_precision()) if self._route.local_checks else None
        # The log keeps no logprobs, so the new scores do without them, and so will the certified policy.
        self._variant = frozen.Variant(precision, old.variant.is_plain, has_logprobs=False)
        self._version = hashed([self._variant.of(self._terms.behaviour), self._documents])[:8]
        moved = changed(old.fingerprint, frozen.fingerprint(self._route))
        has_new_weights = self._route.model.startswith("local/") and any("revision" in one for one in moved)
        self._keeps_replies = not (_WRITER.intersection(moved) or has_new_weights)
        # The new rungs are set for a number of rows that no label decides. The new ladder may also need rows
        # a little further down than the last that has a label.
        self._size = min(old.size or len(old.pool), self._terms.batch // 3)
        labelled = {task.partition("-")[0] for task in climb.journal.labelled(old)}
        reach = max((i + 1 for i, entry in enumerate(old.pool) if entry.id in labelled), default=0)
        self._reference = old.reference[:_REFERENCE]
        self._pool = old.pool[: max(self._size, reach * 3 // 2 + 2 * SAMPLE)]
        self._rows = climb.tasks.rows([*self._reference, *self._pool])
        kept = self._log.kept(rescored_key(self._version, id) for id in self._rows)
        self._done = {id: kept[key] for id in self._rows if (key := rescored_key(self._version, id)) in kept}
        self.tokens = 0

    def estimate(self) -> str:
        """A message that says how many requests are still to be scored, and about what that will cost."""
        left = [row for id, row in self._rows.items() if id not in self._done]
        tokens = sum(row["result"]["usage"]["total_tokens"] for row in left)
        head = f"{len(left):,} of {len(self._rows):,} requests are to be scored again."
        return f"{head} They took {tokens:,} tokens the last time."

    async def run(self, watch: Watch) -> None:
        """Score the requests that have no new outcome yet, and store the new plan."""
        failures = list[MStackError]()

        async def one(id: str) -> None:
            try:
                if found := await self._score(self._rows[id]):
                    await asyncio.to_thread(self._log.keep, {rescored_key(self._version, id): found}, id)
                    self._done[id] = found
            except (InputError, OutOfTime, ProviderError) as error:
                failures.append(error)
                is_final = isinstance(error, ConfigError) or getattr(error, "permanent", False)
                if is_final or len(failures) > _MOST_FAILED * len(self._rows):
                    raise

        left = [id for id in self._rows if id not in self._done]
        model = self._route if self._climb.kind == "answer" else self._route.judge
        with watch.progress(len(self._rows), len(self._done)) as advance:
            await each(one, left, workers_for(model), advance)
        if failures:
            watch.tell(f"{len(failures)} requests failed, and are left out. {failures[-1]}")
        await asyncio.to_thread(self._store)

    async def _score(self, row: Row) -> Row | None:
        """A request's new outcome, or None if the route now gives it no answer, or a file of it is gone."""
        is_batch_work.set(True)
        engine, precision = self._climb.engine, await asyncio.to_thread(unless_own, self._variant.precision)
        request = await asyncio.to_thread(to_run_again, self._log, row["id"], self._route)
        if request.has_lost_a_file:
            return None
        route, before = route_in_precision(self._route, precision), row["request"]["measures"]["outcome"]
        first, providers = list[Sample](), providers_in_precision(engine.provider, precision)
        clock, trace = Clock(route.budget.timeout_s), list[Event]()
        meter = Meter(route, _replaying(providers, first), clock)
        meter.judges.may_stand_in = False
        try:
            episode, tools = await clock.within(engine.begin(request, route, TrafficStats(), meter))
        except OutOfScope:
            return None
        episode = replace(episode, plain_first=self._variant.is_plain, drops_logprobs=True)
        if request.given or (
            self._keeps_replies and frozen.first_prompt_id(episode, tools) == before["prompt"]
        ):
            # The same model was asked the same thing, so its logged reply is as good a draw as a new one.
            sample = Sample(row["request"]["samples"][0], "complete" if before["is_first_whole"] else "cut")
            if request.given:
                episode = replace(episode, samples=(sample, *episode.samples[1:]))
            else:
                first.append(sample)
        episode, move = await run(episode, tools, ThresholdPolicy(), clock, trace)
        settings = RequestSettings(self._climb.name, self._route, ThresholdPolicy(), precision=precision)
        finished = Finished(request, settings, episode, tools, clock)
        head = {name: row["result"][name] for name in ("id", "route", "model", "policy")}
        result = ending.result_of(finished, move, trace=trace, usage=meter.usage, **head)
        self.tokens += meter.usage.total_tokens
        logged = ending.outcome_fields(finished, result, [])
        outcome = frozen.outcome(finished, self._terms.behaviour)
        asked = {
            "samples": logged["samples"],
            "seen": logged.get("seen", []),
            "measures": {"outcome": outcome},
        }
        new: Row = {"request": asked, "result": result.to_dict()}
        names = {asked["samples"][0]: f"{self._version}-first"} | {draft_of(new): self._version}
        return new | {"names": names | names_of(row)}

    def _store(self) -> None:
        planner, old = self._climb.planner, self._old
        traffic = kinds.common(
            [self._outcome(one.id)["traffic"] for one in self._reference if one.id in self._done]
        )
        plan = replace(
            old,
            terms=self._terms,
            variant=self._variant,
            fingerprint=frozen.fingerprint(self._route),
            documents=self._documents,
            traffic=traffic,
            reference=self._entries(self._reference, traffic),
            pool=self._entries(self._pool, traffic),
            size=self._size,
        )
        planner.journal.refresh()
        if not (plan := planner.priced(plan, old)).rungs:
            raise InputError(
                "Too few of these requests are answered now, or too little of delta is left, for a new test. "
                + AFRESH
            )
        planner.store(plan)

    def _outcome(self, id: str) -> dict[str, Any]:
        return dict(self._done[id]["request"]["measures"]["outcome"])

    def _entries(self, old: list[Entry], traffic: list[str]) -> list[Entry]:
        """The new entries, in the old order.

        A request that cannot be run again is left out, unless it was marked wrong: no error is hidden.
        """
        found = []
        for entry in old:
            if entry.id not in self._done:
                found += [entry] * (self._climb.journal.verdict(entry.task) in ("wrong", "unsure"))
            elif kinds.is_covered((outcome := self._outcome(entry.id))["traffic"], traffic):
                new = self._done[entry.id]
                name = new["names"][draft_of(new)]
                found.append(
                    Entry(entry.id, entry.group, outcome["score"], outcome["claims"], name, self._version)
                )
        return found


class _Replaying:
    """A provider that gives a logged reply to its first call, and passes on all else."""

    def __init__(self, real: Provider, first: list[Sample]) -> None:
        self._real, self._first = real, first

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    async def complete(self, call: Call, clock: Clock) -> Completion:
        if not self._first:
            return await self._real.complete(call, clock)
        sample = self._first.pop()  # its tokens count, as the policy may stop at a budget
        return Completion([sample], await self._real.count(call.messages), estimate_tokens(sample.text))


def _replaying(real: Callable[[Endpoint], Provider], first: list[Sample]) -> Callable[[Endpoint], Provider]:
    return lambda endpoint: _Replaying(real(endpoint), first)
