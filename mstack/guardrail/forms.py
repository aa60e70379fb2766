"""The replies and streams of `/responses` and `/v1/messages`, as LiteLLM hands them to a guardrail."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Any

from litellm.types.llms.openai import GenericEvent, ResponsesAPIResponse
from litellm.types.utils import ModelResponse, ModelResponseStream
from pydantic import BaseModel

from mstack.integrations.dialects import CHAT, MESSAGES, RESPONSES, Dialect
from mstack.providers.replies import Json, events


def dialect_of_reply(reply: Any) -> Dialect | None:
    """Return the dialect of a whole reply, or None if it is in none that can be checked."""
    if isinstance(reply, ModelResponse):
        return CHAT
    if isinstance(reply, ResponsesAPIResponse):
        return RESPONSES
    return MESSAGES if isinstance(reply, dict) and reply.get("type") == "message" else None


def dialect_of_chunk(chunk: Any, asked_in: Dialect | None) -> Dialect | None:
    """Return the dialect of a stream's chunk. Cursor's endpoint asks in one and streams in another."""
    if isinstance(chunk, ModelResponseStream):
        return CHAT
    is_native = isinstance(chunk, BaseModel if asked_in is RESPONSES else bytes | str | dict)
    return asked_in if is_native and asked_in is not CHAT else None


def as_json(reply: Any) -> Json:
    """Return a reply or an event as plain JSON data."""
    if isinstance(reply, BaseModel):
        return reply.model_dump(mode="json", exclude_none=True, warnings=False)
    return dict(reply)


def with_fields(reply: Any, fields: Json) -> Any:
    """Return a copy of a reply with these fields set. LiteLLM's cache keeps the model's own."""
    if isinstance(reply, dict):
        return reply | fields
    copy, typed = reply.model_copy(), ResponsesAPIResponse(**as_json(reply) | fields)
    for name in fields:
        setattr(copy, name, getattr(typed, name))
    return copy


async def native_events(first: Any, rest: AsyncIterator[Any]) -> AsyncIterator[tuple[Json, Any]]:
    """Yield each event of a stream as JSON, with the chunk that holds just that event.

    Anthropic's come as raw server-sent events, which the network may have cut anywhere.
    """
    unread, chunk = b"", first
    while chunk is not None:
        if isinstance(chunk, bytes | str):
            *lines, unread = (unread + (chunk.encode() if isinstance(chunk, str) else chunk)).split(b"\n")
            for event in events(line.decode(errors="replace") for line in lines):
                yield event, as_chunk(MESSAGES, event)
        else:
            yield as_json(chunk), chunk
        chunk = await anext(rest, None)


def as_chunk(dialect: Dialect, event: Json) -> Any:
    """Return an event in the form that the proxy sends on."""
    return dialect.wire(event) if dialect is MESSAGES else GenericEvent(**event)


def marked(dialect: Dialect, event: Json, chunk: Any, mark: Json) -> Any:
    """Return a chunk as it is, or with `mark` as its `mstack` if it closes the stream."""
    if not dialect.is_closing(event):
        return chunk
    if dialect is MESSAGES:
        return as_chunk(dialect, dialect.marked(event, mark))
    return chunk.model_copy(update={"response": with_fields(chunk.response, {"mstack": mark})})
