"""The document index on disk, so that only new and changed files are read and embedded.

It is a cache: deleting it loses nothing. It holds one JSON file for each document, written whole
and then renamed, so that processes can share it and a stop midway keeps what was done.
"""

from __future__ import annotations

import base64
import hashlib
import json
import logging
import time
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from mstack.errors import InputError, StoreError
from mstack.files import write_whole
from mstack.runtime.clock import setup
from mstack.runtime.hub import identity
from mstack.runtime.threads import checkpoint, compute
from mstack.text.documents.corpus import Corpus, add_vectors
from mstack.text.documents.extract import extract
from mstack.text.documents.folders import Listed, Stamp, stamp
from mstack.text.documents.sources import Document
from mstack.text.documents.statements import Statement, statements

log = logging.getLogger("mstack")

VERSION = 2  # raise it when extraction, statements or passages change: old entries are then read again
_KEPT = 16  # corpora kept in memory
_MOST_PASSAGES = 100_000  # in those together, unless the latest alone has more
_TOGETHER = 16  # files that are embedded, and then stored, at a time


class Index:
    """Makes corpora from sources, with a cache of files in `folder` and of recent corpora in memory."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._recent: dict[object, Corpus] = {}
        self._held = WeakValueDictionary[object, Document]()  # the files of those corpora

    async def ready(self, sources: Mapping[str, str | Path], embedder: str | None, k: int) -> Corpus:
        """As `corpus`, but awaited."""
        return await compute(self.corpus, sources, embedder, k)

    def problem(self, sources: Mapping[str, str | Path], embedder: str | None, k: int) -> str | None:
        """Why these sources cannot be used, or None."""
        return None

    def corpus(self, sources: Mapping[str, str | Path], embedder: str | None, k: int) -> Corpus:
        """The sources, ready for searches of `k` passages. Strings are never written to the index."""
        stamps = {name: stamp_of(source) for name, source in sources.items() if isinstance(source, Path)}
        key = (embedder, k, len(sources), *sources, *sources.values(), *chain.from_iterable(stamps.values()))
        corpus = self._recent.pop(key, None) or self._build(sources, stamps, embedder, k)
        self._recent[key] = corpus  # last, as the latest
        while len(self._recent) > 1 and (
            len(self._recent) > _KEPT or sum(len(c.passages) for c in self._recent.values()) > _MOST_PASSAGES
        ):
            del self._recent[next(iter(self._recent))]
        return corpus

    def _build(
        self, sources: Mapping[str, str | Path], stamps: dict[str, Stamp], embedder: str | None, k: int
    ) -> Corpus:
        files = {name: source for name, source in sources.items() if isinstance(source, Path)}
        documents = {
            name: Document(name, s, statements(s)) for name, s in sources.items() if isinstance(s, str)
        }
        if not files:
            return Corpus([document for document in documents.values() if document.statements], embedder)
        with setup():
            report = _Progress("Reading", len(files))
            for name, path in files.items():
                documents[name] = self._document(name, path, stamps[name])
                report.step()
            corpus = Corpus([documents[name] for name in sources if documents[name].statements], embedder)
            if not corpus.documents:
                raise InputError(f"{next(iter(files.values()))} holds no text.")
            if len(corpus.passages) > k and embedder:
                key = identity(embedder)
                lacking = [d for d in corpus.documents if d.id in files and key not in d.vectors]
                report = _Progress("Indexing", len(lacking))
                lacking.sort(key=lambda document: len(document.text))  # so that little is padding
                for start in range(0, len(lacking), _TOGETHER):
                    add_vectors(group := lacking[start : start + _TOGETHER], embedder)
                    for document in group:
                        self._store(document, files[document.id], stamps[document.id])
                        report.step()
            # Strings are new each time, so their work is on the clock.
            if len(corpus.passages) > k and len(files) == len(sources):
                corpus.prepare()
        return corpus

    def _document(self, name: str, path: Path, stamp: Stamp) -> Document:
        key = (name, path, *stamp)
        document = self._held.get(key) or self._stored(name, path, stamp) or self._read(name, path, stamp)
        self._held[key] = document
        return document

    def _entry(self, path: Path) -> Path:
        return self._folder / f"{hashlib.sha256(bytes(path.absolute())).hexdigest()}.json"

    def _read(self, name: str, path: Path, stamp: Stamp) -> Document:
        text = extract(path)
        document = Document(name, text, statements(text, is_csv=path.suffix.lower() in (".csv", ".tsv")))
        self._store(document, path, stamp)
        return document

    def _stored(self, name: str, path: Path, stamp: Stamp) -> Document | None:
        try:
            entry = json.loads(self._entry(path).read_bytes())
            if entry["version"] != VERSION or entry["stamp"] != stamp:
                return None
            document = Document(name, entry["text"], [Statement(*row) for row in entry["statements"]])
            rows = sum(1 for _ in document.passages())
            for embedder, packed in entry["vectors"].items():
                document.vectors[embedder] = np.frombuffer(base64.b64decode(packed), "<f4").reshape(rows, -1)
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return document

    def _store(self, document: Document, path: Path, stamp: Stamp) -> None:
        vectors = {
            name: base64.b64encode(v.astype("<f4").tobytes()).decode() for name, v in document.vectors.items()
        }
        entry = {
            "version": VERSION,
            "stamp": stamp,
            "text": document.text,
            "statements": document.statements,
            "vectors": vectors,
        }
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_whole(self._entry(path), json.dumps(entry).encode())
        except OSError as error:
            raise StoreError(
                f"Cannot write the document index in {self._folder}: {error.strerror}."
            ) from None


def stamp_of(path: Path) -> Stamp:
    """A file's stamp, from its folder's listing if it has one. Raises InputError if it cannot be read."""
    if isinstance(path, Listed) and path.stamp:
        return path.stamp
    try:
        return stamp(path.stat())
    except FileNotFoundError:
        raise InputError(f"The document {path} does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


class _Progress:
    """Logs progress every few seconds, so that a small folder stays silent."""

    def __init__(self, doing: str, total: int) -> None:
        self._doing, self._total, self._done, self._told = doing, total, 0, time.monotonic()

    def step(self) -> None:
        checkpoint()
        self._done += 1
        if time.monotonic() - self._told > 5:
            log.info("%s documents: %d of %d", self._doing, self._done, self._total)
            self._told = time.monotonic()
