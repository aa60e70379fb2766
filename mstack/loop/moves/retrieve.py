"""Finding the passages for a question. Only a long search, or one by meaning, runs on the model thread."""

from __future__ import annotations

import asyncio
import functools
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mstack.config import Route
from mstack.errors import ConfigError, InputError
from mstack.evaluate.judge.brief import is_read_whole
from mstack.loop.moves import retriever
from mstack.loop.moves.tools import Tools
from mstack.loop.moves.views import distinct
from mstack.loop.overload import computed_or
from mstack.request import Request
from mstack.runtime.clock import is_batch_work, was_crowded_out
from mstack.runtime.short import SHORT
from mstack.text.documents import folders
from mstack.text.documents.corpus import Corpus
from mstack.text.documents.index import Index
from mstack.text.documents.sources import Document, Passage, sources_of

_TRIES = 3  # a file that changes all the time must not hold a request for ever
_MOST_SHOWN = 100  # of a retriever's passages; of more, the route's usual number is chosen


async def with_sources(
    index: Index, request: Request, route: Route, tools: Tools, diversifies: bool, may_hurry: bool
) -> Tools:
    """Return `tools` with the corpus and the passages that best match the request.

    With `diversifies`, a passage that adds no word to a better one is passed over. With `may_hurry`, a
    request that somebody waits for does not wait while a large change to the route's documents is embedded.
    """
    query, is_the_routes = request.question or "".join(request.given[:1]), request.sources is None
    with _blaming_the_config(is_the_routes):
        sources = await asyncio.to_thread(sources_of, route) if request.sources is None else request.sources
    if route.retriever and (is_the_routes or request.retrieved):
        fetched = await retriever.fetch(route.retriever, query, request.retrieved, sources)
        sources, tools = {**sources, **fetched.passages}, replace(tools, from_retriever=fetched)
    chosen = tools.from_retriever.passages if tools.from_retriever else {}
    hurries = may_hurry and not is_batch_work.get() and (is_the_routes or _has_docs_of(route, sources))
    for _ in range(_TRIES):
        began = time.monotonic()
        with _blaming_the_config(is_the_routes):
            corpus = await index.ready(sources, route.embedder, route.passages, hurries)
        has_waited = time.monotonic() - began > folders.DELAY_S
        # Such passages are shown to nobody: the model has the messages, and the judge reads all of them.
        by_words = request.are_in_messages and is_read_whole(corpus, route, not request.given)
        search = functools.partial(_best, corpus, query, route.passages, chosen, diversifies)
        needs_a_model = corpus.needs_a_model(route.passages) and not by_words
        is_light = not needs_a_model and corpus.size + len(query) <= SHORT
        in_full, in_haste = functools.partial(search, by_words), functools.partial(search, by_words=True)
        found = in_full() if is_light else await computed_or(route, in_full, in_haste)
        used = corpus.documents if has_waited else {passage.document for passage in found}
        if not (any(one.stamp for one in used) and await asyncio.to_thread(_any_changed, used, sources)):
            break
    if len(found) < len(corpus.passages):
        tools.meter.notes.append(f"Retrieved {len(found)} of {len(corpus.passages)} passages.")
    if corpus.postponed:
        count = len(corpus.postponed)
        tools.meter.notes.append(f"Documents still being indexed, and so searched by words first: {count}.")
    corpus = corpus.without_embedder() if was_crowded_out() else corpus
    return replace(tools, corpus=corpus, retrieved=found, sources=corpus.excerpts(found))


def documents_problem(index: Index, route: Route) -> str | None:
    """Why no request could use the route's documents, or None. It does not wait for indexing."""
    try:
        return index.problem(sources_of(route)) if route.docs else None
    except InputError as error:
        return str(error)


@contextmanager
def _blaming_the_config(is_the_routes: bool) -> Iterator[None]:
    """Raise ConfigError for a fault in the route's own documents, which is no fault of the request."""
    try:
        yield
    except InputError as error:
        if is_the_routes:
            raise ConfigError(str(error)) from None
        raise


def _has_docs_of(route: Route, sources: Mapping[str, str | Path]) -> bool:
    """Whether a request's sources are the route's files with more beside them, such as a tool's results."""
    first = next(iter(sources.values()), None)
    return isinstance(first, Path) and folders.named(first) in route.docs


def _best(
    corpus: Corpus, query: str, k: int, chosen: Collection[str], diversifies: bool, by_words: bool
) -> list[Passage]:
    """The passages to show: those of the documents that a retriever has `chosen`, and the best `k`."""
    given = [one for document in corpus.documents if document.id in chosen for one in document.passages()]
    given = given if len(given) <= _MOST_SHOWN else []
    found = []
    if len(given) < len(corpus.passages):
        found = corpus.search(query, k * (4 if diversifies else 1), by_words)
    if diversifies:
        given, found = _distinct(given), _distinct(found)[:k]
    return list(dict.fromkeys([*given, *found]))


def _distinct(passages: list[Passage]) -> list[Passage]:
    return [passages[i] for i in distinct([passage.text(titled=False) for passage in passages])]


def _any_changed(documents: Collection[Document], sources: Mapping[str, str | Path]) -> bool:
    """Whether the file of any document has been edited or deleted since it was read."""
    files = ((sources[document.id], document.stamp) for document in documents)
    return sum(folders.has_changed(path, then) for path, then in files if then and isinstance(path, Path)) > 0
