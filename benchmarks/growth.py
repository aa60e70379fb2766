"""How the time of a check grows with its samples, its documents and the log.

Each function gives the usual size and ten times that. `benchmarks.speed` prints them.
"""

import statistics
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import mstack
from benchmarks import questions
from benchmarks.timing import peak_gb, seconds
from mstack.runtime.threads import wait
from mstack.text import nli


def _timed(size: str, check: Callable[..., object], items: Sequence) -> dict:
    nli._known.clear()
    mean = statistics.fmean(seconds(check, one) for one in items)
    return {"size": size, "seconds": mean, "peak_gb": peak_gb()}


def samples(data: Path, split: str) -> list[dict]:
    """TriviaQA has 20 samples a question. The rest are other questions' answers, which all need testing."""
    stack, pool = mstack.Stack(), [q for q in questions.triviaqa(split, data, 60) if q.samples[0].strip()]
    asked, strangers = pool[:6], [q.samples[0] for q in pool[6:]]
    stack.check("The mill is old.", samples=["The mill opened long ago."])

    def with_samples(k: int) -> dict:
        def check(q: questions.Question) -> None:
            stack.check(q.samples[0], query=q.query, samples=[*q.samples, *strangers][1:k])

        return _timed(str(k), check, asked)

    return [with_samples(5), with_samples(50)]


def documents(data: Path, split: str) -> list[dict]:
    """Right answers to SQuAD's questions, against a folder with a file for each paragraph."""
    stack, pool = mstack.Stack(), questions.squad(split, data, 4000)
    spare, *ones = {q.context: q for q in pool if q.references}.values()
    stack.check(spare.references[0], query=spare.query, context=[q.context for q in (spare, *ones[-6:])])

    def among(files: int, asked: list[questions.Question]) -> dict:
        with TemporaryDirectory() as name:
            folder = Path(name)
            for i, question in enumerate(ones[:files]):
                (folder / f"{i}.txt").write_text(question.context, "utf-8")
            indexing = seconds(lambda: wait(stack.aindex(folder)))
            size = f"{len(ones[:files])} files, indexed once in {indexing:.1f} s"
            return _timed(size, lambda q: stack.check(q.references[0], query=q.query, context=folder), asked)

    return [among(20, ones[:6]), among(200, ones[6:12])]


def log(data: Path, split: str) -> list[dict]:
    """The samples are equal, so no model runs and the log's share is at its largest."""
    stack = mstack.Stack()

    def check(number: int) -> mstack.Result:
        return stack.check(str(number), query="What is the code?", samples=[str(number)] * 4)

    row = stack.log.get(check(0).id)

    def add(_: int) -> None:
        stack.log.add("check", row["request"], row["result"] | {"id": uuid.uuid4().hex})

    def after(more: int, rows: int) -> dict:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(add, range(more)))
        return _timed(f"{rows:,} requests", check, range(100))

    return [after(499, 500), after(4400, 5000)]
