"""`Episode`, the state of one request, and its parts. It is immutable: each move returns a new episode."""

from __future__ import annotations

import functools
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, ClassVar, Literal

from mstack.config import Route

Message = dict[str, Any]
Verdict = Literal["supported", "contradicted", "unsupported", "unchecked"]
Ending = Literal["complete", "cut", "refused", "filtered", "empty", "failed"]
Kind = Literal["claims", "chat", "declined"]  # facts to check; nothing to check; "I don't know"

HIGH_STAKES = 0.75

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
# A figure, an operator and an equals sign on one line, as in "3 * 4 = 12" or "\frac{1}{2} = 0.5".
_CALCULATION = re.compile(r"(?:\d[^=\n]{0,40}?(?:[-+*/×÷^]| x |\\(?:times|cdot|div))|\\frac)[^=\n]{1,80}= ")


class Action(StrEnum):
    """The kinds of move that the loop can make."""

    SAMPLE = "sample"
    VERIFY = "verify"
    REVISE = "revise"
    PROBE = "probe"  # only while an intervention calls for it
    ABSTAIN = "abstain"
    EMIT = "emit"


@dataclass(frozen=True)
class Move:
    """A policy's choice of what to do next, and its reason."""

    action: Action
    why: str
    k: int = 0  # for SAMPLE: how many samples to have afterwards
    values: dict[str, float] = field(default_factory=dict)  # of the moves on offer, to a calibrated policy


@dataclass(frozen=True)
class Token:
    text: str
    logprob: float
    top: tuple[tuple[str, float], ...] = ()  # the likeliest tokens at this place, with their logprobs


@dataclass(frozen=True)
class Sample:
    """One reply of a model, without its reasoning. `tokens` is empty when there are no logprobs."""

    text: str
    ending: Ending = "complete"
    tokens: tuple[Token, ...] = ()
    path: str | None = None  # on a route with paths, the one that drew it
    tool_calls: tuple[dict[str, Any], ...] = ()  # as the provider gave them
    # The provider's whole reply, narrowed to this choice, so that a caller loses none of it. Never stored.
    origin: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Citation:
    """A span of a source document.

    Attributes:
        doc_id: The document's id.
        start: The offset of its first character, in the text that `extract` gives for a file.
        end: The offset just after its last character.
        sha256: The hash of the span's UTF-8 bytes.
        text: The span itself.
        place: Where a person would look, such as `page 3`, `slide 2`, `sheet Fares, cells A3:C3` or
            `under Refunds`. It is "" in a text with no pages or headings.
        extraction: For a file, the version of `extract` whose text the offsets index. Otherwise None.

    Example:
        >>> cited = mstack.Citation.of("menu", "Tea is free. Cake is not.", 0, 12)
        >>> cited.text, cited.location, cited.verify()
        ('Tea is free.', 'menu:0-12', True)
    """

    doc_id: str
    start: int
    end: int
    sha256: str
    text: str
    place: str = field(default="", compare=False)
    extraction: int | None = field(default=None, compare=False)

    @classmethod
    def of(cls, doc_id: str, document: str, start: int, end: int) -> Citation:
        """Return a citation of `document` from `start` to `end`, under the id `doc_id`."""
        span = document[start:end]
        return cls(doc_id, start, end, hashlib.sha256(span.encode()).hexdigest(), span)

    @property
    def location(self) -> str:
        """The id, the offsets and the place, as in `fares.pdf:120-151, page 3`."""
        return f"{self.doc_id}:{self.start}-{self.end}" + (f", {self.place}" if self.place else "")

    def verify(self) -> bool:
        """Return whether the text has this hash and length. It needs neither the file nor its extraction."""
        digest = hashlib.sha256(self.text.encode(errors="replace")).hexdigest()
        return digest == self.sha256 and len(self.text) == self.end - self.start


@dataclass(frozen=True)
class Claim:
    """A span of the answer that makes one claim, and the verdict on it.

    Attributes:
        text: The span itself.
        start: The offset of its first character in the answer.
        end: The offset just after its last character.
        statement: The same claim in words that stand alone.
        score: How well it is backed, from 0 to 1, or None. Agreement between samples shows here, and is never
            called support.
        verdict: `supported` if the checker found that the sources back it, and cites where. `contradicted` if
            the cited source says otherwise, or, with no sources, more samples deny it than back it.
            `unsupported` if the sources were searched and do not establish it. `unchecked` if there are no
            sources, it is code, a label or not English, or the judge's evidence could not be confirmed (see
            judge.md#the-audit).
        citations: Each `Citation` behind the verdict.
        conclusion: If the claim ends a worked answer, the result alone, as a statement.
        signals: The measurements behind the score.
        why: The cause of the verdict, where the judge or an exact check gave one.
    """

    text: str
    start: int
    end: int
    statement: str
    score: float | None = None
    verdict: Verdict = "unchecked"
    citations: list[Citation] = field(default_factory=list)
    conclusion: str | None = None
    signals: dict[str, float] = field(default_factory=dict)
    why: str = ""

    @property
    def failing(self) -> bool:
        """Whether the verdict is `contradicted` or `unsupported`."""
        return self.verdict in ("contradicted", "unsupported")


@dataclass(frozen=True)
class Step:
    """A score for a part of the answer, or for the whole of it.

    Attributes:
        text: The part that was scored.
        score: From 0 for wrong to 1 for right.
        rationale: The reason for the score.
        flags: The names of its faults, such as `leap` or `unsafe`.
        start: The offset of its first character, or None for a verdict on the whole answer.
        end: The offset just after its last character, or None.
        by: What scored it: `"judge"`, `"tiny_prm"` or a verifier's name.
        signals: How much of it is new to the sources, for the tiny PRM. See signals.md#the-tiny-prm.
    """

    text: str
    score: float
    rationale: str
    flags: list[str] = field(default_factory=list)
    start: int | None = None
    end: int | None = None
    by: str = ""
    signals: dict[str, float] = field(default_factory=dict, repr=False)

    @property
    def failing(self) -> bool:
        """Whether the score is under 0.5, or the step is flagged `unsafe`."""
        return self.score < 0.5 or "unsafe" in self.flags


@dataclass(frozen=True)
class Candidate:
    """An answer as a verifier or a signal of your own receives it. See plugins.md.

    Attributes:
        question: The question.
        text: The answer.
        claims: Each `Claim` of the answer.
        sources: The passages retrieved for the question.
        documents: The id and whole text of each Python document.
        steps: What the verifiers found. Only a signal gets these.
        tool_calls: The model's calls of tools. Only a route's `tool_verifiers` get these.
    """

    question: str
    text: str
    claims: tuple[Claim, ...]
    sources: tuple[str, ...]
    documents: tuple[tuple[str, str], ...] = ()
    steps: tuple[Step, ...] = ()
    tool_calls: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True)
class Entity:
    """A name in the question or the answer, and the risk that the answer makes things up about it."""

    name: str
    asked: bool  # whether the question names it
    known: bool  # whether it is in the route's knowledge
    evidence: float | None  # from 0 to 1, for what is said of it
    disputed: bool = False  # whether the context contradicts itself
    risk: float = 0.0

    def at(self, confidence: float | None) -> Entity:
        """Return a copy with its risk at this confidence.

        Confidence adds to the risk only if both it and the evidence are known.
        """
        is_too_sure = (
            confidence is not None and self.evidence is not None and confidence > 1.2 * self.evidence
        )
        return replace(self, risk=round(0.4 * (not self.known) + 0.3 * self.disputed + 0.3 * is_too_sure, 1))

    @property
    def is_risky(self) -> bool:
        return self.risk > 0.6


@dataclass(frozen=True)
class Review:
    """What the full review found. See review.md.

    Attributes:
        triggers: What started it: any of `stakes`, `confidence`, `backward_check`, `close_candidates` and
            `entity_risk`.
        confidence: The confidence under the shipped parameters, which the triggers and risks use.
        score: The mean of the parts, from 0 to 10. A score that the judge did not give is missing, not 0.
        parts: The judge's scores for `leaps`, `evidence`, `counter_arguments` and `assumptions`.
        critique: The judge's own words, which may repeat the answer.
        false_premise: Whether the judge thinks that the question assumes something false.
        denial: A `Citation` against what the question assumes, or None.
        biases: Each bias that a check showed, with how it showed.
        suspected: The biases that the judge only named.
        entities: The names in the question and answer, each with the `risk` that claims about it are made up.
    """

    PASS: ClassVar[int] = 7

    triggers: list[str]
    confidence: float | None = None
    score: float | None = None
    parts: dict[str, float] = field(default_factory=dict)
    critique: str = ""
    false_premise: bool | None = None
    denial: Citation | None = None
    biases: dict[str, str] = field(default_factory=dict)
    suspected: list[str] = field(default_factory=list)
    entities: list[Entity] = field(default_factory=list)

    @property
    def is_weak(self) -> bool:
        """Whether the score is under 7."""
        return self.score is not None and self.score < self.PASS

    @property
    def wants_another_answer(self) -> bool:
        """Whether the score is weak, or the question's premise is in doubt."""
        return self.is_weak or bool(self.false_premise or self.denial)


@dataclass(frozen=True)
class Draft:
    """The leading answer, and the signals measured on it. A missing signal has no key."""

    sample: Sample
    kind: Kind
    claims: tuple[Claim, ...] = ()
    signals: Mapping[str, float] = field(default_factory=dict)
    steps: tuple[Step, ...] = ()
    rivals: tuple[str, ...] = ()  # one text for each other answer that the samples gave, most backed first
    margin: float | None = None  # its share of the samples' weight, less that of the first rival
    entities: tuple[Entity, ...] = ()  # on a route that reviews
    review: Review | None = None
    asides: tuple[Claim, ...] = ()  # parts that no check read, such as a label: shown, and never decisive
    checked_by: Literal["local", "own", "judge"] | None = None  # whose verdicts its claims carry

    @property
    def is_the_set_word(self) -> bool:
        """Whether the answer is just "unanswerable", the word that the prompt sets for declining."""
        return self.sample.text.strip(" .\"'\n").lower() == "unanswerable"

    @property
    def states_a_result(self) -> bool:
        """Whether it ends in a stated result, such as "The answer is 19", by which samples are compared."""
        return bool(self.claims and self.claims[-1].conclusion)

    @functools.cached_property
    def is_worked(self) -> bool:
        """Whether it ends in a stated result, or holds two calculations or more."""
        if self.states_a_result:
            return True
        calculations = _CALCULATION.finditer(_CODE.sub("", self.sample.text))
        return self.kind == "claims" and all(next(calculations, None) for _ in range(2))

    @property
    def is_a_program(self) -> bool:
        """Whether it is code that the route's verifiers have checked."""
        return "checks_passed" in self.signals

    @property
    def vetoed(self) -> bool:
        """Whether a verifier found an error in it."""
        return self.signals.get("verified", 1) < 0.5

    @property
    def wrong_steps(self) -> list[Step]:
        """The steps that a verifier or the judge failed, in the answer's order. The tiny PRM only guesses."""
        placed = (step for step in self.steps if step.start is not None and step.by != "tiny_prm")
        return sorted((step for step in placed if step.failing), key=lambda step: step.start or 0)

    @property
    def broken_link(self) -> Step | None:
        """The first wrong step, if later steps may rest on a wrong one.

        Cutting such a step out of the answer would only hide the error.
        """
        is_a_chain = self.is_worked or self.is_a_program
        links = [s for s in self.wrong_steps if is_a_chain or s.by != "judge" or "leap" in s.flags]
        return self.wrong_steps[0] if links else None

    @property
    def faulty_claims(self) -> list[Claim]:
        """The claims that fail, lie in a step that does, or name what the review found too risky."""
        risky = [e.name for e in self.review.entities if e.is_risky and not e.asked] if self.review else []
        spans = [(step.start or 0, step.end or 0) for step in self.wrong_steps]
        return [
            c
            for c in self.claims
            if c.failing
            or any(a < c.end and c.start < b for a, b in spans)
            or any(name in c.text for name in risky)
        ]

    def with_signals(self, signals: Mapping[str, float]) -> Draft:
        return replace(self, signals={**self.signals, **signals})


@dataclass(frozen=True)
class Episode:
    """Everything that is known about one request so far. A policy reads it to choose the next move."""

    route: Route
    question: str
    stakes: float
    sourced: bool  # whether documents were given
    generates: bool  # false for `check`, which may neither sample nor revise
    samples: tuple[Sample, ...] = ()
    reliability: Mapping[str, float] = field(default_factory=dict)  # of each path
    features: Mapping[str, float] = field(default_factory=dict)  # signals that are not about the draft
    votes: Mapping[str, int] = field(default_factory=dict)  # paths that gave the same answer share a number
    draft: Draft | None = None
    stage: Literal["sampled", "verified", "revised"] = "sampled"
    tokens: int = 0  # billed so far
    unseen: tuple[str, ...] = ()  # the types of the messages' parts that no check can read, such as images
    capped: Mapping[Action, str] = field(default_factory=dict)  # moves that a hard cap rules out, and why
    unchecked: str | None = None  # why no check of the draft ran to its end
    confidences: tuple[float, ...] = ()  # after each paid move
    interventions: frozenset[str] = frozenset()  # the names of those in force
    probed: bool = False
    swayed: str | None = None  # how the answer failed its second look
    brier: float = 0.25  # the route's running Brier score
    plain_first: bool = False  # whether the first sample answers the caller's messages, with nothing added
    drops_logprobs: bool = False  # whether the first sample's logprobs are left out
    weighs_judge: bool = False  # whether the local checks run first, so that the policy may spare the judge

    @property
    def has_capable_judge(self) -> bool:
        return self.route.has_capable_judge

    @property
    def has_judge(self) -> bool:
        return self.route.has_judge(self.generates)

    @property
    def may_revise(self) -> bool:
        return self.generates and self.route.revise != "never" and self.stage != "revised"

    @property
    def has_claims_judge(self) -> bool:
        return self.has_judge and self.route.judges_claims

    def judges_claims(self, draft: Draft) -> bool:
        """Whether the judge would read this draft claim by claim.

        Programs and worked answers are scored step by step instead.
        """
        is_a_working = self.route.verdict == "auto" and draft.is_worked and not self.sourced
        return self.has_claims_judge and not is_a_working and not draft.is_a_program

    @property
    def is_cleared(self) -> bool:
        """Whether the tiny PRM is so sure that the judge would pass the draft that it is not asked."""
        draft, route = self.draft, self.route
        head = route.tiny_prm
        bar = head and (head.clears_sourced if self.sourced else head.clears_unsourced)
        if not (draft and bar and self.has_judge and self.has_capable_judge):
            return False
        if self.stage != "sampled" or self.weighs_judge:  # a fitted policy makes that choice itself
            return False
        is_faulted = draft.vetoed or draft.faulty_claims or draft.signals.get("relevance", 1) < 0.5
        needs_the_judge = route.judge_when == "always" or route.citation_gate or self.stakes >= HIGH_STAKES
        is_sure = draft.signals.get("tiny_prm_all", 0) >= max(bar, route.min_confidence)
        return is_sure and not (is_faulted or needs_the_judge)

    @property
    def reviews(self) -> bool:
        """Whether a trigger may start the full review.

        With `full_review: auto` and a claims judge, that is so only for high stakes.
        """
        if self.route.full_review == "auto":
            is_wanted = self.stakes >= HIGH_STAKES or not self.has_claims_judge
            return self.has_capable_judge and self.has_judge and is_wanted
        return self.route.full_review == "triggered"

    @property
    def reviews_locally(self) -> bool:
        """Whether the full review includes the local models' parts, which could overrule the judge."""
        return self.reviews and (self.route.full_review == "triggered" or not self.has_claims_judge)

    @property
    def signals(self) -> dict[str, float]:
        return {**self.features, **(self.draft.signals if self.draft else {})}
