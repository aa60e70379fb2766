"""How far the other samples bear out each claim of one, read off the claim graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from mstack.episode import Claim
from mstack.monitor.graph import Graph, Node
from mstack.prior import HEADS
from mstack.runtime.turns import paced
from mstack.text.words import terms

_NEUTRAL_WEIGHT = 0.5  # of an added neutral vote, so that two agreeing samples count for less than four


def vote(graph: Graph, sample: int, weights: Sequence[float]) -> float:
    """The weighted share of the samples that make or entail a claim, averaged over this sample's claims."""
    return fmean(sum(weights[i] for i in node.backed) for node in graph.nodes[sample]) / sum(weights)


def scored(
    claims: Sequence[Claim], graph: Graph, sample: int, weights: Sequence[float], question: str
) -> list[Claim]:
    """The claims of a tested sample, with their signals and the probability that those give.

    A claim is contradicted if the samples that deny it outweigh those that back it.
    """
    nodes, asked = graph.nodes[sample], frozenset(terms(question))
    votes = {i: w / fmean(weights) for i, w in enumerate(weights) if i != sample}
    words = [frozenset[str]().union(*(node.terms for node in own)) for own in graph.nodes]
    measured = [_signals(node, votes, words, asked, len(nodes) == 1) for node in paced(nodes)]
    company = {"company": fmean(signals["leaning"] for signals in measured)} if len(nodes) > 1 else {}
    head, found = (
        HEADS["claim, samples, long" if company else "claim, samples, short"],
        zip(nodes, measured, strict=True),
    )

    def with_score(claim: Claim) -> Claim:
        node, signals = next(found)
        pro, contra = (sum(weights[i] for i in side) for side in (node.backed, node.denied))
        claim = replace(claim, signals=signals | company, score=head.predict(signals | company))
        return replace(claim, verdict="contradicted") if contra > pro + 1e-9 else claim

    return [with_score(claim) if claim.statement else claim for claim in claims]


def _signals(
    node: Node, votes: dict[int, float], words: list[frozenset[str]], asked: frozenset[str], alone: bool
) -> dict[str, float]:
    """A claim's signals, each a smoothed, weighted mean over the other samples.

    `backing` is how far they entail it, `leaning` is entailment's share of entailment and contradiction, and
    `overlap` is how much of its wording they have. A sample with no answer neither backs nor denies.
    """
    backing = leaning = overlap = _NEUTRAL_WEIGHT / 2
    own = node.terms - asked
    for i, weight in votes.items():
        entails, contradicts = (1.0, 0.0) if i in node.said else node.found.get(i, (0.0, 0.0))
        theirs = words[i] - asked
        # Answers of a few words share them or do not. In prose, only the claim's own words need to recur.
        whole = (len(own) + len(theirs)) / 2 if alone and len(theirs) <= 2 * len(own) + 2 else len(own)
        backing += weight * entails
        leaning += weight * (entails / (entails + contradicts) if entails or contradicts else 0.5)
        overlap += weight * (len(own & theirs) / whole if own and i not in node.said else entails)
    total = sum(votes.values()) + _NEUTRAL_WEIGHT
    return {"backing": backing / total, "leaning": leaning / total, "overlap": overlap / total}
