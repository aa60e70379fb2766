"""Turns on the model thread. The work sleeps in place of a model, and the tests read orders and not times."""

import asyncio
import random
import threading
import time

import pytest
import torch
import transformers

from mstack.errors import MStackError, OutOfTime, Overloaded
from mstack.runtime import batching, overload, threads, turns
from mstack.runtime.clock import Clock, is_batch_work
from mstack.runtime.jobs import Account, Job
from mstack.runtime.speedups import first_token_only, quickened
from tests.doors import eventually


def request(*jobs, cap=60, is_batch=False):
    """Start a request that runs these jobs one after another, and gives their results."""

    async def work():
        is_batch_work.set(is_batch)
        return [await batching.batched(job) for job in jobs]

    return threads.start(Clock(cap).within(work()))


def steps(count, done, name, seconds=0.005):
    def job():
        for _ in turns.paced(range(count)):
            time.sleep(seconds)
            done.append(name)

    return job


@pytest.fixture(autouse=True)
def idle():
    yield
    eventually(lambda: not turns.waiting())


@pytest.mark.parametrize("is_batch", [False, True])
def test_a_small_request_passes_a_large_one_and_its_jobs_count_as_one(monkeypatch, is_batch):
    monkeypatch.setattr(turns, "_LINGER_S", 0.5)  # so that a busy machine's loop is in time too
    done = []
    large = request(steps(4000, done, "large"), is_batch=is_batch)
    eventually(lambda: len(done) > 5)
    request(*[steps(2, done, "small")] * 3).result(30)
    first = done.index("small")
    assert done[first : first + 6] == ["small"] * 6 and not large.done()
    large.cancel()
    eventually(lambda: not turns.waiting())
    assert len(done) < 2000


def test_a_request_of_many_small_jobs_is_a_large_one():
    done = []
    many = request(*[steps(1, done, "many", 0.02)] * 500)
    eventually(lambda: len(done) > 20)
    request(steps(10, done, "few", 0.002)).result(30)
    first = done.index("few")
    assert done[first : first + 10] == ["few"] * 10
    many.cancel()


@pytest.mark.parametrize(("served", "advice"), [(0, "Try again shortly."), (5, "Send less text")])
def test_the_advice_of_a_refusal_counts_the_work_that_is_done_already(served, advice):
    job = Job(list, Account(), Clock(10))
    job.clock.deadline -= 6
    job.served = served
    job.expect("rest", 7, is_firm=True)
    overload.refuse_the_hopeless([job])
    assert advice in str(job.error)


def test_work_that_cannot_finish_is_refused_long_before_its_cap():
    done = []
    with pytest.raises(Overloaded, match=r"time cap of 60 s .* Send less text") as refused:
        request(steps(100_000, done, "huge")).result(30)
    assert len(done) < 200 and refused.value.retry_after >= 500


def test_batch_work_that_cannot_be_paused_is_charged_for_its_turn_and_not_for_the_line():
    ahead, own = threading.Event(), threading.Event()
    threads.enqueue(ahead.wait)
    try:
        row = request(own.wait, cap=0.1, is_batch=True)
        time.sleep(0.3)
        assert not row.done()
        ahead.set()
        with pytest.raises(OutOfTime):
            row.result(5)
    finally:
        ahead.set()
        own.set()


def test_one_slow_item_condemns_a_loop_only_if_its_items_are_alike():
    def job(are_alike):
        for number in turns.paced(range(300), are_alike):
            time.sleep(0.55 * (number == 1))
            turns.pause()
            if number == 3:
                return "went on"

    assert request(lambda: job(False)).result(30) == ["went on"]
    with pytest.raises(Overloaded):
        request(lambda: job(True)).result(30)


def test_a_crowd_is_thinned_from_the_back_and_the_front_finishes_in_order():
    ran = []

    def model(name, inputs):
        time.sleep(0.3 * len(inputs))
        ran.extend(inputs)
        return inputs

    async def crowd():
        works = (Clock(2).within(batching.batched(batching.together, model, "slow", [n])) for n in range(12))
        return await asyncio.gather(*works, return_exceptions=True)

    request(lambda: batching.together(model, "slow", [-1])).result(30)  # which measures the rate
    found = threads.wait(crowd())
    served = [one[0] for one in found if isinstance(one, list)]
    assert 2 <= len(served) < 7 and ran[1:] == served == list(range(len(served)))
    assert all(isinstance(one, Overloaded) and one.retry_after >= 1 for one in found[len(served) :])


def test_a_stale_rate_refuses_nothing_on_an_idle_thread():
    pace = [0.2]

    def model(name, inputs):
        time.sleep(pace[0])
        return inputs

    request(lambda: batching.together(model, "uneven", [0])).result(30)
    pace[0] = 0
    assert request(lambda: batching.together(model, "uneven", [0] * 1000), cap=5).result(30) == [[0] * 1000]


@pytest.mark.parametrize("seed", range(3))
def test_jobs_that_are_cancelled_at_any_point_leave_the_others_their_own_outputs(seed):
    rng = random.Random(seed)

    def doubled(name, numbers):
        for _ in numbers:
            time.sleep(0.0005)
            turns.pause()
        return [2 * n for n in numbers]

    asked = [[rng.sample(range(1000), rng.randint(1, 4)) for _ in range(3)] for _ in range(30)]
    started = [
        request(lambda own=own: [batching.together(doubled, "m", one) for one in own]) for own in asked
    ]
    for future in rng.sample(started, 12):
        time.sleep(rng.random() * 0.005)
        future.cancel()
    for own, future in zip(asked, started, strict=True):
        assert future.cancelled() or future.result(30) == [[[2 * n for n in one] for one in own]]


def test_a_pass_is_paused_between_layers_and_the_next_job_inherits_nothing_from_it():
    sizes = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.DebertaV2Config(**sizes, intermediate_size=32)
    model, ids = quickened(transformers.DebertaV2Model(config).eval()), torch.arange(3, 12)[None]
    seen = []

    def whole():
        was_inferring = torch.is_inference_mode_enabled()
        with torch.inference_mode():
            seen.append((was_inferring, model(ids).last_hidden_state))

    def interrupt(*_):
        hook.remove()
        turns.current_job().account.weight += 100
        threads.enqueue(whole)

    def brief():
        with torch.inference_mode(), first_token_only(model):
            return model(ids).last_hidden_state, len(seen), torch.is_inference_mode_enabled()

    whole()
    hook = model.encoder.layer[0].register_forward_hook(interrupt)
    ((first, others, is_inferring),) = request(brief).result(30)
    (_, alone), (inherited, beside) = seen
    assert (others, is_inferring, inherited) == (2, True, False) and torch.equal(alone, beside)
    assert torch.allclose(first, alone[:, :1], atol=1e-5)


def test_a_blocking_call_on_the_shared_loop_is_an_error_and_no_deadlock():
    async def plug_in():
        threads.wait(asyncio.sleep(0))

    with pytest.raises(MStackError, match="async form"):
        threads.start(plug_in()).result(10)


def test_work_that_is_cancelled_twice_still_cleans_up():
    """A server cancels when the caller leaves and again when the stream closes, and the log must follow."""

    async def main():
        begun, cleaning, cleaned = asyncio.Event(), asyncio.Event(), asyncio.Event()

        async def work():
            try:
                begun.set()
                await asyncio.Event().wait()
            finally:
                cleaning.set()
                await asyncio.sleep(0.01)
                cleaned.set()

        task = asyncio.create_task(threads.hand_over(work()))
        for reached in (begun, cleaning):
            await reached.wait()
            task.cancel()
        await asyncio.wait_for(cleaned.wait(), 5)
        return task.cancelled()

    assert threads.wait(main())
