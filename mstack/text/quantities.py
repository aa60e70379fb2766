"""Numbers, times, dates and units, compared by value. Small NLI models mistake 5 g for 5 mg.

The patterns are written here because general libraries read prose wrongly for this purpose. pint takes "mb"
for millibarns and has no currencies. dateparser finds dates in "may" and "sat", and guesses at 01/02/2024.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: i for i, word in enumerate(_SMALL.split())} | {
    w: 20 + 10 * i for i, w in enumerate(_TENS.split())
}
SCALES = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
}
_IMPLIED_NUMBERS = {
    "once": 1,
    "twice": 2,
    "first": 1,
    "second": 2,
    "third": 3,
    "fourth": 4,
    "fifth": 5,
    "single": 1,
    "both": 2,
}

# What a unit measures, its size, and its spellings. A spelling may take a plural s.
_UNIT_TABLE = [
    ("mass", "0.000001", "mcg|µg|μg|microgram"),
    ("mass", "0.001", "mg|milligram"),
    ("mass", "1", "g|gram"),
    ("mass", "1000", "kg|kilogram|kilo"),
    ("ounces", "1", "oz|ounce"),
    ("ounces", "16", "lb"),
    ("volume", "0.001", "ml|millilitre|milliliter"),
    ("volume", "1", "l|litre|liter"),
    ("spoons", "1", "tsp|teaspoon"),
    ("spoons", "3", "tbsp|tablespoon"),
    ("length", "0.001", "mm|millimetre|millimeter"),
    ("length", "0.01", "cm|centimetre|centimeter"),
    ("length", "1", "m|metre|meter"),
    ("length", "1000", "km|kilometre|kilometer"),
    ("inches", "1", "inch|inches"),
    ("inches", "12", "ft|foot|feet"),
    ("inches", "63360", "mile"),
    ("duration", "0.001", "ms|millisecond"),
    ("duration", "1", "sec|second"),
    ("duration", "60", "min|minute"),
    ("duration", "3600", "h|hr|hour"),
    ("duration", "86400", "day"),
    ("duration", "604800", "week"),
    ("months", "1", "month"),
    ("months", "12", "yr|year"),
    ("bytes", "0.001", "kb|kilobyte"),
    ("bytes", "1", "mb|megabyte"),
    ("bytes", "1000", "gb|gigabyte"),
    ("bytes", "1000000", "tb|terabyte"),
    ("power", "1", "w|watt"),
    ("power", "1000", "kw|kilowatt"),
    ("celsius", "1", "°c|° c|degrees celsius|degrees c"),
    ("fahrenheit", "1", "°f|° f|degrees fahrenheit|degrees f"),
    ("percent", "1", "%|percent|per cent"),
    ("dollars", "1", "$|usd|dollar"),
    ("euros", "1", "€|eur|euro"),
    ("pounds", "1", "£|gbp"),
    ("yen", "1", "¥|jpy|yen"),
]
MONEY = {"dollars": "$", "euros": "€", "pounds": "£", "yen": "¥"}  # each kind, with its sign
_UNITS = {
    name: (kind, Decimal(size)) for kind, size, spellings in _UNIT_TABLE for name in spellings.split("|")
}


def _any(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


_DIGIT, _SCALE = (rf"(?:{_any(words)})\b" for words in (_SMALL.split()[1:10], SCALES))
_UNDER_100 = rf"(?:(?:{_any(_TENS.split())})(?:[ -]{_DIGIT})?|{_any(_SMALL.split())})\b"
# A year is said in two halves, as in "nineteen eighty-four". "Twelve fifteen-minute breaks" is no year.
_YEAR = (
    rf"({_any(list(_WORDS)[11:21])})[ -](?!{_DIGIT}|zero|{_UNDER_100}(?:[ ]{_SCALE}|-(?!{_DIGIT})))"
    rf"(oh[ -]{_DIGIT}|{_UNDER_100})"
)
# "And" joins the parts of one number, but not the ends of "between one hundred and two hundred".
_AND = (
    rf"(?:(?<=hundred)[ ]and(?![ ]{_UNDER_100}[ ]hundred)|(?<=thousand)[ ]and(?![ ]{_UNDER_100}[ ]{_SCALE}))"
)
_SPELT = (
    rf"{_YEAR}|(?:{_UNDER_100}|(?:half[ ])?a(?=[ ]{_SCALE}))"
    rf"(?:[ -]{_SCALE}(?:(?<!dozen){_AND}?[ -]{_UNDER_100})?)*"
)
_QUANTITY = re.compile(
    rf"""(?<![\d.,:])(?P<hour>\d{{1,2}})(?:[:.](?P<minute>\d\d))?\ ?(?P<half>[ap])\.?m\b(?:\.(?=\s*\S))?
    | (?<![\d.,:])(?P<hour24>\d{{1,2}}):(?P<minute24>\d\d?)(?!\d)
    | \b(?P<noon>noon|midday|midnight)\b
    | (?P<minus>(?<![^\s(])[-−](?=\S))?(?:(?P<sign>[$€£¥])\ ?)?
      (?:(?<![\d,])(?P<comma>(?:\d{{1,3}}(?:[.\u00a0\u202f]\d{{3}})+|\d+),\d\d?)(?![.,]?\d)  # as in "7,50 €"
         (?(sign)|(?=[\ \u00a0]?(?:{_any(_UNITS)})s?(?![a-z\d])))
       | (?P<digits>\d{{1,3}}(?:,\d{{3}})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+)(?:st|nd|rd|th)?
         (?:\ (?P<scale>{_any(SCALES)})\b|(?P<short>k|bn|(?(sign)m|(?!)))\b)?
       | \b(?P<spelt>{_SPELT}))
      (?:[\ \u00a0-]?(?P<unit>{_any(_UNITS)})s?(?![a-z]))?""",
    re.IGNORECASE | re.VERBOSE,
)
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_MONTH = rf"(?P<month>{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in MONTHS)}|Sept)\b"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
_DATES = [
    re.compile(r"\b(?P<year>\d{4})[-/](?P<month>0[1-9]|1[0-2])[-/](?P<day>\d\d)(?!\d)"),
    re.compile(r"\b(?P<day>1[3-9]|2\d|3[01])[./-](?P<month>0?[1-9]|1[0-2])[./-](?P<year>\d{4})\b"),
    re.compile(r"\b(?P<month>0?[1-9]|1[0-2])[/-](?P<day>1[3-9]|2\d|3[01])[/-](?P<year>\d{4})\b"),
    re.compile(rf"\b{_DAY} (?:of )?{_MONTH}(?:\.?,? (?P<year>\d{{4}}))?"),
    re.compile(rf"(?<!\d )\b{_MONTH}\.? {_DAY}(?![:.]\d)(?:,? (?P<year>\d{{4}}))?"),
]
_A_BOUND = re.compile(
    r"\b(?:under|over|above|below|than|least|most|within|up to|until|after|before|between|from)\b",
    re.IGNORECASE,
)


class Quantity(NamedTuple):
    """A number or a time of day in a text, with its offsets and its unit."""

    start: int
    end: int
    number: Decimal
    kind: str | None = None  # what its unit measures
    size: Decimal = Decimal(1)  # of its unit, among the units of that kind

    def equals(self, other: Quantity) -> bool:
        """Whether two quantities have the same value. Units count only if both have one."""
        if self.kind and other.kind:
            return self.kind == other.kind and self.number * self.size == other.number * other.size
        return self.number == other.number


def standard_dates(text: str) -> str:
    """Return the text with each date written as "17 November 2028". An ambiguous 01/02/2024 stays."""

    def spell(date: re.Match[str]) -> str:
        month = date["month"]
        name = MONTHS[int(month) - 1] if month.isdigit() else next(m for m in MONTHS if m.startswith(month))
        return f"{int(date['day'])} {name} {date['year'] or ''}".rstrip()

    for pattern in _DATES:
        text = pattern.sub(spell, text)
    return text


@functools.lru_cache(maxsize=1024)
def quantities(text: str) -> tuple[Quantity, ...]:
    """Return the quantities in a text, in order."""
    return tuple(Quantity(found.start(), found.end(), *_value(found)) for found in _QUANTITY.finditer(text))


def _value(found: re.Match[str]) -> tuple[Decimal, str | None, Decimal]:
    """Return a match's number, what its unit measures, and the unit's size."""
    if noon := found["noon"]:
        return Decimal(0 if noon.lower() == "midnight" else 12), "clock", Decimal(1)
    if hour := found["hour"] or found["hour24"]:
        hours = int(hour) % 12 + 12 * (found["half"].lower() == "p") if found["half"] else int(hour) % 24
        return hours + Decimal(found["minute"] or found["minute24"] or 0) / 60, "clock", Decimal(1)
    if found["comma"]:
        number = Decimal(re.sub(r"[^\d,]", "", found["comma"]).replace(",", "."))
    elif found["digits"]:
        scale = SCALES.get((found["scale"] or "").lower(), 1)
        scale *= {"k": 10**3, "m": 10**6, "bn": 10**9}.get((found["short"] or "").lower(), 1)
        number = Decimal(found["digits"].replace(",", "")) * scale
    else:
        number = Decimal(_spelt(found["spelt"].casefold()))
    kind, size = _UNITS.get((found["sign"] or found["unit"] or "").lower(), (None, Decimal(1)))
    return -number if found["minus"] else number, kind, size


def _spelt(words: str) -> int:
    """Return the value of a number in words, such as "two hundred and five"."""
    if year := re.fullmatch(_YEAR, words):
        return 100 * _spelt(year[1]) + _spelt(year[2])
    total = group = 0
    for word in re.split(r"[ -]", words):
        scale = SCALES.get(word, 1)
        group = group * scale + (1 if word == "a" else _WORDS.get(word, 0))
        if scale >= 1000:
            total, group = total + group, 0
    return (total + group) // (2 if words.startswith("half") else 1)


def by_value(text: str) -> str:
    """Return the text with one spelling for each quantity, so that "seven", "7" and "7.0" are equal."""
    text = standard_dates(text)
    for q in reversed(quantities(text)):
        text = f"{text[: q.start]}{(q.number * q.size).normalize():f} {q.kind or ''}{text[q.end :]}"
    return text


def differ_only_in_figures(first: str, second: str) -> bool:
    """Whether two texts have the same words around different quantities."""

    def frame(text: str) -> str:
        return _QUANTITY.sub("#", text.casefold())

    pairs = zip(quantities(first), quantities(second), strict=False)
    return frame(first) == frame(second) and not all(a.equals(b) for a, b in pairs)


def respell(claim: str, source: str, question: str = "") -> str | None:
    """Return the claim with each quantity spelt as the source spells it, or None if the source lacks one."""
    return None if absent(claim, source, question) else as_spelt_in(claim, source)


def as_spelt_in(claim: str, source: str) -> str:
    """Return the claim with the source's spelling for each quantity that both have."""
    theirs = quantities(source)
    for ours in reversed(quantities(claim)):
        if twin := next((other for other in theirs if ours.equals(other) and other.kind == ours.kind), None):
            claim = claim[: ours.start] + source[twin.start : twin.end] + claim[ours.end :]
    return claim


def absent(claim: str, source: str, question: str = "") -> list[Quantity]:
    """Return the claim's quantities that the source lacks. Dates must already be standard.

    A figure that the asker gave may be missing where the source states a bound ("my 10-year-old" against
    "under 12"), and is then left to the NLI model.
    """
    if not quantities(claim):
        return []
    theirs = quantities(source)
    implied = {
        value for word, value in _IMPLIED_NUMBERS.items() if re.search(rf"\b{word}\b", source, re.IGNORECASE)
    }
    known = [*theirs, *(quantities(question) if _A_BOUND.search(source) else ())]

    def is_held(ours: Quantity) -> bool:
        an_article = claim[ours.start : ours.end].lower() == "one" or (ours.number == 1 and not theirs)
        return an_article or (ours.number in implied and not ours.kind) or any(map(ours.equals, known))

    return [ours for ours in quantities(claim) if not is_held(ours)]
