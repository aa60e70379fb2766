"""Making the provider calls of one request, counting them, and keeping them under the token cap."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mstack.config import Endpoint, Route
from mstack.episode import Message, Sample
from mstack.errors import InputError, ProviderError
from mstack.providers.base import UNCAPPED, Call, Completion, Provider, estimate_tokens
from mstack.providers.carried import carried, privacy
from mstack.providers.judges import Judges
from mstack.result import Usage
from mstack.runtime.clock import Clock

_SHORTEST_REPLY = 16  # with less room than this, a call would only buy a cut reply
_TEMPLATE_TOKENS = 40  # the part of an estimate that is for the chat template, and is already generous


class OverBudget(InputError):
    """The token cap leaves no room for a call. It reaches the caller only if it is the first."""


class Meter:
    """Makes one request's calls to its models, and adds up their usage."""

    def __init__(self, route: Route, provider_for: Callable[[Endpoint], Provider], clock: Clock) -> None:
        self._route, self.provider_for, self._clock = route, provider_for, clock
        self._seeds = random.Random(route.seed)
        self._undercount = 1.0  # how far the provider's own count has been above the estimate
        self._counted: set[Endpoint] = set()  # those that have given a count
        self.usage = Usage()
        self.notes: list[str] = []
        self.cut_a_reply = False  # whether the request's token cap cut one, and not the reply's own cap
        self.judges = Judges(route)

    def restart(self, clock: Clock) -> None:
        """Reset the usage and take a new clock. Seeds go on from where they were, or samples would repeat."""
        self._clock, self.usage, self.cut_a_reply = clock, Usage(), False
        self.judges.restart()

    def keep_private(self, settings: Mapping[str, Any] | None) -> None:
        """Add a logged request's privacy settings to every call, whatever the route's are now."""
        if settings:
            self._route = self._route.model_copy(update={"params": {**self._route.params, **settings}})
            self.judges.route = self._route

    def take_notes(self) -> list[str]:
        """Return the notes made since the last call, without repeats, and clear them."""
        notes, self.notes = list(dict.fromkeys(self.notes)), []
        return notes

    async def draw(
        self,
        path: Route,
        messages: Sequence[Message],
        n: int = 1,
        greedy_first: bool = False,
        params: Mapping[str, Any] | None = None,
        is_answer: bool = False,
    ) -> list[Sample]:
        """Draw `n` samples from a route or one of its paths, or as many as the token cap pays for."""
        endpoint = path.endpoint()
        cap = path.answer_tokens or self.provider_for(endpoint).answer_tokens
        params = {**carried(self._route.params), **(params or {}), **privacy(self._route.params)}
        samples: list[Sample] = []
        broken = 0  # rounds that were billed and ended in an error; asking again must fit the cap too
        while len(samples) < n and broken <= endpoint.retries:  # some servers ignore `n`
            before = self.usage.total_tokens
            try:
                wanted = Call(messages, n - len(samples), cap, path.temperature, greedy_first and not samples)
                drawn = await self._round(endpoint, replace(wanted, params=params, is_answer=is_answer))
            except OverBudget:
                if not (samples or broken):
                    raise
                break
            samples += [sample for sample in drawn if sample.ending != "failed"]
            if any(sample.ending == "failed" for sample in drawn):
                broken += 1
                if 2 * self.usage.total_tokens - before > self._route.budget.max_tokens:
                    break  # the cap cannot pay for the same again
        if not samples:
            raise ProviderError(f"{endpoint.model} failed after {broken} tries: the reply ended in an error.")
        return samples

    def judge(self) -> Provider:
        """The provider of the route's judge, or of its own model if it names no judge."""
        return self.provider_for(self._route.judge or self._route.endpoint())

    async def verdict(
        self, prompt: str | Sequence[Message], more_tokens: int = 0, schema: Mapping[str, Any] | None = None
    ) -> Sample:
        """A reply from the route's judge, or from one that stands in. It has room for `more_tokens`."""
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt

        async def ask(judge: Endpoint, params: Mapping[str, Any]) -> Sample:
            cap, temperature = self.provider_for(judge).verdict_tokens + more_tokens, self._route.temperature
            (reply,) = await self._round(judge, Call(messages, 1, cap, temperature, True, 0, params, schema))
            return reply

        return await self.judges.ask(ask, self._clock, self.notes)

    async def _round(self, endpoint: Endpoint, wanted: Call) -> list[Sample]:
        """Get samples in concurrent calls that stay under the cap even if every reply runs to its end."""
        provider, n, cap = self.provider_for(endpoint), wanted.n, wanted.max_tokens
        estimate = await provider.count(wanted.messages)
        estimate += sum(
            estimate_tokens(str(wanted.params.get(name, ""))) for name in ("tools", "response_format")
        )
        estimate += estimate_tokens(str(wanted.schema or ""))
        prompt = round(estimate * self._undercount)
        left = self._route.budget.max_tokens - self.usage.total_tokens
        per_call = provider.samples_per_call or n
        for count in range(n, 0, -1):
            sizes = [min(per_call, count - done) for done in range(0, count, per_call)]
            room = (left - prompt * len(sizes)) // count
            if room >= min(cap, _SHORTEST_REPLY):
                break
        else:
            raise OverBudget(
                f"The prompt takes about {prompt} tokens, which leaves no room for an answer under "
                f"the cap of {self._route.budget.max_tokens} (budget.max_tokens)."
            )

        if endpoint not in self._counted and not endpoint.model.startswith("local/"):
            # Some tokenizers count twice the estimate, so that is kept free until the server has counted.
            margin = max(prompt - _TEMPLATE_TOKENS, 0) * len(sizes) // count
            room = max(room - margin, room // 2, min(room, _SHORTEST_REPLY))
        if room < cap < UNCAPPED and wanted.is_answer and cap != provider.answer_tokens:
            self.notes.append(f"budget.max_tokens lowered the reply's cap from {cap} to {room} tokens.")

        async def one(size: int, greedy: bool) -> list[Sample]:
            # Each call has its own seed, so that a cache cannot serve it another call's reply.
            seed = self._seeds.getrandbits(31)
            call = replace(wanted, n=size, max_tokens=min(cap, room), greedy_first=greedy, seed=seed)
            done = await provider.complete(call, self._clock)
            self._undercount = max(self._undercount, done.prompt_tokens / estimate)
            self._counted.add(endpoint)
            self._bill(endpoint, done)
            self.cut_a_reply |= room < cap and any(sample.ending == "cut" for sample in done.samples)
            return done.samples

        calls = (one(size, wanted.greedy_first and i == 0) for i, size in enumerate(sizes))
        samples = []
        # Every call is awaited, even after one fails, so that all that is billed is counted.
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            samples += outcome
        return samples

    def _bill(self, endpoint: Endpoint, done: Completion) -> None:
        cost, usage = done.cost, self.usage
        if price := endpoint.price:
            cost = (done.prompt_tokens * price.input + done.completion_tokens * price.output) / 1e6
        self.usage = replace(
            usage,
            calls=usage.calls + 1,
            prompt_tokens=usage.prompt_tokens + done.prompt_tokens,
            completion_tokens=usage.completion_tokens + done.completion_tokens,
            total_tokens=usage.total_tokens + done.prompt_tokens + done.completion_tokens,
            cost=None if cost is None or usage.cost is None else usage.cost + cost,
        )
        self.notes += done.notes
