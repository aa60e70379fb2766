"""M-Stack as a system of the benchmark: the calibrated policy, replayed by the code that serves."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mstack.bench.baselines import System, right_answers_to_keep, with_threshold
from mstack.bench.folder import Settings
from mstack.bench.sheet import Answers, BestAnswer, Sheet
from mstack.control.states import START, Array, State, Table, in_order, size_at
from mstack.learn.fit.estimation import estimate
from mstack.learn.fit.replay import Board
from mstack.learn.fit.solver import Goal, Solved, Solver
from mstack.learn.recordings import Cost, Rows

_DRIFT = 0.01  # how far spending may stray from the other system's, as a share of the whole cost
_CORRECTION = 0.35  # how much cheaper or dearer the policies that correct it are, as a share of the mean cost
_FAR, _CATCHING_UP = 0.03, 10.0  # past this drift it spends the least it can, or this many times the mean
_STEPS = 9  # the number of steps in a bisection
# The prices of a token to try. They lie closest near zero, where most of the spending is decided.
_PRICES = np.sinh(np.linspace(-4, 12, 129)) / 300


class FittedPolicies:
    """M-Stack fitted to a task's fitting rows, from which its systems at each cost are made.

    `view` returns the rows of a sheet to use, so that an ablation can remove a part from them.
    """

    def __init__(
        self, fitting: Sheet, settings: Settings, view: Callable[[Sheet], Rows] = lambda sheet: sheet.rows
    ) -> None:
        self._fitting, self._view, self.gate = fitting, view, settings.citation_gate
        rows = view(fitting)
        self.estimates = estimate(rows, settings.max_tokens)
        self.solver = Solver(Board(rows, self.estimates))

    def solve(self, tokens: float | None = None) -> Solved:
        """The strictest policy that keeps enough right answers.

        Its mean cost is near `tokens`. With None, it chooses for itself what to spend.
        """
        wanted, low, high = right_answers_to_keep(self._fitting), 0.0, 1.0
        best = self._nearest_in_cost(low, tokens)
        for _ in range(_STEPS):
            found = self._nearest_in_cost((low + high) / 2, tokens)
            if found.did.emitted - found.did.wrong >= max(wanted, 1):
                best, low = found, found.rule.threshold
            else:
                high = found.rule.threshold
        return best

    def _nearest_in_cost(self, threshold: float, tokens: float | None) -> Solved:
        """The policy at this threshold whose mean cost is nearest to `tokens`, if that is given.

        Matching a cost may take a negative price, at which the policy buys checks that it does not think
        worth it.
        """
        if tokens is None:
            return self.solver.within_budget(Goal(1.0), threshold, self.gate)
        tried, low, high = [], 0, len(_PRICES) - 1

        def overspends(price: float) -> bool:
            tried.append(self.solver.solve(threshold, self.gate, np.array([price, 0.0])))
            return tried[-1].did.tokens > tokens

        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if overspends(_PRICES[middle]) else (low, middle)
        cheap, dear = _PRICES[low], _PRICES[high]
        for _ in range(_STEPS // 2):
            price = (cheap + dear) / 2
            cheap, dear = (price, dear) if overspends(price) else (cheap, price)
        return min(tried, key=lambda one: (round(abs(one.did.tokens - tokens), 6), -one.rule.token_price))

    def at_cost_of(self, other: System) -> System:
        """M-Stack as a system that spends about as many tokens as `other`.

        A price that meets a cost on the fitting rows only comes near it on new ones. So, as a route does in
        service, it takes the questions in turn, and spends less or more on the next when its total so far has
        drifted from the other's.
        """
        tokens = other(self._fitting).tokens.mean()
        at_share = functools.cache(lambda share: self.system(self.solve(tokens * share)))

        def run(sheet: Sheet) -> Answers:
            chosen, lead = [], 0.0
            for row, theirs in enumerate(other(sheet).tokens):
                chosen.append(at_share(_correction(lead, len(sheet) * tokens))(sheet))
                lead += chosen[-1].tokens[row] - theirs
            found = sheet.answers(did.given[row] for row, did in enumerate(chosen))
            return replace(found, emitted=np.array([did.emitted[row] for row, did in enumerate(chosen)]))

        return functools.cache(run)

    def system(self, solved: Solved) -> System:
        """The system that replays a solved policy on a sheet."""

        def run(sheet: Sheet) -> Answers:
            board = Board(self._view(sheet), self.estimates)
            outcome = board.replay(solved.rule)
            ends = np.full(len(sheet), START, object)
            for node in sorted(outcome.visited, key=in_order):
                ends[outcome.visited[node]] = node
            return replace(
                sheet.answers(self._answers_at(sheet, board, ends, outcome.costs.T)), emitted=outcome.emitted
            )

        return functools.cache(run)

    def _answers_at(
        self, sheet: Sheet, board: Board, ends: Iterable[str], costs: Iterable[Array]
    ) -> Iterable[BestAnswer]:
        """Yield each row's answer at the node where it ended, with its confidence and cost."""
        for row, (node, (tokens, _, seconds)) in enumerate(zip(ends, costs, strict=True)):
            view = board.views[node]
            is_open = view.is_open[row] and view.coverage[row] >= self.gate
            yield BestAnswer(
                sheet.entries[row].drafts.get(node), view.confidence[row], tokens, seconds, not is_open
            )

    def by_rules(self) -> System:
        """The system that makes an uncalibrated route's moves, with the fitted confidence and a threshold."""

        def run(sheet: Sheet) -> Answers:
            paths = [[START, *entry.recording.usual[:-1]] for entry in sheet.entries]
            costs = [
                np.sum([entry.recording.costs[a][b] for a, b in pairwise(path)], axis=0)
                for entry, path in zip(sheet.entries, paths, strict=True)
            ]
            return sheet.answers(
                self._answers_at(sheet, Board(sheet.rows, self.estimates), [p[-1] for p in paths], costs)
            )

        return with_threshold(run, self._fitting)

    def fixed(self) -> System:
        """The costly system that M-Stack's savings are measured against.

        It takes the most samples, asks the judge where that is due, and writes a whole new answer wherever a
        claim fails.
        """

        def one(sheet: Sheet, row: int) -> BestAnswer:
            entry = sheet.entries[row]
            node = max(entry.recording.costs[START], key=size_at)
            cost = entry.recording.costs[START][node]
            if entry.is_judged_first:
                node, cost = f"{node}v", Cost(*np.add(cost, entry.recording.costs[node][f"{node}v"]))
            said, state = entry.drafts[node], entry.recording.states[node]
            if new := entry.rewrite:
                said, state, cost = new.said, new.state, Cost(*np.add(cost, new.cost))
            return BestAnswer(
                said, self._confidence(node, state), cost.tokens, cost.seconds, state.status != "open"
            )

        return with_threshold(
            lambda sheet: sheet.answers(one(sheet, i) for i in range(len(sheet))), self._fitting
        )

    def _confidence(self, node: str, state: State) -> float:
        return float(self.estimates.outlook(node, Table([state])).confidence[0])


def _correction(lead: float, whole: float) -> float:
    """The multiple of the mean cost to spend next, when spending is `lead` ahead and should come to `whole`.

    A judge that costs many answers is bought on few rows, so a small correction may never catch up.
    """
    if abs(lead) <= _DRIFT * whole:
        return 1.0
    if abs(lead) <= _FAR * whole:
        return 1 - _CORRECTION if lead > 0 else 1 + _CORRECTION
    return 0.0 if lead > 0 else _CATCHING_UP
