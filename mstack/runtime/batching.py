"""Batching the local model work of concurrent requests, so that they share passes through a model.

A job pauses where it needs a model. When its turn comes, other small jobs that wait for the same
model go through with it. A job that is alone waits for nobody.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from mstack.errors import CheckerError, MStackError
from mstack.runtime import threads, turns
from mstack.runtime.jobs import Job

T = TypeVar("T")
R = TypeVar("R")
Way = tuple[Callable[[str, list[Any]], list[Any]], str]  # a function that runs a model, and the model's name

MOST_JOBS = 16  # in one pass
_SHARED_S = 0.5  # the longest that a shared pass may be expected to take, as each job in it waits for all
_ALIKE = 8  # inputs this many times as large as a job's own never hold it up, even before there is a rate
_KEPT = 20_000  # outputs in a cache, after which it is emptied

_timed = defaultdict[Way, deque[tuple[float, int]]](lambda: deque(maxlen=20))  # passes: seconds and size


@dataclass(eq=False)
class _Ask:
    """The inputs that a job needs a model for, and their outputs once a pass has made them."""

    way: Way
    inputs: list[Any]
    size: int
    outputs: list[Any] | None = None

    def seconds(self) -> float:
        """The time that its pass should take, at the model's measured rate. It is 0 until there is one."""
        seconds, sizes = zip(*_timed[self.way] or [(0.0, 1)], strict=True)
        return float(self.size * sum(seconds) / sum(sizes))


async def batched(function: Callable[..., T], *args: Any) -> T:
    """Run a blocking job on the model thread, batched with others. Any failure in it is an MStackError."""

    def work() -> T:
        try:
            return function(*args)
        except (MStackError, CancelledError):
            raise
        except Exception as error:  # out of memory, say: each library fails in its own way
            raise CheckerError(f"A checker failed: {type(error).__name__}: {error}") from error

    return await threads.compute(work, may_share=True)


def together(
    run: Callable[[str, list[T]], list[R]],
    model: str,
    inputs: list[T],
    size: Callable[[T], int] | None = None,
) -> list[R]:
    """Return `run(model, inputs)`, which has an output for each input.

    Inside `batched`, other jobs' inputs may go through the model with these. `size` gives an input's length,
    in any unit, from which the time is foretold. Without it all inputs count alike.
    """
    if not inputs:
        return []
    if not (job := turns.current_job()) or job.is_in_a_pass:
        return run(model, inputs)
    job.seconds()
    job.ask = ask = _Ask((run, model), inputs, max(sum(map(size, inputs)), 1) if size else len(inputs))
    job.expect(ask, ask.seconds())
    try:
        turns.pause()
        if ask.outputs is None and (riders := _riders(job, ask)):
            with suppress(Exception):  # each then runs alone, so that a bad input fails only its own job
                _run(job, ask, riders)
            turns.checkpoint()
        if ask.outputs is None:
            _run(job, ask, [])
    finally:
        job.ask = None
        job.forget(ask)
    assert ask.outputs is not None
    return ask.outputs


def _riders(job: Job, ask: _Ask) -> list[Job]:
    """The other jobs whose inputs are to go through the model with this one's."""
    found, seconds = list[Job](), ask.seconds()
    for other in turns.waiting() if job.may_share else ():
        if other is job or not (other.may_share and other.ask) or other.is_riding or other.error:
            continue
        is_alike = other.ask.way == ask.way and other.ask.size <= _ALIKE * ask.size
        if is_alike and seconds + other.ask.seconds() <= _SHARED_S and len(found) + 1 < MOST_JOBS:
            found.append(other)
            seconds += other.ask.seconds()
    return found


def _run(job: Job, ask: _Ask, riders: list[Job]) -> None:
    """Make one pass for a job and its riders, give each its outputs, and note the rate."""
    asks, (run, model), began = [ask, *(rider.ask for rider in riders)], ask.way, job.seconds()
    job.ask, job.riders, job.is_in_a_pass, job.account.has_begun = None, riders, True, True
    for rider in riders:
        rider.is_riding = True
    try:
        outputs = iter(run(model, [one for each in asks for one in each.inputs]))
        for each in asks:
            each.outputs = [next(outputs) for _ in each.inputs]
        _timed[ask.way].append(((job.seconds() - began) * len(asks), sum(each.size for each in asks)))
    finally:
        job.riders, job.is_in_a_pass = [], False
        for rider, each in zip(riders, asks[1:], strict=True):
            rider.is_riding = False
            if each.outputs is not None:
                rider.ask, rider.account.has_begun = None, True
                rider.forget(each)


def remembered(
    cache: dict[tuple[str, T], R],
    run: Callable[[str, list[T]], list[R]],
    model: str,
    inputs: Sequence[T],
    size: Callable[[T], int] | None = None,
) -> list[R]:
    """As `together`, but outputs are kept in `cache`, and only new inputs go through the model."""
    found = {one: cache[model, one] for one in inputs if (model, one) in cache}
    new = [one for one in dict.fromkeys(inputs) if one not in found]
    found.update(zip(new, together(run, model, new, size), strict=True))
    if len(cache) > _KEPT:
        cache.clear()
    cache.update(((model, one), found[one]) for one in new)
    return [found[one] for one in inputs]


def by_size(inputs: Iterable[T], size: Callable[[T], int], most: int) -> Iterator[list[T]]:
    """Group inputs of like size into batches that come to at most `most` once padded."""
    batch: list[T] = []
    for one in sorted(inputs, key=size):
        if batch and size(one) * (len(batch) + 1) > most:
            yield batch
            batch = []
        batch.append(one)
    yield from filter(None, [batch])
