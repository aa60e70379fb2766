"""Making calls through an OpenAI or Anthropic client, sync or async, from the loop that runs requests."""

from __future__ import annotations

import asyncio
import functools
import os
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any

from mstack.errors import ProviderError
from mstack.providers.replies import HEADERS, Json, from_body

UNLIMITED = 1000  # calls at once; the client has limits of its own

# By process, as a forked child inherits no threads.
_threads = functools.cache(lambda pid: ThreadPoolExecutor(UNLIMITED, "mstack-client"))


class Connection:
    """Sends requests with a client's keys, headers and retries. It fails with the OpenAI SDK's errors.

    `post` is the client's own method, and `options` are the SDK's options for each call. An async client
    needs `loop`, the event loop that owns its connections.
    """

    def __init__(
        self,
        sdk: ModuleType,
        client: Any,
        post: Callable[..., Any],
        options: Json,
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self._sdk, self._client, self._loop, self._options = sdk, client, loop, options
        self._post = functools.partial(post, options=options)
        self.failure: Exception | None = None  # the SDK's last, as it raised it

    @property
    def key(self) -> str | None:
        key = self._client.api_key or getattr(self._client, "auth_token", None)
        return key if isinstance(key, str) else None

    async def post(self, body: Json) -> Json:
        """Send a request, and return its reply with the headers."""
        import httpx2

        response = await self._run(functools.partial(self._post, cast_to=httpx2.Response, body=body))
        return from_body(response.text) | {HEADERS: dict(response.headers)}

    async def get(self, path: str, **query: object) -> Json:
        """Fetch a stored object."""
        options = self._options | {"params": {**self._options.get("params", {}), **query}}
        return dict(
            await self._run(functools.partial(self._client.get, path, cast_to=object, options=options))
        )

    async def stream(self, body: Json) -> AsyncGenerator[Json]:
        """Send a request, and yield the events of its stream. The first has the headers."""
        events, is_unwanted = asyncio.Queue[Json | None](), threading.Event()
        here = asyncio.get_running_loop()
        kind = self._sdk.AsyncStream if self._loop else self._sdk.Stream
        begin = functools.partial(self._post, cast_to=object, body=body, stream=True, stream_cls=kind[object])

        def put(event: Json) -> None:
            here.call_soon_threadsafe(events.put_nowait, event)

        def read() -> None:
            with begin() as stream:
                put(dict(stream.response.headers))
                for event in stream:
                    if is_unwanted.is_set():
                        return
                    put(event)

        async def read_async() -> None:
            async with await begin() as stream:
                put(dict(stream.response.headers))
                async for event in stream:
                    put(event)

        reading = asyncio.ensure_future(self._run(read_async if self._loop else read))
        reading.add_done_callback(lambda _: events.put_nowait(None))
        try:
            if (headers := await events.get()) is not None:
                first = {HEADERS: headers}
                while (event := await events.get()) is not None:
                    yield event | first
                    first = {}
            await reading
        finally:
            is_unwanted.set()
            reading.cancel()

    async def _run(self, call: Callable[[], Any]) -> Any:
        try:
            if self._loop is None:
                return await asyncio.wrap_future(_threads(os.getpid()).submit(call))
            return await _on_loop(self._loop, call)
        except self._sdk.APIError as error:
            self.failure = error
            raise _as_openais(error) from None


def _as_openais(error: Any) -> Exception:
    """Anthropic's error as OpenAI's, which is the kind that the providers sort."""
    import openai

    if isinstance(error, openai.OpenAIError):
        return error
    if not hasattr(error, "response"):
        return openai.APIConnectionError(message=error.message, request=error.request)
    body = error.body.get("error") if isinstance(error.body, dict) else error.body
    return openai.APIStatusError(error.message, response=error.response, body=body)


async def _on_loop(loop: asyncio.AbstractEventLoop, call: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
    """Run a call on the caller's event loop.

    A shadow decision may outlive that loop, and then this raises ProviderError.
    """
    ended = ProviderError("The caller's event loop has ended.")
    if loop.is_closed():
        raise ended
    sent = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call(), loop))
    try:
        while not (await asyncio.wait([sent], timeout=0.5))[0] and not loop.is_closed():
            pass
        if sent.cancelled() or not sent.done():
            raise ended
        return sent.result()
    finally:
        sent.cancel()
