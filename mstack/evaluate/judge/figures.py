"""The figures, dates and times that a text holds, in any of the ways that languages write numbers."""

from __future__ import annotations

import functools
import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction

from mstack.text.quantities import MONTHS, Quantity, quantities, standard_dates
from mstack.text.references import links, phones

_DIGITS = re.compile(r"\d{1,30}(?:[.,'’]\d{1,30}| \d{3}(?!\d)){0,9}")
_SPELLINGS = {  # a pattern, and its decimal mark
    re.compile(r"(?:\d{1,3}(?:,\d\d)*(?:[,'’ ]\d{3})+|\d+)(?:\.\d+)?"): ".",
    re.compile(r"(?:\d{1,3}(?:[.'’ ]\d{3})+|\d+)(?:,\d+)?"): ",",
}
_DATE = re.compile(rf"\b\d\d? (?:{'|'.join(MONTHS)})")
_NAMES = [name[:3] for name in MONTHS]
_NAMED_MONTH = re.compile(rf"\b({'|'.join([*MONTHS, *_NAMES, 'Sept'])})\.?,? (?:of )?(\d{{4}})\b")
_NUMBERED_MONTH = re.compile(r"(?<![\d/.-])(?:(\d{4})-(0[1-9]|1[0-2])|(0?[1-9]|1[0-2])/(\d{4}))(?![\d/-])")
# A day of the month, or a count that a source may give in words of any language. The judge reads those.
_SMALL = 31
_MONEY = ("dollars", "euros", "pounds", "yen")


@dataclass(frozen=True)
class Figures:
    """The numbers, measures and dates that some texts hold, to look up a claim's figures in."""

    numbers: frozenset[Fraction]
    measures: frozenset[tuple[str, Fraction]]  # what a unit measures, and the amount in its base unit
    dates: frozenset[str]  # a day and a month, where the text is English or the date is in ISO form
    months: frozenset[tuple[int, int]]  # a year and a month, with or without a day

    @classmethod
    def of(cls, *texts: str) -> Figures:
        """The figures of the texts. A number that can be read in several ways counts as each of them."""
        each = [_in_line(line) for text in texts for line in text.splitlines()]
        return cls(
            frozenset().union(*(one.numbers for one in each)),
            frozenset().union(*(one.measures for one in each)),
            frozenset().union(*(one.dates for one in each)),
            frozenset().union(*(one.months for one in each)),
        )

    def __or__(self, other: Figures) -> Figures:
        return Figures(
            self.numbers | other.numbers,
            self.measures | other.measures,
            self.dates | other.dates,
            self.months | other.months,
        )

    def lacks(self, claim: str, only_money: bool = False) -> str | None:
        """The first figure of a claim that is not here, of those that are worth an exact check.

        Those are amounts of money and, unless `only_money`, percentages, decimal measures and large numbers.
        """
        claim = _without_addresses(unicodedata.normalize("NFKC", claim))
        for run in _DIGITS.finditer(claim):
            if _readings(run[0]) & self.numbers:  # as most are, and reading units takes far longer
                continue
            own = next((q for q in quantities(claim) if q.start < run.end() and run.start() < q.end), None)
            values = _readings(run[0]) | ({abs(Fraction(own.number))} if own else set())
            kind, around = own and own.kind, claim[max(run.start() - 2, 0) : run.end() + 2]
            if values & {0, *self.numbers} or kind == "clock" or (own and _measure(own) in self.measures):
                continue
            if kind in _MONEY or any(unicodedata.category(sign) == "Sc" for sign in around):
                return run[0]
            groups = list(map(int, re.findall(r"\d+", run[0])))
            is_exact = "%" in around or (kind and len(groups) > 1)
            if not only_money and (is_exact or not all(map(self._may_hold, groups))):
                return run[0]
        return None

    def _may_hold(self, number: int) -> bool:
        """Whether a whole number is here, is a year that is here in two digits, or is too small to check."""
        is_a_year = 1900 <= number < 2100 and number % 100 in self.numbers  # as in 3/27/26
        return number <= _SMALL or number in self.numbers or is_a_year

    def lacks_moment(self, claim: str) -> str | None:
        """The first date, month of a year or time of day of a claim that is not here."""
        text = standard_dates(claim)
        dates = [date for date in _DATE.findall(text) if date not in self.dates]
        dates += [said for month, said in _months(_DATE.sub("", text)).items() if month not in self.months]
        # "At 3:30" may mean the afternoon.
        hours = {amount % 12 for kind, amount in self.measures if kind == "clock"}
        times = [q for q in quantities(claim) if q.kind == "clock" and _measure(q)[1] % 12 not in hours]
        return next(iter([*dates, *(claim[q.start : q.end] for q in times)]), None)


def _months(text: str) -> dict[tuple[int, int], str]:
    """Each year and month in a text, such as "Sept 2026", "2026-09" or "9/2026", with how it is written."""
    named = {(int(m[2]), _NAMES.index(m[1][:3]) + 1): m[0] for m in _NAMED_MONTH.finditer(text)}
    return named | {(int(m[1] or m[4]), int(m[2] or m[3])): m[0] for m in _NUMBERED_MONTH.finditer(text)}


@functools.lru_cache(maxsize=4096)  # a source's lines come again with each reply
def _in_line(line: str) -> Figures:
    line = unicodedata.normalize("NFKC", line)
    found = quantities(line)
    numbers = {abs(Fraction(one.number)) for one in found if one.kind != "clock"}
    for run in (runs := _DIGITS.findall(line)):
        numbers |= _readings(run)
        numbers |= {value for cell in run.split(",") for value in _readings(cell)}  # as in a CSV row
        if " " in run or not _readings(run):  # it may be several numbers, or a date
            numbers |= set(map(Fraction, re.findall(r"\d+", run)))
    measures = frozenset(_measure(one) for one in found if one.kind)
    line = standard_dates(line) if runs else ""  # a date has digits
    return Figures(frozenset(numbers), measures, frozenset(_DATE.findall(line)), frozenset(_months(line)))


@functools.lru_cache(maxsize=4096)
def _readings(run: str) -> frozenset[Fraction]:
    """The values that a run of digits can have: "1,200" is 1200 in English, and 1.2 in German."""
    return frozenset(
        Fraction(re.sub(rf"[^\d{mark}]", "", run).replace(",", "."))
        for pattern, mark in _SPELLINGS.items()
        if pattern.fullmatch(run)
    )


def _measure(quantity: Quantity) -> tuple[str, Fraction]:
    return quantity.kind or "", Fraction(quantity.number * quantity.size).limit_denominator(10**9)


def _without_addresses(text: str) -> str:
    """The text with its links and phone numbers blanked out, as they have a check of their own."""
    for start, end, *_ in (*links(text), *phones(text)):
        text = text[:start] + " " * (end - start) + text[end:]
    return text
