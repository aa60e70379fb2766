"""The offline loop: record every state, grade, fit, solve, certify and propose."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

from mstack.config import Route
from mstack.errors import InputError
from mstack.learn.certify.certifier import Certifier
from mstack.learn.certify.report import Report
from mstack.learn.certify.threshold import validate_share
from mstack.learn.collect import Collector, Watch
from mstack.learn.engine import LearningEngine
from mstack.learn.fit.solver import Goal
from mstack.learn.labels.examples import from_draws, from_file
from mstack.learn.labels.graders import grader_name, validate_grader
from mstack.learn.labels.labelling import kind_of
from mstack.learn.proposals import proposing
from mstack.learn.proposals.proposal import is_looser
from mstack.store.registry import HAND
from mstack.text.documents.sources import Context


@dataclass(frozen=True)
class Job:
    """The options of one calibration.

    With no `data` file, the rows are random draws from the log. An option that is None takes its value from
    the route.
    """

    data: Path | None = None
    context: Context | None = None
    kind: str | None = None
    alpha: float | None = None
    delta: float | None = None
    budget: float | None = None
    scheduled: bool = False
    dry_run: bool = False
    method: str | None = None
    yes: bool = False


async def calibrate(engine: LearningEngine, name: str, route: Route, job: Job, watch: Watch) -> Report:
    """Calibrate a route, propose the policy that passes, if any, and report what happened."""
    # Two runs at once could each take the same share of delta.
    with engine.log.only_one(f"calibrate {name}", f"The route '{name}' is already being calibrated."):
        route = await asyncio.to_thread(engine.changes.applied, name, route)
        report = await _calibrate(engine, name, route, job, watch)
        return await asyncio.to_thread(_propose, engine, route, job, report)


async def _calibrate(engine: LearningEngine, name: str, route: Route, job: Job, watch: Watch) -> Report:
    goal, delta = _goal_and_delta(route, job)
    validate_grader(route)
    if job.data:
        examples = await asyncio.to_thread(from_file, job.data, route, job.context)
    else:
        examples = await asyncio.to_thread(
            from_draws, engine.log, name, route, kind_of(engine.log, name, job.kind)
        )
    if route.risk is None and job.alpha is None:
        watch.tell(f"The route sets no risk, so alpha is {goal.alpha:g} and delta is {delta:g}.")
    for note in examples.notes:
        watch.tell(note)

    certifier = Certifier(engine.log, name, route, examples, goal, delta)
    if job.scheduled and (why := certifier.not_due()):
        return Report("not due", why)
    if why := certifier.too_few():
        raise InputError(why)

    collector = await asyncio.to_thread(Collector, engine, name, route, examples, watch)
    if job.dry_run:
        return Report("dry run", collector.estimate())
    watch.tell(collector.estimate())
    await collector.record(goal)
    rows = await collector.label()
    if collector.unlabelled:
        watch.tell(
            f"{collector.unlabelled} answers have no label and count as wrong. mstack review shows them."
        )

    by_people = any(example.verdicts for example in examples.all)
    graders = ["the labels given"] * by_people + [grader_name(route)] * collector.used_grader
    report = await asyncio.to_thread(
        certifier.run, rows, " and ".join(graders), pin=collector.pin, precision=collector.precision
    )
    return replace(report, tokens=collector.tokens)


def _propose(engine: LearningEngine, route: Route, job: Job, report: Report) -> Report:
    """Propose the certified policy, and return the report with the proposal's id.

    A calibration that a person runs is approved at once. A scheduled one is approved only if the route's
    `auto_approve` lists "policy" and the new cap is no looser.
    """
    if not (report.id and report.calibration):
        return report
    if not job.scheduled:
        return replace(report, proposal=proposing.policy(engine, report.id, "calibrate", HAND))
    is_approved = "policy" in route.auto_approve and not is_looser(report.calibration, route)
    id = proposing.policy(engine, report.id, "schedule", proposing.AUTO if is_approved else None)
    is_active = engine.log.registry.active(report.calibration.route, report.calibration.kind) == report.id
    return replace(report, outcome="certified" if is_active else "proposed", proposal=id)


def _goal_and_delta(route: Route, job: Job) -> tuple[Goal, float]:
    """The goal and delta of a job, validated, with the route's values where the job gives none."""
    risk = route.aim
    alpha = validate_share("alpha", risk.alpha if job.alpha is None else job.alpha)
    delta = validate_share("delta", risk.delta if job.delta is None else job.delta)
    most = route.budget.max_tokens
    if job.budget is not None and not (isinstance(job.budget, int | float) and 0 < job.budget <= most):
        raise InputError(f"The budget must be above 0 and at most {most} tokens (budget.max_tokens).")
    return Goal(alpha, job.budget or route.budget.mean_tokens, route.budget.mean_seconds), delta
