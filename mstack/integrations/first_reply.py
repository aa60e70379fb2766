"""A request's first answer, where it is asked for with the caller's own request and read as it comes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from mstack.config import Endpoint
from mstack.episode import Message, Sample
from mstack.errors import ProviderError
from mstack.integrations.chat import Chat
from mstack.integrations.completions import origin_of
from mstack.integrations.dialects import CHAT
from mstack.integrations.dialects.base import NATIVE
from mstack.integrations.outlets import Put
from mstack.integrations.reading import Reading
from mstack.providers.base import Call, Completion, Provider, estimate_tokens
from mstack.providers.meter import Meter
from mstack.providers.replies import HEADERS, Json, sample_of, usage_of
from mstack.runtime.clock import Clock

Answer = Callable[[Sequence[Message], int | None], Awaitable[Completion | None]]

_BAD_JSON = (ValueError, TypeError, KeyError, AttributeError, IndexError)


class FirstReply:
    """The model's first reply to one request."""

    def __init__(self, reading: Reading, id: str) -> None:
        self._reading, self._upstream, self._id = reading, reading.upstream, id
        self.events: list[Json] = []  # in the upstream's dialect
        self.completion: Completion | None = None  # once it is whole
        self.has_ended_early = False
        self._whole: Json = {}  # as a chat completion

    async def relay(
        self, take: Put, messages: Sequence[Message] | None = None, cap: int | None = None
    ) -> Completion | None:
        """Send the caller's request, with `messages` if given, and hand `take` each event as it comes.

        It returns None if the route's provider has to be asked in the usual way, which retries and adapts.
        """
        upstream, dialect = self._upstream, self._upstream.dialect
        body = dialect.asking(upstream.body, messages) if messages else upstream.body
        if cap and not any(body.get(name) and body[name] <= cap for name in (dialect.cap, "max_tokens")):
            body = body | {"max_tokens" if "max_tokens" in body else dialect.cap: cap}
        if not upstream.can_relay:
            return None
        try:
            reply = None
            async for part in upstream.relay(body):
                if _is_whole(part):
                    reply = part
                elif part.get("error"):
                    raise ValueError("it holds an error")
                else:
                    self.events.append(part)
                    take(part)
            self.has_ended_early = True
            self._whole = dialect.to_completion(reply or dialect.whole(self.events)) | {
                HEADERS: upstream.headers
            }
            choice = self._whole["choices"][0]
            sample = replace(sample_of(choice, may_call=True), origin=self._whole | {"choices": [choice]})
        except ProviderError as error:
            is_final = self.events or error.status in (401, 403, 404, 405) or not upstream.route.retries
            if is_final or upstream.route.mode == "shadow":
                raise
            return None
        except _BAD_JSON:
            what = "ended early" if self.events else "is not in the form of its API"
            raise ProviderError(f"{upstream.first_path.model} failed: its reply {what}.") from None
        if sample.ending == "failed" and upstream.route.mode != "shadow":
            raise ProviderError(f"{upstream.first_path.model} failed: its reply ended in an error.")
        usage = usage_of(self._whole)
        notes = [] if usage else ["The first reply reported no usage, so its tokens are estimated."]
        usage = usage or (estimate_tokens(str(body)), estimate_tokens(sample.text))
        self.completion, self.has_ended_early = Completion([sample], *usage, None, notes), False
        return self.completion

    async def draw(self, chat: Chat) -> None:
        """Get the reply to the caller's prompt from the provider in the usual way, as one whole."""
        route, clock = chat.route, Clock(chat.route.budget.timeout_s)
        meter = Meter(route, self._upstream.provider or self._reading.engine.provider, clock)
        path, messages = (*route.paths, route)[0], chat.request.messages
        samples = await clock.within(meter.draw(path, messages, chat.body.n or 1, True, route.params, True))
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
        dialect = self._reading.dialect
        if NATIVE in self._whole:
            return dict(self._whole[NATIVE])
        own_id = {"id": self._whole["id"]} if dialect is CHAT and self._whole.get("id") else {}
        return dialect.from_completion(self._whole, self._reading.body, self._id) | own_id

    def so_far(self) -> Json:
        """The reply as far as it has come, in the caller's dialect."""
        dialect, reply = self._reading.dialect, self._upstream.dialect.so_far(self.events)
        is_ready = self._upstream.dialect is not CHAT
        return reply if is_ready else dialect.from_completion(reply, self._reading.body, self._id)

    def sample(self) -> Sample:
        """The reply as a sample, as far as it has come."""
        if self.completion:
            return self.completion.samples[0]
        dialect = self._upstream.dialect
        return (
            sample_of(dialect.to_completion(dialect.so_far(self.events))["choices"][0])
            if self.events
            else Sample("")
        )

    def releasable_text(self) -> str:
        """The answer's text so far, or "" if none of it may go out before the rest."""
        dialect = self._upstream.dialect
        may_begin = self.events and dialect.may_begin_early(self._upstream.body, dialect.so_far(self.events))
        return self.sample().text if may_begin else ""


def _is_whole(part: Json) -> bool:
    """Whether this is a whole reply, and not an event of a stream."""
    is_a_completion = any("message" in choice for choice in part.get("choices") or ())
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
