"""OpenAI's chat completions, which need no translation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mstack.episode import Message
from mstack.integrations.chat import Chat, Decided
from mstack.integrations.completions import DONE, chunks, completion, event, with_usage
from mstack.integrations.dialects.base import Dialect, Slot, openai_error
from mstack.providers.replies import Json, from_chunks
from mstack.result import Usage


class ChatCompletions(Dialect):
    """The dialect of `/chat/completions`."""

    path = "/chat/completions"
    cap = "max_completion_tokens"
    end_of_stream = DONE

    def to_chat(self, body: Json) -> Json:
        return body

    def from_chat(self, params: Json) -> Json:
        return params

    def asking(self, body: Json, messages: Sequence[Message]) -> Json:
        return body | {"messages": list(messages)}

    def with_params(self, body: Json, params: Json) -> Json:
        return params | body

    def to_completion(self, reply: Json) -> Json:
        return reply

    def from_completion(self, completion: Mapping[str, Any], body: Json, id: str) -> Json:
        own = {name: value for name, value in completion.items() if not name.startswith("_")}
        return own | {"id": f"chatcmpl-{id}", "object": "chat.completion"}

    def rewritten(self, reply: Json, text: str, is_as_written: bool, is_refusal: bool = False) -> Json:
        first = reply["choices"][0]
        message = (first["message"] if is_as_written else {"role": "assistant"}) | {"content": text}
        return reply | {"choices": [first | {"message": message, "logprobs": None}]}

    def with_usage(self, reply: Json, usage: Usage) -> Json:
        return reply | {"usage": with_usage(reply["usage"], [usage])} if reply.get("usage") else reply

    def reply(self, body: Json, chat: Chat, decided: Sequence[Decided], in_one_piece: bool = False) -> Json:
        return completion(chat, decided)

    def events(self, reply: Json, body: Json) -> Iterator[Json]:
        return chunks(reply, body.get("stream_options"))

    def so_far(self, events: Sequence[Json]) -> Json:
        return from_chunks([{"choices": [{"finish_reason": "stop"}]}, *events]) | {
            "object": "chat.completion"
        }

    def whole(self, events: Sequence[Json]) -> Json:
        return from_chunks(events) | {"object": "chat.completion"}

    def is_closing(self, event: Json) -> bool:
        choices = event.get("choices") or ()
        return any(one.get("finish_reason") for one in choices) or bool(event.get("usage") and not choices)

    def text_in(self, event: Json) -> Slot | None:
        deltas = (choice.get("delta") or {} for choice in event.get("choices") or ())
        return next(
            ((d, "content") for d in deltas if d.get("content") and isinstance(d["content"], str)), None
        )

    def marked(self, event: Json, mark: Json) -> Json:
        return event | {"mstack": mark}

    def wire(self, data: Json) -> bytes:
        return event(data)

    def error(self, status: int, message: str, code: str | None, in_stream: bool = False) -> Json:
        return openai_error(status, message, code)
