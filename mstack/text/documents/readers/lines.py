"""Words on a page, and the lines and phrases that they form. Lengths are in points, and y grows downward."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from mstack.text.documents.grids import Cell

MARK = re.compile(r"[•◦▪■●○‣·*–—\uf0a7\uf0b7\uf0d8-]|\(?(?:\d{1,3}|[a-z]|[ivx]{1,4})[.)]")  # of a list's item
_LEADS = "•◦▪■●○‣\uf0a7\uf0b7\uf0d8$€£¥"
_APART = 0.85  # a gap of this many ems parts two phrases
_LEADER = re.compile(r"[.…·_]+")


class Word(NamedTuple):
    """A word with its left and right edges and its baseline. One with a `grid` is a ruled table."""

    text: str
    left: float
    right: float
    base: float
    size: float
    is_bold: bool = False
    grid: list[list[Cell]] | None = None


class Rule(NamedTuple):
    """A horizontal or vertical line that is drawn on a page."""

    left: float
    top: float
    right: float
    bottom: float


class Phrase(NamedTuple):
    """Words with no more than a space between them."""

    words: list[Word]
    left: float
    right: float

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


class Line(NamedTuple):
    """The phrases on one baseline, from the left."""

    phrases: list[Phrase]
    base: float
    size: float

    @property
    def words(self) -> list[Word]:
        return [word for phrase in self.phrases for word in phrase.words]

    @property
    def text(self) -> str:
        return " ".join(phrase.text for phrase in self.phrases)

    @property
    def left(self) -> float:
        return self.phrases[0].left

    @property
    def right(self) -> float:
        return self.phrases[-1].right

    @property
    def is_bold(self) -> bool:
        return all(word.is_bold for word in self.words)


def lines_of(words: Iterable[Word]) -> list[Line]:
    """The lines that some words form, from the top."""
    groups: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.base):
        first = groups[-1][0] if groups else None
        if (
            first
            and word.base - first.base < 0.4 * max(word.size, first.size)
            and not (word.grid or first.grid)
        ):
            groups[-1].append(word)
        else:
            groups.append([word])
    lines = []
    for group in groups:
        main = max(group, key=lambda word: len(word.text))
        if phrases := _phrases(sorted(group, key=lambda word: word.left)):
            lines.append(Line(phrases, main.base, main.size))
    return lines


def _phrases(words: list[Word]) -> list[Phrase]:
    if sum(len(word.text) for word in words if _LEADER.fullmatch(word.text)) > 4:  # dots that lead to a price
        words = [word for word in words if not _LEADER.fullmatch(word.text)]
    groups: list[list[Word]] = []
    for word in words:
        last = groups[-1][-1] if groups else None
        # A bullet, or an accountant's currency sign, belongs to what follows however far that is.
        leads = last and len(groups[-1]) == 1 and len(last.text) == 1 and last.text in _LEADS
        if last and (leads or word.left - last.right < _APART * max(word.size, last.size)):
            groups[-1].append(word)
        else:
            groups.append([word])
    if len(groups) == 2 and len(groups[0]) == 1 and _numbers_a_clause(groups[0][0], groups[1]):
        groups = [words]
    return [Phrase(group, group[0].left, group[-1].right) for group in groups]


def _numbers_a_clause(first: Word, rest: list[Word]) -> bool:
    """Whether a word that stands apart is the number of a list's item, a clause or a heading."""
    is_a_number = re.fullmatch(r"\d\d?(?:\.\d\d?)+\.?", first.text) or (
        first.is_bold and re.fullmatch(r"\d\d?", first.text)
    )
    return bool(MARK.fullmatch(first.text) or (is_a_number and rest[0].text[:1].isalpha()))


def unwrapped(lines: Iterable[str], gap: str = " ") -> str:
    """Lines joined again, with no gap after a hyphen. A soft hyphen only broke a word, so it goes."""
    text = ""
    for line in filter(None, lines):
        text += line if not text or re.search(r"\w[-\xad]\Z", text[-2:]) else gap + line
    return text
