"""`mstack batch`: many rows at once, each on its own, none paid for twice."""

from __future__ import annotations

import asyncio
import hashlib
import json
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any

from filelock import FileLock, Timeout

from mstack.cli import show
from mstack.cli.outfile import KEY_PREFIX, Entry, OutFile
from mstack.cli.progress import progress
from mstack.cli.rows import Row, read_rows
from mstack.errors import ConfigError, InputError, MStackError, StoreError
from mstack.providers.base import text_of
from mstack.request import to_label
from mstack.result import Result
from mstack.stack import Stack

_FAILURES_IN_A_ROW = 20  # then the provider is down, and the other rows can wait for the next run


class Batch:
    def __init__(self, stack: Stack, args: Namespace) -> None:
        self._stack, self._args = stack, args
        name, route = stack.config.route(args.route, args.model)
        # A local model serves one row at a time, and a row that waits uses up its time cap.
        usual = 1 if route.model.startswith("local/") else route.concurrency
        self._workers = usual if args.concurrency is None else args.concurrency
        if not 1 <= self._workers <= 1000:
            raise InputError("--concurrency must be from 1 to 1000.")
        rows, ignored = read_rows(args.input)
        if args.out.exists() and args.out.samefile(args.input):
            raise InputError("--out is the input file. Choose another.")
        if ignored:
            show.problem(f"Ignoring these columns: {', '.join(sorted(ignored))}.")
        docs = [str(path.resolve()) for path in args.docs or route.docs]
        self._rows = dict(zip(_keys(rows, [name, route.model, docs, args.stakes]), rows, strict=True))
        self._out = OutFile(args.out, list(self._rows))
        self._tally = dict.fromkeys(("rows", "resumed", "emitted", "abstained", "bad", "failed", "tokens"), 0)
        self._failures = 0

    async def run(self) -> dict[str, int]:
        args, out = self._args, self._out
        if any("context" not in row.fields for row in self._rows.values()):
            await self._stack.aindex(args.docs, route=args.route)  # a missing document is no row's fault
        self._stack.log.open()
        lock = FileLock(
            self._stack.home / f"batch-{hashlib.sha256(bytes(args.out.resolve())).hexdigest()[:16]}.lock"
        )
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another batch is writing {args.out}.") from None
        try:
            if backup := out.resume():
                show.problem(f"{args.out} held results of other rows or settings. They are kept in {backup}.")
            self._tally |= {"rows": len(self._rows), "resumed": len(out.entries)}
            await self._work()
        finally:
            lock.release()
        print(", ".join(f"{count} {what}" for what, count in self._tally.items()), file=sys.stderr)
        return self._tally

    async def _work(self) -> None:
        for key, entry in self._out.entries.items():
            entry["line"] = self._rows[key].line  # rows may have been added above it
        waiting = iter([key for key in self._rows if key not in self._out.entries])
        stops: list[MStackError] = []

        async def worker() -> None:
            # After a stop, rows in flight still finish, as they are being paid for.
            while not stops and (key := next(waiting, None)):
                try:
                    await self._one(key)
                except MStackError as error:
                    stops.append(error)
                advance()

        with progress(len(self._rows), len(self._out.entries)) as advance:
            await asyncio.gather(*(worker() for _ in range(self._workers)))
        self._out.finish()
        if stops:
            raise stops[0]

    async def _one(self, key: str) -> None:
        """Write one row's result or error. It raises only what no other row could escape."""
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
            label = row.fields.get("correct"), row.fields.get("reference")
            checked = to_label(*label) if label != (None, None) else None
            result = await self._serve(row.fields)
        except (ConfigError, StoreError):
            raise
        except MStackError as error:
            bad = isinstance(error, InputError)
            self._out.add(entry | {"action": "error", "error": str(error)})
            self._tally["bad" if bad else "failed"] += 1
            self._failures += not bad
            if getattr(error, "permanent", False) or self._failures >= _FAILURES_IN_A_ROW:
                raise MStackError(
                    f"Stopped at line {row.line}: {error} Run the same command to go on."
                ) from None
            show.problem(f"{self._args.input}, line {row.line}: {error}")
            return
        self._failures = 0
        self._out.add(
            entry | result.to_dict() | {"id": row.fields.get("id", result.id), "request_id": result.id}
        )
        self._tally["emitted" if result.action == "emit" else "abstained"] += 1
        self._tally["tokens"] += result.usage.total_tokens
        if checked:
            # A verdict in the file is about the file's response, and says nothing of a new answer.
            correct, reference = checked[0] if result.model is None else None, checked[1]
            if (correct, reference) != (None, None):
                await asyncio.to_thread(self._stack.log.add_feedback, result.id, "file", correct, reference)

    async def _serve(self, fields: dict[str, Any]) -> Result:
        args = self._args
        query: Any = fields.get("messages", fields.get("query"))
        response = fields.get("response")
        if "messages" in fields and not isinstance(query, list):
            raise InputError("messages must be a list of chat messages.")
        last = query[-1] if isinstance(query, list) and query else None
        if response is None and isinstance(last, dict) and last.get("role") == "assistant":
            query, response = query[:-1], text_of(last.get("content"))
        context = fields.get("context", args.docs)
        if response is not None:
            samples = fields.get("samples")
            return await self._stack.acheck(
                response, query=query, context=context, samples=samples, route=args.route
            )
        return await self._stack.aanswer(
            query, context=context, route=args.route, model=args.model, stakes=args.stakes
        )


def _keys(rows: list[Row], settings: object) -> Iterator[str]:
    """What a row asks and of whom, and not its place: editing one row leaves the others finished."""
    seen: Counter[str] = Counter()
    for row in rows:
        content = json.dumps([settings, row.fields, row.problem], sort_keys=True)
        seen[content] += 1
        yield KEY_PREFIX + hashlib.sha256(f"{content}{seen[content]}".encode()).hexdigest()[:24]
