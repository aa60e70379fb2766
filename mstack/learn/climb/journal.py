"""What the log holds of a route's ladders, kept in memory: plans, labels and holds."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from mstack.learn.certify.open_ladder import OpenLadder
from mstack.learn.climb.plan import Entry, Plan
from mstack.store.ladders import UNDONE, Hold, Label, Ladders

PLAN, EXTEND, RESTART = "plan", "extend", "restart"


@dataclass(frozen=True)
class Agreement:
    """Of the answers that two reviewers were both sure about, how many they marked alike."""

    pairs: int
    agreed: int

    @property
    def share(self) -> float | None:
        return self.agreed / self.pairs if self.pairs else None


class Journal:
    """The plans, labels and holds of one route and kind, as of the last `refresh`."""

    def __init__(self, store: Ladders) -> None:
        self.store = store
        self.plans: list[Plan] = []  # since the last restart, oldest first
        self.retired: list[Plan] = []  # those before it
        self.start = 0  # the number of restarts
        self.taken: set[str] = set()  # the groups that were used before the last restart
        self.holds = defaultdict[str, dict[str, Hold]](dict)  # by task and reviewer
        self.undone: set[tuple[str, str]] = set()  # each task and reviewer
        self.last_move = self.last_label = self.last_hold = 0
        self._given = defaultdict[str, dict[str, list[Label]]](dict)  # by task and reviewer, oldest first

    def refresh(self) -> None:
        moves, labels, holds = self.store.news(self.last_move, self.last_label, self.last_hold)
        for id, move, data in moves:
            if move == PLAN:
                self.plans.append(Plan.from_dict(data))
            elif move == EXTEND:
                at = max(i for i, plan in enumerate(self.plans) if plan.test == data["test"])
                more = [Entry(*entry) for entry in data["pool"]]
                self.plans[at] = replace(self.plans[at], pool=[*self.plans[at].pool, *more])
            else:
                self.taken.update(data["groups"], *(plan.groups for plan in self.plans))
                self.retired, self.plans, self.start = [*self.retired, *self.plans], [], self.start + 1
            self.last_move = id
        for label in labels:
            own = self._given[label.task].setdefault(label.reviewer, [])
            if label.verdict == UNDONE:
                del own[-1:]
                self.undone.add((label.task, label.reviewer))
            else:
                own.append(label)
            self.last_label = label.id
        for hold in holds:
            self.holds[hold.task][hold.reviewer], self.last_hold = hold, hold.id

    def labels(self, task: str) -> dict[str, Label]:
        """Each reviewer's standing label of a task."""
        return {reviewer: own[-1] for reviewer, own in self._given.get(task, {}).items() if own}

    def was_labelled(self, task: str) -> bool:
        """Whether a task ever had a label, even one that was taken back."""
        return task in self._given

    def labelled(self, plan: Plan) -> list[str]:
        """The tasks of a plan's requests that have a label, including texts that it no longer delivers."""
        return [
            task
            for task, given in self._given.items()
            if task.partition("-")[0] in plan.by_request and any(given.values())
        ]

    def waiting(self, plan: Plan) -> list[str]:
        """The tasks of a plan's requests that were handed out, and have no label."""
        return [
            task for task in self.holds if task.partition("-")[0] in plan.by_request and not self.labels(task)
        ]

    def latest(self, reviewer: str) -> Label | None:
        """The last label of a reviewer's that stands."""
        own = (given[reviewer][-1] for given in self._given.values() if given.get(reviewer))
        return max(own, default=None)

    def verdict(self, task: str) -> str | None:
        """A task's verdict: wrong if any reviewer says so, else right if one does, else unsure, or None."""
        said = {label.verdict for label in self.labels(task).values()}
        return next((verdict for verdict in ("wrong", "right", "unsure") if verdict in said), None)

    def ladder(self, plan: Plan) -> OpenLadder:
        """A plan's ladder with all the labels that count on it."""
        ladder = plan.ladder()
        for task in self._given:
            if (i := plan.places.get(task)) is not None and (verdict := self.verdict(task)):
                is_counted = verdict == "wrong" and plan.terms.cap == "claims"
                wrong = self._wrong_claims(task, plan.pool[i].claims) if is_counted else None
                ladder.label(i, verdict == "right", wrong_claims=wrong)
        return ladder

    def _wrong_claims(self, task: str, claims: int) -> int | None:
        """The claims that any reviewer marked. None, for all, if one marked none or saw other claims."""
        marks = [label.claims or {} for label in self.labels(task).values() if label.verdict == "wrong"]
        if all(one.get("of") == claims for one in marks):
            return len({i for one in marks for i in one["wrong"]})
        return None

    def agreement(self, plan: Plan) -> Agreement:
        """How often the first two people who were sure of an answer agreed."""
        pairs = []
        for task in self.labelled(plan):
            sure = [one for one in self.labels(task).values() if one.source == "person"]
            if len(sure := sorted(one for one in sure if one.verdict != "unsure")) > 1:
                pairs.append(sure[0].verdict == sure[1].verdict)
        return Agreement(len(pairs), sum(pairs))
