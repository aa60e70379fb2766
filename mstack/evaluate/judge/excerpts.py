"""Shortening the turns of a conversation that is too long for the judge's window."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from mstack.providers.base import estimate_tokens
from mstack.text.documents.sources import Document
from mstack.text.documents.statements import statements
from mstack.text.words import terms

_SHORT = 500  # tokens of a turn that is always shown whole
_ENDS = 5  # statements at each end of a turn, where the question and the instructions usually are


class Excerpt(NamedTuple):
    """Some runs of a turn's statements."""

    document: Document
    runs: list[range]

    def text(self) -> str:
        """The runs as they were written, with dots between them."""
        own = self.document.statements
        return " ... ".join(self.document.text[own[run[0]].start : own[run[-1]].end] for run in self.runs)


def excerpted(turns: Mapping[str, str], answer: str, most: float) -> dict[str, Excerpt]:
    """An excerpt of each long turn, by its id, unless all the turns fit in `most` tokens."""
    sizes = {id: estimate_tokens(text) for id, text in turns.items()} if math.isfinite(most) else {}
    if (total := sum(sizes.values())) <= most:
        return {}
    return {
        id: _nearest(Document(id, turns[id], statements(turns[id])), answer, size * most / total)
        for id, size in sizes.items()
        if size > _SHORT
    }


def _nearest(document: Document, answer: str, room: float) -> Excerpt:
    """The turn's two ends, and then the statements that share the rarest words with the answer."""
    own, wanted = document.statements, set(terms(answer))
    shared = [wanted.intersection(terms(statement.text)) for statement in own]
    counts = Counter(itertools.chain.from_iterable(shared))

    def rank(at: int) -> tuple[bool, float]:
        return _ENDS <= at < len(own) - _ENDS, -sum(1 / counts[term] for term in sorted(shared[at]))

    kept = set()
    for at in sorted(range(len(own)), key=rank):
        if (size := estimate_tokens(own[at].text)) <= room:
            room -= size
            kept.add(at)
    groups = (list(run) for is_kept, run in itertools.groupby(range(len(own)), kept.__contains__) if is_kept)
    return Excerpt(document, [range(run[0], run[-1] + 1) for run in groups])
