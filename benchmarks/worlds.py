"""Made-up scores whose true error rate is known at every threshold, and ways to label them on a ladder."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mstack import Ladder
from mstack.learn.certify.open_ladder import OpenLadder

Rng = np.random.Generator
REFERENCE = 1000


class Answers(NamedTuple):
    scores: np.ndarray
    risks: np.ndarray  # each answer's chance of being wrong
    claims: np.ndarray | None = None
    spoilt: np.ndarray | None = None  # how many of its claims are wrong, if it is wrong


@dataclass(frozen=True)
class World:
    draw: Callable[[Rng, int], Answers]
    alpha: float = 0.1
    size: int = 400_000  # the answers that stand for all traffic

    @cached_property
    def traffic(self) -> Answers:
        return self.draw(np.random.default_rng(1), self.size)

    @cached_property
    def _found(self) -> dict:
        return {}

    def truth(self, threshold: float | None, max_claims: int | None = None) -> tuple[float, float]:
        """The true share of answers that a threshold emits, and of those that are wrong. Or of claims."""
        if threshold is None:
            return 0.0, 0.0
        if max_claims not in self._found:
            scores, risks, claims, spoilt = self.traffic
            order = np.argsort(-scores)
            sizes, wrong = (claims, risks * spoilt) if max_claims else (np.ones(len(scores)), risks)
            kept = sizes <= (max_claims or 1)
            sums = (np.cumsum((column * kept)[order]) for column in (sizes, wrong))
            self._found[max_claims] = -scores[order], sizes.sum(), *sums
        ranked, total, sizes, wrong = self._found[max_claims]
        last = np.searchsorted(ranked, -threshold, side="right") - 1
        return sizes[last] / total, wrong[last] / sizes[last]


def beta(a: float, b: float, score: Callable = lambda p: p) -> Callable[[Rng, int], Answers]:
    return lambda rng, n: Answers(score(p := rng.beta(a, b, n)), 1 - p)


def sharp(risk: float) -> Callable[[Rng, int], Answers]:
    """A judge that clearly favours 92% of the answers, of which a share `risk` are wrong."""

    def draw(rng: Rng, n: int) -> Answers:
        good = rng.random(n) < 0.92
        scores = np.where(good, rng.uniform(0.9, 1, n), rng.uniform(0, 0.6, n))
        return Answers(scores, np.where(good, risk, 0.7))

    return draw


def useless(rng: Rng, n: int) -> Answers:
    """Just over the cap at every threshold, where a false certificate is likeliest."""
    return Answers(rng.random(n), np.full(n, 0.101))


def wrong_at_top(rng: Rng, n: int) -> Answers:
    scores = rng.random(n)
    return Answers(scores, np.where(scores > 0.97, 0.45, np.where(scores > 0.5, 0.02, 0.3)))


def long_ones_wrong(rng: Rng, n: int) -> Answers:
    """One reply in 20 has 40 claims. It is seldom wrong, but then wholly, so 10.4% of claims are wrong."""
    claims = np.where(rng.random(n) < 0.05, 40, 2)
    return Answers(rng.random(n), np.where(claims == 40, 0.203, 0.0), claims, claims)


def partly_wrong(rng: Rng, n: int) -> Answers:
    """Replies of very different lengths, of which a wrong one has some wrong claims."""
    claims, p = np.ceil(rng.lognormal(1.5, 0.6, n)).astype(int), rng.beta(1.2, 0.8, n)
    return Answers(p, 1 - p, claims, 1 + rng.binomial(claims - 1, 0.25))


FIRST, SECOND, SHARP = World(beta(2, 0.8)), World(beta(3, 0.35), 0.05), World(sharp(0.01), 0.05)
TIED = World(beta(2, 0.8, lambda p: np.round(p * 10) / 10))
OVERCONFIDENT = World(beta(2, 0.8, lambda p: p**0.05))
USELESS, WRONG_AT_TOP = World(useless), World(wrong_at_top)
FALSELY_SHARP = World(sharp(0.0505), 0.05)
LONG_ONES_WRONG, PARTLY_WRONG = World(long_ones_wrong), World(partly_wrong)


class Trial(NamedTuple):
    coverage: float  # the true one, at the end
    is_over: bool  # whether any threshold on the way had a true risk above the cap, so wherever one stopped
    labels: int


def trial(
    world: World, rng: Rng, planned: int, skips: float = 0, nights: int = 1, by_claims: bool = False
) -> Trial:
    """Climb one ladder. Each night adds to the pool, rebuilds the ladder, and allows `planned` more labels.

    The reviewer skips a share `skips` of the wrong answers, and a fiftieth of that share of the right ones.
    """
    size = planned * (40 if by_claims else 8)
    reference, pool = world.draw(rng, REFERENCE), world.draw(rng, size * nights)
    is_wrong = rng.random(size * nights) < pool.risks
    is_skipped = rng.random(size * nights) < np.where(is_wrong, skips, skips / 50)
    counts = {"reference_claims": reference.claims, "pool_claims": []} if by_claims else {}
    rungs = Ladder(reference.scores, [], world.alpha, 0.1, planned, **counts).rungs
    given, thresholds = [], set()

    def label(i: int) -> None:
        marked = int(pool.spoilt[i]) if by_claims and is_wrong[i] and not is_skipped[i] else None
        ladder.label(i, None if is_skipped[i] else not is_wrong[i], wrong_claims=marked)

    for night in range(1, nights + 1):
        logged = slice(night * size)
        ladder = OpenLadder.resume(rungs, pool.scores[logged], pool.claims[logged] if by_claims else None)
        for i in given:
            label(i)
        while ladder.labels < night * planned and (i := ladder.next(past_plan=night > 1)) is not None:
            label(i)
            given.append(i)
            thresholds.add(ladder.threshold)
    risk = max(world.truth(threshold, rungs.max_claims)[1] for threshold in thresholds | {None})
    return Trial(world.truth(ladder.threshold, rungs.max_claims)[0], risk > world.alpha, ladder.labels)


def trials(world: World, count: int, planned: int, **how: float) -> Trial:
    """Each field of `Trial` as an array."""
    rng = np.random.default_rng(0)
    return Trial(*np.array([trial(world, rng, planned, **how) for _ in range(count)], float).T)
