"""A benchmark's questions, and reading them from a user's own file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from mstack.config import Route
from mstack.errors import InputError
from mstack.hashing import hashed
from mstack.learn.certify.testing import is_fitting
from mstack.learn.labels.examples import from_file
from mstack.request import Request, content_hash
from mstack.text.documents.sources import Context, Retrieved, sources_of


class Fact(NamedTuple):
    """A gold supporting fact, as a span of a document."""

    doc_id: str
    start: int
    end: int


@dataclass(frozen=True)
class Question:
    """One row of a benchmark: a request, and the truth about its answer.

    The fields from `references` to `program` are the truth, and only graders read them.
    """

    id: str
    request: Request
    fits: bool  # true for a fitting row, and false for a test row
    group: str = ""  # rows of one group are not independent
    references: tuple[str, ...] | None = None  # () if it is unanswerable
    verdicts: Mapping[str, bool] = field(default_factory=dict)  # people's labels, by the answer's text
    labelled: Mapping[str, bool] = field(default_factory=dict)  # labelled other answers, for the grader
    audit: Mapping[str, bool] = field(default_factory=dict)  # more of those, held out to measure it
    false_answers: tuple[str, ...] = ()
    facts: tuple[Fact, ...] = ()  # what the answer rests on
    marked: tuple[tuple[int, int], ...] = ()  # spans of a given response that people marked wrong
    program: tuple[str, str] = ("", "")  # the code to run before an answer, and the hidden tests after it
    key: str = ""  # its recording's key, which leaves out the labels so that correcting one costs nothing

    def __post_init__(self) -> None:
        if not self.key:
            asked = [self.request.messages, self.request.given, content_hash(self.request.sources or {})]
            object.__setattr__(self, "key", hashed(asked)[:20])


def shuffled(questions: Iterable[Question]) -> list[Question]:
    """The distinct questions in a fixed random order.

    So the first n are a random draw, and a longer run extends a shorter one.
    """
    return list({q.key: q for q in sorted(questions, key=lambda q: hashed(q.id))}.values())


def in_first_half(question: Question) -> bool:
    """Whether a question's group is in the first half of a split that a rehearsal uses.

    The split is independent of the one into fitting and test rows.
    """
    return hashed(["half", question.group or question.key])[0] < "8"


def from_user(
    path: Path, route: Route, context: Context | None, sources_in_messages: bool
) -> tuple[list[Question], list[str]]:
    """Read a question file: its labelled rows, split as `mstack calibrate` splits them, and notes on it."""
    found = from_file(path, route, context, sources_in_messages)
    of_the_route: dict[str, Any] = {"sources": sources_of(route) or None}
    of_the_route |= {"retrieved": Retrieved()} if route.retriever else {}  # so that it is asked as well
    questions = [
        Question(
            example.id[:16],
            example.request if example.request.sources else replace(example.request, **of_the_route),
            is_fitting(example.group),
            example.group,
            None if example.reference is None else tuple(example.reference),
            example.verdicts,
            key=example.id[:20],
        )
        for example in found.all
        if example.is_labelled
    ]
    if not questions:
        raise InputError(f"No row of {path} has a label. Give each a reference, or a response and correct.")
    notes = [note for note in found.notes if note.startswith("Ignoring")]
    if unlabelled := len(found.all) - len(questions):
        notes.append(f"{unlabelled} rows have no label, and are left out.")
    if count := sum(question.request.are_in_messages for question in questions):
        notes.append(
            f"{count} rows are checked against their system or tool messages, as under the wrapper. For what "
            "mstack.answer does, pass --no-sources-in-messages."
        )
    if found.unit != "request":
        notes.append(f"Some rows are repeats or share a group. One row of each {found.unit} is tested.")
    return questions, notes
