"""The REVISE move: rewrite or remove the failing claims, leave the rest as it is, and check again."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from mstack.actions.assess import against_sources, assess, evaluate, unassessed
from mstack.actions.tools import Tools
from mstack.actions.verify import judged
from mstack.config import render
from mstack.episode import Claim, Draft, Episode, Sample
from mstack.runtime.threads import compute
from mstack.text.words import wording

_MOST_REWRITES = 4


async def revise(episode: Episode, tools: Tools) -> Episode:
    old = episode.draft
    assert old is not None
    # Only a contradicted claim has evidence to be rewritten from. The others go.
    edits = {claim.start: "" for claim in old.claims if claim.failing}
    for claim in [claim for claim in old.claims if claim.failing and claim.citations][:_MOST_REWRITES]:
        edits[claim.start] = await _rewrite(claim, old, episode, tools)
    new = await compute(_recheck, splice(old.sample.text, old.claims, edits), episode, tools)
    if new.kind != "claims" or (old.claims[-1].conclusion and not edits.get(old.claims[-1].start, True)):
        tools.meter.notes.append("Revising left no answer, so the draft stays as it was.")
        return replace(episode, stage="revised")
    # What is left may be true and yet no longer answer the question, so it does not go out unjudged.
    return replace(episode, draft=await judged(new, episode, tools), stage="revised")


async def _rewrite(claim: Claim, draft: Draft, episode: Episode, tools: Tools) -> str:
    """A supported replacement for the claim, or nothing."""
    evidence = [citation.text for citation in claim.citations]
    prompt = render(episode.route.prompt("revise"), episode.question, evidence, claim=claim.text)
    (reply,) = await tools.meter.draw(episode.route, [{"role": "user", "content": prompt}], greedy_first=True)
    if reply.ending != "complete":
        return ""
    # Models often send back the whole answer, and what it already says must not be said twice.
    said = {wording(other.text) for other in draft.claims}
    new = await compute(against_sources, unassessed(reply, episode.question), episode, tools)
    return " ".join(c.text for c in new.claims if c.verdict == "supported" and wording(c.text) not in said)


def _recheck(text: str, episode: Episode, tools: Tools) -> Draft:
    if tools.corpus is None:  # then the other samples are the only evidence
        redone = assess(replace(episode, samples=(Sample(text), *_others(episode)), generates=False), tools)
        assert redone.draft is not None
        return redone.draft
    return evaluate(unassessed(Sample(text), episode.question), episode, tools)


def _others(episode: Episode) -> list[Sample]:
    assert episode.draft is not None
    return [sample for sample in episode.samples if sample is not episode.draft.sample]


def splice(text: str, claims: Sequence[Claim], edits: dict[int, str]) -> str:
    """The text with the claims that start at the given offsets replaced. An empty edit removes one."""
    for start, end in sorted(
        {(claim.start, claim.end) for claim in claims if claim.start in edits}, reverse=True
    ):
        before, after = text[:start], text[end:]
        if not edits[start]:
            bullet = re.search(r"(?:^|(?<=\n))[ \t]*(?:(?:[-*+•–]|\d+[.)]|#+)[ \t]+)?\Z", before)
            if bullet and (rest := re.match(r"[ \t\r]*(?:\n|\Z)", after)):  # it had a line to itself
                before, after = before[: bullet.start()], after[rest.end() :]
            elif re.match(r"[ \t]+\S", after):
                after = after.lstrip(" \t")
            else:
                before = before.rstrip(" \t")
        text = before + edits[start] + after
    return text.strip()
