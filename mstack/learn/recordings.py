"""A request run through every state, and many of them with their labels, as columns."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mstack.config import Route
from mstack.control.judging import is_worth_weighing
from mstack.control.states import START, Array, State, Table, in_order

VERSION = 1


def key_of(recordings_id: str, route: Route, row: str) -> str:
    """The key that a row's recording is stored under.

    It holds the format's version, so a recording of another version is not found, and is made again. So is
    one without the local checks, once a budget calls for them.
    """
    return f"recording/{VERSION}/{recordings_id}{'+local' * is_worth_weighing(route)}/{row}"


class Cost(NamedTuple):
    """What a move costs."""

    tokens: float  # all that is billed
    completion_tokens: float
    seconds: float


@dataclass(frozen=True)
class Recording:
    """The state of one request at every node, and the cost of every move between them.

    A move that failed, or that was not needed, has no cost and leads to no state.
    """

    states: dict[str, State]
    costs: dict[str, dict[str, Cost]]  # from node, to node
    texts: dict[str, str] = field(default_factory=dict)  # the answer at each node that has one
    usual: list[str] = field(default_factory=list)  # the threshold policy's nodes, then "emit" or "abstain"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Recording:
        return cls(
            {node: State(**state) for node, state in data["states"].items()},
            {node: {to: Cost(*cost) for to, cost in own.items()} for node, own in data["costs"].items()},
            data["texts"],
            data["usual"],
        )


class Labelled(NamedTuple):
    """A recording, with whether its answer at each node is right."""

    recording: Recording
    right: Mapping[str, bool | None]  # by node


class Rows:
    """Labelled recordings as columns, with a table for each node.

    NaN marks a label that nobody gave, and a move that was not recorded.
    """

    def __init__(self, rows: Sequence[Labelled]) -> None:
        self.labelled = rows
        recordings = [row.recording for row in rows]
        self.nodes = sorted({START}.union(*(r.states for r in recordings)), key=in_order)
        self.tables = {node: Table([r.states.get(node) for r in recordings]) for node in self.nodes}
        self.right = {node: np.array([row.right.get(node) for row in rows], float) for node in self.nodes}
        moves = {(node, to) for r in recordings for node, own in r.costs.items() for to in own}
        self.moves = sorted(moves, key=lambda move: (*in_order(move[0]), *in_order(move[1]), move[1]))
        self._recordings, self._costs = recordings, dict[tuple[str, ...], Array]()

    def __len__(self) -> int:
        return len(self.labelled)

    def costs(self, node: str, targets: Sequence[str]) -> Array:
        """The costs of the moves from `node` to each target, indexed by field of Cost, row and move."""
        key, unknown = (node, *targets), (np.nan,) * len(Cost._fields)
        if key not in self._costs:
            found = (r.costs.get(node, {}).get(to, unknown) for r in self._recordings for to in targets)
            flat = np.fromiter(itertools.chain.from_iterable(found), float)
            self._costs[key] = flat.reshape(len(self), len(targets), len(unknown)).transpose(2, 0, 1)
        return self._costs[key]
