"""Decisions in the shape of OpenAI's chat completion, whole or as a stream."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mstack.episode import Sample
from mstack.integrations.chat import Chat, Decided
from mstack.providers.base import wants_json
from mstack.providers.replies import Json, sample_of
from mstack.result import Result, Usage

DONE = b"data: [DONE]\n\n"

_ENDED_EARLY = {"filtered": "content_filter", "cut": "length"}
_PLAIN_FIELDS = ("created", "model", "service_tier", "system_fingerprint")


def origin_of(sample: Sample) -> Mapping[str, Any]:
    """The chat completion that a sample came in. One is made up for a sample that came in none."""
    finish = _ENDED_EARLY.get(sample.ending, "stop")
    message: Json = {"role": "assistant", "content": sample.text}
    message |= {"tool_calls": list(sample.tool_calls)} if sample.tool_calls else {}
    return sample.origin or {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}


def is_as_written(result: Result, sample: Sample) -> bool:
    """Whether the result is the model's own reply: not withheld, revised or added to."""
    return result.action == "emit" and result.text == sample_of(origin_of(sample)["choices"][0], True).text


def completion(chat: Chat, decided: Sequence[Decided]) -> Json:
    """Return the decisions as a chat completion, whose usage is that of all calls.

    `mstack` holds the first choice's result. If there are several choices, each also has its own.
    """
    results, origin = [result for result, _ in decided], origin_of(decided[0][1])
    # A provider's own fields can repeat the model's words, so they go out only with those.
    is_own = all(is_as_written(*one) for one in decided)
    head = {k: v for k, v in origin.items() if k in _PLAIN_FIELDS or (is_own and not k.startswith("_"))}
    return head | {
        "id": f"chatcmpl-{results[0].id}",
        "object": "chat.completion",
        "created": head.get("created") or int(time.time()),
        "model": chat.name if chat.body.model == chat.name else head.get("model") or chat.body.model,
        "choices": [
            choice_of(chat, result, sample)
            | {"index": index}
            | ({"mstack": result.to_dict()} if results[1:] else {})
            for index, (result, sample) in enumerate(decided)
        ],
        "usage": with_usage(origin.get("usage"), [result.usage for result in results]),
        "mstack": results[0].to_dict(),
    }


def with_usage(own: Json | None, spent: Sequence[Usage]) -> Json:
    """A reply's usage with the tokens of all calls. Its details stay those of the reply's own call."""
    counted = ("prompt_tokens", "completion_tokens", "total_tokens")
    return (own or {}) | {name: sum(getattr(usage, name) for usage in spent) for name in counted}


def choice_of(chat: Chat, result: Result, sample: Sample) -> Json:
    """Return a result as one choice of a chat completion."""
    own, is_own = origin_of(sample)["choices"][0], is_as_written(result, sample)
    message: Json = {"role": "assistant", "content": result.text, "refusal": None}
    if is_own:
        is_clean = isinstance(text := own["message"].get("content"), str) and text.strip() == result.text
        message = own["message"] | message | ({"content": text} if is_clean else {})
    elif "reasoning_content" in own["message"]:  # DeepSeek wants the field back, but it could hold the fault
        message["reasoning_content"] = ""
    if result.action == "abstain":
        if wants_json(chat.route.params):  # the message would not parse
            message |= {"content": None, "refusal": result.text}
        return {
            "message": message,
            "finish_reason": _ENDED_EARLY.get(sample.ending, "stop"),
            "logprobs": None,
        }
    message.pop("tool_calls", None)
    if result.tool_calls:
        message |= {"content": message["content"] or None, "tool_calls": result.tool_calls}
    return (own if is_own else {}) | {
        "message": message,
        "finish_reason": "tool_calls" if result.tool_calls else "stop",
        "logprobs": _logprobs(sample, chat.body.top_logprobs or 0)
        if chat.body.logprobs and sample.tokens
        else None,
    }


def without_notes(result: Result) -> Result:
    """Return the result without its trace's notes. They quote errors, which may name an account."""
    return replace(result, trace=[replace(move, notes=[]) for move in result.trace])


def _logprobs(sample: Sample, top: int) -> Json:
    def entry(text: str, logprob: float) -> Json:
        return {"token": text, "logprob": logprob, "bytes": list(text.encode(errors="replace"))}

    listed = [
        entry(t.text, t.logprob) | {"top_logprobs": [entry(*other) for other in t.top[:top]]}
        for t in sample.tokens
    ]
    return {"content": listed, "refusal": None}


def chunks(whole: Json, options: Json | None) -> Iterator[Json]:
    """Yield a whole completion as a stream's chunks. The last of them carry `mstack`."""
    head = {name: value for name, value in whole.items() if name not in ("choices", "usage", "mstack")}
    head["object"] = "chat.completion.chunk"
    mark = {"mstack": whole["mstack"]} if "mstack" in whole else {}
    for place, choice in enumerate(whole["choices"]):
        message, at = choice["message"], {"index": choice.get("index", place), "finish_reason": None}
        # The SDK's stream helper counts the first chunk's logprobs twice, so that one has only the role.
        yield head | {"choices": [at | {"delta": {"role": "assistant"}}]}
        delta = {name: value for name, value in message.items() if value is not None and name != "role"}
        if calls := message.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        yield head | {"choices": [at | {"delta": delta, "logprobs": choice.get("logprobs")}]}
        end: Json = at | {k: v for k, v in choice.items() if k not in ("message", "logprobs")} | {"delta": {}}
        yield head | {"choices": [end]} | (mark if place == len(whole["choices"]) - 1 else {})
    if options and options.get("include_usage"):
        yield head | {"choices": [], "usage": whole.get("usage")} | mark


def event(data: Json) -> bytes:
    """Return one chunk as a server-sent event."""
    return f"data: {json.dumps(data)}\n\n".encode()
