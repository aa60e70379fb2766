"""What the ladder certifies from few labels, and how often it is wrong. No task loads a model or a data set.

python -m benchmarks.ladder [TASK ...]
"""

import argparse
import random
from collections.abc import Iterator

import numpy as np

import mstack
from benchmarks import episodes, recording, responses, worlds
from mstack.config.sections import Budget
from mstack.control.confidence import PRIOR
from mstack.control.states import State
from mstack.learn.certify import testing
from mstack.learn.certify.open_ladder import OpenLadder
from mstack.learn.certify.outlook import outlook
from mstack.learn.fit.planning import HOPELESS, Plan
from mstack.learn.fit.replay import Board
from mstack.learn.fit.solver import Goal
from mstack.learn.recordings import Cost, Labelled, Recording, Rows

Lines = Iterator[tuple[str, str]]
TRIALS, RESAMPLES, LABELS = 400, 200, 300


def _figures(found: worlds.Trial) -> str:
    error = found.coverage.std() / len(found.coverage) ** 0.5
    return (
        f"coverage {found.coverage.mean():.3f} ± {error:.3f}; certified {np.mean(found.coverage > 0):.1%}; "
        f"over the cap {found.is_over.mean():.1%}; labels {found.labels.mean():.0f}"
    )


def coverage() -> Lines:
    for name, world in (("Beta(2, 0.8)", worlds.FIRST), ("Beta(3, 0.35)", worlds.SECOND)):
        for planned in (100, 300, 1000):
            yield f"{name}, {planned} labels", _figures(worlds.trials(world, TRIALS, planned))
    found = worlds.trials(worlds.SHARP, 1000, 150)
    yield (
        "a sharp judge, 150 labels",
        f"{_figures(found)}; 87% or more in {np.mean(found.coverage >= 0.87):.1%}",
    )


def validity() -> Lines:
    for name, world, planned, how in (
        ("ties", worlds.TIED, 300, {}),
        ("overconfident scores", worlds.OVERCONFIDENT, 100, {}),
        ("a useless score", worlds.USELESS, 300, {}),
        ("a score wrong at its top", worlds.WRONG_AT_TOP, 300, {}),
        ("a sharp judge just over the cap", worlds.FALSELY_SHARP, 150, {}),
        ("skipped labels", worlds.FIRST, 300, {"skips": 0.5}),
        ("ten nights, a useless score", worlds.USELESS, 100, {"nights": 10}),
        ("claims, long replies wrong", worlds.LONG_ONES_WRONG, 300, {"by_claims": True}),
        ("claims, replies partly wrong", worlds.PARTLY_WRONG, 300, {"by_claims": True}),
    ):
        yield f"{name}, {planned} labels", _figures(worlds.trials(world, TRIALS, planned, **how))


def forecast() -> Lines:
    """What `outlook` says after 20 and after 100 labels, beside what more labels then give."""
    rng = np.random.default_rng(0)
    for name, world in (("Beta(2, 0.8)", worlds.FIRST), ("a useless score", worlds.USELESS)):
        found = []
        for labels in (20, 100) * 50:
            pool = world.draw(rng, 8000)
            ladder = OpenLadder(world.draw(rng, worlds.REFERENCE).scores, pool.scores, planned=LABELS)
            right = rng.random(8000) >= pool.risks
            _label(ladder, right, labels)
            told = outlook(ladder)
            reached = [
                _label(ladder, right, labels + more) for more in range(1, max(told.needed or 0, 50) + 1)
            ]
            is_enough = reached[told.needed - 1] > told.coverage if told.needed else np.nan
            found.append(
                (told.chance, reached[49] > told.coverage, told.likely_coverage, reached[49], is_enough)
            )
        chance, rose, likely, got, enough = np.nanmean(np.array(found, float), axis=0)
        yield (
            name,
            f"a rise within 50 labels: foretold {chance:.0%}, came {rose:.0%}; coverage then: foretold "
            f"{likely:.3f}, came {got:.3f}; the labels said to be needed were enough in {enough:.0%}",
        )


def _label(ladder: mstack.Ladder, right: np.ndarray, labels: int) -> float:
    while ladder.labels < labels and (i := ladder.next(past_plan=True)) is not None:
        ladder.label(i, right[i])
    return ladder.coverage


def _ragtruth() -> list[dict]:
    folder = recording.RECORDINGS / "report"
    return [row for task in responses.RAGTRUTH for row in recording.load(folder / f"ragtruth-{task}.jsonl")]


def ragtruth_pool() -> list[Labelled]:
    """The signals that the `ragtruth` task of `benchmarks.evidence` recorded, in the order that it ran."""
    rng, found = random.Random(0), []
    for row in _ragtruth():
        known = {"coin": rng.random() - 0.5}
        signals = row["signals"] | known | {"prior": PRIOR.sourced.predict(row["signals"])}
        states = {"0": State(known, "start"), "1": State(signals, "open")}
        found.append(
            Labelled(Recording(states, {"0": {"1": Cost(0, 0, 0)}}, usual=["1", ""]), {"1": row["right"]})
        )
    return found


def _scored(row: Labelled) -> tuple[float, bool]:
    """The confidence and label of the draft at which the threshold policy stopped."""
    node = row.recording.usual[-2]
    state = row.recording.states[node]
    return state.signals["prior"] if state.status == "open" else -np.inf, bool(row.right.get(node))


def _climb(
    rng: worlds.Rng,
    scores: np.ndarray,
    claims: np.ndarray,
    wrong: np.ndarray,
    by_claims: bool,
    alpha: float = 0.1,
) -> tuple[np.ndarray, int]:
    """Which of a recorded pool's rows a ladder certifies, with requests resampled from that pool."""
    reference, pool = (rng.integers(len(scores), size=size) for size in (worlds.REFERENCE, 5000))
    counts = {"reference_claims": claims[reference], "pool_claims": claims[pool]} if by_claims else {}
    ladder = mstack.Ladder(scores[reference], scores[pool], alpha, planned=LABELS, **counts)
    while (i := ladder.next()) is not None:
        marked = int(wrong[pool[i]])
        ladder.label(i, not marked, wrong_claims=marked if by_claims else None)
    least = np.inf if ladder.threshold is None else ladder.threshold
    return (scores >= least) & (claims <= (ladder.max_claims or np.inf)), ladder.labels


def _fit(rng: worlds.Rng, pool: list[Labelled], everything: Rows) -> worlds.Trial:
    """Fit and certify a policy on resampled requests, as a route does with `--method fit`."""
    rows, fitting = (
        [pool[i] for i in rng.integers(len(pool), size=LABELS)],
        round(testing.FITTING_SHARE * LABELS),
    )
    plan = Plan(Rows(rows[:fitting]), LABELS - fitting, Goal(0.1), testing.level(0.1, ()), Budget())
    if plan.chance < HOPELESS or not (passed := plan.certify(Rows(rows[fitting:]))):
        return worlds.Trial(0, False, LABELS)
    best = max(reversed(passed), key=lambda one: one.overall.right)
    did = Board(everything, plan.estimates).replay(best.rule).figures()
    return worlds.Trial(did.coverage, did.risk > 0.1, LABELS)


def pools() -> Lines:
    """Each recorded pool stands for all traffic, so the true coverage and risk are those on all of it."""
    recorded = {name: list(map(episodes.labelled, episodes.load(name))) for name in ("evouna", "squad2")}
    for name, pool in (recorded | {"ragtruth": ragtruth_pool()}).items():
        rng, everything, (scores, right) = (
            np.random.default_rng(0),
            Rows(pool),
            np.array([*map(_scored, pool)]).T,
        )
        climbs = [_climb(rng, scores, np.ones(len(pool)), 1 - right, False) for _ in range(RESAMPLES)]
        found = {
            "the ladder": [(out.mean(), (1 - right)[out].sum() > 0.1 * out.sum(), n) for out, n in climbs],
            "fitting": [_fit(rng, pool, everything) for _ in range(RESAMPLES)],
        }
        best = max(
            np.mean(scores >= cut)
            for cut in scores[np.isfinite(scores)]
            if right[scores >= cut].mean() >= 0.9
        )
        yield f"{name}, {len(pool)} rows", f"the best threshold's coverage {best:.3f}"
        for method, own in found.items():
            yield f"{name}, {method}", _figures(worlds.Trial(*np.array(own, float).T))


def claims() -> Lines:
    """A claim of RAGTruth's is wrong if it overlaps a span that people marked. Replies go out whole."""
    rows = _ragtruth()
    scores = np.array([PRIOR.sourced.predict(row["signals"]) for row in rows])
    sizes = np.array([len(row["claims"]) for row in rows])
    spoilt = np.array([sum(not claim["right"] for claim in row["claims"]) for row in rows])
    wrong = np.array([not row["right"] for row in rows])
    yield "all replies", f"wrong: {wrong.mean():.1%} of answers, {spoilt.sum() / sizes.sum():.1%} of claims"
    for name, alpha in (("answers", 0.1), ("claims", 0.1), ("claims", 0.05)):
        units, faults = (sizes, spoilt) if name == "claims" else (np.ones(len(rows)), wrong)
        rng = np.random.default_rng(0)
        climbs = [_climb(rng, scores, sizes, faults, name == "claims", alpha) for _ in range(RESAMPLES)]
        found = [
            (sizes[out].sum() / sizes.sum(), faults[out].sum() > alpha * units[out].sum(), n)
            for out, n in climbs
        ]
        emitted = np.array([out for out, _ in climbs])
        yield (
            f"a cap of {alpha} on {name}",
            f"of claims: {_figures(worlds.Trial(*np.array(found, float).T))}; replies emitted "
            f"{emitted.mean():.1%}, of which {emitted[:, wrong].sum() / emitted.sum():.1%} have an error",
        )


TASKS = {task.__name__: task for task in (coverage, validity, forecast, pools, claims)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(TASKS)}; default: all")
    args = parser.parse_args()
    if unknown := set(args.tasks) - TASKS.keys():
        parser.error(f"unknown task: {', '.join(unknown)}")
    for name in args.tasks or TASKS:
        for measure, value in TASKS[name]():
            print(f"| {name} | {measure} | {value} |", flush=True)


if __name__ == "__main__":
    main()
