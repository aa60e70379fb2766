"""Doing the blocking work of concurrent requests in groups, so that they share reads and commits of the log.

A job that is alone starts at once. Those that come while a group runs form the next one. Opening the log and
committing cost several times what a row does, so a busy server gains most from large groups.
"""

from __future__ import annotations

import asyncio
import contextvars
import functools
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_ROUNDS = 4  # of the loop, that a group waits for each other member that the last one had
_MOST_ROUNDS = 40
_LONGEST_WAIT_S = 0.5

_reads = contextvars.ContextVar[dict[Hashable, Any] | None]("reads", default=None)


class Groups(Generic[T]):
    """Calls `run` in a thread on the items that wait. It returns a result or an exception for each."""

    def __init__(self, run: Callable[[list[T]], Sequence[Any]]) -> None:
        self._run = run
        self._waiting: dict[Hashable, list[tuple[T, asyncio.Future[Any]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._last_size = 1

    async def join(self, item: T, line: Hashable = None) -> Any:
        """Return the item's result, or raise its exception. Groups in different lines run side by side.

        The work is done even if the caller is cancelled.
        """
        loop = asyncio.get_running_loop()
        if (key := (loop, line)) not in self._waiting:  # a forked child has another loop
            self._waiting[key] = []
            self._tasks.add(task := loop.create_task(self._drain(key), context=contextvars.Context()))
            task.add_done_callback(self._tasks.discard)
        self._waiting[key].append((item, outcome := loop.create_future()))
        return await outcome

    async def _drain(self, key: Hashable) -> None:
        while self._waiting[key]:
            await self._let_others_join()
            group, self._waiting[key] = self._waiting[key], []
            self._last_size = len(group)
            try:
                found = await asyncio.to_thread(self._run, [item for item, _ in group])
            except BaseException as error:
                found = [error] * len(group)
            for (_, outcome), result in zip(group, found, strict=True):
                if not outcome.done():
                    (outcome.set_exception if isinstance(result, BaseException) else outcome.set_result)(
                        result
                    )
        del self._waiting[key]

    async def _let_others_join(self) -> None:
        """After a large group, give the loop some rounds. They take microseconds unless it has other work."""
        until = time.monotonic() + _LONGEST_WAIT_S
        for _ in range(min(_ROUNDS * (self._last_size - 1), _MOST_ROUNDS)):
            if time.monotonic() < until:
                await asyncio.sleep(0)


def outcome_of(job: Callable[[], T]) -> T | Exception:
    """Return what a job returns or raises."""
    try:
        return job()
    except Exception as error:
        return error


def sharing_reads(jobs: list[Callable[[], Any]]) -> list[Any]:
    """Return the outcome of each job. A function that is marked `shared` is called once for all of them.

    No job sees a state from before it was queued, as all were queued before the first read.
    """
    token = _reads.set({})
    try:
        return list(map(outcome_of, jobs))
    finally:
        _reads.reset(token)


def shared(read: F) -> F:
    """Mark a read whose result or error the jobs of one `sharing_reads` may share."""

    @functools.wraps(read)
    def once(*args: Hashable) -> Any:
        if (known := _reads.get()) is None:
            return read(*args)
        if (key := (read, *args)) not in known:
            known[key] = outcome_of(functools.partial(read, *args))
        if isinstance(known[key], Exception):
            raise known[key]
        return known[key]

    return cast(F, once)
