"""Calibration through its public calls, on a scripted model whose right answers are known."""

import json
import random
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
import yaml

import mstack
from mstack.control.states import in_order
from mstack.learn import identity
from mstack.learn.fit.replay import Board
from mstack.learn.recordings import Labelled, Rows
from mstack.loop.settings import TrafficStats
from mstack.request import answer_request
from mstack.runtime.threads import wait
from tests.conftest import POLICY, ROOT, moves
from tests.server import Server, choice, error, is_judge, prompt_of
from tests.world import World, code, is_easy, labelled, question, transcripts, write

ROUTE = {"samples": [1, 3], "risk": {"alpha": 0.2}}


def configure(**route):
    Path("mstack.yaml").write_text(yaml.safe_dump({"routes": {"lockers": route}}))
    return mstack.Stack.from_config()


def attempts(home):
    with closing(sqlite3.connect(home / "log.db")) as db:
        return [spent for (spent,) in db.execute("SELECT spent FROM attempts")]


def test_800_questions_certify_a_route_that_answers_most_new_ones(server, cli):
    World(server)
    running = configure(risk={"alpha": 0.05}, full_review="never")
    assert running.answer(question(0)).guarantee is None
    run = cli("calibrate", "--data", write(labelled(800)), "--route", "lockers")
    assert run.status == 0
    assert "800 of 800 rows are to be recorded" in run.err
    assert all(
        part in run.out for part in ("before", "after", "alpha 0.1, budget none", "wrong by the match grader")
    )

    results = {i: running.answer(question(i)) for i in range(1000, 1400)}  # with no restart
    right = [result.text == code(i) for i, result in results.items() if result.action == "emit"]
    assert len(right) >= 0.6 * len(results)
    assert right.count(False) <= 0.05 * len(right)
    assert {(r.guarantee.alpha, r.guarantee.delta) for r in results.values()} == {(0.05, 0.1)}
    assert all(r.guarantee.policy == r.policy and 400 < r.guarantee.n < 560 for r in results.values())
    assert "at most 5% of this route's emitted answers" in cli("ask", question(2000)).out


@pytest.fixture(scope="module")
def calibrated_once(tmp_path_factory):
    """With logprobs and a judge that mostly knows, several kinds of move can pay."""
    folder, running = tmp_path_factory.mktemp("calibrated"), Server()
    route = {
        "model": "openai/scripted",
        "base_url": running.url,
        "samples": [1, 3, 5],
        "verdict": "yes_no",  # short enough for the budget
        "risk": {"alpha": 0.1},
        "budget": {"mean_tokens": 90},
    }
    World(running, logprobs=True, judges=True)
    running.usage = lambda usage: (
        usage | {"completion_tokens": 30 * usage["completion_tokens"], "total_tokens": None}
    )
    report = mstack.Stack({"routes": {"lockers": route}}, home=folder).calibrate(
        write(labelled(200), folder / "q.jsonl")
    )
    assert report.outcome == "certified"
    yield running, route, folder, report
    running.close()


@pytest.fixture
def calibrated(calibrated_once, home):
    running, route, folder, report = calibrated_once
    shutil.copytree(folder, home)
    running.fault, running.world = lambda _: None, World(running, logprobs=True, judges=True)
    return running, route, report


def test_replay_makes_the_same_moves_as_serving_and_costs_the_same(calibrated):
    running, route, report = calibrated
    stack, numbers = configure(**route), range(1000, 1040)
    stakes = {i: "high" if i % 10 == 0 else None for i in numbers}
    served = [stack.answer(question(i), stakes=stakes[i]) for i in numbers]
    running.world.drawn.clear()
    recorded = [
        wait(
            stack.engine.record(
                answer_request(question(i), None, stakes[i]), stack.config.route()[1], TrafficStats()
            )
        )[0]
        for i in numbers
    ]
    board = Board(Rows([Labelled(one, {}) for one in recorded]), report.calibration.estimates)
    outcomes = {policy.hash: board.replay(policy.rule) for policy in report.calibration.policies}
    for row, result in enumerate(served):
        outcome = outcomes[result.policy]
        path = sorted((node for node, visited in outcome.visited.items() if visited[row]), key=in_order)
        assert path[1:] == [f"{e.k}{'v' * (e.move == 'verify')}" for e in result.trace[:-1]]
        assert (outcome.emitted[row], outcome.costs[0, row]) == (
            result.action == "emit",
            result.usage.total_tokens,
        )
    assert len({tuple((e.move, e.k) for e in result.trace) for result in served}) >= 4


def test_easy_questions_cost_less_and_the_trace_gives_each_moves_value(calibrated):
    stack = configure(**calibrated[1])
    results = {i: stack.answer(question(i)) for i in range(1000, 1060)}
    easy, hard = (
        [r.usage.total_tokens for i, r in results.items() if is_easy(i) == kind] for kind in (True, False)
    )
    assert sum(easy) / len(easy) < 0.8 * sum(hard) / len(hard)
    assert sum(easy + hard) / len(results) <= 1.1 * 90
    for event in (event for result in results.values() for event in result.trace):
        name = f"sample {event.k}" if event.move == "sample" else event.move
        assert event.values[name] == max(event.values.values())
    assert list(results[1000].trace[0].values) == ["sample 1", "sample 3", "sample 5"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": "openai/other"}, "model"),
        ({"temperature": 1.0}, "sampling settings"),
        ({"seed": 1}, "sampling settings"),
        ({"samples": [1, 2]}, "sampling settings"),
        ({"judge": "openai/other"}, "judge"),
        ({"prompts": {"answer_no_sources": "own.txt"}}, "prompts"),
        ({"prompt_version": 2}, "prompt_version"),
        ({"passages": 3}, "retriever"),
        ({"checkers": {"reader": None}}, "checkers"),
        ({"verifiers": ["arithmetic"]}, "signals"),
        ({"grader": "numeric"}, "grader"),
        ({"budget": {"max_tokens": 9000}}, "caps"),
    ],
)
def test_a_change_voids_the_guarantee_and_is_named(calibrated, cli, change, named):
    Path("own.txt").write_text("Be brief. $question")
    result = configure(**calibrated[1] | change).answer(question(1000))
    assert result.guarantee is None
    assert result.reason.endswith(
        f"; the {named} changed since the route was certified, so there is no guarantee until you run mstack calibrate again."
    )
    assert f"void: the {named} changed" in cli("policy", "list").out
    # What was fitted to other drafts says nothing of these.
    assert bool(result.trace[0].values) == (named not in ("model", "sampling settings"))


def test_settings_that_shape_no_answer_leave_it_alone(calibrated):
    others = {
        "abstain_message": "No.",
        "concurrency": 2,
        "min_confidence": 0.9,
        "price": {"input": 1, "output": 2},
    }
    assert configure(**calibrated[1] | others).answer(question(1000)).guarantee.grader == "match"


def test_a_new_version_of_a_part_voids_it(calibrated, monkeypatch):
    monkeypatch.setitem(identity.VERSIONS, "sample signals", 99)
    assert "the sample signals changed" in configure(**calibrated[1]).answer(question(1000)).reason


def test_requests_that_the_certificate_does_not_cover(calibrated):
    running, route, _ = calibrated
    stack = configure(**route)

    def uncovered(result, why):
        assert result.guarantee is None and why in result.reason

    uncovered(stack.check("1000", query=question(0), samples=["1000"]), "is for answer and not for check")
    uncovered(stack.answer(question(1000), model="openai/other"), "the model changed")
    uncovered(
        high := stack.answer(question(1000), stakes="high"), "not certified on requests with high stakes"
    )
    assert [(event.move, event.k) for event in high.trace[:2]] == [("sample", 5), ("verify", 5)]
    uncovered(configure(**route, mode="shadow").answer(question(1000)), "shadow mode")
    stricter = configure(**route | {"risk": {"alpha": 0.01}}).answer(question(1000))
    assert stricter.guarantee.alpha == 0.1 and "not the route's" in stricter.reason

    running.reply = lambda _: POLICY
    uncovered(stack.answer(question(1000), context=POLICY), "not certified on requests with documents")
    running.reply = lambda _: code(1000)
    uncovered(stack.answer(question(1000)), "lost the token probabilities")
    running.reply = lambda _: choice("Hello!", logprob=-0.1)
    greeting = stack.answer("Hi")
    assert (greeting.action, greeting.checked, greeting.confidence, greeting.guarantee) == (
        "emit",
        False,
        None,
        None,
    )
    running.reply = lambda _: choice("I don't know.", logprob=-0.1)
    assert stack.answer(question(1000)).action == "abstain"


def test_a_request_that_loses_the_judge_has_no_guarantee(calibrated):
    running, route, _ = calibrated
    stack = configure(**route)
    number = next(i for i in range(1000, 1100) if "verify" in moves(stack.answer(question(i))))
    running.world.drawn.clear()
    running.judge = lambda _: "Hard to say."
    result = stack.answer(question(number))
    assert (result.action, result.checked, result.guarantee) == ("abstain", False, None)
    assert "no readable verdict" in result.reason and "there is no guarantee" in result.reason


def test_a_route_with_documents_buys_the_claims_judge_and_keeps_its_right_answers(server):
    """Every fourth reply gives another locker's code, and only the judge can tell."""

    def reply(request):
        i = int(re.search(r"locker (\d+)", prompt_of(request))[1])
        return f"The code is {code(i if i % 4 else i + 1)}."

    def source(i):
        return f"The code of locker {i} is {code(i)}."

    server.reply = reply
    stack = configure(risk={"alpha": 0.2}, local_checks=False)
    rows = [row | {"context": source(i)} for i, row in enumerate(labelled(80))]
    assert stack.calibrate(write(rows)).outcome == "certified"
    results = {i: stack.answer(question(i), context=source(i)) for i in range(1000, 1012)}
    assert all(result.guarantee and "verify" in moves(result) for result in results.values())
    assert all((result.action == "emit") == bool(i % 4) for i, result in results.items())


def test_old_transcripts_calibrate_a_check_route_with_no_generation(server):
    stack = configure(**ROUTE)
    report = stack.calibrate(write(transcripts(150)))
    assert (report.outcome, report.tokens, server.requests) == ("certified", 0, [])
    assert report.calibration.grader == "the labels given"
    agreed, disputed = (
        stack.check("7", query=question(9), samples=others) for others in (["7"] * 3, ["1", "2", "3"])
    )
    assert (agreed.action, disputed.action, agreed.guarantee.alpha) == ("emit", "abstain", 0.2)
    assert "no other samples" in stack.check("7", query=question(9)).reason


def test_the_citation_gate_is_part_of_the_policy(cli):
    """Sentences that a source holds word for word, or has nothing like, are quick to check."""
    rows = [
        {
            "response": f"Locker {i} is blue." + " Zebras sleep standing up." * (i % 4 == 0),
            "correct": i % 4 > 0,
        }
        | {"context": f"Locker {i} is blue."}
        for i in range(60)
    ]
    stack = configure(risk={"alpha": 0.25}, citation_gate=0.6)
    assert stack.calibrate(write(rows)).calibration.summary()["gate"] == 1
    half = stack.check("Locker 7 is blue. Zebras sleep standing up.", context="Locker 7 is blue.")
    assert half.action == "abstain" and "support 50% of the claims, under the gate of 100%" in half.reason
    assert stack.check("Locker 7 is blue.", context="Locker 7 is blue.").action == "emit"


def test_policies_can_be_listed_compared_and_switched(cli, home):
    stack, data = configure(**ROUTE), write(transcripts(300))

    def in_force():
        guarantee = stack.check("7", query=question(9), samples=["7"] * 3).guarantee
        return guarantee and guarantee.certificate

    first, second = (stack.calibrate(data, alpha=alpha).id for alpha in (0.2, 0.3))
    listed = json.loads(cli("policy", "list", "--json").out)
    assert [(p["id"], p["status"], p["spent"]) for p in listed] == [
        (first, "inactive", pytest.approx(0.08)),
        (second, "active", pytest.approx(0.01)),
    ]
    assert json.loads(cli("policy", "diff", first, "--json").out)["alpha"] == [0.2, 0.3]
    assert "at most 30% of emitted" in cli("policy", "show").out
    assert (in_force(), cli("policy", "rollback").status, in_force()) == (second, 0, first)
    assert ("threshold policy" in cli("policy", "rollback").out, in_force()) == (True, None)
    assert [cli("policy", *args).status for args in (["rollback"], ["show"], ["activate", "zz"])] == [2, 2, 2]
    assert (cli("policy", "activate", second[:6]).status, in_force()) == (2, None)  # looser than the route's
    assert (cli("policy", "activate", second[:6], "--yes").status, in_force()) == (0, second)

    with closing(sqlite3.connect(home / "log.db")) as db, db:
        db.execute("UPDATE calibrations SET data = replace(data, '\"alpha\":0.3', '\"alpha\":0.01')")
    with pytest.raises(mstack.StoreError, match="was edited"):
        mstack.Stack.from_config().check("7")
    assert "damaged" in cli("policy", "list").out
    assert (cli("policy", "rollback").status, in_force()) == (0, None)


def test_the_same_test_again_spends_nothing_and_new_rows_start_afresh(home):
    stack, data = configure(**ROUTE), write(transcripts(150))
    assert stack.calibrate(data).id == stack.calibrate(data).id
    stack.calibrate(write(transcripts(300)))
    stack.calibrate(write(transcripts(150, start=5000)))
    assert attempts(home) == pytest.approx([0.08, 0.01, 0.08])
    with pytest.raises(mstack.InputError, match="spent all of delta"):
        stack.calibrate(data, delta=0.05)


def test_when_nothing_passes_the_advice_works_and_the_old_policy_stays(cli, home):
    stack = configure(**ROUTE)
    old = stack.calibrate(write(transcripts(150, start=5000))).id
    noisy = transcripts(2000, slips=0.08)
    run = cli("calibrate", "--data", write(noisy[:200]), "--alpha", 0.02, "--json")
    reason = json.loads(run.out)["reason"]
    assert run.status == 1 and "The old policy stays" in reason and "no delta was spent" in reason
    assert (stack.engine.certificates.registry.active("lockers", "check"), len(attempts(home))) == (old, 1)
    alpha = float(reason.partition("With these labels, alpha=")[2].split()[0])
    assert stack.calibrate("questions.jsonl", alpha=alpha).outcome == "certified"


def test_a_killed_calibration_leaves_the_policy_whole_and_goes_on_where_it_stopped(server, cli):
    World(server)
    stack = configure(**ROUTE, full_review="never")
    old = stack.calibrate(write(labelled(80))).id
    server.requests.clear()
    server.fault = lambda _: server.hang() if len(server.requests) > 120 else None
    command = [sys.executable, "-m", "mstack", "calibrate", "--data", write(labelled(160))]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as child:
        while len(server.requests) < 128 and child.poll() is None:
            time.sleep(0.05)
        assert "already being calibrated" in cli("calibrate", "--data", "questions.jsonl").err
        child.send_signal(signal.SIGKILL)
    server.fault = lambda _: None
    assert stack.answer(question(1000)).guarantee.certificate == old
    before = len(server.requests)
    left = int(cli("calibrate", "--data", "questions.jsonl", "--dry-run").out.split()[0])
    assert (len(server.requests), 0 < left < 60) == (before, True)
    assert stack.calibrate("questions.jsonl").id not in (None, old)
    assert sum(not is_judge(request) for request in server.requests[before:]) == 2 * left


def test_an_outage_fails_the_run_and_a_few_rejected_rows_do_not(server, cli):
    World(server)
    configure(**ROUTE, retries=0)
    server.fault = lambda _: error(503, "down")
    assert cli("calibrate", "--data", write(labelled(80))).status == 1
    assert len(server.requests) < 40
    server.fault = lambda request: error(400, "no") if question(7) in prompt_of(request) else None
    run = cli("calibrate", "--data", "questions.jsonl")
    assert run.status == 0 and "1 rows failed" in run.err


def test_a_model_grader_is_named_and_paid_once(server):
    World(server)

    def verdict(request):
        return "Yes" if request["model"] == "grader" and "9000" not in prompt_of(request) else "No"

    server.judge = verdict
    stack, data = configure(**ROUTE, grader="openai/grader"), write(labelled(80))
    assert "openai/grader" in stack.calibrate(data).calibration.grader
    calls = len(server.requests)
    assert (stack.calibrate(data).outcome, len(server.requests)) == ("certified", calls)
    with pytest.raises(mstack.ConfigError):
        configure(**ROUTE, grader="openai/scripted").calibrate(data)


def test_groups_stay_together_and_certify_once(cli):
    rows = [row | {"group": i // 3} for i, row in enumerate(transcripts(360))]
    configure(**ROUTE)
    certificate = json.loads(cli("calibrate", "--data", write(rows), "--json").out)["certificate"]
    assert 55 < certificate["n"] < 90 and "one random request of each group" in certificate["promise"]


def test_duplicates_count_once_and_the_guarantee_says_so(cli):
    rows = transcripts(150)
    first = configure(**ROUTE).calibrate(write(rows)).calibration.summary()
    run = cli("calibrate", "--data", write(random.Random(0).sample(rows * 3, 450)), "--json")
    again = json.loads(run.out)["certificate"]
    assert "300 rows are duplicates" in run.err and "of each distinct question" in again["promise"]
    assert (again["policy"], again["spent"], first["unit"]) == (first["policy"], first["spent"], "request")
    assert mstack.check("7", query=question(9), samples=["7"] * 3).guarantee.unit == "distinct question"


def test_repeats_in_groups_of_their_own_are_each_recorded(server, cli):
    configure(**ROUTE)
    rows = [row | {"group": i} for i, row in enumerate(labelled(10) * 10)]
    assert cli("calibrate", "--data", write(rows), "--dry-run").out.startswith("100 of 100 rows")


def test_regrouping_the_rows_does_not_refund_delta(home):
    stack, rows = configure(**ROUTE), transcripts(120)
    stack.calibrate(write(rows))
    stack.calibrate(write(row | {"group": i} for i, row in enumerate(rows)))
    assert attempts(home) == pytest.approx([0.08, 0.01])


def test_a_reply_that_the_token_cap_cuts_has_no_guarantee_and_no_recording(server):
    world = World(server)
    server.reply = lambda request: "7 " * 400 if question(5) in prompt_of(request) else world.reply(request)
    stack, data = configure(**ROUTE, budget={"max_tokens": 300}), write(labelled(80))
    assert stack.calibrate(data).id == stack.calibrate(data).id is not None
    result = stack.answer(question(5))
    assert result.guarantee is None and "the token cap cut a reply short" in result.reason


def test_paths_take_turns_however_many_rounds_it_takes(server):
    server.reply = lambda request: {"a": "1", "b": "2"}[request["model"]]
    stack = configure(paths=["openai/a", "openai/b"], samples=[5])
    assert stack.log.get(stack.answer(question(1)).id)["request"]["samples"] == list("12121")


def test_an_unlabelled_answer_counts_as_wrong():
    rows = [
        {k: v for k, v in row.items() if k != "correct" or i % 2} for i, row in enumerate(transcripts(300))
    ]
    assert configure(**ROUTE).calibrate(write(rows)).outcome == "not passed"


def test_volunteered_feedback_trains_and_never_certifies():
    stack, data = configure(**ROUTE), write(transcripts(150))
    before = stack.calibrate(data).calibration
    for row in transcripts(30, start=5000):
        stack.feedback(
            stack.check(row["response"], query=row["query"], samples=row["samples"]).id, row["correct"]
        )
    after = stack.calibrate(data).calibration
    assert after.estimates.heads != before.estimates.heads and after.n == before.n
    with pytest.raises(mstack.InputError, match="no labelled draws"):
        stack.calibrate()


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (labelled(20), [], "Too few labels"),
        (labelled(1) * 200, [], "duplicates"),
        ([row | {"correct": True} for row in transcripts(80)], [], "one class only: every answer is right"),
        ([row | {"correct": False} for row in transcripts(80)], [], "one class only: every answer is wrong"),
        ([*labelled(80), {"query": question(3), "reference": "9"}], [], "lines 4 and 81 are duplicates"),
        ([*labelled(80), *transcripts(1)], [], "separate files"),
        ([*labelled(80), {"query": "Why?", "correct": True}], [], "line 81: It has correct but no response"),
        ([*labelled(80), {"query": " "}], [], "line 81: The question is empty"),
        ([row | {"correct": float("nan")} for row in transcripts(80)], [], "80 rows have no label"),
        (labelled(80), ["--alpha", "1"], "alpha must be a number between 0 and 1"),
        (labelled(80), ["--alpha", "nan"], "alpha must be"),
        (labelled(80), ["--delta", "0"], "delta must be"),
        (labelled(80), ["--budget", "-5"], "The budget must be"),
    ],
)
def test_bad_input_is_refused_before_anything_is_spent(server, cli, rows, flags, message):
    configure(**ROUTE)
    run = cli("calibrate", "--data", write(rows), *flags)
    assert (run.status, server.requests) == (2, [])
    assert message in run.err


def test_a_budget_under_one_sample_is_refused_after_a_few_rows(server, cli):
    World(server)
    configure(**ROUTE)
    run = cli("calibrate", "--data", write(labelled(200)), "--budget", 3)
    assert run.status == 2 and "under the cost of one sample" in run.err
    assert len(server.requests) < 100


def test_a_signal_that_is_nan_is_missing_and_spoils_nothing():
    Path("own.py").write_text(
        "def odd(c):\n    return float('nan') if int(c.text) % 2 else len(c.question)\n"
    )
    stack = configure(**ROUTE, signals={"odd": {"use": "own.py:odd"}})
    assert "no own.odd" in stack.calibrate(write(transcripts(150))).calibration.estimates.heads[1].terms
    assert 0.5 < stack.check("7", query=question(9), samples=["7"] * 3).confidence < 1


def test_the_weights_of_paths_stay_as_they_were_certified(server):
    World(server)
    stack = configure(paths=["openai/a", "openai/b", "openai/c"], samples=[3], risk={"alpha": 0.25})
    stack.calibrate(write(labelled(60)))
    results = [stack.answer(question(i)) for i in range(1000, 1025)]
    assert all(result.guarantee for result in results)
    assert len({result.signals["path_reliability"] for result in results}) == 1


def test_the_script_for_cron_waits_until_the_labels_have_doubled(home):
    configure(**ROUTE)

    def night(rows):
        script = [sys.executable, ROOT / "scripts" / "recalibrate.py", "--data", write(rows)]
        return subprocess.run(script, capture_output=True).returncode

    rows = transcripts(330)
    assert [night(rows[:n]) for n in (10, 120, 180, 330)] == [4, 0, 4, 0]
    assert attempts(home) == pytest.approx([0.08, 0.01])
    assert night(transcripts(100, start=5000, slips=0.5)) == 3
    with mstack.Stack().log.only_one("calibrate lockers", ""):
        assert night(rows) == 2
