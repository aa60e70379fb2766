"""Comparing a reply's table with a source's, cell by cell, where both name a row and a column alike.

The models read a whole row, and one changed "Yes" in it hardly moves them.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from mstack.episode import Claim
from mstack.evaluate.local.entailment import decide
from mstack.evaluate.local.signs import CROSSES, TICKS
from mstack.evaluate.local.windows import Nearby, Spot
from mstack.text.documents.rows import Cells
from mstack.text.quantities import by_value, quantities
from mstack.text.words import wording

_YES = re.compile(rf"yes|true|[{TICKS}]\ufe0f?(?: ?yes)?")
_NO = re.compile(rf"no|false|[—–-]|[{CROSSES}]\ufe0f?(?: ?no)?")
_WORD = re.compile(r"\w+|[<>≤≥+]")


class _Entry(NamedTuple):
    """A value with the names of its row and column, in no order, so that a transposed table has the same."""

    address: frozenset[frozenset[str]]
    value: str  # in one spelling
    label: str


def by_cells(claim: Claim, row: Cells, evidence: Nearby) -> Claim | None:
    """The claim with its verdict, if its row goes against a source's cell or has only such cells' values."""
    theirs = [(one, spot) for spot in evidence.ranked for one in _entries(spot.statement.cells)]
    ours, agreeing = _entries(row), list[Spot]()
    for own in ours:
        twins = [(one, spot) for one, spot in theirs if one.address == own.address]
        if twins and all(one.value == own.value for one, _ in twins):
            agreeing.append(twins[0][1])
        elif twins and all(_differ(own.value, one.value, theirs) for one, _ in twins):
            claim = replace(claim, why=f"The source's table has another value for {own.label}.")
            return decide(claim, "contradicted", 0.0, (twins[0][1],))
    is_a_copy = ours and len(agreeing) == len(ours)
    return decide(claim, "supported", 1.0, tuple(agreeing)) if is_a_copy else None


def _differ(ours: str, theirs: str, table: Sequence[tuple[_Entry, Spot]]) -> bool:
    """Whether two values cannot both be right. A new amount may be worked out, and words may be reworded."""
    if {ours, theirs} == {"yes", "no"}:
        return True
    if ours == theirs or not all(re.fullmatch(r"[\d.]+(?: [a-z]+)?", one) for one in (ours, theirs)):
        return False
    figures = [quantities(one) for one in (ours, theirs)]
    is_alike = all(figures) and ours.partition(" ")[2] == theirs.partition(" ")[2]
    return is_alike and any(one.value == ours for one, _ in table)


@functools.lru_cache(maxsize=4096)
def _entries(row: Cells) -> tuple[_Entry, ...]:
    return tuple(_read(row)) if row else ()


def _read(row: Cells) -> Iterator[_Entry]:
    (corner, name), *cells = row
    for label, value in cells:
        # Under the corner "Plan", "Team plan" is the row "Team".
        address = (_words(name) - _words(corner) or _words(name), _words(label))
        yield _Entry(frozenset(address), _value(value), f'"{name}" and "{label}"')


def _words(name: str) -> frozenset[str]:
    return frozenset(_WORD.findall(name.casefold())) - {"per"}


def _value(cell: str) -> str:
    said = wording(cell)
    return "yes" if _YES.fullmatch(said) else "no" if _NO.fullmatch(said) else wording(by_value(cell))
