"""A route's ladder in made-up worlds whose true risk is known. It tests the pipeline, and no model.

Each trial has a log of its own. One real request is logged and then copied with each drawn score, which is
quicker than making thousands. Labels go through `Climb`, as the console's do, then `Stack.calibrate` runs.

    python -m benchmarks.route_ladder coverage --labels 300 --trials 20
"""

import argparse
import tempfile
import time
import uuid
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from scipy import stats

import mstack
from mstack.learn.climb import Climb
from mstack.store.outcomes import outcome_columns
from mstack.store.tables import recorded, requests

FIRST_WORLD = stats.beta(2, 0.8)  # of the score p; an answer is right with probability p
AT_A_TIME = 5  # tasks, as for five reviewers at once


class Agreeable:
    identity = "agreeable/1"

    async def check(self, question, answer, claims, evidence, meter):
        cited = [evidence.cite(next(iter(evidence.documents)), 0, 3)]
        return mstack.Findings([replace(claim, verdict="supported", citations=cited) for claim in claims])


class Trial:
    """A route with an empty log, and the truth about each request that is added to it."""

    def __init__(self, home, rng, **risk):
        route = {
            "local_checks": False,
            "beliefs": {"hall": "The lockers are in the hall."},
            "checkers": {"grounding": "benchmarks.route_ladder:Agreeable"},
            "risk": {"alpha": 0.1} | risk,
        }
        self.stack, self.rng = mstack.Stack({"routes": {"lockers": route}}, home=home), rng
        id = self.stack.check("They are in the hall.", query="Where are the lockers?").id
        self.row, self.right = self.stack.log.select(recorded(requests))[0]._asdict(), {}
        self.stack.audit.erase([id])
        self.climb = Climb(self.stack.engine, *self.stack.config.route())

    def log(self, scores, chances, groups=None):
        """Add requests with these scores, whose answers are right with these chances."""
        rows, measures = [], self.row["request"]["measures"]
        for score, chance, group in zip(scores, chances, groups or [None] * len(scores), strict=True):
            id = uuid.UUID(bytes=self.rng.bytes(16)).hex
            outcome = measures["outcome"] | {
                "score": float(score) if score >= 0.5 else None
            }  # min_confidence
            request = self.row["request"] | {"measures": measures | {"outcome": outcome}, "group": group}
            rows.append(self.row | {"id": id, "request": request} | outcome_columns(id, request))
            self.right[id] = self.rng.random() < chance
        with self.stack.log.transaction() as db:
            db.execute(requests.insert(), rows)

    def label(self, count):
        while count and (tasks := self.climb.next(count=min(count, AT_A_TIME), past_plan=True)):
            for task in tasks:
                self.climb.label(task.id, "right" if self.right[task.request_id] else "wrong")
            count -= len(tasks)

    def threshold(self, **options):
        found = self.stack.calibrate(**options).calibration
        return found and found.ladder.threshold


@contextmanager
def trial(seed, **risk):
    with tempfile.TemporaryDirectory() as home:
        yield Trial(home, np.random.default_rng(seed), **risk)


def coverage(seed, labels):
    """The true coverage of the certified threshold in the first world, and whether it is over the cap."""
    with trial(seed, labels=labels) as one:
        scores = FIRST_WORLD.rvs(1000 + 6 * labels, random_state=one.rng)
        one.log(scores, scores)
        one.label(labels)
        if (least := one.threshold()) is None:
            return 0.0, False
        return FIRST_WORLD.sf(least), 1 - FIRST_WORLD.expect(lb=least, conditional=True) > 0.1


def sharp(seed, labels):
    """At alpha = 0.05, a judge scores 92% of answers high. Of those 1% are wrong, and of the rest 60%."""
    with trial(seed, alpha=0.05, labels=labels) as one:
        is_high = one.rng.random(1600) < 0.92
        scores = np.where(is_high, one.rng.uniform(0.95, 1, 1600), one.rng.uniform(0.5, 0.6, 1600))
        one.log(scores, np.where(is_high, 0.99, 0.4))
        one.label(labels)
        if (least := one.threshold()) is None:
            return 0.0, False
        high, low = 0.92 * min((1 - least) / 0.05, 1), 0.08 * max((0.6 - least) / 0.1, 0)
        return high + low, (0.01 * high + 0.6 * low) / (high + low) > 0.05


def groups(seed, labels):
    """Three groups in 100 send most requests, and are seldom wrong. The risk for a random group is 16%."""
    with trial(seed, labels=labels) as one:
        sizes = np.where(one.rng.random(400) < 0.03, 150, 1)
        names = [f"{seed}-{i}" for i, size in enumerate(sizes) for _ in range(size)]
        one.log([0.9] * len(names), np.repeat(np.where(sizes > 1, 0.99, 0.835), sizes), names)
        one.label(labels)
        return (is_certified := one.threshold() is not None), is_certified


def nightly(seed, labels):
    """The risk is just over the cap. Five days bring requests and labels, and each night calibrates."""
    with trial(seed, labels=labels) as one:
        found = []
        for _ in range(5):
            one.log([0.9] * 120, [0.899] * 120)
            one.label(labels // 5)
            found.append(one.threshold(scheduled=True) is not None)
        return any(found), any(found)


def speed(rows, labels):
    """Print how long a reviewer waits for a task, with this many requests in the log."""
    with trial(0) as one:
        for _ in range(rows // 10_000):
            one.log(scores := FIRST_WORLD.rvs(10_000, random_state=one.rng), scores)
        waits, tasks, clocks = [], [], (time.perf_counter, time.process_time)
        for _ in range(labels + 1):
            began = [clock() for clock in clocks]
            for task in tasks:
                one.climb.label(task.id, "right" if one.right[task.request_id] else "wrong")
            tasks = one.climb.next()
            waits.append([1000 * (clock() - then) for clock, then in zip(clocks, began, strict=True)])
        for name, (first, *rest) in zip(("elapsed", "CPU"), np.transpose(waits), strict=True):
            median, slow = np.percentile(rest, [50, 95])
            print(f"{name}: first task {first:.0f} ms; label and next: median {median:.0f}, p95 {slow:.0f}")


def main():
    worlds = {world.__name__: world for world in (coverage, sharp, groups, nightly)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=[*worlds, "speed"])
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--rows", type=int, default=100_000, help="for speed")
    args = parser.parse_args()
    if args.what == "speed":
        return speed(args.rows, args.labels)
    covered, is_over = np.transpose([worlds[args.what](seed, args.labels) for seed in range(args.trials)])
    print(
        f"{args.what}, {args.labels} labels, {args.trials} trials: coverage {covered.mean():.3f} "
        f"(standard error {stats.sem(covered * 1.0):.3f}), {(covered > 0.85).sum()} above 0.85, "
        f"{is_over.sum():.0f} over the cap"
    )


if __name__ == "__main__":
    main()
