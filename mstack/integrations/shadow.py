"""Shadow mode: the caller has the model's own reply already, and the decision on it follows."""

from __future__ import annotations

import asyncio
import concurrent.futures
import logging
import threading
from collections.abc import Awaitable, Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

from mstack.config import Endpoint
from mstack.episode import Message
from mstack.errors import MStackError
from mstack.integrations.chat import Chat
from mstack.learn.engine import LearningEngine
from mstack.loop.engine import Caller
from mstack.providers.base import Call, Completion, Provider, estimate_tokens
from mstack.providers.replies import Json, sample_of, usage_of
from mstack.result import Result
from mstack.runtime.clock import Clock
from mstack.runtime.threads import start

logger = logging.getLogger("mstack")

MOST_PENDING = 1000
_AT_EXIT_S = 120

_decisions: dict[str, Future[Result]] = {}  # those in progress, by request id


@dataclass
class Pending:
    """Stands for a shadow decision that is still being made. Call `result`, or await it."""

    id: str
    action: str = "pending"

    def __post_init__(self) -> None:
        # Not a field, so that a completion that holds this can still be dumped as JSON.
        self._future = Future[Result]()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.to_dict(),)  # a future can be neither copied nor pickled

    def result(self, timeout: float | None = None) -> Result:
        """Wait for the decision, and return its result.

        Raise MStackError if it could not be made, and TimeoutError after `timeout` seconds.
        """
        return self._future.result(timeout)

    def __await__(self) -> Generator[Any, None, Result]:
        return asyncio.shield(asyncio.wrap_future(self._future)).__await__()

    def when_made(self, call: Callable[[Result], None]) -> None:
        """Call `call` with the result once there is one. It is not called if the decision fails."""
        self._future.add_done_callback(lambda made: None if made.exception() else call(made.result()))

    def to_dict(self) -> Json:
        """Return the request's id, with the action `pending`."""
        return {"id": self.id, "action": self.action}

    def drop(self, why: object) -> None:
        """Give the decision up with a warning. The failure never reaches the caller's reply."""
        if not self._future.done():
            logger.warning("Request %s has no shadow decision: %s", self.id, why)
            self._future.set_exception(why if isinstance(why, MStackError) else MStackError(str(why)))

    def follow(
        self, engine: LearningEngine, chat: Callable[[], Chat], caller: Caller, reply: Callable[[], Json]
    ) -> None:
        """Decide in the background, with the first choice of `reply()` as the first sample."""

        async def decided() -> Result:
            asked = await asyncio.to_thread(chat)
            providers = _primed(caller.provider or engine.provider, asked, reply())
            found, _ = await engine.decide(
                asked.request, asked.name, asked.route, replace(caller, provider=providers, has_reply=True)
            )
            return found

        self.make(decided)

    def make(self, decided: Callable[[], Awaitable[Result]]) -> None:
        """Run `decided` in the background, or drop it if `MOST_PENDING` decisions are in progress."""
        if len(_decisions) >= MOST_PENDING:
            return self.drop(f"{MOST_PENDING} others are waiting for theirs.")

        async def decide() -> None:
            try:
                self._future.set_result(await decided())
            except Exception as error:
                self.drop(error)
            finally:
                del _decisions[self.id]

        _decisions[self.id] = self._future
        start(decide())


def waiting() -> int:
    """Return the number of shadow decisions in progress."""
    return len(_decisions)


def finish(timeout: float | None = None) -> None:
    """Wait for the shadow decisions in progress, for at most `timeout` seconds."""
    concurrent.futures.wait(list(_decisions.values()), timeout)


# Python has no public hook that runs in time: `atexit` runs after the thread pools that a decision needs have
# closed. A test of a program that ends at once fails if this private one changes.
threading._register_atexit(finish, _AT_EXIT_S)  # type: ignore[attr-defined]


class _Primed:
    """A provider whose first sample is the reply that the caller got."""

    def __init__(self, real: Provider, first: list[Completion]) -> None:
        self._real, self._first = real, first
        self.answer_tokens, self.verdict_tokens = real.answer_tokens, real.verdict_tokens
        self.samples_per_call = real.samples_per_call

    async def count(self, messages: Sequence[Message]) -> int:
        return await self._real.count(messages)

    async def complete(self, call: Call, clock: Clock) -> Completion:
        return self._first.pop() if self._first else await self._real.complete(call, clock)


def _primed(
    provider: Callable[[Endpoint], Provider], chat: Chat, reply: Json
) -> Callable[[Endpoint], Provider]:
    sample = sample_of(reply["choices"][0], may_call=True)
    usage = usage_of(reply) or (estimate_tokens(str(chat.request.messages)), estimate_tokens(sample.text))
    first = [Completion([sample], *usage)]
    return lambda endpoint: _Primed(provider(endpoint), first)
