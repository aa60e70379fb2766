"""Reading a chat completion, whole or streamed, into samples."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from mstack.episode import Ending, Sample, Token
from mstack.providers.base import text_of
from mstack.providers.quirks import ENDINGS, LOWEST_LOGPROB

Json = dict[str, Any]


def from_body(body: str) -> Json:
    """A completion from an HTTP body. Some servers stream even when they are not asked to."""
    if not re.match(r"\s*(?:data|event|id)?:", body):
        return dict(json.loads(body))
    events = (line[5:].strip() for line in body.split("\n") if line.startswith("data:"))
    return from_chunks(json.loads(event) for event in events if event and event != "[DONE]")


def from_chunks(chunks: Iterable[Json]) -> Json:
    """A completion from a stream. Its usage comes last, in a chunk with no choices."""
    choices: dict[int, Json] = {}
    usage = None
    for chunk in chunks:
        if chunk.get("error"):
            return chunk
        usage = chunk.get("usage") or usage
        for part in chunk.get("choices") or ():
            blank = {"message": {"content": "", "refusal": ""}, "logprobs": {"content": []}}
            choice = choices.setdefault(part.get("index") or 0, blank)
            for field in ("content", "refusal"):
                choice["message"][field] += text_of((part.get("delta") or {}).get(field))
            choice["logprobs"]["content"] += (part.get("logprobs") or {}).get("content") or []
            choice["finish_reason"] = part.get("finish_reason") or choice.get("finish_reason")
    if not all(choice["finish_reason"] for choice in choices.values()):
        raise ValueError("the stream ended early")
    return {"choices": list(choices.values()), "usage": usage}


def sample_of(choice: Json) -> Sample:
    message = choice["message"]
    # LiteLLM reports errors and unknown reasons as "stop", and keeps the real one here.
    native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
    reason = choice.get("finish_reason") or "stop"
    ending = ENDINGS.get(str(native if native and reason == "stop" else reason).lower(), "failed")
    if refusal := message.get("refusal") or (message.get("provider_specific_fields") or {}).get("refusal"):
        return finish(str(refusal), "refused")
    entries = (choice.get("logprobs") or {}).get("content") or []
    return finish(text_of(message.get("content")), ending, _tokens(entries))


def finish(text: str, ending: Ending, tokens: Sequence[tuple[bytes, Token]] = ()) -> Sample:
    """A sample of the answer alone: reasoning that leaked into the text goes, with its tokens."""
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
        raw = bytes(entry["bytes"]) if entry.get("bytes") else entry["token"].encode(errors="replace")
        return raw, Token(entry["token"], clipped(entry), top)

    try:
        return [token(entry) for entry in entries]
    except (KeyError, TypeError, ValueError, AttributeError):
        return []  # unreadable logprobs are a missing signal, and the answer is still good


def usage_of(reply: Json) -> tuple[int, int] | None:
    """Prompt and completion tokens, if the server counted them."""
    usage = reply.get("usage") or {}
    prompt, completion = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
    if prompt <= 0:
        return None
    # Reasoning is billed, and some servers count it only in the total.
    # llama.cpp counts only the first of several choices, but lists the tokens of all.
    choices = reply.get("choices") or ()
    listed = sum(len((choice.get("logprobs") or {}).get("content") or ()) for choice in choices)
    return prompt, max(completion, int(usage.get("total_tokens") or 0) - prompt, listed * (len(choices) > 1))
