"""Which answers to ask a reviewer about next. The order saves labels, and no guarantee rests on it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from mstack.hashing import hashed
from mstack.learn.certify.open_ladder import OpenLadder
from mstack.learn.climb.journal import Journal
from mstack.learn.climb.plan import Plan
from mstack.learn.climb.tasks import Tasks
from mstack.store.tables import now

_TWICE = 10  # one answer in this many is labelled by a second reviewer too
_SAMPLE_EVERY = 8  # labels, for each row of the uniform sample while the ladder climbs
_LIKELY_ERRORS = 0.7  # of alpha: the highest error rate that is assumed of answers whose labels are to come


@dataclass
class Asking:
    """The tasks for one reviewer, in order. `lost` has the ids of requests that were erased."""

    plan: Plan
    journal: Journal
    tasks: Tasks
    reviewer: str
    lost: Collection[str]
    past_plan: bool
    wants_rows: bool = False  # set once the rung has run out of answers

    def __iter__(self) -> Iterator[str]:
        given, time = set[str](), now()
        held = {
            task
            for task in self.journal.waiting(self.plan)
            if any(hold.until > time for hold in self.journal.holds[task].values())
        }
        # Others' tasks come last, so that a sheet which is never sent back stops nobody.
        for task in (
            part for parts in (self._own(), self._second(), self._new(held), sorted(held)) for part in parts
        ):
            if task not in given and task.partition("-")[0] not in self.lost:
                given.add(task)
                yield task

    def _own(self) -> list[str]:
        """The tasks that this reviewer holds and has not labelled, with any that they took back first."""
        journal, reviewer = self.journal, self.reviewer
        own = [holds[reviewer] for holds in journal.holds.values() if reviewer in holds]
        own.sort(key=lambda hold: -hold.id if (hold.task, reviewer) in journal.undone else hold.id)
        return [
            hold.task
            for hold in own
            if hold.task.partition("-")[0] in self.plan.by_request
            if not journal.labels(hold.task) or self._wants_a_second(hold.task)
        ]

    def _second(self) -> Iterator[str]:
        """The answers that another reviewer was not sure of, and the share that is labelled twice."""
        time = now()
        for task in filter(self._wants_a_second, self.journal.labelled(self.plan)):
            others = [
                one for who, one in self.journal.holds[task].items() if who not in self.journal.labels(task)
            ]
            if not any(hold.until > time for hold in others):
                yield task

    def _wants_a_second(self, task: str) -> bool:
        given = self.journal.labels(task)
        if len(given) != 1 or self.reviewer in given:
            return False
        (label,) = given.values()
        return label.verdict == "unsure" or (label.source == "person" and int(hashed(task), 16) % _TWICE == 0)

    def _new(self, held: set[str]) -> Iterator[str]:
        """The ladder's next answers, with a row of the uniform sample now and then, and its rest last."""
        plan, asked = self.plan, held | set(self.journal.labelled(self.plan))
        sample = [[task for task in tasks if task] for _, *tasks, _ in self.tasks.sampled(plan)]

        def unasked(rows: int) -> Iterator[str]:
            for task in (task for row in sample[:rows] for task in row):
                if task not in asked:
                    asked.add(task)
                    yield task

        for i in self._climbing(held) if plan.rungs else ():
            yield from unasked(len(asked) // _SAMPLE_EVERY)
            if len(asked) >= plan.planned and not self.past_plan:
                break
            if (task := plan.pool[i].task) not in asked:
                asked.add(task)
                yield task
        yield from unasked(len(sample))

    def _climbing(self, held: set[str]) -> Iterator[int]:
        """The pool's answers that the ladder would ask for, if errors came at a likely rate."""
        plan, ladder, errors = self.plan, self.journal.ladder(self.plan), 0.0
        count_as_wrong(
            ladder,
            plan,
            [task for id in self.lost if not self.journal.labels(task := plan.by_request[id].task)],
        )
        if ladder.status == "top":
            return
        for task in held & plan.places.keys():
            ladder.label(plan.places[task], True)
        while (i := ladder.next(past_plan=True)) is not None:
            yield i
            errors += min(1 - (plan.pool[i].score or 0), _LIKELY_ERRORS * plan.terms.alpha)
            ladder.label(i, errors < 1)
            errors %= 1
        self.wants_rows = ladder.status == "out of answers"
        if not self.wants_rows and plan.rungs:  # more errors than were assumed would call for these
            yield from map(int, ladder.members(len(plan.rungs.thresholds) - 1))


def count_as_wrong(ladder: OpenLadder, plan: Plan, tasks: Collection[str]) -> None:
    """Let tasks that have no label count as wrong, which can only hold a ladder back."""
    for task in tasks:
        if task in plan.places:
            ladder.label(plan.places[task], None)
