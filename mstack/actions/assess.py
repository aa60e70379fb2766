"""The checks that cost no provider tokens. They run on the model thread, after each new sample."""

from __future__ import annotations

import functools
from dataclasses import replace
from statistics import fmean

from mstack.actions.tools import Tools
from mstack.episode import Draft, Episode, Sample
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
        best = max(usable, key=backing.__getitem__) if episode.generates else 0
        signals = {"agreement": backing[best], "consistent_share": found.consistent_share}
        lead = replace(drafts[best], claims=tuple(found.claims[best]), signals=signals)
    lead = lead.with_signals(token_signals(lead.sample.tokens))
    return replace(episode, draft=against_sources(lead, episode, tools))


def against_sources(draft: Draft, episode: Episode, tools: Tools) -> Draft:
    if tools.corpus is None or draft.kind != "claims":
        return draft
    checkers = episode.route.checkers
    claims = tuple(ground(claim, tools.corpus, episode.question, checkers.nli) for claim in draft.claims)
    relevance = relevance_signals(draft, episode.question, tools.sources, checkers)
    return replace(draft, claims=claims).with_signals(grounding_signals(claims) | relevance)
