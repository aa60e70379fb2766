"""Flan-T5's recorded answers to SQuAD 2.0, some of them to questions that the paragraph does not answer."""

from collections.abc import Iterator

from benchmarks.targets.frame import Run
from benchmarks.targets.recorded import compared
from benchmarks.targets.table import Row


def measure(run: Run) -> Iterator[Row]:
    found = compared(run, "squad2", 130)
    unanswerable = found.hallucinations > 0
    yield found.share("fewer answers to unanswerables", lambda system: ~system.out[unanswerable], 0.9)
    yield found.share("right answers kept", lambda system: system.out[found.right], 0.9)
    yield found.brier()
    yield found.tokens()
