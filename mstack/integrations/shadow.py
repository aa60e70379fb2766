"""Decisions that follow their reply, as in shadow mode: the caller has the model's own words already."""

from __future__ import annotations

import asyncio
import concurrent.futures
import logging
import threading
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from mstack.config import Route
from mstack.control.policy import ThresholdPolicy
from mstack.episode import Sample
from mstack.errors import MStackError
from mstack.loop import ending
from mstack.loop.engine import Caller
from mstack.loop.settings import RequestSettings
from mstack.providers.replies import Json
from mstack.request import Request
from mstack.result import Result, Usage
from mstack.runtime.threads import start

logger = logging.getLogger("mstack")

MOST_PENDING = 1000
_AT_EXIT_S = 120

_decisions: dict[str, Future[None]] = {}  # those in progress, by request id
_may_leave = threading.Event()


@dataclass
class Pending:
    """Stands for a decision that is still being made. Call `result`, or await it."""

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
            logger.warning("Request %s has no decision: %s", self.id, why)
            self._future.set_exception(why if isinstance(why, MStackError) else MStackError(str(why)))

    def resolve(self, result: Result) -> None:
        """Give it the result of a decision that was made elsewhere."""
        self._future.set_result(result)

    def cancel(self, why: str) -> None:
        """Say that no decision will be made, unless one is in progress. The caller learns why in any case."""
        if self.id not in _decisions and not self._future.done():
            self._future.set_exception(MStackError(why))

    def make(
        self, decided: Callable[[], Awaitable[Result]], then: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """Run `decided` in the background, or drop it if `MOST_PENDING` decisions are in progress.

        `then` is run afterwards in either case.
        """
        is_too_many = len(_decisions) >= MOST_PENDING
        if is_too_many:
            self.drop(f"{MOST_PENDING} others are waiting for theirs.")

        async def decide() -> None:
            try:
                if not is_too_many:
                    self._future.set_result(await decided())
            except (Exception, asyncio.CancelledError) as error:
                self.drop(error)
            finally:
                if then:
                    await then()
                _decisions.pop(self.id).set_result(None)

        _decisions[self.id] = Future()
        start(decide())


def waiting() -> int:
    """Return the number of shadow decisions in progress."""
    return len(_decisions)


def finish(timeout: float | None = None) -> None:
    """Wait for the shadow decisions in progress, for at most `timeout` seconds."""
    concurrent.futures.wait(list(_decisions.values()), timeout)


def leave_unfinished() -> None:
    """Let the process end without waiting for decisions. The journal keeps their replies for the log."""
    _may_leave.set()


def _at_exit() -> None:
    finish(0 if _may_leave.is_set() else _AT_EXIT_S)


# Python has no public hook that runs in time: `atexit` runs after the thread pools that a decision needs have
# closed. A test of a program that ends at once fails if this private one changes.
threading._register_atexit(_at_exit)  # type: ignore[attr-defined]


def undecided_row(
    request: Request, name: str, route: Route, caller: Caller, reply: Sample, why: str
) -> tuple[Json, Json]:
    """The log's row for a reply that went out and got no decision: what was asked, and what was said."""
    asked = ending.request_fields(request, RequestSettings(name, route, ThresholdPolicy()), caller.owner)
    head = {"id": caller.id, "route": name, "model": route.model, "policy": ""}
    said = {"text": reply.text, "tool_calls": list(reply.tool_calls)}
    return asked | {"samples": [reply.text]}, head | said | ending.failure(MStackError(why), Usage(), [])
