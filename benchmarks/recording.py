"""Recordings of signals and labels, with none of the data's text. They resume after a stop."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import mstack
from benchmarks.responses import Response
from mstack.control.policy import ThresholdPolicy, allowed
from mstack.episode import Action, Episode, Move

RECORDINGS = Path(__file__).parent / "recordings"


def load(path: Path) -> list[dict]:
    """A last line that a stop cut short is left out."""
    return list(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else []


def save(path: Path, rows: Iterable[dict]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(map(_line, rows)))


def record(path: Path, jobs: Iterable[tuple[dict, Callable[[], list[dict]]]]) -> None:
    """Each job is a row's `task`, `model` and `id`, and a function that gives its states."""
    rows = load(path)
    save(path, rows)
    done = {(row["task"], row["model"], row["id"]) for row in rows}
    for row, visit in jobs:
        if (row["task"], row["model"], row["id"]) not in done:
            line = _line({**row, "states": visit()})
            with path.open("a") as file:
                file.write(line)


def _line(row: dict) -> str:
    return json.dumps(row, separators=(",", ":")) + "\n"


@dataclass(frozen=True)
class EveryState(ThresholdPolicy):
    """Visits each K and then the judge, so that a fit sees every mix of signals."""

    seen: list[Episode] = field(default_factory=list)

    def __call__(self, episode: Episode) -> Move:
        draft, moves = episode.draft, allowed(episode)
        if draft:
            self.seen.append(episode)
        if draft is None or (draft.kind == "claims" and draft.sample.ending == "complete"):
            if Action.SAMPLE in moves:
                return Move(
                    Action.SAMPLE, "", next(k for k in episode.route.samples if k > len(episode.samples))
                )
            if Action.VERIFY in moves:
                return Move(Action.VERIFY, "")
        return Move(Action.ABSTAIN, "")


def state(signals: dict[str, float], claims: Sequence[mstack.Claim], label: bool | Response) -> dict:
    """`label` is whether the answer is right, or a response with its wrong spans marked."""
    scored = [claim for claim in claims if claim.score is not None]
    if isinstance(label, Response):
        right, rights = not label.bad, [not label.is_bad(claim.start, claim.end) for claim in scored]
    else:
        right, rights = label, [label if len(scored) == 1 else None] * len(scored)
    found = [{"right": y, **_rounded(claim.signals)} for claim, y in zip(scored, rights, strict=True)]
    return {"right": right, "signals": _rounded(signals), "claims": found}


def _rounded(signals: dict[str, float]) -> dict[str, float]:
    return {name: round(value, 4) for name, value in signals.items()}
