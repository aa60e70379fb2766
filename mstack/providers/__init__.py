"""Model adapters: `local/`, `openai/` and `litellm/` behind one interface."""

from __future__ import annotations

from mstack.config import Endpoint
from mstack.providers.base import Provider


def connect(endpoint: Endpoint) -> Provider:
    """A provider for an endpoint. This imports no heavy library and calls no server."""
    kind, _, name = endpoint.model.partition("/")
    if kind == "local":
        from mstack.providers.local import Local

        return Local(name)
    if kind == "openai":
        from mstack.providers.openai import OpenAI

        return OpenAI(name, endpoint)
    from mstack.providers.litellm import LiteLLM

    return LiteLLM(name, endpoint)
