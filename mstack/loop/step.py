"""One step of the loop. Serving and recording both take their steps here, so a replay matches a request."""

from __future__ import annotations

from collections.abc import AsyncIterator

from mstack.control import full_review
from mstack.episode import Action, Episode, Move
from mstack.loop.moves.assess import assess
from mstack.loop.moves.full_review import stages
from mstack.loop.moves.revise import revise
from mstack.loop.moves.sample import sample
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
        if clock.refusal:  # what a check would rest on was prepared without the models
            raise clock.refusal
        yield await clock.within(assess(episode, tools))
    elif move.action in (Action.VERIFY, Action.REVISE):
        make = verify if move.action == Action.VERIFY else revise
        before, episode = episode, full_review.opened(episode, await clock.within(make(episode, tools)))
        yield episode
        for stage in stages(before, episode):
            yield (episode := await clock.within(stage(episode, tools)))
    else:
        yield await clock.within(tools.extra_moves[move.action](episode, tools))
