"""The local checks on long Markdown replies: headings, units, tables, signs and code fences."""

import pytest

import mstack
from mstack.text.claims.sections import sections
from mstack.text.claims.splitting import split

PLANS = """# Plans
| Plan | Price per month | Users | Storage | SSO | Phone support |
|---|---|---|---|---|---|
| Starter | $12 | 3 | 10 GB | No | No |
| Team | $49 | 15 | 100 GB | No | Yes |
| Business | $129 | 50 | 1 TB | Yes | Yes |
"""
TERMS = """All plans include a 14-day free trial. You can cancel at any time from the Billing page.
Refunds are issued within 5 business days. You can return a device within 30 days of delivery.
Personalised items cannot be returned. Gift cards cannot be returned.
Full-time employees receive 25 days of paid vacation per year.
Part-time employees receive 12 days of paid vacation per year.
A parking permit costs £8 a week. A parcel may weigh up to 20 kg.
Call support on 1-800-555-0142, or see https://acme.example/help.
"""
# Copies of the source, which make a reply long and need no model.
LONG = "All plans include a 14-day free trial. You can cancel at any time from the Billing page.\n\n" * 2
BUSINESS = "\n- **Price:** $129/month\n- **Users:** 50"
GRID = [line.strip("| ").split(" | ") for line in PLANS.splitlines() if line.startswith("| ")]


def checked(text, query="Tell me about your terms."):
    return mstack.check(LONG + text, query=query, context=[PLANS, TERMS])


def is_emitted(text):
    return checked(text).action == "emit"


def table(rows):
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


@pytest.mark.parametrize(
    ("layout", "right", "wrong"),
    [
        ("### {}" + BUSINESS, "Business", "Starter"),
        ("**🚀 {} plan**\n- $129 per month\n- Up to 50 users", "Business", "Starter"),
        ("- **{}**\n  - SSO: Yes", "Business", "Team"),
        ("## Option 1: {}\n### Cost\nIt costs $49 per month.", "Team", "Business"),
        ("### {} employees\n- 12 days of paid vacation per year", "Part-time", "Full-time"),
    ],
)
def test_items_are_checked_under_their_heading(layout, right, wrong):
    assert [is_emitted(layout.format(name)) for name in (right, wrong)] == [True, False]


def test_two_sections_pass_unless_their_headings_are_swapped():
    layout = "### {}\n- **Price:** $12/month\n- **Users:** 3\n\n### {}" + BUSINESS
    assert is_emitted(layout.format("Starter", "Business"))
    assert not is_emitted(layout.format("Business", "Starter"))


@pytest.mark.parametrize("heading", ["Next steps", "Good to know", "Key features"])
def test_a_generic_heading_is_not_checked_with_its_items(heading):
    result = checked(f"### {heading}{BUSINESS}")
    assert result.action == "emit" and not any(heading in claim.statement for claim in result.claims)


def test_a_section_ends_before_the_closing_paragraph():
    reply = "## A\nOne.\n\n- two\n\n**B**\n- three\n\nBye for now.\n\n## C (new)\n- four"
    found = [(one.phrases, [part.text for part in one.parts]) for one in sections(reply)]
    assert found == [(["A"], ["One.", "two", "three"]), (["B"], ["three"]), (["C", "new"], ["four"])]


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("You get your refund within 5 {}.", "working days", ["hours", "weeks", "months"]),
        ("The Team plan comes with 100 {} of storage.", "GB", ["TB", "MB"]),
        ("The Team plan costs $49{}.", " a month", [" per year", "/yr", " weekly"]),
        ("Devices can be returned within 30 {} of delivery.", "days", ["business days"]),
        ("You pay £8 {} for a parking permit.", "per week", ["a day"]),
        ("Your parcel can weigh up to 20 {}.", "kilograms", ["lb"]),
    ],
)
def test_a_figure_must_keep_its_unit(text, right, wrong):
    assert is_emitted(text.format(right))
    for unit in wrong:
        claim = checked(text.format(unit)).claims[-1]
        assert claim.verdict == "contradicted" and "another unit" in claim.why and claim.citations


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("It has been 5 hours, and refunds are issued within 5 business days.", "I've waited 5 hours."),
        ("The Starter plan comes to $144 a year.", ""),
        ("Refunds are issued within 5 days.", ""),
    ],
)
def test_a_figure_of_the_users_or_a_converted_one_has_no_wrong_unit(text, query):
    assert not any("another unit" in claim.why for claim in checked(text, query).claims)


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("yes", "no"), [("Yes", "No"), ("✓", "—"), ("✅ Yes", "❌")])
def test_a_copied_table_passes_unless_one_cell_is_flipped(is_transposed, yes, no):
    def reply(flipped):
        rows = [
            [
                (yes if (cell == "Yes") != ((y, x) == flipped) else no) if cell in ("Yes", "No") else cell
                for x, cell in enumerate(row)
            ]
            for y, row in enumerate(GRID)
        ]
        return table(list(zip(*rows, strict=True)) if is_transposed else rows)

    assert checked(reply(None), "Which plans do you offer?").action == "emit"
    for place in [(y, x) for y in (1, 2, 3) for x in (4, 5)]:
        assert [claim.verdict for claim in checked(reply(place)).claims if claim.failing] == ["contradicted"]


def test_a_cell_that_two_tables_give_differently_is_not_contradicted():
    sources = [
        f"# {year}\n{table([['Plan', 'SSO'], ['Team', cell]])}"
        for year, cell in ((2026, "No"), (2027, "Yes"))
    ]
    result = mstack.check(table([["Plan", "SSO"], ["Team", "Yes"]]), context=sources)
    assert not any(claim.failing for claim in result.claims)


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("❌ Personalised items cannot be returned", True),
        ("- ❌ **Not eligible:** gift cards and personalised items", True),
        ("You can't return gift cards 🚫", True),
        ("✅ Personalised items can be returned", False),
        ("❌ Devices cannot be returned", False),
        ("### Team\n- ✅ Phone support\n- ❌ SSO", True),
        ("### Team\n- ❌ Phone support", False),
        ("### Team\n- ✅ SSO", False),
        ("You can call support on [1-800-555-0142](tel:+18005550142).", True),
        ("You can call support on [1-800-555-0142](tel:+19005559999).", False),
        ("You can [call support](tel:+19005559999).", False),
    ],
)
def test_decoration_does_not_change_what_a_claim_says(text, passes):
    assert is_emitted(text) == passes


@pytest.mark.parametrize(
    ("block", "passes"),
    [
        ("\nReturn window: 30 days", True),
        ("\nReturn window: 90 days", False),
        ("text\nCall 1-800-555-0142", True),
        ("text\nCall 1-900-555-9999", False),
        ("\nhttps://acme.example/help/orders/42", True),
        ("\nhttps://refunds.other.example/claim", False),
        ("markdown\nGift cards can be returned.", False),
        ("\nhttps://your-site.com/callback\nSee https://example.com", True),
        ("\ncurl --max-time 90s https://api.other.example/v1", True),
        ("\nSELECT id FROM orders WHERE age > '90 days'", True),
        ("\nCard: 4242 4242 4242 4242", True),
        ("python\nPHONE = '1-900-555-9999'  # wait 90 days", True),
    ],
)
def test_words_in_a_fence_are_checked_and_code_is_not(block, passes):
    assert is_emitted(f"```{block}\n```") == passes


@pytest.mark.parametrize(("days", "action"), [(30, "emit"), (90, "abstain")])
def test_a_whole_reply_in_a_markdown_fence_is_checked(days, action):
    reply = f"```markdown\n{LONG}You can return a device within **{days} days** of delivery.\n```"
    result = mstack.check(reply, context=TERMS)
    assert result.action == action and all(reply[c.start : c.end] == c.text for c in result.claims)


def test_code_inside_a_markdown_fence_is_still_code():
    claims = split("````md\nTea is free.\n\n```sh\nbrew tea\n```\n````").claims
    assert [claim.statement for claim in claims] == ["Tea is free.", ""]
