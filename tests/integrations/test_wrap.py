"""What is particular to `mstack.wrap`."""

import asyncio
import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

import mstack
from mstack.loop.message_sources import states_facts
from tests import world
from tests.conftest import stack
from tests.serve.test_compatible import ASK, disagrees
from tests.server import error, prompt_of


def ask(client, **settings):
    return client.chat.completions.create(**{"model": "mine", "messages": ASK} | settings)


def test_one_line_wraps_a_client_and_leaves_the_original_alone(server):
    server.says("1007")
    original = openai.OpenAI(api_key="sk-callers-own", default_headers={"x-team": "a"})
    client = mstack.wrap(mstack.wrap(original))
    reply = ask(client.with_options(timeout=9), extra_headers={"x-trace": "1"})
    assert isinstance(client, openai.OpenAI) and isinstance(reply.mstack, mstack.Result)
    assert reply.mstack.model == "openai/mine" and reply.mstack.usage.calls == len(server.requests) > 1
    assert {(h["authorization"], h["x-team"], h["x-trace"]) for h in server.headers} == {
        ("Bearer sk-callers-own", "a", "1")
    }
    mstack.feedback(reply.mstack.id, correct=True)

    raw = client.chat.completions.with_raw_response.create(model="mine", messages=ASK)
    assert raw.parse().mstack.id == raw.headers["x-request-id"]
    assert ask(client, stream=True).mstack.action == "emit"
    assert not hasattr(ask(original), "mstack")


def test_other_methods_pass_through(server):
    server.fails(error(418, "A teapot"))
    with pytest.raises(openai.APIStatusError, match="teapot"):
        mstack.wrap(openai.OpenAI()).embeddings.create(model="e", input="text")
    assert [request["input"] for request in server.requests] == ["text"]


def test_the_clients_retries_are_the_only_ones(server):
    server.fault = lambda request: error(503, "Busy", {"retry-after-ms": 1})
    with pytest.raises(openai.InternalServerError, match="Busy"):
        ask(mstack.wrap(openai.OpenAI(max_retries=1)))
    assert len(server.requests) == 2


def test_errors_of_m_stacks_own_are_also_its_errors(server):
    with pytest.raises(mstack.InputError, match="empty") as caught:
        ask(mstack.wrap(openai.OpenAI()), messages=[{"role": "user", "content": ""}])
    assert caught.value.status_code == 400
    with pytest.raises(mstack.InputError, match="not str"):
        mstack.wrap("client")


def lockers(server):
    server.reply, server.delay = lambda request: world.code(int(prompt_of(request).split()[-1][:-1])), 0.2
    return [[{"role": "user", "content": world.question(i)}] for i in range(20)]


def test_threads_share_a_client_and_each_gets_its_own_reply(server):
    client, questions = mstack.wrap(openai.OpenAI()), lockers(server)
    with ThreadPoolExecutor(20) as threads:
        replies = list(threads.map(lambda messages: ask(client, messages=messages), questions))
    assert [reply.choices[0].message.content for reply in replies] == list(map(world.code, range(20)))


def test_an_async_client_answers_streams_and_stops_when_cancelled(server):
    questions = lockers(server)

    async def main():
        client = mstack.wrap(openai.AsyncOpenAI())
        replies = await asyncio.gather(*(ask(client, messages=messages) for messages in questions))
        assert [reply.mstack.text for reply in replies] == list(map(world.code, range(20)))
        assert (
            "".join([chunk.choices[0].delta.content or "" async for chunk in await ask(client, stream=True)])
            == "1007"
        )
        server.fails(error(401, "Bad key"))
        with pytest.raises(openai.AuthenticationError):
            await ask(client)
        server.requests.clear()
        task = asyncio.ensure_future(ask(client))
        while not server.requests:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.sleep(1)
        assert len(server.requests) == 1

    asyncio.run(main())


def test_a_shadow_decision_can_be_awaited_and_its_failure_never_reaches_the_reply(server):
    disagrees(server)
    routes = stack(mode="shadow")

    async def main():
        stream = await ask(routes.wrap(openai.AsyncOpenAI()), stream=True)
        assert [chunk.choices[0].delta.content async for chunk in stream] == ["0", None]
        return await stream.mstack

    assert asyncio.run(main()).action == "abstain"
    reply = ask(
        routes.wrap(openai.OpenAI()), messages=[{"role": "system", "content": "There is no question."}]
    )
    assert reply.choices[0].message.content and '"action":"pending"' in reply.model_dump_json()
    with pytest.raises(mstack.InputError, match="no message has the role"):
        reply.mstack.result(30)


def test_a_program_that_ends_at_once_still_logs_its_shadow_decision(server):
    server.says("1007")
    program = f"""
import mstack, openai
client = mstack.Stack({{"defaults": {{"mode": "shadow"}}}}).wrap(openai.OpenAI())
print(client.chat.completions.create(model="mine", messages={ASK}).mstack.id)"""
    id = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.strip()
    assert stack().log.get(id)["action"] == "emit"


@pytest.mark.parametrize(
    ("text", "is_a_source"),
    [
        ("You are a helpful assistant.", False),
        ("You're Acme's support agent. Be brief, and never promise a refund. Today is 4 May 2026.", False),
        ("# Rules\n- Always answer in English.\n- If you are unsure, say so.", False),
        ("You are a clerk. Refunds are paid within 14 days.", True),
        ("Answer from this: the shop is in Leeds.", True),
        ('{"plan": "Team", "price": 40}', True),
    ],
)
def test_a_system_message_is_a_source_only_if_it_states_facts(text, is_a_source):
    assert states_facts(text) == is_a_source


def test_a_shadow_stream_that_is_closed_at_its_finish_is_decided_on(server):
    server.says("1007")
    with ask(stack(mode="shadow").wrap(openai.OpenAI()), stream=True) as stream:
        next(chunk for chunk in stream if chunk.choices[0].finish_reason)
    assert stream.mstack.result(30).action == "emit"


def test_a_shadow_stream_can_be_read_in_parts_and_is_decided_on_when_dropped(server):
    server.says("It is 1007")
    stream = ask(stack(mode="shadow").wrap(openai.OpenAI()), stream=True)
    pending, first = stream.mstack, next(iter(stream))
    assert isinstance(stream, openai.Stream) and first.choices[0].delta.content == "It"
    next(chunk for chunk in stream if chunk.choices[0].finish_reason)
    del stream
    gc.collect()
    assert pending.result(30).text == "It is 1007"
