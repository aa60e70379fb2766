"""The invented documents as one help centre, and Banking77's intents (Casanueva et al.)."""

import random

from benchmarks import questions
from benchmarks.answers import rate
from benchmarks.prediction_sets import read
from benchmarks.presets.runs import Lines, Run, cited, outcome
from mstack.bench.labels import is_right


def answers(run: Run) -> Lines:
    folder = run.work / f"help-centre-{run.split}"
    folder.mkdir(parents=True, exist_ok=True)
    asked, stack = questions.documents(run.split, folder), run.stack("support", docs=str(folder))
    random.Random(0).shuffle(asked)

    def measure(q: questions.Question) -> dict:
        found = outcome(stack, stack.answer(q.query), lambda text: is_right(text, q.references))
        return found | {"answerable": bool(q.references)}

    rows = run.rows({q.id: q for q in asked}, measure, 80)
    yield from cited(rows)
    yield "unanswerable, handed over", rate([not row["emitted"] for row in rows if not row["answerable"]])


def intents(run: Run) -> Lines:
    """The example's own classifier, given 2,000 random training rows. The test rows are another file."""
    from examples.support_route import intent_sets

    def drawn(name: str, count: int) -> list[list[str]]:
        rows = list(zip(*read(run.data / "banking77" / name), strict=True))
        return [list(map(str, column)) for column in zip(*random.Random(0).sample(rows, count), strict=True)]

    sets = intent_sets(*drawn("train.csv", 2000))
    texts, truth = drawn("test.csv", run.n or 1000)
    pairs = list(zip(sets.predict(texts), truth, strict=True))
    yield "the set holds the intent", rate([intent in found.labels for found, intent in pairs])
    yield "coverage: one intent", rate([found.action == "emit" for found, _ in pairs])
    yield "risk, of those", rate([found.label != intent for found, intent in pairs if found.label])
    yield "risk of the likeliest intent", rate([found.labels[0] != intent for found, intent in pairs])
    yield "mean size", f"{sum(len(found.labels) for found, _ in pairs) / len(pairs):.1f}"
