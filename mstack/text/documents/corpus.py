"""Retrieval over passages: BM25 and sentence embeddings, joined by reciprocal rank."""

from __future__ import annotations

import bisect
import copy
import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstack.text.code import blocks
from mstack.text.documents.bm25 import BM25
from mstack.text.documents.sources import Document, Passage
from mstack.text.embeddings import Vectors, embed_each, embed_in_turn

_RANK_OFFSET = 10  # small, so that being first in one ranking beats being middling in both
AT_ONCE = 200  # passages that a request embeds whole if the index has not: about 100,000 characters
_QUERY_ENDS = 50_000  # characters at each end of a query that are searched for
_SHORTLIST = 12  # of any others, a search embeds this many that match best by words, or k if that is more


class _Passages:
    """All the passages of some documents, by number. Each is made when asked for, as few ever are."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents = documents
        self._firsts = [0, *itertools.accumulate(len(document.stops) for document in documents)]

    def __len__(self) -> int:
        return self._firsts[-1]

    def __iter__(self) -> Iterator[Passage]:
        return (passage for document in self._documents for passage in document.passages())

    def __getitem__(self, number: int) -> Passage:
        place = bisect.bisect_right(self._firsts, number) - 1
        document, own = self._documents[place], number - self._firsts[place]
        return Passage(document, document.stops[own - 1] if own else 0, document.stops[own])


class Corpus:
    """The passages of some documents, which can be searched. Its results never change once it is made."""

    def __init__(self, documents: Sequence[Document], embedder: str | None) -> None:
        """With no `embedder`, the search is by words alone."""
        self.documents, self.embedder = documents, embedder
        self.passages = _Passages(documents)
        self.size = sum(len(document.text) for document in documents)  # characters
        self.postponed: Collection[Document] = ()  # files that are still being embedded
        self._indexed: Collection[Document] = ()  # files whose vectors the index has made
        self._bm25: BM25 | None = None
        self._vectors: tuple[NDArray[np.bool_], Vectors] | None = None

    def refreshed(self, postponed: Collection[Document] = ()) -> Corpus:
        """A copy that uses the vectors which its files now have, except for the `postponed` ones."""
        corpus = copy.copy(self)
        files = (one for one in self.documents if one.extraction and one not in postponed)
        corpus._indexed = {one for one in files if self.embedder in one.vectors}
        corpus.postponed, corpus._vectors = postponed, None
        return corpus

    def without_embedder(self) -> Corpus:
        """A copy that searches by words alone."""
        corpus = copy.copy(self)
        corpus.embedder = None
        return corpus

    def needs_a_model(self, k: int) -> bool:
        """Whether a search for `k` passages runs the embedder. It does not if there are no more than `k`."""
        return bool(self.embedder) and len(self.passages) > k

    def search_each(self, queries: Sequence[str], k: int) -> list[list[Passage]]:
        """The best `k` passages for each of some short queries."""
        self.embed_ahead(queries, k)
        return [self.search(query, k) for query in queries]

    def embed_ahead(self, queries: Sequence[str], k: int) -> None:
        """Embed, in one pass, some short queries that are about to be searched for."""
        if self.embedder and self.needs_a_model(k) and queries:
            embed_each(self.embedder, queries)

    def search(self, query: str, k: int, by_words: bool = False) -> list[Passage]:
        """The best `k` passages, best first. With `by_words`, the embedder is not used."""
        if len(self.passages) <= k:
            return list(self.passages)
        if len(query) > 2 * _QUERY_ENDS:  # a pasted document, with the question before or after it
            query = f"{query[:_QUERY_ENDS]}\n{query[-_QUERY_ENDS:]}"
        words = self.prepare().scores(query)
        fused = _reciprocal_rank(words) * (words > 0)
        if self.embedder and not by_words:
            fused += self._by_meaning(self.embedder, query, words, max(k, _SHORTLIST))
        # Embeddings blur codes and numbers, so the best match by words always gets a place.
        fused[words.argmax()] += words.max() > 0
        return [self.passages[i] for i in np.argsort(-fused, kind="stable")[:k]]

    def prepare(self) -> BM25:
        """The index of words, which is built on first use."""
        if self._bm25 is None:
            documents = self.documents
            self._bm25 = BM25([one.counts for one in documents], [len(one.stops) for one in documents])
        return self._bm25

    def excerpts(self, passages: Sequence[Passage]) -> list[str]:
        """Passages as text for a model: in the documents' order, with neighbours joined."""
        place = {document: i for i, document in enumerate(self.documents)}
        texts: list[str] = []
        ordered = sorted(passages, key=lambda passage: (place[passage.document], passage.first))
        for before, passage in itertools.pairwise([None, *ordered]):
            assert passage is not None
            if before and (before.document, before.stop) == (passage.document, passage.first):
                texts[-1] += "\n" + passage.text(titled=False)
            else:
                texts.append(passage.text())
        return texts

    @functools.cached_property
    def python(self) -> tuple[tuple[str, str], ...]:
        """The id and text of each .py file, and of each bare string or test document that holds Python."""
        return tuple(
            (one.id, one.text)
            for one in self.documents
            if one.id.lower().endswith(".py") or (re.match(r"(?i)\d+$|test", one.id) and blocks(one.text))
        )

    def _by_meaning(self, embedder: str, query: str, words: Vectors, most: int) -> Any:
        """Each passage's reciprocal rank by meaning.

        Of those with no vector, the `most` best by words are embedded now, and the others get 0.
        """
        has_vector, vectors = self._embedded(embedder)
        others = np.flatnonzero(~has_vector & (words > 0))
        shortlist = others[np.argsort(-words[others], kind="stable")[:most]]
        asked = embed_each(embedder, [query])[0]
        similarity = np.full(len(words), -np.inf, np.float32)
        if len(vectors):
            # With `@`, NumPy's threads would go on spinning, and take a core from the models.
            similarity[has_vector] = np.vecdot(vectors, asked)
        if len(shortlist):
            similarity[shortlist] = embed_each(embedder, [self.passages[i].text() for i in shortlist]) @ asked
        return _reciprocal_rank(similarity) * np.isfinite(similarity)

    def _embedded(self, embedder: str) -> tuple[NDArray[np.bool_], Vectors]:
        """Whether each passage has a vector, and those vectors. The shortest strings are embedded now."""
        if self._vectors is None:
            whole, room = set(self._indexed), AT_ONCE
            rest = (one for one in self.documents if one not in whole and one not in self.postponed)
            for document in sorted(rest, key=lambda one: len(one.stops)):
                if (room := room - len(document.stops)) >= 0:
                    _add_vectors(document, embedder)
                    whole.add(document)
            sizes = [len(one.stops) for one in self.documents]
            own = [one.vectors[embedder] for one in self.documents if one in whole]
            has_vector = np.repeat([one in whole for one in self.documents], sizes)
            self._vectors = has_vector, np.concatenate(own) if own else np.empty((0, 0), np.float32)
        return self._vectors


def _add_vectors(document: Document, embedder: str) -> None:
    """Embed a document's passages if that is not done. A file's get the vectors that the index would give."""
    if embedder not in document.vectors:
        texts = [passage.text() for passage in document.passages()]
        document.vectors[embedder] = embed_in_turn(embedder, texts, alone=bool(document.extraction))


def _reciprocal_rank(scores: Vectors) -> Any:
    ranks = np.empty(len(scores))
    ranks[np.argsort(-scores, kind="stable")] = np.arange(len(scores))
    return 1 / (_RANK_OFFSET + ranks)
