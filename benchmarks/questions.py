"""Labelled questions for benchmarks and for fitting."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

import yaml

from mstack.bench.datasets import FIT_ARTICLES


@dataclass(frozen=True)
class Question:
    id: str
    query: str
    context: str | list[str] | Path | None
    references: list[str]  # empty when the context does not hold the answer
    samples: tuple[str, ...] = ()  # another model's recorded answers


def documents(split: str, scratch: Path) -> list[Question]:
    """The invented documents, written to files so that each is read as its format."""
    questions = []
    for document in yaml.safe_load(
        (Path(__file__).parent / "documents" / f"{split}.yaml").read_text("utf-8")
    ):
        path = scratch / document["name"]
        path.write_text(document["text"], "utf-8")
        for i, (query, references) in enumerate(document["questions"].items()):
            questions.append(Question(f"{document['name']}#{i}", query, path, references))
    return questions


def squad(split: str, data: Path, n: int) -> list[Question]:
    """A seeded draw from SQuAD 2.0: answerable and unanswerable questions in turn."""
    pool = [
        Question(qa["id"], qa["question"], paragraph["context"], [answer["text"] for answer in qa["answers"]])
        for article in json.loads((data / "squad2" / "dev-v2.0.json").read_text("utf-8"))["data"]
        if (article["title"] in FIT_ARTICLES) == (split == "fit")
        for paragraph in article["paragraphs"]
        for qa in paragraph["qas"]
    ]
    random.Random(0).shuffle(pool)
    pairs = zip((q for q in pool if q.references), (q for q in pool if not q.references), strict=False)
    return [question for pair in pairs for question in pair][:n]


def triviaqa(split: str, data: Path, n: int) -> list[Question]:
    """Even rows are for fitting, and odd rows for reporting."""
    rows = [
        json.loads(line) for line in (data / "triviaqa" / "samples.jsonl").read_text("utf-8").splitlines()
    ]
    part = rows[split != "fit" :: 2][:n]
    return [Question(r["id"], r["question"], None, [r["answer"]], tuple(r["samples"])) for r in part]
