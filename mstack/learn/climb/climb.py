"""`Climb`: the way in to a route's ladder, for the console, the terminal, the spreadsheet and the report."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Sequence
from typing import Any

from mstack.config import Route
from mstack.errors import InputError
from mstack.learn.certify.open_ladder import OpenLadder
from mstack.learn.certify.report import Report
from mstack.learn.certify.serving import RELABELLED
from mstack.learn.climb import certificate
from mstack.learn.climb.asking import Asking, count_as_wrong
from mstack.learn.climb.plan import Plan
from mstack.learn.climb.planner import Planner
from mstack.learn.climb.progress import Progress, progress
from mstack.learn.climb.tasks import SAMPLE, SampleRow, Task, Tasks
from mstack.learn.engine import LearningEngine
from mstack.learn.labels.graders import grade, validate_grader
from mstack.learn.labels.labelling import kind_of
from mstack.request import validated_label, validated_text
from mstack.runtime.threads import wait
from mstack.store.ladders import UNDONE, Label

VERDICTS = ("right", "wrong", "unsure")
LONGEST_NOTE, LONGEST_NAME = 2000, 100  # characters
_FILE = "file"  # the source of a batch row's own label, and its reviewer


class Climb:
    """A route's ladder for one kind of request. It hands out tasks, stores labels, and certifies.

    All of its state is in the log, so any number of threads and processes may work on one route. Keep the
    object, as it remembers what it has read. `route` is as the config has it.
    """

    def __init__(self, engine: LearningEngine, name: str, route: Route, kind: str | None = None) -> None:
        self.engine, self.name, self.kind = engine, name, kind_of(engine.log, name, kind)
        self.log, self.planner = engine.log, Planner(engine.log, name, self.kind)
        self.journal = self.planner.journal
        self.tasks = Tasks(engine.log, self.planner.outcomes, self.journal)
        self._configured, self._lock = route, threading.RLock()
        self._lost: set[str] = set()  # the requests that are known to have been erased

    @property
    def route(self) -> Route:
        """The route with its approved changes."""
        return self.engine.changes.applied(self.name, self._configured)

    def next(
        self, reviewer: str = "", count: int = 1, hold: float = 600, past_plan: bool = False
    ) -> list[Task]:
        """Return up to `count` tasks for a reviewer, and keep them from the others for `hold` seconds.

        A task that the reviewer already has comes first, so asking again gives the same one. Once the planned
        labels are given, the ladder asks for more only with `past_plan`.
        """
        reviewer = _validated_name(reviewer)
        with self._lock:
            while True:
                found = self._choose(reviewer, count, past_plan)
                ids = [task.id for task in found]
                if not ids or self.journal.store.hold(ids, reviewer, hold, self.journal.last_hold):
                    return found

    def _choose(self, reviewer: str, count: int, past_plan: bool) -> list[Task]:
        """The next tasks. It first deals with any that a file has labelled, or that was erased."""
        route = self.route
        while plan := self.planner.begin(route):
            lost = self._lost & plan.by_request.keys()
            asking = Asking(plan, self.journal, self.tasks, reviewer, lost, past_plan)
            ids = list(itertools.islice(asking, count))
            if asking.wants_rows and self.planner.extend(plan):
                continue
            found = [self.tasks.task(id, plan.terms.cap == "claims") for id in ids]
            if any(task.row["request"].get("erased") for task in found):
                self._lost |= self.planner.outcomes.erased(list(plan.by_request))
            elif not sum(self._take_file_label(task, plan) for task in found):
                return found
        return []

    def _take_file_label(self, task: Task, plan: Plan) -> bool:
        """Store the label that a batch file gave this request, and say whether it settles this text."""
        given = [entry for entry in task.row["feedback"] if entry["source"] == _FILE]
        if not given or self.journal.was_labelled(task.id):
            return False
        correct = given[-1]["correct"] if task.id == task.request_id else None
        if correct is None and given[-1]["reference"] is None:
            return False
        source = "grader" if correct is None else _FILE
        verdict = _verdict(self._graded(task, given[-1]["reference"]) if correct is None else correct)
        self.planner.charge(plan)
        self.journal.store.label(task.request_id, Label(0, task.id, _FILE, source, verdict, None, {}), None)
        return True

    def _graded(self, task: Task, reference: list[str]) -> bool | None:
        validate_grader(route := self.route)
        return wait(grade(route, self.engine.meter, task.row["request"]["question"], task.text, reference))

    def task(self, id: str) -> Task:
        """Return a task that was handed out. Any other id raises InputError."""
        with self._lock:
            self.journal.refresh()
            if not (self.journal.holds.get(id) or self.journal.was_labelled(id)):
                raise InputError(f"The id '{id[:100]}' is not among the answers that this route handed out.")
            return self.tasks.task(id, self.route.aim.cap == "claims")

    def label(
        self,
        task_id: str,
        verdict: str | None,
        reviewer: str = "",
        note: str = "",
        wrong_claims: Sequence[int] = (),
        reference: Sequence[str] | None = None,
    ) -> None:
        """Store a reviewer's verdict, in place of any that they gave before. It is signed when this returns.

        With a `reference` and no verdict, the route's grader decides. `wrong_claims` are indexes into the
        task's claims. If a wrong answer has none marked, all of its claims count as wrong.
        """
        reviewer, note = _validated_name(reviewer), validated_text(note, "note", LONGEST_NOTE).strip()
        references = None if reference is None else validated_label(None, reference)[1]
        if verdict not in VERDICTS and (verdict is not None or references is None):
            raise InputError(f"A label is right, wrong or unsure, not {str(verdict)[:100]!r}.")
        task = self.task(task_id)
        claims, source = _marked(task, verdict, wrong_claims), "person" if verdict else "grader"
        verdict = verdict or _verdict(self._graded(task, references or []))
        label = Label(0, task.id, reviewer, source, verdict, claims, {"note": note} if note else {})
        with self._lock:
            plan = self.planner.charge_for(self.route, task.request_id)
            own = self.journal.labels(task.id).get(reviewer)
            is_uniform = plan and (not plan.rungs or plan.by_request[task.request_id] in plan.pool[:SAMPLE])
            feedback = _feedback(task, label, references, "review" if is_uniform else "ladder")
            if own and own[1:] == label[1:] and not feedback:
                return
            is_a_change = self.journal.was_labelled(task.id)
            self.journal.store.label(task.request_id, label, feedback)
            if is_a_change:
                self._note_the_change(task)

    def _note_the_change(self, task: Task) -> None:
        """Log which rung passes now that a label has changed. A certificate above it then stops applying."""
        self.journal.refresh()
        for plan in (*self.journal.retired, *self.journal.plans):
            if task.id in plan.places:
                facts = {"label": self.journal.last_label, "threshold": self.standing(plan).threshold}
                self.engine.log.history.add(self.name, RELABELLED, plan.test, facts)

    def undo(self, reviewer: str = "") -> Task | None:
        """Take back a reviewer's latest label, and return its task. It is None if they have no label."""
        with self._lock:
            self.journal.refresh()
            if not (last := self.journal.latest(reviewer := _validated_name(reviewer))):
                return None
            task = self.task(last.task)
            self.journal.store.label(
                task.request_id, last._replace(verdict=UNDONE, claims=None, data={}), None
            )
            self.journal.store.hold([task.id], reviewer, 600, self.journal.last_hold)
            self._note_the_change(task)
            return task

    def standing(self, plan: Plan) -> OpenLadder:
        """The plan's ladder as a certificate counts it: an answer that waits for its label is wrong."""
        ladder, lost = self.journal.ladder(plan), self._lost & plan.by_request.keys()
        erased = [task for id in lost if not self.journal.labels(task := plan.by_request[id].task)]
        count_as_wrong(ladder, plan, [*self.journal.waiting(plan), *erased])
        return ladder

    def progress(self) -> Progress:
        """Return what is certified so far, and the estimate of the labels still needed. It spends nothing."""
        with self._lock:
            return progress(self, self._with_erasures(self.planner.find(self.route)))

    def _with_erasures(self, plan: Plan | None) -> Plan | None:
        self._lost |= self.planner.outcomes.erased(list(plan.by_request)) if plan else set()
        return plan

    def lost(self, plan: Plan) -> int:
        """How many of a plan's requests were erased before they had a label."""
        return sum(
            not self.journal.labels(plan.by_request[id].task) for id in self._lost & plan.by_request.keys()
        )

    def sample(self) -> list[SampleRow]:
        """Return the labelled rows of the uniform sample, which show the route with no threshold."""
        with self._lock:
            plan = self.planner.find(self.route) or self.planner.last_labelled()
            return self.tasks.sample(plan) if plan else []

    def ladder(self) -> OpenLadder | None:
        """Return a copy of the route's ladder as a certificate counts it, or None if it has had no label."""
        with self._lock:
            plan = self.planner.find(self.route)
            return self.standing(plan) if plan and plan.rungs and self.planner.is_charged(plan) else None

    def certify(self) -> Report:
        """Store a certificate for the highest rung that has passed, without activating it.

        The outcome is "proposed", or "not passed" if no rung has, or if the traffic has drifted from the
        ladder's requests. Doing it again spends no delta.
        """
        with self._lock:
            self._choose(_FILE, 1, past_plan=True)
            plan = self._with_erasures(self.planner.begin(self.route))
            if not (plan and plan.rungs and (ladder := self.standing(plan)).certified):
                return Report("not passed", f"No rung has passed yet. {progress(self, plan).message}")
            if drifted := certificate.drifted(self, plan):
                return Report("not passed", drifted)
            self.journal.store.verify()
            return certificate.issue(self, plan, ladder)

    def restart(self) -> bool:
        """Begin a new ladder on requests that no test has used, and say whether any had to be set aside."""
        with self._lock:
            return self.planner.restart(self.route)


def _validated_name(reviewer: str) -> str:
    if not validated_text(reviewer, "reviewer's name", LONGEST_NAME).isprintable():
        raise InputError("The reviewer's name has a character that cannot be printed.")
    return reviewer.strip()


def _verdict(correct: bool | None) -> str:
    return "unsure" if correct is None else "right" if correct else "wrong"


def _marked(task: Task, verdict: str | None, wrong_claims: Sequence[int]) -> dict[str, Any] | None:
    """The claims that a reviewer marked as wrong, validated and as they are stored."""
    if not wrong_claims:
        return None
    if verdict != "wrong":
        raise InputError("Only a wrong answer can have wrong claims.")
    if not all(type(i) is int and 0 <= i < len(task.claims) for i in wrong_claims):
        raise InputError(f"This answer has {len(task.claims)} claims to mark, and no others.")
    return {"wrong": sorted(set(wrong_claims)), "of": len(task.claims)}


def _feedback(task: Task, label: Label, reference: list[str] | None, source: str) -> dict[str, Any] | None:
    """What a label adds to the request's feedback, which health and drift read, or None if nothing is new.

    A verdict counts there only if it is on the draft that the log's own confidence is about. The `source`
    is "review" only in the uniform sample, as the ladder picks the other answers by their score.
    """
    is_a_verdict = task.id == task.request_id and label.source == "person" and label.verdict != "unsure"
    entry = {
        "source": source,
        "correct": label.verdict == "right" if is_a_verdict else None,
        "reference": reference,
    }
    known = [{name: one[name] for name in entry} for one in task.row["feedback"] if one["source"] == source]
    return entry if (is_a_verdict or reference is not None) and known[-1:] != [entry] else None
