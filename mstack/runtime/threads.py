"""One event loop for all requests, and one thread for all model work.

Every entry point hands its coroutine to the same background loop. So the sync calls work inside a
running loop, connections outlive the caller's loop, and a provider's limits hold across threads.
Models run one at a time because each already uses every core, and tokenizers are not thread-safe.
"""

from __future__ import annotations

import asyncio
import contextvars
import os
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, TypeVar

from mstack.runtime.clock import excused, is_batch_work, setup, setup_seconds

T = TypeVar("T")


class _Threads:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.loop: asyncio.AbstractEventLoop | None = None
        self.worker = ThreadPoolExecutor(1, thread_name_prefix="mstack-models")
        self.last: Future[Any] | None = None  # jobs run in order, so the thread is idle once this is done

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self.lock:
            if self.loop is None:
                self.loop = asyncio.new_event_loop()
                threading.Thread(target=self.loop.run_forever, name="mstack-loop", daemon=True).start()
        return asyncio.run_coroutine_threadsafe(work, self.loop)


_threads = _Threads()
_job = threading.local()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.reset)  # a child inherits no threads


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the shared loop and block until it ends."""
    future = _threads.submit(work)
    try:
        return future.result()
    finally:
        future.cancel()  # an interrupted caller stops spending


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start a coroutine on the shared loop, apart from the caller and off its clock, and return at once."""
    return contextvars.Context().run(_threads.submit, work)


async def hand_over(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the shared loop, from any loop. Cancelling passes through."""
    return await asyncio.wrap_future(_threads.submit(work))


async def compute(function: Callable[..., T], *args: Any) -> T:
    """Run blocking work on the model thread. Once cancelled, it ends at its next `checkpoint`."""
    cancelled, spares_queue = threading.Event(), is_batch_work.get()
    begun: tuple[float, float] | None = None  # the time, and the set-up so far, when its turn came

    def job() -> T:
        nonlocal begun
        begun = time.monotonic(), setup_seconds()
        give_up_when(cancelled.is_set)
        return function(*args)

    def free_seconds() -> float:
        """A running total of the time not to charge: set-up, and for batch work the queue too."""
        if not spares_queue:
            return setup_seconds()
        return begun[0] + setup_seconds() - begun[1] if begun else time.monotonic()

    try:
        with excused(free_seconds):
            return await asyncio.wrap_future(enqueue(job))
    finally:
        cancelled.set()


def enqueue(job: Callable[[], T]) -> Future[T]:
    """Queue a job for the model thread, which runs its jobs in order."""
    _threads.last = queued = _threads.worker.submit(job)
    return queued


def on_model_thread(function: Callable[..., T], *args: Any) -> T:
    """From another thread, run a short step of one-off work on the model thread, and wait for it.

    Requests that queue behind it are not charged for that.
    """

    def job() -> T:
        give_up_when(lambda: False)
        with setup():
            return function(*args)

    return enqueue(job).result()


def in_own_thread(function: Callable[..., T], *args: Any) -> Future[T]:
    """Start blocking work that may take long or never end. It holds up no pool, and not the exit.

    Cancelling the future does not stop it, so that several callers can wait for one piece of work.
    """
    outcome = Future[T]()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(function(*args))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="mstack-work", daemon=True).start()
    return outcome


def in_spare_time(function: Callable[..., object], *args: Any) -> None:
    """Run work that only fills a cache, if the model thread is idle.

    An error is ignored, as whoever needs the result meets it again.
    """

    def job() -> None:
        give_up_when(lambda: False)
        function(*args)

    if _threads.last is None or _threads.last.done():
        enqueue(job)


def give_up_when(is_abandoned: Callable[[], bool]) -> None:
    """Set the test by which `checkpoint` ends the work on this thread."""
    _job.is_abandoned = is_abandoned


def checkpoint() -> None:
    """End the current `compute` job if nobody waits for it any more."""
    if hasattr(_job, "is_abandoned") and _job.is_abandoned():
        raise CancelledError
