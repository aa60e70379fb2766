"""Caps, long prompts and rate limits, against the strict fakes."""

import asyncio
import json
import os

import openai
import pytest

import mstack
from mstack.providers.base import estimate_tokens
from tests import judges
from tests.conftest import POLICY, notes, stack
from tests.fakes import KEY, Reply
from tests.providers.hosted import ANSWER, QUESTION, WAYS
from tests.server import Raw, error

CAPS = {"max_tokens", "max_completion_tokens"}


def filler(tokens):
    """A handbook of this many tokens, as the fakes count them, with the policy in its middle."""
    line = "Shelf {} holds the spare parts that the workshop keeps for older machines, and a clerk counts them each spring before the auditors come to look at the stock and sign the books."
    lines = [line.format(n) for n in range(tokens * 4 // len(line))]
    return "\n\n".join([*lines[::2], POLICY, *lines[1::2]])


@pytest.mark.parametrize("way", WAYS)
def test_each_service_answers_and_judges_after_long_reasoning(hosted, way):
    fake = hosted(way)
    fake.thinking_tokens = 7000
    result = stack(**fake.route).answer(QUESTION, context=POLICY)
    assert (result.action, result.text) == ("emit", ANSWER)
    assert result.usage.total_tokens == fake.billed
    answer = fake.accepted[0]
    if way != "litellm-anthropic":  # which needs one, so LiteLLM sends the model's own limit
        assert not CAPS & answer.keys() and "max_output_tokens" not in answer.get("generationConfig", {})


def test_anthropic_gets_no_top_level_user_and_litellm_fetches_no_beta_headers(hosted, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "")
    monkeypatch.delenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS")
    fake = hosted("litellm-anthropic")
    assert stack(**fake.route, params={"user": "u7"}).answer(QUESTION, context=POLICY).action == "emit"
    assert [body["metadata"] for body in fake.requests] == [{"user_id": "u7"}] * 2
    assert os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] == "True"


def test_a_callers_cap_is_sent_whole_or_the_trace_says_why_not(hosted):
    fake = hosted()
    result = stack(**fake.route, answer_tokens=120_000).answer(QUESTION, context=POLICY)
    assert fake.accepted[0]["max_completion_tokens"] == 120_000 and "lowered" not in notes(result)
    result = stack(**fake.route, answer_tokens=25_000, budget={"max_tokens": 9000}).answer(QUESTION)
    assert "budget.max_tokens lowered the reply's cap from 25000" in notes(result)


@pytest.mark.parametrize("text", ["Refunds take two weeks. ", "Возврат занимает две недели. "])
def test_a_budget_holds_against_a_model_that_would_think_for_ever(hosted, text):
    fake = hosted()
    fake.thinking_tokens = 10**6
    result = stack(**fake.route, budget={"max_tokens": 8000}).answer(text * 400 + QUESTION)
    assert "cut off" in result.reason and 4000 < fake.billed <= 8000


@pytest.mark.parametrize("way", ["azure", "litellm-azure"])
def test_azures_400_for_a_cut_reply_is_a_cut_reply(hosted, way):
    fake = hosted(way)
    fake.says(Reply(ANSWER, thinking_tokens=900))
    result = stack(**fake.route, answer_tokens=500).answer(QUESTION, context=POLICY)
    assert result.action == "abstain" and "cut off" in result.reason
    assert result.usage.completion_tokens == 500


@pytest.mark.parametrize(
    ("text", "tokens"),  # as OpenAI's o200k_base counts them
    [
        ("You can return any unopened item within thirty days, and we will refund the price in full.", 19),
        ("Вы можете вернуть любой нераспечатанный товар в течение тридцати дней, и мы вернём деньги.", 25),
        ("您可以在三十天内退回任何未拆封的商品，我们将全额退款。", 21),
        ("def total(items):\n    return sum(item.price * item.count for item in items if item.count)\n", 20),
        ("2026-03-14,48213,1299.50,17\n2026-03-15,48377,84.00,3\n", 33),
    ],
)
def test_the_estimate_is_close(text, tokens):
    assert 0.9 * tokens <= estimate_tokens(text) <= 1.45 * tokens


def asked_with(place, text):
    """The messages and the options of a request that has the text in this place."""
    ask = {"role": "user", "content": QUESTION}
    call = {"id": "c1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    used = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": text},
    ]
    turns = [
        {"role": ("user", "assistant")[n % 2], "content": part} for n, part in enumerate(text.split("\n\n"))
    ]
    return {
        "system": ([{"role": "system", "content": text}, ask], {}),
        "tool": ([ask, *used], {}),
        "question": ([{"role": "user", "content": f"{text}\n\n{QUESTION}"}], {}),
        "turns": ([{"role": "system", "content": POLICY}, *turns, ask], {}),
        "context": ([ask], {"mstack": {"context": text}}),
    }[place]


def wrapped_reply(fake, place, tokens):
    client = stack(local_checks=False).wrap(openai.OpenAI(base_url=fake.url, api_key=KEY))
    messages, extra = asked_with(place, filler(tokens))
    return client.chat.completions.create(model=fake.model, messages=messages, extra_body=extra)


@pytest.mark.parametrize("place", ["system", "tool", "question", "turns", "context"])
def test_no_default_refuses_200_000_tokens(hosted, place):
    fake = hosted()
    fake.claims = lambda request: judges.verdict(("supported", line_of(request)))
    reply = wrapped_reply(fake, place, 200_000)
    assert (reply.mstack.action, reply.choices[0].message.content) == ("emit", ANSWER)
    assert place == "context" or len(json.dumps(fake.accepted[-1])) > 800_000  # the judge saw all of it


def line_of(request):
    return [number for number, text in judges.numbered(request, "E").items() if text == ANSWER][:1]


@pytest.mark.parametrize("place", ["system", "tool", "question", "turns"])
def test_a_prompt_that_just_fits_the_window_is_judged_on_an_excerpt(hosted, place):
    fake = hosted()
    fake.window = 11_300 if place == "turns" else 10_400
    reply = wrapped_reply(fake, place, 10_000)
    assert (reply.mstack.action, reply.choices[0].message.content) == ("emit", ANSWER)
    assert "nearest passages" in notes(reply.mstack)
    brief = fake.accepted[-1]["messages"][1]["content"].partition("The reply:")[0]
    assert QUESTION in brief and ANSWER in brief


@pytest.mark.parametrize("way", ["openai", "gemini", "litellm-gemini"])
def test_callers_share_the_wait_for_a_rate_limit_and_none_fails(hosted, way):
    fake = hosted(way)
    same = stack(**fake.route, retries=1, concurrency=2)  # calls that are in flight cannot be held back
    same.answer(QUESTION, context=POLICY)  # it learns what the service refuses
    fake.limit = (4, 0.25)

    async def ask():
        return await asyncio.gather(*(same.aanswer(QUESTION, context=POLICY) for _ in range(16)))

    assert {result.action for result in asyncio.run(ask())} == {"emit"}
    assert sum(one.status == 429 for one in fake.seen) < 32  # fewer than one for each call


def test_a_429_with_no_wait_is_queued_once_the_model_has_answered(hosted):
    fake = hosted()
    same = stack(**fake.route, retries=1)
    same.answer(QUESTION, context=POLICY)
    fake.fails(*[error(429, "Too many requests")] * 4)
    assert same.answer(QUESTION, context=POLICY).action == "emit"


def test_the_queue_ends_at_the_time_cap(hosted):
    fake = hosted()
    fake.fault = lambda _: error(429, "Too many requests", {"retry-after-ms": 300})
    with pytest.raises((mstack.ProviderError, mstack.OutOfTime)):
        stack(**fake.route, budget={"timeout_s": 1}).answer(QUESTION)
    assert len(fake.requests) <= 4


@pytest.mark.parametrize("way", ["gemini", "litellm-gemini"])
def test_geminis_quota_for_the_day_is_permanent_and_keeps_its_text(hosted, way):
    fake = hosted(way)
    same = stack(**fake.route)
    fake.limit, fake.quota = (1, 60), "GenerateRequestsPerDayPerProjectPerModel"
    with pytest.raises(mstack.ProviderError, match="exceeded your current quota") as caught:
        same.answer(QUESTION, context=POLICY)
    assert caught.value.permanent and sum(one.status == 429 for one in fake.seen) == 1


def test_an_error_in_a_list_keeps_its_text(hosted):
    fake = hosted("gemini")
    fake.fails(Raw(400, [{"error": {"code": 400, "message": "User location is not supported."}}]))
    with pytest.raises(mstack.ProviderError, match=r"400: User location is not supported\.$"):
        stack(**fake.route).answer(QUESTION)


def test_calls_that_wait_for_a_turn_do_not_each_find_out_what_is_refused(hosted):
    fake = hosted("gemini")
    same = stack(**fake.route, concurrency=1)

    async def ask():
        return await asyncio.gather(*(same.aanswer(QUESTION, context=POLICY) for _ in range(6)))

    fake.delay = 0.05
    assert {result.action for result in asyncio.run(ask())} == {"emit"}
    assert sum(one.status == 400 for one in fake.seen) == 1
