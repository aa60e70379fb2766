"""Signals from the probabilities of an answer's tokens."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean

from mstack.episode import Token


def token_signals(tokens: Sequence[Token]) -> dict[str, float]:
    """The geometric mean of the tokens' probabilities, and their mean entropy in nats."""
    if not tokens:
        return {}
    signals = {"token_probability": math.exp(fmean(token.logprob for token in tokens))}
    if all(token.top for token in tokens):
        signals["token_entropy"] = fmean(map(_entropy, tokens))
    return signals


def _entropy(token: Token) -> float:
    """-sum(p log p) over the listed tokens, with all others as one outcome: a lower bound."""
    listed = [math.exp(logprob) for _, logprob in token.top]
    return sum(-p * math.log(p) for p in [*listed, 1 - sum(listed)] if p > 0)
