"""Sentence embeddings of unit length."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstack.runtime.hub import folder, loading, placement
from mstack.runtime.threads import checkpoint

Vectors = NDArray[np.float32]

_BATCH = 32


@functools.cache
def _model(name: str) -> Any:
    with loading(name):
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(folder(name), device=placement()[0])


def embed(name: str, texts: Sequence[str]) -> Vectors:
    batches = []
    for start in range(0, len(texts), _BATCH):
        checkpoint()
        batch = list(texts[start : start + _BATCH])
        batches.append(_model(name).encode(batch, normalize_embeddings=True, show_progress_bar=False))
    return np.concatenate(batches, dtype=np.float32)


@functools.lru_cache(maxsize=20_000)
def embed_one(name: str, text: str) -> Vectors:
    """For sentences and questions, which come up again and again."""
    return embed(name, [text]).reshape(-1)
