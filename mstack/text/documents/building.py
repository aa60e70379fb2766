"""Making one corpus: reading its files and embedding their passages, on a thread of its own."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mstack.errors import InputError
from mstack.runtime.hub import identity
from mstack.runtime.imports import collector_paused
from mstack.runtime.threads import in_own_thread, on_model_thread
from mstack.text.documents.corpus import Corpus
from mstack.text.documents.extract import fingerprint
from mstack.text.documents.folders import Listed, Stamp, file_hash, has_changed, warn
from mstack.text.documents.reading import CRASHED, EMPTY, ChildReader, Entry, entry_of
from mstack.text.documents.sources import Document
from mstack.text.documents.stored import Damaged, Stored, opened
from mstack.text.embeddings import Vectors, embed_step

log = logging.getLogger("mstack")

APART = 100_000  # bytes to read, from which they are worth a child process
PROGRESS_S = 5.0


@dataclass(eq=False)
class File:
    """One version of a file, and what was read from it. Corpora share it, so that it is worked on once."""

    name: str
    path: Path
    stamp: Stamp
    document: Document | None = None
    problem: str = ""  # why it has no document
    unread: Sequence[str] = ()
    key: str = ""  # of its content, if that is stored
    earlier: str = ""  # the key of its content before the latest edit
    is_reported: bool = False
    reading: threading.Lock = field(default_factory=threading.Lock)
    embedding: threading.Lock = field(default_factory=threading.Lock)

    @property
    def may_heal(self) -> bool:
        """Whether its problem lies with the system and not with its content, and so is worth another try."""
        return bool(self.problem) and not self.key and self.problem != CRASHED

    @property
    def is_read(self) -> bool:
        return bool(self.document or (self.problem and not self.may_heal))

    @property
    def warnings(self) -> list[str]:
        skipped = [f"Skipped: {self.path} {self.problem}"] if self.problem else []
        return [*skipped, *(f"Not read in {self.path}: {part}" for part in self.unread)]

    def recall(self, key: str, entry: Entry | None) -> bool:
        """Take what the index has under the file's path, and return whether that was its current entry."""
        if not entry:
            self.earlier = self.earlier or key
            return False
        if not self.reading.acquire(blocking=False):
            return False
        try:
            if not self.is_read:
                self.key = key
                self.take(entry)
        finally:
            self.reading.release()
        return True

    def take(self, entry: Entry, is_a_pipe: bool = False) -> None:
        self.problem, self.unread = entry.problem, entry.unread.splitlines()
        self.document = (
            None if entry.problem else entry.document(self.name, None if is_a_pipe else self.stamp)
        )


class Build:
    """The work towards one corpus. It starts at once, and goes on even if nobody waits for it.

    Attributes:
        read: A corpus that holds every document, though some may lack vectors.
        done: The finished corpus.
        to_embed: How many passages lay between the two.
    """

    def __init__(
        self, folder: Path, sources: Sequence[File | Callable[[], Document]], embedder: str | None, k: int
    ) -> None:
        """A source is a file, or a function that makes a string's document."""
        self._folder, self._sources, self._embedder, self._k = folder, sources, embedder, k
        self.files = [source for source in sources if isinstance(source, File)]
        self.read, self.to_embed = Future[Corpus](), 0
        self.read.set_running_or_notify_cancel()  # so that no waiter can cancel it for the others
        self.done = in_own_thread(self._run)

    def _run(self) -> Corpus:
        try:
            try:
                return self._with_files() if self.files else self._publish(self._corpus())
            except Damaged:
                return self._with_files()
        except BaseException as error:
            if not self.read.done():
                self.read.set_exception(error)
            raise

    def _with_files(self) -> Corpus:
        with opened(self._folder) as stored:
            paths = read_files(self.files, stored)
            warn([line for file in self.files if not file.is_reported for line in _to_report(file)])
            has_strings = len(self.files) < len(self._sources)
            require_readable(self.files, has_strings)
            corpus = self._corpus()
            if self._embedder and len(corpus.passages) > self._k:
                embedding = _Embedding(self.files, self._embedder, stored)
                self.to_embed = embedding.total
                self._publish(corpus.refreshed(postponed=embedding.documents))
                embedding.run()
                corpus = corpus.refreshed()
            if stored.has_changed or not has_strings:  # with strings, each request may have its own build
                stored.prune(paths)
        return self._publish(corpus)

    def _corpus(self) -> Corpus:
        found = (source.document if isinstance(source, File) else source() for source in self._sources)
        corpus = Corpus([document for document in found if document and document.stops], self._embedder)
        if len(corpus.passages) > self._k:
            corpus.prepare()
        return corpus

    def _publish(self, corpus: Corpus) -> Corpus:
        if not self.read.done():
            self.read.set_result(corpus)
        return corpus


def read_files(files: Sequence[File], stored: Stored) -> set[bytes]:
    """Give each file its document or its problem, from the index if it is there. Return the full paths."""
    here, version, paths, new = os.getcwd(), fingerprint(), set[bytes](), []
    with stored.at_once(), collector_paused():
        for file in files:
            path, stamp = os.fsencode(os.path.join(here, str(file.path))), f"{file.stamp} {version}"
            paths.update([path] if file.stamp else ())
            if not (file.is_read or file.recall(*stored.last_seen(path, stamp))):
                new.append((file, path, stamp))
    is_much = sum(file.stamp[0] for file, _, _ in new if file.stamp) >= APART
    progress = _Progress("Reading documents", len(new))
    with closing(ChildReader()) as child:
        for file, path, stamp in new:
            with file.reading:
                if not file.is_read:  # another build may have done it
                    _read(file, path, stamp, version, stored, child.entry_of if is_much else entry_of)
            progress.advance(1)
    stored.save()
    return paths


def _read(
    file: File, path: bytes, stamp: str, version: str, stored: Stored, reader: Callable[[Path], Entry]
) -> None:
    """Read one file, unless the index has its content under another name or stamp."""
    if isinstance(file.path, Listed) and not os.path.isfile(path):  # reading a pipe might never end
        return file.take(Entry("is no ordinary file." if file.stamp else "is gone, or is a broken link."))
    digest = file_hash(file.path) if os.path.isfile(path) else ""
    if not digest:  # a pipe that was named, or a file that cannot be opened, whose reader will say why
        return file.take(entry_of(file.path), is_a_pipe=True)
    key = f"{digest}{file.path.suffix.lower()} {version}".encode(errors="replace").decode()
    known = stored.entry(key)
    entry = known or reader(file.path)
    if entry.problem != CRASHED and not has_changed(file.path, file.stamp):  # else the hash may be another's
        file.key = key
        stored.add_file(path, stamp, key, None if known else entry)
    file.take(entry)


def _to_report(file: File) -> list[str]:
    """A file's warnings, the first time. One that was named and cannot be read is an error instead."""
    file.is_reported = True
    return [] if _is_an_error(file) else file.warnings


def _is_an_error(file: File) -> bool:
    return file.problem not in ("", EMPTY) and not isinstance(file.path, Listed)


def require_readable(files: Sequence[File], has_strings: bool = False) -> None:
    """Raise InputError if a file that was named cannot be read, or there is nothing to answer from."""
    if named := next(filter(_is_an_error, files), None):
        raise InputError(f"{named.path} {named.problem}")
    if not (has_strings or any(file.document for file in files)):
        others = f" mstack docs says why all {len(files):,} are skipped." * (len(files) > 1)
        lead = "There is no readable document. " * isinstance(files[0].path, Listed)
        raise InputError(f"{lead}{files[0].path} {files[0].problem}{others}")


class _Embedding:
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
            known = self._before_the_edit(file)
            self._work.append((file, document, known))
            self.total += len(_new(document, known) if known else document.stops)
        self.documents = {document for _, document, _ in self._work}

    def _before_the_edit(self, file: File) -> dict[str, Vectors]:
        """The vector of each passage that the file had before, by the passage's text."""
        if not (entry := self._stored.entry(file.earlier)) or entry.problem:
            return {}
        texts = [passage.text() for passage in entry.document("").passages()]
        vectors = self._stored.vectors(file.earlier, self._model, len(texts))
        return {} if vectors is None else dict(zip(texts, vectors, strict=True))

    def run(self) -> None:
        progress = _Progress("Indexing passages", self.total)
        for file, document, known in self._work:
            with file.embedding:
                if self._embedder not in document.vectors:  # another build may have done it
                    self._embed(file, document, known, progress)
        self._stored.save()

    def _embed(
        self, file: File, document: Document, known: Mapping[str, Vectors], progress: _Progress
    ) -> None:
        """Embed a file in short steps, so that each request on the model thread waits for one at most."""
        found, new = dict(known), _new(document, known)
        while new:
            if document.stamp and has_changed(file.path, document.stamp):  # as while it is being copied in
                return
            step = on_model_thread(embed_step, self._embedder, new)
            found.update(zip(new, step, strict=False))
            del new[: len(step)]
            progress.advance(len(step))
        document.vectors[self._embedder] = np.stack([found[one.text()] for one in document.passages()])
        if file.key:
            self._stored.add_vectors(file.key, self._model, document.vectors[self._embedder])


def _new(document: Document, known: Mapping[str, Vectors]) -> list[str]:
    """The distinct texts of a document's passages that have no vector yet."""
    return [text for text in dict.fromkeys(one.text() for one in document.passages()) if text not in known]


class _Progress:
    """Logs progress every few seconds, and then the end, so that short work stays silent."""

    def __init__(self, doing: str, total: int) -> None:
        self._doing, self._total, self._done = doing, total, 0
        self._began = self._told = time.monotonic()

    def advance(self, steps: int) -> None:
        self._done, now = self._done + steps, time.monotonic()
        if now - self._told > PROGRESS_S or (self._done == self._total and self._told > self._began):
            log.info("%s: %s of %s", self._doing, f"{self._done:,}", f"{self._total:,}")
            self._told = now
