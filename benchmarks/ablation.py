"""What each signal adds: the prior is fitted again without it, or with it, and scored on recorded rows."""

from pathlib import Path

import numpy as np

from benchmarks import recording
from benchmarks.detection import Lines
from benchmarks.measures import auroc, gain, interval
from scripts import fit_prior

UNWEIGHTED = [
    "answerable",
    "citation_coverage",
    "consistent_share",
    "entropy_slope",
    "sampling_variance",
    "semantic_entropy",
    "token_entropy",
    "vote",
]


def _scores(states: list[dict], heads: dict, by_claim: bool) -> np.ndarray:
    """Rows of (wrong, confidence). It is the heads' output, before the cap for a failing claim."""
    rows = []
    for state in states:
        signals, claims = fit_prior.rescored(state, heads)
        if by_claim:
            rows += [(not claim["right"], p) for claim, p in zip(state["claims"], claims, strict=True)]
            continue
        fused = heads[fit_prior.answer_head(state)].predict(signals)
        rows.append((not state["right"], 0.5 if fused is None else fused))
    return np.array(rows, dtype=float)


def ablation(data: Path, home: str) -> Lines:
    """The change in AUROC on each task that has the signal. WikiBio goes by claim, as few passages hold."""
    rows = recording.load(fit_prior.RECORDING)
    reports = {
        path.stem: recording.load(path) for path in sorted((recording.RECORDINGS / "report").glob("*.jsonl"))
    }
    reports.pop("squad2-no-reader", None)
    shipped = fit_prior.fit_all(rows)
    weighted = dict.fromkeys(name for head in shipped.values() for name in head.signals)
    for name in (*weighted, *UNWEIGHTED):
        change = "without" if name in weighted else "also"
        heads = fit_prior.fit_all(rows, **{change: [name]})
        for task, states in reports.items():
            having = sum(name in s["signals"] or any(name in claim for claim in s["claims"]) for s in states)
            ours, theirs = (_scores(states, h, task == "wikibio") for h in (heads, shipped))
            if having > len(states) / 5 and (ours != theirs).any():
                yield f"{change} {name}, {task}", interval(np.c_[ours, theirs[:, 1]], gain(auroc))
