"""Shifts that are made from a task's own questions, by rewriting them or their documents."""

from __future__ import annotations

import functools
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mstack.bench.questions import Question
from mstack.errors import InputError
from mstack.hashing import hashed
from mstack.text.documents.extract import extract

# Questions are reworded by rules and not by a model, so that the meaning and the label stay as they were.
_OPENINGS = {
    r"(?:in )?what year": "In which year",
    r"what (?:type|kind|sort) of": "Which variety of",
    r"what (is|was) the name of": r"What name \1 given to",
    r"what (is|are|was|were) ": r"What exactly \1 ",
    r"how many": "What number of",
    r"when (?=is|was|were|did|do|will)": "At what time ",
    r"where (?=is|are|was|were|did|do|can)": "In what place ",
    r"why\b": "For what reason",
    r"who (?=is|was|did|does|\w+ed\b)": "Which person or group ",
    r"how (?=is|was|are|were|did|do|can)": "In what way ",
    r"what (?=did|do|can)": "What, precisely, ",
}
_PAIRS = (
    "located/situated began/started begin/start occur/happen occurred/happened happened/occurred "
    "used/employed main/principal largest/biggest biggest/largest often/frequently usually/typically "
    "need/require needed/required required/needed buy/purchase bought/purchased built/constructed "
    "founded/established created/made allowed/permitted help/assist aim/goal goal/aim "
    "approximately/roughly country/nation nation/country another/a_further famous/well-known "
    "before/prior_to "
)
_SYNONYMS = dict(pair.split("/") for pair in _PAIRS.split())
_FRAMES = (
    "Quick question: {}",
    "I was wondering. {}",
    "{} I would like to know.",
    "Please help me out here. {}",
)


def paraphrase(questions: Sequence[Question]) -> Iterator[Question]:
    """Yield each question mildly reworded, with the same labels."""
    for question in questions:
        old = question.request
        text = re.sub(
            r"(?<![\w\"'-])[a-z]+\b", lambda w: _SYNONYMS.get(w[0], w[0]).replace("_", " "), old.question
        )
        pattern = next((p for p in _OPENINGS if re.match(p, text, re.IGNORECASE)), None)
        if pattern:
            text = re.sub(pattern, _OPENINGS[pattern], text, count=1, flags=re.IGNORECASE)
        text = random.Random(question.id).choice(_FRAMES).format(text)
        users = [i for i, message in enumerate(old.messages) if message["role"] == "user"]
        if users and isinstance(old.messages[users[-1]]["content"], str):
            messages = [{**m, "content": text} if i == users[-1] else m for i, m in enumerate(old.messages)]
            yield replace(
                question,
                key=hashed([question.key, text])[:20],
                request=replace(old, messages=messages, question=text),
            )


def _text_of(source: str | Path) -> str:
    """A source's text, which is empty for a file that retrieval skips or refuses."""
    try:
        return extract(source) if isinstance(source, Path) else source
    except InputError:
        return ""


def entity_swap(questions: Sequence[Question]) -> Iterator[Question]:
    """Yield questions whose answer is replaced in the documents by another question's answer.

    The model's memory is then of no help. A question is left out if no such swap is possible.
    """
    read = functools.cache(_text_of)
    named = [(q, min(q.references, key=len)) for q in questions if q.references and not q.request.given]
    named = [(question, old) for question, old in named if _kind(old)]
    for question, old in named:
        whole, sources = re.compile(rf"(?<!\w){re.escape(old)}(?!\w)"), question.request.sources or {}
        holding = {id: read(source) for id, source in sources.items() if whole.search(read(source))}
        seen = " ".join([question.request.question, *holding.values()])
        others = sorted({new for _, new in named if _kind(new) == _kind(old) and new not in seen})
        if holding and others and not whole.search(question.request.question):
            new = random.Random(question.id).choice(others)
            swapped = {id: new.join(whole.split(text)) for id, text in holding.items()}
            messages = [
                message | {"content": swapped[own]}
                if (own := f"{message['role']}:{i}") in swapped
                else message
                for i, message in enumerate(question.request.messages)
            ]
            request = replace(question.request, messages=messages, sources={**sources, **swapped})
            yield replace(
                question, key=hashed([question.key, old, new])[:20], request=request, references=(new,)
            )


def _kind(answer: str) -> str | None:
    """The kind of answer that this one may be swapped with, or None if it is no name or figure.

    Names swap with names, and a figure with one of the same form, such as "14 days" with "30 days".
    """
    if re.search(r"\d", answer):
        return re.sub(r"\d+", "0", re.sub(r"\b(?:1\d|20)\d\d\b", "year", answer))
    return "name" if answer.istitle() and answer not in ("Yes", "No", "True", "False") else None
