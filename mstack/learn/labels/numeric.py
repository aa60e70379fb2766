"""The numeric grader: is the answer's final or only figure the reference, by value?"""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal

from mstack.learn.labels.figures import conclusion, figures, is_declared
from mstack.learn.labels.match import matches
from mstack.learn.labels.mentions import Word, asserts, words
from mstack.text.quantities import MONTHS, Quantity, standard_dates
from mstack.text.sentences import sentences

_LEAST_DIGITS = 3  # 0.333 may stand for 1/3, but 0.3 may not
_DATE = re.compile(rf"(?=.*\d)(?:\d\d? )?(?:{'|'.join(MONTHS)}),?(?: \d{{4}})?\.?")


def same_figure(question: str, answer: str, references: Sequence[str]) -> bool | None:
    """Whether the answer's final figure equals a reference's, or None if no reference holds a figure.

    A worked solution may be the reference, and then its last figure counts. A date must match as a whole.
    """
    if references and all(_DATE.fullmatch(standard_dates(conclusion(text))) for text in references):
        return matches(question, answer, references)
    wanted = [word for text in references for word in _with_figures(words(conclusion(text)))[-1:]]
    if not wanted:
        return None
    text = conclusion(answer)
    parts = [text[a:b] for a, b in sentences(text) if figures(text[a:b])] or [""]
    # After "the answer is", later sentences only comment on it.
    said = words(parts[0 if is_declared(answer) else -1])
    result = max((i for i, word in enumerate(said) if word.text == "="), default=0)
    given, places = _with_figures(words(question)), [i for i in range(result, len(said)) if said[i].figure]
    # "She earns $18 in 2 days" ends on a figure that only restates the question.
    new = [i for i in places if not any(map(said[i].says, given))]
    if not new and len(places) != 1:
        return False
    at = (new or places)[-1]
    return any(_equal(said[at], word) for word in wanted) and asserts(said, (at, at + 1), [])


def _with_figures(said: list[Word]) -> list[Word]:
    return [word for word in said if word.figure]


def _equal(said: Word, wanted: Word) -> bool:
    assert said.figure and wanted.figure
    ours, theirs = said.figure, wanted.figure
    if {ours.kind, theirs.kind} == {"percent", None}:
        # A bare 50 has only left out the sign, but a bare 0.5 is the share itself.
        bare, percent = (ours, theirs) if theirs.kind else (theirs, ours)
        return percent.number == bare.number * (100 if abs(bare.number) < 1 else 1)
    if "/" in wanted.spelt and _rounds_to(theirs, ours):
        return True
    return ours.equals(theirs) or ("/" in said.spelt and _rounds_to(ours, theirs))


def _rounds_to(fraction: Quantity, decimal: Quantity) -> bool:
    _, digits, exponent = decimal.number.as_tuple()
    close = abs(fraction.number - decimal.number) <= Decimal(10) ** int(exponent) / 2
    return fraction.kind == decimal.kind and int(exponent) < 0 and len(digits) >= _LEAST_DIGITS and close
