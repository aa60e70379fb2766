"""Solving the constrained decision problem on the fitting rows.

For fixed multipliers, backward induction gives the policy. Dual ascent then moves each multiplier up
while its bound is broken, and down while it is slack.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mstack.control.lagrangian import Rule
from mstack.control.states import START, Array
from mstack.learn.fit.induction import Induction
from mstack.learn.fit.replay import Board, Figures

_GATES = (1.0, 0.75, 0.5, 0.0)
_THRESHOLDS = (0.99, 0.975, 0.95, 0.9, 0.8, 0.65, 0.5, 0.35, 0.2, 0.0)
_FINEST = 0.005  # the smallest gap in coverage worth filling, between two neighbours in a sequence
_SLACK = 0.02  # a bound is met once it is this near
_LEAST_WORTH = 0.01  # with budget to spare, a call must still gain this share of a right answer
_MOST_MULTIPLIER = 1000.0
_ROUNDS = 20


@dataclass(frozen=True)
class Goal:
    """The bounds that a policy must keep to: the risk cap `alpha`, and any budgets."""

    alpha: float
    tokens: float | None = None  # the bounds on mean cost
    seconds: float | None = None

    def excess(self, figures: Figures) -> Array:
        """How far the figures are over the token and time budgets, each as a share of that budget.

        It is -1 where there is no budget.
        """
        bounds = zip((figures.tokens, figures.seconds), (self.tokens, self.seconds), strict=True)
        return np.array([used / bound - 1 if bound else -1 for used, bound in bounds])


class Solved(NamedTuple):
    """A fitted rule, with what it did on the fitting rows."""

    rule: Rule
    did: Figures
    doubt: float  # the number of wrong answers that its confidences predict
    worths: Array  # what the tokens and the seconds of a first call are worth, in right answers

    @property
    def expected_wrong(self) -> float:
        """The mean of the labelled and the predicted number of wrong answers.

        Labels are few, and confidences are smooth but may be off, so each counts half.
        """
        return (self.did.wrong + self.doubt) / 2

    @property
    def risk(self) -> float:
        return self.expected_wrong / max(self.did.emitted, 1)


class Solver:
    """Finds policies for a goal on a board of fitting rows."""

    def __init__(self, board: Board) -> None:
        self.board = board
        first = board.rows.costs(START, board.views[START].moves[:1])
        self.first_tokens, _, self.first_seconds = np.nanmean(first, axis=(1, 2)).tolist()
        # The first move of `check` costs no tokens, so there the unit of the prices is the judge's call.
        paid = (np.nanmean(board.rows.costs(node, [to])[0]) for node, to in board.rows.moves)
        self._unit = self.first_tokens or next(filter(None, paid), 1.0)
        self._induction: Induction | None = None
        self._solved: dict[tuple[float, ...], Solved] = {}  # the searches often come back to the same point

    def solve(self, threshold: float, gate: float, worths: Array) -> Solved:
        """The policy for one threshold, gate and pair of prices. `worths` is as in `Solved`."""
        key = (threshold, gate, *worths.tolist())
        if key not in self._solved:
            if not self._induction or (self._induction.threshold, self._induction.gate) != (threshold, gate):
                self._induction = Induction(self.board, threshold, gate)
            units = max(self._unit, 1), max(self.first_seconds, 1e-3)
            rule, outcome = self._induction.at_prices(*(worths / units).tolist())
            doubt = float((1 - outcome.confidence[outcome.emitted]).sum())
            self._solved[key] = Solved(rule, outcome.figures(), doubt, worths)
        return self._solved[key]

    def within_budget(self, goal: Goal, threshold: float, gate: float, near: Array | None = None) -> Solved:
        """The policy for one threshold, at the lowest prices that meet the budgets."""
        least = np.array([_LEAST_WORTH, _LEAST_WORTH / 10 if goal.seconds else 0.0]) * (1 - threshold)

        def attempt(worths: Array) -> tuple[Solved, Array, float]:
            found = self.solve(threshold, gate, worths)
            return found, goal.excess(found.did), found.did.emitted * (1 - threshold) - found.doubt

        found = _ascend(attempt, least if near is None else np.maximum(near, least), least)
        return found or self.solve(threshold, gate, np.where(least > 0, _MOST_MULTIPLIER, 0))

    def optimum(self, goal: Goal, gate: float) -> Solved | None:
        """The policy with the most right answers within all bounds, or None if none keeps to them.

        The budgets' multipliers (lambda) settle between two steps of the risk's (mu). If they move together,
        they chase each other.
        """
        near = None

        def attempt(multipliers: Array) -> tuple[Solved, Array, float]:
            nonlocal near
            (mu,) = multipliers.tolist()
            found = self.within_budget(goal, mu * (1 - goal.alpha) / (1 + mu), gate, near)
            near = found.worths
            return found, np.array([found.did.risk / goal.alpha - 1]), found.did.right

        best = _ascend(attempt, np.array([2.0]), np.array([0.01]))
        return best if best and (goal.excess(best.did) <= 0).all() else None

    def gate(self, goal: Goal, least: float) -> tuple[float, Solved | None]:
        """The highest citation gate that loses right answers on under 1% of the rows, and its optimum."""
        coverage = np.concatenate([view.coverage[view.is_open] for view in self.board.views.values()])
        # Of gates that stop the same drafts, the highest will do.
        gates = {int((coverage < gate).sum()): gate for gate in sorted({max(g, least) for g in _GATES})}
        found = {gate: self.optimum(goal, gate) for gate in gates.values()}
        right = {gate: one.did.right if one else 0.0 for gate, one in found.items()}
        best = max(gate for gate in found if right[gate] >= max(right.values()) - 0.01)
        return best, found[best]

    def sequence(
        self, goal: Goal, gate: float, optimum: Solved | None = None, most: int = 32
    ) -> list[Solved]:
        """Policies from strict to loose, each within the budgets, and closest where risk nears the cap."""
        found = [optimum] if optimum else []
        near = optimum.worths if optimum else None
        for threshold in _THRESHOLDS:
            found.append(self.within_budget(goal, threshold, gate, near))
            near = found[-1].worths
            if found[-1].did.wrong > 2 * goal.alpha * found[-1].did.emitted + 5:
                break

        def gap(pair: tuple[Solved, Solved]) -> float:
            strict, loose = pair
            in_doubt = loose.risk >= goal.alpha / 4 and strict.risk <= 1.5 * goal.alpha
            room = strict.rule.threshold - loose.rule.threshold > 1e-3
            return room * (loose.did.coverage - strict.did.coverage) * (1 if in_doubt else 0.1)

        while True:
            found.sort(key=lambda one: -one.rule.threshold)
            widest = max(itertools.pairwise(found), key=gap, default=None)
            if not widest or len(found) >= most or gap(widest) <= max(_FINEST, 1.5 / len(self.board.rows)):
                break
            middle = (widest[0].rule.threshold + widest[1].rule.threshold) / 2
            found.append(self.within_budget(goal, middle, gate, widest[0].worths))
        return [one for one in found if one.did.emitted and (goal.excess(one.did) <= 0).all()]


def _ascend(
    attempt: Callable[[Array], tuple[Solved, Array, float]], start: Array, least: Array
) -> Solved | None:
    """The best-scoring attempt that broke no bound. An attempt gives each bound's excess, and a score.

    Tokens and risk differ in scale, and plain steps do not converge. So each multiplier moves by a factor,
    which grows while it keeps its direction and halves when it turns. With one, that is bisection.
    """
    best: Solved | None = None
    multipliers, top = start, -math.inf
    step, last = np.full(len(start), 0.4), np.zeros(len(start))
    for _ in range(_ROUNDS):
        found, excess, score = attempt(multipliers)
        if (excess <= 0).all() and score > top:
            best, top = found, score
        met = (excess <= 0) & ((excess > -_SLACK) | (multipliers <= least))
        way = np.where(met, 0, np.sign(excess))
        step = np.where(way * last < 0, step / 2, np.where(way * last > 0, step * 1.4, step))
        if (
            met | ((way > 0) & (multipliers >= _MOST_MULTIPLIER)) | ((step < 0.015) & (best is not None))
        ).all():
            break
        multipliers, last = (
            (multipliers * np.exp(way * step.clip(max=2))).clip(least, _MOST_MULTIPLIER),
            np.where(way, way, last),
        )
    return best
