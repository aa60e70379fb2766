"""Fitting, testing and storing a policy from recorded, graded rows, and tracking how much delta is spent."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

from mstack.config import Route
from mstack.control.estimates import Estimates
from mstack.control.states import DRAFTED, State
from mstack.errors import InputError
from mstack.hashing import hashed
from mstack.learn.certify import kinds, testing
from mstack.learn.certify.calibration import Calibration
from mstack.learn.certify.report import Report
from mstack.learn.certify.threshold import fewest_emitted
from mstack.learn.drift.martingale import word_counts
from mstack.learn.drift.watch import with_drift_baseline
from mstack.learn.fit.estimation import Verdict
from mstack.learn.fit.planning import HOPELESS, Plan
from mstack.learn.fit.replay import Board, Figures, follow
from mstack.learn.fit.solver import Goal
from mstack.learn.identity import manifest, recordings_id
from mstack.learn.labels.examples import Examples
from mstack.learn.recordings import Labelled, Rows
from mstack.store.log import Log
from mstack.store.registry import Attempt, Registry

_LEAST_FITTING = 10  # labelled fitting rows
_VOLUNTEERED = 5000  # the most verdicts of users that are read


@dataclass
class Certifier:
    """One attempt to certify the route `name` on a set of examples."""

    log: Log
    name: str
    route: Route
    examples: Examples
    goal: Goal
    delta: float
    estimate: Callable[[], str] | None = None  # of the labels needed, as mstack review gives it for draws

    def __post_init__(self) -> None:
        self._registry, self._manifest = Registry(self.log), manifest(self.route)
        self._row_keys = {key for one in self.examples.certifying for key in (one.group, one.question) if key}
        self._earlier_attempts = testing.overlapping(
            self._registry.attempts(self.name, self.examples.kind), self._row_keys
        )

    def not_due(self) -> str | None:
        """Why a scheduled run should wait, or None if it is due.

        It waits until the labels have doubled, as testing each night would spend all of delta on chance.
        """
        have = self.examples.labels
        wanted = 2 * max((attempt.labels for attempt in self._earlier_attempts), default=0)
        if have < wanted:
            return f"Not due: the certifying labels must double to {wanted:,}, and there are {have:,}."
        return self.too_few()

    @property
    def is_a_retest(self) -> bool:
        """Whether an earlier test was made on any of these rows."""
        return bool(self._earlier_attempts)

    def too_few(self) -> str | None:
        """Why no test can be made, for lack of labels or of unspent delta, or None if one can."""
        examples, level = self.examples, testing.level(self.delta, self._earlier_attempts)
        if level <= 0:
            return (
                f"Earlier attempts on these rows have spent all of delta={self.delta:g}. Adding rows does "
                "not help: use only rows that no test has seen."
            )
        fewest = fewest_emitted(self.goal.alpha, testing.level(self.delta, ()))
        fitting = sum(example.is_labelled for example in examples.fitting)
        short = max(
            (fewest - examples.labels) / (1 - testing.FITTING_SHARE),
            (_LEAST_FITTING - fitting) / testing.FITTING_SHARE,
        )
        if short <= 0:
            return None
        least = f"Even with no errors, alpha={self.goal.alpha:g} takes about {math.ceil(short)} more."
        return (
            f"Too few labels: {examples.labels} rows would certify and {fitting} would fit. "
            f"{self.estimate() if self.estimate else least}"
        )

    def run(
        self,
        rows: Sequence[Labelled],
        grader: str,
        previews: bool = True,
        pin: str | None = None,
        precision: str | None = None,
    ) -> Report:
        """Fit policies, test them, store those that pass, and report the result.

        `rows` are in the order of `examples.all`. `grader`, `pin` and `precision` are stored in the
        certificate. With `previews`, the report also estimates what other goals would give.
        """
        _validate_classes(rows)
        examples, route, volunteered = self.examples, self.route, self._volunteered()
        fitting, certifying = Rows(rows[: len(examples.fitting)]), Rows(rows[len(examples.fitting) :])
        labels = [
            (example.id, sorted(row.right.items())) for example, row in zip(examples.all, rows, strict=True)
        ]
        verdicts = [(node, state.signals, right) for node, state, right in volunteered]
        entries = self._manifest | ({"pin": pin} if pin else {})
        test = hashed([asdict(self.goal), self.delta, route.citation_gate, entries, labels, verdicts])
        # The very same test has the same result, so making it again spends nothing.
        again = next((attempt for attempt in self._earlier_attempts if attempt.test == test), None)
        attempt = again or Attempt(
            test, testing.level(self.delta, self._earlier_attempts), examples.labels, sorted(self._row_keys)
        )
        plan = Plan(
            fitting, len(certifying), self.goal, attempt.spent, route.budget, route.citation_gate, volunteered
        )
        is_hopeless = plan.chance < HOPELESS
        next_level = testing.level(
            self.delta, self._earlier_attempts if again or is_hopeless else [*self._earlier_attempts, attempt]
        )
        report = Report("not passed", "", previews=plan.previews(next_level) if previews else [])
        if is_hopeless:
            verdict = (
                "The fitting rows show that nothing would pass, so no test was made and no delta was spent."
            )
            advice = plan.advice(next_level, self.estimate() if self.estimate else None)
            return replace(report, reason=f"{verdict} {advice} The old policy stays.")
        if not again:  # stored before the test, so that its delta counts as spent even after a crash
            testing.charge(self._registry, self.name, examples.kind, attempt, self.delta)
        # Figures from the certifying rows could guide a choice of settings, so only a test that is paid for
        # shows any.
        report = replace(report, before=self._figures_before(certifying, plan.estimates))
        if not (passed := plan.certify(certifying)):
            verdict = (
                f"No policy passed at alpha={self.goal.alpha:g}, which spent {attempt.spent:.3g} of delta."
            )
            advice = plan.advice(next_level, self.estimate() if self.estimate else None)
            return replace(report, reason=f"{verdict} {advice} The old policy stays.")
        words = word_counts(one.request.question for one in examples.fitting)
        board = Board(certifying, plan.estimates, route.budget.timeout_s)
        asked = [one.request.question for one in examples.certifying]
        covered = examples.kinds(route)
        mix = kinds.baseline((one.request.traffic(route) for one in examples.certifying), covered)
        passed = [with_drift_baseline(one, board, asked, words) for one in passed]
        calibration = Calibration(
            route=self.name,
            kind=examples.kind,
            goal=self.goal,
            delta=self.delta,
            spent=attempt.spent,
            grader=grader,
            source=examples.source,
            unit=examples.unit,
            traffic=covered,
            fingerprint=self._manifest,
            estimates=plan.estimates,
            passed=[replace(one, usual=one.usual | mix) for one in passed],
            words=words,
            pin=pin,
            precision=precision,
        )
        id = self._registry.add(self.name, examples.kind, calibration.to_json())
        after = passed[calibration.first_choice].certifying
        return replace(
            report,
            outcome="certified",
            reason=calibration.promise,
            id=id,
            calibration=calibration,
            after=after,
        )

    def _volunteered(self) -> list[Verdict]:
        """Users' verdicts on requests that can never certify, and that ask no certifying question."""
        current_id, drawn = recordings_id(self._manifest), {example.drawn for example in self.examples.all}
        asked = {example.request.question for example in self.examples.certifying if not self.examples.draws}
        return [
            (state["node"], State(state["signals"], state["status"]), right)
            for id, (group, question, state, right) in self.log.volunteered(
                self.name, self.examples.kind, _VOLUNTEERED
            ).items()
            if testing.is_fitting(group) and id not in drawn and question not in asked
            if state["under"] == current_id and state["status"] in DRAFTED
        ]

    def _figures_before(self, certifying: Rows, fitted: Estimates) -> Figures:
        """The figures to compare a new policy with, on the certifying rows.

        They are the active policy's if it was fitted to the same behaviour, and else the threshold policy's.
        """
        if id := self._registry.active(self.name, self.examples.kind):
            active = Calibration.from_json(self._registry.read(id))
            is_alike = recordings_id(active.fingerprint) == recordings_id(self._manifest)
            if is_alike and active.estimates and active.estimates.weighs_judge == fitted.weighs_judge:
                board = Board(certifying, active.estimates, self.route.budget.timeout_s)
                return board.replay(active.passed[active.first_choice].rule).figures()
        return follow(certifying, [row.recording.usual for row in certifying.labelled])


def _validate_classes(rows: Sequence[Labelled]) -> None:
    """Raise InputError unless the labels hold both right and wrong answers."""
    classes = {right for row in rows for right in row.right.values()}
    if not classes:
        raise InputError(
            "No labelled row has an answer with anything to check, so there is nothing to certify."
        )
    if len(classes) == 1:
        kind, cause = (
            ("right", "Add harder questions")
            if True in classes
            else ("wrong", "Check the references and the grader")
        )
        raise InputError(
            f"The labels have one class only: every answer is {kind}, so they cannot show what tells right "
            f"from wrong. {cause}."
        )
