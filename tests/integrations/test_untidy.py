"""Servers that stray from their API, and streams that end badly."""

from contextlib import suppress

import openai
import pytest

from mstack.integrations import shadow
from mstack.store.tables import requests
from tests.doors import eventually
from tests.fakes import KEY, FakeOpenAI, Reply, Stream
from tests.integrations.apis import APIS, FACTS, MESSAGE, QUESTION, RIGHT, WRONG, bare
from tests.integrations.test_release import FIRST, only_chat, only_wrapper, pause, read
from tests.server import Raw

EARLY = [{"mode": "shadow"}, {"release": "at_once"}, {"release": "sentences"}]
HEAD = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
USAGE = {"prompt_tokens": 30, "completion_tokens": 9, "total_tokens": 39}
native = pytest.mark.parametrize("api", ["responses", "messages"], indirect=True)
only_server = pytest.mark.parametrize("doors", ["server"], indirect=True)


def chunk(text="", finish=None, **more):
    return HEAD | {
        "choices": [
            {"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": finish, **more}
        ]
    }


def edited(fake, edit):
    """Pass each of the fake's streams through `edit`."""
    serve = fake.serve
    fake.serve = lambda seen: (
        Stream(edit(made.events), made.named) if isinstance(made := serve(seen), Stream) else made
    )


def row_of(doors):
    shadow.finish()
    (row,) = eventually(lambda: doors.stack.log.select(requests.select()))
    return row


@only_server
@native
def test_a_key_that_is_split_in_a_call_or_a_thought_does_not_go_out(doors, api, fake):
    fake.says(Reply(calls=[("look_up", {"k": KEY})], thinking=f"It is {KEY}."))

    def split(events):
        for event in events:
            holder = (
                event["delta"] if isinstance(event, dict) and isinstance(event.get("delta"), dict) else event
            )
            name = isinstance(event, dict) and next(
                (k for k in ("delta", "thinking", "partial_json") if isinstance(holder.get(k), str)), None
            )
            for letter in holder[name] if name else [None]:
                yield (
                    event
                    if not name
                    else event | ({name: letter} if holder is event else {"delta": holder | {name: letter}})
                )

    edited(fake, split)
    more = {"thinking": {"type": "adaptive"}} if api is APIS["messages"] else {}
    events = list(
        api.resource(doors.open(fake, release="at_once")).create(**api.body(fake.model), **more, stream=True)
    )
    deltas = [event.delta for event in events if hasattr(event, "delta")]
    said = "".join(
        d if isinstance(d, str) else getattr(d, "thinking", "") + getattr(d, "partial_json", "")
        for d in deltas
    )
    assert '{"k": "[key]"}' in said and KEY not in said


@only_chat
@pytest.mark.parametrize("route", EARLY)
def test_chunks_with_a_message_beside_the_delta_and_late_usage_are_passed_on(doors, api, fake, route):
    blank = {"message": {"role": "assistant", "content": ""}}
    fake.fails(
        Stream(
            [
                chunk(RIGHT[:20], **blank),
                chunk(RIGHT[20:], "stop", **blank),
                chunk() | {"usage": USAGE},
                "[DONE]",
            ]
        )
    )
    body = api.body(fake.model) | {"stream": True, "stream_options": {"include_usage": True}}
    events = list(doors.open(fake, **route).chat.completions.create(**body))
    assert "".join(map(api.piece, events)) == RIGHT and events[-1].usage.total_tokens >= 39
    assert row_of(doors).action == "emit"


@only_wrapper
@only_chat
@pytest.mark.parametrize(
    "reply", [{"choices": [{"index": 0, "message": None}]}, {"error": {"message": "Odd"}}, None]
)
def test_in_shadow_mode_a_reply_that_cannot_be_read_goes_out_and_is_logged(doors, api, fake, reply):
    fake.fault = lambda body: Raw(200, reply) if reply else Stream([chunk(RIGHT), "[DONE]"])
    got, expected = (
        client.chat.completions.create(**api.body(fake.model), stream=not reply)
        for client in (doors.open(fake, mode="shadow"), bare(fake))
    )
    assert (
        list(got) == list(expected)
        if not reply
        else got.model_dump(exclude={"mstack"}) == expected.model_dump()
    )
    row = row_of(doors)
    assert (row.action, row.result["text"]) == ("error", "" if reply else RIGHT)


@only_wrapper
@only_chat
def test_in_shadow_mode_a_request_with_no_question_is_logged(doors, api, fake):
    turns = [{"role": "system", "content": FACTS}]
    doors.open(fake, mode="shadow").chat.completions.create(model=fake.model, messages=turns)
    row = row_of(doors)
    assert (row.request["messages"], row.result["text"]) == (turns, "Paris")


@native
def test_a_servers_own_field_cannot_repeat_a_withheld_reply(doors, api, fake):
    fake.says(WRONG)
    serve = fake.serve
    fake.serve = lambda seen: serve(seen) | {"summary_text": WRONG}
    reply = api.resource(doors.open(fake, revise="never")).create(**api.body(fake.model))
    assert api.text(reply) == MESSAGE and not hasattr(reply, "summary_text")


@pytest.mark.parametrize("what", ["model", "judge"])
def test_sentences_end_with_the_message_if_a_call_fails_after_some_went_out(doors, api, fake, what):
    fake.says(RIGHT)
    go_on, client = pause(fake, "Leeds"), doors.open(fake, release="sentences", retries=0)

    def until_told(events):
        for event in events:
            if go_on.is_set():
                return
            yield event

    def fail():
        fake.fault = lambda body: Raw(500, {})
        go_on.set()

    if what == "model":
        edited(fake, until_told)
    text, last = read(api, api.resource(client).create(**api.body(fake.model), stream=True), FIRST, fail)
    assert (text, api.mark(last)["action"]) == (f"{FIRST}\n\n{MESSAGE}", "error")
    assert row_of(doors).result["text"] == text


@only_chat
@pytest.mark.parametrize("has_context", [False, True])
def test_at_once_the_log_has_what_the_user_saw_of_a_stream_that_broke(doors, api, fake, has_context):
    fake.fails(Stream([chunk("The shop is in Paris"), {"error": {"message": "Lost"}}]))
    more = {"extra_body": {"mstack": {"context": FACTS}}} if has_context else {}
    with pytest.raises(openai.APIError):
        list(
            doors.open(fake, release="at_once").chat.completions.create(
                **api.body(fake.model), **more, stream=True
            )
        )
    assert row_of(doors).result["text"] == "The shop is in Paris"


@only_wrapper
@pytest.mark.parametrize("api", ["responses"], indirect=True)
def test_a_stream_that_leaves_out_events_waits_for_its_decision(doors, api, fake):
    fake.says(RIGHT)
    fake.word_delay = 0.01
    edited(fake, lambda events: (event for event in events if "content_part" not in str(event)))
    assert api.final(doors.open(fake, release="sentences"), api.body(fake.model)).output_text == RIGHT


@only_wrapper
@only_chat
def test_at_once_the_routes_cap_holds_only_if_the_caller_has_none(doors, api, fake):
    client = doors.open(fake, release="at_once", answer_tokens=25)
    for own in ({"max_completion_tokens": 5000}, {}):
        with suppress(openai.LengthFinishReasonError):
            api.final(client, api.body(fake.model) | own)
    assert [sent["max_completion_tokens"] for sent in fake.requests if sent.get("stream")] == [5000, 25]


@pytest.mark.parametrize("release", ["checked", "at_once"])
@pytest.mark.parametrize(
    "tool", [{"type": "apply_patch"}, {"type": "file_search", "vector_store_ids": ["vs_1"]}]
)
def test_the_model_gets_the_context_whatever_its_tools(doors, tool, release):
    with FakeOpenAI() as fake:
        fake.says(RIGHT)
        body = {
            "model": fake.model,
            "input": QUESTION,
            "tools": [tool],
            "extra_body": {"mstack": {"context": FACTS}},
        }
        reply = APIS["responses"].final(doors.open(fake, release=release), body)
    assert "Leeds" in str(fake.requests[0]["input"]) and reply.mstack["action"] == "emit"


@only_server
@pytest.mark.parametrize("api", ["responses"], indirect=True)
def test_one_callers_404_does_not_end_the_responses_api_for_the_others(doors, api, fake):
    fake.says(RIGHT)
    fake.fails(Raw(404, {"error": {"message": "Item with id 'rs_1' not found."}}))
    create = doors.open(fake).responses.create
    with pytest.raises(openai.APIStatusError):
        create(**api.body(fake.model))
    assert create(**api.body(fake.model)).output_text == RIGHT and {one.path for one in fake.seen} == {
        "/v1/responses"
    }


@only_server
def test_a_slow_stream_has_its_id_in_the_headers_and_tokens_can_be_counted(doors, api, fake, monkeypatch):
    monkeypatch.setattr("mstack.serve.flow.KEEP_ALIVE_S", 0.3)
    fake.delay, client = 0.4, doors.open(fake)
    stream = api.resource(client).create(**api.body(fake.model), stream=True)
    assert stream.response.headers["x-mstack-id"] == api.mark(list(stream)[-1])["id"]
    asked = {"model": "test", "system": FACTS, "messages": [{"role": "user", "content": QUESTION}]}
    assert 20 < doors.client(APIS["messages"]).messages.count_tokens(**asked).input_tokens < 120
