"""The part of a route's health that each request needs, kept so that it is not read for every request."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from mstack.config import Route
from mstack.health.figures import health
from mstack.loop.settings import COIN_BRIER
from mstack.result import Level
from mstack.store.log import Log

_FEW = 200  # outcomes, which are quick enough to read again after each new one
_STALE_S = 30


class Summary(NamedTuple):
    """A route's Brier score, its accuracy in each tenth of confidence, and the biases that have an alert."""

    brier: float = COIN_BRIER
    levels: Sequence[Level] = ()
    biases: Sequence[str] = ()


class Summaries:
    """Keeps a summary for each route and regime, and reads it again when the log has news."""

    def __init__(self, log: Log) -> None:
        self._log, self._lock = log, threading.Lock()
        self._kept: dict[tuple[str, str], tuple[Summary, object, float]] = {}

    def of(self, name: str, route: Route, regime_id: str) -> Summary:
        """The summary under one model and certificate. With many outcomes it may be half a minute old."""
        with self._lock:
            summary, seen, when = self._kept.get((name, regime_id), (Summary(), (None, None), 0.0))
            if sum(level.n for level in summary.levels) >= _FEW and time.monotonic() - when < _STALE_S:
                return summary
            if (news := self._log.history.news(name)) != seen:
                now = health(self._log, name, route, regime_id, {}, 0)
                summary = Summary(
                    COIN_BRIER if now.brier is None else now.brier,
                    [Level(one.low, one.high, one.n, one.accuracy) for one in now.deciles],
                    [alert.type for alert in now.biases],
                )
                self._kept[name, regime_id] = summary, news, time.monotonic()
            return summary
