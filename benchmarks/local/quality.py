"""How well the local checks tell right replies from wrong ones, from recordings of `mstack.check`."""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.local.versions import run
from benchmarks.measures import gain, interval
from benchmarks.recording import RECORDINGS
from benchmarks.replies.checking import counted
from benchmarks.replies.rows import rows
from mstack.learn.measures import auroc, f1

SETS = ("assistant", "ragtruth_test", "frontier", "mtrag")
MOST_WRONG = 0.02  # of the replies that are cleared without the judge


def path_of(name: str, is_released: bool = False) -> Path:
    return RECORDINGS / "local" / f"{name}{'.released' if is_released else ''}.jsonl.gz"


def record(name: str, data: Path | None, code: Path, is_released: bool, every: int = 1) -> None:
    """Check a set's rows, which are those that the judge is reported on, and keep the results."""
    done = run(code, "checking.py", rows=rows(name, data)[::every])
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


def figures(name: str, labelled: list[dict], results: dict[str, dict]) -> Iterator[tuple[str, str]]:
    """Each measure's name and value, on the rows that have a result."""
    labelled = [row for row in labelled if row["id"] in results]
    groups, wrong = [row["group"] for row in labelled], np.array([not row["ok"] for row in labelled])
    scores = np.array([score(results[row["id"]]) for row in labelled])
    withheld = np.array([results[row["id"]]["action"] != "emit" for row in labelled])

    def measured(measure, *columns) -> str:
        return interval(list(zip(wrong, *columns, strict=True)), measure, groups)

    yield "right replies withheld", counted(withheld[~wrong].tolist())
    yield "wrong replies caught", counted(withheld[wrong].tolist())
    yield "AUROC", measured(auroc, scores)
    if name == "mtrag":
        cleared = cleared_by_others(wrong, np.where(withheld, -1, scores), np.array(groups))
        yield "right replies cleared", counted(cleared[~wrong].tolist())
        yield "cleared replies that are wrong", counted(wrong[cleared].tolist()) if cleared.any() else "none"
    if name == "ragtruth_test":
        yield "F1", measured(f1, withheld)
        for peer in ("lettucedetect-base", "lettucedetect-large"):
            flagged = [not row["verdicts"][peer] for row in labelled]
            theirs = [row["verdicts"][f"{peer}-score"] for row in labelled]
            yield f"F1 of {peer}", measured(f1, flagged)
            yield f"AUROC of {peer}", measured(auroc, theirs)
            yield f"F1, gain over {peer}", measured(gain(f1), withheld, flagged)
            yield f"AUROC, gain over {peer}", measured(gain(auroc), scores, theirs)


def against_released(labelled: list[dict], ours: dict, theirs: dict) -> Iterator[tuple[str, str]]:
    """The paired gain in AUROC, on the rows that both versions have checked."""
    both = [row for row in labelled if row["id"] in ours and row["id"] in theirs]
    table = [(not row["ok"], score(ours[row["id"]]), score(theirs[row["id"]])) for row in both]
    yield "AUROC, gain over the release", interval(table, gain(auroc), [row["group"] for row in both])


def cleared_by_others(wrong: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether each reply reaches the lowest threshold that keeps to `MOST_WRONG` in the other groups."""
    cleared = np.zeros(len(wrong), bool)
    for group in set(groups):
        bad, theirs = wrong[groups != group], scores[groups != group]
        safe = [t for t in theirs if t >= 0 and bad[theirs >= t].mean() <= MOST_WRONG]
        cleared[groups == group] = scores[groups == group] >= min(safe, default=np.inf)
    return cleared
