"""How a request ended: the caller's result, and what the log keeps beside it."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from mstack.config import Route
from mstack.control.states import node_of, observe
from mstack.episode import Action, Episode, Move
from mstack.learn.health import measures
from mstack.learn.standing import Standing
from mstack.request import Request
from mstack.result import Event, Result, Usage


def models_of(route: Route, request: Request) -> dict[str, Any]:
    answering = [] if request.given else [path.model for path in route.paths or (route,)]
    judge = route.judge.model if route.judge else None if request.given else route.model
    return {"answering": answering, "judge": judge, **route.checkers.model_dump()}


def result_of(
    episode: Episode, move: Move, trace: list[Event], usage: Usage, standing: Standing, head: dict[str, Any]
) -> Result:
    draft, route = episode.draft, episode.route
    assert draft is not None
    emitted, confidence = move.action == Action.EMIT, trace[-1].confidence
    text = draft.sample.text if emitted else route.abstain_message
    if route.mode == "shadow":
        text = episode.samples[0].text
    caveats = [standing.caveat] if standing.caveat else []
    if route.mode == "shadow" and text != draft.sample.text:
        caveats.append("in shadow mode the first reply went out, and this decision is about another draft")
    if draft.sample.path:
        head["model"] = draft.sample.path.rpartition("@")[0]
    is_an_answer = draft.kind == "claims" and draft.sample.ending == "complete"
    return Result(
        text=text,
        action="emit" if emitted else "abstain",
        reason="; ".join([move.why.removesuffix("."), *caveats]) + "." if caveats else move.why,
        confidence=confidence,
        checked=confidence is not None and is_an_answer,
        draft=None if emitted and text == draft.sample.text else draft.sample.text,
        claims=list(draft.claims),
        steps=list(draft.steps),
        signals=episode.signals,
        trace=trace,
        usage=usage,
        guarantee=standing.guarantee,
        tool_calls=list(draft.sample.tool_calls),
        unchecked_parts=list(episode.unseen),
        **head,
    )


def to_log(episode: Episode, result: Result, recorded_under: str, watched: dict[str, Any]) -> dict[str, Any]:
    ended = {"samples": [sample.text for sample in episode.samples], "votes": dict(episode.votes)}
    watched = watched | measures(episode)
    if episode.route.mode == "shadow" and result.draft not in (None, result.text):
        # A user's verdict would be on the reply, and the state is another draft's.
        return ended | {"measures": watched | {"other_draft": True}}
    state = {"under": recorded_under, "node": node_of(episode), **asdict(observe(episode))}
    return ended | {"measures": watched, "state": state}
