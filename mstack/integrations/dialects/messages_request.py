"""Requests of Anthropic's Messages API as chat requests, and M-Stack's own chat requests as those."""

from __future__ import annotations

import base64
import functools
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mstack.episode import Message
from mstack.errors import InputError
from mstack.integrations.dialects.base import content_of, picked, titled, tool_call, tool_turns
from mstack.loop.message_sources import ATTACHED
from mstack.providers.base import last_said, text_of
from mstack.providers.replies import Json
from mstack.text.documents.extract import extract

_OWN_CAP = 16_000  # the API needs a cap on every reply, and this leaves a judge room to think
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_DOCUMENTS = ("document", "search_result")


def to_chat(body: Json) -> Json:
    """The request as a chat request. Each document becomes a message of its own, before the user's words."""
    chat = picked(
        body, "model", "stream", "temperature", "top_p", "mstack", "max_tokens", stop="stop_sequences"
    )
    chat |= picked(body.get("metadata") or {}, user="user_id")
    told = [{"role": "system", "content": _text(body["system"])}] if body.get("system") else []
    chat["messages"] = told + [one for message in body["messages"] for one in _turns(message)]
    if form := (body.get("output_config") or {}).get("format") or body.get("output_format"):
        chat["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", **picked(form, "schema")},
        }
    if body.get("tools"):
        chat["tools"] = list(map(_tool, body["tools"]))
        if choice := body.get("tool_choice"):
            named = {"type": "function", "function": picked(choice, "name")}
            chat["tool_choice"] = _CHOICES.get(choice["type"], named)
    return chat


def is_own_tool(tool: Json) -> bool:
    """Whether the caller defined the tool."""
    return tool.get("type") in (None, "custom")


def is_run_by_caller(tool: Json) -> bool:
    """Whether the caller runs the tool, which Anthropic may have defined."""
    return is_own_tool(tool) or tool["type"].startswith(("bash_2", "text_editor_2", "memory_2", "computer_2"))


def _tool(tool: Json) -> Json:
    function = picked(tool, "name", "description", "strict", parameters="input_schema")
    return {"type": "function", "function": function} if is_own_tool(tool) else tool


def _blocks(content: str | Iterable[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())


def _text(content: str | Iterable[Json] | None) -> str:
    """The text of some blocks, such as a system prompt's, as paragraphs."""
    return "\n\n".join(block["text"] for block in _blocks(content) if block["type"] == "text")


def _turns(message: Json) -> list[Message]:
    """One message as chat messages: tool results and documents first, as chat needs, and then the rest."""
    blocks = _blocks(message["content"])
    if message["role"] == "assistant":
        return [*hosted_results(blocks), {"role": "assistant", **said_in(blocks)}]
    results, documents, parts = list[Message](), list[Message](), list[Json]()
    for block in _unnested(blocks):
        if block["type"] == "tool_result":
            inside = [_part(one, "\n\n") for one in _unnested(_blocks(block.get("content")))]
            results.append(
                {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content_of(inside)}
            )
        elif (part := _part(block))["type"] == "text" and block["type"] in _DOCUMENTS:
            documents.append({"role": "user", "name": ATTACHED, "content": part["text"]})
        else:
            parts.append(part)
    return results + documents + ([{"role": message["role"], "content": content_of(parts)}] if parts else [])


def _unnested(blocks: Iterable[Json]) -> Iterator[Json]:
    """The blocks, each followed by what its document holds besides text, such as images."""
    for block in blocks:
        yield block
        if block["type"] in _DOCUMENTS:
            holder = block["source"] if block["type"] == "document" else block
            yield from _unnested(one for one in _blocks(holder.get("content")) if one["type"] != "text")


def said_in(blocks: Sequence[Json]) -> Json:
    """The text and the tool calls in an assistant's blocks, as the fields of a chat message."""
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    calls = [tool_call(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
    return {"content": text or None, "tool_calls": calls} if calls else {"content": text}


def hosted_results(blocks: Sequence[Json]) -> list[Message]:
    """What the provider's own tools found. A web search's pages are encrypted, but what is cited is not."""
    turns = []
    for block in blocks:
        if block["type"].endswith("_tool_result") and isinstance(found := block.get("content"), dict | list):
            page = found.get("content") if isinstance(found, dict) else None
            if isinstance(page, dict) and page.get("type") == "document":
                text = _readable(page) or ""
            else:
                text = _text(found) if isinstance(found, list) else json.dumps(found, ensure_ascii=False)
            turns += tool_turns(tool_call(block["tool_use_id"], block["type"], {}), [text])
    cited = (one for block in blocks for one in block.get("citations") or () if one.get("url"))
    quotes = dict.fromkeys(titled(one["url"], one["cited_text"]) for one in cited)
    return turns + tool_turns(tool_call("web_search", "web_search", {}), quotes)


def _part(block: Json, gap: str = "") -> Json:
    """A block as a part of a chat message. `gap` follows a document's text, to keep it from the next."""
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    if block["type"] in _DOCUMENTS and (text := _readable(block)):
        return {"type": "text", "text": text + gap}
    if block["type"] not in ("image", "document"):
        return {"type": block["type"]}
    source = block["source"]
    data = f"data:{source['media_type']};base64,{source['data']}" if source["type"] == "base64" else None
    if block["type"] == "image":
        return {
            "type": "image_url",
            "image_url": {"url": data or source.get("url")} | picked(source, "file_id"),
        }
    file = (
        {"file_data": data, "filename": "document.pdf"} if data else picked(source, "file_id", file_url="url")
    )
    return {"type": "file", "file": file}


def _readable(block: Json) -> str | None:
    """A document's text under its title, or None if only the provider can read it, as with a scan."""
    if block["type"] == "search_result":
        return titled(block.get("title"), _text(block["content"]))
    source = block["source"]
    if source["type"] == "base64":
        text = _pdf_text(source["data"])
    else:
        text = source["data"] if source["type"] == "text" else _text(source.get("content"))
    return titled(block.get("title"), text) if text.strip() else None


@functools.lru_cache(maxsize=8)  # each turn of a conversation sends its documents again
def _pdf_text(data: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "document.pdf")
        path.write_bytes(base64.b64decode(data))
        try:
            return extract(path)
        except InputError:
            return ""


def asking(body: Json, messages: Sequence[Message]) -> Json:
    """The request with the text of its last question as `messages` has it."""
    turns, text = list(body["messages"]), last_said(messages)
    for at, turn in reversed(list(enumerate(turns))):
        blocks = _blocks(turn["content"])
        if turn["role"] != "user" or all(block["type"] == "tool_result" for block in blocks):
            continue
        said = [block for block in blocks if block["type"] == "text"]
        if said and text_of(said) != text:
            others = [block for block in blocks if block["type"] != "text"]
            turns[at] = turn | {"content": [*others, said[-1] | {"text": text}]}
        break
    return body | {"messages": turns}


def from_chat(params: Json) -> Json:
    """A chat request of M-Stack's own. The API has no temperature, and the prompts describe their JSON."""
    said = [(one["role"], text) for one in params["messages"] if (text := text_of(one.get("content")))]
    system = "\n\n".join(text for role, text in said if role in ("system", "developer"))
    body = picked(params, "model", "stream") | ({"system": system} if system else {})
    body["max_tokens"] = params.get("max_tokens") or params.get("max_completion_tokens") or _OWN_CAP
    body["messages"] = [
        {"role": "assistant" if role == "assistant" else "user", "content": text}
        for role, text in said
        if role not in ("system", "developer")
    ]
    return body
