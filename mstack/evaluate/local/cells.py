"""Checking that a value which a claim takes from a table comes from the row and column that the claim names.

Shown a whole row, NLI models often pass the value of the next column, though they like the right one better.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from mstack.evaluate.local.windows import Nearby, Spot, Window, premise, value_terms
from mstack.text.documents.headers import is_a_value, is_figure
from mstack.text.documents.rows import in_words, unit_kind
from mstack.text.nli import infer
from mstack.text.quantities import MONEY, Quantity, quantities, standard_dates

_MOST_RIVALS = 3  # for one value
_LONGEST_VALUE = 40  # characters; a longer cell is prose
# In log odds, how much better the NLI model must like the claim than the claim with a rival's value.
_LEAD_OVER_NAMED = 3.0
_LEAD_OVER_EQUAL = -3.0


class _Cell(NamedTuple):
    """A value in a row, and the terms of the claim that are in its header, its row's name or its heading."""

    spot: Spot
    column: int
    value: str
    figure: Quantity | None
    named: frozenset[str]

    @property
    def label(self) -> str:
        return self.spot.statement.cells[self.column][0]


def misplaced(claim: str, grounds: Window, evidence: Nearby, question: str, nli: str) -> Window:
    """The row with the right value, if the claim takes one of its values from another cell. Else nothing."""
    if not any(spot.statement.cells for spot in grounds):
        return ()
    claim = standard_dates(claim)
    cells, prose = list(_cells(claim, evidence)), premise(tuple(s for s in grounds if not s.statement.cells))
    taken = {cell: span for cell in cells if (span := _span(cell, claim))}
    for start, end in dict.fromkeys(taken.values()):
        holder = max(
            (cell for cell in taken if taken[cell] == (start, end)), key=lambda cell: len(cell.named)
        )
        if _span(holder, prose):
            continue
        rivals = [cell for cell in cells if cell not in taken and _competes(cell, holder)]
        rivals = [cell for cell in rivals if not _is_beside_the_price(cell, holder, cells)]
        rivals.sort(key=lambda cell: -len(cell.named))
        for rival in rivals[:_MOST_RIVALS]:
            own = _odds(holder, claim, question, nli)
            other = _odds(rival, claim[:start] + rival.value + claim[end:], question, nli)
            is_like = (
                holder.figure
                and rival.figure
                and holder.figure.kind
                and holder.figure.kind == rival.figure.kind
            )
            lead = _LEAD_OVER_EQUAL if rival.named == holder.named else _LEAD_OVER_NAMED if is_like else 0.0
            if own - other < lead and (other > 0 or lead > 0):
                return (rival.spot,)
    return ()


def narrowed(claim: str, evidence: Nearby) -> tuple[str, Window] | None:
    """The one cell that the claim names and takes its value from, in words, and its row.

    The other cells of a row can hide that it entails the claim, and so can a unit that stands in a title.
    """
    claim = standard_dates(claim)
    cells = list(_cells(claim, evidence))
    best = max(cells, key=lambda cell: len(cell.named), default=None)
    if not best or not (span := _span(best, claim)) or any(c.named == best.named for c in cells if c != best):
        return None
    row, value = best.spot.statement, best.value
    if best.figure and not best.figure.kind and (kind := quantities(claim[span[0] : span[1]])[0].kind):
        words = re.findall(r"[^\W\d]+|[^\w\s]", f"{row.heading} {row.text}")
        value = claim[span[0] : span[1]] if {kind} == set(map(unit_kind, words)) - {None} else value
    said = in_words((*(row.cells[at] for at in _names(best.spot)), (row.cells[best.column][0], value)))
    return f"{row.heading}: {said}" if row.heading else said, (best.spot,)


def _names(spot: Spot) -> list[int]:
    """The cells that say whose row it is: those before its figures, or all its words if it opens with one."""
    figures = [at for at, (_, value) in enumerate(spot.statement.cells) if is_figure(value)]
    if figures[:1] == [0]:
        return [at for at in range(len(spot.statement.cells)) if at not in figures[1:]]
    return list(range(figures[0] if figures else 1))


def _cells(claim: str, evidence: Nearby) -> Iterator[_Cell]:
    said = value_terms(claim)
    for spot in (spot for spot in evidence.ranked if spot.statement.cells):
        row, names = spot.statement, _names(spot)
        for column, (label, value) in list(enumerate(row.cells))[1:]:
            value = standard_dates(value)
            figures = quantities(value) if is_figure(value) else ()
            if len(value) <= _LONGEST_VALUE and column not in names:
                address = " , ".join([row.heading, label, *(row.cells[at][1] for at in names)])
                figure = figures[0] if len(figures) == 1 else None
                yield _Cell(spot, column, value, figure, value_terms(address) & said)


def _span(cell: _Cell, text: str) -> tuple[int, int] | None:
    """Where a text has a cell's value."""
    if cell.figure:
        return next(((q.start, q.end) for q in quantities(text) if q.equals(cell.figure)), None)
    found = cell.value.lower() not in ("yes", "no") and re.search(
        rf"(?<!\w){re.escape(cell.value)}(?!\w)", text, re.I
    )
    return found.span() if found else None


def _competes(rival: _Cell, holder: _Cell) -> bool:
    """Whether the claim names a cell better than the one that holds its value, or as well and in its row."""
    if rival.spot.document is not holder.spot.document or rival.value.lower() in ("yes", "no"):
        return False
    kinds = [cell.figure.kind if cell.figure else "words" for cell in (rival, holder)]
    if rival.named == holder.named:
        return rival.spot == holder.spot and kinds[0] == kinds[1]
    return rival.named > holder.named and (kinds[0] == kinds[1] or "words" in kinds)


def _is_beside_the_price(rival: _Cell, holder: _Cell, cells: list[_Cell]) -> bool:
    """Whether a claim gives a row's price, and only shares a word with the header of another kind of value.

    "Standard delivery is free" does not name the column "Delivery time".
    """

    def is_priced(cell: _Cell) -> bool:
        column = (one for one in cells if one.label == cell.label and one.spot.document is cell.spot.document)
        return any(figure.kind in MONEY for one in column for figure in quantities(one.value))

    is_named_in_part = rival.spot == holder.spot and not value_terms(rival.label) <= rival.named
    return is_named_in_part and is_priced(holder) and not (is_priced(rival) or is_a_value(rival.value))


def _odds(cell: _Cell, claim: str, question: str, nli: str) -> float:
    """The log odds that a cell's row entails a claim, against that it contradicts it."""
    found = infer(nli, premise((cell.spot,)), claim, question)
    return math.log(max(found.entails, 1e-6) / max(found.contradicts, 1e-6))
