"""Documents, the passages that they are cut into, and the forms that `context` may take."""

from __future__ import annotations

import itertools
import math
import os
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from mstack.config import Route
from mstack.episode import Citation
from mstack.errors import InputError
from mstack.files import user_path
from mstack.text.documents.bm25 import count_terms
from mstack.text.documents.folders import Listed, Stamp, files_in
from mstack.text.documents.given import Chunk, HasMetadata, named_text, place_of, printable
from mstack.text.documents.model import Statement
from mstack.text.embeddings import Vectors

_Item = str | os.PathLike[str] | Mapping[str, Any] | HasMetadata
Context = _Item | Sequence[_Item | tuple[HasMetadata, float]]

TEXT_LIMIT = 2_000_000  # characters passed as strings; more belongs in files, which are indexed once
FILES_LIMIT = 50_000
PASSAGE_SIZE = 600  # characters, about 130 tokens


@dataclass(eq=False)
class Document:
    """One source: its text, the statements in it, and what retrieval has worked out from those."""

    id: str
    text: str
    statements: Sequence[Statement]
    place: str = ""  # where the whole text lies, if it is a chunk of something larger
    extraction: int | None = None  # for a file, the version of its text
    _stops: Sequence[int] | None = None
    _counts: bytes | None = None
    stamp: Stamp | None = None  # of its file when that was read, unless it was a pipe
    vectors: dict[str, Vectors] = field(default_factory=dict)  # by embedder, one row a passage

    def cite(self, statement: Statement) -> Citation:
        cited = Citation.of(self.id, self.text, statement.start, statement.end)
        return replace(cited, place=self.place_of(statement), extraction=self.extraction)

    def cite_span(self, start: int, end: int) -> Citation:
        """A citation of any span, at the place of the first statement that it reaches."""
        first = next((one for one in self.statements if one.end > start), Statement(0, 0, ""))
        return self.cite(first._replace(start=start, end=end))

    def place_of(self, statement: Statement) -> str:
        """Where a person would look for a statement: its page, slide or cells, or else its headings."""
        under = f"under {statement.heading}" if statement.heading else ""
        return self.place or str(statement.place) or under

    # These two are no cached_property, which in Python 3.11 has one lock for all documents.
    @property
    def stops(self) -> Sequence[int]:
        """The index of the statement after each passage."""
        if self._stops is None:
            self._stops = list(_cuts(self.statements))
        return self._stops

    @property
    def counts(self) -> bytes:
        """How often each passage has each term."""
        if self._counts is None:
            self._counts = count_terms(passage.text() for passage in self.passages())
        return self._counts

    def passages(self) -> Iterator[Passage]:
        """The document cut into runs of whole statements."""
        return (Passage(self, first, stop) for first, stop in itertools.pairwise([0, *self.stops]))


def _cuts(statements: Sequence[Statement]) -> Iterator[int]:
    """Where each passage ends. A heading starts a new one once the last is half full."""
    size = 0
    for i, statement in enumerate(statements):
        full = size + len(statement.text) > PASSAGE_SIZE and statements[i - 1].form != "heading"
        if size and (
            full or size > 2 * PASSAGE_SIZE or (statement.form == "heading" and size > PASSAGE_SIZE / 2)
        ):
            yield i
            size = 0
        size += len(statement.text)
    if size:
        yield len(statements)


class Passage(NamedTuple):
    """The statements of a document from `first` up to `stop`."""

    document: Document
    first: int
    stop: int

    def text(self, titled: bool = True) -> str:
        """The passage in plain words, after the headings above it if `titled`."""
        statements = self.document.statements[self.first : self.stop]
        lines = [f"{s.text.rstrip(':')}:" if s.form == "heading" else s.text for s in statements]
        return "\n".join([f"{statements[0].heading}:", *lines] if titled and statements[0].heading else lines)


class Retrieved(NamedTuple):
    """What a route's retriever gave for a request, by id, and the identity of that retriever.

    With no identity it marks a request whose own sources are added to the route's, and do not replace them.
    """

    by: str = ""
    passages: Mapping[str, str] = {}


def gather(context: Context) -> dict[str, str | Path]:
    """Each document's id, with its text or its file. Nothing is read yet."""
    items = context if isinstance(context, list | tuple) else [context]
    # Two lists, not one of pairs: 10,000 pairs would set off a full garbage collection every few requests.
    names, found = list[str | None](), list[str | Path]()
    for item in items:
        if isinstance(item, os.PathLike):
            path = user_path(item)
            files = files_in(path, FILES_LIMIT) if path.is_dir() else {path.name: path}
            names += map(printable, files)
            found += files.values()
        elif named := named_text(item):
            names.append(named[0])
            found.append(named[1])
        else:
            raise InputError(
                'context takes strings, paths, {"id", "text"} mappings whose text is a string, and '
                f"LangChain or LlamaIndex documents. It got a {type(item).__name__} that is none of these."
            )
    return identify(names, found)


def sources_of(route: Route, own: dict[str, str | Path] | None = None) -> dict[str, str | Path]:
    """The sources for a request: its `own` if it has any, else the route's documents and beliefs."""
    return gather(route.docs) | route.beliefs if own is None else own


def size_of(sources: Mapping[str, str | Path]) -> float:
    """The sources' characters. A file counts as endless, as it cannot be known without reading the disk."""
    return sum(len(source) if isinstance(source, str) else math.inf for source in sources.values())


def identify(
    names: Sequence[str | None], found: Sequence[str | Path], taken: Container[str] = ()
) -> dict[str, str | Path]:
    """The sources by unique id, of which none is among `taken`.

    One with no name gets a number, files that share a name their paths, and chunks that do "#2" and so on.
    """
    size = sum(len(source) for source in found if isinstance(source, str))
    if size > TEXT_LIMIT:
        raise InputError(
            f"The context has {size:,} characters, over the limit of {TEXT_LIMIT:,}. Pass files instead."
        )
    uses, chunks, last = Counter(names), set[tuple[str, str, str]](), Counter[str]()
    numbers = (name for name in map(str, itertools.count()) if name not in uses and name not in taken)
    sources: dict[str, str | Path] = {}
    for name, source in zip(names, found, strict=True):
        if name is None:
            name = next(numbers)
        elif isinstance(source, Chunk):
            if (chunk := (name, source, source.place)) in chunks:
                continue
            chunks.add(chunk)
            while name in sources or name in taken or (name != chunk[0] and name in uses):
                last[chunk[0]] += 1
                name = f"{chunk[0]}#{last[chunk[0]] + 1}"
        elif uses[name] > 1 and isinstance(source, Path):
            name = printable(source.as_posix())  # two folders each have a file of this name
        if sources.setdefault(name, source) != source:
            raise InputError(f"Two documents have the id '{name}'.")
    return sources


def as_logged(own: Mapping[str, str | Path] | None, retrieved: Retrieved | None) -> list[dict[str, Any]]:
    """A request's sources as JSON data: the text of each string, and the path of each file."""

    def entry(name: str, source: str | Path) -> dict[str, Any]:
        if isinstance(source, str):
            return {"id": name, "text": str(source)} | ({"place": p} if (p := place_of(source)) else {})
        is_listed = {"in_folder": True} if isinstance(source, Listed) else {}
        return {"id": name, "path": str(source.absolute()), **is_listed}

    passages = retrieved.passages if retrieved else {}
    return [
        *itertools.starmap(entry, (own or {}).items()),
        *(entry(name, text) | {"retrieved": True} for name, text in passages.items()),
    ]


def from_logged(
    entries: Sequence[Mapping[str, Any]], retriever: str | None
) -> tuple[dict[str, str | Path] | None, Retrieved | None]:
    """The arguments that `as_logged` had. `retriever` is the identity of the one that was asked, if any."""
    own, passages = dict[str, str | Path](), dict[str, str]()
    for one in entries:
        if "path" in one:
            own[one["id"]] = (Listed if one.get("in_folder") else Path)(one["path"])
        elif one.get("retrieved"):
            passages[one["id"]] = Chunk(one["text"], one.get("place", ""))
        else:
            own[one["id"]] = Chunk(one["text"], one["place"]) if "place" in one else one["text"]
    return (own, None) if retriever is None else (own or None, Retrieved(retriever, passages))
