"""`on_abstain`: a function of the user's own that hears of each withheld answer."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import anthropic
import openai
import pytest

import mstack
from mstack.learn.identity import manifest
from mstack.loop import handoff
from tests import world
from tests.conftest import POLICY, stack
from tests.doors import Served, result_of
from tests.fakes import KEY, FakeAnthropic, FakeOpenAI

RIGHT, WRONG = "The shop is in Leeds.", "Delivery by zeppelin costs 90 guineas."
ASKED = "Tell me about the shop."
ROUTE = {"local_checks": False, "judge": "openai/scripted", "revise": "never", "samples": [1]}

tickets, gate = [], threading.Event()


def ticket(withheld):
    assert gate.wait(30)
    tickets.append(withheld)


async def async_ticket(withheld):
    ticket(withheld)  # it blocks, as a careless one would


def broken(withheld):
    withheld.claims.clear()
    sys.exit("The help desk is down.")


async def async_broken(withheld):
    broken(withheld)


def route(function="ticket", **own):
    return ROUTE | {"on_abstain": f"{__name__}:{function}"} | own


@pytest.fixture(autouse=True)
def desk(server):
    server.says(WRONG)
    tickets.clear(), gate.set()
    yield
    gate.set()


def test_each_way_in_opens_one_ticket_for_a_withheld_answer(server, cli):
    Path("mstack.yaml").write_text(json.dumps({"routes": {"test": route(beliefs={"policy": POLICY})}}))
    Path("in.jsonl").write_text(json.dumps({"question": ASKED}))
    routes = mstack.Stack.from_config()
    served, talk = Served(routes), routes.conversation()
    chat = {"messages": [{"role": "user", "content": ASKED}], "user": "customer-7"}
    try:
        ids = [
            routes.answer(ASKED).id,
            routes.check(WRONG, query=ASKED).id,
            talk.answer(ASKED).id,
            result_of(routes.wrap(openai.OpenAI()).chat.completions.create(model="scripted", **chat))["id"],
            result_of(served.client().chat.completions.create(model="test", **chat))["id"],
            result_of([*served.client().chat.completions.create(model="test", stream=True, **chat)][-1])[
                "id"
            ],
            json.loads(cli("ask", ASKED, "--json").out)["id"],
        ]
    finally:
        served.close()
    assert cli("batch", "in.jsonl", "--out", "out.jsonl").status == 0
    assert routes.check(RIGHT, query=ASKED).action == "emit"
    routes.finish_audits()
    by_id = {one.id: one for one in tickets}
    assert len(tickets) == len(by_id) == 8
    for one in tickets:
        assert isinstance(one, mstack.Withheld) and one.messages[-1]["content"] == one.question == ASKED
        assert (one.route, one.draft, one.reason) == (
            "test",
            WRONG,
            routes.log.get(one.id)["result"]["reason"],
        )
        assert json.loads(json.dumps(one.to_dict()))["question"] == ASKED
    assert [by_id[id].user for id in ids] == [None] * 3 + ["customer-7"] * 3 + [None]
    assert [id for id in ids if by_id[id].conversation] == [ids[2]]


@pytest.mark.parametrize("release", ["checked", "sentences", "at_once"])
def test_each_api_opens_one_however_its_stream_is_released(release):
    routes = stack(**route(release=release, beliefs={"policy": POLICY}))
    asked = [{"role": "user", "content": ASKED}]
    with FakeOpenAI() as gpt, FakeAnthropic() as claude:
        gpt.says(f"{RIGHT} {WRONG}"), claude.says(f"{RIGHT} {WRONG}")
        client = routes.wrap(openai.OpenAI(base_url=gpt.url, api_key=KEY))
        list(client.chat.completions.create(model=gpt.model, messages=asked, stream=True, user="a"))
        list(client.responses.create(model=gpt.model, input=ASKED, stream=True, safety_identifier="b"))
        messages = routes.wrap(anthropic.Anthropic(base_url=claude.url, api_key=KEY)).messages
        own = {"max_tokens": 999, "metadata": {"user_id": "c"}}
        list(messages.create(model=claude.model, messages=asked, stream=True, **own))
    routes.finish_audits()
    assert sorted((one.user, one.question) for one in tickets) == [(user, ASKED) for user in "abc"]


@pytest.mark.parametrize("function", ["ticket", "async_ticket"])
def test_no_reply_waits_for_it_and_a_busy_engine_drops_none(function):
    routes = stack(**route(function))
    routes.engine.most_background = 0
    gate.clear()
    ids = [routes.check(WRONG, context=POLICY).id for _ in range(handoff.AT_ONCE + 4)]
    assert not tickets
    gate.set()
    routes.finish_audits()
    assert sorted(one.id for one in tickets) == sorted(ids)


@pytest.mark.parametrize("function", ["broken", "async_broken"])
def test_its_failure_is_logged_and_reaches_no_reply(function, caplog):
    routes = stack(**route(function))
    results = [routes.check(WRONG, context=POLICY) for _ in range(2)]
    routes.finish_audits()
    for result in results:
        assert result.claims and f"failed for request {result.id}" in caplog.text
    assert "The help desk is down." in caplog.text


def test_a_known_limitation_is_handed_over_too(monkeypatch):
    async def limitation(*_):
        return "This is a known limitation of the route."

    monkeypatch.setattr("mstack.loop.engine.limitation", limitation)
    routes = stack(**route())
    id = routes.answer("Can I sue you?").id
    routes.finish_audits()
    assert [(one.id, one.question, one.draft) for one in tickets] == [(id, "Can I sue you?", None)]


def test_shadow_mode_simulations_and_calibrations_open_none(server):
    assert stack(**route(mode="shadow")).answer(ASKED, context=POLICY).action == "abstain"
    routes = stack(**route())
    with mstack.Simulator(routes) as simulator:
        assert simulator.check(WRONG, context=POLICY).action == "abstain"
    world.World(server, judges=True)
    routes.calibrate(world.write(world.labelled(60)), alpha=0.5)
    routes.finish_audits()
    assert not tickets


def test_it_is_no_part_of_what_a_certificate_is_bound_to():
    plain, handing = stack(**ROUTE), stack(**route())
    assert manifest(plain.config.route()[1]) == manifest(handing.config.route()[1])


@pytest.mark.parametrize("name", ["arithmetic", "missing.py:ticket", f"{__name__}:ASKED"])
def test_a_wrong_name_fails_before_anything_is_spent(server, name):
    with pytest.raises(mstack.ConfigError, match=name.partition(":")[2] or name):
        stack(**ROUTE, on_abstain=name).answer(ASKED, context=POLICY)
    assert not server.requests


def test_a_script_that_ends_at_once_still_runs_it_and_a_hung_call_is_named():
    Path("site").mkdir()
    Path("site/desk.py").write_text(
        "import asyncio, pathlib, threading\n"
        "async def slow(withheld):\n"
        "    await asyncio.sleep(0.3)\n"
        "    await asyncio.to_thread(pathlib.Path('ticket').write_text, withheld.id)\n"
        "def hung(withheld):\n"
        "    threading.Event().wait()\n"
    )
    routes = {name: ROUTE | {"on_abstain": f"desk.py:{name}"} for name in ("slow", "hung")}
    Path("site/mstack.yaml").write_text(json.dumps({"routes": routes}))
    code = (
        "import mstack, mstack.loop.handoff\nmstack.loop.handoff.AT_EXIT_S = 2\n"
        "stack = mstack.Stack.from_config('site/mstack.yaml')\n"
        f"for route in ('hung', 'slow'): print(stack.check({WRONG!r}, context={POLICY!r}, route=route).id)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, timeout=100
    )
    hung, slow = done.stdout.split()
    assert Path("ticket").read_text() == slow and f"has not ended for these requests: {hung}." in done.stderr
