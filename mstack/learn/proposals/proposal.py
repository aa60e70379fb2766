"""A proposal as a person sees it: its diff, its status, and what approving it would do."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from mstack.config import Route
from mstack.config.prompts import default_prompt
from mstack.learn.engine import LearningEngine
from mstack.learn.proposals.changes import base_of, in_force, with_values
from mstack.store.registry import Change, latest, standing

STATUSES = ("pending", "stale", "approved", "superseded", "rejected", "rolled back")


@dataclass(frozen=True)
class Proposal:
    """A learned change to a route, with its evidence.

    Attributes:
        id: Its id.
        time: When it was made.
        route: The route's name.
        kind: `policy`, `threshold`, `prompt`, `belief`, or `core` for a key that only the config may change.
        key: What it changes, such as `min_confidence`.
        status: `pending`, `stale`, `approved`, `superseded`, `rejected` or `rolled back`. See
            proposals.md#status.
        source: What made it, such as `calibrate` or `feedback`.
        before: The value that it replaces.
        after: The proposed value.
        diff: The change as a unified diff.
        evidence: The figures or requests behind it.
        note: Its author's note.
        decisions: Each decision on it, with `time`, `move`, `decider` and `reason`.
        warnings: What approving it would do that you might not expect.
    """

    id: str
    time: str
    route: str
    kind: str
    key: str
    status: str
    source: str
    before: Any
    after: Any
    diff: str
    evidence: dict[str, Any]
    note: str
    decisions: list[dict[str, Any]]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the proposal as JSON data."""
        return asdict(self)


def status_of(change: Change, others: Sequence[Change], route: Route | None) -> str:
    """Return a proposal's status. `others` are all the proposals for its key.

    With no `route`, an edit of the config cannot be seen, so the status comes from the registry alone.
    """
    has_base = route is not None and change.kind not in ("policy", "core")
    if change.state == "pending":
        is_edited = route and has_base and change.data.get("base") != base_of(route, change.key)
        return "stale" if is_edited or change.follows != latest(others) else "pending"
    if change.state != "approved":
        return change.state
    now = standing(others)
    now = list(in_force(route, now).values()) if route and has_base else now[-1:]
    return "approved" if change in now else "superseded"


def described(change: Change, status: str, warnings: list[str]) -> Proposal:
    """Return the public `Proposal` for a stored change."""
    data = change.data
    return Proposal(
        **{name: getattr(change, name) for name in ("id", "time", "route", "kind", "key", "source")},
        status=status,
        before=data.get("before"),
        after=data.get("after"),
        diff="(erased)" if data.get("erased") else _diff(change),
        evidence=change.evidence,
        note=data.get("note", ""),
        decisions=[{k: v for k, v in one._asdict().items() if k != "id"} for one in change.decisions],
        warnings=warnings,
    )


def _diff(change: Change) -> str:
    def lines(side: str) -> list[str]:
        value = change.data.get(side)
        if value is None and change.kind == "prompt":
            value = default_prompt(change.key.removeprefix("prompts."))
        if isinstance(value, dict):
            return [f"{name}: {part}" for name, part in value.items()]
        own = [] if value is None else str(value).splitlines()
        return own + [f"{name}: {part}" for name, part in change.evidence.get(side, {}).items()]

    return "\n".join(
        difflib.unified_diff(lines("before"), lines("after"), change.key, change.key, lineterm="")
    )


def consequences(engine: LearningEngine, change: Change, route: Route) -> Iterator[str]:
    """Yield warnings of what approving a proposal would do. `route` has its approved changes applied."""
    if change.kind == "policy":
        calibration = engine.certificates.load(change.data["after"])
        if moved := calibration.voided_by(route):
            yield f"Its certificate is void, as the {' and the '.join(moved)} changed."
        if calibration.is_looser(route):
            yield "Its certificate is weaker than the route's risk cap."
        return
    then = with_values(route, {change.key: change.data["after"]})
    if change.kind == "belief" and then.beliefs and not (route.docs or route.beliefs or route.retriever):
        yield "The route has no sources. With this as its only one, most other questions will be withheld."
    for id in filter(None, (engine.log.registry.active(change.route, kind) for kind in ("answer", "check"))):
        calibration = engine.certificates.load(id)
        if calibration.voided_by(route):
            continue
        gate = min((policy.rule.gate for policy in calibration.policies), default=0.0)
        if calibration.voided_by(then) or then.citation_gate > max(gate, route.citation_gate):
            yield f"It voids the certificate {id}, until it is rolled back or the route is calibrated again."
        elif change.kind == "threshold" and change.key != "citation_gate":
            yield f"It has no effect on the requests that the policy {id} serves."
