"""Calling a route's `retriever`: a function of the user's that finds the passages for a question."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
from collections.abc import Container, Iterator
from typing import Any

from mstack.errors import ConfigError, InputError, OutOfTime, ProviderError
from mstack.evaluate import plugins
from mstack.hashing import hashed
from mstack.request import validated_text
from mstack.runtime.clock import off_the_clock, seconds_left
from mstack.runtime.threads import in_own_thread
from mstack.text.documents.given import Chunk, named_text, place_of
from mstack.text.documents.sources import Retrieved, identify

_EARLY_S = 0.05  # it is stopped this much before the time cap, so that the error can name it


async def load(name: str) -> str:
    """Load a retriever, which may connect to its database, and return its identity. It raises ConfigError."""
    with off_the_clock():
        return await asyncio.wrap_future(in_own_thread(_loaded, name))


async def fetch(name: str, query: str, logged: Retrieved | None, taken: Container[str]) -> Retrieved:
    """The retriever's passages for a query, with ids that are not `taken`.

    A request that is run again keeps its `logged` passages, unless the retriever has been edited since.
    """
    if logged and logged.by == _identity(name):
        return logged
    identity, left = await load(name), seconds_left()
    try:
        async with asyncio.timeout(None if left is None else left - _EARLY_S) as cap:
            items = await _call(plugins.load(name), query)
    except (Exception, SystemExit) as error:  # the user's own code runs here
        if cap.expired():
            raise OutOfTime(
                "The route's retriever gave nothing within the time cap (budget.timeout_s)."
            ) from None
        raise ProviderError(f"The retriever {name} failed: {type(error).__name__}: {error}") from error
    try:
        return Retrieved(identity, _passages(items, taken))
    except InputError as error:  # no fault of the request
        raise ConfigError(f"The retriever {name} gave what cannot be used. {error}") from None


def _identity(name: str) -> str:
    return hashed(plugins.identity(name))[:16]


def _loaded(name: str) -> str:
    if ":" not in name:
        raise ConfigError(f"retriever: there is no function '{name}'. Use FILE.py:NAME or MODULE:NAME.")
    if not callable(plugins.load(name)):
        raise ConfigError(f"retriever: {name} is not a function.")
    return _identity(name)


async def _call(function: Any, query: str) -> Any:
    """What a function returns or yields, whether it is sync or async. Sync code gets a thread of its own."""

    def call() -> Any:
        found = function(query)
        return list(found) if isinstance(found, Iterator) else found

    found = await asyncio.wrap_future(in_own_thread(contextvars.copy_context().run, call))
    if inspect.isasyncgen(found):
        return [item async for item in found]
    return await found if inspect.isawaitable(found) else found


def _passages(items: Any, taken: Container[str]) -> dict[str, str]:
    """The texts by id. It raises InputError unless `items` is a list of what `context` takes as text."""
    if not isinstance(items, list | tuple):
        raise InputError(f"It must return a list, and not a {type(items).__name__}.")
    names, texts = [], []
    for item in items:
        if not (named := named_text(item)):
            raise InputError(f"A {type(item).__name__} is no string, mapping with a text, or document.")
        name, text = named
        validated_text(f"{name}{text}", "passage", limit=None)
        names.append(name)
        texts.append(Chunk(text, place_of(text)))  # so that several may share an id
    return {name: text for name, text in identify(names, texts, taken).items() if isinstance(text, str)}
