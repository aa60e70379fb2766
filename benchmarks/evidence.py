"""How well the checks tell right answers from wrong ones: on public data, through the public calls.

    python -m benchmarks.evidence --data DATA [--peers PYTHON] [TASK ...]

It reports on rows that nothing was fitted on, with 95% bootstrap intervals. All tasks take about two hours
on 2 cores. Each runs in its own process, so that its peak memory is its own.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import ablation, detection, reasoning
from benchmarks.peers import PEERS
from benchmarks.timing import peak_gb

TASKS = {
    task.__name__: task
    for task in (
        detection.ragtruth,
        detection.triviaqa,
        detection.wikibio,
        detection.squad2,
        detection.hotpotqa,
        detection.evouna,
        detection.novelty,
        reasoning.gsm8k,
        reasoning.processbench,
        ablation.ablation,
        ablation.selection,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(TASKS)}; default: all")
    parser.add_argument("--data", type=Path, required=True, help="a folder with one folder for each data set")
    parser.add_argument(
        "--peers", metavar="PYTHON", help="run the peers again with it; see benchmarks/peers.py"
    )
    args = parser.parse_args()
    if unknown := set(args.tasks) - TASKS.keys():
        parser.error(f"unknown task: {', '.join(unknown)}")
    for peer in PEERS if args.peers else ():
        subprocess.run([args.peers, "-m", "benchmarks.peers", "--data", args.data, peer], check=True)
    if len(args.tasks) != 1:
        for name in args.tasks or TASKS:
            subprocess.run(
                [sys.executable, "-m", "benchmarks.evidence", "--data", args.data, name], check=True
            )
        return
    (name,) = args.tasks
    with tempfile.TemporaryDirectory() as home:
        for measure, value in TASKS[name](args.data, home):
            print(f"| {name} | {measure} | {value} |", flush=True)
    print(f"| {name} | peak memory | {peak_gb():.1f} GB |")


if __name__ == "__main__":
    main()
