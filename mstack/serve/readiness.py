"""Whether the server should be given more work: its models are warm, and they keep up."""

from __future__ import annotations

import asyncio
import logging
import math
from collections.abc import Mapping

from mstack.config import Route
from mstack.errors import Overloaded
from mstack.learn.engine import LearningEngine
from mstack.loop.hooks import Finished, Hook
from mstack.loop.message_sources import in_messages
from mstack.loop.precision import providers_in_precision, route_in_precision
from mstack.loop.warming import warm
from mstack.providers import gate
from mstack.providers.replies import Json
from mstack.result import Result
from mstack.runtime import overload, turns
from mstack.runtime.short import SHORT, size_of_json
from mstack.runtime.threads import hand_over

_RETRY_S = 30  # after a model could not be loaded


class Readiness:
    """Warms the routes' models, and tells when they are overloaded."""

    def __init__(self, engine: LearningEngine, routes: Mapping[str, Route], warms: bool) -> None:
        self._engine, self._routes = engine, routes
        self._cold = list(routes) if warms else []

    async def warm(self) -> None:
        """Warm each route, with its approved changes and its certificate's precision, until all are warm."""
        while self._cold:
            for name in list(self._cold):
                try:
                    await self._warm(name)
                    self._cold.remove(name)
                except (
                    Exception
                ) as error:  # each library fails in its own way, and /ready must not hang on it
                    logging.getLogger("mstack").error("The route '%s' is not ready: %s", name, error)
            await asyncio.sleep(_RETRY_S * bool(self._cold))

    async def _warm(self, name: str) -> None:
        engine = self._engine
        route = await asyncio.to_thread(engine.changes.applied, name, self._routes[name])
        precision = await asyncio.to_thread(engine.certificates.pinned_precision, name, route)
        providers = providers_in_precision(engine.provider, precision)
        await hand_over(warm(route_in_precision(route, precision), providers))

    def problem(self) -> Overloaded | None:
        """Why a load balancer should send requests elsewhere for now, or None."""
        if cold := self._cold[:1]:
            return Overloaded(f"The models of the route '{cold[0]}' are not loaded yet.")
        if seconds := overload.shedding(turns.waiting()):
            return Overloaded("The local checks are overloaded.", math.ceil(seconds))
        return next(filter(None, (_lateness(one, one.local_checks) for one in self._routes.values())), None)


def admit(route: Route, chat: Json) -> None:
    """Raise Overloaded before a reply to this chat request is paid for that could hardly be checked in time.

    A route that may send its replies out unchecked is never refused.
    """
    is_strict = route.on_checker_failure != "pass" and route.mode != "shadow" and route.release != "at_once"
    needs_local_models = route.local_checks and not _is_left_to_the_judge(route, chat)
    if is_strict and (late := _lateness(route, needs_local_models)):
        raise late


def _is_left_to_the_judge(route: Route, chat: Json) -> bool:
    """Whether a request needs no local model, as its sources are in its messages and the judge reads them."""
    has_others = route.docs or route.beliefs or route.retriever or (chat.get("mstack") or {}).get("context")
    checks = route.verifiers, route.signals, route.tiny_prm, route.checkers.grounding, route.novelty
    has_checks = any(checks) or route.known_limitations or route.samples[0] > 1
    if has_others or has_checks or not (route.has_judge(True) and route.judges_claims):
        return False
    messages = [message for message in chat.get("messages") or () if "role" in message]  # not yet validated
    return size_of_json(messages) <= SHORT and bool(in_messages(messages, route.system_is_source))


def _lateness(route: Route, needs_local_models: bool) -> Overloaded | None:
    """An error if a request of this route would spend over half of its cap in line, or else None."""
    cap = route.budget.timeout_s
    if needs_local_models and (seconds := overload.backlog(turns.waiting())) > cap / 2:
        said = (
            f"The local checks are {seconds:.1f} s behind, and the time cap is {cap:g} s. Try again shortly."
        )
        return Overloaded(said, math.ceil(seconds))
    return gate.lateness([route, *route.paths, *route.judges[-1:]], cap)  # earlier judges have a stand-in


class Refusing(Hook):
    """Makes an error of a check that overload stopped, so that its caller can try again."""

    async def amend(self, finished: Finished, result: Result) -> Result:
        if finished.clock.refusal and finished.episode.unchecked and result.action == "abstain":
            raise finished.clock.refusal
        return result
