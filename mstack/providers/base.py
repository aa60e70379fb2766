"""The interface that every provider has."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from mstack.episode import Message, Sample
from mstack.runtime.clock import Clock

UNCAPPED = 500_000  # tokens. No model writes a reply this long, so a cap this high is not sent

# Each match is about one token. benchmarks/tokens.py compares the count with real tokenizers.
_TOKEN = re.compile(
    r"[A-Z]?[a-z]{1,6}|[A-Z]{1,3}"
    r"|[0-9]{1,3}| (?=[0-9])"  # a space joins the word after it, but not a number
    r"|[!-/:-@\[-`{-~]{1,2}"
    r"|\s{2,16}|[\n\t]"
    r"|[\u0400-\u04ff]{1,4}"  # Cyrillic
    r"|[\u0370-\u0e7f]{1,2}"  # other alphabets, from Greek to Thai
    r"|\S"
)
_PARAGRAPH = re.compile(r"\n\n(?=\S)")  # no token runs over its end
_LONGEST_KEPT = 20_000  # characters


@dataclass(frozen=True)
class Call:
    """One request to a provider, for `n` samples."""

    messages: Sequence[Message]
    n: int
    max_tokens: int  # for each sample, or UNCAPPED
    temperature: float
    greedy_first: bool = False  # a provider that can do so makes the first sample its likeliest one
    seed: int = 0
    params: Mapping[str, Any] = field(default_factory=dict)  # further parameters of the chat request
    schema: Mapping[str, Any] | None = None  # of a JSON reply, for a provider that can keep to one
    is_answer: bool = False  # whether it draws the caller's answer, and does not judge, revise or probe


@dataclass(frozen=True)
class Completion:
    """What one billed call gave. It may hold fewer samples than were asked for."""

    samples: list[Sample]
    prompt_tokens: int
    completion_tokens: int
    cost: float | None = None
    notes: list[str] = field(default_factory=list)
    refused: frozenset[str] = frozenset()  # the optional parameters that the call went without


class Provider(Protocol):
    """A model that can count a prompt's tokens and complete it."""

    answer_tokens: int  # the default cap on one answer
    verdict_tokens: int  # the cap on a judge's yes or no, with any reasoning before it
    samples_per_call: int | None  # None until the provider shows a limit

    async def count(self, messages: Sequence[Message]) -> int:
        """The prompt's tokens: exact for a local model, and an estimate for any other."""

    async def complete(self, call: Call, clock: Clock) -> Completion: ...


def text_of(content: Any) -> str:
    """The text of a message's content, which may be null or a list of parts."""
    if isinstance(content, list):
        parts = [{"text": part} if isinstance(part, str) else part for part in content]
        said = (
            p
            for p in parts
            if isinstance(p, dict) and p.get("type", "text") == "text" and not p.get("thought")
        )
        return "".join(str(part.get("text") or "") for part in said)
    return content if isinstance(content, str) else ""


def estimate_tokens(text: str) -> int:
    """A token count that is close to that of today's tokenizers, and never under one for 4 characters."""
    emoji = len(text.encode("utf-16-le", "replace")) // 2 - len(text)  # each takes a second token
    edges = [0, *(found.end() for found in _PARAGRAPH.finditer(text)), len(text)]
    paragraphs = (text[start:end] for start, end in itertools.pairwise(edges))
    count = sum((_matches if len(one) <= _LONGEST_KEPT else _matches.__wrapped__)(one) for one in paragraphs)
    return max(count + emoji, math.ceil(len(text) / 4))


@functools.lru_cache(maxsize=1024)  # instructions and sources come again with each call
def _matches(paragraph: str) -> int:
    return _TOKEN.subn("", paragraph)[1]


def last_said(messages: Sequence[Message]) -> str:
    """The text of the last user message, if there is one."""
    return next((text_of(m.get("content")) for m in reversed(messages) if m["role"] == "user"), "")


def non_text_types(messages: Sequence[Message]) -> tuple[str, ...]:
    """The types of the messages' parts that are not text, such as images, which no checker can read."""
    parts = (part for m in messages if isinstance(m.get("content"), list) for part in m["content"])
    return tuple(
        dict.fromkeys(str(part["type"]) for part in parts if part["type"] not in ("text", "refusal"))
    )


def wants_json(params: Mapping[str, Any]) -> bool:
    """Whether a chat request's parameters ask for a JSON reply."""
    form = params.get("response_format")
    return isinstance(form, dict) and form.get("type") != "text"
