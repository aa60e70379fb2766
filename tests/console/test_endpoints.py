"""Who may call the console's endpoints, what they return, and the command that starts it."""

import json
import random
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import openai
import pytest

from mstack.console import answers, certificates, labels
from mstack.console.shown import in_utf16
from mstack.errors import InputError, ProviderError
from mstack.serve.app import create
from mstack.store import tables
from mstack.store.erasure import erase
from tests.conftest import ROOT
from tests.console.helpdesk import api_client, help_desk, question, reply, send
from tests.doors import Served
from tests.postgres import Postgres
from tests.server import error

API, ADMIN, REVIEWER = (f"{role}-key-0123456789" for role in ("api", "admin", "reviewer"))
ENDPOINTS = [
    (method, route.path.replace("{id}", "x").lstrip("/"))
    for part in (labels, answers, certificates)
    for route in part.router.routes
    for method in route.methods
]


def statuses(web, **options):
    return {
        (method, path): web.request(method, path, **{"json": {}} | options).status_code
        for method, path in ENDPOINTS
    }


def test_under_serve_each_key_opens_only_its_own_doors(server, monkeypatch):
    monkeypatch.setenv("MSTACK_ADMIN_KEYS", f"Lead:{ADMIN}")
    monkeypatch.setenv("MSTACK_REVIEWER_KEYS", f" Front desk : {REVIEWER} ,")
    server.reply = reply
    with closing(Served(help_desk(mode="enforce"), [API])) as served:
        asked = {"model": "help", "messages": [{"role": "user", "content": question(3)}]}
        withheld = served.client(API).chat.completions.create(**asked).mstack
        assert withheld["action"] == "abstain"
        for key in (ADMIN, REVIEWER):
            with pytest.raises(openai.AuthenticationError):
                served.client(key).chat.completions.create(**asked)
        nobody, program, admin, reviewer = (
            api_client(f"{served.url}/console/", key) for key in (None, API, ADMIN, REVIEWER)
        )
        assert {
            *statuses(nobody).values(),
            *statuses(program).values(),
            nobody.get("session").status_code,
        } == {401}
        opened = {path for (_, path), status in statuses(reviewer).items() if status != 403}
        assert opened == {"labels", "labels/next", "labels/undo"}
        assert not {401, 403, 500} & set(statuses(admin).values())

        shown = reviewer.post("labels/next", json={})
        assert shown.json()["item"]["answer"] == withheld["draft"]
        assert not re.search("abstain|contradicted|confidence|score|citation", shown.text)
        assert reviewer.get("labels").json().keys() == {"state", "labels", "planned"}
        label = {"task": shown.json()["task"], "verdict": "wrong", "reviewer": "Lead"}
        assert reviewer.post("labels", json=label).status_code == 200
        assert [row.reviewer for row in served.stack.log.select(tables.labels.select())] == ["Front desk"]
        other = served.client(API).chat.completions.create(**asked).mstack["id"]
        assert reviewer.post("labels", json=label | {"task": other}).status_code == 400


def test_serve_has_no_console_without_its_keys(server):
    with closing(Served(help_desk())) as served:
        assert set(statuses(api_client(f"{served.url}/console/")).values()) == {404}
        assert "MSTACK_REVIEWER_KEYS" in httpx2.get(f"{served.url}/console/").text


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (REVIEWER, "name:key"),
        ("Front desk:short", "at least 16"),
        (f"One:{REVIEWER} Two:{ADMIN}", "no spaces"),
        (f"One:{REVIEWER},Two:{REVIEWER}", "used twice"),
        (f"One:{API}", "used twice"),
    ],
)
def test_a_bad_key_is_refused_at_the_start_and_never_shown(monkeypatch, keys, cause):
    monkeypatch.setenv("MSTACK_REVIEWER_KEYS", keys)
    with pytest.raises(InputError, match=cause) as refused:
        create(help_desk(), [API], 8)
    assert "0123456789" not in str(refused.value)


def test_with_no_keys_only_its_own_pages_on_this_machine_are_answered(console):
    running = console(help_desk())
    web = running.web()
    for headers in (
        {"host": "rebound.example"},
        {"origin": "http://other.example"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
    ):
        assert set(statuses(web, headers=headers).values()) == {403}
    as_a_form = statuses(web, headers={"content-type": "text/plain"})
    assert {status for (method, _), status in as_a_form.items() if method == "POST"} == {415}
    for path in (ROOT / "mstack/console/static").iterdir():
        served = web.get(running.url + path.name)
        assert (
            served.content == path.read_bytes()
            and "default-src 'none'" in served.headers["content-security-policy"]
        )
    assert (
        web.get(f"{running.url}..%2Fapp.py").status_code == web.get(f"{running.url}app.py").status_code == 404
    )


def test_bad_input_is_refused_with_its_cause(server, console):
    stack = help_desk()
    send(stack, server, [0, 3])
    web = console(stack).web()
    task = web.post("labels/next", json={"reviewer": "first"}).json()["task"]
    label = {"reviewer": "first", "task": task, "verdict": "wrong"}
    passed, withheld = (
        web.get("answers", params={"route": "help", "action": one}).json()["answers"][0]["id"]
        for one in ("emit", "abstain")
    )
    for refused, cause in [
        (web.post("labels", json=label | {"reviewer": " "}), "your name"),
        (web.post("labels", json=label | {"verdict": "maybe"}), "verdict"),
        (web.post("labels", json=label | {"note": "x" * 2001}), "limit of 2,000"),
        (web.post("labels", json=label | {"wrong_claims": [5]}), "claims"),
        (web.post("labels", json=label | {"task": "\0"}), "handed out"),
        (web.post("queue", json={"id": passed, "answer": "Ten days."}), "withheld request"),
        (web.post("queue", json={"id": withheld, "answer": " "}), "Write the answer"),
        (web.post("certificates/activate", json={"id": ""}), "no certificate"),
        (web.get("progress", params={"route": "other"}), "no route"),
        (web.get("progress", params={"route": "help", "kind": "other"}), "kind"),
        (web.get("answers", params={"route": "help", "words": "\0"}), "words"),
        (web.get(f"answers/{passed}", params={"route": "default"}), "no request"),
    ]:
        assert 400 <= refused.status_code < 500 and cause in refused.json()["error"]["message"], cause
    assert not stack.log.select(tables.labels.select())


def test_reviewers_at_once_share_the_work_and_their_agreement_is_reported(server, console, monkeypatch):
    monkeypatch.setattr("mstack.learn.climb.asking._TWICE", 2)
    stack = help_desk(risk={"alpha": 0.05})
    send(stack, server, range(24))
    running = console(stack)

    def work(name, verdict):
        web, done = running.web(), set()
        while task := web.post("labels/next", json={"reviewer": name}).json()["task"]:
            web.post("labels", json={"reviewer": name, "task": task, "verdict": verdict}).raise_for_status()
            done.add(task)
        return done

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(work, ("first", "second"), ("right", "wrong"))
    first, second = first | work("first", "right"), second | work("second", "wrong")
    progress = running.web().get("progress").json()
    assert len(first | second) == progress["labels"] == 24 and 0 < len(first & second) < 24
    listed = running.web().get("labelled").json()["answers"]
    assert {one["id"] for one in listed[: len(first & second)]} == first & second
    assert progress["agreement"] == {"pairs": len(first & second), "agreed": 0, "share": 0}


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request):
    if request.param == "sqlite":
        yield None
    else:
        with closing(Postgres()) as postgres:
            yield postgres.database()


def test_the_log_is_browsed_and_searched_page_by_page(server, console, store, monkeypatch):
    monkeypatch.setattr("mstack.store.browsing._FIRST_READ", 2)
    monkeypatch.setattr("mstack.store.browsing.MOST_READ", 5)
    monkeypatch.setattr(answers, "PAGE", 3)
    stack, server.reply = help_desk(store, mode="enforce"), reply
    ids = [stack.answer(question(n) + " Größe 100%_\0" * (n == 5), stakes=n / 20).id for n in range(11)]
    with stack.log.transaction() as db:  # a page may end among requests of the same instant
        db.execute(
            tables.requests.update().where(tables.requests.c.id.in_(ids[4:])).values(time="9999-01-01")
        )
    web = console(stack).web()

    def found(path="answers", **query):
        orders, after = [], {}
        while after is not None:
            page = web.get(path, params={"route": "help", **query, **after}).json()
            orders, after = orders + [ids.index(one["id"]) for one in page["answers"]], page["next"]
        return orders

    assert sorted(found()) == list(range(11)) and found()[-4:] == [3, 2, 1, 0]
    assert found(action="abstain") == found("queue") == found(words="90 DAYS") == [10, 3]
    assert found(words="GRÖSSE") == found(words="%_") == found(words=f"chatcmpl-{ids[5]}") == [5]
    assert found(words="lamps 90") == found(words="' or 1=1 --") == []
    detail = web.get(f"answers/{ids[3]}").json()
    assert [claim["verdict"] for claim in detail["claims"]] == ["contradicted", "supported"]
    assert "13 days" in detail["claims"][0]["citations"][0]["text"]
    assert web.post("queue", json={"id": ids[10], "answer": None}).json()["saved"] and found("queue") == [3]
    erase(stack.log, tables.requests.c.id == ids[3])
    assert found(words="90 days") == [10] and not found("queue")
    erased = web.get(f"answers/{ids[3]}").json()
    assert erased["is_erased"] and "Rugs" not in json.dumps(erased)


def test_a_request_that_failed_is_shown_with_its_cause(server, console):
    stack, server.fault = help_desk(mode="enforce"), lambda request: error(400, "The model is retired.")
    with pytest.raises(ProviderError, match="retired"):
        stack.answer(question(0))
    web = console(stack).web()
    (failed,) = web.get("answers").json()["answers"]
    assert "retired" in web.get(f"answers/{failed['id']}").json()["reason"]


def test_a_logged_tool_call_that_is_not_valid_unicode_can_be_shown(server, console):
    stack, server.reply = help_desk(), reply
    row = stack.log.get(stack.answer(question(0)).id)
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "\ud83d"}}
    stack.log.add("answer", row["request"], row["result"] | {"id": "other", "tool_calls": [call]})
    assert console(stack).web().get("answers/other").json()["item"]["tool_calls"] == ["find(\ud83d)"]


def test_offsets_are_those_of_a_browser():
    draw = random.Random(0)
    for _ in range(200):
        text = "".join(draw.choices("aé😀\n退", k=draw.randrange(12)))
        spans = [tuple(sorted(draw.choices(range(len(text) + 1), k=2))) for _ in range(3)]
        units = text.encode("utf-16-le")
        assert [units[2 * a : 2 * b].decode("utf-16-le") for a, b in in_utf16(text, spans)] == [
            text[a:b] for a, b in spans
        ]


def test_the_command_serves_on_loopback_and_needs_keys_to_go_further(cli, monkeypatch):
    monkeypatch.setattr("mstack.console.process.listen", lambda *_: pytest.fail("It went on to listen."))
    refused = cli("console", "--host", "0.0.0.0")
    assert refused.status == 2 and "MSTACK_ADMIN_KEYS" in refused.err
    command = [sys.executable, "-m", "mstack", "console", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://127.0.0.1:\d+/console/", process.stderr.readline())[0]
            assert httpx2.get(f"{url}api/session", timeout=60).json()["routes"] == [
                {"name": "default", "kind": "answer", "has_traffic": False}
            ]
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
