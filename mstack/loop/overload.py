"""Keeping a route that fails open on time, when the model thread is too busy to prepare its request."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from mstack.config import Route
from mstack.errors import OutOfTime, Overloaded
from mstack.runtime.clock import current_clock, is_batch_work
from mstack.runtime.threads import compute

T = TypeVar("T")


async def computed_or(
    route: Route,
    work: Callable[[], T],
    without_models: Callable[[], T],
    run: Callable[[Callable[[], T]], Awaitable[T]] = compute,
) -> T:
    """Run work that comes before the reply on the model thread, through `run`.

    With `on_checker_failure: pass` it may take half of the time that is left, as the reply needs the rest.
    After that `without_models` stands in for it, and only a claims judge can still check the reply.
    """
    clock = current_clock()
    if route.on_checker_failure != "pass" or not clock or is_batch_work.get():
        return await run(work)
    if not clock.refusal:
        try:
            return await clock.within(run(work), reserve=clock.left() / 2)
        except OutOfTime:
            clock.refusal = clock.refusal or Overloaded("The local models were too busy for this request.")
    return await asyncio.to_thread(without_models)
