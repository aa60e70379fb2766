"""Normalised match: does an answer assert a reference? To mention it is not enough."""

from __future__ import annotations

from collections.abc import Sequence

from mstack.learn.figures import conclusion, figures, plain
from mstack.text.words import terms


def matches(question: str, answer: str, references: Sequence[str]) -> bool:
    said = terms(conclusion(answer))
    return any(terms(r) and f" {' '.join(terms(r))} " in f" {' '.join(said)} " for r in references)


def same_figure(question: str, answer: str, references: Sequence[str]) -> bool | None:
    said = figures(conclusion(answer))
    return any(
        ours.equals(theirs) for r in references for theirs in figures(plain(r))[-1:] for ours in said[-1:]
    )
