"""Whether the tiny PRM spares the judge, at the same risk. It replays the verdicts of two other benchmarks.

The groups are dealt into folds. Each fold is checked with a model that was distilled from the log of the
others, so the model never saw a row of its sources or problems, nor any label.
"""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

import mstack
from benchmarks.relayed import Relayed
from benchmarks.replies.checking import checked
from benchmarks.replies.rows import rows
from benchmarks.targets.frame import Run, Unrecorded
from benchmarks.targets.processbench import solutions
from benchmarks.targets.table import Row, difference, estimate, percent, points, rate
from mstack.hashing import hashed

HEADER = (
    "measure; skipping as many at random; the tiny PRM first; always the judge; tiny PRM minus always; target"
)

_FOLDS = 4
_MORE_RISK = 0.02  # that still counts as the same, as in MetaBench's target for overhead


def _both_ways(run: Run, server: Relayed, found: list[dict]) -> list[list[mstack.Result]]:
    """Each row's result with the tiny PRM, and without it."""
    route = {"judge": {"model": "openai/judge", "base_url": server.url}, "local_checks": False}
    folds, tiny, always = [int(hashed(row["group"])[-4:], 16) % _FOLDS for row in found], {}, {}
    for fold in sorted(set(folds)):
        teacher = run.stack(**route)
        always |= {i: checked(teacher, row) for i, row in enumerate(found) if folds[i] != fold}
        with tempfile.TemporaryDirectory() as folder:
            teacher.distil(head := Path(folder) / "prm.json")
            pupil = run.stack(**route, tiny_prm=head)
            tiny |= {i: checked(pupil, row) for i, row in enumerate(found) if folds[i] == fold}
    return [[results[i] for i in range(len(found))] for results in (tiny, always)]


def _risk(wrong: np.ndarray, emitted: np.ndarray) -> float:
    return (wrong * emitted).sum() / emitted.sum()


def _rows(run: Run, name: str, recording: str, found: list[dict]) -> Iterator[Row]:
    with closing(Relayed(recording)) as server:
        try:
            tiny, always = _both_ways(run, server, found)
        except mstack.ProviderError:
            raise Unrecorded(f"{recording} lacks a verdict") from None
    groups, wrong = [row["group"] for row in found], np.array([not row["ok"] for row in found])
    ours, theirs = (np.array([r.action == "emit" for r in results]) for results in (tiny, always))
    skipped = rate([result.usage.calls == 0 for result in tiny])
    at_random = skipped.value + (1 - skipped.value) * theirs  # each row's chance of going out
    more = estimate(lambda w, a, b: _risk(w, a) - _risk(w, b), wrong, ours, theirs, groups=groups)
    is_met = bool(skipped.value > 0 and more.value <= _MORE_RISK)
    yield Row(
        f"{name}: answers that skip the judge",
        "",
        percent(skipped),
        "0",
        "",
        "some, at the same risk",
        is_met,
    )
    risks = (percent(rate(wrong[emitted])) for emitted in (ours, theirs))
    yield Row(f"{name}: wrong, of those emitted", f"{_risk(wrong, at_random):.0%}", *risks, points(more))
    kept = [emitted[~wrong] for emitted in (ours, theirs)]
    shares = (percent(rate(flags)) for flags in kept)
    yield Row(
        f"{name}: right answers emitted",
        f"{at_random[~wrong].mean():.0%}",
        *shares,
        points(difference(*kept)),
    )
    less, full = (np.mean([result.usage.total_tokens for result in results]) for results in (tiny, always))
    spent = (f"{tokens:,.0f}" for tokens in ((1 - skipped.value) * full, less, full))
    yield Row(f"{name}: the judge's tokens a row", *spent, f"{less / full - 1:+.0%}")


def measure(run: Run) -> Iterator[Row]:
    if not run.develops:  # no verdicts on RAGTruth's development rows are kept
        yield from _rows(run, "RAGTruth", "replies/ragtruth_test", rows("ragtruth_test", run.data))
    worked = [
        {
            "group": row["problem"],
            "query": row["problem"],
            "response": row["text"],
            "context": None,
            "ok": row["label"] < 0,
        }
        for row in solutions(run.data, run.develops)
    ]
    yield from _rows(run, "ProcessBench", f"targets/{'develop/' * run.develops}processbench", worked)
