"""Distilling the step scores that a route's judge gave into a tiny process reward model (PRM)."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mstack.config.sections import TinyPrm
from mstack.episode import Step
from mstack.errors import InputError
from mstack.evaluate.tiny_prm import features
from mstack.learn.fit import logistic
from mstack.learn.fit.logistic import Array
from mstack.store.log import Log
from mstack.text.claims.steps import MOST_IN_ONE_CALL, steps

LEAST_QUESTIONS = 20
_LATEST = 5000  # requests
_FOLDS = 5
_PENALTIES = (0.03, 0.3, 3.0, 30.0)


class Judged(NamedTuple):
    """A draft that the judge scored."""

    group: str  # drafts of one group are held out together
    x: Array  # the features of all its steps
    y: Array  # the judge's scores, which may stop at a wrong step
    passed: bool
    sourced: bool | None  # None in a log from before steps had signals


def distil(log: Log, route: str, embedder: str | None, miss: float) -> TinyPrm:
    """Fit a tiny PRM to the judge's logged step scores, and find the score from which it may skip the judge.

    Both the ridge penalty and that score come from cross-validation over questions. `miss` is the largest
    share of the skipped replies that the judge may have failed.
    """
    drafts = [_judged(asked, event, embedder) for asked, event in log.judged_drafts(route, _LATEST)]
    groups = sorted({draft.group for draft in drafts}, key=lambda text: (zlib.crc32(text.encode()), text))
    if len(groups) < LEAST_QUESTIONS:
        raise InputError(
            f"The log has the judge's step scores for {len(groups)} questions of the route '{route}', and "
            f"distilling takes {LEAST_QUESTIONS}. The verify move logs them, unless verdict is yes_no."
        )
    fold_of = {group: i % _FOLDS for i, group in enumerate(groups)}
    folds, y = [fold_of[draft.group] for draft in drafts], np.concatenate([draft.y for draft in drafts])
    held_out = {penalty: _held_out(drafts, folds, penalty) for penalty in _PENALTIES}

    def error(penalty: float) -> float:
        guessed = [p[: len(draft.y)] for draft, p in zip(drafts, held_out[penalty], strict=True)]
        return float(np.square(np.concatenate(guessed) - y).mean())

    penalty = min(_PENALTIES, key=error)
    bias, weights = _fitted(drafts, penalty)
    scores, passed = np.array([p.prod() for p in held_out[penalty]]), np.array([d.passed for d in drafts])
    kinds = [np.array([draft.sourced is kind for draft in drafts]) for kind in (True, False)]
    bars = [_bar(scores[kind], passed[kind], miss) for kind in kinds]
    skipped = sum((scores[kind] >= bar).sum() for kind, bar in zip(kinds, bars, strict=True) if bar)
    return TinyPrm(
        version=2,
        embedder=embedder,
        steps=len(y),
        explained=round(1 - error(penalty) / float(y.var()), 3) if y.var() > 1e-9 else 0.0,
        skips=round(float(skipped) / len(drafts), 3),
        clears_sourced=bars[0],
        clears_unsourced=bars[1],
        bias=round(bias, 5),
        weights=tuple(weights.round(5).tolist()),
    )


def _judged(question: str, event: dict[str, Any], embedder: str | None) -> Judged:
    """What there is to learn from an event of a logged trace in which the judge scored a draft."""
    scored = [Step(**step) for step in event["steps"] if step["by"] == "judge" and step["start"] is not None]
    # The steps after the judge stopped still count, or the last step would always seem the wrong one.
    rest = event["draft"][scored[-1].end :] if scored[-1].failing else ""
    unscored = [Step(rest[a:b], 0.0, "") for a, b in steps(rest, MOST_IN_ONE_CALL)]
    signals, sourced = event["signals"], scored[0].signals.get("sourced")
    is_faulted = any(step.failing for step in scored) or signals.get("judge", 1) < 0.5
    return Judged(
        question or event["draft"],
        features(embedder, question, [*scored, *unscored]),
        np.array([step.score for step in scored]),
        not is_faulted and signals.get("answers") != 0,
        None if sourced is None else bool(sourced),
    )


def _fitted(drafts: Sequence[Judged], penalty: float) -> tuple[float, Array]:
    x = np.concatenate([draft.x[: len(draft.y)] for draft in drafts])
    return logistic.fit(x, np.concatenate([draft.y for draft in drafts]), penalty)


def _held_out(drafts: Sequence[Judged], folds: Sequence[int], penalty: float) -> list[Array]:
    """For each draft, its steps' scores from a model that was fitted on the other folds."""
    from scipy.special import expit

    rows = list(zip(drafts, folds, strict=True))
    models = [_fitted([d for d, own in rows if own != fold], penalty) for fold in range(_FOLDS)]
    return [expit(draft.x @ models[fold][1] + models[fold][0]) for draft, fold in rows]


def _bar(scores: Array, passed: Array, miss: float) -> float | None:
    """The lowest score from which the judge failed at most `miss` of the drafts, or None if there is none.

    One more failure is assumed, so that a few lucky drafts set no bar.
    """
    order = np.argsort(-scores, kind="stable")
    ranked, failed = scores[order], np.cumsum(~passed[order].astype(bool))
    is_last_of_its_score = np.diff(ranked, append=-1.0) < 0
    holds = (failed + 1 <= miss * (np.arange(len(ranked)) + 2)) & is_last_of_its_score & (ranked >= 0.5)
    return float(ranked[holds][-1]) if holds.any() else None
