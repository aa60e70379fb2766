"""What each signal adds: the prior is fitted again without it, or with it, and scored on recorded rows."""

import re
import zlib
from pathlib import Path

import numpy as np

from benchmarks import recording
from benchmarks.detection import Lines
from benchmarks.measures import gain, interval
from mstack.learn.measures import auroc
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
# Signals that the reporting rows show no gain from, and the heads that they were tried in.
DOUBTED = {
    "plain_entailment": "claim, sources, brief",
    "backing": "claim, samples, short",
    "company": "claim, samples, long",
    "agreement": "answer, sources",
}
FOLDS = 5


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


def _log_loss(wrong: np.ndarray, confidence: np.ndarray) -> float:
    return -np.log(np.abs(wrong - confidence).clip(1e-6)).mean()


def selection(data: Path, home: str) -> Lines:
    """The same question on the fitting rows, by cross-validation over sources. This decides what is on."""
    rows = recording.load(fit_prior.RECORDING)
    groups = [re.split("[/#]", row["id"])[0] for row in rows]
    folds = [zlib.crc32(group.encode()) % FOLDS for group in groups]

    def held_out(without: list[str]) -> list[dict]:
        parts = ([row for row, own in zip(rows, folds, strict=True) if own != fold] for fold in range(FOLDS))
        return [
            fit_prior.fit_all(part, without, also=[] if "agreement" in without else ["agreement"])
            for part in parts
        ]

    full = held_out([])
    for name, head in DOUBTED.items():
        less, table, of = held_out([name]), [], []
        for row, group, fold in zip(rows, groups, folds, strict=True):
            for state in (s for s in row["states"] if _has(s, name, head)):
                by_claim = row["task"] == "wikibio"
                ours, theirs = (_scores([state], heads[fold], by_claim) for heads in (less, full))
                table += np.c_[ours, theirs[:, 1]].tolist()
                of += [group] * len(ours)
        yield f"without {name}: AUROC", interval(table, gain(auroc), of)
        yield f"without {name}: log loss", interval(table, gain(_log_loss), of)


def _has(state: dict, name: str, head: str) -> bool:
    if head in fit_prior.ANSWER_HEADS:
        return fit_prior.answer_head(state) == head and name in state["signals"]
    return any(head in fit_prior.heads_of(claim) for claim in state["claims"])
