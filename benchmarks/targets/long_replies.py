"""Long replies from sources, put to `check` and to Judge-Gate. The verdicts are `benchmarks.replies`' own."""

import gzip
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from unittest import mock

import numpy as np

from benchmarks.relayed import RECORDINGS, Relayed
from benchmarks.replies.checking import checked
from benchmarks.replies.rows import rows as labelled_rows
from benchmarks.targets.frame import Gated, Run, Unrecorded
from benchmarks.targets.table import Row, difference, percent, points, rate, tokens
from mstack.config import Route

# Each set's title, and how many of its rows Judge-Gate reads.
SETS = {"assistant": ("help desk", 160), "ragtruth_test": ("RAGTruth", 100), "mtrag": ("MTRAG", 100)}


def first_rows(run: Run, name: str) -> list[dict]:
    """The rows of a set that Judge-Gate reads."""
    return labelled_rows(name, run.data)[: SETS[name][1]]


def gated(run: Run, row: dict) -> Gated:
    """Judge-Gate's verdict. Its question is the whole conversation."""
    query = row["query"] or "What do the sources say?"
    turns = query if isinstance(query, str) else "\n".join(f"{m['role']}: {m['content']}" for m in query)
    return run.gate(turns, row["response"], row["context"])


def local_results(name: str) -> dict[str, dict]:
    """The recorded result of `check` with no judge on each row of a set, by the row's id. It may be empty."""
    file = RECORDINGS / "local" / f"{name}.jsonl.gz"
    lines = gzip.decompress(file.read_bytes()).splitlines() if file.exists() else []
    return {line["id"]: line for line in map(json.loads, lines)}


@contextmanager
def replayed_judge(name: str) -> Iterator[dict]:
    """A route's `judge`, which replays the verdicts on a set. It raises Unrecorded if one is lacking."""
    # The judge reads these documents whole, so retrieval by words gives the same prompt with no model.
    with closing(Relayed(f"replies/{name}")) as judge, mock.patch.object(Route, "embedder", None):
        try:
            yield {"model": "openai/judge", "base_url": judge.url}
        finally:
            if judge.missing:
                raise Unrecorded(f"{judge.missing} prompts on {name} have no recorded reply")


def measure(run: Run) -> Iterator[Row]:
    sets = {name: first_rows(run, name) for name in SETS}
    run.each(
        (row for rows in sets.values() for row in rows), lambda row: gated(run, row)
    )  # asks for all at once
    for name, rows in sets.items():
        gates, local, title = [gated(run, row) for row in rows], local_results(name), SETS[name][0]
        with replayed_judge(name) as judge:
            # The judge decides each of these replies. A local model would only test the users' beliefs.
            stack = run.stack(judge=judge, local_checks=False)
            results = [checked(stack, row) for row in rows]
        is_right, groups = (np.array([row[key] for row in rows]) for key in ("ok", "group"))
        ours, theirs = np.array([r.action == "emit" for r in results]), np.array([g.passes for g in gates])
        alone = np.array([local[row["id"]]["action"] == "emit" for row in rows]) if local else None
        for measured, label in (("wrong replies caught", False), ("right replies kept", True)):
            among = is_right == label
            flags = [out[among] == label for out in (ours, theirs)]
            unjudged = "not recorded" if alone is None else percent(rate(alone[among] == label))
            cells = (
                unjudged,
                *(percent(rate(one)) for one in flags),
                points(difference(*flags, groups[among])),
            )
            yield Row(f"{title}: {measured}", *cells)
        spent = tokens([result.usage.total_tokens for result in results], [gate.tokens for gate in gates])
        yield spent._replace(measure=f"{title}: {spent.measure}")
