"""What is particular to `mstack serve`: access, limits, load and its life."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import openai
import pytest

import mstack
from mstack.serve import flow, guards
from mstack.store.tables import requests
from tests.conftest import POLICY, stack
from tests.doors import Served, eventually
from tests.serve.test_compatible import ASK, ask
from tests.server import Raw, error, prompt_of

KEYS = ("first-key-0123456789", "second-key-0123456789")
BODY = {"model": "test", "messages": ASK}


@pytest.fixture
def serve(server):
    running = []
    server.says("1007")

    def start(keys=(), most=256, **route):
        running.append(Served(stack(**route), keys, most))
        return running[-1], httpx2.Client(base_url=running[-1].url, timeout=30)

    yield start
    server.closing.set()
    for one in running:
        one.close()


def message(reply, status):
    assert reply.status_code == status and reply.json()["error"].keys() == {
        "message",
        "type",
        "param",
        "code",
    }
    return reply.json()["error"]["message"]


def test_models_check_feedback_health_metrics_and_the_openapi_page(serve):
    served, web = serve()
    client = served.client()
    assert [model.id for model in client.models.list()] == [client.models.retrieve("test").id] == ["test"]
    checked = web.post("/v1/check", json={"response": "The shop is in Leeds.", "context": POLICY}).json()
    assert (checked["action"], checked["claims"][0]["verdict"]) == ("emit", "supported")
    id = ask(client).id
    assert web.post("/v1/feedback", json={"id": id, "correct": False}).json()["recorded"]
    assert [entry["correct"] for entry in web.get(f"/v1/requests/{id}").json()["feedback"]] == [False]
    assert [web.get(path).status_code for path in ("/health", "/ready", "/docs")] == [200] * 3
    assert 'mstack_decisions_total{action="emit",route="test"} 2.0' in web.get("/metrics").text
    described = web.get("/openapi.json")
    assert "$ref" not in json.dumps(described.json()["paths"]["/v1/chat/completions"]["post"]["requestBody"])
    assert "stakes" in described.text and "reference" in described.text
    served.stack.log.path.write_bytes(b"not a database" * 99)
    assert message(web.get("/ready"), 503) and web.get("/health").status_code == 200


def test_one_key_cannot_read_or_label_anothers_requests(serve):
    served, web = serve(KEYS)
    for path in ("/v1/models", "/metrics", "/v1/requests/x"):
        assert message(web.get(path), 401) == message(
            web.get(path, headers={"authorization": f"Bearer {KEYS[0][:-1]}"}), 401
        )
    with pytest.raises(openai.AuthenticationError):
        ask(served.client("wrong"))
    id, own, other = (
        ask(served.client(KEYS[0])).mstack["id"],
        *({"authorization": f"Bearer {key}"} for key in KEYS),
    )
    for unknown in (id, "0" * 32, served.stack.answer(ASK).id):
        assert (
            message(web.get(f"/v1/requests/{unknown}", headers=other), 404)
            == f"No request of yours has the id '{unknown}'."
        )
        message(web.post("/v1/feedback", json={"id": unknown, "correct": True}, headers=other), 404)
    assert web.get(f"/v1/requests/{id}", headers=own).json()["feedback"] == []
    assert KEYS[0] not in json.dumps(served.stack.log.get(id)) and web.get("/health").status_code == 200


def part(**one):
    return {"messages": [{"role": "user", "content": [{"type": "text", "text": "What is it?"}, one]}]}


@pytest.mark.parametrize(
    ("change", "status", "says"),
    [
        ({"model": "openai/gpt-4"}, 404, "no route"),
        ({"model": "default"}, 404, "no route"),
        ({"messages": []}, 400, "messages"),
        ({"messages": "Hi"}, 400, "messages"),
        ({"n": 17}, 400, "n: "),
        ({"temperature": "hot"}, 400, "temperature"),
        ({"api_base": "http://127.0.0.1:1"}, 400, "'api_base' is not supported"),
        ({"mstack": {"docs": "."}}, 400, "mstack.docs"),
        ({"mstack": {"context": [{"path": "faq.md"}]}}, 400, "context takes"),
        (part(type="image_url", image_url={"url": "file:///faq.md"}), 400, "URL must start"),
        (part(type="file", file={"file_id": "file-1"}), 400, "must come in the request"),
        (part(type="video_url", video_url={"url": "file:///faq.md"}), 400, "must be of type"),
        ({"messages": [{"role": "user", "content": "x" * 8_000_001}]}, 400, "over the limit"),
        ({"tools": [{"a": json.loads("[" * 70 + "]" * 70)}]}, 400, "nested"),
    ],
)
def test_bad_requests_are_refused_in_openais_shape_and_cost_nothing(serve, server, change, status, says):
    _, web = serve()
    assert (
        says in message(web.post("/v1/chat/completions", json=BODY | change), status) and not server.requests
    )


def test_bad_bodies_paths_and_hosts_are_refused(serve, server):
    served, web = serve()

    def post(content, **headers):
        return web.post(
            "/v1/chat/completions", content=content, headers={"content-type": "application/json"} | headers
        )

    for content in (b"{", b"", b"[1]", b"\xff", b'{"a": NaN}', b'{"a": "\\ud800"}', b"[" * 200_000):
        message(post(content), 400)
    message(post(json.dumps(BODY), **{"content-type": "text/plain"}), 415)
    message(post(json.dumps(BODY), host="elsewhere.example"), 403)
    message(post(iter([b" " * guards.BODY_LIMIT, b"{}"])), 413)
    message(web.get("/v1/nothing"), 404)
    message(web.get("/v1/check"), 405)
    early = http.client.HTTPConnection(served.url.removeprefix("http://"))
    early.request(
        "POST", "/v1/check", headers={"content-type": "application/json", "content-length": str(2**40)}
    )
    assert early.getresponse().status == 413 and not server.requests  # with none of the body sent


def test_context_is_text_even_when_it_names_a_file(serve, server):
    Path("secret.txt").write_text("The code is 4711.")
    server.says("I don't know.")
    ask(serve()[0].client(), extra_body={"mstack": {"context": str(Path("secret.txt").absolute())}})
    assert "secret.txt" in prompt_of(server.requests[0]) and "4711" not in prompt_of(server.requests[0])


def test_a_providers_own_words_on_a_failure_stay_in_the_servers_log(serve, server, caplog):
    server.fails(error(401, "Account acme-internal is suspended"))
    served, web = serve()
    assert "acme" not in message(web.post("/v1/chat/completions", json=BODY), 502) and "acme" in caplog.text
    (row,) = served.stack.log.select(requests.select())
    assert "acme" not in web.get(f"/v1/requests/{row.id}").text
    server.fails(error(429, "Account acme-internal is busy"))
    reply = web.post("/v1/chat/completions", json=BODY)
    assert "acme" not in reply.text + web.get(f"/v1/requests/{reply.json()['id']}").text
    assert "gone" not in message(serve(docs="gone.md")[1].post("/v1/chat/completions", json=BODY), 500)


def test_overload_gets_429_and_the_others_their_replies(serve, server):
    released = threading.Event()
    server.fault = lambda request: released.wait(30) and None
    served, web = serve(most=2)
    with ThreadPoolExecutor() as threads:
        admitted = [threads.submit(ask, served.client()) for _ in range(2)]
        eventually(lambda: len(server.requests) == 2)
        refused = web.post("/v1/chat/completions", json=BODY)
        assert (
            message(refused, 429)
            and refused.headers["retry-after"] == "1"
            and message(web.get("/ready"), 503)
        )
        released.set()
        assert [one.result().choices[0].message.content for one in admitted] == ["1007"] * 2
    assert ask(served.client()).choices[0].message.content == "1007"


@pytest.mark.parametrize("stream", [False, True])
def test_a_caller_that_leaves_stops_its_spending(serve, server, stream, monkeypatch):
    monkeypatch.setattr(flow, "KEEP_ALIVE_S", 0.02)
    released = threading.Event()
    server.fault = lambda request: released.wait(30) and None
    served, web = serve()
    caller = http.client.HTTPConnection(served.url.removeprefix("http://"))
    caller.request(
        "POST",
        "/v1/chat/completions",
        json.dumps(BODY | {"stream": stream}),
        {"content-type": "application/json"},
    )
    eventually(lambda: server.requests)
    if stream:
        with caller.getresponse() as held:
            assert [held.readline() for _ in range(4)] == [b": checking\n", b"\n"] * 2
    caller.close()
    (row,) = eventually(lambda: served.stack.log.select(requests.select()))
    released.set()
    eventually(lambda: "mstack_in_progress 0.0" in web.get("/metrics").text)
    assert (row.action, len(server.requests)) == ("error", 1)


def test_a_shadow_stream_works_when_the_provider_does_not_stream(serve, server):
    whole = {
        "id": "c",
        "created": 1,
        "model": "m",
        "choices": [
            {"index": 0, "message": {"role": "assistant", "content": "1007"}, "finish_reason": "stop"}
        ],
    }
    server.fails(Raw(200, whole))
    served, web = serve(mode="shadow")
    chunks = list(ask(served.client(), stream=True))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "1007"
    assert (
        eventually(lambda: web.get(f"/v1/requests/{chunks[-1].mstack['id']}").json().get("action")) == "emit"
    )


def test_a_local_model_is_served_with_stop_and_in_shadow_mode(serve):
    model = "local/google/flan-t5-small"
    say = [{"role": "user", "content": "Translate to German: one, two, three"}]
    served, web = serve(model=model, mode="shadow", samples=[1], sure_confidence=0, min_confidence=0)
    whole, cut = (
        ask(served.client(), say, **stop).choices[0].message.content for stop in ({}, {"stop": ","})
    )
    assert "," in whole and cut == whole.partition(",")[0]
    assert "cannot call tools" in message(web.post("/v1/chat/completions", json=BODY | {"tools": [{}]}), 400)


def test_the_command_serves_and_drains_when_told_to_stop(server):
    released = threading.Event()
    server.says("1007")
    server.fault = lambda request: released.wait(30) and None
    Path("routes.yaml").write_text("routes: {test: {}}")
    command = [sys.executable, "-m", "mstack", "serve", "--port", "0", "--lazy", "--config", "routes.yaml"]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ) as process,
        ThreadPoolExecutor() as threads,
    ):
        url = re.search(r"http://127\.0\.0\.1:\d+/v1", process.stderr.readline())[0]
        reply = threads.submit(ask, openai.OpenAI(base_url=url, max_retries=0))
        eventually(lambda: server.requests)
        process.send_signal(signal.SIGTERM)
        threading.Timer(0.5, released.set).start()
        assert mstack.Stack().log.get(reply.result().mstack["id"])["action"] == "emit"
        assert process.wait(30) == 0


def test_a_stuck_shadow_decision_gets_only_its_time_to_drain_and_its_reply_is_still_logged(server):
    released = threading.Event()
    server.says("The shop is in Leeds.")
    server.fault = lambda request: released.wait(60) and None if server.requests[1:] else None
    Path("routes.yaml").write_text("routes: {test: {mode: shadow, local_checks: false}}")
    program = "import mstack.cli, mstack.serve.app as app; app.DRAIN_S = 0.2; mstack.cli.run()"
    command = [sys.executable, "-c", program, "serve", "--port", "0", "--config", "routes.yaml"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/v1", process.stderr.readline())[0]
            reply = ask(openai.OpenAI(base_url=url, max_retries=0))
            eventually(lambda: server.requests[1:])
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0
        finally:
            released.set()
    assert mstack.Stack().log.get(reply.mstack["id"])["result"]["text"] == "The shop is in Leeds."


@pytest.mark.parametrize(
    ("keys", "args", "says"),
    [
        ("", ["--host", "0.0.0.0"], "set MSTACK_API_KEYS"),
        ("short", [], "at least 16"),
        ("", ["--port", "99999"], "Cannot listen"),
    ],
)
def test_the_command_refuses_to_start_unsafely(server, cli, monkeypatch, keys, args, says):
    monkeypatch.setenv("MSTACK_API_KEYS", keys)
    run = cli("serve", *args)
    assert run.status == 2 and says in run.err


def test_a_models_name_picks_the_one_route_that_serves_it(server):
    server.says("Hello!")
    models = {"a": "openai/one", "b": "openai/two", "c": "openai/two", "one-more": "openai/org/three"}
    routes = {name: {"model": model, "local_checks": False} for name, model in models.items()}
    served, hello = Served(mstack.Stack({"routes": routes})), [{"role": "user", "content": "Hi"}]
    create = served.client().chat.completions.create
    for name, route in {"one": "a", "openai/one": "a", "org/three": "one-more", "b": "b"}.items():
        assert create(model=name, messages=hello).mstack["route"] == route
    assert served.client().models.retrieve("one").id == "one"
    with pytest.raises(openai.BadRequestError, match=r"Name one as the model: b, c\."):
        create(model="two", messages=hello)
    with pytest.raises(openai.NotFoundError):
        create(model="ne", messages=hello)
    served.close()
