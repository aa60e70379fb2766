"""Error rates with intervals, each by a method that suits the way that its labels were drawn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from mstack.report.wording import Json

_MISS = 0.05  # the chance that an interval misses the true rate
_MOST_TESTED = 100  # more than the thresholds or policies that one test can try


class Sampled(NamedTuple):
    """One request of a uniform draw."""

    first_right: bool | None  # whether the model's own reply was right; None if it was no answer
    sent_right: bool | None  # whether M-Stack's answer was right; None if it gave none


def from_sample(rows: Sequence[Sampled]) -> Json:
    """The rates with and without M-Stack on a uniform draw. A rate that no row bears on is None."""
    answers = [row for row in rows if row.first_right is not None]
    return {
        "wrong_without": _exact([not row.first_right for row in answers]),
        "wrong_with": _exact([not row.sent_right for row in rows if row.sent_right is not None]),
        "right_withheld": _exact([not row.sent_right for row in answers if row.first_right]),
        "wrong_stopped": _exact([row.sent_right is not False for row in answers if not row.first_right]),
        "answered": _exact([row.sent_right is not None for row in rows]),
    }


def _exact(events: Sequence[bool]) -> Json | None:
    """A share with its Clopper-Pearson interval."""
    from scipy.stats import binomtest

    if not events:
        return None
    low, high = binomtest(sum(events), len(events)).proportion_ci(1 - _MISS)
    return _rate(sum(events), len(events), low, high)


def from_test(wrong: float, count: int, cap: float | None = None) -> Json | None:
    """The error rate on the answers that tested a threshold. If it passed, `cap` is the upper end.

    The labels chose that threshold, and when to stop. So the interval is Robbins's confidence sequence, which
    holds at every count, widened to hold at every threshold.
    """
    from scipy.optimize import brentq
    from scipy.special import betaln, xlog1py, xlogy

    if not count:
        return None
    least = betaln(wrong + 1, count - wrong + 1) + math.log(_MISS / _MOST_TESTED)

    def margin(rate: float) -> float:
        return float(xlogy(wrong, rate) + xlog1py(count - wrong, -rate) - least)

    low, high = (
        round(end) if margin(end) >= 0 else brentq(margin, end, wrong / count) for end in (1e-12, 1 - 1e-12)
    )
    return _rate(wrong, count, low, high if cap is None else cap)


def _rate(events: float, count: int, low: float, high: float) -> Json:
    return {"value": events / count, "low": float(low), "high": float(high), "events": events, "of": count}
