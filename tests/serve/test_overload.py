"""The server under overload. A verifier that sleeps stands in for slow models, so that none is loaded."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx
import numpy as np
import pytest

from mstack.config.sections import Checkers
from mstack.evaluate.local import word_checker
from mstack.learn.certify.serving import Certificates
from mstack.providers.local import Local
from mstack.runtime import threads, turns
from mstack.text import embeddings, nli, reader
from tests.conftest import stack
from tests.doors import Served, eventually

SLOW = """
import time
from mstack.runtime.turns import paced

def check(candidate):
    for _ in paced(range(int(candidate.question))):
        time.sleep(0.01)
"""
FACT = "Refunds are paid within 14 days."
CHAT = {"model": "test", "messages": [{"role": "user", "content": "Describe refunds."}]}


@contextmanager
def serving(cap, warms=False, **route):
    Path("slow.py").write_text(SLOW)
    routes = stack(budget={"timeout_s": cap}, **route)
    if not warms:  # the provider's library loads on the model thread, which a test may block
        threads.wait(routes.engine.provider(routes.config.route()[1].endpoint()).prepare())
    with (
        closing(Served(routes, warms=warms)) as served,
        httpx.Client(base_url=served.url, timeout=30) as web,
    ):
        yield web
    eventually(lambda: not turns.waiting())


def check(web, steps, **options):
    return web.post("/v1/check", json={"response": FACT, "context": FACT, "query": str(steps)}, **options)


@contextmanager
def stuck():
    """The model thread is in code that cannot be paused."""
    free = threading.Event()
    threads.enqueue(free.wait)
    try:
        yield
    finally:
        free.set()


@pytest.mark.parametrize("setting", ["abstain", "pass"])
def test_a_check_that_cannot_finish_is_refused_at_once_or_passes(server, setting):
    with serving(600, verifiers=["slow.py:check"], on_checker_failure=setting) as web:
        reply = check(web, 1_000_000)
        assert web.get("/ready").status_code == 200 and check(web, 1).json()["checked"]
    if setting == "pass":
        assert (reply.json()["action"], reply.json()["checked"]) == ("emit", False)
        assert "could not finish within the time cap of 600 s" in reply.json()["reason"]
    else:
        assert (reply.status_code, reply.json()["error"]["code"]) == (429, "overloaded")
        assert int(reply.headers["retry-after"]) > 600 and "Send less text" in reply.text


def test_overload_shows_in_ready_spares_small_checks_and_ends_when_the_callers_leave(server):
    def leaving():
        with pytest.raises(httpx.ReadTimeout):
            check(web, 30_000, timeout=4)

    with serving(600, verifiers=["slow.py:check"]) as web, ThreadPoolExecutor() as pool:
        first = pool.submit(leaving)
        eventually(lambda: any(job.remaining() for job in turns.waiting()))
        assert web.get("/ready").status_code == 200  # one large check holds nobody up
        second = check(web, 45_000)
        assert second.status_code == 429 and int(second.headers["retry-after"]) > 200
        ready = web.get("/ready")
        assert ready.status_code == 503 and "overloaded" in ready.text and ready.headers["retry-after"]
        assert check(web, 1).json()["action"] == "emit" and not first.done()
        first.result()
        eventually(lambda: not turns.waiting())
        assert web.get("/ready").status_code == 200


def test_embedding_a_requests_own_sources_counts_towards_overload(server, monkeypatch):
    foretold = []

    def embed(name, texts, alone=False):
        foretold.extend([turns.current_job().remaining()] * any("Locker" in text for text in texts))
        threading.Event().wait(0.002 * len(texts))
        return np.ones((len(texts), 4), np.float32)

    monkeypatch.setattr(embeddings, "embed", embed)
    monkeypatch.setattr(embeddings, "_cache", {})
    with serving(60) as web:
        for start in (0, 1000):  # the first gives the rate
            lockers = "\n\n".join(f"Locker {start + i} is on floor {i}." for i in range(300))
            body = {"response": FACT, "context": f"{FACT}\n\n{lockers}"}
            assert web.post("/v1/check", json=body).is_success
    assert foretold[-1] > 0


def test_a_caller_that_leaves_during_its_upload_is_no_fault_of_the_server(server):
    with serving(60) as web:
        with socket.create_connection((web.base_url.host, web.base_url.port)) as caller:
            headers = "Host: localhost\r\nContent-Type: application/json\r\nContent-Length: 99"
            caller.sendall(f"POST /v1/check HTTP/1.1\r\n{headers}\r\n\r\n{{".encode())
        eventually(lambda: "mstack_errors_total{" in web.get("/metrics").text)
        assert 'mstack_errors_total{status="499"} 1' in web.get("/metrics").text


def test_no_reply_is_paid_for_that_could_not_be_checked(server):
    with serving(2) as web, stuck(), ThreadPoolExecutor() as pool:
        pool.submit(check, web, 1)
        eventually(lambda: web.get("/ready").status_code == 503)
        reply = web.post("/v1/chat/completions", json=CHAT)
    assert (reply.status_code, reply.headers["retry-after"], server.requests) == (429, "2", [])


@pytest.mark.parametrize("door", ["chat/completions", "check"])
def test_a_long_line_for_a_hosted_model_shows_in_ready_and_nothing_is_paid_for_in_vain(server, door):
    free, body = threading.Event(), CHAT if door != "check" else {"response": FACT, "context": FACT}
    judge = {"model": "openai/judge", "concurrency": 1 if door == "check" else 30}
    with serving(20, local_checks=False, concurrency=1, judge=judge) as web, ThreadPoolExecutor(30) as pool:
        server.fault = lambda _: free.wait(1) and None
        assert web.post(f"/v1/{door}", json=body).is_success  # which gives the pace
        calls, server.fault = len(server.requests), lambda _: free.wait(60) and None
        replies = [pool.submit(web.post, f"/v1/{door}", json=body) for _ in range(30)]
        refused = next(as_completed(replies)).result()
        ready = web.get("/ready")
        free.set()
        statuses = [reply.result().status_code for reply in replies]
        assert web.get("/ready").status_code == 200
    assert (refused.status_code, ready.status_code) == (429, 503)
    assert int(refused.headers["retry-after"]) > 10 and "raise its concurrency" in refused.text
    assert set(statuses) == {200, 429} and len(server.requests) == calls * (1 + statuses.count(200))


@pytest.mark.parametrize(
    "extra", [{}, {"novelty": True, "known_limitations": ["tax"], "verifiers": ["slow.py:check"]}]
)
def test_a_route_that_fails_open_answers_from_its_sources_though_no_model_can_run(server, extra):
    server.says("Refunds take two weeks.")
    context = [FACT, *(f"Shelf {n} holds hats." for n in range(30))]
    with serving(1.5, on_checker_failure="pass", judge_when="never", **extra) as web, stuck():
        reply = web.post("/v1/chat/completions", json=CHAT | {"mstack": {"context": context}})
    found = reply.json()
    assert found["choices"][0]["message"]["content"] == "Refunds take two weeks."
    assert (found["mstack"]["action"], found["mstack"]["checked"]) == ("emit", False)
    assert FACT in str(server.requests[-1])


@pytest.mark.parametrize(("days", "action"), [(14, "emit"), (90, "abstain")])
def test_a_route_that_fails_open_still_asks_its_judge_though_no_local_model_can_run(server, days, action):
    server.says(f"Thanks! Refunds are paid within {days} days.")
    context = [FACT, *(f"Shelf {n} holds hats. " * 30 for n in range(40))]
    with serving(8, on_checker_failure="pass", revise="never") as web, stuck():
        found = web.post("/v1/chat/completions", json=CHAT | {"mstack": {"context": context}}).json()[
            "mstack"
        ]
    assert (found["action"], found["checked"]) == (action, True)
    assert found["warnings"] == ["The local models were too busy, so only the judge checked."]


def test_a_request_that_only_the_judge_reads_is_served_while_the_local_checks_are_behind(server):
    server.says(f"Thanks! {FACT}")
    told = CHAT | {"messages": [{"role": "system", "content": FACT}, *CHAT["messages"]]}
    with serving(4) as web, stuck(), ThreadPoolExecutor() as pool:
        waiting = pool.submit(check, web, 1)
        eventually(lambda: web.get("/ready").status_code == 503)
        found = web.post("/v1/chat/completions", json=told).json()["mstack"]
        late = waiting.result()
    assert (found["action"], found["checked"]) == ("emit", True)
    assert late.status_code == 429 and "kept waiting" in late.text and late.headers["retry-after"]


def test_a_check_that_nothing_could_make_is_the_callers_error(server):
    with serving(60, local_checks=False) as web:
        reply = check(web, 1)
    assert reply.status_code == 400 and "names no judge" in reply.text


def test_ready_waits_until_each_model_has_run_in_the_pinned_precision(server, monkeypatch):
    ran = []
    monkeypatch.setattr(Certificates, "pinned_precision", lambda *_: "float32")
    for module, function in (
        (nli, "infer"),
        (word_checker, "mark"),
        (reader, "read"),
        (embeddings, "embed_each"),
    ):
        monkeypatch.setattr(module, function, lambda name, *_: ran.append(name))
    with ExitStack() as held:
        with stuck():
            web = held.enter_context(serving(60, warms=True, checkers={"multilingual": "some/model"}))
            assert "not loaded yet" in web.get("/ready").text and web.get("/health").status_code == 200
        eventually(lambda: web.get("/ready").status_code == 200)
    named = [*Checkers(multilingual="some/model").local_models.values(), word_checker.ENCODER]
    assert sorted(ran) == sorted(f"{name}:float32" for name in named)


def test_a_local_answering_model_has_generated_before_the_server_is_ready(monkeypatch):
    generated, generate = [], Local._generate
    monkeypatch.setattr(Local, "_generate", lambda *args: generated.append(generate(*args)) or generated[-1])
    monkeypatch.setattr("mstack.loop.warming._steps", lambda route: ())
    with serving(60, warms=True, model="local/google/flan-t5-small") as web:
        eventually(lambda: web.get("/ready").status_code == 200)
    assert [one.completion_tokens for one in generated] == [2]


def test_a_model_that_cannot_be_loaded_keeps_the_server_unready(server, caplog):
    with serving(60, warms=True, checkers={"nli": "./no such folder"}) as web:
        eventually(lambda: "The route 'test' is not ready" in caplog.text)
        assert web.get("/ready").status_code == 503 and "no such folder" in caplog.text


def test_a_route_without_local_checks_does_not_warm_the_default_local_model(server, monkeypatch):
    monkeypatch.delenv("MSTACK_MODEL")
    monkeypatch.setattr("mstack.providers.local.pretrained", None)  # so that loading it fails
    with serving(60, warms=True, judge={"model": "openai/scripted"}, local_checks=False) as web:
        eventually(lambda: web.get("/ready").status_code == 200)
        assert check(web, 1).json()["action"] == "emit"
