"""How long a small check takes beside the largest allowed one: python -m benchmarks.local.fairness

It makes only public calls and imports no other benchmark, so it also measures an older checkout:

    PYTHONPATH=CHECKOUT python benchmarks/local/fairness.py --json

The large check is of a reply of 100,000 characters, with a time cap so long that it is never refused. Small
checks follow one another from the moment that it starts, and then it is cancelled. No text is used twice.
"""

import argparse
import asyncio
import itertools
import json
import random
import statistics
import tempfile
import time
from collections.abc import Iterator

import mstack

LIMIT = 100_000  # characters in a reply
KINDS = ("copy", "reworded")  # a sentence of the source needs no model, and a reworded one does
_PAUSE_S = 0.3  # before each small check
_GOODS = ["lamps", "chairs", "kettles", "rugs", "clocks", "desks", "mirrors", "shelves", "vases", "stools"]
_TOWNS = ["Leeds", "York", "Hull", "Bath", "Derby", "Exeter", "Dover", "Ely", "Truro", "Perth"]


def facts() -> Iterator[tuple[str, str]]:
    """Yield new sentences of a source, each with the same fact in other words."""
    rng = random.Random(0)
    for number in itertools.count(100):
        goods, town, days = rng.choice(_GOODS), rng.choice(_TOWNS), rng.randint(2, 60)
        yield (
            f"Depot {number} in {town} delivers {goods} within {days} days.",
            f"If you order {goods} from depot {number} in {town}, they arrive within {days} days.",
        )


def largest(new: Iterator[tuple[str, str]]) -> tuple[str, str]:
    """A reply of the greatest allowed length, in paragraphs, and the source that backs it."""
    reply, source = "", ""
    for number, (stated, reworded) in enumerate(new, 1):
        gap = " " if number % 5 else "\n\n"
        if len(reply + reworded + gap) > LIMIT:
            break
        reply, source = reply + reworded + gap, source + stated + gap
    return reply, source


async def _measure(stack: mstack.Stack, count: int, patience_s: float) -> dict[str, dict[str, float]]:
    new = facts()

    async def small(kind: str) -> float:
        """The seconds that a small check takes, or `patience_s` if it is given up."""
        stated, reworded = next(new)
        await asyncio.sleep(_PAUSE_S)
        started = time.perf_counter()
        check = asyncio.ensure_future(stack.acheck(stated if kind == "copy" else reworded, context=stated))
        if not (await asyncio.wait([check], timeout=patience_s))[0]:
            check.cancel()
            return patience_s
        if not check.result().checked:
            raise SystemExit(f"A small check did not finish: {check.result().reason}")
        return time.perf_counter() - started

    async def rounds(many: int) -> dict[str, list[float]]:
        times: dict[str, list[float]] = {kind: [] for kind in KINDS}
        for _ in range(many):
            for kind in KINDS:
                times[kind].append(await small(kind))
            if any(own[-1] == patience_s for own in times.values()):
                break
        return times

    reply, source = largest(new)
    for sentences in (1, 4):  # a brief reply and a longer one, over enough passages to load every model
        await stack.acheck(". ".join(reply.split(". ")[:sentences]), context=source[:4000])
    before = await rounds(count // 2)
    reply, source = largest(new)
    large = asyncio.ensure_future(stack.acheck(reply, context=source))
    beside = await rounds(count)
    if large.done():
        raise SystemExit(f"The large check ended too soon to measure beside: {large.result().reason}")
    large.cancel()
    await asyncio.wait([large])
    is_held_up = any(patience_s in times for times in beside.values())
    after = await rounds(0 if is_held_up else count - count // 2)  # as a machine's pace drifts
    found = {}
    for kind in KINDS:
        alone, median = statistics.median(before[kind] + after[kind]), statistics.median(beside[kind])
        found[kind] = {"alone_s": alone, "beside_s": median, "worst_s": max(beside[kind])}
        found[kind] |= {"ratio": median / alone, "gave_up": beside[kind].count(patience_s)}
    return found


def measure(count: int = 20, patience_s: float = 20.0) -> dict[str, dict[str, float]]:
    """For each of `KINDS`: median wall times alone and beside the large check, their ratio, and the worst.

    A small check is given up after `patience_s`, which ends the run. `gave_up` counts those, and the times
    are then lower bounds.
    """
    with tempfile.TemporaryDirectory() as home:
        stack = mstack.Stack({"routes": {"shop": {"budget": {"timeout_s": 3600}}}}, home=home)
        return asyncio.run(_measure(stack, count, patience_s))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=20, help="small checks of each kind")
    parser.add_argument("--patience", type=float, default=20.0, metavar="SECONDS")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    found = measure(args.count, args.patience)
    if args.json:
        print(json.dumps(found))
        return
    for kind, own in found.items():
        times = "{alone_s:.3f} s alone, and {beside_s:.3f} s beside the largest (worst {worst_s:.3f} s)"
        print(f"{kind}: {times.format(**own)}: {'over ' * bool(own['gave_up'])}{own['ratio']:.1f} times")


if __name__ == "__main__":
    main()
