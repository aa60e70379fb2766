"""Learn-then-Test for whole policies, and how delta is spent across attempts.

The policies and their order come from the fitting rows alone. Given that a policy emits m of the certifying
rows, its k errors are Binomial(m, risk), so BinomialCDF(k; m, alpha) is a p-value for "risk > alpha". A
sequence stops at its first failure, so with probability 1 - level no policy that passed is over the cap.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np

from mstack.hashing import hashed
from mstack.learn.certify.boundary import chance_of_at_most
from mstack.learn.certify.threshold import fewest_emitted
from mstack.learn.fit.replay import Board, Figures
from mstack.learn.fit.solver import Solved
from mstack.store.registry import Attempt, Registry

FITTING_SHARE = 0.4
_FIRST_ATTEMPT = 0.8  # of delta; each later one gets half of what is left
_LIKELY = 0.75  # the chance of passing that counts as likely


def is_fitting(group: str) -> bool:
    """Whether a group's rows are for fitting, and not for certifying. A hash decides, so it never changes."""
    return int(hashed(["split", group])[:8], 16) < FITTING_SHARE * 16**8


def overlapping(attempts: Sequence[Attempt], rows: Collection[str]) -> list[Attempt]:
    """The attempts that tested on any of these rows."""
    return [attempt for attempt in attempts if any(row in rows for row in attempt.rows)]


def level(delta: float, earlier: Sequence[Attempt]) -> float:
    """The share of delta for the next attempt, so that the sum on overlapping rows stays within delta."""
    return (delta - sum(attempt.spent for attempt in earlier)) / 2 if earlier else _FIRST_ATTEMPT * delta


def share(delta: float, test: str, rows: Collection[str], attempts: Sequence[Attempt]) -> float:
    """The share of delta that a test has paid for, or else the one that it would get after these attempts."""
    own = next((attempt for attempt in attempts if attempt.test == test), None)
    return own.spent if own else level(delta, overlapping(attempts, rows))


def charge(registry: Registry, route: str, kind: str, attempt: Attempt, delta: float) -> None:
    """Store an attempt. Raise InputError if another process has taken its share since that was worked out."""
    rows = set(attempt.rows)
    registry.add_attempt(route, kind, attempt, lambda made: max(share(delta, attempt.test, rows, made), 0))


def allowed_errors(m: int, alpha: float, level: float) -> int:
    """The most errors with which m emitted answers pass the test, or -1 if even none is too many."""
    from scipy.special import bdtr

    return (
        int((bdtr(np.arange(min(int(alpha * m + 3 * math.sqrt(m)), m) + 1), m, alpha) <= level).sum()) - 1
        if m
        else -1
    )


def chance(one: Solved, n: int, alpha: float, level: float) -> float:
    """The probability that a policy passes on n new rows.

    It is beta-binomial, as the fitting rows leave the policy's risk uncertain.
    """
    m = round(one.did.coverage * n)
    a, b = one.expected_wrong + 0.5, one.did.emitted - one.expected_wrong + 0.5
    return chance_of_at_most(allowed_errors(m, alpha, level), m, a, b)


def from_likeliest(sequence: list[Solved], n: int, alpha: float, level: float) -> tuple[list[Solved], float]:
    """The sequence from the policy most likely to pass onwards, and that policy's chance.

    The test stops at its first failure, and a policy that emits too few answers cannot pass.
    """
    chances = [round(chance(one, n, alpha, level), 3) for one in sequence]
    return (sequence[int(np.argmax(chances)) :], max(chances)) if sequence else ([], 0.0)


def passing(
    sequence: Sequence[Solved], board: Board, alpha: float, level: float
) -> list[tuple[Solved, Figures]]:
    """Test the policies in order until one fails. Return those that passed, each with its figures."""
    passed = []
    for one in sequence:
        figures = board.replay(one.rule).figures()
        if figures.wrong > allowed_errors(figures.emitted, alpha, level):
            break
        passed.append((one, figures))
    return passed


def is_likely(coverage: float, risk: float, n: int, alpha: float, level: float) -> bool:
    """Whether a policy with these true rates would mostly pass on n certifying rows."""
    from scipy.special import bdtr

    m = round(coverage * n)
    allowed = allowed_errors(m, alpha, level)
    return allowed >= 0 and bdtr(allowed, m, risk) >= _LIKELY


def labels_needed(rates: Sequence[tuple[float, float]], alpha: float, level: float) -> int | None:
    """About how many labelled rows in all a test needs, given each policy's coverage and risk.

    It is None if no number within reach is likely to be enough.
    """
    hopeful = [(coverage, risk) for coverage, risk in rates if risk < alpha]
    n = float(fewest_emitted(alpha, level))
    while hopeful and n < 100_000:
        if any(is_likely(*rate, round(n), alpha, level) for rate in hopeful):
            return math.ceil(n / (1 - FITTING_SHARE) / 10) * 10
        n *= 1.1
    return None


def rates_of(sequence: Sequence[Solved]) -> list[tuple[float, float]]:
    """Each policy's coverage and expected risk on the fitting rows."""
    return [(one.did.coverage, one.risk) for one in sequence]
