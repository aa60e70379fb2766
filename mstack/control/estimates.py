"""A calibration's estimates of how often drafts are right and what moves cost. They depend on no price."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mstack.control.states import DRAFTED, WEIGHS_JUDGE, Array, State, Table, action_to, size_at
from mstack.episode import HIGH_STAKES, Action


@dataclass(frozen=True)
class Linear:
    """A linear model: bias + the sum of weight * (signal - centre) over the signals present."""

    bias: float
    terms: dict[str, tuple[float, float]]  # weight and centre

    def __call__(self, table: Table) -> Array:
        return np.asarray(self.bias + self.parts(table).sum(axis=1))

    def parts(self, table: Table) -> Array:
        """Each term's contribution, with a row for each request. A missing signal contributes 0."""
        parts = [weight * (table[name] - centre) for name, (weight, centre) in self.terms.items()]
        return np.nan_to_num(np.array(parts).reshape(-1, len(table)).T)


@dataclass(frozen=True)
class Price:
    """Models of a move's cost. They predict log(1 + tokens) and log(1 + seconds)."""

    tokens: Linear
    seconds: Linear


class Outlook(NamedTuple):
    """The estimates for a table. Matrices have a row for each request, and a column for each move."""

    node: str
    moves: list[str]  # each named by the node that it leads to
    confidence: Array
    is_open: Array  # whether the draft may go out
    coverage: Array  # the share of claims with a supporting citation
    coin: Array  # from -0.5 to 0.5, and fixed by the question
    hints: Array  # standardised signals, with a column for each signal
    offered: Array  # moves that can be made
    forced: Array  # moves that high stakes call for
    tokens: Array
    seconds: Array


@dataclass(frozen=True)
class Estimates:
    """The fitted models of confidence and cost that a calibrated policy decides by."""

    heads: dict[int, Linear]  # for each K, the log-odds that the draft is right
    moves: dict[str, dict[str, Price]]  # from node, to node
    hints: Linear  # standardises the signals that hint at what a move will gain
    expects: tuple[str, ...]  # signals that usually came when they were due
    max_tokens: int

    @property
    def weighs_judge(self) -> bool:
        """Whether they were fitted on requests whose local checks ran before the judge, and so need those."""
        return WEIGHS_JUDGE in self.expects

    def lost(self, state: State) -> list[str]:
        """The signals that a state lacks although they usually came during calibration.

        One that the route lacked during calibration too is merely absent, and not lost.
        """
        return [name for name in state.lacks if name in self.expects]

    def outlook(self, node: str, table: Table) -> Outlook:
        """The confidence, available moves and expected costs of each request in a table at this node."""
        head, prices = self.heads.get(size_at(node)), self.moves.get(node, {})
        has_draft = np.isin(table.status, DRAFTED)
        confidence = (1 + np.tanh(head(table) / 2)) / 2 * has_draft if head else np.full(len(table), 0.5)
        can_continue = has_draft | (table.status == "start")
        is_high_stakes = table["stakes"] >= HIGH_STAKES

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
                [table.mendable if action_to(to) == Action.REVISE else can_continue for to in prices], bool
            ),
            forced=matrix(
                [is_high_stakes & (to in (str(max(self.heads)), f"{node}v")) for to in prices], bool
            ),
            tokens=matrix([np.expm1(price.tokens(table)).clip(0) for price in prices.values()]),
            seconds=matrix([np.expm1(price.seconds(table)).clip(0) for price in prices.values()]),
        )
