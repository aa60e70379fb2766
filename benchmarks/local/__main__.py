"""The local checks beside the released commit, with each target.

    python -m benchmarks.local --data DATA            # everything; leave the machine idle for 20 minutes
    python -m benchmarks.local quality --data DATA    # from the recordings, in seconds

The speed rows are always measured, on both versions in turn, and need a clone that has the released commit.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks.local import quality, speed, versions
from benchmarks.local.table import Row, lines
from benchmarks.replies.rows import rows

PARTS = ("speed", "quality")


def _quality(data: Path | None, afresh: list[str]) -> Iterator[Row]:
    """The rows of each set. Only the assistant set is in this repository."""
    for name in quality.SETS if data else quality.SETS[:1]:
        labelled = rows(name, data)
        if "today" in afresh:
            quality.record(name, labelled, versions.TODAY, is_released=False)
        if "released" in afresh:
            with versions.released() as code:
                quality.record(name, labelled, code, is_released=True)
        yield from quality.table(name, labelled, quality.recorded(name), quality.recorded(name, True))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=PARTS, help="by default, both")
    parser.add_argument("--data", type=Path, help="the folder that holds replies/")
    parser.add_argument(
        "--afresh",
        action="append",
        default=[],
        choices=("today", "released"),
        help="check the rows again with this version, and replace its recordings",
    )
    args = parser.parse_args(arguments)
    parts = {"speed": speed.table(), "quality": _quality(args.data, args.afresh)}
    for line in lines(row for part in PARTS if args.part in (None, part) for row in parts[part]):
        print(line, flush=True)


if __name__ == "__main__":
    main()
