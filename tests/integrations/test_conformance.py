"""The same requests, bare and through M-Stack. Every field is kept, unless the manual lists it."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conftest import ROOT
from tests.fakes import FakeAnthropic, FakeAzure, FakeDeepSeek, FakeGemini, FakeOpenAI, Reply
from tests.integrations.apis import APIS, FACTS, RIGHT, bare

MANUAL = (ROOT / "docs" / "apis.md").read_text("utf-8")
LISTED = {
    side: {
        name
        for row in re.findall(rf"^\| {side} \|([^|]*)\|", MANUAL, re.M)
        for name in re.findall(r"`([\w.]+)`", row)
    }
    for side in ("request", "reply")
}
SCHEMA = {
    "type": "object",
    "properties": {"q": {"type": "string"}},
    "required": ["q"],
    "additionalProperties": False,
}
FUNCTION = {"name": "look_up", "description": "Finds a thing.", "parameters": SCHEMA, "strict": True}
TOOLS = {"tools": [{"type": "function", "function": FUNCTION}], "tool_choice": "auto"}
PRIVATE = {"store": False, "safety_identifier": "u-1", "prompt_cache_key": "k", "service_tier": "default"}
OPENAI = PRIVATE | {"reasoning_effort": "low", "max_completion_tokens": 25_000, "verbosity": "low"} | TOOLS
CITED = {
    "type": "url_citation",
    "url_citation": {"url": "https://a.test", "title": "A", "start_index": 0, "end_index": 7},
}
CASES = {
    "openai": (FakeOpenAI, "chat", OPENAI),
    "azure": (FakeAzure, "chat", OPENAI),
    "gemini": (
        FakeGemini,
        "chat",
        {"temperature": 0.3, "top_p": 0.9, "stop": ["END"], "max_tokens": 900} | TOOLS,
    ),
    "deepseek": (FakeDeepSeek, "chat", {"max_tokens": 900, "frequency_penalty": 0.1} | TOOLS),
    "responses": (
        FakeOpenAI,
        "responses",
        PRIVATE
        | {
            "reasoning": {"effort": "low", "summary": "auto"},
            "max_output_tokens": 25_000,
            "truncation": "auto",
        }
        | {"include": ["reasoning.encrypted_content"], "metadata": {"a": "b"}, "text": {"verbosity": "low"}}
        | {"tools": [{"type": "function", **FUNCTION}], "parallel_tool_calls": False},
    ),
    "anthropic": (
        FakeAnthropic,
        "messages",
        {"thinking": {"type": "adaptive"}, "metadata": {"user_id": "u-1"}, "stop_sequences": ["END"]}
        | {"system": [{"type": "text", "text": FACTS, "cache_control": {"type": "ephemeral"}}]}
        | {"tools": [{"name": "look_up", "input_schema": SCHEMA}], "output_config": {"effort": "low"}},
    ),
}


def leaves(data, path=""):
    """Each value that is set, by its path. The fakes number their ids, so those are made alike."""
    if isinstance(data, dict | list):
        items = data.items() if isinstance(data, dict) else enumerate(data)
        return {k: v for key, value in items for k, v in leaves(value, f"{path}.{key}".lstrip(".")).items()}
    return {} if data is None else {path: re.sub(r"\d{6}$", "", data) if isinstance(data, str) else data}


def unlisted(before, after, side):
    before, after = leaves(before), leaves(after)
    # A reply may gain a field. Empty text counts as none, as beside a tool call.
    paths = before.keys() | (after.keys() if side == "request" else set())
    changed = {path for path in paths if before.get(path) != after.get(path, "")}
    return {path for path in changed if not any(f"{path}.".startswith(f"{name}.") for name in LISTED[side])}


@pytest.mark.parametrize("said", ["text", "a tool call"])
@pytest.mark.parametrize("release", [None, "checked", "at_once"])
@pytest.mark.parametrize("case", CASES)
def test_every_field_of_the_request_and_the_reply_is_kept(doors, case, release, said):
    kind, name, fields = CASES[case]
    api = APIS[name]

    def ask(client):
        if release:
            return api.final(client, body).model_dump(exclude={"mstack"}, warnings=False), {}
        raw = api.resource(client).with_raw_response.create(**body)
        return raw.parse().model_dump(exclude={"mstack"}, warnings=False), dict(raw.headers)

    with kind() as fake:
        notes = [CITED] if case == "openai" else None
        fake.says(
            Reply(RIGHT, annotations=notes) if said == "text" else Reply(calls=[("look_up", {"q": "shop"})])
        )
        body = api.body(fake.model) | fields
        body |= {"stream_options": {"include_usage": True}} if release and name == "chat" else {}
        expected, headers = ask(bare(fake))
        got, passed = ask(doors.open(fake, release=release or "checked"))
        sent, through = fake.accepted[:2]
    assert unlisted(sent, through, "request") == set()
    assert not {
        path for path in leaves(sent).keys() - leaves(through).keys() if not path.startswith("stream")
    }
    assert unlisted(expected, got, "reply") == set()
    if not release:
        assert passed["x-mstack-id"] and (
            fake.id_header not in headers or passed[fake.id_header][:4] == "req_"
        )
        plain = {"connection", "content-length"}
        assert doors.way == "server" or headers.keys() - plain <= passed.keys()


def test_the_comparison_finds_a_lost_field():
    assert unlisted({"choices": [{"reasoning": "a"}], "id": "a"}, {"choices": [{}], "id": "b"}, "reply") == {
        "choices.0.reasoning"
    }


@pytest.mark.parametrize("kind", [FakeDeepSeek, FakeGemini])
@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_loop_can_send_the_reply_back(doors, kind, stream):
    api = APIS["chat"]
    with kind() as fake:
        fake.says(Reply(calls=[("look_up", {"q": "shop"})]), RIGHT)
        client, body = doors.open(fake), api.body(fake.model) | TOOLS
        called = (
            (api.final(client, body) if stream else client.chat.completions.create(**body)).choices[0].message
        )
        result = {"role": "tool", "tool_call_id": called.tool_calls[0].id, "content": FACTS}
        turn = called.model_dump(
            exclude_none=True,
            exclude={"parsed": True, "tool_calls": {0: {"index": True, "function": {"parsed_arguments"}}}},
        )
        assert (
            api.text(client.chat.completions.create(**body | {"messages": [*body["messages"], turn, result]}))
            == RIGHT
        )


def test_a_withheld_reply_keeps_none_of_the_models_reasoning(doors, api, fake):
    fake.says(Reply("The shop is in Paris.", thinking="It must be Paris."))
    more = {"responses": {"reasoning": {"summary": "auto"}}, "messages": {"thinking": {"type": "adaptive"}}}
    body = api.body(fake.model) | more.get(type(api).__name__.lower(), {})
    reply = api.resource(doors.open(fake, revise="never")).create(**body)
    assert "Paris" not in reply.model_dump_json(exclude={"mstack"}, warnings=False)


def test_privacy_settings_hold_for_the_judges_call(doors):
    for case, kept in {
        "responses": {"store": False, "safety_identifier": "u-1", "reasoning": {"effort": "low"}},
        "anthropic": {"metadata": {"user_id": "u-1"}, "inference_geo": "us"},
        "openai": {"store": False, "safety_identifier": "u-1", "reasoning_effort": "low"},
    }.items():
        kind, name, _ = CASES[case]
        with kind() as fake:
            fake.says(RIGHT)
            APIS[name].resource(doors.open(fake)).create(**APIS[name].body(fake.model) | kept)
            assert len(fake.accepted) == 2 and all(sent.items() >= kept.items() for sent in fake.requests)


@pytest.mark.parametrize("doors", ["wrapper"], indirect=True)
def test_a_wrapped_client_that_retries_waits_out_a_rate_limit(doors):
    with FakeGemini() as fake, ThreadPoolExecutor() as threads:
        fake.says(RIGHT)
        create = doors.open(fake).with_options(max_retries=1).chat.completions.create
        create(**APIS["chat"].body(fake.model))
        fake.limit = (2, 1)
        replies = threads.map(lambda _: create(**APIS["chat"].body(fake.model)), range(3))
        assert [reply.mstack.action for reply in replies] == ["emit"] * 3
        assert sum(one.status == 429 for one in fake.seen) >= 2
