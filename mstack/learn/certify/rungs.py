"""All that a ladder fixes before its first label: the rungs, where it starts, and each rung's test."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstack.hashing import hashed
from mstack.learn.certify import boundary

Floats = NDArray[np.float64]

_SHARES = np.linspace(0.15, 1, 35)  # of the reference that the rungs emit
_HIGH_START = 0.6  # the share of delta that a second start takes
_SURE = 0.4  # of alpha: scores that promise an error rate below this make a start worth trying
_CLUSTERED = 0.85  # the share of the scores' variance that one cut explains, if they form two clusters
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
            return boundary.log_capital(losses, self.alpha) >= -math.log(share * self.delta)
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
    high = _high_start(ranked, emitted, alpha)
    thresholds, coverages = tuple(ranked[emitted - 1].tolist()), tuple((emitted / size).tolist())
    share = _HIGH_START if high else 0.0
    return Rungs(alpha, delta, planned, thresholds, coverages, high, share, max_claims, seed)


def _high_start(ranked: Floats, emitted: NDArray[np.int64], alpha: float) -> int:
    """The highest rung that the scores vouch for, or 0 if it would save few labels to start there.

    Scores vouch for a rung if, read as probabilities, they put its error rate well under alpha. They also do
    if they form two clusters, and the rung lies within the upper one.
    """
    counts, sums = np.arange(1, len(ranked) + 1), np.cumsum(ranked)
    vouched = 0
    if ranked[-1] >= 0 and ranked[0] <= 1:
        vouched = int((1 - sums / counts <= _SURE * alpha).sum())
    if ranked[0] > ranked[-1]:
        between = (sums - counts * ranked.mean())[:-1] ** 2 / (counts * (len(ranked) - counts))[:-1]
        if between.max() >= _CLUSTERED * ranked.var():
            vouched = int(between.argmax()) + 1
    rung = int(np.searchsorted(emitted, vouched, side="right")) - 1
    return rung if rung > 0 and emitted[rung] >= 3 * emitted[0] else 0
