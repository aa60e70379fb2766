"""The frozen policy that a ladder tests, and the outcome that it logs with each request.

It is the threshold policy under one manifest and one set of thresholds. Only requests that it served in
exactly the same way may test it together, so each outcome names its behaviour and its variant.
"""

from __future__ import annotations

import itertools
import sys
from dataclasses import dataclass, replace
from typing import Any

from mstack.config import Route
from mstack.control.policy import ThresholdPolicy
from mstack.control.states import observe
from mstack.episode import Action, Episode
from mstack.hashing import hashed
from mstack.learn.identity import manifest
from mstack.loop.certificate_status import unfinished
from mstack.loop.hooks import Finished
from mstack.loop.moves.sample import prompt_for
from mstack.loop.moves.tools import Tools
from mstack.runtime.hub import PRECISIONS, own_precision

THRESHOLDS = ("min_confidence", "sure_confidence", "citation_gate", "mean_tokens")


@dataclass(frozen=True)
class Variant:
    """What differs among the requests of one behaviour, and changes their scores. A certificate pins it."""

    precision: str | None  # of the local models
    is_plain: bool  # whether the first sample answered the caller's messages with nothing added
    has_logprobs: bool  # whether the first sample had them

    def of(self, behaviour: str) -> str:
        """What the log files an outcome under."""
        return f"{behaviour} {self.precision} {self.is_plain:d}{self.has_logprobs:d}"

    def admits(self, behaviour: str) -> set[str]:
        """The outcomes that count as this variant's. One that used no local model holds in any precision."""
        return {self.of(behaviour), replace(self, precision=None).of(behaviour)}


VARIANTS = [Variant(*one) for one in itertools.product((None, *PRECISIONS), (False, True), (False, True))]


def cannot_freeze(route: Route) -> bool:
    """Whether the route's signals move with its traffic, as the weights of `paths` and `novelty` do."""
    return bool(route.paths or route.novelty)


def thresholds(route: Route) -> dict[str, str]:
    """The settings that steer the threshold policy, and that the manifest does not list."""
    values = route.min_confidence, route.sure_confidence, route.citation_gate, route.budget.mean_tokens or 0
    return {name: repr(float(value)) for name, value in zip(THRESHOLDS, values, strict=True)}


def fingerprint(route: Route) -> dict[str, str]:
    """All that a ladder's certificate is bound to, entry by entry."""
    return manifest(route) | thresholds(route)


def behaviour_id(recordings_id: str, route: Route) -> str:
    """A hash that changes whenever the frozen policy could make other moves, or give other scores."""
    return hashed([recordings_id, thresholds(route)])[:16]


def outcome(finished: Finished, behaviour: str) -> dict[str, Any]:
    """What a ladder needs to know of a request. It holds no text.

    Its `score` is None unless the frozen policy emits an answer that could carry a guarantee.
    """
    episode, tools, route = finished.episode, finished.tools, finished.settings.route
    assert episode.draft is not None
    policy, score = ThresholdPolicy(), None
    is_whole = observe(episode).status != "chat" and not unfinished(episode, tools.meter.cut_a_reply)
    is_whole = is_whole and not tools.meter.judges.stand_in  # another judge's score carries no guarantee
    if is_whole and policy(episode).action == Action.EMIT:
        score = policy.confidence(episode)
    may_have_run_a_model = (
        route.local_checks and "torch" in sys.modules
    )  # asking for the precision imports it
    precision = (finished.settings.precision or own_precision()) if may_have_run_a_model else None
    variant = Variant(precision, episode.plain_first, bool(episode.samples[0].tokens))
    return {
        "behaviour": variant.of(behaviour),
        "score": score,
        "claims": len(episode.draft.claims),
        "spans": [(claim.start, claim.end) for claim in episode.draft.claims],
        "traffic": finished.request.traffic(route),
        "prompt": first_prompt_id(episode, tools) if episode.generates else None,
        "is_first_whole": episode.samples[0].ending == "complete" and not episode.samples[0].tool_calls,
    }


def first_prompt_id(episode: Episode, tools: Tools) -> str:
    """A hash of the first sample's prompt. It is too short to confirm a guess at an erased text."""
    prompt = list(tools.messages) if episode.plain_first else prompt_for(episode.route, episode, tools)
    return hashed(prompt)[:4]
