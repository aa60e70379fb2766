"""Seeded random texts, data and damage, for the property tests."""

import copy
import os
import random

SCALE = int(os.environ.get("PROPERTY_SCALE", "1"))  # times the usual number of cases


def _listed(words, *phrases):
    return [*words.split(), *phrases]


PROSE = _listed(
    "the The a It it Its He she her they I you and but or so also while that not is are was were does "
    "did can has holds costs opened built takes know think sure Paris Team plan Solo Dr. e.g. St. No. "
    "A. of in on at to for by What what Who Which How how When Why many much long about one ones Since "
    "Yes No right thanks answer Answer: sources passage According Sure, probably 1802 3.5 $5 14 days kg "
    "12:30 pm May twenty hundred half And [1] ",
    "I know that",
    "I'm sure",
    "I don't know",
    "The answer is",
    "What about",
    "(passage 2)",
    "The kettle holds 2 litres and weighs 1 kg.",
    "It opens at 9; the shop is in Leeds.",
    "Here are some:",
)
MARKS = [
    *".,;:?!()[]{}|\"'`*_#-=<>$%^/\\\n\t", "\n\n", "\r\n", "\n- ", "\n1. ", "\n# ", "\n```\n", "\n|---|\n", "**",
    "~~", "<!--", "-->", "...", "\\boxed{", ". ", ", ", "? ",
]  # fmt: skip
# What Python and its regular expressions each take for a letter, a digit, a space or a capital.
ODD = [*"İıſKßǅé’“”…。？日本٣²½①\u00a0\u2028\u0085\x0b\x1c\u0301\u200b\ufeff\0😀"]
FIGURES = _listed(
    "0 1 2 7 12 24 60 1,000 0.5 .5 99999999999999999999 2028-11-17 31/12/2024 13.01.2020 3rd May Sept "
    "Nov. of - − $ € £ % k m bn mg µg kg ml min hours days °C am p.m. noon midnight : . , / a half one "
    "six twenty-one hundred and thousand million dozen ſix mİn fıve per every daily to x times ",
)
MATHS = _listed(
    "0 1 2 3 10 0.5 999 1000 x y e i + - * / ^ ! % = = = ( ) { } [ ] $ $ $$ \\( \\) \\[ \\] \\frac \\sqrt "
    "\\binom \\pi \\sin \\tan ^\\circ \\lfloor \\rfloor \\cdot \\approx \\boxed \\text{cm} \\\\ & , . so gives ² ٣ "
    "2x x^2 ",
)
HTML = [
    *(f"<{end}{tag}>" for end in ("", "/") for tag in ("p", "li", "ul", "table", "tr", "td", "h2", "pre", "sup", "s")),
    *("<script>", "</script>", "<br/>", "<p hidden>", "<a href='", "<!--", "-->", "<![", "<![CDATA[", "]>", "<!x", "<?"),
    *("&amp;", "&#0;", "&#xD800;", "&#99999999999;", "<meta charset=", "koi8-r", "hex", "idna", "undefined", "<", ">"),
    *("Refunds", "take 14 days.", "|", "\n"),
]  # fmt: skip
VALUES = [
    *(None, True, False, 0, 1, -1, 2, 0.5, 1e308, 2**63, 10**400, float("nan"), float("inf")),
    *("", " ", "x", "1", "yes", "a\0b", "\ud800", "~nobody/x", "local/", "openai/x", "$x", "[", "9" * 5000),
    *([], [[]], [None], [1, "a"], ["x"], [{}], {}, {"x": None}, {"text": 1}),
]


def cases(count):
    """A generator for each case, which has its number as its seed."""
    return map(random.Random, range(count * SCALE))


def text(rng, *vocabularies, most=30):
    vocabularies, gap = vocabularies or (PROSE, PROSE, PROSE, PROSE, MARKS, ODD), rng.choice((0.3, 0.9, 1))
    pieces = (rng.choice(rng.choice(vocabularies)) for _ in range(rng.randint(0, rng.choice((3, 8, most)))))
    return "".join(piece + " " * (rng.random() < gap) for piece in pieces)


def damaged(rng, data):
    """A copy of JSON data with a value or two replaced, removed or added."""
    root = [copy.deepcopy(data)]
    for _ in range(rng.choice((1, 1, 2))):
        holder, key = rng.choice(list(_places(root)))
        chance, value = rng.random(), copy.deepcopy(rng.choice(VALUES))
        if chance < 0.15 and holder is not root:
            del holder[key]
        elif chance < 0.2 and isinstance(holder, dict):
            holder[rng.choice(("", "extra", "\ud800"))] = value
        else:
            holder[key] = value
    return root[0]


def _places(holder):
    for key in list(holder) if isinstance(holder, dict) else range(min(len(holder), 4)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def corrupted(rng, data):
    """The bytes with a few changed, added, repeated or cut off."""
    for _ in range(rng.randint(1, 3)):
        at, size = rng.randint(0, len(data)), rng.choice((0, 0, 1, 5, len(data)))
        other = rng.choice((rng.randbytes(1), rng.choice(MARKS + ODD).encode(), data[at // 2 :][:20], b""))
        data = data[:at] + other + data[at + size :]
    return data
