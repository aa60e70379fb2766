"""Reading each claim as the reply's layout shows it: under its heading, in its table, and without decoration.

Only the sources tell a heading that says what its items are about, such as "Starter", from one such as
"Good to know". So this is done here, and not where the reply is split.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mstack.episode import Claim
from mstack.evaluate.local.signs import undecorated
from mstack.evaluate.local.windows import Spot
from mstack.evaluate.references import DIALLED
from mstack.runtime.turns import paced
from mstack.text.claims.fences import unfenced
from mstack.text.claims.parts import parts
from mstack.text.claims.sections import sections
from mstack.text.claims.splitting import split
from mstack.text.documents.corpus import Corpus
from mstack.text.documents.rows import Cells
from mstack.text.documents.statements import Statement, statements
from mstack.text.words import terms, verb_at

_PASSAGES = 5
_MOST_NAME_WORDS = 4
_LABELLED = re.compile(r"([^:]{1,40}): ([^:]{1,40})")


def as_laid_out(claims: Sequence[Claim], reply: str, corpus: Corpus) -> tuple[list[Claim], dict[int, Cells]]:
    """The claims with the statements to check, and by each claim's start the cells of a row that it states.

    An item such as "SSO: Yes" under the heading "Team" is such a row too.
    """
    reply = unfenced(reply)
    subjects, starts = _subjects(reply, corpus), [part.start for part in parts(reply)]
    # Under a heading, a bare item is about the heading, and does not need the question's words.
    alone = {claim.start: claim.statement for claim in split(reply).claims} if subjects else {}
    found, rows = [], _rows(claims, reply)
    for claim in claims:
        said = claim.statement
        if said and subjects and (names := subjects.get(starts[bisect_right(starts, claim.start) - 1])):
            said = alone.get(claim.start) or said
            if cell := _LABELLED.fullmatch(said):
                rows[claim.start] = (("", names[-1]), (cell[1], cell[2]))
            said = ": ".join([*(name for name in names if not _has(said, name)), said])
        found.append(replace(claim, statement=DIALLED.sub("", undecorated(said)) or said))
    return found, rows


def _rows(claims: Sequence[Claim], reply: str) -> dict[int, Cells]:
    """The cells of each claim that is a row of a table. A row so long that it is read in parts has none."""
    lines: dict[int, list[Statement]] = {}
    for one in statements(reply) if "|" in reply else ():
        lines.setdefault(one.end, []).append(one)
    own = ((claim, lines.get(claim.end, [])) for claim in claims if claim.statement)
    return {claim.start: row[0].cells for claim, row in own if len(row) == 1 and row[0].cells}


def _subjects(reply: str, corpus: Corpus) -> dict[int, list[str]]:
    """By each part's start, the headings above it that say what it is about."""
    found: dict[int, list[str]] = {}
    for section in paced([one for one in sections(reply) if one.parts]):
        phrases = (one for one in section.phrases if terms(one) and len(one.split()) <= _MOST_NAME_WORDS)
        if name := next((one for one in phrases if _is_a_name(one, corpus)), ""):
            for part in section.parts:
                found.setdefault(part.start, []).append(name)
    return found


def _is_a_name(heading: str, corpus: Corpus) -> bool:
    """Whether a heading names a row or column of the sources, one of their sections, or a subject."""
    for spot in _found(heading, corpus):
        said = spot.statement
        if said.cells:
            (corner, name), *cells = said.cells
            own = {*terms(f"{corner} {said.heading}")}
            names = [name, *(label for label, _ in cells)]
            if any(terms(one) and {*terms(one)} <= {*terms(heading)} <= {*terms(one), *own} for one in names):
                return True
        elif said.form == "heading":
            if _has(f"{said.heading} {said.text}", heading):
                return True
        else:
            words = said.text.split()
            if _has(" ".join(words[: verb_at(words) or 0]), heading):
                return True
    return False


def _found(text: str, corpus: Corpus) -> Iterator[Spot]:
    for passage in corpus.search(text, _PASSAGES, by_words=True):
        yield from (Spot(passage.document, i) for i in range(passage.first, passage.stop))


def _has(text: str, name: str) -> bool:
    return set(terms(name)) <= set(terms(text))
