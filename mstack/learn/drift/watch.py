"""Watching a certified route's traffic for drift from its calibration rows."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from mstack.control.lagrangian import LagrangianPolicy
from mstack.control.states import in_order
from mstack.errors import StoreError
from mstack.learn.certify.calibration import Calibration, Passed
from mstack.learn.drift import martingale
from mstack.learn.fit.replay import Board
from mstack.learn.labels.outcomes import verdict
from mstack.store.history import Trace
from mstack.store.log import Log

_LATEST = 2000  # requests or labels that a new process reads
_LABELS_EVERY = 50  # the labels are read once in this many looks for an alarm


def with_drift_baseline(one: Passed, board: Board, questions: Sequence[str], words: Sequence[int]) -> Passed:
    """The passed policy, with tallies of the drift features of the certifying rows.

    Each row counts at the state where this policy ends it, as a served request will.
    """
    visited, tallies = board.replay(one.rule).visited, defaultdict[str, Counter[float]](Counter)
    nodes = sorted(visited, key=in_order, reverse=True)
    for i, question in enumerate(questions):
        last = next(node for node in nodes if visited[node][i])
        for name, value in martingale.features(
            board.rows.tables[last].states[i].signals, question, words
        ).items():
            tallies[name][value] += 1
    return replace(one, usual={name: sorted(tally.items()) for name, tally in tallies.items()})


def tightened(calibration: Calibration) -> LagrangianPolicy:
    """The policy to serve after drift: the strictest one that passed.

    If that is already the first choice, it gets a higher threshold.
    """
    emitted = [one.certifying.emitted for one in calibration.passed]
    policy = calibration.policies[emitted.index(min(emitted))]
    if min(emitted) < emitted[calibration.first_choice]:
        return policy
    return replace(policy, rule=replace(policy.rule, threshold=(1 + 2 * policy.rule.threshold) / 3))


def alarm_on(log: Log, route: str, kind: str, start: int) -> str | None:
    """What has drifted from the requests of a start's ladders, if any of their certificates had an alarm."""
    raised = (event.facts for event in log.history.events(route, "drift"))
    return next((facts["reason"] for facts in raised if facts.get("ladder") == [kind, start]), None)


class Watch:
    """One certificate's detectors. They are fed from the log, so all processes see one stream."""

    def __init__(self, log: Log, id: str, calibration: Calibration, made: str) -> None:
        self._log, self._id, self._calibration, self._made = log, id, calibration, made
        self._lock, self._detectors = threading.Lock(), martingale.Detectors()
        self._seen, self._step, self._looks = made, 0, 0
        self._alarm: str | None = None

    def alarm(self) -> str | None:
        """What has drifted, if anything. An alarm is permanent, and holds for all ladders of one start."""
        history, route, kind = self._log.history, self._calibration.route, self._calibration.kind
        rung = self._calibration.ladder
        with self._lock:
            if self._alarm is None and (raised := history.events(route, "drift", self._id, 1)):
                self._alarm = raised[0].facts["reason"]
            if self._alarm is None and rung:
                self._alarm = alarm_on(self._log, route, kind, rung.start)
            if self._alarm is None and (found := self._traffic_drift() or self._risk_drift()):
                shared = {"ladder": [kind, rung.start]} if rung else {}
                try:
                    history.add(route, "drift", self._id, {"reason": found, **shared})
                except StoreError:  # an auditor, who cannot write, sees the alarm too
                    return found
                self._alarm = found
            return self._alarm

    def _traffic_drift(self) -> str | None:
        """Feed the newly logged requests to the detectors, and return what has drifted, if anything."""
        route = self._calibration.route
        traces = self._log.history.traces(route, _LATEST, self._seen)
        if len(traces) == _LATEST:  # leaving out earlier bets only lowers the evidence
            self._detectors = martingale.Detectors()
            self._step = self._log.history.count(route, self._made) - _LATEST
        return next(filter(None, map(self._add, traces)), None)

    def _add(self, trace: Trace) -> str | None:
        self._seen, self._step = trace.time, self._step + 1
        is_ours = trace.measures.get("certificate") == self._id
        return self._detectors.add(self._step, trace.measures["ranks"]) if is_ours else None

    def _risk_drift(self) -> str | None:
        """A reason for alarm if labelled answers are wrong more often than the cap allows.

        Only drawn labels count, since people volunteer mostly the wrong answers.
        """
        self._looks += 1
        if self._looks % _LABELS_EVERY != 1 or self._calibration.cap == "claims":  # feedback is on answers
            return None
        drawn = self._log.history.outcomes(self._calibration.route, _LATEST, "review", "ladder")
        ours = (one for one in drawn if one.action == "emit" and one.measures.get("certificate") == self._id)
        trusts_match = "match" in self._calibration.grader
        verdicts = [verdict(one) if trusts_match else one.correct for one in ours]
        # Once the first labels may have left the window, the true steps are unknown. Counting from a very
        # late step gives each the smallest stake.
        detector, first = martingale.Detector(), 1 if len(drawn) < _LATEST else 10**7
        for step, right in enumerate((y for y in verdicts if y is not None), first):
            if detector.add(step, 1 - right, self._calibration.goal.alpha):
                return "reviewed answers are wrong more often than the cap allows"
        return None
