"""Authenticating callers, limiting what they send, and wording refusals."""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
import json
import logging
from collections.abc import Sequence
from typing import Any

from fastapi import Request
from starlette.requests import ClientDisconnect

from mstack.errors import ConfigError, InputError, OutOfTime, Overloaded, ProviderError
from mstack.integrations.dialects import Dialect
from mstack.providers.replies import Json

logger = logging.getLogger("mstack")

BODY_LIMIT = 32 * 2**20  # bytes
DEPTH_LIMIT = 64


class Refusal(Exception):
    """An HTTP error for the caller."""

    def __init__(
        self, status: int, message: str, code: str | None = None, retry_after: int | None = None
    ) -> None:
        self.status, self.message, self.code = status, message, code
        self.headers = {"retry-after": str(retry_after)} if retry_after else {}

    def body(self, dialect: Dialect, in_stream: bool = False) -> Json:
        """The error in the form that this API's SDK expects."""
        return dialect.error(self.status, self.message, self.code, in_stream)


def refusal_for(error: Exception) -> Refusal:
    """The refusal to send for an error.

    The details of a fault in the server go only to its log, as they may name files and hosts.
    """
    if isinstance(error, Refusal):
        return error
    if isinstance(error, InputError) and not isinstance(error, ConfigError):
        return Refusal(400, str(error))
    if isinstance(error, Overloaded):
        return Refusal(429, str(error), "overloaded", error.retry_after)
    if isinstance(error, OutOfTime):
        return Refusal(504, str(error), "timeout")
    if isinstance(error, ProviderError) and error.status in (400, 422):
        return Refusal(400, str(error), "provider_refused")
    logger.error("A request failed: %s", error, exc_info=None if hasattr(error, "usage") else error)
    if isinstance(error, ProviderError):
        return Refusal(502, "The route's model gave no reply. The server's log says why.", "provider_failed")
    return Refusal(500, "The server failed. Its log says why.")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def owner_of(request: Request, keys: Sequence[str]) -> str | None:
    """Authenticate a request, and return a name for its API key, or None on a server that has no keys."""
    if not keys:
        if not is_loopback(request.url.hostname or ""):  # a web page whose name was pointed at this machine
            raise Refusal(403, "This server has no API keys, so it answers only as localhost.")
        return None
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if not scheme:  # Anthropic's SDK sends its key so
        scheme, given = "bearer", request.headers.get("x-api-key", "")
    digest = hashlib.sha256(given.strip().encode()).digest()
    matches = [hmac.compare_digest(digest, hashlib.sha256(key.encode()).digest()) for key in keys]
    if scheme.lower() != "bearer" or not any(matches):
        raise Refusal(401, "The API key is missing or wrong.", "invalid_api_key")
    return hashlib.sha256(b"owner" + digest).hexdigest()[:24]


async def json_of(request: Request) -> Json:
    """Read a request's body as a JSON object, within the limits on its size and depth."""
    # A web page can post other types to loopback without the browser asking first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(415, "Send JSON, with the header Content-Type: application/json.")
    too_large = Refusal(413, f"The body is over the limit of {BODY_LIMIT // 2**20} MiB.")
    if int(request.headers.get("content-length") or 0) > BODY_LIMIT:
        raise too_large
    data = bytearray()
    try:
        async for piece in request.stream():
            data += piece
            if len(data) > BODY_LIMIT:
                raise too_large
    except ClientDisconnect:
        raise Refusal(499, "The caller left.") from None
    too_deep = Refusal(400, f"The body is nested over the limit of {DEPTH_LIMIT} levels.")
    try:
        body = json.loads(data)
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise Refusal(400, f"The body is not valid JSON: {str(error)[:200]}.") from None
    level: list[Any] = [body]
    for _ in range(DEPTH_LIMIT):
        inside = (item for one in level for item in (one.values() if isinstance(one, dict) else one))
        level = [item for item in inside if isinstance(item, dict | list)] if isinstance(body, dict) else []
    if level:
        raise too_deep
    if not isinstance(body, dict):
        raise Refusal(400, "The body must be a JSON object.")
    return body
