"""OpenAI, and any server that speaks its chat API."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from pydantic_core import to_json

from mstack.config.sections import validated_url
from mstack.errors import ConfigError
from mstack.providers.chat import ChatProvider
from mstack.providers.replies import HEADERS, Json, events, from_body
from mstack.providers.secrets import read_key

_validated = functools.lru_cache(maxsize=64)(validated_url)  # each call asks several times


class OpenAI(ChatProvider):
    """The provider for `openai/` models."""

    _client: Any = None
    _http: Any = None  # the HTTP client that the SDK's client uses
    _target: tuple[Any, Any]  # the URL and headers of a call for a whole reply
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
        if not self._client:
            self._http = http = openai.DefaultAsyncHttpxClient(timeout=None)
            self._client = openai.AsyncOpenAI(api_key="none", max_retries=0, timeout=None, http_client=http)

    def client(self) -> Any:
        """The SDK's client, with the key and URL as they are now."""
        self.load()
        now = self.key() or "none", self._url() or "https://api.openai.com/v1"
        if now != self._made_with:
            base, _, query = now[1].partition("?")  # the SDK would put the path after the query
            self._client = self._client.with_options(
                api_key=now[0], base_url=base, set_default_query=dict(parse_qsl(query))
            )
            self._target, self._made_with = _target_of(self._client, self._http), now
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
        import anyio
        import httpx2
        import openai

        # The SDK only sets the call up. Its types are stricter than compatible servers are, and building
        # each request anew in it took a sixth of a busy server's time.
        self.client()
        (url, headers), body = self._target, to_json({"model": self.name, **params})
        request = httpx2.Request(
            "POST", url, headers=headers, cookies=self._http.cookies or None, content=body
        )
        try:
            reply = await self._http.send(request)
        except (httpx2.RequestError, OSError, anyio.EndOfStream) as error:  # the last two come from TLS
            raise openai.APIConnectionError(request=request) from error
        if not reply.is_success:
            raise _status_error(reply)
        return from_body(reply.text) | {HEADERS: dict(reply.headers)}


def _target_of(client: Any, http: Any) -> tuple[Any, Any]:
    """The URL and the headers with which an SDK client asks for a chat completion."""
    base, headers = client.base_url, http.headers.copy()
    for own in (client.auth_headers, client.default_headers):
        headers.update({name: value for name, value in own.items() if isinstance(value, str)})
    url = base.copy_with(raw_path=base.raw_path + b"chat/completions")
    return url.copy_merge_params(client.default_query), headers


def _status_error(reply: Any) -> Exception:
    """The SDK's error for a reply whose status is not a success."""
    import openai

    body = reply.text.strip()
    with suppress(ValueError, RecursionError):
        body = json.loads(body)
    body = body.get("error", body) if isinstance(body, dict) else body
    said = body.get("message") if isinstance(body, dict) else None
    message = f"Error code: {reply.status_code}" + (f" - {said}" if said else "")
    return openai.APIStatusError(message, response=reply, body=body)
