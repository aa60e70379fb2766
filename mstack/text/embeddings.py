"""Sentence embeddings of unit length."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstack.runtime.batching import remembered, together
from mstack.runtime.hub import batch_size, folder, loading, placement
from mstack.runtime.speedups import quickened
from mstack.runtime.turns import paced

Vectors = NDArray[np.float32]

_BATCH = 16  # texts
_LONGEST = 1000  # characters; the model reads about that much of a text
_cache: dict[tuple[str, str], Vectors] = {}


@functools.cache
def _model(name: str) -> Any:
    with loading(name):
        from sentence_transformers import SentenceTransformer

        device, dtype = placement(name)
        model = SentenceTransformer(folder(name), device=device, model_kwargs={"dtype": dtype})
        if model.transformers_model is not None:
            quickened(model.transformers_model)
        return model


def embed(name: str, texts: Sequence[str], alone: bool = False) -> Vectors:
    """A vector of unit length for each text, from the embedder `name`.

    With `alone`, a processor takes one text at a time, so that no vector's last digits depend on other texts.
    """
    model, batches = _model(name), []
    size = batch_size(model, 1 if alone else _BATCH)
    for start in paced(range(0, len(texts), size), are_alike=True):
        batch = list(texts[start : start + size])
        batches.append(model.encode(batch, batch_size=size, show_progress_bar=False))
    vectors = np.concatenate(batches, dtype=np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)  # in bfloat16 the lengths would be rough
    return vectors


def embed_in_turn(name: str, texts: list[str], alone: bool) -> Vectors:
    """As `embed`, for a request's own sources. Its time is foretold, so that overload can be seen."""
    return np.stack(together(_each_alone if alone else _as_given, name, texts, _size))


def _as_given(name: str, texts: list[str]) -> list[Vectors]:
    return list(embed(name, texts))


def _each_alone(name: str, texts: list[str]) -> list[Vectors]:
    return list(embed(name, texts, alone=True))


def _size(text: str) -> int:
    return min(len(text), _LONGEST)


def embed_step(name: str, texts: Sequence[str]) -> Vectors:
    """The vectors of as many of the first texts as `embed` with `alone` takes in one pass of the model."""
    return embed(name, texts[: batch_size(_model(name), 1)], alone=True)


def embed_each(name: str, texts: Sequence[str]) -> Vectors:
    """As `embed`, but cached and batched, for sentences and questions that come up again and again.

    Only the model thread may call it.
    """
    return np.stack(remembered(_cache, _shortest_first, name, texts, _size))


def _shortest_first(name: str, texts: list[str]) -> list[Vectors]:
    ordered = sorted(set(texts), key=lambda text: (len(text), text))
    found = dict(zip(ordered, embed(name, ordered), strict=True))
    return [found[text] for text in texts]
