"""Running one request through every state, so that any policy can be replayed on it."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from mstack.config import Endpoint, Route
from mstack.control.policy import ThresholdPolicy, allowed
from mstack.control.states import DRAFTED, START, action_to, observe, sample_sizes, size_at
from mstack.episode import Action, Episode, Message, Move
from mstack.errors import ConfigError, InputError, NoVerdict, OutOfTime, ProviderError
from mstack.learn.recordings import Cost, Recording
from mstack.loop.moves.tools import Tools
from mstack.loop.step import step
from mstack.providers.base import Call, Completion, Provider
from mstack.providers.meter import Meter
from mstack.result import Usage
from mstack.runtime.clock import Clock


class _MoveResult(NamedTuple):
    """The episode that a move led to, and what the move cost."""

    episode: Episode
    usage: Usage  # its seconds are those spent waiting for the provider
    checking_seconds: float

    @property
    def cost(self) -> Cost:
        return Cost(
            self.usage.total_tokens, self.usage.completion_tokens, self.usage.seconds + self.checking_seconds
        )


class Recorder:
    """Makes every move on one request, and records the states and costs.

    Each move gets the caps afresh, as no served request makes them all. Replay adds up the path it takes.
    A later move that runs out of time or is rejected is left out, or with `is_strict` its error is raised.
    """

    def __init__(
        self, route: Route, provider_for: Callable[[Endpoint], Provider], is_strict: bool = False
    ) -> None:
        self._route, self._provider_for, self._is_strict = route, provider_for, is_strict
        self._replies: dict[str, tuple[Completion, float]] = {}
        self._saved_seconds = 0.0
        self.tokens = 0  # really billed
        self.episodes: dict[str, Episode] = {}  # by node
        self.meter = Meter(
            route, lambda endpoint: _RecordedProvider(self, endpoint), Clock(route.budget.timeout_s)
        )
        self.meter.judges.may_stand_in = False  # a certificate rests on the first judge's verdicts alone

    async def record(self, first: Episode, tools: Tools, seconds: float) -> Recording:
        """Make every possible move from `first`, which took `seconds` to get to, and return the recording."""
        episodes, costs = self.episodes, dict[str, dict[str, Cost]]()
        episodes[START] = first
        rounds: list[_MoveResult] = []
        sizes = sample_sizes(first)
        for k in sizes:
            made = await self._make(str(k), rounds[-1].episode if rounds else first, tools)
            if made is None or len(made.episode.samples) < k:
                break
            rounds.append(made)
            episodes[str(k)] = made.episode
            for i, start in enumerate((0, *sizes)[: len(rounds)]):
                cost = self._in_one_round(rounds[i:], start, k)
                costs.setdefault(str(start), {})[str(k)] = cost._replace(
                    seconds=cost.seconds + seconds * (not i)
                )
        for stage in "vr":
            for node, episode in list(episodes.items()):
                state, to = observe(episode), node + stage
                has_draft = state.status in DRAFTED
                is_due = state.mendable if stage == "r" else has_draft and Action.VERIFY in allowed(episode)
                if is_due and (made := await self._make(to, episode, tools)):
                    episodes[to], costs.setdefault(node, {})[to] = made.episode, made.cost
        states = {node: observe(episode) for node, episode in episodes.items()}
        texts = {
            node: episode.draft.sample.text
            for node, episode in episodes.items()
            if episode.draft and states[node].status in DRAFTED
        }
        return Recording(states, costs, texts, usual_path(episodes, costs))

    async def _make(self, to: str, episode: Episode, tools: Tools) -> _MoveResult | None:
        """Make the move to the node `to`, or return None if it cannot be made on this request.

        An outage is raised, so that the row is tried again later.
        """
        action, clock = action_to(to), Clock(self._route.budget.timeout_s)
        self.meter.restart(clock)
        self._saved_seconds, has_draft = 0.0, episode.draft is not None
        try:
            times = []
            async for reached in step(Move(action, "", size_at(to)), episode, tools, clock):
                episode = reached
                times.append(clock.charged())
        except NoVerdict:  # a request that meets this carries no guarantee
            return None
        except (InputError, OutOfTime, ProviderError) as error:
            is_outage = isinstance(error, ProviderError) and (error.permanent or not error.status)
            is_outage |= self._is_strict and not isinstance(error, InputError)
            if is_outage or isinstance(error, ConfigError) or not has_draft:
                raise
            return None
        if self.meter.cut_a_reply:
            return None
        waited = times[0 if action == Action.SAMPLE else -1]  # the checks of samples call no provider
        usage = replace(self.meter.usage, seconds=waited + self._saved_seconds)
        return _MoveResult(episode, usage, clock.charged() - waited)

    def _in_one_round(self, rounds: Sequence[_MoveResult], start: int, k: int) -> Cost:
        """What these rounds would cost as one move: each call is billed for the prompt, and they overlap."""
        if len(rounds) == 1:
            return rounds[0].cost
        paths, used = self._route.paths or (self._route,), [made.usage for made in rounds]
        calls = sum(
            math.ceil(n / (self._provider_for(paths[turn].endpoint()).samples_per_call or n))
            for turn, n in Counter(i % len(paths) for i in range(start, k)).items()
        )
        prompt = sum(usage.prompt_tokens for usage in used) / sum(usage.calls for usage in used)
        completion = sum(usage.completion_tokens for usage in used)
        seconds = max(usage.seconds for usage in used) + sum(made.checking_seconds for made in rounds)
        return Cost(calls * prompt + completion, completion, seconds)

    async def ask(self, endpoint: Endpoint, call: Call, clock: Clock) -> Completion:
        """Call a provider, reusing the reply to an identical earlier call for one greedy sample.

        The same draft often leads at every number of samples, and its verdict and revision are then paid for
        once.
        """
        key = json.dumps([endpoint.model_dump(), call.messages, call.temperature])
        is_single = call.greedy_first and call.n == 1
        if is_single and key in self._replies:
            done, seconds = self._replies[key]
            self._saved_seconds += seconds
            return done
        started = clock.charged()
        done = await self._provider_for(endpoint).complete(call, clock)
        self.tokens += done.prompt_tokens + done.completion_tokens
        if is_single and all(sample.ending != "failed" for sample in done.samples):
            self._replies[key] = done, clock.charged() - started
        return done


class _RecordedProvider:
    """A provider whose calls go through a recorder."""

    def __init__(self, recorder: Recorder, endpoint: Endpoint) -> None:
        self._recorder, self._endpoint = recorder, endpoint
        real = recorder._provider_for(endpoint)
        self.answer_tokens, self.verdict_tokens = real.answer_tokens, real.verdict_tokens
        self.samples_per_call, self._count = real.samples_per_call, real.count

    async def count(self, messages: Sequence[Message]) -> int:
        return await self._count(messages)

    async def complete(self, call: Call, clock: Clock) -> Completion:
        return await self._recorder.ask(self._endpoint, call, clock)


def usual_path(episodes: dict[str, Episode], costs: dict[str, dict[str, Cost]]) -> list[str]:
    """The nodes that the threshold policy would visit, then "emit" or "abstain"."""
    policy, path, tokens = ThresholdPolicy(), [START], 0.0
    while True:
        node, episode = path[-1], episodes[path[-1]]
        move = policy(replace(episode, tokens=round(tokens)))
        if move.action in (Action.EMIT, Action.ABSTAIN):
            return [*path[1:], move.action.value]
        to = (
            str(move.k if episode.generates else 1) if move.action == Action.SAMPLE else node + move.action[0]
        )
        if to not in costs.get(node, {}):
            return [*path[1:], "abstain"]
        tokens += costs[node][to].tokens
        path.append(to)
