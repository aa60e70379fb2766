"""The word checker's training data: which rows it may learn from, and their pages with labels."""

import difflib
import gzip
import json
import random
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from benchmarks.replies.rows import is_reported
from mstack.episode import Claim
from mstack.evaluate.local.pages import Page, pages
from mstack.evaluate.local.windows import Nearby
from mstack.evaluate.local.words import WORD
from mstack.hashing import hashed
from mstack.text.claims.splitting import split
from mstack.text.documents.index import Index
from scripts.training import written

# Each set's share of the pages. The frontier set has no stated licence, and MTRAG is only reported on.
SHARES = {
    "written": 52,
    "ragtruth_train": 22,
    "ragtruth_test": 12,
    "factcg": 6,
    "infotabs": 4,
    "wice": 2,
    "tabfact": 2,
}
_SINGLE_CLAIMS = ("factcg", "infotabs", "wice", "tabfact")


class Label(NamedTuple):
    """What is known of one claim. None means that its set does not say."""

    is_wrong: bool
    words: list[bool] | None
    states_nothing: bool | None


def read(data: Path, name: str) -> list[dict]:
    with gzip.open(data / "replies" / f"{name}.jsonl.gz") as file:
        return list(map(json.loads, file))


def sets(data: Path, part: str) -> dict[str, list[dict]]:
    """Each set's rows for `part`: "train" for the model, or "tune" for the heads that read its output.

    Sources are split by their hash. Of those in RAGTruth's test split and the frontier set, three quarters
    are reported on, and are in neither part.
    """
    found = {name: written.templates() if name == "written" else read(data, name) for name in SHARES}
    shared = {row["group"] for row in (*found["ragtruth_test"], *read(data, "frontier"))}

    def part_of(group: str) -> str:
        if group in shared and is_reported(group):
            return "report"
        return "tune" if hashed(group).startswith("0") else "train"

    found = {name: [row for row in rows if part_of(row["group"]) == part] for name, rows in found.items()}
    return found | {name: _by_context(found[name]) for name in _SINGLE_CLAIMS}


def _by_context(rows: list[dict]) -> list[dict]:
    """One row for each context, with all of its claims, so that they share a page."""
    claims = defaultdict(list)
    for row in rows:
        claims[tuple(row["context"])].append((row["response"], row["ok"]))
    return [{"context": list(context), "claims": own} for context, own in claims.items()]


def labelled_pages(row: dict, index: Index, chance: random.Random) -> list[tuple[Page, list[Label]]]:
    """A row's pages, laid out as they are when serving, except that retrieval is by words alone."""
    if "marked" in row:
        row = written.filled(row, chance, chance.choice((0, 1, 1, 2, 2, 3)))
        row = written.with_a_stray(row, chance) if chance.random() < 0.2 else row
        row = written.with_politeness(row, chance) if chance.random() < 0.5 else row
    question = row.get("query") or ""
    corpus = index.corpus({str(i): text for i, text in enumerate(row["context"])}, None, 5)
    if "claims" in row:
        given = chance.sample(row["claims"], len(row["claims"]))
        claims = [Claim(text, 0, 0, text.rstrip(". ") + ".") for text, _ in given]
    else:
        claims = [claim for claim in split(row["response"], question).claims if claim.statement]
    laid_out = list(pages([(c.statement, Nearby(corpus, c.statement, c.text)) for c in claims], question))
    as_read = [text for page in laid_out for text in page.claims]
    if "claims" in row:
        labels = (Label(not ok, [False] * len(WORD.findall(text)) if ok else None, False)
                  for (_, ok), text in zip(given, as_read, strict=True))  # fmt: skip
    else:
        labels = (_label(row, claim, text) for claim, text in zip(claims, as_read, strict=True))
    return [(page, [next(labels) for _ in page.claims]) for page in laid_out if page.source]


def _label(row: dict, claim: Claim, as_read: str) -> Label:
    """A claim's label from the marked spans. A word that was respelt or resolved takes its original's."""
    own = list(WORD.finditer(claim.text))

    def inside(spans: list) -> list[bool]:
        return [any(claim.start + w.start() < b and a < claim.start + w.end() for a, b in spans) for w in own]

    bad, courtesies = inside(row.get("spans") or []), row.get("courtesies")
    matcher = difflib.SequenceMatcher(None, [w[0] for w in own], WORD.findall(as_read), autojunk=False)
    words = [
        bad[a + n] if change == "equal" else any(bad[a:b])
        for change, a, b, c, d in matcher.get_opcodes()
        for n in range(d - c)
    ]
    states_nothing = None if courtesies is None else all(inside(courtesies))
    return Label(any(bad), words if any(words) == any(bad) else None, states_nothing)
