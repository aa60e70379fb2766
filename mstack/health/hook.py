"""The hook through which a route's health takes part in its requests."""

from __future__ import annotations

import random
from dataclasses import replace
from typing import Any

from mstack.episode import Action
from mstack.health.biases import BIASES
from mstack.health.figures import measures
from mstack.health.interventions import Interventions
from mstack.health.probing import probe
from mstack.health.second_look import second_look
from mstack.health.summary import Summaries
from mstack.loop.engine import Engine
from mstack.loop.hooks import Background, Finished, Hook
from mstack.loop.settings import RequestSettings
from mstack.request import Request
from mstack.result import Result


class Monitoring(Hook):
    """Gives a request its route's track record and interventions, logs its figures, and probes for biases."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._interventions = engine, Interventions(engine.log)
        self._summaries = Summaries(engine.log)

    def prepare(self, request: Request, settings: RequestSettings) -> RequestSettings:
        name, route, status = settings.name, settings.route, settings.certificate
        corrections = self._interventions.of(name, route, settings.regime_id)
        if status.guarantee and (changes := corrections.affecting_decisions(is_calibrated=True)):
            status = status.without_guarantee(
                f"an intervention ({', '.join(sorted(changes))}) changed the policy"
            )
        summary = self._summaries.of(name, route, settings.regime_id)
        return replace(
            settings,
            policy=corrections.apply(settings.policy),
            certificate=status,
            interventions=corrections.names,
            traffic=replace(settings.traffic, brier=summary.brier),
            track_record=summary.levels,
            biases=summary.biases,
            extra_moves={**settings.extra_moves, Action.PROBE: second_look},
        )

    async def amend(self, finished: Finished, result: Result) -> Result:
        settings = finished.settings
        in_force = [f"The intervention {name} is in force." for name in settings.interventions]
        shown = [f"{bias}, on this route: {BIASES[bias].shows_as}" for bias in settings.biases]
        return replace(result, warnings=sorted(result.warnings + in_force), biases=result.biases + shown)

    def measures(self, finished: Finished) -> dict[str, Any]:
        return measures(finished.episode)

    def afterwards(self, finished: Finished, result: Result) -> Background | None:
        settings, episode = finished.settings, finished.episode
        may_probe = episode.generates and result.checked and "shed" not in settings.interventions
        rate = settings.route.probe_rate
        if not (may_probe and episode.draft and rate and random.SystemRandom().random() < rate):
            return None
        answer = episode.draft.sample.text
        return probe(self._engine, result.id, finished.request, answer, settings.name, settings.route)
