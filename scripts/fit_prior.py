"""Fit the heads that turn signals into probabilities, to the recording of scripts/record_prior.py.

python -m scripts.fit_prior   # a few seconds
"""

import json
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks import recording
from mstack.learn.fit import logistic
from mstack.prior import Head, all_hold, scaled

RECORDING = recording.RECORDINGS / "prior.jsonl"
SHIPPED = Path(__file__).parent.parent / "mstack" / "prior" / "heads.json"

# A claim has one head for what the sources say, and one for what the other samples say.
CLAIM_HEADS = {
    "claim, sources, brief": ["entailment", "plain_entailment"],
    "claim, sources, long": ["doubt"],
    "claim, samples, short": ["backing", "overlap"],
    "claim, samples, long": ["leaning", "overlap", "company"],
}
ANSWER_HEADS = {
    "answer, sources": ["support", "relevance", "token_probability", "judge"],
    "answer, no sources": ["agreement", "token_probability", "judge"],
}
# The value at which a signal says no more than its absence. These are set, not fitted: in the recording
# only weak models have logprobs, so a fit would learn that having logprobs at all is a bad sign.
CENTRES = {"support": 0.5, "relevance": 0.8, "agreement": 0.5, "token_probability": 0.8, "judge": 0.8}
# Small models judge themselves badly, and a free fit gives the judge no weight. A stronger model's "no"
# has to count, so the least weight is that of a judge who is right 4 times in 5: 2 ln 4.
# Word overlap alone ranks short answers best, but would not see that "USA" and "America" agree.
LEAST_WEIGHTS = {"judge": 2.77, "backing": 1.5}
PENALTY = 0.1
# A whole sentence can be a wrong answer and yet be backed, so these labels say nothing of the claim.
UNTOLD = ("copied sentences", "documents HuggingFaceTB")


def heads_of(claim: dict) -> tuple[str | None, str | None]:
    """The names of the heads that score a recorded claim by the sources, and by the samples."""
    sources = "long" if "doubt" in claim else "brief" if "entailment" in claim else None
    samples = "long" if "company" in claim else "short" if "backing" in claim else None
    return sources and f"claim, sources, {sources}", samples and f"claim, samples, {samples}"


def answer_head(state: dict) -> str:
    return "answer, sources" if "support" in state["signals"] else "answer, no sources"


def rescored(state: dict, heads: dict[str, Head]) -> tuple[dict[str, float], list[float]]:
    """A state's signals under other claim heads, and its claims' probabilities."""
    signals, by_sources, by_samples = dict(state["signals"]), [], []
    for claim in state["claims"]:
        sources, samples = heads_of(claim)
        by_sources.append(_predict(heads[sources], claim) if sources else 1.0)  # a word-for-word copy
        by_samples += [_predict(heads[samples], claim)] if samples else []
    if by_samples:
        signals["agreement"] = fmean(by_samples)
    if "support" in signals:
        signals["support"] = all_hold(by_sources)
    return signals, by_sources if "support" in signals else by_samples


def _predict(head: Head, signals: dict) -> float:
    return 0.5 if (p := head.predict(signals)) is None else p


class Example(NamedTuple):
    signals: dict
    right: bool
    share: float  # of the loss, so that each question counts once
    source: str = ""  # of an answer, its task and model


def fit(examples: list[Example], names: list[str]) -> Head:
    """Ridge logistic regression.

    Each source has its own bias while the weights are fitted, so that a weight says what a signal tells
    within a task, and not which task is hard. Then one bias is fitted for all.
    """
    seen = {name: [e.signals[name] for e in examples if name in e.signals] for name in names}
    centres = {name: CENTRES.get(name) or round(fmean(seen[name]), 2) for name in names if seen[name]}
    x = np.array(
        [[scaled(n, e.signals.get(n, c)) - scaled(n, c) for n, c in centres.items()] for e in examples]
    )
    y, share = np.array([(e.right, e.share) for e in examples], dtype=float).T
    _, source = np.unique([e.source for e in examples], return_inverse=True)
    own = np.eye(source.max() + 1)[source]
    bounds = [(LEAST_WEIGHTS.get(name, 0 if name in CENTRES else None), None) for name in centres]
    _, weights = logistic.fit(np.c_[x, own], y, PENALTY, share, bounds + [(None, None)] * own.shape[1])
    weights = weights[: len(centres)].round(2).tolist()
    bias, _ = logistic.fit(x, y, PENALTY, share, [(w, w) for w in weights])
    return Head(round(bias, 2), dict(zip(centres, zip(weights, centres.values(), strict=True), strict=True)))


def fit_all(rows: list[dict], without: Collection[str] = (), also: Collection[str] = ()) -> dict[str, Head]:
    """Claim heads first, as the answer heads read their output."""
    states = [
        (s, 1 / len(row["states"]), f"{row['task']} {row['model']}") for row in rows for s in row["states"]
    ]
    heads = {}
    for head, names in CLAIM_HEADS.items():
        claims = [
            Example(claim, claim["right"], share)
            for state, share, source in states
            if not source.startswith(UNTOLD)
            for claim in state["claims"]
            if claim["right"] is not None and heads_of(claim)["support" not in state["signals"]] == head
        ]
        heads[head] = fit(claims, [name for name in names if name not in without])
    for head, names in ANSWER_HEADS.items():
        answers = [
            Example(rescored(s, heads)[0], s["right"], *about)
            for s, *about in states
            if answer_head(s) == head
        ]
        heads[head] = fit(answers, [name for name in dict.fromkeys((*names, *also)) if name not in without])
    return heads


if __name__ == "__main__":
    fitted = [
        f"  {json.dumps(name)}: {json.dumps(asdict(head))}"
        for name, head in fit_all(recording.load(RECORDING)).items()
    ]
    SHIPPED.write_text('{"version": 1, "heads": {\n' + ",\n".join(fitted) + "\n}}\n")
    print(SHIPPED.read_text())
