"""The policy interface, the moves that a state allows, and the threshold policy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Protocol

from mstack.config import Route
from mstack.control import full_review, judging, reasons
from mstack.control.confidence import PRIOR, Confidence
from mstack.episode import HIGH_STAKES, Action, Episode, Move
from mstack.hashing import hashed
from mstack.version import __version__

UNFAMILIAR = 0.98  # a question whose novelty signal is above this is unlike the route's usual ones
_FOR_THE_JUDGE = "The checks that cost no tokens cannot clear the reply, so the judge reads it."


class Policy(Protocol):
    """Chooses the next move for an episode."""

    @property
    def confidence(self) -> Callable[[Episode], float | None]:
        """A function that gives the probability that an episode's draft is right, or None if unknown."""

    def __call__(self, episode: Episode) -> Move: ...

    def digest(self, route: Route) -> str:
        """A hash that changes whenever the policy could decide otherwise on this route."""


def allowed(episode: Episode) -> set[Action]:
    """The paid moves that are still possible. None leads back to an earlier state, so every episode ends."""
    moves = set()
    if episode.stage == "sampled":
        if episode.generates and len(episode.samples) < episode.route.sample_sizes[-1]:
            moves.add(Action.SAMPLE)
        if episode.has_judge:
            moves.add(Action.VERIFY)
    if episode.may_revise:
        moves.add(Action.REVISE)
    return moves - episode.capped.keys()


@dataclass(frozen=True)
class ThresholdPolicy:
    """The policy of a route that is not calibrated, which goes by two thresholds on confidence.

    From `sure_confidence` up it emits at once. Below that it makes the paid moves that could help, and then
    emits only if the confidence reaches `min_confidence`.
    """

    confidence: Confidence = PRIOR

    def __call__(self, episode: Episode) -> Move:
        route, draft = episode.route, episode.draft
        careful = _reason_for_care(episode)
        if draft is None:
            if careful:
                why = f"{careful}, so all samples are drawn at once."
                return Move(Action.SAMPLE, why, route.sample_sizes[-1])
            return Move(Action.SAMPLE, "Start with the fewest samples.", route.samples[0])
        if settled := reasons.settled(episode):
            return settled
        p = self.confidence(episode)
        is_due = judging.is_due(episode, PRIOR(episode))
        doubted = careful or draft.signals.get("tiny_prm", 1) < 0.5 or full_review.triggers(episode)
        is_high = episode.is_cleared or (p or 0) >= max(route.sure_confidence, route.min_confidence)
        sure = p is not None and is_high and not doubted
        spent = route.budget.mean_tokens is not None and episode.tokens >= route.budget.mean_tokens
        if not (sure or spent) and (move := _useful_move(episode, p)):
            return move
        if is_due and Action.VERIFY in allowed(episode) and not draft.vetoed:
            return Move(Action.VERIFY, _FOR_THE_JUDGE)
        is_faulted = is_due or draft.vetoed or draft.wrong_steps or full_review.objection(episode)
        is_faulted = is_faulted or judging.objection(episode)
        if p is not None and p >= route.min_confidence and not is_faulted:
            return reasons.uncited(episode) or Move(Action.EMIT, reasons.emitted(episode, p))
        return Move(Action.ABSTAIN, reasons.withheld(episode, p, route.min_confidence))

    def digest(self, route: Route) -> str:
        return hashed(["threshold", __version__, asdict(self.confidence), route.digest()])


def _reason_for_care(episode: Episode) -> str | None:
    """Why the request should get every check (high stakes or an unfamiliar question), or None."""
    if episode.stakes >= HIGH_STAKES:
        return "The stakes are high"
    is_new = episode.features.get("novelty", 0) > UNFAMILIAR
    return "The question is unlike the route's usual ones" if is_new else None


def _useful_move(episode: Episode, p: float | None) -> Move | None:
    """The next paid move that could change the decision on a draft, or None if there is none."""
    assert episode.draft is not None
    claims, moves, k = episode.draft.claims, allowed(episode), len(episode.samples)
    if episode.draft.checked_by == "judge":
        is_mendable = episode.draft.wrong_steps or full_review.is_mendable(episode)
        why = f"Failing claims: {len(episode.draft.faulty_claims)} of {len(claims)}."
        return Move(Action.REVISE, why) if Action.REVISE in moves and is_mendable else None
    by_claims = episode.judges_claims(episode.draft) and Action.VERIFY in moves
    if by_claims and (episode.sourced or episode.draft.checked_by is None):
        return Move(Action.VERIFY, _FOR_THE_JUDGE)  # with sources, more samples would add nothing to that
    if episode.sourced and p is None:
        return None  # the checker cannot read this, and no move changes that
    faulty = episode.draft.faulty_claims
    failing = len(faulty)
    holding = any(claim not in faulty and (claim.score or 0) >= 0.5 for claim in claims)
    # A worked answer without its conclusion is no answer.
    essential = episode.draft.vetoed or any(claim.conclusion and claim.failing for claim in claims)
    partly_good = bool(failing) and holding and not essential
    unanimous = k > 1 and episode.draft.signals.get("vote", 0) > 1 - 0.5 / k
    is_moot = episode.sourced and (partly_good or full_review.lacks_a_source(episode))
    if Action.SAMPLE in moves and not (unanimous or is_moot):
        why = "One sample leaves doubt." if k == 1 else f"The {k} samples do not all agree."
        return Move(Action.SAMPLE, why, next(more for more in episode.route.samples if more > k))
    if Action.REVISE in moves and (step := episode.draft.broken_link):
        return Move(Action.REVISE, f"A step is wrong, by {step.by}, so the answer is redone from there.")
    if episode.draft.vetoed:
        return None  # the verifier did not say where the error is
    if by_claims:
        return Move(Action.VERIFY, _FOR_THE_JUDGE)
    mendable = partly_good or (episode.sourced and any(claim.verdict == "contradicted" for claim in claims))
    if Action.REVISE in moves and mendable:  # the new text is judged, and reviewed if a trigger holds for it
        return Move(Action.REVISE, f"Failing claims: {failing} of {len(claims)}.")
    if Action.VERIFY in moves and (held := full_review.triggers(episode)):
        return Move(Action.VERIFY, f"The full review is due: {', '.join(held).replace('_', ' ')}.")
    if Action.VERIFY in moves and not failing:  # no verdict can lift an answer over a failing claim
        return Move(Action.VERIFY, "No claim fails, but a second opinion could change the decision.")
    if Action.REVISE in moves and full_review.is_mendable(episode):
        return Move(Action.REVISE, "The full review found fault with the answer.")
    return None
