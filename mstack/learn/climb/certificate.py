"""Making the certificate for the rung that a route's ladder has passed."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from statistics import fmean
from typing import TYPE_CHECKING

from mstack.errors import StoreError
from mstack.learn.certify import frozen, kinds
from mstack.learn.certify.calibration import Calibration, Climbed
from mstack.learn.certify.open_ladder import OpenLadder
from mstack.learn.certify.report import Report
from mstack.learn.climb.plan import Plan
from mstack.learn.climb.tasks import Row
from mstack.learn.drift import martingale
from mstack.learn.drift.watch import alarm_on
from mstack.learn.fit.solver import Goal
from mstack.learn.labels.graders import grader_name

if TYPE_CHECKING:
    from mstack.learn.climb.climb import Climb

AFRESH = "mstack review --fresh starts again on requests that no test has used."

_BASELINE = 500  # rows of the pool that later traffic is compared with, for drift


def issue(climb: Climb, plan: Plan, ladder: OpenLadder) -> Report:
    """Store the certificate of a ladder's highest passed rung, unless one is stored already."""
    registry = climb.engine.log.registry
    ids = [entry.id for entry in registry.entries(climb.name) if entry.kind == climb.kind]
    id = next((id for id in reversed(ids) if is_for(climb, id, plan, ladder.threshold)), None)
    id = id or registry.add(climb.name, climb.kind, _certificate(climb, plan, ladder).to_json())
    calibration = climb.engine.certificates.load(id)
    return Report("proposed", calibration.promise, id, calibration)


def is_for(climb: Climb, id: str | None, plan: Plan, threshold: float | None) -> bool:
    """Whether a stored certificate is for this rung of this plan, and still applies."""
    certificates = climb.engine.certificates
    with suppress(StoreError):  # a damaged one has to be replaceable
        if (
            id
            and (rung := certificates.load(id).ladder)
            and (rung.test, rung.threshold) == (plan.test, threshold)
        ):
            return not (certificates.load(id).voided_by(climb.route) or certificates.is_withdrawn(id))
    return False


def drifted(climb: Climb, plan: Plan) -> str | None:
    """Why this plan can certify no more, if the traffic has drifted from its requests.

    A new certificate's labels would still be those of the old traffic.
    """
    if not climb.route.watch_drift:
        return None
    certificates, id = climb.engine.certificates, climb.log.registry.active(climb.name, climb.kind)
    alarm = alarm_on(climb.log, climb.name, climb.kind, plan.start)
    with suppress(StoreError):
        if not alarm and id and (rung := certificates.load(id).ladder) and rung.start == plan.start:
            alarm = certificates.alarm(id)
    return (
        alarm and f"The traffic has drifted from these requests ({alarm}), so they certify no more. {AFRESH}"
    )


def answers_more(climb: Climb, id: str | None, coverage: float) -> bool:
    """Whether a stored certificate still gives the route's guarantee, to more than this share of requests."""
    certificates, route = climb.engine.certificates, climb.route
    with suppress(StoreError):
        if id and (old := certificates.load(id)).summary()["coverage"] > coverage:
            is_void = old.voided_by(route) or old.is_looser(route) or certificates.is_withdrawn(id)
            return not (is_void or (route.watch_drift and certificates.alarm(id)))
    return False


def _certificate(climb: Climb, plan: Plan, ladder: OpenLadder) -> Calibration:
    journal, route, rung, terms = climb.journal, climb.route, ladder.certified, plan.terms
    assert rung is not None
    tasks = journal.labelled(plan)
    labels = [label for task in tasks for label in journal.labels(task).values()]
    words = martingale.word_counts(
        row["request"]["question"] for row in climb.tasks.rows(plan.reference).values()
    )
    rows = list(climb.tasks.rows(plan.pool[:_BASELINE]).values())
    first, last = climb.planner.outcomes.period([task.partition("-")[0] for task in tasks])
    agreement, usage = journal.agreement(plan), [row["result"]["usage"] for row in rows]
    climbed = Climbed(
        test=plan.test,
        threshold=rung.threshold,
        coverage=rung.coverage,
        answers=rung.labels,
        wrong=rung.wrong,
        labels=len(tasks),
        last_label=journal.last_label,
        cap=terms.cap,
        max_claims=ladder.max_claims,
        variant=plan.variant,
        tokens=fmean([one["total_tokens"] for one in usage] or [0]),
        seconds=fmean([one["seconds"] for one in usage] or [0]),
        first=first,
        last=last,
        reviewers=len({label.reviewer for label in labels if label.source == "person"}),
        pairs=agreement.pairs,
        agreed=agreement.agreed,
        documents=plan.documents,
        usual=_drift_baseline(rows, words, plan.traffic),
        start=plan.start,
    )
    period = f"on {first[:10]}" if first[:10] == last[:10] else f"from {first[:10]} to {last[:10]}"
    by_grader = [label.source == "grader" for label in labels]
    return Calibration(
        route=climb.name,
        kind=climb.kind,
        goal=Goal(terms.alpha, None, None),
        delta=terms.delta,
        spent=plan.level,
        grader=" and ".join(
            ["the labels given"] * (not all(by_grader)) + [grader_name(route)] * any(by_grader)
        ),
        source=f"requests logged {period}",
        unit=plan.unit,
        traffic=plan.traffic,
        fingerprint=frozen.fingerprint(route),
        estimates=None,
        passed=[],
        version=3,
        words=words,
        precision=plan.variant.precision,
        ladder=climbed,
    )


def _drift_baseline(rows: Iterable[Row], words: list[int], traffic: list[str]) -> dict[str, martingale.Tally]:
    tallies, seen = defaultdict[str, Counter[float]](Counter), []
    for row in rows:
        seen.append(row["request"]["measures"]["outcome"]["traffic"])
        for name, value in martingale.features(
            row["result"]["signals"], row["request"]["question"], words
        ).items():
            tallies[name][value] += 1
    return {name: sorted(tally.items()) for name, tally in tallies.items()} | kinds.baseline(seen, traffic)
