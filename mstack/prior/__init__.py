"""The shipped parameters, which turn signals into probabilities. They carry no guarantee.

scripts/fit_prior.py writes heads.json, and scripts/training/train.py writes word_checker.safetensors.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import resources

# These signals are probabilities themselves, so they add up as log-odds, each up to a ceiling. That of
# `support` is low because a copied sentence is sure to be supported, and may still answer nothing.
_AS_ODDS = {"support": 0.95} | dict.fromkeys(
    ("agreement", "entailment", "doubt", "relevance", "answerable", "token_probability"), 0.999
)


def scaled(name: str, value: float) -> float:
    """A signal on the scale that heads use: clipped log-odds for those in `_AS_ODDS`, else unchanged."""
    if name not in _AS_ODDS:
        return value
    p = min(max(value, 0.001), _AS_ODDS[name])
    return math.log(p / (1 - p))


def sigmoid(z: float) -> float:
    return (1 + math.tanh(z / 2)) / 2


@dataclass(frozen=True)
class Head:
    """A logistic model: logit(p) = bias + the sum of weight * (signal - centre) over the signals present.

    A missing signal adds nothing, which is not the same as a signal of zero.
    """

    bias: float
    signals: Mapping[str, tuple[float, float]]  # weight and centre

    def predict(self, signals: Mapping[str, float]) -> float | None:
        """The probability, or None if none of the head's signals is present."""
        evidence = [
            weight * (scaled(name, signals[name]) - scaled(name, centre))
            for name, (weight, centre) in self.signals.items()
            if name in signals
        ]
        return sigmoid(self.bias + sum(evidence)) if evidence else None


def all_hold(scores: Iterable[float]) -> float:
    """The chance that all claims hold if they failed independently. A head's weight tempers it."""
    return math.prod(scores)


def _read(name: str) -> bytes:
    return resources.files(__name__).joinpath(name).read_bytes()


HEADS = {name: Head(**head) for name, head in json.loads(_read("heads.json"))["heads"].items()}
