"""Replies checked against files with no judge, and what the judge is shown. The cases are invented and model-labelled."""

import json
from pathlib import Path

import pytest

import mstack
from benchmarks.replies.rows import holds
from mstack.text.quantities import by_value
from tests.conftest import stack
from tests.judges import numbered, verdict
from tests.readers.saving import as_csv, as_excel, as_html, as_unruled_pdf, rows_of

FOLDER = Path(__file__).parent / "cases"
CASES = list(map(json.loads, (FOLDER / "files.jsonl").read_text("utf-8").splitlines()))
SEASONS = "Bike | Summer | < | Winter | <\n^ | Hour | Day | Hour | Day\nTandem | £9 | £30 | £7 | £25\nRacer | £6 | £22 | £4 | £18"
ROOMS = "Site | Room | Members | Guests\nNorth | Studio | £20 | £28\n^ | Hall | £45 | £60\nSouth | Studio | £18 | £24\n^ | Hall | £40 | £55"
PLANS = "Plan | Monthly price (USD) | Annual price (USD) | Seats\nSolo | 9.00 | 90.00 | 1\nTeam | 49.00 | 490.00 | 10"
COMMAS = "Ticket | Single | Return\nAdult | 7,50 € | 12,00 €\nChild | 3,20 € | 5,40 €"
POSTAGE = (
    "Postage (all prices in GBP) | < | <\nZone | Letter | Parcel\nUK | 1.35 | 4.20\nEurope | 2.80 | 9.75"
)
DELIVERY = "Service | Delivery time | Cost\nStandard | 3-5 working days | Free\nExpress | Next day | £4.95"
DEPOSITS = "Room | Price | Deposit\nOak | $80 | $20\nElm | $150 | $50"


@pytest.mark.parametrize("case", CASES, ids=[case["kind"] for case in CASES])
def test_case(case):
    assert holds(case, mstack.check(case["response"], query=case["query"], context=FOLDER / case["file"]))


@pytest.mark.parametrize(
    ("table", "query", "reply", "right", "neighbours"),
    [
        (
            SEASONS,
            "What is a racer for a day in winter?",
            "A racer costs {} a day in winter.",
            "£18",
            ["£22", "£4"],
        ),
        (
            ROOMS,
            "What do guests pay for the South hall?",
            "Guests pay {} for the hall at the South site.",
            "£55",
            ["£40", "£24"],
        ),
        (PLANS, "How much is the Team plan?", "The Team plan costs {} a month.", "$49", ["$490", "€49"]),
        (COMMAS, "How much is an adult single?", "An adult single costs {}.", "€7.50", ["€50"]),
        (COMMAS, "How much is a child return?", "A child return costs {}.", "5,40 €", ["3,20 €"]),
        (POSTAGE, "How much is a parcel to Europe?", "A parcel to Europe costs {}.", "£9.75", ["£2.80"]),
        (DEPOSITS, "What does Elm cost?", "The Elm room costs {}, plus a deposit.", "$150", ["$50"]),
        (DELIVERY, "How much is standard delivery?", "Standard delivery is {}.", "free", ["£4.95"]),
    ],
    ids=[
        "two levels",
        "merged cells",
        "units",
        "commas",
        "commas in the reply",
        "a unit in the title",
        "two columns named",
        "a header that shares a word",
    ],
)
def test_only_the_value_in_the_named_cell_is_supported(table, query, reply, right, neighbours):
    path = as_csv(rows_of(table))
    assert mstack.check(reply.format(right), query=query, context=path).action == "emit"
    for value in neighbours:
        result = mstack.check(reply.format(value), query=query, context=path)
        assert result.action == "abstain" and result.claims[0].verdict != "supported"


@pytest.mark.parametrize("reply", ["The Team plan includes 10 seats.", "The Solo plan costs $9 a month."])
def test_another_cell_is_true_but_is_no_answer(reply):
    result = mstack.check(reply, query="How much is the Team plan?", context=as_csv(rows_of(PLANS)))
    assert (result.action, result.claims[0].verdict) == ("abstain", "supported")


@pytest.mark.parametrize("save", [as_csv, as_html, as_excel, as_unruled_pdf])
@pytest.mark.parametrize("others", [0, 200], ids=["whole", "excerpt"])
def test_the_judge_sees_a_rows_headers(server, save, others):
    rows = rows_of(SEASONS)
    rows[3:3] = [[f"Model{n}", "£1", "£2", "£3", "£8"] for n in range(others)]
    shown = []

    def judge(request):
        shown.extend(numbered(request, "E").items())
        return verdict(("supported", [number for number, line in shown if "£18" in line]))

    server.claims = judge
    route = stack(judge="openai/judge", local_checks=False, budget={"max_tokens": 8000})
    result = route.check("A racer costs £18 a day in winter.", query="What is a racer?", context=save(rows))
    assert result.action == "emit" and "Racer" in result.claims[0].citations[0].text
    lines = [line for _, line in shown]
    if others:
        assert any("Racer" in line and "the Winter Day is £18" in line for line in lines)
    else:
        assert "Winter" in lines[0] and "Day" in lines[0]


def test_a_comma_is_decimal_only_beside_a_unit():
    assert by_value("7,50 € or €1.207,5 for 2,5 kg") == by_value("€7.50 or €1207.50 for 2.5 kg")
    assert by_value("$1,200 and 1,200 kg on pages 10,12") == by_value("$1200 and 1200 kg on pages ten,twelve")
