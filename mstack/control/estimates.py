"""What a calibration learnt, before any price: how often drafts are right, and what moves cost."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mstack.control.policy import HIGH_STAKES
from mstack.control.states import DRAFTED, Array, State, Table, action_to, size_at
from mstack.episode import Action


@dataclass(frozen=True)
class Linear:
    """bias + the sum of weight * (signal - centre) over the signals present."""

    bias: float
    terms: dict[str, tuple[float, float]]  # weight and centre

    def __call__(self, table: Table) -> Array:
        return np.asarray(self.bias + self.parts(table).sum(axis=1))

    def parts(self, table: Table) -> Array:
        parts = [weight * (table[name] - centre) for name, (weight, centre) in self.terms.items()]
        return np.nan_to_num(np.array(parts).reshape(-1, len(table)).T)


@dataclass(frozen=True)
class Price:
    """The logarithms of 1 + what a move costs."""

    tokens: Linear
    seconds: Linear


class Outlook(NamedTuple):
    """The estimates for a table. Matrices have a row for each request, and a column for each move."""

    node: str
    moves: list[str]  # the nodes that they lead to
    confidence: Array
    is_open: Array
    coverage: Array
    coin: Array
    hints: Array
    offered: Array
    forced: Array  # moves that high stakes call for
    tokens: Array
    seconds: Array


@dataclass(frozen=True)
class Estimates:
    heads: dict[int, Linear]  # for each K, the log-odds that the draft is right
    moves: dict[str, dict[str, Price]]  # from node, to node
    hints: Linear  # standardises the signals that hint at what a move will gain
    expects: tuple[str, ...]  # signals that usually came when they were due
    max_tokens: int

    def lost(self, state: State) -> list[str]:
        """A signal that the route lacked during calibration too is absent, and not lost."""
        return [name for name in state.lacks if name in self.expects]

    def outlook(self, node: str, table: Table) -> Outlook:
        head, prices = self.heads.get(size_at(node)), self.moves.get(node, {})
        has_draft = np.isin(table.status, DRAFTED)
        confidence = (1 + np.tanh(head(table) / 2)) / 2 * has_draft if head else np.full(len(table), 0.5)
        going = has_draft | (table.status == "start")
        careful = table["stakes"] >= HIGH_STAKES

        def matrix(columns: list[Array], kind: type = float) -> Array:
            return np.array(columns, dtype=kind).reshape(len(prices), len(table)).T

        return Outlook(
            node,
            list(prices),
            confidence,
            is_open=table.status == "open",
            coverage=np.nan_to_num(table["citation_coverage"], nan=1.0),
            coin=np.nan_to_num(table["coin"]),
            hints=self.hints.parts(table).clip(-3, 3),
            offered=matrix(
                [table.mendable if action_to(to) == Action.REVISE else going for to in prices], bool
            ),
            forced=matrix([careful & (to in (str(max(self.heads)), f"{node}v")) for to in prices], bool),
            tokens=matrix([np.expm1(price.tokens(table)).clip(0) for price in prices.values()]),
            seconds=matrix([np.expm1(price.seconds(table)).clip(0) for price in prices.values()]),
        )
