"""A calibration as it is stored: the policies that passed, and their certificate."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from mstack.config import Route
from mstack.control.estimates import Estimates
from mstack.control.ladder import LadderPolicy
from mstack.control.lagrangian import LagrangianPolicy, Rule
from mstack.errors import StoreError
from mstack.learn.certify.frozen import THRESHOLDS, Variant, thresholds
from mstack.learn.drift.martingale import Tally
from mstack.learn.fit.replay import Figures
from mstack.learn.fit.solver import Goal
from mstack.learn.identity import NEED_DOCUMENTS, changed, manifest
from mstack.request import WITH_DOCUMENTS


@dataclass(frozen=True)
class Passed:
    """A policy that passed the test, with its figures on the certifying and the fitting rows."""

    rule: Rule
    certifying: Figures
    fitting: Figures
    usual: dict[str, Tally] = field(default_factory=dict)  # each drift signal on the certifying rows

    @property
    def overall(self) -> Figures:
        """Its figures on the certifying and fitting rows together."""
        parts = [(figures, figures.n) for figures in (self.certifying, self.fitting)]
        n = sum(size for _, size in parts)
        return Figures(
            n,
            sum(figures.emitted for figures, _ in parts),
            sum(figures.wrong for figures, _ in parts),
            *(
                sum(getattr(figures, name) * size for figures, size in parts) / n
                for name in ("tokens", "completion_tokens", "seconds")
            ),
        )


@dataclass(frozen=True)
class Climbed:
    """The highest rung that a ladder passed, and the labels that it rests on."""

    test: str  # the ladder's id
    threshold: float
    coverage: float  # the share of requests that it answers, estimated without the labels
    answers: int  # the labelled answers that tested this rung
    wrong: float  # of those; with a cap on claims, the sum of each one's share of wrong claims
    labels: int  # on all rungs, and in the uniform sample
    last_label: int  # the id of the latest row in the table of labels
    cap: Literal["answers", "claims"]
    max_claims: int | None
    variant: Variant
    tokens: float  # the mean for a request
    seconds: float
    first: str  # the times of the earliest and the latest labelled request
    last: str
    reviewers: int
    pairs: int  # answers that two reviewers labelled
    agreed: int
    documents: str | None  # a hash of the route's documents when the ladder began
    usual: dict[str, Tally]  # each drift signal on the ladder's requests
    start: int = 0  # the number of fresh starts before it. All ladders of one start share their requests


@dataclass(frozen=True)
class Calibration:
    """A certificate, with what it covers: a ladder's threshold, or the fitted policies that passed."""

    route: str
    kind: str  # "answer" or "check"
    goal: Goal
    delta: float
    spent: float  # the part of delta that this attempt took
    grader: str
    source: str  # where the rows came from
    unit: str  # "request", or the "group" or "distinct question" that the cap counts once
    traffic: list[str]  # the kinds of request that were tested, commonest first
    fingerprint: dict[str, str]  # the route's manifest
    estimates: Estimates | None  # None, and no `passed`, for a ladder
    passed: list[Passed]
    # Format 1 has a hash of source files in its fingerprint, and no precision. Format 3 is a ladder's.
    version: Literal[1, 2, 3] = 2
    words: list[int] = field(default_factory=list)  # hashed word counts of the fitting questions
    pin: str | None = None  # a hash of the questions that novelty was measured against
    precision: str | None = None  # of the local models, which they keep wherever the certificate serves
    ladder: Climbed | None = None

    @property
    def n(self) -> int:
        """The number of certifying rows. For a ladder, they are the labelled answers on its rung."""
        return self.ladder.answers if self.ladder else self.passed[0].certifying.n

    @property
    def cap(self) -> str:
        """What alpha is a share of: "answers" or "claims"."""
        return self.ladder.cap if self.ladder else "answers"

    @cached_property
    def policies(self) -> list[LagrangianPolicy]:
        """The fitted policies that passed."""
        return [LagrangianPolicy(self.estimates, one.rule) for one in self.passed if self.estimates]

    @cached_property
    def ladder_policy(self) -> LadderPolicy:
        """The policy that a ladder's certificate covers."""
        assert self.ladder is not None
        rung = self.ladder
        return LadderPolicy(
            threshold=rung.threshold, max_claims=rung.max_claims, needs_logprobs=rung.variant.has_logprobs
        )

    @cached_property
    def first_choice(self) -> int:
        """The index of the policy with the most right answers, of those within 5% of the budgets.

        If none is, it is the one that exceeds them least.
        """

        def merit(i: int) -> tuple[float, float, int]:
            figures = self.passed[i].overall
            return -max(self.goal.excess(figures).max(), 0.05), figures.right, i

        return max(range(len(self.passed)), key=merit)

    @property
    def promise(self) -> str:
        """The guarantee as a sentence for the user."""
        unit = "" if self.unit == "request" else f", taking one random request of each {self.unit}"
        cap = f"With {100 * (1 - self.delta):g}% confidence, at most {100 * self.goal.alpha:g}% of emitted"
        rows = self.source if self.ladder else f"{self.n} certifying rows of {self.source}"
        traffic = f"on traffic like the {rows}{unit}"
        if self.version == 1:  # a certificate keeps the words that it was issued in
            return f"{cap} answers are wrong by {self.grader}, {traffic}."
        grader = re.sub(r"(^| and )(match|numeric|nli|judge)\b", r"\1the \2 grader", self.grader)
        mix = f" The cap is on the whole mix of requests, and not on each kind: {'; '.join(self.traffic)}."
        marked = f"{self.cap.title()} were marked right or wrong by {grader}."
        return f"{cap} {self.cap} are wrong, {traffic}.{mix * (len(self.traffic) > 1)} {marked}"

    def changes(self, entries: Mapping[str, str]) -> list[str]:
        """The entries of a route's manifest that have changed since. Any of them voids the certificate."""
        saw_documents = any(sort.startswith(WITH_DOCUMENTS) for sort in self.traffic)
        moved = changed({k: v for k, v in self.fingerprint.items() if k not in THRESHOLDS}, entries)
        return [name for name in moved if saw_documents or name not in NEED_DOCUMENTS]

    def voided_by(self, route: Route, entries: Mapping[str, str] | None = None) -> list[str]:
        """The names of all that voids the certificate on a route, whose manifest may be given as `entries`.

        A ladder's policy steers by the route's thresholds, so it is bound to those too.
        """
        now = thresholds(route) if self.ladder else {}
        moved = [name for name, value in now.items() if self.fingerprint[name] != value]
        return self.changes(entries or manifest(route)) + moved

    def is_looser(self, route: Route) -> bool:
        """Whether it promises less than the route's own `risk` asks for."""
        risk = route.risk
        return bool(
            risk and (self.goal.alpha > risk.alpha or self.delta > risk.delta or self.cap != risk.cap)
        )

    def summary(self) -> dict[str, Any]:
        """The certificate and its first-choice policy as a flat dict, without the fitted weights."""
        return {
            **{name: getattr(self, name) for name in ("route", "kind", "promise")},
            "method": "ladder" if self.ladder else "fit",
            "cap": self.cap,
            "alpha": self.goal.alpha,
            **{
                name: getattr(self, name)
                for name in ("delta", "spent", "n", "grader", "source", "unit", "traffic")
            },
            "mean_tokens": self.goal.tokens,
            "mean_seconds": self.goal.seconds,
            **(self._of_the_rung(self.ladder) if self.ladder else self._of_the_first_choice()),
            "fingerprint": self.fingerprint,
            "precision": self.precision,
        }

    def _of_the_first_choice(self) -> dict[str, Any]:
        rule = self.passed[self.first_choice].rule
        return {
            "policies": len(self.passed),
            "policy": self.policies[self.first_choice].hash,
            **{name: getattr(rule, name) for name in ("threshold", "gate", "token_price", "second_price")},
            **self.passed[self.first_choice].certifying.summary(),
        }

    def _of_the_rung(self, rung: Climbed) -> dict[str, Any]:
        return {
            "policies": 1,
            "policy": self.ladder_policy.hash,
            "threshold": rung.threshold,
            "gate": float(self.fingerprint["citation_gate"]),
            "emitted": rung.answers,
            "risk": rung.wrong / rung.answers,
            **{name: getattr(rung, name) for name in ("wrong", "tokens", "seconds", "coverage", "labels")},
        }

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Calibration:
        try:
            return TypeAdapter(cls).validate_python(json.loads(text))
        except (ValidationError, ValueError):
            raise StoreError("A stored policy is not of format version 1, 2 or 3. Upgrade M-Stack.") from None
