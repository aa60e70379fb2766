"""Calls on a wrapped client that generate text and are not checked."""

import warnings

import anthropic
import openai
import pytest

import mstack
from mstack.integrations.unchecked import UncheckedWarning
from tests.conftest import stack
from tests.server import Raw

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

CONTEXT = {"extra_body": {"mstack": {"context": "Private."}, "other": 1}}
GENERATING = {
    "completions": lambda o, a: o.completions.create(model="m", prompt="Hi", **CONTEXT),
    "background": lambda o, a: o.responses.create(model="m", input="Hi", background=True, **CONTEXT),
    "conversation": lambda o, a: o.responses.create(model="m", input="Hi", conversation="conv_1", **CONTEXT),
    "batches": lambda o, a: o.batches.create(
        completion_window="24h", endpoint="/v1/responses", input_file_id="f", **CONTEXT
    ),
    "runs": lambda o, a: o.post("/threads/thread_1/runs", body={}, cast_to=object),
    "/new": lambda o, a: o.post("/new", body={"model": "m"}, cast_to=object),
    "messages/batches": lambda o, a: a.messages.batches.create(requests=[], **CONTEXT),
    "WebSocket connections of responses": lambda o, a: o.responses.connect(),
    "WebSocket connections of realtime": lambda o, a: o.beta.realtime.connect(model="m"),
}


def clients(server, **route):
    server.fault, routes = lambda request: Raw(200, {"data": [{"embedding": [0.0]}]}), stack(**route)
    return routes.wrap(openai.OpenAI()), routes.wrap(anthropic.Anthropic(base_url=server.url, api_key="k"))


@pytest.mark.parametrize("name", GENERATING)
def test_it_warns_once_and_the_mstack_field_stays_here(server, name):
    both = clients(server)
    with pytest.warns(UncheckedWarning, match=name) as caught:
        GENERATING[name](*both)
        GENERATING[name](*(one.with_options(timeout=9) for one in both))
    assert sum(one.category is UncheckedWarning for one in caught) == 1
    assert not any("mstack" in sent for sent in server.requests)


@pytest.mark.parametrize("name", GENERATING)
def test_a_route_can_refuse_it(server, name):
    with pytest.raises(mstack.InputError, match="on_unchecked"):
        GENERATING[name](*clients(server, on_unchecked="raise"))
    assert not server.requests


def test_calls_that_generate_no_text_pass_in_silence(server):
    first, second = clients(server, on_unchecked="raise")
    with warnings.catch_warnings(action="error"):
        first.embeddings.create(model="e", input="text", **CONTEXT)
        first.moderations.create(model="m", input="text")
        first.responses.input_tokens.count(model="m", input="text")
        first.batches.create(completion_window="24h", endpoint="/v1/embeddings", input_file_id="f")
        second.messages.count_tokens(model="m", messages=[])
    assert (
        len(server.requests) == 5 and server.requests[0]["other"] == 1 and "mstack" not in server.requests[0]
    )
