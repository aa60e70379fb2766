"""Where a route's ladder stands, in figures and in the words that every command and page prints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from mstack.errors import StoreError
from mstack.learn.certify import frozen, unusable
from mstack.learn.certify.outlook import outlook
from mstack.learn.climb import certificate
from mstack.learn.climb.certificate import AFRESH
from mstack.learn.climb.journal import Agreement
from mstack.learn.climb.plan import Plan, Terms
from mstack.learn.climb.planner import documents_of
from mstack.learn.identity import changed

if TYPE_CHECKING:
    from mstack.learn.climb.climb import Climb

State = Literal["no traffic", "labelling", "needs traffic", "done", "outdated", "spent"]


@dataclass(frozen=True)
class Progress:
    """The state of a route's labelling. `message` words it, with the estimate of the labels needed."""

    route: str
    kind: str
    alpha: float
    delta: float
    cap: str
    planned: int
    requests: int  # those in the log that a ladder could use
    certificate: str | None  # the active one
    state: State = "labelling"
    unit: str = "request"
    labels: int = 0
    period: tuple[str, str] | None = None  # the times of the earliest and the latest labelled request
    wrong: int = 0
    unsure: int = 0
    waiting: int = 0  # handed out, with no label yet
    agreement: Agreement = field(default_factory=lambda: Agreement(0, 0))
    threshold: float | None = None  # of the highest rung that has passed
    coverage: float = 0.0  # the share of requests that it answers
    needed: int | None = None  # about how many more labels pass the next rung; None if that cannot be told
    coverage_with_50_more: float = 0.0
    is_certifiable: bool = False  # whether a rung has passed that the active certificate is not for
    message: str = ""
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Return it as JSON data."""
        return asdict(self) | {"agreement": asdict(self.agreement) | {"share": self.agreement.share}}


def progress(climb: Climb, plan: Plan | None) -> Progress:
    """The progress on a route's plan. With None, the route has changed since its requests were labelled."""
    terms, journal = Terms.of(climb.route), climb.journal
    shown = plan or climb.planner.last_labelled()
    assert shown is not None
    verdicts = Counter(map(journal.verdict, tasks := journal.labelled(shown)))
    found = Progress(
        climb.name,
        climb.kind,
        terms.alpha,
        terms.delta,
        terms.cap,
        terms.labels,
        requests=climb.planner.counts(terms)[shown.variant],
        certificate=climb.engine.log.registry.active(climb.name, climb.kind),
        unit=shown.unit,
        labels=verdicts.total(),
        period=climb.planner.outcomes.period([task.partition("-")[0] for task in tasks]) if tasks else None,
        wrong=verdicts["wrong"],
        unsure=verdicts["unsure"],
        waiting=len(journal.waiting(shown)),
        agreement=journal.agreement(shown),
    )
    if plan is None:
        moved = " and the ".join(changed(shown.fingerprint, frozen.fingerprint(climb.route)))
        message = (
            f"The {moved} changed since these answers were labelled. mstack calibrate scores the same "
            f"requests again, and then only new answers need a label. Or {AFRESH}"
        )
        found = replace(found, state="outdated", message=message)
    elif plan.level <= 0:
        message = f"Earlier tests on these requests have spent all of delta={terms.delta:g}. {AFRESH}"
        found = replace(found, state="spent", message=message)
    elif drifted := certificate.drifted(climb, plan):
        found = replace(found, state="spent", message=drifted)
    else:
        found = _on_the_ladder(climb, plan, found) if plan.rungs else _before_the_ladder(climb, plan, found)
    return replace(found, notes=list(_notes(climb, plan, found)))


def _before_the_ladder(climb: Climb, plan: Plan, found: Progress) -> Progress:
    if frozen.cannot_freeze(climb.route):
        message = "A route with paths or novelty needs a fitted policy: use mstack review --method fit."
    elif (lacking := plan.requests_lacking()) is None:
        message = (
            f"The route withheld all of its {len(plan.pool):,} usable requests, so nothing can be certified."
        )
    else:
        message = (
            f"A certificate that at most {100 * found.alpha:g}% of {found.cap} are wrong needs about "
            f"{lacking:,} more logged requests, and then about {plan.fewest:,} labels in all if few answers "
            "are wrong."
        )
        message += " Labels that you give now will count." * bool(plan.pool)
        found = replace(found, needed=max(plan.fewest - found.labels, 0))
    return replace(found, state="needs traffic" if plan.pool else "no traffic", message=message)


def _on_the_ladder(climb: Climb, plan: Plan, found: Progress) -> Progress:
    if found.labels and not climb.planner.is_charged(plan):
        # Showing how the labels fare under these terms would be a test that nobody had paid for.
        message = (
            f"With these settings the labels make a new test, which takes {plan.level:.3g} of delta="
            f"{found.delta:g}. mstack calibrate makes it, and so does asking for another label."
        )
        return replace(found, message=message)
    standing, labelled = climb.standing(plan), climb.journal.ladder(plan)
    ladder = labelled if labelled.coverage == standing.coverage and not climb.lost(plan) else standing
    ahead = outlook(ladder)
    if ahead.is_out_of_answers and climb.planner.extension(plan):
        ahead = replace(ahead, is_out_of_answers=False)
    so_far = f"The labels so far certify answering {ladder.coverage:.0%} of requests." * bool(
        ladder.certified
    )
    is_done = ahead.is_top or found.labels >= plan.planned
    return replace(
        found,
        state="done" if is_done else "needs traffic" if ahead.is_out_of_answers else "labelling",
        threshold=ladder.threshold,
        coverage=ladder.coverage,
        needed=ahead.needed,
        coverage_with_50_more=ahead.likely_coverage,
        is_certifiable=bool(ladder.certified)
        and not certificate.is_for(climb, found.certificate, plan, ladder.threshold),
        message=" ".join(filter(None, [so_far, ahead.needed_text, ahead.forecast_text])),
    )


def _notes(climb: Climb, plan: Plan | None, found: Progress) -> Iterator[str]:
    """What else a person should know: what counts as wrong, what was left out, and what has changed."""
    if found.waiting:
        yield "An answer that was handed out counts as wrong until it has a label."
    if plan and (lost := climb.lost(plan)):
        yield f"{lost:,} requests were erased before they had a label, and count as wrong. {AFRESH}"
    if plan and plan.variant.is_plain and (climb.route.docs or climb.route.retriever):
        yield (
            "These replies were written in shadow mode, without passages from the route's documents. Under "
            "their certificate the model is asked in the same way, and the documents serve to check it."
        )
    if found.state in ("no traffic", "needs traffic"):
        yield from _unusable(climb, found.requests)
    if climb.route.release != "checked":
        yield f"With release: {climb.route.release}, a reply that is streamed early gets no guarantee."
    if found.certificate:
        with suppress(StoreError):  # mstack policy list says that it is damaged
            yield from what_changed(climb, found.certificate)


def _unusable(climb: Climb, usable: int) -> Iterator[str]:
    """Why logged requests cannot be used: they lack their context, or another behaviour served them."""
    outcomes, route = climb.planner.outcomes, climb.route
    if climb.journal.taken:
        yield "The requests that earlier tests used are set aside, as the ladder was started afresh."
    if count := outcomes.without_context():
        yield f"{count:,} requests cannot be labelled, as their context was not kept. Setting risk keeps it."
    if (others := unusable.usable(climb.log, climb.name, route, climb.kind) - usable) > 0:
        yield (
            f"{others:,} other requests were served in another way, such as in or out of shadow mode, or "
            "with or without logprobs. A ladder keeps to one way."
        )
    yield from unusable.reasons(climb.log, climb.name, route, climb.kind)
    active = climb.engine.log.registry.active(climb.name, climb.kind)
    with suppress(StoreError):
        if active and not climb.engine.certificates.load(active).ladder:
            yield "A ladder cannot use requests that a fitted policy serves. See mstack policy rollback."


def what_changed(climb: Climb, id: str) -> Iterator[str]:
    """Say what a certificate still covers, if the route, its documents or a label has changed since."""
    calibration, route = climb.engine.certificates.load(id), climb.route
    if moved := calibration.voided_by(route):
        yield f"The certificate {id} covers no request now, as the {' and the '.join(moved)} changed."
    elif climb.engine.certificates.is_withdrawn(id):
        yield f"The certificate {id} covers no request now, as a label that it rests on was changed."
    elif calibration.ladder and documents_of(route) not in (None, calibration.ladder.documents):
        yield (
            f"The route's documents have changed since the requests of certificate {id} were logged. It "
            "still applies, but was tested only on the old ones. mstack calibrate scores them again."
        )
