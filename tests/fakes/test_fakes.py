"""The real SDKs read the fakes' replies, with strict validation, and get the services' refusals."""

import anthropic
import openai
import pytest

from tests.fakes import KEY, FakeAnthropic, FakeAzure, FakeDeepSeek, FakeGemini, FakeOpenAI, Reply

ASK = [{"role": "user", "content": "Capital of France?"}]
CALL = Reply(calls=[("look_up", {"city": "Paris"})])
TOOL = {"name": "look_up", "parameters": {"type": "object"}}


def client_of(fake):
    return openai.OpenAI(base_url=fake.url, api_key=KEY, max_retries=0, _strict_response_validation=True)


@pytest.mark.parametrize("kind", [FakeOpenAI, FakeAzure, FakeGemini, FakeDeepSeek])
def test_a_chat_tool_loop_runs_whole_and_streamed(kind):
    with kind() as fake:
        fake.says(CALL, "It is Paris.")
        asked = {"model": fake.model, "tools": [{"type": "function", "function": TOOL}]}
        turn = client_of(fake).chat.completions.create(messages=ASK, **asked).choices[0].message
        result = {"role": "tool", "tool_call_id": turn.tool_calls[0].id, "content": "Paris"}
        create = openai.OpenAI(base_url=fake.url, api_key=KEY).chat.completions.create
        chunks = create(messages=[*ASK, turn, result], stream=True, **asked)
        assert "".join(c.choices[0].delta.content or "" for c in chunks if c.choices) == "It is Paris."


@pytest.mark.parametrize(
    ("kind", "params", "error"),
    [
        (FakeOpenAI, {"mstack": {}}, "Unknown parameter"),
        (FakeOpenAI, {"max_tokens": 9}, "max_completion_tokens"),
        (FakeOpenAI, {"temperature": 0}, "temperature"),
        (FakeAzure, {"max_completion_tokens": 9}, "Could not finish"),
        (FakeGemini, {"store": False}, "Unknown name"),
        (FakeDeepSeek, {"n": 2}, "only n = 1"),
    ],
)
def test_chat_refusals(kind, params, error):
    with kind() as fake, pytest.raises(openai.BadRequestError) as refusal:
        client_of(fake).chat.completions.create(model=fake.model, messages=ASK, extra_body=params)
    assert error in refusal.value.response.text


def test_azure_serves_deployments():
    with FakeAzure() as fake:
        client = openai.AzureOpenAI(azure_endpoint=fake.root, api_key=KEY, api_version=fake.api_version)
        assert (
            client.chat.completions.create(model=fake.model, messages=ASK).choices[0].message.content
            == "Paris"
        )
        assert client.responses.create(model=fake.model, input="Hi").output_text == "Paris"


def test_responses_are_stored_chained_searched_and_streamed():
    with FakeOpenAI() as fake:
        responses, fake.files = client_of(fake).responses, {"atlas.md": "Paris is the capital."}
        fake.says(CALL, "It is Paris.")
        first = responses.create(model=fake.model, input="Capital?", tools=[{"type": "function", **TOOL}])
        with responses.stream(
            model=fake.model,
            previous_response_id=first.id,
            input=[{"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "Paris"}],
            tools=[{"type": "file_search", "vector_store_ids": ["vs_1"]}],
            include=["file_search_call.results"],
        ) as stream:
            second = stream.get_final_response()
        assert second.output_text == "It is Paris."
        assert second.output[1].results[0].text == "Paris is the capital."
        assert responses.retrieve(second.id).output[1].results is None
        items = openai.OpenAI(base_url=fake.url, api_key=KEY).responses.input_items.list(second.id, limit=3)
        assert [item.type for item in items] == [
            "function_call_output",
            "function_call",
            "reasoning",
            "message",
        ]
        unstored = responses.create(model=fake.model, input="Hi", store=False)
        with pytest.raises(openai.BadRequestError, match="not found"):
            responses.create(model=fake.model, input="And?", previous_response_id=unstored.id)


def test_anthropic_thinks_calls_cites_and_refuses():
    with FakeAnthropic() as fake:
        messages = anthropic.Anthropic(
            base_url=fake.url, api_key=KEY, _strict_response_validation=True
        ).messages
        fake.says(CALL, "It is Paris.")
        source = {"type": "text", "media_type": "text/plain", "data": "Paris is the capital. It is big."}
        ask = {
            "role": "user",
            "content": [{"type": "document", "source": source, "citations": {"enabled": True}}],
        }
        asked = {
            "model": fake.model,
            "max_tokens": 2000,
            "thinking": {"type": "enabled", "budget_tokens": 1024},
        }
        first = messages.create(messages=[ask], **asked)
        result = {"type": "tool_result", "tool_use_id": first.content[1].id, "content": "Paris"}
        turns = [ask, {"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
        with messages.stream(messages=turns, **asked) as stream:
            thought, said = stream.get_final_message().content
        assert (thought.thinking, said.text) == ("Let me think.", "It is Paris.")
        assert said.citations[0].cited_text == "Paris is the capital."
        with pytest.raises(anthropic.BadRequestError, match="user: Extra inputs"):
            messages.create(messages=ASK, extra_body={"user": "u"}, **asked)
