"""With the guardrail on by default, no endpoint of a real LiteLLM proxy gives text that nothing checked."""

import asyncio
import inspect
import re
from contextlib import suppress
from types import SimpleNamespace
from typing import get_args

import httpx
import pytest
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from tests import fakes
from tests.proxy import KEY, OFFLINE, proxy_at

ASKED = [{"role": "user", "content": "Where is the shop?"}]
CHAT = {"model": "gpt", "messages": ASKED}
CONTENTS = {"contents": [{"role": "user", "parts": [{"text": "Where?"}]}]}
SIGNED = {"Authorization": f"Bearer {KEY}"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    with fakes.FakeOpenAI() as fake:
        reached = {"model": f"openai/{fake.model}", "api_base": fake.url, "api_key": fakes.KEY}
        ours = {"guardrail": "mstack.guardrail.Guardrail", "mode": "post_call", "default_on": True}
        config = {
            "model_list": [{"model_name": "gpt", "litellm_params": reached}],
            "guardrails": [
                {"guardrail_name": "m", "litellm_params": ours | {"mstack_unchecked": ["/mistral"]}}
            ],
        }
        # Whatever got past the guardrail would reach the fake, and no real service.
        variables = {
            f"{vendor}_API_{name}": value
            for vendor in ("OPENAI", "ANTHROPIC", "GEMINI", "MISTRAL")
            for name, value in (("BASE", fake.root), ("KEY", fakes.KEY))
        }
        variables["OPENAI_BASE_URL"] = fake.url
        with (
            proxy_at(folder, config, **variables) as url,
            httpx.Client(base_url=url, headers=SIGNED, timeout=60) as client,
        ):
            yield client, fake, folder / "proxy.log"


@pytest.fixture
def proxy(running):
    running[1].seen.clear()
    return running


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/completions", {"model": "gpt", "prompt": "Where?"}),
        ("/v1/completions", {"model": "gpt", "prompt": "Where?", "stream": True}),
        ("/v1beta/models/gpt:generateContent", CONTENTS),
        ("/v1beta/models/gpt:streamGenerateContent", CONTENTS),
        ("/v1beta/interactions", {"model": "gpt", "input": "Where?"}),
        ("/v1/responses/compact", {"model": "gpt", "input": "Where?"}),
        ("/v1/responses/resp_1", None),
        ("/v1/realtime/client_secrets", {"model": "gpt", "session": {"type": "realtime", "model": "gpt"}}),
        ("/openai_passthrough/v1/chat/completions", CHAT),
        ("/openai_passthrough/v1/chat/completions", CHAT | {"stream": True}),
        ("/anthropic/v1/messages", CHAT | {"max_tokens": 9}),
        (f"/gemini/v1beta/models/gpt:generateContent?key={KEY}", CONTENTS),
        ("/queue/chat/completions", CHAT | {"priority": 0}),
        ("/rag/query", CHAT | {"retrieval_config": {"vector_store_id": "vs_1"}}),
        ("/v1/rag/query", CHAT | {"retrieval_config": {"vector_store_id": "vs_1"}, "stream": True}),
        ("/v1/threads/t/runs", {"assistant_id": "a", "custom_llm_provider": "openai"}),
        ("/openai/v1/live/sessions", {"session": {"model": "gpt"}}),
    ],
)
def test_what_cannot_be_checked_is_refused_before_any_model_is_called(proxy, path, body):
    client, fake, _ = proxy
    reply = client.post(path, json=body) if body else client.get(path)
    assert (reply.status_code, fake.seen) == (400, []) and "cannot check what this endpoint" in reply.text


def test_no_batch_is_started(proxy):
    client, fake, output = proxy
    before = output.read_text().count("cannot check what this endpoint")
    batch = {"input_file_id": "f", "endpoint": "/v1/chat/completions", "completion_window": "24h"}
    # Here LiteLLM needs its database client to word an error, so the cause is only in its log.
    assert client.post("/v1/batches", json=batch).is_error and fake.seen == []
    assert output.read_text().count("cannot check what this endpoint") > before


@pytest.mark.parametrize("path", ["/v1/realtime", "/v1/responses", "/v1/live/sessions"])
def test_a_socket_reaches_no_model(proxy, path):
    client, fake, _ = proxy
    url = f"{str(client.base_url).replace('http', 'ws')}{path}?model=gpt"
    said = []
    with pytest.raises(WebSocketException) as raised, connect(url, additional_headers=SIGNED) as socket:
        with suppress(WebSocketException):  # the proxy may have refused already, and its reason is still read
            socket.send('{"type": "response.create", "model": "gpt", "input": "Where?"}')
        while True:
            said.append(socket.recv(30))
    assert fake.seen == [] and re.search("cannot check|HTTP 403", f"{said}{raised.value}")


def test_what_writes_no_answer_or_is_listed_goes_by(proxy):
    client, fake, _ = proxy
    client.post("/v1/embeddings", json={"model": "gpt", "input": "Where?"})
    reply = client.post("/mistral/v1/chat/completions", json=CHAT | {"model": fake.model})
    assert [one.path.rpartition("/")[2] for one in fake.seen] == ["embeddings", "completions"]
    assert reply.status_code == 200 and "mstack" not in reply.text


@pytest.fixture
def guardrail(monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    from mstack.guardrail import Guardrail

    return Guardrail(guardrail_name="m")


def test_of_all_litellms_call_types_none_that_writes_goes_by_nor_does_a_new_one(guardrail):
    import litellm
    from litellm.proxy import route_llm_request

    from mstack.guardrail.endpoints import dialect_of

    routed = re.findall(r'^ +"(_?a\w+)",$', inspect.getsource(route_llm_request), re.MULTILINE)
    known = {
        *routed,
        *get_args(litellm.types.utils.CallTypesLiteral),
        *(one.value for one in litellm.CallTypes),
    }
    caller = SimpleNamespace(request_route="/somewhere")

    def goes_by(call_type):
        try:
            return (
                asyncio.run(guardrail.async_pre_call_hook(caller, None, {"model": "m"}, call_type)) and True
            )
        except litellm.BadRequestError:
            return False

    passing = {name for name in known if not dialect_of(name) and goes_by(name)}
    writes = "completion|generate_content|realtime|pass_?through|websocket|create_(batch|interaction|run)|_thread|message|query|get_responses"
    assert len(known) > 150 and {"aembedding", "arerank", "image_generation", "acreate_file"} <= passing
    assert [name for name in passing if re.search(writes, name)] == []
    assert not any(map(goes_by, ["atell_a_story", "aembedding_and_answer", "avector_store_answer", ""]))


def test_a_checked_call_whose_reply_has_a_new_form_does_not_go_by(guardrail):
    import litellm

    data = CHAT | {"litellm_logging_obj": SimpleNamespace(call_type="acompletion")}

    async def chunks():
        yield "The shop is in York."

    async def streamed():
        return [one async for one in guardrail.async_post_call_streaming_iterator_hook(None, chunks(), data)]

    for call in (lambda: guardrail.async_post_call_success_hook(data, None, {"text": "York"}), streamed):
        with pytest.raises(litellm.InternalServerError, match="could not be checked"):
            asyncio.run(call())
