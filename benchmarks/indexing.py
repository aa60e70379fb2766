"""Indexing: time and memory for 1,000 and 10,000 pages, a second run, a long inline source, and stalls.

python -m benchmarks.indexing {words,pdf,vectors,random,context,message,stall} [--pages N ...]

The pages are seeded random prose, so this measures work and no quality. Each figure has its own process.
"""

import argparse
import asyncio
import itertools
import json
import random
import resource
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import openai
import psutil

import mstack
from mstack.runtime.threads import start
from mstack.text.documents import vectors
from tests.server import Server

# The characters in a page, the pages in a file, and whether passages are embedded.
FOLDERS = {
    "words": (2500, 1, False),
    "pdf": (2500, 50, False),
    "vectors": (100, 1, True),
    "random": (2500, 1, True),
}
_COMMON = (
    "the of and to in is for that with on are as by or be from at may must will can each any your our refund "
    "order customer account policy days within payment service team request price plan delivery return item "
    "office leave manager approval travel expense report contract notice period support access data security"
)
HOSTED = {"local_checks": False, "judge": {"model": "openai/judge"}}


def pages(count: int, size: int, seed: int = 0) -> Iterator[str]:
    """Pages of sentences, whose words follow Zipf's law over common words and 50,000 invented ones."""
    rng = random.Random(seed)
    syllables = [a + b for a in "bcdfgklmnprstv" for b in "aeiou"]
    words = _COMMON.split() + ["".join(rng.choices(syllables, k=3)) for _ in range(50_000)]
    weights = list(itertools.accumulate(rank**-1.3 for rank in range(3, len(words) + 3)))
    for number in range(count):
        text = f"Locker {seed}x{number} has the code {7 * number + 1000}."
        while len(text) < size:
            sentence = " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(8, 20))).capitalize()
            text += rng.choice([" ", " ", " ", "\n\n"]) + sentence + "."
        yield text


def write(folder: Path, texts: list[str], in_a_file: int, name: str = "") -> None:
    """One Markdown file for each page, or PDFs of several pages."""
    from fpdf import FPDF

    folder.mkdir(parents=True, exist_ok=True)
    for first in range(0, len(texts), in_a_file):
        if in_a_file == 1:
            (folder / f"{name}{first}.md").write_text(texts[first])
            continue
        pdf = FPDF()
        pdf.set_font("Helvetica", size=11)
        for text in texts[first : first + in_a_file]:
            pdf.add_page()
            for row, line in enumerate(textwrap.wrap(text, 95)):
                pdf.text(15, 20 + 6 * row, line)
        pdf.output(str(folder / f"{name}{first}.pdf"))


def timed(work: Callable[[], object]) -> dict[str, float]:
    """The wall time of some work, and the processor time of this process and its children."""

    def cpu() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        living = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))
        return time.process_time() + children.ru_utime + children.ru_stime + living

    began = time.perf_counter(), cpu()
    work()
    return {"wall s": round(time.perf_counter() - began[0], 2), "CPU s": round(cpu() - began[1], 2)}


def megabytes(field: str) -> float:
    """A line of Linux's account of this process's memory."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def replace_the_embedder() -> None:
    """Give each passage a random vector of the usual size, which leaves all the work but the model's."""
    rng = np.random.default_rng(0)
    vectors.identity = lambda name: "random"
    vectors.embed_step = lambda name, texts: rng.random((1, 384), np.float32)


def one_run(work: Path, kind: str) -> None:
    """Index a folder after a warm-up on another, which imports the libraries and loads the embedder."""
    route = {} if FOLDERS[kind][2] else HOSTED
    if kind == "random":
        replace_the_embedder()
    routes = {name: {"docs": str(work / name), **route} for name in ("warm", "docs")}
    stack = mstack.Stack({"routes": routes}, home=work / "home")
    asyncio.run(stack.aindex(route="warm"))
    Path("/proc/self/clear_refs").write_text("5")  # which starts the peak afresh
    before = megabytes("VmRSS")
    found = timed(lambda: asyncio.run(stack.aindex(route="docs")))
    found["peak MB added"] = round(megabytes("VmHWM") - before)
    found["again in this process, wall s"] = timed(lambda: asyncio.run(stack.aindex(route="docs")))["wall s"]
    print(json.dumps(found))


def folder(kind: str, count: int, work: Path) -> None:
    size, in_a_file, _ = FOLDERS[kind]
    write(work / "warm", list(pages(8, size, seed=1)), 1)
    write(work / "docs", list(pages(count, size)), in_a_file)
    for run in ("first run", *["second run"] * 3):
        command = [sys.executable, "-m", "benchmarks.indexing", kind, "--run", str(work)]
        found = subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout.strip()
        print(f"{kind}, {count:,} pages, {run}: {found}", flush=True)
    on_disk = sum(file.stat().st_size for file in (work / "home/index").iterdir())
    print(f"index on disk: {on_disk / 2**20:.0f} MB")


def inline(kind: str, work: Path, server: Server) -> None:
    """An answer with the local checks on, from 800,000 characters as `context` or as a system message."""
    route = {"model": "openai/m", "base_url": server.url, "budget": {"max_tokens": 500_000}}
    stack, seeds = mstack.Stack({"defaults": route}, home=work), itertools.count(1)
    client = stack.wrap(openai.OpenAI(base_url=server.url, api_key="none"))

    def as_context(question: str, text: str) -> mstack.Result:
        return stack.answer(question, context=text)

    def as_message(question: str, text: str) -> mstack.Result:
        messages = [{"role": "system", "content": text}, {"role": "user", "content": question}]
        return client.chat.completions.create(model="m", messages=messages).mstack

    def measure(ask: Callable[[str, str], mstack.Result], count: int, number: int) -> str:
        seed, results = next(seeds), []  # never the same text twice, as its parse is remembered
        text = "\n\n".join(pages(count, 2500, seed))
        server.says(fact := f"Locker {seed}x{number} has the code {7 * number + 1000}.")
        found = timed(lambda: results.append(ask(f"What is the code of locker {seed}x{number}?", text)))
        is_cited = any(fact in one.text for claim in results[0].claims for one in claim.citations)
        return f"{ask.__name__}, {len(text):,} characters, page {number + 1}: {found}, cited: {is_cited}"

    ask = as_context if kind == "context" else as_message
    measure(ask, 2, 1)
    for count, number in [(314, 313), (2, 1), (314, 0), (314, 157)]:
        print(measure(ask, count, number), flush=True)


def stall(work: Path) -> None:
    """Checks on two routes, one after another, while a 465 KB file that was added to one is indexed."""
    for seed, name in enumerate(("growing", "other"), 1):
        write(work / name, list(pages(4, 2500, seed)), 1)
    routes = {name: {"docs": str(work / name)} for name in ("growing", "other")}
    stack, numbers = mstack.Stack({"routes": routes}, home=work / "home"), itertools.count()

    def check(route: str) -> float:  # never the same twice, as a model's outputs are remembered
        return timed(lambda: stack.check(f"The code of locker {next(numbers)} is new.", route=route))[
            "wall s"
        ]

    def show(when: str, rounds: list[dict[str, float]]) -> None:
        for route in routes:
            print(f"{when}, {route}, wall s: {[times[route] for times in rounds]}", flush=True)

    for route in routes:
        check(route)
    show("before", [{route: check(route) for route in routes} for _ in range(4)])
    (work / "growing/new.md").write_text("\n\n".join(pages(183, 2500, seed=3))[:465_000])
    indexing = start(stack.aindex(route="growing"))
    show("while indexing", [{route: check(route) for route in reversed(routes)} for _ in range(4)])
    print(f"The file was still being indexed after those: {not indexing.done()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=[*FOLDERS, "context", "message", "stall"])
    parser.add_argument("--pages", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--run", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.run:
        return one_run(args.run, args.kind)
    for count in args.pages if args.kind in FOLDERS else [0]:
        with tempfile.TemporaryDirectory() as work:
            if args.kind in FOLDERS:
                folder(args.kind, count, Path(work))
            elif args.kind == "stall":
                stall(Path(work))
            else:
                with closing(Server()) as server:
                    inline(args.kind, Path(work), server)


if __name__ == "__main__":
    main()
