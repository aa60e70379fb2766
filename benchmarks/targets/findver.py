"""Claims on financial reports: FinDVer (Zhao et al.), beside the verdicts of GPT-4o that it records."""

import gzip
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.targets.frame import Run
from benchmarks.targets.table import Row, difference, percent, points, rate, tokens
from mstack.hashing import hashed

_QUESTION = "What does the report show?"  # the claims come with none, and Judge-Gate's prompt needs one


def claims(data: Path, develops: bool) -> list[dict]:
    """A quarter of the reports are for development."""
    with gzip.open(data / "replies" / "findver.jsonl.gz") as file:
        rows = sorted(map(json.loads, file), key=lambda row: hashed(row["id"]))
    return [row for row in rows if (hashed(row["group"]) < "4") == develops][: 45 if develops else 120]


def measure(run: Run) -> Iterator[Row]:
    rows = claims(run.data, run.develops)
    stacks = {"unjudged": run.stack(), "judged": run.stack(judge=run.endpoint)}

    def checked(name: str, row: dict) -> list[int]:
        def compute() -> list[int]:
            result = stacks[name].check(row["response"], context=row["context"])
            is_denied = any(claim.verdict in ("contradicted", "unchecked") for claim in result.claims)
            return [int(result.action == "emit"), int(is_denied), result.usage.total_tokens]

        return run.kept([name, row["id"]], compute)

    gates, *ours = run.each(
        rows,
        lambda row: run.gate(_QUESTION, row["response"], row["context"]),
        *(partial(checked, name) for name in stacks),
    )
    is_true, groups = (np.array([row[key] for row in rows]) for key in ("ok", "group"))
    is_numeric = np.array([row["kind"] == "finance_numeric" for row in rows])
    # Each has a row for no judge, and one for the judge.
    passed, denied, spent = np.array(ours).transpose(2, 0, 1)
    right, gate_right = passed == is_true, np.array([gate.passes for gate in gates]) == is_true
    peer_right = np.array([row["verdicts"]["gpt-4o"] for row in rows]) == is_true
    every = np.ones(len(rows), bool)
    for measured, (alone, correct), among, is_a_target in (
        ("right verdicts on claims that need a sum", right, is_numeric, True),
        ("right verdicts on all claims", right, every, True),
        ("false claims caught", right, ~is_true, False),
        ("true claims passed", right, is_true, False),
        ("right verdicts on all, if `unsupported` counts as true", denied != is_true, every, False),
    ):
        cells = [percent(rate(one[among])) for one in (alone, correct, gate_right)]
        gain, peer = difference(correct[among], gate_right[among], groups[among]), rate(peer_right[among])
        target = f"{'above ' * is_a_target}GPT-4o's {percent(peer)}"
        is_met = bool(correct[among].mean() > peer.value) if is_a_target else None
        yield Row(measured, *cells, points(gain), target, is_met)
    yield tokens(list(spent[1]), [gate.tokens for gate in gates])
