"""`Stack`: routes, providers, the document index and the log, behind the public calls."""

from __future__ import annotations

import asyncio
import functools
import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mstack import pipeline
from mstack.actions import Tools
from mstack.config import Config, Route, find_config, load_config, parse_config
from mstack.control.policy import Policy, ThresholdPolicy
from mstack.episode import Action, Episode, Move, Sample
from mstack.errors import MStackError
from mstack.evaluate.plugins import load_all
from mstack.files import user_path
from mstack.providers import connect
from mstack.providers.meter import Meter
from mstack.request import Query, Request, Stakes, checked_text, to_answer, to_check, to_label
from mstack.result import Event, Result, Usage
from mstack.runtime.clock import Clock
from mstack.runtime.threads import compute, hand_over, wait
from mstack.store.log import Log
from mstack.text.documents import Context, gather
from mstack.text.index import Index

StrPath = str | os.PathLike[str]


class Stack:
    """A set of routes with their own log. One stack serves any number of threads and event loops."""

    def __init__(
        self, config: Config | Mapping[str, Any] | None = None, *, home: StrPath | None = None
    ) -> None:
        """`config` has the shape of the YAML file. `home` defaults to MSTACK_HOME, else ~/.mstack."""
        self.config = config if isinstance(config, Config) else parse_config(config, Path.cwd())
        self.home = find_home(home)
        self.log = Log(self.home / "log.db")
        self._index = Index(self.home / "index")
        self._policy: Policy = ThresholdPolicy()
        # Kept, as a provider remembers what its server refuses. A forked child needs its own connections.
        self._provider = functools.cache(lambda endpoint, pid: connect(endpoint))

    @classmethod
    def from_config(cls, path: StrPath | None = None, *, home: StrPath | None = None) -> Stack:
        """The routes of a YAML file: by default MSTACK_CONFIG, else ./mstack.yaml, else built-in ones."""
        found = find_config() if path is None else user_path(path)
        return cls(load_config(found) if found else None, home=home)

    def answer(
        self,
        query: Query,
        *,
        context: Context | None = None,
        route: str | None = None,
        model: str | None = None,
        stakes: Stakes | None = None,
    ) -> Result:
        """Answer a question or a list of chat messages, check the answer, and emit or withhold it."""
        return wait(self.aanswer(query, context=context, route=route, model=model, stakes=stakes))

    async def aanswer(
        self,
        query: Query,
        *,
        context: Context | None = None,
        route: str | None = None,
        model: str | None = None,
        stakes: Stakes | None = None,
    ) -> Result:
        request = await asyncio.to_thread(to_answer, query, context, stakes)
        return await hand_over(self._serve(request, *self.config.route(route, model)))

    def check(
        self,
        response: str,
        *,
        query: Query | None = None,
        context: Context | None = None,
        samples: Sequence[str] | None = None,
        route: str | None = None,
    ) -> Result:
        """Check an answer that already exists, against sources or other samples. It generates nothing."""
        return wait(self.acheck(response, query=query, context=context, samples=samples, route=route))

    async def acheck(
        self,
        response: str,
        *,
        query: Query | None = None,
        context: Context | None = None,
        samples: Sequence[str] | None = None,
        route: str | None = None,
    ) -> Result:
        request = await asyncio.to_thread(to_check, response, query, context, samples)
        return await hand_over(self._serve(request, *self.config.route(route)))

    def feedback(
        self, id: str, correct: bool | None = None, *, reference: str | Sequence[str] | None = None
    ) -> None:
        """Record whether a result's answer, or its withheld draft, was right, or what the right answer is."""
        self.log.add_feedback(checked_text(id, "id"), "user", *to_label(correct, reference))

    async def afeedback(
        self, id: str, correct: bool | None = None, *, reference: str | Sequence[str] | None = None
    ) -> None:
        await asyncio.to_thread(self.feedback, id, correct, reference=reference)

    async def aindex(self, context: Context | None = None, *, route: str | None = None) -> None:
        """Read and index documents ahead of the first question: by default, the route's own."""
        settings = self.config.route(route)[1]
        sources = await asyncio.to_thread(gather, settings.docs if context is None else context)
        await hand_over(compute(self._index.corpus, sources, settings.checkers.embedder, settings.passages))

    async def _serve(self, request: Request, name: str, route: Route) -> Result:
        await asyncio.to_thread(self.log.open)
        clock = Clock(route.budget.timeout_s)
        meter = Meter(route, lambda endpoint: self._provider(endpoint, os.getpid()), clock)
        generates = not request.given
        trace: list[Event] = []
        head = {
            "id": uuid.uuid4().hex,
            "route": name,
            "model": route.model if generates else None,
            "policy": self._policy.digest(route),
        }
        asked = {"messages": request.messages, "stakes": request.stakes}
        kind = "answer" if generates else "check"
        try:
            if generates:
                self._provider(route.endpoint(), os.getpid())  # a missing key is told before any indexing
            if route.verifiers or route.signals:
                await clock.within(compute(load_all, route))
            tools = await self._tools(request, route, meter, clock)
            given = tuple(map(Sample, request.given))
            episode = Episode(
                route, request.question, request.stakes, tools.corpus is not None, generates, given
            )
            episode, move = await pipeline.run(episode, tools, self._policy, clock, trace)
        except (MStackError, asyncio.CancelledError) as error:
            # A failed request may have been paid for, so it is logged too.
            usage = replace(meter.usage, seconds=clock.elapsed())
            if isinstance(error, MStackError):
                error.usage = usage
            failure = {
                "action": "error",
                "reason": str(error) or "The caller cancelled it.",
                "usage": asdict(usage),
            }
            await asyncio.to_thread(
                self.log.add, kind, asked, head | failure | {"trace": list(map(asdict, trace))}
            )
            raise
        result = _result(episode, move, trace, replace(meter.usage, seconds=clock.elapsed()), **head)
        await asyncio.to_thread(
            self.log.add,
            kind,
            asked | {"samples": [sample.text for sample in episode.samples]},
            result.to_dict(),
        )
        return result

    async def _tools(self, request: Request, route: Route, meter: Meter, clock: Clock) -> Tools:
        def retrieve() -> Tools:
            sources = gather(route.docs) if request.sources is None else request.sources
            corpus = self._index.corpus(sources, route.checkers.embedder, route.passages)
            found = corpus.search(request.question or request.given[0], route.passages)
            if len(found) < len(corpus.passages):
                meter.notes.append(f"Retrieved {len(found)} of {len(corpus.passages)} passages.")
            return Tools(request.messages, corpus, corpus.excerpts(found), meter)

        if request.sources is None and not route.docs:
            return Tools(request.messages, None, (), meter)
        return await clock.within(compute(retrieve))


def find_home(home: StrPath | None = None) -> Path:
    return user_path(home or os.environ.get("MSTACK_HOME") or "~/.mstack").absolute()


def _result(episode: Episode, move: Move, trace: list[Event], usage: Usage, **head: Any) -> Result:
    draft, route = episode.draft, episode.route
    assert draft is not None
    emitted, confidence = move.action == Action.EMIT, trace[-1].confidence
    text = draft.sample.text if emitted else route.abstain_message
    if route.mode == "shadow":
        text = episode.samples[0].text
    return Result(
        text=text,
        action="emit" if emitted else "abstain",
        reason=move.why,
        confidence=confidence,
        checked=confidence is not None and bool(draft.signals),
        draft=None if emitted and text == draft.sample.text else draft.sample.text,
        claims=list(draft.claims),
        steps=list(draft.steps),
        signals=dict(draft.signals),
        trace=trace,
        usage=usage,
        **head,
    )
