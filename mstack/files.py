"""Files as people save them: any common encoding, line ending and CSV delimiter."""

from __future__ import annotations

import codecs
import csv
import errno
import functools
import io
import os
import re
import stat
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from mstack.errors import InputError

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_BINARY = re.compile(r"[\x00-\x08\x0e-\x19]")
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)

# The csv module refuses a cell over 128 KiB, and a cell may hold a whole document.
csv.field_size_limit(2**31 - 1)


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("mstack.cp1252", _as_cp1252)


def user_path(path: str | os.PathLike[str]) -> Path:
    """A path as a user gave it, with `~` expanded. One that no file could have is an InputError."""
    expanded = Path(os.path.expanduser(path))  # Path.expanduser raises on a name such as ~$draft.md
    try:
        expanded.stat()
    except ValueError:
        raise InputError(f"{str(path)!r} is not a valid path.") from None
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR):
            raise InputError(f"Cannot use {str(path)[:200]}: {error.strerror}.") from None
    return expanded


def sqlite_url(path: Path) -> str:
    """SQLAlchemy ends a URL's path at a `?`, and decodes each `%`."""
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")


def read_bytes(path: Path, limit: int) -> bytes:
    """The file's content. One that is missing, unreadable or over `limit` bytes is an InputError."""
    try:
        info = path.stat()
        if stat.S_ISDIR(info.st_mode):
            raise InputError(f"{path} is a folder, not a file.")
        with path.open("rb") as file:
            data = b"" if info.st_size > limit else file.read(limit + 1)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if max(info.st_size, len(data)) > limit:
        raise InputError(f"{path} is over the limit of {limit // 2**20} MiB.")
    return data


def decode(data: bytes, name: object) -> str:
    """Text with `\\n` line ends and no byte-order mark, from UTF-8, UTF-16, UTF-32 or cp1252."""
    encoding = next((codec for mark, codec in _MARKS if data.startswith(mark)), None)
    head = data[:4096]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if encoding is None and abs(odd - even) > len(head) / 4:  # Latin text in UTF-16: every other byte is zero
        encoding = "utf-16-le" if odd > even else "utf-16-be"
    damaged = InputError(f"{name} is not a text file, or it is damaged. Save it as UTF-8 text.")
    try:
        text = data.decode(encoding) if encoding else data.decode("utf-8", "mstack.cp1252")
    except UnicodeDecodeError:
        raise damaged from None
    if data.startswith(b"PK\x03\x04") or len(_BINARY.findall(text[:4096])) > len(text[:4096]) / 25 + 1:
        raise damaged
    text = text.replace("\0", "")  # a few are the padding of a fixed-width export
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def read_text(path: Path, limit: int) -> str:
    return decode(read_bytes(path, limit), path)


def write_whole(path: Path, data: bytes) -> None:
    """Replace a file in one step, so that a reader or a crash never meets half of it."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def only_one(path: Path, busy: str) -> Iterator[None]:
    """Hold a lock file. If another job has it, this is an InputError that says `busy`."""
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(busy) from None
    try:
        yield
    finally:
        lock.release()


def csv_line(cells: Iterable[object]) -> bytes:
    """One row in UTF-8. A leading apostrophe makes a spreadsheet show a cell as text and not run it."""
    texts, line = ("" if cell is None else str(cell).replace("\0", "") for cell in cells), io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(f"'{t}" if _FORMULA.match(t) else t for t in texts)
    return line.getvalue().encode(errors="replace")


@dataclass(frozen=True)
class Record:
    """One CSV row, with its first line's number and its offsets in the text."""

    cells: list[str]
    line: int
    start: int
    end: int
    unclosed: bool


def records(text: str, delimiter: str) -> list[Record]:
    """The rows of a CSV text that are not blank. A quote that is never closed spoils only its own line."""
    lines = io.StringIO(text, newline="\n")
    read = functools.partial(csv.reader, delimiter=delimiter, skipinitialspace=delimiter != "\t")
    found, line, start = [], 1, 0
    while start < len(text):
        cells, unclosed = next(read(iter(lines.readline, ""))), False
        raw = text[start : lines.tell()]
        if any("\n" in cell for cell in cells):
            try:
                next(read([raw.rstrip()], strict=True))
            except csv.Error:
                lines.seek(start)
                raw = lines.readline()
                cells, unclosed = raw.split(delimiter), True
        if any(cell.strip() for cell in cells) and not (line == 1 and _SEPARATOR_LINE.match(text)):
            found.append(
                Record([cell.strip() for cell in cells], line, start, start + len(raw.rstrip("\n")), unclosed)
            )
        line, start = line + raw.count("\n"), start + len(raw)
    return found


def delimiters(text: str) -> list[str]:
    """The delimiters that a CSV text may use, likeliest first.

    csv.Sniffer is misled by titles and by commas in sentences. This prefers the delimiter that
    gives the most rows the same number of cells.
    """
    if declared := _SEPARATOR_LINE.match(text):
        return [declared[1]]

    def regularity(delimiter: str) -> int:
        widths = Counter(len(row.cells) for row in records(text[:50_000], delimiter))
        return max((count for width, count in widths.items() if width > 1), default=0)

    return sorted("\t;,|", key=regularity, reverse=True)
