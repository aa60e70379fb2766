"""The claim graph: which claims of K samples entail or contradict each other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mstack.episode import Claim
from mstack.text.nli import Inference
from mstack.text.quantities import by_value
from mstack.text.words import is_english, terms, wording

EXACT_UP_TO = 30  # nodes in one knot of contradictions; a larger one is solved greedily
_RELATED = 0.25  # the share of a claim's terms that another must have to be worth comparing


@dataclass(frozen=True)
class Agreement:
    claims: list[list[Claim]]  # of each sample, scored by the share of the other samples that back them
    consistent_share: float  # the weight of the heaviest set with no contradiction, over all weight


def compare(samples: Sequence[Sequence[Claim]], infer: Callable[[str, str], Inference]) -> Agreement:
    """Set each claim against the nearest claim of each other sample.

    Equal claims need no model, and unrelated ones are skipped, so the calls grow with claims times
    samples and not with claims squared.
    """
    import networkx as nx

    graph = nx.DiGraph()
    nodes = [[_key(claim) for claim in claims if claim.statement] for claims in samples]
    for i, claims in enumerate(samples):
        for claim in (claim for claim in claims if claim.statement):
            if (key := _key(claim)) not in graph:
                graph.add_node(
                    key, text=claim.statement, terms=set(terms(key)), said=set(), backed=set(), denied=set()
                )
            graph.nodes[key]["said"].add(i)
    for key, node in graph.nodes.items():
        for i, theirs in enumerate(nodes):
            if i in node["said"] or not theirs or not is_english(node["text"]):
                continue
            other = max(theirs, key=lambda rival: len(node["terms"] & graph.nodes[rival]["terms"]))
            if len(theirs) > 1 and len(node["terms"] & graph.nodes[other]["terms"]) < _RELATED * len(
                node["terms"]
            ):
                continue
            found = infer(graph.nodes[other]["text"], node["text"])
            if max(found) > 0.5:
                graph.add_edge(other, key, entails=found.entails > 0.5)
                node["backed" if found.entails > 0.5 else "denied"].add(i)

    def scored(claim: Claim) -> Claim:
        if not claim.statement:
            return claim
        node = graph.nodes[_key(claim)]
        votes = len(node["said"] | node["backed"])
        # Half a vote each way, so that two agreeing samples count for less than four.
        score = (votes - 0.5) / len(samples)
        return replace(
            claim, score=score, verdict="contradicted" if len(node["denied"]) > votes else "unchecked"
        )

    return Agreement([[scored(claim) for claim in claims] for claims in samples], _consistent_share(graph))


def _key(claim: Claim) -> str:
    return wording(by_value(claim.statement))


def _consistent_share(graph: Any) -> float:
    import networkx as nx

    entailing = nx.subgraph_view(graph, filter_edge=lambda a, b: graph[a][b]["entails"])
    conflicts, group_of = nx.Graph(), {}
    for number, group in enumerate(
        nx.strongly_connected_components(entailing)
    ):  # claims that entail each other
        conflicts.add_node(number, weight=sum(len(graph.nodes[key]["said"]) for key in group))
        group_of.update(dict.fromkeys(group, number))
    for a, b, entails in graph.edges(data="entails"):
        if not entails and group_of[a] != group_of[b]:
            conflicts.add_edge(group_of[a], group_of[b])
    weights = dict(conflicts.nodes(data="weight"))
    return float(
        sum(weights[node] for node in heaviest_consistent(conflicts)) / max(sum(weights.values()), 1)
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
