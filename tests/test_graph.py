import itertools
import random

import networkx as nx

from mstack.monitor import graph
from mstack.text.claims import split
from mstack.text.nli import Inference


def conflicts(rng, size):
    made = nx.gnp_random_graph(size, rng.random(), seed=rng.randrange(10**6))
    nx.set_node_attributes(made, {node: rng.randint(1, 5) for node in made}, "weight")
    return made


def weight(made, nodes):
    return sum(made.nodes[node]["weight"] for node in nodes)


def test_the_heaviest_consistent_set_matches_brute_force():
    rng = random.Random(0)
    for made in (conflicts(rng, rng.randint(1, 8)) for _ in range(100)):
        subsets = (nodes for size in range(len(made) + 1) for nodes in itertools.combinations(made, size))
        best = max(weight(made, nodes) for nodes in subsets if not made.subgraph(nodes).size())
        kept = graph.heaviest_consistent(made)
        assert (weight(made, kept), made.subgraph(kept).size()) == (best, 0)


def test_a_large_knot_gives_a_consistent_set_that_no_one_node_improves():
    rng = random.Random(1)
    for made in (conflicts(rng, 80) for _ in range(10)):
        kept = graph.heaviest_consistent(made)
        assert not made.subgraph(kept).size()
        assert all(weight(made, [node]) <= weight(made, kept & set(made[node])) for node in set(made) - kept)


def test_model_calls_grow_with_the_claims_and_not_with_their_square():
    calls = []
    samples = [
        split(" ".join(f"Room {room} has {1000 + k} lamps." for room in range(30)))[1] for k in range(3)
    ]
    found = graph.compare(samples, lambda *pair: calls.append(pair) or Inference(0, 1))
    assert len(calls) == 30 * 3 * 2
    assert all(premise.split()[1] == claim.split()[1] for premise, claim in calls)
    assert found.consistent_share == 1 / 3
