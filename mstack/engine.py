"""The life of one request around the loop: gather what it needs, run it, and log how it ended."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import logging
import os
import random
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from mstack import pipeline
from mstack.actions import Tools
from mstack.config import Endpoint, Route
from mstack.control.policy import Policy, ThresholdPolicy
from mstack.control.states import node_of, observe
from mstack.episode import Action, Episode, Move, Sample
from mstack.errors import ConfigError, InputError, MStackError
from mstack.evaluate import plugins
from mstack.learn.fingerprint import fingerprint, of_recordings
from mstack.learn.known import Known, Traffic
from mstack.learn.recordings import Recording, key_of
from mstack.learn.standing import Standing, Standings
from mstack.monitor.novelty import novelty_signals
from mstack.monitor.prompt import prompt_signals
from mstack.providers import connect
from mstack.providers.base import Provider, text_of, unseen_in
from mstack.providers.meter import Meter
from mstack.recorder import Recorder
from mstack.request import Request
from mstack.result import Event, Result, Usage
from mstack.runtime.clock import Clock, patient
from mstack.runtime.threads import compute
from mstack.runtime.tracing import span
from mstack.store.log import Log
from mstack.text.documents import gather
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
        await asyncio.to_thread(getattr, self.log, "key")  # nothing is spent that could not be logged
        standing = await asyncio.to_thread(
            self.standings.of, name, route, parts, request.kind, request.traffic(route)
        )
        policy, clock = standing.policy or self.policy, Clock(route.budget.timeout_s)
        meter = Meter(route, caller.provider or self.provider, clock)
        trace: list[Event] = []
        model = None if request.given else route.model
        head = {"id": caller.id, "route": name, "model": model, "policy": policy.digest(route)}
        audited = route.store_text and random.SystemRandom().random() < route.audit_rate
        keeps_text = bool(route.risk or route.audit_rate or standing.policy or route.mode == "shadow")
        asked = request.to_log(keeps_text and route.store_text) | {"audited": audited, "mode": route.mode}
        asked |= {"models": _models(route, request)} | ({} if route.store_text else {"erased": True})
        asked |= {"owner": caller.owner} if caller.owner else {}
        try:
            known = await asyncio.to_thread(self.traffic.of, name, route, standing.recorded_under)
            if standing.guarantee and route.novelty and not known.is_pinned:
                standing = standing.without("the questions that novelty was calibrated on were erased")
            episode, tools = await clock.within(self.begin(request, route, known, meter))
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
        result = _result(episode, move, trace, usage, standing.after(episode, meter.cut_a_reply), head)
        ended = {
            "samples": [sample.text for sample in episode.samples],
            "votes": dict(episode.votes),
            "state": {"under": of_recordings(parts), "node": node_of(episode), **asdict(observe(episode))},
        }
        if route.mode == "shadow" and result.draft not in (None, result.text):
            del ended["state"]  # a user's verdict would be on the reply, and the state is another draft's
        await asyncio.to_thread(self.log.add, request.kind, asked | ended, result.to_dict())
        # A caller's own client is not ours to use after the reply. A calibration records those requests.
        if audited and not caller.provider and len(self._audits) < _MOST_AUDITS:
            audit = self._audit(result.id, request, name, route, of_recordings(parts))
            task = asyncio.create_task(audit, context=contextvars.Context())  # off this request's clock
            self._audits.add(task)
            task.add_done_callback(self._audits.discard)
        assert episode.draft is not None
        return result, episode.draft.sample

    async def record(self, request: Request, route: Route, known: Known) -> tuple[Recording, int]:
        """A request run through every state, and the tokens that it took. Nothing is logged."""
        patient.set(True)
        recorder, clock = Recorder(route, self.provider), Clock(route.budget.timeout_s)
        episode, tools = await clock.within(self.begin(request, route, known, recorder.meter))
        return await recorder.record(episode, tools, clock.charged()), recorder.tokens

    async def _audit(self, id: str, request: Request, name: str, route: Route, under: str) -> None:
        try:
            if known := await asyncio.to_thread(self.traffic.pinned, name, route, under):
                id = await asyncio.to_thread(request.recorded_as, id, route)
                recording, _ = await self.record(request, route, known)
                await asyncio.to_thread(self.log.keep, {key_of(under, id): recording.to_dict()})
        except MStackError as error:
            logger.warning("The audit of request %s failed: %s", id, error)

    async def finish_audits(self) -> None:
        await asyncio.gather(*self._audits)

    async def begin(
        self, request: Request, route: Route, known: Known, meter: Meter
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
            tools = await compute(self._retrieve, request, route, tools)
        said = [text_of(message.get("content")) for message in request.messages]
        features = prompt_signals(request.question, said, tools.sources)
        if route.novelty:
            others = known.others(request.question)
            features |= await compute(novelty_signals, request.question, others, route.checkers.embedder)
        given, reliability = tuple(map(Sample, request.given)), known.reliability if generates else {}
        episode = Episode(route, request.question, request.stakes, sourced, generates, given, reliability)
        return replace(episode, features=features, unseen=unseen_in(request.messages)), tools

    def _retrieve(self, request: Request, route: Route, tools: Tools) -> Tools:
        try:
            sources = gather(route.docs) if request.sources is None else request.sources
            corpus = self.index.corpus(sources, route.checkers.embedder, route.passages)
        except InputError as error:
            if request.sources is None:  # the route's own documents are no fault of the request
                raise ConfigError(str(error)) from None
            raise
        found = corpus.search(request.question or "".join(request.given[:1]), route.passages)
        if len(found) < len(corpus.passages):
            tools.meter.notes.append(f"Retrieved {len(found)} of {len(corpus.passages)} passages.")
        return replace(tools, corpus=corpus, sources=corpus.excerpts(found))


def _models(route: Route, request: Request) -> dict[str, Any]:
    answering = [] if request.given else [path.model for path in route.paths or (route,)]
    judge = route.judge.model if route.judge else None if request.given else route.model
    return {"answering": answering, "judge": judge, **route.checkers.model_dump()}


def _result(
    episode: Episode, move: Move, trace: list[Event], usage: Usage, standing: Standing, head: dict[str, Any]
) -> Result:
    draft, route = episode.draft, episode.route
    assert draft is not None
    emitted, confidence = move.action == Action.EMIT, trace[-1].confidence
    text = draft.sample.text if emitted else route.abstain_message
    if route.mode == "shadow":
        text = episode.samples[0].text
    caveats = [standing.caveat] if standing.caveat else []
    if route.mode == "shadow" and text != draft.sample.text:
        caveats.append("in shadow mode the first reply went out, and this decision is about another draft")
    if draft.sample.path:
        head["model"] = draft.sample.path.rpartition("@")[0]
    is_an_answer = draft.kind == "claims" and draft.sample.ending == "complete"
    return Result(
        text=text,
        action="emit" if emitted else "abstain",
        reason="; ".join([move.why.removesuffix("."), *caveats]) + "." if caveats else move.why,
        confidence=confidence,
        checked=confidence is not None and is_an_answer,
        draft=None if emitted and text == draft.sample.text else draft.sample.text,
        claims=list(draft.claims),
        steps=list(draft.steps),
        signals=episode.signals,
        trace=trace,
        usage=usage,
        guarantee=standing.guarantee,
        tool_calls=list(draft.sample.tool_calls),
        unchecked_parts=list(episode.unseen),
        **head,
    )
