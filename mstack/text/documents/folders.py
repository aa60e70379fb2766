"""The documents in a folder. A large folder is looked over at most once in DELAY_S seconds."""

from __future__ import annotations

import functools
import hashlib
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from mstack.errors import InputError
from mstack.files import read_bytes
from mstack.runtime.imports import collector_paused
from mstack.text.documents.extract import FILE_LIMIT, SUFFIXES

log = logging.getLogger("mstack")

LARGE = 500  # files
DELAY_S = 2.0
_MOST_WARNINGS = 10  # at a time
_UNKNOWN = "is of a type that M-Stack does not read."
_LINK = "is a link to a folder, which is not followed."

Stamp = list[int]

if TYPE_CHECKING:
    _Path = Path
else:
    _Path = type(Path())  # before Python 3.12, Path itself cannot be subclassed


class Listed(_Path):
    """A file that was found in a folder, and not named. If it cannot be read, it is skipped.

    In a large folder it has its stamp at the last look. A copy or a derived path has none, and no folder.
    """

    stamp: Stamp | None = None
    folder: Path | None = None


@dataclass
class _Look:
    """What a folder held when it was last looked over."""

    began: float = 0.0
    files: dict[str, Listed] = field(default_factory=dict)
    others: dict[str, str] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


@functools.lru_cache(maxsize=64)
def _look_at(_folder: Path, _absolute: Path) -> _Look:
    return _Look()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_look_at.cache_clear)  # a lock may have been held


def stamp(info: os.stat_result) -> Stamp:
    """The facts about a file that change when it is edited or replaced."""
    # The change time catches an edit that keeps the size and restores the modification time.
    return [info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino]


def named(path: Path) -> Path:
    """The path that a caller gave for a file: its folder's, or its own."""
    return (path.folder or path) if isinstance(path, Listed) else path


def stamp_of(path: Path) -> Stamp:
    """A file's stamp, from its folder's listing if it has one.

    One that cannot be read raises InputError if it was named, and has an empty stamp if a folder lists it.
    """
    if isinstance(path, Listed) and path.stamp is not None:
        return path.stamp
    try:
        return stamp(path.stat())
    except OSError as error:
        if isinstance(path, Listed):
            return []
        if isinstance(error, FileNotFoundError):
            raise InputError(f"The document {path} does not exist.") from None
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def file_hash(path: Path) -> str:
    """The SHA-256 of a file, or "" for one in a folder that cannot be read and so is skipped."""
    try:
        return _hash(path, *stamp_of(path)) if not isinstance(path, Listed) or path.is_file() else ""
    except InputError:
        if isinstance(path, Listed):
            return ""
        raise


@functools.lru_cache(maxsize=50_000)
def _hash(path: Path, *_stamp: int) -> str:
    """`_stamp` is only part of the cache key, so that a changed file is read again."""
    return hashlib.sha256(read_bytes(path, FILE_LIMIT)).hexdigest()


def has_changed(path: Path, then: Stamp) -> bool:
    """Whether a file no longer has this stamp. If so, a folder's listing of it is brought up to date."""
    now = _stamp_at(str(path))
    if isinstance(path, Listed) and path.stamp is not None:
        path.stamp = now
    return now != then


def files_in(folder: Path, limit: int) -> Mapping[str, Path]:
    """Each document's file, by its path from the folder, in order. It warns once of what is passed over."""
    asked = time.monotonic()
    look = _look_at(folder, folder.absolute())
    with look.lock:  # requests that come together share one look
        if len(look.files) >= LARGE and asked - look.began < DELAY_S:
            return look.files
        began, before, look.files = time.monotonic(), look.files, {}
        names, others = listing(folder, limit)
        warn(_passed_over(folder, {name: why for name, why in others.items() if name not in look.others}))
        look.others = others
        if not names:
            raise InputError(f"{folder} holds no documents. M-Stack reads {', '.join(SUFFIXES)}.")
        with collector_paused():
            look.began, look.files = began, dict(listed(folder, names, before))
        return look.files


def listing(top: Path, limit: int) -> tuple[list[str], dict[str, str]]:
    """The paths of a folder's documents, in order, and why each other thing in it is passed over.

    Hidden files, and the locks that Office leaves, are in neither.
    """
    found, others = list[str](), dict[str, str]()

    def fail(error: OSError) -> None:
        if Path(error.filename) == top:
            raise InputError(f"Cannot read {top}: {error.strerror}.")
        others[Path(error.filename).relative_to(top).as_posix()] = f"cannot be read: {error.strerror}."

    for folder, folders, names in os.walk(top, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(top).parts)
        others |= {prefix + name: _LINK for name in folders if os.path.islink(f"{folder}/{name}")}
        for name in names:
            if name.startswith((".", "~$")):
                continue
            if name.lower().endswith(SUFFIXES):
                found.append(prefix + name)
            else:
                others[prefix + name] = _UNKNOWN
        if len(found) > limit:
            raise InputError(f"{top} holds more than the limit of {limit:,} documents.")
    return sorted(found, key=lambda name: name.replace("/", "\0")), dict(sorted(others.items()))


def listed(folder: Path, names: list[str], before: Mapping[str, Listed]) -> Iterator[tuple[str, Listed]]:
    """Each name with its file, which in a large folder has its current stamp.

    An unchanged file keeps its object, as making and hashing paths costs more than the system calls.
    """
    top = Listed(folder)
    for name in names:
        now = _stamp_at(f"{folder}/{name}") if len(names) >= LARGE else None
        file = before.get(name)
        if file is None or file.stamp != now:
            file = top / name
            file.stamp, file.folder = now, folder
        yield name, file


def warn(lines: Sequence[str]) -> None:
    """Log the first few warnings about documents, and how many others there are."""
    for line in lines[:_MOST_WARNINGS]:
        log.warning("%s", "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line))
    if len(lines) > _MOST_WARNINGS:
        log.warning("There are %d more such warnings. mstack docs shows all.", len(lines) - _MOST_WARNINGS)


def _passed_over(folder: Path, others: Mapping[str, str]) -> list[str]:
    """A warning for each, except that many files of unknown types, such as a site's images, share one."""
    unknown = [name for name, why in others.items() if why == _UNKNOWN]
    if len(unknown) <= 3:
        return [f"Skipped: {folder / name} {why}" for name, why in others.items()]
    types = Counter(os.path.splitext(name)[1].lower() or "with no suffix" for name in unknown)
    counted = ", ".join(f"{count:,} {suffix}" for suffix, count in types.most_common(_MOST_WARNINGS))
    return [
        f"Skipped: {len(unknown):,} files in {folder} are of types that M-Stack does not read: {counted}.",
        *(f"Skipped: {folder / name} {why}" for name, why in others.items() if why != _UNKNOWN),
    ]


def _stamp_at(path: str) -> Stamp:
    """A file's stamp, which is empty if it cannot be found. The index then names the cause."""
    try:
        return stamp(os.stat(path))
    except OSError:
        return []
