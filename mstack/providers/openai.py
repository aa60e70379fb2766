"""OpenAI, and any server that speaks its chat API."""

from __future__ import annotations

import os
from typing import Any

from mstack.config.route import checked_url
from mstack.errors import ConfigError
from mstack.providers.chat import ChatProvider
from mstack.providers.replies import Json, from_body
from mstack.providers.secrets import read_key


class OpenAI(ChatProvider):
    _client: Any = None

    def _url(self) -> str | None:
        url = self.endpoint.base_url or os.environ.get("OPENAI_BASE_URL")
        try:
            return checked_url(url) if url else None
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

    async def send(self, params: Json) -> Json:
        client = self._client.with_options(
            api_key=self.key() or "none", base_url=self._url() or "https://api.openai.com/v1"
        )
        # The body is read here because the SDK's types are stricter than compatible servers are.
        return from_body(
            await client.post("/chat/completions", body={"model": self.name, **params}, cast_to=str)
        )
