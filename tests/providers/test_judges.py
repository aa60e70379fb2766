"""A list of judges, and the privacy settings that every call for a request keeps."""

import re

import openai
import pytest

import mstack
from mstack.config import Endpoint
from mstack.learn.identity import manifest
from mstack.learn.recorder import Recorder
from mstack.loop.settings import TrafficStats
from mstack.request import from_log
from mstack.runtime.threads import wait
from tests import judges
from tests.conftest import POLICY, moves, notes, stack
from tests.fakes import KEY
from tests.providers.hosted import ANSWER, QUESTION
from tests.server import error, prompt_of
from tests.world import code, labelled, question, write

SETTINGS = {"store": False, "safety_identifier": "u7", "reasoning_effort": "low"}
ZDR = {"provider": {"zdr": True}}


def is_down(body):
    return error(503, "overloaded")


@pytest.mark.parametrize(
    "failure", [error(503, "overloaded"), error(401, "revoked"), error(429, "insufficient_quota")]
)
def test_the_next_judge_stands_in_and_the_trace_names_it(hosted, failure):
    own, first, second = hosted(), hosted("gemini"), hosted("deepseek")
    same = stack(**own.route, judge=[first.endpoint, second.endpoint])
    result = same.answer(QUESTION, context=POLICY)
    assert f"Judged by openai/{first.model}" in notes(result) and not (second.requests or result.warnings)
    first.fault = lambda _: failure
    result = same.answer(QUESTION, context=POLICY)
    assert result.action == "emit" and f"Judged by openai/{second.model}" in notes(result)
    assert result.warnings == [f"The model openai/{second.model} stood in for the route's judge."]
    logged = same.log.get(result.id)["request"]  # nothing may learn from it as from the first judge
    assert "state" not in logged and logged["measures"]["outcome"]["score"] is None


def test_a_judge_that_hangs_leaves_time_for_the_next_and_is_not_asked_again(hosted):
    own, first, second = hosted(), hosted(), hosted()
    first.delay = 60
    own.says(f"{ANSWER} The shop is in York.", judges.edits(C2="The shop is in Leeds."))
    same = stack(**own.route, judge=[first.endpoint, second.endpoint], budget={"timeout_s": 8})
    result = same.answer(QUESTION, context=POLICY)
    assert result.action == "emit" and "revise" in moves(result)
    assert (len(first.requests), len(second.accepted)) == (1, 2)


def test_the_next_judge_stands_in_for_one_whose_line_is_too_long(hosted, monkeypatch):
    own, first, second = hosted(), hosted("gemini"), hosted("deepseek")
    same = stack(**own.route, judge=[first.endpoint, second.endpoint])
    gate = same.engine.provider(same.config.route()[1].judge)._gate
    gate.hold(60)
    monkeypatch.setattr(gate, "_time_for", lambda requests: 500)
    result = same.answer(QUESTION, context=POLICY)
    assert result.action == "emit" and "500.0 s behind" in notes(result)
    assert (len(first.requests), len(second.accepted)) == (0, 1)


def test_with_every_judge_down_nothing_is_emitted(hosted):
    own, first, second = hosted(), hosted(), hosted()
    first.fault = second.fault = is_down
    with pytest.raises(mstack.ProviderError, match="overloaded"):
        stack(**own.route, judge=[first.endpoint, second.endpoint]).answer(QUESTION, context=POLICY)
    assert first.requests and second.requests and len(own.accepted) == 1


def test_a_judge_that_fails_the_reply_is_not_overruled_by_the_next(hosted):
    own, first, second = hosted(), hosted(), hosted()
    first.claims = lambda _: judges.verdict("unsupported")
    result = stack(**own.route, judge=[first.endpoint, second.endpoint]).check(ANSWER, context=POLICY)
    assert result.action == "abstain" and not second.requests


def test_a_list_leaves_the_judge_an_endpoint_and_the_manifest_as_it_was():
    def route(judge):
        return stack(model="openai/a", local_checks=False, judge=judge).config.routes["test"]

    listed = route(["openai/b", {"model": "openai/c", "retries": 1}])
    assert listed.judge == Endpoint(model="openai/b") and listed.fallback_judges[0].retries == 1
    assert manifest(listed) == manifest(route("openai/b")) == manifest(route(["openai/b"]))
    for judge, cause in [
        ([], "at least one"),
        (["openai/b", "local/x"], "local model"),
        (["openai/b", 3], "judge.1"),
    ]:
        with pytest.raises(mstack.ConfigError, match=cause):
            route(judge)
    config = {
        "defaults": {"judge": ["openai/b", "openai/c"]},
        "routes": {"own": {"judge": "openai/d"}, "heir": {}},
    }
    routes = mstack.Stack(config).config.routes
    assert [len(routes[name].judges) for name in ("own", "heir")] == [1, 2]


def test_every_call_for_a_request_keeps_its_settings(server):
    server.says(f"{ANSWER} The shop is in York.", judges.edits(C2="The shop is in Leeds."))
    server.judge = lambda _: "No"
    client = stack(local_checks=False).wrap(openai.OpenAI(base_url=server.url, api_key=KEY))
    reply = client.chat.completions.create(
        model="scripted",
        messages=[{"role": "user", "content": QUESTION}],
        extra_body=ZDR | {"mstack": {"context": POLICY}},
        top_p=0.5,
        **SETTINGS,
    )
    assert moves(reply.mstack)[:3] == ["sample", "verify", "revise"] and len(server.requests) == 4
    assert all(request.items() >= (SETTINGS | ZDR).items() for request in server.requests)
    assert ["top_p" in request for request in server.requests] == [True, False, False, False]


@pytest.mark.parametrize("way", ["openai", "litellm-openai"])
def test_a_background_recording_keeps_them_too(hosted, way):
    fake = hosted(way)
    same = stack(**fake.route, params=SETTINGS, audit_rate=1)
    same.answer(QUESTION, context=POLICY)
    wait(same.engine.finish_background())
    assert len(fake.accepted) == 4 and all(body.items() >= SETTINGS.items() for body in fake.requests)


def test_a_logged_request_keeps_its_settings_when_it_is_run_again(hosted):
    fake = hosted()
    same = stack(**fake.route, risk={"alpha": 0.3})
    reply = same.wrap(openai.OpenAI(base_url=fake.url, api_key=KEY)).chat.completions.create(
        model=fake.model,
        messages=[{"role": "system", "content": POLICY}, {"role": "user", "content": QUESTION}],
        store=False,
    )
    route, served = same.config.routes["test"], len(fake.accepted)
    recorder, request = Recorder(route, same.engine.provider), from_log(same.log, reply.mstack.id)
    wait(recorder.record(*wait(same.engine.begin(request, route, TrafficStats(), recorder.meter)), 0))
    assert len(fake.accepted) == served + 2 and all(body["store"] is False for body in fake.requests)


def test_a_judges_model_may_go_without_the_effort_but_the_answer_may_not(hosted):
    fake = hosted()
    result = stack(**fake.route, params=SETTINGS, judge=f"openai/{fake.plain_model}").answer(
        QUESTION, context=POLICY
    )
    assert "refuses 'reasoning_effort'" in notes(result) and fake.accepted[-1]["store"] is False
    with pytest.raises(mstack.ProviderError, match="reasoning_effort"):
        stack(**fake.route | {"model": f"openai/{fake.plain_model}"}, params=SETTINGS).answer(QUESTION)


def test_another_server_is_told_not_to_store(hosted):
    own, judge = hosted(), hosted("azure")
    result = stack(**own.route, params=SETTINGS, judge=judge.endpoint).answer(QUESTION, context=POLICY)
    assert result.action == "emit" and not result.warnings
    assert judge.accepted and all(body["store"] is False for body in judge.requests)


@pytest.mark.parametrize("way", ["gemini", "litellm-anthropic", "litellm-gemini"])
def test_a_judge_that_refuses_store_is_never_asked_without_it(hosted, way):
    own, judge = hosted(), hosted(way)
    result = stack(**own.route, params=SETTINGS, judge=judge.endpoint).answer(QUESTION, context=POLICY)
    assert result.action == "emit" and f"Judged by openai/{own.model}" in notes(result)
    assert not judge.accepted and all(body["store"] is False for body in judge.requests + own.requests)


def test_zero_retention_keeps_the_text_from_another_server_unless_the_route_vouches_for_it(server, hosted):
    judge = hosted("gemini")
    server.says(ANSWER)
    route = {"local_checks": False, "params": ZDR | SETTINGS, "judge": judge.endpoint}
    result = stack(**route).answer(QUESTION, context=POLICY)
    assert result.action == "emit" and "was sent nothing" in notes(result) and result.warnings
    assert not judge.requests and [request["provider"] for request in server.requests] == [{"zdr": True}] * 2
    result = stack(**route, judge_is_private=True).answer(QUESTION, context=POLICY)
    assert result.action == "emit" and judge.accepted and not result.warnings


def test_a_stand_ins_verdict_is_never_recorded_and_carries_no_guarantee(server):
    def number(request):
        return int(re.search(r"locker (\d+)", prompt_of(request))[1])

    def source(i):
        return f"The code of locker {i} is {code(i)}."

    server.reply = lambda request: f"The code is {code(number(request) + (number(request) % 4 == 0))}."
    same = stack(risk={"alpha": 0.3}, local_checks=False, judge=["openai/first", "openai/second"])
    rows = write([row | {"context": source(i)} for i, row in enumerate(labelled(50))])

    def first_is_down(request):
        return request["model"] == "first" and error(401, "revoked")

    server.fault = first_is_down
    with pytest.raises(mstack.ProviderError, match="revoked"):
        same.calibrate(rows)
    assert "second" not in {request["model"] for request in server.requests}
    server.fault = lambda _: None
    assert same.calibrate(rows).outcome == "certified"
    assert same.answer(question(1001), context=source(1001)).guarantee
    server.fault = first_is_down
    result = same.answer(question(1001), context=source(1001))
    assert (result.action, result.guarantee) == ("emit", None)
    assert "openai/second stood in for the route's judge, so there is no guarantee" in result.reason
