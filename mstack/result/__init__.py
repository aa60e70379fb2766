"""`Result`, which `answer` and `check` return, and the types of its fields."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from mstack.episode import Citation, Claim, Review, Step
from mstack.result import explain

Directive = Literal["proceed", "hedge", "ask_clarification", "verify", "abstain"]


@dataclass(frozen=True)
class Usage:
    """What all the provider calls of one request spent.

    Attributes:
        calls: The number of calls.
        prompt_tokens: The tokens sent.
        completion_tokens: The tokens generated.
        total_tokens: The sum of the two.
        cost: The cost in dollars, or None if a price is unknown.
        seconds: How long the request took.
    """

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    cost: float | None = 0.0
    seconds: float = 0.0


@dataclass(frozen=True)
class Event:
    """One move of the loop, why it was made, and what was known after it.

    Attributes:
        move: Its name, such as `sample`, `verify`, `revise`, `emit` or `abstain`.
        why: The reason for making it.
        k: The number of samples so far.
        draft: The leading answer.
        confidence: The confidence in that answer.
        signals: The measurements behind the confidence.
        tokens: The tokens spent so far.
        seconds: The time spent so far.
        notes: What else happened during the move.
        steps: The draft's `Step` scores. The last move has none, as the result holds them.
        values: What a calibrated policy expected from each move that it could have made.
    """

    move: str
    why: str
    k: int
    draft: str | None
    confidence: float | None
    signals: dict[str, float]
    tokens: int
    seconds: float
    notes: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    values: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Guarantee:
    """A certificate's promise: with probability 1 - delta, at most alpha of emitted answers are wrong.

    It is about all the answers that carry it, on traffic like the certifying rows, and not about any one
    answer. See guarantee.md.

    Attributes:
        alpha: The cap on the share of wrong answers.
        delta: The chance, over the draw of the certifying rows, that the promise is false.
        n: The number of certifying rows.
        policy: The hash of the certified policy.
        certificate: The certificate's id, for `mstack policy show`.
        grader: What decided which answers were wrong.
        unit: What the cap counts once: `"request"`, `"group"` or `"distinct question"`.
        cap: What `alpha` is a share of: the emitted `"answers"`, or their `"claims"`.
    """

    alpha: float
    delta: float
    n: int
    policy: str
    certificate: str
    grader: str
    unit: str
    cap: str = "answers"

    def in_words(self) -> str:
        """Return the promise in words, to show to a person."""
        unit = "" if self.unit == "request" else f", one for each {self.unit}"
        return (
            f"with {100 * (1 - self.delta):g}% confidence, at most {100 * self.alpha:g}% of this "
            f"route's emitted {self.cap} are wrong ({self.n} rows{unit}; certificate {self.certificate})"
        )


@dataclass(frozen=True)
class Level:
    """The accuracy of a route's past answers within one tenth of the range of confidence.

    Attributes:
        low: The lower end of that tenth.
        high: Its upper end.
        n: The number of answers in it that have feedback.
        accuracy: The share of those that were right, or None if there are none.
    """

    low: float
    high: float
    n: int
    accuracy: float | None


@dataclass(frozen=True)
class Discrepancy:
    """A belief of the user's that the documents deny. See conversations.md#beliefs.

    Attributes:
        words: The user's own words.
        statement: The belief as a plain statement.
        citation: The `Citation` that denies it.
    """

    words: str
    statement: str
    citation: Citation


@dataclass(frozen=True)
class Conflict:
    """Two sources that disagree on a claim of the answer.

    Attributes:
        claim: The claim's text.
        supporting: The `Citation` that backs it.
        opposing: The `Citation` that denies it.
    """

    claim: str
    supporting: Citation
    opposing: Citation


@dataclass(frozen=True)
class Result:
    """The decision on one request: the text to show, the reason, and the evidence.

    Attributes:
        id: The request's id in the log, which `feedback` takes.
        text: What to show, which is also `str(result)`: the answer, the route's `abstain_message`, or with
            `on_decline: pass` the model's own decline.
        action: `"emit"` or `"abstain"`.
        reason: One sentence that names the check that decided, with the setting that bears on it.
        confidence: The estimated probability that the answer or draft is right. It is 0 for "I don't know"
            and for a broken reply, and None if nothing checked it.
        checked: Whether it is an answer with a confidence, from checks or from calibration.
        draft: The withheld answer, or the bare answer if `text` adds words to it. Otherwise None.
        claims: Each `Claim`. Its offsets index `draft` if there is one, or else `text`.
        steps: Each `Step` score for a part of the answer.
        signals: The measurements behind the confidence. See signals.md.
        trace: An `Event` for each move of the loop.
        usage: The `Usage` of all its calls.
        route: The route's name.
        model: The model's name, or None.
        policy: A hash of the policy and its parameters, which for the threshold policy include the route's
            settings.
        guarantee: A `Guarantee` if a valid certificate covers this request, or else None.
        tool_calls: The model's calls of tools. They are unchecked unless the route has `tool_verifiers`.
        unchecked_parts: The types of the message parts that no check can read, such as images. With no
            sources, the reply to an image passes unchecked. See drop-in.md#what-a-request-may-hold.
        directive: Advice to your program: `proceed`, `hedge`, `ask_clarification`, `verify` or `abstain`. See
            conversations.md#directives.
        raw_confidence: The confidence before the route's calibration and interventions.
        track_record: The `Level` that this confidence falls in, or None.
        alternatives: The other answers that samples gave.
        review: The `Review`, if the full review ran.
        biases: The biases found in this request or on its route.
        discrepancies: Each `Discrepancy` between the user and the documents.
        conflicts: Each `Conflict` between documents.
        warnings: Notes on such things as caps that were reached and interventions in force.

    Example:
        >>> r = mstack.check("Refunds are paid within 30 days.", context="Refunds are paid within 14 days.")
        >>> r.draft
        'Refunds are paid within 30 days.'
        >>> "the answer is withheld" in r.explain()
        True
    """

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
    policy: str
    guarantee: Guarantee | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    unchecked_parts: list[str] = field(default_factory=list)
    directive: Directive = "verify"
    raw_confidence: float | None = None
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
        """Return the conclusion, evidence and doubts in words. See withheld.md#the-explanation."""
        return explain.as_text(self)

    def _repr_html_(self) -> str:
        return explain.as_html(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the whole result as JSON data."""
        data: dict[str, Any] = _as_data(self)
        return data


_PLAIN = frozenset({str, int, float, bool, type(None)})


def _as_data(value: Any) -> Any:
    """What `dataclasses.asdict` gives for JSON data, several times faster, as each request needs it."""
    if type(value) in (list, tuple):
        return type(value)([one if type(one) in _PLAIN else _as_data(one) for one in value])
    if hasattr(value, "__dataclass_fields__"):
        value = {name: getattr(value, name) for name in _names(value.__class__)}
    if isinstance(value, dict):
        return {name: one if type(one) in _PLAIN else _as_data(one) for name, one in value.items()}
    return value


@functools.cache
def _names(kind: Any) -> tuple[str, ...]:
    return tuple(one.name for one in fields(kind))
