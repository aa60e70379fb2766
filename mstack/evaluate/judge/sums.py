"""Recomputing a sum that the judge gave, with numbers, dates or times of day."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from dateutil.relativedelta import relativedelta

from mstack.evaluate.judge.figures import Figures
from mstack.evaluate.verifiers.arithmetic import is_close, shown
from mstack.evaluate.verifiers.formulas import Formula, formula
from mstack.text.quantities import SCALES

_LONGEST = 300
_MONTH = r"\d{4}-\d\d"
_MOMENT = rf"{_MONTH}(?:-\d\d(?:[ T]\d\d?:\d\d)?)?|\d\d?:\d\d"
_UNIT = r"(?:business |working )?day|week|month|year|hour|minute"
_SHIFT = re.compile(rf" ?([-+]) ?(\d{{1,5}}) ({_UNIT})s?")
_SHIFTED = re.compile(rf"({_MOMENT})((?:{_SHIFT.pattern})+) ?= ?(?P<result>{_MOMENT})")
_APART = re.compile(rf"({_MOMENT}) ?- ?({_MOMENT}) ?= ?(\d{{1,9}}(?:\.\d{{1,9}})?) ({_UNIT})s?")
_SECONDS = {"minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_OPERAND = re.compile(r"([*/×÷]\s*)?(\d+(?:\.\d+)?)(?=%?(\s*[*/×÷])?)")
# A count that a user wrote in words, or a change of unit. Only a factor may be one of these.
_FACTORS = {*range(13), 24, 30, 50, 52, 60, 100, 365, 1000, 1024, 10**4, 10**6}
_NOT_FOUND = "The judge's sum uses {}, which is not in the evidence that it cited."


class Worked(NamedTuple):
    """The outcome of recomputing one sum."""

    result: str  # as the judge gave it
    fault: str = ""  # why that result is not confirmed
    is_wrong: bool = False  # whether the sum itself is false, wherever its numbers came from
    is_a_moment: bool = False  # whether the result is a date, a month or a time of day
    value: Fraction | None = None  # of a sum of numbers that holds but for its rounding, before any

    def is_in(self, claim: str) -> bool:
        """Whether a claim states the result. A sum that only led the judge there cannot fail it."""
        ours, theirs = Figures.of(self.result), Figures.of(claim)
        return not theirs.lacks_moment(self.result) if self.is_a_moment else ours.numbers <= theirs.numbers


def rework(written: str, operands: Figures, exact: Mapping[str, Fraction] | None = None) -> Worked | None:
    """Recompute a sum such as "42 + 6 = 48", and look for its operands among the evidence's figures.

    `exact` has the unrounded value of each earlier result. It returns None if the sum cannot be read, and
    then the sum confirms nothing.
    """
    written = " ".join(written.replace("−", "-").split())
    try:
        if len(written) > _LONGEST:
            return None
        if found := _SHIFTED.fullmatch(written):
            return _shifted(found[1], _SHIFT.findall(found[2]), found["result"], operands)
        if found := _APART.fullmatch(written):
            return _apart(found[1], found[2], found[3], found[4], operands)
    except (ValueError, OverflowError):  # no such date
        return None
    return _with_numbers(written, operands, exact or {})


def _with_numbers(written: str, operands: Figures, exact: Mapping[str, Fraction]) -> Worked | None:
    """Recompute a sum of plain numbers."""
    bare = re.sub(r"(?<=\d),(?=\d{3}(?!\d))|[^\W\d_]{2,}|[$€£¥]", "", written)  # units say nothing here
    sides = [formula(side.strip()) for side in re.split(r"[=≈]", bare)]
    left, right = sides[0], sides[-1]
    if len(sides) < 2 or not (left and right) or left.letters or not re.fullmatch(r"-?[\d.]+%?", right.text):
        return None
    if (value := left.at({})) is None:
        return None
    result = right.text.strip("-%")
    if not is_close(left, right, rounded="≈" in written):
        if _mixes_scales(written, value, right):  # as from a table in thousands to a claim in millions
            return Worked(
                result, "The judge's sum mixes scales. Each change of scale needs a step of its own."
            )
        return Worked(result, f"{left.text} is {shown(value)}, not {right.text}.", is_wrong=True)
    for before, digits, after in _OPERAND.findall(left.text):
        number = Fraction(digits)
        # A rate of 15% may be written as 0.15, 0.85 or 1.15.
        rates = {100 * number, 100 * abs(number - 1)} if "." in digits and number < 2 else set()
        is_free = number in (_FACTORS if before or after else (0, 1, 100))
        if not (is_free or ({number} | rates) & operands.numbers):
            return Worked(result, _NOT_FOUND.format(digits))
    # In the result's own unit, which may be a percentage where the sum gave a share.
    size = exact.get(left.text.strip("-%"), abs(Fraction(value)))
    value = min((size, size * 100, size / 100), key=lambda one: abs(one - Fraction(result)))
    is_rounded = _rounds_to(value, result, loosely="≈" in written)
    fault = f"That is {float(value):.{len(result) + 2}g}, which does not round to {result}."
    return Worked(result, "" if is_rounded else fault, value=value)


def _mixes_scales(written: str, value: Any, right: Formula) -> bool:
    """Whether a sum names several scales, or is out by just a factor of a thousand, a million or so."""
    scaled = (formula(f"{Decimal(float(value)).scaleb(power):.9f}") for power in (-9, -6, -3, 3, 6, 9))
    is_out_by_a_scale = any(one and is_close(one, right, rounded=False) for one in scaled)
    return is_out_by_a_scale or sum(scale in written.lower() for scale in SCALES) > 1


def _rounds_to(value: Fraction, result: str, loosely: bool) -> bool:
    """Whether each decimal place of a result is right. A whole number claims no such precision.

    "About 12.50" or "about 1.5" may be rounded to a half.
    """
    places = result.partition(".")[2]
    places = places.rstrip("0") if loosely else places
    unit = Fraction(1, 2) if loosely and places == "5" else Fraction(1, 10 ** len(places))
    return not places or abs(value - Fraction(result)) <= unit / 2


def _shifted(start: str, shifts: list[tuple[str, str, str]], result: str, operands: Figures) -> Worked:
    """Recompute a date or time that is shifted by some periods, as in "2026-03-02 + 14 days = 2026-03-16"."""
    if _has_no_day(start, operands) and all(unit in ("month", "year") for _, _, unit in shifts):
        start, result = start[:7], result[:7]  # the day was made up, so the sum confirms only a month
    moment = _moment(start)
    for sign, count, unit in shifts:
        if " " in unit:
            day = np.busday_offset(moment.date(), int(sign + count), "backward" if sign == "+" else "forward")
            moment = datetime.fromisoformat(f"{day} {moment.time()}")
        else:
            step: dict[str, Any] = {f"{unit}s": int(sign + count)}
            moment += relativedelta(**step)
    form = " ".join(filter(None, [["", "%Y-%m", "%Y-%m-%d"][result.count("-")], "%H:%M" * (":" in result)]))
    if (right := moment.strftime(form)) != _moment(result).strftime(form):
        return Worked(result, f"That works out to {right}, not {result}.", is_wrong=True, is_a_moment=True)
    counts = [count for _, count, _ in shifts if int(count) > 12 and int(count) not in operands.numbers]
    needs_a_day = re.fullmatch(_MONTH, start) and any(unit not in ("month", "year") for _, _, unit in shifts)
    lacking = [*_unknown([start], operands), *counts, *[f"a day of {start}"] * bool(needs_a_day)]
    return Worked(result, _NOT_FOUND.format(lacking[0]) if lacking else "", is_a_moment=True)


def _apart(end: str, start: str, result: str, unit: str, operands: Figures) -> Worked:
    """Recompute the gap between two dates or times, as in "17:00 - 9:00 = 8 hours"."""
    if unit in ("month", "year"):
        start, end = (one[:7] if _has_no_day(one, operands) else one for one in (start, end))
    first, last = _moment(start), _moment(end)
    if " " in unit:
        apart = float(np.busday_count(first.date(), last.date()))
    elif unit in _SECONDS:
        seconds = (last - first).total_seconds()
        apart = (seconds if "-" in end else seconds % _SECONDS["day"]) / _SECONDS[unit]
    else:
        gap = relativedelta(last, first)
        apart = (12 * gap.years + gap.months + gap.days / 31) / (12 if unit == "year" else 1)
    if abs(apart - float(result)) >= 10 ** -len(result.partition(".")[2]):
        return Worked(result, f"That is {apart:g} {unit}s, not {result}.", is_wrong=True)
    needing_a_day = [
        one for one in (start, end) if re.fullmatch(_MONTH, one) and unit not in ("month", "year")
    ]
    lacking = [*_unknown([start, end], operands), *(f"a day of {one}" for one in needing_a_day)]
    return Worked(result, _NOT_FOUND.format(lacking[0]) if lacking else "")


def _has_no_day(text: str, operands: Figures) -> bool:
    """Whether this is a month, or a date of which the evidence has only the month."""
    if not re.fullmatch(rf"{_MONTH}(?:-\d\d)?", text):
        return False
    has_the_month = (int(text[:4]), int(text[5:7])) in operands.months
    return text == text[:7] or bool(
        operands.lacks_moment(text) and (has_the_month or _unknown([text], operands))
    )


def _moment(text: str) -> datetime:
    """Parse a date, a month, a time of day, or a date with a time. A bare time is put on a fixed day."""
    text += "-01" * bool(re.fullmatch(_MONTH, text))
    day, _, time = text.replace("T", " ").partition(" ") if "-" in text else ("2000-01-03", "", text)
    return datetime.fromisoformat(f"{day} {(time or '0:00').zfill(5)}")


def _unknown(moments: list[str], operands: Figures) -> list[str]:
    """The dates and times that the evidence lacks.

    A month's name is read only in English, so the day of the month alone, or a month's year, may be enough.
    """

    def is_known(text: str) -> bool:
        moment = _moment(text)
        if "-" not in text:
            return not operands.lacks_moment(text) or bool({moment.hour, moment.hour % 12} & operands.numbers)
        if re.fullmatch(_MONTH, text):
            has_the_year = any(year == moment.year for year, _ in operands.months)
            return not operands.lacks_moment(text) if has_the_year else moment.year in operands.numbers
        has_the_day = any(date.startswith(f"{moment.day} ") for date in operands.dates)
        return not operands.lacks_moment(text[:10]) if has_the_day else moment.day in operands.numbers

    return [text for text in moments if not is_known(text)]
