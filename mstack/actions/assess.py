"""The checks that cost no provider tokens. They run on the model thread, after each new sample."""

from __future__ import annotations

import functools
from dataclasses import replace
from statistics import fmean

from mstack.actions.tools import Tools
from mstack.episode import Candidate, Draft, Episode, Sample
from mstack.evaluate import plugins
from mstack.evaluate.grounding import ground, grounding_signals
from mstack.evaluate.relevance import relevance_signals
from mstack.monitor.graph import compare
from mstack.monitor.tokens import token_signals
from mstack.text.claims import split
from mstack.text.nli import infer


def unassessed(sample: Sample, question: str) -> Draft:
    """A draft with its claims found, and none of them checked."""
    return Draft(sample, *split(sample.text, question))


def assess(episode: Episode, tools: Tools) -> Episode:
    """Choose the leading sample, and measure it."""
    drafts = [unassessed(sample, episode.question) for sample in episode.samples]
    usable = [
        i for i, draft in enumerate(drafts) if draft.kind == "claims" and draft.sample.ending == "complete"
    ]
    if 0 not in usable and not (episode.generates and len(usable) > len(drafts) / 2):
        return replace(episode, draft=drafts[0])
    lead = drafts[0]
    if len(drafts) > 1:
        claims = [draft.claims if i in usable else () for i, draft in enumerate(drafts)]
        found = compare(claims, functools.partial(infer, episode.route.checkers.nli))
        backing = {i: fmean(c.score for c in found.claims[i] if c.score is not None) for i in usable}
        sound = {i: _verified(drafts[i], episode, tools).signals.get("verified", 1) >= 0.5 for i in usable}
        best = max(usable, key=lambda i: (sound[i], backing[i])) if episode.generates else 0
        signals = {"agreement": backing[best], "consistent_share": found.consistent_share}
        lead = replace(drafts[best], claims=tuple(found.claims[best]), signals=signals)
    lead = lead.with_signals(token_signals(lead.sample.tokens))
    return replace(episode, draft=evaluate(lead, episode, tools))


def evaluate(draft: Draft, episode: Episode, tools: Tools) -> Draft:
    """All the checks of one answer that need no other sample."""
    if draft.kind != "claims":
        return draft
    draft = _verified(against_sources(draft, episode, tools), episode, tools)
    return draft.with_signals(plugins.own_signals(episode.route, _candidate(draft, episode, tools)))


def _verified(draft: Draft, episode: Episode, tools: Tools) -> Draft:
    steps = plugins.verify(episode.route, _candidate(draft, episode, tools))
    return (
        replace(draft, steps=steps).with_signals({"verified": min(s.score for s in steps)})
        if steps
        else draft
    )


def _candidate(draft: Draft, episode: Episode, tools: Tools) -> Candidate:
    return Candidate(episode.question, draft.sample.text, draft.claims, tuple(tools.sources))


def against_sources(draft: Draft, episode: Episode, tools: Tools) -> Draft:
    if tools.corpus is None or draft.kind != "claims":
        return draft
    checkers = episode.route.checkers
    claims = tuple(ground(claim, tools.corpus, episode.question, checkers.nli) for claim in draft.claims)
    relevance = relevance_signals(draft, episode.question, tools.sources, checkers)
    return replace(draft, claims=claims).with_signals(grounding_signals(claims) | relevance)
