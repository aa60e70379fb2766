"""Ridge logistic regression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def fit(
    x: Array,
    y: Array,
    penalty: float,
    share: Array | None = None,
    bounds: Sequence[tuple[float | None, float | None]] | None = None,
) -> tuple[float, Array]:
    """The bias and weights that minimise sum(share * log loss) + penalty * |weights|^2.

    `y` may be a probability. Written out since scikit-learn takes neither such labels nor bounds.
    """
    from scipy.optimize import minimize
    from scipy.special import expit

    counts = np.ones(len(y)) if share is None else share

    def loss(theta: Array) -> tuple[float, Array]:
        weights = theta[1:]
        z = theta[0] + x @ weights.astype(x.dtype)
        error = counts * (expit(z) - y)
        slope = np.concatenate([[error.sum()], error.astype(x.dtype) @ x + 2 * penalty * weights])
        return counts @ (np.logaddexp(0, z) - y * z) + penalty * weights @ weights, slope

    limits = None if bounds is None else [(None, None), *bounds]
    theta = minimize(loss, np.zeros(x.shape[1] + 1), jac=True, method="L-BFGS-B", bounds=limits).x
    return float(theta[0]), theta[1:]
