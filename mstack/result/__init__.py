"""What a caller gets back."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from mstack.episode import Citation, Claim, Review, Step
from mstack.result import explain

Directive = Literal["proceed", "hedge", "ask_clarification", "verify", "abstain"]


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

    def in_words(self) -> str:
        unit = "" if self.unit == "request" else f", one for each {self.unit}"
        return (
            f"with {100 * (1 - self.delta):g}% confidence, at most {100 * self.alpha:g}% of this "
            f"route's emitted answers are wrong ({self.n} rows{unit}; certificate {self.certificate})"
        )


@dataclass(frozen=True)
class Level:
    """How the route's `n` answers with feedback turned out, in one tenth of the range of confidence."""

    low: float
    high: float
    n: int
    accuracy: float | None


@dataclass(frozen=True)
class Discrepancy:
    """A belief of the user's that the documents deny. `words` are the user's own."""

    words: str
    statement: str
    citation: Citation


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
    tool_calls: list[dict[str, Any]] = field(default_factory=list)  # checked only by tool_verifiers
    unchecked_parts: list[str] = field(default_factory=list)  # types of the messages' parts, such as images
    directive: Directive = "verify"
    raw_confidence: float | None = None  # before the route's calibration and interventions
    track_record: Level | None = None
    alternatives: list[str] = field(default_factory=list)
    review: Review | None = None
    biases: list[str] = field(default_factory=list)
    discrepancies: list[Discrepancy] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return self.text

    def explain(self) -> str:
        """The conclusion and its evidence, how sure that is, and what to watch out for."""
        return explain.as_text(self)

    def _repr_html_(self) -> str:
        return explain.as_html(self)

    def to_dict(self) -> dict[str, Any]:
        """The whole result, ready for `json.dumps`."""
        return asdict(self)
