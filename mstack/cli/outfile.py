"""A batch's output file, which is also what the batch resumes from.

Each result is appended the moment that it exists, so a kill loses nothing that was finished. When
the batch ends, the file is written again in input order.
"""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mstack.errors import InputError, StoreError
from mstack.files import csv_line, delimiters, read_text, records, write_whole

Entry = dict[str, Any]

KEY_PREFIX = "v1-"  # the version of this file's format

# The key comes last, so that a row cut short by a kill has none.
_COLUMNS = (
    *("id", "line", "group", "query", "action", "text", "confidence", "reason", "draft", "citations"),
    *("total_tokens", "cost", "error", "request_id", "key"),
)
_KEY = re.compile(rf"{KEY_PREFIX}[0-9a-f]{{24}}")


class OutFile:
    """A batch's results by row key, kept in a JSON Lines or CSV file. `keys` gives the input's order."""

    def __init__(self, path: Path, keys: Sequence[str]) -> None:
        self.path, self._keys = path, keys
        self._is_csv = path.suffix.lower() == ".csv"
        self.entries: dict[str, Entry] = {}

    def resume(self) -> Path | None:
        """Load the results that the file already holds for these rows.

        If it also holds other rows' results, they are dropped, and the path of a backup copy is returned.
        """
        if self.path.exists() and not self.path.is_file():
            raise InputError(f"--out must be a file that the batch can resume from, and {self.path} is not.")
        found = self._read() if self.path.exists() else []
        latest = {entry["key"]: entry for entry in found}
        self.entries = {key: latest[key] for key in self._keys if key in latest}
        backup = None
        try:
            if any(key not in self.entries and not entry.get("error") for key, entry in latest.items()):
                names = (
                    self.path.with_name(f"{self.path.stem}.{n}{self.path.suffix}.bak")
                    for n in range(1, 10**6)
                )
                backup = next(name for name in names if not name.exists())
                shutil.copy(self.path, backup)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._rewrite()
        except OSError as error:
            raise InputError(f"Cannot write {self.path}: {error.strerror}.") from None
        return backup

    def add(self, entry: Entry) -> None:
        """Append one row's result to the file."""
        self.entries[entry["key"]] = entry
        with self._errors(), self.path.open("ab") as file:
            file.write(self._encode(entry))

    def finish(self) -> None:
        """Write the file again in input order, with one result for each row."""
        with self._errors():
            self._rewrite()

    def _rewrite(self) -> None:
        # The byte-order mark tells Excel that this is UTF-8.
        header = ("\ufeff" + ",".join(_COLUMNS) + "\r\n").encode() if self._is_csv else b""
        rows = (self._encode(self.entries[key]) for key in self._keys if key in self.entries)
        write_whole(self.path.resolve(), header + b"".join(rows))

    def _read(self) -> list[Entry]:
        text = read_text(self.path, 2**31)
        if not text.strip():
            return []
        foreign = InputError(
            f"{self.path} holds something other than a batch's results. Choose another --out."
        )
        if self._is_csv:
            # A spreadsheet may have changed the delimiter. Guess from the header, as answers would mislead.
            delimiter = delimiters(text.partition("\n")[0] + "\n")[0]
            header, *rows = [record.cells for record in records(text, delimiter)] or [[]]
            if tuple(header) != _COLUMNS:
                raise foreign
            return [
                dict(zip(header, row, strict=True))
                for row in rows
                if len(row) == len(header) and _KEY.fullmatch(row[-1])
            ]
        entries: list[Entry] = []
        for line in filter(str.strip, text.split("\n")):
            try:
                entry = json.loads(line)
            except ValueError:
                if line.startswith('{"key"'[: len(line)]) or (entries and line.startswith("{")):
                    continue  # cut short by a kill
                raise foreign from None
            if not (isinstance(entry, dict) and _KEY.fullmatch(str(entry.get("key")))):
                raise foreign
            entries.append(entry)
        return entries

    def _encode(self, entry: Entry) -> bytes:
        if not self._is_csv:
            return (json.dumps(entry) + "\n").encode()
        cited = (c for claim in entry.get("claims", ()) for c in claim["citations"])
        flat = {
            "citations": " | ".join(map(_in_a_cell, cited)),
            **entry.get("usage", {}),
            **entry,
        }
        return csv_line(map(flat.get, _COLUMNS))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"Cannot write {self.path}: {error.strerror}.") from None


def _in_a_cell(citation: Entry) -> str:
    place = f", {citation['place']}" if citation.get("place") else ""
    return f"{citation['doc_id']}{place}: {citation['text']}"
