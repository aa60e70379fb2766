"""Running a benchmark's file on today's code or on the released commit, each in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

RELEASED = "1013f74"
HERE = Path(__file__).parent
TODAY = HERE.parent.parent


@contextmanager
def released() -> Iterator[Path]:
    """A folder with the released commit's code."""
    with tempfile.TemporaryDirectory() as folder:
        files = subprocess.check_output(
            ["git", "archive", RELEASED, "mstack", "configs", "prompts"], cwd=TODAY
        )
        subprocess.run(["tar", "-x", "-C", folder], input=files, check=True)
        yield Path(folder)


def run(code: Path, file: str, *args: str, rows: Iterable[dict] = ()) -> list[dict]:
    """Run a file of this folder with `code` as M-Stack, and return its lines of JSON."""
    printed = subprocess.check_output(
        [sys.executable, "-P", HERE / file, *args],
        input="".join(json.dumps(row) + "\n" for row in rows),
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(code), str(TODAY)])},
        text=True,
    )
    return list(map(json.loads, printed.splitlines()))
