"""Which policy serves a request, and whether a certificate covers it."""

from __future__ import annotations

import threading
from collections import Counter
from dataclasses import replace
from typing import Any

from mstack.config import Route
from mstack.control.ladder import LadderPolicy
from mstack.control.lagrangian import LagrangianPolicy
from mstack.control.policy import ThresholdPolicy
from mstack.learn.certify import choice, frozen, kinds, unusable
from mstack.learn.certify.calibration import Calibration
from mstack.learn.drift import martingale, watch
from mstack.learn.identity import CHECKING, manifest, recordings_id, regime_id
from mstack.loop.certificate_status import CertificateStatus
from mstack.loop.hooks import Finished, Hook
from mstack.loop.precision import route_in_precision
from mstack.loop.settings import RequestSettings
from mstack.request import HIGH_STAKES_TRAFFIC, Request
from mstack.result import Guarantee
from mstack.runtime.hub import unless_own
from mstack.store.log import Log

RELABELLED = "relabelled"  # the kind of event that says which rung passes after a label has changed

_LATEST = 2000  # requests
_CHOOSE_EVERY = 20
_MOST_DESCRIBED = 100  # behaviours; a caller that varies its settings makes one for each request
_OTHER_DRAFTS = {"model", "sampling settings"}  # after these change, the estimates are about something else


class Certificates(Hook):
    """Gives each request its route's certified policy, and the guarantee if that covers the request.

    It asks the registry on each request, so a running process picks up a new policy at once.
    """

    def __init__(self, log: Log) -> None:
        self._log, self.registry, self._lock = log, log.registry, threading.Lock()
        self._loaded: dict[str, Calibration] = {}
        self._request_counts: Counter[str] = Counter()
        self._chosen: dict[str, int] = {}
        self._watches: dict[str, watch.Watch] = {}
        self._described: set[str] = set()

    def load(self, id: str) -> Calibration:
        """The stored calibration with this id. It is read once and then cached."""
        if id not in self._loaded:
            # Two first requests may both read it, and must end up with the same object.
            self._loaded.setdefault(id, Calibration.from_json(self.registry.read(id)))
        return self._loaded[id]

    def prepare(self, request: Request, settings: RequestSettings) -> RequestSettings:
        """Add the certificate's status, policy and precision, and the regime and recordings ids."""
        route, entries = settings.route, manifest(settings.route)
        status = self._status(settings.name, route, entries, request)
        if route.risk or route.mode == "shadow":
            self._describe(route, entries)
        if status.active and status.policy and (rung := self.load(status.active).ladder):
            drops = not (rung.variant.has_logprobs or request.given)
            settings = replace(settings, plain_first=rung.variant.is_plain, drops_logprobs=drops)
        return replace(
            settings,
            certificate=status,
            policy=status.policy or settings.policy,
            precision=self._precision(status.active, route) if status.policy else None,
            weighs_judge=isinstance(status.policy, LagrangianPolicy) and status.policy.estimates.weighs_judge,
            regime_id=regime_id(entries, status.active),
            recordings_id=recordings_id(entries),
        )

    def with_precision(self, name: str, route: Route) -> Route:
        """The route with its checkers in the precision of its certificate, for work outside a request."""
        return route_in_precision(route, self.pinned_precision(name, route))

    def pinned_precision(self, name: str, route: Route) -> str | None:
        """The precision of the route's certificate, or None if it has none or that is this machine's own."""
        id = self._log.exists() and (
            self.registry.active(name, "answer") or self.registry.active(name, "check")
        )
        return self._precision(id or None, route)

    def _precision(self, id: str | None, route: Route) -> str | None:
        return unless_own(self.load(id).precision) if id and route.local_checks else None

    def measures(self, finished: Finished) -> dict[str, Any]:
        """The outcome that a ladder reads, and under a guarantee the ranks that the drift tests read."""
        status, episode = finished.settings.certificate, finished.episode
        measures: dict[str, Any] = {"outcome": found} if (found := self._outcome(finished)) else {}
        if not (status.guarantee and status.policy):
            return measures
        calibration = self.load(id := status.guarantee.certificate)
        kind = {"kind": kinds.rank_of(finished.request.traffic(finished.settings.route), calibration.traffic)}
        if isinstance(status.policy, LagrangianPolicy):
            usual = next(one.usual for one in calibration.passed if one.rule is status.policy.rule)
        else:
            usual = calibration.ladder.usual if calibration.ladder else {}
        features = martingale.features(episode.signals, episode.question, calibration.words) | kind
        ranks = martingale.ranks(features, usual, len(calibration.passed) or 1)
        return measures | {"certificate": id, "ranks": ranks}

    def _outcome(self, finished: Finished) -> dict[str, Any] | None:
        """What the frozen policy made of a request, or None if it was served in some other way."""
        settings, route = finished.settings, finished.settings.route
        is_checked_first = route.release == "checked" or route.mode == "shadow"
        if type(settings.policy) not in (ThresholdPolicy, LadderPolicy) or not is_checked_first:
            return None
        behaviour = frozen.behaviour_id(settings.recordings_id, route)
        return None if frozen.cannot_freeze(route) else frozen.outcome(finished, behaviour)

    def _describe(self, route: Route, entries: dict[str, str]) -> None:
        """Describe a behaviour in the log, so that the status can say how its requests differ."""
        behaviour = frozen.behaviour_id(recordings_id(entries), route)
        if behaviour not in self._described and len(self._described) < _MOST_DESCRIBED:
            self._log.keep({unusable.key_of(behaviour): unusable.description(route)})
            self._described.add(behaviour)

    def _status(
        self, name: str, route: Route, entries: dict[str, str], request: Request
    ) -> CertificateStatus:
        """The policy and guarantee for a request. `entries` is the route's manifest."""
        kind = request.kind
        if id := self.registry.active(name, kind):
            return replace(self._status_with(id, route, entries, request), active=id, pin=self.load(id).pin)
        if self.registry.active(name, other := "check" if kind == "answer" else "answer"):
            return _uncovered(None, f"the route's certificate is for {other} and not for {kind}")
        if route.risk:
            return _uncovered(None, "the route sets a risk cap but has no certificate")
        return CertificateStatus()

    def alarm(self, id: str, looks_afresh: bool = False) -> str | None:
        """What has drifted since a certificate was made, if anything.

        With `looks_afresh`, the detectors start again from the log.
        """
        if looks_afresh or id not in self._watches:
            self._watches[id] = watch.Watch(self._log, id, self.load(id), self.registry.find(id).time)
        return self._watches[id].alarm()

    def _status_with(
        self, id: str, route: Route, entries: dict[str, str], request: Request
    ) -> CertificateStatus:
        """The status of a request on a route whose active certificate is `id`."""
        calibration, kind = self.load(id), request.kind
        changed = calibration.voided_by(route, entries)
        unseen = [one for one in request.traffic(route) if one not in calibration.traffic]
        has_other_drafts = kind == "answer" and _OTHER_DRAFTS.intersection(changed)
        has_other_signals = CHECKING in changed and (
            route.has_judge(kind == "answer") or route.checkers.grounding
        )
        fits = not (has_other_drafts or has_other_signals) and set(unseen) <= {HIGH_STAKES_TRAFFIC}
        alarm = self.alarm(id) if fits and route.watch_drift else None
        policy = self._policy(id, route, bool(alarm)) if fits else None
        if isinstance(policy, LagrangianPolicy) and policy.rule.gate < route.citation_gate:
            policy = replace(policy, rule=replace(policy.rule, gate=route.citation_gate))
            changed.append("citation_gate")
        if changed:
            void = _uncovered(
                policy, f"the {' and the '.join(changed)} changed since the route was certified"
            )
            return replace(void, caveat=f"{void.caveat} until you run mstack calibrate again")
        if alarm:
            return _uncovered(policy, f"the traffic has drifted since the route was certified ({alarm})")
        if self.is_withdrawn(id):
            return _uncovered(policy, "a label that the certificate rests on was changed")
        if unseen or not policy:
            return _uncovered(policy, f"the route was not certified on requests {unseen[0]}")
        if route.mode == "shadow":
            return _uncovered(policy, "in shadow mode the reply goes out whatever the decision")
        alpha, delta = calibration.goal.alpha, calibration.delta
        terms = calibration.grader, calibration.unit, calibration.cap
        of = " on claims" * (calibration.cap == "claims")
        return CertificateStatus(
            policy,
            Guarantee(alpha, delta, calibration.n, policy.hash, id, *terms),
            f"the certificate is for alpha={alpha:g}{of} and delta={delta:g}, not the route's"
            if calibration.is_looser(route)
            else None,
            recordings_id(calibration.fingerprint),
        )

    def is_withdrawn(self, id: str) -> bool:
        """Whether a label was changed after a ladder's certificate was made, so that its rung fails."""
        calibration = self.load(id)
        if not (rung := calibration.ladder):
            return False
        for event in self._log.history.events(calibration.route, RELABELLED, rung.test, 1):
            passing = event.facts["threshold"]
            return event.facts["label"] > rung.last_label and (passing is None or passing > rung.threshold)
        return False

    def _policy(self, id: str, route: Route, has_drifted: bool) -> LagrangianPolicy | LadderPolicy:
        """The certified policy to serve, or a stricter one after drift."""
        calibration = self.load(id)
        if calibration.ladder:
            policy = calibration.ladder_policy
            return replace(policy, threshold=(1 + 2 * policy.threshold) / 3) if has_drifted else policy
        if has_drifted:
            return watch.tightened(calibration)
        return calibration.policies[self._choice(id, calibration, route)]

    def _choice(self, id: str, calibration: Calibration, route: Route) -> int:
        """The index of the certified policy to serve. It is chosen again every few requests."""
        with self._lock:
            if self._request_counts[id] % _CHOOSE_EVERY == 0:
                served = self._log.served(calibration.route, (p.hash for p in calibration.policies), _LATEST)
                self._chosen[id] = choice.choose(calibration, served, route.budget)
            self._request_counts[id] += 1
            return self._chosen[id]


def _uncovered(policy: LagrangianPolicy | LadderPolicy | None, cause: str) -> CertificateStatus:
    return CertificateStatus(policy).without_guarantee(cause)
