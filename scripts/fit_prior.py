"""Record signals with real models, and fit the shipped prior to them.

    python -m scripts.fit_prior --record DATA   # about half an hour on 2 cores; it resumes after a stop
    python -m scripts.fit_prior                 # fit to the committed recording, in a second

Record again, after deleting the recording, whenever a prompt or a signal changes.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import mstack
from benchmarks import questions
from benchmarks.questions import Question
from mstack.control.policy import ThresholdPolicy, allowed
from mstack.episode import Action, Episode, Move
from mstack.text.statements import statements

ROOT = Path(__file__).parent.parent
RECORDING = ROOT / "benchmarks" / "recordings" / "prior.jsonl"
PRIOR = ROOT / "mstack" / "control" / "prior.json"

SIGNALS = {
    "sourced": ["support", "relevance", "agreement", "token_probability", "judge"],
    "unsourced": ["agreement", "token_probability", "judge"],
}
# The value at which a signal says no more than its absence. These are set, not fitted: in the recording
# only weak models have logprobs, so a fit would learn that having logprobs at all is a bad sign.
CENTRES = {"support": 0.5, "relevance": 0.8, "agreement": 0.5, "token_probability": 0.8, "judge": 0.8}
# Small models judge themselves badly, and a free fit gives the judge no weight. A stronger model's "no"
# has to count, so the least weight is that of a judge who is right 4 times in 5: 2 ln 4.
LEAST_WEIGHTS = {"judge": 2.77, "agreement": 1.0}
PENALTY = 0.1


@dataclass(frozen=True)
class EveryState(ThresholdPolicy):
    """Visits each K and then the judge, so that the fit sees every mix of signals."""

    def __call__(self, episode: Episode) -> Move:
        draft, moves = episode.draft, allowed(episode)
        if draft is None or (draft.kind == "claims" and draft.sample.ending == "complete"):
            if Action.SAMPLE in moves:
                return Move(
                    Action.SAMPLE, "", next(k for k in episode.route.samples if k > len(episode.samples))
                )
            if Action.VERIFY in moves:
                return Move(Action.VERIFY, "")
        return Move(Action.ABSTAIN, "")


def plan(data: Path, scratch: Path) -> Iterator[tuple[str, str | None, list[Question]]]:
    """Each task with its model. The chat model adds answers in whole sentences to Flan-T5's short ones."""
    invented = questions.documents("fit", scratch)
    yield "documents", "google/flan-t5-base", invented
    yield "documents", "HuggingFaceTB/SmolLM2-1.7B-Instruct", invented[::2]
    yield "squad2", "google/flan-t5-base", questions.squad("fit", data, 240)
    yield "copied sentences", None, [q for q in invented if q.context.suffix in (".txt", ".md")]
    yield "triviaqa", None, questions.triviaqa("fit", data, 180)
    yield "triviaqa", "google/flan-t5-base", questions.triviaqa("fit", data, 60)


def visit(stack: mstack.Stack, model: str | None, q: Question) -> list[mstack.Event]:
    if model:
        return stack.answer(q.query, context=q.context, model=f"local/{model}").trace[:-1]
    if q.samples:  # LLaMA-13B's public samples: the first, against the next two and the next four
        first = q.samples[0] if q.samples[0].strip() else "unknown"
        return [stack.check(first, query=q.query, samples=q.samples[1:k]).trace[0] for k in (3, 5)]
    # A sentence of the document is always supported, so only relevance can tell right from wrong.
    sentences = [s.text for s in statements(q.context.read_text("utf-8")) if s.form != "heading"]
    right = [text for text in sentences if questions.is_right(text, q.references)]
    answer = right[0] if right else random.Random(q.id).choice(sentences)
    return (
        stack.check(answer, query=q.query, context=q.context).trace[:1] if right or not q.references else []
    )


def record(data: Path) -> None:
    done = {(row["task"], row["model"], row["id"]) for row in load()}
    with tempfile.TemporaryDirectory() as scratch:
        stack = mstack.Stack({"defaults": {"seed": 0, "answer_tokens": 48}}, home=scratch)
        stack._engine.policy = EveryState()
        for task, model, part in plan(data, Path(scratch)):
            for q in (q for q in part if (task, model, q.id) not in done):
                states = [
                    {
                        "right": questions.is_right(e.draft, q.references),
                        **{k: round(v, 4) for k, v in e.signals.items()},
                    }
                    for e in visit(stack, model, q)
                    if e.signals
                ]
                with RECORDING.open("a") as file:
                    print(json.dumps({"task": task, "model": model, "id": q.id, "states": states}), file=file)
            print(f"recorded {task}, {model or 'no generator'}", flush=True)


def load() -> list[dict]:
    return [json.loads(line) for line in RECORDING.read_text().splitlines()] if RECORDING.exists() else []


def fit(rows: list[dict], names: list[str]) -> dict:
    """Ridge logistic regression, with each question counting once."""
    states = [(state, 1 / len(row["states"])) for row in rows for state in row["states"]]
    x = np.array([[state.get(name, CENTRES[name]) - CENTRES[name] for name in names] for state, _ in states])
    y, share = np.array([(state["right"], share) for state, share in states], dtype=float).T

    def loss(theta: np.ndarray) -> float:
        z = theta[0] + x @ theta[1:]
        return share @ (np.logaddexp(0, z) - y * z) + PENALTY * theta[1:] @ theta[1:]

    bounds = [(None, None), *((LEAST_WEIGHTS.get(name, 0), None) for name in names)]
    bias, *weights = minimize(loss, np.ones(len(bounds)), bounds=bounds).x.round(2).tolist()
    return {
        "bias": bias,
        "signals": {name: [w, CENTRES[name]] for name, w in zip(names, weights, strict=True)},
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
