"""The module-level calls. They share one stack, which is rebuilt when its config or environment changes."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from mstack.config import find_config
from mstack.integrations.wrapper import Client
from mstack.request import Query, Stakes
from mstack.result import Result
from mstack.stack import Stack, find_home
from mstack.text.documents.sources import Context

_lock = threading.Lock()


@functools.lru_cache(maxsize=1)
def _build(config: Path | None, home: Path, *_also_depends_on: object) -> Stack:
    return Stack.from_config(config, home=home)


def _stack() -> Stack:
    config = find_config()
    edited = config.stat().st_mtime_ns if config and config.exists() else None
    with _lock:
        settings = map(os.environ.get, ("MSTACK_MODEL", "MSTACK_STORE", "OPENAI_BASE_URL"))
        return _build(config, find_home(), edited, *settings)


def answer(
    query: Query,
    *,
    context: Context | None = None,
    route: str | None = None,
    model: str | None = None,
    stakes: Stakes | None = None,
) -> Result:
    """Answer a question, check the answer, and emit or withhold it.

    Like the other calls, it works from any thread for as long as the main thread lives, and inside a running
    event loop. Download and indexing messages go to the `mstack` logger at level INFO.

    Args:
        query: The question, as a string or a list of chat messages.
        context: The sources: text, a `Path` to a file or folder, an `{"id", "text"}` mapping, or a list of
            these. They replace the route's own documents. A string is always text, never a path.
        route: The route's name. The default is the config's only route, or else `default`.
        model: A model to use in place of the route's.
        stakes: `"low"`, `"normal"` (the default), `"high"` or a number from 0 to 1. From 0.75, the request
            takes every sample and the judge.

    Returns:
        A `Result`. A withheld answer is a result too, with the action `"abstain"`.

    Raises:
        InputError: The question is empty, or an argument or document is wrong or over a limit.
        ConfigError: The route or model is unknown, or an API key is missing.
        ProviderError: The model gave no reply.
        OutOfTime: The time cap passed before the first reply, or was sure to.
        StoreError: The log or the document index cannot be used.

    Example:
        >>> r = mstack.answer("How long does a refund take?", context="Refunds are paid within 14 days.")
        >>> r.action, r.claims[0].citations[0].text
        ('emit', 'Refunds are paid within 14 days.')
    """
    return _stack().answer(query, context=context, route=route, model=model, stakes=stakes)


async def aanswer(
    query: Query,
    *,
    context: Context | None = None,
    route: str | None = None,
    model: str | None = None,
    stakes: Stakes | None = None,
) -> Result:
    """Like `mstack.answer`, but awaited. Cancelling it stops its spending."""
    return await _stack().aanswer(query, context=context, route=route, model=model, stakes=stakes)


def check(
    response: str,
    *,
    query: Query | None = None,
    context: Context | None = None,
    samples: Sequence[str] | None = None,
    route: str | None = None,
) -> Result:
    """Check an answer that already exists, against sources or other samples.

    It generates nothing, and calls no provider except a `judge` that the route names.

    Args:
        response: The answer to check.
        query: The question that it answers, as a string or a list of chat messages.
        context: The sources, as for `answer`.
        samples: Up to 128 other answers to the same question, to measure agreement with.
        route: The route's name.

    Returns:
        A `Result`, with a verdict on each claim.

    Raises:
        InputError: The response is empty, or an argument or document is wrong or over a limit.
        MStackError: The route, a model or the log failed, as for `answer`.

    Example:
        >>> r = mstack.check("Refunds are paid within 30 days.", context="Refunds are paid within 14 days.")
        >>> r.action, r.claims[0].verdict
        ('abstain', 'contradicted')
    """
    return _stack().check(response, query=query, context=context, samples=samples, route=route)


async def acheck(
    response: str,
    *,
    query: Query | None = None,
    context: Context | None = None,
    samples: Sequence[str] | None = None,
    route: str | None = None,
) -> Result:
    """Like `mstack.check`, but awaited."""
    return await _stack().acheck(response, query=query, context=context, samples=samples, route=route)


def wrap(client: Client, route: str | None = None) -> Client:
    """Return a copy of an OpenAI or Anthropic client whose answers go through M-Stack.

    It checks chat completions, responses and messages, and warns of any other call that generates text.
    See drop-in.md.

    Args:
        client: An `OpenAI` or `Anthropic` client, sync or async, or LangChain's `ChatOpenAI`.
        route: The route's name.

    Returns:
        A client of the same kind. Each reply has its `Result` in `mstack`.

    Raises:
        InputError: The client is of another kind, or the route is unknown.

    Example:
        >>> from openai import OpenAI
        >>> reply = mstack.wrap(OpenAI()).chat.completions.create(
        ...     model="YOUR_MODEL",
        ...     messages=[{"role": "user", "content": "How long does a refund take?"}],
        ...     extra_body={"mstack": {"context": "Refunds are paid within 14 days."}},
        ... )
        >>> reply.mstack.action
        'emit'
    """
    return _stack().wrap(client, route=route)


def feedback(id: str, correct: bool | None = None, *, reference: str | Sequence[str] | None = None) -> None:
    """Log whether a result's answer, or its withheld draft, was right, or what the right answer is.

    Args:
        id: The result's `id`.
        correct: Whether the answer was right.
        reference: The right answer, or a list of right answers. `[]` says that there is none. It may lead to
            a proposed belief: see proposals.md.

    Raises:
        InputError: No request has this id, or neither `correct` nor `reference` is given, or only `reference`
            is given for a request whose text was not kept.

    Example:
        >>> r = mstack.check("The shop is in Leeds.", context="The shop is in Leeds.")
        >>> mstack.feedback(r.id, correct=True)
    """
    _stack().feedback(id, correct, reference=reference)


async def afeedback(
    id: str, correct: bool | None = None, *, reference: str | Sequence[str] | None = None
) -> None:
    """Like `mstack.feedback`, but awaited."""
    await _stack().afeedback(id, correct, reference=reference)
