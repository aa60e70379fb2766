"""One step of the loop. Serving and recording both take their steps here, so a replay matches a request."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace

from mstack.control import full_review
from mstack.episode import Action, Episode, Move
from mstack.errors import Overloaded
from mstack.loop.moves.assess import assess
from mstack.loop.moves.full_review import stages
from mstack.loop.moves.revise import revise
from mstack.loop.moves.sample import sample
from mstack.loop.moves.shortcut import for_the_judge
from mstack.loop.moves.tools import Tools
from mstack.loop.moves.verify import verify
from mstack.runtime.clock import Clock


async def step(move: Move, episode: Episode, tools: Tools, clock: Clock) -> AsyncIterator[Episode]:
    """Make a move and run the checks that follow it, within the clock's time cap.

    It yields the episode after the move itself, and again after each check. The last one is the outcome.
    If a check then fails or runs out of time, the caller still has what was paid for.
    """
    if move.action == Action.SAMPLE:
        if episode.generates:  # `check` is given its samples
            episode = await clock.within(sample(episode, tools, move.k))
        yield episode
        if clock.refusal:
            yield await _without_local_models(episode, tools, clock.refusal)
        else:
            yield await clock.within(assess(episode, tools))
    elif move.action in (Action.VERIFY, Action.REVISE):
        make = verify if move.action == Action.VERIFY else revise
        before, episode = episode, full_review.opened(episode, await clock.within(make(episode, tools)))
        yield episode
        for stage in stages(before, episode):
            yield (episode := await clock.within(stage(episode, tools)))
    else:
        yield await clock.within(tools.extra_moves[move.action](episode, tools))


async def _without_local_models(episode: Episode, tools: Tools, refusal: Overloaded) -> Episode:
    """Leave the reply to the claims judge, as the local models were too busy. With none, raise `refusal`."""
    if not (draft := await asyncio.to_thread(for_the_judge, episode, tools)):
        raise refusal
    # The passages are not those that a certificate saw, and a capped move ends its guarantee.
    capped = {**episode.capped, Action.SAMPLE: "the local models were too busy, so only the judge checked"}
    return replace(episode, draft=draft, capped=capped)
