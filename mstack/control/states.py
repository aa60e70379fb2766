"""What a calibrated policy sees of an episode, and the same for many episodes as columns.

A node names a state (K, stage): "0" before any sample, "3" with three samples, "3v" once verified, and
"3r" or "3vr" once revised. A check draws nothing, so its nodes are "1" and "1v".
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mstack.control import full_review, judging, reasons
from mstack.control.confidence import PRIOR
from mstack.episode import Action, Episode
from mstack.prior import scaled

Array = NDArray[Any]

START = "0"
DRAFTED = ("open", "barred")  # the statuses of a state that has an answer
MISSING = "no "  # before a signal's name: the column that says where it is missing
WEIGHS_JUDGE = "weighs_judge"  # marks the states of a request whose local checks run before the judge
COUNTS = ("prompt_length", "reply_tokens")


@dataclass(frozen=True)
class State:
    """What a calibrated policy sees of one episode.

    `status` is "open" if the draft may go out, and "barred" if it may not as it stands.
    """

    signals: dict[str, float]
    status: Literal["start", "open", "barred", "no answer", "chat"]
    mendable: bool = False  # whether revising is allowed, and could leave an answer
    lacks: tuple[str, ...] = ()  # signals that were due here and did not come


def sample_sizes(episode: Episode) -> tuple[int, ...]:
    """The numbers of samples that the episode can stop at. For `check` that is only 1."""
    return episode.route.sample_sizes if episode.generates else (1,)


def node_of(episode: Episode) -> str:
    """The name of the episode's node, such as "3v"."""
    if episode.draft is None:
        return START
    sizes = sample_sizes(episode)
    k = max((k for k in sizes if k <= len(episode.samples)), default=sizes[0])  # a cap may cut a round short
    return str(k) + {"sampled": "", "verified": "v", "revised": "r"}[episode.stage]


def size_at(node: str) -> int:
    """The number of samples at a node."""
    return int(node.rstrip("vr"))


def action_to(node: str) -> Action:
    """The action that leads to a node."""
    return {"v": Action.VERIFY, "r": Action.REVISE}.get(node[-1], Action.SAMPLE)


def in_order(node: str) -> tuple[int, int]:
    """A sort key for nodes, under which every move leads to a later node."""
    return size_at(node), len(node)


def observe(episode: Episode) -> State:
    """The episode's state: its signals, whether its draft may go out, and whether revising could help."""
    # The same question always gets the same coin, so that a policy can be random and still be replayed.
    coin = hashlib.sha256(episode.question.encode()).digest()
    signals = episode.signals | {"stakes": episode.stakes, "coin": int.from_bytes(coin[:2]) / 2**16 - 0.5}
    signals |= {WEIGHS_JUDGE: 1.0} if episode.weighs_judge else {}
    draft = episode.draft
    if draft is None:
        return State(signals, "start")
    if draft.kind != "claims" or draft.sample.ending != "complete":
        is_chat = draft.kind == "chat" and draft.sample.ending == "complete"
        return State(signals, "chat" if is_chat else "no answer")
    prior = PRIOR(episode)
    rewritten = not any(draft.sample is sample for sample in episode.samples)
    signals |= {"rewritten": float(rewritten)} | ({} if prior is None else {"prior": prior})
    if episode.weighs_judge:  # the judge's cost grows with the reply, and `check` has no count of its tokens
        signals.setdefault("reply_tokens", len(draft.sample.text) / 4)
    is_barred = (
        draft.vetoed
        or full_review.objection(episode)
        or (episode.reviews and draft.wrong_steps)  # such a draft is not reviewed
        or reasons.uncited(episode)
        or (judging.is_due(episode, prior) and not judging.may_be_spared(episode))
        or judging.objection(episode)
        or any("unsafe" in step.flags for step in draft.steps)
        or (episode.sourced and (prior is None or any(c.verdict == "contradicted" for c in draft.claims)))
    )
    due = {
        "judge": episode.stage == "verified" or (rewritten and episode.has_judge),
        "token_probability": episode.generates and not rewritten,
    }
    return State(
        signals,
        "barred" if is_barred else "open",
        episode.may_revise and _mendable(episode),
        tuple(name for name, is_due in due.items() if is_due and name not in signals),
    )


def _mendable(episode: Episode) -> bool:
    """Whether revising could leave an answer: there is a step to redo, a claim to rewrite, or one to keep."""
    assert episode.draft is not None
    draft, faulty = episode.draft, episode.draft.faulty_claims
    if episode.judges_claims(draft):
        return draft.checked_by == "judge" and bool(draft.wrong_steps or full_review.is_mendable(episode))
    rewritable = any(claim.verdict == "contradicted" and claim.citations for claim in faulty)
    is_partly_good = 0 < len(faulty) < len(draft.claims)
    return bool(draft.broken_link) or rewritable or is_partly_good or full_review.is_mendable(episode)


class Table:
    """The states of many requests at one node. None stands for a request that never got there."""

    def __init__(self, states: Sequence[State | None]) -> None:
        self.states = [state or State({}, "no answer") for state in states]
        self.status = np.array([state.status for state in self.states])
        self.mendable = np.array([state.mendable for state in self.states])
        self._columns: dict[str, Array] = {}

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, name: str) -> Array:
        """The column of a signal, on the scale that the fitted models use, with NaN where it is missing."""
        if name.startswith(MISSING):
            return np.isnan(self[name.removeprefix(MISSING)]).astype(float)
        if name not in self._columns:
            values = (state.signals.get(name) for state in self.states)
            self._columns[name] = np.array([math.nan if v is None else _scaled(name, v) for v in values])
        return self._columns[name]


def _scaled(name: str, value: float) -> float:
    return (
        math.log1p(value)
        if name in COUNTS
        else scaled("agreement" if name in ("prior", "local_confidence") else name, value)
    )
