"""Gathering the sources of a logged request, for a reviewer to read."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from mstack.config import Route
from mstack.errors import InputError
from mstack.learn.labels.marks import Span
from mstack.providers.base import text_of
from mstack.store.log import Log
from mstack.text.documents.extract import extract
from mstack.text.documents.folders import stamp_of
from mstack.text.documents.index import Index
from mstack.text.documents.sources import from_logged, sources_of

Json = Mapping[str, Any]

MOST_FILES = 20  # with more, only those that passages came from and those that match best are shown
_MATCHES = 10  # passages, for the question and again for the answer
_GAP = "\n\n[…]\n\n"


@dataclass(frozen=True)
class Source:
    """A text that the answer may rest on, whole, with the spans that a reviewer should read first."""

    title: str
    kind: Literal["document", "tool", "instructions"]
    text: str
    marks: tuple[Span, ...] = ()
    note: str = ""  # what the reviewer should know of it, such as that it has changed


def sources_for(log: Log, row: Json, route: Route, answer: str) -> tuple[list[Source], list[str]]:
    """Return a logged request's sources, without marks, and notes on any that are missing."""
    request, notes = row["request"], list[str]()
    in_messages = dict(_in_messages(request["messages"]))
    try:
        own = _own_sources(log, request, route)
    except InputError:
        own = {}
        notes.append("The documents of this request can no longer be found.")
    if not request.get("whole", True):
        notes.append("The text that came with this request was not kept, so some sources are missing.")
    seen: dict[str, list[str]] = {}
    for passage in request.get("seen", ()):
        seen.setdefault(passage["id"], []).append(passage["text"])
    files = {name: source for name, source in own.items() if isinstance(source, Path)}
    if len(files) > MOST_FILES:
        wanted = seen.keys() | _matching(log.home, files, request["question"], answer)
        own = {name: source for name, source in own.items() if name in wanted or name not in files}
        notes.append(
            f"There are {len(files):,} documents. Shown are those that were looked up then, and those "
            "whose words match best."
        )
    documents = [
        one
        for name in dict.fromkeys([*seen, *own])
        if name not in in_messages
        for one in _document(name, own.get(name), seen.get(name, []), row["time"])
    ]
    return [*documents, *in_messages.values()], notes


def call_in_words(call: Json) -> str:
    """Return a tool call as its name with its arguments."""
    inner = call.get("function") or call.get("custom") or {}
    return f"{inner.get('name', 'a tool')}({inner.get('arguments', inner.get('input', ''))})"


def calls_of(message: Json) -> list[Json]:
    """Return a message's tool calls. A caller may have put anything under that key."""
    calls = message.get("tool_calls")
    return [
        call
        for call in (calls if isinstance(calls, list) else ())
        if isinstance(call, dict) and isinstance(call.get("function") or call.get("custom"), dict)
    ]


def _in_messages(messages: list[Json]) -> Iterator[tuple[str, Source]]:
    """The system prompts and tool results, each under the id that it has as a source."""
    calls = {str(call.get("id")): call_in_words(call) for message in messages for call in calls_of(message)}
    for place, message in enumerate(messages):
        role, text = message["role"], text_of(message.get("content"))
        if role == "tool":
            title = f"Result of {calls.get(str(message.get('tool_call_id')), 'a tool')}"
            yield f"{role}:{place}", Source(title, "tool", text)
        elif role in ("system", "developer") and text.strip():
            yield f"{role}:{place}", Source("The assistant's instructions", "instructions", text)


def _own_sources(log: Log, request: Json, route: Route) -> dict[str, str | Path]:
    """The request's own sources if it had any, or else the route's."""
    if key := request.get("context"):
        if not (found := log.kept([key])):
            raise InputError("The context is gone.")
        own, retrieved = from_logged(found[key], request.get("retriever"))
        return {**sources_of(route, own), **(retrieved.passages if retrieved else {})}
    return sources_of(route) if request.get("whole", True) else {}


def _document(name: str, source: str | Path | None, seen: list[str], time: str) -> Iterator[Source]:
    """A document as it is now, after the passages that were retrieved if it no longer holds them."""
    title = f"Source {int(name) + 1}" if name.isdecimal() and len(name) < 6 else name
    text, note = source if isinstance(source, str) else None, ""
    if isinstance(source, Path):
        try:
            text = _text_of(source, *stamp_of(source))
            if source.stat().st_mtime > datetime.fromisoformat(time).timestamp():
                note = "This file was saved after the question was asked, so it may have changed."
        except (InputError, OSError):
            note = "This file can no longer be read."
    if any(passage not in (text or "") for passage in seen):
        why = "Only these passages were kept." if text is None else "The document has changed since."
        yield Source(title, "document", _GAP.join(seen), note=f"The passages as they were at the time. {why}")
        if text is not None:
            yield Source(
                f"{title}, as it is now", "document", text, note="The question was asked before this change."
            )
    else:
        yield Source(title, "document", text or "", note=note)


@functools.lru_cache(maxsize=2 * MOST_FILES + 2 * _MATCHES)
def _text_of(path: Path, *_stamp: int) -> str:
    """A file's text. `_stamp` is only part of the cache key, so a changed file is read again."""
    return extract(path)


def _matching(home: Path, files: Mapping[str, Path], *queries: str) -> set[str]:
    """The ids of the files with the passages that best match each query, by words alone."""
    try:
        corpus = _index(home).corpus(files, None, _MATCHES)
    except InputError:  # a file is gone or unreadable, and is reported if a passage came from it
        return set(list(files)[:MOST_FILES])
    return {passage.document.id for query in queries for passage in corpus.search(query, _MATCHES)}


@functools.lru_cache(maxsize=1)
def _index(home: Path) -> Index:
    return Index(home / "index")
