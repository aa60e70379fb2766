"""Mending a reply that the claims judge failed: only its faulty parts are written again."""

from __future__ import annotations

import re

from pydantic import BaseModel

from mstack.config import Route
from mstack.config.prompts import instructed, quote
from mstack.episode import Draft
from mstack.evaluate.checker import Evidence
from mstack.evaluate.judge.brief import BREAK, Brief
from mstack.evaluate.judge.claims import claims_of, with_brief
from mstack.evaluate.judge.replies import read_json
from mstack.evaluate.judge.verdicts import ClaimNumber
from mstack.providers.meter import Meter
from mstack.text.claims.edits import rewritten


class _Edit(BaseModel):
    id: ClaimNumber
    text: str


class _Edits(BaseModel):
    claims: list[_Edit]


async def mended(draft: Draft, evidence: Evidence, route: Route, meter: Meter) -> str:
    """The reply with the model's replacements in place, or "" if they would not leave it whole."""
    answer, claims = draft.sample.text, claims_of(draft.sample.text)
    faults = {
        number: step.rationale
        for number, claim in enumerate(claims, 1)
        for step in draft.wrong_steps
        if (step.start or 0) < claim.end and claim.start < (step.end or 0)
    }
    listed = "\n".join(f"C{number}: {quote(why)}" for number, why in faults.items())

    async def edited(shown: Brief) -> _Edits | None:
        messages = instructed(route.prompt("mend"), f"{shown.text}\n\nThe faults:\n{listed}")
        # A caller's cap on the answer's length is no measure of the room that this JSON needs.
        uncapped = route.model_copy(update={"answer_tokens": None})
        (reply,) = await meter.draw(uncapped, messages, greedy_first=True)
        return read_json(reply, _Edits, [answer, *shown.said])

    edits = await with_brief(edited, answer, claims, evidence, route)
    texts = {edit.id: _as_written(edit.text) for edit in edits.claims} if edits else {}
    if not (faults and faults.keys() <= texts.keys()):
        return ""
    sound = {claim.start for claim in draft.claims}  # what holds stays byte for byte
    spans = {
        (claim.start, claim.end): texts[number]
        for number, claim in enumerate(claims, 1)
        if number in faults or (number in texts and claim.start not in sound)
    }
    # The judge passed these, and code merely could not confirm them, so they may well be right.
    unconfirmed = [(claim.start, claim.end) for claim in draft.claims if claim.verdict == "unchecked"]
    return "" if any(spans.get(span) == "" for span in unconfirmed) else rewritten(answer, spans)


def _as_written(text: str) -> str:
    """A replacement as plain text, with the brief's marks for line breaks turned back into line breaks."""
    return re.sub(f" ?{BREAK.strip()} ?", "\n", text.encode(errors="replace").decode()).strip()
