"""`calibrate`: certify the rung that a route's ladder has passed, or fit and test a policy."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

from mstack.config import Route
from mstack.errors import InputError
from mstack.learn.certify.certifier import Certifier
from mstack.learn.certify.report import Report
from mstack.learn.certify.threshold import validate_share
from mstack.learn.climb import Climb
from mstack.learn.climb.certificate import answers_more
from mstack.learn.climb.rescore import Rescoring, outdated_plan
from mstack.learn.collect import Collector, Watch
from mstack.learn.engine import LearningEngine
from mstack.learn.fit.solver import Goal
from mstack.learn.labels.examples import from_draws, from_file
from mstack.learn.labels.graders import grader_name, validate_grader
from mstack.learn.labels.labelling import Labelling, kind_of, method_of
from mstack.learn.proposals import proposing
from mstack.store.registry import HAND
from mstack.text.documents.sources import Context


@dataclass(frozen=True)
class Job:
    """The options of one calibration.

    With no `data` file, the rows come from the log. An option that is None takes its value from the route.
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
    sources_in_messages: bool = False


async def calibrate(engine: LearningEngine, name: str, route: Route, job: Job, watch: Watch) -> Report:
    """Calibrate a route, propose the policy that passes, if any, and report what happened."""
    # Two runs at once could each take the same share of delta.
    with engine.log.only_one(f"calibrate {name}", f"The route '{name}' is already being calibrated."):
        applied = await asyncio.to_thread(engine.changes.applied, name, route)
        goal, delta = _goal_and_delta(applied, job)
        if route.risk is None and job.alpha is None:
            watch.tell(f"The route sets no risk, so alpha is {goal.alpha:g} and delta is {delta:g}.")
        aimed = route.model_copy(
            update={"risk": route.aim.model_copy(update={"alpha": goal.alpha, "delta": delta})}
        )
        is_a_fit = await asyncio.to_thread(_is_a_fit, engine, name, applied, job)
        report = await (_fit if is_a_fit else _climb)(engine, name, aimed, job, watch)
        report = await asyncio.to_thread(_propose, engine, applied, job, report)
        if report.outcome == "certified" and report.calibration and report.calibration.is_looser(route):
            watch.tell(
                "This certificate is looser than the route's own risk. mstack policy rollback undoes it."
            )
        return report


def _is_a_fit(engine: LearningEngine, name: str, route: Route, job: Job) -> bool:
    """Whether the job is to fit a policy. Raise InputError if its options do not suit its method."""
    if job.data and job.method == "ladder":
        raise InputError(
            "The ladder works on the log. Run the file with mstack batch, then mstack calibrate."
        )
    kind = "answer" if job.data else kind_of(engine.log, name, job.kind)
    is_a_fit = method_of(engine.log, name, route, kind, job.method or ("fit" if job.data else None)) == "fit"
    if is_a_fit and route.aim.cap == "claims":
        raise InputError(
            "Only the ladder can cap claims (risk.cap). Label logged requests with mstack review."
        )
    return is_a_fit


async def _climb(engine: LearningEngine, name: str, route: Route, job: Job, watch: Watch) -> Report:
    """Certify the highest rung that has passed, after scoring the rows again if the route has changed."""
    if job.budget:
        watch.tell(
            "The ladder keeps the route's own moves, so --budget has no effect. It is for --method fit."
        )
    climb = await asyncio.to_thread(Climb, engine, name, route, job.kind)
    before, tokens = await asyncio.to_thread(climb.progress), 0
    for note in before.notes:
        watch.tell(note)
    if old := await asyncio.to_thread(outdated_plan, climb, before, job.scheduled):
        rescoring = await asyncio.to_thread(Rescoring, climb, old)
        if job.dry_run:
            return Report("dry run", rescoring.estimate())
        watch.tell(rescoring.estimate())
        await rescoring.run(watch)
        tokens = rescoring.tokens
    elif job.dry_run:
        return Report("dry run", f"The log holds every decision, so no model is called. {before.message}")
    report = replace(await asyncio.to_thread(climb.certify), tokens=tokens)
    after = await asyncio.to_thread(climb.progress)
    if job.scheduled and not after.is_certifiable:
        return Report("not due", f"Not due: no higher rung has passed. {after.message}", tokens=tokens)
    if job.scheduled and await asyncio.to_thread(answers_more, climb, after.certificate, after.coverage):
        why = f"Not due: the active certificate answers more requests. {after.message}"
        return Report("not due", why, tokens=tokens)
    if not (report.id or old) and (after.state == "spent" or not await asyncio.to_thread(climb.ladder)):
        none = "" if after.labels else f"The log has no labelled draws for the route '{name}'. "
        then = " Run mstack review, or pass --data FILE." * (after.state != "spent")
        raise InputError(f"{none}{after.message}{then}")
    return report


async def _fit(engine: LearningEngine, name: str, route: Route, job: Job, watch: Watch) -> Report:
    """Record every state of each labelled row, grade the answers, fit policies, and test them."""
    configured, route, estimate = route, await asyncio.to_thread(engine.changes.applied, name, route), None
    goal, delta = _goal_and_delta(route, job)
    validate_grader(route)
    if job.data:
        examples = await asyncio.to_thread(from_file, job.data, route, job.context, job.sources_in_messages)
    else:
        labelling = await asyncio.to_thread(Labelling, engine, name, configured, job.kind)
        examples = await asyncio.to_thread(from_draws, engine.log, name, route, labelling.kind)
        estimate = labelling.estimate
    examples = examples.of_common_kinds(route)
    for note in examples.notes:
        watch.tell(note)

    certifier = Certifier(engine.log, name, route, examples, goal, delta, estimate)
    if job.scheduled and (why := await asyncio.to_thread(certifier.not_due)):
        return Report("not due", why)
    if why := await asyncio.to_thread(certifier.too_few):
        raise InputError(why)

    # What is recorded depends on whether there is a budget, which may be this job's alone.
    budgeted = route.model_copy(
        update={"budget": route.budget.model_copy(update={"mean_tokens": goal.tokens})}
    )
    collector = await asyncio.to_thread(Collector, engine, name, budgeted, examples, watch)
    if job.dry_run:
        return Report("dry run", collector.estimate())
    watch.tell(collector.estimate())
    await collector.record(goal)
    rows = await collector.label()
    if collector.unseen and certifier.is_a_retest:  # counted as wrong, they could waste what is left of delta
        why = (
            f"The labels still hold, and {collector.unseen:,} new answers need one. No test was made "
            "and no delta was spent. Label them with mstack review, and calibrate again."
        )
        return Report("not due" if job.scheduled else "not passed", why, tokens=collector.tokens)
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
        id = proposing.policy(engine, report.id, "calibrate", HAND)
        return replace(report, outcome="certified", proposal=id)
    is_approved = "policy" in route.auto_approve and not report.calibration.is_looser(route)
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
