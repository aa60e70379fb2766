"""`mstack docs`: what is read from each file, what is skipped, and why. It loads no model."""

from __future__ import annotations

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mstack.cli.show import inert
from mstack.errors import InputError
from mstack.stack import Stack
from mstack.text.documents.files import File, require_readable
from mstack.text.documents.folders import listed, listing
from mstack.text.documents.given import printable
from mstack.text.documents.model import EXTRACTION
from mstack.text.documents.sources import FILES_LIMIT, Document, identify

Json = dict[str, Any]

_COUNTED = ("pages", "slides", "sheets", "rows", "statements", "characters")


def run(args: Namespace) -> None:
    """Print the report, and then raise the InputError that a request over these documents would meet."""
    stack = Stack.from_config(args.config)
    paths = args.paths or _docs_of(stack, args.route)
    sources, others = _found(paths)
    files = stack.engine.index.survey(sources)
    rows = [*(_row(file, args.text) for file in files), *others]
    tally = Counter(row["status"] for row in rows)
    if args.json:
        counts = {status: tally[status] for status in ("read", "partly", "skipped")}
        print(json.dumps({"extraction": EXTRACTION, **counts, "files": rows}))
    else:
        for row in rows:
            print(inert("\n".join(_lines(row))))
        print(f"\n{tally['read']:,} read whole, {tally['partly']:,} partly, {tally['skipped']:,} skipped.")
    if not files:
        raise InputError(f"{paths[0]} holds no documents.")
    require_readable(files)


def _docs_of(stack: Stack, name: str | None) -> Sequence[Path]:
    name, route = stack.config.route(name)
    if not route.docs:
        own = " Its passages come from its retriever." * bool(route.retriever)
        raise InputError(f"Name a file or a folder, as the route '{name}' has no docs.{own}")
    return route.docs


def _found(paths: Sequence[Path]) -> tuple[dict[str, Path], list[Json]]:
    """The files to read, under the ids that a request gives them, and a row for all that is passed over."""
    found, others = list[tuple[str, Path]](), list[Json]()
    for path in paths:
        if not path.is_dir():
            found.append((path.name, path))
            continue
        names, whys = listing(path, FILES_LIMIT)
        found += listed(path, names, {})
        others += [_head(printable(name), path / name, "skipped", why) for name, why in whys.items()]
    sources = identify([printable(name) for name, _ in found], [path for _, path in found])
    return {name: path for name, path in sources.items() if isinstance(path, Path)}, others


def _head(id: str, path: Path, status: str, why: str = "", unread: Sequence[str] = ()) -> Json:
    said = {"why": f"It {why}" if why else None, "unread": list(unread)}
    return {"id": id, "path": printable(str(path)), "status": status, **said}


def _row(file: File, with_text: bool) -> Json:
    """What was read from a file, as JSON data."""
    if not (document := file.document):
        return _head(file.name, file.path, "skipped", file.problem, file.unread)
    places = [statement.place for statement in document.statements]
    row = _head(file.name, file.path, "partly" if file.unread else "read", unread=file.unread) | {
        "pages": len({place.page for place in places} - {None}),
        "slides": len({place.slide for place in places} - {None}),
        "sheets": len({place.sheet for place in places} - {None}),
        "rows": len({one.start for one in document.statements if one.form == "row"}),
        "statements": len(places),
        "characters": len(document.text),
    }
    return row | ({"text": document.text, "passages": list(_passages(document))} if with_text else {})


def _passages(document: Document) -> Iterator[Json]:
    for passage in document.passages():
        first, last = document.statements[passage.first], document.statements[passage.stop - 1]
        yield {
            "start": first.start,
            "end": last.end,
            "place": document.place_of(first),
            "text": passage.text(),
        }


def _lines(row: Json) -> Iterator[str]:
    counts = (f"{n:,} {name[:-1] if n == 1 else name}" for name in _COUNTED if (n := row.get(name)))
    yield f"{row['status']:<9}{' '.join(row['id'].splitlines())}: {row['why'] or ', '.join(counts)}"
    yield from (f"{'':9}not read: {part}" for part in row["unread"])
    for passage in row.get("passages", ()):
        yield f"{'':9}[{passage['start']}-{passage['end']}{', ' * bool(passage['place'])}{passage['place']}]"
        yield from (f"{'':11}{line}" for line in passage["text"].splitlines())
