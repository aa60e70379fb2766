"""A stopwatch that also counts a model's work. The peers import it too, so it needs only PyTorch."""

import os
import resource
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

# On a busy machine, processor time with OMP_NUM_THREADS=1 is steadier than the clock.
now = time.process_time if os.environ.get("BENCHMARK_CLOCK") == "cpu" else time.perf_counter


def peak_gb() -> float:
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def seconds(work: Callable[..., object], *args: Any) -> float:
    started = now()
    work(*args)
    return now() - started


def profiled(work: Callable[[], object], items: int, models: Sequence[Any] = ()) -> dict[str, float]:
    """For each item: its `seconds`, those `in_models`, and the `passes`, `rows` and padded `tokens`."""
    count = Counter[str](in_models=0, passes=0, rows=0, tokens=0)

    def before(model: Any, args: Any, inputs: dict) -> None:
        ids = inputs["input_ids"]
        count.update(passes=1, rows=len(ids), tokens=ids.numel(), in_models=-now())

    hooks = [model.register_forward_pre_hook(before, with_kwargs=True) for model in models]
    hooks += [model.register_forward_hook(lambda *_: count.update(in_models=now())) for model in models]
    count["seconds"] = seconds(work)
    for hook in hooks:
        hook.remove()
    return {name: value / items for name, value in count.items()}
