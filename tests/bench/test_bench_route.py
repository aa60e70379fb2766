"""The user's own table, the recommended settings and the dry run, through `mstack bench`."""

import json
import re
from pathlib import Path

import pytest
import yaml

import mstack
from mstack.bench.folder import Folder
from mstack.bench.suites import QUESTION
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
