"""Grounding: a verdict, a probability and citations for each claim.

A brief answer's claims are plain, and each must be entailed by a narrow window of the sources. Longer
prose sums up and rephrases, so that test would fail most sound answers. The word checker reads that.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from mstack import prior
from mstack.config.sections import Checkers
from mstack.episode import Citation, Claim
from mstack.evaluate.local import word_checker
from mstack.evaluate.local.entailment import CONTRADICTED, SAME_TOPIC, by_entailment, decide, denied
from mstack.evaluate.local.prose import by_words
from mstack.evaluate.local.tables import by_cells
from mstack.evaluate.local.units import by_units
from mstack.evaluate.local.windows import Nearby, near_each, premise
from mstack.evaluate.references import with_fence_checked, with_references_checked
from mstack.runtime.turns import paced
from mstack.text import questions
from mstack.text.documents.corpus import Corpus
from mstack.text.documents.rows import Cells
from mstack.text.nli import checker_for, infer
from mstack.text.words import wording

_MOST_BRIEF_WORDS = 30  # words in all of an answer's claims
_OPPONENTS = 6  # statements near a claim that are tested for a contradiction


def ground(
    claims: Sequence[Claim],
    corpus: Corpus,
    question: str,
    checkers: Checkers,
    rows: Mapping[int, Cells] | None = None,
) -> tuple[Claim, ...]:
    """The claims with their verdicts. Units, links, phone numbers and citation marks are checked exactly.

    `rows` has the cells of the claims that are rows of a table, by each claim's start.
    """
    reader = word_checker.name_for(checkers) if is_long(claims) else None
    stated = [i for i, claim in enumerate(claims) if claim.statement]
    found, prose = list(claims), dict[int, tuple[Claim, Nearby]]()
    for i, evidence in zip(paced(stated), near_each(corpus, [claims[i] for i in stated]), strict=True):
        row = rows and rows.get(claims[i].start)
        if decided := (
            (row and by_cells(claims[i], row, evidence))
            or by_units(claims[i], evidence, question)
            or _ground(claims[i], evidence, corpus, question, checkers, is_prose=bool(reader))
        ):
            found[i] = decided
        else:
            prose[i] = claims[i], evidence
    if reader and prose:
        for i, claim in zip(
            prose, by_words(list(prose.values()), question, reader, checkers.nli), strict=True
        ):
            found[i] = claim
    if not any(claim.statement for claim in found):  # one model's word is too little to check nothing at all
        for i, (claim, evidence) in prose.items():
            found[i] = by_entailment(claim, evidence, question, checkers.nli, in_english=True)
    sources = {document.id: document.text for document in corpus.documents}
    for i in paced(stated):
        found[i] = with_references_checked(found[i], sources, list(sources), question)
    return tuple(one if one.statement else with_fence_checked(one, sources, question) for one in found)


def is_long(claims: Sequence[Claim]) -> bool:
    """Whether the claims add up to long prose, which is checked word by word."""
    return sum(len(claim.text.split()) for claim in claims if claim.statement) > _MOST_BRIEF_WORDS


def _ground(
    claim: Claim, evidence: Nearby, corpus: Corpus, question: str, checkers: Checkers, is_prose: bool
) -> Claim | None:
    """One claim with its verdict, by an exact copy or by entailment. None leaves it to the word checker."""
    nli = checker_for(checkers, claim.statement, *(spot.statement.text for spot in evidence.ranked[:1]))
    for spot in evidence.ranked:
        if wording(spot.statement.text) == wording(claim.statement):
            # Its heading or lead-in can still reverse it, as in a list of myths.
            framed = wording(premise((spot,))) != wording(claim.statement)
            if not (
                nli and framed and infer(nli, premise((spot,)), claim.statement).contradicts > CONTRADICTED
            ):
                return decide(claim, "supported", 1.0, (spot,))
    if nli is None:
        return decide(claim, "unchecked", None)
    asked = questions.core(question)
    is_a_verdict = questions.is_true_or_false(asked) and questions.yes_or_no(claim.text) is not None
    if is_a_verdict and not questions.yes_or_no(claim.text):
        return denied(claim, questions.declare(asked, "yes"), corpus, question, nli)
    if is_prose and nli == checkers.nli and not is_a_verdict:
        return None
    return by_entailment(claim, evidence, question, nli, in_english=nli == checkers.nli)


def opposed(claims: Sequence[Claim], corpus: Corpus, question: str, checkers: Checkers) -> Citation | None:
    """A citation of a statement that contradicts one of the claims, or None.

    Grounding would miss it, as it stops at the first statement that backs a claim.
    """
    for claim in filter(lambda claim: claim.statement, claims):
        evidence = Nearby(corpus, claim.statement, claim.statement)
        for spot in filter(lambda spot: evidence.overlap(spot) >= SAME_TOPIC, evidence.ranked[:_OPPONENTS]):
            nli = checker_for(checkers, claim.statement, spot.statement.text)
            if nli and infer(nli, premise((spot,)), claim.statement, question).contradicts > CONTRADICTED:
                return spot.document.cite(spot.statement)
    return None


def grounding_signals(claims: Sequence[Claim]) -> dict[str, float]:
    """The chance that the sources back every claim, and the share of claims with a supporting citation."""
    stated = [claim for claim in claims if claim.statement]
    scores = [claim.score for claim in stated if claim.score is not None]
    if not scores:
        return {}
    return {
        "support": prior.all_hold(scores),
        "citation_coverage": sum(c.verdict == "supported" for c in stated) / len(stated),
    }
