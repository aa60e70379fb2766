"""The calibrated policy: make the move of highest value.

    emit: p - t      abstain: 0      any other move: value of the next state - prices * its costs

This is the Lagrangian of "most right answers, within the budgets and the risk cap", divided by 1 + mu:
t = mu (1 - alpha) / (1 + mu), and a price is lambda / (1 + mu). `values` works on columns, so serving
one request and replaying thousands run the same code.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mstack.config import Route
from mstack.control import judging, reasons
from mstack.control.estimates import Estimates, Outlook
from mstack.control.states import DRAFTED, START, Array, Table, action_to, node_of, observe, size_at
from mstack.episode import Action, Episode, Move
from mstack.hashing import hashed

EMIT, FIRST_MOVE = 1, 2  # columns of `values`; the first is for abstaining

# A further move gains most near the threshold, so the regression is piecewise linear in p - t.
KNOTS = np.array([-1, -0.5, -0.25, -0.1, -0.04, 0, 0.04, 0.1, 0.25, 0.5, 1])
# Requests that look alike would all act alike, and no price could then meet a bound exactly. So each
# request's coin shifts the log-odds of t, and the prices, by up to half of this.
_SPREAD = 0.1


class Options(NamedTuple):
    """What a rule may choose from, with a row for each request. Its prices and gains change none of it."""

    stops: Array  # the values of abstaining and of emitting, or minus infinity where a move must be made
    best_stop: Array  # one column: what it is worth to make no further move
    allowed: Array  # for each move, whether it may be made


@dataclass(frozen=True)
class Rule:
    """The fitted parameters of the policy, and the value that they give to each choice."""

    threshold: float
    token_price: float
    second_price: float
    gate: float  # the least citation coverage that may go out
    gains: dict[str, list[list[float]]]  # by node and move: weights on `basis` for the gain over stopping

    def margin(self, view: Outlook) -> Array:
        """p - t for each request, with t shifted a little by the request's coin."""
        return view.confidence - self.threshold * (1 + _SPREAD * view.coin * (1 - self.threshold))

    def emit_value(self, view: Outlook) -> Array:
        """The value of emitting: the margin, or minus infinity where the draft may not go out."""
        return np.where(view.is_open & (view.coverage >= self.gate), self.margin(view), -np.inf)

    def charge(self, view: Outlook, tokens: Array, seconds: Array) -> Array:
        """The price of these tokens and seconds, shifted a little by each request's coin."""
        return (1 + _SPREAD * view.coin[:, None]) * (self.token_price * tokens + self.second_price * seconds)

    def basis(self, view: Outlook) -> Array:
        """The features that a move's gain is regressed on, with a row for each request.

        They are hat functions of the margin at `KNOTS`, two terms for a draft that may not go out, and the
        hints weighted by how uncertain the draft is.
        """
        p, blocked = view.confidence[:, None], np.isinf(self.emit_value(view))[:, None] & (view.node != START)
        margin = self.margin(view)[:, None]
        above = np.searchsorted(KNOTS, margin).clip(1, len(KNOTS) - 1)
        share = (KNOTS[above] - margin) / (KNOTS[above] - KNOTS[above - 1])
        places = np.arange(len(KNOTS))
        hats = (places == above - 1) * share + (places == above) * (1 - share)
        return np.hstack([hats * ~blocked, blocked, blocked * p, view.hints * 4 * p * (1 - p)])

    def options(self, view: Outlook, room: Array | float = np.inf) -> Options:
        """The choices that are open to each request. `room` is the tokens left under the cap."""
        stops = np.zeros((len(view.confidence), FIRST_MOVE))
        stops[:, EMIT] = self.emit_value(view)
        best_stop = stops[:, [EMIT]].clip(0)
        if not view.moves:
            return Options(stops, best_stop, view.offered)
        offered = view.offered & (view.tokens <= np.reshape(room, (-1, 1)))
        offered[:, 0] |= view.node == START
        forced = view.forced & offered
        must_move = forced.sum(axis=1) > 0
        stops[must_move | (view.node == START)] = -np.inf
        return Options(stops, best_stop, np.where(must_move[:, None], forced, offered))

    def values(self, view: Outlook, options: Options | None = None, basis: Array | None = None) -> Array:
        """The value of each choice for each request, or minus infinity where it is not available.

        The columns are abstain, emit and then `view.moves`. Without `options`, no token cap applies.
        """
        values, best_stop, allowed = options or self.options(view)
        if view.moves:
            gain = (self.basis(view) if basis is None else basis) @ np.array(self.gains[view.node]).T
            worth = best_stop + gain - self.charge(view, view.tokens, view.seconds)
            values = np.concatenate([values, np.where(allowed, worth, -np.inf)], axis=1)
        return values.round(10)  # sums in another order must not break a tie another way


@dataclass(frozen=True)
class LagrangianPolicy:
    """A policy that makes the move of highest value, by a calibration's estimates and rule."""

    estimates: Estimates
    rule: Rule

    def __call__(self, episode: Episode) -> Move:
        if episode.draft and (move := reasons.settled(episode)):
            return move
        view, p = self.estimate(episode)
        is_allowed = np.array([action_to(to) not in episode.capped for to in view.moves], dtype=bool)
        view = view._replace(offered=view.offered & is_allowed)
        options = self.rule.options(view, self.estimates.max_tokens - episode.tokens)
        (values,) = self.rule.values(view, options)
        if episode.draft and p is None:
            values[EMIT] = -np.inf
        names = ["abstain", "emit", *map(_move_name, view.moves)]
        on_offer = {name: round(v, 4) for name, v in zip(names, values.tolist(), strict=True) if v > -np.inf}
        best = int(values.argmax())
        if best >= FIRST_MOVE:
            to = view.moves[best - FIRST_MOVE]
            k = size_at(to) if action_to(to) == Action.SAMPLE else 0
            is_forced = bool(view.forced[0, best - FIRST_MOVE])
            return Move(action_to(to), reasons.best_move(on_offer, is_forced), k, on_offer)
        if best == EMIT and p is not None:
            return Move(Action.EMIT, reasons.emitted(episode, p), values=on_offer)
        is_short = view.coverage[0] < self.rule.gate and (view.is_open[0] or reasons.uncited(episode))
        if p is not None and is_short and not judging.objection(episode):
            return Move(Action.ABSTAIN, reasons.gated(episode, self.rule.gate), values=on_offer)
        bar = float(view.confidence[0] - values[EMIT]) if values[EMIT] > -np.inf else None
        return Move(Action.ABSTAIN, reasons.withheld(episode, p, bar, "risk.alpha"), values=on_offer)

    def confidence(self, episode: Episode) -> float | None:
        """The calibrated probability that the draft is right, or None if there is no draft to rate."""
        return self.estimate(episode)[1]

    def digest(self, route: Route) -> str:
        """The policy's own hash, which does not depend on the route."""
        return self.hash

    @cached_property
    def hash(self) -> str:
        return hashed(asdict(self))

    def estimate(self, episode: Episode) -> tuple[Outlook, float | None]:
        """The estimates for this one episode, and the confidence if the draft has one."""
        state = observe(episode)
        view = self.estimates.outlook(node_of(episode), Table([state]))
        # The estimates are for drafts whose checks ran to their end.
        unchecked = state.status in DRAFTED and "prior" not in state.signals
        if state.status in ("start", "chat") or (unchecked and (episode.sourced or episode.capped)):
            return view, None
        return view, float(view.confidence[0])


def _move_name(to: str) -> str:
    """The name that a trace shows for the move to a node, such as "sample 3" or "verify"."""
    return f"sample {to}" if action_to(to) == Action.SAMPLE else action_to(to).value
