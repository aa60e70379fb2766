"""Loading all that a route needs before its first request, and first measuring each model's rate."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from mstack.config import Endpoint, Route
from mstack.evaluate import plugins
from mstack.evaluate.local import word_checker
from mstack.evaluate.local.pages import pages
from mstack.evaluate.local.windows import Nearby
from mstack.evaluate.own_checker import own_checker
from mstack.providers.base import Call, Provider
from mstack.providers.chat import ChatProvider
from mstack.providers.local import Local
from mstack.runtime.clock import Clock, setup
from mstack.runtime.threads import compute
from mstack.text import embeddings, nli, reader
from mstack.text.claims.splitting import split
from mstack.text.documents.corpus import Corpus
from mstack.text.documents.sources import Document
from mstack.text.documents.statements import statements
from mstack.text.words import is_english

_QUESTION, _CLAIM = "When does the library close?", "The library closes at six on weekdays."
_SOURCE = (
    "The library opens at nine and closes at six from Monday to Friday. Members may borrow up to ten books "
    "for three weeks, and may renew each of them twice unless another member has asked for it."
)
_TRIAL = Call([{"role": "user", "content": _QUESTION}], n=1, max_tokens=2, temperature=1.0)


async def warm(route: Route, provider_for: Callable[[Endpoint], Provider]) -> None:
    """Load the route's models, plug-ins and libraries. What is loaded already costs nothing."""
    for endpoint in (route.endpoint(), *route.judges, *(path.endpoint() for path in route.paths)):
        if endpoint.model.startswith("local/") and not route.local_checks:
            continue  # such a route only checks given replies, and may not use that model
        provider = provider_for(endpoint)
        if isinstance(provider, ChatProvider):
            await provider.prepare()
        elif isinstance(provider, Local):  # a first pass is slow, even with the weights loaded
            await provider.complete(_TRIAL, Clock(route.budget.timeout_s))
    for step in _steps(route):
        await compute(step)


def _steps(route: Route) -> Iterator[Callable[[], object]]:
    """A small piece of work for each checker that a request of this route may use."""
    checkers = route.checkers
    yield partial(plugins.load_all, route)
    yield setup()(partial(split, _SOURCE, _QUESTION))
    if checkers.grounding:
        yield setup()(partial(own_checker, checkers.grounding))
    if not route.local_checks:
        return
    yield setup()(partial(is_english, "La biblioteca cierra a las seis."))  # loads both language detectors
    for name in filter(None, (checkers.nli, checkers.multilingual)):
        yield partial(nli.infer, name, _SOURCE, _CLAIM)
    if marker := word_checker.name_for(checkers):
        yield partial(_mark, marker)
    if checkers.reader:
        yield partial(reader.read, checkers.reader, _QUESTION, _SOURCE)
    for name in filter(None, (checkers.embedder, route.tiny_prm.embedder if route.tiny_prm else None)):
        yield partial(embeddings.embed_each, name, [_SOURCE])


def _mark(name: str) -> None:
    corpus = Corpus([Document("0", _SOURCE, statements(_SOURCE))], None)
    word_checker.mark(name, list(pages([(_CLAIM, Nearby(corpus, _CLAIM, _CLAIM))], _QUESTION)))
