"""Taking turns on the model thread, so that a small request never waits for a large one.

A job is ordinary blocking code, run as a greenlet. At each `checkpoint` it may be paused for another job, or
ended. The request that looks smallest goes first. Requests of like size go in the order of their arrival, as
sharing evenly would make all of them late.
"""

from __future__ import annotations

import itertools
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, TypeVar

from greenlet import getcurrent

from mstack.runtime import overload
from mstack.runtime.clock import is_in_setup
from mstack.runtime.jobs import Job, Running

T = TypeVar("T")

_TURN_S = 0.05  # after which the order is looked at again, though no job has come or gone
_LINGER_S = 0.005  # the wait for a small request's next job, before a large one has the thread again
_FIRM_ITEMS, _FIRM_S = 4, 0.5  # of a loop, after which its pace is trusted


class _Queue:
    """The jobs that have not ended, and the thread that runs them."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.jobs: list[Job] = []  # any thread may append, and only the model thread removes
        self.has_changed = threading.Event()
        self.turn_ends = math.inf
        self.worker = ThreadPoolExecutor(1, thread_name_prefix="mstack-models")

    def drain(self) -> None:
        """Give turns until no job is left."""
        ended: Job | None = None
        while self.jobs:
            self.has_changed.clear()
            line = sorted(self.jobs, key=Job.place)
            overload.refuse_the_hopeless(line)
            job = next((one for one in line if one.error), None) or next(_able(line))
            is_lighter = ended and ended.clock and ended.rank() + 1 < job.rank() and not job.error
            ended = None
            if is_lighter and self.has_changed.wait(_LINGER_S):
                continue
            self.turn_ends = time.monotonic() + _TURN_S
            if job.take_turn():
                self.jobs.remove(ended := job)
                job.report()


def _able(line: list[Job]) -> Iterator[Job]:
    """The jobs that can go on. Each request's run in order, and one whose pass another runs must wait."""
    firsts = {job.account: job for job in sorted(line, key=lambda job: -job.number)}
    return (job for job in line if firsts[job.account] is job and not job.is_riding)


_queue = _Queue()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_queue.reset)  # a child inherits no threads


def submit(job: Job) -> Future[Any]:
    """Queue a job for the model thread, and return the future of its result."""
    _queue.jobs.append(job)
    _queue.has_changed.set()
    _queue.worker.submit(_queue.drain)
    return job.outcome


def abandon(job: Job) -> None:
    """End a job at its next checkpoint, as nobody waits for it any more."""
    if not job.outcome.done():
        job.error = CancelledError()
        _queue.has_changed.set()


def waiting() -> list[Job]:
    """The jobs that have not ended, including the one that has the thread."""
    return list(_queue.jobs)


def current_job() -> Job | None:
    """The job that the calling code is part of, or None outside the model thread."""
    return running.job if isinstance(running := getcurrent(), Running) else None


def checkpoint() -> None:
    """Let the model thread serve a job that is more due. It raises if this job is abandoned or refused."""
    if _queue.has_changed.is_set() or time.monotonic() > _queue.turn_ends:
        pause()


def pause() -> None:
    """Give up the turn, and return at the job's next one. Outside a job it does nothing."""
    if not isinstance(running := getcurrent(), Running) or is_in_setup():
        return
    # PyTorch keeps its mode for the thread, and the next job must not inherit this one's.
    mode: Callable[[bool], Any] = getattr(sys.modules.get("torch"), "inference_mode", nullcontext)
    with mode(False):
        running.parent.switch()
    if running.job.error:
        raise running.job.error


def paced(items: Collection[T], are_alike: bool = False) -> Iterator[T]:
    """Yield the items of a long loop, with a checkpoint before each.

    The time that they take foretells the rest, so work that cannot finish within its cap is refused early.
    If the items `are_alike` in cost, one of them is enough to go by.
    """
    if not (job := current_job()):
        yield from items
        return
    key, began = object(), 0.0
    try:
        for timed, item in zip(itertools.count(-1), items):  # the first is not timed, as it may fill caches
            began = began if timed > 0 else job.seconds()
            if timed > 0 and not job.riders:
                spent = job.seconds() - began
                is_firm = (are_alike or timed >= _FIRM_ITEMS) and spent >= _FIRM_S
                job.expect(key, spent / timed * (len(items) - 1 - timed), is_firm)
            checkpoint()
            yield item
    finally:
        job.forget(key)
