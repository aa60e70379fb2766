"""From no labels to a certificate: draws and a ladder's tasks, at the terminal and through a spreadsheet."""

import csv
import io
import json
import re
from pathlib import Path

import pytest

from mstack.learn.labels.examples import from_draws
from mstack.store.tables import labels
from tests.chance import seeded  # noqa: F401
from tests.learn import scored
from tests.learn.test_calibrate import ROUTE, attempts, configure
from tests.world import World, code, labelled, question, transcripts, write


def read(name="sheet.csv"):
    return list(csv.DictReader(io.StringIO(Path(name).read_text("utf-8-sig"))))


def save(rows, name="sheet.csv", encoding="utf-8", **options):
    with Path(name).open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)


def truth(row):
    return code(int(re.search(r"\d+", row["question"])[0]))


def status(cli):
    return json.loads(cli("review", "--json").out)


def check(stack, rows):
    return [stack.check(row["response"], query=row["query"], samples=row["samples"]) for row in rows]


@pytest.fixture
def typed(monkeypatch):
    return lambda *lines: monkeypatch.setattr(
        "sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines))
    )


FIT = ("--method", "fit")


def test_a_ladders_sheet_and_terminal_share_labels_and_certify_the_route(cli, typed):
    stack = scored.configure(risk={"alpha": 0.3, "labels": 40})
    scored.copy(stack, scored.check(stack, [0])[0], [None] * 80)
    typed("y", "n", "u", "y", "?", "q")
    cli("review", "--reviewer", "ann")
    assert [status(cli)[key] for key in ("labelled", "wrong", "unsure", "unlabelled")] == [3, 0, 1, 1]
    cli("review", "--export", "sheet.csv", "--count", 25, "--reviewer", "bob")
    rows = [row | {"correct": "T"} for row in read()]
    save([*rows[:-1], rows[-1] | {"correct": ""}])
    assert "Run mstack calibrate" in cli("review", "--import", "sheet.csv", "--reviewer", "bob").out
    assert (status(cli)["unsure"], "It answers about 100% of requests" in cli("calibrate").out) == (0, True)


def test_the_terminal_asks_which_claims_are_wrong(cli, typed):
    stack = scored.configure(risk={"alpha": 0.3, "cap": "claims"})
    scored.check(stack, [0], "It is in the hall. It is blue. It is open.")
    typed("n", "4", "1, 3")
    assert "Type numbers from 1 to 3." in cli("review").out
    assert stack.log.select(labels.select())[0].claims == {"wrong": [0, 2], "of": 3}


def test_shadow_traffic_is_labelled_in_a_sheet_and_certifies_a_fitted_policy(server, cli):
    World(server)
    stack = configure(**ROUTE, mode="shadow")
    for i in range(120):
        stack.answer(question(i))
    assert json.loads(cli("review", "--json", *FIT).out)["needed_at_least"] == 20
    assert cli("review", "--export", "sheet.csv", "--count", 100, *FIT).status == 0
    assert status(cli)["message"] in cli("calibrate").err
    rows = read()
    numbers = [int(truth(row)) for row in rows]
    assert len(set(numbers)) == 100 and numbers != sorted(numbers) and max(numbers) >= 1100
    save([row | {"correct": row["response"] == truth(row), "reference": truth(row)} for row in rows])
    assert "100 draws are labelled, 0 wait" in cli("review", "--import", "sheet.csv").out

    run = cli("calibrate", "--alpha", 0.35)
    assert run.status == 0 and "random draws from the log" in run.out
    assert configure(**ROUTE).answer(question(1000)).guarantee.grader.startswith("the labels given")


def test_an_audit_runs_after_the_reply_and_its_other_answers_are_reviewed(server, cli):
    server.says("1", "1", "1", "2", "3", "3")
    stack = configure(**ROUTE, audit_rate=1)
    result = stack.answer(question(1))
    stack.finish_audits()
    assert (result.usage.calls, server.samples_asked()) == (2, [1, 2, 1, 2])
    unaudited = configure(**ROUTE)
    for i in range(10):
        unaudited.answer(question(i))
    cli("review", "--export", "sheet.csv", "--count", 1, *FIT)
    assert sorted(row["response"] for row in read()) == ["1", "2", "3"]


def test_audited_draws_are_not_paid_for_again(server, cli):
    World(server)
    stack = configure(**ROUTE, audit_rate=1)
    for i in range(50):
        stack.answer(question(i))
        stack.finish_audits()
    cli("review", "--export", "sheet.csv")
    save([row | {"correct": "yes" if row["response"] == truth(row) else "no"} for row in read()])
    cli("review", "--import", "sheet.csv")
    calls = len(server.requests)
    run = cli("calibrate", "--alpha", 0.6)
    assert (run.status, len(server.requests)) == (0, calls)


@pytest.mark.parametrize("method", ["ladder", "fit"])
def test_at_the_terminal_a_skipped_draw_comes_back(cli, typed, method):
    stack = configure(**ROUTE)
    results = check(stack, transcripts(5))
    typed("y", "what", "n", "s", "q")
    run = cli("review", "--method", method)
    assert "s or q." in run.out and status(cli)["message"] in run.out and "confidence" not in run.out
    assert [status(cli)[key] for key in ("labelled", "unlabelled", "undrawn")] == [2, 2, 1]
    typed("y", "y")
    cli("review", "--count", 0)
    assert [status(cli)[key] for key in ("labelled", "unlabelled", "undrawn")] == [4, 0, 1]
    labels = [(f["source"], f["correct"]) for r in results for f in stack.log.get(r.id)["feedback"]]
    assert sorted(labels) == [("review", False)] + [("review", True)] * 3


def test_a_wrong_answer_can_be_given_its_reference(server, cli, typed):
    server.says("1")
    stack = configure(**ROUTE)
    result = stack.answer(question(1))
    typed("n", "1001")
    cli("review", *FIT)
    assert stack.log.get(result.id)["feedback"][-1]["reference"] == ["1001"]


@pytest.mark.parametrize("method", ["ladder", "fit"])
def test_labelling_only_the_right_answers_certifies_nothing(cli, method):
    rows = transcripts(200, slips=0.5)
    check(configure(**ROUTE), rows)
    cli("review", "--export", "sheet.csv", "--count", 200, "--method", method)
    right = {row["query"] for row in rows if row["correct"]}
    sheet = [row | {"correct": "yes" * (row["question"] in right)} for row in read()]
    for row in [row for row in sheet if not row["correct"]][:5]:
        row["correct"] = "no"
    save(sheet)
    cli("review", "--import", "sheet.csv")
    run = cli("calibrate")
    assert run.status == 1 and "counts as wrong" in run.err


def test_withheld_requests_queue_by_stakes_and_never_certify(server, cli, typed):
    server.says("I don't know.")
    stack = configure(**ROUTE)
    low, high, usual = (
        stack.answer(question(i), stakes=stakes) for i, stakes in enumerate(("low", "high", None))
    )
    typed("1001", "q")
    assert re.findall(r"id +(\w{32})", cli("review", "--queue").out) == [high.id, usual.id]
    cli("review", "--queue", "--export", "sheet.csv")
    assert [row["id"][:32] for row in read()] == [usual.id, low.id]
    save([read()[1] | {"reference": "1000"}])
    for _ in range(2):
        assert cli("review", "--import", "sheet.csv").status == 0
    assert [(f["source"], f["reference"]) for f in stack.log.get(low.id)["feedback"]] == [("queue", ["1000"])]
    assert [status(cli)[key] for key in ("queue", "labelled")] == [1, 0]


def test_a_sheet_keeps_text_as_text_and_reads_back_as_excel_saves_it(cli):
    stack = configure(**ROUTE)
    result = stack.check('=1+1, "é"\n2', query="@SUM(A1)", samples=['=1+1, "é"\n2'])
    cli("review", "--export", "sheet.csv")
    (row,) = read()
    assert (row["question"], row["response"]) == ("'@SUM(A1)", '\'=1+1, "é"\n2')
    assert cli("review", "--export", "sheet.csv").status == 2
    save([row | {"correct": "FALSCH"}], encoding="cp1252", delimiter=";")
    assert cli("review", "--import", "sheet.csv").status == 0
    assert stack.log.get(result.id)["feedback"][0]["correct"] is False


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        ({"correct": "maybe"}, "row 4: correct must be yes, no or not sure"),
        ({"id": "nope"}, "row 4: The id 'nope' is not"),
    ],
)
def test_a_sheet_with_a_bad_row_imports_nothing(cli, spoil, message):
    check(configure(**ROUTE), transcripts(3))
    cli("review", "--export", "sheet.csv")
    rows = [row | {"correct": "yes"} for row in read()]
    save([*rows[:2], rows[2] | spoil])
    run = cli("review", "--import", "sheet.csv")
    assert (run.status, message in run.err, status(cli)["labelled"]) == (2, True, 0)


def test_context_is_kept_only_on_a_route_that_means_to_be_certified(cli, home):
    context = "Locker 1 is blue. The safe's word is quince."
    configure().check("Locker 1 is blue.", context=context)
    assert b"quince" not in b"".join(path.read_bytes() for path in home.glob("log.db*"))
    configure(**ROUTE).check("Locker 1 is blue.", context=context)
    assert [status(cli)[key] for key in ("without_context", "undrawn")] == [1, 1]


def test_draws_are_recorded_again_when_the_documents_change(server, cli):
    World(server)
    stack = configure(**ROUTE)
    for i in range(60):
        stack.answer(question(i))
    cli("review", "--export", "sheet.csv", *FIT)
    save([row | {"reference": truth(row)} for row in read()])
    cli("review", "--import", "sheet.csv")
    assert json.loads(cli("review", "--json").out)["needed"] is not None  # from references alone
    assert cli("calibrate", "--alpha", 0.5).status == 0
    assert cli("calibrate", "--alpha", 0.5, "--dry-run").out.startswith("0 of 60")
    Path("help.md").write_text("Lockers are blue.")
    configure(**ROUTE, docs="help.md")
    assert cli("calibrate", "--alpha", 0.5, "--dry-run").out.startswith("60 of 60")


def test_before_a_fit_is_tested_again_it_asks_for_the_labels_of_new_answers(server, cli, home):
    World(server)
    route = {"samples": [1], "local_checks": False, "risk": {"alpha": 0.7}}
    stack = configure(**route)
    for i in range(40):
        stack.answer(question(i))
    cli("review", "--export", "sheet.csv", *FIT)
    save([row | {"correct": row["response"] == truth(row)} for row in read()])
    cli("review", "--import", "sheet.csv")
    cli("calibrate")
    server.says("77")
    report = configure(**route, prompt_version=2).calibrate()
    assert "40 new answers need one" in report.reason
    assert (len(attempts(home)), status(cli)["unlabelled"]) == (1, 40)


def test_a_draw_whose_file_is_gone_is_left_out(cli):
    stack = configure(**ROUTE)
    for name in ("a.txt", "b.txt"):
        Path(name).write_text("Locker 1 is blue.")
        stack.check("Locker 1 is blue.", context=Path(name))
    cli("review", "--export", "sheet.csv", *FIT)
    Path("a.txt").unlink()
    assert "1 draws are left out" in cli("calibrate").err


def test_a_batchs_own_labels_are_used_when_its_rows_are_drawn(server, cli):
    World(server)
    configure(**ROUTE)
    cli("batch", write(labelled(5)), "--out", "out.jsonl")
    cli("review", "--export", "sheet.csv", *FIT)
    assert (read(), status(cli)["labelled"]) == ([], 5)


def test_one_turn_of_each_conversation_is_drawn(server, cli):
    server.says("I don't know.")
    stack = configure(samples=[1], risk={"alpha": 0.2})
    for i in range(10):
        talk = stack.conversation()
        for turn in range(2):
            talk.answer(question(2 * i + turn))
    cli("review", "--export", "sheet.csv", *FIT)
    found = from_draws(stack.log, *stack.config.route(), "answer")
    fitting, certifying = ([one.group for one in side] for side in (found.fitting, found.certifying))
    assert (found.unit, len(fitting) + len(certifying)) == ("group", 10)
    assert len(set(certifying) - set(fitting)) == len(certifying)
