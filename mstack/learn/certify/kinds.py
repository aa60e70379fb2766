"""Which kinds of request a certificate covers.

A test speaks of the whole mix of the requests that it was made on. So the kinds are chosen from rows that
take no part in it, other kinds are left out of it, and the drift tests watch the mix afterwards.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from mstack.learn.drift.martingale import Tally

_LEAST_SHARE, _LEAST_ROWS = 0.1, 5  # a rarer kind could be always wrong, and the test would hardly notice


def common(traffic: Sequence[Sequence[str]]) -> list[str]:
    """The kinds to cover, commonest first, given each row's kinds as `Request.traffic` names them."""
    counts = Counter(kind for kinds in traffic for kind in kinds)
    usual = Counter(map(tuple, traffic)).most_common(1)[0][0] if traffic else ()
    least = max(_LEAST_SHARE * len(traffic), _LEAST_ROWS)
    chosen = [kind for kind, count in counts.items() if count >= least or kind in usual]
    return sorted(chosen, key=lambda kind: (-counts[kind], kind))


def is_covered(kinds: Iterable[str], covered: Sequence[str]) -> bool:
    """Whether a request of these kinds is among those that are tested."""
    return all(kind in covered for kind in kinds)


def rank_of(kinds: Iterable[str], covered: Sequence[str]) -> float:
    """The feature by which the drift tests watch the mix: higher for a request of a rarer kind."""
    return float(sum(2 ** covered.index(kind) for kind in kinds))


def baseline(traffic: Iterable[Sequence[str]], covered: Sequence[str]) -> dict[str, Tally]:
    """The tally of that feature on the tested rows, or nothing if they are all of one kind."""
    tally = Counter(rank_of(kinds, covered) for kinds in traffic if is_covered(kinds, covered))
    return {"kind": sorted(tally.items())} if len(tally) > 1 else {}
