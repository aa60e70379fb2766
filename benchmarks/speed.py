"""M-Stack's speed beside its peers, and its growth. docs/results/speed.md has the method.

    scripts/setup-peers    # once
    python -m benchmarks.speed --data DATA [PART ...]

It takes about seven minutes on 2 cores, which should be idle. Each figure comes from a process of its own.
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
QUESTIONS, PASSAGES, EASY_QUESTIONS, STARTS = 50, 5, 7, 5
GENERATORS = {"google/flan-t5-base": 8, "HuggingFaceTB/SmolLM2-135M-Instruct": 2}  # and their prompts
ROWS = {
    "scoring": "Scoring 5 samples (TriviaQA)",
    "sentences": "Sentence scores (WikiBio)",
    "sampling": "5 local samples",
    "latency": "An easy question, provider latency 1 s",
    "starting": "Starting",
    "together": f"Checking {QUESTIONS} requests at once",
}
GROWTH = ("samples", "documents", "log")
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
    profile: str
    target: str = ""
    reached: bool = False


def _cost(found: dict) -> str:
    return f"{found['seconds']:.3g} s" + (f", {found['peak_gb']:.1f} GB" if "peak_gb" in found else "")


def _faster(name: str, ours: dict, peer: str, theirs: dict, profile: str, target: float | None) -> Line:
    ratio = theirs["seconds"] / ours["seconds"]
    line = Line(f"{name}: {_cost(ours)}", f"{peer}: {_cost(theirs)}", f"{ratio:.2f}× faster", profile)
    return line._replace(target=f"{target}×", reached=ratio >= target) if target else line


def _passes(found: dict) -> str:
    work = f"{found['rows']:.1f} pairs, {found['tokens']:,.0f} tokens, {found['passes']:.1f} passes"
    return f"{found['in_models'] / found['seconds']:.0%} in the NLI model ({work})"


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

    def _with_nli(self, ours: dict, peer: str, theirs: dict, target: int) -> Iterator[Line]:
        """The target is against the peer as it ships. Casting its model shows what precision alone gives."""
        precision = ours["precision"]
        yield _faster(precision, ours, f"{peer}, float32", theirs["float32"], _passes(ours), target)
        if precision != "float32" and (cast := theirs.get(precision)):
            yield _faster(
                precision, ours, f"{peer}, cast to {precision}", cast, f"the peer: {_passes(cast)}", None
            )

    def scoring(self) -> Iterator[Line]:
        return self._with_nli(self._one_at_a_time, "UQLM", self.measure("peers.time_uqlm", QUESTIONS), 5)

    def sentences(self) -> Iterator[Line]:
        ours = self.measure("workloads.sentences", PASSAGES)
        return self._with_nli(ours, "SelfCheckGPT-NLI", self.measure("peers.time_selfcheck", PASSAGES), 10)

    def sampling(self) -> Iterator[Line]:
        for name, n in GENERATORS.items():
            theirs = self.measure("workloads.generate", n, name)
            exact = self.measure("workloads.sampling", n, name, MSTACK_PRECISION="float32")
            rounded = self.measure("workloads.sampling", n, f"{name}:int8")
            for precision, ours, target in (("float32", exact, 2), ("int8", rounded, 4)):
                reading, linear = (ours[part] / ours["seconds"] for part in ("reading", "linear"))
                profile = f"{reading:.0%} on the prompt; {linear:.0%} in linear layers"
                label = f"{name.partition('/')[2]}, {precision}"
                yield _faster(label, ours, "`generate`, float32", theirs, profile, target)

    def latency(self) -> Iterator[Line]:
        found = self.measure("workloads.latency", EASY_QUESTIONS)
        for name, target in {"no documents": 1.05, "documents": 1.2, "no logprobs": None}.items():
            ours = found[name]
            ratio, before, after = ours["seconds"] / ours["bare"], ours["before"] * 1e3, ours["after"] * 1e3
            profile = (
                f"{before:.0f} ms before the call, {after:.0f} ms after; one call for {ours['one_call']}"
            )
            line = Line(
                f"{name}: {_cost(ours)}", f"the SDK: {ours['bare']:.3f} s", f"{ratio:.2f}× its time", profile
            )
            yield line._replace(target=f"{target}×", reached=ratio <= target) if target else line

    def starting(self) -> Iterator[Line]:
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
        for name, own in ours:
            has_torch = "torch" in modules[name]
            profile = f"{len(modules[name])} modules, {'with' if has_torch else 'without'} torch"
            times = f"{name}: {own:.2g} s", f"{peer}: {theirs:.2g} s", f"{own / theirs:.2f}× its time"
            yield Line(*times, profile, "1×, no torch", own <= theirs and not has_torch)

    def together(self) -> Iterator[Line]:
        alone, shared = self._one_at_a_time, self.measure("workloads.at_once", QUESTIONS)
        line = _faster("at once", shared, "one at a time", alone, _passes(shared), 1)
        is_bounded = shared["peak_gb"] < 1.5 * alone["peak_gb"]
        yield line._replace(target="1×, in under 1.5× the memory", reached=line.reached and is_bounded)


def _markdown(table: Table, parts: list[str]) -> Iterator[str]:
    if ROWS.keys() & parts:
        yield "| work | M-Stack | beside | ratio | target | profile |\n" + _RULE
    for name in filter(parts.__contains__, ROWS):
        for i, line in enumerate(getattr(table, name)()):
            verdict = line.target and f"{line.target}: **{'reached' if line.reached else 'missed'}**"
            cells = ["" if i else ROWS[name], line.ours, line.beside, line.ratio, verdict, line.profile]
            yield f"| {' | '.join(cells)} |"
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
