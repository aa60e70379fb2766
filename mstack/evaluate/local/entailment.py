"""A claim's verdict by entailment: the NLI model tests it against narrow windows of the sources in turn."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from mstack import prior
from mstack.episode import Claim, Verdict
from mstack.evaluate.local.cells import misplaced, narrowed
from mstack.evaluate.local.qualifiers import swapped
from mstack.evaluate.local.windows import Nearby, Window, premise
from mstack.text.documents.corpus import Corpus
from mstack.text.nli import infer
from mstack.text.quantities import by_value
from mstack.text.words import names, terms, verb_at

ENTAILED = 0.5
CONTRADICTED = 0.8
SAME_TOPIC = 0.5  # NLI models call unrelated sentences contradictions, so the wording must overlap too
ANY_OVERLAP = 0.01
_ENOUGH = 0.9  # no further window is tried after one this good


class Found(NamedTuple):
    """The best entailment of a claim, the window that gave it, and any statement against the claim."""

    entails: float
    best: Window
    rival: Window  # a statement that contradicts the claim


def by_entailment(claim: Claim, evidence: Nearby, question: str, nli: str, in_english: bool) -> Claim:
    """The claim with its verdict."""
    # Small NLI models pass a name that merely resembles the source's. Only in English do capitals mark names.
    unknown_names = names(by_value(claim.statement)) - evidence.vocabulary - set(terms(question))
    found = search(claim, evidence, question, nli)
    entails = 0.0 if unknown_names and in_english else found.entails
    if entails >= ENTAILED and swapped(claim.statement, premise(found.best), nli):
        return _scored(claim, Found(0.0, (), found.best))
    if entails >= ENTAILED and (right := misplaced(claim.statement, found.best, evidence, question, nli)):
        return _scored(claim, Found(0.0, (), right))
    return _scored(claim, found._replace(entails=entails))


def denied(claim: Claim, statement: str, corpus: Corpus, question: str, nli: str) -> Claim:
    """The claim with its verdict, where it answers "False" to a statement.

    It is supported only if a source contradicts the statement. Silence is not enough.
    """
    found = search(replace(claim, statement=statement), Nearby(corpus, statement, statement), question, nli)
    if found.entails >= ENTAILED:
        return _scored(claim, Found(0.0, (), found.best))
    words, against = statement.split(), premise(found.rival)
    is_about_it = found.rival and set(terms(" ".join(words[: verb_at(words) or 1]))) <= set(terms(against))
    contradicts = infer(nli, against, statement, question).contradicts if is_about_it else 0.0
    return _scored(claim, Found(contradicts, found.rival, ()))


def _scored(claim: Claim, found: Found) -> Claim:
    """The claim with the verdict, score and citations that follow from a search of narrow windows."""
    # A bare "1932" is mostly the question's words once it stands alone, and NLI passes those too easily.
    plainly = found.entails * min(len(claim.text) / len(claim.statement), 1.0)
    signals = {**claim.signals, "entailment": found.entails, "plain_entailment": plainly}
    claim, score = replace(claim, signals=signals), prior.HEADS["claim, sources, brief"].predict(signals)
    if found.entails >= ENTAILED:
        return decide(claim, "supported", score, found.best)
    return decide(claim, "contradicted" if found.rival else "unsupported", score, found.rival)


def search(claim: Claim, evidence: Nearby, question: str, nli: str) -> Found:
    """Run NLI on the claim's windows in turn, until one entails it clearly or none is left."""
    score, best, rival = 0.0, Window(), Window()
    for window in evidence.windows():
        found = infer(nli, premise(window), claim.statement, question)
        if found.entails > score:
            score, best = found.entails, window
        if (
            found.contradicts > CONTRADICTED
            and len(window) == 1
            and evidence.overlap(window[0]) >= SAME_TOPIC
        ):
            rival = rival or window
        if score >= _ENOUGH:
            break
    if score < _ENOUGH and (cell := narrowed(claim.statement, evidence)):
        entails = infer(nli, cell[0], claim.statement, question).entails
        score, best = (entails, cell[1]) if entails > score else (score, best)
    return Found(score, best, rival)


def decide(claim: Claim, verdict: Verdict, score: float | None, window: Window = ()) -> Claim:
    """The claim with this verdict and score, citing the window's statements and their antecedents."""
    spots = dict.fromkeys(part for spot in window for part in (spot, *spot.antecedent()))
    if window and all(spot.statement.cells for spot in window):
        claim = replace(claim, signals={**claim.signals, "cites_rows": 1.0})
    return replace(
        claim, verdict=verdict, score=score, citations=[s.document.cite(s.statement) for s in spots]
    )
