"""Replies that have gone out and are not yet in the log, kept in the home in case the process is killed.

Each process holds a lock beside its entries. Whoever next finds that lock free logs them.
"""

from __future__ import annotations

import functools
import json
import logging
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from mstack.errors import InputError, MStackError
from mstack.hashing import hashed
from mstack.providers.replies import Json
from mstack.store.erasure import without_text
from mstack.store.log import Log

logger = logging.getLogger("mstack")

_VERSION = 1


def _folder(log: Log) -> Path:
    """Stacks that share a home may have different logs, so each log has a folder of its own."""
    is_in_the_home = log.backend.name == str(log.path)
    return log.home / "pending" / ("log" if is_in_the_home else hashed(log.backend.name)[:16])


@functools.cache
def _own_lock(folder: Path, pid: int) -> Any:
    from filelock import FileLock

    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    lock = FileLock(folder / f"{uuid.uuid4().hex}.lock", thread_local=False)
    lock.acquire()
    return lock


def _entry(log: Log, id: str) -> Path:
    return Path(_own_lock(_folder(log), os.getpid()).lock_file).with_suffix(f".{id}.json")


def write(log: Log, request: Json, result: Json) -> None:
    """Keep the row that stands for a reply until `settle` is called for it."""
    request, result = without_text(request, result) if request.get("erased") else (request, result)
    row = {"version": _VERSION, "request": request, "result": result}
    _entry(log, result["id"]).write_text(json.dumps(row), "ascii")


def read(log: Log, id: str) -> Json | None:
    """The row that stands for a reply, if any process is still keeping one."""
    with suppress(OSError, ValueError):
        for entry in _folder(log).glob(f"*.{id}.json"):
            return dict(json.loads(entry.read_text("ascii")))
    return None


def settle(log: Log, id: str) -> None:
    """Log the kept row if the decision logged none, and then forget it."""
    _settle(log, _entry(log, id))


def _settle(log: Log, entry: Path) -> None:
    try:
        row = json.loads(entry.read_text("ascii"))
    except (FileNotFoundError, ValueError):  # it was not written whole, so its reply never went out
        return entry.unlink(missing_ok=True)
    try:
        log.get(row["result"]["id"])
    except InputError:
        log.add("answer", row["request"], row["result"])
    entry.unlink()


def recover(log: Log) -> None:
    """Log the replies of processes that have ended. A home or a log that cannot be written is left alone."""
    try:
        for path in _folder(log).glob("*.lock"):
            from filelock import FileLock, Timeout

            with suppress(Timeout), FileLock(path, timeout=0):
                for entry in path.parent.glob(f"{path.stem}.*.json"):
                    _settle(log, entry)
                path.unlink(missing_ok=True)
    except (OSError, MStackError) as error:
        logger.info("Replies that an earlier process delivered could not be logged: %s", error)
