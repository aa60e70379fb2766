"""OpenAI's Responses API, through the wrapper and through the server."""

import asyncio

import openai
import pytest
from openai.types.responses import Response
from pydantic import BaseModel

import mstack
from tests import judges
from tests.doors import eventually
from tests.fakes import FakeDeepSeek, FakeOpenAI, Reply
from tests.integrations.apis import APIS, FACTS, MESSAGE, QUESTION, RIGHT, WRONG, as_json, bare

API = APIS["responses"]
SEARCH = [{"type": "file_search", "vector_store_ids": ["vs_1"]}]
LOOK_UP = [{"type": "function", "name": "look_up", "parameters": {"type": "object"}}]
KEYS = ("first-key-0123456789", "second-key-0123456789")
only_server = pytest.mark.parametrize("doors", ["server"], indirect=True)


@pytest.fixture
def fake():
    with FakeOpenAI() as running:
        running.says(RIGHT)
        yield running


def cited(reply):
    return {one["doc_id"] for claim in as_json(reply.mstack)["claims"] for one in claim["citations"]}


def test_a_reply_is_checked_against_the_instructions(doors, fake):
    client = doors.open(fake, revise="never")
    reply = client.responses.create(**API.body(fake.model))
    assert (type(reply), reply.output_text, cited(reply)) == (Response, RIGHT, {"system:0"})
    assert reply.usage.total_tokens == fake.billed and {one.path for one in fake.seen} == {"/v1/responses"}
    fake.says(WRONG)
    for reply in (client.responses.create(**API.body(fake.model)), API.final(client, API.body(fake.model))):
        assert (reply.output_text, reply.status, as_json(reply.mstack)["action"]) == (
            MESSAGE,
            "completed",
            "abstain",
        )


def test_a_faulty_reply_is_mended(doors, fake):
    fake.reply = lambda request: (
        judges.edits(C2="The shop is in Leeds.") if judges.asks(request, "mend") else WRONG
    )
    assert doors.open(fake).responses.create(**API.body(fake.model)).output_text == FACTS.replace(
        "Opened software cannot be returned. The shop is in Leeds.",
        "The shop is in Leeds. Opened software cannot be returned.",
    )


def test_context_goes_into_the_question_and_not_to_the_provider_as_a_field(doors, fake):
    reply = doors.open(fake).responses.create(
        model=fake.model, input=QUESTION, extra_body={"mstack": {"context": FACTS}}
    )
    (part,) = fake.requests[0]["input"][0]["content"]
    assert reply.output_text == RIGHT and QUESTION in part["text"] and "Leeds" in part["text"]
    assert not any("mstack" in sent for sent in fake.requests)


@pytest.mark.parametrize("release", ["checked", "sentences", "at_once"])
def test_file_search_results_are_sources(doors, fake, release):
    fake.files, client = (
        {"shop.md": FACTS, "other.md": "Cats purr."},
        doors.open(fake, revise="never", release=release),
    )
    body = {"model": fake.model, "input": QUESTION, "tools": SEARCH}
    reply = API.final(client, body)
    assert (reply.output_text, cited(reply)) == (RIGHT, {"tool:2"})
    assert "shop.md" in reply.mstack["claims"][0]["citations"][0]["place"]
    assert reply.output[-1].content[0].annotations[0].filename == "shop.md"
    fake.says(WRONG)
    reply = API.final(client, body)
    assert (reply.mstack["action"], reply.output_text) == (
        "abstain",
        WRONG if release == "at_once" else MESSAGE,
    )
    assert sum("tools" in sent for sent in fake.requests) == 2  # each request searched once


@pytest.mark.parametrize("mode", ["enforce", "shadow"])
def test_a_tool_loop_goes_on_from_the_previous_response(doors, fake, mode):
    fake.says(Reply(calls=[("look_up", {})]), RIGHT, "Opened software cannot be returned.")
    create = doors.open(fake, mode=mode).responses.create
    first = create(
        model=fake.model, input=QUESTION, tools=LOOK_UP, instructions="Secret words are kept here."
    )
    found = [{"type": "function_call_output", "call_id": first.output[-1].call_id, "output": FACTS}]
    second = create(model=fake.model, input=found, tools=LOOK_UP, previous_response_id=first.id)
    third = create(model=fake.model, input="And software?", previous_response_id=second.id)
    eventually(lambda: not mstack.integrations.shadow.waiting())
    row = doors.stack.log.get(as_json(third.mstack)["id"])
    assert [turn["role"] for turn in row["request"]["messages"]] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert (row["action"], row["result"]["claims"][0]["citations"][0]["doc_id"]) == ("emit", "tool:2")
    assert all(one.method == "POST" for one in fake.seen)


def test_the_model_is_told_when_the_user_did_not_see_its_last_reply(doors, fake):
    fake.says(WRONG, RIGHT)
    create = doors.open(fake, revise="never").responses.create
    first = create(**API.body(fake.model))
    second = create(**API.body(fake.model), previous_response_id=first.id)
    note, shown, asked = next(sent for sent in fake.requests if "previous_response_id" in sent)["input"]
    assert "did not see" in note["content"] and (shown["content"], asked["content"]) == (MESSAGE, QUESTION)
    assert "Paris" not in str(doors.stack.log.get(as_json(second.mstack)["id"])["request"])


@pytest.mark.parametrize("doors", ["wrapper"], indirect=True)
@pytest.mark.parametrize("is_known", [False, True])
def test_turns_that_the_log_lacks_are_fetched_from_the_provider(doors, fake, is_known):
    fake.files, client = {"shop.md": FACTS}, doors.open(fake, store_text=False)
    first = (client if is_known else bare(fake)).responses.create(
        model=fake.model, input=QUESTION, tools=SEARCH
    )
    reply = client.responses.create(model=fake.model, input="Say it again.", previous_response_id=first.id)
    assert (reply.output_text, cited(reply)) == (RIGHT, {"tool:2"})
    with pytest.raises(openai.NotFoundError):
        client.responses.create(model=fake.model, input="Again.", previous_response_id="resp_none")


def test_a_format_gives_a_parsed_answer_or_a_refusal(doors, fake):
    class Shop(BaseModel):
        shop: str

    parse = doors.open(fake).responses.parse
    fake.says('{"shop": "Leeds"}')
    fake.claims = lambda request: judges.verdict(("supported", [3]))
    assert parse(**API.body(fake.model), text_format=Shop).output_parsed == Shop(shop="Leeds")
    fake.claims = lambda request: judges.verdict(("contradicted", [3]))
    reply = parse(**API.body(fake.model), text_format=Shop)
    assert (reply.output_parsed, reply.output[-1].content[0].refusal) == (None, MESSAGE)


def test_a_reply_that_the_callers_cap_cut_is_withheld_as_incomplete(doors, fake):
    reply = doors.open(fake).responses.create(**API.body(fake.model), max_output_tokens=23)
    assert (reply.output_text, reply.incomplete_details.reason) == (MESSAGE, "max_output_tokens")


@pytest.mark.parametrize("doors", ["wrapper"], indirect=True)
def test_an_async_client_answers_and_streams(doors, fake):
    doors.open(fake)

    async def main():
        client = doors.stack.wrap(bare(fake, is_async=True))
        assert (await client.responses.create(**API.body(fake.model))).mstack.action == "emit"
        async with client.responses.stream(**API.body(fake.model)) as stream:
            assert (await stream.get_final_response()).output_text == RIGHT

    asyncio.run(main())


@pytest.mark.parametrize("bad", [{"input": [{"role": "user"}]}, {"input": 7}, {"input": ""}, {"tools": [{}]}])
def test_a_malformed_request_is_a_400_and_costs_nothing(doors, fake, bad):
    with pytest.raises(openai.BadRequestError):
        doors.open(fake).responses.create(**API.body(fake.model) | bad)
    assert not fake.requests


@only_server
@pytest.mark.parametrize("release", ["checked", "sentences", "at_once"])
def test_a_model_that_speaks_only_chat_serves_responses_too(doors, release):
    with FakeDeepSeek() as fake:
        fake.says(RIGHT, Reply(calls=[("look_up", {"q": 1})]), "Opened software cannot be returned.")
        client = doors.open(fake, release=release)
        first = API.final(client, API.body(fake.model))
        assert Response.model_validate(first.to_dict()).output_text == RIGHT and cited(first) == {"system:0"}
        call = API.final(client, API.body(fake.model) | {"tools": LOOK_UP}).output[-1]
        assert (call.name, call.arguments) == ("look_up", '{"q": 1}')
        later = client.responses.create(**API.body(fake.model), previous_response_id=first.id)
        assert later.mstack["action"] == "emit" and RIGHT in str(fake.accepted[-2]["messages"])
        assert sum(one.path.endswith("/responses") for one in fake.seen) == 2  # the first call, and a probe
        with pytest.raises(openai.BadRequestError, match="only tools that the caller runs"):
            client.responses.create(**API.body(fake.model), tools=SEARCH)


@only_server
def test_a_key_goes_on_only_from_its_own_responses(doors, fake):
    own = doors.open(fake, keys=KEYS)
    first, foreign = (
        own.responses.create(**API.body(fake.model)),
        bare(fake).responses.create(**API.body(fake.model)),
    )
    for client, id in ((doors.client(API, KEYS[1]), first.id), (own, foreign.id)):
        with pytest.raises(openai.NotFoundError, match="No response of yours"):
            client.responses.create(**API.body(fake.model), previous_response_id=id)
    assert (
        own.post("/feedback", body={"id": first.id, "correct": True}, cast_to=object)["id"]
        == first.mstack["id"]
    )


@only_server
@pytest.mark.parametrize(
    "field",
    [
        {"background": True},
        {"conversation": "conv_1"},
        {"prompt": {"id": "pmpt_1"}},
        {"tools": [{"type": "mcp", "server_label": "a", "server_url": "http://127.0.0.1:1"}]},
        {
            "input": [
                {"type": "computer_call_output", "call_id": "c", "output": {"file_id": "f"}},
                {"role": "user", "content": "Hi"},
            ]
        },
        {"input": [{"id": "msg_1"}, {"role": "user", "content": "Repeat that."}]},
        {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "file-1"}]}]},
        {"input": [{"role": "user", "content": [{"type": "input_image", "file_id": "file-1"}]}]},
    ],
)
def test_the_server_refuses_what_would_choose_a_server_or_a_stored_object(doors, fake, field):
    with pytest.raises(openai.BadRequestError):
        doors.open(fake).responses.create(**API.body(fake.model) | field)
    assert not fake.seen
