"""A table's rows in words, with each value beside its column's name and in its unit."""

from __future__ import annotations

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal

from mstack.text.documents.grids import Row
from mstack.text.documents.model import NOWHERE, Place, Statement
from mstack.text.documents.tables import Line, lines
from mstack.text.quantities import MONEY, quantities
from mstack.text.sentences import LONGEST, sentences

Cells = tuple[tuple[str, str], ...]

_NUMBER = re.compile(r"([-−+]?)(\d[\d,]*(?:\.\d+)?)")
_AMOUNT = re.compile(r"(\D{0,12}?)(\d(?:[\d.,'’]| (?=\d{3}))*)(\D{0,24})")
_WITH_COMMA = re.compile(r"(?:[1-9]\d{0,2}(?:[. '’]\d{3})+|\d+)(?:,\d+)?")
_WITH_POINT = re.compile(r"(?:[1-9]\d{0,2}(?:,\d\d)*(?:[, '’]\d{3})+|\d+)(?:\.\d+)?")
_EXPONENT = re.compile(r"-?\d(?:\.\d{1,20})?[eE][-+]\d\d?")
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．％＄￥（）", "0123456789.%$¥()")
_TICKS = dict.fromkeys("✓✔☑✅", "Yes") | dict.fromkeys("✗✘✕✖❌", "No")
_SCALES = {"k": "thousand", "000": "thousand", "m": "million", "mn": "million", "bn": "billion"}
_BRACKETED = re.compile(r"(?P<name>.*?) ?[(\[](?:in )?(?P<unit>[^()\[\]]+)[)\]](?P<rest> [^()\[\]]+)?")
_LAST_WORD = re.compile(
    r"(?:(?P<name>.*?[^\d/])(?<!\bper)(?:,| in)? )?(?P<unit>[^\s/]+(?:(?: ?/ ?| per )\w+)?)"
)
_UNIT = re.compile(
    r"(?P<unit>.+?)(?:[ '’]?(?P<scale>k|000|mn?|bn|thousand|million|billion)s?)??"
    r"(?:(?: ?/ ?| per )(?P<per>\w+))?"
)


def understood(grid: Sequence[Row], above: str = "") -> Iterator[tuple[Line, Cells]]:
    """Each line of a grid, with its cells as headers and values in their standard spelling.

    `above` is the paragraph just above the grid, which may be its title.
    """
    for header, group in itertools.groupby(_captioned(list(lines(grid)), above), lambda line: line.header):
        own = list(group)
        if header is None:
            yield from ((line, ()) for line in own)
            continue
        columns = list(zip(*(line.values for line in own), strict=True))
        marks = [_decimal_mark(column) for column in columns]
        usual = "," if "," in marks and "." not in marks else "."
        for line in own:
            values = (_standard(value, mark or usual) for value, mark in zip(line.values, marks, strict=True))
            yield line, tuple(_with_unit(*pair) for pair in zip(header, values, strict=True) if pair[1])


def _captioned(found: list[Line], above: str) -> list[Line]:
    """The lines, titled by the paragraph above them if that is short and is no sentence."""
    if not above or len(above) > 120 or "\n" in above or above.endswith((".", "!", "。")):
        return found
    first = next((line.titles for line in found if line.header is not None), "")
    # If the first rows have no other title, then a later title is the like of this one, and replaces it.
    return [
        line._replace(titles=", ".join(filter(None, (above.rstrip(":"), line.titles))))
        if line.header is not None and (first or not line.titles)
        else line
        for line in found
    ]


def line_statements(
    line: Line, cells: Cells, span: tuple[int, int], heading: str, place: Place
) -> Iterator[Statement]:
    """The statements of a table's line, which is written at `span` under `heading`."""
    heading = ", ".join(filter(None, (heading, line.titles)))
    if not cells:
        yield from pieces("", ", ".join(line.values), *span, heading, place)
    for part in _parts(cells):
        yield from (one._replace(cells=part) for one in pieces(*_worded(part), *span, heading, place))


def _parts(cells: Cells) -> Iterator[Cells]:
    """A row cut between its cells into parts that a model can read. Each begins with the row's first cell."""
    part, size = list(cells[:1]), 0
    for label, value in cells[1:]:
        own = len(f"the {label} is {value}, ")
        if size and size + own > LONGEST and len(cells[0][1]) <= LONGEST // 3:
            yield tuple(part)
            part, size = [cells[0]], 0
        part.append((label, value))
        size += own
    if part:
        yield tuple(part)


def in_words(cells: Cells) -> str:
    """A row as "For plan Team, the price is $40, the seats is 5.": the first cell says whose row it is."""
    return " ".join(piece.text for piece in pieces(*_worded(cells), 0, 0))


def _worded(cells: Cells) -> tuple[str, str]:
    """A row's subject, and what it says of that."""
    pairs = [(label.replace("_", " "), " ".join(value.split())) for label, value in cells]
    facts = ", ".join(
        absence(label, cell) or f"the {label} is {cell}" if label else cell for label, cell in pairs[1:]
    )
    subject = " ".join(pairs[0]).strip() if pairs else ""
    if len(pairs) == 2 and not pairs[0][0] + pairs[1][0]:  # a name and its value
        return "", f"{subject.rstrip(':')}: {facts}"
    if not facts or len(subject) > LONGEST // 3:
        return "", f"{subject} {facts}".strip()
    return f"For {subject}, ", facts


def absence(label: str, value: str) -> str | None:
    """A false or missing value, spelt out: NLI models read "pool: no" as saying that there is a pool."""
    if value.lower() in ("no", "false"):
        return f"there is no {label}"
    return (
        f"it is not stated whether there is {label}" if value.lower() in ("null", "n/a", "unknown") else None
    )


def pieces(
    prefix: str, said: str, start: int, end: int, heading: str = "", place: Place = NOWHERE
) -> Iterator[Statement]:
    """A row or value as statements that share its span: one, or one for each sentence if it is long."""
    for piece in [said] if len(said) <= LONGEST else [said[a:b] for a, b in sentences(said)]:
        if piece:
            yield Statement(
                start,
                end,
                f"{prefix}{piece}{'' if piece[-1] in '.!?' else '.'}",
                "row",
                heading[-200:],
                place,
            )


def _decimal_mark(column: Sequence[str]) -> str | None:
    """The decimal mark of a column, if its numbers leave no doubt. "1,200" alone could have either."""
    numbers = [found[2] for value in column[:1000] if (found := _AMOUNT.fullmatch(value))]
    readings = {(bool(_WITH_COMMA.fullmatch(one)), bool(_WITH_POINT.fullmatch(one))) for one in numbers}
    return "." if (False, True) in readings else "," if (True, False) in readings else None


def _standard(value: str, mark: str) -> str:
    """An amount as English writes it: "1.207,50 €" becomes "€1207.50". Other values stay as they are."""
    value = _TICKS.get(value.rstrip("\ufe0f"), value).translate(_FULL_WIDTH)
    if _EXPONENT.fullmatch(value):
        return f"{Decimal(value).normalize():f}"
    found = _AMOUNT.fullmatch(value)
    if not found or (found[1][-1:].isalpha()):
        return value
    before, number, after = found.groups()
    if _WITH_COMMA.fullmatch(number) and (mark == "," or not _WITH_POINT.fullmatch(number)):
        number = re.sub(r"[. '’]", "", number).replace(",", ".")
    elif _WITH_POINT.fullmatch(number) and ("." in number or after.strip() in MONEY.values()):
        number = re.sub(r"[ '’]", ",", number)
    if sign := next((sign for sign in MONEY.values() if after.lstrip().startswith(sign)), None):
        return f"{before}{sign}{number}{after.lstrip()[1:]}"
    return before + number + after


def _with_unit(label: str, value: str) -> tuple[str, str]:
    """A cell, where a bare number takes the unit from its header: "Price (USD)", "49" is "Price", "$49"."""
    number, unit = _NUMBER.fullmatch(value), _unit_of(label)
    if not (number and unit):
        return label, value
    name, before, after = unit
    return name, f"{number[1]}{before}{number[2]}{after}"


@functools.lru_cache(maxsize=1024)
def _unit_of(label: str) -> tuple[str, str, str] | None:
    """A header without its unit, and what the unit puts before and after a number. None if it names none."""
    label = label.replace("_", " ").translate(_FULL_WIDTH)
    found = _BRACKETED.fullmatch(label) or _LAST_WORD.fullmatch(label)
    parts = found and _UNIT.fullmatch(found["unit"].strip())
    if not (found and parts):
        return None
    name, rate = (
        ((found["name"] or "") + (found.groupdict().get("rest") or "")).strip() or "amount",
        f" per {parts['per']}" if parts["per"] else "",
    )
    unit, scale = parts["unit"], parts["scale"] or ""
    is_a_sign = len(unit) == 1 and unicodedata.category(unit) == "Sc"
    if sign := unit if is_a_sign else MONEY.get(unit_kind(unit) or ""):
        return name, sign, f" {_SCALES.get(scale, scale)}".rstrip() + rate
    kind = unit_kind(unit := unit + scale)
    if kind == "percent":
        return name, "", "%" + rate
    # These may not be the number's unit: "Price per kg", "Rate (day)", "Seats (min)", "Sales (m)".
    is_doubtful = unit.lower() in ("m", "l") or (kind in ("duration", "months") and not unit.endswith("s"))
    return (name, "", f" {unit}{rate}") if kind and found.re is _BRACKETED and not is_doubtful else None


def unit_kind(unit: str) -> str | None:
    """What a unit measures, if it is one."""
    found = quantities(f"7 {unit}")[0]
    return found.kind if found.end == len(unit) + 2 and found.number == 7 else None
