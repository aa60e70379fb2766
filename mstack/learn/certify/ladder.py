"""`Ladder`: a threshold certified by fixed-sequence testing, from labels that it asks for one at a time.

Whether a rung passes depends only on the true labels of the pool, in its order. Which labels are asked for,
and when the asking stops, decide only how much of that is seen. See guarantee.md for the proof.
"""

from __future__ import annotations

import copy
import random
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mstack.errors import InputError
from mstack.learn.certify import boundary
from mstack.learn.certify.rungs import Floats, Rungs, place
from mstack.learn.certify.threshold import validate_share

MOST_PLANNED = 100_000
_WORTH_TRYING = 0.03  # the chance of passing below which the high start gives way to the low one


@dataclass(frozen=True)
class Rung:
    """One rung, and the labels that count on it: those of its answers before the first unlabelled one."""

    index: int
    threshold: float
    coverage: float  # the share of the reference that it emits
    labels: int
    wrong: float  # with a cap on claims, the sum of each answer's share of wrong claims


class Ladder:
    """Certifies a threshold on any score, asking only for the labels that its test needs.

    With probability at least 1 - delta, at most alpha of the answers at or above `threshold` are wrong. That
    holds whenever you stop. The state depends only on the scores and the labels, not on their order of
    arrival. See certify.md.

    Args:
        reference_scores: The scores of about 1,000 requests, which set the rungs and need no labels. Higher
            means more likely to be right. None stands for an answer that is never emitted.
        pool_scores: The scores of other requests, in random order. Labels are asked for among these.
        alpha: The cap on the share of emitted answers that are wrong.
        delta: The allowed chance of a false certificate.
        planned: About how many labels you will give. Choose it before the first.
        reference_claims: The number of claims in each reference answer. Give it with `pool_claims` to cap
            the share of emitted claims that are wrong instead.
        pool_claims: The number of claims in each answer of the pool.

    Raises:
        InputError: A score is NaN, there are no reference scores, or a setting is out of range.

    Example:
        >>> scores = [0.9, 0.9, 0.9, 0.4] * 100
        >>> ladder = mstack.Ladder(scores, scores, alpha=0.1, planned=100)
        >>> ladder.upcoming(4)
        [0, 1, 2, 4]
        >>> ladder.label(0, correct=False)
        >>> ladder.undo(0)
        >>> while (i := ladder.next()) is not None:
        ...     ladder.label(i, correct=scores[i] > 0.5)
        >>> ladder.threshold, ladder.coverage
        (0.9, 0.75)
    """

    def __init__(
        self,
        reference_scores: Iterable[float | None],
        pool_scores: Iterable[float | None],
        alpha: float = 0.1,
        delta: float = 0.1,
        planned: int = 300,
        *,
        reference_claims: Iterable[int] | None = None,
        pool_claims: Iterable[int] | None = None,
    ) -> None:
        alpha, delta = validate_share("alpha", alpha), validate_share("delta", delta)
        if not _is_count(planned) or not 1 <= planned <= MOST_PLANNED:
            raise InputError(f"planned must be a whole number from 1 to {MOST_PLANNED:,}, not {planned!r}.")
        scores = _scores(reference_scores, "reference_scores")
        if not len(scores):
            raise InputError("reference_scores is empty. The rungs are set from about 1,000 scores.")
        claims = None if reference_claims is None else _claims(reference_claims, "reference_claims", scores)
        self._begin(place(scores, claims, alpha, delta, int(planned)), pool_scores, pool_claims)

    def _begin(self, rungs: Rungs, scores: Iterable[float | None], claims: Iterable[int] | None) -> None:
        if (claims is None) != (rungs.max_claims is None):
            raise InputError("A cap on claims needs both reference_claims and pool_claims.")
        self.rungs, self._scores = rungs, _scores(scores, "pool_scores")
        self._claims = np.ones(len(self._scores))
        if claims is not None and rungs.max_claims:
            # Answers are kept in proportion to their claims, so their mean loss is the share of wrong claims.
            self._claims, draw = _claims(claims, "pool_claims", self._scores), random.Random(rungs.seed)
            least = rungs.max_claims * np.array([draw.random() for _ in self._scores])
            self._scores[(self._claims <= least) | (self._claims > rungs.max_claims)] = -np.inf
        self._losses, self._count = np.full(len(self._scores), np.nan), 0
        self._members: dict[int, NDArray[np.intp]] = {}
        self._passed: set[tuple[int, float]] = set()

    def label(self, i: int, correct: bool | None = None, *, wrong_claims: int | None = None) -> None:
        """Record or change the label of answer `i` of the pool.

        If `correct` is None, it is skipped and counts as wrong. With a cap on claims, give the number of
        `wrong_claims`: without it, every claim of an answer that is not correct counts as wrong.
        """
        self._validate_index(i)
        if correct not in (True, False, None):
            raise InputError(f"correct must be True, False or None, not {correct!r}.")
        loss = float(not correct)
        if wrong_claims is not None:
            if not self.rungs.max_claims:
                raise InputError("wrong_claims needs a ladder with reference_claims and pool_claims.")
            if not _is_count(wrong_claims) or not 0 <= wrong_claims <= self._claims[i] * (not correct):
                most = f"{self._claims[i] * (not correct):.0f}"
                raise InputError(f"wrong_claims must be from 0 to {most} here, not {wrong_claims!r}.")
            loss = wrong_claims / max(self._claims[i], 1)
        self.undo(i)
        self._losses[i], self._count = loss, self._count + 1

    def undo(self, i: int) -> None:
        """Remove the label of answer `i`, if it has one."""
        self._validate_index(i)
        if not np.isnan(self._losses[i]):
            self._losses[i], self._count, self._passed = np.nan, self._count - 1, set()

    def next(self, past_plan: bool = False) -> int | None:
        """Return the index in the pool of the answer to label next, or None if `status` is not `climbing`.

        With `past_plan`, it goes on after the planned labels. The promise still holds.
        """
        if self._count >= self.rungs.planned and not past_plan:
            return None
        if (front := self._front()) is None:
            return None
        members, counted = self._members_of(front[0]), len(self._losses_of(front[0]))
        return int(members[counted]) if counted < len(members) else None

    def upcoming(self, n: int, past_plan: bool = False) -> list[int]:
        """Return up to `n` answers to label next, for several reviewers. `past_plan` is as in `next`.

        They are the ones that `next` would give if each were right, so a wrong one wastes few of the others.
        """
        ahead, found = copy.copy(self), list[int]()
        ahead._losses, ahead._passed = self._losses.copy(), set(self._passed)
        while len(found) < n and (i := ahead.next(past_plan)) is not None:
            ahead.label(i, True)
            found.append(i)
        return found

    @property
    def threshold(self) -> float | None:
        """Emit at this score or above. It is None if no rung has passed."""
        return rung.threshold if (rung := self.certified) else None

    @property
    def coverage(self) -> float:
        """The share of the reference that `threshold` emits."""
        return rung.coverage if (rung := self.certified) else 0.0

    @property
    def max_claims(self) -> int | None:
        """With a cap on claims, the promise holds only if replies with more claims than this are withheld."""
        return self.rungs.max_claims

    @property
    def labels(self) -> int:
        """The number of labels given."""
        return self._count

    @property
    def status(self) -> Literal["climbing", "top", "spent", "out of answers"]:
        """`climbing`, or why `next` gives None: at the `top`, the plan `spent`, or the pool too small."""
        if self._front() is None:
            return "top"
        if self.next(past_plan=True) is None:
            return "out of answers"
        return "spent" if self._count >= self.rungs.planned else "climbing"

    @property
    def certified(self) -> Rung | None:
        """The highest rung that has passed, or None."""
        best, _ = self._climb()
        return None if best < 0 else self._rung(best)

    @property
    def testing(self) -> Rung | None:
        """The rung that the next label is for, or None at the top."""
        return self._rung(front[0]) if (front := self._front()) else None

    def _members_of(self, rung: int) -> NDArray[np.intp]:
        """The indices of the pool's answers that test a rung, in order."""
        if rung not in self._members:
            self._members[rung] = np.flatnonzero(self._scores >= self.rungs.thresholds[rung])
        return self._members[rung]

    def _losses_of(self, rung: int) -> Floats:
        """The losses, from 0 to 1, of a rung's answers before its first unlabelled one."""
        losses = self._losses[self._members_of(rung)[: self._count + 1]]
        gaps = np.isnan(losses)
        return losses[: gaps.argmax()] if gaps.any() else losses

    def _front(self) -> tuple[int, float] | None:
        """The rung to work on and its share of delta, or None at the top."""
        best, fronts = self._climb()
        fronts = [front for front in fronts if front[0] > best]
        if len(fronts) < 2:
            return fronts[0] if fronts else None
        low, high = fronts
        if len(self._losses_of(low[0])) == len(self._members_of(low[0])):
            return high
        if len(self._losses_of(high[0])) == len(self._members_of(high[0])):
            return low
        chance = self._chance(*high)
        return high if chance >= _WORTH_TRYING or chance > self._chance(*low) else low

    def _climb(self) -> tuple[int, list[tuple[int, float]]]:
        """The highest rung passed, or -1, and the rung where each start's climb is stuck, with its share.

        A rung that passes hands its share of delta to the next.
        """
        best, fronts, share = -1, [], 1 - self.rungs.high_share
        for rung in range(len(self.rungs.thresholds)):
            if rung and rung == self.rungs.high_start:
                share = 1.0 if share else self.rungs.high_share
            if not share:
                continue
            if (rung, share) in self._passed or self.rungs.passes(self._losses_of(rung), share).any():
                self._passed.add((rung, share))
                best = rung
            else:
                fronts.append((rung, share))
                share = 0.0
        return best, fronts

    def _chance(self, rung: int, share: float) -> float:
        """Roughly how likely a rung is to pass on the labels that are left. It only steers the asking."""
        losses, rungs = self._losses_of(rung), self.rungs
        wrong, left = losses.sum(), max(rungs.planned - self._count, rungs.planned // 4, 1)
        room = min(int(rungs.most_errors(len(losses) + left, share)[-1]) - round(wrong), left)
        return boundary.chance_of_at_most(room, left, 1 + wrong, 1 / rungs.alpha + len(losses) - wrong)

    def _rung(self, rung: int) -> Rung:
        losses, rungs = self._losses_of(rung), self.rungs
        return Rung(rung, rungs.thresholds[rung], rungs.coverages[rung], len(losses), float(losses.sum()))

    def _validate_index(self, i: int) -> None:
        if not _is_count(i) or not 0 <= i < len(self._scores):
            raise InputError(f"{i!r} is not an index in the pool, which has {len(self._scores):,} answers.")


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _scores(values: Iterable[float | None], name: str) -> Floats:
    try:
        is_numeric = isinstance(values, np.ndarray) and values.dtype != object
        scores = np.array(values if is_numeric else [-np.inf if v is None else v for v in values], float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a flat list of numbers.") from None
    if scores.ndim != 1:
        raise InputError(f"{name} must be a flat list of numbers.")
    if (bad := np.isnan(scores) | np.isposinf(scores)).any():
        raise InputError(f"{name}[{bad.argmax()}] is NaN or infinite. Use None for an answer never emitted.")
    return scores


def _claims(values: Iterable[int], name: str, scores: Floats) -> Floats:
    counts = _scores(values, name)
    if len(counts) != len(scores) or (counts < 0).any() or (counts != counts.round()).any():
        raise InputError(f"{name} must hold a whole number, 0 or more, for each of {len(scores):,} scores.")
    return counts
