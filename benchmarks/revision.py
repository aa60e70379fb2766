"""What revising does to RAGTruth's responses. They are replayed as drafts, and the default model revises."""

import random
from pathlib import Path

import numpy as np

import mstack
from benchmarks import responses
from benchmarks.detection import Lines
from mstack.config.sections import DEFAULT_MODEL
from mstack.runtime.hub import pretrained
from tests.server import Server, prompt_of

DRAFTS = 40


def revision(data: Path, home: str) -> Lines:
    """A bad draft is mended if no marked span is left. A clean one is broken if it loses any text."""
    server, revised = Server(), []
    tokenizer = pretrained(DEFAULT_MODEL.removeprefix("local/"), "Generation")[0]
    route = {
        "model": DEFAULT_MODEL,
        "paths": [{"model": "openai/replay", "base_url": server.url}],
        "samples": [1],
    }
    stack = mstack.Stack({"defaults": route | {"seed": 0}}, home=home)
    drafts = random.Random(0).sample(responses.ragtruth("report", data), DRAFTS)
    for draft in drafts:
        server.says(draft.text)
        result = stack.answer(draft.query or "Summarise the sources.", context=draft.context)
        for before, event in zip(result.trace, result.trace[1:], strict=False):
            if event.move == "revise":
                # Counted by one tokenizer, as the replay server only estimates.
                anew = len(tokenizer(prompt_of(server.requests[-1]) + draft.text, verbose=False)["input_ids"])
                revised.append(
                    (draft, event.draft, result.action == "emit", event.tokens - before.tokens, anew)
                )
    server.close()

    bad = [(all(d.text[a:b] not in text for a, b in d.bad), out) for d, text, out, _, _ in revised if d.bad]
    clean = [(text != d.text.strip(), out) for d, text, out, _, _ in revised if not d.bad]
    total = sum(bool(draft.bad) for draft in drafts)
    yield "bad drafts: all; revised", f"{total}; {len(bad)}"
    yield (
        "of those revised: mended; mended and emitted",
        f"{sum(m for m, _ in bad)}; {sum(m and out for m, out in bad)}",
    )
    yield "of those revised: emitted with a marked span left", f"{sum(out and not m for m, out in bad)}"
    yield "clean drafts: all; broken", f"{len(drafts) - total}; {sum(changed for changed, _ in clean)}"
    yield "text kept by a revision", f"{np.mean([len(text) / len(d.text) for d, text, *_ in revised]):.0%}"
    spent, anew = np.mean([row[3:] for row in revised], axis=0)
    yield "mean tokens: revising and judging; one new answer, unjudged", f"{spent:.0f}; {anew:.0f}"
