"""A run on disk: run.json, and for each suite its recordings and the verdicts that were costly to get."""

from __future__ import annotations

import gzip
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from mstack.bench.entries import Entry, RouteSettings
from mstack.bench.sources import LIMIT, unzipped
from mstack.errors import InputError, StoreError
from mstack.files import read_bytes, read_text, write_whole

_ENTRY = TypeAdapter(Entry)
_VERDICT = TypeAdapter(tuple[str, bool | None])


class Settings(BaseModel):
    """How one task was recorded."""

    task: str  # a built-in task's name, or "file"
    model: str
    judge: str
    grader: str
    max_tokens: int
    citation_gate: float = 0.0
    fingerprint: dict[str, str]
    recorded: str  # the date of its first row
    mstack: str
    shifts: list[str] = []
    notes: list[str] = []
    mixes_code: bool = False  # whether the signal code changed between two of its rows
    failed: dict[str, int] = {}  # how many rows of each suite failed when it last ran
    route: str = "default"
    own: RouteSettings | None = None  # the route's values of the settings that the trials vary


class RunFile(BaseModel):
    """The contents of run.json: each task's settings, and the notes on the run."""

    version: Literal[1] = 1
    tasks: dict[str, Settings] = {}
    notes: list[str] = []  # for the reader of the report, such as that test rows were run twice


class Folder:
    """A run's folder. New rows are appended to plain journals, which `pack` compresses."""

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, path / "run.json"
        self.manifest = RunFile()
        if self._file.exists():
            try:
                self.manifest = RunFile.model_validate_json(read_text(self._file, 2**24))
            except ValidationError as error:
                place = ".".join(map(str, error.errors()[0]["loc"]))
                why = (
                    "is from a newer M-Stack"
                    if place == "version"
                    else f"is damaged {place and 'at '}{place}"
                )
                raise InputError(f"{self._file} {why.strip()}.") from None

    def save(self) -> None:
        """Write run.json."""
        self.write(self._file.name, (self.manifest.model_dump_json(indent=2) + "\n").encode())

    def write(self, name: str, data: bytes) -> None:
        try:
            write_whole(self.path / name, data)
        except OSError as error:
            raise StoreError(f"Cannot write {self.path / name}: {error.strerror}.") from None

    def entries(self, suite: str) -> dict[str, Entry]:
        """A suite's recorded entries, by their questions' keys."""
        return {entry.key: entry for entry in self.read(suite, _ENTRY)}

    def verdicts(self, suite: str) -> dict[str, bool | None]:
        """A suite's stored verdicts, by `Suite.verdict_key`. None means that the grader gave no verdict."""
        return dict(self.read(f"{suite}.verdicts", _VERDICT))

    def add_entry(self, suite: str, entry: Entry) -> None:
        # Four places are plenty, and keep a committed run small.
        self._add(suite, json.loads(_ENTRY.dump_json(entry), parse_float=lambda text: round(float(text), 4)))

    def add_verdict(self, suite: str, key: str, right: bool | None) -> None:
        self._add(f"{suite}.verdicts", [key, right])

    def _add(self, name: str, value: object) -> None:
        try:
            with (self.path / f"{name}.jsonl").open("ab") as journal:
                journal.write(json.dumps(value, separators=(",", ":")).encode() + b"\n")
        except OSError as error:
            raise StoreError(f"Cannot write to {self.path}: {error.strerror}.") from None

    def pack(self, suite: str) -> None:
        """Move a suite's journals into its compressed files.

        Call it before adding rows, as an interrupted run may have left a journal's last line unfinished.
        """
        for name in (suite, f"{suite}.verdicts"):
            if (journal := self.path / f"{name}.jsonl").exists():
                self.replace(name, dict.fromkeys(line for _, _, line in self._lines(name)))
                journal.unlink()

    def replace(self, name: str, lines: Iterable[bytes]) -> None:
        """Replace the compressed file of this name with these lines."""
        self.write(f"{name}.jsonl.gz", gzip.compress(b"".join(line + b"\n" for line in lines), mtime=0))

    def _lines(self, name: str) -> list[tuple[Path, int, bytes]]:
        """Each finished line of a compressed file and its journal, with its file and line number."""
        paths = (self.path / f"{name}.jsonl{packed}" for packed in (".gz", ""))
        return [
            (path, number, line)
            for path in paths
            if path.exists()
            for number, line in enumerate(unzipped(read_bytes(path, LIMIT), path).split(b"\n")[:-1], 1)
        ]

    def read(self, name: str, shape: TypeAdapter[Any]) -> list[Any]:
        """The rows stored under a name, each validated as `shape`."""
        found = []
        for path, number, line in self._lines(name):
            try:
                found.append(shape.validate_json(line))
            except ValidationError:
                raise InputError(
                    f"{path}, line {number} is damaged. Remove it, and run the bench again."
                ) from None
        return found
