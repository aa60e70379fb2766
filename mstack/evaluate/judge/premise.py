"""Asking the judge whether a question takes something false for granted."""

from __future__ import annotations

from typing import Literal, get_args

from pydantic import BaseModel

from mstack.config import Route
from mstack.config.prompts import instructed
from mstack.evaluate.checker import Evidence
from mstack.evaluate.judge.brief import Brief
from mstack.evaluate.judge.claims import claims_of, with_brief
from mstack.evaluate.judge.replies import object_schema, read_json
from mstack.providers.base import text_of
from mstack.providers.meter import Meter
from mstack.runtime.batching import batched

Ruling = Literal["false", "holds", "unknown"]

_TOKENS = 150
_LONGEST_TRUTH = 300
_SCHEMA = object_schema(
    assumed={"type": "string"},
    truth={"type": "string"},
    verdict={"type": "string", "enum": list(get_args(Ruling))},
)


class PremiseVerdict(BaseModel):
    verdict: Ruling
    truth: str | None = None

    @property
    def is_false(self) -> bool | None:
        """Whether the question assumes something false, or None if the judge cannot tell."""
        return None if self.verdict == "unknown" else self.verdict == "false"

    @property
    def correction(self) -> str:
        """What is so instead, in the judge's words, or "" unless the premise is false."""
        return (self.truth or "")[:_LONGEST_TRUTH].encode(errors="replace").decode() if self.is_false else ""


async def judged_premise(
    answer: str, evidence: Evidence, route: Route, meter: Meter
) -> PremiseVerdict | None:
    """The judge's verdict on what the last question assumes, or None if its reply cannot be read."""

    async def asked(shown: Brief) -> PremiseVerdict | None:
        reply = await meter.verdict(instructed(route.prompt("premise"), shown.text), _TOKENS, _SCHEMA)
        quoted = [answer, *(text_of(message.get("content")) for message in evidence.messages)]
        return read_json(reply, PremiseVerdict, quoted)

    return await with_brief(asked, answer, await batched(claims_of, answer), evidence, route)
