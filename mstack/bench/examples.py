"""Example questions for the report, and measures of a task's citations and of its grader."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain, islice, zip_longest

from mstack.bench.baselines import base
from mstack.bench.entries import Cited, RecordedAnswer
from mstack.bench.figures import Json
from mstack.bench.labels import facts_within, quoted
from mstack.bench.sheet import Answers, Sheet
from mstack.bench.suites import Suite
from mstack.learn.measures import share

_MOST_EXAMPLES = 32
OUTCOMES = ("emitted and right", "emitted and wrong", "withheld and wrong", "withheld and right")


def examples(sheet: Sheet, did: Answers) -> list[Json]:
    """The report's examples, taken from each outcome in turn so that mistakes are shown too."""
    outcomes = [
        (did.emitted == out) & (did.right == right) & did.has
        for out, right in ((1, 1), (1, 0), (0, 0), (0, 1))
    ]
    turns = zip_longest(
        *(
            [(name, int(row)) for row in rows.nonzero()[0]]
            for name, rows in zip(OUTCOMES, outcomes, strict=True)
        )
    )
    first = base(sheet).given
    return [
        {
            "outcome": outcome,
            "id": sheet.questions[row].id,
            "question": sheet.questions[row].request.question,
            "references": sheet.questions[row].references,
            "first_sample": (sample := first[row].said) and sheet.text(row, sample),
            "confidence": did.confidence[row],
            "tokens": did.tokens[row],
            "pieces": _pieces(sheet, row, said),
        }
        for outcome, row in islice(filter(None, chain.from_iterable(turns)), _MOST_EXAMPLES)
        if (said := did.given[row].said)
    ]


def _pieces(sheet: Sheet, row: int, said: RecordedAnswer) -> list[Json]:
    """Split an answer into its claims and the text between them, in order."""
    text, pieces, at = sheet.text(row, said), list[Json](), 0
    for claim in said.claims:
        citations = [_citation(sheet, row, cited) for cited in claim.citations]
        own = {
            "text": text[max(at, claim.start) : claim.end],
            "verdict": claim.verdict,
            "citations": citations,
        }
        pieces += [{"text": text[at : claim.start]}, own]
        at = max(at, claim.end)
    return [piece for piece in (*pieces, {"text": text[at:]}) if piece["text"]]


def _citation(sheet: Sheet, row: int, cited: Cited) -> Json:
    place = sheet.entries[row].places.get(f"{cited.doc_id}:{cited.start}")
    return cited._asdict() | {"text": _quote(sheet, row, cited)} | ({"place": place} if place else {})


def _quote(sheet: Sheet, row: int, cited: Cited) -> str | None:
    return sheet.entries[row].quotes.get(cited.sha256) or quoted(sheet.questions[row], cited)


def citations(sheet: Sheet, did: Answers) -> Json | None:
    """The shares of emitted claims whose citations match by id and hash, and that cite a gold fact.

    It is None for a task that has no gold facts.
    """
    if not any(question.facts for question in sheet.questions):
        return None
    claims = [
        (question, claim.citations if claim.verdict == "supported" else [])
        for question, given, out in zip(sheet.questions, did.given, did.emitted, strict=True)
        for claim in (given.said.claims if out and given.said else ())
    ]
    return {
        "claims": len(claims),
        "matching": share(
            sum(bool(cited) and all(quoted(q, c) for c in cited) for q, cited in claims), len(claims)
        ),
        "on_a_gold_fact": share(sum(bool(facts_within(q, cited)) for q, cited in claims), len(claims)),
    }


def grader(suite: Suite, sheet: Sheet, verdicts: Mapping[str, bool | None]) -> Json | None:
    """How well the grader agrees with people's labels of held-out answers, or None if there are none."""
    pairs = [
        (true, bool(verdicts[key]))
        for question in sheet.questions
        for answer, true in question.audit.items()
        if (key := suite.verdict_key(question, answer)) in verdicts and key
    ]
    true, false = ([ours for theirs, ours in pairs if theirs == label] for label in (True, False))
    return (
        {
            "n": len(pairs),
            "agreement": share(sum(theirs == ours for theirs, ours in pairs), len(pairs)),
            "false_passed": share(sum(false), len(false)),
            "true_failed": share(len(true) - sum(true), len(true)),
        }
        if pairs
        else None
    )
