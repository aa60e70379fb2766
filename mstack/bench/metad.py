"""meta-d': how well confidence tells right from wrong, in the units of d' (Maniscalco and Lau, 2012)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mstack.control.states import Array

RATINGS = 4


class Fit(NamedTuple):
    """The fitted d', which measures the answers, and meta-d', which measures the confidence in them."""

    d: float
    meta_d: float

    @property
    def ratio(self) -> float:
        """meta-d' over d', or NaN unless the answers beat chance, as it has no meaning then."""
        return self.meta_d / self.d if self.d > 0 else np.nan


def fit(first: Sequence[float] | Array, second: Sequence[float] | Array, padding: float) -> Fit:
    """Fit d' and meta-d' by maximum likelihood, with equal variances.

    `first` and `second` are each one class's counts of responses: from "first, sure" through the unsure ones
    to "second, sure". `padding` is added to every count. meta-d' is the d' of an ideal observer with the same
    relative criterion c / d' that best explains the ratings, given each response.
    """
    from scipy.optimize import minimize
    from scipy.special import ndtr, ndtri

    counts = np.array([first, second], float) + padding
    half = counts.shape[1] // 2
    false_alarms, hits = ndtri(counts[:, half:].sum(axis=1) / counts.sum(axis=1))
    d, c = hits - false_alarms, -(hits + false_alarms) / 2
    relative = c / d if abs(d) > 1e-9 else 0.0

    def loss(theta: Array) -> float:
        gaps = np.exp(theta[1:]).reshape(2, -1).cumsum(axis=1)
        edges = relative * theta[0] + np.concatenate([[-np.inf], -gaps[0, ::-1], [0], gaps[1], [np.inf]])
        cells = np.diff(ndtr(edges - np.array([[-0.5], [0.5]]) * theta[0])).clip(1e-12).reshape(2, 2, half)
        return float(-(counts.reshape(2, 2, half) * np.log(cells / cells.sum(axis=2, keepdims=True))).sum())

    start, bounds = np.r_[d, np.full(2 * half - 2, -0.7)], [(-8, 8)] + [(-10, 2)] * (2 * half - 2)
    return Fit(float(d), float(minimize(loss, start, method="L-BFGS-B", bounds=bounds).x[0]))


def of_answers(wrong: Array, rating: Array) -> Fit:
    """Fit d' and meta-d' to free-text answers and their confidence ratings.

    Free text has no two classes, so half of each answer goes to each, as a hit if it is right. That is the
    mean of giving each question a class at random: c = 0, and d' = 2 z(accuracy).
    """
    right, bad = (np.bincount(rating, column, RATINGS) for column in (1 - wrong, wrong))
    counts = np.r_[right[::-1], bad] / 2
    return fit(counts, counts[::-1], 1 / (2 * RATINGS))


def ratings(confidence: Array, fitting: Array) -> Array:
    """Turn confidences into ratings from 0 to 3, cut at the quartiles of the fitting rows' confidences."""
    return np.searchsorted(np.quantile(fitting, np.arange(1, RATINGS) / RATINGS), confidence, side="right")
