"""The default local model's answers, which are recorded once and then put to every system."""

import asyncio
from collections.abc import Callable

from benchmarks.targets.frame import Run


def answering(run: Run) -> Callable[[str, str, int], list[str]]:
    """A function from a row's id, a prompt and a count to that many samples. The first is greedy."""
    stack = run.stack(seed=0, answer_tokens=48, budget={"timeout_s": 600})
    _, route = stack.config.route(None)

    async def drawn(prompt: str, n: int) -> list[str]:
        samples = await stack.engine.meter(route).draw(route, [{"role": "user", "content": prompt}], n, True)
        return [sample.text for sample in samples]

    return lambda id, prompt, n: run.kept(["samples", id], lambda: asyncio.run(drawn(prompt, n)))
