"""`mstack doctor`, on the strict fakes of hosted providers. It says nothing of any real model's skill."""

import json
from pathlib import Path

import pytest

from mstack.health.doctor.trials import QUESTION, RIGHT, SOURCE, WRONG
from tests.conftest import stack
from tests.fakes import KEY, FakeAnthropic, FakeAzure, FakeDeepSeek, FakeGemini, FakeOpenAI, Reply
from tests.judges import verdict
from tests.server import Raw, error

PRICE = {"input": 2, "output": 10}
tickets = []
ticket = tickets.append


def obliging(body):
    asked = json.dumps(body["messages"])
    return Reply(calls=[("get_ready", {})]) if body.get("tools") else RIGHT if QUESTION in asked else "ready"


@pytest.fixture
def start(monkeypatch):
    running = []
    monkeypatch.setenv("TRIED_KEY", KEY)

    def one(kind=FakeOpenAI):
        running.append(fake := kind())
        fake.reply = obliging
        return fake

    yield one
    for fake in running:
        fake.close()


def at(fake, model=None, vendor="openai", **more):
    own = {"model": f"{vendor}/{model or fake.model}", "base_url": fake.url, "api_key_env": "TRIED_KEY"}
    return own | {"retries": 0} | more


@pytest.fixture
def doctor(cli):
    def run(route, *flags):
        Path("mstack.yaml").write_text(json.dumps({"routes": {"shop": route}}))
        done = cli("doctor", *flags)
        assert KEY not in done.out + done.err
        if flags == ("--json",):
            found = json.loads(done.out)
            assert done.status == (not found["ok"])
            return found
        return done

    return run


def advice(found, level):
    return {one["setting"]: one["text"] for one in found["advice"] if one["level"] == level}


@pytest.mark.parametrize(
    ("kind", "model", "vendor", "lacks"),
    [
        (FakeOpenAI, FakeOpenAI.plain_model, "openai", set()),
        (FakeOpenAI, None, "openai", {"temperature", "logprobs"}),
        (FakeAzure, None, "openai", {"temperature", "logprobs"}),
        (FakeDeepSeek, None, "openai", {"n", "logprobs", "json_schema"}),
        (FakeGemini, None, "openai", {"n", "seed", "logprobs"}),
        (FakeAnthropic, None, "litellm/anthropic", {"n", "logprobs", "seed", "temperature"}),
    ],
)
def test_it_says_what_each_provider_supports_in_a_few_calls(start, doctor, home, kind, model, vendor, lacks):
    fake = start(kind)
    found = doctor(at(fake, model, vendor), "--json")
    (tried,) = found["models"]
    assert {name for name, has in tried["supports"].items() if not has} == lacks
    assert (tried["roles"], tried["passes_right"], tried["withholds_wrong"]) == (
        ["answers", "judges"],
        True,
        True,
    )
    assert found["ok"] and ("samples" in advice(found, "hint")) == ("n" in lacks)
    assert (len(fake.accepted), found["tokens"]) == (8, fake.billed) and not home.exists()


def test_the_cost_is_that_of_a_real_request(start, doctor):
    route = at(start(), price=PRICE, local_checks=False)
    cost, real = doctor(route, "--json")["request"], stack(**route).answer(QUESTION, context=SOURCE).usage
    assert (cost["calls"], cost["prompt_tokens"], cost["dollars"]) == (2, real.prompt_tokens, real.cost)
    said = doctor(route).out
    assert f"${1000 * real.cost:.2f} for 1,000" in said and "lacks: logprobs, temperature" in said


def test_it_sends_no_document_keeps_the_privacy_settings_and_opens_no_ticket(start, doctor):
    fake = start()
    Path("secret.md").write_text("The code word is Zanzibar.")
    route = at(fake, docs="secret.md", params={"store": False}, on_abstain=f"{__name__}:ticket")
    assert doctor(route, "--json")["ok"]
    stack().finish_audits()
    assert "Zanzibar" not in json.dumps(fake.requests) and not tickets
    assert all(body["store"] is False for body in fake.requests)


def test_each_judge_of_a_list_is_tried_on_its_own(start, doctor):
    model, down, lenient, harsh, garbled = (start() for _ in range(5))
    down.fault = lambda _: error(500, "Down for repairs.")
    lenient.claims = lambda _: verdict("no_claim", answers="chat")
    harsh.claims = lambda _: verdict("unsupported")
    garbled.claims = lambda _: "Looks fine to me."
    found = doctor(at(model, judge=[at(one) for one in (down, lenient, harsh, garbled)]), "--json")
    errors = " ".join(one["text"] for one in found["advice"] if one["level"] == "error")
    for said in ("Down for repairs", "passed 90 days", "withheld a reply that copies", "no readable verdict"):
        assert said in errors
    # Once in its own trial, and once as the first judge of the whole request.
    assert len(down.requests) == 2 and [one["roles"] for one in found["models"]] == [
        ["answers"],
        *[["judges"]] * 4,
    ]


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"model": "openai/retired"}, "HTTP 404"),
        ({"api_key_env": "UNSET_KEY"}, "set UNSET_KEY"),
        ({"docs": "gone.md"}, "gone.md"),
        ({"verifiers": ["gone.py:check"]}, "Cannot load the plug-in"),
        ({"on_abstain": "gone.py:ticket"}, "Cannot load the plug-in"),
        ({"budget": {"max_tokens": 20}}, "budget.max_tokens"),
    ],
)
def test_a_fault_in_the_settings_is_named(start, doctor, change, says):
    done = doctor(at(start()) | change)
    assert done.status == 1 and says in done.out.partition("  error: ")[2]


def test_a_wrong_key_and_a_log_that_cannot_be_signed_are_both_named(start, doctor, home):
    stack().check("Hello!")
    (home / "signing.key").unlink()
    (fake := start()).key = "another"
    errors = advice(doctor(at(fake), "--json"), "error")
    assert (
        "HTTP 401" in errors["model"] and "signing key is needed" in errors[None] and len(fake.requests) == 1
    )


def test_it_says_what_would_save_cost_or_replies(start, doctor):
    fake = start()
    fake.thinking_tokens = 300
    fake.fault = lambda seen: (
        Raw(502, "No streams through this gateway.") if fake.requests[-1].get("stream") else None
    )
    hints = advice(doctor(at(fake, budget={"max_tokens": 6000}), "--json"), "hint")
    assert hints.keys() == {"judge", "release", "price", "params", "budget.max_tokens"}
    assert "300 billed tokens" in hints["params"]
    fake.fails()
    tuned = at(fake, price=PRICE, params={"reasoning_effort": "low"})
    assert "Nothing to change." in doctor(tuned | {"judge": at(fake, price=PRICE)}).out


def test_a_wrong_answer_to_the_sample_is_an_error(start, doctor):
    (fake := start()).says(WRONG)
    found = doctor(at(fake, revise="never"), "--json")
    assert "was withheld" in advice(found, "error")[None] and not found["models"][0]["supports"]["tools"]


def test_a_local_route_costs_nothing_and_loads_nothing(doctor):
    found = doctor({}, "--json")
    assert (found["models"], found["tokens"], advice(found, "hint").keys()) == ([], 0, {"model", "judge"})
