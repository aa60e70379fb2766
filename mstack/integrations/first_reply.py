"""A request's first answer, where it is asked for with the caller's own request and read as it comes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mstack.config import Endpoint
from mstack.episode import Message, Sample
from mstack.errors import ProviderError
from mstack.integrations.chat import Chat
from mstack.integrations.completions import origin_of
from mstack.integrations.dialects import CHAT
from mstack.integrations.dialects.base import NATIVE
from mstack.integrations.incoming import Incoming
from mstack.integrations.outlets import Put
from mstack.providers.base import Call, Completion, Provider, estimate_tokens, text_of
from mstack.providers.meter import Meter
from mstack.providers.replies import HEADERS, Json, sample_of, usage_of
from mstack.runtime.clock import Clock

Answer = Callable[[Sequence[Message], int | None], Awaitable[Completion | None]]

_BAD_JSON = (ValueError, TypeError, KeyError, AttributeError, IndexError)


class FirstReply:
    """The model's first reply to one request."""

    def __init__(self, incoming: Incoming, id: str) -> None:
        self._incoming, self._upstream, self._id = incoming, incoming.upstream, id
        self.events: list[Json] = []  # in the upstream's dialect
        self.completion: Completion | None = None  # once it is whole
        self.is_plain = True  # whether it answers the caller's own prompt, with nothing added
        self.is_unreadable = False  # whether it came to its end, and is no whole reply of its API
        self.unparsed: Json | None = None  # as it came, if it was not streamed
        self._whole: Json = {}  # as a chat completion

    def own_cap(self) -> int | None:
        """The cap that the caller has put on the reply's tokens."""
        body = self._upstream.body
        return body.get(self._upstream.dialect.cap) or body.get("max_tokens")

    async def relay(
        self, take: Put, messages: Sequence[Message] | None = None, cap: int | None = None
    ) -> Completion | None:
        """Send the caller's request, with `messages` if given, and hand `take` each event as it comes.

        It returns None if the route's provider has to be asked in the usual way, which retries and adapts.
        """
        upstream, dialect = self._upstream, self._upstream.dialect
        if not upstream.can_relay:
            return None
        body, self.is_plain = (
            dialect.asking(upstream.body, messages) if messages else upstream.body,
            not messages,
        )
        if cap and cap < (self.own_cap() or cap + 1):
            body = body | {"max_tokens" if "max_tokens" in body else dialect.cap: cap}
        try:
            async for part in upstream.relay(body):
                if _is_whole(part) or not (body.get("stream") or _is_an_event(part)):
                    self.unparsed = part
                elif part.get("error"):
                    raise ProviderError(f"{upstream.first_path.model} failed: its stream holds an error.")
                else:
                    self.events.append(part)
                    take(part)
        except ProviderError as error:
            if self.events or not upstream.may_ask_again(error):
                raise
            return None
        self.completion = self._read(body)
        return self.completion

    def _read(self, body: Json) -> Completion:
        """The reply that has come, as a sample with its tokens. It raises ProviderError if it is not one."""
        dialect, model = self._upstream.dialect, self._upstream.first_path.model
        try:
            reply = dialect.whole(self.events) if self.unparsed is None else self.unparsed
            self._whole = dialect.to_completion(reply) | {HEADERS: self._upstream.headers}
            choice, usage = self._whole["choices"][0], usage_of(self._whole)
            sample = replace(sample_of(choice, may_call=True), origin=self._whole | {"choices": [choice]})
        except _BAD_JSON:
            self.is_unreadable = True
            what = "ended early" if self.events else "is not in the form of its API"
            raise ProviderError(f"{model} failed: its reply {what}.") from None
        if sample.ending == "failed" and self._upstream.route.mode != "shadow":
            raise ProviderError(f"{model} failed: its reply ended in an error.")
        if usage:
            return Completion([sample], *usage)
        read = sum(estimate_tokens(text_of(message.get("content"))) for message in body.get("messages", ()))
        note = "The first reply reported no usage, so its tokens are estimated."
        return Completion([sample], read, estimate_tokens(sample.text), None, [note])

    async def draw(self, chat: Chat, messages: Sequence[Message] | None) -> None:
        """Get the whole reply from the provider in the usual way. `messages` replace the caller's own."""
        route, clock = chat.route, Clock(chat.route.budget.timeout_s)
        meter = Meter(route, self._upstream.provider or self._incoming.engine.provider, clock)
        path, asked, self.is_plain = (*route.paths, route)[0], messages or chat.request.messages, not messages
        samples = await clock.within(meter.draw(path, asked, chat.body.n or 1, True, route.params, True))
        spent = {
            name: getattr(meter.usage, name)
            for name in ("prompt_tokens", "completion_tokens", "total_tokens")
        }
        choices = [origin_of(one)["choices"][0] | {"index": index} for index, one in enumerate(samples)]
        self._whole = {"model": chat.body.model, "usage": spent, **origin_of(samples[0]), "choices": choices}
        self._upstream.headers.update(self._whole.get(HEADERS) or {})
        tokens = meter.usage.prompt_tokens, meter.usage.completion_tokens
        self.completion = Completion(samples[:1], *tokens, meter.usage.cost, meter.take_notes())

    def whole(self) -> Json:
        """The whole reply, in the caller's dialect."""
        dialect = self._incoming.dialect
        if NATIVE in self._whole:
            return dict(self._whole[NATIVE])
        own_id = {"id": self._whole["id"]} if dialect is CHAT and self._whole.get("id") else {}
        return dialect.from_completion(self._whole, self._incoming.body, self._id) | own_id

    def so_far(self) -> Json:
        """The reply as far as it has come, in the caller's dialect."""
        dialect, reply = self._incoming.dialect, self._upstream.dialect.so_far(self.events)
        is_ready = self._upstream.dialect is not CHAT
        return reply if is_ready else dialect.from_completion(reply, self._incoming.body, self._id)

    def sample(self) -> Sample:
        """The reply as a sample, as far as it has come."""
        if self.completion:
            return self.completion.samples[0]
        dialect = self._upstream.dialect
        with suppress(*_BAD_JSON):
            return sample_of(dialect.to_completion(dialect.so_far(self.events))["choices"][0])
        return Sample("")

    def releasable_text(self) -> str:
        """The answer's text so far, or "" if none of it may go out before the rest."""
        dialect = self._upstream.dialect
        with suppress(*_BAD_JSON):  # an untidy stream is left to the decision
            if dialect.may_begin_early(self._upstream.body, dialect.so_far(self.events)):
                return self.sample().text
        return ""


def _is_an_event(part: Json) -> bool:
    return any("delta" in choice for choice in part.get("choices") or ()) or part.get("choices") == []


def _is_whole(part: Json) -> bool:
    """Whether this is a whole reply, which some servers send even when they are asked to stream."""
    is_a_completion = any("message" in one and "delta" not in one for one in part.get("choices") or ())
    return is_a_completion or part.get("object") == "response" or part.get("type") == "message"


def answering_first(
    providers: Callable[[Endpoint], Provider], first: Answer
) -> Callable[[Endpoint], Provider]:
    """The same providers, except that `first` gives the request's first answer, unless it returns None."""
    unused = [first]

    class Primed:
        def __init__(self, real: Provider) -> None:
            self._real = real

        def __getattr__(self, name: str) -> Any:
            return getattr(self._real, name)

        async def complete(self, call: Call, clock: Clock) -> Completion:
            cap = call.max_tokens if call.max_tokens < self._real.answer_tokens else None
            done = await unused.pop()(call.messages, cap) if call.is_answer and unused else None
            return done or await self._real.complete(call, clock)

    return lambda endpoint: Primed(providers(endpoint))
