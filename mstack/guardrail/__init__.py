"""A guardrail for the LiteLLM proxy. It imports LiteLLM, so nothing else imports it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import Any

from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.types.utils import Choices

from mstack.errors import ConfigError, InputError, MStackError
from mstack.guardrail import chat as chats
from mstack.guardrail import endpoints, forms
from mstack.guardrail.deciding import Decider, asked_in
from mstack.guardrail.reading import Written, take_options, written
from mstack.integrations.checking import ReplyEngine
from mstack.integrations.dialects import CHAT, RESPONSES, Dialect
from mstack.integrations.shadow import Pending
from mstack.loop import handoff
from mstack.loop.engine import Caller
from mstack.providers.replies import Json
from mstack.stack import Stack


class Guardrail(CustomGuardrail):  # type: ignore[misc]
    """Checks each answer that passes through the proxy, and replaces those that are withheld.

    It refuses a call that generates text which it cannot check.
    """

    def __init__(
        self,
        mstack_config: str | None = None,
        mstack_route: str | None = None,
        mstack_unchecked: Sequence[str] | None = None,
        **settings: Any,
    ) -> None:
        """Load the config file and the route that LiteLLM's config names. `settings` are LiteLLM's own."""
        try:
            self._unchecked = endpoints.Unchecked(mstack_unchecked)
            self._start(mstack_config, mstack_route, settings)
        except (ValueError, TypeError) as error:  # after these, LiteLLM would start without the guardrail
            raise MStackError(f"M-Stack's guardrail cannot start: {error}") from None

    def _start(self, config: str | None, route: str | None, settings: Json) -> None:
        mode = settings.pop("event_hook", None) or "post_call"
        if "post_call" not in (mode if isinstance(mode, list) else [mode]) or settings.get("run_in_parallel"):
            raise ConfigError("It replaces replies, so it needs mode: post_call, without run_in_parallel.")
        super().__init__(event_hook=["pre_call", "post_call"], **settings)
        stack = Stack.from_config(config)
        name, chosen = stack.config.route(route)
        engine = ReplyEngine(stack.home, log=stack.log)
        stack.log.ready()  # a log, a key or a function that would fail every request fails now
        for judge in chosen.judges:
            engine.provider(judge)
        if chosen.on_abstain:
            handoff.load(chosen.on_abstain)
        self._decider, self._is_shadow = Decider(self, engine, name, chosen), chosen.mode == "shadow"
        if settings.get("default_on") and not self._is_shadow:
            endpoints.close_unhooked(self._unchecked)

    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: Json, call_type: str
    ) -> Json:
        """Refuse what could not be checked, before the model is paid."""
        if dialect := endpoints.dialect_of(call_type):
            take_options(data, dialect)
        if self._is_shadow:
            return data
        path = user_api_key_dict.request_route
        with self._decider.errors(data):
            if dialect and not asked_in(data) and str(path).endswith(RESPONSES.path):
                raise InputError(endpoints.REFUSAL)  # a WebSocket's frame, whose reply no hook would see
            if dialect:
                await asyncio.to_thread(self._decider.chat, data, dialect)
                data.update(dialect.to_send(data))
            elif not (endpoints.writes_no_answer(call_type) or path in self._unchecked):
                raise InputError(endpoints.REFUSAL)
        return data

    async def async_post_call_success_deployment_hook(
        self, request_data: Json, response: Any, call_type: Any
    ) -> Any:
        """Leave a reply to the proxy's own hook, unless it is to a chat request.

        LiteLLM may serve the other APIs through a chat call, and that reply would be decided on twice.
        """
        if endpoints.dialect_of(call_type) is not CHAT or asked_in(request_data) not in (CHAT, None):
            return None
        return await super().async_post_call_success_deployment_hook(request_data, response, call_type)

    async def async_post_call_success_hook(self, data: Json, user_api_key_dict: Any, response: Any) -> Any:
        """Check a whole reply. Return it with its result under `mstack`, and what is withheld replaced."""
        dialect, asked = forms.dialect_of_reply(response), asked_in(data)
        if dialect is CHAT:
            return await self._chat_reply(data, response)
        if not (dialect and asked):
            return self._decider.unknown(response, data)
        reply = forms.as_json(response)
        if self._is_shadow:
            pending = Pending(Caller().id)
            mark = await self._decider.decide_in_background(pending, data, lambda: written(dialect, reply))
            return forms.with_fields(response, {"mstack": mark})
        new, result = await self._decider.decide_on(dialect, data, lambda: reply)
        changed = {name: value for name, value in (new or {}).items() if value != reply.get(name)}
        return forms.with_fields(response, changed | {"mstack": result.to_dict()})

    async def _chat_reply(self, data: Json, response: Any) -> Any:
        if (reply := chats.marked_copy(response, self.guardrail_name)) is None:
            return response  # LiteLLM runs a model's own guardrails twice
        found = Written(response.model_dump(warnings=False)["choices"])
        if self._is_shadow:
            reply.mstack = await self._decider.decide_in_background(Pending(Caller().id), data, lambda: found)
            return reply
        replaced, results = await self._decider.decide(data, lambda: found)
        reply.choices = [
            Choices(**replaced[one.index]) if one.index in replaced else one.model_copy()
            for one in response.choices
        ]
        chats.attach(reply, results)
        return reply

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: AsyncIterator[Any], request_data: Json
    ) -> AsyncIterator[Any]:
        """Hold a stream back until it is checked. In shadow mode, pass it on and check it afterwards."""
        rest = aiter(response)
        async for first in rest:
            dialect = forms.dialect_of_chunk(first, asked_in(request_data))
            if dialect is None:
                yield self._decider.unknown(first, request_data)
                continue
            stream = self._chat_stream if dialect is CHAT else self._native_stream
            async for chunk in stream(dialect, first, rest, request_data):
                yield chunk

    async def _chat_stream(
        self, dialect: Dialect, chunk: Any, rest: AsyncIterator[Any], data: Json
    ) -> AsyncIterator[Any]:
        held, end, pending = list[Any](), list[Any](), Pending(Caller().id)
        while chunk is not None:
            if forms.dialect_of_chunk(chunk, CHAT) is None:
                yield self._decider.unknown(chunk, data)
            else:
                held.append(chunk.model_copy())
                if self._is_shadow and chats.is_final(chunk):
                    chunk.mstack = pending.to_dict()
                # A shadow stream's end waits for the journal, unless other choices may still be running.
                if self._is_shadow and (end or chats.is_final(chunk)) and data.get("n") in (None, 1):
                    end.append(chunk)
                elif self._is_shadow:
                    yield chunk
            chunk = await anext(rest, None)

        def whole() -> Written:
            return Written(chats.whole_choices(held))

        if self._is_shadow:
            await self._decider.decide_in_background(pending, data, whole)
        else:
            end = chats.chunks_to_send(held, *await self._decider.decide(data, whole))
        for chunk in end:
            yield chunk

    async def _native_stream(
        self, dialect: Dialect, first: Any, rest: AsyncIterator[Any], data: Json
    ) -> AsyncIterator[Any]:
        held, end = list[tuple[Json, Any]](), list[tuple[Json, Any]]()
        async for event, chunk in forms.native_events(first, rest):
            held.append((event, chunk))
            if end or dialect.is_closing(event):
                end.append((event, chunk))
            elif self._is_shadow:
                yield chunk

        def whole() -> Json:
            return dialect.whole([event for event, _ in held])

        if self._is_shadow:
            pending = Pending(Caller().id)
            mark = await self._decider.decide_in_background(pending, data, lambda: written(dialect, whole()))
            for event, chunk in end:
                yield forms.marked(dialect, event, chunk, mark)
            return
        new, result = await self._decider.decide_on(dialect, data, whole)
        if new:  # its events are made afresh, as any of the model's may hold its text
            for event in dialect.events(new | {"mstack": result.to_dict()}, data):
                yield forms.as_chunk(dialect, event)
        else:
            for event, chunk in held:
                yield forms.marked(dialect, event, chunk, result.to_dict())
