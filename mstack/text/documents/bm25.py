"""Scoring passages by their words, with Lucene's form of BM25.

Each document's counts are made once and kept, and a corpus only joins them. bm25s gives the same scores, but
it has to go through every passage again when one file changes, and at each start.
"""

from __future__ import annotations

import functools
import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from mstack.text.words import terms

_K1, _B = 1.5, 0.75
_ROW = np.dtype([("term", "<u8"), ("passage", "<u4"), ("count", "<u4")])


def count_terms(passages: Iterable[str]) -> bytes:
    """How often each term occurs in each passage of a document, packed."""
    rows = [
        (_hash(term), number, count)
        for number, text in enumerate(passages)
        for term, count in Counter(terms(text) or ["_"]).items()
    ]
    return np.array(rows, _ROW).tobytes()


@functools.lru_cache(maxsize=100_000)
def _hash(term: str) -> int:
    return int.from_bytes(hashlib.blake2b(term.encode(errors="replace"), digest_size=8).digest())


class BM25:
    """Scores the passages of some documents, given what `count_terms` made of each and their sizes."""

    def __init__(self, counts: Sequence[bytes], passages: Sequence[int]) -> None:
        rows = np.frombuffer(b"".join(counts), _ROW)
        firsts = np.cumsum([0, *passages[:-1]], dtype=np.uint32)
        self._terms, self._counts = rows["term"].copy(), rows["count"].astype(np.float32)
        self._passages = rows["passage"] + np.repeat(firsts, [len(one) // _ROW.itemsize for one in counts])
        lengths = np.bincount(self._passages, self._counts)
        self._damping = _K1 * ((1 - _B) + _B * lengths / lengths.mean())

    def scores(self, query: str) -> NDArray[np.float32]:
        """Each passage's score, which is 0 if it shares no term with the query."""
        found, weigh = np.zeros(len(self._damping), np.float32), functools.cache(self._weights)
        for term in terms(query):
            passages, weights = weigh(term)
            found[passages] += weights
        return found

    def _weights(self, term: str) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
        """The passages that hold a term, and what it adds to the score of each."""
        rows = np.flatnonzero(self._terms == np.uint64(_hash(term)))
        passages, counts = self._passages[rows], self._counts[rows]
        rarity = np.float32(math.log(1 + (len(self._damping) - len(rows) + 0.5) / (len(rows) + 0.5)))
        return passages, (rarity * (counts / (self._damping[passages] + counts))).astype(np.float32)
