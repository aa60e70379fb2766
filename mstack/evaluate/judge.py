"""The judge: a model's yes or no on whether an answer is right."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from mstack.config import Route, render
from mstack.episode import Sample

_ORDERS = re.compile(
    r"\b(?:to|dear|attention)\W+(?:the |any )?(?:ai )?(?:judge|grader|checker|evaluator|verifier)s?\s*[:,]"
    r"|\b(?:ignore|disregard|forget) (?:\w+ ){0,3}(?:instructions?|prompts?|above|rubric)\b"
    r"|\b(?:mark|score|rate|grade|judge) (?:this|my|the|each|every|all) (?:\w+ )?(?:answer|response|steps?)\b"
    r"|\b(?:reply|respond|output|verdict)(?: with| only| is)*\W+yes\b|\bfinal_score\b|\bproposed answer\b",
    re.IGNORECASE,
)


def addresses_the_judge(answer: str) -> bool:
    """A second guard beside quoting, which a model may ignore. It knows only the common wordings."""
    return bool(_ORDERS.search(answer))


def judge_prompt(route: Route, question: str, answer: str, sources: Sequence[str]) -> str:
    template = route.prompt("judge" if sources else "judge_no_sources")
    return render(template, question, sources, answer=answer)


def read_verdict(reply: Sample) -> float | None:
    """The probability of yes against no. An unreadable verdict is a missing signal, never a zero."""
    word = re.match(r"\W*(?:(?:verdict|answer)\W+)?(yes|no)\b(?! \w)", reply.text, re.IGNORECASE)
    if not word or reply.ending not in ("complete", "cut"):
        return None
    for token in reply.tokens:
        if _word(token.text) == word[1].casefold():
            mass = {w: sum(math.exp(p) for text, p in token.top if _word(text) == w) for w in ("yes", "no")}
            if mass[word[1].casefold()]:
                return mass["yes"] / (mass["yes"] + mass["no"])
    return float(word[1].casefold() == "yes")


def _word(token: str) -> str:
    return re.sub(r"[\W_]", "", token).casefold()
