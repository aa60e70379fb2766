"""One probability from whichever signals are present."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources

from mstack.episode import Episode


@dataclass(frozen=True)
class Head:
    """logit(p) = bias + the sum of weight * (signal - centre) over the signals present.

    A missing signal adds nothing, which is not the same as a signal of zero.
    """

    bias: float
    signals: Mapping[str, tuple[float, float]]  # weight and centre

    def predict(self, signals: Mapping[str, float]) -> float | None:
        evidence = [
            w * (signals[name] - centre) for name, (w, centre) in self.signals.items() if name in signals
        ]
        return (1 + math.tanh((self.bias + sum(evidence)) / 2)) / 2 if evidence else None


@dataclass(frozen=True)
class Confidence:
    """Agreement means far more without documents than with them, so each case has its own head."""

    sourced: Head
    unsourced: Head

    def __call__(self, episode: Episode) -> float | None:
        """The probability that the draft is right, or None when nothing has been able to check it."""
        draft = episode.draft
        if draft is None or (draft.kind == "chat" and draft.sample.ending == "complete"):
            return None
        if draft.kind == "declined" or draft.sample.ending != "complete":
            return 0.0
        if episode.sourced and any(
            claim.statement and claim.verdict == "unchecked" for claim in draft.claims
        ):
            return None
        head = self.sourced if episode.sourced else self.unsourced
        own = {f"own.{name}": (s.weight, s.centre) for name, s in episode.route.signals.items() if s.weight}
        fused = Head(head.bias, {**head.signals, **own}).predict(draft.signals)
        # An answer is no likelier to be right than its weakest claim or verified step.
        weakest = [claim.score or 0.0 for claim in draft.claims if claim.verdict != "unchecked"]
        verified = draft.signals.get("verified", 1.0)
        if fused is None:  # a verifier alone can show an answer wrong, and not that it is right
            return verified if draft.vetoed else None
        return min([fused, verified, draft.signals.get("weakest_step", 1.0), *weakest])


# scripts/fit_prior.py writes this file. It carries no guarantee.
_SHIPPED = json.loads(resources.files("mstack.control").joinpath("prior.json").read_bytes())
PRIOR = Confidence(Head(**_SHIPPED["sourced"]), Head(**_SHIPPED["unsourced"]))
