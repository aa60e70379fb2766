"""Questions for measuring the full review. `split` is "fit", to develop on, or "report"."""

import csv
import random
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from benchmarks.questions import Question

_ONSETS = ["b", "br", "c", "d", "dr", "f", "g", "h", "k", "l", "m", "n", "p", "r", "s", "st", "t", "th", "v"]
_ENDINGS = ["n", "r", "l", "th", "nd", "ck", "s", "x", "ton", "berg", "ia", "ez", "ov"]
_QUOTE = 8  # words; a shorter one is a table's cell


def freshqa(split: str, data: Path, false: bool, quoted: bool) -> list[Question]:
    """Even ids are for developing. With `quoted`, the document is what the set's link quotes of its source.

    Of the valid questions, those whose answers change fast are left out unless the answer is quoted.
    """
    with (data / "freshqa" / "freshqa.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if int(row["id"]) % 2 == (split != "fit")]
    found = []
    for row in rows:
        quotes = [
            unquote(part) for text in re.findall(r"text=([^\s&]+)", row["source"]) for part in text.split(",")
        ]
        quotes = [quote for quote in quotes if len(quote.split()) >= _QUOTE]
        answers = [cell for name, cell in row.items() if name.startswith("answer_") and cell]
        if (row["false_premise"] == "TRUE") == false and (
            quotes if quoted else false or row["fact_type"] != "fast-changing"
        ):
            found.append(
                Question(row["id"], row["question"], quotes if quoted else None, [] if false else answers)
            )
    random.Random(0).shuffle(found)
    return found


def with_a_name(questions: list[Question]) -> list[Question]:
    return [question for question in questions if question.references and _names(question)]


def invented(question: Question) -> Question:
    """One word of a name becomes a generated one, so "Martin Luther" may become "Martin Stovand"."""
    rng = random.Random(question.id)
    new = "".join(rng.choice(_ONSETS) + rng.choice("aeiou") for _ in range(2)) + rng.choice(_ENDINGS)
    query = re.sub(rf"\b{rng.choice(_names(question))}\b", new.title(), question.query)
    return replace(question, query=query, references=[])


def _names(question: Question) -> list[str]:
    words = re.findall(r"(?<= )[A-Z][a-z]{3,}\b", question.query)
    return [word for word in words if question.context is None or word in question.context]
