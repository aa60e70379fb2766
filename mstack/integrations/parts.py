"""Carrying a reply from the loop that makes it to the thread or event loop of a wrapped client."""

from __future__ import annotations

import asyncio
import contextvars
import queue
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import suppress
from typing import Any, Self

import httpx2

from mstack.errors import MStackError
from mstack.integrations.dialects import Dialect
from mstack.integrations.outlets import Put
from mstack.providers.replies import Json
from mstack.runtime.threads import start


class Parts(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Starts a request's work, and gives its parts one by one, or as the body of a streamed response.

    The work is cancelled if its reader is interrupted or closes the stream, so that it stops spending.
    """

    def __init__(
        self,
        work: Callable[[Put], Coroutine[Any, Any, None]],
        dialect: Dialect,
        as_sdk_error: Callable[[MStackError], Exception],
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self._dialect, self._as_sdk_error, self._loop = dialect, as_sdk_error, loop
        self._queue: Any = asyncio.Queue() if loop else queue.SimpleQueue()
        self._first: Json | None = None
        context = contextvars.copy_context()  # so that the request's spans have the caller's as their parent

        async def run() -> None:
            await asyncio.create_task(work(self._put), context=context)

        self._work = start(run())
        self._work.add_done_callback(lambda _: self._put(None))

    def _put(self, part: Json | None) -> None:
        if self._loop is None:
            return self._queue.put(part)  # type: ignore[no-any-return]
        with suppress(RuntimeError):  # the caller's loop has ended
            self._loop.call_soon_threadsafe(self._queue.put_nowait, part)

    def next(self) -> Json | None:
        """Wait for the next part. It is None at the end, unless the work failed, which raises its error."""
        try:
            return self._unless_failed(self._queue.get())
        except BaseException:
            self.close()
            raise

    async def anext(self) -> Json | None:
        """Like `next`, on an event loop."""
        try:
            return self._unless_failed(await self._queue.get())
        except BaseException:
            self.close()
            raise

    def _unless_failed(self, part: Json | None) -> Json | None:
        if part is None and not self._work.cancelled() and (error := self._work.exception()):
            raise (self._as_sdk_error(error) if isinstance(error, MStackError) else error) from None
        return part

    def after(self, first: Json | None) -> Self:
        """This stream, which begins with a part that has been taken from it already."""
        self._first = first
        return self

    def __iter__(self) -> Iterator[bytes]:
        part = self._first
        while part is not None:
            yield self._dialect.wire(part)
            part = self.next()
        yield self._dialect.end_of_stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        part = self._first
        while part is not None:
            yield self._dialect.wire(part)
            part = await self.anext()
        yield self._dialect.end_of_stream

    def close(self) -> None:
        self._work.cancel()

    async def aclose(self) -> None:
        self.close()
