"""The statistics that features report, on columns of numbers.

`wrong` is 0 or 1, and a higher score means more confidence.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mstack.control.states import Array

DRAWS = 1000
_BINS = 10


class Estimate(NamedTuple):
    """A value with its 95% interval. All are NaN where there is nothing to measure."""

    value: float
    low: float
    high: float


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Decile:
    """One tenth of the range of confidence, with its `n` rows' mean confidence and accuracy."""

    low: float
    high: float
    n: int
    confidence: float | None
    accuracy: float | None


@functools.lru_cache(maxsize=4096, typed=True)  # a report asks for the same few again and again
def share(count: float, total: float) -> Estimate:
    """The proportion `count / total`, with Wilson's interval."""
    from scipy.stats import binomtest

    if not total:
        return UNKNOWN
    return Estimate(count / total, *binomtest(int(count), int(total)).proportion_ci(method="wilson"))


def upper_bound(count: int, total: int, delta: float) -> float:
    """The Clopper-Pearson upper bound: with probability 1 - delta, the true rate is no higher."""
    from scipy.stats import beta

    return float(beta.ppf(1 - delta, count + 1, total - count)) if count < total else 1.0


def mcnemar(one: Array, other: Array) -> float:
    """The exact two-sided p-value that two paired yes-or-no columns have one rate."""
    from scipy.stats import binomtest

    differing = int((one != other).sum())
    return float(binomtest(int((one & ~other).sum()), differing).pvalue) if differing else 1.0


def resamples(groups: Sequence[Any] | Array) -> list[Array]:
    """Row numbers for a bootstrap, the same each time. Rows of one group are drawn together."""
    rng, group = np.random.default_rng(0), np.unique(groups, return_inverse=True)[1]
    members = [np.flatnonzero(group == i) for i in range(group.max() + 1)]
    picks = (rng.integers(len(members), size=len(members)) for _ in range(DRAWS))
    return [np.concatenate([members[i] for i in pick]) for pick in picks]


def bootstrap(measure: Callable[[Array], Any], picks: Sequence[Array]) -> Array:
    """The value of `measure` on each resample. It is called with the resample's row numbers."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.array([measure(pick) for pick in picks], float)


def spread(value: float, draws: Array) -> Estimate:
    """A value with the percentile interval of its bootstrap draws."""
    finite = draws[np.isfinite(draws)]
    if not (len(finite) and np.isfinite(value)):
        return UNKNOWN
    return Estimate(float(value), *np.percentile(finite, [2.5, 97.5]).tolist())


def p_value(differences: Array) -> float:
    """The two-sided p-value for no difference, from the draws of a paired bootstrap."""
    rarer = min(int((differences <= 0).sum()), int((differences >= 0).sum()))
    return min(2 * (rarer + 1) / (len(differences) + 1), 1.0)


def auroc(wrong: Array, score: Array) -> float:
    """The chance that a right answer scores higher than a wrong one, with ties counting half.

    Written out, like the next two, as scikit-learn's validation would be most of a bootstrap's time.
    """
    from scipy.stats import rankdata

    right, bad = (wrong == 0).sum(), wrong.sum()
    return float((rankdata(score)[wrong == 0].sum() - right * (right + 1) / 2) / (right * bad))


def auc_pr(wrong: Array, score: Array) -> float:
    """Average precision for finding the wrong ones, lowest score first. Ties are flagged together."""
    from scipy.stats import rankdata

    flagged = rankdata(score, method="max")[wrong == 1]
    return float((rankdata(score[wrong == 1], method="max") / flagged).mean())


def f1(wrong: Array, flagged: Array, both: Array | None = None) -> float:
    """The F1 score of two yes-or-no columns, or of two columns of counts if `both` counts their overlap."""
    return float(2 * (wrong * flagged if both is None else both).sum() / (wrong.sum() + flagged.sum()))


def risks(wrong: Array, score: Array) -> Array:
    """The error rate of the best 1, 2, ... n rows. Rows with equal scores share their errors evenly."""
    _, tie, sizes = np.unique(-score, return_inverse=True, return_counts=True)
    return np.cumsum(np.repeat(np.bincount(tie, wrong) / sizes, sizes)) / np.arange(1, len(wrong) + 1)


def aurc(wrong: Array, score: Array) -> float:
    """The area under the risk-coverage curve."""
    return float(risks(wrong, score).mean())


def top(score: Array, count: float) -> Array:
    """Each row's weight among the best `count`. Rows tied at the edge share what is left."""
    _, tie, sizes = np.unique(-score, return_inverse=True, return_counts=True)
    return np.asarray(((count - (np.cumsum(sizes) - sizes)) / sizes).clip(0, 1)[tie])


def caught(wrong: Array, score: Array, passing: float) -> float:
    """The share of wrong rows under the threshold that passes this share of the right ones."""
    _, tie = np.unique(-score, return_inverse=True)
    right, bad = (np.r_[0, np.cumsum(np.bincount(tie, column))] for column in (1 - wrong, wrong))
    if not (right[-1] and bad[-1]):
        return np.nan
    edge = int(np.searchsorted(right, passing * right[-1]))
    return float(
        1 - np.interp(passing * right[-1], right[edge - 1 : edge + 1], bad[edge - 1 : edge + 1]) / bad[-1]
    )


def _bins(confidence: Array) -> Array:
    """Each confidence's decile, from 0 to 9. A confidence of 1 is in the top one."""
    return np.asarray(np.minimum(confidence * _BINS, _BINS - 1), int)


def ece(wrong: Array, confidence: Array) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy, over ten equal bins."""
    return float(
        np.abs(np.bincount(_bins(confidence), confidence - (1 - wrong))).sum() / np.float64(len(wrong))
    )


def brier(wrong: Array, confidence: Array) -> float:
    """The Brier score: the mean squared gap between confidence and being right."""
    return float(((confidence - (1 - wrong)) ** 2).sum() / np.float64(len(wrong)))


def murphy(wrong: Array, confidence: Array) -> tuple[float, float, float]:
    """Murphy's three parts of the Brier score, over the deciles: reliability, resolution and uncertainty.

    Brier = reliability - resolution + uncertainty, exactly so if confidence does not vary within a decile.
    """
    bins, right = _bins(confidence), 1 - wrong
    claimed, accuracy = (np.bincount(bins, x)[bins] / np.bincount(bins)[bins] for x in (confidence, right))
    base = right.mean()
    return (
        float(((claimed - accuracy) ** 2).mean()),
        float(((accuracy - base) ** 2).mean()),
        float(base * (1 - base)),
    )


def deciles(wrong: Array, confidence: Array) -> list[Decile]:
    """The ten deciles of confidence, including those with no rows."""

    def one(i: int, rows: Array) -> Decile:
        means = [float(x[rows].mean()) if rows.any() else None for x in (confidence, 1 - wrong)]
        return Decile(i / _BINS, (i + 1) / _BINS, int(rows.sum()), *means)

    return [one(i, _bins(confidence) == i) for i in range(_BINS)]


def reliability(wrong: Array, confidence: Array) -> list[dict[str, Any]]:
    """The deciles that have rows, with an interval for each accuracy."""
    return [
        {"n": one.n, "confidence": one.confidence, "accuracy": share(round(one.accuracy * one.n), one.n)}
        for one in deciles(wrong, confidence)
        if one.accuracy is not None
    ]
