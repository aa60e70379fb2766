"""The claim graph: which claims of K samples entail or contradict each other."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mstack.episode import Claim
from mstack.text.nli import Inference
from mstack.text.quantities import by_value, differ_only_in_figures
from mstack.text.words import terms, wording

EXACT_UP_TO = 30  # nodes in one knot of contradictions; a larger one is solved greedily
_RELATED = 0.25  # the share of a claim's terms that another must have to be worth comparing

Infer = Callable[[str, str], Inference]


@dataclass(frozen=True)
class Agreement:
    claims: list[list[Claim]]  # of each sample, scored by the share of the samples that back them
    clusters: list[int]  # of each sample; samples that mean the same share a number
    consistent_share: float  # the weight of the heaviest set with no contradiction, over all weight

    @property
    def semantic_entropy(self) -> float:
        """-sum(p log p) in nats, with p the share of the samples in each cluster."""
        shares = [self.clusters.count(cluster) / len(self.clusters) for cluster in set(self.clusters)]
        return sum(p * math.log(1 / p) for p in shares)


@dataclass
class _Node:
    """One claim, and the samples that make it, entail it and contradict it."""

    text: str
    terms: set[str]
    said: set[int] = field(default_factory=set)
    backed: set[int] = field(default_factory=set)
    denied: set[int] = field(default_factory=set)


def compare(samples: Sequence[Sequence[Claim]], infer: Infer, weights: Sequence[float] = ()) -> Agreement:
    """Set each claim against the nearest claim of each other sample. `weights` count some samples for more.

    Equal claims need no model, and unrelated ones are skipped, so the calls grow with claims times
    samples and not with claims squared.
    """
    nodes: dict[str, _Node] = {}
    for i, claims in enumerate(samples):
        for claim in filter(lambda claim: claim.statement, claims):
            nodes.setdefault(key := _key(claim), _Node(claim.statement, set(terms(key)))).said.add(i)
    made = [[key for key, node in nodes.items() if i in node.said] for i in range(len(samples))]
    edges = _link(nodes, made, infer)
    votes = [w * len(samples) / sum(weights) for w in weights] or [1.0] * len(samples)

    def scored(claim: Claim) -> Claim:
        if not claim.statement:
            return claim
        node = nodes[_key(claim)]
        pro, contra = (sum(votes[i] for i in side) for side in (node.said | node.backed, node.denied))
        # Half a vote less, so that two agreeing samples count for less than four.
        score = max(pro - 0.5, 0) / len(samples)
        return replace(claim, score=score, verdict="contradicted" if contra > pro + 1e-9 else "unchecked")

    group_of, consistent_share = _merge(nodes, edges)
    meanings = [frozenset(group_of[key] for key in keys) or i for i, keys in enumerate(made)]
    clusters = [meanings.index(meaning) for meaning in meanings]
    return Agreement([list(map(scored, claims)) for claims in samples], clusters, consistent_share)


def _key(claim: Claim) -> str:
    return wording(by_value(claim.statement))


def _link(nodes: dict[str, _Node], made: list[list[str]], infer: Infer) -> dict[tuple[str, str], bool]:
    """The edges: true where the first claim entails the second, and false where it contradicts it."""
    edges = {}
    for key, node in nodes.items():
        for i, theirs in enumerate(made):
            if i in node.said or not theirs:
                continue
            other = max(theirs, key=lambda rival: len(node.terms & nodes[rival].terms))
            if len(theirs) > 1 and len(node.terms & nodes[other].terms) < _RELATED * len(node.terms):
                continue
            rivals = len(theirs) == 1 and differ_only_in_figures(nodes[other].text, node.text)
            found = Inference(0, 1) if rivals else infer(nodes[other].text, node.text)
            if max(found) > 0.5:
                edges[other, key] = found.entails > 0.5
                (node.backed if edges[other, key] else node.denied).add(i)
    return edges


def _merge(nodes: dict[str, _Node], edges: dict[tuple[str, str], bool]) -> tuple[dict[str, int], float]:
    """Group the claims that entail each other, and weigh the heaviest consistent set of groups."""
    import networkx as nx

    entailing, conflicts, group_of = nx.DiGraph(), nx.Graph(), {}
    entailing.add_nodes_from(nodes)
    entailing.add_edges_from(edge for edge, entails in edges.items() if entails)
    for number, group in enumerate(nx.strongly_connected_components(entailing)):
        conflicts.add_node(number, weight=sum(len(nodes[key].said) for key in group))
        group_of.update(dict.fromkeys(group, number))
    for (a, b), entails in edges.items():
        if not entails and group_of[a] != group_of[b]:
            conflicts.add_edge(group_of[a], group_of[b])
    weights = dict(conflicts.nodes(data="weight"))
    return group_of, sum(map(weights.__getitem__, heaviest_consistent(conflicts))) / max(
        sum(weights.values()), 1
    )


def heaviest_consistent(conflicts: Any) -> set[Any]:
    """The heaviest set of nodes with no edge between them. Weights are whole numbers."""
    import networkx as nx

    kept: set[Any] = set()
    for knot in map(conflicts.subgraph, nx.connected_components(conflicts)):
        weight = dict(knot.nodes(data="weight"))
        if len(knot) <= EXACT_UP_TO:
            compatible = nx.complement(knot)
            nx.set_node_attributes(compatible, weight, "weight")
            kept.update(nx.max_weight_clique(compatible)[0])
            continue
        improved = True
        while improved:  # take in any node that outweighs the chosen nodes that it conflicts with
            improved = False
            for node in sorted(weight.keys() - kept, key=weight.__getitem__, reverse=True):
                if weight[node] > sum(weight[rival] for rival in knot[node] if rival in kept):
                    kept = (kept - set(knot[node])) | {node}
                    improved = True
    return kept
