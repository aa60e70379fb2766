"""OpenAI's Responses API: its replies and streams. Its requests are in responses_request.py."""

from __future__ import annotations

import copy
import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mstack.episode import Message
from mstack.integrations.dialects import responses_request as request
from mstack.integrations.dialects.base import Dialect, Slot, as_completion, openai_error, picked
from mstack.providers.base import text_of
from mstack.providers.replies import Json
from mstack.result import Usage

RUN_BY_CALLER = ("function", "custom", "apply_patch", "local_shell")

_CLOSING = ("response.completed", "response.incomplete", "response.failed")
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
# What to put in `include` so that a hosted tool's results come back, to serve as sources.
_RESULTS = {
    "file_search": "file_search_call.results",
    "web_search": "web_search_call.results",
    "code_interpreter": "code_interpreter_call.outputs",
}
_ECHOED = ("instructions", "max_output_tokens", "previous_response_id", "reasoning", "text", "metadata")


class Responses(Dialect):
    """The dialect of `/responses`."""

    path = "/responses"
    cap = "max_output_tokens"
    kept = ("storage_routing",)

    def to_chat(self, body: Json) -> Json:
        return request.to_chat(body)

    def from_chat(self, params: Json) -> Json:
        return request.from_chat(params)

    def asking(self, body: Json, messages: Sequence[Message]) -> Json:
        return request.asking(body, messages)

    def with_params(self, body: Json, params: Json) -> Json:
        effort = picked(params, effort="reasoning_effort")
        return picked(params, *request.SHARED) | ({"reasoning": effort} if effort else {}) | body

    def others(self, body: Json) -> Json:
        return picked(body, "prompt", "truncation", "max_tool_calls", "context_management")

    def to_send(self, body: Json) -> Json:
        asked = list(body.get("include") or ())
        more = [_RESULTS[tool["type"]] for tool in body.get("tools") or () if tool["type"] in _RESULTS]
        return body | {"include": list(dict.fromkeys(asked + more))} if more else body

    def uncheckable(self, body: Json) -> str | None:
        # The provider would hold the reply, or add it to a conversation, where no decision could reach it.
        return next((name for name in ("background", "conversation") if body.get(name)), None)

    def has_hosted_tools(self, body: Json) -> bool:
        return any(tool["type"] not in RUN_BY_CALLER for tool in body.get("tools") or ())

    def has_only_functions(self, body: Json) -> bool:
        return all(tool["type"] == "function" for tool in body.get("tools") or ())

    def hosted_results(self, reply: Json) -> list[Message]:
        waiting = _waiting_calls(reply)
        return request.to_messages(i for i in reply["output"] if i["type"] != "message" and i not in waiting)

    def to_completion(self, reply: Json) -> Json:
        messages = [item["content"] for item in reply["output"] if item["type"] == "message"]
        texts = ("".join(part.get("text") or "" for part in parts) for parts in messages)
        message: Json = {
            "content": "\n\n".join(filter(None, texts)),
            "refusal": "".join(part.get("refusal") or "" for parts in messages for part in parts),
        }
        finish = "error" if reply.get("status") in ("failed", "cancelled") else "stop"
        if reply.get("status") == "incomplete":
            is_filtered = (reply.get("incomplete_details") or {}).get("reason") == "content_filter"
            finish = "content_filter" if is_filtered else "length"
        elif calls := _waiting_calls(reply):
            message["tool_calls"], finish = list(map(request.call_of, calls)), "tool_calls"
        usage = reply.get("usage") or {}
        return as_completion(
            reply, message, finish, usage.get("input_tokens", 0), usage.get("output_tokens", 0)
        )

    def from_completion(self, completion: Mapping[str, Any], body: Json, id: str) -> Json:
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        message, reason = choice["message"], _INCOMPLETE.get(choice.get("finish_reason"))
        text, refusal = text_of(message.get("content")), message.get("refusal")
        output = [_message(f"msg_{id}", refusal or text, bool(refusal))] if text or refusal else []
        output += [
            {"type": "function_call", "id": f"fc_{id}_{n}", "call_id": call["id"], "status": "completed"}
            | picked(call["function"], "name", "arguments")
            for n, call in enumerate(message.get("tool_calls") or ())
        ]
        return {
            "id": f"resp_{id}",
            "object": "response",
            "created_at": completion.get("created") or int(time.time()),
            "model": completion.get("model") or body["model"],
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "error": None,
            "output": output,
            **{"parallel_tool_calls": True, "tool_choice": "auto", "tools": []},
            **picked(body, "parallel_tool_calls", "tool_choice", "tools", "temperature", "top_p", *_ECHOED),
            "usage": {
                **_tokens(usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0),
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}
                | picked(usage.get("prompt_tokens_details") or {}, "cached_tokens", "cache_write_tokens"),
                "output_tokens_details": {"reasoning_tokens": 0}
                | picked(usage.get("completion_tokens_details") or {}, "reasoning_tokens"),
            },
        }

    def rewritten(self, reply: Json, text: str, is_as_written: bool, is_refusal: bool = False) -> Json:
        items, waiting = reply["output"], _waiting_calls(reply)
        messages = [item for item in items if item["type"] == "message"]
        at = items.index(messages[0]) if messages else len(items)
        own = _message(messages[0]["id"] if messages else f"msg_{reply['id']}", text, is_refusal)
        parts = [part for item in messages for part in item["content"]]
        if is_as_written and len(parts) == 1 and str(parts[0].get("text")).rstrip() == text:
            own = messages[0] | {"content": [parts[0] | {"text": text}]}  # its citations' offsets still hold
        # A reasoning item stays, as the provider refuses a later request that has a message without its own.
        before, after = (
            [_unreadable(item) for item in some if item["type"] != "message" and item not in waiting]
            for some in (items[:at], items[at:])
        )
        if not is_as_written:  # a server's own fields could repeat the text
            from openai.types.responses import Response

            reply = {
                name: value for name, value in reply.items() if name in (*Response.model_fields, "store")
            }
        reply = reply | {"status": "completed"} if reply.get("status") == "in_progress" else reply
        return reply | {"output": [*before, own, *after, *(waiting if is_as_written else ())]}

    def with_usage(self, reply: Json, usage: Usage) -> Json:
        if "response" in reply:
            return reply | {"response": self.with_usage(reply["response"], usage)}
        return reply | {
            "usage": (reply.get("usage") or {}) | _tokens(usage.prompt_tokens, usage.completion_tokens)
        }

    def events(self, reply: Json, body: Json) -> Iterator[Json]:
        begun = {name: value for name, value in reply.items() if name != "mstack"}
        begun |= {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        found = itertools.chain(
            [{"type": f"response.{name}", "response": begun} for name in ("created", "in_progress")],
            *(_item_events(item, index) for index, item in enumerate(reply["output"])),
            [{"type": f"response.{reply.get('status') or 'completed'}", "response": reply}],
        )
        return (self.numbered(event, number) for number, event in enumerate(found))

    def so_far(self, events: Sequence[Json]) -> Json:
        if last := next(filter(self.is_closing, events), None):
            done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
            return dict(last["response"] | {"output": last["response"].get("output") or done})
        items: dict[int, Json] = {}
        for event in events:
            if event["type"] in ("response.output_item.added", "response.output_item.done"):
                items[event["output_index"]] = copy.deepcopy(event["item"])
            elif event["type"] == "response.content_part.added":
                items[event["output_index"]]["content"].append(dict(event["part"]))
            elif self.text_in(event):
                items[event["output_index"]]["content"][event["content_index"]]["text"] += event["delta"]
        return dict(events[0]["response"] | {"output": list(items.values())})

    def is_closing(self, event: Json) -> bool:
        return event.get("type") in _CLOSING

    def text_in(self, event: Json) -> Slot | None:
        return (event, "delta") if event.get("type") == "response.output_text.delta" else None

    def delta_in(self, event: Json) -> Slot | None:
        return (event, "delta") if isinstance(event.get("delta"), str) else None

    def marked(self, event: Json, mark: Json) -> Json:
        return event | {"response": event["response"] | {"mstack": mark}}

    def numbered(self, event: Json, number: int) -> Json:
        return event | {"sequence_number": number}

    def error(self, status: int, message: str, code: str | None, in_stream: bool = False) -> Json:
        # The SDK raises only for an event that has `error`.
        event = {"type": "error", "code": code, "message": message, "param": None} if in_stream else {}
        return event | openai_error(status, message, code)


def _waiting_calls(reply: Json) -> list[Json]:
    """The reply's calls that the caller has to run or approve."""
    done = {item.get("call_id") for item in reply["output"] if item["type"].endswith("_output")}
    return [
        item
        for item in reply["output"]
        if item["type"] == "mcp_approval_request" or (item.get("call_id") and item["call_id"] not in done)
    ]


def _unreadable(item: Json) -> Json:
    """An item without the text of its reasoning."""
    is_reasoning = item["type"] == "reasoning"
    return picked(item, "type", "id", "encrypted_content") | {"summary": []} if is_reasoning else item


def _tokens(read: int, written: int) -> Json:
    return {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}


def _message(id: str, text: str, is_refusal: bool) -> Json:
    said = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
    part = {"type": "refusal", "refusal": text} if is_refusal else said
    return {"type": "message", "id": id, "role": "assistant", "status": "completed", "content": [part]}


def _item_events(item: Json, index: int) -> Iterator[Json]:
    """The events that stream one item of the output."""
    at = {"output_index": index, "item_id": item.get("id")}
    blanks: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}
    blank = blanks[item["type"]] | {"status": "in_progress"} if item["type"] in blanks else {}
    yield {"type": "response.output_item.added", "output_index": index, "item": item | blank}
    if item["type"] == "function_call":
        yield at | {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
        yield at | {"type": "response.function_call_arguments.done", **picked(item, "name", "arguments")}
    for number, part in enumerate(item["content"] if item["type"] == "message" else ()):
        here, field = at | {"content_index": number}, "refusal" if part["type"] == "refusal" else "text"
        scores = {"logprobs": part.get("logprobs") or []} if field == "text" else {}
        empty: Json = {"type": part["type"], field: ""} | (
            {"annotations": [], "logprobs": []} if scores else {}
        )
        yield here | {"type": "response.content_part.added", "part": empty}
        yield here | {"type": f"response.{part['type']}.delta", "delta": part[field], **scores}
        for n, annotation in enumerate(part.get("annotations") or ()):
            added = {"annotation_index": n, "annotation": annotation}
            yield here | {"type": "response.output_text.annotation.added", **added}
        yield here | {"type": f"response.{part['type']}.done", field: part[field], **scores}
        yield here | {"type": "response.content_part.done", "part": part}
    yield {"type": "response.output_item.done", "output_index": index, "item": item}
