"""Applying the interventions that are in force to a policy."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mstack.config import Route
from mstack.control import judging
from mstack.control.confidence import PRIOR, Confidence
from mstack.control.estimates import Outlook
from mstack.control.ladder import LadderPolicy
from mstack.control.lagrangian import LagrangianPolicy
from mstack.control.policy import Policy, ThresholdPolicy
from mstack.episode import HIGH_STAKES, Action, Episode, Move
from mstack.hashing import hashed

# The interventions that give an answer a second look, with the PROBE move, before it goes out.
SECOND_LOOKS = frozenset(
    {"search_opposite", "drop_suggestion", "ask_independently", "reorder", "ask_both_ways"}
)

_SPENDING = (Action.SAMPLE, Action.VERIFY, Action.REVISE)


def shift_log_odds(p: float, shift: float) -> float:
    """The probability `p` with `shift` added to its log-odds."""
    odds = min(p, 1 - 1e-6) * math.exp(shift)
    return odds / (odds + 1 - min(p, 1 - 1e-6)) if shift else p


@dataclass(frozen=True)
class Corrections:
    """The interventions in force on a route, and how much they lower confidence."""

    names: frozenset[str] = frozenset()
    shift: float = 0.0  # what `recalibrate` adds to the log-odds of confidence
    keep: float = 1.0  # what `discount` multiplies confidence by

    def confidence(self, p: float) -> float:
        """Lower a confidence by `shift` or by `keep`, whichever does more, as the two mend the same fault."""
        return min(shift_log_odds(p, self.shift), p * self.keep)

    def affecting_decisions(self, is_calibrated: bool) -> frozenset[str]:
        """The names of the interventions that can change a decision.

        `shed` is not one under a calibrated policy, which spends by design.
        """
        return self.names - {"propose_recalibration", *["shed"] * is_calibrated}

    def apply(self, policy: Policy) -> Policy:
        """The policy as these interventions change it, or the same policy if none does."""
        names = self.affecting_decisions(isinstance(policy, LagrangianPolicy | LadderPolicy))
        if not names:
            return policy
        changed = policy
        if isinstance(policy, LagrangianPolicy):
            changed = _LoweredPolicy(policy.estimates, policy.rule, self)
        elif isinstance(policy, ThresholdPolicy):
            lowered = _LoweredConfidence(policy.confidence.sourced, policy.confidence.unsourced, self)
            changed = replace(policy, confidence=lowered)
        return _CorrectedPolicy(policy, changed, replace(self, names=names))


@dataclass(frozen=True)
class _LoweredConfidence(Confidence):
    """The threshold policy's confidence, lowered by the corrections."""

    corrections: Corrections

    def __call__(self, episode: Episode) -> float | None:
        p = super().__call__(episode)
        return p and self.corrections.confidence(p)


@dataclass(frozen=True)
class _LoweredPolicy(LagrangianPolicy):
    """A calibrated policy whose confidence is lowered by the corrections."""

    corrections: Corrections

    def estimate(self, episode: Episode) -> tuple[Outlook, float | None]:
        view, p = super().estimate(episode)
        if p is None:
            return view, p
        return view._replace(confidence=np.array([p := self.corrections.confidence(p)])), p


@dataclass(frozen=True)
class _CorrectedPolicy:
    """A policy that wraps `inner` to stop its spending early, or to give an answer a second look."""

    original: Policy
    inner: Policy
    corrections: Corrections

    @property
    def confidence(self) -> Callable[[Episode], float | None]:
        return self.inner.confidence

    def __call__(self, episode: Episode) -> Move:
        if episode.swayed:
            return Move(Action.ABSTAIN, episode.swayed)
        if why := self._reason_to_stop(episode):
            spared = [Action.VERIFY] if judging.is_due(episode, PRIOR(episode)) else []
            closed = {action: why for action in _SPENDING if action not in spared}
            episode = replace(episode, capped={**closed, **episode.capped})
        move = self.inner(episode)
        is_due = self.corrections.names & SECOND_LOOKS and not (
            episode.probed or Action.PROBE in episode.capped
        )
        if is_due and move.action == Action.EMIT and self.confidence(episode) is not None:
            return Move(Action.PROBE, "The route has shown a bias, so the answer gets a second look.")
        return move

    def _reason_to_stop(self, episode: Episode) -> str | None:
        """The reason to spend no more on an episode, or None if spending may go on."""
        names, path = self.corrections.names, episode.confidences
        if episode.stakes >= HIGH_STAKES or not path:
            return None
        if "stop_earlier" in names and any(b <= a for a, b in itertools.pairwise(path)):
            return "spending stopped, as it was not raising confidence"
        if "shed" in names and path[-1] >= episode.route.min_confidence:
            return "further checks were shed, as the route is near its budget"
        return None

    def digest(self, route: Route) -> str:
        own = self.corrections
        return hashed([self.original.digest(route), sorted(own.names), own.shift, own.keep])
