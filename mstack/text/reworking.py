"""Where a worked answer is cut to be written anew, and how the new ending joins what is kept."""

from __future__ import annotations

import itertools
import re
from decimal import ROUND_HALF_UP, Decimal

from mstack.text.claims.steps import steps
from mstack.text.quantities import quantities

_STEP_NUMBER = re.compile(r"^[ \t#*]*(?:\d{1,2}[.)]|[^\W\d]+ \d{1,2}:)\**(?=\s)", re.MULTILINE)
_EQUALS = re.compile(r"[=≈]|\\approx")


def sound_until(answer: str, wrong: int, given: str) -> int:
    """The offset up to which an answer does not rest on the wrong step that starts at `wrong`.

    That is the step's start, unless an earlier step announces a figure that is only worked out from there on.
    `given` is the text of the question and its sources.
    """
    later = [answer[wrong:][start:end] for start, end in _steps(answer[wrong:])]
    # A step with no equation, as "That leaves 65", most often ends in its result.
    results = [figure for step in later for figure in _worked_out(step, operands=0) or _figures(step)[-1:]]
    known = set(_figures(given))
    for start, end in _steps(answer[:wrong]):
        step = answer[start:end]
        stated, own = _figures(step), _worked_out(step, operands=2)  # "x = 65" only announces a result
        known.update(own)
        if any(_rounds_to(result, figure) for figure in set(stated) - known for result in results):
            return start
        if start == 0 and stated and stated == results[-1:]:
            return start  # the final result may happen to equal a figure of the question
    return wrong


def without_repeats(ending: str, kept: str) -> str:
    """A new ending without the kept steps that it opens with, as models often start again from the top.

    Spacing and emphasis may differ.
    """
    for start, end in _steps(kept):
        letters = re.findall(r"[^\s*]", kept[start:end])
        repeat = "".join(rf"[\s*]*{re.escape(letter)}" for letter in letters)
        # "= 24" is not repeated by "= 240", nor "2." by "2.5".
        if letters and (found := re.match(rf"{repeat}(?!(?<=[\w.])\d|(?<=\w)\w|\.\d)\**", ending)):
            ending = ending[found.end() :]
    return ending.strip()


def _steps(text: str) -> list[tuple[int, int]]:
    return steps(text, most=len(text) + 1)  # so that none are joined


def _figures(text: str) -> list[Decimal]:
    """The numbers in a text, without their signs, as a dash may be no minus, and without steps' numbers."""
    return [abs(one.number) for one in quantities(_STEP_NUMBER.sub("", text))]


def _worked_out(step: str, operands: int) -> list[Decimal]:
    """The first number after each equals sign that has at least so many numbers on its left."""
    sides = itertools.pairwise(map(quantities, _EQUALS.split(_STEP_NUMBER.sub("", step))))
    return [abs(right[0].number) for left, right in sides if right and len(left) >= operands]


def _rounds_to(result: Decimal, figure: Decimal) -> bool:
    """Whether a result is the figure, allowing for rounding to the places written."""
    places = -int(figure.as_tuple().exponent)
    return result.scaleb(places).to_integral_value(ROUND_HALF_UP) == figure.scaleb(places)
