"""The claim graph: which claims of K samples entail or contradict each other."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from mstack.episode import Claim
from mstack.runtime.turns import checkpoint, paced
from mstack.text.nli import Inference, Pair
from mstack.text.quantities import by_value, differ_only_in_figures
from mstack.text.words import terms, wording

EXACT_UP_TO = 30  # nodes in one connected set of contradictions; a larger one is solved greedily
MOST_PAIRS = 60  # past this, further samples serve as evidence and are not themselves tested
_MUTUAL = 0.9  # a contradiction this clear is taken to hold both ways

Infer = Callable[[Sequence[Pair]], Sequence[Inference]]


@dataclass(eq=False)
class Node:
    """One claim, the samples that make it, and what the nearest claim of each other sample says of it."""

    text: str
    terms: frozenset[str]
    symbols: str | None = None  # the result of a worked answer, if it is a string of letters
    said: set[int] = field(default_factory=set)
    nearest: dict[int, Node] = field(default_factory=dict, repr=False)
    found: dict[int, Inference] = field(default_factory=dict)

    @property
    def backed(self) -> set[int]:
        """The samples that make or entail this claim."""
        return self.said | {i for i, found in self.found.items() if found.entails > 0.5}

    @property
    def denied(self) -> set[int]:
        """The samples that contradict this claim."""
        return {i for i, found in self.found.items() if found.contradicts > 0.5}


@dataclass(frozen=True)
class Graph:
    """The claims of K samples, and how they bear on each other."""

    nodes: list[list[Node]]  # of each sample, one for each claim that has a statement
    tested: list[int]  # the samples whose claims were set against all the others
    clusters: list[int]  # of each sample; samples that mean the same share a number
    consistent_share: float  # the weight of the heaviest set with no contradiction, over all weight

    @property
    def semantic_entropy(self) -> float:
        """The entropy of the samples' meanings in nats: -sum(p log p), with p each cluster's share."""
        shares = [self.clusters.count(cluster) / len(self.clusters) for cluster in set(self.clusters)]
        return sum(p * math.log(1 / p) for p in shares)


def compare(samples: Sequence[Sequence[Claim]], infer: Infer, first: Sequence[int] = ()) -> Graph:
    """Build the claim graph, by comparing each claim with the nearest claim of each other sample.

    The samples in `first` are tested first, and then the most typical, until `MOST_PAIRS` is reached. Equal
    claims need no model, and the calls grow with claims times samples, not with claims squared.
    """
    nodes: dict[str, Node] = {}
    made: list[list[Node]] = [[] for _ in samples]
    for i, claims in enumerate(samples):
        for claim in filter(lambda claim: claim.statement, claims):
            checkpoint()
            key = wording(by_value(claim.statement))
            made[i].append(
                nodes.setdefault(key, Node(claim.statement, frozenset(terms(key)), _symbols(claim)))
            )
            made[i][-1].said.add(i)
    tested, links = list[int](), dict[tuple[Node, int], Node]()
    rarity = [Counter(term for node in own for term in node.terms) for own in made]
    for i in _by_typicality(made, first):
        wanted = [(node, j) for node in made[i] for j, own in enumerate(made) if own and j not in node.said]
        if tested and len(links.keys() | wanted) > MOST_PAIRS:
            break
        tested.append(i)
        for node, j in paced(wanted):
            links[node, j] = max(
                made[j], key=lambda other: math.fsum(1 / rarity[j][t] for t in node.terms & other.terms)
            )
    _infer_links(links, made, infer, set(first) & set(tested) or set(tested))
    group_of, consistent_share = _merge(list(nodes.values()))
    meanings = [frozenset(map(group_of.get, own)) or i for i, own in enumerate(made)]
    return Graph(made, sorted(tested), [meanings.index(meaning) for meaning in meanings], consistent_share)


def _symbols(claim: Claim) -> str | None:
    """The result of a worked answer if it is a string of letters, or else None."""
    stated = re.search(r"(?i:answer)(?: is:?|:) \W*([a-z]+)\W*$", claim.text)
    return stated[1] if stated and claim.conclusion else None


def _by_typicality(made: list[list[Node]], first: Sequence[int]) -> list[int]:
    """The samples that have claims: those in `first`, and then those whose words the others share most."""
    words = {i: frozenset[str]().union(*(node.terms for node in own)) for i, own in enumerate(made) if own}
    spread = Counter(term for own in words.values() for term in own)
    return sorted(
        words, key=lambda i: (i not in first, -sum(map(spread.__getitem__, words[i])) / (len(words[i]) or 1))
    )


def _infer_links(
    links: dict[tuple[Node, int], Node], made: list[list[Node]], infer: Infer, leaders: set[int]
) -> None:
    """Fill in each node's `nearest` and `found`. A rule decides where one can, and NLI decides the rest."""
    asked = []
    for (node, j), other in links.items():
        checkpoint()
        node.nearest[j] = other
        if node.symbols and other.symbols:  # NLI models take "yajc" and "yajk" for one word
            node.found[j] = Inference(1, 0) if node.symbols == other.symbols else Inference(0, 1)
        elif len(made[j]) == 1 and differ_only_in_figures(other.text, node.text):
            node.found[j] = Inference(0, 1)
        elif len(made[j]) > 1 and not node.terms & other.terms:
            node.found[j] = Inference(0, 0)  # NLI models call unrelated sentences contradictions
        else:
            asked.append((node, j))
    pairs = [(node.nearest[j].text, node.text) for node, j in asked]
    scored = {pair for (node, _), pair in zip(asked, pairs, strict=True) if node.said & leaders}
    found = _both_ways(pairs, scored, infer)
    for (node, j), pair in zip(asked, pairs, strict=True):
        node.found[j] = found[pair]


def _both_ways(pairs: list[Pair], scored: set[Pair], infer: Infer) -> dict[Pair, Inference]:
    """Ask each pair one way, and the other way only where that could matter.

    A clear contradiction is mutual. And a claim that is not `scored` is only to be grouped with its equals,
    which takes entailment both ways.
    """
    first = dict[Pair, None]()
    for premise, claim in pairs:
        if (claim, premise) not in first:
            first[premise, claim] = None
    found = dict(zip(first, infer(list(first)), strict=True))
    for (a, b), one in list(found.items()):
        if one.contradicts > _MUTUAL or (one.entails <= 0.5 and (b, a) not in scored):
            found[b, a] = one
    rest = [pair for pair in dict.fromkeys(pairs) if pair not in found]
    return found | dict(zip(rest, infer(rest), strict=True))


def _merge(nodes: list[Node]) -> tuple[dict[Node, int], float]:
    """Group the claims that entail each other, and weigh the heaviest consistent set of groups."""
    import networkx as nx

    entailing, conflicts, group_of = nx.DiGraph(), nx.Graph(), {}
    entailing.add_nodes_from(nodes)
    entailing.add_edges_from((node.nearest[j], node) for node in nodes for j in node.backed - node.said)
    for number, group in enumerate(nx.strongly_connected_components(entailing)):
        conflicts.add_node(number, weight=sum(len(node.said) for node in group))
        group_of.update(dict.fromkeys(group, number))
    rivals = ((group_of[node], group_of[node.nearest[j]]) for node in nodes for j in node.denied)
    conflicts.add_edges_from((a, b) for a, b in rivals if a != b)
    weights = dict(conflicts.nodes(data="weight"))
    kept = sum(map(weights.__getitem__, heaviest_consistent(conflicts)))
    return group_of, kept / max(sum(weights.values()), 1)


def heaviest_consistent(conflicts: Any) -> set[Any]:
    """The heaviest set of nodes with no edge between them. Weights are whole numbers."""
    import networkx as nx

    kept: set[Any] = set()
    for component in map(conflicts.subgraph, nx.connected_components(conflicts)):
        checkpoint()
        weight = dict(component.nodes(data="weight"))
        if len(component) <= EXACT_UP_TO:
            compatible = nx.complement(component)
            nx.set_node_attributes(compatible, weight, "weight")
            kept.update(nx.max_weight_clique(compatible)[0])
            continue
        improved = True
        while improved:  # take in any node that outweighs the chosen nodes that it conflicts with
            improved = False
            for node in sorted(weight.keys() - kept, key=weight.__getitem__, reverse=True):
                if weight[node] > sum(weight[rival] for rival in component[node] if rival in kept):
                    kept = (kept - set(component[node])) | {node}
                    improved = True
    return kept
