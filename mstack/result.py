"""What a caller gets back."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from mstack.episode import Citation, Claim, Step


@dataclass(frozen=True)
class Usage:
    """All provider calls of one request. `cost` is in dollars, or None when the price is unknown."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    cost: float | None = 0.0
    seconds: float = 0.0


@dataclass(frozen=True)
class Event:
    """One move, why it was made, and what was known after it."""

    move: str
    why: str
    k: int
    draft: str | None
    confidence: float | None
    signals: dict[str, float]
    tokens: int
    seconds: float
    notes: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)  # empty for the last move, as the result has them
    values: dict[str, float] = field(default_factory=dict)  # of the moves that were on offer


@dataclass(frozen=True)
class Guarantee:
    """With probability 1 - delta over the n certifying rows, at most alpha of emitted answers are wrong.

    It is about the stream of answers that carry it, on traffic like those rows, and not about this one.
    """

    alpha: float
    delta: float
    n: int
    policy: str
    certificate: str  # its id, for `mstack policy show`
    grader: str  # what said which answers were wrong
    unit: str  # "request", or the "group" or "distinct question" that the cap counts once


@dataclass(frozen=True)
class Conflict:
    """Two sources that disagree on a claim of the answer."""

    claim: str
    supporting: Citation
    opposing: Citation


@dataclass(frozen=True)
class Result:
    id: str
    text: str
    action: Literal["emit", "abstain"]
    reason: str
    confidence: float | None
    checked: bool
    draft: str | None
    claims: list[Claim]
    steps: list[Step]
    signals: dict[str, float]
    trace: list[Event]
    usage: Usage
    route: str
    model: str | None
    policy: str  # a hash of the policy, its parameters and the route's settings
    guarantee: Guarantee | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)  # never checked
    unchecked_parts: list[str] = field(
        default_factory=list
    )  # the types of the messages' parts, such as images

    def __str__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        """The whole result, ready for `json.dumps`."""
        return asdict(self)
