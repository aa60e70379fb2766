"""The endpoints of the Label page. They are all that a reviewer's key opens, and tell no verdict."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Depends
from pydantic import Field

from mstack.console.access import LONGEST_NAME, Person
from mstack.console.context import Caller, Form, InScope, Json, Scope, anyone, body_as
from mstack.console.shown import as_json
from mstack.errors import InputError
from mstack.learn.climb import Task
from mstack.learn.labels.item import item_of

router = APIRouter(prefix="/labels", dependencies=[Depends(anyone)])


class Reviewing(Form):
    reviewer: str = Field("", max_length=LONGEST_NAME)  # a key's own name overrules it
    past_plan: bool = False  # whether to go on once the planned labels are given

    def name(self, person: Person) -> str:
        """Return the name under which this person's labels are stored."""
        if not (name := person.name or " ".join(self.reviewer.split())):
            raise InputError("Give your name, so that your labels can be told from other people's.")
        return name


class Label(Reviewing):
    task: str = Field(max_length=100)
    verdict: Literal["right", "wrong", "unsure"]
    note: str = ""
    wrong_claims: list[int] = Field([], max_length=10_000)


ReviewingBody = Annotated[Reviewing, Depends(body_as(Reviewing))]


@router.get("")
def tally(scope: InScope) -> Json:
    """Say how far the labelling has come, and nothing of what the labels show."""
    progress = scope.climb.progress()
    return {name: getattr(progress, name) for name in ("state", "labels", "planned")}


@router.post("")
def label(scope: InScope, person: Caller, body: Annotated[Label, Depends(body_as(Label))]) -> Json:
    """Store a label. The same one again changes nothing, so a page may send it twice."""
    scope.climb.label(body.task, body.verdict, body.name(person), body.note, body.wrong_claims)
    return {"saved": True}


@router.post("/next")
def next_task(scope: InScope, person: Caller, body: ReviewingBody) -> Json:
    """Hand out the reviewer's next task, which stays the same until they label it."""
    tasks = scope.climb.next(body.name(person), past_plan=body.past_plan)
    return _shown(scope, tasks[0] if tasks else None)


@router.post("/undo")
def undo(scope: InScope, person: Caller, body: ReviewingBody) -> Json:
    """Take back the reviewer's latest label, and hand its task out again."""
    return _shown(scope, scope.climb.undo(body.name(person)))


def _shown(scope: Scope, task: Task | None) -> Json:
    if task is None:
        return {"task": None}
    item = item_of(scope.stack.log, task.row, scope.route, task.text)
    return {"task": task.id, "item": as_json(replace(item, claims=tuple(task.claims)))}
