"""What the log says of a route's traffic: how reliable it and its paths are, and what it is asked."""

from __future__ import annotations

import threading
from collections import Counter
from dataclasses import asdict, dataclass, field, replace

from mstack.config import Route
from mstack.learn.interventions import Interventions
from mstack.learn.track import COIN, Tracks
from mstack.monitor.dawid_skene import reliabilities
from mstack.store.log import Log

_LATEST_VOTES = 2000  # requests; models change behind their names, so old votes are let go
_LATEST_QUESTIONS = 500  # requests; a new process embeds their questions once, at some milliseconds each
_REFIT_EVERY = 20


@dataclass(frozen=True)
class Known:
    reliability: dict[str, float] = field(default_factory=dict)
    questions: list[str] = field(default_factory=list)
    is_pinned: bool = False
    brier: float = COIN

    def others(self, question: str) -> list[str]:
        """A calibration row may be among the pinned questions, and would look more familiar than traffic."""
        return [other for other in self.questions if not (self.is_pinned and other == question)]


class Traffic:
    """Signals must not move under a certificate, so a calibrated route keeps what it was recorded with."""

    def __init__(self, log: Log) -> None:
        self._log, self._lock = log, threading.Lock()
        self._asked: Counter[tuple[str, ...]] = Counter()
        self.tracks = Tracks(log)
        self._fitted: dict[tuple[str, ...], dict[str, float]] = {}

    def of(self, name: str, route: Route, under: str | None = None, brier: float = COIN) -> Known:
        """As pinned for the recordings `under` a fingerprint, or else up to date."""
        paths = list(dict.fromkeys(path.path_name() for path in route.paths))
        pinned = self.pinned(name, under) if under else None
        if pinned and pinned.reliability.keys() >= set(paths):
            return pinned
        questions = self._log.questions(name, _LATEST_QUESTIONS) if route.novelty else []
        return Known(self._reliability(name, paths) if paths else {}, questions, brier=brier)

    def pinned(self, name: str, under: str) -> Known | None:
        found = self._log.kept([f"known/{under}/{name}"]).values()
        return next((Known(**data) for data in found), None)

    def pin(self, name: str, route: Route, under: str) -> Known:
        """The first pin under a fingerprint stays, so that its recordings can be used again."""
        brier = self.tracks.of(name, route, Interventions(self._log).latest(name)).brier
        known = replace(self.of(name, route), is_pinned=True, brier=brier)
        self._log.keep({f"known/{under}/{name}": asdict(known)})
        return self.of(name, route, under)

    def _reliability(self, name: str, paths: list[str]) -> dict[str, float]:
        key = (name, *paths)
        with self._lock:
            if self._asked[key] % _REFIT_EVERY == 0:
                self._fitted[key] = reliabilities(self._log.votes(name, _LATEST_VOTES), paths)
            self._asked[key] += 1
            return self._fitted[key]
