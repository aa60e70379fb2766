"""The online loop: ask the policy for a move, make it, and repeat until it emits or abstains."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from mstack.control import judging
from mstack.control.confidence import PRIOR
from mstack.control.policy import Policy
from mstack.episode import Action, Episode, Move
from mstack.errors import (
    CheckerError,
    ConfigError,
    InputError,
    MStackError,
    NoVerdict,
    OutOfTime,
    Overloaded,
    ProviderError,
)
from mstack.loop.moves.assess import unassessed
from mstack.loop.moves.tools import Tools
from mstack.loop.step import step
from mstack.providers.meter import OverBudget
from mstack.result import Event
from mstack.runtime.clock import Clock
from mstack.runtime.tracing import span

_PAID = (Action.SAMPLE, Action.VERIFY, Action.REVISE, Action.PROBE)


async def run(
    episode: Episode, tools: Tools, policy: Policy, clock: Clock, trace: list[Event]
) -> tuple[Episode, Move]:
    """Take the policy's moves until it emits or abstains, and return the last episode with that decision.

    An event is added to `trace` after each move, so a request that fails keeps its history.
    """

    @contextmanager
    def traced(move: str, why: str, values: dict[str, float]) -> Iterator[None]:
        with span(move) as describe:
            yield
            draft, meter = episode.draft, tools.meter
            is_final = move in (Action.EMIT, Action.ABSTAIN)
            event = Event(
                move=move,
                why=why,
                k=len(episode.samples),
                draft=draft.sample.text if draft else None,
                confidence=policy.confidence(episode),
                signals=episode.signals,
                tokens=meter.usage.total_tokens,
                seconds=clock.elapsed(),
                notes=meter.take_notes(),
                steps=list(draft.steps) if draft and not is_final else [],
                values=values,
            )
            trace.append(event)
            describe(k=event.k, confidence=event.confidence, tokens=event.tokens)

    outages: list[ProviderError] = []
    if not episode.generates:
        with traced("check", "The answer was given, so none is generated.", {}):
            # This step draws nothing. It runs the checks that follow a sample on the given ones.
            episode = await _try_step(Move(Action.SAMPLE, "", 1), episode, tools, clock, outages)

    while (move := policy(episode)).action in _PAID:
        with traced(move.action.value, move.why, move.values):
            episode = await _try_step(move, episode, tools, clock, outages)
            episode = replace(episode, tokens=tools.meter.usage.total_tokens)
            is_evidence = move.action not in (*episode.capped, Action.PROBE)
            if is_evidence and (p := policy.confidence(episode)) is not None:
                episode = replace(episode, confidences=(*episode.confidences, p))

    if outages and move.action == Action.ABSTAIN:
        raise outages[-1]  # the model might have answered: an outage is never passed off as doubt
    with traced(move.action.value, move.why, move.values):
        return episode, move


async def _try_step(
    move: Move, episode: Episode, tools: Tools, clock: Clock, outages: list[ProviderError]
) -> Episode:
    """Take a step. If it fails where there is already an answer, rule out that move and keep the answer."""
    is_checking_samples = False
    try:
        async for reached in step(move, episode, tools, clock):
            episode, is_checking_samples = reached, move.action == Action.SAMPLE
    except (InputError, OutOfTime, ProviderError) as error:
        if isinstance(error, Overloaded):
            clock.refusal = clock.refusal or error
        if is_checking_samples and isinstance(error, CheckerError | OutOfTime):
            # A plug-in that was stopped for overload reports that as its own failure.
            episode = _rule_out(episode, move.action, clock.refusal or error, tools)
            return await asyncio.to_thread(_after_a_failed_check, episode)  # a long reply is slow to split
        if episode.draft is None or type(error) is ConfigError:
            raise
        if isinstance(error, ProviderError):
            outages.append(error)
        episode = _rule_out(episode, move.action, error, tools)
        if move.action == Action.VERIFY and _is_a_failed_checker(episode, error):
            episode = replace(episode, unchecked=episode.capped[Action.VERIFY])
    return episode


def _after_a_failed_check(episode: Episode) -> Episode:
    """The episode to go on with when the check of new samples fails.

    A draft from earlier samples stands. If there is none, the first sample becomes an unchecked draft.
    """
    if episode.draft:
        return episode
    draft = unassessed(episode.samples[0], episode.question)
    return replace(episode, draft=draft, unchecked=episode.capped[Action.SAMPLE])


def _is_a_failed_checker(episode: Episode, error: MStackError) -> bool:
    """Whether the judge's failure leaves a draft unchecked. One that already has a fault keeps it."""
    draft = episode.draft
    assert draft is not None
    if episode.stage != "sampled" or draft.faulty_claims or draft.vetoed:
        return False
    is_down = isinstance(error, OutOfTime | ProviderError)
    return isinstance(error, CheckerError) or (is_down and judging.is_due(episode, PRIOR(episode)))


def _rule_out(episode: Episode, failed: Action, error: MStackError, tools: Tools) -> Episode:
    """Mark as capped the moves that an error puts out of reach. The policy then decides on what is known."""
    tools.meter.notes.append(f"This move was not finished. {error}")
    if isinstance(error, CheckerError):
        logging.getLogger("mstack").warning("%s", error)
        cause = str(error).rstrip(".").replace("The", "the", 1) if isinstance(error, NoVerdict) else ""
        closed = dict.fromkeys(_PAID, cause or "a checker failed")
    elif isinstance(error, OutOfTime):
        cap = f"the time cap of {episode.route.budget.timeout_s:g} s"
        is_early = isinstance(error, Overloaded)
        closed = dict.fromkeys(
            _PAID, f"the checks could not finish within {cap}" if is_early else f"{cap} was reached"
        )
    elif isinstance(error, ProviderError):
        closed = dict.fromkeys(_PAID, "the provider failed before the checks were done")
    elif isinstance(error, OverBudget):
        closed = {
            failed: f"the token cap of {episode.route.budget.max_tokens} was reached (budget.max_tokens)"
        }
    else:
        closed = {failed: f"the {failed} prompt was too long for the model"}
    return replace(episode, capped={**episode.capped, **closed})
