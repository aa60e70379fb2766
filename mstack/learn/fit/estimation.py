"""Fitting a route's estimates to the fitting rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from mstack.control.estimates import Estimates, Linear, Price
from mstack.control.states import COUNTS, DRAFTED, MISSING, START, WEIGHS_JUDGE, Array, State, Table, size_at
from mstack.learn.fit import logistic
from mstack.learn.recordings import Rows

Verdict = tuple[str, State, bool]  # a node, the state there, and whether its draft was right

_HINTS = (
    "prompt_length",
    "retrieval_density",
    "distance",
    "entropy_slope",
    "reply_tokens",
    "vote",
    "support",
)
# Novelty is a rank among logged questions, and `distance` says more. delta_sp is semantic_entropy, scaled.
_NO_EVIDENCE = {"coin", "novelty", "delta_sp"}
_PENALTIES = (1.0, 8.0, 64.0)
_TRUST_IN_PRIOR = 5  # the prior's column is scaled by this, so the penalty shrinks its weight far less
_FOLDS = 4
_LEAST_ROWS = 5  # with fewer, there is no telling what a move does, and it is not offered


def estimate(rows: Rows, max_tokens: int, volunteered: Sequence[Verdict] = ()) -> Estimates:
    """Fit the models that a policy decides by: the chance that a draft is right, and each move's cost."""
    sizes = sorted({size_at(node) for node in rows.nodes} - {0})
    moves: dict[str, dict[str, Price]] = {}
    for node, to in rows.moves:
        tokens, _, seconds = rows.costs(node, [to])[:, :, 0]
        if node == START or np.isfinite(tokens).sum() >= _LEAST_ROWS:
            table = rows.tables[node]
            moves.setdefault(node, {})[to] = Price(_cost(table, tokens), _cost(table, seconds))
    return Estimates(
        heads={k: _head(rows, k, [v for v in volunteered if size_at(v[0]) == k]) for k in sizes},
        moves=moves,
        hints=_standardised(list(rows.tables.values()), _HINTS),
        expects=_expected(rows),
        max_tokens=max_tokens,
    )


def _standardised(tables: Sequence[Table], names: Iterable[str]) -> Linear:
    """A model whose parts are the z-scores of those signals that vary.

    The spread has a floor. Else, where all prompts are alike, one more character would count for a lot.
    """
    terms = {}
    for name in names:
        column = np.concatenate([table[name] for table in tables])
        finite = column[np.isfinite(column)]
        if len(finite) >= _LEAST_ROWS and finite.std() > 1e-6:
            spread = max(float(finite.std()), 0.4 if name in COUNTS else 0.05)
            terms[name] = (1 / spread, float(finite.mean()))
    return Linear(0.0, terms)


def _weighted(scores: Linear, bias: float, weights: Array) -> Linear:
    """The model `scores` with its z-scores multiplied by fitted weights, and with this bias."""
    terms = zip(scores.terms.items(), weights.tolist(), strict=False)
    return Linear(float(bias), {name: (weight * scale, centre) for (name, (scale, centre)), weight in terms})


def _head(rows: Rows, k: int, volunteered: Sequence[Verdict]) -> Linear:
    """The model of whether a draft is right, for the states with k samples.

    It is ridge logistic regression, then Platt scaling on held-out rows.

    Users report mostly the wrong answers, so their verdicts get a bias of their own, which is dropped.
    """
    found = [
        (i, state, row.right[node])
        for i, row in enumerate(rows.labelled)
        for node, state in row.recording.states.items()
        if size_at(node) == k and state.status in DRAFTED and row.right.get(node) is not None
    ]
    if not found:
        return Linear(0.0, {})
    drawn = len(found)
    found += [(len(rows) + i, state, y) for i, (_, state, y) in enumerate(volunteered)]
    row = np.array([i for i, _, _ in found])
    table, y = Table([state for _, state, _ in found]), np.array([y for _, _, y in found], float)
    share, is_drawn = 1 / np.bincount(row)[row], np.arange(len(y)) < drawn
    names = sorted(set().union(*(state.signals for state in table.states)) - _NO_EVIDENCE)
    scores = _standardised([table], [*names, *(MISSING + name for name in names)])
    trust = np.array([_TRUST_IN_PRIOR if name == "prior" else 1 for name in scores.terms])
    x = np.c_[scores.parts(table) * trust, 10.0 * ~is_drawn]
    # One imagined row of each class keeps the fit finite when the labels all agree.
    y = (y * len(rows) + 0.5) / (len(rows) + 1)

    def held_out(penalty: float) -> Array:
        z = np.zeros(len(y))
        for held in (row % _FOLDS == fold for fold in range(_FOLDS)):
            bias, weights = logistic.fit(x[~held], y[~held], penalty, share[~held])
            z[held] = bias + x[held] @ weights
        return z[is_drawn]

    def loss(z: Array) -> float:
        return float(share[is_drawn] @ (np.logaddexp(0, z) - y[is_drawn] * z))

    z, penalty = min(((held_out(penalty), penalty) for penalty in _PENALTIES), key=lambda z: loss(z[0]))
    shift, (slope,) = logistic.fit(z[:, None], y[is_drawn], 0.01, share[is_drawn], [(0.5, 2)])
    bias, weights = logistic.fit(x, y, penalty, share)
    return _weighted(scores, shift + slope * bias, slope * weights[:-1] * trust)


def _cost(table: Table, cost: Array) -> Linear:
    """A linear model of log(1 + cost), from the lengths of the prompt and the replies.

    Its bias is set so that the mean cost is right.
    """
    is_recorded, scores = np.isfinite(cost), _standardised([table], ("prompt_length", "reply_tokens"))
    x, y = np.c_[np.ones(len(cost)), scores.parts(table)][is_recorded], np.log1p(cost[is_recorded])
    weights = np.linalg.solve(x.T @ x + np.diag([0.0] + [1.0] * len(scores.terms)), x.T @ y)[1:]
    return _weighted(
        scores, np.log((1 + cost[is_recorded]).sum() / np.exp(x[:, 1:] @ weights).sum()), weights
    )


def _expected(rows: Rows) -> tuple[str, ...]:
    """The optional signals that the recordings have more often than they lack."""
    states = [state for table in rows.tables.values() for state in table.states]
    lacked = Counter(name for state in states for name in state.lacks)
    return tuple(
        name
        for name in ("judge", "token_probability", WEIGHS_JUDGE)
        if sum(name in state.signals for state in states) > lacked[name]
    )
