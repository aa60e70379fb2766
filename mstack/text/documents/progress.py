"""Reporting the progress of indexing."""

from __future__ import annotations

import logging
import time

log = logging.getLogger("mstack")

EVERY_S = 5.0


class Progress:
    """Logs progress every few seconds, and then the end, so that short work stays silent."""

    def __init__(self, doing: str, total: int) -> None:
        self._doing, self._total, self._done = doing, total, 0
        self._began = self._told = time.monotonic()

    def advance(self, steps: int) -> None:
        self._done, now = self._done + steps, time.monotonic()
        if now - self._told > EVERY_S or (self._done == self._total and self._told > self._began):
            log.info("%s: %s of %s", self._doing, f"{self._done:,}", f"{self._total:,}")
            self._told = now
