"""How a worker calls the driver, and its stand-ins for the driver's log, providers and logger."""

from __future__ import annotations

import asyncio
import itertools
import logging
import pickle
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from mstack.config import Endpoint
from mstack.episode import Message
from mstack.errors import MStackError
from mstack.providers.base import Call, Completion
from mstack.providers.chat import ChatProvider
from mstack.runtime.clock import Clock, excused

# The methods of `Log` that a worker may call. Each takes and returns data, and builds its SQL on the driver.
# A hook that needs another query while it serves a request gets a method in the store, and an entry here.
LOG_METHODS = frozenset(
    {"exists", "ready", "add", "keep", "kept", "questions", "served", "votes"}
    | {
        f"history.{name}"
        for name in ("add", "count", "events", "latest_regime", "news", "outcomes", "traces")
    }
    | {f"registry.{name}" for name in ("active", "approved", "find", "last_decision", "read")}
)


class RemoteCall(NamedTuple):
    """A call that a worker wants the driver to make."""

    number: int  # the reply carries the same one
    method: str  # of `Dispatcher`
    arguments: bytes  # pickled


class Channel:
    """A worker's queue of calls to the driver. Ray cannot call a driver, so the driver polls this."""

    def __init__(self) -> None:
        self._loop, self._numbers = asyncio.get_running_loop(), itertools.count()
        self._calls = asyncio.Queue[RemoteCall]()
        self._waiting: dict[int, Future[Any]] = {}

    def call(self, method: str, *args: object) -> Future[Any]:
        """Queue a call, from any thread, and return the future of its result."""
        number, reply = next(self._numbers), Future[Any]()
        self._waiting[number] = reply
        self._loop.call_soon_threadsafe(
            self._calls.put_nowait, RemoteCall(number, method, pickle.dumps(args))
        )
        return reply

    async def next_calls(self) -> list[RemoteCall]:
        """Wait until a call is queued, and return all that are."""
        return [await self._calls.get(), *(self._calls.get_nowait() for _ in range(self._calls.qsize()))]

    def resolve(self, number: int, data: bytes) -> None:
        """Give a call its pickled result. If that is an MStackError, the caller has it raised."""
        reply, value = self._waiting.pop(number), pickle.loads(data)
        if reply.set_running_or_notify_cancel():
            (reply.set_exception if isinstance(value, MStackError) else reply.set_result)(value)


class RemoteLog:
    """Stands in for the driver's log. It has only the `LOG_METHODS`, and a call blocks until it is made."""

    def __init__(self, channel: Channel, path: str = "") -> None:
        self._channel, self._path = channel, path

    def __getattr__(self, name: str) -> RemoteLog:
        path = "" if name.startswith("_") else f"{self._path}.{name}".lstrip(".")
        if not any(path in (method, method.partition(".")[0]) for method in LOG_METHODS):
            raise AttributeError(f"A Ray worker cannot use the log's '{path or name}'. See LOG_METHODS.")
        return RemoteLog(self._channel, path)

    def __call__(self, *args: object, **options: object) -> Any:
        listed = [list(arg) if isinstance(arg, Iterator) else arg for arg in args]  # generators do not pickle
        return self._channel.call("log", self._path, listed, options).result()


class RemoteProvider:
    """Has the driver call the model, so that the keys stay there and one limit holds for all workers."""

    answer_tokens, verdict_tokens = ChatProvider.answer_tokens, ChatProvider.verdict_tokens

    def __init__(self, channel: Channel, endpoint: Endpoint) -> None:
        self._channel, self._endpoint = channel, endpoint
        self.samples_per_call: int | None = None

    async def count(self, messages: Sequence[Message]) -> int:
        """Return the number of tokens in the messages, as the driver's provider counts them."""
        with excused(time.monotonic):
            return int(await asyncio.wrap_future(self._channel.call("count", self._endpoint, messages)))

    async def complete(self, call: Call, clock: Clock) -> Completion:
        """Return the model's completion, and charge `clock` with the time that the driver counted."""
        # The driver keeps the time meanwhile, as only it can tell a call from the wait for a turn.
        reply = self._channel.call("complete", self._endpoint, call, clock.limit, clock.left())
        with excused(time.monotonic):
            outcome, charged, self.samples_per_call = await asyncio.wrap_future(reply)
        clock.deadline -= charged
        if not isinstance(outcome, Completion):
            raise outcome
        return outcome


class RemoteLoggingHandler(logging.Handler):
    """Sends a worker's warnings and progress messages to the driver's logger."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        """Send one message, without waiting for the driver."""
        self._channel.call("show", record.levelno, record.getMessage())
