"""A spreadsheet's value as its number format shows it.

No library is used, as the one complete port, ssf, is unmaintained and brings an LGPL dependency.
"""

from __future__ import annotations

import datetime
import functools
import math
import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal

from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.datetime import WINDOWS_EPOCH, from_excel

from mstack.text.quantities import standard_dates

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|General|[0#?.,]*[0#?][0#?.,]*|.', re.IGNORECASE)
_SECTION = re.compile(r'((?:"[^"]*"|\\.|[^;])*)(?:;|$)')
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d+(?:\.\d+)?)\]")
_TESTS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


def displayed(value: object, code: str, epoch: datetime.datetime = WINDOWS_EPOCH) -> str:
    """A cell's value under a number format. A date is spelt out, as 01/02/26 reads differently by country."""
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, int | float) and math.isfinite(value):
        is_a_date, is_a_duration = _kind(code)
        if is_a_duration:
            minutes, seconds = divmod(round(abs(value) * 86_400), 60)
            return f"{'-' * (value < 0)}{minutes // 60}:{minutes % 60:02}" + (
                f":{seconds:02}" if seconds else ""
            )
        if not (is_a_date and 0 <= value < 2_900_000):
            return _number(Decimal(f"{value:.15g}"), code)
        value = from_excel(value, epoch)
    if isinstance(value, datetime.date | datetime.time):
        return _moment(value, code)
    return "" if value is None else str(value)


@functools.lru_cache(maxsize=256)
def _kind(code: str) -> tuple[bool, bool]:
    return is_date_format(code), is_timedelta_format(code)


def _moment(value: datetime.date | datetime.time, code: str) -> str:
    letters = re.sub(r'"[^"]*"|\[[^\]]*\]|\\.|am/pm', "", code.lower())
    time = value if isinstance(value, datetime.time) else getattr(value, "time", datetime.time)()
    clock = time.strftime("%H:%M:%S" if time.second and "s" in letters else "%H:%M")
    has_clock = bool(re.search(r"[hs]", letters))
    if isinstance(value, datetime.time) or (has_clock and not re.search(r"[dy]", letters)):
        return clock
    day, month, year = standard_dates(f"{value.year:04}-{value.month:02}-{value.day:02}").split()
    weekday = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()[value.weekday()]  # noqa: SIM905
    if re.fullmatch(r"d{3,}", letters):
        return weekday
    letters = letters if is_date_format(code) else "dmy"
    parts = {"ddd": weekday, "d": day, "m": month, "y": year}
    return " ".join([*(part for letter, part in parts.items() if letter in letters), *[clock] * has_clock])


def _number(number: Decimal, code: str) -> str:
    if code == "General":
        return f"{number.normalize():f}"
    sections = _SECTION.findall(code)[:-1][:3] or ["General"]
    conditions = [_CONDITION.search(section) for section in sections]
    if any(conditions):
        fitting = (
            s
            for s, c in zip(sections, conditions, strict=True)
            if not c or _TESTS[c[1]](number, Decimal(c[2]))
        )
        section = next(fitting, "General")
    else:
        section = sections[1 if number < 0 and sections[1:] else 2 if number == 0 and sections[2:] else 0]
    tokens = _TOKEN.findall(section)
    slots = [
        i for i, token in enumerate(tokens) if re.fullmatch(r"[0#?.,]*[0#?][0#?.,]*|General|@", token, re.I)
    ]
    parts = [_literal(token) for token in tokens]
    size = abs(number) * 100 ** tokens.count("%")
    if len(slots) > 1:  # a fraction, an exponent, or groups as in a phone number
        if "/" in tokens or "E" in tokens or "e" in tokens or size != int(size):
            return f"{number:f}"
        digits = str(int(size))
        for i in reversed(slots):
            cut = 0 if i == slots[0] else max(len(digits) - len(tokens[i]), 0)
            digits, parts[i] = digits[:cut], digits[cut:].zfill(tokens[i].count("0"))
    elif slots:
        parts[slots[0]] = _digits(size, tokens[slots[0]])
    text = " ".join("".join(parts).split())
    text = re.sub(r"(?<=[$€£¥]) (?=[\d(])", "", text)
    # Brackets or red ink also mean a negative number, and a checker knows only the sign.
    return "-" + re.sub(r"[-()]", "", text).strip() if number < 0 and re.search(r"[1-9]", text) else text


def _literal(token: str) -> str:
    if token[0] == "[":
        return "".join(re.findall(r"^\[\$([^-\]]*)", token))  # a currency, as in [$€-407]
    return (
        token.strip('"')
        if token[0] == '"'
        else token[1:]
        if token[0] == "\\"
        else ""
        if token[0] in "_*"
        else token
    )


def _digits(size: Decimal, pattern: str) -> str:
    if pattern.lower() in ("general", "@"):
        return f"{size.normalize():f}"
    bare = pattern.rstrip(",")
    whole, _, places = bare.partition(".")
    size = size.scaleb(-3 * (len(pattern) - len(bare))).quantize(
        Decimal(1).scaleb(-min(len(places), 30)), context=_EXACT
    )
    before, _, after = (f"{size:,f}" if "," in whole else f"{size:f}").partition(".")
    after = after.rstrip("0").ljust(places.count("0"), "0")
    before = before.zfill(whole.count("0")) if size or "0" in whole or after else ""
    return f"{before}.{after}" if after else before
