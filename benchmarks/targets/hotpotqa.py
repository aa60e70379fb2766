"""Unsupported claims in Flan-T5's recorded answers to HotpotQA."""

from collections.abc import Iterator

import numpy as np

from benchmarks.targets.frame import Run
from benchmarks.targets.recorded import Decisions, compared
from benchmarks.targets.table import Row
from mstack.learn.measures import top


def measure(run: Run) -> Iterator[Row]:
    found = compared(run, "hotpotqa", 150)

    def fewer(system: Decisions, rows: np.ndarray) -> float:
        """Against as many of Base's answers, taken in the order of their tokens' probability."""
        out, claims = system.out[rows], found.hallucinations[rows]
        return 1 - claims[out].sum() / (claims @ top(found.base[rows], out.sum()))

    yield found.reading("fewer unsupported claims than Base, at equal coverage", fewer, 0.4)
    yield found.share("right answers kept", lambda system: system.out[found.right], 0.7)
    yield found.share("wrong answers caught", lambda system: ~system.out[~found.right])
    yield found.brier()
    yield found.tokens()
