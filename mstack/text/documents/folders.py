"""The documents in a folder. A large folder is looked over at most once in DELAY_S seconds."""

from __future__ import annotations

import functools
import hashlib
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mstack.errors import InputError
from mstack.files import read_bytes
from mstack.text.documents.extract import FILE_LIMIT, SUFFIXES

LARGE = 500  # files
DELAY_S = 2.0
_KEPT = 16  # large folders

Stamp = list[int]

if TYPE_CHECKING:
    _Path = Path
else:
    _Path = type(Path())  # before Python 3.12, Path itself cannot be subclassed


class Listed(_Path):
    """A file of a large folder, with its stamp at the last look. A copy or a derived path has none."""

    stamp: Stamp | None = None


class _Look(NamedTuple):
    began: float
    files: dict[str, Listed]


_looks: dict[tuple[Path, Path], _Look] = {}
_looking = threading.Lock()


def _unlock() -> None:
    global _looking
    _looking = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)


def stamp(info: os.stat_result) -> Stamp:
    """The facts about a file that change when it is edited or replaced."""
    # The change time catches an edit that keeps the size and restores the modification time.
    return [info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino]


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


def files_in(folder: Path, limit: int) -> Mapping[str, Path]:
    """Each document's file, by its path from the folder, in order."""
    key, asked = (folder, folder.absolute()), time.monotonic()
    with _looking:  # requests that come together share one look
        last = _looks.get(key)
        if last and asked - last.began < DELAY_S:
            return last.files
        _looks.pop(key, None)
        began, names = (
            time.monotonic(),
            sorted(_names(folder, limit), key=lambda name: name.replace("/", "\0")),
        )
        if not names:
            raise InputError(f"{folder} holds no documents. M-Stack reads {', '.join(SUFFIXES)}.")
        if len(names) < LARGE:
            return {name: folder / name for name in names}
        files = dict(_stamped(folder, names, last.files if last else {}))
        _looks[key] = _Look(began, files)
        if len(_looks) > _KEPT:
            del _looks[next(iter(_looks))]
        return files


def _names(top: Path, limit: int) -> list[str]:
    def fail(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    found: list[str] = []
    for folder, folders, names in os.walk(top, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(top).parts)
        found += [prefix + n for n in names if n.lower().endswith(SUFFIXES) and not n.startswith((".", "~$"))]
        if len(found) > limit:
            raise InputError(f"{top} holds more than the limit of {limit:,} documents.")
    return found


def _stamped(folder: Path, names: list[str], before: dict[str, Listed]) -> Iterator[tuple[str, Listed]]:
    """Each name with its file and current stamp.

    An unchanged file keeps its object, as making and hashing paths costs more than the system calls.
    """
    for name in names:
        now = None
        with suppress(OSError):  # the index names the cause when it comes to this file
            now = stamp(os.stat(f"{folder}/{name}"))
        file = before.get(name)
        if file is None or file.stamp != now:
            file = Listed(folder, name)
            file.stamp = now
        yield name, file
