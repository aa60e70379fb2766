"""A fitted policy that decides when to buy the judge, on RAGTruth's test split and MTRAG.

Each row is recorded as `calibrate` records it, with the judge's and the local checker's results replayed.
Policies are then fitted by `calibrate`'s solver on some groups, and played on the others.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np

import mstack
from benchmarks.replies.checking import checked
from benchmarks.replies.rows import rows as labelled_rows
from benchmarks.targets.frame import Run, Unrecorded
from benchmarks.targets.long_replies import SETS, first_rows, gated, local_results, replayed_judge
from benchmarks.targets.table import Row, difference, estimate, percent, points
from mstack.config import Route
from mstack.evaluate.local.checker import LocalChecker
from mstack.hashing import hashed
from mstack.learn.fit.estimation import estimate as fitted
from mstack.learn.fit.replay import Board
from mstack.learn.fit.solver import Goal, Solver
from mstack.learn.recordings import Labelled, Rows
from mstack.loop.settings import TrafficStats
from mstack.request import from_row
from mstack.runtime.threads import wait

HEADER = "system; the judge's tokens a row; fewer than always judging; coverage; risk; target"

_SETS = ("ragtruth_test", "mtrag")
_BUDGETS = (0.65, 0.5)  # as shares of what always judging costs
_THRESHOLDS = 1 - np.geomspace(0.02, 0.7, 16)
_FOLDS, _SHUFFLES = 5, 4
_SAME = 0.02  # the most risk that may be added, and the most coverage that may be lost


class Decisions(NamedTuple):
    """For each row, whether it went out and the judge's tokens. Over several shuffles, these are means."""

    out: np.ndarray
    tokens: np.ndarray


Fit = Callable[[np.ndarray, np.ndarray], Decisions]  # from the fitting and held-out rows, to the latter's


def _findings(claims: Sequence[mstack.Claim], result: dict) -> mstack.Findings:
    """What the local checker found, from a recorded result. It set aside what it left unchecked."""
    by_start, found = {one["start"]: one for one in result["claims"]}, []
    for claim in claims:
        one = by_start.get(claim.start, {"verdict": "unchecked", "score": None})
        is_an_aside = one["verdict"] == "unchecked" and result["confidence"] is not None
        statement = "" if is_an_aside else claim.statement
        found.append(replace(claim, verdict=one["verdict"], score=one["score"], statement=statement))
    return mstack.Findings(found, signals=result["signals"])


def _recorded(run: Run, name: str, rows: list[dict]) -> tuple[Decisions, list[Labelled]]:
    """What the shipped defaults do with each row, and the row's recording on a route with a budget."""
    if not (local := local_results(name)):
        raise Unrecorded(f"the local checker's results on {name} are not recorded")
    results, recordings = [], []

    async def replayed(_, question, answer, claims, evidence, meter) -> mstack.Findings:
        return _findings(claims, found)

    with replayed_judge(name) as judge, mock.patch.object(LocalChecker, "check", replayed):
        stack = run.stack(judge=judge)
        route = Route(judge=stack.config.route(None)[1].judge, budget={"mean_tokens": 1000})
        for row in rows:
            found = local[row["id"]]
            result = checked(stack, row)
            results.append((result.action == "emit", result.usage.total_tokens))
            recording, _ = wait(stack.engine.record(from_row(row), route, TrafficStats()))
            recordings.append(Labelled(recording, dict.fromkeys(recording.texts, row["ok"])))
            p = recording.states["1"].signals.get("prior")
            if p is not None and abs(p - (found["confidence"] or 0)) > 0.01:
                print(f"The recorded confidence of {row['id']} is not today's.", file=sys.stderr)
    return Decisions(*np.array(results, float).T), recordings


def _policy(recordings: list[Labelled], always: Decisions, budget: float) -> Fit:
    """The solver's policy for the budget, at the threshold nearest to always judging's coverage."""

    def fit(fitting: np.ndarray, held: np.ndarray) -> Decisions:
        own, others = (Rows([recordings[i] for i in np.flatnonzero(part)]) for part in (fitting, held))
        estimates = fitted(own, Route().budget.max_tokens)
        solver, goal = Solver(Board(own, estimates)), Goal(0.1, budget * always.tokens[fitting].mean())
        found = (solver.within_budget(goal, threshold, 0.0) for threshold in _THRESHOLDS)
        best = min(found, key=lambda one: abs(one.did.coverage - always.out[fitting].mean()))
        played = Board(others, estimates).replay(best.rule)
        # Small talk goes out under any policy.
        is_chat = [
            reached & (others.tables[node].status == "chat") for node, reached in played.visited.items()
        ]
        return Decisions(played.emitted | np.any(is_chat, axis=0), played.costs[0])

    return fit


def _threshold(score: np.ndarray, always: Decisions, budget: float) -> Fit:
    """The judge reads the replies of lowest local score, as far as the budget goes. The rest go out."""

    def fit(fitting: np.ndarray, held: np.ndarray) -> Decisions:
        spent = always.tokens[fitting]
        bar = max(s for s in score[fitting] if spent[score[fitting] < s].sum() <= budget * spent.sum())
        is_judged = score[held] < bar
        return Decisions(np.where(is_judged, always.out[held], 1), is_judged * always.tokens[held])

    return fit


def _unjudged(score: np.ndarray, always: Decisions) -> Fit:
    """A threshold on the local score alone, at always judging's coverage."""

    def fit(fitting: np.ndarray, held: np.ndarray) -> Decisions:
        bar = np.quantile(score[fitting], 1 - always.out[fitting].mean())
        return Decisions(score[held] >= bar, np.zeros(held.sum()))

    return fit


def _cross_fitted(fit: Fit, groups: list[str]) -> Decisions:
    """Each row's decision by a policy that was fitted without the row's group."""
    totals = np.zeros((2, len(groups)))
    for shuffle in range(_SHUFFLES):
        order = sorted(set(groups), key=lambda group: hashed([shuffle, group]))
        folds = np.array([order.index(group) % _FOLDS for group in groups])
        for held in (folds == fold for fold in range(_FOLDS)):
            totals[:, held] += fit(~held, held)
    return Decisions(*totals / _SHUFFLES)


def _risk(out: np.ndarray, wrong: np.ndarray) -> float:
    return out @ wrong / out.sum()


def _row(name: str, ours: Decisions, always: Decisions, rows: list[dict], is_a_target: bool = False) -> Row:
    """A system's row. Its coverage and risk are followed by their differences from always judging."""
    wrong, groups = np.array([not row["ok"] for row in rows]), [row["group"] for row in rows]
    saved = estimate(lambda a, b: 1 - a.sum() / b.sum(), ours.tokens, always.tokens, groups=groups)
    covered = difference(ours.out, always.out, groups)
    risked = estimate(lambda a, b, w: _risk(a, w) - _risk(b, w), ours.out, always.out, wrong, groups=groups)
    cells = [f"{ours.tokens.mean():,.0f}", "", f"{ours.out.mean():.0%}", f"{_risk(ours.out, wrong):.1%}"]
    if ours is not always:
        cells[1:] = percent(saved), f"{cells[2]}, {points(covered)}", f"{cells[3]}, {points(risked)}"
    is_met = bool(saved.value >= 0.3 and covered.value >= -_SAME and risked.value <= _SAME)
    return Row(name, *cells, *(("30% fewer", is_met) if is_a_target else ()))


def measure(run: Run) -> Iterator[Row]:
    run.each((row for name in _SETS for row in first_rows(run, name)), lambda row: gated(run, row))
    for name in _SETS:
        rows, (title, n) = labelled_rows(name, run.data), SETS[name]
        always, recordings = _recorded(run, name, rows)
        groups = [row["group"] for row in rows]
        score = np.array([one.recording.states["1"].signals.get("prior", 0.0) for one in recordings])
        yield _row(f"{title}: always judging", always, always, rows)
        for budget in _BUDGETS:
            ours = _cross_fitted(_policy(recordings, always, budget), groups)
            yield _row(f"the CMDP, with {budget:.0%} of those tokens", ours, always, rows, True)
        plain = _cross_fitted(_threshold(score, always, _BUDGETS[0]), groups)
        yield _row(f"the judge under a local threshold, with {_BUDGETS[0]:.0%}", plain, always, rows)
        yield _row("a local threshold alone", _cross_fitted(_unjudged(score, always), groups), always, rows)
        gates = Decisions(*np.array([gated(run, row) for row in rows[:n]], float).T)
        yield _row(f"Judge-Gate, on {n} rows", gates, Decisions(always.out[:n], always.tokens[:n]), rows[:n])
