"""The speed rows. Each figure comes from a process of its own, with the models loaded."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from benchmarks.local import throughput
from benchmarks.local.fairness import KINDS
from benchmarks.local.latency import WAYS
from benchmarks.local.table import Row
from benchmarks.local.versions import TODAY, released, run
from benchmarks.replies.rows import rows


def long_replies(*versions: Path) -> list[float]:
    """For each version, the mean seconds to check a long reply of the assistant set.

    They take turns, ten replies at a time, as a shared machine's speed drifts from minute to minute.
    """
    long = [row for row in rows("assistant", None) if row["kind"] == "long"]
    seconds = dict.fromkeys(versions, 0.0)
    for start, code in itertools.product(range(0, len(long), 10), versions):
        seconds[code] += sum(
            one["seconds"] for one in run(code, "checking.py", rows=long[start : start + 10])
        )
    return [seconds[code] / len(long) for code in versions]


def growth(code: Path) -> float:
    """The time for ten replies joined into one, as a multiple of the mean time for each alone.

    All are checked against all of their documents, which an untimed check has indexed.
    """
    ten = [row for row in rows("assistant", None) if row["kind"] == "paraphrase"]
    context = list(dict.fromkeys(text for row in ten for text in row["context"]))
    replies = [row["response"] for row in ten]

    def seconds(responses: list[str]) -> float:
        asked = [{"response": one, "context": context} for one in ["The office is open.", *responses]]
        return sum(one["seconds"] for one in run(code, "checking.py", rows=asked)[1:]) / len(responses)

    return seconds(["\n\n".join(replies)]) / seconds(replies)


def _lengths(old: Path) -> Iterator[Row]:
    then, now = long_replies(old, TODAY)
    today = f"{now:.2f} s, {then / now:.1f}× faster"
    yield Row("a long reply of the assistant set", f"{then:.2f} s", today, "4× faster", then >= 4 * now)
    then, now = map(growth, (old, TODAY))
    yield Row("time for ten times the reply", f"{then:.1f}×", f"{now:.1f}×", "at most 10×", now <= 10)


def _fairness(old: Path) -> Iterator[Row]:
    def cell(found: dict) -> str:
        if found["gave_up"]:
            return f"over {found['ratio']:.0f}×"
        return "{ratio:.1f}× its {alone_s:.3f} s alone; the slowest took {worst_s:.2f} s".format(**found)

    (then,), (now,) = (run(code, "fairness.py", "--json") for code in (old, TODAY))
    for kind in KINDS:
        name = f"a small check beside the largest: {kind}"
        yield Row(name, cell(then[kind]), cell(now[kind]), "at most 3×", now[kind]["ratio"] <= 3)


def _latency(old: Path) -> Iterator[Row]:
    (then,), (now,) = (run(code, "latency.py", "--count", "12") for code in (old, TODAY))
    for way in WAYS:
        cells = (
            "median {median_s:.3f} s; the slowest {most_s:.2f} s".format(**one[way]) for one in (then, now)
        )
        yield Row(f"added to a judge of 2 s, by `{way}`", *cells, "under 0.3 s", now[way]["median_s"] < 0.3)


def _throughput() -> Iterator[Row]:
    found = throughput.measure()
    for name, proxy, title, target in (
        ("defaults", "proxy", "beside a plain proxy", "half"),
        ("raised", "proxy", "with `concurrency: 64`", "half"),
        ("defaults", "raw_proxy", "beside a proxy that bypasses the SDK", ""),
    ):
        ours, theirs = found[name]["per_s"], found[proxy]["per_s"]
        today = f"{ours:.0f} against {theirs:.0f}, {ours / theirs:.0%}"
        yield Row(f"requests a second, {title}", "", today, target, 2 * ours >= theirs)


def table() -> Iterator[Row]:
    with released() as old:
        yield from _lengths(old)
        yield from _fairness(old)
        yield from _latency(old)
    yield from _throughput()
