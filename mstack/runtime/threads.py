"""One event loop for all requests, and one thread for all model work.

Every entry point hands its coroutine to the same background loop. So the sync calls work inside a
running loop, connections outlive the caller's loop, and a provider's limits hold across threads.
Models run one at a time because each already uses every core, and tokenizers are not thread-safe.
Their jobs take turns, as turns.py describes.
"""

from __future__ import annotations

import asyncio
import contextvars
import functools
import os
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from mstack.errors import MStackError
from mstack.runtime import overload, turns
from mstack.runtime.clock import Clock, current_clock, excused, is_batch_work, setup, setup_seconds
from mstack.runtime.jobs import Account, Job

T = TypeVar("T")

_LOOP_THREAD = "mstack-loop"


class _Threads:
    def __init__(self) -> None:
        self.new_loop: Callable[[], asyncio.AbstractEventLoop] = asyncio.new_event_loop
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.loop: asyncio.AbstractEventLoop | None = None

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self.lock:
            if self.loop is None:
                self.loop = self.new_loop()
                threading.Thread(
                    target=_keep_running, args=[self.loop], name=_LOOP_THREAD, daemon=True
                ).start()
        return asyncio.run_coroutine_threadsafe(work, self.loop)


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    """Run the loop for good. It stops if a task of a user's own code exits, and all requests would hang."""
    while True:
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


_threads = _Threads()
_own = threading.local()
_accounts = WeakKeyDictionary[Clock, Account]()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.reset)  # a child inherits no threads


def make_loop_with(factory: Callable[[], asyncio.AbstractEventLoop]) -> None:
    """Choose the kind of the shared loop. It has no effect once that loop is running."""
    _threads.new_loop = factory


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the shared loop and block until it ends."""
    if threading.current_thread().name == _LOOP_THREAD:
        work.close()
        raise MStackError(
            "A blocking M-Stack call was made from an async plug-in, which would stop every request. "
            "Await its async form, such as acheck."
        )
    future = _threads.submit(work)
    try:
        return future.result()
    finally:
        future.cancel()  # an interrupted caller stops spending


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start a coroutine on the shared loop, apart from the caller and off its clock, and return at once."""
    return contextvars.Context().run(_threads.submit, work)


async def hand_over(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the shared loop, from any loop. Cancelling passes through, but only once."""
    return await asyncio.wrap_future(_threads.submit(work))


async def compute(function: Callable[..., T], *args: Any, may_share: bool = False) -> T:
    """Run blocking work on the model thread, in turns with other requests' work.

    Once cancelled, it ends at its next `checkpoint`. There too it raises Overloaded, if it cannot finish
    within the request's cap. With `may_share`, its passes through a model may hold other jobs' inputs.
    """
    job = Job(functools.partial(function, *args), _account(), current_clock(), is_batch_work.get())
    # A recording's timing and last digits must not depend on other jobs.
    job.may_share = may_share and not job.is_batch
    queued = time.monotonic() - setup_seconds()
    try:
        with excused((lambda: time.monotonic() - job.served_so_far()) if job.is_batch else setup_seconds):
            found: T = await asyncio.wrap_future(turns.submit(job))
            return found
    except asyncio.CancelledError:
        overload.note_a_lost_wait(job, time.monotonic() - setup_seconds() - queued)
        raise
    finally:
        turns.abandon(job)


def _account() -> Account:
    """The current request's account, so that its jobs count as one. Outside a request it is a new one."""
    return _accounts.setdefault(clock, Account()) if (clock := current_clock()) else Account()


def enqueue(work: Callable[[], T]) -> Future[T]:
    """Queue work that belongs to no request for the model thread."""
    return turns.submit(Job(work, Account()))


def on_model_thread(function: Callable[..., T], *args: Any) -> T:
    """From another thread, run a short step of one-off work on the model thread, and wait for it.

    Requests that queue behind it are not charged for that. A thread's steps take their turns as one request.
    """
    account = vars(_own).setdefault("account", Account())

    def step() -> T:
        began = time.monotonic()
        with setup():
            found = function(*args)
        account.weight += time.monotonic() - began
        return found

    found: T = turns.submit(Job(step, account)).result()
    return found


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

    An error is ignored, as whoever needs the result meets it again. The request's later jobs come after it.
    """
    if not turns.waiting():
        turns.submit(Job(functools.partial(function, *args), _account(), is_batch=is_batch_work.get()))


def give_up_when(is_abandoned: Callable[[], bool]) -> None:
    """Set a test by which `checkpoint` ends the work on this thread, which is not the model thread."""
    _own.is_abandoned = is_abandoned


def checkpoint() -> None:
    """Let other requests take a turn, and end the current work if nobody waits for it any more."""
    if hasattr(_own, "is_abandoned") and _own.is_abandoned():
        raise CancelledError
    turns.checkpoint()
