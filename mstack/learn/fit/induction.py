"""Backward induction: the best rule for a threshold, a citation gate and the prices of tokens and time."""

from __future__ import annotations

import numpy as np

from mstack.control.estimates import Outlook
from mstack.control.lagrangian import FIRST_MOVE, KNOTS, Rule
from mstack.control.states import Array
from mstack.learn.fit.replay import Board, Outcome


class Induction:
    """Fits rules with one threshold and gate. All that the prices do not change is worked out once."""

    def __init__(self, board: Board, threshold: float, gate: float) -> None:
        self._board, self.threshold, self.gate = board, threshold, gate
        rule, views = Rule(threshold, 0.0, 0.0, gate, {}), board.views
        self._options = {node: rule.options(view) for node, view in views.items()}
        self._bases = {node: rule.basis(view) for node, view in views.items() if view.moves}
        self._fits = {node: self._regressions(views[node], x) for node, x in self._bases.items()}
        self._dearest = {node: views[node].tokens.max(axis=1) for node in self._bases}
        self._last_choices = {
            node: rule.values(view, self._options[node]).argmax(axis=1)
            for node, view in views.items()
            if not view.moves
        }

    def _regressions(self, view: Outlook, x: Array) -> Array:
        """Each move's ridge regression on the basis `x`, as a matrix that turns gains into weights."""
        ridge = np.diag([0.3] * (len(KNOTS) + 2) + [20.0] * view.hints.shape[1])
        made = view.offered & self._board.recorded[view.node]
        own = (x.T * rows for rows in made.T)
        return np.array([np.linalg.inv(part @ x + ridge) @ part for part in own])

    def at_prices(self, token_price: float, second_price: float) -> tuple[Rule, Outcome]:
        """The rule for these prices, and what it does on the rows.

        Each move's gain is regressed on what the rows went on to get.
        """
        board, rule = self._board, Rule(self.threshold, token_price, second_price, self.gate, {})
        worth = {node: options.best_stop[:, 0] for node, options in self._options.items()}
        choices, rows = dict[str, Array](self._last_choices), np.arange(len(board.rows))
        for node, basis in reversed(self._bases.items()):
            view, stop, (tokens, _, seconds) = board.views[node], worth[node], board.costs[node]
            later = np.array([worth[to] for to in view.moves])
            rule.gains[node] = np.einsum("mdn,mn->md", self._fits[node], later - stop).round(6).tolist()
            choices[node] = rule.values(view, self._options[node], basis).argmax(axis=1)
            move = choices[node] - FIRST_MOVE
            got = np.where(board.recorded[node], later.T - rule.charge(view, tokens, seconds), 0.0)
            worth[node] = np.where(move < 0, stop, got[rows, np.maximum(move, 0)])

        def choose(view: Outlook, room: Array) -> Array:
            """The choices made above, which hold unless the token cap rules out a move."""
            if not view.moves or (self._dearest[view.node] <= room).all():
                return choices[view.node]
            return np.asarray(
                rule.values(view, rule.options(view, room), self._bases[view.node]).argmax(axis=1)
            )

        return rule, board.play(choose)
