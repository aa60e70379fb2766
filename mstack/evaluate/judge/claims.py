"""The claims judge: one call gives a verdict on each part of a reply, and code confirms the verdicts."""

from __future__ import annotations

import functools
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from mstack.config import Route
from mstack.config.prompts import instructed, quote
from mstack.episode import Claim, Sample, Step
from mstack.errors import ProviderError
from mstack.evaluate.checker import Evidence, Findings
from mstack.evaluate.judge.brief import Brief, brief, work_of
from mstack.evaluate.judge.confirm import confirmed
from mstack.evaluate.judge.replies import ask, followed_by, read_json
from mstack.evaluate.judge.verdicts import SCHEMA, ReplyVerdict
from mstack.hashing import hashed
from mstack.providers.base import estimate_tokens, text_of
from mstack.providers.failures import TooLong
from mstack.providers.meter import Meter, OverBudget
from mstack.runtime.batching import batched
from mstack.runtime.clock import was_crowded_out
from mstack.runtime.short import batched_if_long, off_the_model_thread
from mstack.text.claims.parts import parts

T = TypeVar("T")

TOKENS_A_CLAIM = 80
_SHORTER = 0.8  # a brief is worth sending again at this share of the one that was refused
_SHORTEST_BRIEF = 500  # tokens

_ANSWERS = {"yes": 1.0, "chat": 1.0, "partly": 0.5, "no": 0.0, "declines": 0.0}
_UNCONFIRMED = (
    "Your first verdict could not be confirmed for the claims below. Give the whole verdict again. Cite the "
    "lines and give the sums that they rest on, or fail them if there are none.\n"
)


def claims_of(answer: str) -> tuple[Claim, ...]:
    """Every part of the reply as an unchecked claim. The judge decides which of them assert anything."""
    return tuple(
        Claim(answer[part.start : part.end], part.start, part.end, "" if part.form == "code" else part.text)
        for part in parts(answer)
    ) or (Claim(answer, 0, len(answer), answer),)


async def with_brief(
    use: Callable[[Brief], Awaitable[T]],
    answer: str,
    claims: Sequence[Claim],
    evidence: Evidence,
    route: Route,
) -> T:
    """Call `use` with the brief, and again with a shorter one for as long as the model finds it too long.

    The brief is longer than the conversation, so a model that could answer may still refuse it.
    """
    size, most = work_of(answer, evidence, route), math.inf
    run = off_the_model_thread if size < math.inf and was_crowded_out() else batched_if_long
    shown = await run(size, brief, answer, claims, evidence, route)
    while True:
        try:
            return await use(shown)
        except TooLong:
            size = estimate_tokens(shown.text)
            while estimate_tokens(shown.text) > _SHORTER * size:
                if (most := min(most, size) / 2) < _SHORTEST_BRIEF:
                    raise
                shown = await batched(brief, answer, claims, evidence, route, most)


@dataclass(frozen=True)
class ClaimsJudge:
    """A checker that asks the route's judge about all of a reply's claims at once."""

    route: Route

    @property
    def identity(self) -> str:
        return f"claims/{hashed([self.route.prompt('claims'), self.route.system_is_source])}"

    async def check(
        self, question: str, answer: str, claims: Sequence[Claim], evidence: Evidence, meter: Meter
    ) -> Findings:
        """Ask the judge for its verdicts, and confirm them. It raises NoVerdict if they cannot be read.

        If the judge passed the reply and code cannot confirm that, the judge may be asked once more.
        `question` is not used, as the judge reads the conversation in the user's own words.
        """
        judged = functools.partial(self._judged, answer, claims, evidence, meter)
        return await with_brief(judged, answer, claims, evidence, self.route)

    async def _judged(
        self, answer: str, claims: Sequence[Claim], evidence: Evidence, meter: Meter, shown: Brief
    ) -> Findings:
        if shown.is_excerpted:
            meter.notes.append(
                "The judge saw only the nearest passages or the latest turns, to fit budget.max_tokens or "
                "its window."
            )
        messages, room = instructed(self.route.prompt("claims"), shown.text), TOKENS_A_CLAIM * len(claims)
        quoted = [answer, *shown.said, *(text_of(message.get("content")) for message in evidence.messages)]

        def read(reply: Sample) -> ReplyVerdict | None:
            verdict = read_json(reply, ReplyVerdict, quoted)
            numbers = sorted(one.id for one in verdict.claims) if verdict else None
            return verdict if numbers == list(range(1, len(claims) + 1)) else None

        calls, verdict = meter.usage.calls, await ask(meter, messages, read, room, SCHEMA)
        size = len(shown.text) + (evidence.corpus.size if evidence.corpus else 0) + room
        found = await off_the_model_thread(size, _findings, claims, verdict, shown, evidence)
        faults = [f"C{n}: {quote(s.rationale)}" for n, s in enumerate(found.steps, 1) if s.failing]
        is_a_slip = faults and verdict.p_right >= 0.5 and not any(claim.failing for claim in found.claims)
        # A judge that forgot a line or a sum should not cost the user a right reply.
        if is_a_slip and meter.usage.calls == calls + 1:
            meter.notes.append("The audit could not confirm the judge's verdict, so it was asked once more.")
            with suppress(OverBudget, ProviderError, TooLong):
                again = followed_by(messages, _UNCONFIRMED + "\n".join(faults))
                if second := read(await meter.verdict(again, room, SCHEMA)):
                    found = await off_the_model_thread(size, _findings, claims, second, shown, evidence)
        return found


def _findings(claims: Sequence[Claim], verdict: ReplyVerdict, shown: Brief, evidence: Evidence) -> Findings:
    """Confirm the judge's verdict, and turn it into claims, steps and signals."""
    rulings = sorted(verdict.claims, key=lambda one: one.id)
    results = confirmed(claims, rulings, shown, evidence)
    steps = [
        Step(
            claim.text,
            float(holds),
            claim.why or ("It holds." if is_a_claim else "It asserts nothing."),
            [] if holds else ["unsupported", *["audit"] * (said.verdict in ("supported", "no_claim"))],
            claim.start,
            claim.end,
            "judge",
        )
        for (claim, holds, is_a_claim), said in zip(results, rulings, strict=True)
    ]
    signals = {
        "judge": verdict.p_right,
        "weakest_step": min(step.score for step in steps),
        "answers": _ANSWERS[verdict.answers],
        "whole": float(verdict.whole),
    }
    # Code that the judge passed over stays in the list, as unchecked.
    kept = [claim for claim, _, is_a_claim in results if is_a_claim or not claim.statement]
    return Findings(kept, verdict.answers, signals, steps)
