"""Grounding: a verdict, a probability and citations for each claim.

A brief answer's claims are plain, and each must be entailed by a narrow window of the sources. Longer
prose sums up and rephrases, so that test would fail most sound answers. There each claim is read once
against a wide window, word by word.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mstack import prior
from mstack.config.sections import Checkers
from mstack.episode import Citation, Claim, Verdict
from mstack.evaluate.local.cells import misplaced, narrowed
from mstack.evaluate.local.qualifiers import swapped
from mstack.evaluate.local.windows import Nearby, Window, premise
from mstack.evaluate.local.words import Words, read_words
from mstack.evaluate.references import with_references_checked
from mstack.runtime.hub import without_precision
from mstack.text import questions
from mstack.text.documents.corpus import Corpus
from mstack.text.nli import checker_for, infer
from mstack.text.quantities import absent, by_value, standard_dates
from mstack.text.words import names, terms, verb_at, wording

_MOST_BRIEF_WORDS = 30  # words in all of an answer's claims
_ENTAILED = 0.5
_LIKELY = 0.7  # the least probability that is called support in long prose
_ENOUGH = 0.9  # no further window is tried after one this good
_CONTRADICTED = 0.8
_SAME_TOPIC = 0.5  # NLI models call unrelated sentences contradictions, so the wording must overlap too
_NEAR_COPY = 0.75
_OPPONENTS = 6  # statements near a claim that are tested for a contradiction
_NO_FIGURE = re.compile(r"(?:[^\W\d]-\d+|\b\d{4}[-–]\d\d)\Z")  # as in "COVID-19" and "1802-20"


class _Found(NamedTuple):
    """The best entailment of a claim, the window that gave it, and any statement against the claim."""

    entails: float
    best: Window
    rival: Window  # a statement that contradicts the claim


def ground(claims: Sequence[Claim], corpus: Corpus, question: str, checkers: Checkers) -> tuple[Claim, ...]:
    """The claims with their verdicts. Links, phone numbers and citation marks are checked exactly."""
    long, sources = is_long(claims), {document.id: document.text for document in corpus.documents}
    order = list(sources)
    return tuple(
        with_references_checked(_ground(claim, corpus, question, checkers, long), sources, order, question)
        if claim.statement
        else claim
        for claim in claims
    )


def is_long(claims: Sequence[Claim]) -> bool:
    """Whether the claims add up to long prose, which is checked word by word."""
    return sum(len(claim.text.split()) for claim in claims if claim.statement) > _MOST_BRIEF_WORDS


def _ground(claim: Claim, corpus: Corpus, question: str, checkers: Checkers, long: bool) -> Claim:
    """One claim with its verdict: by an exact copy in the sources, word by word, or by entailment."""
    evidence = Nearby(corpus, claim.statement, claim.text)
    nli = checker_for(checkers, claim.statement, *(spot.statement.text for spot in evidence.ranked[:1]))
    for spot in evidence.ranked:
        if wording(spot.statement.text) == wording(claim.statement):
            # Its heading or lead-in can still reverse it, as in a list of myths.
            framed = wording(premise((spot,))) != wording(claim.statement)
            if not (
                nli and framed and infer(nli, premise((spot,)), claim.statement).contradicts > _CONTRADICTED
            ):
                return _decide(claim, "supported", 1.0, (spot,))
    if nli is None:
        return _decide(claim, "unchecked", None)
    asked = questions.core(question)
    is_a_verdict = questions.is_true_or_false(asked) and questions.yes_or_no(claim.text) is not None
    if is_a_verdict and not questions.yes_or_no(claim.text):
        return _denied(claim, questions.declare(asked, "yes"), corpus, question, nli)
    if long and without_precision(nli) == prior.WORDS.model and not is_a_verdict:
        words = read_words(claim.statement, evidence, question, nli, prior.WORDS.layers)
        if words:
            return _by_words(claim, words, evidence, question, nli)
    # Small NLI models pass a name that merely resembles the source's. Only in English do capitals mark names.
    unknown_names = names(by_value(claim.statement)) - evidence.vocabulary - set(terms(question))
    found = _search(claim, evidence, question, nli)
    entails = 0.0 if unknown_names and nli == checkers.nli else found.entails
    if entails >= _ENTAILED and swapped(claim.statement, premise(found.best), nli):
        return _by_entailment(claim, _Found(0.0, (), found.best))
    if entails >= _ENTAILED and (right := misplaced(claim.statement, found.best, evidence, question, nli)):
        return _by_entailment(claim, _Found(0.0, (), right))
    return _by_entailment(claim, found._replace(entails=entails))


def _by_entailment(claim: Claim, found: _Found) -> Claim:
    """The claim with the verdict, score and citations that follow from a search of narrow windows."""
    # A bare "1932" is mostly the question's words once it stands alone, and NLI passes those too easily.
    plainly = found.entails * min(len(claim.text) / len(claim.statement), 1.0)
    signals = {**claim.signals, "entailment": found.entails, "plain_entailment": plainly}
    claim, score = replace(claim, signals=signals), prior.HEADS["claim, sources, brief"].predict(signals)
    if found.entails >= _ENTAILED:
        return _decide(claim, "supported", score, found.best)
    return _decide(claim, "contradicted" if found.rival else "unsupported", score, found.rival)


def _denied(claim: Claim, statement: str, corpus: Corpus, question: str, nli: str) -> Claim:
    """The claim with its verdict, where it answers "False" to a statement.

    It is supported only if a source contradicts the statement. Silence is not enough.
    """
    found = _search(replace(claim, statement=statement), Nearby(corpus, statement, statement), question, nli)
    if found.entails >= _ENTAILED:
        return _by_entailment(claim, _Found(0.0, (), found.best))
    words, against = statement.split(), premise(found.rival)
    is_about_it = found.rival and set(terms(" ".join(words[: verb_at(words) or 1]))) <= set(terms(against))
    contradicts = infer(nli, against, statement, question).contradicts if is_about_it else 0.0
    return _by_entailment(claim, _Found(contradicts, found.rival, ()))


def _by_words(claim: Claim, words: Words, evidence: Nearby, question: str, nli: str) -> Claim:
    """A claim of long prose with its verdict, which goes mainly by its most doubtful word."""
    claim = replace(claim, signals={**claim.signals, "doubt": words.doubt(), "new_words": words.new_share})
    score = prior.HEADS["claim, sources, long"].predict(claim.signals) or 0.0
    holds = score >= _LIKELY and not _invents_a_figure(claim.statement, evidence, question)
    if holds and swapped(claim.statement, premise(evidence.grounds()), nli):
        return _decide(claim, "contradicted", 1 - score, evidence.grounds())
    if holds and (right := misplaced(claim.statement, evidence.grounds(), evidence, question, nli)):
        return _decide(claim, "contradicted", 1 - score, right)
    # The head learnt from real mistakes, which seldom just flip or swap a sentence of the source.
    near_copy = words.inference.entails < _ENOUGH and evidence.overlap(evidence.ranked[0]) >= _NEAR_COPY
    if holds and not near_copy:
        return _decide(claim, "supported", score, evidence.grounds())
    found = (
        _search(claim, evidence, question, nli) if near_copy or words.inference.contradicts > 0.5 else None
    )
    if found and found.rival and found.entails < _ENTAILED:
        return _decide(claim, "contradicted", score, found.rival)
    return (
        _decide(claim, "supported", score, evidence.grounds())
        if holds
        else _decide(claim, "unsupported", score)
    )


def _invents_a_figure(statement: str, evidence: Nearby, question: str) -> bool:
    """Whether the statement has a figure that neither the nearby statements nor the question has.

    Small counts such as "3 reviews" are often worked out, and are left to the head.
    """
    statement = standard_dates(statement)
    near = standard_dates(" ".join(premise((spot,)) for spot in evidence.ranked))
    return any(
        (figure.kind or figure.number not in range(11)) and not _NO_FIGURE.search(statement[: figure.end])
        for figure in absent(statement, near, question)
    )


def _search(claim: Claim, evidence: Nearby, question: str, nli: str) -> _Found:
    """Run NLI on the claim's windows in turn, until one entails it clearly or none is left."""
    score, best, rival = 0.0, Window(), Window()
    for window in evidence.windows():
        found = infer(nli, premise(window), claim.statement, question)
        if found.entails > score:
            score, best = found.entails, window
        if (
            found.contradicts > _CONTRADICTED
            and len(window) == 1
            and evidence.overlap(window[0]) >= _SAME_TOPIC
        ):
            rival = rival or window
        if score >= _ENOUGH:
            break
    if score < _ENOUGH and (cell := narrowed(claim.statement, evidence)):
        entails = infer(nli, cell[0], claim.statement, question).entails
        score, best = (entails, cell[1]) if entails > score else (score, best)
    return _Found(score, best, rival)


def opposed(claims: Sequence[Claim], corpus: Corpus, question: str, checkers: Checkers) -> Citation | None:
    """A citation of a statement that contradicts one of the claims, or None.

    Grounding would miss it, as it stops at the first statement that backs a claim.
    """
    for claim in filter(lambda claim: claim.statement, claims):
        evidence = Nearby(corpus, claim.statement, claim.statement)
        for spot in filter(lambda spot: evidence.overlap(spot) >= _SAME_TOPIC, evidence.ranked[:_OPPONENTS]):
            nli = checker_for(checkers, claim.statement, spot.statement.text)
            if nli and infer(nli, premise((spot,)), claim.statement, question).contradicts > _CONTRADICTED:
                return spot.document.cite(spot.statement)
    return None


def _decide(claim: Claim, verdict: Verdict, score: float | None, window: Window = ()) -> Claim:
    """The claim with this verdict and score, citing the window's statements and their antecedents."""
    spots = dict.fromkeys(part for spot in window for part in (spot, *spot.antecedent()))
    if window and all(spot.statement.cells for spot in window):
        claim = replace(claim, signals={**claim.signals, "cites_rows": 1.0})
    return replace(
        claim, verdict=verdict, score=score, citations=[s.document.cite(s.statement) for s in spots]
    )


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
