"""Laying out a long reply for the word checker: several claims to a page, with the evidence for them all.

Neighbouring claims mostly rest on the same statements, so a page's evidence is read once for all of them.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mstack.evaluate.local.signs import spelt_out
from mstack.evaluate.local.windows import Nearby, Window, premise
from mstack.runtime.turns import paced
from mstack.text.quantities import as_spelt_in, standard_dates

_PAGE = 1800  # characters, which is about 400 tokens
_QUESTION = 240  # characters from the question's end
_MOST_TRIED = 40  # statements that are tried for the room that is left


class Page(NamedTuple):
    """What the word checker reads in one pass."""

    question: str
    source: str
    claims: tuple[str, ...]  # with dates and quantities spelt as the source spells them
    evidence: tuple[Nearby, ...]  # for each claim


def pages(claims: Sequence[tuple[str, Nearby]], question: str) -> Iterator[Page]:
    """Yield pages that hold these claims in order. Each claim comes with the statements near it."""
    question = question[-_QUESTION:]
    group, needed = list[tuple[str, Nearby]](), Window()
    for claim, evidence in paced(claims):
        own = (*evidence.cover(4), *evidence.ranked[:2])
        if group and len(premise((*needed, *own))) + len(claim) > _room(group, question):
            yield _page(group, needed, question)
            group, needed = [], ()
        group.append((claim, evidence))
        needed = tuple(dict.fromkeys((*needed, *own)))
    if group:
        yield _page(group, needed, question)


def _room(group: list[tuple[str, Nearby]], question: str) -> int:
    return _PAGE - len(question) - sum(len(claim) + 1 for claim, _ in group)


def _page(group: list[tuple[str, Nearby]], needed: Window, question: str) -> Page:
    """A page with the statements that its claims need, and then each claim's next best while they fit.

    An exception to a rule may share few words with the claim, so spare room is always filled, first with
    what follows the needed statements.
    """
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*(near.ranked for _, near in group)))
    following = [one for _, near in group for spot in near.cover(2) for one in spot.following()]
    others = (spot for spot in dict.fromkeys([*following, *in_turn]) if spot and spot not in needed)
    window, room = needed[:1], _room(group, question)
    for spot in (*needed[1:], *itertools.islice(others, _MOST_TRIED)):
        if len(premise((*window, spot))) <= room:
            window = (*window, spot)
    claims, evidence = tuple(itertools.starmap(_respelt, group)), tuple(near for _, near in group)
    return Page(standard_dates(question), in_words(premise(window)), claims, evidence)


def _respelt(claim: str, evidence: Nearby) -> str:
    """The claim with each quantity as its own evidence spells it. Elsewhere an equal one may be chance."""
    return as_spelt_in(in_words(claim), standard_dates(premise(evidence.cover(3))))


def in_words(text: str) -> str:
    """The text with its ticks, crosses and signs of comparison spelt out, and its dates in one form."""
    return standard_dates(spelt_out(text))
