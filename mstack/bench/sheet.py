"""Recorded rows with their answers marked, and what one system did on them, as columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mstack.bench.entries import Entry, RecordedAnswer
from mstack.bench.questions import Question
from mstack.bench.suites import Suite, answers_of
from mstack.control.states import Array
from mstack.learn import measures
from mstack.learn.recordings import Labelled, Rows


class BestAnswer(NamedTuple):
    """A system's best answer to one question, before any threshold."""

    said: RecordedAnswer | None  # None if it has none
    confidence: float | None
    tokens: float
    seconds: float = 0.0  # the time of local checking
    is_barred: bool = False  # whether it is withheld whatever the threshold


@dataclass(frozen=True)
class Answers:
    """What one system did on a sheet, as columns with a value for each row."""

    given: list[BestAnswer]
    has: Array  # whether the system has an answer at all
    right: Array
    claims: Array
    hallucinations: Array  # a count of claims, on a task that counts claims; else 0 or 1
    confidence: Array  # NaN where there is none
    score: Array  # for ranking: barred answers come after the others, and no answer comes last
    tokens: Array
    seconds: Array
    emitted: Array

    @cached_property
    def wrong(self) -> Array:
        """1 for each row without a right answer, including a row with no answer, and 0 for the others."""
        return np.asarray(1.0 - self.right)

    def from_score(self, threshold: float) -> Answers:
        """The same answers, of which only those that score at least `threshold` are emitted."""
        return replace(self, emitted=self.score >= max(threshold, 0))


class Sheet:
    """A suite's fitting rows or its test rows, leaving out any that are not yet recorded and graded."""

    def __init__(
        self, suite: Suite, fits: bool, entries: Mapping[str, Entry], verdicts: Mapping[str, bool | None]
    ) -> None:
        self.task, self.questions, self.entries = suite.task, list[Question](), list[Entry]()
        self._right: list[dict[str, bool]] = []
        for question in suite.questions:
            if question.fits == fits and (entry := entries.get(question.key)):
                answers = list(answers_of(question, entry))
                if all(key in verdicts for a in answers if (key := suite.verdict_key(question, a))):
                    self.questions.append(question)
                    self.entries.append(entry)
                    self._right.append({a: suite.is_right(question, a, verdicts) for a in answers})

    def __len__(self) -> int:
        return len(self.questions)

    def text(self, row: int, said: RecordedAnswer) -> str:
        """An answer's text. A given response is not recorded, so its text comes from the question."""
        return self.questions[row].request.given[0] if said.text is None else said.text

    def is_right(self, row: int, said: RecordedAnswer) -> bool:
        return bool(said.claims) and self._right[row][self.text(row, said)]

    def label(self, row: int, said: RecordedAnswer) -> bool | None:
        """Whether an answer's text was marked right, or None if no system took it for an answer."""
        return self._right[row].get(self.text(row, said))

    def hallucinations(self, row: int, said: RecordedAnswer) -> int:
        """The number of hallucinations in an answer, as the task defines them."""
        question, task = self.questions[row], self.task
        if task.is_hallucination:
            return sum(
                task.is_hallucination(question, self.entries[row], self.text(row, said), c)
                for c in said.claims
            )
        return int(
            question.references == () if task.counts == "unanswerable" else not self.is_right(row, said)
        )

    @cached_property
    def rows(self) -> Rows:
        """The recordings with their drafts' labels, as fitting and replay take them."""
        return Rows(
            [
                Labelled(
                    entry.recording, {n: self.is_right(i, s) for n, s in entry.drafts.items() if s.claims}
                )
                for i, entry in enumerate(self.entries)
            ]
        )

    @cached_property
    def groups(self) -> list[str]:
        """Each row's group. A row that has none is a group of its own."""
        return [question.group or question.key for question in self.questions]

    @cached_property
    def picks(self) -> Sequence[Array]:
        """The row numbers of each bootstrap draw."""
        return measures.resamples(self.groups)

    @cached_property
    def independent(self) -> Array:
        """A mask that is true for one row of each group. Only those rows may count towards a bound."""
        return np.isin(np.arange(len(self)), np.unique(self.groups, return_index=True)[1])

    def answers(self, found: Iterable[BestAnswer]) -> Answers:
        """Mark a system's answer to each row, and return the columns.

        Every answer that is not barred counts as emitted, until `Answers.from_score` sets a threshold.
        """
        given = [
            one if one.said and one.said.claims else one._replace(said=None, confidence=None) for one in found
        ]
        marks = [
            (self.is_right(i, one.said), len(one.said.claims), self.hallucinations(i, one.said))
            if one.said
            else (0, 0, 0)
            for i, one in enumerate(given)
        ]
        right, claims, hallucinations = np.array(marks, int).reshape(-1, 3).T
        confidence, tokens, seconds, barred = np.array([one[1:] for one in given], float).reshape(-1, 4).T
        score = np.where(claims > 0, np.nan_to_num(confidence) - 2 * barred, -3.0)
        return Answers(
            given,
            claims > 0,
            right > 0,
            claims,
            hallucinations,
            confidence,
            score,
            tokens,
            seconds,
            score >= 0,
        )
