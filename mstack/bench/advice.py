"""The route as it is set, beside no judge and Judge-Gate, and the settings that the fitting rows favour."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mstack.bench.baselines import base
from mstack.bench.entries import RouteSettings, Trial
from mstack.bench.figures import Json
from mstack.bench.sheet import Sheet
from mstack.control.states import Array
from mstack.learn.measures import Estimate, bootstrap, share, spread

AS_SET, NO_JUDGE, GATE, RECOMMENDED = "your route", "no judge", "Judge-Gate", "recommended"
_STANDARD_ERRORS = 2  # by which other settings must beat the route's own
_SELDOM = 0.1  # if a grader passes under this share of the answers that go out, no setting is recommended


class _Outcomes(NamedTuple):
    """What one system did on a sheet, as columns."""

    out: Array
    right: Array  # whether its last answer is right, whether that went out or not
    confidence: Array
    answering_tokens: Array
    judging_tokens: Array

    @property
    def worth(self) -> Array:
        """1 for a right answer out, -1 for a wrong one, and 0 for none. So both mistakes cost the same."""
        return np.asarray(self.out * (2.0 * self.right - 1))


def route_figures(fitting: Sheet, test: Sheet, name: str) -> Json | None:
    """The table of the route `name` and its recommended settings, or None if the run holds no trials."""
    entries = [*fitting.entries, *test.entries]
    if not all(entry.trials for entry in entries):
        return None
    own = entries[0].trials[0].settings
    doubts_the_grader = _fails_what_goes_out(fitting, own)
    best = own if doubts_the_grader else _recommended(fitting, own, _tried_on_all(fitting, test))
    systems = {}
    if own["judge_when"] != "never" and all(map(_no_judge, (entry.trials for entry in entries))):
        systems[NO_JUDGE] = _outcomes(test, _no_judge)
    systems[AS_SET] = _outcomes(test, _under(own))
    if any(entry.gate for entry in test.entries):
        systems[GATE] = _gated(test)
    if best != own:
        systems[RECOMMENDED] = _outcomes(test, _under(best))
    first = base(test)
    return {
        "name": name,
        "right": first.right.sum(),
        "wrong": (first.has & ~first.right).sum(),
        "declines": _replaced_declines(test, own),
        "doubts_the_grader": doubts_the_grader,
        "systems": {system: _figures(test, did) for system, did in systems.items()},
        "against_gate": _gains(test, systems[AS_SET], systems[GATE]) if GATE in systems else None,
        "settings": own,
        "recommended": best,
    }


def _fails_what_goes_out(fitting: Sheet, own: RouteSettings) -> bool:
    """Whether a grader, and no person, fails nearly all that the route passes. Either may be at fault."""
    did = _outcomes(fitting, _under(own))
    is_graded = not any(question.verdicts for question in fitting.questions)
    return is_graded and bool((did.out & did.right).sum() < _SELDOM * did.out.sum())


def _replaced_declines(sheet: Sheet, own: RouteSettings) -> int:
    """How many right first answers are withheld because the judge found that they only decline."""
    lost = base(sheet).right & ~_outcomes(sheet, _under(own)).out
    judged = (sheet.entries[row].drafts.get("1v") for row in np.flatnonzero(lost))
    return sum(not said.claims for said in judged if said)


def _under(settings: RouteSettings) -> Callable[[Sequence[Trial]], Trial | None]:
    return lambda trials: next((trial for trial in trials if trial.settings == settings), None)


def _no_judge(trials: Sequence[Trial]) -> Trial | None:
    """The trial with no judge at the route's own threshold, which is the first of them."""
    return next((trial for trial in trials if trial.settings["judge_when"] == "never"), None)


def _tried_on_all(*sheets: Sheet) -> list[RouteSettings]:
    """The settings that every row has a trial of."""
    first, *others = (
        [json.dumps(trial.settings) for trial in entry.trials] for sheet in sheets for entry in sheet.entries
    )
    shared = set(first).intersection(*others)
    return [json.loads(settings) for settings in first if settings in shared]


def _recommended(fitting: Sheet, own: RouteSettings, tried: Sequence[RouteSettings]) -> RouteSettings:
    """The settings that gain most on the route's own, if any gain by more than chance would give."""
    before, best, most = _outcomes(fitting, _under(own)).worth, own, 0.0
    for settings in tried:
        gains = _outcomes(fitting, _under(settings)).worth - before
        by_group = np.bincount(np.unique(fitting.groups, return_inverse=True)[1], gains)
        if gains.sum() > max(most, _STANDARD_ERRORS * np.sqrt((by_group**2).sum())):
            best, most = settings, gains.sum()
    return best


def _outcomes(sheet: Sheet, choose: Callable[[Sequence[Trial]], Trial | None]) -> _Outcomes:
    rows = []
    for row, entry in enumerate(sheet.entries):
        trial = choose(entry.trials)
        assert trial is not None
        said = entry.drafts.get(trial.node)
        label = sheet.label(row, said) if said else None  # small talk has none, and is no answer
        out = trial.emits and label is not None
        rows.append((out, bool(label), trial.confidence, trial.answering_tokens, trial.judging_tokens))
    return _columns(rows)


def _gated(sheet: Sheet) -> _Outcomes:
    """Judge-Gate as a user would write it: the first answer goes out if the judge says yes."""
    first, rows = base(sheet), []
    for row, entry in enumerate(sheet.entries):
        score, tokens = entry.gate or (None, 0.0)
        rows.append(
            (first.has[row] and (score or 0) >= 0.5, first.right[row], score, first.tokens[row], tokens)
        )
    return _columns(rows)


def _columns(rows: Sequence[tuple[object, ...]]) -> _Outcomes:
    out, right, *others = np.array(rows, float).T
    return _Outcomes(out > 0, right > 0, *others)


def _flags(sheet: Sheet, did: _Outcomes) -> dict[str, tuple[Array, Array]]:
    """For each share of the table, the rows that it counts and the rows that it is a share of."""
    first = base(sheet)
    right, wrong = first.right, first.has & ~first.right
    return {
        "right_out": (did.out & did.right, right),
        "right_withheld": (~did.out, right),
        "right_damaged": (did.out & ~did.right, right),
        "wrong_caught": (~did.out | did.right, wrong),
        "wrong_mended": (did.out & did.right, wrong),
        "risk": (~did.right, did.out),
    }


def _figures(sheet: Sheet, did: _Outcomes) -> Json:
    rated, errors = base(sheet).has & np.isfinite(did.confidence), (did.confidence - did.right) ** 2
    return {
        **{name: share((flag & of).sum(), of.sum()) for name, (flag, of) in _flags(sheet, did).items()},
        "brier": _mean(sheet, errors, rated),
        "answering_tokens": did.answering_tokens.mean(),
        "judging_tokens": did.judging_tokens.mean(),
    }


def _gains(sheet: Sheet, ours: _Outcomes, theirs: _Outcomes) -> Json:
    """The paired differences in right answers out and in wrong answers caught."""
    mine, other = _flags(sheet, ours), _flags(sheet, theirs)
    return {
        name: _mean(sheet, 1.0 * mine[name][0] - other[name][0], mine[name][1])
        for name in ("right_out", "wrong_caught")
    }


def _mean(sheet: Sheet, values: Array, rows: Array) -> Estimate:
    """The mean of `values` over a mask of rows, with its bootstrap interval."""

    def mean(pick: Array) -> float:
        return float(values[pick][rows[pick]].mean()) if rows[pick].any() else np.nan

    return spread(mean(np.arange(len(sheet))), bootstrap(mean, sheet.picks))
