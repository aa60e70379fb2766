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
_ROW = np.dtype([("term", "<u8"), ("passage", "<u4"), ("count", "<u2"), ("length", "<u2")])
_MOST_TERMS = 2**16 - 1  # of a passage, which is far more than one can have


def count_terms(passages: Iterable[str]) -> bytes:
    """How often each term occurs in each passage of a document, packed."""
    rows = []
    for number, text in enumerate(passages):
        own = terms(text)[:_MOST_TERMS] or ["_"]
        rows += [(_hash(term), number, count, len(own)) for term, count in Counter(own).items()]
    return np.array(rows, _ROW).tobytes()


@functools.lru_cache(maxsize=100_000)
def _hash(term: str) -> int:
    return int.from_bytes(hashlib.blake2b(term.encode(errors="replace"), digest_size=8).digest())


class BM25:
    """Scores the passages of some documents, given what `count_terms` made of each and their sizes."""

    def __init__(self, counts: Sequence[bytes], passages: Sequence[int]) -> None:
        self._rows = np.frombuffer(b"".join(counts), _ROW)
        self._sieve = self._rows["term"].astype(np.uint16)  # scanning these is quicker than sorting all
        self._row_ends = np.cumsum(list(map(len, counts))) // _ROW.itemsize
        self._firsts, self._size = np.cumsum([0, *passages]), sum(passages)
        self._mean_length = int(self._rows["count"].sum(dtype=np.int64)) / self._size

    def scores(self, query: str) -> NDArray[np.float32]:
        """Each passage's score, which is 0 if it shares no term with the query."""
        found, weigh = np.zeros(self._size, np.float32), functools.cache(self._weights)
        for term in terms(query):
            passages, weights = weigh(_hash(term))
            found[passages] += weights
        return found

    def _weights(self, term: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """The passages that hold a term, and what it adds to the score of each."""
        at = np.flatnonzero(self._sieve == term % 2**16)
        at = at[self._rows["term"][at] == np.uint64(term)]
        rows, firsts = self._rows[at], self._firsts[np.searchsorted(self._row_ends, at, side="right")]
        rarity = np.float32(math.log(1 + (self._size - len(rows) + 0.5) / (len(rows) + 0.5)))
        damping = _K1 * ((1 - _B) + _B * rows["length"] / self._mean_length)
        weights = rarity * (rows["count"] / (damping + rows["count"]))
        return firsts + rows["passage"], weights.astype(np.float32)
