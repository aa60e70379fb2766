"""Sentence embeddings of unit length."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstack.runtime.hub import folder, loading, placement
from mstack.runtime.speedups import quickened
from mstack.runtime.threads import checkpoint

Vectors = NDArray[np.float32]

_BATCH = 16
_KEPT = 20_000
_known: dict[tuple[str, str], Vectors] = {}


@functools.cache
def _model(name: str) -> Any:
    with loading(name):
        from sentence_transformers import SentenceTransformer

        device, dtype = placement()
        return quickened(SentenceTransformer(folder(name), device=device, model_kwargs={"dtype": dtype}))


def embed(name: str, texts: Sequence[str]) -> Vectors:
    batches = []
    for start in range(0, len(texts), _BATCH):
        checkpoint()
        batch = list(texts[start : start + _BATCH])
        batches.append(_model(name).encode(batch, show_progress_bar=False))
    vectors = np.concatenate(batches, dtype=np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)  # in bfloat16 the lengths would be rough
    return vectors


def embed_each(name: str, texts: Sequence[str]) -> Vectors:
    """For sentences and questions, which come up again and again. Only the model thread may call it."""
    if len(_known) > _KEPT:
        _known.clear()
    new = sorted({text for text in texts if (name, text) not in _known}, key=lambda text: (len(text), text))
    if new:
        _known.update(zip([(name, text) for text in new], embed(name, new), strict=True))
    return np.stack([_known[name, text] for text in texts])
