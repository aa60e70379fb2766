"""A route's ladder: from logged traffic, through labels, to a certificate that outlives a change."""

import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import openai
import pytest

import mstack
from mstack.integrations import shadow
from mstack.learn import identity
from mstack.learn.climb import Agreement
from mstack.learn.labels.examples import from_file
from mstack.store.registry import Attempt
from tests.chance import seed, seeded  # noqa: F401
from tests.judges import edits
from tests.learn import scored
from tests.learn.scored import check, climb_of, configure, copy, label, question, verdict
from tests.learn.test_calibrate import attempts
from tests.server import choice, error, prompt_of


@pytest.fixture(scope="module")
def logged_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logged")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MSTACK_HOME", str(folder / "home"))
        seed(patch, 4)
        check(configure(mode="shadow"), range(100))
        shutil.copytree("home", "logged")
        done = label(climb_of(configure()), truth=by_score)
        shutil.copytree("home", "labelled")
    return folder, done


@pytest.fixture
def stack(logged_once, home):
    """A route that has checked 100 replies in shadow mode, and is now enforced."""
    shutil.copytree(logged_once[0] / "logged", home)
    return configure()


@pytest.fixture
def labelled(logged_once, home):
    """The same route and its tasks, labelled as planned, with every answer of a low score wrong."""
    shutil.copytree(logged_once[0] / "labelled", home)
    return configure(), logged_once[1]


@pytest.fixture
def certified(labelled):
    report = labelled[0].calibrate()
    assert report.outcome == "certified"
    return *labelled, report


def by_score(task):
    return "right" if "score 0.9" in task.row["request"]["question"] else "wrong"


def ask(stack, score):
    return stack.check("It is in the hall.", query=question(1000, score))


def test_logged_traffic_is_certified_with_no_model_call(certified, server, cli):
    stack, done, report = certified
    rung = report.calibration.ladder
    assert (server.requests, report.tokens, rung.labels) == ([], 0, len(done))
    assert 0.55 < rung.threshold < 0.95 and "at most 20% of emitted answers" in report.reason
    good, poor = ask(stack, 0.99), ask(stack, 0.6)  # over min_confidence, so only the certificate stops it
    assert (good.action, good.guarantee.certificate, good.guarantee.policy) == (
        "emit",
        report.id,
        good.policy,
    )
    assert poor.action == "abstain" and "(risk.alpha)" in poor.reason
    assert json.loads(cli("policy", "show", "--json").out)["coverage"] == rung.coverage
    assert stack.audit.verify().problems == []
    assert climb_of(stack).progress().requests == 102  # enforced traffic serves a later ladder too


def test_the_certified_policy_emits_exactly_the_rows_of_its_rung(certified):
    stack, done, report = certified
    for task in done[::4]:
        again = stack.check(task.text, query=task.row["request"]["question"])
        on_the_rung = task.row["confidence"] >= report.calibration.ladder.threshold
        assert (again.action == "emit", again.confidence) == (on_the_rung, task.row["confidence"])


def test_every_command_prints_the_same_estimate(stack, cli):
    label(climb_of(stack), 5, truth=by_score)
    message = climb_of(stack).progress().message
    runs = [
        cli("review", "--status"),
        cli("calibrate"),
        cli("calibrate", "--dry-run"),
        cli("calibrate", "--scheduled"),
    ]
    assert "more labels would likely give a first certificate" in message
    assert [(run.status, message in run.out) for run in runs] == [(0, True), (1, True), (0, True), (4, True)]


def test_reviewers_get_different_tasks_and_their_own_again(stack):
    climbs = {name: climb_of(stack) for name in "abcd"}  # as four processes would
    with ThreadPoolExecutor(4) as pool:
        given = dict(zip(climbs, pool.map(lambda name: climbs[name].next(name, 3), climbs), strict=True))
    assert len({task.id for tasks in given.values() for task in tasks}) == 12
    assert climb_of(stack).next("b", 3) == given["b"]


def test_a_share_is_labelled_twice_and_a_disagreement_counts_as_wrong(stack, monkeypatch):
    monkeypatch.setattr("mstack.learn.climb.asking._TWICE", 2)
    climb = climb_of(stack)
    first = {task.id for task in label(climb, 20, "ann", lambda task: "right")}
    verdicts = iter(["wrong", "right", "right"])
    assert {task.id for task in label(climb, 3, "bob", lambda task: next(verdicts))} < first
    found = climb.progress()
    assert (found.agreement, found.labels, found.wrong) == (Agreement(3, 2), 20, 1)


def test_not_sure_counts_as_wrong_until_another_reviewer_is_sure(stack):
    climb = climb_of(stack)
    (task,) = label(climb, 1, "ann", lambda task: "unsure")
    assert (climb.progress().unsure, climb.ladder().losses(0)[0], climb.next("ann") == [task]) == (
        1,
        1,
        False,
    )
    assert label(climb, 1, "bob", lambda task: "right")[0].id == task.id
    assert (climb.progress().unsure, climb.ladder().losses(0)[0]) == (0, 0)


def test_undo_brings_the_task_back_and_survives_a_restart(stack):
    climb = climb_of(stack)
    done = label(climb, 3, "ann")
    assert [climb.undo("ann").id, climb.undo("ann").id, climb.undo("bob")] == [done[2].id, done[1].id, None]
    again = climb_of(configure())
    assert (again.progress().labels, [task.id for task in again.next("ann", 2)]) == (
        1,
        [done[1].id, done[2].id],
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"task_id": "nope"}, "not among the answers"),
        ({"verdict": "maybe"}, "right, wrong or unsure"),
        ({"verdict": None}, "right, wrong or unsure"),
        ({"note": "x" * 2001}, "over the limit"),
        ({"reviewer": "a\x00"}, "cannot be printed"),
        ({"wrong_claims": [0]}, "Only a wrong answer"),
        ({"verdict": "wrong", "wrong_claims": [7]}, "claims to mark"),
    ],
)
def test_a_bad_label_is_refused(stack, given, message):
    climb = climb_of(stack)
    with pytest.raises(mstack.InputError, match=message):
        climb.label(**{"task_id": climb.next()[0].id, "verdict": "right"} | given)
    assert climb.progress().labels == 0


def test_erasing_removes_a_note_and_hides_no_error(stack, home):
    climb = climb_of(stack)
    noted, unlabelled = climb.next(count=2)
    climb.label(noted.id, "wrong", note="Quince is not in the hall.")
    stack.audit.erase([noted.request_id, unlabelled.request_id])
    assert b"Quince" not in b"".join(path.read_bytes() for path in home.glob("log.db*"))
    assert climb.next()[0].id not in (noted.id, unlabelled.id)
    assert (list(climb.ladder().losses(0)[:2]), stack.audit.verify().problems) == ([1, 1], [])
    assert "1 requests were erased" in " ".join(climb.progress().notes)


def test_an_edited_label_cannot_certify(labelled, home):
    stack = labelled[0]
    with closing(sqlite3.connect(home / "log.db")) as db, db:
        db.execute("UPDATE labels SET verdict = 'right'")
    with pytest.raises(mstack.StoreError, match="was edited"):
        stack.calibrate()
    assert "labels/" in stack.audit.verify().problems[0]


def test_nightly_runs_and_more_labels_spend_delta_once(stack, home, cli):
    climb, found = climb_of(stack), []
    for _ in range(4):
        label(climb, 10, truth=lambda task: "right")
        found += [cli("calibrate", "--scheduled").status for _ in range(2)]
    assert 0 in found and set(found[1::2]) == {4}
    assert attempts(home) == pytest.approx([0.08])


def test_alpha_can_change_freely_before_the_first_label(stack, home):
    climb_of(configure(risk={"alpha": 0.3, "labels": 60})).next()
    label(climb_of(configure()), 1)
    assert (attempts(home), climb_of(stack).ladder().rungs.alpha) == (pytest.approx([0.08]), 0.2)


@pytest.mark.parametrize("changes", [{}, {"min_confidence": 0.7}])
def test_a_test_made_while_a_sheet_is_out_leaves_the_ladder_only_the_rest_of_delta(stack, home, changes):
    tasks = climb_of(stack).next(count=3)
    stack.log.registry.add_attempt("lockers", "check", Attempt("a fit", 0.08, 1, [tasks[0].request_id]))
    climb = climb_of(configure(**changes))
    for task in tasks:
        climb.label(task.id, "right")
    assert attempts(home) == pytest.approx([0.08, 0.01])
    assert climb.planner.find(stack.config.route()[1]).level == pytest.approx(0.01)


def test_a_stored_plan_cannot_use_more_of_delta_than_its_test_paid(stack):
    climb = climb_of(stack)
    climb.next()
    stored = climb.planner.find(climb.route)
    stack.log.registry.add_attempt("lockers", "check", Attempt(stored.test, 0.001, 0, []))
    assert climb_of(stack).planner.find(climb.route).level == 0.001


def test_trying_another_alpha_before_a_sheet_comes_back_takes_nothing_from_it(stack, home, cli):
    (task,) = climb_of(stack).next()
    assert cli("calibrate", "--alpha", 0.3).status == 2
    climb_of(stack).label(task.id, "right")
    assert (attempts(home), climb_of(stack).ladder().rungs.delta) == (
        pytest.approx([0.08]),
        pytest.approx(0.08),
    )


def test_another_alpha_after_that_is_a_new_test(certified, home):
    stack, _, report = certified
    looser = climb_of(configure(risk={"alpha": 0.4, "labels": 60})).progress()
    assert looser.threshold is None and "make a new test" in looser.message  # a look is not free
    assert stack.calibrate(alpha=0.4).calibration.spent == pytest.approx(0.01)
    assert (stack.calibrate().id, attempts(home)) == (report.id, pytest.approx([0.08, 0.01]))


def test_a_looser_certificate_needs_a_yes(labelled, cli):
    stack = labelled[0]
    id = climb_of(stack).certify().id
    configure(risk={"alpha": 0.05})
    refused = cli("policy", "activate", id)
    assert (refused.status, "--yes" in refused.err, stack.log.registry.active("lockers", "check")) == (
        2,
        True,
        None,
    )
    assert (cli("policy", "activate", id, "--yes").status, stack.log.registry.active("lockers", "check")) == (
        0,
        id,
    )


def test_a_scheduled_certificate_waits_for_approval_once(labelled):
    stack = configure(auto_approve=[])
    first, second = (stack.calibrate(scheduled=True) for _ in range(2))
    assert (first.outcome, second.proposal, ask(stack, 0.99).guarantee) == ("proposed", first.proposal, None)
    stack.proposals.approve(first.proposal)
    assert ask(stack, 0.99).guarantee.certificate == first.id


def test_changing_labels_withdraws_a_certificate_that_rested_on_them(certified, cli):
    stack, done, _ = certified
    climb = climb_of(stack)
    climb.label(climb.undo().id, by_score(done[-1]))
    assert ask(stack, 0.99).guarantee
    for task in done[:12]:
        climb.label(task.id, "wrong")
    result = ask(stack, 0.99)
    assert result.guarantee is None and "a label that the certificate rests on was changed" in result.reason
    assert "void: the labels changed" in cli("policy", "list").out


def test_labels_that_are_taken_back_withdraw_it_too(certified):
    stack, done, _ = certified
    climb = climb_of(stack)
    for _ in done[5:]:
        climb.undo()
    assert "a label that the certificate rests on was changed" in ask(stack, 0.99).reason


def test_requests_of_another_behaviour_are_not_mixed_in(stack):
    changed = configure(min_confidence=0.7)
    check(changed, range(3))
    found = climb_of(changed).progress()
    assert (found.requests, found.state, len(label(climb_of(changed)))) == (3, "needs traffic", 3)
    assert "cannot use 100 requests, as they differ from the route in the min_confidence" in found.notes[0]


def test_requests_that_used_no_local_model_join_those_of_any_precision(stack):
    result = ask(stack, 0.95)
    behaviour = stack.log.get(result.id)["request"]["measures"]["outcome"]["behaviour"]
    for precision, count in (("float32", 30), ("bfloat16", 10)):
        copy(stack, result, [None] * count, behaviour=behaviour.replace("None", precision))
    assert climb_of(stack).progress().requests == 101 + 30


def test_the_status_says_that_requests_served_in_another_way_are_left_out(server):
    server.says("It is in the hall.")
    configure().answer(question(0))
    client = configure(mode="shadow", release="sentences").wrap(openai.OpenAI())
    for i in range(2):
        client.chat.completions.create(model="scripted", messages=[{"role": "user", "content": question(i)}])
    shadow.finish()
    found = climb_of(configure(mode="shadow", release="sentences")).progress()
    notes = " ".join(found.notes)
    assert found.requests == 2 and "1 other requests" in notes and "streamed early gets no guarantee" in notes


def test_the_thresholds_that_steer_the_policy_are_part_of_the_certificate(certified):
    assert "the sure_confidence changed" in ask(configure(sure_confidence=0.99), 0.99).reason


def test_a_small_log_says_what_it_needs_and_its_labels_count_later(home):
    stack = configure()
    assert climb_of(stack).progress().state == "no traffic"
    check(stack, range(12))
    climb = climb_of(stack)
    done = label(climb)
    assert len(done) == len(climb.sample()) == 12 and "40 more logged requests" in climb.progress().message
    assert sorted(row.first_right for row in climb.sample()) == sorted(
        verdict(task) == "right" for task in done
    )
    with pytest.raises(mstack.InputError, match="more logged requests"):  # no test, so no delta is spent
        stack.calibrate(alpha=0.3)
    copy(stack, ask(stack, 0.95), [None] * 80)
    later = label(climb, truth=lambda task: "right")
    assert not {task.id for task in done} & {task.id for task in later}
    assert (stack.calibrate().outcome, attempts(home)) == ("certified", pytest.approx([0.08]))
    assert {task.request_id for task in later} <= set(stack.log.registry.attempts("lockers", "check")[0].rows)


def test_a_pool_that_runs_out_grows_with_the_log():
    stack = configure(risk={"alpha": 0.2, "labels": 200})
    result, climb, verdicts = ask(stack, 0.95), climb_of(stack), iter(["wrong"] * 12 + ["right"] * 500)
    copy(stack, result, [None] * 60)
    label(climb, truth=lambda task: next(verdicts))
    assert (climb.progress().state, climb.progress().threshold) == ("needs traffic", None)
    copy(stack, result, [None] * 200)
    label(climb, truth=lambda task: next(verdicts))
    assert climb.progress().coverage == 1


def test_after_a_new_checker_the_labels_count_again(certified, home, cli):
    _, done, old = certified
    changed = configure("Stricter", risk={"alpha": 0.3, "labels": 60})
    found = climb_of(changed).progress()
    assert (found.state, climb_of(changed).next()) == ("outdated", [])
    assert f"{old.id} covers no request now, as the way of checking changed" in found.notes[0]
    assert cli("calibrate", "--dry-run").out.startswith("100 of 100 requests")
    new = changed.calibrate()
    assert (new.outcome, new.calibration.ladder.labels) == ("certified", len(done))
    assert ask(changed, 0.99).guarantee.certificate == new.id != old.id
    assert attempts(home) == pytest.approx([0.08, 0.01])


def test_an_upgrade_of_m_stack_alone_keeps_the_share_of_delta(certified, home, monkeypatch):
    stack, _, old = certified
    monkeypatch.setitem(identity.VERSIONS, "claim splitting", 99)
    assert ask(stack, 0.99).guarantee is None
    new = stack.calibrate(scheduled=True).calibration
    assert (new.spent, attempts(home)) == (old.calibration.spent, pytest.approx([0.08, 0]))


def test_a_fresh_start_has_new_rows_and_the_whole_of_delta(certified, home, cli):
    stack, done, _ = certified
    cli("review", "--fresh", "--status")
    assert climb_of(stack).next() == []
    copy(stack, ask(stack, 0.95), [None] * 80)
    assert not {task.id for task in done} & {task.id for task in label(climb_of(stack), truth=by_score)}
    assert (stack.calibrate().outcome, attempts(home)) == ("certified", pytest.approx([0.08, 0.08]))


def test_a_nightly_run_keeps_a_certificate_that_answers_more(stack, cli):
    stack = configure(watch_drift=False)  # copies of one request would look like drift
    label(climb_of(stack), truth=lambda task: "right")
    wide = stack.calibrate().id
    Path("taken.csv").touch()
    assert cli("review", "--fresh", "--export", "taken.csv").status == 2 and climb_of(stack).progress().labels
    assert "set aside" in cli("review", "--fresh", "--status").err
    for score, count in ((0.95, 50), (0.6, 110)):
        copy(stack, ask(stack, score), [None] * count)
    label(climb_of(stack), 25, truth=by_score)
    assert "answers more requests" in stack.calibrate(scheduled=True).reason
    assert stack.log.registry.active("lockers", "check") == wide != stack.calibrate().id


def test_new_documents_ask_only_for_the_answers_that_changed(server):
    def reply(request):
        is_changed = "cellar" in prompt_of(request) and "locker 1" in prompt_of(request)
        return choice("It is in the cellar." if is_changed else "It is in the hall.", logprob=-0.1)

    server.reply, risk = reply, {"alpha": 0.4, "labels": 40}
    stack = configure(risk=risk)
    for i in range(50):
        stack.answer(question(i, 0.95))
    before = label(climb_of(stack), truth=lambda task: "right")
    stack.calibrate()

    server.requests.clear()  # a new checker reads the logged replies
    assert (configure("Stricter", risk=risk).calibrate().outcome, server.requests) == ("certified", [])

    stack = configure("Stricter", risk=risk, beliefs={"hall": "Some lockers are in the cellar."})
    assert stack.answer(question(2, 0.95)).guarantee
    assert "tested only on the old ones" in climb_of(stack).progress().notes[0]
    assert stack.calibrate(scheduled=True).outcome == "not due"
    stack.calibrate()
    after = label(climb_of(stack), truth=lambda task: "right")
    assert len(before) == 40 and {task.text for task in after} == {"It is in the cellar."}


def test_a_certificate_from_a_wrapped_clients_shadow_replies_asks_the_model_alike(server):
    def reply(request):
        text = "It is in the hall." if scored.SOURCE not in prompt_of(request) else "Look in the hall."
        return choice(text, logprob=-2.0 if request.get("logprobs") else None)

    server.reply, risk = reply, {"alpha": 0.4, "labels": 40}
    client = configure(risk=risk, mode="shadow").wrap(openai.OpenAI())
    for i in range(50):
        client.chat.completions.create(
            model="scripted", messages=[{"role": "user", "content": question(i, 0.95)}]
        )
    shadow.finish()
    stack = configure(risk=risk)
    task = label(climb_of(stack), truth=lambda task: "right")[0]
    assert stack.calibrate().outcome == "certified"
    result = stack.answer(task.row["request"]["question"])
    assert (result.text, result.confidence, bool(result.guarantee)) == (
        task.text,
        task.row["confidence"],
        True,
    )


def test_the_status_names_the_keys_that_make_a_callers_requests_usable(server, cli):
    server.says("It is in the hall.")
    client = configure(mode="shadow").wrap(openai.OpenAI())
    for i in range(3):
        asked = [{"role": "user", "content": question(i)}]
        client.chat.completions.create(
            model="other", messages=asked, temperature=0.3, max_tokens=99, top_p=0.9
        )
    shadow.finish()
    keys = "model: openai/other, temperature: 0.3, answer_tokens: 99, params.top_p: 0.9."
    assert keys in cli("review", "--status").out and keys in climb_of(configure()).progress().notes[0]
    assert "Wrote 3 rows" in cli("review", "--export", "draws.csv").err  # as draws for a fit
    mended = configure(model="openai/other", temperature=0.3, answer_tokens=99, params={"top_p": 0.9})
    assert climb_of(mended).progress().requests == 3


def test_the_text_to_label_is_the_one_that_would_be_delivered(server):
    """The user of a route in shadow mode got the first reply, but the policy would send the mended one."""
    server.says("Refunds are paid within 30 days.", edits(C1="Refunds are paid within 14 days."))
    route = {
        "local_checks": False,
        "mode": "shadow",
        "beliefs": {"refunds": "Refunds are paid within 14 days."},
    }
    stack = mstack.Stack({"routes": {"shop": route}})
    assert "30 days" in stack.answer("When are refunds paid?").text
    climb = climb_of(stack)
    label(climb, truth=lambda task: "right" if "14 days" in task.text else "wrong")
    assert [(row.first_right, row.draft_right, row.emitted) for row in climb.sample()] == [
        (False, True, True)
    ]


def test_a_cap_on_claims_passes_where_one_on_answers_cannot(home):
    reply = " ".join(f"Shelf {n} is in the hall." for n in range(10))
    stack = configure(risk={"alpha": 0.2, "labels": 80, "cap": "claims"})
    copy(stack, stack.check(reply, query=question(0, 0.95)), [None] * 120)
    climb = climb_of(stack)
    while tasks := climb.next():
        assert [tasks[0].text[start:end] for start, end in tasks[0].claims][3] == "Shelf 3 is in the hall."
        climb.label(tasks[0].id, "wrong", wrong_claims=[3])
    assert "at most 20% of emitted claims are wrong" in stack.calibrate().reason
    whole, longer = (stack.check(text, query=question(1, 0.95)) for text in (reply, f"{reply} It is cold."))
    assert (whole.text, whole.guarantee.cap, longer.action) == (reply, "claims", "abstain")
    assert configure(risk={"alpha": 0.2, "labels": 80}).calibrate().outcome == "not passed"


def test_drift_ends_a_ladders_guarantee_and_tightens_its_threshold(certified):
    stack, done, report = certified
    for _ in range(150):
        result = stack.check("It is in the hall.", query="Zebra yak quince " * 30 + question(1, 0.99))
        if not result.guarantee:
            break
    assert "the traffic has drifted" in result.reason
    assert ask(stack, report.calibration.ladder.threshold + 0.03).action == "abstain"
    # A higher rung of the same ladder would clear the alarm with labels of the old traffic.
    climb = climb_of(stack)
    for task in done:
        climb.label(task.id, "right")
    assert (climb.certify().id, stack.calibrate(scheduled=True).outcome) == (None, "not due")
    assert "--fresh" in climb.progress().message and ask(stack, 0.99).guarantee is None


def test_an_alarm_holds_for_every_certificate_on_the_same_requests(stack, cli):
    climb = climb_of(stack)
    label(climb, 25, truth=by_score)
    low = stack.calibrate().id
    label(climb, truth=by_score)
    assert low and stack.calibrate().id != low
    drifting = (stack.check("It is in the hall.", query="Yak " * 90 + question(1, 0.99)) for _ in range(150))
    assert not all(result.guarantee for result in drifting)
    assert cli("policy", "rollback").status == 0 and stack.log.registry.active("lockers", "check") == low
    assert "the traffic has drifted" in ask(configure(), 0.99).reason
    cli("policy", "rollback")
    assert climb_of(configure(risk={"alpha": 0.4, "labels": 60})).certify().id is None
    assert cli("policy", "activate", low).status == 0 and ask(stack, 0.99).guarantee is None
    climb.restart()
    copy(stack, ask(stack, 0.95), [None] * 80)
    label(climb, 25, truth=by_score)
    assert stack.calibrate().outcome == "certified" and ask(stack, 0.95).guarantee


def test_rungs_set_again_do_not_depend_on_how_far_the_pool_has_grown(stack):
    climb = climb_of(stack)
    plan, risk = climb.planner.begin(climb.route), {"alpha": 0.3, "labels": 100}
    before = climb.planner.find(configure(risk=risk).config.route()[1]).rungs
    label(climb, 1)
    copy(stack, ask(stack, 0.95), [None] * 60)
    assert climb.planner.extend(plan)
    longer = climb.planner.find(configure(risk=risk).config.route()[1])
    assert len(longer.pool) > 100 and longer.rungs.planned == before.planned
    changed = configure("Stricter", risk=risk)
    changed.calibrate()
    again = climb_of(changed).planner.find(changed.config.route()[1])
    assert len(again.pool) > len(plan.pool) == again.rungs.planned == again.size


def test_of_two_tests_priced_at_once_only_one_gets_the_first_share(stack, home):
    climbs = [climb_of(configure(risk={"alpha": alpha, "labels": 60})) for alpha in (0.2, 0.3)]
    plans = [climb.planner.find(climb.route) for climb in climbs]
    with ThreadPoolExecutor(2) as pool:
        charged = [pool.submit(climb.planner.charge, plan) for climb, plan in zip(climbs, plans, strict=True)]
    (refused,) = (one.exception() for one in charged if one.exception())
    assert "share of delta" in str(refused) and attempts(home) == pytest.approx([0.08])
    for climb in climbs:
        label(climb, 1)
    assert attempts(home) == pytest.approx([0.08, 0.01])


def test_a_request_that_a_fallback_judge_scored_is_on_no_rung(server):
    server.says(scored.SOURCE)
    route = {"local_checks": False, "judge": ["openai/first", "openai/second"], "risk": {"alpha": 0.3}}
    stack = mstack.Stack({"routes": {"hall": route | {"beliefs": {"hall": scored.SOURCE}}}})
    usual = stack.answer("Where are the lockers?")
    server.fault = lambda request: request["model"] == "first" and error(401, "revoked")
    other = stack.answer("Where are all the lockers?")
    assert (other.action, "stood in" in other.warnings[0]) == ("emit", True)
    climb = climb_of(stack)
    scores = {entry.id: entry.score for entry in climb.planner.find(climb.route).pool}
    assert scores == {usual.id: usual.confidence, other.id: None}


def batch(cli, count, out):
    rows = (
        {"query": question(i, 0.95), "response": "It is in the hall.", "correct": True} for i in range(count)
    )
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert cli("batch", "rows.jsonl", "--out", out).status == 0


def test_a_batchs_labels_climb_the_ladder_unasked_and_each_row_counts_once(cli, home):
    stack = configure()
    for out in ("a.jsonl", "b.jsonl"):
        batch(cli, 26, out)
    assert (cli("calibrate").status, climb_of(stack).progress().labels) == (2, 26)
    batch(cli, 60, "b.jsonl")
    assert stack.calibrate().calibration.ladder.coverage == 1
    # A fit to the same file would be a second test on these rows.
    groups = {one.group for one in from_file(Path("rows.jsonl"), stack.config.route()[1], None).all}
    (attempt,) = stack.log.registry.attempts("lockers", "check")
    assert len(attempt.rows) >= 48 and set(attempt.rows) <= groups
