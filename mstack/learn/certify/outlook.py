"""What more labels would likely buy on a ladder. It is an estimate, and no part of the guarantee.

It draws error rates that agree with the labels so far, makes up the missing labels from them, and climbs.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstack.learn.certify.open_ladder import OpenLadder
from mstack.learn.certify.rungs import Floats

_DRAWS = 200
_HORIZON = 2000  # labels; further than this, nothing is foretold


@dataclass(frozen=True)
class Outlook:
    """The one estimate of the labels still needed, and a forecast for `more` labels."""

    coverage: float  # certified now
    needed: int | None  # the median number of labels until a higher rung passes; None if none is likely to
    more: int
    chance: float  # that `more` labels certify a higher rung
    likely_coverage: float  # the median after `more` labels
    is_top: bool = False
    is_out_of_answers: bool = False

    @property
    def needed_text(self) -> str:
        """The estimate as a sentence."""
        goal = "a higher coverage" if self.coverage else "a first certificate"
        if self.is_top:
            return "No more labels are needed." if self.coverage else "No answer can be emitted."
        if self.needed is None:
            return f"At the error rates so far, more labels are unlikely to give {goal}."
        labels = "1 more label" if self.needed == 1 else f"{self.needed:,} more labels"
        wait = " The log needs more requests first." * self.is_out_of_answers
        return f"About {labels} would likely give {goal}.{wait}"

    @property
    def forecast_text(self) -> str:
        """The forecast as a sentence, or "" at the top."""
        if self.is_top:
            return ""
        more = f"{self.more:,} more labels"
        if self.likely_coverage > self.coverage:
            return f"{more} would likely certify answering {self.likely_coverage:.0%} of requests."
        odds = f"about a {round(self.chance, 1):.0%}" if self.chance > 0.05 else "little"
        return f"{more} have {odds} chance of certifying {'more' if self.coverage else 'anything'}."


def outlook(ladder: OpenLadder, more: int = 50) -> Outlook:
    """Estimate the labels that a ladder still needs, and what `more` would buy. It is seeded."""
    if (front := ladder.front()) is None:
        return Outlook(ladder.coverage, 0, more, 0.0, ladder.coverage, is_top=True)
    rungs, (first, share), rng = ladder.rungs, front, np.random.default_rng(0)
    bands, known = _answers(ladder, first, max(_HORIZON, more), rng)
    losses = _made_up(ladder, bands, known, rng)
    asked = np.zeros(losses.shape, bool)
    reached, is_climbing, needed = np.full(_DRAWS, ladder.coverage), np.ones(_DRAWS, bool), None
    for rung in range(first, len(rungs.thresholds)):
        share = 1.0 if rung > first and rung == rungs.high_start else share
        members = np.flatnonzero(bands <= rung)
        unknown = np.cumsum(np.isnan(known[members]))
        members = members[unknown <= (max(_HORIZON, more) if rung == first else more)]
        passes = rungs.passes(losses[:, members], share)
        is_climbing &= passes.any(axis=1)
        asked[:, members] |= (np.arange(len(members)) <= passes.argmax(axis=1)[:, None]) & np.isnan(
            known[members]
        )
        cost = np.where(is_climbing, asked.sum(axis=1), np.inf)
        if rung == first and np.isfinite(median := np.sort(cost)[_DRAWS // 2]):
            needed = _rounded(int(median))
        is_climbing &= cost <= more
        reached[is_climbing] = rungs.coverages[rung]
        if not is_climbing.any():
            break
    chance, likely = float((reached > ladder.coverage).mean()), float(np.sort(reached)[_DRAWS // 2 - 1])
    return Outlook(ladder.coverage, needed, more, chance, likely, False, ladder.status == "out of answers")


def _answers(
    ladder: OpenLadder, first: int, horizon: int, rng: np.random.Generator
) -> tuple[NDArray[np.intp], Floats]:
    """The lowest rung and the loss, or NaN, of each answer that could matter. A small pool is extended."""
    bands, known = ladder.answers()
    widths = np.diff(ladder.rungs.coverages, prepend=0)
    reach = ladder.labels + horizon
    added = rng.choice(len(widths), int(reach / ladder.rungs.coverages[first]), p=widths / widths.sum())
    bands, known = np.append(bands, added), np.append(known, np.full(len(added), np.nan))
    matters = ~np.isnan(known)
    for rung in range(first, len(widths)):
        matters[np.flatnonzero(bands <= rung)[:reach]] = True
    return bands[matters], known[matters]


def _made_up(ladder: OpenLadder, bands: NDArray[np.intp], known: Floats, rng: np.random.Generator) -> Floats:
    """The answers' losses in each draw, from a Bayesian logistic regression of the loss on the score."""
    rungs, is_known = ladder.rungs, ~np.isnan(known)
    widths, scores = np.diff(rungs.coverages, prepend=0), np.array(rungs.thresholds)
    doubt = np.average(scores, weights=widths) - scores
    doubt = (doubt - doubt[0]) / (np.sqrt(np.average(doubt**2, weights=widths)) or 1)
    top, slope = (grid.ravel() for grid in np.meshgrid(np.linspace(-8, 3, 111), np.linspace(-1, 3, 21)))
    rates = 1 / (1 + np.exp(-(top[:, None] + slope[:, None] * doubt)))
    wrong = np.bincount(bands[is_known], known[is_known], len(widths))
    right = np.bincount(bands[is_known], 1 - known[is_known], len(widths))
    prior = -0.5 * ((top - np.log(rungs.alpha / 3)) / 1.2) ** 2 - 0.5 * ((slope - 1) / 0.6) ** 2
    fit = prior + np.log(rates) @ wrong + np.log1p(-np.minimum(rates, 1 - 1e-12)) @ right
    weights = np.exp(fit - fit.max())
    drawn = rates[rng.choice(len(top), _DRAWS, p=weights / weights.sum())]
    # With a cap on claims, a wrong answer is only partly wrong.
    size = (np.sum(known[is_known] ** 2) + 0.25) / (np.sum(known[is_known]) + 0.5) if rungs.max_claims else 1
    made_up = size * (rng.random((_DRAWS, len(bands))) < (drawn / size)[:, bands])
    return np.where(is_known, known, made_up)


def _rounded(count: int) -> int:
    """A count rounded up, so that it does not seem exact."""
    step = 1 if count < 20 else 5 if count <= 100 else 10 if count <= 500 else 50
    return -(-count // step) * step
