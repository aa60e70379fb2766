"""Record signals with real models, and fit the shipped prior to them.

    python -m scripts.fit_prior --record DATA   # about an hour on 2 cores; it resumes after a stop
    python -m scripts.fit_prior                 # fit to the committed recording, in a second

Record again, after deleting the recording, whenever a prompt or a signal changes.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import mstack
from benchmarks import questions
from mstack.control.policy import ThresholdPolicy, allowed
from mstack.episode import Action, Episode, Move

ROOT = Path(__file__).parent.parent
RECORDING = ROOT / "benchmarks" / "recordings" / "prior.jsonl"
PRIOR = ROOT / "mstack" / "control" / "prior.json"

SIGNALS = {
    "sourced": ["support", "relevance", "agreement", "token_probability", "judge"],
    "unsourced": ["agreement", "token_probability", "judge"],
}
PENALTY = 0.1


@dataclass(frozen=True)
class EveryState(ThresholdPolicy):
    """Visits each K and then the judge, so that the fit sees every mix of signals."""

    def __call__(self, episode: Episode) -> Move:
        k = len(episode.samples)
        if episode.draft is None or (
            (episode.draft.signals or not episode.sourced) and episode.draft.kind == "claims"
        ):
            if Action.SAMPLE in allowed(episode):
                return Move(Action.SAMPLE, "", next(more for more in episode.route.samples if more > k))
            if Action.VERIFY in allowed(episode):
                return Move(Action.VERIFY, "")
        return Move(Action.ABSTAIN, "")


def plan(data: Path, scratch: Path) -> Iterator[tuple[str, str | None, list[questions.Question]]]:
    """Each task with its model. Chat models add answers in whole sentences to Flan-T5's short ones."""
    invented = questions.documents("fit", scratch)
    yield "documents", "google/flan-t5-base", invented
    yield "squad2", "google/flan-t5-base", questions.squad("fit", data, 240)
    yield "triviaqa", None, questions.triviaqa("fit", data, 180)
    yield "triviaqa", "google/flan-t5-base", questions.triviaqa("fit", data, 60)
    yield "documents", "HuggingFaceTB/SmolLM2-1.7B-Instruct", invented[::2]
    yield "triviaqa", "HuggingFaceTB/SmolLM2-1.7B-Instruct", questions.triviaqa("fit", data, 70)


def record(data: Path) -> None:
    done = {(row["task"], row["model"], row["id"]) for row in load()}
    with tempfile.TemporaryDirectory() as scratch:
        stack = mstack.Stack({"defaults": {"seed": 0, "answer_tokens": 48}}, home=scratch)
        stack._policy = EveryState()
        for task, model, part in plan(data, Path(scratch)):
            for q in (q for q in part if (task, model, q.id) not in done):
                if model:
                    events = stack.answer(q.query, context=q.context, model=f"local/{model}").trace[:-1]
                else:  # LLaMA-13B's public samples: the first, against the next two and the next four
                    first = q.samples[0] if q.samples[0].strip() else "unknown"
                    events = [
                        stack.check(first, query=q.query, samples=q.samples[1:k]).trace[0] for k in (3, 5)
                    ]
                states = [
                    {
                        "right": questions.is_right(e.draft, q.references),
                        **{k: round(v, 4) for k, v in e.signals.items()},
                    }
                    for e in events
                    if e.signals
                ]
                row = {"task": task, "model": model, "id": q.id, "states": states}
                with RECORDING.open("a") as file:
                    print(json.dumps(row), file=file)
            print(f"recorded {task} with {model or 'public samples'}", flush=True)


def load() -> list[dict]:
    return [json.loads(line) for line in RECORDING.read_text().splitlines()] if RECORDING.exists() else []


def fit(rows: list[dict], names: list[str]) -> dict:
    """Ridge logistic regression, with each question counting once and no weight below zero.

    Each state is also used without logprobs and without the reader, as many requests lack them.
    """
    values, right, share = [], [], []
    for row in rows:
        for state in row["states"]:
            for lacking in ((), ("token_probability",), ("relevance",)):
                values.append([np.nan if name in lacking else state.get(name, np.nan) for name in names])
                right.append(state["right"])
                share.append(1 / 3 / len(row["states"]))
    x, y, w = np.array(values), np.array(right, dtype=float), np.array(share)
    present = ~np.isnan(x)
    x, y, w, present = (a[present.any(axis=1)] for a in (np.nan_to_num(x), y, w, present))

    def loss(theta: np.ndarray) -> float:
        weights, centres = theta[1:].reshape(2, -1)
        z = theta[0] + (present * weights * (x - centres)).sum(axis=1)
        return w @ (np.logaddexp(0, z) - y * z) + PENALTY * weights @ weights

    start = np.array([0.0] + [1.0] * len(names) + [0.5] * len(names))
    theta = minimize(loss, start, bounds=[(None, None)] + [(0, None)] * len(names) + [(0, 1)] * len(names)).x
    weights, centres = theta[1:].reshape(2, -1).round(2).tolist()
    return {
        "bias": round(theta[0], 2),
        "signals": {n: [w, c] for n, w, c in zip(names, weights, centres, strict=True)},
    }


def fit_all() -> dict:
    rows = load()
    parts = {
        head: [row for row in rows if (row["task"] == "triviaqa") == (head == "unsourced")]
        for head in SIGNALS
    }
    return {"version": 1, **{head: fit(parts[head], names) for head, names in SIGNALS.items()}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--record", type=Path, metavar="DATA", help="the folder that holds squad2/ and triviaqa/"
    )
    if folder := parser.parse_args().record:
        record(folder)
    PRIOR.write_text(json.dumps(fit_all()) + "\n")
    print(PRIOR.read_text())
