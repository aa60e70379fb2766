"""The report for compliance: one page on what a route promises, on what evidence, and how to check that."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

from mstack.audit.verify import latest
from mstack.errors import InputError, StoreError
from mstack.learn.certify.calibration import Calibration, Climbed
from mstack.learn.certify.testing import is_fitting
from mstack.learn.climb import Climb, Progress, SampleRow
from mstack.learn.climb.progress import what_changed
from mstack.learn.labels.labelling import draft_of
from mstack.report import page, rates
from mstack.report.rates import Sampled
from mstack.report.wording import Json
from mstack.store.draws import Draws
from mstack.store.tables import now
from mstack.version import __version__

TEMPLATE = "compliance.html"
ROWS = {
    "wrong_without": "Wrong answers without M-Stack",
    "wrong_with": "Wrong answers with M-Stack",
    "wrong_claims": "Wrong claims with M-Stack",
    "wrong_on_rung": "Wrong answers among the most confident",
    "right_withheld": "Right answers withheld or spoilt",
    "wrong_stopped": "Wrong answers withheld or mended",
    "answered": "Requests answered",
}
_LATEST = 2000  # the requests that the drift tests read


def compliance_page(climb: Climb) -> str:
    """Return a route's report as HTML, with no script and nothing to fetch."""
    return page(compliance(climb), TEMPLATE)


def compliance(climb: Climb) -> Json:
    """Return the figures and sentences of a route's report, as JSON data. It spends no delta."""
    log = climb.log
    if not (log.exists() and (log.history.traces(climb.name, 1) or log.registry.entries(climb.name))):
        raise InputError(f"The log has nothing on the route '{climb.name}', so there is nothing to report.")
    progress, calibration = climb.progress(), None
    id, faults = progress.certificate, []
    if id:
        try:
            calibration = Calibration.from_json(log.registry.read(id))  # afresh, to check its signature now
        except StoreError as error:
            faults.append(str(error))
    drift = _drift(climb, id) if id and calibration else None
    if id and calibration and drift:
        faults += _faults(climb, id, calibration, drift["alarm"])
    # Drift or shadow mode leaves a test true of its own period. A changed route or label does not.
    is_void = (
        id
        and calibration
        and (calibration.voided_by(climb.route) or climb.engine.certificates.is_withdrawn(id))
    )
    found, labels = _measured(climb, progress, None if is_void else calibration)
    return {
        "version": 1,
        "route": climb.name,
        "kind": climb.kind,
        "made": now(),
        "mstack": __version__,
        "status": "no certificate" if not id else "not in force" if faults else "in force",
        "faults": faults,
        "notes": [] if faults or not id else list(what_changed(climb, id)),
        "progress": progress.message,
        "certificate": _certificate(climb, id, calibration) if id and calibration else None,
        "labels": labels,
        "rates": [
            {"name": name, "title": title, **found[name]} for name, title in ROWS.items() if found.get(name)
        ],
        "drift": drift,
        "signature": _signature(climb),
    }


def _faults(climb: Climb, id: str, calibration: Calibration, alarm: str | None) -> Iterator[str]:
    """Why the active certificate gives no answer a guarantee now."""
    route = climb.route
    if moved := calibration.voided_by(route):
        yield f"The {' and the '.join(moved)} changed after it was made."
    if (
        not calibration.ladder
        and calibration.passed[calibration.first_choice].rule.gate < route.citation_gate
    ):
        yield "The citation_gate changed after it was made."
    if climb.engine.certificates.is_withdrawn(id):
        yield "A label that it rests on was changed."
    if alarm:
        yield f"The traffic has drifted: {alarm}."
    if route.mode == "shadow":
        yield "The route is in shadow mode, where every reply goes out whatever M-Stack decides."


def _certificate(climb: Climb, id: str, calibration: Calibration) -> Json:
    rung = calibration.ladder
    return {
        "id": id,
        "time": climb.log.registry.find(id).time,
        "method": "ladder" if rung else "fit",
        "alpha": calibration.goal.alpha,
        "max_claims": rung and rung.max_claims,
        "is_looser": calibration.is_looser(climb.route),
        **{
            name: getattr(calibration, name)
            for name in ("delta", "cap", "unit", "traffic", "grader", "source", "n", "promise")
        },
    }


def _measured(climb: Climb, progress: Progress, calibration: Calibration | None) -> tuple[Json, Json]:
    """The rates by name, and the facts about their labels."""
    rung = calibration.ladder if calibration else None
    sample = [
        Sampled(row.first_right, row.draft_right if not rung or _is_sent(row, rung) else None)
        for row in climb.sample()
    ]
    labels: Json = {
        "count": progress.labels,
        "period": progress.period,
        "unsure": progress.unsure,
        "waiting": progress.waiting,
        "pairs": progress.agreement.pairs,
        "agreed": progress.agreement.agreed,
        "unit": progress.unit,
        "policy": "certified" if rung else "usual",
    }
    if not progress.labels:
        sample, drawn = _drawn(climb)
        labels |= drawn
    found = rates.from_sample(sample)
    if calibration:
        wrong, count = (calibration.summary()[name] for name in ("wrong", "emitted"))
        name = "wrong_claims" if calibration.cap == "claims" else "wrong_with"
        found[name] = _marked(rates.from_test(wrong, count, calibration.goal.alpha), "certificate")
    elif (ladder := climb.ladder()) and (tested := ladder.certified or ladder.testing):
        found["wrong_on_rung"] = _marked(rates.from_test(tested.wrong, tested.labels), "ladder")
        if found["wrong_on_rung"]:
            title = f"Wrong {progress.cap} among the {tested.coverage:.0%} of requests with most confidence"
            found["wrong_on_rung"]["title"] = title
    return {name: rate and {"basis": "sample"} | rate for name, rate in found.items()}, labels | {
        "sample": len(sample)
    }


def _is_sent(row: SampleRow, rung: Climbed) -> bool:
    return (
        row.score is not None
        and row.score >= rung.threshold
        and row.claims <= (rung.max_claims or row.claims)
    )


def _marked(rate: Json | None, basis: str) -> Json | None:
    return rate and rate | {"basis": basis}


def _drawn(climb: Climb) -> tuple[list[Sampled], Json]:
    """The labelled draws that fit a policy, which are uniform too, with the decisions that the log has.

    Certifying rows could guide a choice of settings, so they are held back until a test has paid for them.
    """
    tested = {row for one in climb.log.registry.attempts(climb.name, climb.kind) for row in one.rows}
    made, sample, times = Draws(climb.log, climb.name, climb.kind).all(), [], []
    draws = [draw for draw in made if is_fitting(draw.group) or draw.group in tested]
    for draw in draws:
        row = climb.log.get(draw.request_id)
        if (right := draw.answers.get(draft_of(row))) is not None or not draw.answers:
            sample.append(Sampled(right, right if row["action"] == "emit" else None))
            times.append(row["time"])
    return sample, {
        "count": sum(row.first_right is not None for row in sample),
        "period": (min(times), max(times)) if times else None,
        "left_out": len(draws) - len(sample),
        "held_back": len(made) - len(draws),
        "policy": "logged",
    }


def _drift(climb: Climb, id: str) -> Json:
    history, since = climb.log.history, climb.log.registry.find(id).time
    traces = history.traces(climb.name, _LATEST, since)
    is_watched = climb.route.watch_drift
    return {
        "is_watched": is_watched,
        "requests": history.count(climb.name, since),
        "latest": len(traces),
        "watched": sum(trace.measures.get("certificate") == id for trace in traces),
        "alarm": climb.engine.certificates.alarm(id, looks_afresh=True) if is_watched else None,
    }


def _signature(climb: Climb) -> Json:
    with climb.log.transaction() as db:
        last = latest(db)
    key = hashlib.sha256(climb.log.public.pem.encode()).hexdigest()
    return {"key_sha256": key, "seq": last and last.seq, "hash": last and last.hash}
