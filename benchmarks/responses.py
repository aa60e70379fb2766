"""Other models' responses with people's labels. Even rows of each file are fitted on, and odd rows reported.

This file needs only the standard library, as the peers import it from their own environment.
"""

import json
from dataclasses import dataclass
from pathlib import Path

RAGTRUTH = ("qa", "summary", "data2txt")


@dataclass(frozen=True)
class Response:
    id: str
    task: str
    group: str  # responses to one source are not independent
    text: str
    bad: tuple[tuple[int, int], ...]  # the spans that were marked wrong
    query: str | None = None
    context: str | None = None
    samples: tuple[str, ...] = ()
    parts: tuple[tuple[int, int], ...] = ()  # the sentences or steps that were labelled

    def is_bad(self, start: int, end: int) -> bool:
        return any(start < b and a < end for a, b in self.bad)


def rows(path: Path, split: str) -> list[dict]:
    text = path.read_text("utf-8")
    found = json.loads(text) if path.suffix == ".json" else list(map(json.loads, text.splitlines()))
    return found[split != "fit" :: 2]


def ragtruth(split: str, data: Path) -> list[Response]:
    found = []
    for task in RAGTRUTH:
        for row in rows(data / "ragtruth" / f"{task}.jsonl", split):
            source, group = row["source"], str(row["source_id"])
            query, context = (source["question"], source["passages"]) if task == "qa" else (None, source)
            context = context if isinstance(context, str) else json.dumps(context)
            for one in row["responses"]:
                bad = tuple((label["start"], label["end"]) for label in one["labels"])
                id = f"{group}/{one['model']}"
                found.append(Response(id, task, group, one["response"], bad, query, context))
    return found


def wikibio(split: str, data: Path, samples: int = 5) -> list[Response]:
    """A sentence is wrong if it has a minor or a major inaccuracy."""
    found = []
    for row in rows(data / "wikibio" / "passages.jsonl", split):
        text, parts = _joined(row["sentences"], " ")
        bad = tuple(part for part, label in zip(parts, row["annotation"], strict=True) if label != "accurate")
        id, others = str(row["id"]), tuple(row["samples"][:samples])
        found.append(Response(id, "wikibio", id, text, bad, samples=others, parts=parts))
    return found


def processbench(split: str, data: Path) -> list[Response]:
    """Only the first wrong step is marked."""
    found = []
    for task in ("gsm8k", "math"):
        for row in rows(data / "processbench" / f"{task}.json", split):
            text, parts = _joined(row["steps"], "\n\n")
            bad = (parts[row["label"]],) if row["label"] >= 0 else ()
            found.append(Response(row["id"], task, row["id"], text, bad, row["problem"], parts=parts))
    return found


def _joined(pieces: list[str], gap: str) -> tuple[str, tuple[tuple[int, int], ...]]:
    spans, start = [], 0
    for piece in pieces:
        spans.append((start, start + len(piece)))
        start += len(piece) + len(gap)
    return gap.join(pieces), tuple(spans)
