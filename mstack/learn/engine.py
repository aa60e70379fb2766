"""The engine with learning joined to it: approved changes, certificates, traffic and recordings."""

from __future__ import annotations

import asyncio
import random
from dataclasses import replace
from pathlib import Path

from mstack.config import Route
from mstack.control.judging import is_worth_weighing
from mstack.errors import OutOfScope
from mstack.learn.certify.serving import Certificates
from mstack.learn.proposals.changes import Changes
from mstack.learn.recorder import Recorder
from mstack.learn.recordings import Recording, key_of
from mstack.learn.traffic import Traffic
from mstack.loop.engine import Engine
from mstack.loop.hooks import Background, Finished, Hook
from mstack.loop.precision import providers_in_precision, route_in_precision
from mstack.loop.settings import RequestSettings, TrafficStats
from mstack.request import Request
from mstack.result import Result
from mstack.runtime.clock import Clock, is_batch_work
from mstack.runtime.hub import unless_own
from mstack.store.log import Log


class LearningEngine(Engine):
    """An engine that serves certified policies, and can record a request for a calibration."""

    def __init__(self, home: Path, store: str | None = None, *, log: Log | None = None) -> None:
        super().__init__(home, store, log=log)
        self.changes = Changes(self.log)
        self.certificates = Certificates(self.log)
        self.traffic = Traffic(self.log)
        # A feature may void the guarantee, and traffic statistics are pinned only while there is one.
        self.hooks = [
            self.changes,
            self.certificates,
            *self.features(),
            self.traffic,
            _BackgroundRecorder(self),
        ]

    def features(self) -> list[Hook]:
        """The hooks of what is built on the core. The core itself has none."""
        return []

    async def record(self, request: Request, route: Route, traffic: TrafficStats) -> tuple[Recording, int]:
        """Run a request through every state. Return the recording and its tokens, and log nothing."""
        is_batch_work.set(True)
        precision = await asyncio.to_thread(unless_own, traffic.precision)
        route = route_in_precision(route, precision)
        recorder = Recorder(route, providers_in_precision(self.provider, precision))
        clock = Clock(route.budget.timeout_s)
        try:
            episode, tools = await clock.within(self.begin(request, route, traffic, recorder.meter))
        except OutOfScope:
            return Recording({}, {}, usual=["abstain"]), recorder.tokens
        episode = replace(episode, weighs_judge=is_worth_weighing(route))
        return await recorder.record(episode, tools, clock.charged()), recorder.tokens


class _BackgroundRecorder(Hook):
    """Makes a background recording of the route's `audit_rate` of requests, for a later calibration."""

    def __init__(self, engine: LearningEngine) -> None:
        self._engine = engine

    def prepare(self, request: Request, settings: RequestSettings) -> RequestSettings:
        may_record = settings.route.store_text and "shed" not in settings.interventions
        is_drawn = may_record and random.SystemRandom().random() < settings.route.audit_rate
        return replace(settings, is_recorded=is_drawn)

    def afterwards(self, finished: Finished, result: Result) -> Background | None:
        settings = finished.settings
        return self._record(result.id, finished.request, settings) if settings.is_recorded else None

    async def _record(self, id: str, request: Request, settings: RequestSettings) -> None:
        engine, name, route = self._engine, settings.name, settings.route
        recordings_id = settings.recordings_id
        stats = await asyncio.to_thread(engine.traffic.pinned, name, recordings_id)
        # A route with paths or novelty is pinned only by a calibration, when there is more traffic to go by.
        if not (stats or route.paths or route.novelty):
            stats = await asyncio.to_thread(engine.traffic.pin, name, route, recordings_id)
        if stats:
            key = key_of(recordings_id, route, await asyncio.to_thread(request.recorded_as, id, route))
            recording, _ = await engine.record(request, route, stats)
            await asyncio.to_thread(engine.log.keep, {key: recording.to_dict()}, id)
