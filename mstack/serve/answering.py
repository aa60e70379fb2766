"""Choosing the route and the upstream for a request to one of the server's answering endpoints."""

from __future__ import annotations

import asyncio
import functools
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from mstack.config import Endpoint, Route
from mstack.errors import ConfigError, ProviderError
from mstack.integrations import flows, history
from mstack.integrations.connection import Connection
from mstack.integrations.dialects import MESSAGES, RESPONSES, Dialect
from mstack.integrations.exchange import Exchange
from mstack.integrations.outlets import Put
from mstack.integrations.upstream import ClientProvider, ClientUpstream, Upstream
from mstack.learn.engine import LearningEngine
from mstack.providers.openai import OpenAI
from mstack.providers.replies import Json
from mstack.providers.secrets import read_key
from mstack.result import Result
from mstack.runtime.clock import Clock
from mstack.runtime.threads import hand_over
from mstack.serve.guards import Refusal

_PREFIXES = {RESPONSES: "openai/", MESSAGES: "litellm/anthropic/"}  # of the models that speak each API
_NOT_THERE = (404, 405, 501)
# The provider's headers that a caller gets. The others may name the server's account.
_HEADERS = re.compile("request-id|trace-id|ratelimit|processing-ms", re.IGNORECASE)


def route_named(routes: Mapping[str, Route], name: object) -> str:
    """The route of this name, or else the only one that serves a model of this name."""
    if not isinstance(name, str):
        raise Refusal(400, "model: give the name of a route, or of the model that it serves.")
    if name in routes:
        return name
    found = [
        own
        for own, route in routes.items()
        if any(path.model == name or path.model.endswith(f"/{name}") for path in (route, *route.paths))
    ]
    if not found:
        message = f"There is no route '{name[:100]}', and none serves that model. See /v1/models."
        raise Refusal(404, message, "model_not_found")
    if found[1:]:
        message = f"Several routes serve '{name[:100]}'. Name one as the model: {', '.join(found)}."
        raise Refusal(400, message, "ambiguous_model")
    return found[0]


class Answering:
    """Serves a request through its route's model in the request's own API, or else through chat."""

    def __init__(self, engine: LearningEngine, count: Callable[[Result], None]) -> None:
        self._engine, self._count = engine, count
        self._speaks_only_chat: set[Endpoint] = set()
        self._provider = functools.cache(lambda to, prefix: ClientProvider(to.model.removeprefix(prefix), to))

    def is_native(self, route: Route, dialect: Dialect) -> bool:
        """Whether the route's model is to get requests of this API as they are."""
        is_its_own = dialect in _PREFIXES and route.model.startswith(_PREFIXES[dialect])
        return is_its_own and not route.paths and route.endpoint() not in self._speaks_only_chat

    async def answer(
        self,
        name: str,
        route: Route,
        dialect: Dialect,
        body: Json,
        as_chat: Json,
        owner: str | None,
        betas: str | None,
        put: Put,
        headers: dict[str, str],
    ) -> None:
        """Pass the reply's events to `put`, or the whole reply. Its `headers` are filled in before that."""
        is_native, loop = self.is_native(route, dialect), asyncio.get_running_loop()
        if dialect is RESPONSES and (earlier := body.get("previous_response_id")):
            link = await asyncio.to_thread(history.link_of, self._engine.log, str(earlier))
            if not link or link.owner != owner:  # all callers share the provider's account
                message = f"No response of yours has the id '{str(earlier)[:100]}'."
                raise Refusal(404, message, "previous_response_not_found")
            is_native &= link.is_at_provider

        async def through(upstream: Upstream) -> None:
            exchange, has_begun = Exchange(self._engine, name, dialect, body, upstream, owner, as_chat), False
            headers["x-mstack-id"] = exchange.id

            def pass_on(part: Json) -> None:
                nonlocal has_begun
                if not has_begun:
                    headers.update({k: v for k, v in exchange.headers.items() if _HEADERS.search(k)})
                has_begun = True
                loop.call_soon_threadsafe(put, part)

            def count(_: Result) -> None:
                for result in exchange.results:
                    self._count(result)

            exchange.pending.when_made(count)
            await flows.run(exchange, pass_on)

        async def work() -> None:
            if is_native:
                try:
                    return await through(self._native(route, dialect, betas))
                except ProviderError as error:
                    if not (
                        dialect is RESPONSES and error.status in _NOT_THERE and await self._lacks_it(route)
                    ):
                        raise
                self._speaks_only_chat.add(route.endpoint())
            await through(Upstream(self._engine, route))

        await hand_over(work())

    async def _lacks_it(self, route: Route) -> bool:
        """Whether the server has no /responses. A request with no input tells that from a caller's 404."""
        import openai

        try:
            await self._native(route, RESPONSES, None).connection.post(
                {"model": route.model.partition("/")[2]}
            )
        except openai.OpenAIError as error:
            return getattr(error, "status_code", None) in _NOT_THERE
        return False

    async def count_tokens(self, route: Route, body: Json) -> int:
        """The tokens of a Messages request: by Anthropic's count for its own models, and else estimated."""

        async def work() -> int:
            if not self.is_native(route, MESSAGES):
                provider = self._engine.provider((*route.paths, route)[0].endpoint())
                return await provider.count(MESSAGES.to_chat(body)["messages"])
            sdk, client = _anthropic(route.endpoint())
            asked = body | {"model": route.model.removeprefix(_PREFIXES[MESSAGES])}
            try:
                counted = await client.post(f"{MESSAGES.path}/count_tokens", body=asked, cast_to=object)
            except sdk.APIError as error:
                status = getattr(error, "status_code", None)
                raise ProviderError(f"{route.model} did not count the tokens.", status=status) from None
            return int(counted["input_tokens"])

        return await hand_over(Clock(route.budget.timeout_s).within(work()))

    def _native(self, route: Route, dialect: Dialect, betas: str | None) -> ClientUpstream:
        """An upstream with the route's own key and address. It is made on the loop that runs requests."""
        endpoint = route.endpoint()
        if dialect is RESPONSES:
            import openai as sdk

            provider = self._engine.provider(endpoint)
            assert isinstance(provider, OpenAI)
            client, options = provider.client(), Json()
        else:
            sdk, client = _anthropic(endpoint)
            options = {"headers": {"anthropic-beta": betas}} if betas else {}
        post = functools.partial(client.post, dialect.path)
        connection = Connection(sdk, client, post, options, asyncio.get_running_loop())
        shared = self._provider(endpoint, _PREFIXES[dialect])
        return ClientUpstream(self._engine, route, dialect, connection, shared, is_callers=False)


def _anthropic(endpoint: Endpoint) -> tuple[Any, Any]:
    """Anthropic's SDK, and a client with the key and the address that LiteLLM would use."""
    try:
        import anthropic
    except ImportError:
        raise ConfigError(
            f"/v1/messages for {endpoint.model} needs the anthropic extra: run pip install '.[anthropic]' in "
            "M-Stack's folder."
        ) from None
    variable = endpoint.api_key_env or "ANTHROPIC_API_KEY"
    if not (key := read_key(variable)):
        raise ConfigError(f"{endpoint.model} needs an API key: set {variable}.")
    url = endpoint.base_url or os.environ.get("ANTHROPIC_API_BASE") or os.environ.get("ANTHROPIC_BASE_URL")
    url = url and url.rstrip("/").removesuffix(MESSAGES.path)
    return anthropic, _anthropic_client(anthropic, key, url or None)


@functools.lru_cache(maxsize=64)  # for its connections
def _anthropic_client(sdk: Any, key: str, url: str | None) -> Any:
    # The request's clock is the only timeout, and `pacing` the only retry layer.
    return sdk.AsyncAnthropic(api_key=key, base_url=url, max_retries=0, timeout=None)
