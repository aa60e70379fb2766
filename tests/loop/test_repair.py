"""The code route: imports, the user's tests, agreement by behaviour, and revising the part that fails."""

from pathlib import Path

import pytest

from mstack.text.merging import merged
from tests.conftest import moves, stack
from tests.server import prompt_of

RIGHT, WRONG = "def double(n):\n    return 2 * n", "def double(n):\n    return n * n"
TESTS = "Write double.\n```python\nassert double(2) == 4\nassert double(3) == 6\n```"


def fenced(code):
    return f"```python\n{code}\n```"


def coding(**route):
    verifiers = ["python", "python_imports", "python_tests"]
    return stack(verifiers=verifiers, signals={"tested": {"use": "tested", "weight": 2}}, **route)


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("import fastjsonify", "fastjsonify is not"),
        ("def f():\n    from numpy.quickstats import mean", "numpy.quickstats is not"),
        ("import os.paths", "os.paths does not exist"),
        ("from itertools import flatten", "itertools has no flatten"),
        ("import math as m\nx = m.squareroot(2)", "math has no squareroot"),
    ],
)
def test_imports_that_do_not_exist(code, why):
    result = stack(verifiers=["python_imports"]).check(fenced(code), query="Write it with fastjsonify.")
    assert result.action == "abstain" and why in result.reason


def test_imports_that_exist_pass_and_are_not_run():
    Path("mine").mkdir()
    Path("mine/__init__.py").write_text("open('ran', 'w')")
    Path("mine/part.py").write_text("")
    code = """import os.path, xml, numpy.linalg, winreg, this, mine.part, helpers, theirs
from collections import abc
from xml import etree
from . import sibling
import json
def f(json):
    return json.anything, xml.dom, os.startfile
try:
    import ujsonx
except ImportError:
    pass"""
    asked = f"Use helpers.py, and go on from:\n{fenced('import theirs')}"
    result = stack(verifiers=["python", "python_imports"]).check(fenced(code), query=asked)
    assert [step.score for step in result.steps] == [1] and not Path("ran").exists()


@pytest.mark.parametrize(
    "asked",
    [
        TESTS,
        "Write double.\nimport math\ndef test_it():\n    n = 3\n    assert double(n) == 6",
        fenced("def check(f):\n    assert f(3) == 6\ncheck(double)"),
        "Write it so that:\r\n- `assert double(3) == 6`\r\n",
        "Write double, so that double(3) returns 6.",
        f"Fix this:\n{fenced(WRONG + chr(10) + 'assert double(3) == 6')}",
        fenced("from solution import double\ndef test_it():\n    assert double(3) == 6"),
        fenced("import solution\nasync def test_it():\n    assert solution.double(3) == 6"),
        fenced(
            "import unittest\nclass It(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(double(3), 6)"
        ),
        fenced(
            "import pytest\n@pytest.mark.parametrize('n', [2, 3])\ndef test_it(n):\n    assert double(n) == n + n"
        ),
    ],
)
def test_the_users_tests_decide(asked):
    good, bad = (coding().check(fenced(code), query=asked) for code in (RIGHT, WRONG))
    assert (good.action, bad.action) == ("emit", "abstain")
    assert "9" in bad.reason and bad.steps[-1].text == WRONG


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_tests_in_a_file(encoding):
    file = Path("test_double.py")
    file.write_bytes(
        "from app import double\r\n\r\ndef test_it():\r\n    assert double(3) == 6\r\n".encode(encoding)
    )
    assert [coding().check(fenced(code), context=file).action for code in (RIGHT, WRONG)] == [
        "emit",
        "abstain",
    ]


def test_the_answers_own_tests_count_for_nothing_and_broken_ones_are_named():
    own = f"{WRONG}\ndef test_it():\n    assert True"
    assert "own.tested" not in coding().check(fenced(own), query="Write double.").signals
    assert (
        coding().check(fenced(own), query=fenced("def test_it():\n    assert double(3) == 6")).action
        == "abstain"
    )
    assert "do not compile" in coding().check(fenced(RIGHT), query=fenced("def test_it(:\n    pass")).reason


def test_samples_agree_by_what_they_return_and_not_by_their_text(server):
    server.says(*map(fenced, (WRONG, RIGHT, "def double(x):\n    print('x' * 99999)\n    return x + x")))
    result = coding(samples=[3]).answer("Write double, so that double(2) == 4")  # all three pass that
    assert result.text == fenced(RIGHT) and result.signals["vote"] == pytest.approx(2 / 3)


def test_with_no_example_the_signature_gives_the_calls():
    typed = "def double(n: int):\n    return 2 * n"
    found = [
        coding().check(fenced(typed), samples=[fenced(other)]).signals.get("agreement")
        for other in ("def double(x):\n    return x + x", WRONG, "def twice(x):\n    return x + x")
    ]
    assert found == [pytest.approx(2 / 3), pytest.approx(1 / 3), None]


def test_only_the_failing_function_is_written_again(server):
    before = "Here:\n```python\n# mine\ndef show(n):  # stays\n    return f'{double(n)}'\n\n"
    server.says(
        f"{before}{WRONG}\n```\nDone.",
        fenced("import operator\ndef double(n):\n    return operator.mul(2, n)"),
    )
    result = coding(samples=[1]).answer(TESTS)
    assert (result.action, moves(result)) == ("emit", ["sample", "revise", "emit"])
    assert (
        result.text == f"{before}import operator\n\ndef double(n):\n    return operator.mul(2, n)\n```\nDone."
    )
    assert "double(3) == 6 is false: it gave 9" in prompt_of(server.requests[1])


@pytest.mark.parametrize("first", ["def double(n:\n    return", f"import doubler\n{RIGHT}"])
def test_a_block_that_cannot_load_is_written_again_with_nothing_run(server, first):
    server.says(f"So:\n{fenced(first)}", fenced(RIGHT))
    result = stack(verifiers=["python", "python_imports"], samples=[1]).answer(TESTS)
    assert (result.action, result.text) == ("emit", f"So:\n{fenced(RIGHT)}")


@pytest.mark.parametrize("fix", [fenced("def double(n):\n    return 4"), "Sorry.", fenced("def double(")])
def test_a_revision_that_still_fails_is_dropped(server, fix):
    server.says(fenced(WRONG), fix)
    result = coding(samples=[1]).answer(TESTS)
    assert (result.action, result.draft) == ("abstain", fenced(WRONG))


def test_merging_keeps_the_indent_of_a_block_in_a_list():
    text = "1. Do:\n   ```python\n   @cache\n   def f():\n       return 1\n   ```\n"
    assert (
        merged(text, fenced("def f():\n    return 2"))
        == "1. Do:\n   ```python\n   def f():\n       return 2\n   ```\n"
    )


def test_code_that_sets_up_is_run_and_code_that_shows_off_is_not():
    code = "TABLE = {}\nfor i in range(9):\n    TABLE[i] = 2 * i\ndef double(n):\n    return TABLE[n]\nprint(input())"
    assert coding().check(fenced(code), query=TESTS).action == "emit"
