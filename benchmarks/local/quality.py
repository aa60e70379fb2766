"""How well the local checks tell right replies from wrong ones, from recordings of `mstack.check`."""

import gzip
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.local.table import Row
from benchmarks.local.versions import run
from benchmarks.measures import gain, interval
from benchmarks.recording import RECORDINGS
from benchmarks.replies.checking import counted
from mstack.learn.measures import auroc, f1

SETS = ("assistant", "ragtruth_test", "frontier", "mtrag")
_AUROC, _F1 = {"assistant": 0.7, "ragtruth_test": 0.83}, 0.73  # the targets
MOST_WRONG = 0.02  # of the replies that are cleared without the judge


def path_of(name: str, is_released: bool = False) -> Path:
    return RECORDINGS / "local" / f"{name}{'.released' if is_released else ''}.jsonl.gz"


def record(name: str, rows: list[dict], code: Path, is_released: bool) -> None:
    """Check a set's rows with one version of M-Stack, and keep the results."""
    done = run(code, "checking.py", rows=rows)
    lines = "".join(json.dumps({k: v for k, v in one.items() if k != "seconds"}) + "\n" for one in done)
    path_of(name).parent.mkdir(exist_ok=True)
    path_of(name, is_released).write_bytes(gzip.compress(lines.encode(), mtime=0))


def recorded(name: str, is_released: bool = False) -> dict[str, dict]:
    path = path_of(name, is_released)
    lines = gzip.decompress(path.read_bytes()).splitlines() if path.exists() else []
    return {one["id"]: one for one in map(json.loads, lines)}


def score(result: dict) -> float:
    """The confidence. A reply with none either went out with nothing to check, or could not be checked."""
    return float(result["action"] == "emit") if result["confidence"] is None else result["confidence"]


class Checked(NamedTuple):
    """What one version made of a set, with an entry for each row."""

    wrong: np.ndarray
    scores: np.ndarray
    withheld: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, rows: list[dict], results: dict[str, dict]) -> "Checked":
        own = [results[row["id"]] for row in rows]
        columns = [not row["ok"] for row in rows], list(map(score, own)), [r["action"] != "emit" for r in own]
        return cls(*map(np.array, columns), np.array([row["group"] for row in rows]))

    def measured(self, measure: Callable[..., float], *columns: Sequence) -> str:
        """A measure of these columns against the labels, with its 95% interval."""
        found = interval(list(zip(self.wrong, *columns, strict=True)), measure, self.groups)
        return found.partition(", n")[0]


def table(name: str, rows: list[dict], ours: dict[str, dict], theirs: dict[str, dict]) -> Iterator[Row]:
    """A set's rows of the table. `theirs` has the released commit's results, if those are recorded."""
    now, then = Checked.of(rows, ours), Checked.of(rows, theirs) if theirs else None

    def both(title: str, cell: Callable[[Checked], str], *target: str | bool) -> Row:
        return Row(f"{name}: {title}", cell(then) if then else "", cell(now), *target)

    area, lost = auroc(now.wrong, now.scores), now.withheld[~now.wrong].mean()
    target = ("at most 20%", lost <= 0.2) if name == "frontier" else ()
    yield both("right replies withheld", lambda one: counted(one.withheld[~one.wrong].tolist()), *target)
    yield both("wrong replies caught", lambda one: counted(one.withheld[one.wrong].tolist()))
    target = (f"above {_AUROC[name]:.2f}", area > _AUROC[name]) if name in _AUROC else ()
    if name == "frontier" and then:
        target = "no lower", area >= auroc(then.wrong, then.scores)
    yield both("AUROC", lambda one: one.measured(auroc, one.scores), *target)
    if then:
        yield Row(f"{name}: the paired gain in AUROC", "", now.measured(gain(auroc), now.scores, then.scores))
    if name == "ragtruth_test":
        target = f"above {_F1}", f1(now.wrong, now.withheld) > _F1
        yield both("F1", lambda one: one.measured(f1, one.withheld), *target)
        yield from _beside_lettucedetect(rows, now)
    if name == "mtrag":
        yield from _cleared(now)


def _beside_lettucedetect(rows: list[dict], now: Checked) -> Iterator[Row]:
    for size in ("base", "large"):
        flagged = np.array([not row["verdicts"][f"lettucedetect-{size}"] for row in rows])
        scores = np.array([row["verdicts"][f"lettucedetect-{size}-score"] for row in rows])
        for title, measure, ours, theirs in (
            ("F1", f1, now.withheld, flagged),
            ("AUROC", auroc, now.scores, scores),
        ):
            peer = measure(now.wrong, theirs)
            name = f"the gain over LettuceDetect-{size}'s {title} of {peer:.3f}"
            yield Row(name, "", now.measured(gain(measure), ours, theirs))


def _cleared(now: Checked) -> Iterator[Row]:
    cleared = cleared_by_others(now.wrong, np.where(now.withheld, -1, now.scores), now.groups)
    right, wrong = cleared[~now.wrong], now.wrong[cleared]
    yield Row("right replies cleared with no judge", "", counted(right.tolist()), "30%", right.mean() >= 0.3)
    if cleared.any():
        name = "cleared replies that are wrong"
        yield Row(name, "", counted(wrong.tolist()), f"at most {MOST_WRONG:.0%}", wrong.mean() <= MOST_WRONG)
    surest = now.wrong[now.scores >= np.quantile(now.scores[~now.wrong], 0.7)]
    yield Row("wrong replies above the score that 30% of right ones reach", "", counted(surest.tolist()))


def cleared_by_others(wrong: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether each reply reaches the lowest threshold that keeps to `MOST_WRONG` in the other groups."""
    cleared = np.zeros(len(wrong), bool)
    for group in set(groups):
        bad, theirs = wrong[groups != group], scores[groups != group]
        safe = [t for t in theirs if t >= 0 and bad[theirs >= t].mean() <= MOST_WRONG]
        cleared[groups == group] = scores[groups == group] >= min(safe, default=np.inf)
    return cleared
