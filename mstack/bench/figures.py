"""The figures of one system, and of two on the same rows, as plain data."""

from __future__ import annotations

from typing import Any

import numpy as np

from mstack.bench import metad
from mstack.bench.sheet import Answers, Sheet
from mstack.control.states import Array
from mstack.learn import measures
from mstack.learn.measures import Estimate, bootstrap, share, spread

Json = dict[str, Any]

DELTA = 0.1
EQUAL = 0.05  # costs this near are equal
KEPT = 0.8  # of Base's right answers, for the target
PASSING = 0.6  # of the true answers, where the false ones caught are counted
_COVERAGES = np.arange(1, 41) / 40
_FEWEST = 8  # answers, for a point of a curve
_CERTIFIED = np.arange(1, 11) / 10
_FITS = 200  # bootstrap draws of meta-d', each of which is an optimisation


def of_system(sheet: Sheet, did: Answers, base: Answers) -> Json:
    out, withheld, picks = did.emitted, did.has & ~did.emitted, sheet.picks
    faulty, kept = (did.hallucinations > 0) & out, did.right & out
    areas = bootstrap(lambda i: measures.aurc(did.wrong[i], did.score[i]), picks)
    shares = bootstrap(lambda i: kept[i].sum() / base.right[i].sum(), picks)
    return {
        "tokens": did.tokens.mean(),
        "checking_seconds": did.seconds.mean(),
        "emitted": out.sum(),
        "right": kept.sum(),
        "hallucinated": faulty.sum(),
        "coverage": share(out.sum(), len(sheet)),
        "accuracy": share(kept.sum(), len(sheet)),
        "right_kept": spread(_ratio(kept.sum(), base.right.sum()), shares),
        "hallucination_rate": share(faulty.sum(), out.sum()),
        "risk": share((out & ~kept).sum(), out.sum()),
        "risk_withheld": share((withheld & ~did.right).sum(), withheld.sum()),
        "aurc": spread(measures.aurc(did.wrong, did.score), areas),
        "caught": _on_drafts(sheet, did, lambda i: measures.caught(did.wrong[i], did.score[i], PASSING)),
        **_probabilities(sheet, did),
    }


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def _on_drafts(sheet: Sheet, did: Answers, measure: Any, rows: Array | None = None) -> Estimate:
    rows = did.has if rows is None else rows
    if not rows.any():
        return measures.UNKNOWN
    return spread(measure(np.flatnonzero(rows)), bootstrap(lambda i: measure(i[rows[i]]), sheet.picks))


def _probabilities(sheet: Sheet, did: Answers) -> Json:
    """Over the drafts that have a confidence, whether they went out or not."""
    rows, wrong, confidence = np.isfinite(did.confidence), did.wrong, did.confidence
    return {
        "drafts": rows.sum(),
        "ece": _on_drafts(sheet, did, lambda i: measures.ece(wrong[i], confidence[i]), rows),
        "brier": _on_drafts(sheet, did, lambda i: measures.brier(wrong[i], confidence[i]), rows),
        "brier_of_base_rate": wrong[rows].var() if rows.any() else np.nan,
        "reliability": measures.reliability(wrong[rows], confidence[rows]),
    }


def metacognition(sheet: Sheet, did: Answers, on_fitting: Answers) -> Json | None:
    rows, known = np.isfinite(did.confidence), on_fitting.confidence[np.isfinite(on_fitting.confidence)]
    if not (len(known) and 0 < did.right[rows].sum() < rows.sum()):
        return None
    rating = metad.ratings(np.nan_to_num(did.confidence), known)
    found = metad.of_answers(did.wrong[rows], rating[rows])
    draws = bootstrap(
        lambda i: metad.of_answers(did.wrong[i[rows[i]]], rating[i[rows[i]]]).meta_d, sheet.picks[:_FITS]
    )
    return {"d": found.d, "meta_d": spread(found.meta_d, draws), "ratio": found.ratio}


def curve(sheet: Sheet, did: Answers, on_fitting: Answers) -> Json:
    """Risk at each coverage with its band, and the certified risk at thresholds set on the fitting rows.

    The bounds share delta, so they hold together and a threshold may be chosen after reading them.
    """

    def at(rows: Array) -> Array:
        places = np.ceil(_COVERAGES * len(rows)).astype(int) - 1
        return np.asarray(measures.risks(did.wrong[rows], did.score[rows])[places])

    low, high = np.percentile(bootstrap(at, sheet.picks), [2.5, 97.5], axis=0)
    points = np.c_[_COVERAGES, at(np.arange(len(sheet))), low, high]
    thresholds = np.unique(np.quantile(on_fitting.score, 1 - _CERTIFIED, method="lower").clip(0))[::-1]
    wrong, score = did.wrong[sheet.independent], did.score[sheet.independent]
    certified = [
        [out.mean(), measures.upper_bound(int(wrong[out].sum()), int(out.sum()), DELTA / len(thresholds))]
        for threshold in thresholds
        if (out := score >= threshold).any()
    ]
    shown = (_COVERAGES * len(sheet) >= _FEWEST) & (did.has.mean() >= _COVERAGES)
    return {"points": points[shown].tolist(), "certified": certified}


def aurc_gap(sheet: Sheet, ours: Answers, theirs: Answers) -> Json:
    """Ours less theirs, with a paired bootstrap."""

    def gap(rows: Array) -> float:
        mine, other = (measures.aurc(did.wrong[rows], did.score[rows]) for did in (ours, theirs))
        return mine - other

    gaps = bootstrap(gap, sheet.picks)
    return {"aurc_difference": spread(gap(np.arange(len(sheet))), gaps), "aurc_p": measures.p_value(gaps)}


def of_pair(sheet: Sheet, ours: Answers, theirs: Answers) -> Json:
    """Reductions are shares of their figure."""
    mine, other = ((did.hallucinations > 0) & did.emitted for did in (ours, theirs))

    def fewer(rows: Array) -> float:
        return 1 - _ratio(mine[rows].sum(), other[rows].sum())

    cost = _ratio(ours.tokens.sum(), theirs.tokens.sum()) if ours.tokens.any() or theirs.tokens.any() else 1.0
    return {
        "cost_ratio": cost,
        "is_equal_cost": abs(cost - 1) <= EQUAL,
        "fewer_hallucinations": spread(fewer(np.arange(len(sheet))), bootstrap(fewer, sheet.picks)),
        "mcnemar_p": measures.mcnemar(mine, other),
        "mcnemar_p_right": measures.mcnemar(ours.right & ours.emitted, theirs.right & theirs.emitted),
        **aurc_gap(sheet, ours, theirs),
        "equal_coverage": at_equal_coverage(sheet, ours, theirs),
    }


def on_the_curve(sheet: Sheet, ours: Answers, base: Answers) -> Estimate:
    """Fewer hallucinations than Base, where the test rows' own curve keeps 80% of its right answers."""

    def fewer(rows: Array) -> float:
        scores, wanted = (
            np.sort(ours.score[rows][ours.right[rows]])[::-1],
            int(np.ceil(KEPT * base.right[rows].sum())),
        )
        if not 0 < wanted <= len(scores):
            return np.nan
        out = ours.score[rows] >= scores[wanted - 1]
        return 1 - _ratio((ours.hallucinations[rows][out] > 0).sum(), (base.hallucinations[rows] > 0).sum())

    return spread(fewer(np.arange(len(sheet))), bootstrap(fewer, sheet.picks))


def at_equal_coverage(sheet: Sheet, ours: Answers, theirs: Answers) -> Json:
    """Each is ranked by its own confidence, and gives as many answers as ours emitted, if it has them."""

    def totals(rows: Array) -> Array:
        count = min(ours.emitted[rows].sum(), theirs.has[rows].sum())
        return np.array(
            [
                np.r_[
                    count,
                    np.c_[d.hallucinations, d.claims, d.right, d.wrong][rows].T
                    @ measures.top(d.score[rows], count),
                ]
                for d in (ours, theirs)
            ]
        )

    def changes(found: Array) -> list[float]:
        return [1 - _ratio(found[0, 1], found[1, 1]), _ratio(found[0, 4] - found[1, 4], found[0, 0])]

    found, draws = totals(np.arange(len(sheet))), bootstrap(lambda i: changes(totals(i)), sheet.picks)
    fewer, riskier = (spread(value, draws[:, i]) for i, value in enumerate(changes(found)))
    mine, other = (
        dict(zip(("answers", "hallucinations", "claims", "right", "wrong"), row, strict=True))
        for row in found
    )
    return {"ours": mine, "theirs": other, "fewer": fewer, "risk_difference": riskier}
