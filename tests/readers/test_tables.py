"""A table reads alike in every format, whatever its shape."""

import random

import pytest

from mstack.text.documents.extract import read
from mstack.text.documents.grids import BLANK, Cell
from mstack.text.documents.rows import understood
from mstack.text.documents.statements import statements
from tests.readers.saving import FORMATS, as_csv, as_excel, rows_of, said, saved

# Each shape, with the words of its last row.
SHAPES = {
    "a title": (
        "Hire rates | < | <\nBike | Hour | Day\nTandem | £9 | £30\nRacer | £6 | £22",
        "For Bike Racer, the Hour is £6, the Day is £22.",
    ),
    "a title of two cells": (
        "Hire rates | | Printed 2026-01-03\nBike | Hour | Day\nTandem | £9 | £30\nRacer | £6 | £22",
        "For Bike Racer, the Hour is £6, the Day is £22.",
    ),
    "a title as wide as the table": (
        "Hire rates | Printed 2026-01-03\nBike | Day\nTandem | £30\nRacer | £22",
        "For Bike Racer, the Day is £22.",
    ),
    "a title with no date": (
        "Price list | Quay Cycles\nBike | Price\nTandem | £30\nRacer | £22",
        "For Bike Racer, the Price is £22.",
    ),
    "a unit in the upper level": (
        "Bike | Price (GBP) | <\n^ | Hour | Day\nTandem | 9 | 30\nRacer | 6 | 22",
        "For Bike Racer, the Price Hour is £6, the Price Day is £22.",
    ),
    "a preamble": (
        "Report | Hire rates |\nDate | 2026-01-03 |\nBike | Hour | Day\nTandem | £9 | £30\nRacer | £6 | £22",
        "For Bike Racer, the Hour is £6, the Day is £22.",
    ),
    "a year in a header": (
        "Ticket | 2026 price\nInfant | Free\nAdult | £7\nChild | £3",
        "For Ticket Child, the 2026 price is £3.",
    ),
    "cells merged downward": (
        "Shop | Bike | Hour | Day\nQuay | Tandem | £9 | £30\n^ | Racer | £6 | £22\nMill | Tandem | £8 | £28\n^ | Racer | £5 | £20",
        "For Shop Mill, the Bike is Racer, the Hour is £5, the Day is £20.",
    ),
    "two levels": (
        "Bike | Summer | < | Winter | <\n^ | Hour | Day | Hour | Day\nTandem | £9 | £30 | £7 | £25\nRacer | £6 | £22 | £4 | £18",
        "For Bike Racer, the Summer Hour is £6, the Summer Day is £22, the Winter Hour is £4, the Winter Day is £18.",
    ),
    "a title and two levels that differ": (
        "Rates | < | < | < | <\n | Hire | < | Extras | <\nBike | Hour | Day | Lock | Helmet\nTandem | £9 | £30 | £2 | £3\nRacer | £6 | £22 | £1 | £4",
        "For Bike Racer, the Hire Hour is £6, the Hire Day is £22, the Extras Lock is £1, the Extras Helmet is £4.",
    ),
    "years under a level": (
        "Shop | Sales | < | Staff | <\n^ | 2024 | 2025 | 2024 | 2025\nQuay | 310 | 340 | 4 | 5\nMill | 120 | 150 | 2 | 3",
        "For Shop Mill, the Sales 2024 is 120, the Sales 2025 is 150, the Staff 2024 is 2, the Staff 2025 is 3.",
    ),
    "figures as headers": (
        "Zone | 1 kg | 5 kg\nHome | £3 | £8\nAbroad | £9 | £20",
        "For Zone Abroad, the 1 kg is £9, the 5 kg is £20.",
    ),
    "a blank corner": (
        " | Hour | Day\nTandem | £9 | £30\nRacer | £6 | £22",
        "For Racer, the Hour is £6, the Day is £22.",
    ),
    "blank cells": (
        "Bike | Hour | Day | Week\nTandem | £9 | | £90\nCargo | £8 | £28 | £80\nRacer | | £22 | £70",
        "For Bike Racer, the Day is £22, the Week is £70.",
    ),
    "words in the first row": (
        "Ticket | Single | Return\nInfant | Free | Free\nAdult | £7 | £12\nChild | £3 | £5",
        "For Ticket Child, the Single is £3, the Return is £5.",
    ),
    "only words": (
        "Rota | < | <\nDay | Cook | Host\nMonday | Ana | Bo\nFriday | Cy | Di",
        "For Day Friday, the Cook is Cy, the Host is Di.",
    ),
    "units in the header": (
        "Plan | Price (USD/month) | Disk [GB] | Off %\nSolo | 9.00 | 10 | 0\nTeam | 49.00 | 500 | 15",
        "For Plan Team, the Price is $49.00 per month, the Disk is 500 GB, the Off is 15%.",
    ),
    "a row of units": (
        "Part | Price | Weight\n | EUR | kg\nFrame | 120 | 2.5\nFork | 45 | 0.8",
        "For Part Fork, the Price is €45, the Weight kg is 0.8.",
    ),
    "decimal commas": (
        "Part | Price | Stock\nFrame | 1.207,00 € | 40\nFork | 7,50 € | 1.200",
        "For Part Fork, the Price is €7.50, the Stock is 1200.",
    ),
    "sections": (
        "Bike | Hour | Day\nAdults | < | <\nRacer | £6 | £22\nChildren | < | <\nRacer | £3 | £11",
        "For Bike Racer, the Hour is £3, the Day is £11.",
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_table_reads_alike_in_every_format(shape):
    table, expected = SHAPES[shape]
    found = {
        save.__name__: [one for one in read(save(rows_of(table))).statements if one.cells] for save in FORMATS
    }
    assert {name: [one.text for one in rows[-1:]] for name, rows in found.items()} == {
        name: [expected] for name in found
    }
    assert {name: [one.cells for one in rows] for name, rows in found.items()} == {
        name: [one.cells for one in found["as_html"]] for name in found
    }
    assert shape != "sections" or all(rows[-1].heading == "Children" for rows in found.values())


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (
            "Check-in | 3 pm\nParking | Free\nDeposit | £50",
            ["Check-in: 3 pm.", "Parking: Free.", "Deposit: £50."],
        ),
        (
            "Part | Price | Stock\nFork | ７．５０ | 1.2E+03",
            ["For Part Fork, the Price is 7.50, the Stock is 1200."],
        ),
        ("Bike | Lock | Lamp\nRacer | ✓ | ✗", ["For Bike Racer, the Lock is Yes, there is no Lamp."]),
        (
            "Age | Fare\nAdult | £7\n | \nInfant | Free\nChild | £3",
            [
                f"For Age {row}"
                for row in ("Adult, the Fare is £7", "Infant, the Fare is Free", "Child, the Fare is £3")
            ],
        ),
        ("Glue | 4 | 7\nTape | 8 | 3", ["For Glue, 4, 7.", "For Tape, 8, 3."]),
        (
            "Shop | Sales (£m) | Cost ($000)\nQuay | 1.5 | 20",
            ["For Shop Quay, the Sales is £1.5 million, the Cost is $20 thousand."],
        ),
        (
            "Shop | Fee (CHF) | Seats (min)\nQuay | 5 | none",
            ["For Shop Quay, the Fee (CHF) is 5, the Seats (min) is none."],
        ),
        (
            "Part | Price | Made\nFork | 1,200 | 03.01.2026",
            ["For Part Fork, the Price is 1,200, the Made is 03.01.2026."],
        ),
        (
            "Bike | Day\nRacer | £22\n | \nExtras | \nPart | Price\nLock | £1",
            ["For Bike Racer, the Day is £22.", "Extras", "For Part Lock, the Price is £1."],
        ),
        (
            "Bike | Day\nRacer | £22\n | \nCargo | £28",
            ["For Bike Racer, the Day is £22.", "For Bike Cargo, the Day is £28."],
        ),
        (
            "Bike | Day | | Part | Price\nRacer | £22 | | Lock | £1",
            ["For Bike Racer, the Day is £22.", "For Part Lock, the Price is £1."],
        ),
        ("Bike | Hour | | Day\nRacer | £6 | | £22", ["For Bike Racer, the Hour is £6, the Day is £22."]),
    ],
)
def test_a_sheet_may_lack_a_header_or_hold_several_tables(table, expected):
    for save in (as_csv, as_excel):
        assert [text.rstrip(".") for text in said(save(rows_of(table)))] == [
            text.rstrip(".") for text in expected
        ]


@pytest.mark.parametrize(
    "header", ["Price per kg", "Rate (day)", "Seats (min)", "Over 50 €", "Points per USD", "Size L", "5 kg"]
)
def test_a_word_that_may_not_be_the_unit_stays_in_its_header(header):
    assert said(saved("a.md", f"| Part | {header} |\n|---|---|\n| Fork | 4 |")) == [
        f"For Part Fork, the {header} is 4."
    ]


def test_a_row_that_is_too_long_for_a_model_is_cut_between_its_cells():
    rows = [["Shop", *(f"Week {n} sales" for n in range(80))], ["Quay", *(f"£{n}" for n in range(80))]]
    found = read(as_csv(rows)).statements
    assert len(found) > 1 and all(one.text.startswith("For Shop Quay, ") for one in found)
    assert [cell for one in found for cell in one.cells[1:]] == list(zip(*rows, strict=True))[1:]


def test_tabs_make_a_table_in_a_string_but_not_in_a_list_or_an_indent():
    pasted = "Our rates are below.\nBike\tHour\tDay\nTandem\t£9\t£30\nRacer\t£6\t£22\nAsk at the desk."
    assert [one.text for one in statements(pasted)][2:] == [
        "For Bike Racer, the Hour is £6, the Day is £22.",
        "Ask at the desk.",
    ]
    for text in ("1.\tLock it.\n2.\tPay.\n3.\tRide.", "\tLock it.\n\tPay.\n\tRide."):
        assert said(saved("a.txt", text)) == ["Lock it.", "Pay.", "Ride."]


@pytest.mark.parametrize(
    "text",
    [
        "Rates\n\nBike\tHour\tDay\nRacer\t£6\t£22\n",
        "Bike\t\tHour\tDay\nTandem bike\t£9\t£30\nRacer\t\t£6\t£22\n",
        "Rates\nBike     Hour   Day\n-------  ----  ----\nTandem     £9   £30\nRacer      £6   £22\n",
    ],
)
def test_a_table_that_was_typed(text):
    assert said(saved("a.txt", text))[-1] == "For Bike Racer, the Hour is £6, the Day is £22."


def test_any_grid_is_read_and_keeps_every_value():
    rng = random.Random(0)
    for _ in range(1500):
        grid = []
        for y in range(rng.randrange(8)):
            grid.append([])
            for x in range(rng.randrange(6)):
                own = Cell(rng.choice([f"w{y}{x}w", f"£{y + 1}{x}", "2024", "Free"]), rng.random() < 0.3)
                grid[y].append(rng.choice([own, own, own, BLANK, *grid[y][-1:], *grid[y - 1][x : x + 1]]))
        lines = [line for line, _ in understood(grid)]
        kept = " ".join(text for line in lines for text in (*line.values, *(line.header or ())))
        assert [line.row for line in lines] == sorted({line.row for line in lines})
        assert all(cell.text in kept for row in grid for cell in row), [
            [cell.text for cell in row] for row in grid
        ]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("Spoke | Price list\nBike | Price\nRacer | 22\nTandem | 30", "the Price is 22"),
        ("Spoke | Tours\nTour | Minutes\nQuay | 45\nMill | 60", "the Minutes is 45"),
        (
            "Spoke | Hire | Spring\nBike | Members | Guests\nRacer | £6 | £9\nTandem | £8 | £12",
            "Guests is £9",
        ),
        (
            "Bike | Price\nCargo | Price on request\nRacer | £22\nTandem | £30",
            "the Price is Price on request",
        ),
    ],
)
def test_a_title_that_fills_its_row_does_not_replace_the_header(table, expected):
    assert expected in " ".join(said(as_csv(rows_of(table)), "row"))


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("a.html", "<p>{}<table><tr><th>Bike<th>Day<tr><td>Racer<td>£22</table>"),
        ("a.md", "{}\n\n| Bike | Day |\n|---|---|\n| Racer | £22 |\n\n"),
    ],
    ids=["page", "markdown"],
)
def test_a_short_line_above_a_table_is_its_title(name, form):
    text = "".join(map(form.format, ("Summer", "In winter:", "We close at six.", "")))
    rows = [one for one in read(saved(name, text)).statements if one.cells]
    assert [one.heading for one in rows] == ["Summer", "In winter", "", ""]


def test_a_later_title_in_the_grid_replaces_the_line_above_it():
    rows = rows_of("Bike | Hour | Day\nRacer | £6 | £22\nWinter | | \nBike | Hour | Day\nRacer | £4 | £18")
    found = understood([[Cell(text) for text in row] for row in rows], "Summer")
    assert [line.titles for line, cells in found if cells] == ["Summer", "Winter"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "Rates\n\nBike\tHour\tDay\nRacer\t£6\t£22\n\nLocks are free.\nSo are lamps.\n"),
        ("a.html", "<pre>Bike     Hour   Day\nTandem   £9     £30\nRacer    £6     £22</pre>"),
        ("a.csv", "Bike,Hour （GBP）,Day （GBP）\nRacer,6,22\n"),
    ],
    ids=["one row among prose", "preformatted", "wide brackets"],
)
def test_a_table_as_it_was_typed(name, text):
    assert "For Bike Racer, the Hour is £6, the Day is £22." in said(saved(name, text))
