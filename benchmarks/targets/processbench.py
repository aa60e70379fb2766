"""The first wrong step of a maths solution, on ProcessBench (Zheng et al.)."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import mstack
from benchmarks.targets.frame import Run
from benchmarks.targets.table import Row, decimal, difference, estimate, percent, points, rate, tokens
from mstack.hashing import hashed

_OF_EACH_KIND = {"develop": 15, "report": 60}  # sound solutions, and as many flawed ones
_GAP = "\n\n"


def solutions(data: Path, develops: bool) -> list[dict]:
    """Solutions to GSM8K's and MATH's problems. No problem has solutions in both parts."""
    files = (data / "processbench" / f"{name}.json" for name in ("gsm8k", "math"))
    rows = sorted((row for file in files for row in json.loads(file.read_bytes())), key=_order)
    rows = [row for row in rows if (hashed(row["problem"]) < "8") == develops]
    size = _OF_EACH_KIND["develop" if develops else "report"]
    kinds = ([row for row in rows if (row["label"] < 0) == is_sound][:size] for is_sound in (True, False))
    # The steps are joined as they were written, so M-Stack has to find them again.
    return [row | {"text": _GAP.join(row["steps"])} for row in sorted(itertools.chain(*kinds), key=_order)]


def _order(row: dict) -> str:
    return hashed(row["id"])


def without_reasons(text: str) -> str:
    """A verdict on steps without its reasons, which may repeat the solution. They change no decision."""
    try:
        verdict = json.loads(text)
    except ValueError:
        return text
    listed, reason = ("steps", "rationale") if "steps" in verdict else ("claims", "why")
    return json.dumps(verdict | {listed: [entry | {reason: ""} for entry in verdict[listed]]})


def first_wrong(row: dict, result: mstack.Result) -> int:
    """The set's step that holds most of the first part that M-Stack failed, or -1."""
    failed = [(step.start, step.end) for step in result.steps if step.failing and step.start is not None]
    if not failed:
        return -1
    start, end = min(failed)
    edges = [0, *itertools.accumulate(len(step) + len(_GAP) for step in row["steps"])]
    return int(np.argmax([min(end, b) - max(start, a) for a, b in itertools.pairwise(edges)]))


def f1(label: np.ndarray, guess: np.ndarray) -> float:
    """ProcessBench's own F1: the harmonic mean of the accuracy on sound solutions and on flawed ones."""
    sound, flawed = ((label == guess)[part].mean() for part in (label < 0, label >= 0))
    return 2 * sound * flawed / (sound + flawed) if sound + flawed else 0.0


def measure(run: Run) -> Iterator[Row]:
    rows, run.judge.scrub = solutions(run.data, run.develops), without_reasons
    judged, alone = run.stack(judge=run.endpoint), run.stack(verifiers=["arithmetic"])
    gates, ours, without = run.each(
        rows,
        lambda row: run.gate(row["problem"], row["text"]),
        lambda row: judged.check(row["text"], query=row["problem"]),
        lambda row: alone.check(row["text"], query=row["problem"]),
    )
    labels, groups = np.array([row["label"] for row in rows]), [row["problem"] for row in rows]
    guesses = [np.array(list(map(first_wrong, rows, results))) for results in (without, ours)]
    scores = [estimate(f1, labels, guess, groups=groups) for guess in guesses]
    yield Row(
        "F1 of the first wrong step",
        *map(decimal, scores),
        "names no step",
        "",
        "0.75",
        scores[1].value >= 0.75,
    )
    flawed = labels >= 0
    yield Row(
        "flawed solutions: the right step named", *(percent(rate((g == labels)[flawed])) for g in guesses)
    )
    # With no judge nothing can vouch for a solution, so only the verifier's objections are counted.
    stopped = [guesses[0] >= 0, [r.action != "emit" for r in ours], [not gate.passes for gate in gates]]
    for name, part in (("flawed solutions caught", flawed), ("sound solutions flagged", ~flawed)):
        flags = [np.array(one)[part] for one in stopped]
        yield Row(name, *(percent(rate(one)) for one in flags), points(difference(*flags[1:])))
    yield tokens([result.usage.total_tokens for result in ours], [gate.tokens for gate in gates])
