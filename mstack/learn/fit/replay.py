"""Running a policy over recorded requests, at no cost, with the code that serves."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from mstack.control.estimates import Estimates, Outlook
from mstack.control.lagrangian import EMIT, FIRST_MOVE, Rule
from mstack.control.states import START, Array, Table
from mstack.learn.recordings import Cost, Rows


@dataclass(frozen=True)
class Figures:
    """What a policy did on `n` rows. Costs are means."""

    n: int
    emitted: int
    wrong: int
    tokens: float
    completion_tokens: float
    seconds: float

    @property
    def coverage(self) -> float:
        return self.emitted / self.n

    @property
    def risk(self) -> float:
        return self.wrong / self.emitted if self.emitted else 0.0

    @property
    def right(self) -> float:
        """The share of all rows that were answered rightly."""
        return (self.emitted - self.wrong) / self.n

    def summary(self) -> dict[str, float]:
        return {**asdict(self), "coverage": self.coverage, "risk": self.risk}


@dataclass(frozen=True)
class Outcome:
    """What a policy did on each row.

    A row that lost a signal or hit a cap would carry no guarantee, so it does not count as `emitted`.
    """

    emitted: Array
    wrong: Array  # an emitted answer with no label counts as wrong
    confidence: Array
    costs: Array  # by field of Cost, and row
    visited: Mapping[str, Array]  # by node: the rows that reached it

    def figures(self) -> Figures:
        counts = len(self.emitted), int(self.emitted.sum()), int(self.wrong.sum())
        return Figures(*counts, *self.costs.mean(axis=1).tolist())


class Board:
    """Recorded rows with a route's estimates worked out for each state, ready to replay any rule on."""

    def __init__(self, rows: Rows, estimates: Estimates, timeout_s: float = np.inf) -> None:
        self.rows, self.estimates, self._timeout_s = rows, estimates, timeout_s
        self.views = {node: estimates.outlook(node, table) for node, table in rows.tables.items()}
        self._has_all_signals = {node: self._lost_nothing(table) for node, table in rows.tables.items()}
        self._is_wrong = {node: right != 1 for node, right in rows.right.items()}
        # For each node and row, the cost of each move, and whether that move was recorded.
        self.costs = {node: rows.costs(node, view.moves) for node, view in self.views.items()}
        self.recorded = {node: ~np.isnan(costs[0]) for node, costs in self.costs.items()}

    def _lost_nothing(self, table: Table) -> Array:
        return np.array([not (state.lacks and self.estimates.lost(state)) for state in table.states])

    def replay(self, rule: Rule) -> Outcome:
        """Run a rule over all the rows."""
        return self.play(lambda view, room: rule.values(view, rule.options(view, room)).argmax(axis=1))

    def play(self, choose: Callable[[Outlook, Array], Array]) -> Outcome:
        """Take each row through the nodes.

        `choose` is given a node's view and each row's tokens left, and returns columns of `Rule.values`.
        """
        n, cap = len(self.rows), self.estimates.max_tokens
        emitted, wrong, confidence = np.zeros(n, bool), np.zeros(n, bool), np.zeros(n)
        costs, visited = np.zeros((len(Cost._fields), n)), {START: np.ones(n, bool)}
        for node, view in self.views.items():
            if node not in visited:
                continue
            choice = np.where(visited[node], choose(view, cap - costs[0]), 0)
            taken = np.bincount(choice, minlength=FIRST_MOVE + len(view.moves)).tolist()
            if taken[EMIT]:
                goes_out = (choice == EMIT) & self._has_all_signals[node]
                emitted |= goes_out
                wrong |= goes_out & self._is_wrong[node]
                np.copyto(confidence, view.confidence, where=goes_out)
            for i, to in enumerate(view.moves):
                if not taken[FIRST_MOVE + i]:
                    continue
                moving = (choice == FIRST_MOVE + i) & self.recorded[node][:, i]
                if moving.any():
                    costs += np.where(moving, self.costs[node][:, :, i], 0.0)
                    visited[to] = visited.get(to, False) | moving
        is_within = (costs[0] <= cap) & (costs[2] <= self._timeout_s)
        confidence[~is_within] = 0
        return Outcome(emitted & is_within, wrong & is_within, confidence, costs, visited)


def follow(rows: Rows, paths: Sequence[Sequence[str]]) -> Figures:
    """The figures of paths that are already known: for each row its nodes, then "emit" or "abstain"."""
    emitted, wrong, costs = 0, 0, np.zeros(len(Cost._fields))
    for (recording, right), (*nodes, end) in zip(rows.labelled, paths, strict=True):
        for node, to in zip([START, *nodes], nodes, strict=False):
            costs += recording.costs[node][to]
        if end == "emit" and recording.states[nodes[-1]].status != "chat":
            emitted, wrong = emitted + 1, wrong + (not right.get(nodes[-1]))
    return Figures(len(rows), emitted, wrong, *(costs / len(rows)).tolist())
