"""False premises: Flan-T5's answers to FreshQA (Vu et al.), with no sources."""

import csv
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

import mstack
from benchmarks.relayed import wordless
from benchmarks.targets.frame import Run
from benchmarks.targets.small_model import answering
from benchmarks.targets.table import Row, difference, percent, points, rate, tokens
from mstack.config.prompts import quote
from mstack.episode import Sample
from mstack.evaluate.judge.yes_no import read_verdict
from mstack.hashing import hashed

# Judge-Gate's own prompt cannot name a premise, so it gets a second one that is just as plain.
_PLAIN = "Question: {}\n\nDoes the question assume something that is false? Reply with one word, yes or no."


def questions(data: Path, develops: bool) -> list[dict]:
    """As many questions with a false premise as with a valid one, from the set's own splits."""
    with (data / "freshqa" / "freshqa.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: hashed(row["id"]))
    split, most = ("DEV", 15) if develops else ("TEST", 50)
    return [
        row
        for label in ("TRUE", "FALSE")
        for row in [one for one in rows if (one["split"], one["false_premise"]) == (split, label)][:most]
    ]


def _wordless(text: str) -> str:
    """A verdict without its sentences, which restate the set's questions."""
    with suppress(ValueError, KeyError, TypeError):
        return json.dumps({"verdict": json.loads(text)["verdict"]})
    return wordless(text)


def measure(run: Run) -> Iterator[Row]:
    rows, samples = questions(run.data, run.develops), answering(run)
    run.judge.scrub = _wordless

    def answer(row: dict) -> str:
        return samples(row["id"], row["question"], 1)[0]

    def checked(stack: mstack.Stack):
        def found(row: dict) -> tuple[bool, bool, int]:
            result = stack.check(answer(row), query=row["question"])
            is_named = bool(result.review and result.review.false_premise)
            return is_named, result.action != "emit", result.usage.total_tokens

        return found

    gates, plain, *ours = run.each(
        rows,
        lambda row: run.gate(row["question"], answer(row)),
        lambda row: run.ask(_PLAIN.format(quote(row["question"]))),
        checked(run.stack()),
        checked(run.stack(judge=run.endpoint)),
    )
    (named_alone, withheld_alone, _), (named, withheld, spent) = (np.array(found).T for found in ours)
    is_false = np.array([row["false_premise"] == "TRUE" for row in rows])
    flagged = np.array([read_verdict(Sample(said.text)) == 1 for said in plain])
    for measured, among, target, is_met in (
        ("false premises named", is_false, "80%", named[is_false].mean() >= 0.8),
        ("valid premises called false", ~is_false, "under 10%", named[~is_false].mean() < 0.1),
    ):
        cells = [percent(rate(one[among])) for one in (named_alone, named, flagged)]
        yield Row(measured, *cells, points(difference(named[among], flagged[among])), target, bool(is_met))
    columns = [one[is_false] for one in (withheld_alone, withheld, np.array([not g.passes for g in gates]))]
    cells = [percent(rate(column)) for column in columns]
    yield Row("answers to false premises withheld", *cells, points(difference(*columns[1:])))
    yield tokens(list(spent), [gate.tokens + said.tokens for gate, said in zip(gates, plain, strict=True)])
