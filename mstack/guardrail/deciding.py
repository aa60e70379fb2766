"""Deciding on a reply that the proxy has, and telling LiteLLM how that went."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import litellm
from litellm.types.guardrails import GuardrailEventHooks

from mstack.config import Route
from mstack.errors import ConfigError, InputError, MStackError
from mstack.guardrail import endpoints
from mstack.guardrail.reading import Written, read_request, written
from mstack.integrations import journal
from mstack.integrations.chat import Chat, together
from mstack.integrations.checking import ReplyEngine, replacement
from mstack.integrations.completions import without_notes
from mstack.integrations.dialects import CHAT, Dialect
from mstack.integrations.shadow import Pending, undecided_row
from mstack.loop.engine import Caller
from mstack.providers.replies import Json, sample_of
from mstack.result import Result
from mstack.runtime.threads import hand_over, start

logger = logging.getLogger("mstack")

_JOURNAL_S = 1.0  # the longest that a shadow reply waits to be written down
_UNDECIDED = "The proxy ended, or was too busy, before a decision was made."


class Decider:
    """Checks and logs replies on one route, for one guardrail."""

    def __init__(self, guardrail: Any, engine: ReplyEngine, name: str, route: Route) -> None:
        self._guardrail, self._engine, self._name, self._route = guardrail, engine, name, route

    def unknown(self, reply: Any, data: Json) -> Any:
        """Return a reply or a chunk in a form that is not known, if its call is not one that is checked."""
        if asked_in(data):
            error = MStackError(f"LiteLLM gave a {type(reply).__name__}, which cannot be checked.")
            if self._route.mode != "shadow":
                with self.errors(data):
                    raise error
            logger.warning(
                "The guardrail %s has no shadow decision: %s", self._guardrail.guardrail_name, error
            )
        return reply

    def chat(self, data: Json, dialect: Dialect, found: Written | None = None) -> Chat:
        """Read a request. It raises InputError if its reply could not be checked."""
        return read_request(self._engine, data, dialect, self._name, self._route, found)

    async def decide(
        self, data: Json, read: Callable[[], Written]
    ) -> tuple[dict[int, Json], dict[int, Result]]:
        """Check each choice. Return the replacements and the results, both by the choice's index."""
        started = time.time()
        with self.errors(data):
            found = _read(read)
            chat = await asyncio.to_thread(self.chat, data, asked_in(data) or CHAT, found)
            checks = (self._engine.check(chat, one, Caller()) for one in found.choices)
            decided = await hand_over(together(checks))
        # The format shapes the abstention, and stays out of the manifest as it shapes no check.
        params = {"response_format": chat.body.response_format}
        chat = replace(chat, route=chat.route.model_copy(update={"params": params}))
        pairs = list(zip(found.choices, decided, strict=True))
        replaced = {one["index"]: new for one, made in pairs if (new := replacement(chat, one, made))}
        results = {one["index"]: without_notes(result) for one, (result, _) in pairs}
        self._report(data, list(results.values()), started)
        return replaced, results

    async def decide_on(
        self, dialect: Dialect, data: Json, read: Callable[[], Json]
    ) -> tuple[Json | None, Result]:
        """Check a reply that is no chat completion. Return the one to send in its place, and the result."""
        replaced, results = await self.decide(data, lambda: written(dialect, read()))
        if not replaced:
            return None, results[0]
        keeps_calls, is_refusal = bool(results[0].tool_calls), bool(replaced[0]["message"].get("refusal"))
        return dialect.rewritten(read(), results[0].text, keeps_calls, is_refusal), results[0]

    async def decide_in_background(self, pending: Pending, data: Json, read: Callable[[], Written]) -> Json:
        """Start the shadow decision that `pending` stands for, and return the mark for its reply.

        The reply is in the journal first, so that it is logged even if the proxy is killed.
        """
        data, caller, log = dict(data), Caller(pending.id), self._engine.log

        def keep() -> tuple[Chat, Json]:
            found = _read(read)
            chat, choice = self.chat(data, asked_in(data) or CHAT, found), found.choices[0]
            with suppress(OSError):  # it can still be decided on
                journal.write(
                    log,
                    *undecided_row(
                        chat.request,
                        chat.name,
                        chat.route,
                        caller,
                        sample_of(choice, may_call=True),
                        _UNDECIDED,
                    ),
                )
            return chat, choice

        keeping = start(asyncio.to_thread(keep))

        async def decided() -> Result:
            return (await self._engine.check(*await asyncio.wrap_future(keeping), caller))[0]

        async def settle() -> None:
            with suppress(Exception):  # `decided` has reported it, or the next process will log the entry
                await asyncio.wrap_future(keeping)
                await asyncio.to_thread(journal.settle, log, pending.id)

        pending.make(decided, settle)
        with suppress(Exception):
            await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(keeping)), _JOURNAL_S)
        return pending.to_dict()

    def _report(self, data: Json, results: Sequence[Result], started: float) -> None:
        """Add the decisions to LiteLLM's own logs and metrics, with none of the answer's text."""
        withheld = any(result.action == "abstain" for result in results)
        self._guardrail.add_standard_logging_guardrail_information_to_request_data(
            [{"id": r.id, "action": r.action, "confidence": r.confidence} for r in results],
            data,
            "guardrail_intervened" if withheld else "success",
            start_time=started,
            end_time=time.time(),
            duration=time.time() - started,
            guardrail_provider="mstack",
            event_type=GuardrailEventHooks.post_call,
        )

    @contextmanager
    def errors(self, data: Json) -> Iterator[None]:
        """Raise M-Stack's errors as LiteLLM's.

        A cause on the operator's side goes only to the proxy's log, as it may name files and accounts.
        """
        where = {"model": str(data.get("model")), "llm_provider": "mstack"}
        try:
            yield
        except MStackError as error:
            if isinstance(error, InputError) and not isinstance(error, ConfigError):
                raise litellm.BadRequestError(str(error), **where) from None
            logger.error("The guardrail %s failed: %s", self._guardrail.guardrail_name, error)
            message = "The reply could not be checked. The proxy's log has the cause."
            raise litellm.InternalServerError(message, **where) from None


def asked_in(data: Json) -> Dialect | None:
    """Return the dialect of the request that a reply is to, or None if that call is not checked."""
    return endpoints.dialect_of(getattr(data.get("litellm_logging_obj"), "call_type", None))


def _read(read: Callable[[], Written]) -> Written:
    try:
        return read()
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise MStackError(f"The model's reply is not whole: {error!r}.") from None
