"""Finding the passages for a question. It runs on the model thread."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from mstack.config import Route
from mstack.errors import ConfigError, InputError
from mstack.loop.moves.tools import Tools
from mstack.loop.moves.views import distinct
from mstack.request import Request
from mstack.runtime.threads import compute
from mstack.text.documents.index import Index
from mstack.text.documents.sources import sources_of


async def with_sources(
    index: Index, request: Request, route: Route, tools: Tools, diversifies: bool, may_hurry: bool
) -> Tools:
    """Return `tools` with the corpus and the passages that best match the request."""
    query = request.question or "".join(request.given[:1])
    return await compute(retrieve, index, request.sources, query, route, tools, diversifies)


def documents_problem(index: Index, route: Route) -> str | None:
    """Why no request could use the route's documents, or None. It does not wait for indexing."""
    try:
        return index.problem(sources_of(route), route.embedder, route.passages) if route.docs else None
    except InputError as error:
        return str(error)


def retrieve(
    index: Index,
    own_sources: dict[str, str | Path] | None,
    query: str,
    route: Route,
    tools: Tools,
    diversifies: bool,
) -> Tools:
    """Return `tools` with the corpus and the passages that best match the query.

    With `diversifies`, a passage that adds no word to a better one is
    passed over.
    """
    try:
        corpus = index.corpus(sources_of(route, own_sources), route.embedder, route.passages)
    except InputError as error:
        if own_sources is None:  # the route's own documents are no fault of the request
            raise ConfigError(str(error)) from None
        raise
    found = corpus.search(query, route.passages * (4 if diversifies else 1))
    if diversifies:
        kept = distinct([passage.text(titled=False) for passage in found])
        found = [found[i] for i in kept[: route.passages]]
    if len(found) < len(corpus.passages):
        tools.meter.notes.append(f"Retrieved {len(found)} of {len(corpus.passages)} passages.")
    return replace(tools, corpus=corpus, retrieved=found, sources=corpus.excerpts(found))
