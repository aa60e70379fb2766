"""Worked answers: choosing among several systems' solutions, and finding the first wrong step."""

from pathlib import Path

import numpy as np

import mstack
from benchmarks import responses
from benchmarks.detection import Lines
from benchmarks.measures import interval
from benchmarks.targets.processbench import f1
from tests.server import Server, prompt_of

SYSTEMS = ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"]


def gsm8k(data: Path, home: str) -> Lines:
    """Four systems' recorded solutions, replayed as four paths. The even rows fill the log first."""
    warming, reported = (
        responses.rows(data / "gsm8k" / "model_solutions.jsonl", s) for s in ("fit", "report")
    )
    solutions = {row["question"]: row for row in warming + reported}
    server = Server()
    server.reply = lambda request: solutions[prompt_of(request)][request["model"]]["solution"]
    route = {"paths": [f"openai/{name}" for name in SYSTEMS], "base_url": server.url, "samples": [4]}
    route["judge_when"] = "never"  # no judge was recorded
    stack = mstack.Stack({"defaults": route}, home=home)
    results = [stack.answer(row["question"]) for row in warming + reported][len(warming) :]
    server.close()
    fused = [
        row[r.model.removeprefix("openai/")]["is_correct"] for row, r in zip(reported, results, strict=True)
    ]
    yield "accuracy of the fused answer", interval(np.c_[fused], np.mean)
    yield "accuracy of a vote, ties at random", interval([[_voted(row)] for row in reported], np.mean)
    yield (
        "accuracy of the best system",
        interval([[row[SYSTEMS[-1]]["is_correct"]] for row in reported], np.mean),
    )
    yield "seconds an item", f"median {np.median([result.usage.seconds for result in results]):.2f}"


def _voted(row: dict) -> float:
    finals = {name: row[name]["solution"].rpartition("A:")[2].strip() for name in SYSTEMS}
    counts = {name: list(finals.values()).count(final) for name, final in finals.items()}
    return np.mean([row[name]["is_correct"] for name in SYSTEMS if counts[name] == max(counts.values())])


def _by_chance(labels: np.ndarray, sizes: np.ndarray, rate: float) -> float:
    """The F1 to expect from flagging this share of solutions blindly, each at any of its steps."""
    sound, flawed = 1 - rate, rate * np.mean(1 / sizes[labels >= 0])
    return 2 * sound * flawed / (sound + flawed)


def _step_at(solution: responses.Response, offsets: list[int]) -> int:
    """The step that holds the first of these offsets, or -1."""
    return next(i for i, (_, end) in enumerate(solution.parts) if min(offsets) < end) if offsets else -1


def processbench(data: Path, home: str) -> Lines:
    """The arithmetic verifier alone, beside blind guesses. benchmarks/targets has the judge."""
    stack = mstack.Stack({"defaults": {"verifiers": ["arithmetic"]}}, home=home)
    solutions = responses.processbench("report", data)
    results = [stack.check(s.text, query=s.query) for s in solutions]
    rows = [
        (
            _step_at(s, [a for a, _ in s.bad]),
            _step_at(s, [t.start for t in r.steps if t.failing and t.start is not None]),
        )
        for s, r in zip(solutions, results, strict=True)
    ]
    yield "F1", interval(rows, f1)
    labels, guesses = np.array(rows).T
    rate, sizes = np.mean(guesses >= 0), np.array([len(s.parts) for s in solutions])
    yield "F1 of random steps at the same flag rate", f"{_by_chance(labels, sizes, rate):.3f}"
    best = max(_by_chance(labels, sizes, rate) for rate in np.linspace(0, 1, 101))
    yield "F1 of random steps at the best flag rate", f"{best:.3f}"
    flagged = guesses[guesses >= 0] == labels[guesses >= 0]
    yield "solutions flagged; at the first wrong step", f"{len(flagged)}; {flagged.sum()}"
    seconds = np.median([result.usage.seconds for result in results])
    yield "false alarms; median seconds", f"{np.mean(guesses[labels < 0] >= 0):.3f}; {seconds:.2f}"
