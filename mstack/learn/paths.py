"""The reliability of each route's paths, kept up to date from the log."""

from __future__ import annotations

import threading
from collections import Counter

from mstack.monitor.dawid_skene import reliabilities
from mstack.store.log import Log

_LATEST = 2000  # requests; models change behind their names, so old votes are let go
_REFIT_EVERY = 20


class PathReliability:
    def __init__(self, log: Log) -> None:
        self._log, self._lock = log, threading.Lock()
        self._asked: Counter[tuple[str, ...]] = Counter()
        self._fitted: dict[tuple[str, ...], dict[str, float]] = {}

    def of(self, route: str, paths: list[str]) -> dict[str, float]:
        key = (route, *paths)
        with self._lock:
            if self._asked[key] % _REFIT_EVERY == 0:
                self._fitted[key] = reliabilities(self._log.votes(route, _LATEST), paths)
            self._asked[key] += 1
            return self._fitted[key]
