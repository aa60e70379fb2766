"""The tiny process reward model (PRM): a linear head that imitates a judge's step scores for no tokens.

It is fitted on frozen features by `mstack distil`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mstack.config.sections import TinyPrm
from mstack.episode import Step
from mstack.errors import ConfigError
from mstack.evaluate import overlap
from mstack.evaluate.verifiers.arithmetic import findings
from mstack.prior import sigmoid
from mstack.text.embeddings import Vectors, embed_each
from mstack.text.quantities import quantities


def features(embedder: str | None, question: str, steps: Sequence[Step]) -> Vectors:
    """A row of features for each step.

    They are its embedding if there is an embedder, its place and sums, and its overlap with the sources.
    """
    vectors = embed_each(embedder, [question, *(step.text for step in steps)]) if embedder else None
    seen, rows = {q.number for q in quantities(question)}, []
    for i, step in enumerate(steps):
        meaning = [] if vectors is None else [*(own := vectors[i + 1]), own @ vectors[0], own @ vectors[i]]
        holds = [not found.mistake for found in findings(step.text)]
        figures = {q.number for q in quantities(step.text)}
        shape = [i / len(steps), i + 1 == len(steps), math.log1p(len(step.text)) / 5]
        working = [bool(holds), not all(holds), bool(figures), len(figures - seen) / max(len(figures), 1)]
        rows.append([*meaning, *shape, *working, *(step.signals.get(name, 0) for name in overlap.NAMES)])
        seen |= figures
    return np.array(rows, dtype=np.float32)


def score(head: TinyPrm, question: str, steps: Sequence[Step]) -> list[Step]:
    """The steps, each with an estimate of the judge's score for it."""
    x = features(head.embedder, question, steps)
    x = x[:, : -len(overlap.NAMES)] if head.version == 1 else x
    if x.shape[1] != len(head.weights):
        raise ConfigError("tiny_prm: its weights do not fit its embedder. Run mstack distil again.")
    scores = map(sigmoid, (x @ np.array(head.weights) + head.bias).tolist())
    return [
        replace(step, score=p, rationale="Estimated from the judge's past scores", by="tiny_prm")
        for step, p in zip(steps, scores, strict=True)
    ]
