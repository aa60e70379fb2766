"""How learning and the features built on the core take part in a request."""

from __future__ import annotations

from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any

from mstack.episode import Episode
from mstack.loop.moves.tools import Tools
from mstack.loop.settings import RequestSettings
from mstack.request import Request
from mstack.result import Result
from mstack.runtime.clock import Clock

Background = Coroutine[Any, Any, object]


@dataclass(frozen=True)
class Finished:
    """A request whose loop has ended."""

    request: Request
    settings: RequestSettings
    episode: Episode
    tools: Tools
    clock: Clock


class Hook:
    """A feature's way into a request. A subclass overrides the methods that it needs.

    The engine calls each method on all of its hooks, in order.
    """

    def prepare(self, request: Request, settings: RequestSettings) -> RequestSettings:
        """Change the settings before the loop starts. It runs in a thread, so it may read the log."""
        return settings

    def started(self, episode: Episode, tools: Tools) -> None:
        """See the first episode, once the sources are retrieved and before the first move."""

    async def amend(self, finished: Finished, result: Result) -> Result:
        """Add to the result before it is logged and returned. It must not pass what was withheld."""
        return result

    def text_after(self, error: BaseException) -> str:
        """Return the text that the user got, if this hook sent any and the request then failed."""
        return ""

    def measures(self, finished: Finished) -> dict[str, Any]:
        """Return numbers to keep with the request, under `measures` in its row of the log."""
        return {}

    def logged(self, request: Request, settings: RequestSettings, result: Result) -> None:
        """Take note of any result, once it is in the log. It must not block."""

    async def finish(self) -> None:
        """Wait for the work that `logged` started."""

    def afterwards(self, finished: Finished, result: Result) -> Background | None:
        """Return optional work to do after the reply. A busy engine drops it."""
        return None
