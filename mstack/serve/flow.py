"""Limiting how many requests run, cancelling one whose caller leaves, and streaming its reply."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Coroutine
from typing import Any, TypeVar

from fastapi import Request
from fastapi.responses import StreamingResponse

from mstack.integrations.dialects import Dialect
from mstack.providers.replies import Json
from mstack.serve.guards import Refusal, refusal_for
from mstack.serve.metrics import Metrics

T = TypeVar("T")

KEEP_ALIVE_S = 2.0


class Flow:
    """The requests in progress, up to a limit, and the server's metrics."""

    def __init__(self, max_in_progress: int) -> None:
        self._max_in_progress, self.running = max_in_progress, set[asyncio.Task[Any]]()
        self.metrics = Metrics(lambda: len(self.running))

    @property
    def is_full(self) -> bool:
        return len(self.running) >= self._max_in_progress

    def begin(self, request: Request, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a request's work as a task, or raise a 429 refusal if too many are in progress.

        The task is cancelled as soon as its caller disconnects.
        """
        if self.is_full:
            work.close()
            raise Refusal(
                429, f"{self._max_in_progress} requests are in progress. Try again shortly.", "overloaded", 1
            )
        task = asyncio.create_task(work)

        async def watch() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            task.cancel()

        watcher = asyncio.create_task(watch())
        self.running.add(task)
        task.add_done_callback(self.running.discard)
        task.add_done_callback(lambda _: watcher.cancel())
        return task

    async def stream(
        self, task: asyncio.Task[None], chunks: asyncio.Queue[Json], dialect: Dialect, headers: dict[str, str]
    ) -> StreamingResponse:
        """Stream what the task puts in `chunks` as server-sent events, with keep-alive comments between.

        An error before the response starts gets its HTTP status, and a later one is sent as an event.
        """

        async def next_chunks() -> list[Json] | None:
            """The next chunks: None if none came in time, and an empty list if there will be no more."""
            if chunks.empty():
                first = asyncio.ensure_future(chunks.get())
                try:
                    await asyncio.wait(
                        [first, task], timeout=KEEP_ALIVE_S, return_when=asyncio.FIRST_COMPLETED
                    )
                    if first.done():
                        return [first.result()]
                finally:
                    first.cancel()
            if chunks.empty() and task.done():
                await outcome(task)
                return []
            return [chunks.get_nowait() for _ in range(chunks.qsize())] or None

        async def body(found: list[Json] | None) -> AsyncIterator[bytes]:
            try:
                while found != []:
                    yield b"".join(map(dialect.wire, found)) if found else b": checking\n\n"
                    found = await next_chunks()
                yield dialect.end_of_stream
            except Exception as error:
                refusal = refusal_for(error)
                self.metrics.refusals.labels(refusal.status).inc()
                yield dialect.wire(refusal.body(dialect, in_stream=True))
            finally:
                task.cancel()

        first = await next_chunks()  # the task knows the provider's headers by then, if it was in time
        headers = headers | {"cache-control": "no-cache", "x-accel-buffering": "no"}
        return StreamingResponse(body(first), headers=headers, media_type="text/event-stream")


async def outcome(task: asyncio.Task[T]) -> T:
    """Wait for a task and return its result, or raise a 499 refusal if it was cancelled."""
    await asyncio.wait([task])
    if task.cancelled():
        raise Refusal(499, "The caller left.")
    return task.result()
