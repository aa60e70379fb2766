"""`Report`, which `Stack.calibrate` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from mstack.learn.certify.calibration import Calibration
from mstack.learn.fit.planning import Preview
from mstack.learn.fit.replay import Figures


@dataclass(frozen=True)
class Report:
    """The outcome of `Stack.calibrate`. The route's policy has changed only if it is `"certified"`.

    Attributes:
        outcome: `"certified"`, `"proposed"` (it waits for approval), `"not passed"`, `"not due"` or `"dry
            run"`.
        reason: The outcome in words.
        id: The new certificate's id, or None.
        calibration: The certificate with the policy that it covers, or None.
        before: The earlier policy's coverage, risk and cost on the certifying rows. It is None unless a
            fitted policy was tested on them.
        after: The fitted policy's, on the same rows.
        previews: Estimates for other values of alpha and other budgets, from the fitting rows.
        tokens: The tokens spent on recording, or on scoring rows again.
        proposal: The id of the `Proposal` for the new policy, or None.
    """

    outcome: Literal["certified", "proposed", "not passed", "not due", "dry run"]
    reason: str
    id: str | None = None
    calibration: Calibration | None = None
    before: Figures | None = None
    after: Figures | None = None
    previews: list[Preview] = field(default_factory=list)
    tokens: int = 0
    proposal: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return a summary as JSON data."""
        return {
            "outcome": self.outcome,
            "reason": self.reason,
            "id": self.id,
            "proposal": self.proposal,
            "certificate": self.calibration and self.calibration.summary(),
            "before": self.before and self.before.summary(),
            "after": self.after and self.after.summary(),
            "previews": [{**one._asdict(), "did": one.did and one.did.summary()} for one in self.previews],
            "tokens": self.tokens,
        }
