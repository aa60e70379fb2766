"""A route's track record, as each request needs it: its Brier score, accuracy by confidence, and biases."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field

import sqlalchemy as sql

from mstack.config import Route
from mstack.learn.health import health
from mstack.result import Level
from mstack.store.log import Log
from mstack.store.tables import events, feedback

COIN = 0.25  # the Brier score of a route that has no outcomes yet

_NEWS = sql.select(*(sql.select(sql.func.max(table.c.id)).scalar_subquery() for table in (feedback, events)))
_FEW = 200  # outcomes, which are quick enough to read again after each new one
_STALE_S = 30


@dataclass(frozen=True)
class Track:
    brier: float = COIN
    levels: list[Level] = field(default_factory=list)
    biases: list[str] = field(default_factory=list)

    def at(self, confidence: float | None) -> Level | None:
        return None if confidence is None or not self.levels else self.levels[min(int(confidence * 10), 9)]


class Tracks:
    def __init__(self, log: Log) -> None:
        self._log, self._lock = log, threading.Lock()
        self._read: dict[tuple[str, str], tuple[Track, object, float]] = {}

    def of(self, name: str, route: Route, under: str) -> Track:
        """Under one model and certificate. A busy route's may be half a minute old."""
        with self._lock:
            track, seen, when = self._read.get((name, under), (Track(), (None, None), 0.0))
            if sum(level.n for level in track.levels) >= _FEW and time.monotonic() - when < _STALE_S:
                return track
            if (news := tuple(self._log.select(_NEWS)[0])) != seen:
                now = health(self._log, name, route, under, {}, 0)
                track = Track(
                    COIN if now.brier is None else now.brier,
                    [Level(one.low, one.high, one.n, one.accuracy) for one in now.deciles],
                    [one.type for one in now.biases],
                )
                self._read[name, under] = track, news, time.monotonic()
            return track
