"""A reply keeps its fields and loses only API keys, whole or streamed."""

import itertools
import json
import random
import re

import pytest

from mstack.config import Endpoint
from mstack.providers import connect
from mstack.providers.base import Call
from mstack.providers.replies import from_chunks
from mstack.providers.secrets import Scrubber
from mstack.runtime.clock import Clock
from mstack.runtime.threads import wait
from tests.fakes import KEY, Reply
from tests.providers.hosted import ANSWER, QUESTION

ASKED = [{"role": "user", "content": QUESTION}]
TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}]


def samples(fake, messages=ASKED, n=1, params=None, **endpoint):
    call = Call(messages, n, 4000, 1.0, params=params or {})
    return wait(connect(Endpoint(**fake.endpoint, **endpoint)).complete(call, Clock(30))).samples


def relayed(fake, each=lambda part: None, **params):
    async def read():
        parts, headers = [], {}
        async for part in connect(Endpoint(**fake.endpoint)).relay({"messages": ASKED, **params}, headers):
            each(part)
            parts.append(part)
        return parts, headers

    return wait(read())


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("way", ["openai", "litellm-openai"])
def test_a_sample_keeps_its_own_choice_and_the_rest_of_the_reply(hosted, way, stream):
    fake = hosted(way)
    link = {"url": "https://example.com", "title": "Refunds", "start_index": 0, "end_index": 7}
    notes = [{"type": "url_citation", "url_citation": link}]
    fake.says(Reply("One.", annotations=notes), "Two.")
    (first,) = samples(fake, stream=stream)
    assert first.origin["choices"][0]["message"]["annotations"] == notes
    assert first.origin["id"].startswith("chatcmpl-0")
    assert first.origin["usage"]["completion_tokens_details"]["reasoning_tokens"] == 20
    assert first.origin["_headers"]["x-request-id"].startswith("req_")


def test_each_sample_has_only_its_own_choice(hosted):
    fake = hosted()
    fake.says("One.", "Two.")
    texts = [[choice["message"]["content"] for choice in one.origin["choices"]] for one in samples(fake, n=2)]
    assert texts == [["One."], ["Two."]]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("way", ["deepseek", "gemini", "litellm-anthropic"])
def test_a_tool_loop_goes_on_from_the_message_that_was_kept(hosted, way, stream):
    fake, params = hosted(way), {"tools": TOOLS}
    if way == "litellm-anthropic":
        fake.endpoint["model"] = f"litellm/anthropic/{fake.older_model}"
        params["thinking"] = {"type": "enabled", "budget_tokens": 1024}
    fake.says(Reply(calls=[("look_up", {"topic": "refunds"})]), ANSWER)
    (first,) = samples(fake, params=params, stream=stream)
    turn = first.origin["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": turn["tool_calls"][0]["id"], "content": "14 days"}
    assert samples(fake, [*ASKED, turn, result], params=params)[0].text == ANSWER
    assert ("c2lnbmVk" if way == "gemini" else "Let me think.") in json.dumps(fake.accepted[-1])


def test_no_field_of_a_kept_reply_holds_the_key(hosted):
    fake = hosted("deepseek")
    fake.says(Reply(f"It is {KEY}.", calls=[("look_up", {"key": KEY})], thinking=f"Hm, {KEY}."))
    (sample,) = samples(fake, params={"tools": TOOLS})
    kept = json.dumps([sample.origin, sample.tool_calls])
    assert KEY not in kept and "Hm, [key]." in kept


@pytest.mark.parametrize("way", ["openai", "litellm-openai", "litellm-anthropic", "litellm-gemini"])
def test_a_relayed_stream_arrives_while_it_is_written_and_without_the_key(hosted, way):
    fake, sent_by_then = hosted(way), []
    pieces = ["Refunds", " use", " the", " key ", KEY[:1], KEY[1:9], KEY[9:] + ".", " Yes", " s"]
    fake.says(Reply("".join(pieces), pieces=pieces))
    fake.word_delay = 0.05
    parts, headers = relayed(fake, lambda _: sent_by_then.append(len(fake.seen[0].sent)), stream=True)
    assert from_chunks(parts)["choices"][0]["message"]["content"] == "Refunds use the key [key]. Yes s"
    assert sent_by_then[0] < len(fake.seen[0].sent)
    assert "Refunds" in [choice["delta"].get("content") for part in parts for choice in part["choices"]]
    assert "_headers" not in parts[0]
    assert "content-type" in headers or way == "litellm-gemini"  # LiteLLM keeps none of that stream's


@pytest.mark.parametrize("stream", [False, True])
def test_relayed_logprobs_and_tool_calls_do_not_spell_the_key(hosted, stream):
    fake = hosted()
    fake.endpoint["model"] = f"openai/{fake.plain_model}"
    pieces = ["Use", " s", "o ", KEY[:9], KEY[9:], " now"]
    fake.says(Reply("".join(pieces), [("look_up", {"k": KEY})], pieces=pieces))
    parts, _ = relayed(fake, stream=stream, logprobs=True)
    choice = (from_chunks(parts) if stream else parts[0])["choices"][0]
    assert choice["message"]["tool_calls"][0]["function"]["arguments"] == '{"k": "[key]"}'
    spelt = "".join(entry["token"] for entry in (choice["logprobs"] or {"content": []})["content"])
    assert spelt == ("Use so  now" if stream else "")


def test_however_a_text_is_split_the_scrubber_loses_only_the_key():
    rng = random.Random(0)
    for _ in range(500):
        words = rng.choices([KEY, KEY[:12], "s", "sk", "asks", "día", "\n"], k=rng.randrange(8))
        is_glued = rng.random() < 0.3
        text, scrubber = ("" if is_glued else " ").join(words), Scrubber(KEY)
        cuts = [0, *sorted(rng.choices(range(len(text) + 1), k=rng.randrange(30))), len(text)]
        out = "".join(scrubber.feed(text[a:b]) for a, b in itertools.pairwise(cuts)) + scrubber.flush()
        expected = text.replace(KEY, "[key]")
        if is_glued:  # the first letters of a key in the middle of a word may show
            out, expected = (re.sub(r"[sk-]*\[key\]", "[key]", one) for one in (out, expected))
        assert out == expected
