"""The policy that a ladder certifies: the threshold policy's own moves, and then one last threshold."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property

from mstack.config import Route
from mstack.control import reasons
from mstack.control.policy import ThresholdPolicy
from mstack.episode import Action, Episode, Move
from mstack.hashing import hashed


@dataclass(frozen=True)
class LadderPolicy(ThresholdPolicy):
    """Makes the threshold policy's moves, and withholds what that emits with a confidence under `threshold`.

    The threshold changes no move, so a request logged before the certificate shows what it would have done.
    """

    threshold: float = 0.0
    max_claims: int | None = None  # under a cap on claims, the most that an emitted reply may have
    needs_logprobs: bool = False  # whether the first samples of the labelled requests had them

    def __call__(self, episode: Episode) -> Move:
        move = super().__call__(episode)
        if move.action != Action.EMIT or (p := self.confidence(episode)) is None:
            return move
        assert episode.draft is not None
        if p < self.threshold:
            return Move(Action.ABSTAIN, reasons.withheld(episode, p, self.threshold, "risk.alpha"))
        if self.max_claims and (claims := len(episode.draft.claims)) > self.max_claims:
            why = f"The reply makes {claims} claims, and the certificate covers {self.max_claims} (risk.cap)."
            return Move(Action.ABSTAIN, why)
        return move

    def digest(self, route: Route) -> str:
        """The policy's own hash. The certificate binds it to the route's settings."""
        return self.hash

    @cached_property
    def hash(self) -> str:
        return hashed(["ladder", asdict(self)])
