"""The local checker: small models on this machine, which cost no provider tokens."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mstack.config.sections import Checkers
from mstack.episode import Claim, Draft, Sample
from mstack.evaluate.checker import Evidence, Findings
from mstack.evaluate.local.grounding import ground
from mstack.evaluate.local.layout import as_laid_out
from mstack.evaluate.local.relevance import relevance_signals
from mstack.providers.meter import Meter
from mstack.runtime.batching import batched
from mstack.text.beliefs import Stated, removed
from mstack.text.claims.splitting import split


@dataclass(frozen=True)
class LocalChecker:
    """Checks each claim against the sources, and the answer's relevance to the question."""

    models: Checkers
    beliefs: Sequence[Stated] = ()  # what the user states as fact

    @property
    def identity(self) -> str:
        return f"local/{self.models.nli}/{self.models.multilingual}/{self.models.reader}"

    async def check(
        self, question: str, answer: str, claims: Sequence[Claim], evidence: Evidence, meter: Meter
    ) -> Findings:
        return await batched(self._findings, question, answer, claims, evidence)

    def _findings(self, question: str, answer: str, claims: Sequence[Claim], evidence: Evidence) -> Findings:
        assert evidence.corpus is not None
        claims, rows = as_laid_out(claims, answer, evidence.corpus)
        # Grounding credits the figures and names of a question, and a belief is no evidence.
        grounded = ground(claims, evidence.corpus, removed(question, self.beliefs), self.models, rows)
        draft = Draft(Sample(answer), "claims", grounded, asides=split(answer, question).asides)
        return Findings(grounded, signals=relevance_signals(draft, question, evidence.passages, self.models))
