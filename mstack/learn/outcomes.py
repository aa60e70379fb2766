"""How well confidence has matched outcomes. A confidence is from 0 to 1, and an outcome is 0 or 1."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from mstack.control.states import Array
from mstack.learn.match import matches
from mstack.store.history import Outcome


@dataclass(frozen=True)
class Decile:
    low: float
    high: float
    n: int
    confidence: float | None
    accuracy: float | None


def verdict(outcome: Outcome) -> bool | None:
    """A person's, or else whether the answer matches their reference."""
    if outcome.correct is not None or not outcome.answer:
        return outcome.correct
    return _matches(outcome.question, outcome.answer, tuple(outcome.reference or ()))


_matches = functools.lru_cache(maxsize=2000)(matches)


def decile_of(confidence: Array) -> Array:
    """From 0 to 9. A confidence of 1 is in the top one."""
    return np.asarray(np.minimum(confidence * 10, 9), int)


def deciles(confidence: Array, right: Array) -> list[Decile]:
    def one(i: int, rows: Array) -> Decile:
        means = (float(confidence[rows].mean()), float(right[rows].mean())) if rows.any() else (None, None)
        return Decile(i / 10, (i + 1) / 10, int(rows.sum()), *means)

    return [one(i, decile_of(confidence) == i) for i in range(10)]


def brier(confidence: Array, right: Array) -> float | None:
    return float(((confidence - right) ** 2).mean()) if len(right) else None


def murphy(confidence: Array, right: Array) -> tuple[float, float, float]:
    """Reliability, resolution and uncertainty, over the deciles.

    Brier = reliability - resolution + uncertainty, exactly so if confidence does not vary within a decile.
    """
    bins, base = decile_of(confidence), right.mean()
    claimed, accuracy = (np.bincount(bins, x)[bins] / np.bincount(bins)[bins] for x in (confidence, right))
    return (
        float(((claimed - accuracy) ** 2).mean()),
        float(((accuracy - base) ** 2).mean()),
        float(base * (1 - base)),
    )
