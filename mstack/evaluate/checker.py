"""The interface between the loop and whatever checks a reply's claims against the evidence."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

from mstack.episode import Citation, Claim, Message, Step
from mstack.providers.meter import Meter
from mstack.text.documents.corpus import Corpus
from mstack.text.documents.sources import Document, Passage

Answers = Literal["yes", "partly", "no", "declines", "chat"]


@dataclass(frozen=True)
class Evidence:
    """The sources and messages that a `Checker` checks a reply against.

    Attributes:
        messages: The conversation up to the reply.
        passages: The texts that were retrieved for the question.
        corpus: The indexed documents, or None if the request has no sources.
        retrieved: Where those passages lie in the documents.
        is_excerpted: Whether the answering model saw only the passages, and not whole documents.
    """

    messages: Sequence[Message]
    passages: Sequence[str] = ()
    corpus: Corpus | None = None
    retrieved: Sequence[Passage] = ()
    is_excerpted: bool = False

    @functools.cached_property
    def documents(self) -> dict[str, str]:
        """The whole text of each document, by its id."""
        return {one.id: one.text for one in self.corpus.documents} if self.corpus else {}

    @functools.cached_property
    def _by_id(self) -> dict[str, Document]:
        return {one.id: one for one in self.corpus.documents} if self.corpus else {}

    def cite(self, doc_id: str, start: int, end: int) -> Citation:
        """Return a `Citation` of the document `doc_id` from `start` to `end`."""
        return self._by_id[doc_id].cite_span(start, end)


@dataclass(frozen=True)
class Findings:
    """What a `Checker` returns.

    Attributes:
        claims: Every `Claim` that it was given, in order, with its verdict and citations.
        answers: Whether the reply answers the question: `yes`, `partly`, `no`, `declines` or `chat`. None if
            the checker cannot tell.
        signals: Measurements of the whole reply.
        steps: The claims judge's `Step` scores. Those of any other checker are ignored.
    """

    claims: Sequence[Claim]
    answers: Answers | None = None
    signals: Mapping[str, float] = field(default_factory=dict)
    steps: Sequence[Step] = ()


@runtime_checkable
class Checker(Protocol):
    """The protocol for giving each claim of a reply its verdict.

    A route names a checker of your own in `checkers.grounding`. See plugins.md#a-checker.

    Example:
        >>> from dataclasses import replace
        >>> class Sceptic:
        ...     identity = "sceptic/1"
        ...
        ...     async def check(self, question, answer, claims, evidence, meter):
        ...         return mstack.Findings([replace(claim, verdict="unsupported") for claim in claims])
        >>> isinstance(Sceptic(), mstack.Checker)
        True
    """

    @property
    def identity(self) -> str:
        """A name that changes exactly when its verdicts can change. Certificates are bound to it."""

    async def check(
        self, question: str, answer: str, claims: Sequence[Claim], evidence: Evidence, meter: Meter
    ) -> Findings:
        """Check the claims of an answer.

        Args:
            question: The question.
            answer: The whole reply.
            claims: Each `Claim` of the reply.
            evidence: The `Evidence` to check them against.
            meter: Makes model calls that are billed to the request, under its caps.

        Returns:
            The `Findings`. If it raises instead, the route's `on_checker_failure` applies.
        """
