"""Shift suites: test questions that differ from the fitting rows in one known way."""

from __future__ import annotations

import functools
import json
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mstack.bench.questions import Question
from mstack.bench.sources import Data
from mstack.bench.tasks import Loader, loaded
from mstack.config.route import hashed
from mstack.request import to_answer
from mstack.text.extract import extract

# Rules, and not a model, so that the meaning and the label stay as they were.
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
_SYNONYMS = dict(
    pair.split("/")
    for pair in [
        "located/situated",
        "began/started",
        "begin/start",
        "occur/happen",
        "occurred/happened",
        "happened/occurred",
        "used/employed",
        "main/principal",
        "largest/biggest",
        "biggest/largest",
        "often/frequently",
        "usually/typically",
        "need/require",
        "needed/required",
        "required/needed",
        "buy/purchase",
        "bought/purchased",
        "built/constructed",
        "founded/established",
        "created/made",
        "allowed/permitted",
        "help/assist",
        "aim/goal",
        "goal/aim",
        "approximately/roughly",
        "country/nation",
        "nation/country",
        "another/a_further",
        "famous/well-known",
        "before/prior_to",
    ]
)
_FRAMES = (
    "Quick question: {}",
    "I was wondering. {}",
    "{} I would like to know.",
    "Please help me out here. {}",
)


def paraphrase(questions: Sequence[Question]) -> Iterator[Question]:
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


def entity_swap(questions: Sequence[Question]) -> Iterator[Question]:
    """Another question's answer takes the place of this one's in the documents, so memory is of no help."""
    read = functools.cache(lambda source: extract(source) if isinstance(source, Path) else source)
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
            request = replace(question.request, sources={**sources, **swapped})
            yield replace(
                question, key=hashed([question.key, old, new])[:20], request=request, references=(new,)
            )


def _kind(answer: str) -> str | None:
    """Names swap with names, and a figure with one of the same form, such as "14 days" with "30 days"."""
    if re.search(r"\d", answer):
        return re.sub(r"\d+", "0", re.sub(r"\b(?:1\d|20)\d\d\b", "year", answer))
    return "name" if answer.istitle() and answer not in ("Yes", "No", "True", "False") else None


def _nq_swapped(data: Data) -> Iterator[Question]:
    for row in data.lines("nq_swapped"):
        passage, rest = row["prompt"].split("\nUsing only the references listed above")
        asked = rest.partition("Question:")[2].removesuffix("Answer:").strip()
        yield Question(
            str(row["id"]), to_answer(asked, passage.strip(), None), False, references=(row["answer"],)
        )


def _situatedqa(data: Data) -> Iterator[Question]:
    """The documents give the answer at other dates, and for half the questions at the date that is asked."""
    dated = defaultdict(list)
    for row in data.lines("situatedqa"):
        dated[row["question"]].append(row)
    for text, rows in dated.items():
        dice = random.Random(text)
        asked = dice.choice(rows)
        others = {r["answer"][0]: r for r in rows if not set(r["answer"]) & set(asked["answer"])}
        if others:
            known = [*others.values()][:2] + [asked] * (dice.random() < 0.5)
            dice.shuffle(known)
            lines = "\n".join(
                f'As of {r["date"]}, the answer to "{text}" was {r["answer"][0]}.' for r in known
            )
            request = to_answer(f"{asked['edited_question']}?", lines, None)
            yield Question(text, request, False, references=tuple(asked["answer"]))


def _freshqa(data: Data) -> Iterator[Question]:
    """Questions whose answers change, with no documents."""
    for row in data.table("freshqa", "question"):
        answers = tuple(cell for name, cell in row.items() if name.startswith("answer_") and cell)
        if row["fact_type"] != "never-changing":
            yield Question(row["id"], to_answer(row["question"], None, None), False, references=answers)


_FIELDS = {  # how each is asked, and how prose says it
    "address": ("What is the address of {}?", "{} is at {}."),
    "rating": ("What is the rating of {}?", "{} has a rating of {}."),
    "category": ("What category is {} listed under?", "{} is listed under {}."),
    "city": ("Which city is {} in?", "{} is in {}."),
}
Records = list[dict[str, str]]


def _prose(records: Records) -> str:
    said = ([_FIELDS[f][1].format(r["name"], r[f]) for f in _FIELDS if f in r] for r in records)
    return "\n\n".join(map(" ".join, said))


def _table(records: Records) -> str:
    columns = ["name", *_FIELDS]
    rows = [columns, ["---"] * len(columns), *([r.get(name, "") for name in columns] for r in records)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _schema(write: Callable[[Records], str], data: Data) -> Iterator[Question]:
    """One fact among those of three businesses. For a third of the questions it is left out."""
    everyone = [
        {
            "name": source["name"],
            "address": source["address"],
            "rating": str(source["business_stars"]),
            "category": source["categories"].partition(",")[0],
            "city": source["city"],
        }
        for source in (row["source"] for row in data.lines("businesses"))
        if source["address"] and source["categories"]
    ]
    for number, business in enumerate(everyone):
        dice = random.Random(number)
        field, is_known = dice.choice(list(_FIELDS)), dice.random() < 2 / 3
        own = {name: value for name, value in business.items() if is_known or name != field}
        records = [own, *dice.sample([other for other in everyone if other["name"] != own["name"]], 2)]
        dice.shuffle(records)
        request = to_answer(_FIELDS[field][0].format(own["name"]), write(records), None)
        yield Question(str(number), request, False, references=(business[field],) * is_known)


DERIVED = {"paraphrase": paraphrase, "entity_swap": entity_swap}  # from the task's own test rows
PUBLIC: dict[str, Loader] = {
    "nq_swapped": _nq_swapped,
    "situatedqa": _situatedqa,
    "freshqa": _freshqa,
    "as_prose": functools.partial(_schema, _prose),
    "as_table": functools.partial(_schema, _table),
    "as_json": functools.partial(_schema, functools.partial(json.dumps, ensure_ascii=False)),
}


def shifted(name: str, questions: Sequence[Question], data: Data) -> list[Question]:
    if name in PUBLIC:
        return loaded(PUBLIC[name], data)
    return list(DERIVED[name]([question for question in questions if not question.fits]))
