"""Where a request's calls go: to the route's own providers, or through a client in the caller's own API."""

from __future__ import annotations

import copy
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import replace

from mstack.config import Endpoint, Route
from mstack.errors import InputError, ProviderError
from mstack.integrations.connection import Connection
from mstack.integrations.dialects import CHAT, Dialect
from mstack.integrations.dialects.base import picked
from mstack.loop.engine import Engine
from mstack.providers.base import Call, Completion, Provider
from mstack.providers.chat import ChatProvider
from mstack.providers.replies import HEADERS, Json
from mstack.providers.secrets import Scrubber
from mstack.runtime.clock import Clock

_IS_ANSWER = "_is_answer"  # among a call's parameters, from `complete` to `send`


class Upstream:
    """The route's own providers, which speak chat."""

    dialect: Dialect = CHAT
    is_callers = False  # whether it is the caller's own client

    def __init__(self, engine: Engine, route: Route) -> None:
        self.route, self._engine = route, engine
        self.headers: dict[str, str] = {}  # of the reply that `relay` passed on
        self.provider: Callable[[Endpoint], Provider] | None = None  # in place of the engine's own
        self.body: Json = {}  # the request for an answer, in this upstream's dialect

    @property
    def first_path(self) -> Route:
        return (*self.route.paths, self.route)[0]

    @property
    def can_relay(self) -> bool:
        """Whether the model takes a request as it is. A local one does not."""
        return not self.first_path.model.startswith("local/")

    def relay(self, body: Json) -> AsyncIterator[Json]:
        """Send one request as it is, and yield its events as they come, or its whole reply."""
        provider = (self.provider or self._engine.provider)(self.first_path.endpoint())
        assert isinstance(provider, ChatProvider)
        return provider.relay({name: value for name, value in body.items() if name != "model"}, self.headers)

    def may_ask_again(self, error: ProviderError) -> bool:
        """Whether the provider's retries could cure the failure of a `relay` that had not begun."""
        provider = (self.provider or self._engine.provider)(self.first_path.endpoint())
        is_queued = error.status == 429 and isinstance(provider, ChatProvider) and provider.queues_limits
        is_curable = is_queued or (self.route.retries > 0 and error.status not in (401, 403, 404, 405))
        return is_curable and self.route.mode != "shadow"

    async def get(self, path: str, **query: object) -> Json:
        """Fetch an object that the provider has stored."""
        raise InputError("The earlier response's text is not in the log. Send the earlier turns in input.")

    def finish(self) -> None:
        """Keep what the request has learnt about the model's server."""


class ClientProvider(ChatProvider):
    """Calls a model through an SDK's client. One is shared, and each request works on a copy of it."""

    upstream: ClientUpstream

    def load(self) -> None:
        """Do nothing, as the client is loaded already."""

    async def prepare(self) -> None:
        """Do nothing, so that a call does not queue for the model thread."""

    def key(self) -> str | None:
        return self.upstream.connection.key if hasattr(self, "upstream") else None

    async def complete(self, call: Call, clock: Clock) -> Completion:
        if call.is_answer and self.upstream.dialect is not CHAT:
            call = replace(call, params={**call.params, _IS_ANSWER: True})
        return await super().complete(call, clock)

    async def send(self, params: Json) -> Json:
        dialect, connection = self.upstream.dialect, self.upstream.connection
        if _IS_ANSWER in params:
            body = self._answering(params)
        else:
            body = dialect.from_chat(params) | picked(self.upstream.body, *dialect.kept)
        if dialect is CHAT or not body.get("stream"):
            reply = await connection.post(body | {"model": self.name})
            headers = reply.pop(HEADERS)
        else:
            events = [event async for event in self._parts(body)]
            headers = events[0].pop(HEADERS) if events else {}
            reply = dialect.whole(events)
        return dialect.to_completion(reply) | {HEADERS: headers}

    def _answering(self, params: Json) -> Json:
        """The caller's own request, changed only as the passages, the token cap and more samples need."""
        dialect = self.upstream.dialect
        body = dialect.asking(self.upstream.body, params["messages"])
        cap = params.get("max_tokens") or params.get("max_completion_tokens")
        if cap and cap < (body.get(dialect.cap) or cap + 1):
            body = body | {dialect.cap: cap}
        return body | picked(params, "temperature") if body.get("temperature") == 0 else body

    async def _parts(self, params: Json) -> AsyncGenerator[Json]:
        body, connection = params | {"model": self.name}, self.upstream.connection
        if not body.get("stream"):
            yield await connection.post(body)
            return
        async with aclosing(connection.stream(body)) as events:
            async for event in events:
                yield event


class ClientUpstream(Upstream):
    """A client that speaks the request's own API, so that the request and its reply lose nothing.

    It serves the route's model, which is `shared`'s. A judge that the route names keeps its own provider.
    """

    def __init__(
        self,
        engine: Engine,
        route: Route,
        dialect: Dialect,
        connection: Connection,
        shared: ClientProvider,
        is_callers: bool,
    ) -> None:
        super().__init__(engine, route)
        self.dialect, self.connection, self.is_callers = dialect, connection, is_callers
        self._shared, self._own = shared, copy.copy(shared)
        self._own.upstream, self.provider = self, self._provider

    def _provider(self, endpoint: Endpoint) -> Provider:
        is_own = endpoint.model_copy(update={"price": self._own.endpoint.price}) == self._own.endpoint
        return self._own if is_own else self._engine.provider(endpoint)

    def relay(self, body: Json) -> AsyncIterator[Json]:
        events = super().relay(body)
        return events if self.dialect is CHAT else self._scrubbed(events)

    async def _scrubbed(self, events: AsyncIterator[Json]) -> AsyncIterator[Json]:
        """The events without any API key that is split between two deltas of a text, a thought or a call."""
        open_: dict[object, tuple[Scrubber, Json]] = {}  # each with the event that held its last delta
        async for event in events:
            if slot := self.dialect.delta_in(event):
                which = (event["type"], slot[1], event.get("index"), event.get("item_id"))
                scrubber = open_[which][0] if which in open_ else Scrubber(self.connection.key)
                slot[0][slot[1]], open_[which] = scrubber.feed(slot[0][slot[1]]), (scrubber, event)
            elif str(event.get("type")).endswith(("done", "stop")) or self.dialect.is_closing(event):
                for scrubber, last in open_.values():
                    if (rest := scrubber.flush()) and (
                        slot := self.dialect.delta_in(last := copy.deepcopy(last))
                    ):
                        slot[0][slot[1]] = rest
                        yield last
            yield event

    async def get(self, path: str, **query: object) -> Json:
        return await self.connection.get(path, **query)

    def finish(self) -> None:
        self._shared.samples_per_call = self._own.samples_per_call
