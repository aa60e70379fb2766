"""The text that a revision gives: a correction merged into a program, and a worked answer's new ending."""

import json
import re
import textwrap

import pytest

from tests.conftest import moves, stack
from tests.server import prompt_of

CART = """class Cart:
    FEE = 1

    def __init__(self):
        self.items = []

    def total(self):  # of all items
        return max(self.items)"""
TOTAL = "def total(self):\n    return sum(self.items)"
METHOD = textwrap.indent(TOTAL, "    ")
MENDED = CART.partition("    def total")[0] + METHOD
BOX = "class Box:\n    def total(self):\n        return 0"
VAT = "def vat(x):\n    return x * RATE"
PRICES = f"import math\n\nRATE = 0.02\n\n{VAT}\n\ndef gross(x):\n    return x + vat(x)"
PROPERTY = (
    "class A:\n    @property\n    def n(self):\n        return max(1, 2)\n\n"
    "    @n.setter\n    def n(self, n):\n        self.m = n"
)
LONE, TWICE = "def twice(n):\n    return max(n, n)", "def double(n):\n    return 2 * n"

PROGRAMS = {
    "a method": (CART, TOTAL, MENDED),
    "an indented method": (CART, METHOD, MENDED),
    "a class with one method": (CART, f"class Cart:\n    # as before\n{METHOD}", MENDED),
    "a class with an elided method": (CART, f"class Cart:\n    def __init__(self): ...\n{METHOD}", MENDED),
    "a class with a new base": (CART, f"class Cart(list):\n{METHOD}", MENDED.replace("Cart", "Cart(list)")),
    "a method below an import": (CART, f"import math\n\n{METHOD}", f"import math\n\n{MENDED}"),
    "a method and a demonstration": (CART, f"{TOTAL}\n\ncart = Cart()\nprint(cart.total())", MENDED),
    "a method and an attribute": (CART, f"FEE = 2\n{TOTAL}", MENDED.replace("FEE = 1", "FEE = 2")),
    "a new method": (
        CART,
        f"def size(self):\n    return 1\n{TOTAL}",
        MENDED.replace(METHOD, f"    def size(self):\n        return 1\n\n{METHOD}"),
    ),
    "a method that two classes have": (f"{BOX}\n\n{CART}", TOTAL, f"{BOX}\n\n{MENDED}"),
    "a getter": (PROPERTY, "@property\ndef n(self):\n    return 3", PROPERTY.replace("max(1, 2)", "3")),
    "a constant": (PRICES, "RATE = 0.2", PRICES.replace("0.02", "0.2")),
    "a constant and a function": (PRICES, f"RATE = 0.2\n\n{VAT}", PRICES.replace("0.02", "0.2")),
    "a constant that needs an import": (
        PRICES,
        "from fractions import Fraction\nRATE: Fraction = Fraction(1, 5)",
        PRICES.replace("RATE = 0.02", "from fractions import Fraction\n\nRATE: Fraction = Fraction(1, 5)"),
    ),
    "a script's constant": ("rate = 0.02\nprint(rate)", "rate = 0.2", "rate = 0.2\nprint(rate)"),
    "a whole script": ("rate = 0.02\nprint(rate)", "tax = 0.2\nprint(tax)", "tax = 0.2\nprint(tax)"),
    "a block that does not compile": (f"{VAT}\n\n{TWICE}(", f"{VAT}\n\n{TWICE}", f"{VAT}\n\n{TWICE}"),
    "a body for a stub": ("LIMIT = 3\ndef double(n):\n    pass", TWICE, f"LIMIT = 3\n{TWICE}"),
    "the only function, renamed": (LONE, TWICE, TWICE),
}


def fenced(code):
    return f"Here:\n\n```python\n{code}\n```\n\nEnjoy!"


def revised(server, asked, draft, fix, wrong, **route):
    """The result when the model gives a draft and then a fix, and the judge fails what matches `wrong`."""

    def judge(request):
        steps = re.findall(r'Step \d+: """ (.*?) """', prompt_of(request), re.DOTALL)
        return json.dumps({"steps": [{"score": float(not re.search(wrong, step))} for step in steps]})

    server.judge = judge
    server.reply = lambda request: fix if len(server.requests) > 1 else draft
    return stack(samples=[1], local_checks=False, **route).answer(asked)


def repaired(server, program, fix):
    return revised(server, "Write it.", fenced(program), fenced(fix), r"max\(|0\.02", verifiers=["python"])


@pytest.mark.parametrize(("program", "fix", "expected"), PROGRAMS.values(), ids=PROGRAMS)
def test_a_correction_is_merged_into_the_program(server, program, fix, expected):
    result = repaired(server, program, fix)
    assert (result.text, moves(result)[-2:]) == (fenced(expected), ["revise", "emit"])


@pytest.mark.parametrize(
    ("program", "fix"),
    [
        (PRICES, "def tax(x):\n    return x / 5"),
        (PRICES, "print(gross(100))"),
        (PRICES, TOTAL),
        (CART, "def total(items):\n    return sum(items)"),
        (LONE, "LIMIT = 3"),
        (CART, "class EmptyCart(Exception):\n    pass"),
        ("rate = 0.02\nprint(rate)", TWICE),
        (CART, "class Cart(list): pass"),
        (f"RATE = 0.02; FEE = 1\n{VAT}", "RATE = 0.2"),
        (PRICES.replace("vat(x):", "vat(x)"), VAT),
        (CART.replace("total(self):", "total(self)"), f"class Cart:\n{METHOD}"),
    ],
)
def test_a_fragment_never_takes_the_programs_place(server, program, fix):
    assert repaired(server, program, fix).action == "abstain"


def test_an_import_is_corrected_in_a_block_that_failed_as_a_whole(server):
    program = "from os import sqrt\n\ndef root(n):\n    return sqrt(n)"
    server.says(fenced(program), fenced("from math import sqrt"))
    result = stack(verifiers=["python", "python_imports"], samples=[1]).answer("Write it.")
    assert result.text == fenced(program.replace("os", "math"))


QUESTION = "A box holds 12 pens. I buy 7 boxes and give away 9 pens. How many are left?"
FIRST = "1. A box holds 12 pens.\n"
WRONG = "2. Bought: 7 × 12 = 74.\n3. Left: 74 - 9 = 65.\n\nHope that helps!"
RIGHT = "2. Bought: 7 × 12 = 84.\n3. Left: 84 - 9 = 75.\n\nHope that helps!"


@pytest.mark.parametrize(
    "opening",
    [
        "You have **65 pens** left.",
        "Il vous reste 65 stylos.",
        "Pens left = 65",
        "You have sixty-five left.",
        "You start with 74 pens.",
    ],
)
def test_a_result_stated_ahead_of_the_wrong_step_is_written_anew(server, opening):
    ending = f"You have 75 left.\n\n{FIRST}{RIGHT}"
    result = revised(server, QUESTION, f"Great question!\n\n{opening}\n\n{FIRST}{WRONG}", ending, "= 74")
    assert result.text == f"Great question!\n\n{ending}"
    assert 'begins: """ Great question! """' in prompt_of(server.requests[2])


@pytest.mark.parametrize(("opening", "last"), [("About 65 are left.", "64.6"), ("You have 9 left.", "9")])
def test_so_is_one_that_is_rounded_or_equals_a_given_figure(server, opening, last):
    draft = f"{opening}\n\n{FIRST}{WRONG.replace('65', last)}"
    assert revised(server, QUESTION, draft, FIRST + RIGHT, "= 74").text == FIRST + RIGHT


@pytest.mark.parametrize(
    "repeated",
    [
        "",
        "Sure! It takes 2 sums.\nHere's how:\n1.  A box holds\n12 pens.\n",
        "Sure! It takes 2 sums.\r\n\r\n**Here's how:**\r\n\r\n1. A box holds **12 pens.**\r\n",
        FIRST,
    ],
)
def test_a_sound_beginning_goes_out_once(server, repeated):
    kept = f"Sure! It takes 2 sums.\n\nHere's how:\n\n{FIRST}"
    assert revised(server, QUESTION, kept + WRONG, repeated + RIGHT, "= 74").text == kept + RIGHT


@pytest.mark.parametrize("more", ["", " Be kind." * 700], ids=["short", "long"])
def test_the_rework_sees_the_system_prompt_once(server, more):
    asked = [{"role": "system", "content": f"Reply in French.{more}"}, {"role": "user", "content": QUESTION}]
    assert revised(server, asked, FIRST + WRONG, RIGHT, "= 74").text == FIRST + RIGHT
    assert json.dumps(server.requests[2]["messages"]).count("Reply in French.") == 1
