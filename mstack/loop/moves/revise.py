"""The REVISE move: rewrite or remove what fails, leave the rest as it is, and check again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mstack.config import render
from mstack.episode import Claim, Draft, Episode, Review, Sample, Step
from mstack.evaluate.judge.prm import in_conversation
from mstack.loop.moves.assess import against_sources, assess_prose, unassessed
from mstack.loop.moves.mend import mended
from mstack.loop.moves.programs import program
from mstack.loop.moves.repair import repair
from mstack.loop.moves.tools import Tools
from mstack.loop.moves.verifiers import verified
from mstack.loop.moves.verify import judged
from mstack.runtime.batching import batched
from mstack.text.claims.edits import is_whole_without, splice
from mstack.text.documents.statements import is_json
from mstack.text.reworking import sound_until, without_repeats
from mstack.text.words import wording

_MOST_REWRITES = 4


async def revise(episode: Episode, tools: Tools) -> Episode:
    """Revise the draft in the way that suits its fault. If that fails, the episode keeps the old draft."""
    old = episode.draft
    assert old is not None
    if program(old.sample, episode.route):
        return await repair(episode, tools)
    if is_json(old.sample.text):  # any change could break its form
        text = ""
    elif old.checked_by == "judge" and old.wrong_steps:
        text = await mended(old, tools.evidence(episode), episode.route, tools.meter)
    elif step := old.broken_link:
        text = await _rework(step, old, episode, tools)
    elif old.review and old.review.wants_another_answer:
        text = await _reconsider(old.review, old, episode, tools)
    else:
        text = await _edit_claims(old, episode, tools)
    return await adopt(text, episode, tools)


async def adopt(text: str, episode: Episode, tools: Tools) -> Episode:
    """Check a revised text, and put it in the draft's place if it is still an answer."""
    old = episode.draft
    assert old is not None
    kept = replace(episode, stage="revised")
    if text and wording(text) == wording(old.sample.text):  # checked again, it might pass by chance
        tools.meter.notes.append("Revising changed nothing.")
        return kept
    new = await _recheck(text, episode, tools) if text else None
    if new and new.kind == "claims":
        # What is left may be true and yet no longer answer the question, so it does not go out unjudged.
        new = await judged(new, episode, tools)
    if new is None or (new.kind != "claims" and not (new.kind == "declined" and new.checked_by == "judge")):
        tools.meter.notes.append("Revising left no answer, so the draft stays as it was.")
        return kept
    if "judge" not in new.signals and any(step.by == "judge" for step in old.wrong_steps):
        return kept  # the judge's objection stands until the judge lifts it
    return replace(kept, draft=new)


async def _rework(step: Step, draft: Draft, episode: Episode, tools: Tools) -> str:
    """Keep the answer up to a wrong step, and ask for a new ending, as all that followed rested on that step.

    A result that the answer states ahead of its working rests on it too, so the cut may come earlier.
    It returns "" if the new ending is incomplete or says nothing.
    """
    answer, start = draft.sample.text, step.start or 0
    question = in_conversation(episode.question, tools.conversation)
    cut = sound_until(answer, start, "\n".join([question, *tools.sources]))
    earlier = answer[:cut]
    quoted = {"earlier": earlier.strip(), "step": answer[cut:start] + step.text, "why": step.rationale}
    prompt = render(episode.route.prompt("rework"), question, tools.sources, **quoted)
    ending = await _ask(prompt, episode, tools, tools.instructions)
    rest = without_repeats(ending.text, earlier)
    says_something = unassessed(Sample(rest), episode.question).kind == "claims"
    return earlier + rest if ending.ending == "complete" and says_something else ""


async def _reconsider(review: Review, draft: Draft, episode: Episode, tools: Tools) -> str:
    """Ask for a whole new answer, as the full review does not say which part is at fault."""
    if review.false_premise or review.denial:
        truth = review.denial.text if review.denial else review.critique
        why = f"The question assumes something false. {truth}"
    else:
        why = review.critique or f"It scored lowest on {min(review.parts, key=review.parts.__getitem__)}."
    template = episode.route.prompt("reconsider")
    prompt = render(template, episode.question, tools.sources, answer=draft.sample.text, why=why)
    reply = await _ask(prompt, episode, tools, tools.instructions)
    return reply.text if reply.ending == "complete" else ""


async def _edit_claims(draft: Draft, episode: Episode, tools: Tools) -> str:
    """Rewrite the claims that the sources contradict, and remove the other faulty ones if they can go."""
    edits = {claim.start: "" for claim in draft.faulty_claims}
    contradicted = [c for c in draft.faulty_claims if c.verdict == "contradicted" and c.citations]
    for claim in contradicted[:_MOST_REWRITES]:
        edits[claim.start] = await _rewrite(claim, draft, episode, tools)
    if not is_whole_without(draft, edits):
        return ""
    return splice(draft.sample.text, draft.claims, edits)


async def _rewrite(claim: Claim, draft: Draft, episode: Episode, tools: Tools) -> str:
    """A replacement for the claim that the sources support, or "" if the model gives none."""
    evidence = [citation.text for citation in claim.citations]
    part = claim.text if len(draft.claims) == 1 else claim.statement  # a clause alone has no subject
    reply = await _ask(
        render(episode.route.prompt("revise"), episode.question, evidence, claim=part), episode, tools
    )
    if reply.ending != "complete":
        return ""
    # Models often send back the whole answer, and what it already says must not be said twice.
    said = {wording(text) for other in draft.claims for text in (other.text, other.statement)}
    new = await against_sources(unassessed(reply, episode.question), episode, tools)
    unwanted = {
        c.start: ""
        for c in new.claims
        if c.verdict != "supported" or said & {wording(c.text), wording(c.statement)}
    }
    if len(unwanted) == len(new.claims):
        return ""
    first, last = new.claims[0], new.claims[-1]
    text = splice(" " * first.start + reply.text[first.start : last.end], new.claims, unwanted)
    is_a_fragment = len(new.claims) == 1 and len(first.statement) > len(first.text) + 1
    return first.statement if is_a_fragment and len(draft.claims) > 1 else text


async def _ask(prompt: str, episode: Episode, tools: Tools, instructions: Sequence[str] = ()) -> Sample:
    """The model's reply to a prompt, under any of the caller's instructions that the prompt lacks."""
    messages = [{"role": "user", "content": prompt}]
    if lacking := [text for text in instructions if text not in prompt]:
        messages.insert(0, {"role": "system", "content": "\n\n".join(lacking)})
    (reply,) = await tools.meter.draw(episode.route, messages, greedy_first=True)
    return reply


async def _recheck(text: str, episode: Episode, tools: Tools) -> Draft | None:
    """Assess a revised text as a new draft.

    With no sources the other samples are the only evidence, less those that a verifier has shown wrong.
    """
    others = await batched(_sound_others, episode, tools) if tools.corpus is None else []
    again = replace(episode, samples=(Sample(text), *others))
    return (await assess_prose(again, tools, keeps_first=True)).draft


def _sound_others(episode: Episode, tools: Tools) -> list[Sample]:
    """The samples other than the draft's, without those that a verifier vetoes."""
    assert episode.draft is not None
    return [
        sample
        for sample in episode.samples
        if sample is not episode.draft.sample
        and not verified(unassessed(sample, episode.question), episode, tools).vetoed
    ]
