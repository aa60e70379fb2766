"""A model's line of calls under overload. The loop's time is simulated, so that minutes take no time."""

import asyncio
import contextlib
import random
from collections import Counter
from types import SimpleNamespace

import pytest

from mstack.config import Endpoint
from mstack.errors import OutOfTime, Overloaded
from mstack.providers.gate import Gate, Transient, lateness
from mstack.runtime.clock import Clock, is_batch_work

CAP, MODEL = 120, Endpoint(model="openai/writer")


@pytest.fixture
def loop(monkeypatch):
    loop, now = asyncio.new_event_loop(), [0.0]

    def skip(seconds):
        now[0] += seconds
        return []

    monkeypatch.setattr(loop, "time", lambda: now[0])
    monkeypatch.setattr(loop._selector, "select", skip)
    for module in ("mstack.providers.gate", "mstack.runtime.clock"):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(monotonic=loop.time))
    with contextlib.closing(loop):
        yield loop


class Traffic:
    """Requests that each make an answer's call and a judge's, and how they ended."""

    def __init__(self, seconds):
        self.gate, self.seconds, self.ended, self.calls = Gate(MODEL), seconds, Counter(), 0

    async def request(self, after=0, cap=CAP):
        async def calls():
            for _ in range(2):
                async with self.gate.admit(clock):
                    self.calls += 1
                    await asyncio.sleep(self.seconds())

        await asyncio.sleep(after)
        clock = Clock(cap)
        try:
            await clock.within(calls())
            self.ended["done"] += 1
        except Overloaded:
            self.ended["refused late" if clock.elapsed() else "refused at once"] += 1
        except OutOfTime:
            self.ended["out of time"] += 1

    async def send(self, times):
        await asyncio.gather(*(self.request(after + i / 1e6) for i, after in enumerate(times)))


@pytest.mark.parametrize("call_s", [4, 15])
@pytest.mark.parametrize("load", [1.2, 3])
def test_under_lasting_overload_nearly_every_call_goes_to_a_request_that_finishes(loop, call_s, load):
    draw, most = random.Random(0), MODEL.concurrency / (2 * call_s)
    traffic = Traffic(lambda: call_s * draw.uniform(0.5, 1.5))
    loop.run_until_complete(traffic.send([draw.uniform(0, 1200) for _ in range(int(load * most * 1200))]))
    assert traffic.ended["done"] > 0.95 * most * 1200
    assert 2 * traffic.ended["done"] > 0.97 * traffic.calls


@pytest.mark.parametrize("call_s", [1, 5, 17, 29])
def test_a_burst_is_served_as_far_as_the_cap_allows_and_the_rest_is_refused_at_once(loop, call_s):
    traffic, fitting = Traffic(lambda: call_s), (CAP - 1) // (2 * call_s) * MODEL.concurrency
    loop.run_until_complete(traffic.send([0] * fitting))
    assert traffic.ended == {"done": fitting}
    traffic.ended.clear()
    loop.run_until_complete(traffic.send([0] * 1000))
    assert traffic.ended["done"] >= fitting and traffic.ended["refused at once"] > 1000 - fitting - 25


def test_a_request_with_a_shorter_cap_is_not_refused_for_those_that_it_passes(loop):
    traffic = Traffic(lambda: 2)
    loop.run_until_complete(traffic.request())

    async def both():
        await asyncio.gather(traffic.send([0] * 200), traffic.request(after=1, cap=10))

    loop.run_until_complete(both())
    assert traffic.ended == {"done": 202}


def test_batch_work_is_never_refused_and_makes_no_server_unready(loop):
    traffic = Traffic(lambda: 5)

    async def batch():
        is_batch_work.set(True)
        sending = asyncio.ensure_future(traffic.send([0] * 300))
        await asyncio.sleep(30)
        assert not lateness([MODEL], CAP)
        await sending

    loop.run_until_complete(traffic.request())
    loop.run_until_complete(batch())
    assert traffic.ended == {"done": 301}


@pytest.mark.parametrize(("every", "limit"), [(20, range(30, 33)), (2, range(1, 2))])
def test_only_a_provider_that_is_often_busy_gets_fewer_calls_at_once(every, limit):
    gate = Gate(Endpoint(concurrency=32))

    async def calls():
        for i in range(1, 401):
            with contextlib.suppress(Transient):
                async with gate.admit():
                    if i % every == 0:
                        raise Transient("busy", busy=True)

    asyncio.run(calls())
    assert int(gate._limit) in limit
