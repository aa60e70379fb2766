"""A row of the table of targets, and the forms of its figures."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from mstack.learn.measures import Estimate, bootstrap, resamples, share, spread

HEADER = "measure; no judge; capable judge; Judge-Gate; M-Stack minus Judge-Gate; target"


class Row(NamedTuple):
    """One measure of the three systems. A cell that does not apply is left empty."""

    measure: str
    no_judge: str = ""
    judge: str = ""
    gate: str = ""
    gain: str = ""  # the paired difference between the last two
    target: str = ""
    met: bool | None = None  # whether M-Stack with the capable judge reaches the target

    def cells(self) -> list[str]:
        status = {True: ": met", False: ": **missed**", None: ""}[self.met]
        return [*self[:5], self.target + status]


def table(header: str, rows: Iterable[Iterable[object]]) -> str:
    names = header.split("; ")
    first, *rest = (f"| {' | '.join(map(str, line))} |" for line in (names, *rows))
    return "\n".join([first, "|---" * len(names) + "|", *rest])


def rate(flags: Sequence[bool]) -> Estimate:
    """The share of flags that are true, with Wilson's interval."""
    return share(sum(flags), len(flags))


def estimate(measure: Callable[..., float], *columns: Sequence, groups: Sequence | None = None) -> Estimate:
    """A measure of the columns, with its bootstrap interval. Rows of one group are drawn together."""
    arrays = [np.asarray(column, dtype=float) for column in columns]
    picks = resamples(np.arange(len(arrays[0])) if groups is None else groups)
    return spread(measure(*arrays), bootstrap(lambda pick: measure(*(one[pick] for one in arrays)), picks))


def difference(ours: Sequence, theirs: Sequence, groups: Sequence | None = None) -> Estimate:
    """The paired difference between the means of two columns."""
    return estimate(lambda one, other: one.mean() - other.mean(), ours, theirs, groups=groups)


def percent(found: Estimate) -> str:
    return f"{found.value:.0%} ({100 * found.low:.0f} to {100 * found.high:.0f})"


def points(found: Estimate) -> str:
    return f"{100 * found.value:+z.0f} points ({100 * found.low:+z.0f} to {100 * found.high:+z.0f})"


def decimal(found: Estimate, sign: str = "") -> str:
    return f"{found.value:{sign}z.3f} ({found.low:{sign}z.3f} to {found.high:{sign}z.3f})"


def tokens(ours: Sequence[float], gate: Sequence[float] = ()) -> Row:
    """The row of the judge's tokens, which are counted apart from those of the answers."""
    theirs = f"{fmean(gate):,.0f}" if gate else ""
    ratio = f"{fmean(ours) / fmean(gate):.1f} times" if gate else ""
    return Row("the judge's tokens a row", "0", f"{fmean(ours):,.0f}", theirs, ratio)
