"""All that a ladder fixes before its first label: the rungs, where it starts, and each rung's test."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstack.hashing import hashed
from mstack.learn.certify import boundary
from mstack.learn.certify.threshold import fewest_emitted

Floats = NDArray[np.float64]

_SHARES = np.linspace(0.15, 1, 35)  # of the reference that the rungs emit
_HIGH_START = 0.7  # the share of delta that a second start takes
_SURE = 0.25  # of alpha: scores that promise an error rate below this make a start worth trying
_MOST, _APART = 0.8, 4  # a cluster's least share of the scores, and its distance in deviations from the rest
_HIGH, _NEARLY_ALL = 0.9, 0.97
_FAR = 4  # a second start must emit this many times as much as the first
_TYPICAL = 3  # the labels that a rung takes, as a multiple of the fewest that any test could
_LONGEST = 0.995  # the quantile of the reference's claim counts above which a reply is never emitted


@dataclass(frozen=True)
class Rungs:
    """The terms of one ladder's test. Stored, they let a later release carry on with the same test."""

    alpha: float
    delta: float
    planned: int
    thresholds: tuple[float, ...]  # from strict to loose
    coverages: tuple[float, ...]  # the share of the reference that each emits
    high_start: int = 0  # the rung of a second start, or 0 if there is none
    high_share: float = 0.0  # the second start's share of delta; the lowest rung has the rest
    max_claims: int | None = None  # with a cap on claims, the most that an emitted reply may have
    seed: int = 0  # with a cap on claims, of the draw that picks answers in proportion to their claims

    def passes(self, losses: Floats, share: float) -> NDArray[np.bool_]:
        """After which of a rung's losses, in order along the last axis, it passes on a share of delta."""
        if self.max_claims:
            return boundary.log_capital(losses, self.alpha, self.planned) >= -math.log(share * self.delta)
        return np.cumsum(losses, axis=-1) <= self.most_errors(losses.shape[-1], share)

    def most_errors(self, count: int, share: float) -> NDArray[np.int64]:
        """The most wrong answers that pass after 1, 2, ... `count` answers, on a share of delta."""
        whole = boundary.most_errors(count, self.alpha, self.delta, self.planned)
        if share == 1:
            return whole
        # The proof needs that whatever passes on a part of delta also passes on all of it.
        return np.minimum(whole, boundary.most_errors(count, self.alpha, share * self.delta, self.planned))


def place(scores: Floats, claims: Floats | None, alpha: float, delta: float, planned: int) -> Rungs:
    """Set the rungs and starts from the reference's scores, of which -inf is never emitted."""
    size, max_claims, seed = len(scores), None, 0
    if claims is not None:
        counts = claims[np.isfinite(scores) & (claims > 0)]
        max_claims = int(np.quantile(counts, _LONGEST, method="higher")) if len(counts) else 1
        seed = int(hashed([scores.tolist(), claims.tolist()])[:8], 16)
        scores = scores[(claims > 0) & (claims <= max_claims)]
    ranked = -np.sort(-scores[np.isfinite(scores)])
    if not len(ranked):
        return Rungs(alpha, delta, planned, (), (), max_claims=max_claims)
    cuts = np.flatnonzero(np.append(ranked[:-1] > ranked[1:], True)) + 1  # a threshold cannot part ties
    emitted = np.unique([cuts[np.abs(cuts - share * size).argmin()] for share in _SHARES])
    high = _vouched(ranked, emitted, alpha)
    # Each rung needs its own first answers, so a climb costs one rung's labels times this, at the least.
    climb = 1 + math.log(emitted[high] / emitted[0])
    if emitted[high] < _FAR * emitted[0] or planned > _TYPICAL * fewest_emitted(alpha, delta) * climb:
        high = 0
    thresholds, coverages = tuple(ranked[emitted - 1].tolist()), tuple((emitted / size).tolist())
    share = _HIGH_START if high else 0.0
    return Rungs(alpha, delta, planned, thresholds, coverages, high, share, max_claims, seed)


def _vouched(ranked: Floats, emitted: NDArray[np.int64], alpha: float) -> int:
    """The highest rung that the scores vouch for, or 0.

    Scores vouch for a rung if, read as probabilities, they put its error rate well under alpha. They also do
    if most of them form one cluster well above the rest, and the rung lies within it.
    """
    counts, sums = np.arange(1, len(ranked) + 1), np.cumsum(ranked)
    vouched = 0
    if ranked[-1] >= 0 and ranked[0] <= 1:
        vouched = int((1 - sums / counts <= _SURE * alpha).sum())
        if np.mean(ranked >= _HIGH) >= _NEARLY_ALL:  # one cluster, as when all the others are never emitted
            vouched = max(vouched, int(np.sum(ranked >= _HIGH)))
    if ranked[0] > ranked[-1]:  # Otsu's cut, and Ashman's measure of how far apart its two sides are
        between = (sums - counts * ranked.mean())[:-1] ** 2 / (counts * (len(ranked) - counts))[:-1]
        upper, lower = np.split(ranked, [between.argmax() + 1])
        spread = math.sqrt((upper.var() + lower.var()) / 2)
        if len(upper) >= _MOST * len(ranked) and upper.mean() - lower.mean() >= _APART * spread:
            vouched = len(upper)
    return max(int(np.searchsorted(emitted, vouched, side="right")) - 1, 0)
