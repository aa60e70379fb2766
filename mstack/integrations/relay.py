"""Passing the model's own reply on as it comes, under `release: at_once` and in shadow mode."""

from __future__ import annotations

from mstack.integrations.exchange import Exchange
from mstack.integrations.outlets import Passing, Pieces, Put
from mstack.providers.replies import Json
from mstack.result import Usage


class Relay:
    """Sends the model's own events if the caller speaks their API, and else their text in the caller's."""

    def __init__(self, exchange: Exchange, put: Put) -> None:
        self._exchange, self._put, self._first = exchange, put, exchange.first
        self._passing = Passing(exchange.dialect, put)
        self._pieces = Pieces(exchange.dialect, exchange.body, put)
        self._is_native = exchange.upstream.dialect is exchange.dialect

    @property
    def is_over(self) -> bool:
        """Whether the reply may be closed, even if no decision can be made on it.

        A caller's own client gets even a reply that M-Stack cannot read, as it would without the wrapper.
        """
        first = self._first
        return bool(first.completion and first.events) or (
            first.is_unreadable and self._exchange.upstream.is_callers
        )

    def take(self, event: Json) -> None:
        """Pass on one of the model's events."""
        exchange = self._exchange
        if self._is_native:
            is_enforced = exchange.route.mode != "shadow"
            own_id = {"id": f"chatcmpl-{exchange.id}"} if is_enforced and "choices" in event else {}
            self._passing.take(event | own_id, is_urgent=is_enforced)
        elif exchange.body.get("stream") and (slot := exchange.upstream.dialect.text_in(event)):
            self._pieces.say(slot[0][slot[1]], self._first.so_far)

    async def close(self, mark: Json, usage: Usage | None = None) -> None:
        """Send the rest of the reply, with `mark` as its `mstack`, and with `usage` if that is given."""
        exchange, first = self._exchange, self._first
        if first.is_unreadable:
            return self._put(first.unparsed) if first.unparsed is not None else self._passing.close(mark)
        reply = first.whole()
        await exchange.remember(reply, is_replaced=False)
        if self._is_native and first.events:
            return self._passing.close(mark, usage)
        reply = (exchange.dialect.with_usage(reply, usage) if usage else reply) | {"mstack": mark}
        return self._pieces.close(reply) if exchange.body.get("stream") else self._put(reply)
