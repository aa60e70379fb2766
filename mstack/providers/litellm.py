"""Every other provider, through LiteLLM. This is the only module that imports it."""

from __future__ import annotations

import os
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from mstack.errors import ConfigError
from mstack.providers.chat import ChatProvider
from mstack.providers.replies import HEADERS, Json, from_chunks

_THEIRS = "llm_provider-"  # how LiteLLM marks the headers that the provider sent
_NO_KEY = re.compile(
    r"missing.{0,30}(?:api.?key|credentials)|api.?key.{0,40}must be set|no key is set", re.IGNORECASE
)


class LiteLLM(ChatProvider):
    """The provider for `litellm/` models."""

    _litellm: Any

    def load(self) -> None:
        # Otherwise it downloads a price list and Anthropic's beta headers, and loads any .env file.
        os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
        os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
        try:
            import litellm
        except ImportError:
            raise ConfigError(
                f"{self.endpoint.model} needs the litellm extra: run pip install '.[litellm]' in "
                "M-Stack's folder."
            ) from None
        litellm.suppress_debug_info = True  # it prints advice to standard output, which --json owns
        self._litellm = litellm

    async def send(self, params: Json) -> Json:
        parts = [part async for part in self._parts(params)]
        return from_chunks(parts) if params.get("stream") else parts[0]

    async def _parts(self, params: Json) -> AsyncGenerator[Json]:
        reply = await self._litellm.acompletion(
            model=self.name,
            api_base=self.endpoint.base_url,
            api_key=self.key(),
            num_retries=0,
            max_retries=0,
            drop_params=False,  # a refusal is noted in the trace, where a silent drop is not
            cache={"no-cache": True, "no-store": True},
            # LiteLLM drops `user` for a model that it does not know. What is named here is sent as it is.
            allowed_openai_params=["user"] if "user" in params and self.name.startswith("openai/") else None,
            **params,
        )
        given = reply._hidden_params.get("additional_headers") or {}
        first = {
            HEADERS: {k.removeprefix(_THEIRS): str(v) for k, v in given.items() if k.startswith(_THEIRS)}
        }
        if not params.get("stream"):
            yield reply.model_dump(warnings=False) | first
            return
        async with aclosing(reply):
            async for chunk in reply:
                yield chunk.model_dump(warnings=False) | first
                first = {}

    def cost(self, prompt_tokens: int, completion_tokens: int) -> float | None:
        prices = self._litellm.model_cost
        price = prices.get(self.name) or prices.get(self.name.partition("/")[2]) or {}
        if "input_cost_per_token" not in price or "output_cost_per_token" not in price:
            return None
        return float(
            prompt_tokens * price["input_cost_per_token"] + completion_tokens * price["output_cost_per_token"]
        )

    def lacks_key(self, status: int, text: str) -> bool:
        return not self.key() and bool(_NO_KEY.search(text))

    def no_key(self) -> ConfigError:
        if self.endpoint.api_key_env:
            return super().no_key()
        wanted = self._litellm.validate_environment(self.name)["missing_keys"]
        return ConfigError(
            f"{self.endpoint.model} needs an API key: set {' or '.join(wanted) or 'api_key_env'}."
        )
