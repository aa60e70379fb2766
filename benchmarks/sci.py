"""The SCI controller against a fixed number of passes, then degraded sensors and the interpreter."""

import argparse
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks import sci_interpreter
from benchmarks.measures import interval
from benchmarks.sci_data import Split, dropout, forest, split, tabulator
from mstack import classify
from mstack.learn.measures import auroc

TASKS = ("digits", "breast cancer", "JapaneseVowels", "ACSF1", "ItalyPowerDemand")
UNTUNED = ("mean passes", "coverage", "points saved on the better fixed")
MEAN_PASSES = 6
COVERAGE = 0.95
REPEATS = 20


class Trial(NamedTuple):
    loop: Callable[..., classify.Controller]  # around this repeat's model, with the given settings
    settings: dict[str, float]  # tuned on its validation rows
    inputs: np.ndarray
    labels: np.ndarray
    plain: np.ndarray  # the model's own probabilities for the inputs


def trial(rows: Split, kind: Callable, seed: int) -> Trial:
    x, validation, y, _ = train_test_split(
        rows.train, rows.train_labels, test_size=1 / 3, stratify=rows.train_labels, random_state=seed
    )
    table = tabulator(x)
    model, plain = kind(table(x), y, seed)
    loop = partial(classify.Controller, model, classes=range(y.max() + 1), seed=seed)
    tuned = loop().tune(table(validation), coverage=COVERAGE, mean_passes=MEAN_PASSES)
    settings, inputs = {"target": tuned.target, "caution": tuned.caution}, table(rows.new)
    return Trial(loop, settings, inputs, rows.new_labels, plain(inputs))


def decide(trials: list[Trial], settings: list[dict]) -> dict[str, np.ndarray]:
    """Columns over every trial's inputs, one trial after another."""
    found = [
        (one.draft != label, one.action == "emit", one.passes, one.sp, max(one.probabilities.values()))
        for trial, its in zip(trials, settings, strict=True)
        for one, label in zip(trial.loop(**its).predict(trial.inputs), trial.labels, strict=True)
    ]
    return dict(zip(("wrong", "emitted", "passes", "sp", "top"), np.array(found, float).T, strict=True))


def errors_at(count: float, wrong: np.ndarray, score: np.ndarray) -> float:
    """The errors among the `count` best scores. Those tied at the edge each count in part."""
    score, count = score.round(9), round(count)
    edge = np.sort(score)[-count]
    return wrong[score > edge].sum() + wrong[score == edge].mean() * (count - (score > edge).sum())


class Comparison:
    """A loop beside fixed passes of the same mean cost, which emit as many rows as it does.

    For a cost of 6.3, the fixed system gives 6 passes to a random 70% of inputs and 7 to the rest.
    """

    def __init__(self, trials: list[Trial], settings: list[dict]) -> None:
        self.ours = decide(trials, settings)
        cost = self.ours["passes"].mean()
        shares = {math.floor(cost): 1 - cost % 1, math.floor(cost) + 1: cost % 1}
        self.fixed = [
            (share, decide(trials, [{"min_passes": k, "max_passes": k}] * len(trials)))
            for k, share in shares.items()
        ]
        self.wrong = np.concatenate([one.plain.argmax(axis=1) != one.labels for one in trials])
        self.top = np.concatenate([one.plain.max(axis=1) for one in trials])

    def errors(self, system: str, at: np.ndarray | slice = slice(None)) -> float:
        """The percentage of emitted labels that are wrong."""
        emitted = self.ours["emitted"][at]
        if system == "loop":
            wrong = emitted @ self.ours["wrong"][at]
        elif system == "plain":
            wrong = errors_at(emitted.sum(), self.wrong[at], self.top[at])
        else:
            wrong = sum(w * errors_at(emitted.sum(), k["wrong"][at], k[system][at]) for w, k in self.fixed)
        return 100 * wrong / emitted.sum()

    def saved(self, at: np.ndarray | slice = slice(None)) -> float:
        """Against whichever of SP and top probability ranks the fixed passes better."""
        return min(self.errors("sp", at), self.errors("top", at)) - self.errors("loop", at)

    def figures(self) -> dict:
        ours, wrong = self.ours, self.ours["wrong"]
        return {
            "mean passes": lambda at: ours["passes"][at].mean(),
            "coverage": lambda at: ours["emitted"][at].mean(),
            "errors %, loop": lambda at: self.errors("loop", at),
            "errors %, fixed by SP": lambda at: self.errors("sp", at),
            "errors %, fixed by top probability": lambda at: self.errors("top", at),
            "errors %, plain": lambda at: self.errors("plain", at),
            "points saved on the better fixed": self.saved,
            "points saved on plain": lambda at: self.errors("plain", at) - self.errors("loop", at),
            "passes, wrong over right": lambda at: (
                ours["passes"][at] @ wrong[at] / wrong[at].sum() / ours["passes"][at][wrong[at] == 0].mean()
            ),
            "AUROC, ΔSP": lambda at: auroc(wrong[at], ours["sp"][at]),
            "AUROC, fixed by SP": lambda at: sum(
                w * auroc(k["wrong"][at], k["sp"][at]) for w, k in self.fixed
            ),
            "AUROC, plain": lambda at: auroc(self.wrong[at], self.top[at]),
        }


def controller(name: str, rows: Split) -> None:
    """Each repeat trains a model on two thirds of the training rows, and tunes its loop on the rest."""
    for kind in (forest, dropout):
        trials = [trial(rows, kind, seed) for seed in range(REPEATS)]
        defaults = Comparison(trials, [{}] * REPEATS).figures()
        figures = Comparison(trials, [one.settings for one in trials]).figures()
        figures |= {f"untuned: {title}": defaults[title] for title in UNTUNED}
        print(f"\n{name}, {kind.__name__}, {len(rows.new)} rows")
        # Every repeat sees the same rows, so the bootstrap draws a row with all of its repeats.
        numbers = np.arange(REPEATS * len(rows.new))
        for title, figure in figures.items():
            found = interval(
                numbers[:, None], lambda at, f=figure: f(at.astype(int)), numbers % len(rows.new)
            )
            print(f"  {title}: {found}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["controller", "sensors", "interpreter"])
    parser.add_argument("--aeon", type=Path, required=True, help="the folder that aeon is installed in")
    parser.add_argument("--test", action="store_true", help="use the test rows, not stand-ins for them")
    args = parser.parse_args()
    run, names = {
        "controller": (controller, TASKS),
        "sensors": (sci_interpreter.sensors, ("JapaneseVowels", "BasicMotions")),
        "interpreter": (sci_interpreter.interpreter, TASKS),
    }[args.part]
    for name in names:
        run(name, split(name, args.aeon, args.test))


if __name__ == "__main__":
    main()
