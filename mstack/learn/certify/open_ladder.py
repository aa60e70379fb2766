"""A ladder that can be made from stored rungs, and whose workings a route's labelling can read."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mstack.learn.certify.ladder import Ladder
from mstack.learn.certify.rungs import Floats, Rungs


class OpenLadder(Ladder):
    """A `Ladder` with the members that only M-Stack itself needs."""

    @classmethod
    def resume(
        cls, rungs: Rungs, pool_scores: Iterable[float | None], pool_claims: Iterable[int] | None = None
    ) -> OpenLadder:
        """Return a ladder with an earlier one's `rungs` and no labels. The pool may have grown at its end."""
        ladder = cls.__new__(cls)
        ladder._begin(rungs, pool_scores, pool_claims)
        return ladder

    def members(self, rung: int) -> NDArray[np.intp]:
        """Return the indices of the pool's answers that test a rung, in order."""
        return self._members_of(rung)

    def losses(self, rung: int) -> Floats:
        """Return the losses, from 0 to 1, of a rung's answers before its first unlabelled one."""
        return self._losses_of(rung)

    def answers(self) -> tuple[NDArray[np.intp], Floats]:
        """Return the lowest rung, and the loss or NaN, of each answer that tests any rung, in order."""
        members = self.members(len(self.rungs.thresholds) - 1)
        lowest = np.searchsorted(-np.array(self.rungs.thresholds), -self._scores[members])
        return lowest, self._losses[members]

    def front(self) -> tuple[int, float] | None:
        """Return the rung to work on and its share of delta, or None at the top."""
        return self._front()
