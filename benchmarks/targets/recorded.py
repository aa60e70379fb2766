"""The first answers that MetaBench recorded, put to the local checks, a judge and Judge-Gate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import mstack
from benchmarks.relayed import RECORDINGS
from benchmarks.targets.frame import Run
from benchmarks.targets.table import Row, decimal, difference, estimate, percent, points, rate, tokens
from mstack.bench.baselines import base
from mstack.bench.folder import Folder
from mstack.bench.sheet import Answers, Sheet
from mstack.bench.sources import Data
from mstack.bench.suites import Suite
from mstack.bench.tasks import TASKS, loaded

_DEVELOP = 12, 18  # right and wrong answers


@dataclass(frozen=True)
class Decisions:
    """What one system did, as columns."""

    out: np.ndarray
    confidence: np.ndarray
    tokens: np.ndarray

    @property
    def score(self) -> np.ndarray:
        """For ranking: the confidence, with withheld answers after the others."""
        return self.confidence + self.out


@dataclass(frozen=True)
class Compared:
    """The columns of the rows that have an answer. `base` ranks them by their tokens' probability."""

    right: np.ndarray
    hallucinations: np.ndarray
    base: np.ndarray
    alone: Decisions
    judged: Decisions
    gate: Decisions

    @property
    def systems(self) -> tuple[Decisions, ...]:
        return self.alone, self.judged, self.gate

    def share(self, measure: str, flags: Callable[[Decisions], np.ndarray], least: float = 0.0) -> Row:
        """The row of a share of answers, whose target is `least` if that is given."""
        columns = [flags(system) for system in self.systems]
        cells = [*(percent(rate(column)) for column in columns), points(difference(*columns[1:]))]
        return Row(measure, *cells, *_target(columns[1].mean(), least))

    def reading(self, measure: str, of: Callable[[Decisions, np.ndarray], float], least: float = 0.0) -> Row:
        """The row of a share that `of` works out from a system and some row numbers."""
        rows = np.arange(len(self.right))
        found = [estimate(lambda i, one=one: of(one, i.astype(int)), rows) for one in self.systems]
        gain = estimate(lambda i: of(self.judged, i.astype(int)) - of(self.gate, i.astype(int)), rows)
        return Row(measure, *map(percent, found), points(gain), *_target(found[1].value, least))

    def brier(self, most: float | None = None) -> Row:
        """The row of Brier scores. Judge-Gate's yes counts as 1, and its no as 0."""
        errors = [(system.confidence - self.right) ** 2 for system in self.systems]
        cells = [*(decimal(estimate(np.mean, one)) for one in errors), decimal(difference(*errors[1:]), "+")]
        return Row("Brier score", *cells, *((f"under {most}", bool(errors[1].mean() < most)) if most else ()))

    def tokens(self) -> Row:
        return tokens(list(self.judged.tokens), list(self.gate.tokens))


def _target(found: float, least: float) -> tuple:
    return (f"{least:.0%}", bool(found >= least)) if least else ()


def first_answers(run: Run, task: str, most: int) -> tuple[Sheet, Answers, np.ndarray]:
    """The test or fitting rows, their first samples, and the first `most` rows where that is no decline.

    Development takes a few right and a few wrong answers of the fitting rows.
    """
    folder = Folder(RECORDINGS / "metabench")
    suite = Suite(task, TASKS[task], loaded(TASKS[task].load, Data(run.data)))
    sheet = Sheet(suite, run.develops, folder.entries(task), folder.verdicts(task))
    first = base(sheet)
    if not run.develops:
        return sheet, first, np.flatnonzero(first.has)[:most]
    right, wrong = (np.flatnonzero(first.has & (first.right == label)) for label in (True, False))
    return sheet, first, np.r_[right[: _DEVELOP[0]], wrong[: _DEVELOP[1]]]


def compared(run: Run, task: str, most: int, with_samples: bool = True) -> Compared:
    """Put up to `most` answers to each system. Without `with_samples`, `check` gets no other answers."""
    sheet, first, rows = first_answers(run, task, most)

    def case(row: int, with_samples: bool = with_samples) -> dict:
        request = sheet.questions[row].request
        documents = [{"id": id, "text": text} for id, text in (request.sources or {}).items()]
        return {
            "response": sheet.text(row, first.given[row].said),
            "query": request.question,
            "context": documents or None,
            "samples": (with_samples and list(request.given[1:])) or None,
        }

    def gate(row: int) -> list[float]:
        one = case(row)
        said = run.gate(one["query"], one["response"], [each["text"] for each in one["context"] or ()])
        return [said.passes, said.passes, said.tokens]

    def alone(row: int) -> list[float]:
        key = sheet.questions[row].key + " with no judge"
        return run.kept(key, lambda: _numbers(unjudged.check(**case(row, with_samples=True))))

    def judged(row: int) -> list[float]:
        key = sheet.questions[row].key + " alone" * (not with_samples)
        return run.kept(key, lambda: _numbers(stack.check(**case(row))))

    stack, unjudged = run.stack(judge=run.endpoint), run.stack()
    columns = [np.array(found, float).T for found in run.each(rows, alone, judged, gate)]
    return Compared(
        first.right[rows],
        first.hallucinations[rows],
        first.score[rows],
        *(Decisions(out > 0, confidence, tokens) for out, confidence, tokens in columns),
    )


def _numbers(result: mstack.Result) -> list[float]:
    """Whether an answer went out, its confidence (one half if it has none), and the judge's tokens."""
    confidence = 0.5 if result.confidence is None else round(result.confidence, 4)
    return [int(result.action == "emit"), confidence, result.usage.total_tokens]
