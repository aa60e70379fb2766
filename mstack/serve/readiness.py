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
from mstack.loop.precision import providers_in_precision, route_in_precision
from mstack.loop.warming import warm
from mstack.providers import gate
from mstack.result import Result
from mstack.runtime import overload, turns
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
        return next(filter(None, map(_lateness, self._routes.values())), None)


def admit(route: Route) -> None:
    """Raise Overloaded before a reply is paid for that could hardly be checked in time.

    A route that may send its replies out unchecked is never refused.
    """
    is_strict = route.on_checker_failure != "pass" and route.mode != "shadow" and route.release != "at_once"
    if is_strict and (late := _lateness(route)):
        raise late


def _lateness(route: Route) -> Overloaded | None:
    """An error if a request of this route would spend over half of its cap in line, or else None."""
    cap = route.budget.timeout_s
    if route.local_checks and (seconds := overload.backlog(turns.waiting())) > cap / 2:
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
