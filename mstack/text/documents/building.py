"""Making one corpus: reading its files and embedding their passages, on a thread of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path

from mstack.runtime.threads import in_own_thread
from mstack.text.documents.corpus import Corpus
from mstack.text.documents.files import File, read_files, require_readable, to_report
from mstack.text.documents.folders import warn
from mstack.text.documents.sources import Document
from mstack.text.documents.stored import Damaged, opened
from mstack.text.documents.vectors import Embedding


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
            warn([line for file in self.files if not file.is_reported for line in to_report(file)])
            has_strings = len(self.files) < len(self._sources)
            require_readable(self.files, has_strings)
            corpus = self._corpus()
            if self._embedder and len(corpus.passages) > self._k:
                embedding = Embedding(self.files, self._embedder, stored)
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
