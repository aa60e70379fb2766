"""The order of a reply and its decision: `checked`, `sentences`, `at_once`, and shadow mode."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from mstack.episode import Message
from mstack.errors import MStackError, ProviderError
from mstack.integrations.chat import Chat, decide
from mstack.integrations.exchange import Exchange
from mstack.integrations.outlets import Pieces, Put
from mstack.integrations.relay import Relay
from mstack.integrations.release import AtOnce, Sentences
from mstack.providers.base import Completion
from mstack.result import Result
from mstack.runtime.clock import Clock

_JOURNAL_S = 1.0  # the longest that a shadow reply waits for its place in the journal
_CANCELLED = "The caller cancelled it."


async def run(exchange: Exchange, put: Put) -> None:
    """Make an exchange's calls and its decision, on the loop that all requests share.

    `put` gets each event of a stream, or else the whole reply.
    """
    flows = {"checked": _checked, "sentences": _sentences, "at_once": _at_once}
    try:
        await exchange.incoming.prepare()
        flow = _shadow if exchange.route.mode == "shadow" else flows[exchange.incoming.release()]
        await flow(exchange, put)
    except (Exception, asyncio.CancelledError) as error:
        exchange.pending.cancel(str(error) or _CANCELLED)
        raise
    finally:
        exchange.upstream.finish()


async def _checked(exchange: Exchange, put: Put) -> None:
    """Decide, and then send the whole reply."""
    chat, caller = await exchange.incoming.chat(), exchange.caller
    if exchange.incoming.has_hosted_tools:  # some sources come with the reply, so the reply comes first
        await exchange.first.draw(chat, await exchange.incoming.prompt())
        chat, caller = await exchange.after_first_reply()
    decided = exchange.noted(await decide(exchange.engine, chat, caller))
    exchange.pending.resolve(decided[0][0])
    for part in exchange.parts_of(await exchange.reply(chat, decided)):
        put(part)


async def _sentences(exchange: Exchange, put: Put) -> None:
    """Send sentences as they pass, and after the decision whatever is left to send."""
    chat, first, dialect = await exchange.incoming.chat(), exchange.first, exchange.dialect
    pieces = Pieces(dialect, exchange.body, put)
    gate = Sentences(first.releasable_text, lambda text: pieces.say(text, first.so_far), chat.route)
    if chat.request.is_sourced(chat.route) or chat.route.judges_claims:  # no other sample may take over
        chat = _with(chat, samples=(1,))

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

    try:
        decided = await exchange.decide(chat, exchange.primed(write, gate))
    except MStackError as error:
        if not pieces.said:
            raise
        exchange.pending.drop(error)
        reply = dialect.rewritten(first.so_far(), gate.text_after(error), False)
        return pieces.close(reply | {"mstack": {"id": exchange.id, "action": "error"}})
    exchange.pending.resolve(decided[0])
    pieces.close(await exchange.reply(chat, [decided], in_one_piece=bool(pieces.said)))


async def _at_once(exchange: Exchange, put: Put) -> None:
    """Pass the model's stream on, and close it with the verdict."""
    incoming, first, relay = exchange.incoming, exchange.first, Relay(exchange, put)
    hook = AtOnce(lambda: first.sample().text)
    if incoming.has_hosted_tools or await incoming.adds_nothing():  # the model need not wait for the loop
        try:
            await _call_first(exchange, relay, await incoming.prompt() if incoming.has_hosted_tools else None)
            chat, caller = await exchange.after_first_reply(hook)
        except (MStackError, asyncio.CancelledError) as error:
            await exchange.journal(str(error) or _CANCELLED)
            await exchange.settle()
            if isinstance(error, MStackError) and relay.is_over:
                exchange.pending.drop(error)
                return await relay.close({"id": exchange.id, "action": "error"})
            raise
    else:
        chat = await incoming.chat()
        caller = exchange.primed(lambda messages, cap: first.relay(relay.take, messages, cap), hook)
    deciding = asyncio.create_task(exchange.decide(_with(chat, samples=(1,), revise="never"), caller))

    async def verdict() -> Result:
        return (await deciding)[0]

    exchange.pending.make(verdict)
    try:
        result = await exchange.pending
    except asyncio.CancelledError:
        if not first.completion:  # once the text is out, its verdict is worth having
            deciding.cancel()
        raise
    except MStackError:
        if not relay.is_over:
            raise
        return await relay.close({"id": exchange.id, "action": "error"})
    if first.completion:
        return await relay.close(result.to_dict(), result.usage)
    for part in exchange.parts_of(await exchange.reply(chat, [await deciding])):  # nothing was streamed
        put(part)


async def _shadow(exchange: Exchange, put: Put) -> None:
    """Pass the model's reply on, and leave the decision to the background."""
    relay = Relay(exchange, put)
    exchange.incoming.read_ahead()
    try:
        await _call_first(exchange, relay, None)
    except ProviderError:
        if not relay.is_over:
            raise
    why = "No decision was made: the process ended or was too busy, or the call could not be read."
    keeping = asyncio.create_task(exchange.journal(why))

    async def verdict() -> Result:
        return (await exchange.decide(*await exchange.after_first_reply()))[0]

    async def settle() -> None:
        with suppress(Exception):
            await keeping
        await exchange.settle()

    exchange.pending.make(verdict, settle)
    await asyncio.wait([keeping], timeout=_JOURNAL_S)
    await relay.close(exchange.pending.to_dict())


async def _call_first(exchange: Exchange, relay: Relay, messages: Sequence[Message] | None) -> None:
    """Get the model's reply before the loop starts. `messages` replace the caller's own, if there are any."""
    route, first, is_shadow = exchange.route, exchange.first, exchange.route.mode == "shadow"
    cap = None if is_shadow or first.own_cap() else route.answer_tokens
    relayed = first.relay(relay.take, messages, cap)
    is_uncapped = is_shadow and exchange.upstream.is_callers  # the call is still the caller's own
    if not await (relayed if is_uncapped else Clock(route.budget.timeout_s).within(relayed)):
        await first.draw(await exchange.incoming.chat(), messages)


def _with(chat: Chat, **settings: object) -> Chat:
    return replace(chat, route=chat.route.model_copy(update=settings))
