"""A measure from mstack.learn.measures as the benchmarks print it."""

from collections.abc import Callable, Sequence

import numpy as np

from mstack.learn.measures import bootstrap, resamples


def interval(rows: Sequence, measure: Callable[..., float], groups: Sequence | None = None) -> str:
    """A measure of the rows' columns, with a 95% interval. Rows of one group are drawn together."""
    table = np.array(rows, dtype=float)
    picks = resamples(np.arange(len(table)) if groups is None else groups)
    low, high = np.nanpercentile(bootstrap(lambda pick: measure(*table[pick].T), picks), [2.5, 97.5])
    return f"{measure(*table.T):z.3f} ({low:z.3f} to {high:z.3f}), n = {len(table)}"


def gain(measure: Callable[..., float]) -> Callable[..., float]:
    """The paired difference of two scores on the same rows."""
    return lambda wrong, ours, theirs: measure(wrong, ours) - measure(wrong, theirs)
