"""The exact check of a figure's unit: "5 hours" is not "5 business days", nor "$49 a year" a monthly price.

The models see that the source has the number, and mostly overlook the word after it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from mstack.episode import Claim
from mstack.evaluate.local.entailment import ANY_OVERLAP, SAME_TOPIC, decide
from mstack.evaluate.local.windows import Nearby, Spot, premise, value_terms
from mstack.text.quantities import MONEY, Quantity, quantities, standard_dates
from mstack.text.words import terms

_PERIOD = r"(?:minute|hour|day|week|month|year)"
_KIND_OF_PERIOD = re.compile(rf"[ -](?P<word>(?!per\b|every\b)[^\W\d]+)[ -](?P<unit>{_PERIOD})s?\b", re.I)
_SPELLINGS = {"hr": "hour", "dai": "day", "wk": "week", "mo": "month", "yr": "year"}
_SPELLINGS |= {"annum": "year", "annual": "year"}
_RATE = re.compile(
    rf"(?:/ ?|\b(?:per|an?|each|every) )({_PERIOD}|hr|wk|mo|yr|annum)\b"
    r"|\b(hour|dai|week|month|year|annual)ly\b|\b(annual)\b",
    re.IGNORECASE,
)
_BEFORE_A_RATE = re.compile(r"(?: ?/ ?\w+| per \w+)? ?")  # as in "$5 per user per month"
_AFTER_A_LABEL = re.compile(r"(?: (?:price|cost|fee))?\)?(?: is|:) ", re.IGNORECASE)
_REACH = 40  # characters between a figure and its rate
_PERIODS_IN_ANOTHER = (7, 12, 24, 52, 365)
_FAMILIES = {"months": "duration", "ounces": "mass", "spoons": "volume", "inches": "length"}
_FAMILIES |= {"fahrenheit": "celsius"} | dict.fromkeys(MONEY, "money")


class Measure(NamedTuple):
    """A figure with all that a text says of its unit."""

    figure: Quantity
    text: str
    word: str  # the kind of period, as "business" is in "5 business days"
    rate: str  # the period that it is paid or allowed for, if that is written right beside it


Found = list[tuple[Measure, Spot]]


def by_units(claim: Claim, evidence: Nearby, question: str) -> Claim | None:
    """The claim as `contradicted` if it has a source's figure in another unit. Else None."""
    ours = [one for one in _measures(claim.statement) if one.figure.kind]
    if not ours:
        return None
    near = [(one, spot) for spot in evidence.ranked for one in _measures(premise((spot,)))]
    grounds, given = evidence.cover(2), _measures(question)
    for own in ours:
        if any(one.figure.kind and own.figure.equals(one.figure) for one in given):
            continue
        equal = [(one, spot) for one, spot in near if own.figure.equals(one.figure)]
        if not any(one.figure.kind or spot in grounds for one, spot in equal):
            # A figure in words, or one that may be worked out from the user's, often has a twin by chance.
            is_quoted = not given and any(map(str.isdigit, own.text))
            twins = [
                (one, spot)
                for one, spot in near
                if _has_another_unit(own.figure, one.figure)
                and _overlap(claim.statement, own, spot) >= (ANY_OVERLAP if is_quoted else SAME_TOPIC)
            ]
        elif _has_another_rate(claim.statement, own, equal, near) or _adds_a_kind(own, equal, near):
            twins = equal
        else:
            continue
        if spot := next((spot for _, spot in twins if spot in grounds), None):
            claim = replace(claim, why=f'The source gives "{own.text}" with another unit.')
            return decide(claim, "contradicted", 0.0, (spot,))
    return None


def _has_another_unit(ours: Quantity, theirs: Quantity) -> bool:
    families = {_FAMILIES.get(one.kind or "", one.kind) for one in (ours, theirs)}
    return ours.number == theirs.number != 1 and len(families) == 1  # "one day" is often no measure


def _overlap(claim: str, own: Measure, spot: Spot) -> float:
    """The share of the claim's words, apart from a figure, that a statement holds."""
    words = {term for term in terms(claim) if term.isalpha()} - set(terms(own.text))
    return len(words & value_terms(premise((spot,)))) / max(len(words), 1)


def _has_another_rate(claim: str, own: Measure, equal: Found, near: Found) -> bool:
    """Whether the sources give this amount only for other periods, and it is no other amount converted."""
    rates = [_rates_of(one, spot) for one, spot in equal if one.figure.kind]
    # "$39 a month, billed annually" may well come from a column "Annual".
    named = {own.rate, *(_period(rate) for rate in _RATE.finditer(claim) if not rate[1])}
    if not (own.rate and rates) or any(not theirs or named & theirs for theirs in rates):
        return False
    others = (one.figure.number for one, _ in near if one.figure.kind == own.figure.kind)
    pairs = [sorted((own.figure.number, other)) for other in others]
    return not any(small * times == large for small, large in pairs for times in _PERIODS_IN_ANOTHER)


def _rates_of(measure: Measure, spot: Spot) -> set[str]:
    """The periods that a source's figure may be for: its own, or else any that its statement names."""
    return {measure.rate} if measure.rate else set(map(_period, _RATE.finditer(premise((spot,)))))


def _adds_a_kind(own: Measure, equal: Found, near: Found) -> bool:
    """Whether the claim makes business days, say, of plain days, in sources that tell the two apart."""
    if own.word in ("", "calendar") or not any(one.word == own.word for one, _ in near):
        return False
    return not any(one.word or own.word in value_terms(premise((spot,))) for one, spot in equal)


@functools.lru_cache(maxsize=4096)  # neighbouring claims have the same statements near them
def _measures(text: str) -> tuple[Measure, ...]:
    return tuple(_read(standard_dates(text)))


def _read(text: str) -> Iterator[Measure]:
    for figure in quantities(text):
        word, kind = "", None if figure.kind else _KIND_OF_PERIOD.match(text, figure.end)
        if kind and (stems := terms(kind["word"])):
            word, unit = stems[0], quantities(f"1 {kind['unit']}")[0]
            figure = figure._replace(end=kind.end(), kind=unit.kind, size=unit.size)
        rates = list(_RATE.finditer(text, max(figure.start - _REACH, 0), figure.end + _REACH))
        after = [rate for rate in rates if _BEFORE_A_RATE.fullmatch(text, figure.end, rate.start())]
        before = [rate for rate in rates if _AFTER_A_LABEL.fullmatch(text, rate.end(), figure.start)]
        rate = next(map(_period, after + before), "")
        yield Measure(figure, text[figure.start : after[0].end() if after else figure.end], word, rate)


def _period(rate: re.Match[str]) -> str:
    written = (rate[1] or rate[2] or rate[3]).lower()
    return _SPELLINGS.get(written, written)
