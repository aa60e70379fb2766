"""When to try a failed call to a provider again."""

from __future__ import annotations

import email.utils
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TypeVar

import tenacity

from mstack.providers.gate import Gate, Transient
from mstack.runtime.clock import Clock

T = TypeVar("T")

BACKOFF_S = 0.5  # the first wait; each further one doubles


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
        async with gate.admit(clock):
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
