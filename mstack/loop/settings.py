"""What is in force when a request starts. The engine begins with the route, and hooks fill in the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mstack.config import Route
from mstack.control.policy import Policy
from mstack.episode import Action
from mstack.loop.certificate_status import CertificateStatus
from mstack.loop.moves.tools import MoveFunction
from mstack.result import Level

COIN_BRIER = 0.25  # the Brier score of a route that has no outcomes yet


@dataclass(frozen=True)
class TrafficStats:
    """What signals need to know of a route's earlier requests.

    A calibration pins them in the log, because a signal must not move under a certificate.
    """

    reliability: dict[str, float] = field(default_factory=dict)  # of each path, estimated from its votes
    questions: list[str] = field(default_factory=list)  # the earlier ones, which novelty is measured against
    is_pinned: bool = False  # whether a calibration has fixed these statistics
    brier: float = COIN_BRIER
    precision: str | None = None  # of the local models, in the recordings that were made with this pin

    def others(self, question: str) -> list[str]:
        """The questions to compare this one with. A pinned calibration row is not compared with itself."""
        return [other for other in self.questions if not (self.is_pinned and other == question)]


@dataclass(frozen=True)
class RequestSettings:
    """The route, policy and certificate in force when a request starts."""

    name: str  # the route's name
    route: Route
    policy: Policy
    certificate: CertificateStatus = field(default_factory=CertificateStatus)
    precision: str | None = None  # of the local models, if the certificate pins it; else the machine's own
    regime_id: str = ""  # names one model with one certificate; measurements are filed under it
    recordings_id: str = ""  # names the route's behaviour; recordings are filed under it
    traffic: TrafficStats = field(default_factory=TrafficStats)
    track_record: Sequence[Level] = ()  # the route's accuracy in each tenth of confidence
    interventions: frozenset[str] = frozenset()
    biases: Sequence[str] = ()  # those that the route has shown
    extra_moves: Mapping[Action, MoveFunction] = field(default_factory=dict)
    is_recorded: bool = False  # whether a background recording runs it through every state after the reply
    # In shadow mode the first sample is the caller's own reply. A policy certified on those asks alike.
    plain_first: bool = False  # whether the first sample answers the caller's messages, with nothing added
    drops_logprobs: bool = False  # whether the first sample's logprobs are left out of the decision
    weighs_judge: bool = (
        False  # whether the policy was fitted to choose between the local checks and the judge
    )
