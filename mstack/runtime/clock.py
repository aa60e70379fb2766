"""The time cap of one request.

Downloading a model, loading it and indexing files happen once and can take minutes. A request's
clock stands still while it waits for them, or no first request would ever finish.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from mstack.errors import OutOfTime, Overloaded

T = TypeVar("T")

# Set by a batch. Nobody waits for one of its rows, so a row is not charged for queueing behind the others.
is_batch_work: ContextVar[bool] = ContextVar("is_batch_work", default=False)
_current: ContextVar[Clock | None] = ContextVar("clock", default=None)

# Seconds of finished set-up, and the start of the one in progress. Only the model thread writes it.
_setup: tuple[float, float | None] = (0.0, None)


@contextmanager
def setup() -> Iterator[None]:
    """Mark a block as one-off work on the model thread, which waiting requests are not charged for."""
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


def is_in_setup() -> bool:
    """Whether the model thread is in a `setup` block."""
    return _setup[1] is not None


def setup_seconds() -> float:
    """The total time that this process has spent in `setup` blocks, including one in progress."""
    done, since = _setup
    return done if since is None else done + time.monotonic() - since


@contextmanager
def excused(seconds: Callable[[], float]) -> Iterator[None]:
    """Do not charge the current request for however much `seconds()` grows during this block."""
    clock, start = _current.get(), seconds()

    def credit() -> float:
        return seconds() - start

    if clock:
        clock.credits.append(credit)
    try:
        yield
    finally:
        if clock:
            clock.deadline += credit()  # first, as the model thread may read the clock in between
            clock.credits.remove(credit)


def off_the_clock() -> AbstractContextManager[None]:
    """Do not charge the current request for this block, in which it waits for one-off work."""
    return excused(time.monotonic)


def current_clock() -> Clock | None:
    """The current request's clock, or None outside a request."""
    return _current.get()


def was_crowded_out() -> bool:
    """Whether overload has stopped some of the current request's work."""
    return bool((clock := _current.get()) and clock.refusal)


def seconds_left() -> float | None:
    """The seconds until the current request's cap, or None outside a request."""
    return clock.left() if (clock := _current.get()) else None


class Clock:
    """Counts a request's time against a cap of `limit` seconds, leaving out the waits that are excused."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self._started = time.monotonic()
        self.deadline = self._started + limit
        self.credits: list[Callable[[], float]] = []
        self.refusal: Overloaded | None = None  # why overload stopped some of the request's work

    def left(self) -> float:
        """The seconds until the cap. It is negative once the cap has passed."""
        return self.deadline + sum(credit() for credit in self.credits) - time.monotonic()

    def charged(self) -> float:
        """The time so far that counts against the cap."""
        return max(self.limit - self.left(), 0.0)

    def elapsed(self) -> float:
        """Wall time so far, set-up included."""
        return time.monotonic() - self._started

    async def within(self, work: Awaitable[T], reserve: float = 0.0) -> T:
        """The result of `work`. At the cap, less `reserve`, it is cancelled and this raises OutOfTime."""
        _current.set(self)
        task = asyncio.ensure_future(work)
        try:
            while (left := self.left() - reserve) > 0:
                await asyncio.wait([task], timeout=max(left, 0.01))
                if task.done():
                    return task.result()
        finally:
            task.cancel()
        raise OutOfTime(f"No reply came within the time cap of {self.limit:g} s (budget.timeout_s).")
