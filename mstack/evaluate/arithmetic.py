"""The arithmetic verifier: it works out each written sum, such as "3 * 15 = 45", without `eval`.

A false alarm withholds a right answer, so anything that is not plainly a sum of numbers is left alone.
"""

from __future__ import annotations

import ast
import itertools
import operator
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any

from mstack.episode import Candidate, Step

_REWRITES = [
    (r"<<[^<>]*>>|\\(?:left|right)|\\[,;! ]|\\?[$€£]", ""),  # calculator notes and markup
    (r"\*\*(?!\d)|(?<![\d)])\*\*", ""),  # bold
    (r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))", ""),
    (r"\\boxed\{([^{}]*)\}", r"\1"),
    (r"(?<![\d)]) ?\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r" ((\1)/(\2))"),  # not a mixed number
    (r"\\times|\\cdot(?!s)|[×·]|(?<=[\d)] )x(?= [\d(])", "*"),
    (r"\\div|÷", "/"),
    (r"[−–]", "-"),
    (r"(?i)\b(?:step|day|week|month|year|case|part) \d+ -|\((?=[\d.]+ [a-z]{2})", ";"),  # labels and asides
    (r"\\[()\[\]]", ";"),
    (r"\^\{(\d+)\}", r"^\1"),
]
_RUN = re.compile(r"(?:[\d ()+*/^=-]|\.(?=\d))+")
# A side that touches a letter or a sign is only part of an expression, as in "x + 3" or "50% of 8".
# In these two patterns, \0 marks the edge of the run of numbers.
_CONTINUED_FROM = re.compile(r"\0\s*[-+*/^]|(?:\bof|\\\w+|[%!}])\0|[^\s;(]\0\S")
_CONTINUED_BY = re.compile(
    r"\S\0(?:[\w%!\\{°]|[:,]\d|\.\.)"
    r"|\0(?:\\(?!text)|[a-z]\b(?! \w)|%|(?:percent|cents?|thousand|[mb]illion)\b)"
)
_NOT_PLAIN = re.compile(
    r"\\pmod|\\equiv|\bmod(?:ulo)?\b|\bremainder\b|\bbase[ -]\w|\bbinary\b|_\{?\d", re.IGNORECASE
)
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_LONGEST, _MOST_BITS = 200, 4096  # so that 9^9^9 is skipped, not attempted


def arithmetic(candidate: Candidate) -> Iterator[Step]:
    """A step for each claim that holds a sum, scoring 1 if all its sums are right."""
    for claim in candidate.claims:
        found = list(sums(claim.text)) if claim.statement else []
        wrong = [(left, right, value) for left, right, value, holds in found if not holds]
        if wrong:
            left, right, value = wrong[0]
            shown = (
                value
                if value.denominator == 1
                else f"about {Decimal(value.numerator) / value.denominator:.6g}"
            )
            yield Step(claim.text, 0.0, f"{left} is {shown}, not {right}", ["leap"], claim.start, claim.end)
        elif found:
            yield Step(claim.text, 1.0, "The arithmetic is right", [], claim.start, claim.end)


def sums(text: str) -> Iterator[tuple[str, str, Fraction, bool]]:
    """Each sum's two sides, the left one's value, and whether they are equal."""
    if _NOT_PLAIN.search(text):
        return
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    for run in _RUN.finditer(text):
        sides = run[0].split("=")
        if _CONTINUED_FROM.search(f"{text[max(0, run.start() - 20) : run.start()]}\0{sides[0]}"):
            sides[0] = ""
        if _CONTINUED_BY.search(f"{sides[-1]}\0{text[run.end() : run.end() + 20]}"):
            sides[-1] = ""
        for (i, left), (_, right) in itertools.pairwise(enumerate(side.strip() for side in sides)):
            ours, theirs = _value(left), _value(right)
            if ours is None or theirs is None or not re.search(r"[\d)] *[-+*/^]", left):
                continue
            # People write "2 + 3 = 5 * 4 = 20" for a running total, so the next side's first number will do.
            running = re.match(r"[\d.]+", right) if i + 2 < len(sides) else None
            results = [right, running[0]] if running else [right]
            yield left, right, ours, any(_close(ours, result, "/" in left) for result in results)


def _close(value: Fraction, written: str, divided: bool) -> bool:
    """Equal, or rounded or cut to the places written. A quotient may go to either whole number beside it."""
    other = _value(written)
    if other is None or value == other:
        return True
    places = max(map(len, re.findall(r"\.(\d+)", written)), default=0)
    if not (places or re.fullmatch(r"-?\d+", written)):
        return False
    unit, short = Fraction(1, 10**places), abs(value) - abs(other)
    return abs(value - other) < unit and (abs(short) <= unit / 2 or (short > 0 if places else divided))


def _value(expression: str) -> Fraction | None:
    if len(expression) > _LONGEST or "//" in expression:
        return None
    try:
        return _evaluate(ast.parse(expression.replace("^", "**"), mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError):
        return None


def _evaluate(node: ast.expr) -> Fraction:
    if isinstance(node, ast.Constant):
        return Fraction(str(node.value))
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -_evaluate(node.operand)
    if not (isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS):
        raise ValueError("not arithmetic")
    left, right = _evaluate(node.left), _evaluate(node.right)
    if isinstance(node.op, ast.Pow) and (right.denominator != 1 or _bits(left) * abs(right) > _MOST_BITS):
        raise ValueError("not a small whole power")
    value = Fraction(_OPERATORS[type(node.op)](left, right))
    if _bits(value) > _MOST_BITS:
        raise ValueError("too large")
    return value


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())
