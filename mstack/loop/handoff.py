"""Calling a route's `on_abstain` function after each withheld answer.

The calls have an event loop and threads of their own, so a slow or blocking function holds up no request, and
may itself call M-Stack. They queue without limit, since each may stand for a promise made to a customer.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import concurrent.futures.thread  # its exit hook must be older than the one below, so that it runs later
import copy
import inspect
import logging
import os
import threading
from concurrent.futures import Future
from dataclasses import dataclass, fields
from typing import Any

from mstack.episode import Message
from mstack.errors import ConfigError
from mstack.evaluate import plugins
from mstack.loop.hooks import Hook
from mstack.loop.settings import RequestSettings
from mstack.request import Request
from mstack.result import Result

logger = logging.getLogger("mstack")

AT_ONCE = 16  # calls in progress
AT_EXIT_S = 120.0


@dataclass(frozen=True, kw_only=True)
class Withheld(Result):
    """What a route's `on_abstain` function gets: the `Result` of a withheld answer, with what was asked.

    Attributes:
        question: The user's question. In a conversation, it is rewritten to stand alone.
        messages: The request's chat messages.
        conversation: The id of the `Conversation` that it is a turn of, or None.
        user: The request's `user` or `safety_identifier`, or None. It is what the client said, unverified.

    Example:
        >>> def open_ticket(withheld: mstack.Withheld) -> None:
        ...     print(withheld.id, withheld.question, withheld.draft, withheld.reason)
    """

    question: str
    messages: list[Message]
    conversation: str | None
    user: str | None


class Handoff(Hook):
    """Hands each withheld answer to its route's `on_abstain` function. Shadow mode withholds none."""

    def prepare(self, request: Request, settings: RequestSettings) -> RequestSettings:
        if name := settings.route.on_abstain:
            load(name)  # a wrong name fails now, and not at the first customer who is promised a reply
        return settings

    def logged(self, request: Request, settings: RequestSettings, result: Result) -> None:
        route = settings.route
        if route.on_abstain and result.action == "abstain" and route.mode != "shadow":
            user = route.params.get("user") or route.params.get("safety_identifier")
            withheld = Withheld(
                **{one.name: getattr(result, one.name) for one in fields(Result) if one.init},
                question=request.question,
                messages=request.messages,
                conversation=request.group,
                user=None if user is None else str(user),
            )
            calls = _by_process.get(os.getpid()) or _by_process.setdefault(os.getpid(), _Calls())
            calls.add(route.on_abstain, copy.deepcopy(withheld))  # the caller holds the original

    async def finish(self) -> None:
        if _waiting():
            await asyncio.to_thread(finish)


def load(name: str) -> Any:
    """Return the function that `on_abstain` names. Raise ConfigError if it is not one."""
    function = plugins.load(name) if ":" in name else None
    if not callable(function):
        raise ConfigError(f"on_abstain must name a function, as FILE.py:NAME or MODULE:NAME, and not {name}.")
    return function


class _Calls:
    """One process's calls in progress, each with its request's id."""

    def __init__(self) -> None:
        self._loop, self._turns = asyncio.new_event_loop(), asyncio.Semaphore(AT_ONCE)
        self.waiting: dict[Future[None], str] = {}
        threading.Thread(target=self._loop.run_forever, name="mstack-on-abstain", daemon=True).start()

    def add(self, name: str, withheld: Withheld) -> None:
        call = asyncio.run_coroutine_threadsafe(self._call(name, withheld), self._loop)
        self.waiting[call] = withheld.id
        call.add_done_callback(self.waiting.pop)

    async def _call(self, name: str, withheld: Withheld) -> None:
        returned = Future[tuple[object, BaseException | None]]()

        def call() -> None:
            try:
                returned.set_result((load(name)(withheld), None))
            except BaseException as error:
                returned.set_result((None, error))

        async with self._turns:
            try:
                # A pool's threads would keep the program from ending for as long as one call hangs.
                threading.Thread(target=call, daemon=True).start()
                value, error = await asyncio.wrap_future(returned)
                if error:
                    raise error
                if inspect.isawaitable(value):
                    await value
            except (Exception, SystemExit, asyncio.CancelledError):
                logger.exception("on_abstain (%s) failed for request %s.", name, withheld.id)


_by_process: dict[int, _Calls] = {}  # a forked child inherits no threads


def _waiting() -> dict[Future[None], str]:
    calls = _by_process.get(os.getpid())
    return dict(calls.waiting) if calls else {}


def finish() -> None:
    """Wait up to `AT_EXIT_S` for the calls in progress, and log the requests whose call has not ended."""
    waiting = _waiting()
    if late := concurrent.futures.wait(waiting, AT_EXIT_S).not_done:
        logger.error(
            "on_abstain has not ended for these requests: %s.", ", ".join(map(waiting.__getitem__, late))
        )


# `atexit` runs after the thread pools have closed, and an async HTTP client needs one to look up a host.
threading._register_atexit(finish)  # type: ignore[attr-defined]
