"""The life of one request around the loop: gather what it needs, run it, and log how it ended."""

from __future__ import annotations

import asyncio
import functools
import os
import uuid
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mstack import pipeline
from mstack.actions import Tools
from mstack.config import Endpoint, Route
from mstack.control.policy import Policy, ThresholdPolicy
from mstack.episode import Action, Episode, Move, Sample
from mstack.errors import MStackError
from mstack.evaluate import plugins
from mstack.learn.paths import PathReliability
from mstack.monitor.novelty import novelty_signals
from mstack.providers import connect
from mstack.providers.base import Provider
from mstack.providers.meter import Meter
from mstack.request import Request
from mstack.result import Event, Result, Usage
from mstack.runtime.clock import Clock
from mstack.runtime.threads import compute
from mstack.store.log import Log
from mstack.text.documents import gather
from mstack.text.index import Index

_KNOWN_TRAFFIC = 500  # requests; a new process embeds their questions once, at some milliseconds each


class Engine:
    def __init__(self, home: Path) -> None:
        self.log = Log(home / "log.db")
        self.index = Index(home / "index")
        self.policy: Policy = ThresholdPolicy()
        self._reliability = PathReliability(self.log)
        self._connect = functools.cache(lambda endpoint, pid: connect(endpoint))

    def _provider(self, endpoint: Endpoint) -> Provider:
        # Kept, as a provider remembers what its server refuses. A forked child needs its own connections.
        return self._connect(endpoint, os.getpid())

    async def serve(self, request: Request, name: str, route: Route) -> Result:
        await asyncio.to_thread(self.log.open)
        clock = Clock(route.budget.timeout_s)
        meter = Meter(route, self._provider, clock)
        trace: list[Event] = []
        kind, model = ("check", None) if request.given else ("answer", route.model)
        head = {"id": uuid.uuid4().hex, "route": name, "model": model, "policy": self.policy.digest(route)}
        asked = {"messages": request.messages, "question": request.question, "stakes": request.stakes}
        try:
            episode, tools = await clock.within(self._begin(request, name, route, meter))
            episode, move = await pipeline.run(episode, tools, self.policy, clock, trace)
        except (MStackError, asyncio.CancelledError) as error:
            # A failed request may have been paid for, so it is logged too.
            usage = replace(meter.usage, seconds=clock.elapsed())
            if isinstance(error, MStackError):
                error.usage = usage
            failure = {"action": "error", "reason": str(error) or "The caller cancelled it."}
            spent = {"usage": asdict(usage), "trace": list(map(asdict, trace))}
            await asyncio.to_thread(self.log.add, kind, asked, head | failure | spent)
            raise
        result = _result(episode, move, trace, replace(meter.usage, seconds=clock.elapsed()), head)
        drawn = {"samples": [sample.text for sample in episode.samples], "votes": dict(episode.votes)}
        await asyncio.to_thread(self.log.add, kind, asked | drawn, result.to_dict())
        return result

    async def _begin(self, request: Request, name: str, route: Route, meter: Meter) -> tuple[Episode, Tools]:
        """The first episode and its tools. What can be refused quickly is refused before any indexing."""
        generates, reliability = not request.given, {}
        for path in (route, *route.paths) if generates else ():
            self._provider(path.endpoint())
        if route.judge:
            self._provider(route.judge)
        if route.verifiers or route.signals:
            await compute(plugins.load_all, route)
        if generates and route.paths:
            paths = list(dict.fromkeys(path.path_name() for path in route.paths))
            reliability = await asyncio.to_thread(self._reliability.of, name, paths)
        sourced = request.sources is not None or bool(route.docs)
        tools = Tools(request.messages, None, (), meter)
        if sourced:
            tools = await compute(self._retrieve, request, route, tools)
        given = tuple(map(Sample, request.given))
        episode = Episode(route, request.question, request.stakes, sourced, generates, given, reliability)
        if route.novelty:
            known = await asyncio.to_thread(self.log.questions, name, _KNOWN_TRAFFIC)
            features = await compute(novelty_signals, request.question, known, route.checkers.embedder)
            episode = replace(episode, features=features)
        return episode, tools

    def _retrieve(self, request: Request, route: Route, tools: Tools) -> Tools:
        sources = gather(route.docs) if request.sources is None else request.sources
        corpus = self.index.corpus(sources, route.checkers.embedder, route.passages)
        found = corpus.search(request.question or request.given[0], route.passages)
        if len(found) < len(corpus.passages):
            tools.meter.notes.append(f"Retrieved {len(found)} of {len(corpus.passages)} passages.")
        return replace(tools, corpus=corpus, sources=corpus.excerpts(found))


def _result(episode: Episode, move: Move, trace: list[Event], usage: Usage, head: dict[str, Any]) -> Result:
    draft, route = episode.draft, episode.route
    assert draft is not None
    emitted, confidence = move.action == Action.EMIT, trace[-1].confidence
    text = draft.sample.text if emitted else route.abstain_message
    if route.mode == "shadow":
        text = episode.samples[0].text
    if draft.sample.path:
        head["model"] = draft.sample.path.rpartition("@")[0]
    return Result(
        text=text,
        action="emit" if emitted else "abstain",
        reason=move.why,
        confidence=confidence,
        checked=confidence is not None and bool(draft.signals),
        draft=None if emitted and text == draft.sample.text else draft.sample.text,
        claims=list(draft.claims),
        steps=list(draft.steps),
        signals=episode.signals,
        trace=trace,
        usage=usage,
        **head,
    )
