"""What all chat-completion servers share: building a request, adapting it, and sorting out errors."""

from __future__ import annotations

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, aclosing
from dataclasses import replace
from typing import Any

from mstack.config import Endpoint
from mstack.episode import Message, Sample
from mstack.errors import ConfigError, InputError, ProviderError
from mstack.providers import quirks
from mstack.providers.base import UNCAPPED, Call, Completion, estimate_tokens, text_of
from mstack.providers.carried import vendor_of
from mstack.providers.failures import (
    NoRoom,
    OverLimit,
    Refused,
    TooLong,
    message_of,
    text_of_error,
    wait_asked,
)
from mstack.providers.gate import Gate, Transient
from mstack.providers.pacing import with_retries
from mstack.providers.params import may_drop, params_of, value_of
from mstack.providers.replies import HEADERS, Json, facts_of, sample_of, usage_of
from mstack.providers.secrets import Scrubber, read_key, redact_error
from mstack.providers.streams import ChunkScrubber
from mstack.runtime.clock import Clock, setup
from mstack.runtime.imports import collector_paused
from mstack.runtime.threads import compute
from mstack.runtime.tracing import model_span

_IMAGE_TOKENS = 1500  # a guess for any part that is not text


class ChatProvider(ABC):
    """A provider behind a chat-completion API.

    A subclass loads its client and sends one request. This class retries, and learns which parameters and
    sizes the server refuses.
    """

    answer_tokens = UNCAPPED
    verdict_tokens = 8000  # room to reason first, and yet an end to a judge that loops

    def __init__(self, name: str, endpoint: Endpoint) -> None:
        self.name, self.endpoint = name, endpoint
        self.samples_per_call: int | None = None
        self._refused: dict[quirks.Optional, object] = {}
        self.queues_limits = endpoint.retries > 0  # whether a rate limit is waited out, within the time cap
        self._gate = Gate(endpoint)
        self._ready = False
        self._window: int | None = None  # known once a refusal has named it
        self._reply_limit: int | None = None  # also known once a refusal has named it
        self.key()

    @abstractmethod
    def load(self) -> None:
        """Import the client library."""

    @abstractmethod
    async def send(self, params: Json) -> Json:
        """Send one HTTP request, with no retries, and return the whole completion.

        The reply's headers may be added under `_headers`. It fails with the OpenAI SDK's errors.
        """

    async def relay(self, params: Json, headers: dict[str, str] | None = None) -> AsyncIterator[Json]:
        """Send one request unchanged, with no retry. Yield its chunks as they come, or its whole reply.

        API keys are removed from them. The reply's headers are put in `headers` before the first is yielded.
        """
        import openai

        await self.prepare()
        scrubber = ChunkScrubber(self.key())
        try:
            with self._span(is_parent=False) as describe:
                describe(params)
                async with self._gate.admit(), aclosing(self._parts(params)) as parts:
                    async for raw in parts:
                        part = scrubber.feed(raw)
                        (headers if headers is not None else {}).update(part.pop(HEADERS, {}))
                        describe(facts_of(part))
                        yield part
            return
        except (openai.OpenAIError, ValueError, OSError) as error:
            status = getattr(error, "status_code", None)
            said = self._brief(message_of(error))
            failure = ProviderError(f"{self.endpoint.model} failed: {said}", status=status)
        raise failure

    async def _parts(self, params: Json) -> AsyncGenerator[Json]:
        """Yield a reply's chunks as they come. A provider that cannot do so yields the whole reply."""
        yield await self.send(params)

    def _span(self, is_parent: bool = True) -> AbstractContextManager[Callable[[Mapping[str, Any]], None]]:
        vendor = vendor_of(self.endpoint)
        return model_span(vendor, self.name.removeprefix(f"{vendor}/"), is_parent)

    async def prepare(self) -> None:
        """Import the provider's library, off the clock, unless that is done."""
        if not self._ready:
            await compute(setup()(collector_paused()(self.load)))
            self._ready = True

    def cost(self, prompt_tokens: int, completion_tokens: int) -> float | None:
        """The price of a call in dollars, or None if it is not known."""
        return None

    def key(self) -> str | None:
        """The API key, if the endpoint has one. It is read each time, so that a rotated key takes effect."""
        variable = self.endpoint.api_key_env
        if variable and not read_key(variable):
            raise self.no_key()
        return read_key(variable) if variable else None

    def no_key(self) -> ConfigError:
        """The error to raise for a missing API key."""
        return ConfigError(
            f"{self.endpoint.model} needs an API key: set {self.endpoint.api_key_env or 'OPENAI_API_KEY'}."
        )

    async def count(self, messages: Sequence[Message]) -> int:
        def size(message: Message) -> int:
            content = message.get("content")
            parts = content if isinstance(content, list) else ()
            rest = {key: value for key, value in message.items() if key not in ("role", "content")}
            return (
                estimate_tokens(text_of(content) + (json.dumps(rest, ensure_ascii=False) if rest else ""))
                + _IMAGE_TOKENS * sum(part.get("type") != "text" for part in parts)
                + 8  # the role and the chat template's marks
            )

        return 32 + sum(map(size, messages))  # some templates add a system prompt of their own

    async def complete(self, call: Call, clock: Clock) -> Completion:
        """Make a call, with retries, and without whatever the server refuses. Each adaptation is noted."""
        await self.prepare()
        notes: list[str] = []
        # An error may merely mention a parameter, so a refusal is remembered for other calls only once a
        # call without that parameter has worked.
        refused: set[quirks.Optional] = set()

        asked_for = call.max_tokens
        if asked_for < UNCAPPED:  # without a cap, the server keeps to its own limits
            if self._window and asked_for >= self._window:  # a smaller cap may fit beside this call's prompt
                call = replace(call, max_tokens=self._window // 4)
            call = replace(call, max_tokens=min(call.max_tokens, self._reply_limit or call.max_tokens))

        async def attempt() -> Completion:
            nonlocal call
            # Read at each try, as other calls may have found out while this one waited for its turn.
            known = (option for option, value in self._refused.items() if value == value_of(option, call))
            refused.update(option for option in known if may_drop(option, call))
            while True:  # each refusal removes or lowers a parameter, so this ends
                try:
                    return await self._request(call, refused)
                except Refused as refusal:
                    refused.update(refusal.options)
                except NoRoom as refusal:
                    self._window, call = refusal.window, replace(call, max_tokens=refusal.window // 4)
                except OverLimit as refusal:
                    self._reply_limit, call = refusal.limit, replace(call, max_tokens=refusal.limit)

        with self._span() as describe:
            try:
                done = await with_retries(
                    attempt, self.endpoint.retries, self.queues_limits, self._gate, clock, notes
                )
            except Transient as failure:
                asked = f" It asked to wait {failure.wait:g} s." if failure.wait else ""
                tries = f"{len(notes) + 1} {'tries' if notes else 'try'}"
                raise ProviderError(f"{self.endpoint.model} failed after {tries}: {failure}{asked}") from None
            describe(params_of(call, refused, self.endpoint.stream) | _facts(done))
        self._refused.update({option: value_of(option, call) for option in refused})
        if len(done.samples) < call.n and done.prompt_tokens:
            self.samples_per_call = len(done.samples)
            notes.append(f"{self.endpoint.model} gave {len(done.samples)} of {call.n} samples; asked again.")
        if call.max_tokens < asked_for:
            small = "limit on replies" if call.max_tokens == self._reply_limit else "window"
            notes.append(
                f"{self.endpoint.model} has a small {small}; capped replies at {call.max_tokens} tokens."
            )
        for option in quirks.OPTIONAL:
            if option in refused:
                instead = f"sent '{option.replaced_by}'" if option.replaced_by else "dropped it"
                notes.append(f"{self.endpoint.model} refuses '{option.name}'; {instead}.")
        return replace(done, notes=notes + done.notes, refused=frozenset(option.name for option in refused))

    async def _request(self, call: Call, refused: set[quirks.Optional]) -> Completion:
        import openai

        params = params_of(call, refused, self.endpoint.stream)
        try:
            async with asyncio.timeout(self.endpoint.call_timeout_s):
                reply = await self.send(params)
            if reply.get("error") or not reply.get("choices"):
                if usage := usage_of(reply):  # it was billed, so the meter must see it
                    return Completion([Sample("", "failed")] * call.n, *usage, self.cost(*usage))
                raise ValueError(reply.get("error") or "it holds no choices")
            return await self._read(reply, call)
        except TimeoutError:
            failure: Exception = Transient("no reply came in time (call_timeout_s)")
        except openai.OpenAIError as error:
            text = text_of_error(error) if getattr(error, "status_code", None) == 400 else ""
            if quirks.CUT.search(text):  # the tokens were written, although no usage is given
                spent = await self.count(call.messages), call.n * _cap_of(call)
                note = f"{self.endpoint.model} reported a cut reply as an error, so its tokens are estimated."
                return Completion([Sample("", "cut")] * call.n, *spent, self.cost(*spent), [note])
            if quirks.FILTERED.search(text):
                return Completion([Sample("", "filtered")] * call.n, 0, 0)
            failure = self._classify(error, params, call)
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
            if isinstance(error, InputError):
                raise
            failure = Transient(f"the reply is not a chat completion ({self._brief(error)})")
        raise failure  # outside the handler, so that the original, which may quote the key, is not attached

    async def _read(self, reply: Json, call: Call) -> Completion:
        scrubber = Scrubber(self.key())
        samples, notes, reply = [], [], scrubber.whole(reply)
        for choice in reply["choices"][: call.n]:
            sample = sample_of(choice, may_call="tools" in call.params)
            if (clean := scrubber.whole(sample.text)) != sample.text:  # a key that spans content parts
                sample = replace(sample, text=clean, tokens=())
                choice = choice | {"message": choice["message"] | {"content": clean}, "logprobs": None}
            samples.append(replace(sample, origin=reply | {"choices": [choice]}))
        usage = usage_of(reply)
        prompt = " ".join(text_of(message.get("content")) for message in call.messages)
        gaps = prompt.count(" ") + prompt.count("\n") + prompt.count("\t")  # far quicker to count than words
        if usage is None:
            usage = await self.count(call.messages), sum(estimate_tokens(sample.text) for sample in samples)
            notes.append(f"{self.endpoint.model} reported no usage, so its tokens are estimated.")
        elif (least := usage[0] / quirks.KEPT_SHARE_OF_PROMPT) <= gaps and least < (
            words := len(prompt.split())
        ):
            notes.append(
                f"{self.endpoint.model} counted {usage[0]} prompt tokens for {words} words: "
                "it may have dropped text (truncated the prompt)."
            )
        if not usage[1]:  # LiteLLM turns Azure's error for a cut reply into such a reply
            usage = usage[0], _cap_of(call) * sum(sample.ending == "cut" for sample in samples)
        return Completion(samples, *usage, self.cost(*usage), notes)

    def _classify(self, error: Any, sent: Json, call: Call) -> Exception:
        """The exception for an SDK error: a refusal to adapt to, a transient failure or a final one."""
        model, status = self.endpoint.model, getattr(error, "status_code", None)
        said, text = self._brief(message_of(error)), text_of_error(error)
        if status is None:
            return Transient(f"cannot reach the server ({said})")
        if status in (*quirks.REFUSAL_STATUSES, 413):
            cap = sent.get("max_tokens") or sent.get("max_completion_tokens") or 0
            if (window := quirks.window_taken_by_reply(text)) and cap > window // 4 > 0:
                return NoRoom(window)
            if status == 413 or quirks.TOO_LONG.search(text):
                return TooLong(f"The prompt is too long for {model}: {said}")
            if limit := quirks.reply_limit(said, cap):
                return OverLimit(limit)
            named = quirks.refused(status, text, getattr(error, "param", None), set(sent))
            if options := [option for option in named if may_drop(option, call)]:
                return Refused(options)
        if self.lacks_key(status, text):
            return self.no_key()
        if quirks.is_out_of_quota(text):
            return ProviderError(f"{model} is out of quota: {said}", permanent=True)
        if status in quirks.RETRY_STATUSES or status >= 500:
            return Transient(f"HTTP {status} ({said})", wait_asked(error), status in (429, 503), status)
        return ProviderError(
            f"{model} answered HTTP {status}: {said}", status in (401, 402, 403, 404), status
        )

    def lacks_key(self, status: int, text: str) -> bool:
        """Whether an error means that no API key was given."""
        return status == 401 and not self.key()

    def _brief(self, error: object) -> str:
        """An error's message on one short line, with secrets removed."""
        return " ".join(redact_error(str(error), self.key()).encode(errors="replace").decode().split())[:300]


def _cap_of(call: Call) -> int:
    """The tokens that a reply has spent if it was cut, or 0 where only the server knows its cap."""
    return call.max_tokens if call.max_tokens < UNCAPPED else 0


def _facts(done: Completion) -> Json:
    """What a span says of a call that was answered."""
    replies = [dict(sample.origin) for sample in done.samples if sample.origin]
    whole = replies[0] | {"choices": [reply["choices"][0] for reply in replies]} if replies else {}
    return facts_of(whole) | {"input_tokens": done.prompt_tokens, "output_tokens": done.completion_tokens}
