"""The brief that the claims judge reads: the sources, the conversation and the reply, in numbered lines.

It depends on nothing that another check found, so a recorded verdict outlives a change in those. The
sources come first, so that a provider's prompt cache serves every request over the same documents.
"""

from __future__ import annotations

import functools
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from mstack.config import Route
from mstack.config.prompts import quote
from mstack.episode import Citation, Claim, Message
from mstack.evaluate.checker import Evidence
from mstack.evaluate.judge.excerpts import Excerpt, excerpted
from mstack.providers.base import estimate_tokens, non_text_types, text_of
from mstack.runtime.short import SHORT
from mstack.text.documents.corpus import Corpus
from mstack.text.documents.sources import Document, Passage
from mstack.text.documents.statements import statements

BREAK = " ↵ "  # stands for a line break

# The share of budget.max_tokens that the sources may take, and the turns as much again. The rest is for
# answering and mending.
_SHARE = 0.2
_MOST_UNSEEN = 8000  # tokens of documents that were not in the messages, and may be a whole folder
_PASSAGES_A_CLAIM = 2
_FIRST_RESULTS = 8  # passages of the latest tool results, which go in before any other
_LONGEST_GAP = 1000  # characters of markup before a line, such as a table's header


@dataclass
class Brief:
    """The text that the judge reads, and what each of its numbered lines of evidence stands for."""

    text: str = ""
    lines: list[Citation] = field(default_factory=list)  # the lines of evidence; the first is shown as E1
    said: list[str] = field(default_factory=list)  # each line as it is shown, with its markup
    by_user: set[int] = field(default_factory=set)  # the indices of the user's own lines
    order: list[str] = field(default_factory=list)  # the documents that citation marks count through
    is_excerpted: bool = False  # whether it leaves out text that the answering model saw

    def add(self, title: str, lines: Iterable[str]) -> None:
        """Append a titled section, with its lines quoted as data."""
        self.text += f"{title}: " + quote("\n".join(["", *lines, ""])) + "\n\n"

    def numbered(self, document: Document, runs: Sequence[range], is_user: bool = False) -> Iterator[str]:
        """Give numbers to runs of a document's statements, and yield their lines."""
        for run in runs:
            if run.start:
                yield f"... {_one_line(document.statements[run.start].heading)}".rstrip()
            is_kept = len(document.text) <= SHORT
            for citation, said in _kept_lines(document, run) if is_kept else _lines(document, run):
                self.by_user |= {len(self.lines)} if is_user else set()
                self.lines.append(citation)
                self.said.append(said)
                yield f"E{len(self.lines)} {said}"


def brief(
    answer: str, claims: Sequence[Claim], evidence: Evidence, route: Route, most: float = math.inf
) -> Brief:
    """Write the brief. It may search the documents, as `work_of` tells.

    `most` limits the tokens of the sources, and of the turns, for a model whose window is too small for all.
    """
    found, room = Brief(), min(_SHARE * route.budget.max_tokens, most)
    if evidence.corpus is None:
        found.text = "There are no sources.\n\n"
    else:
        _add_sources(found, claims, evidence, room)
    left_out = _oldest_turns(evidence, room)
    found.text += f"{len(left_out)} earlier turns are left out.\n\n" if left_out else ""
    turns = {f"{m['role']}:{place}": m for place, m in enumerate(evidence.messages) if place not in left_out}
    texts = {id: text_of(m.get("content")) for id, m in turns.items() if id not in evidence.documents}
    excerpts = excerpted(texts, answer, most)
    found.is_excerpted |= bool(left_out or excerpts)
    for id, message in turns.items():
        _add_turn(found, id, message, evidence, route, excerpts.get(id))
    # Each claim takes the markup before it, so that the judge sees bullets, numbers and all of the reply.
    edges = [0, *(claim.end for claim in claims[:-1]), len(answer)]
    pieces = (_one_line(answer[start:end]) for start, end in itertools.pairwise(edges))
    found.add("The reply", (f"C{number} {piece}" for number, piece in enumerate(pieces, 1)))
    found.text = found.text.rstrip()
    return found


def is_read_whole(corpus: Corpus, route: Route, generates: bool) -> bool:
    """Whether the claims judge is the route's checker, and has room for all these sources in the messages."""
    is_the_checker = route.has_judge(generates) and route.judges_claims and not route.checkers.grounding
    return is_the_checker and 2 * corpus.size <= _SHARE * route.budget.max_tokens  # an emoji takes two


def work_of(answer: str, evidence: Evidence, route: Route) -> float:
    """The characters that writing a reply's first brief goes through, or infinity if it may run a model."""
    corpus = evidence.corpus
    size = len(answer) + sum(len(text_of(message.get("content"))) for message in evidence.messages)
    if corpus is None:
        return size
    fits = 2 * corpus.size <= _room_for_sources(evidence, _SHARE * route.budget.max_tokens)
    searches = (evidence.is_excerpted or not fits) and len(evidence.retrieved) < len(corpus.passages)
    return math.inf if searches and corpus.embedder else size + corpus.size


def _room_for_sources(evidence: Evidence, room: float) -> float:
    return room if _in_messages(evidence) else min(room, _MOST_UNSEEN)


def _add_sources(found: Brief, claims: Sequence[Claim], evidence: Evidence, room: float) -> None:
    """Add the documents to the brief: in part if they do not fit or the answer came from excerpts."""
    assert evidence.corpus is not None
    documents = evidence.corpus.documents
    room, size = _room_for_sources(evidence, room), evidence.corpus.size
    # A token is never over four characters, and a character is never over two tokens.
    fits = 2 * size <= room or (size <= 4 * room and sum(estimate_tokens(d.text) for d in documents) <= room)
    if fits and not evidence.is_excerpted:
        runs = {one: [range(len(one.statements))] for one in documents}
    else:
        runs = _runs(_bearing_on(claims, evidence, room), documents)
        found.is_excerpted = not evidence.is_excerpted
    # A model that was shown excerpts counts those, as it does not know where they are from.
    shown = _runs(evidence.retrieved, documents) if evidence.is_excerpted else dict.fromkeys(documents, "1")
    found.order = [document.id for document, own in shown.items() for _ in own]
    for document, own in runs.items():
        numbers = ", ".join(str(n) for n, id in enumerate(found.order, 1) if id == document.id)
        is_named = not (document.id.isdigit() and "0" in evidence.documents)
        name = f", named {quote(_one_line(document.id))}" if is_named else ""
        found.add(f"Source {numbers}".rstrip() + name, found.numbered(document, own))
    if not runs:
        found.add("Source", ["(empty)"])


def _bearing_on(claims: Sequence[Claim], evidence: Evidence, room: float) -> list[Passage]:
    """The passages for the question, and then as many others as there is room for.

    Tool results come first, then each claim's best passages, and then the rest of what the model saw.
    """
    assert evidence.corpus is not None
    chosen = dict.fromkeys(evidence.retrieved)
    if len(chosen) == len(evidence.corpus.passages):
        return list(chosen)
    room -= sum(estimate_tokens(passage.text()) for passage in chosen)
    best = evidence.corpus.search_each([claim.statement or claim.text for claim in claims], _PASSAGES_A_CLAIM)
    seen = [passage for document in _in_messages(evidence) for passage in document.passages()]
    results = [passage for passage in reversed(seen) if passage.document.id.startswith("tool:")]
    for passage in itertools.chain(results[:_FIRST_RESULTS], *itertools.zip_longest(*best), results, seen):
        if passage and passage not in chosen and (room := room - estimate_tokens(passage.text())) >= 0:
            chosen[passage] = None
    return list(chosen)


def _in_messages(evidence: Evidence) -> list[Document]:
    """The documents that are system or tool messages, which the answering model therefore saw whole."""
    ids = {f"{message['role']}:{place}" for place, message in enumerate(evidence.messages)}
    return (
        [document for document in evidence.corpus.documents if document.id in ids] if evidence.corpus else []
    )


def _oldest_turns(evidence: Evidence, room: float) -> set[int]:
    """The indices of the user's and assistant's turns that do not fit. The question always stays."""
    turns = [(place, m) for place, m in enumerate(evidence.messages) if m["role"] in ("user", "assistant")]
    asked = max((place for place, message in turns if message["role"] == "user"), default=0)
    left_out = set()
    for place, message in reversed(turns):
        room -= estimate_tokens(text_of(message.get("content")))
        left_out |= {place} if room < 0 and place < asked else set()
    return left_out


def _runs(passages: Sequence[Passage], documents: Sequence[Document]) -> dict[Document, list[range]]:
    """The passages as ranges of statements, in the documents' order and with neighbours joined."""
    runs: dict[Document, list[range]] = {}
    for passage in sorted(passages, key=lambda passage: passage.first):
        own = runs.setdefault(passage.document, [])
        first = own.pop().start if own and own[-1].stop == passage.first else passage.first
        own.append(range(first, passage.stop))
    return {document: runs[document] for document in documents if document in runs}


@functools.lru_cache(maxsize=256)  # a system prompt comes again with each request
def _kept_lines(document: Document, run: range) -> tuple[tuple[Citation, str], ...]:
    return tuple(_lines(document, run))


def _lines(document: Document, run: range) -> Iterator[tuple[Citation, str]]:
    """Yield each statement's citation, and its text as it was written.

    A row is put in words if an excerpt cuts it off from its header, or if it has too many columns to count.
    """
    own, is_whole = document.statements[run.start : run.stop], len(run) == len(document.statements)
    at = own[0].start if run.start else 0
    for _, group in itertools.groupby(own, lambda statement: statement[:2]):
        same = list(group)
        first, end = same[0], len(document.text) if is_whole and same[-1] is own[-1] else same[0].end
        written = document.text[max(at, first.start - _LONGEST_GAP) : min(end, first.end + _LONGEST_GAP)]
        is_wide = sum(len(label) + 7 for one in same for label, _ in one.cells) > _LONGEST_GAP / 2
        in_words = first.form == "row" and (not is_whole or is_wide)
        yield document.cite(first), _one_line(" ".join(one.text for one in same) if in_words else written)
        at = first.end


def _add_turn(
    found: Brief, id: str, message: Message, evidence: Evidence, route: Route, excerpt: Excerpt | None
) -> None:
    """Add one message, or an excerpt of it, to the brief. Statements that can be evidence are numbered."""
    role, text = message["role"], text_of(message.get("content"))
    if id in evidence.documents:
        found.text += f"Turn by the {role}: it is the source named {id}.\n\n"
        return
    is_an_instruction = role in ("system", "developer") and route.system_is_source == "never"
    if evidence.corpus is None or role == "assistant" or is_an_instruction:
        text = excerpt.text() if excerpt else text
        lines = [re.sub(r"^(?=[EC]\d)", "> ", _one_line(text))]  # it must not pose as a numbered line
    elif excerpt:
        lines = list(found.numbered(*excerpt, is_user=role == "user"))
    else:
        document = Document(id, text, statements(text))
        runs = [range(len(document.statements))] if document.statements else []
        lines = list(found.numbered(document, runs, is_user=role == "user")) or [_one_line(text)]
    if calls := message.get("tool_calls"):
        lines.append(f"(calls tools: {json.dumps(calls, ensure_ascii=False)})")
    lines += [f"(a part that you cannot see: {_one_line(kind)})" for kind in non_text_types([message])]
    found.add(f"Turn by the {role}", filter(None, lines))


def _one_line(text: str) -> str:
    """The text with no line break, so that nothing in it can pose as a numbered line."""
    return BREAK.join(" ".join(line.split()) for line in text.splitlines() if line.strip())
