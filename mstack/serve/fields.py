"""Refusing the fields and message parts with which a request could choose a model, a server or a file."""

from __future__ import annotations

from collections.abc import Iterable

from mstack.config.route import NO_EFFECT
from mstack.integrations.chat import Body, parsed
from mstack.integrations.dialects import CHAT, MESSAGES, RESPONSES, Dialect, responses_request
from mstack.integrations.dialects.base import reading
from mstack.integrations.dialects.messages_request import is_run_by_caller
from mstack.integrations.dialects.responses import RUN_BY_CALLER
from mstack.providers.replies import Json
from mstack.serve.guards import Refusal

# LiteLLM would take any other field as an argument of its own, such as api_base.
_FIELDS = {
    CHAT: {
        *(*Body.model_fields, *NO_EFFECT, "top_p", "top_k", "frequency_penalty", "presence_penalty"),
        *("logit_bias", "reasoning_effort", "thinking", "verbosity", "tool_choice", "parallel_tool_calls"),
        *("prediction", "moderation", "provider"),
    },
    RESPONSES: {
        *(*responses_request.SHARED, *RESPONSES.kept, "mstack", "input", "instructions", "include", "text"),
        *("max_output_tokens", "max_tool_calls", "previous_response_id", "reasoning", "stream_options"),
        *("tools", "tool_choice", "top_logprobs", "truncation", "context_management"),
    },
    MESSAGES: {
        *("model", "messages", "mstack", "system", "max_tokens", "stream", "stop_sequences", "temperature"),
        *("top_p", "top_k", "thinking", "tools", "tool_choice", "output_config", "output_format", "metadata"),
        *("cache_control", "context_management", "inference_geo", "service_tier", "speed"),
    },
}
_ITEMS = {
    *("message", "reasoning", "compaction", "file_search_call"),
    *(
        f"{tool}_call{end}"
        for tool in ("function", "custom_tool", "apply_patch", "local_shell")
        for end in ("", "_output")
    ),
}
_OF_PROVIDER = {"zdr", "data_collection"}  # OpenRouter's privacy settings. Its others choose a server


def validated(body: Json, dialect: Dialect, fetches: bool) -> tuple[Json, Json]:
    """Return the body without its null fields, and as a chat request. Raise an error that names any fault.

    `fetches` says that the provider is LiteLLM, which runs in this process and would fetch URLs from here.
    The body's `metadata` is then dropped too, as LiteLLM reads settings of its own from it.
    """
    body = {k: v for k, v in body.items() if v is not None and not (fetches and k == "metadata")}
    unknown = body.keys() - _FIELDS[dialect] - ({"background"} if body.get("background") is False else set())
    with reading("The request"):
        unknown |= {f"provider.{name}" for name in body.get("provider", {}).keys() - _OF_PROVIDER}
        if unknown:
            raise Refusal(400, f"The field '{min(unknown)[:100]}' is not supported.", "unsupported_parameter")
        _validate_tools(body, dialect)
        chat = dialect.to_chat(body)
        is_all_earlier = not chat.get("messages") and "previous_response_id" in body
        messages = parsed(chat | ({"messages": [{}]} if is_all_earlier else {})).messages
    parts = (part for m in messages if isinstance(m.get("content"), list) for part in m["content"])
    _validate_parts(parts, ("data:",) if fetches else ("data:", "https://", "http://"))
    return body, chat


def _validate_tools(body: Json, dialect: Dialect) -> None:
    tools = body.get("tools") or ()
    if dialect is MESSAGES and not all(map(is_run_by_caller, tools)):
        raise Refusal(400, "A tool must be one that the caller runs.")
    if dialect is RESPONSES:
        if any(tool["type"] not in (*RUN_BY_CALLER, "file_search") for tool in tools):
            raise Refusal(400, "A tool must be one that the caller runs, or file_search.")
        kinds = {
            item.get("type") or ("role" in item and "message") for item in responses_request.items_of(body)
        }
        if not kinds <= _ITEMS:
            raise Refusal(400, "An input item must be a message, reasoning, or a tool's call or output.")


def _validate_parts(parts: Iterable[object], allowed: tuple[str, ...]) -> None:
    for part in parts:
        kind = part.get("type") if isinstance(part, dict) else None
        inner = (
            part.get(kind) if isinstance(part, dict) and isinstance(kind, str) and kind != "text" else None
        )
        if kind == "image_url":
            url = inner.get("url") if isinstance(inner, dict) else inner
            if not (isinstance(url, str) and url.startswith(allowed)) or "file_id" in [*(inner or ())]:
                raise Refusal(400, f"An image's URL must start with {' or '.join(allowed)} on this route.")
        elif kind == "file":
            is_inline = isinstance(inner, dict) and not inner.keys() & {"file_id", "file_url"}
            if not (is_inline and inner and str(inner.get("file_data")).startswith("data:")):
                raise Refusal(400, "A file must come in the request, as a data: URL in file_data.")
        elif kind not in ("text", "refusal", "input_audio"):
            raise Refusal(400, "A message's part must be of type text, image_url, input_audio or file.")
