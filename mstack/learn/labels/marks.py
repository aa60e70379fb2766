"""Marking the parts of the sources that a reviewer should read first. It uses words alone, and no model.

The marks must not sway a label, so they never depend on M-Stack's verdicts or citations. Some of them follow
the question alone. The rest follow the answer's words without its numbers, so that a line which gives
another figure ranks as high as one which gives the same.
"""

from __future__ import annotations

import functools
import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mstack.text.sentences import sentences
from mstack.text.words import terms

Span = tuple[int, int]

_FOR_THE_QUESTION = 4  # sentences
_FOR_EACH_SENTENCE = 2  # of the answer
_MOST_SENTENCES = 60  # of the answer; a longer one has its first ones looked up
_ENDS = 2000  # characters of a question
_NEAR_THE_BEST = 0.55  # a match with less than this share of the best score is not marked


class Marks(NamedTuple):
    """The spans of one text to read first, in order, and how well they match in all."""

    spans: list[Span]
    weight: float


class _Searchable(NamedTuple):
    """A text's sentences, and for each term the numbers of those that hold it."""

    spans: list[Span]
    holding: dict[str, list[int]]


def marked(texts: Sequence[str], question: str, answer: str) -> list[Marks]:
    """Return, for each text, the spans that bear most on the question and the answer.

    The sentence after a match is marked too if it is on the same line, as an exception often follows a rule.
    """
    indexes = list(map(_searchable, texts))
    if len(question) > 2 * _ENDS:  # it holds a pasted text, and asks at its start or its end
        question = f"{question[:_ENDS]} {question[-_ENDS:]}"
    found = _best(indexes, set(terms(question)), _FOR_THE_QUESTION, fewest=1)
    for start, end in _sentences_of(answer)[:_MOST_SENTENCES]:
        words = {term for term in terms(answer[start:end]) if not term[0].isdigit()}
        found += _best(indexes, words, _FOR_EACH_SENTENCE, fewest=min(len(words), 2))
    chosen: list[set[int]] = [set() for _ in texts]
    weights = [0.0] * len(texts)
    for place, number, score in found:
        spans = indexes[place].spans
        weights[place] += score
        chosen[place].add(number)
        if number + 1 < len(spans) and "\n" not in texts[place][spans[number][1] : spans[number + 1][0]]:
            chosen[place].add(number + 1)
    return [
        Marks(_joined(text, [index.spans[number] for number in sorted(numbers)]), weight)
        for text, index, numbers, weight in zip(texts, indexes, chosen, weights, strict=True)
    ]


def _best(
    indexes: Sequence[_Searchable], words: set[str], count: int, fewest: int
) -> list[tuple[int, int, float]]:
    """The text, number and score of the sentences that share most with `words`. Rare words count more.

    A sentence needs `fewest` of them, so that "Happy to help" does not mark every mention of help.
    """
    total, scores = sum(len(index.spans) for index in indexes), defaultdict[tuple[int, int], float](float)
    shared = Counter[tuple[int, int]]()
    for word in sorted(words):
        holders = [(place, n) for place, index in enumerate(indexes) for n in index.holding.get(word, ())]
        weight = math.log(1 + total / max(len(holders), 1))
        shared.update(holders)
        for holder in holders:
            scores[holder] += weight
    best = heapq.nlargest(count, (one for one in scores if shared[one] >= fewest), key=scores.__getitem__)
    return [(*one, scores[one]) for one in best if scores[one] >= _NEAR_THE_BEST * scores[best[0]]]


@functools.lru_cache(maxsize=128)
def _searchable(text: str) -> _Searchable:
    spans, holding = _sentences_of(text), defaultdict[str, list[int]](list)
    terms_of = functools.cache(terms)  # a long text repeats its words
    for number, (start, end) in enumerate(spans):
        for term in {term for word in text[start:end].split() for term in terms_of(word)}:
            holding[term].append(number)
    return _Searchable(spans, dict(holding))


def _sentences_of(text: str) -> list[Span]:
    return [span for line in re.finditer(r".+", text) for span in sentences(text, *line.span())]


def _joined(text: str, spans: list[Span]) -> list[Span]:
    """The spans, with neighbours on one line made into one."""
    joined: list[Span] = []
    for start, end in spans:
        if joined and not text[joined[-1][1] : start].strip(" \t"):
            start = joined.pop()[0]
        joined.append((start, end))
    return joined
