"""How much of a step is new to the sources, by counting words. The tiny PRM learns from these signals."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from mstack.evaluate.checker import Evidence
from mstack.text.sentences import sentences
from mstack.text.words import names, terms

NAMES = ("sourced", "new_share", "new_words", "new_pairs", "new_figures", "new_names", "scattered")

_MOST_READ = 30_000  # characters of documents; of longer ones, only the retrieved passages are read


class _Source(NamedTuple):
    """A source's terms: all of them, those of each sentence, and each two that stand side by side."""

    words: set[str]
    sentences: list[set[str]]
    pairs: set[tuple[str, str]]


@functools.lru_cache(maxsize=128)  # the same sources come again with each reply
def _read(source: str) -> _Source:
    lines = [terms(source[a:b]) for a, b in sentences(source)]
    pairs = {pair for line in lines for pair in itertools.pairwise(line)}
    return _Source(set[str]().union(*lines), list(map(set, lines)), pairs)


def overlaps(texts: Sequence[str], question: str, evidence: Evidence) -> list[dict[str, float]]:
    """For each text, the signals in `NAMES`. A request with no sources has only `sourced`."""
    if evidence.corpus is None:
        return [{"sourced": 0.0} for _ in texts]
    documents = evidence.documents.values()
    sources = documents if sum(map(len, documents)) <= _MOST_READ else evidence.passages
    read = [_read.__wrapped__(question), *map(_read, sources)]
    bags = [bag for one in read for bag in one.sentences]
    known, pairs = set[str]().union(*(one.words for one in read)), [one.pairs for one in read]

    def measured(text: str) -> dict[str, float]:
        words = terms(text)
        own = set(words)
        new, size = own - known, max(len(own), 1)
        values = (
            1.0,
            len(new) / size,
            math.log1p(len(new)),
            math.log1p(len(set(itertools.pairwise(words)).difference(*pairs))),
            math.log1p(sum(word[0].isdigit() for word in new)),
            math.log1p(len(names(text) - known)),
            # Words that the sources have, but not in the sentence that is nearest to the text.
            (len(own & known) - max((len(own & bag) for bag in bags), default=0)) / size,
        )
        return {name: round(value, 3) for name, value in zip(NAMES, values, strict=True)}

    return list(map(measured, texts))
