"""The life of one request around the loop: gather what it needs, run it, and log how it ended."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import logging
import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from mstack.config import Endpoint, Route
from mstack.control.policy import Policy, ThresholdPolicy
from mstack.episode import Episode, Sample
from mstack.errors import ConfigError, MStackError, OutOfScope
from mstack.evaluate import plugins
from mstack.evaluate.own_checker import own_checker
from mstack.loop import ending
from mstack.loop.hooks import Background, Finished, Hook
from mstack.loop.moves.retrieve import with_sources
from mstack.loop.moves.tools import Tools
from mstack.loop.moves.topics import limitation
from mstack.loop.overload import computed_or
from mstack.loop.precision import providers_in_precision, route_in_precision
from mstack.loop.run import run
from mstack.loop.settings import RequestSettings, TrafficStats
from mstack.monitor.novelty import novelty_signals
from mstack.monitor.prompt import prompt_signals
from mstack.providers import connect
from mstack.providers.base import Provider, non_text_types, text_of
from mstack.providers.carried import privacy
from mstack.providers.meter import Meter
from mstack.request import Request
from mstack.result import Event, Result, Usage
from mstack.runtime.clock import Clock, setup
from mstack.runtime.grouping import Groups, sharing_reads
from mstack.runtime.hub import require_libraries
from mstack.runtime.tracing import span
from mstack.store.log import Log, Logged
from mstack.text.documents.index import Index

T = TypeVar("T")

logger = logging.getLogger("mstack")


@dataclass(frozen=True)
class Caller:
    """What the wrapper and the server add to a request."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    owner: str | None = None  # a hash of the API key that may read and label it
    provider: Callable[[Endpoint], Provider] | None = None  # in place of the engine's own
    has_reply: bool = False  # whether the first sample is the reply that the caller already has
    hook: Hook | None = None  # for this request alone; it runs after the engine's own


class Engine:
    """Runs requests against one log and one document index. All else joins through `hooks`."""

    most_background = 8  # tasks in progress after replies; any more are dropped

    def __init__(self, home: Path, store: str | None = None, *, log: Log | None = None) -> None:
        self.home = home
        self.log = log or Log(home / "log.db", store)
        self.index = Index(home / "index")
        self.policy: Policy = ThresholdPolicy()  # for routes that are not calibrated
        self.hooks: list[Hook] = []
        self._background: set[asyncio.Task[None]] = set()
        self._connect = functools.cache(lambda endpoint, pid: connect(endpoint))
        self._reads, self._writes = Groups(sharing_reads), Groups[Logged](lambda rows: self.log.add_all(rows))

    def provider(self, endpoint: Endpoint) -> Provider:
        """The provider for an endpoint. It is kept, as it remembers what its server refuses."""
        return self._connect(endpoint, os.getpid())  # a forked child needs its own connections

    def meter(self, route: Route, precision: str | None = None) -> Meter:
        """A new meter with the route's caps, for calls that are no part of a request."""
        return Meter(route, providers_in_precision(self.provider, precision), Clock(route.budget.timeout_s))

    async def read(self, name: str, function: Callable[..., T], *args: Any) -> T:
        """Run blocking work that reads the log for the route `name`. Concurrent requests share its reads."""
        found: T = await self._reads.join(functools.partial(function, *args), name)
        return found

    async def write(self, entry: Logged) -> None:
        """Log a request, in one commit with the others that have ended meanwhile."""
        await self._writes.join(entry)

    def settings(self, request: Request, name: str, route: Route) -> RequestSettings:
        """The settings for a request, after each hook has prepared them. It reads the log, and blocks."""
        require_installed(name, route)
        self.log.ready()  # nothing is spent that could not be logged
        settings = RequestSettings(name, route, self.policy)
        for hook in self.hooks:
            settings = hook.prepare(request, settings)
        return settings

    async def decide(
        self, request: Request, name: str, route: Route, caller: Caller | None = None
    ) -> tuple[Result, Sample]:
        """Run a request through the loop and log it. Return the result, and the sample that it is about."""
        caller = caller or Caller()
        with span("request") as describe:
            describe(id=caller.id, route=name, kind=request.kind)
            settings = await self.read(name, self.settings, request, name, route)
            hooks = [*self.hooks, *filter(None, [caller.hook])]
            settings = caller.hook.prepare(request, settings) if caller.hook else settings
            route, policy, precision = settings.route, settings.policy, settings.precision
            clock, trace = Clock(route.budget.timeout_s), list[Event]()
            meter = Meter(route, providers_in_precision(caller.provider or self.provider, precision), clock)
            model = None if request.given else route.model
            head = {"id": caller.id, "route": name, "model": model, "policy": policy.digest(route)}
            request = replace(request, privacy=privacy(route.params))
            request_row = ending.request_fields(request, settings, caller.owner)

            def usage() -> Usage:
                return replace(meter.usage, seconds=clock.elapsed())

            async def log(ended: dict[str, Any], result: dict[str, Any]) -> None:
                await self.write((request.kind, request_row | ended, result))

            try:
                route = route_in_precision(route, precision)
                # A route that is certified, or is to be, must not behave otherwise while it is indexed.
                hurries = not (route.risk or settings.certificate.policy)
                first = self.begin(request, route, settings.traffic, meter, settings.interventions, hurries)
                episode, tools = await clock.within(first)
                if tools.from_retriever:  # logged, so that the request can be labelled and run again
                    request = replace(request, retrieved=tools.from_retriever)
                    request_row = ending.request_fields(request, settings, caller.owner)
                tools = replace(tools, extra_moves=settings.extra_moves)
                is_plain = settings.plain_first or caller.has_reply
                episode = replace(episode, plain_first=is_plain, drops_logprobs=settings.drops_logprobs)
                episode = replace(episode, weighs_judge=settings.weighs_judge)
                for hook in hooks:
                    hook.started(episode, tools)
                episode, move = await run(episode, tools, policy, clock, trace)
                finished = Finished(request, settings, episode, tools, clock)
                result = ending.result_of(finished, move, trace=trace, usage=usage(), **head)
                for hook in hooks:
                    result = await hook.amend(finished, result)
            except OutOfScope as error:
                result, sample = ending.out_of_scope(request, route, str(error), usage(), head), Sample("")
                await log({"samples": list(request.given)}, result.to_dict())
            except (MStackError, asyncio.CancelledError) as error:
                sent = {"text": text} if (text := "".join(hook.text_after(error) for hook in hooks)) else {}
                await log(
                    {}, head | sent | ending.failure(error, usage(), trace)
                )  # it may have been paid for
                raise
            else:
                assert episode.draft is not None
                result, sample = replace(result, usage=usage()), episode.draft.sample
                if not any(sample is one for one in episode.samples):  # a revision came in no answer
                    sample = replace(sample, origin=episode.samples[0].origin)
                await log(ending.outcome_fields(finished, result, hooks), result.to_dict())
                for hook in () if caller.provider else self.hooks:  # a caller's client is not ours to keep
                    if work := hook.afterwards(finished, result):
                        self._start(work, result.id)
            for hook in self.hooks:
                hook.logged(request, settings, result)
            describe(action=result.action, confidence=result.confidence, policy=result.policy)
            describe(model=result.model, tokens=result.usage.total_tokens)
            return result, sample

    async def begin(
        self,
        request: Request,
        route: Route,
        traffic: TrafficStats,
        meter: Meter,
        interventions: frozenset[str] = frozenset(),
        may_hurry: bool = False,
    ) -> tuple[Episode, Tools]:
        """Retrieve the sources, measure the prompt, and return the first episode and its tools.

        Quick refusals come before any indexing. It raises OutOfScope if the message is on one of the route's
        known limitations. With `may_hurry`, it does not wait while a large new file of the route is embedded.
        """
        meter.keep_private(request.privacy)
        generates = not request.given
        if not route.local_checks:
            require_hosted_checks(route, generates)
        about = "\n".join(dict.fromkeys([request.message, request.question])) or "".join(request.given[:1])
        if why := await limitation(about, route, meter, generates):
            raise OutOfScope(why)
        for path in (route, *route.paths) if generates else ():
            meter.provider_for(path.endpoint())
        for judge in route.judges:
            meter.provider_for(judge)
        if own := route.checkers.grounding:
            await computed_or(route, functools.partial(setup()(own_checker), own), lambda: None)
        if route.verifiers or route.tool_verifiers or route.signals:
            await computed_or(route, functools.partial(plugins.load_all, route), lambda: None)
        tools = Tools(request.messages, None, (), meter, request.are_in_messages, request.beliefs)
        if sourced := request.is_sourced(route):
            diversifies = "diversify" in interventions
            tools = await with_sources(self.index, request, route, tools, diversifies, may_hurry)
        said = [text_of(message.get("content")) for message in request.messages]
        features = prompt_signals(request.question, said, tools.sources)
        if route.novelty:
            others = traffic.others(request.question)
            measure = functools.partial(novelty_signals, request.question, others, route.checkers.embedder)
            features |= await computed_or(route, measure, dict)
        given, reliability = tuple(map(Sample, request.given)), traffic.reliability if generates else {}
        stakes, unseen = request.stakes_on(route), non_text_types(request.messages)
        episode = Episode(route, request.question, stakes, sourced, generates, given, reliability, features)
        return replace(episode, interventions=interventions, unseen=unseen, brier=traffic.brier), tools

    async def finish_background(self) -> None:
        """Wait for the work that hooks started after replies."""
        await asyncio.gather(*self._background, *(hook.finish() for hook in self.hooks))

    def _start(self, work: Background, id: str) -> None:
        """Run optional work after a reply, off that request's clock."""

        async def logging_errors() -> None:
            try:
                await work
            except MStackError as error:
                logger.warning("An audit or probe of request %s failed: %s", id, error)

        if len(self._background) >= self.most_background:
            return work.close()
        task = asyncio.create_task(logging_errors(), context=contextvars.Context())
        self._background.add(task)
        task.add_done_callback(self._background.discard)


def require_installed(name: str, route: Route) -> None:
    """Raise ConfigError if the route has local checks, and this install cannot run them."""
    if route.local_checks:
        require_libraries(f"The route '{name}' has local_checks: true, the default. That")


def require_hosted_checks(route: Route, generates: bool) -> None:
    """Raise ConfigError if a route without local checks needs a local model, or has nothing to check with."""
    if generates and route.model.startswith("local/"):
        route.require_local_checks(f"Answering with {route.model}")
    if not (route.has_judge(generates) or route.checkers.grounding):
        raise ConfigError("With local_checks: false, nothing can check a given reply. Name a judge.")
