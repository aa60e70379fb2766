"""A route that is calibrated with a token budget runs the local checks first, and buys the judge where it pays.

The local checker is scripted: it is sure of most replies, and cannot tell on those that say "roughly".
"""

import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import mstack
from mstack.config import Route
from mstack.evaluate.local.checker import LocalChecker
from mstack.loop.settings import TrafficStats
from mstack.request import from_row
from mstack.runtime.threads import wait
from tests.conftest import moves
from tests.judges import numbered, verdict


def row(number, is_right, is_hard):
    said = f"Parcel {number} weighs {'roughly ' * is_hard}{2 if is_right else 9} kg."
    return {
        "query": f"Tell me about parcel {number}.",
        "context": f"Parcel {number} weighs 2 kg. It is blue.",
        "response": f"{said} It is blue.",
        "correct": is_right,
    }


def checked(stack, number, is_right, is_hard):
    one = row(number, is_right, is_hard)
    return stack.check(one["response"], query=one["query"], context=one["context"])


@pytest.fixture
def read_locally(server, monkeypatch):
    """The replies that the local checker has read. This also sets up the route and its labelled file."""
    read = []

    async def check(self, question, answer, claims, evidence, meter):
        read.append(answer)
        score = 0.6 if "roughly" in answer else 0.05 if "9 kg" in answer else 0.98
        ruled = {"verdict": "supported" if score > 0.5 else "unsupported", "score": score}
        return mstack.Findings([replace(c, citations=[evidence.cite("0", 0, 6)], **ruled) for c in claims])

    def judge(request):
        is_wrong = re.search(r"\b9 kg", numbered(request, "C")[1])
        return verdict(("contradicted" if is_wrong else "supported", [1]), ("supported", [2]))

    monkeypatch.setattr(LocalChecker, "check", check)
    monkeypatch.setattr(Route, "embedder", None)  # so that no model loads
    server.claims, rng = judge, random.Random(0)
    route = {"judge": "openai/judge", "risk": {"alpha": 0.25}}
    Path("mstack.yaml").write_text(yaml.safe_dump({"routes": {"parcels": route}}))
    rows = (row(100 + i, rng.random() < 0.7, rng.random() < 0.3) for i in range(70))
    Path("rows.jsonl").write_text("".join(json.dumps(one) + "\n" for one in rows))
    return read


def test_only_a_policy_that_was_fitted_to_a_budget_spares_the_judge(read_locally, cli):
    stack = mstack.Stack.from_config()
    assert stack.calibrate("rows.jsonl").outcome == "certified"
    always = checked(stack, 500, True, False)
    assert (moves(always), read_locally) == (["check", "verify", "emit"], [])

    budget = always.usage.total_tokens // 2
    run = cli("calibrate", "--data", "rows.jsonl", "--budget", str(budget))
    assert (run.status, "70 of 70 rows are to be recorded" in run.err) == (0, True)
    before, after = (int(line.split()[3]) for line in run.out.splitlines()[1:3])
    assert after <= budget < before
    easy, wrong, hard, hard_and_wrong = (
        checked(stack, 501, is_right, is_hard) for is_hard in (False, True) for is_right in (True, False)
    )
    assert (moves(easy), easy.usage.calls, easy.guarantee.alpha) == (["check", "emit"], 0, 0.25)
    assert (moves(wrong), wrong.usage.calls) == (["check", "abstain"], 0)
    assert "the policy did not buy the judge" in wrong.reason
    assert moves(hard) == ["check", "verify", "emit"]
    assert moves(hard_and_wrong) == ["check", "verify", "abstain"]

    read_locally.clear()
    assert cli("policy", "rollback").status == 0
    assert (moves(checked(stack, 503, True, False)), read_locally) == (moves(always), [])


def test_a_budget_alone_spares_nothing(read_locally):
    route = {"judge": "openai/judge", "budget": {"mean_tokens": 100}}
    result = checked(mstack.Stack({"defaults": route}), 500, True, False)
    assert (moves(result), read_locally) == (["check", "verify", "emit"], [])


@pytest.mark.parametrize(
    ("more", "status"),
    [({}, "open"), ({"judge_when": "always"}, "barred"), ({"high_stakes": True}, "barred")],
)
def test_no_policy_can_spare_a_judge_that_the_route_demands(read_locally, more, status):
    route = Route(judge={"model": "openai/judge"}, budget={"mean_tokens": 100}, **more)
    recording, _ = wait(mstack.Stack().engine.record(from_row(row(500, True, False)), route, TrafficStats()))
    assert (recording.states["1"].status, bool(read_locally)) == (status, status == "open")
