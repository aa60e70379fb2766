"""Verifiers for an answer in Python."""

from __future__ import annotations

import ast
import functools

from mstack.episode import Candidate, Step
from mstack.runtime.sandbox import run_python
from mstack.text.code import definitions, examples, joined, parsed, python_in

NAMES = ("python", "python_examples")

_TRIAL = """
def _mstack_trial(call, wanted):
    import math
    got = eval(call)
    numbers = all(type(value) in (int, float) for value in (got, wanted))
    if not (math.isclose(got, wanted, rel_tol=1e-6, abs_tol=1e-9) if numbers else got == wanted):
        raise AssertionError(f"{call} gave {got!r:.100}, not {wanted!r}")
"""


def python(candidate: Candidate) -> list[Step]:
    """Whether the code compiles, and is more than an empty stub. It runs nothing."""
    trees = [parsed(code) for code in python_in(candidate.text)]
    if not trees:
        return []
    # A later block often shows the output, which need not be Python.
    if isinstance(trees[0], str):
        return [Step("", 0.0, trees[0])]
    functions = [node for node in trees[0].body if isinstance(node, ast.FunctionDef)]
    if functions and all(_does_nothing(node) for function in functions for node in function.body):
        return [Step("", 0.0, f"{functions[-1].name} has no body")]
    return [Step("", 1.0, "The code compiles.")]


def _does_nothing(node: ast.stmt) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def python_examples(candidate: Candidate) -> list[Step]:
    """As `python`, and then it RUNS the code on the examples in the question."""
    steps, shown = python(candidate), examples(candidate.question)
    if not (steps and shown) or steps[0].failing:
        return steps
    trials = "".join(f"_mstack_trial({call!r}, {result})\n" for call, result in shown)
    ran = _run(joined(definitions(candidate.question), definitions(candidate.text), _TRIAL, trials))
    if not ran.finished:
        return [*steps, Step("", 0.0, ran.output.rpartition("\n")[2][:300] or "The code ended early")]
    return [*steps, *(Step("", 1.0, f"{call} gives {result}.") for call, result in shown)]


_run = functools.lru_cache(maxsize=256)(run_python)  # each round of samples checks the earlier ones again
