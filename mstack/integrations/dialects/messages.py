"""Anthropic's Messages API: its replies and streams. Its requests are in messages_request.py."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from mstack.episode import Message
from mstack.integrations.dialects import messages_request as request
from mstack.integrations.dialects.base import Dialect, Slot, as_completion, picked, tool_call
from mstack.providers.base import text_of
from mstack.providers.replies import Json
from mstack.result import Usage

_FINISH = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "pause_turn": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
_STOP = {"tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}
_CACHED = ("cache_read_input_tokens", "cache_creation_input_tokens")  # `input_tokens` leaves these out
_THOUGHTS = ("thinking", "redacted_thinking")
_HOW_IT_STOPPED = ("stop_reason", "stop_sequence", "stop_details")
_PLAIN_FIELDS = ("id", "type", "role", "model", "usage", "container", *_HOW_IT_STOPPED)


class Messages(Dialect):
    """The dialect of `/v1/messages`."""

    path = "/v1/messages"
    cap = "max_tokens"
    kept = ("metadata", "inference_geo", "user_profile_id", "workspace_id")

    def to_chat(self, body: Json) -> Json:
        return request.to_chat(body)

    def from_chat(self, params: Json) -> Json:
        return request.from_chat(params)

    def asking(self, body: Json, messages: Sequence[Message]) -> Json:
        return request.asking(body, messages)

    def with_params(self, body: Json, params: Json) -> Json:
        return picked(params, "top_p", "top_k", "thinking", "inference_geo") | body

    def others(self, body: Json) -> Json:
        return picked(body, "thinking", "top_k") | picked(body.get("output_config") or {}, "effort")

    def has_hosted_tools(self, body: Json) -> bool:
        return bool(body.get("mcp_servers")) or not all(
            map(request.is_run_by_caller, body.get("tools") or ())
        )

    def has_only_functions(self, body: Json) -> bool:
        return all(map(request.is_own_tool, body.get("tools") or ()))

    def hosted_results(self, reply: Json) -> list[Message]:
        return request.hosted_results(reply["content"])

    def to_completion(self, reply: Json) -> Json:
        message, usage = request.said_in(reply["content"]), reply.get("usage") or {}
        if reply.get("stop_reason") == "pause_turn":  # the caller has to send it back, as with a tool call
            message.setdefault("tool_calls", [tool_call(reply["id"], "pause_turn", {})])
        read = sum(usage.get(name) or 0 for name in ("input_tokens", *_CACHED))
        finish = _FINISH.get(reply.get("stop_reason") or "end_turn", "error")
        return as_completion(reply, message, finish, read, usage.get("output_tokens") or 0)

    def from_completion(self, completion: Mapping[str, Any], body: Json, id: str) -> Json:
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        text, calls = text_of(choice["message"].get("content")), choice["message"].get("tool_calls") or ()
        content: list[Json] = [{"type": "text", "text": text}] if text else []
        content += [
            {"type": "tool_use", "id": call["id"], "name": call["function"]["name"]}
            | {"input": _object(call["function"]["arguments"])}
            for call in calls
        ]
        return {
            "id": f"msg_{id}",
            "type": "message",
            "role": "assistant",
            "model": completion.get("model") or body["model"],
            "content": content,
            "stop_reason": _STOP.get(choice.get("finish_reason"), "tool_use" if calls else "end_turn"),
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.get("prompt_tokens") or 0,
                "output_tokens": usage.get("completion_tokens") or 0,
            },
        }

    def rewritten(self, reply: Json, text: str, is_as_written: bool, is_refusal: bool = False) -> Json:
        if not is_as_written:  # a server's own fields could repeat the text
            reply = {name: value for name, value in reply.items() if name in _PLAIN_FIELDS}
        if is_refusal:  # the SDK would parse a text block as the JSON that was asked for
            details = {"type": "refusal", "category": None, "explanation": text}
            return reply | {"content": [], "stop_reason": "refusal", "stop_details": details}
        blocks = reply["content"] if is_as_written else []
        cited = [one for block in blocks if block["type"] == "text" for one in block.get("citations") or ()]
        own = {"type": "text", "text": text} | ({"citations": cited} if cited else {})
        reply = reply | {"content": [own, *(block for block in blocks if block["type"] == "tool_use")]}
        is_waiting = not is_as_written and reply.get("stop_reason") in (None, "tool_use", "pause_turn")
        return reply | {"stop_reason": "end_turn"} if is_waiting else reply

    def with_usage(self, reply: Json, usage: Usage) -> Json:
        if not (own := reply.get("usage")):
            return reply
        fresh = max(0, usage.prompt_tokens - sum(own.get(name) or 0 for name in _CACHED))
        return reply | {"usage": own | {"input_tokens": fresh, "output_tokens": usage.completion_tokens}}

    def events(self, reply: Json, body: Json) -> Iterator[Json]:
        stopped, mark = {name: reply.get(name) for name in _HOW_IT_STOPPED}, picked(reply, "mstack")
        yield {"type": "message_start", "message": reply | dict.fromkeys(stopped) | {"content": []}}
        for index, block in enumerate(reply["content"]):
            blank, deltas = _in_pieces(block)
            yield {"type": "content_block_start", "index": index, "content_block": block | blank}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": stopped, "usage": reply["usage"], **mark}
        yield {"type": "message_stop", **mark}

    def so_far(self, events: Sequence[Json]) -> Json:
        reply, blocks, inputs = Json(), dict[int, Json](), defaultdict[int, str](str)
        for event in events:
            if event["type"] == "message_start":
                reply = dict(event["message"])
            elif event["type"] == "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            elif event["type"] == "message_delta":
                usage = event.get("usage") or {}
                reply |= event["delta"] | {"usage": (reply.get("usage") or {}) | picked(usage, *usage)}
            elif event["type"] == "content_block_delta":
                block, delta = blocks[event["index"]], event["delta"]
                if delta["type"] == "input_json_delta":
                    inputs[event["index"]] += delta["partial_json"]
                elif delta["type"] == "citations_delta":
                    block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
                else:
                    for name, piece in delta.items():
                        if name != "type" and isinstance(piece, str):
                            block[name] = (block.get(name) or "") + piece
        for index, text in inputs.items():
            blocks[index]["input"] = _object(text)
        return reply | {"content": list(blocks.values())}

    def is_closing(self, event: Json) -> bool:
        return event.get("type") in ("message_delta", "message_stop")

    def text_in(self, event: Json) -> Slot | None:
        is_text = event.get("type") == "content_block_delta" and event["delta"]["type"] == "text_delta"
        return (event["delta"], "text") if is_text else None

    def delta_in(self, event: Json) -> Slot | None:
        delta = event["delta"] if event.get("type") == "content_block_delta" else {}
        return next(((delta, name) for name in ("text", "thinking", "partial_json") if name in delta), None)

    def marked(self, event: Json, mark: Json) -> Json:
        return event | {"mstack": mark}

    def may_begin_early(self, body: Json, so_far: Json) -> bool:
        # A turn that calls a tool must be sent back with its thinking first, and that could hold a fault.
        return not (body.get("tools") and any(block["type"] in _THOUGHTS for block in so_far["content"]))

    def error(self, status: int, message: str, code: str | None, in_stream: bool = False) -> Json:
        kind = _ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}


def _object(arguments: str) -> Json:
    """A tool call's arguments as an object, which is empty if the reply was cut in the middle of them."""
    with suppress(ValueError):
        if isinstance(found := json.loads(arguments), dict):
            return found
    return {}


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    """The fields that are empty at a block's start, and the deltas that fill them."""
    if block["type"] == "text":
        cited = [{"type": "citations_delta", "citation": one} for one in block.get("citations") or ()]
        return {"text": ""} | ({"citations": []} if cited else {}), [
            {"type": "text_delta", "text": block["text"]},
            *cited,
        ]
    if block["type"] == "thinking":
        names = ("thinking", "signature")
        return dict.fromkeys(names, ""), [{"type": f"{name}_delta", name: block[name]} for name in names]
    if block["type"] in ("tool_use", "server_tool_use"):
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    return {}, []
