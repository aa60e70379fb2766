"""How a request ended: the caller's result, and what the log keeps beside it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from mstack.config import Route
from mstack.control.confidence import PRIOR
from mstack.control.directives import directive
from mstack.control.states import node_of, observe
from mstack.episode import Action, Move
from mstack.errors import MStackError
from mstack.loop.hooks import Finished, Hook
from mstack.loop.reply import reply_text
from mstack.loop.settings import RequestSettings
from mstack.request import Request
from mstack.result import Event, Result, Usage
from mstack.text.words import capitalised


def request_fields(request: Request, settings: RequestSettings, owner: str | None) -> dict[str, Any]:
    """The fields of a log row that say what was asked. They are kept however the request ends."""
    route = settings.route
    keeps_sources = route.risk or route.audit_rate or route.probe_rate or route.mode == "shadow"
    row = request.to_log(bool(keeps_sources or settings.certificate.policy) and route.store_text)
    answering = [] if request.given else [path.model for path in route.paths or (route,)]
    judge = (route.judge or route).model if route.has_judge(not request.given) else None
    models = {"answering": answering, "judge": judge, **route.checkers.model_dump()}
    row |= {"audited": settings.is_recorded, "mode": route.mode, "models": models}
    return row | ({} if route.store_text else {"erased": True}) | ({"owner": owner} if owner else {})


def failure(error: BaseException, usage: Usage, trace: list[Event]) -> dict[str, Any]:
    """What the log keeps in place of a result when a request fails. The error is given its usage too."""
    if isinstance(error, MStackError):
        error.usage = usage
    reason = str(error) or "The caller cancelled it."
    return {"action": "error", "reason": reason, "usage": asdict(usage), "trace": list(map(asdict, trace))}


def out_of_scope(request: Request, route: Route, why: str, usage: Usage, head: dict[str, Any]) -> Result:
    """The abstention for a message on one of the route's known limitations."""
    return Result(
        text=route.abstain_message,
        action="abstain",
        reason=why,
        confidence=0.0,
        checked=False,
        draft=next(iter(request.given), None),
        claims=[],
        steps=[],
        signals={},
        trace=[Event("abstain", why, 0, None, 0.0, {}, usage.total_tokens, usage.seconds)],
        usage=usage,
        directive="abstain",
        **head,
    )


def result_of(finished: Finished, move: Move, **head: Any) -> Result:
    """The caller's result for the loop's last move. `head` has the fields that the engine knows."""
    episode, levels = finished.episode, finished.settings.track_record
    draft, route = episode.draft, episode.route
    assert draft is not None
    certificate = finished.settings.certificate.after(episode, finished.tools.meter.cut_a_reply)
    stand_in = finished.tools.meter.judges.stand_in
    replaced = [f"{stand_in.model} stood in for the route's judge"] if stand_in else []
    if replaced and certificate.guarantee:  # it was certified on the first judge's verdicts
        certificate = certificate.without_guarantee(replaced[0])
    emitted, confidence = move.action == Action.EMIT, head["trace"][-1].confidence
    advice = directive(confidence, emitted and draft.kind == "chat" and not draft.claims)
    text = reply_text(episode, emitted, advice)
    caveats = [certificate.caveat] if certificate.caveat else []
    if route.mode == "shadow" and text != draft.sample.text:
        caveats.append("in shadow mode the first reply went out, and this decision is about another draft")
    if draft.sample.path:
        head["model"] = draft.sample.path.rpartition("@")[0]
    is_an_answer = draft.kind == "claims" and draft.sample.ending == "complete"
    warnings = [f"{capitalised(clause)}." for clause in {*episode.capped.values()}]
    warnings += [f"The model {clause}." for clause in replaced]
    biases = [
        f"{bias}, in this request: {how}"
        for bias, how in (draft.review.biases if draft.review else {}).items()
    ]
    return Result(
        text=text,
        action="emit" if emitted else "abstain",
        reason="; ".join([move.why.removesuffix("."), *caveats]) + "." if caveats else move.why,
        confidence=confidence,
        checked=confidence is not None and is_an_answer,
        draft=None if emitted and text == draft.sample.text else draft.sample.text,
        claims=sorted([*draft.claims, *draft.asides], key=lambda claim: claim.start),
        steps=list(draft.steps),
        signals=episode.signals,
        guarantee=certificate.guarantee,
        tool_calls=list(draft.sample.tool_calls) if emitted or route.mode == "shadow" else [],
        unchecked_parts=list(episode.unseen),
        directive=advice,
        raw_confidence=PRIOR(episode),
        track_record=levels[min(int(confidence * 10), 9)] if levels and confidence is not None else None,
        alternatives=list(draft.rivals),
        review=draft.review,
        biases=biases,
        warnings=sorted(warnings),
        **head,
    )


def outcome_fields(finished: Finished, result: Result, hooks: Sequence[Hook]) -> dict[str, Any]:
    """The fields of a log row that learning reads: the samples, the hooks' measures and the final state."""
    episode, settings = finished.episode, finished.settings
    samples = [sample.text for sample in episode.samples]
    ended: dict[str, Any] = {"samples": samples, "votes": dict(episode.votes)}
    ended |= {"seen": seen} if (seen := _passages_seen(finished)) else {}
    measures: dict[str, Any] = {"under": settings.regime_id, "interventions": sorted(settings.interventions)}
    for hook in hooks:
        measures |= hook.measures(finished)
    if episode.route.mode == "shadow" and result.draft not in (None, result.text):
        # A user's verdict would be on the reply, and the state is another draft's.
        return ended | {"measures": measures | {"other_draft": True}}
    if stand_in := finished.tools.meter.judges.stand_in:  # its scores must not pass for the first judge's
        return ended | {"measures": measures, "stand_in": stand_in.model}
    state = {"under": settings.recordings_id, "node": node_of(episode), **vars(observe(episode))}
    return ended | {"measures": measures, "state": state}


def _passages_seen(finished: Finished) -> list[dict[str, str]]:
    """The retrieved passages, so that a reviewer can read them even after their document has changed.

    Those of a text that came with the request are left out. That text is kept whole, or not at all.
    """
    given = finished.request.sources or {}
    return [
        {"id": document.id, "text": document.text[own[0].start : own[-1].end]}
        for passage in finished.tools.retrieved
        if not isinstance(given.get((document := passage.document).id), str)
        and (own := document.statements[passage.first : passage.stop])
    ]
