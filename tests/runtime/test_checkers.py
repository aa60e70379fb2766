"""Checks of concurrent requests: shared passes, a checker that fails, and the spans."""

import asyncio
import random
import threading
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import mstack
from mstack.errors import CheckerError
from mstack.loop.moves.assess import against_sources, assess, unassessed
from mstack.runtime import batching, threads, turns
from mstack.text import nli, reader
from tests import world
from tests.conftest import POLICY, local_stack, moves, notes, stack
from tests.doors import eventually
from tests.server import error


def at_once(works):
    """The model thread is kept busy until all of them wait for it."""

    async def run():
        return await asyncio.gather(*works, return_exceptions=True)

    free = threading.Event()
    threads.enqueue(free.wait)
    future = threads.start(run())
    try:
        eventually(lambda: len(turns.waiting()) == len(works) + 1)
    finally:
        free.set()
    return future.result()


@pytest.mark.parametrize("seed", range(5))
def test_each_check_gets_its_own_outputs_and_a_bad_input_fails_only_its_own(seed):
    rng, passes = random.Random(seed), []
    jobs = [[rng.sample(range(60), rng.randrange(4)) for _ in range(rng.randrange(4))] for _ in range(40)]

    def inverse(model, numbers):
        passes.append(numbers)
        return [1 / n for n in numbers]

    def work(calls):
        return [batching.together(inverse, "model", numbers) for numbers in calls]

    for calls, found in zip(jobs, at_once([batching.batched(work, calls) for calls in jobs]), strict=True):
        if any(0 in numbers for numbers in calls):
            assert isinstance(found, CheckerError) and "ZeroDivisionError" in str(found)
        else:
            assert found == [[1 / n for n in numbers] for numbers in calls]
    assert 3 < max(map(len, passes)) <= 3 * batching.MOST_JOBS


def test_a_check_that_nobody_waits_for_ends_at_its_next_pass():
    passes = []

    def echo(model, inputs):
        passes.append(inputs)
        return inputs

    def work():
        while True:
            batching.together(echo, "model", [1])

    future = threads.start(batching.batched(work))
    eventually(lambda: passes)
    future.cancel()
    eventually(lambda: not turns.waiting())


def test_the_real_models_decide_the_same_in_shared_passes(monkeypatch):
    routes, towns = stack(), ["Leeds", "York", "Newcastle upon Tyne", "Hull", "Bath", "Stoke"]
    asked = [
        (
            town if i % 2 else "Paris",
            f"Where is shop {i}?",
            f"Shop {i} is in {town}. It sells hats{', and gloves' * i}.",
        )
        for i, town in enumerate(towns)
    ]
    alone = [routes.check(answer, query=query, context=text) for answer, query, text in asked]
    nli._known.clear()
    reader.read.cache_clear()
    sizes = {}
    for module, name in ((nli, "_inferences"), (reader, "_logits")):

        def counted(model, inputs, name=name, real=getattr(module, name)):  # noqa: B008
            sizes.setdefault(name, []).append(len(inputs))
            return real(model, inputs)

        monkeypatch.setattr(module, name, counted)

    async def check(answer, query, text):
        request = mstack.request.check_request(answer, query, text, None)
        route = routes.config.route()[1]
        return await routes.engine.begin(
            request, route, mstack.loop.settings.TrafficStats(), routes.engine.meter(route)
        )

    begun = [threads.wait(check(*one)) for one in asked]
    at_once([against_sources(unassessed(ep.samples[0], ep.question), ep, tools) for ep, tools in begun])
    shared = [threads.wait(assess(*one)) for one in begun]  # from the outputs that those passes cached
    assert sizes["_inferences"][0] > 1 and sizes["_logits"][0] > 1  # alone, each starts with one
    assert [r.action for r in alone] == ["abstain", "emit"] * 3
    for result, episode in zip(alone, shared, strict=True):
        assert [c.verdict for c in episode.draft.claims] == [c.verdict for c in result.claims]
        assert episode.signals == pytest.approx(result.signals, abs=0.03)


def test_spare_time_work_is_dropped_when_the_model_thread_is_busy():
    done, free = [], threading.Event()
    busy = threads.enqueue(free.wait)
    threads.in_spare_time(done.append, "busy")
    free.set()
    busy.result(30)
    threads.in_spare_time(done.append, "idle")
    assert threads.enqueue(lambda: done).result(30) == ["idle"]


@pytest.mark.parametrize(("setting", "action"), [({}, "abstain"), ({"on_checker_failure": "pass"}, "emit")])
@pytest.mark.parametrize(
    ("broken", "cause"),
    [("crashes", "ZeroDivisionError"), ("boolean", "must give mstack.Step"), (None, "out of memory")],
)
def test_the_route_says_what_follows_a_failed_checker(
    server, monkeypatch, caplog, setting, action, broken, cause
):
    def fail(*_):
        raise RuntimeError("out of memory")

    Path("mine.py").write_text("def crashes(c): return 1 / 0\ndef boolean(c): return [False]")
    if not broken:
        monkeypatch.setattr(nli, "_inferences", fail)
    server.says("The shop lies near Lisbon.")
    routes = local_stack(verifiers=[f"mine.py:{broken}"] if broken else [], **setting)
    result = routes.answer("Describe the shop.", context=None if broken else POLICY)
    assert (result.action, result.checked, result.confidence, len(server.requests)) == (
        action,
        False,
        None,
        1,
    )
    assert [claim.verdict for claim in result.claims] == ["unchecked"]
    assert ("Lisbon" in result.text) == (action == "emit") and "a checker failed" in result.reason
    assert cause in notes(result) and cause in caplog.text and cause not in result.reason
    assert routes.log.get(result.id)["action"] == action


def test_a_later_failure_never_passes_what_an_earlier_check_doubted(server):
    Path("mine.py").write_text(
        "import mstack\nseen = []\ndef twice(c):\n    seen.append(c)\n    assert len(seen) < 2\n    return [mstack.Step('', 0.0, 'no')]"
    )
    result = stack(verifiers=["mine.py:twice"], on_checker_failure="pass").answer(
        "What is the capital of France?"
    )
    assert (result.action, moves(result)) == ("abstain", ["sample", "sample", "abstain"])
    assert "a checker failed" in result.reason


def test_a_reply_that_passes_unchecked_has_no_guarantee_and_a_calibration_stops(server):
    world.World(server)
    Path("mine.py").write_text("def fussy(c): assert '777' not in c.question")
    routes = stack(verifiers=["mine.py:fussy"], on_checker_failure="pass")
    assert routes.calibrate(world.write(world.labelled(120)), alpha=0.3).outcome == "certified"
    assert routes.answer(world.question(500)).guarantee
    result = routes.answer(world.question(777))
    assert (result.action, result.checked, result.confidence, result.guarantee) == ("emit", False, None, None)
    with pytest.raises(mstack.ConfigError, match="AssertionError"):
        routes.calibrate(world.write(world.labelled(120, start=770)), alpha=0.3)


def test_each_move_has_a_span_under_the_callers_and_none_holds_text(server, monkeypatch):
    provider, kept = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(kept))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # the public setter works once in a process
    with provider.get_tracer("app").start_as_current_span("page") as page:
        result = mstack.answer("What is the capital of France?")
    *own, request = (span for span in kept.get_finished_spans() if span.name.startswith("mstack."))
    assert [span.name for span in own] == [f"mstack.{move}" for move in moves(result)]
    assert {span.parent.span_id for span in own} == {request.context.span_id}
    assert request.parent.span_id == page.context.span_id
    assert [span.attributes["mstack.tokens"] for span in own] == [move.tokens for move in result.trace]
    assert (request.attributes["mstack.id"], request.attributes["mstack.action"]) == (
        result.id,
        result.action,
    )

    server.fails(error(400, "France is not allowed"))
    with pytest.raises(mstack.ProviderError):
        mstack.answer("What is the capital of France?")
    spans = kept.get_finished_spans()
    assert [(s.status.is_ok, s.attributes["error.type"]) for s in spans[-2:]] == [
        (False, "ProviderError")
    ] * 2
    assert not any(word in span.to_json() for span in spans for word in ("France", "Paris"))
