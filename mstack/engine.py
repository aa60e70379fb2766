"""The life of one request around the loop: gather what it needs, run it, and log how it ended."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import logging
import os
import random
import uuid
from collections.abc import Callable, Collection, Coroutine
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from mstack import pipeline
from mstack.actions import Tools
from mstack.actions.retrieve import retrieve
from mstack.config import Endpoint, Route
from mstack.control.corrections import Corrections
from mstack.control.policy import Policy, ThresholdPolicy
from mstack.ending import models_of, result_of, to_log
from mstack.episode import Episode, Sample
from mstack.errors import MStackError
from mstack.evaluate import plugins
from mstack.learn.fingerprint import fingerprint, of_recordings
from mstack.learn.interventions import Interventions, regime
from mstack.learn.known import Known, Traffic
from mstack.learn.recordings import Recording, key_of
from mstack.learn.standing import Standing, Standings
from mstack.monitor.novelty import novelty_signals
from mstack.monitor.prompt import prompt_signals
from mstack.probing import probe
from mstack.providers import connect
from mstack.providers.base import Provider, text_of, unseen_in
from mstack.providers.meter import Meter
from mstack.recorder import Recorder
from mstack.request import Request
from mstack.result import Event, Result
from mstack.runtime.clock import Clock, patient
from mstack.runtime.threads import compute
from mstack.runtime.tracing import span
from mstack.store.log import Log
from mstack.text.index import Index

logger = logging.getLogger("mstack")

_MOST_AUDITS = 8  # in progress; a calibration records any that were passed over


@dataclass(frozen=True)
class Caller:
    """What the wrapper and the server add to a request."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    owner: str | None = None  # a hash of the API key that may read and label it
    provider: Callable[[Endpoint], Provider] | None = None  # in place of the engine's own


class Engine:
    def __init__(self, home: Path, store: str | None = None, *, log: Log | None = None) -> None:
        self.home = home
        self.log = log or Log(home / "log.db", store)
        self.index = Index(home / "index")
        self.policy: Policy = ThresholdPolicy()  # for routes that are not calibrated
        self.standings = Standings(self.log)
        self.traffic = Traffic(self.log)
        self.interventions = Interventions(self.log)
        self._audits: set[asyncio.Task[None]] = set()
        self._connect = functools.cache(lambda endpoint, pid: connect(endpoint))

    def provider(self, endpoint: Endpoint) -> Provider:
        # Kept, as a provider remembers what its server refuses. A forked child needs its own connections.
        return self._connect(endpoint, os.getpid())

    def meter(self, route: Route) -> Meter:
        return Meter(route, self.provider, Clock(route.budget.timeout_s))

    async def serve(self, request: Request, name: str, route: Route) -> Result:
        return (await self.decide(request, name, route, Caller()))[0]

    async def decide(
        self, request: Request, name: str, route: Route, caller: Caller
    ) -> tuple[Result, Sample]:
        """The result, and the sample or revision that it is about."""
        with span("request") as describe:
            describe(id=caller.id, route=name, kind=request.kind)
            result, sample = await self._decide(request, name, route, caller)
            describe(action=result.action, confidence=result.confidence, policy=result.policy)
            describe(model=result.model, tokens=result.usage.total_tokens)
            return result, sample

    async def _decide(
        self, request: Request, name: str, route: Route, caller: Caller
    ) -> tuple[Result, Sample]:
        parts = fingerprint(route)
        standing, under, corrections = await asyncio.to_thread(self._terms, request, name, route, parts)
        policy, clock = corrections.apply(standing.policy or self.policy), Clock(route.budget.timeout_s)
        meter = Meter(route, caller.provider or self.provider, clock)
        trace: list[Event] = []
        model = None if request.given else route.model
        head = {"id": caller.id, "route": name, "model": model, "policy": policy.digest(route)}
        is_spare = "shed" not in corrections.names
        audited = is_spare and route.store_text and random.SystemRandom().random() < route.audit_rate
        runs_again = (
            route.risk or route.audit_rate or route.probe_rate or standing.policy or route.mode == "shadow"
        )
        asked = request.to_log(bool(runs_again) and route.store_text) | {
            "audited": audited,
            "mode": route.mode,
        }
        asked |= {"models": models_of(route, request)} | ({} if route.store_text else {"erased": True})
        asked |= {"owner": caller.owner} if caller.owner else {}
        try:
            known = await asyncio.to_thread(self.traffic.of, name, route, standing.recorded_under)
            if standing.guarantee and route.novelty and not known.is_pinned:
                standing = standing.without("the questions that novelty was calibrated on were erased")
            episode, tools = await clock.within(self.begin(request, route, known, meter, corrections.names))
            episode, move = await pipeline.run(episode, tools, policy, clock, trace)
        except (MStackError, asyncio.CancelledError) as error:
            # A failed request may have been paid for, so it is logged too.
            usage = replace(meter.usage, seconds=clock.elapsed())
            if isinstance(error, MStackError):
                error.usage = usage
            failure = {"action": "error", "reason": str(error) or "The caller cancelled it."}
            spent = {"usage": asdict(usage), "trace": list(map(asdict, trace))}
            await asyncio.to_thread(self.log.add, request.kind, asked, head | failure | spent)
            raise
        usage = replace(meter.usage, seconds=clock.elapsed())
        result = result_of(episode, move, trace, usage, standing.after(episode, meter.cut_a_reply), head)
        watched = {"under": under, "interventions": sorted(corrections.names)}
        ended = to_log(
            episode, result, of_recordings(parts), watched | self.standings.ranks(standing, episode)
        )
        await asyncio.to_thread(self.log.add, request.kind, asked | ended, result.to_dict())
        # A caller's own client is not ours to use after the reply. A calibration records those requests.
        if audited and not caller.provider:
            self._later(self._audit(result.id, request, name, route, of_recordings(parts)), result.id)
        assert episode.draft is not None
        is_probed = is_spare and episode.generates and random.SystemRandom().random() < route.probe_rate
        if is_probed and result.checked and not caller.provider:
            self._later(self.probe(result.id, request, episode.draft.sample.text, name, route), result.id)
        return result, episode.draft.sample

    def _terms(
        self, request: Request, name: str, route: Route, parts: dict[str, str]
    ) -> tuple[Standing, str, Corrections]:
        """The policy and certificate for a request, its regime, and the interventions in force there."""
        self.log.ready()  # nothing is spent that could not be logged
        standing = self.standings.of(name, route, parts, request.kind, request.traffic(route))
        under = regime(parts["model"], standing.active)
        corrections = self.interventions.of(name, route, under)
        if standing.guarantee and (changes := corrections.of_the_policy(is_calibrated=True)):
            standing = standing.without(f"an intervention ({', '.join(sorted(changes))}) changed the policy")
        return standing, under, corrections

    def _later(self, work: Coroutine[Any, Any, object], id: str) -> None:
        """Optional work after a reply, off that request's clock."""

        async def run() -> None:
            try:
                await work
            except MStackError as error:
                logger.warning("An audit or probe of request %s failed: %s", id, error)

        if len(self._audits) >= _MOST_AUDITS:
            return work.close()
        task = asyncio.create_task(run(), context=contextvars.Context())
        self._audits.add(task)
        task.add_done_callback(self._audits.discard)

    async def probe(
        self, id: str, request: Request, answer: str, name: str, route: Route, only: Collection[str] = ()
    ) -> int:
        """Run the paired probes on a logged request. It returns the tokens that they took."""
        patient.set(True)
        _, under, corrections = await asyncio.to_thread(self._terms, request, name, route, fingerprint(route))
        known = await asyncio.to_thread(self.traffic.of, name, route)
        meter = self.meter(route.model_copy(update={"seed": None}))  # each probe has to be a fresh draw
        episode, tools = await self.begin(request, route, known, meter, corrections.names)
        return await probe(self.log, name, id, under, answer, episode, tools, only)

    async def record(self, request: Request, route: Route, known: Known) -> tuple[Recording, int]:
        """A request run through every state, and the tokens that it took. Nothing is logged."""
        patient.set(True)
        recorder, clock = Recorder(route, self.provider), Clock(route.budget.timeout_s)
        episode, tools = await clock.within(self.begin(request, route, known, recorder.meter))
        return await recorder.record(episode, tools, clock.charged()), recorder.tokens

    async def _audit(self, id: str, request: Request, name: str, route: Route, under: str) -> None:
        if known := await asyncio.to_thread(self.traffic.pinned, name, route, under):
            id = await asyncio.to_thread(request.recorded_as, id, route)
            recording, _ = await self.record(request, route, known)
            await asyncio.to_thread(self.log.keep, {key_of(under, id): recording.to_dict()})

    async def finish_audits(self) -> None:
        await asyncio.gather(*self._audits)

    async def begin(
        self,
        request: Request,
        route: Route,
        known: Known,
        meter: Meter,
        corrections: frozenset[str] = frozenset(),
    ) -> tuple[Episode, Tools]:
        """The first episode and its tools. What can be refused quickly is refused before any indexing."""
        generates = not request.given
        for path in (route, *route.paths) if generates else ():
            meter.provider_for(path.endpoint())
        if route.judge:
            meter.provider_for(route.judge)
        if route.verifiers or route.signals:
            await compute(plugins.load_all, route)
        sourced, tools = (
            request.is_sourced(route),
            Tools(request.messages, None, (), meter, request.are_in_messages),
        )
        if sourced:
            query, diversifies = request.question or "".join(request.given[:1]), "diversify" in corrections
            tools = await compute(retrieve, self.index, request.sources, query, route, tools, diversifies)
        said = [text_of(message.get("content")) for message in request.messages]
        features = prompt_signals(request.question, said, tools.sources)
        if route.novelty:
            others = known.others(request.question)
            features |= await compute(novelty_signals, request.question, others, route.checkers.embedder)
        given, reliability = tuple(map(Sample, request.given)), known.reliability if generates else {}
        episode = Episode(route, request.question, request.stakes, sourced, generates, given, reliability)
        return replace(
            episode, features=features, corrections=corrections, unseen=unseen_in(request.messages)
        ), tools
