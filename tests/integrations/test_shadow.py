"""Shadow mode in each API: the reply is the model's own, holds no key, and is never lost to the log."""

import subprocess
import sys

import pytest

import mstack
from mstack.integrations import shadow
from mstack.store.tables import requests
from tests.conftest import stack
from tests.fakes import KEY, FakeOpenAI, Reply
from tests.integrations.apis import APIS, RIGHT, WRONG, as_json, bare


@pytest.mark.parametrize("stream", [False, True])
def test_the_request_and_reply_are_untouched_and_the_decision_follows(doors, api, fake, stream, home):
    fake.says(WRONG)
    body = api.body(fake.model) | {"stream": stream}
    reply = api.resource(doors.open(fake, mode="shadow", revise="never")).create(**body)
    events = list(reply) if stream else []
    assert ("".join(map(api.piece, events)) if stream else api.text(reply), fake.requests[0]) == (WRONG, body)
    pending = as_json(api.mark(events[-1]) if stream else reply.mstack)
    shadow.finish()
    assert (pending["action"], doors.stack.log.get(pending["id"])["action"]) == ("pending", "abstain")
    assert not list(home.rglob("pending/**/*.json"))


@pytest.mark.parametrize("route", [{"mode": "shadow"}, {"release": "at_once"}, {"release": "sentences"}])
@pytest.mark.parametrize("stream", [False, True])
def test_a_key_that_the_provider_echoes_reaches_neither_the_client_nor_the_log(
    doors, api, fake, route, stream
):
    text = f"Your key is {KEY} today. It starts with sk"
    fake.says(Reply(text, pieces=[text[at : at + 7] for at in range(0, len(text), 7)]))
    reply = api.resource(doors.open(fake, revise="never", **route)).create(
        **api.body(fake.model), stream=stream
    )
    events = list(reply) if stream else [reply]
    said = "".join(map(api.piece, events)) if stream else api.text(reply)
    shadow.finish()
    (row,) = doors.stack.log.select(requests.select())
    assert KEY[8:15] not in f"{said}{[event.to_dict(warnings=False) for event in events]}{row}"
    assert said == row.result["text"] and ("mode" not in route or said == text.replace(KEY, "[key]"))


@pytest.mark.parametrize("keeps_text", [True, False])
def test_replies_that_were_delivered_before_a_kill_are_logged(home, keeps_text):
    program = f"""
import os, sys, mstack, openai
route = {{"mode": "shadow", "local_checks": False, "store_text": {keeps_text}}}
client = mstack.Stack({{"defaults": route}}).wrap(openai.OpenAI(base_url=sys.argv[1], api_key="{KEY}"))
for stream in (False, True, False):
    reply = client.chat.completions.create(**{APIS["chat"].body(FakeOpenAI.model)}, stream=stream)
    list(reply)
    print(reply.mstack.id, flush=True)
input()
os.kill(os.getpid(), 9)"""
    stack().log.open()  # on a busy machine, making the log takes longer than a reply waits for the journal
    with FakeOpenAI() as fake:
        fake.says(RIGHT)
        fake.claims = lambda request: fake.closing.wait(60) and ""
        with subprocess.Popen(
            [sys.executable, "-c", program, fake.url], stdin=-1, stdout=-1, text=True
        ) as process:
            ids = [process.stdout.readline().strip() for _ in range(3)]
            assert not stack().log.select(requests.select())  # a process that lives may still decide
            assert any("Leeds" in path.read_text() for path in home.rglob("pending/**/*.json")) == keeps_text
            process.communicate("\n")
    routes = stack()
    rows = list(map(routes.log.get, ids))
    assert {(row["action"], row["result"].get("text")) for row in rows} == {
        ("error", RIGHT if keeps_text else None)
    }
    assert (
        routes.audit.verify().is_intact
        and routes.audit.show(ids[0])
        and not list(home.rglob("pending/**/*.*"))
    )


def test_a_reply_whose_decision_is_dropped_is_logged_all_the_same(monkeypatch):
    monkeypatch.setattr(shadow, "MOST_PENDING", 0)
    with FakeOpenAI() as fake:
        routes = stack(mode="shadow", local_checks=False)
        reply = routes.wrap(bare(fake)).chat.completions.create(**APIS["chat"].body(fake.model))
        with pytest.raises(mstack.MStackError, match="waiting"):
            reply.mstack.result(30)
        shadow.finish()
    assert routes.log.get(reply.mstack.id)["result"]["text"] == "Paris"


def test_a_home_that_cannot_be_written_never_reaches_the_reply(api, fake, home):
    home.write_text("A file, where the folder should be.")
    fake.says(RIGHT)
    assert (
        api.text(api.resource(stack(mode="shadow").wrap(bare(fake))).create(**api.body(fake.model))) == RIGHT
    )
    shadow.finish()
