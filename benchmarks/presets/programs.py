"""HumanEval (Chen et al.). MetaBench's samples are replayed, and their model judges and revises."""

import gzip
import json
import math

from benchmarks.answers import rate
from benchmarks.presets.runs import Lines, Run, figures, outcome
from benchmarks.recording import RECORDINGS
from mstack.bench import datasets, labels
from mstack.bench.questions import Question, shuffled
from mstack.bench.sources import Data
from mstack.runtime.hub import pretrained
from tests.server import Server, choice

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def static(run: Run) -> Lines:
    return _measured(run, [])


def running(run: Run) -> Lines:
    return _measured(run, ["python_tests"])


def _measured(run: Run, more: list[str]) -> Lines:
    with gzip.open(RECORDINGS / "metabench" / "humaneval.jsonl.gz", "rt", encoding="utf-8") as file:
        recorded = {row["key"]: row["samples"] for row in map(json.loads, file) if "samples" in row}
    asked = shuffled(datasets.humaneval(Data(run.data, False)))
    server, waiting, sent = Server(), [], []
    stack = run.stack(
        "code",
        model=f"local/{MODEL}",
        paths=[{"model": "openai/replay", "base_url": server.url}],
        answer_tokens=200,
        verifiers=["python", "python_imports", *more],
    )

    def reply(_: dict) -> dict:
        said = waiting.pop(0)
        sent.append(said["text"])
        is_cut = said["text"].count("```") % 2
        return choice(said["text"], "length" if is_cut else "stop", math.log(said["probability"] or 0.5))

    def usage(_: dict) -> dict:
        """Counted by the model's own tokenizer, as the replay server only estimates."""
        tokenizer = pretrained(MODEL, "Generation")[0]
        chat = tokenizer.apply_chat_template(server.requests[-1]["messages"], tokenize=False)
        prompt, *replies = (len(tokenizer(text)["input_ids"]) for text in (chat, *sent))
        sent.clear()
        return {"prompt_tokens": prompt, "completion_tokens": sum(replies)}

    def measure(question: Question) -> dict:
        waiting[:] = recorded[question.key]
        result = stack.answer(question.request.messages)
        return outcome(stack, result, lambda text: labels.passes(question, text))

    server.reply, server.usage = reply, usage
    cases = {q.id: q for q in asked if q.key in recorded and q.fits == (run.split == "fit")}
    try:
        rows = run.rows(cases, measure, 60)
    finally:
        server.close()
    yield from figures(rows)
    yield "revised, and then emitted", rate([row["emitted"] for row in rows if row["revised"]])
    yield "revised, and then right", rate([row["right"] for row in rows if row["revised"]])
