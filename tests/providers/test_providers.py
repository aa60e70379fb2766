"""Each provider quirk, through `answer`, against a server on loopback."""

import email.utils
import json
import math
import socket
import sys
import time
import traceback

import pytest

import mstack
from mstack.config import Endpoint
from mstack.providers import connect
from mstack.providers.base import Call
from mstack.providers.pacing import retry_after
from mstack.runtime.clock import Clock
from mstack.runtime.threads import wait
from tests import fakes
from tests.conftest import KEY, POLICY, notes, stack
from tests.server import Raw, choice, error, is_judge, token

QUESTION = "What is the capital of France?"


@pytest.fixture(params=["openai/scripted", "litellm/openai/scripted"])
def ask(request, server):
    def run(question=QUESTION, **route):
        return stack(**{"model": request.param, "base_url": server.url, "samples": [3], **route}).answer(
            question
        )

    return run


def test_one_call_gives_all_samples_and_usage_adds_up(server, ask):
    result = ask(price={"input": 2, "output": 8})
    assert (result.text, server.samples_asked()) == ("Paris", [3])
    assert result.usage.calls == len(server.requests)
    assert result.usage.total_tokens == server.billed
    assert result.usage.cost == pytest.approx(
        (2 * result.usage.prompt_tokens + 8 * result.usage.completion_tokens) / 1e6
    )
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"


def test_a_call_has_the_headers_that_the_sdk_itself_would_send(server, monkeypatch):
    import openai

    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: support")
    stack(base_url=server.url, samples=[1]).answer(QUESTION)
    with openai.OpenAI(base_url=server.url) as client:
        client.chat.completions.create(**server.requests[0])
    ours, theirs = server.headers[0], server.headers[-1]
    varying = {"content-length", "user-agent", *(name for name in theirs if name.startswith("x-stainless"))}
    assert {name: ours.get(name) for name in theirs.keys() - varying}.items() <= theirs.items()
    assert (ours["openai-organization"], ours["x-team"]) == ("org-1", "support")
    assert "openai-project" not in ours


@pytest.mark.parametrize("stream", [False, True])
def test_a_query_in_the_base_url_goes_with_each_call(monkeypatch, stream):
    monkeypatch.setenv("OPENAI_API_KEY", fakes.KEY)
    with fakes.FakeOpenAI() as fake:
        url = f"{fake.url}?api-version=2025-04-01&team=a%26b"
        stack(model="openai/gpt-4o", base_url=url, samples=[1], stream=stream).answer(QUESTION)
    assert {(seen.path, seen.status) for seen in fake.seen} == {("/v1/chat/completions", 200)}
    assert all(seen.query == {"api-version": ["2025-04-01"], "team": ["a&b"]} for seen in fake.seen)


def test_an_unknown_price_is_not_zero_and_litellm_knows_some(server):
    assert stack().answer(QUESTION).usage.cost is None
    assert stack(model="litellm/openai/gpt-4o-mini", base_url=server.url).answer(QUESTION).usage.cost > 0


@pytest.mark.parametrize("slots", [1, 2])
def test_missing_choices_are_asked_for_again_with_their_own_seeds(server, ask, slots):
    server.most_choices = slots
    result = ask(samples=[5])
    assert result.trace[0].k == 5
    assert len(server.samples_asked()) == math.ceil(5 / slots)
    assert len({request["seed"] for request in server.requests}) == len(server.requests)
    assert all(request["temperature"] > 0 for request in server.requests if not is_judge(request))
    assert f"gave {slots} of 5" in notes(result)


@pytest.mark.parametrize(
    ("name", "refusal"),
    [
        (
            "temperature",
            error(400, "Unsupported value: 'temperature' does not support 0.7", param="temperature"),
        ),
        ("temperature", error(400, "`temperature` is deprecated for this model.")),
        ("logprobs", error(400, "Logprobs is not enabled for models/flash")),
        ("logprobs", error(403, "You are not allowed to request logprobs from this model")),
        ("top_logprobs", error(400, "top_logprobs must be at most 2")),
        ("n", error(400, "Multiple candidates is not enabled for this model")),
        ("n", error(400, "n must be 1")),
        ("n", error(500, "n_cmpl cannot be greater than the number of slots")),
        ("n", Raw(422, {"detail": "Unsupported fields in the request: {'n'}"})),
        ("seed", error(400, 'Unknown name "seed": Cannot find field.')),
        ("max_tokens", error(400, "Use 'max_completion_tokens' instead.", param="max_tokens")),
    ],
)
@pytest.mark.parametrize("model", ["openai/scripted", "litellm/openai/scripted"])
def test_a_refused_parameter_is_dropped_remembered_and_traced(server, model, name, refusal):
    server.fault = lambda request: refusal if name in request else None
    same = stack(model=model, base_url=server.url, samples=[3], retries=0, answer_tokens=2048)
    for result in (same.answer(QUESTION), same.answer(QUESTION)):
        assert (result.action, result.trace[0].k) == ("emit", 3)
        assert f"refuses '{name}'" in notes(result)
    assert sum(name in request for request in server.requests) == 1
    assert all("max_tokens" in request or "max_completion_tokens" in request for request in server.requests)


def test_samples_differ_for_a_cache_even_with_no_seed(server, ask):
    server.most_choices = 1
    server.fault = lambda request: error(400, "seed is not supported") if "seed" in request else None
    ask(samples=[5])
    assert len({json.dumps(request) for request in server.requests}) == len(server.requests)


def test_litellms_own_refusals_are_handled_and_n_is_not_lost(server):
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn"}
    usage = {"input_tokens": 20, "output_tokens": 2}
    server.fault = lambda _: Raw(
        200, {**message, "content": [{"type": "text", "text": "Paris"}], "usage": usage}
    )
    route = {"base_url": server.url.removesuffix("/v1"), "api_key_env": "OPENAI_API_KEY", "samples": [3]}
    result = stack(model="litellm/anthropic/claude-haiku-4-5", judge_when="never", **route).answer(QUESTION)
    assert (result.text, result.trace[0].k) == ("Paris", 3)
    assert "refuses 'n'" in notes(result)


def test_another_bad_request_is_an_error_at_once(server, ask):
    server.fault = lambda _: error(400, "Invalid role in messages")
    with pytest.raises(mstack.ProviderError, match="Invalid role"):
        ask()
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        choice("<think>Is it Lyon? No.</think>\n\nParis"),
        choice("Is it Lyon? No.</think>Paris"),
        choice("Paris", reasoning_content="Is it Lyon?"),
        choice("Paris", reasoning="Is it Lyon?"),
    ],
)
def test_reasoning_is_not_part_of_the_answer(server, ask, reply):
    server.says(reply)
    assert ask().text == "Paris"


def test_content_may_be_a_list_of_parts(server):
    parts = [
        {"type": "thinking", "thinking": "Lyon?"},
        {"type": "text", "text": "Par"},
        {"type": "text", "text": "is"},
    ]
    server.says(choice(parts))
    assert stack().answer(QUESTION).text == "Paris"


def test_logprobs_are_aligned_with_the_answer(server, ask):
    tokens = [
        token("<think>", -5),
        token("Paris", -7),
        token("</think>", -5),
        token("Par", -0.1),
        token("is", -0.3),
    ]
    server.says({**choice("Paris", reasoning_content="Paris"), "logprobs": {"content": tokens}})
    assert ask().signals["token_probability"] == pytest.approx(math.exp(-0.2))


def test_logprobs_of_other_text_are_a_missing_signal(server, ask):
    server.says({**choice("Paris"), "logprobs": {"content": [token("Lyon", -0.1)]}})
    assert "token_probability" not in ask().signals


def test_a_very_unlikely_token_does_not_swamp_the_rest(server, ask):
    server.says(choice("Paris", logprob=-9999))
    signals = ask().signals
    assert 0 < signals["token_probability"] < 1e-9
    assert math.isfinite(signals["token_entropy"])


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (choice("The capital is", "length"), "cut off"),
        (choice("<think>It must be", "length"), "cut off"),
        (choice(None, refusal="I won't help with that."), "refused"),
        (choice("Par", "content_filter"), "content filter"),
        (choice("  "), "empty"),
        (choice(None, "tool_calls"), "empty"),
        (choice("", "tool_calls"), "empty"),
    ],
)
def test_no_broken_reply_is_a_confident_answer(server, ask, reply, reason):
    server.says(reply)
    result = ask(min_confidence=0)
    assert (result.action, result.confidence) == ("abstain", 0)
    assert reason in result.reason


def test_a_filtered_prompt_is_an_abstention(server, ask):
    server.fault = lambda _: error(
        400, "The prompt was filtered", code="content_filter", type="content_filter"
    )
    assert "content filter" in ask().reason


def test_an_error_as_the_finish_reason_is_not_a_stop(server, ask):
    server.says(choice("Par", "error"))
    with pytest.raises(mstack.ProviderError, match="ended in an error"):
        ask()


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Too many tokens", code="context_length_exceeded"),
        error(500, "the request exceeds the available context size"),
        error(400, "This model's maximum context length is 2048 tokens. Your messages have 3000."),
        error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
    ],
)
def test_a_prompt_that_is_too_long_is_bad_input_and_not_retried(server, refusal):
    server.fault = lambda _: refusal
    with pytest.raises(mstack.InputError, match="too long"):
        stack().answer(QUESTION)
    assert len(server.requests) == 1


def test_a_server_that_drops_text_is_flagged(server, ask):
    assert "dropped text" not in notes(ask("Some words. " * 300 + QUESTION))
    server.usage = lambda usage: {**usage, "prompt_tokens": 64, "total_tokens": 70}
    assert "dropped text" in notes(ask("Some words. " * 300 + QUESTION))


def test_reasoning_tokens_are_billed(server):
    server.usage = lambda usage: {**usage, "total_tokens": usage["total_tokens"] + 500}
    assert stack().answer(QUESTION).usage.total_tokens == server.billed + 500 * len(server.requests)


def test_missing_usage_is_estimated_on_the_high_side(server):
    server.usage = lambda usage: None
    result = stack().answer(QUESTION)
    assert result.usage.total_tokens >= server.billed
    assert "estimated" in notes(result)


def test_a_stream_gives_its_text_and_the_usage_of_its_last_chunk(server, ask):
    server.most_choices = 1
    server.says("It is Paris, on the Seine.")
    result = ask(stream=True)
    assert (result.text, result.usage.total_tokens) == ("It is Paris, on the Seine.", server.billed)


def test_a_server_that_streams_unasked_is_understood(server):
    server.always_streams = True
    assert stack().answer(QUESTION).text == "Paris"


@pytest.mark.parametrize("status", [408, 409, 429, 500, 502, 503])
def test_a_passing_failure_is_retried(server, ask, status):
    server.fails(error(status, "busy"), error(status, "busy"))
    result = ask()
    assert (result.text, server.samples_asked()) == ("Paris", [3, 3, 3])
    assert "Tried again" in notes(result)


@pytest.mark.parametrize(
    "body",
    [
        "<html>Bad gateway</html>",
        '{"choices": [{"mess',
        {"choices": []},
        {"error": {"message": "upstream"}},
        [1],
        'data: {"choices": [{"delta": {"content": "Ly"}}]}\n\n',
    ],
)
def test_a_garbled_reply_is_retried(server, body):
    server.fails(Raw(200, body))
    assert stack(samples=[3]).answer(QUESTION).text == "Paris"
    assert server.samples_asked() == [3, 3]


def test_a_provider_that_stays_down_is_an_error_after_one_layer_of_retries(server, ask):
    server.fault = lambda _: error(503, "overloaded")
    with pytest.raises(mstack.ProviderError, match="after 4 tries"):
        ask()
    assert len(server.requests) == 4


def test_a_closed_port_is_an_error(server, ask):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(mstack.ProviderError, match="after 2 tries"):
            ask(base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1", retries=1)


@pytest.mark.parametrize("headers", [{"retry-after-ms": "300", "Retry-After": "500"}, {"Retry-After": "0.3"}])
def test_retry_after_is_honoured(server, ask, headers):
    server.fails(error(429, "slow down", headers))
    ask()
    assert server.times[1] - server.times[0] >= 0.3


def test_retry_after_as_a_date_or_as_nonsense():
    assert 50 < retry_after({"retry-after": email.utils.formatdate(time.time() + 100, usegmt=True)}) <= 100
    assert [retry_after({"retry-after": value}) for value in ("soon", "nan", "-4")] == [None, None, 0]


def test_a_wait_past_the_time_cap_is_not_sat_out(server, ask):
    server.fault = lambda _: error(429, "slow down", {"Retry-After": "3600"})
    with pytest.raises(mstack.ProviderError, match="wait 3600 s"):
        ask()
    assert len(server.requests) == 1


def test_no_quota_is_permanent(server, ask):
    server.fault = lambda _: error(429, "You exceeded your current quota", type="insufficient_quota")
    with pytest.raises(mstack.ProviderError, match="quota") as caught:
        ask()
    assert (len(server.requests), caught.value.permanent) == (1, True)


def everything_stored(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file()).decode("latin-1")


@pytest.mark.parametrize("key", [KEY, "plainsecret77"])
@pytest.mark.parametrize("status", [400, 401, 429, 500])
def test_an_echoed_key_is_in_no_error_and_no_file(server, ask, home, monkeypatch, status, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    server.fault = lambda _: error(status, f"Incorrect API key provided: {key}.")
    with pytest.raises(mstack.ProviderError) as caught:
        ask()
    seen, link = "".join(traceback.format_exception(caught.value)), caught.value
    while link := link.__context__:
        seen += repr(link)
    assert "Incorrect API key provided: [key]" in seen
    assert key not in seen + everything_stored(home)


def test_an_echoed_key_is_in_no_result(server, ask, home):
    server.fails(error(500, f"Failed for {KEY}"))
    server.says(choice(f"Your key is {KEY}", logprob=-0.1))
    server.judge = lambda _: f"Yes. {KEY}"
    stored = json.dumps(ask(sure_confidence=1).to_dict()) + everything_stored(home)
    assert "Your key is [key]" in stored
    assert KEY not in stored


def test_a_missing_key_is_named(server, monkeypatch):
    with pytest.raises(mstack.ConfigError, match="set TEAM_KEY"):
        stack(api_key_env="TEAM_KEY").answer(QUESTION)
    with pytest.raises(mstack.ConfigError, match="ANTHROPIC_API_KEY"):
        stack(model="litellm/anthropic/claude-haiku-4-5", base_url=server.url).answer(QUESTION)
    assert not server.requests
    monkeypatch.delenv("OPENAI_API_KEY")
    assert stack().answer(QUESTION).text == "Paris"  # a server of one's own may need none
    server.fault = lambda _: error(401, "Unauthorized")
    with pytest.raises(mstack.ConfigError, match="set OPENAI_API_KEY"):
        stack().answer(QUESTION)


def test_a_key_is_trimmed_and_a_damaged_one_is_not_shown(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    stack().answer(QUESTION)
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    monkeypatch.setenv("OPENAI_API_KEY", f"“{KEY}”")
    with pytest.raises(mstack.ConfigError, match="not ASCII") as caught:
        stack().answer(QUESTION)
    assert KEY not in str(caught.value)


def test_the_litellm_extra_is_named_when_it_is_missing(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "litellm", None)
    with pytest.raises(mstack.ConfigError, match="litellm extra"):
        stack(model="litellm/openai/scripted", base_url=server.url).answer(QUESTION)


def test_a_judge_of_its_own_is_the_only_model_that_check_calls(server):
    stack().check("The shop is in Leeds.", context=POLICY)
    assert not server.requests
    result = stack(judge="openai/strict", sure_confidence=1).check("The shop is in Leeds.", context=POLICY)
    assert [(request["model"], is_judge(request)) for request in server.requests] == [("strict", True)]
    assert result.steps[0].score == 1


def test_a_small_window_lowers_the_reply_cap(server, ask):
    refusal = error(
        400, "This model's maximum context length is 2048 tokens (22 in the messages, 2048 in the completion)"
    )
    server.fault = lambda request: refusal if request["max_tokens"] > 2026 else None
    assert "capped replies at 512" in notes(ask(answer_tokens=2048))
    server.fault = lambda _: refusal
    with pytest.raises(mstack.InputError, match="too long"):
        ask(answer_tokens=2048)


def test_one_callers_large_cap_does_not_lower_anothers(server):
    refusal = error(400, "This model's maximum context length is 8000 tokens, and max_tokens is too large")
    server.fault = lambda request: refusal if request["max_tokens"] > 7000 else None
    provider = connect(Endpoint(model="openai/scripted"))
    for cap in (9000, 5000, 7500, 5000, 9000):
        call = Call([{"role": "user", "content": QUESTION}], 1, cap, 0.7)
        wait(provider.complete(call, Clock(30)))
    assert [r["max_tokens"] for r in server.requests] == [9000, 2000, 5000, 7500, 2000, 5000, 2000]


def test_only_what_an_error_refuses_is_dropped(server):
    def validate(request):
        detail = [{"loc": ["body", "seed"], "msg": "Extra inputs are not permitted", "input": request}]
        if len(server.requests) == 1:
            return error(500, "GPU temperature too high")
        return Raw(422, {"detail": detail}) if "seed" in request else None

    server.fault = validate
    stack().answer(QUESTION)
    assert server.requests[0].keys() - server.requests[2].keys() == {"seed"}


def test_replies_that_end_in_an_error_are_billed_and_capped(server):
    server.says(choice("word " * 100, "error"))
    with pytest.raises(mstack.ProviderError) as caught:
        stack(budget={"max_tokens": 280}, retries=9).answer(QUESTION)
    assert caught.value.usage.total_tokens == server.billed <= 280


def test_a_password_that_is_a_common_word_stays_in_answers(server, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    server.says("postgres")
    assert stack().answer("What is the default user?").text == "postgres"


def test_a_missing_key_is_told_before_documents_are_read(server, tmp_path):
    with pytest.raises(mstack.ConfigError, match="TEAM_KEY"):
        stack(api_key_env="TEAM_KEY").answer(QUESTION, context=tmp_path / "gone.txt")


def test_a_billed_reply_with_no_choices_counts_against_the_cap(server):
    server.fault = lambda _: Raw(
        200, {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 800}}
    )
    with pytest.raises(mstack.ProviderError) as caught:
        stack(budget={"max_tokens": 1000}).answer(QUESTION)
    assert (caught.value.usage.total_tokens, len(server.requests)) == (900, 1)


def test_samples_that_a_server_leaves_out_of_its_usage_are_billed(server):
    """llama.cpp reports the tokens of the first choice alone."""
    server.reply = lambda request: choice("1802 or so", logprob=-0.1)
    server.usage = lambda usage: {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}
    result = stack(samples=[4], sure_confidence=0.5).answer("When was it built?")
    assert (result.usage.calls, result.usage.completion_tokens) == (1, 12)


def test_a_hung_call_is_tried_again_within_the_time_cap(server):
    server.fault = lambda request: server.hang() if len(server.requests) == 1 else None
    result = stack(call_timeout_s=1, samples=[1]).answer("What is the capital of France?")
    assert "call_timeout_s" in notes(result) and result.trace[0].draft == "Paris"
