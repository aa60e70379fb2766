"""Record the signals that the prior is fitted to, on several tasks and models.

    python -m scripts.record_prior DATA   # about an hour on 2 cores; it resumes after a stop

Record again, after deleting the recording, whenever a prompt or a signal changes.
"""

import argparse
import random
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from tqdm import tqdm

import mstack
from benchmarks import questions, recording, responses
from benchmarks.questions import Question
from benchmarks.replies.rows import is_reported
from mstack.bench import labels
from mstack.text.claims.splitting import split
from mstack.text.documents.statements import statements
from scripts.fit_prior import RECORDING
from scripts.training import examples, written


class Recorder:
    def __init__(self, home: str) -> None:
        self.stack = mstack.Stack({"defaults": {"seed": 0, "answer_tokens": 48}}, home=home)
        self.policy = self.stack.engine.policy = recording.EveryState()

    def generated(self, model: str, q: Question) -> list[dict]:
        self.policy.seen.clear()
        self.stack.answer(q.query, context=q.context, model=f"local/{model}")
        return [
            recording.state(draft.signals, draft.claims, labels.is_right(draft.sample.text, q.references))
            for draft in (episode.draft for episode in self.policy.seen)
            if draft.signals
        ]

    def checked(self, answer: str, q: Question, samples: tuple[str, ...] = ()) -> list[dict]:
        result = self.stack.check(answer, query=q.query, context=q.context, samples=samples)
        right = labels.is_right(answer, q.references)
        return [recording.state(result.signals, result.claims, right)] if result.checked else []

    def sampled(self, q: Question) -> list[dict]:
        """Another model's recorded samples, in groups of 2, 3 and 5."""
        groups = [q.samples[a:b] for a, b in ((0, 2), (5, 8), (0, 5), (5, 10), (10, 15), (15, 20))]
        return [state for first, *rest in groups if first.strip() for state in self.checked(first, q, rest)]

    def copied(self, q: Question) -> list[dict]:
        """A sentence of the document is always supported, so only relevance can tell right from wrong."""
        sentences = [s.text for s in statements(q.context.read_text("utf-8")) if s.form != "heading"]
        right = [text for text in sentences if labels.is_right(text, q.references)]
        other = random.Random(q.id).choice([text for text in sentences if text not in right])
        return [state for text in (*right[:1], other) for state in self.checked(text, q)]

    def marked(self, r: responses.Response) -> list[dict]:
        result = self.stack.check(r.text, query=r.query, context=r.context, samples=r.samples)
        return [recording.state(result.signals, result.claims, r)] if result.checked else []


def single_claims(marked: list[responses.Response], n: int) -> Iterator[responses.Response]:
    """A claim of each of `n` responses as a brief answer of its own, with its label."""
    rng = random.Random(0)
    for r in rng.sample(marked, n):
        if claims := [claim for claim in split(r.text, r.query or "")[1] if claim.statement]:
            claim = rng.choice(claims)
            bad = ((0, len(claim.statement)),) if r.is_bad(claim.start, claim.end) else ()
            yield replace(r, task="single claims", text=claim.statement, bad=bad, query=None)


def long_replies(data: Path) -> Iterator[responses.Response]:
    """Replies that the word checker was not trained on, as on its own rows it would look surer than it is."""
    rows, chance = examples.sets(data, "tune"), random.Random(0)
    # As in RAGTruth, about a third are wrong.
    own = [written.filled(row, chance, errors=chance.choice((0, 0, 1))) for row in rows["written"]]
    for row in [*rows["ragtruth_test"], *rows["ragtruth_train"][::2], *own]:
        bad, context = tuple(map(tuple, row.get("spans") or ())), "\n\n".join(row["context"])
        task = row.get("kind", "written")
        yield responses.Response(row["id"], task, row["group"], row["response"], bad, row["query"], context)


def jobs(data: Path, scratch: str) -> Iterator[tuple]:
    """The chat model adds answers in whole sentences to Flan-T5's short ones."""
    recorder, invented = Recorder(scratch), questions.documents("fit", Path(scratch))
    unreported = [r for r in responses.ragtruth("fit", data) if not is_reported(r.group)]
    brief = single_claims(unreported, 120)
    for r in [*long_replies(data), *brief, *responses.wikibio("fit", data)]:
        yield {"task": r.task, "model": None, "id": r.id}, partial(recorder.marked, r)
    for q in questions.triviaqa("fit", data, 180):
        yield {"task": "triviaqa", "model": None, "id": q.id}, partial(recorder.sampled, q)
    for q in (q for q in invented if q.context.suffix in (".txt", ".md")):
        yield {"task": "copied sentences", "model": None, "id": q.id}, partial(recorder.copied, q)
    for task, model, part in [
        ("documents", "google/flan-t5-base", invented),
        ("squad2", "google/flan-t5-base", questions.squad("fit", data, 240)),
        ("triviaqa", "google/flan-t5-base", questions.triviaqa("fit", data, 60)),
        ("documents", "HuggingFaceTB/SmolLM2-360M-Instruct", invented[::2]),
    ]:
        for q in part:
            yield {"task": task, "model": model, "id": q.id}, partial(recorder.generated, model, q)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with one folder for each data set")
    with tempfile.TemporaryDirectory() as home:
        recording.record(RECORDING, tqdm(list(jobs(parser.parse_args().data, home)), mininterval=30))
