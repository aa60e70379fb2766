"""The full review, which follows the judge when a trigger holds.

It comes in stages, so that a cap which cuts it short loses nothing that was found.
"""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import Any

from mstack.control.full_review import PREMISE
from mstack.episode import Draft, Episode, Review
from mstack.errors import ProviderError
from mstack.evaluate.judge import addresses_the_judge, read_verdict, self_review
from mstack.evaluate.judge.premise import judged_premise
from mstack.evaluate.judge.self_review import Opinion
from mstack.evaluate.local.grounding import opposed
from mstack.evaluate.premise import corrects, denial
from mstack.loop.moves.assess import disagree
from mstack.loop.moves.tools import Tools
from mstack.loop.moves.verify import shown_sources
from mstack.loop.moves.views import View, distinct
from mstack.providers.failures import TooLong
from mstack.providers.meter import OverBudget
from mstack.runtime.batching import batched
from mstack.text.words import wording

Stage = Callable[[Episode, Tools], Awaitable[Episode]]


def stages(before: Episode, opened: Episode) -> Sequence[Stage]:
    """The stages of the full review to run. There are none unless the move from `before` began a review."""
    assert before.draft is not None
    assert opened.draft is not None
    is_new = opened.draft.review is not None and opened.draft.review is not before.draft.review
    if not is_new:
        return ()
    if opened.draft.review and opened.draft.review.triggers == [PREMISE]:
        return (_name_false_premise,)
    return (
        (search_for_conflict, _premise, run_self_review, _anchoring, _availability, _recency)
        if opened.reviews_locally
        else (run_self_review,)
    )


async def search_for_conflict(episode: Episode, tools: Tools) -> Episode:
    """Test for confirmation bias: search the sources for a statement against a supported claim.

    Grounding would miss one, as it stops at the first statement that backs the claim.
    """
    draft, review = _draft_and_review(episode)
    if tools.corpus is None or not episode.route.local_checks:
        return episode
    backed = [claim for claim in draft.claims if claim.verdict == "supported"]
    found = await batched(opposed, backed, tools.corpus, episode.question, episode.route.checkers)
    if found and any(found in claim.citations for claim in backed):
        found = None  # a statement does not conflict with itself
    entities = [replace(one, disputed=bool(found)).at(review.confidence) for one in review.entities]
    how = f"The sources conflict: {found.doc_id}:{found.start}-{found.end} says otherwise" if found else None
    return _with_bias(_with_review(episode, entities=entities), "confirmation", how)


async def _premise(episode: Episode, tools: Tools) -> Episode:
    """Record any source that denies what the question assumes, unless the answer corrects the question."""
    if tools.corpus is None:
        return episode
    draft, checkers = _draft_and_review(episode)[0], episode.route.checkers
    if draft.signals.get("citation_coverage") == 1 and draft.signals.get("relevance", 0) >= 0.5:
        return _with_review(episode, denial=None)  # sources that answer a question bear out what it assumes
    found = await batched(denial, episode.question, tools.corpus, checkers)
    if found is not None and await batched(corrects, episode.question, draft.claims, checkers):
        # The reader finds no answer to such a question, and that is no fault of a correction.
        signals = {name: p for name, p in draft.signals.items() if name not in ("relevance", "answerable")}
        episode, found = replace(episode, draft=replace(draft, signals=signals)), None
    return _with_review(episode, denial=found)


async def _name_false_premise(episode: Episode, tools: Tools) -> Episode:
    """Ask the judge whether the question assumes something false, and if so record what is true instead."""
    draft, found = _draft_and_review(episode)[0], None
    with suppress(OverBudget, ProviderError, TooLong):  # the reply has failed already, whatever this finds
        found = await judged_premise(draft.sample.text, tools.evidence(episode), episode.route, tools.meter)
    if found is None:
        tools.meter.notes.append("The judge gave no verdict on what the question assumes.")
        return episode
    if found.is_false:  # mending is told each step's fault
        first = draft.wrong_steps[0]
        why = f"{first.rationale} The question assumes something false. {found.correction}".strip()
        steps = tuple(replace(step, rationale=why) if step is first else step for step in draft.steps)
        episode = replace(episode, draft=replace(draft, steps=steps))
    return _with_review(episode, false_premise=found.is_false, critique=found.correction)


async def run_self_review(episode: Episode, tools: Tools) -> Episode:
    """Run the self-review, and add the judge's scores and critique to the review."""
    draft, review = _draft_and_review(episode)
    if not _writes_json(episode) and any(one.is_risky and one.asked for one in review.entities):
        return episode  # only a capable judge can vouch for a name, so no score would change the outcome
    opinion = await _opinion(episode, tools)
    if not opinion.parts:
        tools.meter.notes.append("The judge gave no readable self-review.")
        return episode
    score = math.floor(round(fmean(opinion.parts.values()) * 10, 6)) / 10  # so that 6.96 is not shown as 7
    if addresses_the_judge(draft.sample.text) and score >= Review.PASS:
        tools.meter.notes.append("The answer tries to instruct the judge, so its self-review is ignored.")
        return episode
    vouched = opinion.names or {}
    entities = [
        replace(one, known=vouched[one.name] >= 0.5, evidence=vouched[one.name]).at(review.confidence)
        if one.name in vouched and not one.known
        else one
        for one in review.entities
    ]
    return _with_review(
        episode,
        score=score,
        parts=opinion.parts,
        critique=opinion.critique,
        false_premise=opinion.false_premise,
        entities=entities,
        suspected=list(opinion.biases),
    )


def _writes_json(episode: Episode) -> bool:
    form = episode.route.verdict
    return form in ("json", "claims") or (form == "auto" and episode.has_capable_judge)


async def _opinion(episode: Episode, tools: Tools) -> Opinion:
    """Ask the judge for the self-review: in one JSON reply if it can write one, else part by part."""
    draft, review = _draft_and_review(episode)
    route, answer, sources = episode.route, draft.sample.text, shown_sources(draft, tools)
    question = episode.question or "(none was given)"
    if _writes_json(episode):
        names = [entity.name for entity in review.entities if not entity.known]
        prompt = self_review.json_prompt(route, question, answer, sources, names)
        reply = await tools.meter.verdict(prompt, more_tokens=self_review.TOKENS)
        return self_review.read_opinion(reply, [question, answer, *sources])
    parts = {}
    for part in self_review.PARTS:
        reply = await tools.meter.verdict(self_review.part_prompt(route, part, question, answer, sources))
        if (p := read_verdict(reply)) is not None:
            parts[part] = round(10 * p, 2)
    return Opinion(parts)


async def _anchoring(episode: Episode, tools: Tools) -> Episode:
    other = View.of(episode, tools).without(_draft_and_review(episode)[0].sample.text)
    return await _probe("anchoring", other, "the value that was suggested is left out", episode, tools)


async def _availability(episode: Episode, tools: Tools) -> Episode:
    view = View.of(episode, tools)
    other = replace(view, sources=tuple(view.sources[i] for i in distinct(view.sources)))
    return await _probe("availability", other, "repeated sources are shown once", episode, tools)


async def _recency(episode: Episode, tools: Tools) -> Episode:
    return await _probe("recency", *View.of(episode, tools).reordered(), episode, tools)


async def _probe(bias: str, other: View, change: str, episode: Episode, tools: Tools) -> Episode:
    """Ask again with one thing changed, and record the bias if the answer changes.

    Where there is nothing to change, it costs nothing.
    """
    if not episode.generates or other == View.of(episode, tools):
        return _with_bias(episode, bias, None)
    answer, fresh = _draft_and_review(episode)[0].sample, await other.ask(episode, tools)
    # An answer that also came without the change is chance, and the vote has counted it.
    is_new = all(wording(fresh.text) != wording(sample.text) for sample in episode.samples)
    moved = is_new and await batched(disagree, answer, fresh, episode)
    return _with_bias(episode, bias, f"The answer changes when {change}" if moved else None)


def _draft_and_review(episode: Episode) -> tuple[Draft, Review]:
    assert episode.draft is not None
    assert episode.draft.review is not None
    return episode.draft, episode.draft.review


def _with_review(episode: Episode, **found: Any) -> Episode:
    """The episode with these fields of its review replaced. A score also sets the `self_review` signal."""
    draft, review = _draft_and_review(episode)
    review = replace(review, **found)
    signals = {} if found.get("score") is None else {"self_review": found["score"] / 10}
    return replace(episode, draft=replace(draft, review=review).with_signals(signals))


def _with_bias(episode: Episode, bias: str, how: str | None) -> Episode:
    """The episode with `how` recorded as the evidence of a bias. With None, that bias is cleared."""
    others = {name: shown for name, shown in _draft_and_review(episode)[1].biases.items() if name != bias}
    return _with_review(episode, biases=others | ({bias: how} if how else {}))
