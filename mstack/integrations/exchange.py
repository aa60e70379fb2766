"""One call that a program makes through the wrapper or the server: its state, and the steps of any flow."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from mstack.errors import MStackError, ProviderError
from mstack.integrations import journal
from mstack.integrations.chat import Chat, Decided
from mstack.integrations.completions import origin_of, without_notes
from mstack.integrations.dialects import Dialect
from mstack.integrations.first_reply import Answer, FirstReply, answering_first
from mstack.integrations.incoming import Incoming
from mstack.integrations.shadow import Pending, undecided_row
from mstack.integrations.upstream import Upstream
from mstack.learn.engine import LearningEngine
from mstack.loop.engine import Caller
from mstack.loop.hooks import Hook
from mstack.providers.base import Completion
from mstack.providers.replies import HEADERS, Json
from mstack.result import Result

logger = logging.getLogger("mstack")


class Exchange:
    """A request in its own dialect, and what is known of its reply. `flows.run` carries it out."""

    def __init__(
        self,
        engine: LearningEngine,
        name: str,
        dialect: Dialect,
        body: Json,
        upstream: Upstream,
        owner: str | None = None,
        translated: Json | None = None,
    ) -> None:
        self.engine, self.dialect, self.body, self.upstream = engine, dialect, body, upstream
        self.caller = Caller(owner=owner, provider=upstream.provider)
        self.id, self.route = self.caller.id, upstream.route
        self.incoming = Incoming(engine, name, dialect, body, upstream, owner, translated)
        self.first = FirstReply(self.incoming, self.id)
        self.pending = Pending(self.id)  # for a reply that goes out before its decision
        self.results: list[Result] = []  # once they are known
        self.headers: dict[str, str] = upstream.headers  # of the provider's reply, once it has begun

    def primed(self, first: Answer, hook: Hook | None = None) -> Caller:
        """The caller, with `first` to give the request's first answer."""
        providers = answering_first(self.upstream.provider or self.engine.provider, first)
        return replace(self.caller, provider=providers, hook=hook)

    async def after_first_reply(self, hook: Hook | None = None) -> tuple[Chat, Caller]:
        """The request with the sources that came with the first reply, and a caller who has that reply."""
        if not (completion := self.first.completion):
            raise ProviderError("The model's reply ended early, or could not be read.")

        async def given(*_: object) -> Completion:
            return completion

        found = self.dialect.hosted_results(self.first.whole()) if self.incoming.has_hosted_tools else ()
        return await self.incoming.chat(found), replace(
            self.primed(given, hook), has_reply=self.first.is_plain
        )

    async def decide(self, chat: Chat, caller: Caller) -> Decided:
        """Run the request's one choice through the loop."""
        return self.noted([await self.engine.decide(chat.request, chat.name, chat.route, caller)])[0]

    def noted(self, decided: list[Decided]) -> list[Decided]:
        """Keep the results. The server's lose their notes, which quote errors that may name an account."""
        if not self.upstream.is_callers:
            decided = [(without_notes(result), sample) for result, sample in decided]
        self.results = [result for result, _ in decided]
        return decided

    async def reply(self, chat: Chat, decided: list[Decided], in_one_piece: bool = False) -> Json:
        """The whole reply that the decisions call for."""
        (result, sample), *_ = decided
        self.headers.update(origin_of(sample).get(HEADERS) or {})
        reply = self.dialect.reply(self.body, chat, decided, in_one_piece)
        await self.remember(reply, self.incoming.is_replaced(result, sample))
        return reply

    def parts_of(self, reply: Json) -> list[Json]:
        """A whole reply as the caller asked for it: as the events of a stream, or as it is."""
        return list(self.dialect.events(reply, self.body)) if self.body.get("stream") else [reply]

    async def remember(self, reply: Json, is_replaced: bool) -> None:
        """Note a reply's id, if a later request may go on from it."""
        if self.incoming.is_stored:
            await self._store(self.incoming.remember, reply.get("id"), self.id, is_replaced)

    async def journal(self, why: str) -> None:
        """Keep the first reply as a row with no decision. `settle` logs it, unless a decision is logged."""
        request = self.incoming.unread()
        with suppress(MStackError):
            request = (await self.incoming.chat()).request
        row = undecided_row(request, self.incoming.name, self.route, self.caller, self.first.sample(), why)
        await self._store(journal.write, self.engine.log, *row)

    async def settle(self) -> None:
        await self._store(journal.settle, self.engine.log, self.id)

    async def _store(self, keep: Callable[..., None], *args: object) -> None:
        """Store something about the reply. A failure is a warning, as the reply matters more."""
        try:
            await asyncio.to_thread(keep, *args)
        except (OSError, MStackError) as error:
            logger.warning("Request %s could not be noted in the log: %s", self.id, error)
