"""The audit of a judge that approves of everything: its evidence, sums, dates, links and citation marks."""

import random

import pytest

from mstack.evaluate.judge.figures import Figures
from mstack.evaluate.judge.sums import rework
from mstack.text.claims.parts import parts
from tests.conftest import stack
from tests.judges import verdict

FEES = "Shipping costs $6.50, and members get 15% off. Returns are open for 30 days. A plan is $1,200 a year."
ASKED = "My $42 lamp came on Friday 27 March 2026, and my visit is at 2:30 pm."
PLANS = [
    {
        "id": "alder.md",
        "text": "Alder costs $12. See https://www.shop.example/plans/alder or call (800) 555-0142.",
    },
    {"id": "birch.md", "text": "Birch costs $30. Write to help@shop.example."},
]


@pytest.fixture
def audited(server):
    ours = stack(judge="openai/judge", local_checks=False)

    def run(reply, *rulings, context=FEES):
        server.claims = lambda _: verdict(*rulings)
        result = ours.check(reply, query=ASKED, context=context)
        assert (result.action == "emit") == all(claim.verdict == "supported" for claim in result.claims)
        return " ".join(claim.verdict for claim in result.claims)

    return run


@pytest.mark.parametrize(
    ("claim", "sums", "expected"),
    [
        ("The total is $48.50.", ["42 + 6.50 = 48.50"], "supported"),
        ("Das macht 48,50 $.", ["$42 + $6.50 = $48.50"], "supported"),
        ("Der Plan kostet 1.200 $ im Jahr.", [], "supported"),
        ("合計は４８.５０ドルです。", ["42 + 6.5 = 48.5"], "supported"),
        ("Members pay $42.20.", ["42 * 0.85 = 35.70", "35.70 + 6.50 = 42.20"], "supported"),
        ("That is $100 a month.", ["1,200 / 12 = 100"], "supported"),
        ("Five weeks is 35 days.", ["5 * 7 = 35"], "supported"),
        ("The total is $49.50.", ["42 + 6.50 = 49.50"], "contradicted"),
        ("The total is $49.50.", ["42 + 6.50 = 48.50"], "unchecked"),
        ("The total is $49.", ["42 + 7 = 49"], "unchecked"),
        ("With tax it is $45.36.", ["42 * 1.08 = 45.36"], "unchecked"),
        ("The total is $48.50.", [], "unchecked"),
        ("The total is $48.50.", ["__import__('os') = 48.50", "9^9^9 = 48.50", "48.50 = 48.50"], "unchecked"),
        ("The total is $1,200.", ["42 + 6.50 = 48.50"], "unchecked"),
        ("The total is 20 dollars.", [], "unchecked"),
        ("Members get 5% off.", [], "unchecked"),
        ("Return it by April 26.", ["2026-03-27 + 30 days = 2026-04-26"], "supported"),
        ("Return it by April 27.", ["2026-03-27 + 30 days = 2026-04-27"], "contradicted"),
        ("Return it by April 27.", ["2026-03-27 + 30 days = 2026-04-26"], "unchecked"),
        ("Return it by May 27.", ["2026-04-27 + 30 days = 2026-05-27"], "unchecked"),
        ("It is ready on 31 March.", ["2026-03-27 + 2 business days = 2026-03-31"], "supported"),
        ("It is ready on 29 March.", ["2026-03-27 + 2 business days = 2026-03-29"], "contradicted"),
        ("Come at 2 pm.", ["14:30 - 30 minutes = 14:00"], "supported"),
        ("Come at 2:10 pm.", ["14:30 - 30 minutes = 14:10"], "contradicted"),
        (
            "You have 31 days.",
            ["2026-03-27 + 30 days = 2026-04-26", "2026-04-26 - 2026-03-27 = 31 days"],
            "contradicted",
        ),
    ],
)
def test_a_sum_is_worked_again_from_the_evidence(audited, claim, sums, expected):
    assert audited(claim, ("supported", [1, 2, 3], *sums)) == expected


REPORT = "In thousands, assets fell from 70,426 to 38,993. Sales were 987,796, and income was 73,597."
FALL = "70426 - 38993 = 31433", "31433 / 70426 * 100 = 44.633"


@pytest.mark.parametrize(
    ("claim", "sums", "expected"),
    [
        ("Assets fell by 44.63%.", [*FALL, "44.633 ≈ 44.63"], "supported"),
        ("Assets fell by 44.64%.", [*FALL, "44.633 ≈ 44.64"], "unchecked"),
        ("Assets fell by 46.1%.", [*FALL, "44.633 ≈ 46.1"], "unchecked"),
        ("Assets fell by about 44.5%.", [*FALL, "44.633 ≈ 44.5"], "supported"),
        ("Assets fell by about 45%.", [*FALL, "44.633 ≈ 45"], "supported"),
        ("The margin is 7.5%.", ["73597 / 987796 = 7.45%", "7.45% ≈ 7.5%"], "supported"),
        ("The margin is 7.4%.", ["73597 / 987796 = 7.45%", "7.45% ≈ 7.4%"], "unchecked"),
        ("The margin is 7.4%.", ["73597 / 987796 * 100 = 7.4"], "unchecked"),
        ("The margin is about 7%.", ["73597 / 987796 = 0.074", "0.074 * 100 ≈ 7"], "supported"),
        ("Income was $73.6 million.", ["73597 / 1000 = 73.6"], "supported"),
        ("Income was $73.6 million.", ["73597 ≈ 73.6"], "unchecked"),
        ("Income was $75.6 million.", ["73597 / 1000 = 75.6"], "contradicted"),
    ],
)
def test_each_decimal_place_of_a_result_must_be_right(audited, claim, sums, expected):
    assert audited(claim, ("supported", [1, 2], *sums), context=REPORT) == expected


@pytest.mark.parametrize("start", ["September 2024", "Sept. 2024", "9/2024", "septiembre de 2024"])
@pytest.mark.parametrize(
    ("claim", "written", "expected"),
    [
        ("It ends in September 2026.", "2024-09-01 + 24 months = 2026-09-01", "supported"),
        ("It ends in September 2026.", "2024-09 + 2 years = 2026-09", "supported"),
        ("It ends in October 2026.", "2024-09 + 24 months = 2026-10", "contradicted"),
        ("It ends in October 2026.", "2024-09 + 24 months = 2026-09", "unchecked"),
        ("It ends in September 2025.", "2023-09 + 24 months = 2025-09", "unchecked"),
        ("It ends on 1 September 2026.", "2024-09-01 + 24 months = 2026-09-01", "unchecked"),
        ("It ends in October 2024.", "2024-09 + 5 weeks = 2024-10", "unchecked"),
        ("It has run for 18 months.", "2026-03-27 - 2024-09-01 = 18 months", "supported"),
        ("It has run for 17 months.", "2026-03 - 2024-09 = 17 months", "contradicted"),
    ],
)
def test_a_sum_of_months_needs_no_day_and_gives_none(audited, start, claim, written, expected):
    assert (
        audited(claim, ("supported", [1], written), context=f"Bought in {start}, for 24 months") == expected
    )


def test_a_total_may_come_before_its_working(audited):
    total, discount = ("supported", [1], "35.70 + 6.50 = 42.20"), ("supported", [1], "42 - 42 * 15% = 35.70")
    assert audited("You pay $42.20. The lamp is $35.70.", total, discount) == "supported supported"


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        ([2], "supported"),
        (["open for 30 days"], "supported"),
        (["open for a month"], "unchecked"),
        ([0, -1, 50], "unchecked"),
        ([], "unchecked"),
    ],
)
def test_evidence_is_a_line_or_a_quotation_that_can_be_found(audited, evidence, expected):
    assert audited("You have a month.", ("supported", evidence)) == expected


@pytest.mark.parametrize(
    ("claim", "holds"),
    [
        ("See [the plan](https://shop.example/plans/alder/).", True),
        ("See shop.example.", True),
        ("Call +1 800 555 0142 or write to **help@shop.example**.", True),
        ("See https://shop.example/plans/birch.", False),
        ("See https://shop.example/plans/al.", False),
        ("See https://hop.example.", False),
        ("Write to sales@shop.example.", False),
        ("Call 800-555-0143.", False),
        ("Alder costs $12 [1].", True),
        ("Alder costs $12.<sup>1</sup>", True),
        ("Alder costs $12 [alder.md].", True),
        ("Alder costs $12【3:0†alder.md】.", True),
        ("Alder costs $12 [2].", False),
        ("Alder costs $12 [birch.md].", False),
        ("Alder costs $12 [1][3].", False),
        ("Alder costs $12 [cedar.md].", False),
    ],
)
def test_links_phone_numbers_and_marks_must_be_in_the_sources(audited, claim, holds):
    assert audited(claim, ("supported", [1]), context=PLANS) == ("supported" if holds else "unsupported")


def test_marks_may_name_the_labels_inside_one_source(audited):
    both = "Document 1: Alder costs $12.\nDocument 2: Birch costs $30."
    found = [audited(f"Birch costs $30 [{n}].", ("supported", [2]), context=both) for n in (2, 3)]
    assert found == ["supported", "unsupported"]
    assert audited("Birch costs $30 [1].", ("supported", [2]), context=both) == "unsupported"


@pytest.mark.parametrize(
    ("source", "claim"),
    [
        ("Children pay half price.", "Children get 50% off."),
        ("Delivery is free.", "Delivery is $0."),
        ("Tiene noventa días.", "You have 90 days."),
        ("A,49,120", "Plan A is $49."),
        ("It shipped on 3/27/26.", "It shipped on March 27, 2026."),
        ("Open 9:00 to 17:30.", "Geöffnet 9.00-17.30 Uhr."),
        ("From $500 to $1,500.", "It costs 500-1500 dollars."),
        ("Call 8123 4567.", "Call +65 8123 4567."),
        ("The parcel is 9400111899223344.", "The parcel is 9400 1118 9922 3344."),
        ("请访问https://shop.example/returns申请", "Use “https://shop.example/returns”—it is quick."),
        ("See https://shop.example/a?x=1&amp;y=2", "See https://shop.example/a?x=1&y=2."),
        ("Track it at https://shop.example/track/{order}", "See https://shop.example/track/42."),
        ("For billing, press 2.", "Press [2] for billing."),
    ],
)
def test_a_right_claim_in_other_words_passes(audited, source, claim):
    assert audited(claim, ("supported", [1]), context=source) == "supported"


def test_the_documents_of_a_message_are_counted_only_if_it_labels_them(audited):
    texts = (
        "# Alder\nAlder costs $12.\n# Birch\nBirch costs $30.",
        "[1] Alder costs $12.\n[2] Birch costs $30.",
    )
    found = [
        audited("Birch costs $30 [3].", ("supported", [2]), context={"id": "system:9", "text": text})
        for text in texts
    ]
    assert found == ["supported", "unsupported"]


@pytest.mark.parametrize(
    ("offer", "expected"),
    [
        ("Want the $99 plan?", "unchecked"),
        ("See a.example for more!", "unsupported"),
        ("Want the $1,200 plan?", ""),
    ],
)
def test_what_the_judge_calls_no_claim_still_cannot_invent_a_price_or_a_link(audited, offer, expected):
    assert audited(offer, "no_claim") == expected


def test_no_sum_crashes_the_audit_and_a_false_one_never_holds():
    rng, pieces = random.Random(0), ["2026-02-30", "2026-03-27", "9999-12-31", "2026-13", "2026-03", "1.2.3", ".", "million", "months", "25:61", "14:30", "99999", "0", "1.5", "years", "business days", "x", "%", "≈", *"+-*/=(^"]  # fmt: skip
    for _ in range(3000):
        rework(" ".join(rng.choices(pieces, k=rng.randrange(8))), Figures.of(FEES))
        rework("{} {} {} = {}".format(*rng.choices(pieces, k=4)), Figures.of(FEES))
    for _ in range(300):
        a, b, off = rng.randrange(2, 900), rng.randrange(2, 900), rng.choice([0, 0, 1, -10])
        assert rework(f"{a} * {b} + {a} = {a * b + a + off}", Figures.of(f"{a} and {b}")).is_wrong == bool(
            off
        )


def test_every_word_of_a_reply_lies_in_one_part():
    pieces = ["Tea is free.", "no", " ", "\n", "\n\n", "\r\n", "\r", "\n- ", "\n> ", "\n## ", "\n```\n", "\n    ", "\t", "\0", "|", "\n|-|-|\n", "<!--", "-->", "<p>", "\n[a]: b", "\n===\n", "~~", "• ", "\\"]  # fmt: skip
    rng = random.Random(0)
    for _ in range(3000):
        reply = "".join(rng.choices(pieces, k=rng.randrange(16)))
        left, end = reply, 0
        for part in parts(reply):
            assert end <= part.start < part.end, repr(reply)
            left, end = left[: part.start] + " " * (part.end - part.start) + left[part.end :], part.end
        assert not any(map(str.isalpha, left)), repr(reply)
