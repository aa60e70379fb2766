"""The out-of-distribution probe: how far a question is from the route's known traffic."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mstack.text.embeddings import embed_each

LEAST_KNOWN = 30  # with fewer questions there is no telling what is usual
_NEIGHBOURS = 3


def novelty_signals(question: str, known: Sequence[str], embedder: str) -> dict[str, float]:
    """The mean cosine distance to the nearest known questions, and the share that lie nearer their own.

    The share is about uniform for questions drawn like the known ones, so 1 in 50 of those passes 0.98.
    """
    if len(known) < LEAST_KNOWN or not question.strip():
        return {}
    vectors = embed_each(embedder, [question, *known])
    distances = 1 - vectors @ vectors.T
    np.fill_diagonal(distances, np.inf)
    ours, *theirs = np.partition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS].mean(axis=1).tolist()
    return {"distance": max(ours, 0.0), "novelty": sum(other < ours for other in theirs) / len(vectors)}
