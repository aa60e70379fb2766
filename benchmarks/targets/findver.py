"""Claims on financial reports: FinDVer (Zhao et al.), beside the verdicts of GPT-4o that it records."""

import gzip
import json
from collections.abc import Iterator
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
    rows, stack = claims(run.data, run.develops), run.stack(judge=run.endpoint)

    def checked(row: dict) -> list[int]:
        result = stack.check(row["response"], context=row["context"])
        is_denied = any(claim.verdict in ("contradicted", "unchecked") for claim in result.claims)
        return [int(result.action == "emit"), int(is_denied), result.usage.total_tokens]

    gates, ours = run.each(
        rows,
        lambda row: run.gate(_QUESTION, row["response"], row["context"]),
        lambda row: run.kept(["judged", row["id"]], lambda: checked(row)),
    )
    is_true, groups = (np.array([row[key] for row in rows]) for key in ("ok", "group"))
    is_numeric = np.array([row["kind"] == "finance_numeric" for row in rows])
    (passed, denied, spent), gated = np.array(ours).T, np.array([gate.passes for gate in gates])
    right, gate_right = passed == is_true, gated == is_true
    peer_right = np.array([row["verdicts"]["gpt-4o"] for row in rows]) == is_true
    every = np.ones(len(rows), bool)
    for measured, correct, among, is_a_target in (
        ("right verdicts on claims that need a sum", right, is_numeric, True),
        ("right verdicts on all claims", right, every, True),
        ("false claims caught", right, ~is_true, False),
        ("true claims passed", right, is_true, False),
        ("right verdicts on all, if `unsupported` counts as true", denied != is_true, every, False),
    ):
        cells = [percent(rate(one[among])) for one in (correct, gate_right)]
        gain, peer = difference(correct[among], gate_right[among], groups[among]), rate(peer_right[among])
        target = f"{'above ' * is_a_target}GPT-4o's {percent(peer)}"
        is_met = bool(correct[among].mean() > peer.value) if is_a_target else None
        yield Row(measured, "not measured", *cells, points(gain), target, is_met)
    yield tokens(list(spent), [gate.tokens for gate in gates])
