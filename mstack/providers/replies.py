"""Reading a chat completion, whole or streamed, into samples."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mstack.episode import Ending, Sample, Token
from mstack.providers.base import text_of
from mstack.providers.quirks import ENDINGS, LOWEST_LOGPROB

Json = dict[str, Any]

HEADERS = "_headers"  # the key under which a provider's `send` gives the HTTP reply's headers
STREAMED_TEXTS = ("content", "refusal", "reasoning_content", "reasoning", "thinking")  # fields of a delta


def from_body(body: str) -> Json:
    """A completion from an HTTP body. Some servers stream even when they are not asked to."""
    if not re.match(r"\s*(?:data|event|id)?:", body):
        return dict(json.loads(body))
    return from_chunks(events(body.split("\n")))


def events(lines: Iterable[str]) -> Iterator[Json]:
    """The JSON payloads in the lines of a server-sent event stream."""
    found = (line[5:].strip() for line in lines if line.startswith("data:"))
    return (json.loads(event) for event in found if event and event != "[DONE]")


def from_chunks(chunks: Iterable[Json]) -> Json:
    """A completion from a stream, with all its fields. Its usage comes last, in a chunk with no choices."""
    whole: Json = {"usage": None}
    choices: dict[int, Json] = {}
    for chunk in chunks:
        if chunk.get("error"):
            return chunk
        whole |= {name: value for name, value in chunk.items() if value and name != "obfuscation"}
        for part in chunk.get("choices") or ():
            index = part.get("index") or 0
            blank = {"message": {"role": "assistant", "content": ""}, "logprobs": None, "finish_reason": None}
            choice = choices.setdefault(index, blank | {"index": index})
            _join(choice, {name: value for name, value in part.items() if name not in ("delta", "message")})
            delta = dict(part.get("delta") or {})
            for piece in delta.pop("tool_calls", None) or ():
                _join_call(choice["message"].setdefault("tool_calls", []), piece)
            for piece in delta.pop("thinking_blocks", None) or ():
                _join_thinking(choice["message"].setdefault("thinking_blocks", []), piece)
            _join(choice["message"], delta | {"content": text_of(delta.get("content"))})
    if not all(choice["finish_reason"] for choice in choices.values()):
        raise ValueError("the stream ended early")
    return whole | {"object": "chat.completion", "choices": list(choices.values())}


def _join(whole: Json, piece: Json) -> None:
    """Add a streamed piece to `whole`. Texts and lists grow, and any other value replaces the last."""
    for name, value in piece.items():
        if isinstance(value, dict) and value:
            whole[name] = whole.get(name) or {}
            _join(whole[name], value)
        elif isinstance(value, list) and value:
            whole.setdefault(name, []).extend(value)
        elif isinstance(value, str) and value and name in STREAMED_TEXTS:
            whole[name] = whole.get(name, "") + value
        elif value or value is False:
            whole[name] = value


def _join_thinking(blocks: list[Json], piece: Json) -> None:
    """Add a piece of Anthropic's thinking, as LiteLLM streams it. A signature ends a block."""
    if not blocks or blocks[-1].get("signature") or blocks[-1].get("type") != piece.get("type"):
        blocks.append({})
    _join(blocks[-1], piece)


def _join_call(calls: list[Json], piece: Json) -> None:
    """Add a streamed piece of a tool call to `calls`.

    Some servers number every call 0, and only the id shows that one is new.
    """
    at = piece.get("index") or 0
    if piece.get("id") and all(call["id"] != piece["id"] for call in calls):
        calls.append({"id": piece["id"], "type": "function", "function": {"name": "", "arguments": ""}})
        at = len(calls) - 1
    call = calls[min(at, len(calls) - 1)] if calls else {"function": {"name": "", "arguments": ""}}
    call |= {key: value for key, value in piece.items() if value and key not in ("index", "function")}
    for field in ("name", "arguments"):
        call["function"][field] += (piece.get("function") or {}).get(field) or ""


def sample_of(choice: Json, may_call: bool = False) -> Sample:
    """The sample in one choice of a completion. Tool calls count only if the request `may_call` tools."""
    message = choice["message"]
    if may_call and message.get("tool_calls") and choice.get("finish_reason") in ("tool_calls", "stop", None):
        said = finish(text_of(message.get("content")), "complete").text
        return Sample(said, tool_calls=tuple(message["tool_calls"]))
    # LiteLLM reports errors and unknown reasons as "stop", and keeps the real one here.
    native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
    reason = choice.get("finish_reason") or "stop"
    ending = ENDINGS.get(str(native if native and reason == "stop" else reason).lower(), "failed")
    if refusal := message.get("refusal") or (message.get("provider_specific_fields") or {}).get("refusal"):
        return finish(str(refusal), "refused")
    entries = (choice.get("logprobs") or {}).get("content") or []
    return finish(text_of(message.get("content")), ending, _tokens(entries))


def finish(text: str, ending: Ending, tokens: Sequence[tuple[bytes, Token]] = ()) -> Sample:
    """Make a sample of the answer alone, without any reasoning that leaked into the text or its tokens."""
    text = text.encode(errors="replace").decode()  # JSON can carry half of a surrogate pair
    text = re.sub(r"(?s)\A\s*<think>.*", "", text.rpartition("</think>")[2]).strip()
    if not text:
        return Sample("", "empty" if ending == "complete" else ending)
    # The answer comes last, and the reasoning may quote it, so search from the end.
    start = b"".join(raw for raw, _ in tokens).rfind(text.encode())
    aligned, position = [], 0
    for raw, token in tokens if start >= 0 else ():
        if position + len(raw) > start and position < start + len(text.encode()):
            aligned.append(token)
        position += len(raw)
    return Sample(text, ending, tuple(aligned))


def _tokens(entries: list[Json]) -> list[tuple[bytes, Token]]:
    def clipped(entry: Json) -> float:
        value = float(entry["logprob"])
        return LOWEST_LOGPROB if math.isnan(value) else min(0.0, max(LOWEST_LOGPROB, value))

    def token(entry: Json) -> tuple[bytes, Token]:
        top = tuple((str(other["token"]), clipped(other)) for other in entry.get("top_logprobs") or ())
        # A token may be part of one character, and then only its bytes are exact.
        raw = bytes(list(entry["bytes"])) if entry.get("bytes") else entry["token"].encode(errors="replace")
        return raw, Token(str(entry["token"]), clipped(entry), top)

    try:
        return [token(entry) for entry in entries]
    except (KeyError, TypeError, ValueError, AttributeError):
        return []  # unreadable logprobs are a missing signal, and the answer is still good


def usage_of(reply: Json) -> tuple[int, int] | None:
    """Prompt and completion tokens, if the server counted them."""
    usage = reply.get("usage") or {}
    prompt, completion = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
    total = int(usage.get("total_tokens") or 0)
    if prompt <= 0 or max(prompt, completion, total) > 10**8:  # no call is that long: it is a placeholder
        return None
    # Reasoning is billed, and some servers count it only in the total.
    # llama.cpp counts only the first of several choices, but lists the tokens of all.
    choices = reply.get("choices") or ()
    listed = sum(len((choice.get("logprobs") or {}).get("content") or ()) for choice in choices)
    return prompt, max(completion, total - prompt, listed * (len(choices) > 1))


def facts_of(reply: Json) -> Json:
    """What a span says of a completion, or of one chunk of it."""
    choices = [choice for choice in reply.get("choices") or () if isinstance(choice, dict)]
    reasons = [str(choice["finish_reason"]) for choice in choices if choice.get("finish_reason")]
    facts = {"response_id": reply.get("id"), "response_model": reply.get("model"), "finish_reasons": reasons}
    facts |= zip(("input_tokens", "output_tokens"), usage_of(reply) or (), strict=False)
    return {name: fact for name, fact in facts.items() if fact}
