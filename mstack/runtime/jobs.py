"""A piece of work for the model thread: what it has had, what it still needs, and so its place in line."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from greenlet import greenlet

from mstack.runtime.clock import Clock, setup_seconds

_SMALLEST_S = 0.05  # all requests up to this size have the first rank
# Time in passes that were foreseen counts for this much. So a request of a few passes keeps its place.
_FORESEEN = 1 / 8

_numbers = itertools.count()


class Account:
    """What all the jobs of one request have had of the model thread."""

    def __init__(self) -> None:
        self.number = next(_numbers)
        self.weight = 0.0  # in seconds
        self.has_begun = False  # whether a model has run for it


class _Forecast(NamedTuple):
    ends: float  # the job's seconds once that work is done
    is_firm: bool  # whether it comes from the pace of that very work


class Job:
    """Blocking work that runs in turns. With a `clock`, somebody waits for it under a time cap.

    Batch work goes after all other work, and in order, so that its results never depend on other jobs.
    """

    def __init__(
        self, work: Callable[[], Any], account: Account, clock: Clock | None = None, is_batch: bool = False
    ) -> None:
        self.account, self.clock, self.is_batch = account, clock, is_batch
        self.number, self.outcome = next(_numbers), Future[Any]()
        self.error: BaseException | None = None  # which ends it at its next checkpoint
        self.served = 0.0  # seconds, without set-up
        self.queued_at: float | None = _time_without_setup()  # None once it has had a turn
        self.may_share = False  # whether its inputs may go through a model with other jobs'
        self.ask: Any = None  # the pass that it waits to start
        self.is_in_a_pass = self.is_riding = False
        self.riders: list[Job] = []  # the jobs whose inputs are in its pass
        self._work, self._forecasts, self._since = work, dict[object, _Forecast](), 0.0
        self._running: Running | None = None
        self._has_the_thread = False

    def expect(self, key: object, seconds: float, is_firm: bool = False) -> None:
        """Note that some work of the job, known by `key`, will take this much longer."""
        self._forecasts[key] = _Forecast(self.served + seconds, is_firm)

    def forget(self, key: object) -> None:
        self._forecasts.pop(key, None)

    def remaining(self, only_firm: bool = False) -> float:
        """The seconds that the job is known still to need."""
        ends = [one.ends for one in list(self._forecasts.values()) if one.is_firm or not only_firm]
        return max([self.served, *ends]) - self.served

    def rank(self) -> float:
        """How large its request looks. Each rank is twice the size of the one before."""
        size = max(self.account.weight, self.remaining(), _SMALLEST_S)
        return math.inf if self.is_batch else math.ceil(math.log2(size / _SMALLEST_S))

    def place(self) -> tuple[float, bool, int]:
        """What the line is sorted by. A new pass waits for the rest of its rank, which may then join it."""
        if self.is_batch:
            return self.rank(), False, self.number
        return self.rank(), self.ask is not None, self.account.number

    def waited(self) -> float:
        """How long it has gone without a first turn, or 0 once it has had one."""
        since = self.queued_at
        return 0.0 if since is None else _time_without_setup() - since

    def served_so_far(self) -> float:
        """`served`, with the turn in progress, which may be long. Any thread may ask."""
        return self.served + (_time_without_setup() - self._since if self._has_the_thread else 0.0)

    def seconds(self) -> float:
        """Charge the time of its turn so far, and return `served`. Only the job in its turn may be asked."""
        now, party = _time_without_setup(), [self, *self.riders]
        each, self._since = (now - self._since) / len(party), now
        for job in party:
            job.served += each
            job.account.weight += each * (_FORESEEN if self.is_in_a_pass else 1)
        return self.served

    def take_turn(self) -> bool:
        """Run the job until it pauses, and return whether it has ended."""
        if self._running is None:
            if self.error or not self.outcome.set_running_or_notify_cancel():
                return True
            self._running, self.queued_at = Running(self), None
        self._since = _time_without_setup()
        self._has_the_thread = True
        self._running.switch(self._work)
        self._has_the_thread = False
        self.seconds()
        return bool(self._running.dead)

    def report(self) -> None:
        """Hand over the result of a job that has ended."""
        running, self._running = self._running, None
        if running is None:
            self.outcome.cancel()
        elif running.error:
            self.outcome.set_exception(running.error)
        else:
            self.outcome.set_result(running.result)


class Running(greenlet):  # type: ignore[misc]
    """A job's greenlet."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job, self.result = job, None
        self.error: BaseException | None = None

    def run(self, work: Callable[[], Any]) -> None:
        try:
            self.result = work()
        except BaseException as error:
            self.error = error


def _time_without_setup() -> float:
    return time.monotonic() - setup_seconds()
