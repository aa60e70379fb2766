"""What each API must be able to do: turn its requests and replies into chat's, and back."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from mstack.episode import Message
from mstack.errors import InputError
from mstack.integrations.chat import Chat, Decided
from mstack.integrations.completions import is_as_written, origin_of
from mstack.providers.base import wants_json
from mstack.providers.replies import Json
from mstack.result import Usage

NATIVE = "_native"  # in a chat completion that was translated, the reply that it was made from

Slot = tuple[Json, str]  # an object, and the key in it that holds a piece of text


class Dialect(ABC):
    """One API's form of a request, a reply and a stream. Every method is pure."""

    path: str  # under the SDK's base URL
    cap: str  # the field that caps a reply's tokens
    kept: tuple[str, ...] = ()  # privacy settings that chat has no field for, and that every call keeps
    end_of_stream = b""

    @abstractmethod
    def to_chat(self, body: Json) -> Json:
        """The request as a chat request. Fields that chat does not have are left out."""

    @abstractmethod
    def from_chat(self, params: Json) -> Json:
        """A chat request of M-Stack's own, such as the judge's, in this form. It holds only text."""

    @abstractmethod
    def asking(self, body: Json, messages: Sequence[Message]) -> Json:
        """The request with its question as `messages` has it, which is with the retrieved passages."""

    @abstractmethod
    def with_params(self, body: Json, params: Json) -> Json:
        """The request with those of a route's `params` that it can hold and does not set itself."""

    def others(self, body: Json) -> Json:
        """The request's fields that can change an answer, and that `to_chat` leaves out."""
        return {}

    def to_send(self, body: Json) -> Json:
        """The request as the provider gets it, which asks for whatever the checks need in the reply."""
        return body

    def uncheckable(self, body: Json) -> str | None:
        """The field of the request that keeps M-Stack from checking its reply, if it has one."""
        return None

    def has_hosted_tools(self, body: Json) -> bool:
        """Whether the provider may run tools itself, so that sources come with the reply."""
        return False

    def has_only_functions(self, body: Json) -> bool:
        """Whether each of the request's tools is one that chat has too."""
        return True

    def hosted_results(self, reply: Json) -> list[Message]:
        """What the provider's own tools found for this reply, as tool calls and their results."""
        return []

    @abstractmethod
    def to_completion(self, reply: Json) -> Json:
        """The reply as a chat completion."""

    @abstractmethod
    def from_completion(self, completion: Mapping[str, Any], body: Json, id: str) -> Json:
        """A chat completion's first choice as the reply to `body`. `id` is that of the logged request."""

    @abstractmethod
    def rewritten(self, reply: Json, text: str, is_as_written: bool, is_refusal: bool = False) -> Json:
        """The reply with `text` as its only piece of text.

        Unless the model's reply passed as it was written, its tool calls, citations and readable reasoning
        are left out, as they could repeat what was withheld.
        """

    @abstractmethod
    def with_usage(self, reply: Json, usage: Usage) -> Json:
        """The reply, or a closing event of its stream, with the tokens of all of the request's calls."""

    def reply(self, body: Json, chat: Chat, decided: Sequence[Decided], in_one_piece: bool = False) -> Json:
        """What the caller gets: the model's own reply, changed only where the decision calls for it."""
        ((result, sample),) = decided
        origin = origin_of(sample)
        reply = origin.get(NATIVE) or self.from_completion(origin, body, result.id)
        is_own = is_as_written(result, sample)
        if in_one_piece or not is_own:
            is_refusal = result.action == "abstain" and wants_json(chat.route.params)
            reply = self.rewritten(reply, result.text, is_own, is_refusal)
        return self.with_usage(reply, result.usage) | {"mstack": result.to_dict()}

    @abstractmethod
    def events(self, reply: Json, body: Json) -> Iterator[Json]:
        """A whole reply as the events of a stream, with one event for each piece of text."""

    @abstractmethod
    def so_far(self, events: Sequence[Json]) -> Json:
        """The reply that these events make, though their stream may not have ended."""

    @abstractmethod
    def is_closing(self, event: Json) -> bool:
        """Whether the event says how the reply ended, so that it has to wait for the verdict."""

    def whole(self, events: Sequence[Json]) -> Json:
        """The reply that a stream makes. It raises ValueError if the stream ended early."""
        if not any(map(self.is_closing, events)):
            raise ValueError("the stream ended early")
        return self.so_far(events)

    @abstractmethod
    def text_in(self, event: Json) -> Slot | None:
        """Where the event holds a further piece of the answer's text, if it does."""

    def delta_in(self, event: Json) -> Slot | None:
        """Where the event holds a further piece of any string, such as a tool call's arguments."""
        return self.text_in(event)

    @abstractmethod
    def marked(self, event: Json, mark: Json) -> Json:
        """A closing event with `mark` as its `mstack`."""

    def may_begin_early(self, body: Json, so_far: Json) -> bool:
        """Whether text may go out before the rest of the reply that has come so far."""
        return True

    def numbered(self, event: Json, number: int) -> Json:
        """The event with its place in the stream, in an API that counts them."""
        return event

    def wire(self, event: Json) -> bytes:
        """The event as a server-sent event."""
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()

    @abstractmethod
    def error(self, status: int, message: str, code: str | None, in_stream: bool = False) -> Json:
        """An error as this API's SDK expects it."""


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Raise InputError if a caller's JSON turns out not to have the shape that its API gives it."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{what} lacks the field {error}.") from None
    except (TypeError, AttributeError, IndexError, ValueError):
        raise InputError(f"{what} has a field of the wrong type.") from None


def picked(source: Mapping[str, Any], *names: str, **renamed: str) -> Json:
    """The named fields that are set. Each keyword is a field's new name, and its value the old one."""
    pairs = {name: name for name in names} | renamed
    return {new: source[old] for new, old in pairs.items() if source.get(old) is not None}


def tool_call(id: str, name: str, arguments: object) -> Json:
    """A chat message's call of a tool."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


def tool_turns(call: Json, results: Iterable[str]) -> list[Message]:
    """A tool call that has been run, with a message for each result, so that each is a source of its own."""
    return [
        turn
        for number, text in enumerate(filter(str.strip, results))
        for id in [f"{call['id']}-{number}"]
        for turn in (
            {"role": "assistant", "content": None, "tool_calls": [call | {"id": id}]},
            {"role": "tool", "tool_call_id": id, "content": text},
        )
    ]


def titled(title: object, text: str) -> str:
    """A source's text under its title as a heading, so that a citation can name it."""
    return f"# {' '.join(str(title).split())}\n\n{text}" if title and text.strip() else text


def content_of(parts: list[Json]) -> str | list[Json]:
    """A chat message's content: a string if it is one piece of text, as every server accepts that."""
    return parts[0]["text"] if len(parts) == 1 and parts[0]["type"] == "text" else parts or ""


def as_completion(reply: Json, message: Json, finish: str, prompt_tokens: int, output_tokens: int) -> Json:
    """A chat completion with one choice, which keeps the reply that it was made from."""
    return {
        "id": reply.get("id"),
        "model": reply.get("model"),
        "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}],
        "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": output_tokens},
        NATIVE: reply,
    }


def openai_error(status: int, message: str, code: str | None) -> Json:
    """An error in the form that OpenAI gives it."""
    kind = (
        "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    )
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}
