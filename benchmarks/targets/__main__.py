"""MetaBench's targets, with no judge, with a capable judge and beside Judge-Gate, from committed recordings.

    python -m benchmarks.targets --data DATA [TASK ...]

It calls no model unless it records. With --record URL, what the recordings lack is computed, or asked of that
OpenAI-compatible endpoint with any key in JUDGE_API_KEY.
"""

import argparse
import importlib
import sys
from pathlib import Path

from benchmarks.targets.frame import Run, Unrecorded
from benchmarks.targets.table import HEADER, Row, table

# Each is a module here, with a function `measure(run)` that yields the rows of its table.
TASKS = (
    *("long_replies", "hotpotqa", "squad2", "truthfulqa"),
    *("processbench", "revision", "cmdp", "tiny_prm"),
    *("freshqa", "pubmedqa", "findver"),
)


def measured(task: str, args: argparse.Namespace) -> tuple[list[Row], str]:
    """A task's rows, and their table. It raises Unrecorded if the recordings lack something."""
    module = importlib.import_module(f"benchmarks.targets.{task}")
    urls = {"judge": args.record, "baseline": args.record_baseline or args.record}
    run, rows = Run(task, args.data, args.part, urls, args.model, args.afresh), []
    try:
        rows = list(module.measure(run))
    finally:
        run.close(is_whole=bool(rows))
    return rows, table(getattr(module, "HEADER", HEADER), (row.cells() for row in rows))


def arguments(argv: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"of {', '.join(TASKS)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--record", metavar="URL")
    parser.add_argument("--record-baseline", metavar="URL", help="another endpoint for the baselines")
    parser.add_argument("--model", default="judge", help="the model to ask for at those URLs")
    parser.add_argument("--afresh", action="store_true", help="run the local models again")
    parser.add_argument("--part", choices=["develop", "report"], default="report")
    args = parser.parse_args(argv)
    if unknown := set(args.tasks) - set(TASKS):
        parser.error(f"there is no task {unknown.pop()}")
    return args


def main(argv: list[str] | None = None) -> int:
    args, status = arguments(argv), 0
    for task in args.tasks or TASKS:
        try:
            print(f"\n{task}\n\n{measured(task, args)[1]}", flush=True)
        except Unrecorded as lack:
            print(f"\n{task} is not scored: {lack}", flush=True)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
