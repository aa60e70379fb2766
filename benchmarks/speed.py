"""How checking time grows with the text."""

import time
from pathlib import Path

import mstack
from benchmarks import responses
from benchmarks.detection import Lines


def speed(data: Path, home: str) -> Lines:
    """Ten articles with their summaries, one at a time, and ten others as a single source and answer."""
    stack = mstack.Stack(home=home)
    one_each = list({r.group: r for r in responses.ragtruth("report", data) if r.task == "summary"}.values())
    stack.check(one_each[-1].text, context=one_each[-1].context)  # loads the models

    def timed(part: list[responses.Response]) -> tuple[float, int, int]:
        text, context = ("\n\n".join(getattr(r, name) for r in part) for name in ("text", "context"))
        started = time.monotonic()
        stack.check(text, context=context)
        return time.monotonic() - started, len(text), len(context)

    usual = [sum(column) / 10 for column in zip(*(timed([r]) for r in one_each[:10]), strict=True)]
    for name, (seconds, answer, source) in {"usual size": usual, "ten times": timed(one_each[10:20])}.items():
        size = f"{answer:,.0f} characters against {source:,.0f}"
        yield name, f"{seconds:.1f} s for {size}: {seconds / answer * 1000:.2f} s for 1,000 of the answer"
