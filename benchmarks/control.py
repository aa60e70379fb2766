"""How well the cap, the budget and dynamic K hold up. No task loads a model.

python -m benchmarks.control --data DATA [TASK ...]
"""

import argparse
import itertools
import random
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import mstack
from benchmarks import dynamic_k as sampling
from benchmarks import episodes, questions, responses
from benchmarks import simulation as world
from benchmarks.detection import Lines, ragtruth_rows
from benchmarks.ladder import ragtruth_pool
from benchmarks.peers import peak_gb
from mstack.config.sections import Budget
from mstack.learn.certify import testing
from mstack.learn.fit.planning import HOPELESS, Plan
from mstack.learn.fit.replay import Board
from mstack.learn.fit.solver import Goal
from mstack.learn.recordings import Labelled, Recording, Rows
from mstack.store.log import Log
from mstack.text.claims.splitting import split

SPLITS = 200


def dynamic_k(data: Path) -> Lines:
    return sampling.dynamic_k()


def simulation(data: Path) -> Lines:
    nights = list(range(200, 901, 100))
    for name, count, goal, options in (
        ("a model with signals", 60, Goal(0.1, 330), {}),
        ("every policy just over the cap", 150, Goal(0.1), {"flat": 0.105}),
    ):
        requests, truth = (20, 50) if options else (1000, 10_000)
        found = world.trials(count, nights, goal, requests, truth, **options)
        certified = [trial for trial in found if trial.certified]
        over = [sum(getattr(trial, key) for trial in found) for key in ("over", "served_over")]
        yield (
            name,
            f"{len(certified)} of {count} certified; over the cap: a policy {over[0]}, the mix {over[1]}",
        )
        if goal.tokens:
            costs = np.array([trial.tokens for trial in certified]) / goal.tokens
            yield "mean coverage", f"{np.mean([trial.coverage for trial in certified]):.3f}"
            yield "cost over the budget: mean, highest", f"{costs.mean():.3f}, {costs.max():.3f}"


def certify(data: Path) -> Lines:
    """Confidence p ~ Beta(2, 0.8), right with probability p, and alpha = delta = 0.1."""
    from mapie.risk_control import BinaryClassificationController, precision

    def by_mapie(scores: np.ndarray, right: np.ndarray) -> float | None:
        controller = BinaryClassificationController(
            lambda x: np.c_[1 - x[:, 0], x[:, 0]], precision, 0.9, 0.9
        )
        with warnings.catch_warnings(action="ignore"):  # it warns when nothing passes
            return controller.calibrate(scores[:, None], right.astype(int)).best_predict_param

    rng = np.random.default_rng(0)
    traffic = rng.beta(2, 0.8, 200_000)
    rules = {"mstack.certify": lambda *rows: mstack.certify(*rows).threshold, "MAPIE": by_mapie}
    for n in (100, 300, 1000):
        draws = [(p, rng.random(n) < p) for p in rng.beta(2, 0.8, (500, n))]
        for name, rule in rules.items():
            kept = [traffic[traffic >= t] for t in itertools.starmap(rule, draws) if t is not None]
            coverage, over = sum(map(len, kept)) / len(traffic), sum(p.mean() < 0.9 for p in kept)
            yield (
                f"n = {n}, {name}",
                f"coverage {coverage / len(draws):.2f}; over the cap {over / len(draws):.1%}",
            )


def _ragtruth(data: Path) -> list[tuple[str, Labelled]]:
    picked = ragtruth_rows(data)
    own = [r for task in responses.RAGTRUTH for r in picked if r.task == task]
    own = [r for r in own if split(r.text, r.query or "")[0] == "claims"]
    pairs = list(zip(own, ragtruth_pool(), strict=True))
    assert all(row.right["1"] == (not r.bad) for r, row in pairs)
    return [(r.group, row) for r, row in pairs]


def pools(data: Path) -> dict[str, list[tuple[str, Labelled]]]:
    """Real outputs with their labels, each with the source that it is about."""
    paragraphs = {q.id: q.context for q in questions.squad("report", data, 10_000)}
    return {
        "ragtruth": _ragtruth(data),
        "evouna": [(row["id"], episodes.labelled(row)) for row in episodes.load("evouna")],
        "squad2": [(paragraphs[row["id"]], episodes.labelled(row)) for row in episodes.load("squad2")],
    }


def splits(data: Path) -> Lines:
    """30% of the sources fit. The other rows are shuffled: 60% of them certify, and the rest are the test."""
    for (name, pool), alpha in itertools.product(pools(data).items(), (0.1, 0.2, 0.3)):
        rng, found, sources = random.Random(0), [], list(dict.fromkeys(source for source, _ in pool))
        over = 0  # on all the rows that did not fit, which is the traffic that both were drawn from
        for _ in range(SPLITS if pool else 0):
            chosen = set(rng.sample(sources, round(0.3 * len(sources))))
            rest = [row for source, row in rng.sample(pool, len(pool)) if source not in chosen]
            n, fitting = round(0.6 * len(rest)), Rows([row for source, row in pool if source in chosen])
            plan = Plan(fitting, n, Goal(alpha), testing.level(0.1, ()), Budget())
            if plan.chance >= HOPELESS and (passed := plan.certify(Rows(rest[:n]))):
                best = max(reversed(passed), key=lambda one: one.overall.right)
                found.append(Board(Rows(rest[n:]), plan.estimates).replay(best.rule).figures())
                both = found[-1], best.certifying
                over += sum(did.wrong for did in both) > alpha * sum(did.emitted for did in both)
        figures = f"certified in {len(found)} of {SPLITS} splits"
        if found:
            risk = sum(did.wrong for did in found) / sum(did.emitted for did in found)
            figures += (
                f"; then coverage {np.mean([did.coverage for did in found]):.1%} and risk {risk:.1%}; "
                f"over alpha in {sum(did.risk > alpha for did in found)}, on some {found[0].n} test rows, "
                f"and in {over} on the whole pool"
            )
        yield f"{name}, {len(pool)} rows, alpha {alpha}", figures


def speed(data: Path) -> Lines:
    """From stored recordings to an active policy, previews included. Each has up to 13 states."""
    rows = world.questions(np.random.default_rng(0), 10_000)
    with tempfile.TemporaryDirectory() as home:
        log = Log(Path(home) / "log.db")
        log.keep({str(i): row.recording.to_dict() for i, row in enumerate(rows)})
        started = time.monotonic()
        kept = log.kept(map(str, range(len(rows))))
        rows = [Labelled(Recording.from_dict(kept[str(i)]), row.right) for i, row in enumerate(rows)]
        report = world.calibrate(log, "speed", rows, Goal(0.05, 400), previews=True)
    yield "10,000 episodes", f"{report.outcome} in {time.monotonic() - started:.0f} s, {peak_gb():.1f} GB"


TASKS = {task.__name__: task for task in (speed, simulation, certify, dynamic_k, splits)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(TASKS)}; default: all")
    parser.add_argument("--data", type=Path, required=True, help="a folder with one folder for each data set")
    args = parser.parse_args()
    if unknown := set(args.tasks) - TASKS.keys():
        parser.error(f"unknown task: {', '.join(unknown)}")
    for name in args.tasks or TASKS:
        for measure, value in TASKS[name](args.data):
            print(f"| {name} | {measure} | {value} |", flush=True)


if __name__ == "__main__":
    main()
