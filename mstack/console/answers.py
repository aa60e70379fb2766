"""The endpoints of the Answers page: the log, the reason for each decision, and the queue."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query
from pydantic import Field

from mstack.console.context import Form, InScope, Json, Scope, admin, body_as
from mstack.console.shown import as_json, in_utf16
from mstack.errors import InputError
from mstack.learn.labels.item import item_of, reply_of
from mstack.learn.labels.labelling import Labelling
from mstack.request import TEXT_LIMIT, validated_label
from mstack.result.explain import brief
from mstack.serve.guards import Refusal
from mstack.store import browsing
from mstack.store.draws import Draws

router = APIRouter(dependencies=[Depends(admin)])

PAGE = 30  # requests
_PREVIEW = 200  # characters

Printable = Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")]


class Reply(Form):
    id: str = Field(max_length=100)
    answer: str | None = Field(max_length=TEXT_LIMIT)  # None says that the withheld draft was right


@router.get("/answers")
def search(
    scope: InScope,
    words: Printable = "",
    action: Literal["emit", "abstain", "error"] | None = None,
    time: Printable = "",
    id: Printable = "",
) -> Json:
    """Find requests by their words or their id. `time` and `id` are the `next` of the page before."""
    log, after = scope.stack.log, browsing.Place(time, id) if time else None
    named = [] if after else browsing.rows(log, [words.strip().removeprefix("chatcmpl-")])
    if found := [_preview(row) for row in named if row["route"] == scope.name]:
        return {"answers": found, "read": 1, "next": None, "total": 1}
    page = browsing.search(log, scope.name, words, action, after, PAGE)
    return {
        "answers": [_preview(row) for row in browsing.rows(log, page.ids)],
        "read": page.read,
        "next": page.last and page.last._asdict(),
        "total": None if after else browsing.count(log, scope.name),
    }


@router.get("/answers/{id}")
def answer(scope: InScope, id: str) -> Json:
    """Return one request with its sources, and what M-Stack decided and why."""
    row = _row(scope, id)
    result, item = row["result"], item_of(scope.stack.log, row, scope.route)
    checked = "" if item.is_erased else result.get("draft") or result.get("text", "")
    claims = result.get("claims", []) if checked else []
    spans = in_utf16(checked, ((claim["start"], claim["end"]) for claim in claims))
    return _preview(row) | {
        "item": as_json(item),
        "sent": result.get("text"),
        "checked": checked,
        "has_draft": bool(result.get("draft")),
        "reason": result.get("reason"),
        "confidence": row["confidence"],
        "guarantee": result.get("guarantee"),
        "claims": [claim | {"span": span} for claim, span in zip(claims, spans, strict=True)],
        "moves": [{"move": move["move"], "why": move.get("why", "")} for move in result.get("trace", ())],
        "labels": browsing.labelled(scope.stack.log, request_id=id).get(id, []),
        "feedback": [
            {name: entry[name] for name in ("time", "source", "correct", "reference")}
            for entry in row["feedback"]
            if entry["source"] != "review" or entry["reference"]  # a verdict alone is among the labels
        ],
    }


@router.get("/queue")
def queue(scope: InScope, skip: Annotated[int, Query(ge=0)] = 0) -> Json:
    """List the withheld requests that nobody has answered, highest stakes first."""
    return _page(scope, Draws(scope.stack.log, scope.name, scope.kind).abstained(), skip)


@router.get("/labelled")
def labelled(scope: InScope, skip: Annotated[int, Query(ge=0)] = 0) -> Json:
    """List the labelled requests. Those with a note, a doubt or a disagreement come first."""
    labels = browsing.labelled(scope.stack.log, route=scope.name, kind=scope.kind)
    page = _page(scope, sorted(labels, key=lambda id: not _needs_a_look(labels[id])), skip)
    return page | {"answers": [one | {"labels": labels[one["id"]]} for one in page["answers"]]}


@router.post("/queue")
def reply(scope: InScope, body: Annotated[Reply, Depends(body_as(Reply))]) -> Json:
    """Store a person's answer to a withheld request, as `mstack review --queue` does."""
    row = _row(scope, body.id)
    if row["action"] != "abstain" or row["request"].get("erased"):
        raise InputError("Only a withheld request that still has its text can be answered.")
    if body.answer is None and not row["result"].get("draft"):
        raise InputError("This request has no withheld reply to approve. Write the answer.")
    if body.answer is not None and not body.answer.strip():
        raise InputError("Write the answer first.")
    labelling = Labelling(scope.stack.engine, scope.name, scope.configured, row["kind"])
    labelling.answer(body.id, None if body.answer is None else validated_label(None, body.answer.strip())[1])
    return {"saved": True, "is_proposed": bool(labelling.proposed)}


def _needs_a_look(labels: list[Json]) -> bool:
    verdicts = {(one["task"], one["verdict"]) for one in labels}
    is_disputed = len(verdicts) > len(dict(verdicts))
    return is_disputed or any(one["note"] or one["verdict"] == "unsure" for one in labels)


def _page(scope: Scope, ids: list[str], skip: int) -> Json:
    return {
        "answers": [_preview(row) for row in browsing.rows(scope.stack.log, ids[skip : skip + PAGE])],
        "next": {"skip": skip + PAGE} if skip + PAGE < len(ids) else None,
        "total": len(ids),
    }


def _row(scope: Scope, id: str) -> Json:
    try:
        if (row := scope.stack.log.get(id))["route"] == scope.name:
            return row
    except InputError:
        pass
    raise Refusal(404, "This route has no request with that id.")


def _preview(row: Json) -> Json:
    request = row["request"]
    return {
        **{name: row[name] for name in ("id", "time", "action")},
        "question": brief(request["question"], _PREVIEW),
        "reply": brief(reply_of(row), _PREVIEW),
        "stakes": request.get("stakes"),
        "is_shadow": request.get("mode") == "shadow",
        "is_erased": bool(request.get("erased")),
    }
