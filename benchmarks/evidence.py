"""How well the checks tell right answers from wrong ones, on public data, through the public calls.

python -m benchmarks.evidence --data DATA [ragtruth triviaqa gsm8k processbench]

Even rows of each file are for development and fitting. This reports on the odd rows.
"""

import argparse
import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

import mstack
from benchmarks import questions
from tests.server import Server, prompt_of

SYSTEMS = ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"]


def interval(rows: list, measure: Callable[..., float]) -> str:
    """A measure of the rows' columns, with a 95% bootstrap interval."""
    table, rng = np.array(rows, dtype=float), np.random.default_rng(0)
    draws = [measure(*table[rng.integers(len(table), size=len(table))].T) for _ in range(1000)]
    low, high = np.percentile(draws, [2.5, 97.5])
    return f"{measure(*table.T):.3f} ({low:.2f} to {high:.2f}), n = {len(table)}"


def auroc(wrong: np.ndarray, confidence: np.ndarray) -> float:
    right, bad = confidence[wrong == 0], confidence[wrong == 1]
    return mannwhitneyu(right, bad).statistic / len(right) / len(bad)


def f1(wrong: np.ndarray, flagged: np.ndarray) -> float:
    return 2 * (wrong * flagged).sum() / (wrong.sum() + flagged.sum())


def lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def ragtruth(data: Path, home: str) -> Iterator[tuple[str, str]]:
    """One response of each source, drawn at random, so that rows are independent."""
    stack, rng, flags, claims = mstack.Stack(home=home), random.Random(0), [], []
    for task in ("qa", "summary", "data2txt"):
        scores = []
        for row in lines(data / "ragtruth" / f"{task}.jsonl")[1::2]:
            source, picked = row["source"], rng.choice(row["responses"])
            context = (
                source["passages"] if task == "qa" else source if task == "summary" else json.dumps(source)
            )
            result = stack.check(
                picked["response"], query=source["question"] if task == "qa" else None, context=context
            )
            scores.append((bool(picked["labels"]), result.confidence or 0))
            flags.append((bool(picked["labels"]), result.action == "abstain"))
            claims += [] if picked["labels"] else [claim.verdict == "supported" for claim in result.claims]
        yield f"AUROC, {task}", interval(scores, auroc)
    yield "F1 of abstaining", interval(flags, f1)
    yield "F1 of abstaining on everything", interval([(wrong, True) for wrong, _ in flags], f1)
    yield "bad responses withheld", interval([[flagged] for wrong, flagged in flags if wrong], np.mean)
    yield (
        "clean responses emitted",
        interval([[not flagged] for wrong, flagged in flags if not wrong], np.mean),
    )
    yield "claims of clean responses supported", f"{np.mean(claims):.3f}, n = {len(claims)}"


def triviaqa(data: Path, home: str) -> Iterator[tuple[str, str]]:
    stack, rows = mstack.Stack(home=home), []
    for q in (q for q in questions.triviaqa("report", data, 180) if q.samples[0].strip()):
        result = stack.check(q.samples[0], query=q.query, samples=q.samples[1:5])
        rows.append((not questions.is_right(q.samples[0], q.references), result.confidence or 0))
    yield "AUROC, first sample against the next four", interval(rows, auroc)


def gsm8k(data: Path, home: str) -> Iterator[tuple[str, str]]:
    """Four systems' recorded solutions, replayed as four paths. The even rows fill the log first."""
    rows = {row["question"]: row for row in lines(data / "gsm8k" / "model_solutions.jsonl")}
    server = Server()
    server.reply = lambda request: rows[prompt_of(request)][request["model"]]["solution"]
    route = {"paths": [f"openai/{name}" for name in SYSTEMS], "base_url": server.url, "samples": [4]}
    stack = mstack.Stack({"defaults": route | {"min_confidence": 0, "sure_confidence": 0}}, home=home)
    fused, voted, best = [], [], []
    for row in [*list(rows.values())[::2], *(reported := list(rows.values())[1::2])]:
        chosen = stack.answer(row["question"]).model.removeprefix("openai/")
        if row in reported:
            finals = [row[name]["solution"].rpartition("A:")[2].strip() for name in SYSTEMS]
            most = max(map(finals.count, finals))
            fused.append([row[chosen]["is_correct"]])
            voted.append(
                [
                    np.mean(
                        [
                            row[n]["is_correct"]
                            for n, f in zip(SYSTEMS, finals, strict=True)
                            if finals.count(f) == most
                        ]
                    )
                ]
            )
            best.append([row[SYSTEMS[-1]]["is_correct"]])
    server.close()
    yield "accuracy of the fused answer", interval(fused, np.mean)
    yield "accuracy of a vote, ties at random", interval(voted, np.mean)
    yield "accuracy of the best system", interval(best, np.mean)


def processbench(data: Path, home: str) -> Iterator[tuple[str, str]]:
    """The set's own F1: the harmonic mean of the accuracy on sound solutions and on flawed ones."""

    def harmonic(label: np.ndarray, guess: np.ndarray) -> float:
        sound, flawed = ((label == guess)[part].mean() for part in (label < 0, label >= 0))
        return 2 * sound * flawed / (sound + flawed)

    stack, rng = mstack.Stack({"defaults": {"verifiers": ["arithmetic"]}}, home=home), random.Random(0)
    rows = [
        row
        for name in ("gsm8k", "math")
        for row in json.loads((data / "processbench" / f"{name}.json").read_text("utf-8"))[1::2]
    ]
    found = []
    for row in rows:
        failing = (
            i
            for i, text in enumerate(row["steps"])
            if text.strip() and stack.check(text).signals.get("verified") == 0
        )
        found.append((row["label"], next(failing, -1)))
    yield "F1 for the first wrong step, arithmetic", interval(found, harmonic)
    yield (
        "F1 for a random step or none",
        interval([(row["label"], rng.randrange(-1, len(row["steps"]))) for row in rows], harmonic),
    )
    yield (
        "false alarms on sound solutions",
        interval([[guess >= 0] for label, guess in found if label < 0], np.mean),
    )


TASKS = {task.__name__: task for task in (ragtruth, triviaqa, gsm8k, processbench)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(TASKS)}; default: all")
    parser.add_argument("--data", type=Path, required=True, help="a folder with one folder for each data set")
    args = parser.parse_args()
    for name in args.tasks or TASKS:
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            for measure, value in TASKS[name](args.data, scratch):
                print(f"{name}: {measure}: {value}", flush=True)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(f"{name}: {time.monotonic() - started:.0f} s in all, peak memory so far {peak / 1e9:.1f} GB")
