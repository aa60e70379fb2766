"""Sentences, claims and quantities: examples and seeded properties, with no model."""

import json
import random

import pytest

from mstack.text.claims.edits import splice
from mstack.text.claims.splitting import split
from mstack.text.claims.steps import steps
from mstack.text.documents.sources import Document
from mstack.text.documents.statements import statements
from mstack.text.quantities import by_value, respell
from mstack.text.sentences import LONGEST, sentences

PIECES = [
    *"The it It Dr. St. p.m. 3.5 1,200 seven a half million é 🙂 馆。 . ? ! : ; , - | --- # ``` ** [1] { } ( ) Yes No".split(),  # noqa: SIM905
    *(
        "is",
        "What",
        "how many",
        "can",
        "when",
        "who",
        "12:30",
        "2024-13-45",
        "May 5",
        "ſix",
        "İ",
        "٣",
        '"',
        "\\",
    ),
    *("\n", "\n\n", "\r\n", "\n- ", "\t", "\u00a0", "x" * 700),
]


def noise(rng, most=40):
    return "".join(rng.choice(PIECES) + rng.choice([" ", " ", ""]) for _ in range(rng.randrange(most)))


@pytest.mark.parametrize(
    "parts",
    [
        ["Dr. Lund lives on Mill St. in town.", "It costs $3.50."],
        ["It shuts at 6 p.m.", "The bar stays open."],
        ["It shuts at 6 p.m. on Sundays.", "Really?", '"Yes."', "See No. 5, e.g. the map."],
        ["J. R. Holt built it in the U.S. Virgin Islands.", "Take vitamin C.", "It helps."],
        ["Keep it below 25 °C.", "Shake well."],
        ["the shop is closed.", "come back later."],
    ],
)
def test_sentences(parts):
    text = " ".join(parts)
    assert [text[a:b] for a, b in sentences(text)] == parts


def test_sentences_drop_nothing_and_stay_short():
    rng = random.Random(0)
    for text in (noise(rng) for _ in range(1000)):
        spans = list(sentences(text))
        assert "".join("".join(text[a:b] for a, b in spans).split()) == "".join(text.split())
        assert all(0 < b - a <= LONGEST for a, b in spans)


def test_claims_keep_their_offsets_and_passages_hold_every_statement():
    rng = random.Random(1)
    for text, question in ((noise(rng), noise(rng, 8)) for _ in range(3000)):
        assert all(text[claim.start : claim.end] == claim.text for claim in split(text, question)[1])
        assert isinstance(by_value(text), str)
        for is_csv in (False, True):
            document = Document("0", text, statements(text.replace("\r", ""), is_csv))
            held = [i for passage in document.passages() for i in range(passage.first, passage.stop)]
            assert held == list(range(len(document.statements)))


def test_every_json_value_becomes_a_statement_at_its_own_place():
    rng, leaves = random.Random(2), []

    def value(depth):
        if depth and rng.random() < 0.7:
            items = [value(depth - 1) for _ in range(rng.randrange(4))]
            return items if rng.random() < 0.5 else {f'k"{i}}}': item for i, item in enumerate(items)}
        leaves.append(rng.choice([len(leaves) + 0.5, f'v{len(leaves)} "é" \\ ]']))
        return leaves[-1]

    for _ in range(300):
        leaves.clear()
        text = json.dumps([value(4)], indent=rng.choice([None, 2]))
        found = statements(text)
        assert len(found) == len(leaves)
        for statement, leaf in zip(found, leaves, strict=True):
            assert text[statement.start : statement.end].endswith(json.dumps(leaf))
            assert str(leaf) in statement.text


@pytest.mark.parametrize(
    ("question", "reply", "expected"),
    [
        ("When was the bridge built?", "1802", ["The bridge was built in 1802."]),
        ("Who designed the bridge?", "Holt & Rye.", ["Holt & Rye designed the bridge."]),
        ("How many seats does the plan have?", "The answer is 5.", ["The plan have 5 seats."]),
        ("Can I pay by card?", "No.", ["You can not pay by card."]),
        ("How much does the Team plan cost?", "It costs $40.", ["The Team plan costs $40."]),
        ("", "The tower is tall. Its lamp is red.", ["The tower is tall.", "The tower's lamp is red."]),
        (
            "",
            "The plan includes:\n- 5 seats\n- Backups",
            ["The plan includes 5 seats", "The plan includes Backups"],
        ),
        ("", "Sure, refunds take 90 days. Hope that helps!", ["Refunds take 90 days."]),
        ("", "Did you know refunds take 90 days?", ["Did you know refunds take 90 days?"]),
        ("", "The ferry is red. The sources do not say who sails it.", ["The ferry is red."]),
    ],
)
def test_claims_stand_alone(question, reply, expected):
    assert [claim.statement for claim in split(reply, question)[1]] == expected


@pytest.mark.parametrize(
    "spellings",
    [
        ["7", "seven", "7.0", "07"],
        ["$2.5 million", "2,500,000 dollars", "$2.5m"],
        ["1.5 kg", "1500 g", "1,500 grams"],
        ["6 pm", "18:00", "6:00 PM"],
        ["2028-11-17", "November 17th, 2028", "17 Nov 2028", "17.11.2028"],
        ["a hundred and five", "105"],
        ["nineteen eighty-four", "Nineteen eighty four", "1984"],
        ["nineteen oh five", "nineteen hundred and five", "1905"],
        ["twenty twenty-six", "two thousand and twenty-six", "2026"],
        ["twelve fifteen-minute breaks", "12 15-minute breaks"],
        ["three four-day weeks", "3 4-day weeks"],
        ["between one hundred and two hundred", "between 100 and 200"],
        ["two hundred and five thousand", "205,000"],
    ],
)
def test_one_value_in_many_spellings(spellings):
    assert len({by_value(spelling) for spelling in spellings}) == 1


@pytest.mark.parametrize(
    ("claim", "source"), [("1802", "1820"), ("5 g", "5 mg"), ("$5", "€5"), ("9 am", "9 pm"), ("4", "-4")]
)
def test_other_values_are_not_in_the_source(claim, source):
    assert respell(claim, source) is None


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Apes climb. Bad one. Cats purr.", "Apes climb. Cats purr."),
        ("Bad one. Cats purr.", "Cats purr."),
        ("Apes climb. Bad one.\n\nCats purr.", "Apes climb.\n\nCats purr."),
        ("- Apes climb.\n- Bad one.\n- Cats purr.", "- Apes climb.\n- Cats purr."),
        ("The pan holds 2 l and has a Bad lid. Cats purr.", "The pan holds 2 l. Cats purr."),
        ("The pan has a Bad lid and holds **2 l**.", "The pan holds **2 l**."),
        ("The pan is Bad and comes with a lid (passage 2).", "The pan comes with a lid (passage 2)."),
        ("The lid is Bad, but the pan is new!", "The pan is new!"),
        ("The pan is new, has a Bad lid, and holds 2 l.", "The pan is new. The pan holds 2 l."),
        ("The pan is Bad and has a Bad lid. Cats purr.", "Cats purr."),
        ("1. Bad one. Bad two.\n2. Cats purr.", "2. Cats purr."),
    ],
)
def test_removing_a_claim_leaves_the_rest_as_it_was(text, left):
    claims = split(text)[1]
    assert splice(text, claims, {claim.start: "" for claim in claims if "Bad" in claim.text}) == left


@pytest.mark.parametrize(
    "text",
    [
        "item,price in $,aisle\nGlue,4,7\nTape,8,3\n",
        "Stock report\nExported,today\n\nitem;price in $;aisle\nGlue;4;7\nTape;8;3\n",
        "Details,Values,\nitem,price in $,aisle\nGlue,4,7\nTape,8,3\n",
        "item\tprice\taisle\n\t$\t-\nGlue\t4\t7\nTape\t8\t3\n",
    ],
)
def test_a_csv_row_is_read_under_its_real_header(text):
    assert statements(text, is_csv=True)[-2].text == "For item Glue, the price is $4, the aisle is 7."


@pytest.mark.parametrize(
    ("sentence", "atoms"),
    [
        (
            "The kettle holds 2 litres and comes with a lid.",
            ["The kettle holds 2 litres.", "The kettle comes with a lid."],
        ),
        ("The hall is open, but the cafe is shut.", ["The hall is open.", "The cafe is shut."]),
        (
            "The mill opened in 1802 and closed in 1930.",
            ["The mill opened in 1802.", "The mill closed in 1930."],
        ),
        ("The case is red; iPhones are sold apart.", ["The case is red.", "iPhones are sold apart."]),
        (
            "According to passage 2, the inn is old and has a pool (source 1).",
            ["The inn is old.", "The inn has a pool."],
        ),
    ],
)
def test_a_sentence_is_cut_into_atomic_claims(sentence, atoms):
    assert [claim.statement for claim in split(sentence)[1]] == atoms


@pytest.mark.parametrize(
    "sentence",
    [
        "The plan includes texts and calls to Europe.",
        "The cafe sells tea and iced coffee.",
        "If it rains, the pool is closed and is drained.",
        "The guide said the pool is closed and has a leak.",
        "On Sundays the shop is closed and takes no orders.",
        "The box holds pens, clips, and pins are extra.",
        'The sign is marked "it is old and is weak" in red.',
        "No room has a bath and is wide.",
        "You cannot smoke in the room and have a pet.",
        "Few hotels have a pool and are cheap.",
        "The police heard the driver was drunk and had a gun.",
        "You will get a refund after the item arrives and is inspected.",
        "Ann hired Bob in 2001, and he is now the boss.",
    ],
)
def test_a_sentence_stays_whole_where_a_cut_would_change_its_meaning(sentence):
    assert len(split(sentence)[1]) == 1


def test_steps_drop_nothing_and_are_few():
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices(["It is so.", " ", "\n", "\n\n", "1.", "x", "\r\n"], k=rng.randrange(90)))
        spans = steps(text)
        assert "".join("".join(text[a:b] for a, b in spans).split()) == "".join(text.split())
        assert len(spans) <= 12


def test_a_sentence_after_a_preamble_is_no_fragment():
    (claim,) = split("Based on the documents, the bridge opened in 1932.", "When did the bridge open?")[1]
    assert claim.statement == "The bridge opened in 1932."


def test_the_outer_lead_in_of_a_nested_list_is_checked():
    claims = split("The inn won three stars and offers:\n- Rooms:\n  - single\n  - double")[1]
    assert ["three stars" in claim.statement for claim in claims] == [True, True]
