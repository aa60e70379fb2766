"""One call that a program makes through the wrapper or the server, from its body to its reply's end."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mstack.config import Endpoint
from mstack.episode import Message
from mstack.errors import MStackError, ProviderError
from mstack.integrations import journal
from mstack.integrations.chat import Chat, Decided, decide
from mstack.integrations.completions import origin_of, without_notes
from mstack.integrations.dialects import Dialect
from mstack.integrations.first_reply import FirstReply, answering_first
from mstack.integrations.outlets import Passing, Pieces, Put
from mstack.integrations.reading import Reading
from mstack.integrations.release import AtOnce, Sentences
from mstack.integrations.shadow import Pending, undecided_row
from mstack.integrations.upstream import Upstream
from mstack.learn.engine import LearningEngine
from mstack.loop.engine import Caller
from mstack.loop.hooks import Hook
from mstack.providers.base import Completion, Provider
from mstack.providers.replies import HEADERS, Json
from mstack.result import Result
from mstack.runtime.clock import Clock

logger = logging.getLogger("mstack")

_JOURNAL_S = 1.0  # the longest that a shadow reply waits for its place in the journal


class Exchange:
    """Answers a request in its own dialect. `put` gets each event of a stream, or else the whole reply."""

    def __init__(
        self,
        engine: LearningEngine,
        name: str,
        dialect: Dialect,
        body: Json,
        upstream: Upstream,
        owner: str | None = None,
    ) -> None:
        self._engine, self._dialect, self._body, self._upstream = engine, dialect, body, upstream
        self._caller = Caller(owner=owner, provider=upstream.provider)
        self._reading = Reading(engine, name, dialect, body, upstream, owner)
        self._first = FirstReply(self._reading, self._caller.id)
        self.pending = Pending(self._caller.id)  # for a reply that goes out before its decision
        self.results: list[Result] = []  # once they are known
        self.headers: dict[str, str] = upstream.headers  # of the provider's reply, once it has begun
        self.has_begun = False

    async def run(self, put: Put) -> None:
        """Make the calls and the decision. It runs on the loop that all requests share."""

        def noted(part: Json) -> None:
            self.has_begun = True
            put(part)

        self._put = noted
        try:
            await self._reading.prepare()
            if self._upstream.route.mode == "shadow":
                await self._shadow()
            elif (release := self._reading.release()) == "at_once":
                await self._at_once()
            elif release == "sentences":
                await self._sentences()
            else:
                await self._checked()
        except asyncio.CancelledError:
            self.pending.cancel("The caller cancelled it.")
            raise
        except Exception as error:
            self.pending.cancel(str(error))
            raise
        finally:
            self._upstream.finish()

    async def _checked(self) -> None:
        chat, caller = await self._reading.chat(), self._caller
        if self._reading.has_hosted_tools:  # the sources come with the reply, so the reply comes first
            await self._first.draw(chat)
            chat, caller = await self._with_first_reply()
        decided = self._keep(await decide(self._engine, chat, caller))
        self.pending.resolve(decided[0][0])
        reply = await self._reply(chat, decided)
        self._put_whole(reply)

    async def _sentences(self) -> None:
        pieces, chat, first = (
            Pieces(self._dialect, self._body, self._put),
            await self._reading.chat(),
            self._first,
        )
        gate = Sentences(first.releasable_text, lambda text: pieces.say(text, first.so_far))
        if chat.request.is_sourced(chat.route) or chat.route.judges_claims:  # no other sample may take over
            chat = replace(chat, route=chat.route.model_copy(update={"samples": (1,)}))

        async def write(messages: Sequence[Message], cap: int | None) -> Completion | None:
            cap = cap and min(cap, chat.route.budget.max_tokens // 2)  # the checks spend at the same time
            following = asyncio.create_task(gate.follow())
            try:
                written = await first.relay(lambda event: gate.grown(), messages, cap)
                gate.ended()
                await following
                return written
            finally:
                following.cancel()

        decided = self._keep([await self._decide(chat, self._primed(write, gate))])
        self.pending.resolve(decided[0][0])
        pieces.close(await self._reply(chat, decided, in_one_piece=bool(pieces.said)))

    async def _at_once(self) -> None:
        first, (take, close) = self._first, self._outlet()

        async def verdict(has_reply: bool) -> Decided:
            if has_reply:
                chat, caller = await self._with_first_reply(AtOnce())
            else:
                chat = await self._reading.chat()
                caller = self._primed(lambda messages, cap: first.relay(take, messages, cap), AtOnce())
            only_this: dict[str, Any] = {"samples": (1,), "revise": "never"}
            return await self._decide(replace(chat, route=chat.route.model_copy(update=only_this)), caller)

        # Where the prompt needs nothing from M-Stack, the model is asked before anything else is done.
        if has_reply := self._reading.has_hosted_tools or await self._reading.adds_nothing():
            await self._call_first(take, is_logged_if_cut=True)
        deciding = asyncio.create_task(verdict(has_reply))

        async def result() -> Result:
            return self._keep([await deciding])[0][0]

        self.pending.make(result)
        try:
            made = await self.pending
        except asyncio.CancelledError:
            if not first.completion:  # once the text is out, its verdict is worth having
                deciding.cancel()
            raise
        except MStackError:
            if not (first.completion and self.has_begun):
                raise
            return await close({"id": self._caller.id, "action": "error"}, None)
        if first.completion:
            return await close(made.to_dict(), made)
        self._put_whole(await self._reply(await self._reading.chat(), [(made, (await deciding)[1])]))

    async def _shadow(self) -> None:
        take, close = self._outlet()
        reading = asyncio.create_task(self._reading.chat())
        reading.add_done_callback(
            lambda done: done.cancelled() or done.exception()
        )  # it is raised again below
        try:
            await self._call_first(take, is_logged_if_cut=False)
        except BaseException:
            reading.cancel()
            raise

        async def kept() -> tuple[Chat, Caller]:
            chat, caller = await self._with_first_reply()
            await self._journal(chat, "The process ended, or was too busy, before a decision was made.")
            return chat, caller

        keeping = asyncio.create_task(kept())

        async def result() -> Result:
            return self._keep([await self._decide(*await keeping)])[0][0]

        async def settle() -> None:
            with suppress(Exception):
                await keeping
            await self._in_thread(journal.settle, self._engine.log, self._caller.id)

        self.pending.make(result, settle)
        await asyncio.wait([keeping], timeout=_JOURNAL_S)
        await close(self.pending.to_dict(), None)

    def _outlet(self) -> tuple[Put, Callable[[Json, Result | None], Awaitable[None]]]:
        """Functions that pass on each of the model's events at once, and that end the reply with a mark."""
        dialect, first, is_native = self._dialect, self._first, self._upstream.dialect is self._dialect
        passing, pieces = Passing(dialect, self._put), Pieces(dialect, self._body, self._put)
        is_shadow = self._upstream.route.mode == "shadow"

        def take(event: Json) -> None:
            if is_native:
                own_id = {"id": f"chatcmpl-{self._caller.id}"} if "choices" in event and not is_shadow else {}
                passing.take(event | own_id, is_urgent=not is_shadow)
            elif self._body.get("stream") and (slot := self._upstream.dialect.text_in(event)):
                pieces.say(slot[0][slot[1]], first.so_far)

        async def close(mark: Json, result: Result | None) -> None:
            if not first.completion:  # a stream that ended early, which its caller sees as it is
                return passing.close(mark)
            reply = first.whole()
            await self._remember(reply, is_replaced=False)
            if is_native and first.events:
                return passing.close(mark, result.usage if result else None)
            reply = (dialect.with_usage(reply, result.usage) if result else reply) | {"mstack": mark}
            pieces.close(reply) if self._body.get("stream") else self._put(reply)

        return take, close

    async def _call_first(self, take: Put, is_logged_if_cut: bool) -> None:
        """Get the model's reply to the caller's own prompt, before the loop starts."""
        first, route = self._first, self._upstream.route
        is_uncapped = route.mode == "shadow" and self._upstream.is_callers
        try:
            relayed = first.relay(take, cap=None if route.mode == "shadow" else route.answer_tokens)
            if not await (relayed if is_uncapped else Clock(route.budget.timeout_s).within(relayed)):
                await first.draw(await self._reading.chat())
        except (MStackError, asyncio.CancelledError) as error:
            if is_uncapped and isinstance(error, ProviderError) and first.has_ended_early:
                return
            if is_logged_if_cut:
                with suppress(MStackError):
                    await self._journal(await self._reading.chat(), str(error) or "The caller cancelled it.")
                    await self._in_thread(journal.settle, self._engine.log, self._caller.id)
            raise

    async def _with_first_reply(self, hook: Hook | None = None) -> tuple[Chat, Caller]:
        """The request with the sources that came with the first reply, and a caller who has that reply."""
        if not (completion := self._first.completion):
            raise ProviderError("The model's reply ended early.")

        async def given(messages: Sequence[Message], cap: int | None) -> Completion:
            return completion

        is_hosted = self._reading.has_hosted_tools
        chat = await self._reading.chat(
            self._dialect.hosted_results(self._first.whole()) if is_hosted else ()
        )
        return chat, replace(self._primed(given, hook), has_reply=True)

    def _primed(self, first: Callable[..., Awaitable[Completion | None]], hook: Hook | None) -> Caller:
        providers: Callable[[Endpoint], Provider] = self._upstream.provider or self._engine.provider
        return replace(self._caller, provider=answering_first(providers, first), hook=hook)

    async def _decide(self, chat: Chat, caller: Caller) -> Decided:
        return await self._engine.decide(chat.request, chat.name, chat.route, caller)

    def _keep(self, decided: list[Decided]) -> list[Decided]:
        """Note the results. The server's have no notes, which quote errors that may name an account."""
        if not self._upstream.is_callers:
            decided = [(without_notes(result), sample) for result, sample in decided]
        self.results = [result for result, _ in decided]
        return decided

    async def _reply(self, chat: Chat, decided: list[Decided], in_one_piece: bool = False) -> Json:
        (result, sample), *_ = decided
        self.headers.update(origin_of(sample).get(HEADERS) or {})
        reply = self._dialect.reply(self._body, chat, decided, in_one_piece)
        await self._remember(reply, self._reading.is_replaced(result, sample))
        return reply

    def _put_whole(self, reply: Json) -> None:
        for part in self._dialect.events(reply, self._body) if self._body.get("stream") else [reply]:
            self._put(part)

    async def _remember(self, reply: Json, is_replaced: bool) -> None:
        if self._reading.is_stored:
            await self._in_thread(self._reading.remember, reply.get("id"), self._caller.id, is_replaced)

    async def _journal(self, chat: Chat, why: str) -> None:
        row = undecided_row(chat, self._caller, self._first.sample(), why)
        await self._in_thread(journal.write, self._engine.log, *row)

    async def _in_thread(self, keep: Callable[..., None], *args: object) -> None:
        """Store something about the reply. A failure is a warning, as the reply matters more."""
        try:
            await asyncio.to_thread(keep, *args)
        except (OSError, MStackError) as error:
            logger.warning("Request %s could not be noted in the log: %s", self._caller.id, error)
