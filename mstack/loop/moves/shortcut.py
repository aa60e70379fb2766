"""Sending a reply straight to the claims judge, where no other check could settle it."""

from __future__ import annotations

from mstack.episode import Draft, Episode
from mstack.evaluate.judge.claims import claims_of
from mstack.loop.moves.programs import program
from mstack.loop.moves.tools import Tools
from mstack.monitor.stated import stated_signals
from mstack.monitor.tokens import token_signals
from mstack.text.claims.smalltalk import is_courtesy
from mstack.text.words import wording


def for_the_judge(episode: Episode, tools: Tools) -> Draft | None:
    """The only sample as a draft for the claims judge, or None if it must be assessed in full.

    It spares most replies their splitting into claims for a local checker that would not be asked.
    """
    route, (sample, *others) = episode.route, episode.samples
    has_another_checker = route.checkers.grounding or route.tiny_prm or episode.weighs_judge
    if others or has_another_checker or not (episode.sourced and episode.has_claims_judge):
        return None
    if sample.ending != "complete" or sample.tool_calls or program(sample, route):
        return None
    if Draft(sample, "claims").is_the_set_word or is_courtesy(tools.last_said):
        return None
    may_be_cleared = route.local_checks and route.judge_when == "auto"
    if may_be_cleared and wording(sample.text) in wording(" ".join(tools.sources)):
        return None
    signals = token_signals(sample.tokens) | stated_signals(sample.text, episode.brier)
    return Draft(sample, "claims", claims_of(sample.text), signals)
