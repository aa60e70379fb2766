"""Which fields of a request go with the further calls that are made for it, such as the judge's."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from mstack.config import Endpoint

# Each privacy setting, with a test of whether its value restricts anything. None is ever dropped.
_PRIVACY = {
    "store": lambda value: value is False,
    "prompt_cache_retention": lambda value: value != "24h",
    "provider": lambda value: (
        isinstance(value, dict)
        and bool(
            value.get("zdr") or value.get("data_collection") == "deny" or value.keys() & {"only", "ignore"}
        )
    ),
    "inference_geo": lambda value: value != "global",
    "storage_routing": bool,
}
# These choose where the text goes. Another server would not know them, and might ignore them in silence.
_FOR_ONE_SERVER = ("provider", "inference_geo", "storage_routing")
# These are dropped if the server refuses them (see quirks.py).
_OTHERS = ("safety_identifier", "user", "reasoning_effort")


def carried(params: Mapping[str, Any], to_same_server: bool = True) -> dict[str, Any]:
    """The fields of a request that a further call keeps. Another server gets only `safety_identifier`."""
    names = (*privacy(params), *_OTHERS) if to_same_server else ("safety_identifier",)
    return {name: params[name] for name in names if params.get(name) is not None}


def privacy(params: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a request that restrict what may be done with its text."""
    given = {name: params[name] for name in _PRIVACY if params.get(name) is not None}
    return {name: value for name, value in given.items() if _PRIVACY[name](value)}


def bound_to_server(params: Mapping[str, Any]) -> list[str]:
    """The names of the privacy settings that only the request's own server can keep."""
    return [name for name in privacy(params) if name in _FOR_ONE_SERVER]


def server_of(endpoint: Endpoint) -> str:
    """The address of an endpoint's server, or the name of its vendor if it has the usual one."""
    vendor = vendor_of(endpoint)
    url = urlsplit(endpoint.base_url or (os.environ.get("OPENAI_BASE_URL", "") if vendor == "openai" else ""))
    return url.netloc + url.path.rstrip("/").removesuffix("/v1") or vendor


def vendor_of(endpoint: Endpoint) -> str:
    """Whose API an endpoint speaks, such as `openai` or `anthropic`."""
    kind, *rest = endpoint.model.split("/")
    return rest[0] if kind == "litellm" and rest[1:] else kind
