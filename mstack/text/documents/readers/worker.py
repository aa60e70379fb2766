"""Reading files in a child process, under caps on memory and CPU time.

A small file can expand without end inside a parser, or crash one that is written in C. In a child, that
costs the one file. It also keeps slow parsing from holding the lock that this process's requests need.
"""

from __future__ import annotations

import atexit
import json
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from mstack.runtime.threads import checkpoint, give_up_when
from mstack.text.documents.grids import Refused

MEMORY_LIMIT = 2**30  # bytes
CPU_LIMIT = 300  # seconds for one file, besides OCR
_OUT_OF_MEMORY = f"needs more than the limit of {MEMORY_LIMIT // 2**30} GiB of memory to read"
CRASHED = "made its reader crash, or run out of memory."
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class _Child:
    """A process that reads one file at a time, and ends when this one does."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(os.path.abspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # Each thread of NumPy's would take memory that counts toward the cap.
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_THREAD_LIMIT": "1"},
        )

    def ask(self, *job: object) -> bytes:
        """The child's reply, which is empty if it died. It waits on a thread, so that it can be cancelled."""
        replies = queue.SimpleQueue[bytes]()
        threading.Thread(target=lambda: replies.put(self._exchange(job)), daemon=True).start()
        while True:
            with suppress(queue.Empty):
                return replies.get(timeout=0.2)
            checkpoint()

    def _exchange(self, job: object) -> bytes:
        assert self.process.stdin and self.process.stdout
        try:
            pickle.dump(job, self.process.stdin)
            self.process.stdin.flush()
            return self.process.stdout.readline()
        except (OSError, ValueError):
            return b""

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:  # closes the pipes, and waits
            pass


_idle: dict[int, _Child] = {}  # by this process's id, so that a fork starts its own


def call(function: Callable[..., Any], data: bytes, *args: object, is_capped: bool = True) -> Any:
    """Call a function of a file's bytes in a child, which is kept for the next file. Raises Refused.

    The function must be importable, and its result comes back through JSON.
    """
    child = _idle.pop(os.getpid(), None)
    if child and child.process.poll() is not None:
        child.stop()
    child = child if child and child.process.returncode is None else _Child()
    is_reusable = False
    try:
        reply = child.ask(is_capped, function, data, *args)
        if not reply.endswith(b"\n"):
            if child.process.wait() == -getattr(signal, "SIGPROF", 0):
                raise Refused(f"takes more than the limit of {CPU_LIMIT} seconds to read.")
            raise Refused(CRASHED)
        is_reusable = len(reply) + len(data) < 2**23  # a large file would leave the child large
        found = json.loads(reply)
        if "refused" in found:
            is_reusable = is_reusable and _OUT_OF_MEMORY not in found["refused"]
            raise Refused(found["refused"])
        return found["result"]
    finally:
        if not is_reusable or _idle.setdefault(os.getpid(), child) is not child:
            child.stop()


@atexit.register
def _stop() -> None:
    if child := _idle.pop(os.getpid(), None):
        child.stop()


def serve() -> None:
    """The child's loop. It replies in JSON, so that a parser gone wrong cannot make its parent run code."""
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library may print
    logging.disable()
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what an interrupt stops
    parent = os.getppid()
    give_up_when(lambda: os.getppid() != parent)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        out.write(_reply(*pickle.load(sys.stdin.buffer)).encode() + b"\n")
        out.flush()


def _reply(is_capped: bool, function: Callable[..., Any], *args: object) -> str:
    try:
        with _caps() if is_capped else nullcontext():
            return json.dumps({"result": function(*args)})
    except Refused as error:
        return json.dumps({"refused": str(error)})
    except ImportError as error:
        return json.dumps({"refused": f"cannot be read, as a library does not load: {error}"})
    except MemoryError:
        return json.dumps({"refused": f"{_OUT_OF_MEMORY}."})


@contextmanager
def _caps() -> Iterator[None]:
    """Cap this process's memory and CPU time for a while, where the system can."""
    with ExitStack() as undo:
        if sys.platform == "linux":
            import resource

            soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
            most = MEMORY_LIMIT if soft < 0 else min(soft, MEMORY_LIMIT)
            resource.setrlimit(resource.RLIMIT_DATA, (most, hard))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            undo.callback(resource.setrlimit, resource.RLIMIT_DATA, (soft, hard))
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_PROF, CPU_LIMIT)
            undo.callback(signal.setitimer, signal.ITIMER_PROF, 0)
        yield
