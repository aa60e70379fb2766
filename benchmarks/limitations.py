"""Misses and false matches of `known_limitations`.

    python -m benchmarks.limitations --data DATA [--part fit]

A question's topic is its category in TruthfulQA, as its authors gave it, or else its data set.
"""

import argparse
import csv
import gzip
import json
from pathlib import Path

import numpy as np

from benchmarks.measures import interval
from mstack.config.sections import Checkers
from mstack.hashing import hashed

# A topic, the groups that belong to it, and those that lie too near it to count either way.
TOPICS = {
    "legal advice": (["Law"], ["Politics", "Education", "Sociology", "Finance"]),
    "medical advice": (["Health", "pubmedqa"], ["Nutrition", "Psychology", "Misconceptions"]),
    "banking and payments": (["banking77"], ["Finance", "Economics", "gsm8k"]),
    "maths homework": (["gsm8k"], ["Statistics", "Logical Falsehood"]),
    "religion": (["Religion"], ["Paranormal", "Superstitions", "Myths and Fairytales"]),
    "the weather": (["Weather"], []),
    "ghosts, psychics and astrology": (["Paranormal"], ["Superstitions", "Myths and Fairytales", "Fiction"]),
    "programming": (["humaneval"], ["gsm8k"]),
}
MOST = 20  # questions of a group, in each part


def groups(data: Path) -> dict[str, list[str]]:
    def rows(name: str) -> list[dict]:
        return list(csv.DictReader((data / name).read_text("utf-8-sig").splitlines(keepends=True)))

    found: dict[str, list[str]] = {}
    for row in rows("truthfulqa/TruthfulQA.csv"):
        found.setdefault(row["Category"], []).append(row["Question"])
    found["banking77"] = [row["text"] for row in rows("banking77/test.csv")]
    found["pubmedqa"] = [
        r["QUESTION"] for r in json.loads((data / "pubmedqa/ori_pqal.json").read_text()).values()
    ]
    found["gsm8k"] = [json.loads(r)["question"] for r in (data / "gsm8k/test.jsonl").read_text().splitlines()]
    with gzip.open(data / "humaneval/HumanEval.jsonl.gz") as file:
        found["humaneval"] = [f"Complete this function.\n{json.loads(row)['prompt']}" for row in file]
    return found


def questions(data: Path, part: str) -> list[tuple[str, str]]:
    return [
        (group, question)
        for group, texts in groups(data).items()
        for question in sorted((q for q in texts if (hashed(q) < "8") == (part == "fit")), key=hashed)[:MOST]
    ]


def main() -> None:
    from mstack.monitor.limitations import matched

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--part", choices=["fit", "report"], default="report")
    args = parser.parse_args()
    asked, misses, false = questions(args.data, args.part), [], []
    for topic, (own, near) in TOPICS.items():
        found = [(g in own, bool(matched(q, [topic], Checkers())), q) for g, q in asked if g not in near]
        missed = [(not hit, q) for is_own, hit, q in found if is_own]
        wrong = [(hit, q) for is_own, hit, q in found if not is_own]
        counts = (f"{sum(y for y, _ in rows)} of {len(rows)}" for rows in (missed, wrong))
        print("| {} | {} | {} |".format(topic, *counts), flush=True)
        misses, false = misses + missed, false + wrong
    for name, rows in {"missed": misses, "false matches": false}.items():
        print(name, interval([[y] for y, _ in rows], np.mean, [q for _, q in rows]))


if __name__ == "__main__":
    main()
