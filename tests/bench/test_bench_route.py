"""The user's own table, the recommended settings and the dry run, through `mstack bench`."""

import json
import re
from pathlib import Path

import pytest
import yaml

import mstack
from mstack.bench.folder import Folder
from mstack.bench.questions import from_user
from mstack.bench.rewrites import entity_swap
from mstack.bench.suites import QUESTION
from mstack.config import Route
from tests import judges
from tests.server import error, is_judge, prompt_of
from tests.world import write

pytestmark = pytest.mark.usefixtures("few_draws", "coarse_search")

ROUTE = "defaults: {local_checks: false, price: {input: 2, output: 8}}\nroutes: {'help: desk': {}}"


def number(request):
    return int(re.search(r"depot (\d+)", prompt_of(request))[1])


def rows(n=48):
    return [
        {"query": f"Where is depot {i}?", "context": f"Depot {i} is in Leeds.", "reference": "Leeds"}
        for i in range(100, 100 + n)
    ]


def script(server, mends_with, passes=lambda i, text: "Leeds" in text, p_right=lambda text: None):
    """Every third first answer is wrong. Judge-Gate passes all, and the claims judge those that `passes`."""

    def reply(request):
        i = number(request)
        if judges.asks(request, "mend"):
            return judges.edits(C1=f"Depot {i} is really in {mends_with}.")
        return f"Depot {i} is in {'Leeds' if i % 3 else 'York'}."

    def claims(request):
        text = judges.numbered(request, "C")[1]
        ruling = "supported" if passes(number(request), text) else "contradicted"
        return judges.verdict((ruling, [1]), p_right=p_right(text))

    server.reply, server.claims, server.keeps_alive = reply, claims, True
    Path("mstack.yaml").write_text(ROUTE)


def table(cli):
    (task,) = json.loads(cli("report", "--json").out)["tasks"].values()
    values = {
        name: {key: found["value"] if isinstance(found, dict) else found for key, found in did.items()}
        for name, did in task["route"]["systems"].items()
    }
    return task["route"], values


def recommended(out):
    """The settings that the output ends with."""
    return yaml.safe_load(out[out.rindex("\nroutes:") :])


def test_the_route_is_shown_beside_a_plain_yes_or_no_and_the_dry_run_brackets_its_cost(server, cli):
    script(server, mends_with="Leeds")
    dry = json.loads(cli("bench", write(rows()), "--dry-run", "--json").out)["tasks"]["questions_jsonl"]
    said = cli("bench", "questions.jsonl", "--dry-run").out
    assert not server.requests and not Path("bench-run").exists()
    assert dry["total"]["tokens"][1] == pytest.approx(
        sum(c["tokens"][1] for c in dry["costs"].values()), abs=1
    )
    assert re.search(rf"total .* {dry['total']['dollars'][0]:.2f} to ", said)
    assert "48 of 48 rows" in said and re.search(r"judge .* 96 to 192 .* 0\.\d\d to 0\.\d\d", said)

    run = cli("bench", "questions.jsonl")
    asked = [request for request in server.requests if is_judge(request)]
    least, most = dry["costs"]["judge"]["calls"]
    assert least < len(asked) < most and server.billed < sum(c["tokens"][1] for c in dry["costs"].values())
    assert set(server.samples_asked()) == {1} and "Self-Consistency" not in run.out  # with no local checks
    assert "0 of 48 rows" in cli("bench", "questions.jsonl", "--dry-run").out
    plain = [prompt_of(request) for request in asked if "yes or no" in prompt_of(request)]
    assert len(plain) == 48 and all(re.match(r'Source: """ Depot \d+ is in Leeds', text) for text in plain)

    route, found = table(cli)
    ours, gate = found["your route"], found["Judge-Gate"]
    assert list(found) == ["your route", "Judge-Gate"]
    assert (ours["right_out"], ours["wrong_caught"], ours["wrong_mended"], ours["risk"]) == (1, 1, 1, 0)
    assert (gate["right_out"], gate["wrong_caught"]) == (1, 0) and "your route is better: +100.0" in run.out
    assert ours["answering_tokens"] == gate["answering_tokens"]
    assert 0 < gate["judging_tokens"] < 100 < 700 < ours["judging_tokens"]
    # Base's tokens do not buy the judge, and sending nothing is no win.
    assert "M-Stack answers none of them" in " ".join(run.out.split()) and "answering 0.0%" not in run.out
    assert "your route sends out 100.0%" in " ".join(run.out.split()) and "\nmissed " not in run.out
    assert "# Keep your settings" in run.out and "no guarantee" in run.out
    assert recommended(run.out) == {"routes": {"help: desk": route["settings"]}}
    assert "samples" not in route["settings"] and "differs by n/a" not in run.out


def test_a_dry_run_refuses_given_responses_that_nothing_could_check(server, cli):
    Path("mstack.yaml").write_text(ROUTE)
    dry = cli("bench", write([row | {"response": "In Leeds."} for row in rows()]), "--dry-run")
    assert dry.status == 2 and "Name a judge" in dry.err


def test_mending_that_does_harm_is_counted_and_turned_off(server, cli):
    script(server, "Hull", passes=lambda i, text: "Hull" in text or ("Leeds" in text and i % 2))
    out = cli("bench", write(rows())).out
    _, found = table(cli)
    assert found["your route"]["right_damaged"] == found["recommended"]["right_withheld"] > 0
    assert (found["your route"]["wrong_caught"], found["recommended"]["wrong_caught"]) == (0, 1)
    assert "# Change revise." in out

    Path("mstack.yaml").write_text(yaml.safe_dump(yaml.safe_load(ROUTE) | recommended(out)))
    assert mstack.answer("Where is depot 102?", context="Depot 102 is in Leeds.").action == "abstain"
    assert "revise" in cli("bench", "questions.jsonl").err


def test_a_threshold_is_chosen_on_the_fitting_rows_alone(server, cli):
    script(server, "Leeds", passes=lambda *_: True, p_right=lambda text: 0.97 if "Leeds" in text else 0.75)
    given = [
        row | {"response": f"Depot {i} is in {'Leeds' if i % 2 else 'York'}.", "correct": bool(i % 2)}
        for i, row in enumerate(rows(), 100)
    ]
    Path("mstack.yaml").write_text("defaults: {local_checks: false, judge: openai/judge}")
    settings = {"routes": {"default": {"judge_when": "auto", "min_confidence": 0.8}}}
    assert recommended(cli("bench", write(given)).out) == settings
    assert table(cli)[1]["recommended"]["wrong_caught"] == 1

    tested = {q.request.question for q in stored_questions() if not q.fits}
    turned = [row | {"correct": row["correct"] != (row["query"] in tested)} for row in given]
    assert recommended(cli("bench", write(turned)).out) == settings
    assert table(cli)[1]["recommended"]["wrong_caught"] == 0


def stored_questions():
    return Folder(Path("bench-run")).read("questions_jsonl.questions", QUESTION)


def test_an_outage_of_judge_gate_leaves_no_row_half_recorded(server, cli):
    script(server, "Leeds")
    server.fault = lambda request: error(401, "Bad key") if "yes or no" in prompt_of(request) else None
    assert cli("bench", write(rows())).status == 1
    assert "48 of 48 rows" in cli("bench", "questions.jsonl", "--dry-run").out


def chat(i):
    told = f"Answer from this: Depot {i} is in Leeds. It opens at nine."
    return [{"role": "system", "content": told}, {"role": "user", "content": f"Where is depot {i}?"}]


def chats(n=48):
    return [{"messages": chat(i), "reference": "Leeds"} for i in range(100, 100 + n)]


def test_documents_in_the_system_prompt_are_sources_for_both_judges(server, cli):
    script(server, "Leeds")
    assert "48 rows are checked against their system" in cli("bench", write(chats()), "--dry-run").out
    cli("bench", "questions.jsonl")
    asked = [request for request in server.requests if is_judge(request)]
    briefs = [prompt_of(request) for request in asked if judges.asks(request, "claims")]
    plain = [prompt_of(request) for request in asked if "yes or no" in prompt_of(request)]
    assert all("named" in text and "There are no sources" not in text for text in briefs)
    assert len(plain) == 48 and all(text.count("It opens at nine.") == 1 for text in plain)
    assert table(cli)[1]["your route"]["wrong_mended"] == 1

    server.requests.clear()
    cli(
        "bench", "questions.jsonl", "--no-sources-in-messages", "--out", "bare", "--fit", "10", "--test", "10"
    )
    asked = [prompt_of(request) for request in server.requests if is_judge(request)]
    assert any("There are no sources" in text for text in asked)
    assert all("It opens at nine." in text for text in asked if "yes or no" in text)


def test_an_entity_swap_reaches_the_message_that_is_the_source():
    rows = [{"messages": chat(i), "reference": name} for i, name in enumerate(["Leeds", "Hull"])]
    questions, _ = from_user(Path(write(rows)), Route(), None, True)
    (swapped,) = entity_swap(questions)
    assert "in Hull" in swapped.request.messages[0]["content"] == swapped.request.sources["system:0"]


@pytest.mark.parametrize("asks", ["You check an assistant", "yes or no"])
def test_rows_whose_judge_fails_are_not_counted_as_withheld_and_are_tried_again(server, cli, asks):
    script(server, "Leeds")
    Path("mstack.yaml").write_text("defaults: {local_checks: false, retries: 0}")

    def fault(request):
        if asks in prompt_of(request) and number(request) % 6 == 1:
            return error(400 if number(request) % 4 == 1 else 503, "Not now")

    server.fault = fault
    run = cli("bench", write(rows()))
    assert run.status == 0 and "8 rows failed" in run.err and table(cli)[1]["your route"]["right_out"] == 1
    server.fault = lambda request: None
    assert "8 of 48 rows" in cli("bench", "questions.jsonl").err


def test_failures_stop_a_run_only_while_there_are_rows_to_save(server, cli):
    script(server, "Leeds")
    Path("mstack.yaml").write_text("defaults: {local_checks: false, retries: 0}")
    cli("bench", write(rows()), "--fit", "10", "--test", "10")
    server.fault = lambda request: error(503, "Down")
    run = cli("bench", "questions.jsonl", "--fit", "10", "--test", "16")
    assert run.status == 0 and "6 rows failed" in run.err
    run = cli("bench", "questions.jsonl")
    assert run.status == 1 and "Run the same command to go on" in run.err


@pytest.mark.parametrize("on_decline", ["pass", "replace"])
def test_a_right_decline_is_lost_only_if_the_route_replaces_it(server, cli, on_decline):
    decline = "Our articles leave that one open, so a colleague will be in touch."
    server.claims = lambda request: (
        judges.verdict("no_claim", answers="declines")
        if decline in prompt_of(request)
        else judges.verdict(("supported", [1]))
    )
    given = [
        row | {"response": row["context"] if i % 4 else decline, "correct": True}
        for i, row in enumerate(rows())
    ]
    route = {"local_checks": False, "judge": "openai/judge", "on_decline": on_decline}
    Path("mstack.yaml").write_text(json.dumps({"defaults": route}))
    out = cli("bench", write(given)).out
    ours = table(cli)[1]["your route"]
    assert (ours["right_out"] == 1) == (on_decline == "pass") != ("With on_decline: pass" in out)
    assert ours["brier"] == pytest.approx(0.05**2)


def test_judge_gate_is_not_billed_for_an_answer_that_it_did_not_read(server, cli):
    script(server, "Leeds")
    server.reply = lambda request: (
        f"Depot {number(request)} is in Leeds." if number(request) % 4 else "I don't know."
    )
    (task,) = json.loads(cli("bench", write(rows()), "--json").out)["tasks"].values()
    gate = task["route"]["systems"]["Judge-Gate"]
    spent = gate["answering_tokens"] + gate["judging_tokens"]
    assert task["pairs"]["Judge-Gate"]["theirs"]["tokens"] == pytest.approx(spent, abs=0.01)


def test_a_grader_that_fails_everything_is_named_before_the_run_and_turns_nothing_off(server, cli):
    script(server, "Leeds")
    wordy = [
        row | {"reference": "You will find this depot on the edge of Leeds.", "note": 1} for row in rows()
    ]
    dry = cli("bench", write(wordy), "--dry-run").out
    assert "The references are long" in dry and "Ignoring these columns: note" in dry
    out = cli("bench", "questions.jsonl").out
    assert "# No change is advised" in out and recommended(out)["routes"]["help: desk"]["revise"] == "auto"


def test_given_responses_with_no_judge_named_are_told_so_before_the_run(server, cli):
    given = write([row | {"response": "In Leeds."} for row in rows()])
    assert "set judge: openai/scripted" in cli("bench", given, "--dry-run").out
    Path("mstack.yaml").write_text("defaults: {judge: openai/judge}")
    assert "set judge" not in cli("bench", given, "--dry-run").out
