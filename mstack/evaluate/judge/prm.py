"""The process reward model: a judge's score for each step of an answer."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from mstack.config import Route, render
from mstack.config.prompts import quote
from mstack.episode import Message, Sample, Step
from mstack.providers.base import text_of
from mstack.text.claims.steps import Span

FLAGS = ("unsupported", "leap", "unsafe")
TOKENS_A_STEP = 100

_EARLIER = 1200  # characters of the steps before one; more would not fit a small model
_EARLIER_TURNS = 6000  # characters of the conversation before the question
_LONGEST_WHY = 600
_MOST_TRIES = 200  # braces to try as the start of the JSON


def json_prompt(route: Route, question: str, steps: Sequence[str], sources: Sequence[str]) -> str:
    """The prompt that asks for the scores of all the steps in one JSON reply."""
    return render(route.prompt("steps"), quote(question), sources, steps=steps)


def in_conversation(question: str, turns: Sequence[Message]) -> str:
    """The question after the turns before it, as "And for six people?" cannot be worked out alone."""
    earlier = "\n".join(f"{turn['role']}: {text_of(turn.get('content'))}" for turn in turns)
    return f"{earlier[-_EARLIER_TURNS:]}\nuser: {question}" if turns else question


def step_prompt(route: Route, question: str, answer: str, span: Span, sources: Sequence[str]) -> str:
    """The prompt that asks for a yes or no on one step, which is shown after the text before it."""
    earlier, step = answer[: span[0]][-_EARLIER:].strip(), answer[slice(*span)]
    return render(route.prompt("step"), quote(question), sources, earlier=earlier, step=step)


def read_steps(reply: Sample, answer: str, spans: Sequence[Span]) -> tuple[list[Step], float] | None:
    """The scored steps and the final score, or None if the reply is not one whole verdict on them.

    A verdict may stop at a step that it fails. The later ones then have no score.
    """
    planted = list(_verdicts(answer))  # a judge may quote the answer, and the answer may hold a "verdict"
    found = [verdict for verdict in _verdicts(reply.text) if verdict not in planted]
    if reply.ending != "complete" or not found or any(other != found[0] for other in found):
        return None
    entries = found[0]["steps"]
    scores = [unit_score(entry.get("score")) if isinstance(entry, dict) else None for entry in entries]
    if not 0 < len(entries) <= len(spans):
        return None
    steps = []
    for entry, score, (start, end) in zip(entries, scores, spans, strict=False):
        if score is None:
            return None
        listed = entry.get("flags")
        flags = [flag for flag in FLAGS if isinstance(listed, list | str) and flag in str(listed).lower()]
        why = str(entry.get("rationale") or "")[:_LONGEST_WHY].encode(errors="replace").decode()
        steps.append(Step(answer[start:end], score, why, flags, start, end, "judge"))
    if len(steps) < len(spans) and not steps[-1].failing:
        return None
    stated = unit_score(found[0].get("final_score"))
    return steps, min(final_score(steps), 1.0 if stated is None else stated)


def final_score(steps: Sequence[Step]) -> float:
    """The mean of the steps' scores, weighted by their lengths. Models are poor at averaging."""
    return sum(step.score * len(step.text) for step in steps) / sum(len(step.text) for step in steps)


def _verdicts(text: str) -> Iterator[dict[str, Any]]:
    return (found for found in objects(text) if isinstance(found.get("steps"), list))


def objects(text: str) -> Iterator[dict[str, Any]]:
    """The JSON objects in a text, which may have prose or a code fence around them."""
    decoder, at = json.JSONDecoder(strict=False), 0
    for _ in range(_MOST_TRIES):
        if (at := text.find("{", at)) < 0:
            return
        try:
            value, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError):
            at += 1
            continue
        yield value


def unit_score(value: object, top: float = 1) -> float | None:
    """Convert a score from 0 to `top` to one from 0 to 1. None if it is no number or is out of range."""
    try:
        score = float(str(value)) / top
    except ValueError:
        return None
    return score if 0 <= score <= 1 else None
