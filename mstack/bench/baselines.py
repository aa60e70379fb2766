"""The four baselines. Each reads the samples that M-Stack read, and is billed as if it ran alone."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from statistics import fmean

import numpy as np

from mstack.bench.entries import RecordedAnswer
from mstack.bench.labels import word_f1
from mstack.bench.record import VOTERS
from mstack.bench.sheet import Answers, BestAnswer, Sheet
from mstack.control.states import START
from mstack.text.words import wording

# The share of Base's right answers to keep on the fitting rows, so that new rows keep about 80% or more.
KEEP = 0.85

System = Callable[[Sheet], Answers]


def _first_samples(sheet: Sheet) -> Iterator[tuple[int, RecordedAnswer, float]]:
    """Yield each row's number, its first sample, and that sample's cost in tokens."""
    for row, entry in enumerate(sheet.entries):
        yield row, (entry.samples or [entry.drafts["1"]])[0], entry.recording.costs[START]["1"].tokens


def base(sheet: Sheet) -> Answers:
    """Answer with the first sample, whose confidence is the geometric mean probability of its tokens."""
    return sheet.answers(
        BestAnswer(said, said.probability, tokens) for _, said, tokens in _first_samples(sheet)
    )


def self_consistency(sheet: Sheet) -> Answers:
    """Answer with the commonest of three samples.

    Its mean word overlap with all three breaks ties, and is its confidence.
    """

    def vote(row: int, first: RecordedAnswer, tokens: float) -> BestAnswer:
        entry, given = sheet.entries[row], sheet.questions[row].request.given
        texts = [wording(text) for text in given[:VOTERS]] or [
            wording(said.text or "") if said.claims else "" for said in entry.samples
        ]
        overlap = [fmean(1.0 if text == other else word_f1(text, other) for other in texts) for text in texts]
        if given:  # a given response can be doubted, and not replaced
            return BestAnswer(first, overlap[0], tokens)
        best = max(range(len(texts)), key=lambda i: (Counter(texts)[texts[i]], overlap[i]))
        cost = entry.recording.costs[START].get(str(VOTERS))
        return BestAnswer(entry.samples[best], overlap[best], cost.tokens if cost else tokens)

    return sheet.answers(vote(*first) for first in _first_samples(sheet))


def judge_gate(sheet: Sheet) -> Answers:
    """Answer with the first sample, whose confidence is the judge's plain yes or no.

    A run from before that was recorded has the score of the route's own verdict in its place.
    """

    def judged(row: int, first: RecordedAnswer, tokens: float) -> BestAnswer:
        recording = sheet.entries[row].recording
        if gate := sheet.entries[row].gate:
            return BestAnswer(first, gate.score, tokens + gate.tokens)
        if sheet.entries[row].trials or "1v" not in recording.states:
            return BestAnswer(first, None, tokens)
        verdict = sheet.entries[row].verdict_tokens or recording.costs["1"]["1v"].tokens
        return BestAnswer(first, recording.states["1v"].signals.get("judge"), tokens + verdict)

    return sheet.answers(judged(*first) for first in _first_samples(sheet))


def conformal_rag(sheet: Sheet) -> Answers:
    """Answer with the first sample, whose confidence is the share of its claims that the sources support."""

    def cited(row: int, first: RecordedAnswer, tokens: float) -> BestAnswer:
        recording = sheet.entries[row].recording
        if own := sheet.entries[row].grounded:
            return BestAnswer(first, own.coverage, tokens, own.seconds)
        coverage = recording.states["1"].signals.get("citation_coverage")
        return BestAnswer(first, coverage, tokens, recording.costs[START]["1"].seconds)

    return sheet.answers(cited(*first) for first in _first_samples(sheet))


BASELINES: dict[str, System] = {
    "Base": base,
    "Self-Consistency": self_consistency,
    "Judge-Gate": judge_gate,
    "Conformal RAG": conformal_rag,
}


def applies(name: str, fitting: Sheet) -> bool:
    """Whether a baseline can run on these rows.

    A gate needs a judge or documents, and a vote needs other samples.
    """
    if name == "Self-Consistency":
        given = (question.request.given for question in fitting.questions)
        return any(len(texts) > 1 for texts in (*given, *(entry.samples for entry in fitting.entries)))
    return name == "Base" or bool(np.isfinite(BASELINES[name](fitting).confidence).any())


def right_answers_to_keep(fitting: Sheet) -> float:
    """How many right answers a system must keep on the fitting rows: a fixed share of Base's."""
    return KEEP * float(base(fitting).right.sum())


def with_threshold(system: System, fitting: Sheet) -> System:
    """The system, gated at the strictest threshold that keeps enough right answers on the fitting rows."""
    found = system(fitting)
    scores, wanted = (
        np.sort(found.score[found.right])[::-1],
        max(int(np.ceil(right_answers_to_keep(fitting))), 1),
    )
    threshold = scores[wanted - 1] if wanted <= len(scores) else 0.0
    return functools.cache(lambda sheet: system(sheet).from_score(threshold))
