"""The VERIFY move: ask the judge about the leading answer."""

from __future__ import annotations

from dataclasses import replace

from mstack.actions.tools import Tools
from mstack.episode import Draft, Episode, Step
from mstack.evaluate.judge import judge_prompt, read_verdict


async def verify(episode: Episode, tools: Tools) -> Episode:
    assert episode.draft is not None
    return replace(episode, draft=await judged(episode.draft, episode, tools), stage="verified")


async def judged(draft: Draft, episode: Episode, tools: Tools) -> Draft:
    # Grounding may have found support beyond the passages that the question retrieved.
    cited = (c.text for claim in draft.claims for c in claim.citations if len(c.text) < 600)
    shown = " ".join(" ".join(tools.sources).split())
    sources = [*tools.sources, *dict.fromkeys(text for text in cited if " ".join(text.split()) not in shown)]
    prompt = judge_prompt(episode.route, episode.question, draft.sample.text, sources)
    reply = await tools.meter.verdict([{"role": "user", "content": prompt}])
    score = read_verdict(reply)
    if score is None:
        tools.meter.notes.append("The judge gave no readable verdict.")
        return draft
    step = Step(draft.sample.text, score, f"The judge replied: {reply.text[:300]}")
    return replace(draft, steps=(*draft.steps, step)).with_signals({"judge": score})
