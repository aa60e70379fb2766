"""A worker's line to the driver, and its stand-ins for the driver's log and providers."""

from __future__ import annotations

import asyncio
import itertools
import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from sqlalchemy.ext import serializer

from mstack.config import Endpoint
from mstack.episode import Message
from mstack.errors import MStackError
from mstack.providers.base import Call, Completion
from mstack.providers.chat import ChatProvider
from mstack.runtime.clock import Clock, excused
from mstack.store.tables import schema

Ask = tuple[int, str, bytes]  # a number, the method of `Desk` that answers it, and its arguments


def pack(value: object) -> bytes:
    """A pickle in which a query names its tables, so that it can run at the other end."""
    return bytes(serializer.dumps(value))  # type: ignore[no-untyped-call]


def unpack(data: bytes) -> Any:
    return serializer.loads(data, schema)  # type: ignore[no-untyped-call]


class Line:
    """Ray cannot call a driver, so the driver keeps asking what the worker wants."""

    def __init__(self) -> None:
        self._loop, self._numbers = asyncio.get_running_loop(), itertools.count()
        self._asks = asyncio.Queue[Ask]()
        self._waiting: dict[int, Future[Any]] = {}

    def ask(self, what: str, *args: object) -> Future[Any]:
        """From any thread."""
        number, answer = next(self._numbers), Future[Any]()
        self._waiting[number] = answer
        self._loop.call_soon_threadsafe(self._asks.put_nowait, (number, what, pack(args)))
        return answer

    async def asks(self) -> list[Ask]:
        return [await self._asks.get(), *(self._asks.get_nowait() for _ in range(self._asks.qsize()))]

    def answer(self, number: int, data: bytes) -> None:
        answer, value = self._waiting.pop(number), unpack(data)
        if answer.set_running_or_notify_cancel():
            (answer.set_exception if isinstance(value, MStackError) else answer.set_result)(value)


class DriversLog:
    """Any call on it, such as `log.add(...)` or `log.key.public.signed(...)`, is made on the driver's."""

    def __init__(self, line: Line, path: str = "") -> None:
        self._line, self._path = line, path

    def __getattr__(self, name: str) -> DriversLog:
        if name.startswith("_"):
            raise AttributeError(name)
        return DriversLog(self._line, f"{self._path}.{name}".lstrip("."))

    def __call__(self, *args: object, **options: object) -> Any:
        listed = [
            list(arg) if isinstance(arg, Iterator) else arg for arg in args
        ]  # a generator has no pickle
        return self._line.ask("log", self._path, listed, options).result()


class DriversProvider:
    """The driver makes the calls, so the keys stay there, and one limit on calls holds for all workers."""

    answer_tokens, verdict_tokens = ChatProvider.answer_tokens, ChatProvider.verdict_tokens

    def __init__(self, line: Line, endpoint: Endpoint) -> None:
        self._line, self._endpoint = line, endpoint
        self.samples_per_call: int | None = None

    async def count(self, messages: Sequence[Message]) -> int:
        with excused(time.monotonic):
            return int(await asyncio.wrap_future(self._line.ask("count", self._endpoint, messages)))

    async def complete(self, call: Call, clock: Clock) -> Completion:
        # The driver keeps the time meanwhile, as only it can tell a call from the wait for a turn.
        asked = self._line.ask("complete", self._endpoint, call, clock.limit, clock.left())
        with excused(time.monotonic):
            done, charged, self.samples_per_call = await asyncio.wrap_future(asked)
        clock.deadline -= charged
        if not isinstance(done, Completion):
            raise done
        return done


class DriversLogger(logging.Handler):
    def __init__(self, line: Line) -> None:
        super().__init__()
        self._line = line

    def emit(self, record: logging.LogRecord) -> None:
        self._line.ask("tell", record.levelno, record.getMessage())
