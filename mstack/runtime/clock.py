"""The time cap of one request.

Downloading a model, loading it and indexing files happen once and can take minutes. The clock
stands still meanwhile, or no first request would ever finish.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from mstack.errors import OutOfTime

T = TypeVar("T")

# Seconds of finished set-up, and the start of the one in progress. Only the model thread writes it.
_setup: tuple[float, float | None] = (0.0, None)


@contextmanager
def setup() -> Iterator[None]:
    """Mark one-off work on the model thread, which no request is charged for."""
    global _setup
    done, since = _setup
    if since is not None:
        yield
        return
    since = time.monotonic()
    _setup = (done, since)
    try:
        yield
    finally:
        _setup = (done + time.monotonic() - since, None)


def _now() -> float:
    done, since = _setup
    return (time.monotonic() if since is None else since) - done


class Clock:
    def __init__(self, limit: float) -> None:
        self.limit = limit
        self._deadline = _now() + limit
        self._started = time.monotonic()

    def left(self) -> float:
        return self._deadline - _now()

    def elapsed(self) -> float:
        """Wall time so far, set-up included."""
        return time.monotonic() - self._started

    async def within(self, work: Awaitable[T]) -> T:
        """The result of `work`. At the cap it is cancelled, and this raises OutOfTime."""
        task = asyncio.ensure_future(work)
        try:
            while (left := self.left()) > 0:
                await asyncio.wait([task], timeout=max(left, 0.01))
                if task.done():
                    return task.result()
        finally:
            task.cancel()
        raise OutOfTime(f"No reply came within the time cap of {self.limit:g} s (budget.timeout_s).")
