"""With the default settings and a claims judge, a reply waits for no local model."""

import dataclasses
import random
import threading

import openai
import pytest

from benchmarks.local import latency
from mstack.loop.moves.assess import unassessed
from mstack.providers import base
from mstack.runtime import threads
from tests.conftest import POLICY, moves, stack

REPLY = "The shop is in Leeds. Refunds are paid within 14 days."
# More passages than the route's 5, so that retrieval has to choose.
LONG_POLICY = " ".join([POLICY, *(f"Locker {n} stands on floor {n} of the east hall." for n in range(120))])


def test_a_judged_reply_needs_nothing_of_the_model_thread(server):
    server.says(REPLY)
    routes = stack(budget={"timeout_s": 20})
    client = routes.wrap(openai.OpenAI())
    messages = [{"role": "system", "content": LONG_POLICY}, {"role": "user", "content": "Describe the shop."}]
    routes.answer("Describe the shop.", context=POLICY)  # which imports the SDK, on that thread
    taken, release = threading.Event(), threading.Event()
    holding = threads.start(threads.compute(lambda: (taken.set(), release.wait(60))))
    taken.wait(60)
    try:
        results = [
            routes.answer("Describe the shop.", context=POLICY),
            client.chat.completions.create(model="scripted", messages=messages).mstack,
        ]
        assert not holding.done()
    finally:
        release.set()
    for result in results:
        assert moves(result) == ["sample", "verify", "emit"] and result.checked
        assert all(claim.citations for claim in result.claims)
        assert result.to_dict() == dataclasses.asdict(result)


def test_a_belief_is_tested_while_the_model_and_the_judge_work(server, monkeypatch):
    tested, in_time = threading.Event(), []

    def denial(belief, corpus, checkers):
        tested.set()
        return corpus.documents[0].cite_span(0, 10)

    monkeypatch.setattr("mstack.conversation.disputes.denial", denial)
    server.says(REPLY)
    server.fault = lambda request: in_time.append(tested.wait(30))
    result = stack().answer("I know that refunds take 90 days. Describe the shop.", context=POLICY)
    assert in_time == [True, True] and result.action == "emit"
    assert [one.statement for one in result.discrepancies] == ["Refunds take 90 days."]


@pytest.mark.parametrize("way", latency.WAYS)
def test_the_benchmark_runs_its_replies_past_the_judge(way):
    found = latency.added(way, count=3, judge_s=0)
    assert found["judge_calls"] >= 1 and 0 < found["median_s"] <= found["most_s"]


def test_counting_tokens_by_paragraph_gives_the_count_of_the_whole():
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices(["\n", "\n\n", " ", "\t", "word", "12", "?!", "Ж", "\u00a0"], k=30))
        assert base.estimate_tokens(text) == max(len(base._TOKEN.findall(text)), -(-len(text) // 4))


@pytest.mark.parametrize(
    "route",
    [
        {"local_checks": False},
        {"local_checks": False, "verifiers": ["arithmetic"]},
        {"verdict": "yes_no", "judge_when": "always"},
    ],
)
def test_a_reply_that_the_judge_faults_does_not_pass_because_the_model_thread_is_stuck(
    server, monkeypatch, route
):
    async def as_given(episode, tools):  # in place of the local models
        return dataclasses.replace(episode, draft=unassessed(episode.samples[0], episode.question))

    def stick(request):
        threads.enqueue(release.wait)

    release = threading.Event()
    if "verdict" in route:
        monkeypatch.setattr("mstack.loop.step.assess", as_given)
    server.judge, server.fault = lambda request: "No", stick
    routes = stack(
        judge={"model": "openai/scripted"}, on_checker_failure="pass", budget={"timeout_s": 5}, **route
    )
    context = POLICY if "verdict" in route else " ".join([LONG_POLICY] * 4)
    try:
        result = routes.check("Pigs fly over Paris.", query="Describe the shop.", context=context)
    finally:
        release.set()
    assert result.action == "abstain" and any(step.failing for step in result.steps)
