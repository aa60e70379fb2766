"""Embedding the passages of files, in steps so short that requests pass between them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

import numpy as np

from mstack.hashing import hashed
from mstack.runtime.hub import identity
from mstack.runtime.threads import on_model_thread
from mstack.text.documents.files import File, full_path
from mstack.text.documents.folders import has_changed
from mstack.text.documents.progress import Progress
from mstack.text.documents.sources import Document
from mstack.text.documents.stored import Stored
from mstack.text.embeddings import Vectors, embed_step


class Embedding:
    """Gives files their vectors: from the index, from the version before an edit, or else from the model."""

    def __init__(self, files: Sequence[File], embedder: str, stored: Stored) -> None:
        self._embedder, self._stored = embedder, stored
        lacking = [(f, f.document) for f in files if f.document and embedder not in f.document.vectors]
        self._model = on_model_thread(identity, embedder) if lacking else ""
        self._work: list[tuple[File, Document, dict[str, Vectors]]] = []
        self.total = 0
        with stored.at_once():
            found = [stored.vectors(file.key, self._model, len(document.stops)) for file, document in lacking]
        for (file, document), vectors in zip(lacking, found, strict=True):
            if vectors is not None:
                document.vectors[embedder] = vectors
                continue
            known = stored.before_the_edit(full_path(os.getcwd(), file), self._model)
            self._work.append((file, document, known))
            self.total += len(_texts(document).keys() - known.keys() if known else document.stops)
        self.documents = {document for _, document, _ in self._work}

    def run(self) -> None:
        progress = Progress("Indexing passages", self.total)
        for file, document, known in self._work:
            with file.embedding:
                if self._embedder not in document.vectors:  # another build may have done it
                    self._embed(file, document, known, progress)
        self._stored.save()

    def _embed(
        self, file: File, document: Document, known: Mapping[str, Vectors], progress: Progress
    ) -> None:
        """Embed a file in short steps, so that each request on the model thread waits for one at most."""
        found, texts = dict(known), _texts(document)
        new = [text for hash, text in texts.items() if hash not in known]
        progress.advance(0 if known else len(document.stops) - len(new))  # repeats were counted too
        while new:
            if document.stamp and has_changed(file.path, document.stamp):  # as while it is being copied in
                return
            step = on_model_thread(embed_step, self._embedder, new)
            found.update(zip(map(_hash, new), step, strict=False))
            del new[: len(step)]
            progress.advance(len(step))
        hashes = [_hash(passage.text()) for passage in document.passages()]
        vectors = document.vectors[self._embedder] = np.stack([found[hash] for hash in hashes])
        if file.key:
            self._stored.add_vectors(file.key, self._model, hashes, vectors)


def _texts(document: Document) -> dict[str, str]:
    """The distinct texts of a document's passages, by their hashes."""
    return {_hash(text): text for text in (passage.text() for passage in document.passages())}


def _hash(text: str) -> str:
    return hashed(text)[:16]
