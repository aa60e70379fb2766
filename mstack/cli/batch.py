"""`mstack batch`: answering or checking many rows at once. Rows fail singly, and none is paid for twice."""

from __future__ import annotations

import asyncio
import functools
import hashlib
import json
import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mstack.cli import show
from mstack.cli.outfile import KEY_PREFIX, Entry, OutFile
from mstack.cli.progress import progress
from mstack.cluster.spread import Serve, spread
from mstack.config import Route
from mstack.errors import ConfigError, InputError, MStackError, StoreError
from mstack.files import only_one
from mstack.learn.labels.examples import group_of, on_unused_messages
from mstack.loop.message_sources import with_message_sources
from mstack.providers import connect
from mstack.request import Request, from_row, label_of, response_of
from mstack.rows import Row, read_rows
from mstack.runtime.clock import is_batch_work
from mstack.runtime.workers import each
from mstack.stack import Stack
from mstack.text.documents.extract import SUFFIXES
from mstack.text.documents.sources import gather

_FAILURES_IN_A_ROW = 20  # then the provider is down, and the other rows can wait for the next run
_MOST_AT_ONCE = 1000


class Batch:
    """One run of `mstack batch`. Creating it validates the arguments and reads the input."""

    def __init__(self, stack: Stack, args: Namespace) -> None:
        self._stack, self._args = stack, args
        name, route = stack.config.route(args.route, args.model)
        self._name, self._route = name, route
        for flag in ("concurrency", "workers"):
            if getattr(args, flag) is not None and not 1 <= getattr(args, flag) <= _MOST_AT_ONCE:
                raise InputError(f"--{flag} must be from 1 to {_MOST_AT_ONCE}.")
        if args.engine != "ray" and (args.workers or args.ray_address):
            raise InputError("--workers and --ray-address go with --engine ray.")
        address = (args.ray_address or os.environ.get("RAY_ADDRESS", "")).strip()
        self._address = address if args.engine == "ray" and address not in ("", "local") else None
        rows, ignored = read_rows(args.input)
        if args.out.exists() and args.out.samefile(args.input):
            raise InputError("--out is the input file. Choose another.")
        if ignored:
            show.notice(f"Ignoring these columns: {', '.join(sorted(ignored))}.")
        docs = [path.resolve() for path in args.docs or route.docs]
        for path in (args.input, args.out):
            if path.suffix.lower() in SUFFIXES and any(
                path.resolve().is_relative_to(folder) for folder in docs
            ):
                raise InputError(
                    f"{path} is among the documents, where its answers would count as sources. Move it."
                )
        if any(response_of(row.fields) is None and not row.problem for row in rows):
            for path in (route, *route.paths):
                connect(path.endpoint())  # a missing API key is reported before any indexing
        if route.judge:
            connect(route.judge)
        self._uses_docs = any("context" not in row.fields for row in rows)
        models = [path.path_name() for path in route.paths] or route.model
        settings = [name, models, list(map(str, docs)), args.stakes]
        if args.sources_in_messages:
            settings.append("sources in messages")
        else:
            for note in on_unused_messages(_chats(rows, args.docs), route):
                show.notice(note)
        self._rows = dict(zip(_row_keys(rows, settings), rows, strict=True))
        self._out = OutFile(args.out, list(self._rows))
        self._tally = dict.fromkeys(("rows", "resumed", "emitted", "abstained", "bad", "failed", "tokens"), 0)
        self._failures = 0

    async def run(self) -> dict[str, int]:
        """Process the rows that have no result yet, and return the counts of rows and tokens."""
        args, out = self._args, self._out
        if self._uses_docs and not self._address:  # other machines index for themselves
            # Indexing first keeps a missing document from being blamed on a row.
            await self._stack.aindex(args.docs, route=args.route)
        _ = self._stack.log.key  # fail now if the log cannot be signed, before anything is spent
        lock = self._stack.home / f"batch-{hashlib.sha256(bytes(args.out.resolve())).hexdigest()[:16]}.lock"
        with only_one(lock, f"Another batch is writing {args.out}."):
            if backup := out.resume():
                show.notice(f"{args.out} held results of other rows or settings. They are kept in {backup}.")
            await self._work()
        print(", ".join(f"{count} {what}" for what, count in self._tally.items()), file=sys.stderr)
        return self._tally

    async def _work(self) -> None:
        is_batch_work.set(True)
        entries = self._out.entries
        failed = [key for key, entry in entries.items() if entry.get("error")]
        self._tally |= {"rows": len(self._rows), "resumed": len(entries) - len(failed)}
        for key, entry in entries.items():  # the input may have gained rows or labels
            entry |= {"line": self._rows[key].line, "group": self._rows[key].fields.get("group")}
            if entry.get("request_id"):
                with suppress(InputError):  # a bad label, or a result from another log
                    self._label(entry["request_id"], self._rows[key].fields)
        # Rows that failed before go last, so that they cannot keep the others from being tried.
        waiting = [key for key in self._rows if key not in entries] + failed
        try:
            async with self._engine(len(waiting)) as (serve, at_once):
                with progress(len(self._rows), self._tally["resumed"]) as advance:
                    await each(functools.partial(self._process_row, serve), waiting, at_once, advance)
        except MStackError:
            self._out.finish()
            raise
        self._out.finish()

    @asynccontextmanager
    async def _engine(self, waiting: int) -> AsyncIterator[tuple[Serve, int]]:
        """Yield the function that serves a request, here or on Ray, and how many rows to give it at once."""
        args, engine, route = self._args, self._stack.engine, self._route

        def rows_for(workers: int) -> int:
            # A local model serves one row at a time, and a row that waits uses up its time cap.
            usual = 1 if route.model.startswith("local/") else route.concurrency
            return min(args.concurrency or usual * workers, waiting, _MOST_AT_ONCE)

        async def serve(request: Request, name: str, route: Route) -> dict[str, Any]:
            result, _ = await engine.decide(request, name, route)
            return result.to_dict()

        if args.engine != "ray" or not waiting:
            yield serve, rows_for(1)
            return
        docs = gather(args.docs or route.docs) if self._uses_docs else {}
        async with spread(
            engine, self._name, route, docs, self._address, args.workers, rows_for, show.notice
        ) as ray:
            yield ray

    async def _process_row(self, serve: Serve, key: str) -> None:
        """Serve one row, and write its result or error.

        It raises only for a fault that no other row could escape.
        """
        row = self._rows[key]
        query = row.fields.get("query")
        entry: Entry = {
            "key": key,
            "id": row.fields.get("id"),
            "line": row.line,
            "group": row.fields.get("group"),
        }
        entry["query"] = query if isinstance(query, str) else None
        try:
            if row.problem:
                raise InputError(row.problem)
            label_of(row.fields)
            result = await self._serve(serve, row.fields)
        except StoreError:
            raise
        except MStackError as error:
            bad = isinstance(error, InputError)
            self._out.add(entry | {"action": "error", "error": str(error)})
            if isinstance(error, ConfigError):
                raise
            self._tally["bad" if bad else "failed"] += 1
            self._failures += not (bad or getattr(error, "status", None))
            if getattr(error, "permanent", False) or self._failures >= _FAILURES_IN_A_ROW:
                raise MStackError(
                    f"Stopped at line {row.line}: {error} Run the same command to go on."
                ) from None
            show.notice(f"{self._args.input}, line {row.line}: {error}")
            return
        self._failures = 0
        self._out.add(entry | result | {"id": row.fields.get("id", result["id"]), "request_id": result["id"]})
        self._tally["emitted" if result["action"] == "emit" else "abstained"] += 1
        self._tally["tokens"] += result["usage"]["total_tokens"]
        await asyncio.to_thread(self._label, result["id"], row.fields)

    def _label(self, request_id: str, fields: dict[str, Any]) -> None:
        self._stack.log.add_label(request_id, "file", *label_of(fields))

    async def _serve(self, serve: Serve, fields: dict[str, Any]) -> dict[str, Any]:
        args = self._args
        request = await asyncio.to_thread(from_row, fields, args.docs, args.stakes)
        # However often a file is run, each row is one piece of evidence for a certificate.
        request = replace(request, row=await asyncio.to_thread(group_of, fields, request))
        route = self._stack.config.route(args.route, None if request.given else args.model)
        if args.sources_in_messages:
            learnt = await asyncio.to_thread(self._stack.engine.changes.applied, *route)
            request = await asyncio.to_thread(with_message_sources, request, learnt)
        return await serve(request, *route)


def _chats(rows: list[Row], docs: list[Path] | None) -> Iterator[Request]:
    """Yield the request of each valid row that has messages. No document is read: "" stands for them."""
    for row in rows:
        if "messages" in row.fields:
            with suppress(InputError):  # it is reported when its turn comes
                yield from_row(row.fields, "" if docs else None)


def _row_keys(rows: list[Row], settings: object) -> Iterator[str]:
    """Yield each row's key: a hash of what it asks and of the settings.

    Its place, group and labels are left out, so that editing those costs nothing.
    """
    seen: Counter[str] = Counter()
    for row in rows:
        asked = {
            name: value for name, value in row.fields.items() if name not in ("correct", "reference", "group")
        }
        content = json.dumps([settings, asked, row.problem], sort_keys=True)
        seen[content] += 1
        yield KEY_PREFIX + hashlib.sha256(f"{content}{seen[content]}".encode()).hexdigest()[:24]
