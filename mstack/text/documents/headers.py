"""Telling a table's header from its titles and its data, by what its cells hold and how they merge."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from mstack.text.documents.grids import BLANK, Cell, Row
from mstack.text.quantities import quantities, standard_dates

SAMPLE = 30  # rows that a table's header is told from
_MOST_LEVELS = 4  # of a header
_LONGEST_LABEL = 120  # characters
_FIGURE = re.compile(r"\W{0,4}(?:[A-Z]{1,3}\$|[A-Z]{3} )?\d[\d\s.,:/'’–-]*+(?:\W*+\w++){0,4}\W*")
_DATED = re.compile(r"\d [A-Z][a-z]+ \d{4}|\d[./-]\d\d?[./-]\d\d")
# Where a row's shape fits both a header and data, these words tip the choice.
_A_VALUE = re.compile(r"free|n/?a|none|nil|no|yes|closed|included|unlimited|tb[acd]", re.IGNORECASE)
_A_MEASURE = re.compile(
    r"\b(?:price|cost|fee|fare|rate|amount|charge|quantity|stock)s?\b|[(\[]\W*(?:(?-i:[A-Z]{3})\b|[$€£¥%])",
    re.IGNORECASE,
)
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-–/]\d\d(?:\d\d)?)?")


def is_figure(text: str) -> bool:
    """Whether a cell holds a number, an amount, a date or a time, with at most a few words after it."""
    return len(text) < 60 and bool(_FIGURE.fullmatch(text))


def is_a_value(text: str) -> bool:
    """Whether a cell holds a word that stands in for a figure, such as "Free"."""
    return bool(_A_VALUE.fullmatch(text))


def distinct(row: Row) -> list[Cell]:
    """A row's filled cells, with a merged one only once."""
    return list(dict.fromkeys(cell for cell in row if cell.text))


def texts_of(row: Row) -> list[str]:
    return [cell.text for cell in row]


def figure_columns(rows: Sequence[Row]) -> set[int]:
    """The columns in which at least half of the filled cells are figures."""
    columns = ([cell.text for cell in column if cell.text] for column in zip(*rows[:SAMPLE], strict=True))
    return {x for x, texts in enumerate(columns) if texts and 2 * sum(map(is_figure, texts)) >= len(texts)}


def has_values(row: Row) -> bool:
    """Whether a row holds a figure that is not a year, as years often head columns."""
    return any(is_figure(cell.text) and not _PERIOD.fullmatch(cell.text) for cell in row)


def is_all_headers(row: Row) -> bool:
    return all(cell.is_header for cell in distinct(row))


def all_differ(row: Row) -> bool:
    """Whether a row's cells are words that all differ, unlike "Free, Free" or a dash for no value."""
    texts = texts_of(distinct(row))
    return len(set(texts)) == len(texts) and all(
        re.search(r"\w", text) and not is_a_value(text) for text in texts
    )


def is_a_note(row: Row) -> bool:
    """Whether a row is one text at the left: a section's title, or a note."""
    return (
        len(distinct(row)) == 1
        and bool(row[0].text)
        and (len(row) != 2 or row[0] is row[1] or row[0].is_header)
    )


def header_rows(rows: Sequence[Row]) -> tuple[int, int]:
    """Where a table's header starts and stops. Titles come before it. With no header, the two are equal."""
    sizes = {
        at: sum(map(bool, texts_of(row))) for at, row in enumerate(rows[:SAMPLE]) if len(distinct(row)) > 1
    }
    if not sizes:
        return 0, 0
    counts = Counter(sizes.values())
    usual = max(counts, key=lambda size: (counts[size] * size, size))
    first = next(at for at, size in sizes.items() if 2 * size > usual or is_all_headers(rows[at]))
    full = next(at for at, size in sizes.items() if size + (not rows[at][0].text) >= usual)
    if first < full < first + 10 and not has_values(rows[full]) and figure_columns(rows[full + 1 :]):
        first = full  # what stands above it is a preamble, or an upper level
    if first and len(rows[0]) == 2 and not rows[first - 1][0].text:  # a blank corner, and one column's name
        first -= 1
    last = first
    while last + 2 < len(rows) and last - first < _MOST_LEVELS and _goes_on(rows, last):
        last += 1
    above = [texts_of(row) for row in rows[: last + 1]]
    body = [
        row
        for row in rows[last + 1 : last + 10 * SAMPLE]
        if not is_a_note(row) and texts_of(row) not in above
    ][:SAMPLE]
    if not body or (last == first and _is_data(rows[last], body)):
        return last, last
    top = last
    if (
        last == first + 1
        and len(distinct(rows[first])) == len(rows[first])
        and _may_be_a_level(rows[first], body)
    ):
        top = first
    while top and last - top < _MOST_LEVELS and _is_level(rows[top - 1], rows[top : last + 1]):
        top -= 1
    return top, last + 1


def _goes_on(rows: Sequence[Row], at: int) -> bool:
    """Whether the row after this one is still part of the header, or is the header below a title."""
    row, below, body = rows[at], rows[at + 1], rows[at + 2 : at + 2 + SAMPLE]
    if is_all_headers(below) and len(distinct(below)) > 1 and not all(map(is_all_headers, body)):
        is_data = _is_alike(below, body) or any(is_a_value(cell.text) for cell in below[1:])
        return not is_data or not below[0].text or below[0] is row[0]  # a total may be in bold too
    figures = figure_columns(body)
    if len(distinct(below)) == 1 and below[0].text:
        return False
    if has_values([below[x] for x in figures] or below):
        return False
    if any(a is b and a.text for a, b in zip(row, below, strict=True)):
        return True
    if not below[0].text and body[0][0].text and figures:  # units, or the lower of two levels
        return True
    is_whole = all(texts_of(row[1:])) and len(set(texts_of(row))) == len(row)
    is_fuller = all(texts_of(below[1:]))
    if figures:
        if not any(re.search(r"\w\w", below[x].text) for x in figures):
            return False
        if is_whole:  # a title that fills the row, as in "Prices, printed 2026-01-03"
            is_dated = re.search(r"\d", row[0].text) or _DATED.search(standard_dates(row[-1].text))
            measures = [sum(bool(_A_MEASURE.search(one[x].text)) for x in figures) for one in (row, below)]
            is_labelled = any(_is_a_label(below[x].text) for x in figures)
            is_a_title = is_dated or is_labelled or measures[1] > measures[0] or _may_be_a_level(row, body)
            return bool(is_a_title) and is_fuller and all_differ(below)
        return not any(_PERIOD.fullmatch(below[x].text) for x in figures & {0})
    is_sparse = len(distinct(row)) < len(row) - (not row[0].text)
    return (
        is_sparse
        and is_fuller
        and (not is_all_headers(row) or len(set(row) - {BLANK}) < sum(map(bool, texts_of(row))))
    )


def _is_a_label(text: str) -> bool:
    """Whether a cell is only a measure or a unit, such as "Price (USD)" or "Minutes", and so is no value."""
    word = text.partition("(")[0].strip()
    return word.isalpha() and bool(_A_MEASURE.fullmatch(word) or quantities(f"7 {word.lower()}")[0].kind)


def _may_be_a_level(row: Row, body: Sequence[Row]) -> bool:
    """Whether a full row may be a title or a header, where the next has only words above columns of figures.

    The two are then read as levels of one header, so that each value keeps its true label either way.
    """
    figures = figure_columns(body)
    is_plain = not any(re.search(r"\d", cell.text) or _A_MEASURE.search(cell.text) for cell in row)
    return len(figures) > 1 and is_plain and all(texts_of(row)) and not is_all_headers(row)


def _is_data(row: Row, body: Sequence[Row]) -> bool:
    """Whether a table's first row is like those below it, so that the table has no header."""
    if is_all_headers(row) or not row[0].text:
        return False
    body = [one for one in body if len(distinct(one)) > 1]

    if len(row) == 2:  # it may be a list of names and values, such as "Check-in, 3 pm"
        kinds = [found[0].kind for one in body if (found := quantities(one[1].text))]
        if row[0].is_header or row[0].text.endswith(":") or len(set(kinds) - {None}) > 1:
            return True
        if 1 in figure_columns(body):
            return has_values(row[1:]) and (len(kinds) < 2 or _is_alike(row, body))
        return len(row[1].text) > 40 or any(re.search(r"\d", one[1].text) for one in (row, *body))
    steps = [int(cell.text) for cell in row[1:] if cell.text.isdecimal() and len(cell.text) < 9]
    is_a_scale = len(steps) == len(row) - 1 > 2 and steps == sorted(set(steps))  # as in sizes 10, 50, 100
    return _is_alike(row, body) and not is_a_scale


def _is_alike(row: Row, body: Sequence[Row]) -> bool:
    """Whether a row has figures where those below it do, and in the same units."""

    def units(x: int, rows: Sequence[Row]) -> set[str]:
        return {re.sub(r"[\d.,\s−-]+", "", one[x].text) for one in rows if is_figure(one[x].text)}

    figures = figure_columns(body)
    return bool(figures) and has_values(row) and all(units(x, [row]) & units(x, body) for x in figures)


def _is_level(row: Row, lower: Sequence[Row]) -> bool:
    """Whether a row above a header is a level of it, and not a title."""
    labels = column_names(lower)
    if row[0].text and len(distinct(row)) == 1 and (all(labels) or row[0] is row[-1]):
        return False
    if not row[0].text or not labels[0] or len(set(labels)) < len(labels) or not all(labels):
        return True
    is_merged = any(a is b and a.text for a, b in itertools.pairwise(row))
    is_titled = row[0] is row[1] and any(re.search(r"\d", cell.text) for cell in row)
    return (is_merged and not is_titled) or row[0] is lower[0][0]


def column_names(levels: Sequence[Row]) -> list[str]:
    """Each column's header, with the levels above it first: "Peak Single"."""
    labels = [text.strip("-") if levels[1:] else text for text in texts_of(levels[-1])]  # a dash for no unit
    for row, lower in reversed(list(itertools.pairwise(levels))):
        groups = _spread(row, labels)
        labels = [
            own if cell is under or group == own else f"{group} {own}".strip()
            for group, own, cell, under in zip(groups, labels, row, lower, strict=True)
        ]
        labels = [own or group for own, group in zip(labels, groups, strict=True)]
    return [label[:_LONGEST_LABEL] for label in labels]


def _spread(row: Row, below: Sequence[str]) -> list[str]:
    """A header's upper level, with each label over all of its columns even if the cells are not merged."""
    texts = texts_of(row)
    start = next((x for x, label in enumerate(below) if label and below.count(label) > 1), None)
    if start is not None:  # "Single, Return, Single, Return" shows where each group begins
        edges = [x for x, label in enumerate(below) if label == below[start]]
        for a, b in itertools.pairwise([*edges, 2 * edges[-1] - edges[-2]]):
            if len(own := set(texts[a:b]) - {""}) == 1:
                texts[a:b] = [own.pop()] * len(texts[a:b])
        return texts
    places = [x for x, text in enumerate(texts) if text and x]
    if len(places) > 1 and all(texts[x + 1 : x + 2] == [""] for x in places):
        texts[1:] = _filled(texts[1:])
    elif len(places) > 1 and all(x > 1 and not texts[x - 1] for x in places):  # set flush right
        texts[:0:-1] = _filled(texts[:0:-1])
    elif texts[0] and not below[0]:  # the first name spans both levels, so the others are in groups
        under = [x for x, label in enumerate(below) if label]
        spread = _filled(_filled([texts[x] for x in under])[::-1])[::-1]
        for x, text in zip(under, spread, strict=True):
            texts[x] = text
    return texts


def _filled(texts: list[str]) -> list[str]:
    """The texts, with each blank one replaced by the one before it."""
    found: list[str] = []
    for text in texts:
        found += [text] if text or not found else found[-1:]
    return found
