"""One probability from whichever signals are present."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from mstack.control import objections
from mstack.episode import Episode
from mstack.prior import HEADS, Head

IRRELEVANT = 0.3


@dataclass(frozen=True)
class Confidence:
    """Agreement means far more without documents than with them, so each case has its own head."""

    sourced: Head
    unsourced: Head

    def __call__(self, episode: Episode) -> float | None:
        """The probability that the draft is right, or None when nothing has been able to check it."""
        p = self.before_review(episode)
        return min(p, _ceiling(p)) if p and objections.first(episode, p) else p

    def before_review(self, episode: Episode) -> float | None:
        draft = episode.draft
        if draft is None or (draft.kind == "chat" and draft.sample.ending == "complete"):
            return None
        if draft.kind == "declined" or draft.sample.ending != "complete":
            return 0.0
        if episode.unchecked:
            return None
        if episode.sourced and any(
            claim.statement and claim.verdict == "unchecked" for claim in draft.claims
        ):
            return None
        own = {f"own.{name}": (s.weight, s.centre) for name, s in episode.route.signals.items() if s.weight}
        return self.of(episode.signals, episode.sourced, any(claim.failing for claim in draft.claims), own)

    def of(
        self,
        signals: Mapping[str, float],
        sourced: bool,
        has_a_failing_claim: bool,
        own: Mapping[str, tuple[float, float]] | None = None,
    ) -> float | None:
        head = self.sourced if sourced else self.unsourced
        fused = Head(head.bias, {**head.signals, **(own or {})}).predict(signals)
        verified = signals.get("verified", 1.0)
        if fused is None:  # a verifier alone can show an answer wrong, and not that it is right
            return verified if verified < 0.5 else None
        # No other signal can make up for a failing claim, a weak step, or an answer to another question.
        fails = has_a_failing_claim or signals.get("relevance", 1) < IRRELEVANT
        return min(fused, verified, signals.get("weakest_step", 1.0), _ceiling(fused) if fails else 1.0)


def _ceiling(p: float) -> float:
    return 0.4 + 0.09 * p  # under the default threshold, and still in order


PRIOR = Confidence(HEADS["answer, sources"], HEADS["answer, no sources"])
