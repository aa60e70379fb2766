"""M-Stack's speed beside its peers, and its growth. docs/speed.md has the method.

    scripts/setup-peers    # once
    python -m benchmarks.speed --data DATA [PART ...]

It takes about six minutes on 2 cores, which should be idle. Each figure comes from a process of its own.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parent.parent
QUESTIONS, PASSAGES, EASY_QUESTIONS, STARTS = 50, 3, 7, 5
GENERATORS = {"google/flan-t5-base": 8, "HuggingFaceTB/SmolLM2-135M-Instruct": 2}  # and their prompts
GROWTH = ("samples", "answer", "documents", "log")
_RULE = "|---" * 6 + "|"
_CALL = """
import json, pathlib, sys
from benchmarks import {0}
data, out, args = sys.argv[1:]
pathlib.Path(out).write_text(json.dumps({0}.{1}(pathlib.Path(data), *json.loads(args))))
"""


class Line(NamedTuple):
    """One comparison. A row of the table has one or more."""

    ours: str
    beside: str
    ratio: str
    reached: bool | None = None  # None where the line has no target


class Row(NamedTuple):
    work: str
    target: str
    lines: list[Line]
    profile: str


def _cost(found: dict) -> str:
    return f"{found['seconds']:.3g} s, {found['peak_gb']:.1f} GB"


def _faster(name: str, ours: dict, peer: str, theirs: dict, target: float | None) -> Line:
    ratio = theirs["seconds"] / ours["seconds"]
    reached = None if target is None else ratio >= target
    return Line(f"{name}: {_cost(ours)}", f"{peer}: {_cost(theirs)}", f"{ratio:.1f}× faster", reached)


def _passes(found: dict) -> str:
    work = f"{found['rows']:.1f} pairs, {found['tokens']:,.0f} tokens, {found['passes']:.1f} passes"
    return f"{work}, {found['in_models'] / found['seconds']:.0%} of its time"


class Table:
    def __init__(self, data: Path, split: str, peers: Path) -> None:
        self._data, self._split, self._peers = data.resolve(), split, peers

    def measure(self, function: str, *args: Any, **env: str) -> Any:
        python = self._peers if function.startswith("peers.") else sys.executable
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            out, code = Path(scratch, "out.json"), _CALL.format(*function.split("."))
            command = [python, "-c", code, self._data, out, json.dumps([self._split, *args])]
            env = {**os.environ, "MSTACK_HOME": scratch, **env}
            done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{function} failed:\n{done.stderr}")
            print(f"{function} took {time.monotonic() - started:.0f} s", file=sys.stderr)
            return json.loads(out.read_text())

    @cached_property
    def _one_at_a_time(self) -> dict:
        return self.measure("workloads.scoring", QUESTIONS)

    def _with_nli(self, work: str, ours: dict, peer: str, theirs: dict, target: int) -> Row:
        """The target is against the peer as it ships. Casting its model shows what precision alone gives."""
        lines = [_faster(ours["precision"], ours, peer, theirs["float32"], target)]
        if cast := theirs.get(ours["precision"]) if ours["precision"] != "float32" else None:
            lines.append(_faster(ours["precision"], ours, f"cast to {ours['precision']}", cast, None))
        profile = f"NLI: {_passes(ours)}. The peer's: {_passes(theirs['float32'])}"
        return Row(work, f"{target}× faster", lines, profile)

    def scoring(self) -> Row:
        ours, theirs = self._one_at_a_time, self.measure("peers.time_uqlm", QUESTIONS)
        return self._with_nli("Scoring 5 samples (TriviaQA)", ours, "UQLM", theirs, 5)

    def sentences(self) -> Row:
        ours, theirs = (
            self.measure(name, PASSAGES) for name in ("workloads.sentences", "peers.time_selfcheck")
        )
        return self._with_nli("Sentence scores (WikiBio)", ours, "SelfCheckGPT-NLI", theirs, 10)

    def sampling(self) -> Row:
        lines, shares = [], []
        for name, n in GENERATORS.items():
            theirs, short = self.measure("workloads.generate", n, name), name.partition("/")[2]
            exact = self.measure("workloads.sampling", n, name, MSTACK_PRECISION="float32")
            rounded = self.measure("workloads.sampling", n, f"{name}:int8")
            lines.append(_faster(f"{short}, float32", exact, "`generate`", theirs, 2))
            lines.append(_faster(f"{short}, int8", rounded, "`generate`", theirs, 4))
            reading, linear = (rounded[part] / rounded["seconds"] for part in ("reading", "linear"))
            shares.append(f"{short} in int8: the prompt takes {reading:.0%}, and linear layers {linear:.0%}")
        return Row("5 local samples", "2× in float32; 4× quantised", lines, ". ".join(shares))

    def latency(self) -> Row:
        found, lines = self.measure("workloads.latency", EASY_QUESTIONS), []
        for name, target in {"no documents": 1.05, "documents": 1.2, "no logprobs": None}.items():
            ours, ratio = found[name], found[name]["seconds"] / found[name]["bare"]
            reached = None if target is None else ratio <= target
            bare = f"the SDK: {ours['bare']:.3g} s"
            lines.append(Line(f"{name}: {_cost(ours)}", bare, f"{ratio:.2f}× its time", reached))
        calls = (f"{name} {one['one_call']} of {one['n']}" for name, one in found.items())
        profile = f"Decided after one call: {', '.join(calls)}"
        return Row("An easy question, provider latency 1 s", "1.05×; 1.2× with documents", lines, profile)

    def starting(self) -> Row:
        commands = {
            "`import openai`": ["-c", "import openai"],
            "`import mstack`": ["-c", "import mstack"],
            "`mstack --help`": ["-m", "mstack", "--help"],
        }

        def run(*args: str) -> tuple[float, str]:
            started = time.perf_counter()
            done = subprocess.run(
                [sys.executable, *args], cwd=ROOT, capture_output=True, text=True, check=True
            )
            return time.perf_counter() - started, done.stderr

        def imports(args: list[str]) -> set[str]:
            return {
                line.rpartition("|")[2].strip() for line in run("-X", "importtime", *args)[1].splitlines()
            }

        modules = {name: imports(args) for name, args in commands.items()}
        rounds = [[run(*args)[0] for args in commands.values()] for _ in range(STARTS)]
        (peer, theirs), *ours = zip(commands, map(statistics.median, zip(*rounds, strict=True)), strict=True)
        lines = [
            Line(
                f"{name}: {own:.2g} s",
                f"{peer}: {theirs:.2g} s",
                f"{own / theirs:.2f}× its time",
                own <= theirs and "torch" not in modules[name],
            )
            for name, own in ours
        ]
        loaded = (
            f"{name} loads {len(found):,} modules, {'with' if 'torch' in found else 'without'} torch"
            for name, found in modules.items()
        )
        return Row("Starting", "no slower, and no torch", lines, "; ".join(loaded))

    def together(self) -> Row:
        alone, shared = self._one_at_a_time, self.measure("workloads.at_once", QUESTIONS)
        line = _faster("at once", shared, "one at a time", alone, 1)
        line = line._replace(reached=line.reached and shared["peak_gb"] < 1.5 * alone["peak_gb"])
        target = "faster, in under 1.5× the memory"
        return Row(f"Checking {QUESTIONS} requests at once", target, [line], f"NLI: {_passes(shared)}")


ROWS = ("scoring", "sentences", "sampling", "latency", "starting", "together")


def _markdown(table: Table, parts: list[str]) -> Iterator[str]:
    if set(parts) & set(ROWS):
        yield "| work | target | M-Stack | beside | ratio | profile |\n" + _RULE
    for row in (getattr(table, name)() for name in ROWS if name in parts):
        verdicts = {True: ": **reached**", False: ": **missed**", None: ""}
        cells = [(line.ours, line.beside, line.ratio + verdicts[line.reached]) for line in row.lines]
        columns = map("<br>".join, zip(*cells, strict=True))
        yield f"| {' | '.join([row.work, row.target, *columns, row.profile])} |"
    if "growth" in parts:
        yield "\n| growing | usual | a check takes | ten times | a check takes | ratio |\n" + _RULE
        for name in GROWTH:
            usual, large = table.measure(f"growth.{name}")
            cells = [name, usual["size"], _cost(usual), large["size"], _cost(large)]
            yield f"| {' | '.join(cells)} | {large['seconds'] / usual['seconds']:.1f}× |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(ROWS)}, growth; default: all")
    parser.add_argument("--data", type=Path, required=True, help="a folder with one folder for each data set")
    parser.add_argument("--peers", type=Path, default=ROOT / ".peers/bin/python", help="the peers' Python")
    parser.add_argument("--split", choices=["report", "fit"], default="report", help="tune on fit")
    args = parser.parse_args()
    parts = args.parts or [*ROWS, "growth"]
    if unknown := set(parts) - {*ROWS, "growth"}:
        parser.error(f"unknown part: {', '.join(unknown)}")
    if not args.data.is_dir():
        parser.error(f"{args.data} is not a folder")
    if {"scoring", "sentences"} & set(parts) and not args.peers.exists():
        parser.error(f"there is no {args.peers}: run scripts/setup-peers")
    clock = "processor time" if os.environ.get("BENCHMARK_CLOCK") == "cpu" else "wall time"
    about = (
        f"{os.cpu_count()} cores, {platform.machine()}, load {os.getloadavg()[0]:.1f} at the start; {clock}"
    )
    print(f"{about} for each question, passage or prompt, and peak memory.\n")
    for line in _markdown(Table(args.data, args.split, args.peers.absolute()), parts):
        print(line, flush=True)


if __name__ == "__main__":
    main()
