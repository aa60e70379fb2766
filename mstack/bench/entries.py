"""What is recorded of one question. It holds model outputs, scores and offsets, and no text of the data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from mstack.control.states import State
from mstack.learn.recordings import Cost, Recording

RouteSettings = dict[str, str | float | list[int]]


class Cited(NamedTuple):
    """A span of a document and the hash of its text."""

    doc_id: str
    start: int
    end: int
    sha256: str


class Part(NamedTuple):
    """A claim: its span in the answer, its verdict and its citations."""

    start: int
    end: int
    verdict: str
    score: float | None
    citations: list[Cited]


@dataclass(frozen=True)
class RecordedAnswer:
    """One recorded answer with its claims."""

    text: str | None  # None for the response that came with the question
    claims: list[Part]  # empty if it is no answer: a decline, small talk or a cut reply
    probability: float | None = None  # the geometric mean over its tokens


@dataclass(frozen=True)
class Rewrite:
    """The whole answer written again after the most samples, which is the baseline for revision."""

    said: RecordedAnswer
    state: State
    cost: Cost


class Grounded(NamedTuple):
    """The first sample's citation coverage by the local checks alone, and the time that they took."""

    coverage: float | None
    seconds: float


class Gated(NamedTuple):
    """The judge's plain yes or no on the first sample, as a probability, and its tokens."""

    score: float | None  # None if it gave no verdict
    tokens: float


class Trial(NamedTuple):
    """Where the threshold policy ends under some settings of the route, and what it spends on the way."""

    settings: RouteSettings
    node: str
    emits: bool  # or passes the model's own decline on
    confidence: float | None
    answering_tokens: float
    judging_tokens: float  # with those of any revision


@dataclass(frozen=True)
class Entry:
    """Everything recorded of one question, from which each system's answer and cost can be replayed."""

    key: str
    recording: Recording  # its seconds are those of local checking alone
    drafts: dict[str, RecordedAnswer]  # by node
    samples: list[RecordedAnswer]  # the first three, unchecked
    retrieved: list[Cited]
    rewrite: Rewrite | None = None
    quotes: dict[str, str] = field(default_factory=dict)  # cited text by its hash, for a user's own file
    verdict_tokens: float | None = None  # in runs with no `gate`, the cost of a verdict without its review
    grounded: Grounded | None = None  # only where M-Stack left the first sample to the claims judge
    is_judged_first: bool = False  # whether the most samples need the judge before a rewrite or an answer
    places: dict[str, str] = field(default_factory=dict)  # of the quotes, by `DOC_ID:START`
    gate: Gated | None = None
    trials: list[Trial] = field(default_factory=list)  # the first has the route's own settings
