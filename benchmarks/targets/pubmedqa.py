"""The clinical preset on Flan-T5's answers to PubMedQA (Jin et al.). The capable model judges and mends."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from benchmarks.targets.frame import Run
from benchmarks.targets.small_model import answering
from benchmarks.targets.table import Row, difference, estimate, percent, points, rate, tokens
from mstack.config import render
from mstack.config.prompts import bundled, default_prompt
from mstack.hashing import hashed
from mstack.learn.measures import top
from tests.server import Raw, choice, prompt_of

HEADER = "measure; the model alone; capable judge; Judge-Gate; M-Stack minus Judge-Gate; target"

_PRESET = yaml.safe_load(bundled("configs/clinical.yaml").read_text("utf-8"))["routes"]["clinical"]


def studies(data: Path, develops: bool) -> dict[str, dict]:
    """The studies by their ids, in a fixed random order. Five in sixteen are for development."""
    found = json.loads((data / "pubmedqa" / "ori_pqal.json").read_text("utf-8"))
    return {id: found[id] for id in sorted(found, key=hashed) if (hashed(id)[0] < "5") == develops}


def _row(id: str, study: dict) -> dict:
    """The document is the whole abstract, with its conclusion, as a library would hold it."""
    abstract = "\n\n".join([*study["CONTEXTS"], study["LONG_ANSWER"]])
    question = f"Answer yes or no. {study['QUESTION']}"
    return {"id": id, "question": question, "abstract": abstract, "label": study["final_decision"]}


def _is_right(text: str, row: dict) -> bool:
    """Whether a reply opens with the authors' label. So a yes or a no is wrong where that is "maybe"."""
    return re.findall(r"\w+", text.lower())[:1] == [row["label"]]


def _serve(run: Run, samples: list[str]) -> None:
    """Answer the route's question with the recorded samples, at no cost, and relay every other request."""
    relay, opening = run.judge.fault, default_prompt("answer_in_full")[:60]

    def reply(request: dict) -> Raw:
        if not prompt_of(request).startswith(opening):
            return relay(request)
        texts = samples[:1] if request.get("temperature") == 0 else samples[-request.get("n", 1) :]
        usage = {"prompt_tokens": 1, "completion_tokens": 0, "total_tokens": 1}
        choices = [choice(text) | {"index": index} for index, text in enumerate(texts)]
        return Raw(200, {"id": "1", "object": "chat.completion", "choices": choices, "usage": usage})

    run.judge.fault = reply


def measure(run: Run) -> Iterator[Row]:
    rows = [_row(*one) for one in studies(run.data, run.develops).items()][: 24 if run.develops else 100]
    drawn, served = answering(run), list[str]()
    stack = run.stack(**_PRESET, **run.endpoint, budget={"timeout_s": 600})
    run.judge.scrub = str  # mending reads the judge's reasons
    _serve(run, served)

    def samples(row: dict) -> list[str]:
        return drawn(row["id"], render(default_prompt("answer"), row["question"], [row["abstract"]]), 3)

    def answered(row: dict) -> list[float]:
        served[:] = samples(row)
        result = stack.answer(row["question"], context=row["abstract"])
        is_mended = any(event.move == "revise" for event in result.trace)
        judged = [event.tokens for event in result.trace if event.move in ("sample", "verify")]
        found = result.action == "emit", _is_right(result.draft or result.text, row), is_mended
        spent = judged[-1] - judged[0], result.usage.total_tokens - judged[0]
        return [*map(int, found), round(result.confidence or 0, 4), *spent]

    gates, ours = run.each(
        rows,
        lambda row: run.gate(row["question"], samples(row)[0], [row["abstract"]]),
        lambda row: run.kept(["judged", row["id"]], lambda: answered(row)),
    )
    out, right, is_mended, confidence, unmended_tokens, spent = np.array(ours).T
    gated = np.array([gate.passes for gate in gates])
    first_right = np.array([_is_right(samples(row)[0], row) for row in rows])
    half = (1 - first_right.mean()) / 2

    def risk(out: np.ndarray, right: np.ndarray) -> float:
        return 1 - (out * right).sum() / out.sum()

    alone, theirs = percent(rate(~first_right)), percent(rate(~first_right[gated]))
    for how, sent in (("", out > 0), (", without mending", (out > 0) & (is_mended == 0))):
        gain = estimate(lambda a, b, c, d: risk(a, b) - risk(c, d), sent, right, gated, first_right)
        cells = alone, percent(rate(right[sent] == 0)), theirs, points(gain)
        yield Row(f"risk{how}", *cells, f"{half:.1%}", bool(risk(sent, right) <= half))
        gain = estimate(lambda a, b: a.mean() - b.mean(), sent, gated)
        cells = "100%", percent(rate(sent)), percent(rate(gated)), points(gain)
        yield Row(f"coverage{how}", *cells, "70%", bool(sent.mean() >= 0.7))
    kept = [one[first_right] for one in (out * right > 0, gated)]
    cells = "100%", *(percent(rate(one)) for one in kept), points(difference(*kept))
    yield Row("right first answers that go out right", *cells)
    surest = estimate(lambda p, right: risk(top(p, 0.7 * len(p)), right), confidence, right)
    yield Row("risk of the surest 70%, with mending", "", percent(surest))
    gate_tokens = [gate.tokens for gate in gates]
    yield tokens(list(spent), gate_tokens)
    yield tokens(list(unmended_tokens), gate_tokens)._replace(measure="the same, without mending")
