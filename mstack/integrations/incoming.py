"""A request in any dialect: as the loop needs it, and as the provider is to get it."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Sequence
from dataclasses import replace

from mstack.config import Route
from mstack.episode import Message, Sample
from mstack.errors import InputError, MStackError
from mstack.integrations import history
from mstack.integrations.chat import Chat, Options, parsed, read_chat
from mstack.integrations.completions import is_as_written
from mstack.integrations.dialects import CHAT, RESPONSES, Dialect
from mstack.integrations.dialects.base import picked, reading
from mstack.integrations.upstream import Upstream
from mstack.learn.engine import LearningEngine
from mstack.loop.moves.sample import prompt_for
from mstack.providers.base import wants_json
from mstack.providers.meter import Meter
from mstack.providers.replies import Json
from mstack.request import Request
from mstack.result import Result
from mstack.runtime.clock import Clock
from mstack.runtime.short import in_thread_if_long, size_of_json


class Incoming:
    """One request's body, with the earlier turns that it refers to."""

    def __init__(
        self,
        engine: LearningEngine,
        name: str,
        dialect: Dialect,
        body: Json,
        upstream: Upstream,
        owner: str | None,
        translated: Json | None = None,
    ) -> None:
        """`translated` is the body as a chat request, if the caller has that already."""
        self._translated = body if dialect is CHAT else translated
        self.engine, self.dialect, self.body, self.upstream = engine, dialect, body, upstream
        self.name, self._owner = name, owner
        self._earlier = body.get("previous_response_id") if dialect is RESPONSES else None
        self._turns: list[Message] | None = None if self._earlier else []
        self._chat: asyncio.Future[Chat] | None = None
        self.is_stored = (
            dialect is RESPONSES and body.get("store", upstream.route.params.get("store")) is not False
        )
        self.has_hosted_tools = False

    async def prepare(self) -> None:
        """Give the upstream its request. It raises InputError if that upstream cannot serve it."""
        dialect, upstream, route = self.dialect, self.upstream, self.upstream.route
        body = {name: value for name, value in self.body.items() if name != "mstack"}
        with reading("The request"):
            self.has_hosted_tools = dialect.has_hosted_tools(body)
        is_untouched = route.mode == "shadow" and upstream.is_callers
        try:
            body = await self._going_on(body) if self._earlier else body
        except MStackError:
            if not is_untouched:  # in shadow mode a log that is down must not reach the reply
                raise
        if upstream.dialect is not dialect:
            if not dialect.has_only_functions(body):
                raise InputError("This route's model takes only tools that the caller runs, as functions.")
            if lost := picked(body, *dialect.kept).keys() - {"metadata"}:
                raise InputError(f"This route's model cannot honour {' or '.join(sorted(lost))}.")
            body = await self._as_chat(())
            body.pop("mstack", None)
            body |= {"stream_options": {"include_usage": True}} if body.get("stream") else {}
        with reading("The request"):
            body = upstream.dialect.to_send(body)
        upstream.body = body if is_untouched else upstream.dialect.with_params(body, route.params)

    async def _going_on(self, body: Json) -> Json:
        """Find the earlier turns in the log, and tell the model if the user did not see its last reply."""
        link = await asyncio.to_thread(history.link_of, self.engine.log, str(self._earlier))
        if link:
            self._turns = await asyncio.to_thread(history.logged_turns, self.engine.log, link)
        return history.corrected(body, self._turns) if link and link.is_replaced else body

    def release(self) -> str:
        """How the reply's text goes out. What is of use only as a whole waits for the decision."""
        body, release = self.body, self.upstream.route.release
        if not (body.get("stream") and self.upstream.can_relay) or body.get("n") not in (None, 1):
            return "checked"
        if release != "sentences":
            return release
        with reading("The request"):
            form = self.dialect.to_chat(body | {"messages": [], "input": []})
        is_data = wants_json(self.upstream.route.params | form) or body.get("logprobs")
        return "checked" if is_data or self.has_hosted_tools else release

    async def adds_nothing(self) -> bool:
        """Whether the model would get the caller's prompt as it is, and no topic could stop the request."""
        route = await self._learnt()
        options = parsed({"model": "", "messages": [{}], **picked(self.body, "mstack")}).mstack or Options()
        sources = options.context is not None or route.docs or route.beliefs or route.retriever
        return not (sources or route.known_limitations or any(p.prompts for p in (route, *route.paths)))

    async def prompt(self) -> list[Message] | None:
        """The messages with the retrieved passages, for a call before the loop, or else None."""
        if await self.adds_nothing():
            return None
        chat = await self.chat()
        settings = await asyncio.to_thread(self.engine.settings, chat.request, self.name, chat.route)
        route = settings.route.model_copy(update={"known_limitations": ()})  # the loop tests those
        meter = Meter(
            route, self.upstream.provider or self.engine.provider, clock := Clock(route.budget.timeout_s)
        )
        episode, tools = await clock.within(self.engine.begin(chat.request, route, settings.traffic, meter))
        return None if settings.plain_first else prompt_for(route, episode, tools)

    def read_ahead(self) -> asyncio.Future[Chat]:
        """Start to read the request for the loop, if that has not been done."""
        if not self._chat:
            self._chat = asyncio.ensure_future(self._read(()))
            self._chat.add_done_callback(
                lambda done: done.cancelled() or done.exception()
            )  # `chat` raises it
        return self._chat

    async def chat(self, results: Sequence[Message] = ()) -> Chat:
        """The request for the loop. `results` are those of the provider's own tools."""
        return await (self._read(results) if results else asyncio.shield(self.read_ahead()))

    def unread(self) -> Request:
        """As much of a request as the log can keep if the loop cannot take it."""
        turns = self.body.get("messages")
        return Request(
            [turn for turn in turns if isinstance(turn, dict)] if isinstance(turns, list) else [], "", None
        )

    async def _learnt(self) -> Route:
        """The route with its approved changes."""
        return await self.engine.read(self.name, self.engine.changes.applied, self.name, self.upstream.route)

    async def _read(self, results: Sequence[Message]) -> Chat:
        body, route = parsed(await self._as_chat(results)), self.upstream.route
        learnt = await self._learnt()
        size = math.inf if route.docs else size_of_json([body.messages, body.mstack and body.mstack.context])
        chat = await in_thread_if_long(size, read_chat, self.engine, body, self.name, route, learnt)
        own: Json = {}
        if self.has_hosted_tools:  # each sample would run the tools again
            own["samples"] = (1,)
        if self.upstream.dialect is self.dialect:  # a certificate is bound to these settings too
            own["params"] = chat.route.params | self.dialect.others(self.body)
        return replace(chat, route=chat.route.model_copy(update=own))

    async def _as_chat(self, results: Sequence[Message]) -> Json:
        if self._turns is None:
            self._turns = await history.stored_turns(self.upstream, self._earlier)
        if (chat := self._translated) is None:
            with reading("The request"):  # a translation may read a PDF
                chat = self._translated = await asyncio.to_thread(self.dialect.to_chat, self.body)
        if not (self._turns or results):
            return dict(chat)
        told, own = int(bool(self.body.get("instructions"))), chat["messages"]
        return chat | {"messages": [*own[:told], *self._turns, *own[told:], *results]}

    def is_replaced(self, result: Result, sample: Sample) -> bool:
        """Whether the provider holds another reply than the one that the user got."""
        return self.upstream.dialect is self.dialect and not is_as_written(result, sample)

    def remember(self, id: str, request: str, is_replaced: bool) -> None:
        """Link a response to its row in the log, so that a later request can go on from it."""
        is_at_provider = self.upstream.dialect is RESPONSES and id != f"resp_{request}"
        told = bool(self.body.get("instructions"))
        history.remember(
            self.engine.log, id, history.Link(request, self._owner, told, is_at_provider, is_replaced)
        )
