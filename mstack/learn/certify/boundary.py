"""Tests that an error rate is under alpha, which stay valid wherever the labelling stops.

Each takes the losses of one rung's answers in order, along the last axis, and says after which of them the
rung passes. If the true rate is alpha or more, the chance that it ever passes is at most the test's level.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_PEAK = 0.8  # the share of the planned labels by which most of the level is spent
_RESERVE = 0.1  # the share of the level that is kept for later labels
_MOST_STAKE = 0.75  # the share of its capital that the bet may lose on one wholly wrong answer


def most_errors(count: int, alpha: float, level: float, planned: int) -> NDArray[np.int64]:
    """The most errors that pass after 1, 2, ... `count` answers, or -1 where none are few enough."""
    return _boundary(max(1 << count.bit_length(), 512), alpha, level, planned)[:count]


@lru_cache(maxsize=64)
def _boundary(count: int, alpha: float, level: float, planned: int) -> NDArray[np.int64]:
    """Follow the error count of the runs that have not passed, at a true rate of exactly alpha."""
    peak, spent, most = _PEAK * planned, 0.0, -1
    boundary = np.empty(count, np.int64)
    running = np.zeros(math.ceil(alpha * count + 3 * math.sqrt(count)) + 2)
    running[0] = 1.0
    for m in range(1, count + 1):
        erring = alpha * running
        running -= erring
        running[1:] += erring[:-1]
        allowed = level * ((1 - _RESERVE) * min(1, m / peak) + _RESERVE * max(0, 1 - peak / m))
        while most + 1 < len(running) and spent + running[most + 1] <= allowed:
            most += 1
            spent, running[most] = spent + running[most], 0.0
        boundary[m - 1] = most
    boundary.flags.writeable = False
    return boundary


def log_capital(losses: NDArray[np.float64], alpha: float, planned: int) -> NDArray[np.float64]:
    """The log of the capital of a repeated bet that losses, each from 0 to 1, are under alpha on average.

    If they are not, the capital is a supermartingale, and reaches 1 / level with a chance of at most level.
    """
    stake = min(_MOST_STAKE, 3.5 / math.sqrt(alpha * planned))  # less is slower, but gets nearer alpha
    return np.cumsum(np.log1p(stake * (alpha - losses) / (1 - alpha)), axis=-1)


def chance_of_at_most(errors: int, count: int, a: float, b: float) -> float:
    """The chance of at most so many errors in `count` answers, if the error rate is drawn from Beta(a, b)."""
    from scipy.special import betaln

    k = np.arange(errors + 1)
    ways = -math.log(count + 1) - betaln(k + 1, count - k + 1)
    return float(np.exp(ways + betaln(k + a, count - k + b) - betaln(a, b)).sum())
