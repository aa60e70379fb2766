"""Reading the proxy's requests and replies as chat, whichever API they came in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mstack.config import Route
from mstack.episode import Message
from mstack.errors import InputError
from mstack.integrations.chat import Chat, parsed, read_chat
from mstack.integrations.dialects import CHAT, RESPONSES, Dialect
from mstack.integrations.dialects.base import picked, reading
from mstack.learn.engine import LearningEngine
from mstack.providers.carried import privacy
from mstack.providers.replies import Json

_OWN = ("litellm_metadata", "metadata")  # where LiteLLM keeps what it does not send to the provider


class Written(NamedTuple):
    """A reply's choices, as chat has them, and what the provider's own tools found for it."""

    choices: list[Json]
    results: Sequence[Message] = ()


def written(dialect: Dialect, reply: Json) -> Written:
    """Return what a reply in this dialect says."""
    return Written(dialect.to_completion(reply)["choices"], dialect.hosted_results(reply))


def take_options(data: Json, dialect: Dialect) -> None:
    """Move a request's `mstack` to LiteLLM's own metadata, as it would else be sent on to the provider."""
    if "mstack" in data:
        # In the other APIs `metadata` is the provider's, unless LiteLLM has made it its own for this path.
        name = "metadata" if dialect is CHAT or "litellm_metadata" not in data else "litellm_metadata"
        data[name] = data.get(name) or {}
        data[name]["mstack"] = data.pop("mstack")


def read_request(
    engine: LearningEngine, data: Json, dialect: Dialect, name: str, route: Route, reply: Written | None
) -> Chat:
    """Read a request's messages and options. The model, route and files are the operator's choice.

    It raises InputError if the reply to this request could not be checked.
    """
    with reading("The request"):
        body, field = dialect.to_chat(data), dialect.uncheckable(data)
        options = next(filter(None, ((data.get(own) or {}).get("mstack") for own in _OWN)), None)
    if dialect is RESPONSES and data.get("previous_response_id"):
        field = "previous_response_id"  # the earlier turns, which may hold the sources, are at the provider
    if field:
        raise InputError(f"This guardrail cannot check a request with {field}. Send every turn in input.")
    own = picked(body, "messages", "n", "functions", "response_format")
    if reply and reply.results:
        own["messages"] = [*own["messages"], *reply.results]
    chat = read_chat(engine, parsed(own | {"model": name, "mstack": options}), name, route)
    if data.get("stream") and (chat.body.n or 1) > 1 and route.mode == "enforce":
        raise InputError("LiteLLM does not say how each choice of a stream ended. Use n=1, or no stream.")
    # The judge's call stays as private as the request, and a ticket says whom it is for.
    kept = privacy(data) | picked(body, "user", "safety_identifier")
    return replace(chat, route=route.model_copy(update={"params": route.params | kept}))
