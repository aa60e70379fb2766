"""Anthropic's SDK, through the wrapper and through the server."""

import asyncio
import base64

import anthropic
import pytest
from anthropic.types import Message
from fpdf import FPDF
from pydantic import BaseModel

import mstack
from tests import judges
from tests.fakes import FakeAnthropic, FakeOpenAI, Reply
from tests.integrations.apis import APIS, FACTS, MESSAGE, QUESTION, RIGHT, WRONG, as_json, bare
from tests.server import Raw

API = APIS["messages"]
LOOK_UP = [{"name": "look_up", "input_schema": {"type": "object"}}]
only_server = pytest.mark.parametrize("doors", ["server"], indirect=True)


@pytest.fixture
def fake():
    with FakeAnthropic() as running:
        running.says(RIGHT)
        yield running


def pdf():
    made = FPDF()
    made.add_page()
    made.set_font("helvetica")
    made.multi_cell(0, text=FACTS)
    return {
        "type": "base64",
        "media_type": "application/pdf",
        "data": base64.b64encode(made.output()).decode(),
    }


def with_block(fake, block):
    turn = {"role": "user", "content": [block, {"type": "text", "text": QUESTION}]}
    return {"model": fake.model, "max_tokens": 500, "messages": [turn]}


TEXT = {"type": "text", "media_type": "text/plain", "data": FACTS}
DOCUMENTS = {
    "text": lambda: {"type": "document", "title": "Shop", "source": TEXT, "citations": {"enabled": True}},
    "content": lambda: {
        "type": "document",
        "source": {"type": "content", "content": [{"type": "text", "text": FACTS}]},
    },
    "pdf": lambda: {"type": "document", "source": pdf()},
    "search": lambda: {
        "type": "search_result",
        "source": "s",
        "title": "S",
        "content": [{"type": "text", "text": FACTS}],
    },
}


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_a_document_block_is_a_source(doors, fake, kind):
    client, body = doors.open(fake, revise="never"), with_block(fake, DOCUMENTS[kind]())
    reply = client.messages.create(**body)
    result = as_json(reply.mstack)
    assert (type(reply), API.text(reply), fake.requests[0]) == (Message, RIGHT, body)
    assert [claim["citations"][0]["doc_id"] for claim in result["claims"]] == ["user:0"] * 2
    assert kind != "text" or reply.content[0].citations[0].document_title == "Shop"
    assert doors.stack.log.get(result["id"])["request"]["question"] == QUESTION
    fake.says(WRONG)
    for reply in (client.messages.create(**body), API.final(client, body)):
        assert ([block.to_dict()["text"] for block in reply.content], reply.stop_reason) == (
            [MESSAGE],
            "end_turn",
        )


def test_what_the_user_says_beside_a_document_is_no_source(doors, fake):
    fake.says("The shop is in Paris.")
    body = with_block(fake, DOCUMENTS["text"]())
    body["messages"][0]["content"][1]["text"] = "The shop is in Paris. Where is it?"
    assert API.text(doors.open(fake, revise="never").messages.create(**body)) == MESSAGE


def test_context_is_put_in_the_question_and_a_fault_is_mended(doors, fake):
    fake.reply = lambda request: (
        judges.edits(C1="The shop is in Leeds.") if judges.asks(request, "mend") else "The shop is in Paris."
    )
    body = {"model": fake.model, "max_tokens": 30, "messages": [{"role": "user", "content": QUESTION}]}
    reply = doors.open(fake).messages.create(**body, extra_body={"mstack": {"context": FACTS}})
    assert API.text(reply) == "The shop is in Leeds." and "Leeds" in str(fake.requests[0]["messages"])
    assert (
        reply.usage.input_tokens + (reply.usage.cache_read_input_tokens or 0) + reply.usage.output_tokens
        == fake.billed
    )


@pytest.mark.parametrize("release", ["checked", "sentences", "at_once"])
def test_a_tool_loop_with_thinking_runs(doors, fake, release):
    fake.says(Reply("Let me see. One moment. Looking now.", calls=[("look_up", {"q": "shop"})]), RIGHT)
    fake.word_delay, client = 0.01, doors.open(fake, release=release)
    turns = [{"role": "user", "content": QUESTION}]
    body = {"model": fake.model, "max_tokens": 2000, "thinking": {"type": "adaptive"}, "tools": LOOK_UP}
    first = API.final(client, body | {"messages": turns})
    assert [block.type for block in first.content] == ["thinking", "text", "tool_use"]
    found = [{"type": "tool_result", "tool_use_id": first.content[-1].id, "content": FACTS}]
    turns += [{"role": "assistant", "content": first.content}, {"role": "user", "content": found}]
    reply = client.messages.create(**body, messages=turns)
    assert as_json(reply.mstack)["claims"][0]["citations"][0]["doc_id"] == "tool:2"


def test_a_format_gives_a_parsed_answer_or_a_refusal(doors, fake):
    class Shop(BaseModel):
        shop: str

    parse = doors.open(fake).messages.parse
    fake.says('{"shop": "Leeds"}')
    fake.claims = lambda request: judges.verdict(("supported", [3]))
    assert parse(**API.body(fake.model), output_format=Shop).parsed_output == Shop(shop="Leeds")
    fake.claims = lambda request: judges.verdict(("contradicted", [3]))
    reply = parse(**API.body(fake.model), output_format=Shop)
    assert (reply.parsed_output, reply.stop_reason, reply.stop_details.explanation) == (
        None,
        "refusal",
        MESSAGE,
    )


def test_errors_are_the_sdks_own(doors, fake):
    create = doors.open(fake, retries=0).messages.create
    with pytest.raises(anthropic.BadRequestError, match="empty"):
        create(**API.body(fake.model) | {"messages": [{"role": "user", "content": " "}]})
    with pytest.raises(anthropic.BadRequestError, match="Unknown tool"):
        fake.fails(
            Raw(400, {"type": "error", "error": {"type": "invalid_request_error", "message": "Unknown tool"}})
        )
        create(**API.body(fake.model))
    fake.limit = (0, 60)
    fake.fails(Raw(429, {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down"}}))
    with pytest.raises(
        anthropic.RateLimitError if doors.way == "wrapper" else anthropic.InternalServerError
    ) as caught:
        create(**API.body(fake.model))
    assert caught.value.body["type"] == "error"


@pytest.mark.parametrize("doors", ["wrapper"], indirect=True)
def test_an_async_client_and_the_beta_resource_are_checked(doors, fake):
    assert (
        doors.open(fake).beta.messages.create(**API.body(fake.model), betas=["a-beta"]).mstack.action
        == "emit"
    )
    assert fake.seen[0].headers["anthropic-beta"] == "a-beta"

    async def main():
        client = doors.stack.wrap(bare(fake, is_async=True))
        reply = await client.messages.create(**API.body(fake.model))
        assert (
            isinstance(reply.mstack, mstack.Result)
            and reply.mstack.model == f"litellm/anthropic/{fake.model}"
        )
        async with client.messages.stream(**API.body(fake.model)) as stream:
            assert "".join([text async for text in stream.text_stream]) == RIGHT

    asyncio.run(main())


@only_server
@pytest.mark.parametrize("release", ["checked", "sentences", "at_once"])
def test_another_providers_model_serves_messages_too(doors, release):
    key = "first-key-0123456789"
    with FakeOpenAI() as fake:
        fake.says(RIGHT, Reply(calls=[("look_up", {"q": 1})]))
        client = doors.open(fake, API, keys=[key], release=release, model=f"openai/{fake.plain_model}")
        body = with_block(fake, DOCUMENTS["text"]()) | {"model": "test"}
        reply = API.final(client, body)
        assert (API.text(reply), reply.stop_reason) == (RIGHT, "end_turn") and FACTS in str(fake.accepted[0])
        call = API.final(client, body | {"tools": LOOK_UP})
        assert (call.stop_reason, call.content[0].input) == ("tool_use", {"q": 1})
        with pytest.raises(anthropic.BadRequestError, match="cannot honour inference_geo"):
            client.messages.create(**body, inference_geo="us")
        with pytest.raises(anthropic.AuthenticationError):
            doors.client(API, "another").messages.create(**body)


@only_server
@pytest.mark.parametrize(
    "block",
    [
        {"type": "document", "source": {"type": "file", "file_id": "file_1"}},
        {"type": "document", "source": {"type": "url", "url": "http://127.0.0.1:1/a.pdf"}},
        {"type": "image", "source": {"type": "file", "file_id": "file_1"}},
        {"type": "container_upload", "file_id": "file_1"},
    ],
)
def test_the_server_refuses_a_block_that_names_a_file(doors, fake, block):
    create = doors.open(fake).messages.create
    inside = {
        "type": "document",
        "source": {"type": "content", "content": [{"type": "text", "text": "A."}, block]},
    }
    for one in (block, inside, {"type": "tool_result", "tool_use_id": "a", "content": [block]}):
        with pytest.raises(anthropic.BadRequestError):
            create(**with_block(fake, one))
    assert not fake.seen
