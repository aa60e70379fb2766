"""Reading a provider's error: what it says, and how a request must change to be accepted."""

from __future__ import annotations

from typing import Any

from mstack.errors import InputError
from mstack.providers import quirks
from mstack.providers.pacing import retry_after


class TooLong(InputError):
    """The prompt does not fit the model's window."""


class Refused(Exception):
    """The server refused these optional parameters."""

    def __init__(self, options: list[quirks.Optional]) -> None:
        self.options = options


class NoRoom(Exception):
    """The prompt and the reply's cap together do not fit the model's window."""

    def __init__(self, window: int) -> None:
        self.window = window


class OverLimit(Exception):
    """The reply's cap is more than the model may write."""

    def __init__(self, limit: int) -> None:
        self.limit = limit


def message_of(error: Exception) -> object:
    """The server's own words. Gemini puts its error in a list, which the SDK's message leaves out."""
    body = getattr(error, "body", None)
    body = body[0] if isinstance(body, list) and body else body
    if not isinstance(body, dict):
        return f"{error} - {body}" if body and str(body) not in str(error) else error
    inner = body["error"] if isinstance(body.get("error"), dict) else body
    return inner.get("message") or body


def text_of_error(error: Exception) -> str:
    """All the text of an error, for patterns to search.

    The SDK's message leaves out the code, and in LiteLLM the error's class stands for it.
    """
    body = getattr(error, "body", None)
    if isinstance(body, dict) and isinstance(body.get("detail"), list):  # FastAPI's, which echoes the request
        return str([[part.get("loc"), part.get("msg")] for part in body["detail"] if isinstance(part, dict)])
    return f"{type(error).__name__} {error} {body or ''}"


def wait_asked(error: Any) -> float | None:
    """The seconds that an error asks the caller to wait, in its headers or else in its text."""
    response = getattr(error, "response", None)
    headers = getattr(error, "litellm_response_headers", None) or getattr(response, "headers", {})
    return retry_after(headers) or quirks.wait_in(text_of_error(error))
