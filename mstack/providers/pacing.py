"""Staying within a provider's limits: how many calls at once, and when to try again."""

from __future__ import annotations

import asyncio
import email.utils
import heapq
import itertools
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import tenacity

from mstack.runtime.clock import Clock, excused, is_batch_work

T = TypeVar("T")

BACKOFF_S = 0.5  # the first wait; each further one doubles
_LIMIT_WINDOW_S = 70  # rate limits are counted by the minute
_HEAD_START_S = 0.02  # lets the calls that were refused rejoin the queue before it moves


class Transient(Exception):
    """A failure that may pass. `status` is the HTTP status, and `wait` the seconds that it asked for."""

    def __init__(self, message: str, wait: float | None = None, busy: bool = False, status: int = 0) -> None:
        super().__init__(message)
        self.wait, self.busy, self.status = wait, busy, status  # `busy` marks a request to slow down


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks for: in milliseconds, in seconds or as a date."""
    for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) / scale):
                return max(seconds, 0.0)
    with suppress(ValueError, OverflowError):
        if date := email.utils.parsedate_tz(headers.get("retry-after")):
            return max(email.utils.mktime_tz(date) - time.time(), 0.0)
    return None


class Gate:
    """Admits a model's calls, first those of the request with the earliest deadline.

    The limit on calls at once falls by one with a busy reply, and rises a little with a success. Halving
    would let a few stray refusals in a hundred hold a large limit down at two or three.
    """

    def __init__(self, most: int) -> None:
        self._most, self._limit, self._running = most, float(most), 0
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []  # a heap
        self._arrivals = itertools.count()
        self._held_until = self._last_success = -math.inf
        self._timer: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def admit(self, deadline: float = -math.inf) -> AsyncIterator[None]:
        """Wait for a turn, and hold it during the block. Batch work is not charged for the wait."""
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (deadline, next(self._arrivals), turn))
        self._advance()
        try:
            with excused(lambda: time.monotonic() * is_batch_work.get()):
                await turn
            yield
            self._limit, self._last_success = min(self._most, self._limit + 0.1), time.monotonic()
        except Transient as failure:
            if failure.busy and time.monotonic() >= self._held_until:  # one burst of refusals counts once
                self._limit = max(1.0, self._limit - 1)
            raise
        finally:
            self._running -= not turn.cancelled()
            asyncio.get_running_loop().call_soon(
                self._advance
            )  # once the caller has had its chance to `hold`

    def hold(self, seconds: float) -> None:
        """Admit no call for this long, as the server would refuse it too."""
        seconds += _HEAD_START_S
        self._held_until = max(self._held_until, time.monotonic() + seconds)

    def is_rate_limit(self, failure: Transient) -> bool:
        """Whether calls merely came too fast: it is a 429 that names a wait, or follows a recent success."""
        is_serving = time.monotonic() - self._last_success < _LIMIT_WINDOW_S
        return failure.status == 429 and (bool(failure.wait) or is_serving)

    def _advance(self) -> None:
        if self._waiting and (rest := self._held_until - time.monotonic()) > 0:
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(rest, self._advance)
            return
        while self._waiting and self._running < int(self._limit):
            if not (turn := heapq.heappop(self._waiting)[2]).cancelled():
                self._running += 1
                turn.set_result(None)


async def with_retries(
    send: Callable[[], Awaitable[T]], retries: int, queues: bool, gate: Gate, clock: Clock, notes: list[str]
) -> T:
    """Call `send` in its turn at the gate, and again after each Transient failure, with backoff.

    A rate limit holds back all the gate's callers, and with `queues` it uses up none of the `retries`. It
    gives up at once when the wait would pass the request's time cap. Each retry is added to `notes`.
    """

    async def in_turn() -> T:
        if unhandled:
            raise unhandled.pop()
        async with gate.admit(clock.deadline):
            return await send()

    unhandled: list[Transient] = []
    try:
        return await in_turn()
    except Transient as first:  # only now is tenacity worth setting up
        unhandled.append(first)

    backoff = tenacity.wait_exponential(BACKOFF_S, max=8) + tenacity.wait_random(0, BACKOFF_S / 2)
    failures = 0

    def failure(state: tenacity.RetryCallState) -> Transient:
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, Transient)
        return error

    def gives_up(state: tenacity.RetryCallState) -> bool:
        nonlocal failures
        failures += not (queues and gate.is_rate_limit(failure(state)))
        return failures > retries or state.upcoming_sleep >= clock.left()

    def before_waiting(state: tenacity.RetryCallState) -> None:
        notes.append(f"Tried again in {state.upcoming_sleep:.1f} s: {failure(state)}")
        if gate.is_rate_limit(failure(state)):
            gate.hold(state.upcoming_sleep)

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(Transient),
        wait=lambda state: failure(state).wait or backoff(state),
        stop=gives_up,
        before_sleep=before_waiting,
        reraise=True,
    )
    return await retrying(in_turn)
