"""Each test fails if a library changes an interface that it does not promise to keep."""

import inspect

import openai
from pydantic import BaseModel

from tests.proxy import OFFLINE


def test_litellm_keeps_a_guardrails_mark_on_a_reply_and_out_of_its_json(monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    from litellm.types.utils import ModelResponse

    from mstack.guardrail.chat import marked_copy

    original = ModelResponse()
    original.hidden_params = {"response_cost": 2}
    marked = marked_copy(marked_copy(original, "first"), "second")
    assert marked_copy(marked, "first") is marked_copy(marked.model_copy(), "second") is None
    assert marked_copy(original, "first") and marked_copy(ModelResponse(), "first")
    assert marked.hidden_params["response_cost"] == 2
    assert marked.model_dump() == original.model_dump()
    assert marked_copy(ModelResponse(**marked.model_dump(), mstack_guardrails=["first"]), "first")


def test_the_openai_sdk_sends_each_chat_call_through_post_with_the_options_that_the_wrapper_reads():
    from mstack.integrations.wrapper import _RAW

    calls = []

    class Client(openai.OpenAI):
        def post(self, path, **call):
            calls.append((path, call["options"]))

    class Code(BaseModel):
        code: int

    chat, asked = Client(api_key="none").chat.completions, {"model": "m", "messages": []}
    chat.create(**asked, extra_body={"mstack": {}})
    chat.parse(**asked, response_format=Code)
    chat.with_raw_response.create(**asked)
    paths, (plain, parsed, raw) = zip(*calls, strict=True)
    assert set(paths) == {"/chat/completions"}
    assert plain["extra_json"] == {"mstack": {}}
    assert callable(parsed["post_parser"])
    assert _RAW in map(str.lower, raw["headers"])
    assert "idempotency_key" in inspect.get_annotations(openai.RequestOptions)
