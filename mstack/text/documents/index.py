"""The document index: it turns sources into corpora, and does each piece of that work once.

`building.py` does the work, away from the model thread, and `stored.py` keeps it between runs.
"""

from __future__ import annotations

import asyncio
import functools
import os
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, wait
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from weakref import WeakValueDictionary

from mstack.errors import InputError
from mstack.runtime.clock import off_the_clock
from mstack.runtime.short import in_thread_if_long
from mstack.text.documents.building import Build
from mstack.text.documents.corpus import Corpus
from mstack.text.documents.files import File, read_files
from mstack.text.documents.folders import Stamp, named, stamp_of
from mstack.text.documents.given import place_of
from mstack.text.documents.sources import Document, size_of
from mstack.text.documents.statements import statements
from mstack.text.documents.stored import Damaged, opened

Sources = Mapping[str, str | Path]

SHORT_WAIT = 32  # new passages, whose embedding any request waits for
RETRY_S = 60.0  # after which a file that could not be opened is tried again
_KEPT = 16  # corpora in each pool
_MOST_PASSAGES = 100_000  # in each pool, unless the latest corpus alone has more
_PROBE_S = 1.0


@dataclass
class _Kept:
    """A recent corpus, finished or not."""

    build: Build
    origin: object  # the folders and files that were named, and the embedder
    is_an_update: bool  # whether an earlier state of those has been finished
    began: float = field(default_factory=time.monotonic)

    @property
    def passages(self) -> int:
        return len(corpus.passages) if (corpus := _result(self.build.read)) else 0

    @property
    def is_spent(self) -> bool:
        """Whether it failed, or skipped a file, for a cause that may have passed."""
        done = self.build.done
        if not done.done():
            return False
        if done.exception() and type(done.exception()) is not InputError:
            return True
        if time.monotonic() - self.began < RETRY_S:
            return False
        self.began = time.monotonic()
        return bool(done.exception()) or any(file.may_heal for file in self.build.files)


class Index:
    """Makes corpora from sources, with a cache of files in `folder` and of recent corpora in memory.

    Any number of threads may use it. Strings are never written to the folder.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Apart, so that a run of requests with strings does not push a folder out.
        self._recent: dict[str, dict[object, _Kept]] = {"files": {}, "strings": {}, "probes": {}}
        self._reset()

    def _reset(self) -> None:
        """Drop what threads are working on, as a forked child has none of them."""
        self._lock, self._process = threading.Lock(), os.getpid()
        self._files = WeakValueDictionary[object, File]()  # those of the recent corpora
        self._strings = WeakValueDictionary[object, Document]()
        for pool, recent in self._recent.items():
            self._recent[pool] = {key: kept for key, kept in recent.items() if kept.build.done.done()}

    async def ready(self, sources: Sources, embedder: str | None, k: int, may_hurry: bool = False) -> Corpus:
        """The sources as they are now, ready for searches of `k` passages.

        With `may_hurry`, a large change to sources that were ready before is waited for only until it is
        read. The corpus then holds all the text, and says which documents are `postponed`.
        """
        kept = await in_thread_if_long(size_of(sources), self._start, sources, embedder, k)
        build = kept.build
        with off_the_clock() if build.files else nullcontext():
            if may_hurry and kept.is_an_update:
                early = await _awaited(build.read)
                if build.to_embed > SHORT_WAIT and not build.done.done():
                    return early
            return await _awaited(build.done)

    def corpus(self, sources: Sources, embedder: str | None, k: int) -> Corpus:
        """As `ready`, but it blocks. With an embedder, the model thread must not call it."""
        return self._start(sources, embedder, k).build.done.result()

    def problem(self, sources: Sources) -> str | None:
        """Why the sources cannot be used, or None. It reads what is new, but waits a second at most."""
        read = self._start(sources, None, sys.maxsize, "probes").build.read
        wait([read], _PROBE_S)
        return str(read.exception()) if read.done() and read.exception() else None

    def survey(self, paths: Mapping[str, Path]) -> list[File]:
        """Each file with what was read from it, or its problem. Those that failed before are tried again."""
        files = [File(name, path, stamp_of(path)) for name, path in paths.items()]
        try:
            with opened(self._folder, retries=True) as stored:
                read_files(files, stored)
        except Damaged:
            with opened(self._folder, retries=True) as stored:
                read_files(files, stored)
        return files

    def _start(self, sources: Sources, embedder: str | None, k: int, pool: str = "") -> _Kept:
        """The build of the sources as they are now: a recent one, or else a new one."""
        stamps = {name: stamp_of(source) for name, source in sources.items() if isinstance(source, Path)}
        values = sources.values()
        details = chain(map(type, values), map(place_of, values), *stamps.values())
        key = (embedder, k, len(sources), *sources, *map(str, values), *details)
        if self._process != os.getpid():
            self._reset()
        with self._lock:
            recent = self._recent[pool or ("files" if stamps else "strings")]
            kept = recent.pop(key, None)
            if not kept or kept.is_spent:
                origin = embedder, {named(source) for source in values if isinstance(source, Path)}
                alike = (one for one in (kept, *recent.values()) if one and one.origin == origin)
                is_an_update = any(one.is_an_update or _result(one.build.done) for one in alike)
                parts = [
                    self._file(name, source, stamps[name])
                    if isinstance(source, Path)
                    else functools.partial(self._string, name, source)
                    for name, source in sources.items()
                ]
                kept = _Kept(Build(self._folder, parts, embedder, k), origin, is_an_update)
            recent[key] = kept  # last, as the latest
            while len(recent) > 1 and (
                len(recent) > _KEPT or sum(one.passages for one in recent.values()) > _MOST_PASSAGES
            ):
                del recent[next(iter(recent))]
        return kept

    def _file(self, name: str, path: Path, stamp: Stamp) -> File:
        key = (name, str(path), type(path), *stamp)
        return self._files.get(key) or self._files.setdefault(key, File(name, path, stamp))

    def _string(self, name: str, text: str) -> Document:
        """A string's document. A long system prompt is the same at each turn, and so is parsed once."""
        key = (name, text, place := place_of(text))
        return self._strings.get(key) or self._strings.setdefault(
            key, Document(name, str(text), statements(text), place)
        )


def _result(future: Future[Corpus]) -> Corpus | None:
    return future.result() if future.done() and not future.exception() else None


async def _awaited(future: Future[Corpus]) -> Corpus:
    try:
        return _result(future) or await asyncio.wrap_future(future)
    except InputError as error:  # a copy, as each request adds its own usage and traceback
        raise type(error)(str(error)) from None
