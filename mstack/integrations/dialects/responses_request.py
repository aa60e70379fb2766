"""Requests of OpenAI's Responses API as chat requests, and M-Stack's own chat requests as those."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from mstack.episode import Message
from mstack.integrations.dialects.base import content_of, picked, titled, tool_call, tool_turns
from mstack.providers.base import last_said, text_of
from mstack.providers.replies import Json

# The fields that have the same name and meaning in chat.
SHARED = (
    *("model", "stream", "temperature", "top_p", "parallel_tool_calls", "moderation"),
    *("store", "user", "metadata", "safety_identifier", "service_tier"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
)
_TEXTS = ("input_text", "output_text", "text")


def to_chat(body: Json) -> Json:
    """The request as a chat request. The turns behind a `previous_response_id` are not in it."""
    told = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    chat = picked(body, *SHARED, "mstack", max_completion_tokens="max_output_tokens")
    chat["messages"] = told + to_messages(items_of(body))
    text = body.get("text") or {}
    chat |= picked(body.get("reasoning") or {}, reasoning_effort="effort") | picked(text, "verbosity")
    if (form := text.get("format")) and form["type"] == "json_schema":
        schema = picked(form, "name", "description", "schema", "strict")
        chat["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif form and form["type"] != "text":
        chat["response_format"] = form
    if body.get("tools"):
        chat["tools"] = list(map(_tool, body["tools"]))
        chat |= {"tool_choice": _tool(body["tool_choice"])} if body.get("tool_choice") else {}
    return chat


def _tool(tool: Json | str) -> Json | str:
    """A tool, or a choice of one, as chat nests it."""
    if isinstance(tool, str) or tool["type"] != "function":
        return tool
    return {"type": "function", "function": picked(tool, "name", "description", "parameters", "strict")}


def items_of(body: Json) -> list[Json]:
    """The request's input as a list of items."""
    given = body.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)


def to_messages(items: Iterable[Json]) -> list[Message]:
    """Items as chat messages. Reasoning is left out, as it is not evidence."""
    messages: list[Message] = []
    for item in items:
        kind = item.get("type") or "message"
        if kind == "message" and "role" in item:
            messages.append({"role": item["role"], "content": _content(item["content"])})
        elif "call_id" in item and kind.endswith("_output"):
            output = item.get("output")
            is_content = isinstance(output, str) or kind in (
                "function_call_output",
                "custom_tool_call_output",
            )
            content = _content(output) if is_content else json.dumps(output, ensure_ascii=False)
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": content})
        elif "call_id" in item:
            if not (messages and messages[-1]["role"] == "assistant"):
                messages.append({"role": "assistant", "content": None})
            messages[-1].setdefault("tool_calls", []).append(call_of(item))
        else:
            messages += tool_turns(call_of(item), _found(item))
    return messages


def call_of(item: Json) -> Json:
    """An item that calls a tool, as chat has such a call."""
    arguments = item.get("arguments") or item.get("input") or picked(item, "queries", "action", "code")
    name = item.get("name") or item.get("type", "")
    return tool_call(item.get("call_id") or item.get("id") or name, name, arguments)


def _found(item: Json) -> list[str]:
    """The texts that a hosted tool found: a file or web search, an MCP server or the code interpreter."""
    results = [
        titled(one.get("filename") or one.get("url"), one.get("text") or one.get("snippet") or "")
        for one in item.get("results") or ()
    ]
    results += [one.get("logs") or "" for one in item.get("outputs") or ()]
    return results + ([item["output"]] if isinstance(item.get("output"), str) else [])


def _content(content: str | list[Json] | None) -> str | list[Json]:
    return content if isinstance(content, str) else content_of(list(map(_part, content or ())))


def _part(part: Json) -> Json:
    if part["type"] in _TEXTS:
        return {"type": "text", "text": part["text"]}
    if part["type"] == "input_image":
        return {"type": "image_url", "image_url": picked(part, "detail", "file_id", url="image_url")}
    if part["type"] == "input_file":
        return {"type": "file", "file": picked(part, "file_data", "file_id", "file_url", "filename")}
    return part


def asking(body: Json, messages: Sequence[Message]) -> Json:
    """The request with the last user message's text as `messages` has it."""
    items, text = items_of(body), last_said(messages)
    at = max((i for i, item in enumerate(items) if item.get("role") == "user"), default=None)
    # With no question in the input, the passages came with it in an earlier response.
    if at is None or text_of(_content(items[at]["content"])) == text:
        return body
    parts = items[at]["content"]
    others = [] if isinstance(parts, str) else [part for part in parts if part["type"] not in _TEXTS]
    items[at] = items[at] | {"content": [{"type": "input_text", "text": text}, *others]}
    return body | {"input": items}


def from_chat(params: Json) -> Json:
    """A chat request of M-Stack's own. It is not stored, as a chat call is not unless it asks to be."""
    body = picked(params, *SHARED, max_output_tokens="max_tokens") | {"store": False}
    body |= picked(params, max_output_tokens="max_completion_tokens")
    body["input"] = [
        {"role": "user" if one["role"] == "tool" else one["role"], "content": text}
        for one in params["messages"]
        if (text := text_of(one.get("content")))
    ]
    if effort := params.get("reasoning_effort"):
        body["reasoning"] = {"effort": effort}
    if form := params.get("response_format"):
        body["text"] = {"format": {"type": form["type"], **form.get("json_schema", {})}}
    return body
