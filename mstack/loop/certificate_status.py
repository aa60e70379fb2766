"""Whether a certificate's guarantee covers one request, and if not, why."""

from __future__ import annotations

from dataclasses import dataclass, replace

from mstack.control.ladder import LadderPolicy
from mstack.control.lagrangian import LagrangianPolicy
from mstack.control.states import observe, sample_sizes
from mstack.episode import Episode
from mstack.result import Guarantee

_SIGNALS = {"judge": "the judge's verdict", "token_probability": "the token probabilities"}


@dataclass(frozen=True)
class CertificateStatus:
    """The certified policy that serves a request, with its guarantee or the reason that there is none."""

    policy: LagrangianPolicy | LadderPolicy | None = None  # None leaves the request to the threshold policy
    guarantee: Guarantee | None = None
    caveat: str | None = None  # a clause for the result's reason
    recordings_id: str | None = None  # of the recordings that the guarantee rests on
    active: str | None = None  # the route's certificate, whether or not it covers the request
    pin: str | None = None  # a hash of the questions that the certificate measured novelty against

    def without_guarantee(self, cause: str) -> CertificateStatus:
        """The same policy and certificate, with `cause` given as the reason for no guarantee."""
        caveat = f"{cause}, so there is no guarantee"
        return replace(self, guarantee=None, caveat=caveat, recordings_id=None, pin=None)

    def after(self, episode: Episode, cap_cut_a_reply: bool) -> CertificateStatus:
        """The status once the request has run. A cap, a lost signal or small talk removes the guarantee."""
        if not (self.policy and self.guarantee):
            return self
        state = observe(episode)
        if state.status == "chat":
            return CertificateStatus(self.policy)
        if cause := unfinished(episode, cap_cut_a_reply):
            return self.without_guarantee(cause)
        if isinstance(self.policy, LagrangianPolicy):
            lost = self.policy.estimates.lost(state)
        elif self.policy.confidence(episode) is None:
            return self.without_guarantee("the reply has no score")
        else:
            lost = ["token_probability"] * (self.policy.needs_logprobs and not episode.samples[0].tokens)
        if lost:
            return self.without_guarantee(
                f"this request lost {' and '.join(map(_SIGNALS.__getitem__, lost))}"
            )
        return self


def unfinished(episode: Episode, cap_cut_a_reply: bool) -> str | None:
    """Why a request did not run as its policy meant it to, or None if it did."""
    if episode.capped or (episode.generates and len(episode.samples) not in sample_sizes(episode)):
        return "a move was not finished"
    return "the token cap cut a reply short" if cap_cut_a_reply else None
