"""Risk, coverage and cost of the routes in configs/.

python -m benchmarks.presets PART --data DATA --work FOLDER

Rows are recorded with none of the data's text. A run resumes, and a finished part is only reported.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.presets import clinical, enterprise, programs, support
from benchmarks.presets.runs import Run

PARTS = {
    "support": support.answers,
    "intents": support.intents,
    "clinical": clinical.answers,
    "doses": clinical.doses,
    "code": programs.static,
    "code-run": programs.running,
    "enterprise": enterprise.answers,
    "conflicts": enterprise.conflicts,
    "speed": enterprise.speed,
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=PARTS, help="code and code-run RUN the model's code")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, help="keeps the 10,000 documents and their index between runs")
    parser.add_argument("--split", choices=["report", "fit"], default="report", help="fit is not recorded")
    parser.add_argument("--n", type=int, help="rows, in place of the part's own number")
    parser.add_argument("--fresh", action="store_true", help="neither read nor write the recording")
    args = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        for part in args.parts:
            is_kept = args.split == "report" and not args.fresh
            print(f"\n{part}")
            for name, figure in PARTS[part](
                Run(part, args.data, args.work or Path(scratch), args.split, args.n, is_kept)
            ):
                print(f"  {name}: {figure}", flush=True)


if __name__ == "__main__":
    main()
