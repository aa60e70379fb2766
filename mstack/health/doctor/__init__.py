"""`mstack doctor`: a few cheap calls that show what a route's models support and what a request costs."""

from __future__ import annotations

import asyncio
import tempfile
from dataclasses import dataclass
from pathlib import Path

from mstack.config import Route
from mstack.errors import MStackError
from mstack.evaluate import plugins
from mstack.health.doctor.advice import Advice, advice_on
from mstack.health.doctor.trials import Cost, Model, Trials
from mstack.loop import handoff
from mstack.loop.engine import Engine
from mstack.text.documents.folders import stamp_of
from mstack.text.documents.sources import sources_of


@dataclass(frozen=True)
class Diagnosis:
    """What was found on one route. `tokens` is what finding it took."""

    route: str
    models: list[Model]
    request: Cost | None
    advice: list[Advice]
    tokens: int

    @property
    def ok(self) -> bool:
        """Whether nothing was found that makes requests fail or go wrong."""
        return not any(one.level == "error" for one in self.advice)


async def diagnose(engine: Engine, name: str, route: Route) -> Diagnosis:
    """Try each hosted model of a route. No local model is loaded, and none of the user's text is sent."""
    faults = await asyncio.to_thread(_setup_faults, engine, route)
    with tempfile.TemporaryDirectory(prefix="mstack-doctor-", ignore_cleanup_errors=True) as scratch:
        # A bare engine on a log of its own: the trials must not count as traffic, or open a ticket.
        trials = Trials(Engine(Path(scratch)), route)
        models = await trials.models()
        request = await trials.request(models)
    advice = [*(Advice("error", fault) for fault in faults), *advice_on(route, models, request)]
    advice.sort(key=lambda one: one.level != "error")
    return Diagnosis(name, models, request, advice, trials.tokens)


def _setup_faults(engine: Engine, route: Route) -> list[str]:
    """Return the errors that every request would meet before it calls a model."""

    def log() -> None:
        if engine.log.exists():  # asking must not make one
            engine.log.ready()

    steps = (
        log,
        lambda: [stamp_of(one) for one in sources_of(route).values() if isinstance(one, Path)],
        lambda: plugins.load_all(route),
        lambda: route.retriever and plugins.load(route.retriever),
        lambda: route.on_abstain and handoff.load(route.on_abstain),
    )
    faults = []
    for step in steps:
        try:
            step()
        except MStackError as error:
            faults.append(str(error))
    return faults
