"""Where proposals come from: a calibration, labelled outcomes, the right answer to a request, or a person.

Each function returns the id of its proposal. `route` is as the config has it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mstack.config import Route
from mstack.errors import InputError, StoreError
from mstack.learn.certify.calibration import Calibration
from mstack.learn.certify.testing import is_fitting
from mstack.learn.certify.threshold import certify
from mstack.learn.engine import LearningEngine
from mstack.learn.labels.match import matches
from mstack.learn.labels.outcomes import verdict
from mstack.learn.proposals.changes import CORE, base_of, kind_of, value_of
from mstack.learn.track_record import OUTCOMES
from mstack.store.draws import Draws
from mstack.store.log import Log
from mstack.store.registry import HAND, Change, belief_key, latest
from mstack.text.claims import splitting as claims
from mstack.text.words import terms

LONGEST_BELIEF = 2000  # characters; more belongs in a document

AUTO = "auto_approve"

_BORROWED = "It has words from the user's question, so it waits for a person. Check that all of it is true."
_OF_A_POLICY = ("alpha", "delta", "n", "coverage", "risk", "tokens", "threshold", "gate", "grader")


def setting(
    engine: LearningEngine,
    name: str,
    route: Route,
    key: str,
    value: Any,
    source: str,
    evidence: dict[str, Any],
    note: str = "",
    needs_a_person: bool = False,
) -> str | None:
    """Propose a new value for a threshold, prompt or belief.

    Returns None if it would change nothing. It is approved at once if the route's `auto_approve` lists its
    kind, unless it `needs_a_person`.
    """
    # In this order, a decision that comes between the two reads leaves the proposal stale.
    follows = latest(engine.log.registry.changes(route=name, key=key))
    before, kind = value_of(engine.changes.applied(name, route), key), str(kind_of(key))
    if before == value:
        return None
    data = {"base": base_of(route, key), "before": before, "after": value, "note": note}
    move = "approve" if kind in route.auto_approve and not needs_a_person else None
    return engine.log.registry.propose(Change(name, kind, key, source, follows, evidence, data), move, AUTO)


def refused(log: Log, name: str, route: Route, key: str, value: Any, note: str) -> str:
    """Record a proposal that touches the immutable core, and reject it in the same transaction."""
    section = key.partition(".")[0]
    before: Any = route.model_dump(mode="json", include={section})
    for part in key.split("."):
        before = before.get(part) if isinstance(before, dict) else None
    change = Change(name, "core", key, HAND, None, {}, {"before": before, "after": value, "note": note})
    reason = f"It touches the immutable core: {CORE[section]}. Only an edit of the config changes that."
    return str(log.registry.propose(change, "reject", "core", reason))


def policy(engine: LearningEngine, id: str, source: str, decider: str | None) -> str | None:
    """Propose a stored calibration, and approve it at once if there is a `decider`.

    Returns None if it is active already.
    """
    registry, new = engine.log.registry, engine.certificates.load(id)
    key = f"policy.{new.kind}"
    follows = latest(registry.changes(route=new.route, key=key))
    if (before := registry.active(new.route, new.kind)) == id:
        return None
    evidence: dict[str, Any] = {"promise": new.promise, "after": _figures(new)}
    with suppress(StoreError):  # a damaged one has to be replaceable
        evidence |= {"before": _figures(engine.certificates.load(before))} if before else {}
    change = Change(new.route, "policy", key, source, follows, evidence, {"before": before, "after": id})
    return registry.propose(change, decider and "approve", decider or AUTO)


def _figures(calibration: Calibration) -> dict[str, Any]:
    found = calibration.summary()
    return {
        name: round(found[name], 4) if isinstance(found[name], float) else found[name]
        for name in _OF_A_POLICY
    }


def threshold(engine: LearningEngine, name: str, route: Route) -> tuple[str | None, str]:
    """Propose the loosest `min_confidence` at which the labelled outcomes keep to the risk cap.

    Returns the proposal's id, or None if there is nothing to propose, and the reason.
    """
    log, risk = engine.log, route.aim
    if not log.exists():
        raise InputError(f"There is no log at {log.backend.name}.")
    if any(log.registry.active(name, kind) for kind in ("answer", "check")):
        raise InputError(
            f"The route '{name}' has a policy, which sets its own threshold. Run mstack calibrate."
        )
    rows, old = _labelled(engine, name), engine.changes.applied(name, route).min_confidence
    found = certify([p for p, _ in rows], [right for _, right in rows], risk.alpha, risk.delta)
    if found.threshold is None:
        return None, found.reason
    new = math.floor(found.threshold * 1e4) / 1e4
    evidence: dict[str, Any] = {**_compared(rows, old, new), "alpha": risk.alpha}
    if evidence["before"] == (after := evidence["after"]):
        return None, f"The min_confidence of {old:g} fits the {len(rows)} labelled outcomes."
    reason = (
        f"Of {len(rows)} labelled outcomes, {after['passed']} reach {new:g}, and {after['wrong']} of those "
        "were wrong. The labels need not be a random sample, so this is no guarantee."
    )
    return setting(engine, name, route, "min_confidence", new, "outcomes", evidence), reason


def by_hand(engine: LearningEngine, name: str, route: Route, key: str, value: Any, note: str) -> str | None:
    """Propose a value that a person gave. For `min_confidence`, labelled outcomes are the evidence."""
    rows = _labelled(engine, name) if key == "min_confidence" else []
    evidence = _compared(rows, engine.changes.applied(name, route).min_confidence, value) if rows else {}
    return setting(engine, name, route, key, value, HAND, evidence, note)


def _labelled(engine: LearningEngine, name: str) -> list[tuple[float, bool]]:
    """The confidence and verdict of each labelled outcome in the route's latest regime.

    Certifying draws are left out, as they must train nothing.
    """
    drawn = (draw for kind in ("answer", "check") for draw in Draws(engine.log, name, kind).all())
    certifying = {draw.request_id for draw in drawn if not is_fitting(draw.group)}
    regime_id = engine.log.history.latest_regime(name)
    return [
        (one.confidence, right)
        for one in engine.log.history.outcomes(name, OUTCOMES)
        if one.id not in certifying and one.measures.get("under") == regime_id
        if not one.measures.get("other_draft") and (right := verdict(one)) is not None
    ]


def _compared(rows: list[tuple[float, bool]], old: float, new: float) -> dict[str, Any]:
    """How many rows pass, and how many of those are wrong, at the old and the new threshold."""

    def tally(least: float) -> dict[str, int]:
        passed = [right for p, right in rows if p >= least]
        return {"passed": len(passed), "wrong": passed.count(False)}

    return {"outcomes": len(rows), "before": tally(old), "after": tally(new)}


def belief(engine: LearningEngine, route: Route, row: Mapping[str, Any], source: str) -> str | None:
    """Propose the latest reference answer to a logged request as a belief, if it can be one.

    Nothing else of the request is ever taken as a fact.
    """
    asked, name = row["request"], row["route"]
    references = row["feedback"][-1]["reference"] if row["feedback"] else None
    # With context of its own, a request never saw the route's sources. A follow-up may mean anything.
    used_route_sources = asked.get("whole") and not asked.get("context")
    if not (references and used_route_sources) or sum(m["role"] == "user" for m in asked["messages"]) != 1:
        return None
    question, answer, served = (
        asked["question"],
        references[0].strip(),
        engine.changes.applied(name, route),
    )
    was_right = row["action"] == "emit" and matches(question, row["result"]["text"], references)
    # A first source would have every other answer of the route checked against it alone.
    if was_right or not (served.docs or served.beliefs or served.retriever) or len(answer) > LONGEST_BELIEF:
        return None
    text = " ".join(claim.statement for claim in claims.split(answer, question)[1] if claim.statement)
    # A short answer takes words from the question, and those may hold what the user wrongly assumed.
    borrows = not set(terms(text)) <= set(terms(answer))
    if not text or len(text) > LONGEST_BELIEF:
        return None
    evidence = {"request": row["id"], "action": row["action"], "confidence": row["confidence"]}
    text, note = (text, _BORROWED) if borrows else (answer, "")
    return setting(engine, name, route, belief_key(row["id"]), text, source, evidence, note, borrows)
