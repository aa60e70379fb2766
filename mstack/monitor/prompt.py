"""Signals that can be measured on a request before any sample is drawn."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from statistics import fmean

from mstack.text.words import terms


def prompt_signals(question: str, messages: Sequence[str], sources: Sequence[str]) -> dict[str, float]:
    """The prompt's length in characters, and the mean share of the question's words that a passage holds."""
    signals, asked = {"prompt_length": float(sum(map(len, (*messages, *sources))))}, set(terms(question))
    if asked and sources:
        signals["retrieval_density"] = fmean(len(asked & _terms(text)) for text in sources) / len(asked)
    return signals


@functools.lru_cache(maxsize=256)  # the same passages come up again and again
def _terms(passage: str) -> frozenset[str]:
    return frozenset(terms(passage))
