"""Labelling by spreadsheet: a file that is written for a person to fill in, and then read back."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from mstack.errors import InputError
from mstack.learn.climb import Climb, Task
from mstack.learn.climb.climb import LONGEST_NAME, LONGEST_NOTE
from mstack.learn.labels.item import ReviewItem, item_of
from mstack.learn.labels.labelling import Item, Labelling
from mstack.learn.labels.sheet_file import CELL, validate_name, write_table
from mstack.request import validated_label, validated_text
from mstack.rows import Row, raw_rows, refuse, truth_of
from mstack.spreadsheet import Header

__all__ = ["read", "validate_name", "write", "write_tasks"]

_QUEUED = "queue"
_MOST_SOURCES = 4 * CELL  # characters; longer ones are shortened to the text around their marks
_AT_A_GLANCE = 1000  # characters; the marked parts of longer sources get a column of their own
_TITLES = {
    "id": "id, task id, request id, item id",
    "correct": "correct, is correct, right, is right, label, verdict, judgement, judgment, grade, ok",
    "reference": "reference, references, reference answer, right answer, correct answer, expected answer, "
    "expected, gold, gold answer, ground truth",
    "wrong claims": "wrong claims, wrong claim",
    "note": "note, notes, comment, comments",
    "reviewer": "reviewer, labeller, labeler, annotator, reviewed by",
    "shown": "question, query, response, answer, claims, key passages, sources",
}
_FIELDS = {title: field for field, titles in _TITLES.items() for title in titles.split(", ")}


def write(path: Path, labelling: Labelling, items: Iterable[Item], is_queue: bool) -> int:
    """Write a row for each drawn or withheld answer, and return the number of rows.

    A row's id is the request's, with a suffix for a withheld request or for any answer after the first.
    """
    listed, drawn, rows = list(items), labelling.drawn(), []
    for item in listed:
        for answer in item.answers:
            place = _QUEUED if is_queue else list(drawn[item.id].answers).index(answer)
            shown = item_of(labelling.log, labelling.log.get(item.id), labelling.route, answer)
            rows.append(_cells(f"{item.id}-{place}" if place else item.id, shown))
    return _write(path, rows)


def write_tasks(path: Path, climb: Climb, tasks: Iterable[Task]) -> int:
    """Write a row for each of a ladder's tasks, and return the number of rows."""
    rows = []
    for task in tasks:
        claims = (f"{n}. {task.text[start:end]}" for n, (start, end) in enumerate(task.claims, 1))
        shown = item_of(climb.log, task.row, climb.route, task.text)
        rows.append(_cells(task.id, shown) | {"claims": "\n".join(claims)})
    return _write(path, rows)


def _cells(id: str, item: ReviewItem) -> dict[str, str]:
    sources = item.sources_as_text(_MOST_SOURCES)
    marked = (f"{one.title}: {one.text[start:end]}" for one in item.sources for start, end in one.marks)
    pictures = "\n\n[The question has pictures, which mstack console shows.]" * bool(item.pictures)
    return {
        "id": id,
        "question": item.conversation() + pictures,
        "response": "\n".join([item.answer, *(f"[calls {call}]" for call in item.tool_calls)]),
        "key passages": "\n".join(marked) if len(sources) > _AT_A_GLANCE else "",
        "sources": sources,
    }


def _write(path: Path, rows: list[dict[str, str]]) -> int:
    optional = [name for name in ("claims", "key passages") if any(row.get(name) for row in rows)]
    asked = ["correct", *["wrong claims"] * ("claims" in optional), "reference", "note"]
    write_table(path, rows, ["id", "question", "response", *optional, "sources"], asked)
    return len(rows)


@dataclass(frozen=True)
class _Entry:
    """What a person wrote in one row."""

    id: str
    verdict: Literal["right", "wrong", "unsure"] | None
    reference: list[str] | None
    wrong_claims: tuple[int, ...]  # counted from 0
    note: str
    reviewer: str


def read(path: Path, labelling: Labelling, climb: Climb | None = None, reviewer: str = "") -> int:
    """Store the labels in a filled-in sheet, and return their number. If any row is invalid, store none.

    A row may be a draw's, a withheld request's, or a task of the ladder `climb`.
    """
    places = {
        f"{id}-{place}" if place else id: (id, answer)
        for id, draw in labelling.drawn().items()
        for place, answer in enumerate(draw.answers)
    }
    queued = {f"{id}-{_QUEUED}": id for id in labelling.withheld()}

    def stores(entry: _Entry) -> Iterator[Callable[[], None]]:
        """Check an entry against the log, and yield the calls that store it. A draw may be a task as well."""
        id, verdict, reference = entry.id, entry.verdict, entry.reference
        task = _task(climb, id) if climb and id not in queued else None
        if not (task or id in queued or id in places):
            raise InputError(f"The id '{id[:100]}' is not among those that this route handed out.")
        count = len(task.claims) if task else 0
        if beyond := [index + 1 for index in entry.wrong_claims if index >= count]:
            raise InputError(f"There is no claim {beyond[0]}: this answer has {count} numbered claims.")
        is_given = reference is not None or verdict != "unsure"  # a draw with no label counts as wrong
        if id in queued and is_given:
            if reference is None and verdict != "right":
                raise InputError("A withheld request needs its answer under reference, or yes under correct.")
            yield partial(labelling.answer, queued[id], reference)
        if id in places and is_given:
            verdicts = {places[id][1]: verdict == "right"} if verdict in ("right", "wrong") else {}
            yield partial(labelling.label, places[id][0], verdicts, reference)
        if climb and task:
            yield partial(climb.label, id, verdict, entry.reviewer, entry.note, entry.wrong_claims, reference)

    rows, problems = raw_rows(path, _HEADER, by_sheet_row=True), []
    found: dict[tuple[str, str], tuple[_Entry, int, list[Callable[[], None]]]] = {}
    for row in rows:
        try:
            if entry := _entry(row, reviewer):
                key = entry.id, entry.reviewer
                first, number, _ = found.setdefault(key, (entry, row.line, list(stores(entry))))
                if first != entry:
                    raise InputError(f"Row {number} gives the id '{entry.id}' another label.")
        except InputError as error:
            problems.append((row.line, error))
    refuse(path, problems, "row")
    unknown = [title for row in rows for title in row.fields if title and not _field(title)]
    if unknown and not found:
        raise InputError(f"{path} has no labels. If they are under '{unknown[0]}', name that column correct.")
    for _, _, calls in found.values():
        for store in calls:
            store()
    return sum(bool(calls) for _, _, calls in found.values())


def _task(climb: Climb, id: str) -> Task | None:
    try:
        return climb.task(id)
    except InputError:
        return None


def _field(title: str) -> str | None:
    """The field that a column holds. Case, marks and a hint such as "(yes/no)" do not matter."""
    return _FIELDS.get(" ".join(re.findall(r"[^\W_]+", re.sub(r"\(.*|, part \d+$", "", title.lower()))))


_HEADER = Header(_field, {"id"}, "a column named id, as an exported sheet has", set(_TITLES) - {"id"})


def _entry(row: Row, reviewer: str) -> _Entry | None:
    """A row's label, or None if it is blank."""
    if row.problem:
        raise InputError(row.problem)
    fields: dict[str, Any] = {}
    for title, value in row.fields.items():
        if (field := _field(title)) not in (None, "shown") and value not in (None, ""):
            value = truth_of(value) if field == "correct" else value
            if fields.setdefault(str(field), value) != value:
                raise InputError(f"Two columns give '{field}', and they differ.")
    if not fields.keys() & {"correct", "reference", "wrong claims"}:
        return None
    if (correct := fields.get("correct")) not in (True, False, None):
        raise InputError(f"correct must be yes, no or not sure, not {str(correct)[:60]!r}.")
    wrong_claims = _claim_indexes(str(fields.get("wrong claims", "")))
    if wrong_claims and correct:
        raise InputError("The answer is marked correct, yet it has wrong claims.")
    verdict: Literal["right", "wrong", "unsure"] | None = None
    if "correct" in fields or wrong_claims:
        verdict = "right" if correct else "unsure" if correct is None and "correct" in fields else "wrong"
    if "id" not in fields:
        raise InputError("It has a label but no id.")
    if verdict is None and "reference" not in fields:
        return None
    name = " ".join(str(fields.get("reviewer", reviewer)).split())
    if not name.isprintable():
        raise InputError("The reviewer's name has a character that cannot be printed.")
    return _Entry(
        str(fields["id"]).strip().lower(),
        verdict,
        _reference(fields["reference"]) if "reference" in fields else None,
        wrong_claims,
        validated_text(str(fields.get("note", "")), "note", LONGEST_NOTE),
        validated_text(name, "reviewer's name", LONGEST_NAME),
    )


def _reference(value: Any) -> list[str] | None:
    answers = value if isinstance(value, list) else [value]
    return validated_label(None, [str(one) if type(one) in (int, float) else one for one in answers])[1]


def _claim_indexes(text: str) -> tuple[int, ...]:
    """The claims that a cell such as "1, 3-5" names, counted from 0."""
    found: set[int] = set()
    for part in re.findall(r"[^\s,;\[\]]+", re.sub(r"\s*[-–]\s*", "-", text)):
        if part.lower() in ("0", "-", "none"):
            continue
        span = re.fullmatch(r"([1-9][0-9]{0,3})(?:\.0|-([1-9][0-9]{0,3}))?", part)
        if not span or int(span[2] or span[1]) < int(span[1]):
            raise InputError(f"wrong claims must be numbers such as 1, 3, not {text[:60]!r}.")
        found.update(range(int(span[1]) - 1, int(span[2] or span[1])))
    return tuple(sorted(found))
