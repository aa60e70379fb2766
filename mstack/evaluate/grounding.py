"""Grounding: a verdict and citations for each claim."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mstack.config.route import Checkers
from mstack.episode import Claim, Verdict
from mstack.evaluate.windows import Evidence, Window, premise
from mstack.text.corpus import Corpus
from mstack.text.nli import checker_for, infer
from mstack.text.quantities import by_value
from mstack.text.words import names, terms, wording

SUPPORTED = 0.5
_ENOUGH = 0.9  # no further window is tried after one this good
_CONTRADICTED = 0.8
_SAME_TOPIC = 0.5  # NLI models call unrelated sentences contradictions, so the wording must overlap too


def ground(claim: Claim, corpus: Corpus, question: str, checkers: Checkers) -> Claim:
    if not claim.statement:
        return claim
    evidence = Evidence(corpus, claim.statement, claim.text)

    def verdict(name: Verdict, score: float | None, window: Window = ()) -> Claim:
        spots = dict.fromkeys(part for spot in window for part in (spot, *spot.antecedent()))
        return replace(
            claim, verdict=name, score=score, citations=[s.document.cite(s.statement) for s in spots]
        )

    nli = checker_for(checkers, claim.statement, *(spot.statement.text for spot in evidence.ranked[:1]))
    for spot in evidence.ranked:
        if wording(spot.statement.text) == wording(claim.statement):
            # Its heading or lead-in can still reverse it, as in a list of myths.
            framed = wording(premise((spot,))) != wording(claim.statement)
            if not (
                nli and framed and infer(nli, premise((spot,)), claim.statement).contradicts > _CONTRADICTED
            ):
                return verdict("supported", 1.0, (spot,))
    if nli is None:
        return verdict("unchecked", None)
    # Small NLI models pass a name that merely resembles the source's. Only in English do capitals mark names.
    strangers = names(by_value(claim.statement)) - evidence.vocabulary - set(terms(question))
    invents_a_name = bool(strangers) and nli == checkers.nli
    score, against = 0.0, 0.0
    best: Window = ()
    rival: Window = ()
    for window in evidence.windows():
        found = infer(nli, premise(window), claim.statement, question)
        if found.entails > score and not invents_a_name:
            score, best = found.entails, window
        if (
            found.contradicts > max(against, _CONTRADICTED)
            and len(window) == 1
            and evidence.overlap(window[0]) >= _SAME_TOPIC
        ):
            against, rival = found.contradicts, rival or window
        if score >= _ENOUGH:
            break
    if score >= SUPPORTED:
        return verdict("supported", score, best)
    return verdict("contradicted" if rival else "unsupported", score, rival)


def grounding_signals(claims: Sequence[Claim]) -> dict[str, float]:
    """The weakest claim's score, and the share of claims with a supporting citation."""
    stated = [claim for claim in claims if claim.statement]
    scores = [claim.score for claim in stated if claim.score is not None]
    if not scores:
        return {}
    return {
        "support": min(scores),
        "citation_coverage": sum(c.verdict == "supported" for c in stated) / len(stated),
    }
