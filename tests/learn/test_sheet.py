"""Labelling by spreadsheet: what a sheet shows, and the ways in which people fill it in."""

import csv
import io
import random
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest

from mstack.learn.labels import sheet_file
from mstack.rows import read_rows
from tests.chance import seeded  # noqa: F401
from tests.learn.scored import check, climb_of, configure, question

ODD = '=HYPERLINK("x") _x0041_ \x07 é😀'


def export(cli, name="sheet.xlsx", *flags):
    assert cli("review", "--export", name, *flags).status == 0
    return table(name)


def table(name):
    if name.endswith(".csv"):
        return list(csv.DictReader(io.StringIO(Path(name).read_text("utf-8-sig"))))
    titles, *rows = openpyxl.load_workbook(name).active.values
    return [dict(zip(titles, row, strict=True)) for row in rows]


def save(name, rows, above=()):
    lines = [*above, list(rows[0]), *(list(row.values()) for row in rows)]
    if name.endswith(".csv"):
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(lines)
        return name
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    labels = book.create_sheet("labels")
    for line in lines:
        labels.append(line)
    book.save(name)
    return name


def verdicts(stack, rows):
    climb = climb_of(stack)
    climb.journal.refresh()
    return [climb.journal.verdict(row["id"]) for row in rows]


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_row_has_the_turns_the_whole_reply_and_all_the_sources(cli, server, name):
    rules = "Be kind. " * 150 + "The lockers are in the hall. Staff lockers are in the cellar."
    reply = "It is in the hall, beside the door. " * 20 + "Mind the step."
    turns = [("system", "Be brief."), ("user", "Hello"), ("assistant", "Good day"), ("user", question(1))]
    server.says(reply)
    stack = configure(mode="shadow", model="openai/x", base_url=server.url)
    stack.answer([{"role": role, "content": text} for role, text in turns], context=rules)
    (row,) = export(cli, name)
    assert row["question"] == f"User: Hello\n\nAssistant: Good day\n\nUser: {question(1)}"
    assert row["response"] == reply and rules in row["sources"].replace("»", "").replace("«", "")
    assert "in the hall" in row["key passages"] and len(row["key passages"]) < 300
    assert list(row)[-3:] == ["correct", "reference", "note"]


def test_text_stays_text_in_a_workbook():
    sheet_file.write_table(
        Path("a.xlsx"), [{"id": "0012", "response": ODD}, {"id": "#N/A"}], ["id", "response"], ["correct"]
    )
    cells = [cell for row in openpyxl.load_workbook("a.xlsx").active for cell in row if cell.value]
    assert {cell.data_type for cell in cells} == {"s"} and "0012" in [cell.value for cell in cells]
    with zipfile.ZipFile("a.xlsx") as archive:
        xml = "".join(archive.read(part).decode() for part in archive.namelist())
    assert "<f>" not in xml and "_x005F_x0041_" in xml


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_text_past_the_limit_of_a_cell_goes_on_in_the_next(name):
    rng = random.Random(0)
    texts = [
        "".join(rng.choices(letters, k=size))
        for letters, size in (("ab😀", 70_000), ("😀", 15_001), ("a", 9))
    ]
    sheet_file.write_table(Path(name), [{"response": text} for text in texts], ["response"], ["correct"])
    rows = [[cell or "" for cell in row.values()] for row in table(name)]
    assert ["".join(row) for row in rows] == texts
    assert max(len(cell.encode("utf-16-le")) // 2 for row in rows for cell in row) <= 32_767


@pytest.mark.parametrize(
    ("name", "title"), [("a.csv", "Correct? (T/F)"), ("a.xlsx", "Label"), ("a.xlsx", "is_correct")]
)
def test_usual_words_and_column_names_are_read(cli, name, title):
    check(stack := configure(), range(8))
    said = ["T", "f", " Not sure ", True, 0, "YES", "?", None]
    rows = export(cli)
    filled = [
        {"ID": row["id"], "correct": None, title: word, "Comments": "seen"}
        for row, word in zip(rows, said, strict=True)
    ]
    run = cli("review", "--import", save(name, filled, above=[["Labels for March"], []]))
    assert "Imported 7" in run.err + run.out
    assert verdicts(stack, rows) == ["right", "wrong", "unsure", "right", "wrong", "right", "unsure", None]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_an_error_names_the_row_that_the_sheet_shows_and_nothing_is_stored(cli, name):
    check(stack := configure(), range(3))
    rows = [
        row | {"response": "One\nTwo\nThree", "correct": "yes", "verdict": None}
        for row in export(cli, "sheet.csv")
    ]
    rows = [row | {"sources": "x"} for row in rows]
    for spoil, message in [
        ({"correct": "maybe"}, "row 6: correct must be yes, no or not sure, not 'maybe'"),
        ({"id": "nope"}, "row 6: The id 'nope' is not"),
        ({"id": None}, "row 6: It has a label but no id"),
        ({"id": rows[0]["id"], "correct": "no"}, "row 6: Row 4 gives the id"),
        ({"verdict": "no"}, "row 6: Two columns give 'correct'"),
        ({"note": "x" * 2001}, "row 6: The note has 2,001 characters"),
    ]:
        run = cli("review", "--import", save(name, [*rows[:2], rows[2] | spoil], above=[["March"], []]))
        assert run.status == 2 and message in run.err
    assert verdicts(stack, rows) == [None] * 3


def test_files_that_hold_no_labels_say_why(cli):
    check(configure(), range(1))
    (row,) = export(cli)
    Path("old.xlsx").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    Path("cut.xlsx").write_bytes(Path("sheet.xlsx").read_bytes()[:-300])
    for name, message in [
        ("old.xlsx", "is not an Excel workbook"),
        ("cut.xlsx", "is not an Excel workbook"),
        (save("a.xlsx", [{"question": "Why?", "correct": "yes"}]), "no header row with a column named id"),
        (save("b.csv", [{"id": row["id"], "Richtig": "yes"}]), "If they are under 'Richtig'"),
    ]:
        run = cli("review", "--import", name)
        assert run.status == 2 and message in run.err
    assert ".csv or .xlsx" in cli("review", "--export", "sheet.ods").err


def test_wrong_claims_are_marked_by_number(cli):
    stack = configure(risk={"alpha": 0.2, "cap": "claims"})
    check(stack, range(1), "It is in the hall. The door is red. The key is blue. The floor is wet.")
    (row,) = export(cli)
    assert row["claims"].splitlines()[1] == "2. The door is red."
    for marks, correct, message in [
        ("5", "no", "no claim 5"),
        ("1", "yes", "marked correct"),
        ("1.3", "no", "such as"),
    ]:
        assert (
            message
            in cli(
                "review",
                "--import",
                save("a.xlsx", [{"id": row["id"], "correct": correct, "wrong claims": marks}]),
            ).err
        )
    cli(
        "review", "--import", save("a.xlsx", [{"id": row["id"], "wrong claims": "1; 3 - 4", "reviewer": "A"}])
    )
    (climb := climb_of(stack)).journal.refresh()
    label = climb.journal.labels(row["id"])["A"]
    assert (label.verdict, label.claims) == ("wrong", {"wrong": [0, 2, 3], "of": 4})


def test_a_sheet_of_the_released_version_still_imports(cli):
    stack = configure()
    ids = [result.id for result in check(stack, range(2))]
    export(cli, "drawn.csv", "--method", "fit")
    lines = [
        '"id","question","response","sources","correct","reference"',
        f'"{ids[0]}","q","r","hall: The","yes",""',
        f'"{ids[1]}","q","r","","","[]"',
    ]
    Path("old.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert cli("review", "--import", "old.csv").status == 0
    given = [stack.log.get(id)["feedback"][0] for id in ids]
    assert [(one["correct"], one["reference"]) for one in given] == [(True, None), (None, [])]


def test_a_file_of_questions_may_be_a_workbook():
    answers = [1969, 2.5, datetime(2026, 3, 1), 0.15]
    rows = [
        {"Question": "Why?", "reference": answer, "correct": word}
        for answer, word in zip(answers, ["T", "F", "not sure", True], strict=True)
    ]
    book = openpyxl.load_workbook(save("a.xlsx", rows))
    book["labels"]["B5"].number_format = "0%"
    book.save("a.xlsx")
    assert [
        (row.line, *row.fields["reference"], row.fields["correct"]) for row in read_rows(Path("a.xlsx"))[0]
    ] == [
        (2, "1969", True),
        (3, "2.5", False),
        (4, "2026-03-01", False),
        (5, "15%", True),
    ]
