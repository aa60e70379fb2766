"""Choosing the model that judges a request: the route's first judge, or one that stands in for it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from mstack.config import Endpoint, Route
from mstack.episode import Sample
from mstack.errors import Overloaded, ProviderError
from mstack.providers.carried import bound_to_server, carried, privacy, server_of
from mstack.runtime.clock import Clock


class Judges:
    """The judges of one request, in the order in which they are tried."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.may_stand_in = True  # false where only the first judge's verdict is of use
        self.stand_in: Endpoint | None = None  # the last that gave a verdict in the first one's place
        self._failed: set[Endpoint] = set()  # not asked again for this request

    def restart(self) -> None:
        """Forget which judges failed."""
        self.stand_in, self._failed = None, set()

    async def ask(
        self, send: Callable[[Endpoint, Mapping[str, Any]], Awaitable[Sample]], clock: Clock, notes: list[str]
    ) -> Sample:
        """Call `send` with each judge and its parameters, and return the first reply that one gives."""
        *others, last = judges = self._in_order()
        for judge in (judge for judge in others if judge not in self._failed):
            try:
                asking, has_a_spare = send(judge, self._params(judge)), judge in self.route.judges[:-1]
                reply = await (_in_half_the_time(asking, judge, clock) if has_a_spare else asking)
                if reply.ending == "failed":
                    raise ProviderError(f"{judge.model} failed: the reply ended in an error.")
                break
            except (Overloaded, ProviderError) as error:
                self._failed.add(judge)
                notes.append(f"The next judge was asked. {error}")
        else:
            judge, reply = last, await send(last, self._params(last))
        if judge != judges[0]:
            self.stand_in = judge
        if judge != judges[0] or self.route.fallback_judges:
            notes.append(f"Judged by {judge.model}, number {judges.index(judge) + 1} in the order of judges.")
        return reply

    def _in_order(self) -> list[Endpoint]:
        route = self.route
        judges = list(route.judges or [route.endpoint()])
        if not self.may_stand_in:
            return judges[:1]
        # The route's own model takes the request's privacy settings, whichever other servers do not.
        if (
            privacy(route.params)
            and not route.model.startswith("local/")
            and not self._is_at_home(judges[-1])
        ):
            judges += [] if route.judge_is_private else [route.endpoint()]
        return judges

    def _is_at_home(self, judge: Endpoint) -> bool:
        """Whether the judge is on this machine, or on the server that the request was meant for."""
        return judge.model.startswith("local/") or server_of(judge) == server_of(self.route)

    def _params(self, judge: Endpoint) -> dict[str, Any]:
        """The request's fields that go to a judge. It raises ProviderError if the text may not go there."""
        params = self.route.params
        if self._is_at_home(judge):
            return carried(params)
        if self.route.judge_is_private:
            return carried(params, to_same_server=False)
        if names := bound_to_server(params):
            raise ProviderError(
                f"{judge.model} is on another server, where the request's '{names[0]}' would not hold, so it "
                "was sent nothing. See providers.md#privacy-settings.",
                permanent=True,
            )
        return carried(params, to_same_server=False) | privacy(params)


async def _in_half_the_time(asking: Awaitable[Sample], judge: Endpoint, clock: Clock) -> Sample:
    """The judge's reply, unless it takes half of the time that is left, so that the next has the rest."""
    kept, task = clock.left() / 2, asyncio.ensure_future(asking)
    try:
        while not task.done() and (left := clock.left() - kept) > 0:
            await asyncio.wait([task], timeout=left)
        if task.done():
            return task.result()
    finally:
        task.cancel()
    raise ProviderError(f"{judge.model} gave no reply in {kept:.1f} s.")
