"""The LiteLLM guardrail, in a real LiteLLM proxy, called with the OpenAI SDK."""

import json
import time
from contextlib import closing
from types import SimpleNamespace

import anthropic
import openai
import pytest
import yaml
from websockets.sync.client import connect

import mstack
from mstack.integrations import journal
from mstack.store.tables import requests
from tests import fakes
from tests.doors import eventually
from tests.proxy import KEY, OFFLINE, proxy_at
from tests.server import Raw, Server, choice

FACT, RIGHT, WRONG = "The shop is in Leeds.", "The shop is in Leeds.", "The shop is in York."
SORRY = "I can't give a reliable answer to that."
ASKED = [{"role": "user", "content": "Where is the shop?"}]
CALL = {"id": "call_1", "type": "function", "function": {"name": "find", "arguments": '{"what": "shop"}'}}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("proxy"), Server()
    gpt, claude, judge = fakes.FakeOpenAI(), fakes.FakeAnthropic(), fakes.FakeOpenAI()
    judged = {"local_checks": False, "judge": {"model": f"openai/{judge.model}", "base_url": judge.url}}
    (folder / "shop.txt").write_text(FACT)
    routes = {
        "plain": {},
        "docs": {"docs": "shop.txt"},
        "shadow": {"mode": "shadow"},
        "lost": {"docs": "gone.txt"},
        "judged": judged | {"on_abstain": "desk.py:ticket"},
        "watched": judged | {"mode": "shadow"},
    }
    (folder / "desk.py").write_text("def ticket(withheld): open(withheld.id, 'w').write(str(withheld.user))")
    (folder / "routes.yaml").write_text(yaml.safe_dump({"routes": routes}))
    reached = {"model": "openai/scripted", "api_base": model.url, "api_key": "none", "num_retries": 0}
    ours = {"guardrail": "mstack.guardrail.Guardrail", "mode": "post_call", "mstack_config": "routes.yaml"}
    hosted = {
        "gpt": {"model": f"openai/{gpt.model}", "api_base": gpt.url, "api_key": fakes.KEY},
        "claude": {"model": f"anthropic/{claude.model}", "api_base": claude.url, "api_key": fakes.KEY},
    }
    hosted |= {f"guarded-{name}": own | {"guardrails": ["judged"]} for name, own in hosted.items()}
    config = {
        "model_list": [
            {"model_name": "chat", "litellm_params": reached},
            {"model_name": "guarded", "litellm_params": reached | {"guardrails": ["docs"]}},
            *({"model_name": name, "litellm_params": own} for name, own in hosted.items()),
        ],
        "guardrails": [{"guardrail_name": n, "litellm_params": ours | {"mstack_route": n}} for n in routes],
    }
    with closing(model), gpt, claude, judge, proxy_at(folder, config, OPENAI_API_KEY=fakes.KEY) as url:
        yield SimpleNamespace(
            client=openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0),
            anthropic=anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0),
            model=model,
            hosted={"gpt": gpt, "claude": claude},
            judge=judge,
            log=mstack.Stack(home=folder / "home").log,
            folder=folder,
        )


@pytest.fixture
def proxy(running):
    running.model.requests.clear()
    running.model.fails()
    running.model.says(RIGHT)
    for fake in (*running.hosted.values(), running.judge):
        fake.seen.clear()
    return running


def ask(proxy, guard="plain", stream=False, messages=ASKED, model="chat", extra=None, **options):
    """The reply as the caller has it in the end, streamed or not, with all its JSON as `raw`."""
    extra = ({"mstack": {"context": FACT}} if extra is None else extra) | (
        {"guardrails": [guard]} if guard else {}
    )
    reply = proxy.client.chat.completions.create(
        model=model, messages=messages, stream=stream, extra_body=extra, **options
    )
    if not stream:
        whole = reply.to_dict()
        choices = [
            one["message"] | {k: one.get(k) for k in ("finish_reason", "mstack")} for one in whole["choices"]
        ]
        return SimpleNamespace(choices=choices, mstack=whole.get("mstack"), usage=whole["usage"], raw=[whole])
    parts, choices = [chunk.to_dict() for chunk in reply], {}
    for one in (one for part in parts for one in part["choices"]):
        made = choices.setdefault(one["index"], {})
        for name, value in one["delta"].items():
            if value and name != "role":
                made[name] = made[name] + value if name in made else value
        made |= {name: one[name] for name in ("finish_reason", "mstack") if one.get(name)}
    result = next((part["mstack"] for part in reversed(parts) if part.get("mstack")), None)
    return SimpleNamespace(
        choices=[choices[i] for i in sorted(choices)], mstack=result, usage=parts[-1].get("usage"), raw=parts
    )


def outside_the_result(reply):
    return json.dumps(json.loads(json.dumps(reply.raw), object_hook=lambda one: one | {"mstack": None}))


both = pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])


@both
def test_a_supported_reply_passes_with_its_result_after_one_call(proxy, stream):
    reply = ask(proxy, stream=stream)
    assert (reply.choices[0]["content"], reply.choices[0]["finish_reason"]) == (RIGHT, "stop")
    assert reply.mstack["claims"][0]["citations"][0]["text"] == FACT
    assert proxy.log.get(reply.mstack["id"])["action"] == "emit"
    (sent,) = proxy.model.requests
    assert (sent["messages"], "mstack" in json.dumps(sent)) == (ASKED, False)


@both
def test_a_withheld_reply_leaves_no_trace_but_its_bill(proxy, stream):
    proxy.model.says(choice(WRONG, logprob=-0.1, reasoning_content="York, I think."))
    options = {"stream_options": {"include_usage": True}} if stream else {}
    reply = ask(proxy, stream=stream, logprobs=True, **options)
    assert (reply.choices[0]["content"], reply.mstack["action"], reply.mstack["draft"]) == (
        SORRY,
        "abstain",
        WRONG,
    )
    assert "York" not in outside_the_result(reply)
    assert reply.usage["completion_tokens"] == 5


def test_each_choice_is_decided_on_its_own_and_a_stream_has_one(proxy):
    with pytest.raises(openai.BadRequestError, match="Use n=1"):
        ask(proxy, stream=True, n=2)
    assert proxy.model.requests == []
    proxy.model.says(RIGHT, WRONG)
    reply = ask(proxy, n=2)
    assert [(one["content"], one["mstack"]["action"]) for one in reply.choices] == [
        (RIGHT, "emit"),
        (SORRY, "abstain"),
    ]
    assert reply.mstack == reply.choices[0]["mstack"]


@both
def test_an_abstention_in_a_json_format_is_a_refusal(proxy, stream):
    proxy.model.says('{"city of the shop": "York"}')
    (one,) = ask(proxy, stream=stream, response_format={"type": "json_object"}).choices
    assert (one.get("content"), one["refusal"]) == (None, SORRY)


@both
def test_tool_calls_pass_whole_and_unchecked(proxy, stream):
    proxy.model.says(choice(None, "tool_calls", tool_calls=[CALL]))
    reply = ask(proxy, stream=stream, tools=[{"type": "function", "function": {"name": "find"}}])
    arguments = "".join(call["function"].get("arguments") or "" for call in reply.choices[0]["tool_calls"])
    assert (arguments, reply.choices[0]["finish_reason"]) == (CALL["function"]["arguments"], "tool_calls")
    assert (reply.mstack["action"], reply.mstack["checked"]) == ("emit", False)


@both
def test_a_cut_reply_is_withheld_and_leaked_reasoning_is_removed(proxy, stream):
    proxy.model.says(choice(RIGHT, "length"), f"Or York?</think>{RIGHT}")
    (cut,), clean = ask(proxy, stream=stream).choices, ask(proxy, stream=stream)
    assert (cut["content"], cut["finish_reason"]) == (SORRY, "length")
    assert (clean.choices[0]["content"], "York" in outside_the_result(clean)) == (RIGHT, False)


def test_a_stream_that_fails_gives_none_of_its_text(proxy):
    chunk = {"id": "1", "created": 1, "model": "m", "object": "chat.completion.chunk"}
    events = [
        chunk | {"choices": [{"index": 0, "delta": {"content": WRONG}}]},
        {"error": {"message": "down"}},
    ]
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    proxy.model.fault = lambda _: Raw(200, body, {"Content-Type": "text/event-stream"})
    seen = []
    with pytest.raises(openai.APIError) as raised:
        seen.extend(
            proxy.client.chat.completions.create(
                model="chat", messages=ASKED, stream=True, extra_body={"guardrails": ["docs"]}
            )
        )
    assert "York" not in f"{seen}{raised.value}"


@pytest.mark.parametrize(
    ("guard", "messages", "cited"),
    [
        ("docs", ASKED, "shop.txt"),
        ("plain", [{"role": "system", "content": FACT}, *ASKED], "system:0"),
        (
            "plain",
            [
                *ASKED,
                {"role": "assistant", "tool_calls": [CALL]},
                {"role": "tool", "tool_call_id": "call_1", "content": FACT},
            ],
            "tool:2",
        ),
    ],
)
def test_other_sources(proxy, guard, messages, cited):
    reply = ask(proxy, guard, messages=messages, extra={})
    assert reply.mstack["claims"][0]["citations"][0]["doc_id"] == cited


@both
def test_a_models_own_guardrail_decides_once(proxy, stream):
    proxy.model.says(WRONG)
    before = len(proxy.log.served("docs", [ask(proxy, "docs").mstack["policy"]], 1000))
    reply = ask(proxy, None, stream, model="guarded")
    assert (reply.choices[0]["content"], reply.mstack["draft"]) == (SORRY, WRONG)
    assert len(proxy.log.served("docs", [reply.mstack["policy"]], 1000)) == before + 1
    assert "mstack" not in json.dumps(proxy.model.requests)


@both
def test_shadow_mode_changes_nothing_and_logs_the_decision(proxy, stream):
    proxy.model.says(WRONG)
    reply = ask(proxy, "shadow", stream)
    assert (reply.choices[0]["content"], reply.mstack["action"]) == (WRONG, "pending")
    assert ask(proxy, "shadow", stream, extra={"mstack": {"model": "x"}}).choices[0]["content"] == WRONG
    for _ in range(1200):
        try:
            row = proxy.log.get(reply.mstack["id"])
            break
        except mstack.MStackError:
            time.sleep(0.05)
    assert (row["action"], row["kind"], row["request"]["whole"]) == ("abstain", "check", True)


@pytest.mark.parametrize(
    "options",
    [
        {"route": "docs"},
        {"model": "openai/other"},
        {"config": "routes.yaml"},
        {"context": {"path": "shop.txt"}},
        "text",
    ],
)
def test_a_request_chooses_no_route_model_or_file(proxy, options):
    with pytest.raises(openai.BadRequestError):
        ask(proxy, extra={"mstack": options})
    assert proxy.model.requests == []


def test_context_is_text_even_if_it_names_a_file(proxy):
    assert (
        ask(proxy, extra={"mstack": {"context": str(proxy.folder / "shop.txt")}}).mstack["action"]
        == "abstain"
    )


def respond(proxy, model, stream, guard="judged", **options):
    """Ask /responses. Return the reply's text, its result, and all the JSON that came."""
    extra = {"mstack": {"context": FACT}} | ({"guardrails": [guard]} if guard else {})
    asked = {"model": model, "input": ASKED[0]["content"], "extra_body": extra} | options
    if not stream:
        reply = proxy.client.responses.create(**asked)
        return reply.output_text, reply.mstack, [reply.to_dict(warnings=False)]
    events = [event.to_dict(warnings=False) for event in proxy.client.responses.create(**asked, stream=True)]
    text = "".join(one["delta"] for one in events if one["type"] == "response.output_text.delta")
    return text, events[-1]["response"]["mstack"], events


def message(proxy, model, stream, guard="judged", **options):
    """The same for /v1/messages."""
    extra = {"mstack": {"context": FACT}} | ({"guardrails": [guard]} if guard else {})
    asked = {"model": model, "messages": ASKED, "max_tokens": 2000, "extra_body": extra} | options
    if not stream:
        reply = proxy.anthropic.messages.create(**asked)
        return "".join(b.text for b in reply.content if b.type == "text"), reply.mstack, [reply.to_dict()]
    events = [event.to_dict() for event in proxy.anthropic.messages.create(**asked, stream=True)]
    text = "".join(one["delta"].get("text", "") for one in events if one["type"] == "content_block_delta")
    return text, next(one["mstack"] for one in events if one["type"] == "message_delta"), events


other_apis = pytest.mark.parametrize("api", [respond, message])
# LiteLLM translates when the model's own API is not the one that was called.
either_model = pytest.mark.parametrize("model", ["gpt", "claude"])


@both
@other_apis
@either_model
def test_responses_and_messages_are_checked(proxy, api, model, stream):
    fake = proxy.hosted[model]
    fake.says(RIGHT, fakes.Reply(WRONG, thinking="York, I think."))
    text, result, _ = api(proxy, model, stream)
    assert (text, result["action"], result["claims"][0]["citations"][0]["text"]) == (RIGHT, "emit", FACT)
    text, result, raw = api(proxy, model, stream)
    assert (text, result["draft"], proxy.log.get(result["id"])["action"]) == (SORRY, WRONG, "abstain")
    assert "York" not in outside_the_result(SimpleNamespace(raw=raw))
    assert len(fake.requests) == len(proxy.judge.accepted) == 2 and "mstack" not in json.dumps(fake.requests)


@both
@other_apis
@either_model
def test_a_models_own_guardrail_decides_once_in_these_too(proxy, api, model, stream):
    proxy.hosted[model].says(WRONG)
    text, result, _ = api(proxy, f"guarded-{model}", stream, None)
    assert (text, result["draft"], len(proxy.judge.accepted)) == (SORRY, WRONG, 1)


@both
@pytest.mark.parametrize(("api", "model"), [(respond, "gpt"), (message, "claude")])
def test_shadow_mode_changes_none_of_these(proxy, api, model, stream):
    proxy.hosted[model].says(WRONG)
    proxy.judge.delay = 0.3
    text, pending, _ = api(proxy, model, stream, "watched")
    assert (text, pending["action"]) == (WRONG, "pending")
    kept = journal.read(proxy.log, pending["id"]) or proxy.log.get(pending["id"])  # should the proxy die now
    assert kept["request"]["samples"] == [WRONG]
    proxy.judge.delay = 0
    logged = requests.select().filter_by(id=pending["id"])
    assert eventually(lambda: proxy.log.select(logged))[0].action == "abstain"


@both
def test_their_tool_calls_pass_whole(proxy, stream):
    for fake in proxy.hosted.values():
        fake.says(fakes.Reply(calls=[("find", {"what": "shop"})]))
    schema = {"type": "object", "properties": {"what": {"type": "string"}}}
    for _, result, raw in (
        respond(proxy, "gpt", stream, tools=[{"type": "function", "name": "find", "parameters": schema}]),
        message(proxy, "claude", stream, tools=[{"name": "find", "input_schema": schema}]),
    ):
        assert result["action"] == "emit" and '"name": "find"' in outside_the_result(SimpleNamespace(raw=raw))
        assert json.loads(result["tool_calls"][0]["function"]["arguments"]) == {"what": "shop"}


@both
def test_file_search_results_and_document_blocks_are_sources(proxy, stream):
    for fake in proxy.hosted.values():
        fake.says(RIGHT)
    proxy.hosted["gpt"].files = {"shop.txt": FACT}
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": FACT}}
    asked = [{"role": "user", "content": [document, {"type": "text", "text": ASKED[0]["content"]}]}]
    bare, search = {"guardrails": ["judged"]}, [{"type": "file_search", "vector_store_ids": ["vs_1"]}]
    for text, result, _ in (
        respond(proxy, "gpt", stream, extra_body=bare, tools=search),
        message(proxy, "claude", stream, extra_body=bare, messages=asked),
    ):
        assert (text, result["claims"][0]["citations"][0]["text"]) == (RIGHT, FACT)


def test_the_judge_keeps_a_privacy_setting_and_a_ticket_names_the_user(proxy):
    proxy.hosted["gpt"].says(WRONG)
    _, result, _ = respond(proxy, "gpt", False, store=False, safety_identifier="customer-7")
    assert proxy.judge.accepted[0]["store"] is False
    ticket = proxy.folder / result["id"]
    assert eventually(lambda: ticket.exists() and ticket.read_text()) == "customer-7"


@both
def test_cursors_endpoint_asks_in_one_api_and_answers_in_another(proxy, stream):
    proxy.hosted["gpt"].says(WRONG)
    body = {
        "model": "gpt",
        "input": ASKED,
        "stream": stream,
        "guardrails": ["judged"],
        "mstack": {"context": FACT},
    }
    raw = proxy.client.post(
        f"{str(proxy.client.base_url)[:-3]}cursor/chat/completions", body=body, cast_to=str
    )
    assert f'"content":"{SORRY}"' in raw and f'"content":"{WRONG}"' not in raw


@pytest.mark.parametrize(
    "field", [{"previous_response_id": "resp_1"}, {"background": True}, {"conversation": "c"}]
)
def test_a_response_that_could_not_be_checked_is_not_asked_for(proxy, field):
    with pytest.raises(openai.BadRequestError, match=f"cannot check a request with {next(iter(field))}"):
        respond(proxy, "gpt", False, **field)
    assert proxy.hosted["gpt"].requests == []


def test_nor_is_one_over_a_websocket(proxy):
    url = f"{str(proxy.client.base_url).replace('http', 'ws')}responses?model=claude"
    with connect(url, additional_headers={"Authorization": f"Bearer {KEY}"}) as socket:
        socket.send(json.dumps({"type": "response.create", "input": "Where?", "guardrails": ["judged"]}))
        assert "cannot check what this endpoint" in socket.recv(30)
    assert proxy.hosted["claude"].requests == []


def test_a_stream_of_messages_that_is_cut_gives_none_of_its_text(proxy):
    begun = {"id": "m", "type": "message", "role": "assistant", "content": [], "usage": {"input_tokens": 1}}
    events = [
        {"type": "message_start", "message": begun},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": WRONG}},
    ]
    body = "".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in events)
    proxy.hosted["claude"].fault = lambda _: Raw(200, body, {"Content-Type": "text/event-stream"})
    seen, asked = [], {"model": "claude", "messages": ASKED, "max_tokens": 99, "stream": True}
    try:
        with pytest.raises(anthropic.APIError) as raised:
            seen.extend(proxy.anthropic.messages.create(**asked, extra_body={"guardrails": ["judged"]}))
    finally:
        proxy.hosted["claude"].fails()
    assert "York" not in f"{seen}{raised.value}"


@both
def test_a_check_that_fails_gives_neither_the_reply_nor_the_cause(proxy, stream):
    with pytest.raises(openai.APIError, match="could not be checked") as raised:
        ask(proxy, "lost", stream, extra={})
    assert not any(word in str(raised.value) for word in ("Leeds", "gone.txt"))
    assert "gone.txt" in (proxy.folder / "proxy.log").read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mstack_route": "nowhere"}, "Unknown route"),
        ({"event_hook": "pre_call"}, "post_call"),
        ({"run_in_parallel": True}, "run_in_parallel"),
        ({"mstack_unchecked": "/batches"}, "a list of paths"),
    ],
)
def test_a_wrong_setting_is_not_an_error_that_the_proxy_would_skip(monkeypatch, settings, message):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    from mstack.guardrail import Guardrail

    with pytest.raises(mstack.MStackError, match=message) as raised:
        Guardrail(guardrail_name="mstack", **settings)
    assert not isinstance(raised.value, ValueError | TypeError)
