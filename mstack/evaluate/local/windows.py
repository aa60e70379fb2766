"""Choosing windows: the few statements of the sources to test a claim against.

NLI on a whole passage is little better than chance.
"""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mstack.episode import Claim
from mstack.text.documents.corpus import Corpus
from mstack.text.documents.sources import Document, Passage
from mstack.text.documents.statements import Statement
from mstack.text.embeddings import embed_each
from mstack.text.quantities import by_value
from mstack.text.words import terms, verb_at

_PASSAGES = 5
_TOGETHER = 16  # claims that are embedded in one pass
_MARGIN = 2  # statements on each side of a passage
_OTHER_DATES = 3
_DATED_FIELD = re.compile(r'"[^"]*"\s*:\s*"\d{4}-\d\d-\d\d')
_LONG_CLAIM = 8  # terms; such a claim often sums up several sentences
_REFERS_BACK = re.compile(r"(?:It|Its|He|She|His|Her|They|Their|This|These|That|Yes|No|A:)\b")


@dataclass(frozen=True)
class Spot:
    """One statement of a document."""

    document: Document
    index: int

    @property
    def statement(self) -> Statement:
        return self.document.statements[self.index]

    def following(self) -> list[Spot]:
        """The next statement, if there is one."""
        return [Spot(self.document, self.index + 1)] if self.index + 1 < len(self.document.statements) else []

    def antecedent(self) -> list[Spot]:
        """The earlier statement that this one needs, if any: a list's lead-in, or a pronoun's antecedent."""
        for i in reversed(range(max(0, self.index - 12), self.index)):
            earlier = self.document.statements[i]
            if self.statement.form == "item" and earlier.form == "item":
                continue
            if earlier.text.endswith((":", "?")):
                return [Spot(self.document, i)]
            if not _REFERS_BACK.match(self.statement.text):
                break
            if not _REFERS_BACK.match(earlier.text):
                return [Spot(self.document, i)]
        return []


Window = tuple[Spot, ...]


def premise(window: Window) -> str:
    """A window as text: in the documents' order, each statement under its heading."""
    spots = dict.fromkeys(part for spot in window for part in (*spot.antecedent(), spot))
    text, heading, owner = "", "", ""
    for spot in sorted(spots, key=lambda spot: (spot.document.id, spot.index)):
        said = spot.statement
        text += f"{said.heading}: " if said.heading and said.heading != heading else ""
        # Each value of a record names its owner, and once in a row is enough.
        text += said.text.removeprefix(owner) + (" " if said.text[-1] in '.!?:"”' else ". ")
        heading, owner = (
            said.heading,
            "".join(re.findall(r"^For [^,]+, ", said.text) if said.form == "row" else ()),
        )
    return text.strip()


@functools.lru_cache(maxsize=20_000)
def value_terms(text: str) -> frozenset[str]:
    """The terms of a text, with each quantity also in its standard spelling."""
    return frozenset(terms(text) + terms(by_value(text)))


def _record(spot: Spot) -> tuple[Document, int] | None:
    """For a date in JSON, its document and where the object opens. None for any other statement."""
    text, start = spot.document.text, spot.statement.start
    is_dated = spot.statement.form == "row" and _DATED_FIELD.match(text, start)
    return (spot.document, text.rfind("{", 0, start)) if is_dated else None


def _subjects(one: str, other: str) -> tuple[set[str], set[str]]:
    """The terms of the names at which two statements first differ. Both are empty unless they go on alike."""
    ours, theirs = one.split(), other.split()
    same = next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), 0)
    a, b = (list(itertools.takewhile(lambda w: w[0].isupper(), words[same:])) for words in (ours, theirs))
    if same > 3 or ours[same + len(a) :][:1] != theirs[same + len(b) :][:1]:
        return set(), set()
    first, second = set(terms(" ".join(a))), set(terms(" ".join(b)))
    return first - second, second - first


def _spots(passages: list[Passage]) -> list[Spot]:
    """The statements of these passages, and then those just outside them.

    A passage may end anywhere, such as between a subject and the sentence that says more of it.
    """
    return list(
        dict.fromkeys(
            Spot(one.document, i)
            for margin in (0, _MARGIN)
            for one in passages
            for i in range(max(one.first - margin, 0), min(one.stop + margin, len(one.document.statements)))
        )
    )


class Nearby:
    """The statements retrieved for a claim, ranked by how much of the claim's rarer wording they hold."""

    def __init__(self, corpus: Corpus, claim: str, key_words: str) -> None:
        self._claim, self._embedder = claim, corpus.embedder
        spots = _spots(corpus.search(claim, _PASSAGES))
        self._own = {spot: value_terms(spot.statement.text) for spot in spots}
        self._terms = {spot: value_terms(premise((spot,))) for spot in spots}
        self.vocabulary = frozenset[str]().union(*self._terms.values())
        spread = Counter(term for found in self._own.values() for term in found)
        key = value_terms(key_words)  # of a short answer, its own words matter more than the question's
        self._weights = {
            term: math.log(1 + len(spots) / max(spread[term], 1)) * (2 if term in key else 1)
            for term in value_terms(claim)
        }
        self.ranked = sorted(
            spots, key=lambda spot: -self._weight(self._terms[spot]) - self._weight(self._own[spot])
        )

    def _weight(self, found: frozenset[str]) -> float:
        # An exact sum, as a set's order differs between processes and rounding would then break the ties.
        return math.fsum(self._weights.get(term, 0.0) for term in found)

    def overlap(self, spot: Spot) -> float:
        """The share of the claim's terms that a statement holds."""
        return len(self._terms[spot] & self._weights.keys()) / max(len(self._weights), 1)

    def grounds(self) -> Window:
        """The statements to cite for a claim that was read against a wide window.

        Each covers more of the claim's wording. If together they cover under half of it, the nearest
        statement by meaning is added.
        """
        cited, held, whole = list[Spot](), frozenset[str](), math.fsum(self._weights.values())
        for spot in self.cover(4):
            if not cited or self._weight(self._terms[spot] - held) >= whole / 12:
                cited.append(spot)
                held |= self._terms[spot]
        return tuple(dict.fromkeys(cited + self._by_meaning[:1] if self._weight(held) < whole / 2 else cited))

    def _hangs_together(self, window: Window) -> bool:
        """Whether a window's statements may be read together.

        They may not if one is about someone that nothing else mentions, as NLI would join them anyway.
        """
        for spot in window:
            words = spot.statement.text.split()
            subject = " ".join(words[: verb_at(words) or 0])
            others = self._weights.keys() | {
                term for other in window if other != spot for term in self._terms[other]
            }
            if (
                len(window) > 1
                and any(word.istitle() for word in subject.split()[1:])
                and not others & set(terms(subject))
            ):
                return False
        return True

    def _is_about_another(self, spot: Spot) -> bool:
        """Whether a statement is about another name, and has a twin about a name that is in the claim.

        The rows of a table are such twins, and NLI models can take one unfamiliar name for another.
        """
        said = self._weights.keys()
        pairs = (_subjects(spot.statement.text, other.statement.text) for other in self.ranked)
        return any(
            own and theirs and theirs <= said and not (own & said or theirs & self._terms[spot])
            for own, theirs in pairs
        )

    def windows(self) -> Iterator[Window]:
        """The windows to test the claim against.

        The likeliest and cheapest come first, as the caller stops at the first that supports the claim.
        """
        kept = (tuple(itertools.filterfalse(self._is_about_another, window)) for window in self._windows())
        return map(self._with_other_dates, filter(None, kept))

    def _with_other_dates(self, window: Window) -> Window:
        """The window, and the other dates of a record whose date it holds.

        Shown only when an order shipped, NLI models take that for the day when it arrives.
        """
        records = {_record(spot) for spot in window} - {None}
        others = [spot for spot in self.ranked if spot not in window and _record(spot) in records]
        return (*window, *others[:_OTHER_DATES]) if records else window

    def _windows(self) -> Iterator[Window]:
        if not self.ranked:
            return
        best = self.ranked[0]
        yield (best,)
        cover = self.cover(4)
        yield from filter(self._hangs_together, (cover[:2], cover))
        yield from ((spot,) for spot in self.ranked[1:3])
        if len(self._weights) >= _LONG_CLAIM and self._hangs_together(wide := tuple(self.ranked[:4])):
            yield wide
        if len(self.ranked) > 3:  # a paraphrase may share no word with its source
            yield from ((spot,) for spot in self._by_meaning[:2])

    def cover(self, most: int) -> Window:
        """Up to `most` statements: the best, and then those that add most of the claim's missing wording."""
        if not self.ranked:
            return ()
        cover, held = self.ranked[:1], self._terms[self.ranked[0]]
        while len(cover) < most:
            more = max(self.ranked, key=lambda spot: self._weight(self._terms[spot] - held))
            if not self._weight(self._terms[more] - held):
                break
            cover.append(more)
            held |= self._terms[more]
        return tuple(cover)

    def wide(self, size: int) -> Window:
        """A window of about `size` characters, of the statements nearest by words and by meaning in turn."""
        if len(self.ranked) <= 24 and len(premise(tuple(self.ranked))) <= size:
            return tuple(self.ranked)  # with no need to load the embedder
        near = itertools.chain.from_iterable(zip(self._by_meaning, self.ranked, strict=True))
        window: Window = ()
        for spot in itertools.islice(dict.fromkeys([*self.cover(8), *near]), 24):
            if not window or len(premise((*window, spot))) <= size:
                window = (*window, spot)
        return window

    @functools.cached_property
    def _by_meaning(self) -> list[Spot]:
        """The statements, nearest in meaning first. With very few, or no embedder, it is `ranked`."""
        if len(self.ranked) <= 3 or not self._embedder:
            return self.ranked
        claim, *spots = embed_each(self._embedder, [self._claim, *(s.statement.text for s in self.ranked)])
        return [self.ranked[i] for i in np.argsort(-(spots @ claim), kind="stable")]


def near_each(corpus: Corpus, claims: Sequence[Claim]) -> Iterator[Nearby]:
    """Yield the statements near each claim."""
    for start in range(0, len(claims), _TOGETHER):
        some = claims[start : start + _TOGETHER]
        corpus.embed_ahead([claim.statement for claim in some], _PASSAGES)
        yield from (Nearby(corpus, claim.statement, claim.text) for claim in some)
