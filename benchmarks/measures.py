"""Measures on columns of numbers, and their bootstrap intervals."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import rankdata

from mstack.bench.measures import bootstrap, resamples


def interval(rows: Sequence, measure: Callable[..., float], groups: Sequence | None = None) -> str:
    """A measure of the rows' columns, with a 95% interval. Rows of one group are drawn together."""
    table = np.array(rows, dtype=float)
    picks = resamples(np.arange(len(table)) if groups is None else groups)
    low, high = np.nanpercentile(bootstrap(lambda pick: measure(*table[pick].T), picks), [2.5, 97.5])
    return f"{measure(*table.T):.3f} ({low:.3f} to {high:.3f}), n = {len(table)}"


def auroc(wrong: np.ndarray, confidence: np.ndarray) -> float:
    """The chance that a right answer has more confidence than a wrong one, with ties counting half."""
    right, bad = (wrong == 0).sum(), wrong.sum()
    return (rankdata(confidence)[wrong == 0].sum() - right * (right + 1) / 2) / (right * bad)


def auc_pr(wrong: np.ndarray, confidence: np.ndarray) -> float:
    """Average precision for finding the wrong ones, least confident first. Ties are flagged together."""
    flagged = rankdata(confidence, method="max")[wrong == 1]
    return (rankdata(confidence[wrong == 1], method="max") / flagged).mean()


def f1(wrong: np.ndarray, flagged: np.ndarray, both: np.ndarray | None = None) -> float:
    """Of yes-or-no columns, or of counts when `both` counts their overlap."""
    return 2 * (wrong * flagged if both is None else both).sum() / (wrong.sum() + flagged.sum())


def gain(measure: Callable[..., float]) -> Callable[..., float]:
    """The paired difference of two scores on the same rows."""
    return lambda wrong, ours, theirs: measure(wrong, ours) - measure(wrong, theirs)
