"""What the speed-ups cost in AUROC, on the reporting rows.

    python -m benchmarks.precision --data DATA checks int8

`checks` sets the default checkers against the scores in recordings/report, which were made in float32 with
no pair skipped. `int8` answers SQuAD's questions with the default model, as it is and in int8.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import mstack
from benchmarks import ablation, questions, recording, responses
from benchmarks.detection import Lines
from benchmarks.measures import gain, interval
from mstack.bench import labels
from mstack.config.sections import DEFAULT_MODEL
from mstack.learn.measures import auroc
from mstack.prior import HEADS

PASSAGES, QUESTIONS = 30, 120


def _paired(task: str, results: list[mstack.Result], truths: list, by_claim: bool) -> list[np.ndarray]:
    """For each answer, rows of (wrong, score now, score as recorded)."""
    now = [recording.state(r.signals, r.claims, y) for r, y in zip(results, truths, strict=True) if r.checked]
    found = []
    for states in zip(now, recording.load(recording.RECORDINGS / "report" / f"{task}.jsonl"), strict=False):
        ours, exact = (ablation._scores([state], HEADS, by_claim) for state in states)
        if ours.shape == exact.shape and ours.size and (ours[:, 0] == exact[:, 0]).all():
            found.append(np.c_[ours, exact[:, 1]])
    if len(found) < 0.9 * len(now):
        raise SystemExit(f"The claims of {task} are not those recorded. Record them again in float32.")
    return found


def _change(name: str, answers: list[np.ndarray]) -> tuple[str, str]:
    rows, groups = np.concatenate(answers), [i for i, one in enumerate(answers) for _ in one]
    change = interval(rows, gain(auroc), groups)
    moved = f"a score moves by {np.abs(rows[:, 1] - rows[:, 2]).mean():.4f} on average"
    return name, f"{auroc(*rows.T[::2]):.4f} to {auroc(*rows.T[:2]):.4f}: {change}; {moved}"


def checks(data: Path, stack: mstack.Stack) -> Lines:
    asked = [q for q in questions.triviaqa("report", data, 180) if q.samples[0].strip()]
    results = [stack.check(q.samples[0], query=q.query, samples=q.samples[1:5]) for q in asked]
    right = [labels.is_right(q.samples[0], q.references) for q in asked]
    yield _change("TriviaQA, answers", _paired("triviaqa", results, right, by_claim=False))
    passages = responses.wikibio("report", data)[:PASSAGES]
    results = [stack.check(r.text, samples=r.samples) for r in passages]
    yield _change("WikiBio, claims", _paired("wikibio", results, passages, by_claim=True))


def int8(data: Path, stack: mstack.Stack) -> Lines:
    """Over the questions that both answer, each with its own label."""
    rows, same = [], 0
    for q in questions.squad("report", data, QUESTIONS):
        pair = [stack.answer(q.query, context=q.context, model=DEFAULT_MODEL + end) for end in (":int8", "")]
        texts = [result.draft or result.text for result in pair]
        same += texts[0] == texts[1]
        if all(result.checked for result in pair):
            wrong = [not labels.is_right(text, q.references) for text in texts]
            rows.append((wrong[0], pair[0].confidence, wrong[1], pair[1].confidence))
    yield "the same answer", f"{same} of {QUESTIONS}"
    yield "change in AUROC", interval(rows, lambda *columns: auroc(*columns[:2]) - auroc(*columns[2:]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="+", choices=["checks", "int8"])
    parser.add_argument("--data", type=Path, required=True)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        one_sample = mstack.Stack({"defaults": {"seed": 0, "samples": [1]}}, home=home)
        for name in args.tasks:
            for measure, value in {"checks": checks, "int8": int8}[name](args.data, one_sample):
                print(f"| {name} | {measure} | {value} |", flush=True)
