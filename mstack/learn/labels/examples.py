"""The rows that may certify a route: a question file's, or uniform random draws from the log."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mstack.config import Route
from mstack.errors import InputError
from mstack.hashing import hashed
from mstack.learn.certify import kinds
from mstack.learn.certify.testing import is_fitting
from mstack.loop.message_sources import sources_in, with_message_sources
from mstack.request import Request, content_hash, from_log, from_row, label_of
from mstack.rows import Row, read_rows, refuse
from mstack.store.draws import Draws
from mstack.store.log import Log
from mstack.store.registry import belief_key
from mstack.text.documents.sources import Context, gather, sources_of


@dataclass(frozen=True)
class Example:
    """One row of a calibration: a request, with its labels or its reference answers."""

    id: str  # what its recording is kept under
    group: str  # rows of one group are not independent
    request: Request
    verdicts: dict[str, bool]  # people's labels, by the answer's text
    reference: list[str] | None
    question: str = ""  # a hash that still identifies the row after its group or context is edited
    drawn: str = ""  # the id of its request, if it is from the log

    @property
    def is_labelled(self) -> bool:
        return bool(self.verdicts) or self.reference is not None


@dataclass(frozen=True)
class Examples:
    """The rows of a calibration, split into those that fit a policy and those that certify it."""

    fitting: list[Example]
    certifying: list[Example]  # one of each group
    kind: str
    source: str
    unit: str = "request"  # what the certifying rows are a random draw of
    notes: list[str] = field(default_factory=list)
    draws: Draws | None = None

    @property
    def all(self) -> list[Example]:
        return self.fitting + self.certifying

    @property
    def labels(self) -> int:
        """How many certifying rows have a label."""
        return sum(example.is_labelled for example in self.certifying)

    def of_common_kinds(self, route: Route) -> Examples:
        """These examples without the certifying rows of kinds that are rare among the fitting rows."""
        covered = self.kinds(route)
        kept = [one for one in self.certifying if kinds.is_covered(one.request.traffic(route), covered)]
        left = len(self.certifying) - len(kept)
        notes = [f"{left} rows are of a rare kind of request. They are left out, and it gets no guarantee."]
        return replace(self, certifying=kept, notes=self.notes + notes * bool(left))

    def kinds(self, route: Route) -> list[str]:
        """The kinds of request that a certificate from these rows covers."""
        return kinds.common([one.request.traffic(route) for one in self.fitting or self.certifying])


def _split(examples: list[Example], kind: str, source: str, unit: str, notes: list[str]) -> Examples:
    """Split the rows into fitting and certifying ones, and keep one certifying row of each group.

    Hashes decide, so that a row stays on its side as more arrive, and the file's order does not matter.
    """
    examples = sorted(examples, key=lambda example: hashed(example.id))
    fitting = [example for example in examples if is_fitting(example.group)]
    certifying = {example.group: example for example in examples if not is_fitting(example.group)}
    if unlabelled := sum(not example.is_labelled for example in examples):
        notes = [*notes, f"{unlabelled} rows have no label. An answer to one of them counts as wrong."]
    return Examples(fitting, list(certifying.values()), kind, source, unit, notes)


def to_run_again(log: Log, id: str, route: Route) -> Request:
    """A logged request without the belief learnt from it, as a new one would not find its own answer."""
    request, own = from_log(log, id), belief_key(id).removeprefix("beliefs.")
    if own in route.beliefs and request.sources is None:
        return replace(request, sources={k: v for k, v in sources_of(route).items() if k != own})
    return request


def from_draws(log: Log, name: str, route: Route, kind: str) -> Examples:
    """The examples from a route's random draws from the log. Raises InputError if there are none."""
    draws, examples, gone = Draws(log, name, kind), [], 0
    uniform, biased = {draw.request_id for draw in draws.uniform()}, 0
    for id, answers, reference, group, _ in draws.all():
        verdicts = {text: right for text, right in answers.items() if right is not None}
        if id not in uniform and not is_fitting(group):
            biased += 1
            continue
        if (request := to_run_again(log, id, route)).has_lost_a_file:
            gone += 1
            continue
        examples.append(
            Example(request.recorded_as(id, route), group, request, verdicts, reference, drawn=id)
        )
    notes = [f"{gone} draws are left out, as a file of their context is gone."] if gone else []
    if biased:
        notes.append(
            f"{biased} older draws cannot certify, as long conversations were likelier to be drawn than "
            "short ones. mstack review draws new ones."
        )
    if not examples:
        raise InputError(
            f"The log has no labelled draws for the route '{name}'. Run mstack review, or pass --data FILE."
        )
    unit = "group" if draws.has_groups() else "request"
    if unit == "group":
        notes.append("The log has conversations or repeated rows. The cap is on one random request of each.")
    return replace(_split(examples, kind, "random draws from the log", unit, notes), draws=draws)


def from_file(
    path: Path, route: Route, context: Context | None, sources_in_messages: bool = False
) -> Examples:
    """The examples in a question file.

    Raises InputError for bad rows, or for a mix of the two kinds. `context` replaces the route's documents
    for rows that have none of their own. With `sources_in_messages`, system and tool messages are sources,
    as they are for the wrapper.
    """
    rows, ignored = read_rows(path)
    notes = [f"Ignoring these columns: {', '.join(sorted(ignored))}."] if ignored else []
    shared = sources_of(route) if context is None else gather(context)
    reader, found, problems = _Reader(shared, context is not None), dict[int, Example](), []
    for number, row in enumerate(rows):
        try:
            found[number] = reader.example(row)
        except InputError as error:
            problems.append((row.line, error))
    refuse(path, problems)
    if sources_in_messages:
        found = {number: _as_wrapped(example, route) for number, example in found.items()}
    else:
        notes += on_unused_messages([example.request for example in found.values()], route)
    lines = {example.request.kind: rows[number].line for number, example in found.items()}
    if len(lines) > 1:
        raise InputError(
            f"{path}, line {lines['check']} has a response and line {lines['answer']} has none. "
            "A certificate is for check or for answer, so put them in separate files."
        )
    first, repeats = dict[str, int](), list[int]()
    for number, example in found.items():
        twin = first.setdefault(example.id, number)
        if found[twin] != replace(example, request=found[twin].request):
            raise InputError(
                f"{path}, lines {rows[twin].line} and {rows[number].line} are duplicates with other labels."
            )
        repeats += [rows[number].line] * (twin != number)
    if repeats:
        notes.append(
            f"{len(repeats)} rows are duplicates of earlier ones, first on line {repeats[0]}. Each counts "
            "once, so the cap is on distinct questions, and not on traffic that repeats some. If the repeats "
            "are real requests, give each row its own group."
        )
    examples = [found[number] for number in first.values()]
    if shared_groups := sum(size > 1 for size in Counter(example.group for example in examples).values()):
        notes.append(
            f"{shared_groups} groups or duplicate questions have several rows. One row of each certifies."
        )
    unit = "distinct question" if repeats or shared_groups else "request"
    if shared_groups and any("group" in row.fields for row in rows):
        unit = "group"
    return _split(examples, next(iter(lines)), path.name, unit, notes)


def _as_wrapped(example: Example, route: Route) -> Example:
    """The example with the sources that the wrapper would find in its messages. It keeps its group."""
    request = with_message_sources(example.request, route)
    if request is example.request:
        return example
    return replace(example, request=request, id=hashed([example.id, list(request.sources or ())]))


def on_unused_messages(requests: Iterable[Request], route: Route) -> list[str]:
    """A note if some of a file's rows have messages that the wrapper would take as sources."""
    count = sum(bool(sources_in(request, route)) for request in requests)
    note = (
        f"{count} rows have facts in their system or tool messages. As with mstack.answer, those are not "
        "taken as sources. If you serve such requests through the wrapper or the server, pass "
        "--sources-in-messages."
    )
    return [note] if count else []


class _Reader:
    """Turns a file's rows into examples. `shared` is the sources of the rows that bring none."""

    def __init__(self, shared: dict[str, str | Path], replaces_docs: bool) -> None:
        self._shared, self._replaces_docs = shared, replaces_docs

    @functools.cached_property
    def _shared_hash(self) -> str:
        return content_hash(self._shared)

    def example(self, row: Row) -> Example:
        if row.problem:
            raise InputError(row.problem)
        request, (correct, reference) = from_row(row.fields), label_of(row.fields)
        if "correct" in row.fields and reference is None and not request.given:
            raise InputError("It has correct but no response. To grade new answers, give a reference.")
        own = None if request.sources is None else content_hash(request.sources)
        if own is None and self._replaces_docs:
            request = replace(request, sources=self._shared)
        # Edited documents are recorded again, and their questions stay on their side of the split.
        named = str(row.fields["group"]) if "group" in row.fields else None
        id = hashed([request.messages, request.given, own or self._shared_hash, named])
        verdicts = {} if correct is None else {request.given[0]: correct}
        question = hashed([_said(request), request.given[:1]])[:16]
        return Example(id, group_of(row.fields, request), request, verdicts, reference, question)


def group_of(fields: Mapping[str, Any], request: Request) -> str:
    """What a test counts once: a hash of a file row's `group`, or else of its question and own context."""
    if "group" in fields:
        return hashed(str(fields["group"]))[:16]
    own = content_hash(request.sources) if "context" in fields and request.sources is not None else None
    return hashed([_said(request) or request.given[0], own])[:16]


def _said(request: Request) -> list[str]:
    return [" ".join(str(message.get("content")).casefold().split()) for message in request.messages]
