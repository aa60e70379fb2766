"""Carrying out the policy's moves."""

from __future__ import annotations

from mstack.actions.assess import assess, unassessed
from mstack.actions.review import stages
from mstack.actions.revise import revise
from mstack.actions.sample import sample
from mstack.actions.second_look import second_look
from mstack.actions.tools import Tools
from mstack.actions.verify import verify
from mstack.episode import Action, Episode, Move

__all__ = ["Tools", "assess", "perform", "stages", "unassessed"]


async def perform(move: Move, episode: Episode, tools: Tools) -> Episode:
    if move.action == Action.SAMPLE:
        return await sample(episode, tools, move.k)
    return await {Action.VERIFY: verify, Action.REVISE: revise, Action.PROBE: second_look}[move.action](
        episode, tools
    )
