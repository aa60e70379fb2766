"""The rows that may certify a route: a question file's, or uniform random draws from the log."""

from __future__ import annotations

import functools
import hashlib
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from mstack.config import Route
from mstack.config.route import hashed
from mstack.errors import InputError
from mstack.files import read_bytes
from mstack.learn.testing import is_fitting
from mstack.request import Request, from_log, from_row, label_of
from mstack.rows import Row, read_rows, refuse
from mstack.store.draws import Draws
from mstack.store.log import Log
from mstack.text.documents import Context, gather
from mstack.text.extract import FILE_LIMIT


@dataclass(frozen=True)
class Example:
    id: str  # what its recording is kept under
    group: str  # rows of one group are not independent
    request: Request
    verdicts: dict[str, bool]  # people's, by answer
    reference: list[str] | None

    @property
    def is_labelled(self) -> bool:
        return bool(self.verdicts) or self.reference is not None


@dataclass(frozen=True)
class Examples:
    fitting: list[Example]
    certifying: list[Example]  # one of each group
    kind: str
    source: str
    grouped: bool = False
    notes: list[str] = field(default_factory=list)
    draws: Draws | None = None

    @property
    def all(self) -> list[Example]:
        return self.fitting + self.certifying

    @property
    def labels(self) -> int:
        """How many certifying rows have a label."""
        return sum(example.is_labelled for example in self.certifying)


def _split(examples: list[Example], kind: str, source: str, notes: list[str]) -> Examples:
    """By hashes, so that a row stays on its side as more arrive, and the file's order does not matter."""
    examples = sorted(examples, key=lambda example: hashed(example.id))
    fitting = [example for example in examples if is_fitting(example.group)]
    certifying = {example.group: example for example in examples if not is_fitting(example.group)}
    if unlabelled := sum(not example.is_labelled for example in examples):
        notes = [*notes, f"{unlabelled} rows have no label. An answer to one of them counts as wrong."]
    grouped = len({example.group for example in examples}) < len(examples)
    return Examples(fitting, list(certifying.values()), kind, source, grouped, notes)


def from_draws(log: Log, name: str, kind: str) -> Examples:
    draws, examples = Draws(log, name, kind), []
    for id, answers, reference in draws.all():
        verdicts = {text: right for text, right in answers.items() if right is not None}
        examples.append(Example(id, id, from_log(log, id), verdicts, reference))
    if not examples:
        raise InputError(
            f"The log has no labelled draws for the route '{name}'. Run mstack review, or pass --data FILE."
        )
    return replace(_split(examples, kind, "random draws from the log", []), draws=draws)


def from_file(path: Path, route: Route, context: Context | None) -> Examples:
    rows, ignored = read_rows(path)
    notes = [f"Ignoring these columns: {', '.join(sorted(ignored))}."] if ignored else []
    shared = gather(route.docs if context is None else context)
    reader, found, problems = _Reader(shared, context is not None), dict[int, Example](), []
    for number, row in enumerate(rows):
        try:
            found[number] = reader.example(row)
        except InputError as error:
            problems.append((row.line, error))
    refuse(path, problems)
    kinds = {example.request.kind: rows[number].line for number, example in found.items()}
    if len(kinds) > 1:
        raise InputError(
            f"{path}, line {kinds['check']} has a response and line {kinds['answer']} has none. "
            "A certificate is for check or for answer, so put them in separate files."
        )
    first, repeats = dict[tuple[str, str], int](), list[int]()
    for number, example in found.items():
        twin = first.setdefault((example.id, example.group), number)
        if found[twin] != replace(example, request=found[twin].request):
            raise InputError(
                f"{path}, lines {rows[twin].line} and {rows[number].line} are duplicates with other labels."
            )
        repeats += [rows[number].line] * (twin != number)
    if repeats:
        notes.append(
            f"{len(repeats)} rows are duplicates of earlier ones, first on line {repeats[0]}. They add no "
            "evidence, so each question counts once."
        )
    examples = [found[number] for number in first.values()]
    if shared_groups := sum(size > 1 for size in Counter(example.group for example in examples).values()):
        notes.append(
            f"{shared_groups} groups or duplicate questions have several rows. One row of each certifies."
        )
    return _split(examples, next(iter(kinds)), path.name, notes)


class _Reader:
    def __init__(self, shared: dict[str, str | Path], replaces_docs: bool) -> None:
        self._shared, self._replaces_docs = shared, replaces_docs

    @functools.cached_property
    def _shared_hash(self) -> str:
        return _content(self._shared)

    def example(self, row: Row) -> Example:
        if row.problem:
            raise InputError(row.problem)
        request, (correct, reference) = from_row(row.fields), label_of(row.fields)
        if "correct" in row.fields and reference is None and not request.given:
            raise InputError("It has correct but no response. To grade new answers, give a reference.")
        own = None if request.sources is None else _content(request.sources)
        if own is None and self._replaces_docs:
            request = replace(request, sources=self._shared)
        # Edited documents are recorded again, and their questions stay on their side of the split.
        id = hashed([request.messages, request.given, own or self._shared_hash])
        said = [" ".join(str(m.get("content")).casefold().split()) for m in request.messages]
        group = hashed(str(row.fields["group"]) if "group" in row.fields else [said or request.given[0], own])
        return Example(
            id, group[:16], request, {} if correct is None else {request.given[0]: correct}, reference
        )


def _content(sources: dict[str, str | Path]) -> str:
    return hashed(
        {
            name: hashlib.sha256(read_bytes(s, FILE_LIMIT)).hexdigest() if isinstance(s, Path) else s
            for name, s in sources.items()
        }
    )
