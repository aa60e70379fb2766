"""A certificate promises what was drawn and tested, and no more: by a ladder, and by a fitted policy."""

import json
import sqlite3
from contextlib import closing

import openai
import pytest

from mstack.learn.labels.examples import from_draws
from mstack.learn.labels.labelling import Labelling
from tests import world
from tests.chance import seeded  # noqa: F401
from tests.learn import test_calibrate
from tests.learn.scored import climb_of, configure, copy, label, question
from tests.learn.test_calibrate import ROUTE, attempts

REPLY = "It is in the hall."
EARLIER = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello!"}]


@pytest.fixture
def uneven():
    """A log in which 20 groups send nearly all the requests, and 400 others send one each."""
    stack = configure()
    result = stack.check(REPLY, query=question(0, 0.95))
    copy(stack, result, [f"busy-{i % 20}" for i in range(2000)] + [f"quiet-{i}" for i in range(400)])
    return stack


def busy(stack, ids):
    return sum(stack.log.get(id)["request"].get("group", "").startswith("busy") for id in ids)


def test_a_ladder_draws_groups_evenly_and_promises_groups(uneven):
    done = label(climb_of(uneven), 20, truth=lambda task: "right")
    assert busy(uneven, [task.request_id for task in done]) <= 4
    assert "one random request of each group" in uneven.calibrate().reason


def test_a_fit_draws_groups_evenly_and_promises_groups(uneven):
    labelling = Labelling(uneven.engine, *uneven.config.route())
    assert busy(uneven, [item.id for item in labelling.items(40)]) <= 10
    assert from_draws(uneven.log, *uneven.config.route(), "check").unit == "group"


def test_draws_that_an_earlier_release_made_over_requests_do_not_certify_groups(uneven, home):
    list(Labelling(uneven.engine, *uneven.config.route()).items(30))
    with closing(sqlite3.connect(home / "log.db")) as db, db:
        db.execute("UPDATE draws SET unit = NULL")
    found = from_draws(uneven.log, *uneven.config.route(), "check")
    assert found.fitting and not found.certifying and "older draws cannot certify" in found.notes[0]


def follow_up(i):
    return [*EARLIER, {"role": "user", "content": question(i, 0.95)}]


@pytest.mark.parametrize(("later_turns", "is_covered"), [(0, False), (3, False), (100, True)])
def test_a_ladder_covers_follow_ups_only_if_they_are_a_real_share_of_its_test(
    server, later_turns, is_covered
):
    server.says(REPLY)
    stack = configure(risk={"alpha": 0.3, "labels": 20})
    copy(stack, stack.answer(question(0, 0.95)), [None] * 150)
    if later_turns:
        copy(stack, stack.answer(follow_up(0)), [None] * later_turns)
    done = label(climb_of(stack), 20, truth=lambda task: "right")
    assert any(len(task.row["request"]["messages"]) > 1 for task in done) == is_covered
    assert ("whole mix of requests" in stack.calibrate().reason) == is_covered
    chat = stack.wrap(openai.OpenAI()).chat.completions
    first, later = (
        chat.create(model="scripted", messages=one).mstack for one in (follow_up(1)[-1:], follow_up(1))
    )
    assert first.guarantee and bool(later.guarantee) == is_covered


def test_a_shift_in_the_mix_of_kinds_ends_the_guarantee():
    stack = configure(risk={"alpha": 0.3, "labels": 30})
    copy(stack, stack.check(REPLY, query=question(0, 0.95)), [None] * 500)
    copy(stack, stack.check(REPLY, query=question(0, 0.95), samples=[REPLY]), [None] * 130)
    label(climb_of(stack), 20, truth=lambda task: "right")
    stack.calibrate()
    results = (stack.check(REPLY, query=question(0, 0.95), samples=[REPLY]) for _ in range(150))
    assert "rarer kinds of request rose" in next(result.reason for result in results if not result.guarantee)


def test_a_few_rows_of_a_kind_do_not_give_it_a_fitted_policys_guarantee():
    rows = world.transcripts(154)
    for row in rows[150:]:
        row["messages"] = [*EARLIER, {"role": "user", "content": row.pop("query")}]
    rare = [{"query": world.question(i), "response": "7", "correct": True} for i in range(500, 504)]
    stack = test_calibrate.configure(**ROUTE)
    assert stack.calibrate(world.write(rows + rare)).outcome == "certified"
    assert stack.check("7", query=world.question(9), samples=["7"] * 3).guarantee
    alone, later = (
        stack.check("7", query=world.question(9)),
        stack.check("7", query=follow_up(9), samples=["7"] * 3),
    )
    assert (alone.guarantee, later.guarantee) == (None, None) and "lean on earlier turns" in later.reason


def test_a_calibration_that_makes_no_test_shows_nothing_of_the_certifying_rows(cli, home):
    test_calibrate.configure(**ROUTE)
    flags = "calibrate", "--data", world.write(world.transcripts(250, slips=0.3)), "--alpha", 0.02
    report = json.loads(cli(*flags, "--json").out)
    assert (report["outcome"], report["before"], report["after"], attempts(home)) == (
        "not passed",
        None,
        None,
        [],
    )
    assert "certifying rows" not in cli(*flags).out
