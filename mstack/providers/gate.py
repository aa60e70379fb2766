"""Limiting how many calls a model gets at once, and refusing those that would wait too long for a turn."""

from __future__ import annotations

import asyncio
import heapq
import itertools
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from weakref import WeakSet

from mstack.config import Endpoint
from mstack.errors import Overloaded
from mstack.runtime.clock import Clock, excused, is_batch_work

_LIMIT_WINDOW_S = 70  # rate limits are counted by the minute
_HEAD_START_S = 0.02  # lets the calls that were refused rejoin the queue before it moves
_DECAY = 0.98  # the usual time of a request is a mean over about the last 50
# Under lasting overload each request would reach the front just too late, and none would finish. So one that
# has less than this many times the usual time left gives way to a request that has more.
_ROOM = 3

_with_a_line: set[Gate] = set()


class Transient(Exception):
    """A failure that may pass. `status` is the HTTP status, and `wait` the seconds that it asked for."""

    def __init__(self, message: str, wait: float | None = None, busy: bool = False, status: int = 0) -> None:
        super().__init__(message)
        self.wait, self.busy, self.status = wait, busy, status  # `busy` marks a request to slow down


class Gate:
    """Admits a model's calls, first those of the request with the earliest deadline.

    The limit on calls at once falls by one with a busy reply, and rises a little with a success. Halving
    would let a few stray refusals in a hundred hold a large limit down at two or three.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self._limit, self._running = endpoint, float(endpoint.concurrency), 0
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []  # a heap
        self._arrivals = itertools.count()
        self._held_until = self._last_success = -math.inf
        self._timer: asyncio.TimerHandle | None = None
        self._line = Counter[Clock]()  # the requests that wait for their first turn
        self._begun = WeakSet[Clock]()  # those that have had it
        self._seconds = self._requests = 0.0  # decaying sums

    @asynccontextmanager
    async def admit(self, clock: Clock | None = None) -> AsyncIterator[None]:
        """Wait for a turn, and hold it during the block. A call that has no clock goes first.

        It raises Overloaded if a request's first turn would come too late. Batch work is never refused, and
        is not charged for the wait.
        """
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (clock.deadline if clock else -math.inf, next(self._arrivals), turn))
        self._advance()
        live = None if is_batch_work.get() else clock
        try:
            with excused(lambda: time.monotonic() * is_batch_work.get()):
                if live and not (turn.done() or live in self._begun):
                    await self._wait_in_line(turn, live)
                await turn
            with self._timed(live) if live else nullcontext():
                yield
            self._limit = min(self.endpoint.concurrency, self._limit + 0.1)
            self._last_success = time.monotonic()
        except Transient as failure:
            if failure.busy and time.monotonic() >= self._held_until:  # one burst of refusals counts once
                self._limit = max(1.0, self._limit - 1)
            raise
        finally:
            turn.cancel()  # if it has not come
            self._running -= not turn.cancelled()
            asyncio.get_running_loop().call_soon(self._advance)  # after the caller's chance to `hold`

    async def _wait_in_line(self, turn: asyncio.Future[None], clock: Clock) -> None:
        """Wait for a request's first turn, or raise Overloaded as soon as that is known to come too late."""
        if self.backlog() > clock.left():  # and only then is it worth counting who is ahead
            ahead = sum(other.deadline <= clock.deadline for other in self._line)
            if self._time_for(ahead) > clock.left():
                raise self.refusal(clock.limit)
        with self._in_line(clock):
            await turn
        usual, left = self._usual_seconds(), clock.left()
        is_late = clock not in self._begun and left < min(_ROOM * usual, clock.limit / 2)
        if is_late and any(other.left() > left + usual for other in reversed(self._line)):
            raise self.refusal(clock.limit)

    @contextmanager
    def _in_line(self, clock: Clock) -> Iterator[None]:
        self._line[clock] += 1
        _with_a_line.add(self)
        try:
            yield
        finally:
            self._line[clock] -= 1
            if not self._line[clock]:
                del self._line[clock]
            if not self._line:
                _with_a_line.discard(self)

    @contextmanager
    def _timed(self, clock: Clock) -> Iterator[None]:
        """Count a call that succeeds towards the usual time of a request."""
        began, is_first = time.monotonic(), clock not in self._begun
        self._begun.add(clock)
        yield
        if is_first:
            self._seconds, self._requests = _DECAY * self._seconds, _DECAY * self._requests + 1
        self._seconds += time.monotonic() - began

    def _usual_seconds(self) -> float:
        """How long all the calls of one request hold turns, or 0 until that is known."""
        return self._seconds / self._requests if self._requests else 0.0

    def _time_for(self, requests: int) -> float:
        return requests * self._usual_seconds() / int(self._limit)

    def backlog(self) -> float:
        """About how many seconds a new request would wait for its first turn."""
        return self._time_for(len(self._line))

    def refusal(self, cap: float) -> Overloaded:
        """The error for a request that the line leaves too little of its time cap."""
        seconds, limit = self.backlog(), int(self._limit)
        is_ours = limit == self.endpoint.concurrency
        return Overloaded(
            f"The calls to {self.endpoint.model} are {seconds:.1f} s behind, and the time cap is {cap:g} s. "
            f"Try again shortly. It gets {limit} at once"
            + (": raise its concurrency, if its server can take more." if is_ours else ", as it is busy."),
            max(math.ceil(seconds), 1),
        )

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


def lateness(models: list[Endpoint], cap: float) -> Overloaded | None:
    """An error if a new request would spend over half of its time cap in line for one of these models."""
    places = {(one.model, one.base_url) for one in models}
    for gate in list(_with_a_line):  # a copy, as another thread changes it
        if (gate.endpoint.model, gate.endpoint.base_url) in places and gate.backlog() > cap / 2:
            return gate.refusal(cap)
    return None
