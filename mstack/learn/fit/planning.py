"""From labelled recordings to certified policies. Nothing here touches a model or the store."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mstack.config.sections import Budget
from mstack.control.states import START
from mstack.errors import InputError
from mstack.learn.certify import testing
from mstack.learn.certify.calibration import Passed
from mstack.learn.fit.estimation import Verdict, estimate
from mstack.learn.fit.replay import Board, Figures
from mstack.learn.fit.solver import Goal, Solved, Solver
from mstack.learn.recordings import Rows

HOPELESS = 0.1  # with less chance than this, no test is made, and delta is saved for more labels
_THRIFTY_SHARE = 0.1  # of an attempt's level, for the sequence of cheaper policies
_THRIFTS = (0.5, 0.8)  # of the cost beyond one sample; the first that is likely to pass is used


class Preview(NamedTuple):
    """What a goal would probably give, judging by the fitting rows.

    `did` is the best policy's figures, or None if no policy would be likely to pass.
    """

    alpha: float
    mean_tokens: float | None
    did: Figures | None


class Plan:
    """The policies to test, and their order, as decided on the fitting rows alone.

    Of the certifying rows it knows only their number, `n`. `level` is the part of delta that the test may
    spend, and `chance` is the probability that the first policy passes.
    """

    def __init__(
        self,
        fitting: Rows,
        n: int,
        goal: Goal,
        level: float,
        caps: Budget,
        least_gate: float = 0.0,
        volunteered: Sequence[Verdict] = (),
    ) -> None:
        if not any(node == START for node, _ in fitting.moves):
            raise InputError("No fitting row got as far as a first answer.")
        self.n, self.goal, self.level, self._caps = n, goal, level, caps
        self.estimates = estimate(fitting, caps.max_tokens, volunteered)
        self._solver = Solver(Board(fitting, self.estimates, caps.timeout_s))
        validate_budget(goal, self._solver.first_tokens, self._solver.first_seconds)
        self._gate, optimum = self._solver.gate(goal, least_gate)
        self._sequence = self._solver.sequence(goal, self._gate, optimum)
        main, self.chance = testing.from_likeliest(self._sequence, n, goal.alpha, level)
        self.tests = [(main, level)]
        if thrifty := self._thrifty(optimum):
            self.tests = [(main, level * (1 - _THRIFTY_SHARE)), (thrifty, level * _THRIFTY_SHARE)]

    def _thrifty(self, optimum: Solved | None) -> list[Solved]:
        """A second sequence of cheaper policies, to keep within the budget if requests come to cost more."""
        goal, solver = self.goal, self._solver
        if not optimum or goal.excess(optimum.did).max() < -0.5:
            return []

        level, firsts = self.level * _THRIFTY_SHARE, (solver.first_tokens, solver.first_seconds)
        bounds = list(
            zip((goal.tokens, goal.seconds), (optimum.did.tokens, optimum.did.seconds), firsts, strict=True)
        )
        for thrift in _THRIFTS:
            tight = Goal(
                goal.alpha,
                *(bound and first + thrift * (used - first) + 1e-6 for bound, used, first in bounds),
            )
            if tight.excess(optimum.did).max() < 0.02:
                break
            found, chance = testing.from_likeliest(
                solver.sequence(tight, self._gate, most=12), self.n, goal.alpha, level
            )
            if chance >= 0.5:
                return found
        return []

    def certify(self, certifying: Rows) -> list[Passed]:
        """Test the policies on the certifying rows, and return those that pass. This spends `level`."""
        board = Board(certifying, self.estimates, self._caps.timeout_s)
        return [
            Passed(one.rule, figures, one.did)
            for sequence, level in self.tests
            for one, figures in testing.passing(sequence, board, self.goal.alpha, level)
        ]

    def previews(self, level: float) -> list[Preview]:
        """What other caps and budgets would probably give at the next attempt's `level`.

        The present goal is among them, so that like compares with like.
        """
        goal, first = self.goal, self._solver.first_tokens
        goals = [
            replace(goal, alpha=alpha)
            for alpha in (goal.alpha / 2, goal.alpha, min(goal.alpha * 2, (1 + goal.alpha) / 2))
        ]
        if first:
            usual = goal.tokens or max((one.did.tokens for one in self._sequence), default=first)
            budgets = [round((first + usual) / 2 + 0.5), *([round(2 * usual)] if goal.tokens else [])]
            goals += [replace(goal, tokens=tokens) for tokens in budgets]
        return [Preview(other.alpha, other.tokens, self._likely(other, level)) for other in goals]

    def _likely(self, goal: Goal, level: float) -> Figures | None:
        """The figures of the best policy that is likely to pass for this goal, if any is."""
        sequence = self._solver.sequence(goal, self._gate, most=16)
        likely = [
            one.did
            for one, rate in zip(sequence, testing.rates_of(sequence), strict=True)
            if testing.is_likely(*rate, self.n, goal.alpha, level)
        ]
        return max(likely, key=lambda figures: figures.right, default=None)

    def advice(self, level: float, estimate: str | None = None) -> str:
        """Advice on what might pass at the next attempt's `level`: more labels, budget or alpha.

        `estimate` is what `mstack review` says of the labels needed, which then replaces this one's.
        """
        goal, have = self.goal, self.n + len(self._solver.board.rows)
        hints = []
        if estimate:
            hints.append(estimate)
        elif needed := testing.labels_needed(testing.rates_of(self._sequence), goal.alpha, level):
            # If the fitting rows already looked good enough, they were too optimistic.
            more = needed - have if needed > have else have
            hints.append(f"About {more:,} more labels are likely to be enough.")
        elif goal.tokens or goal.seconds:
            hints.append("More labels are unlikely to help, though a larger budget may.")
        else:
            hints.append("More labels are unlikely to help: too many confident answers are wrong.")
        rates = testing.rates_of(self._solver.sequence(replace(goal, alpha=0.5), self._gate) + self._sequence)
        for alpha in (a / 100 for a in (*range(1, 20), *range(20, 100, 5)) if a / 100 > goal.alpha):
            if any(testing.is_likely(*rate, self.n, alpha, level) for rate in rates):
                hints.append(f"With these labels, alpha={alpha:g} is likely to pass.")
                break
        return " ".join(hints)


def validate_budget(goal: Goal, tokens: float, seconds: float) -> None:
    """Raise InputError if a budget is under the cost of the first round of samples."""
    for bound, cost, unit in ((goal.tokens, tokens, "tokens"), (goal.seconds, seconds, "seconds")):
        if bound and bound < cost:
            raise InputError(
                f"The budget of {bound:g} {unit} is under the cost of one sample, or of the first round "
                f"of them: about {cost:.4g} {unit}. Raise budget.mean_{unit}."
            )
