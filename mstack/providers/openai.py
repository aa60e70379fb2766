"""OpenAI, and any server that speaks its chat API."""

from __future__ import annotations

import functools
import os
from collections.abc import AsyncGenerator
from typing import Any

from mstack.config.sections import validated_url
from mstack.errors import ConfigError
from mstack.providers.chat import ChatProvider
from mstack.providers.replies import HEADERS, Json, events, from_body
from mstack.providers.secrets import read_key

_validated = functools.lru_cache(maxsize=64)(validated_url)  # each call asks several times


class OpenAI(ChatProvider):
    """The provider for `openai/` models."""

    _client: Any = None
    _made_with: tuple[str, str] | None = None  # the client's key and URL

    def _url(self) -> str | None:
        url = self.endpoint.base_url or os.environ.get("OPENAI_BASE_URL")
        try:
            return _validated(url) if url else None
        except ValueError as error:
            raise ConfigError(f"OPENAI_BASE_URL {error}.") from None

    def key(self) -> str | None:
        key = super().key() or read_key("OPENAI_API_KEY")
        if not key and not self._url():  # a server of one's own often needs none
            raise self.no_key()
        return key

    def load(self) -> None:
        import openai

        # The request's clock is the only timeout, and `pacing` the only retry layer.
        self._client = self._client or openai.AsyncOpenAI(api_key="none", max_retries=0, timeout=None)

    def client(self) -> Any:
        """The SDK's client, with the key and URL as they are now."""
        self.load()
        now = self.key() or "none", self._url() or "https://api.openai.com/v1"
        if now != self._made_with:
            self._client, self._made_with = self._client.with_options(api_key=now[0], base_url=now[1]), now
        return self._client

    async def _parts(self, params: Json) -> AsyncGenerator[Json]:
        import httpx2

        create = self.client().chat.completions.with_streaming_response.create
        try:
            async with create(model=self.name, messages=[], extra_body=params) as reply:
                first = {HEADERS: dict(reply.headers)}
                if "event-stream" not in reply.headers.get("content-type", ""):
                    yield from_body(await reply.text()) | first
                    return
                async for line in reply.iter_lines():
                    for event in events([line]):
                        yield event | first
                        first = {}
        except httpx2.HTTPError as error:  # the SDK lets these through once the body has begun
            raise OSError(f"the reply was cut ({type(error).__name__})") from None

    async def send(self, params: Json) -> Json:
        import httpx2

        # The body is read here because the SDK's types are stricter than compatible servers are.
        body = {"model": self.name, **params}
        reply = await self.client().post("/chat/completions", body=body, cast_to=httpx2.Response)
        return from_body(reply.text) | {HEADERS: dict(reply.headers)}
