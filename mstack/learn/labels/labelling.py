"""Work for a person: labelling uniform random draws from the log, and answering what was withheld."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mstack.config import Route
from mstack.errors import InputError
from mstack.learn.certify import testing, unusable
from mstack.learn.certify.frozen import cannot_freeze
from mstack.learn.engine import LearningEngine
from mstack.learn.identity import manifest, recordings_id
from mstack.learn.labels.match import matches
from mstack.learn.proposals import proposing
from mstack.learn.recordings import Recording, key_of
from mstack.providers.base import text_of
from mstack.request import from_log
from mstack.store.draws import Draw, Draws, kinds
from mstack.store.ladders import Ladders
from mstack.store.log import Log
from mstack.store.registry import Registry


@dataclass(frozen=True)
class Item:
    """A request as it is shown to the person who labels it.

    It has neither the confidence nor the decision, which would sway the label.
    """

    id: str
    question: str  # with any earlier turns
    answers: list[str]
    sources: list[str]  # the spans that were cited
    stakes: float


def kind_of(log: Log, name: str, kind: str | None) -> str:
    """Which kind of request to work on, "answer" or "check": `kind` if given, else the route's own.

    Raises InputError if the route has served both and its draws do not settle it.
    """
    if kind not in (None, "answer", "check"):
        raise InputError(f"kind must be answer or check, not {kind!r}.")
    served = kinds(log, name)
    if kind is None and len(served) > 1:
        served = [one for one in served if _has_labels(log, name, one)] or served
    if kind is None and len(served) > 1:
        raise InputError(f"The route '{name}' has served both answer and check. Choose one with --kind.")
    return kind or next(iter(served), "answer")


def _has_labels(log: Log, name: str, kind: str) -> bool:
    return Ladders(log, name, kind).exist() or bool(Draws(log, name, kind).all())


def method_of(log: Log, name: str, route: Route, kind: str, method: str | None) -> str:
    """The way to a certificate from the log, "ladder" or "fit": `method` if given, else the one begun.

    With neither begun it is the ladder, unless the route makes background recordings for a fit, or has only
    requests that no ladder can use: those of other settings, a fitted policy or an earlier release.
    """
    if method not in (None, "ladder", "fit"):
        raise InputError(f"method must be ladder or fit, not {method!r}.")
    if method or (Ladders(log, name, kind).exist() and not cannot_freeze(route)):
        return method or "ladder"
    has_no_outcomes = kind in kinds(log, name) and not unusable.usable(log, name, route, kind)
    wants_a_fit = route.audit_rate or cannot_freeze(route) or Draws(log, name, kind).all()
    return "fit" if wants_a_fit or has_no_outcomes else "ladder"


class Labelling:
    """The draws that a fitted policy needs, and the queue of withheld requests, for one route and kind."""

    def __init__(self, engine: LearningEngine, name: str, route: Route, kind: str | None = None) -> None:
        self._engine, self.log, self._name, self._configured = engine, engine.log, name, route
        self.route, self.kind = engine.changes.applied(name, route), kind_of(self.log, name, kind)
        self._draws, self._recordings_id = (
            Draws(self.log, name, self.kind),
            recordings_id(manifest(self.route)),
        )
        self.proposed: set[str] = set()  # the beliefs that the answers given here have led to

    def items(self, count: int | None = None) -> Iterator[Item]:
        """Draws that still lack a label, then up to `count` new ones, each drawn as it is handed out.

        A draw is permanent. If hard ones could be put back, the rest would not be a random sample.
        """
        for draw in self._draws.all():
            if answers := _unlabelled(draw):
                yield _item(self.log.get(draw.request_id), answers)
        for id in self._draws.undrawn()[:count]:
            row = self.log.get(id)
            if answers := _unlabelled(self._draw(row)):
                yield _item(row, answers)

    def _draw(self, row: Mapping[str, Any]) -> Draw:
        """Store a logged request as a draw, with its answers and any labels that a batch file gave it."""
        served = [draft_of(row)] if row["result"]["checked"] else []
        others = self._recorded_answers(row["id"]) if row["request"]["audited"] else []
        draw = self._draws.add(row["id"], dict.fromkeys(served + others))
        batch_labels = [entry for entry in row["feedback"] if entry["source"] == "file"]
        for given in batch_labels:
            draw = self._draws.update(row["id"], dict.fromkeys(served, given["correct"]), given["reference"])
        return draw

    def _recorded_answers(self, id: str) -> list[str]:
        """The answers in the request's background recording, which need labels too."""
        request = from_log(self.log, id)
        if request.has_lost_a_file:
            return []
        key = key_of(self._recordings_id, self.route, request.recorded_as(id, self.route))
        recorded = self.log.kept([key]).values()
        return [text for data in recorded for text in Recording.from_dict(data).texts.values()]

    def drawn(self) -> dict[str, Draw]:
        """All the draws so far, by request id."""
        return {draw.request_id: draw for draw in self._draws.all()}

    def label(self, id: str, verdicts: Mapping[str, bool], reference: list[str] | None = None) -> None:
        """Store a person's verdicts on a draw's answers, by their text, and any reference answers."""
        self._draws.update(id, verdicts, reference)
        self.log.add_label(id, "review", verdicts.get(draft_of(self.log.get(id))), reference)

    def queue(self, count: int | None = None) -> Iterator[Item]:
        """Withheld requests, highest stakes first. They are no random sample, and never certify."""
        for row in map(self.log.get, self._draws.abstained()[:count]):
            yield _item(row, [draft_of(row)])

    def queued(self) -> int:
        """How many withheld requests wait for an answer."""
        return len(self._draws.abstained())

    def withheld(self) -> list[str]:
        """The ids of the withheld requests, including those that a person has since answered."""
        return self._draws.abstained(answered_too=True)

    def answer(self, id: str, reference: list[str] | None) -> None:
        """Store the right answer to a withheld request, and propose it as a belief if it can be one.

        A `reference` of None says that the withheld draft was right.
        """
        if reference is None:
            self.log.add_label(id, "queue", True, [draft_of(self.log.get(id))])
        else:
            self.log.add_label(id, "queue", None, reference)
        if made := proposing.belief(self._engine, self._configured, self.log.get(id), "review"):
            self.proposed.add(made)

    def status(self) -> dict[str, Any]:
        """Counts of the draws and the queue, and about how many more labels a certificate needs."""
        draws, risk = self._draws.all(), self.route.aim
        done = [draw for draw in draws if not _unlabelled(draw)]
        attempts = Registry(self.log).attempts(self._name, self.kind)
        level = testing.level(risk.delta, testing.overlapping(attempts, {draw.group for draw in draws}))
        fewest = testing.labels_needed([(1.0, 0.0)], risk.alpha, level) if level > 0 else None
        likely = testing.labels_needed(self._rates(done), risk.alpha, level) if level > 0 else None
        least, needed = (count and max(count - len(done), 0) for count in (fewest, likely))
        return {
            "route": self._name,
            "kind": self.kind,
            "alpha": risk.alpha,
            "labelled": len(done),
            "unlabelled": len(draws) - len(done),
            "undrawn": len(self._draws.undrawn()),
            "without_context": self._draws.without_context(),
            "queue": self.queued(),
            "needed_at_least": least,
            "needed": needed,
            "method": "fit",
            "notes": list(self._why_not_the_ladder()),
            "message": _estimate(risk.alpha, least, needed),
        }

    def estimate(self) -> str:
        """The sentence of the status that says how many more labels are needed."""
        return str(self.status()["message"])

    def _why_not_the_ladder(self) -> Iterator[str]:
        if not unusable.usable(self.log, self._name, self.route, self.kind):
            for reason in unusable.reasons(self.log, self._name, self.route, self.kind):
                yield f"{reason} Draws are for a fit until then. Afterwards, pass --method ladder."

    def _rates(self, done: list[Draw]) -> list[tuple[float, float]]:
        """Coverage and risk at thresholds on the logged confidence. Certifying rows are not looked at."""
        fitting = [(draw, self.log.get(draw.request_id)) for draw in done if testing.is_fitting(draw.group)]
        found = [(row["confidence"] or 0, _verdict(draw, row)) for draw, row in fitting]
        p, right = np.array([one for one in found if one[1] is not None], float).reshape(-1, 2).T
        return [
            (kept.sum() / len(fitting), ((1 - right[kept]).sum() + 0.5) / (kept.sum() + 1))
            for kept in (p >= threshold for threshold in np.unique(p.round(2)) - 0.005)
        ]


def _estimate(alpha: float, least: int | None, needed: int | None) -> str:
    """The estimate of the labels that a fit still needs, in the words that every command prints."""
    if needed == 0:
        return f"By the fitting rows, these labels should be enough for alpha={alpha:g}."
    if needed:
        return f"About {needed:,} more labels are needed for alpha={alpha:g}."
    if least:
        return (
            f"At least {least:,} more labels are needed for alpha={alpha:g}, and more if any answer is wrong."
        )
    return f"So far too many answers are wrong to tell how many labels alpha={alpha:g} needs."


def _unlabelled(draw: Draw) -> list[str]:
    """A draw's answers that still need a label. With a reference there are none, as the grader decides."""
    return [text for text, right in draw.answers.items() if right is None and draw.reference is None]


def _verdict(draw: Draw, row: Mapping[str, Any]) -> bool | None:
    """Whether the served draft was right: its label, else whether it matches the reference.

    Matching stands in for the route's grader, as this only feeds an estimate.
    """
    given = draw.answers.get(draft_of(row))
    if given is None and draw.reference is not None and row["result"]["checked"]:
        return matches(row["request"]["question"], draft_of(row), draw.reference)
    return given


def draft_of(row: Mapping[str, Any]) -> str:
    """The draft of a logged request, or the text of its reply if no draft was logged."""
    return str(row["result"]["text"] if row["result"]["draft"] is None else row["result"]["draft"])


def _item(row: Mapping[str, Any], answers: list[str]) -> Item:
    messages = row["request"]["messages"]
    turns = [f"{message['role']}: {text_of(message.get('content'))}" for message in messages]
    cited = (f"{c['doc_id']}: {c['text']}" for claim in row["result"]["claims"] for c in claim["citations"])
    question = "\n".join(turns) if len(turns) > 1 else row["request"]["question"]
    return Item(row["id"], question, answers, list(dict.fromkeys(cited)), row["request"]["stakes"])
