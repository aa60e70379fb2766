"""The checks that cost no provider tokens. They run on the model thread, after each new sample."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from mstack.actions.tools import Tools
from mstack.config import Route
from mstack.episode import Candidate, Claim, Draft, Episode, Sample
from mstack.evaluate import code, plugins, tiny_prm
from mstack.evaluate.grounding import ground, grounding_signals
from mstack.evaluate.relevance import relevance_signals
from mstack.monitor.consistency import scored, vote
from mstack.monitor.dawid_skene import weight
from mstack.monitor.graph import compare
from mstack.monitor.tokens import sampling_signals, token_signals
from mstack.text.claims import split
from mstack.text.code import python_in, shape
from mstack.text.nli import Inference, Pair, checker_for, infer_all


def unassessed(sample: Sample, question: str) -> Draft:
    """A draft with its claims found, and none of them checked."""
    kind, claims = split(sample.text, question)
    return Draft(sample, "chat" if sample.tool_calls else kind, claims)


def assess(episode: Episode, tools: Tools) -> Episode:
    """Choose the leading sample, and measure it."""
    first = episode.samples[0]
    # With no sources, the evidence is in the picture, and the judge and the other samples can add little.
    if first.tool_calls or (episode.unseen and episode.generates and not episode.sourced):
        draft = unassessed(first, episode.question)
        return replace(episode, draft=replace(draft, kind="chat") if draft.kind == "claims" else draft)
    found = (program(sample, episode.route) for sample in episode.samples[: None if episode.generates else 1])
    if programs := [verified(draft, episode, tools) for draft in found if draft]:
        return replace(episode, draft=_leading_program(programs, episode, tools))
    drafts = [unassessed(sample, episode.question) for sample in episode.samples]
    usable = [
        i for i, draft in enumerate(drafts) if draft.kind == "claims" and draft.sample.ending == "complete"
    ]
    if 0 not in usable and not (episode.generates and len(usable) > len(drafts) / 2):
        return replace(episode, draft=drafts[0])
    lead = drafts[0]
    if len(drafts) > 1:
        lead, votes = _elect(drafts, usable, episode, tools)
        episode = replace(episode, votes=votes)
    lead = lead.with_signals(token_signals(lead.sample.tokens))
    return replace(episode, draft=evaluate(lead, episode, tools))


def program(sample: Sample, route: Route) -> Draft | None:
    """On a route with a code verifier, a reply that holds Python is one claim, for that verifier to test."""
    if set(code.NAMES) & set(route.verifiers) and sample.ending == "complete" and python_in(sample.text):
        return Draft(sample, "claims", (Claim(sample.text, 0, len(sample.text), ""),))
    return None


def _leading_program(programs: list[Draft], episode: Episode, tools: Tools) -> Draft:
    """The one that passes the most checks, and then the one that the most samples repeat."""
    shapes = [shape(sample.text) for sample in episode.samples]

    def measured(draft: Draft) -> Draft:
        signals = {"checks_passed": math.log1p(sum(not step.failing for step in draft.steps))}
        if len(shapes) > 1:
            signals["vote"] = shapes.count(shape(draft.sample.text)) / len(shapes)
        if len(programs) > 1:
            signals["passing_share"] = sum(not other.vetoed for other in programs) / len(shapes)
        return draft.with_signals(signals | token_signals(draft.sample.tokens))

    ranking = ("verified", "checks_passed", "vote", "token_probability")
    lead = max(map(measured, programs), key=lambda draft: [draft.signals.get(name, 0) for name in ranking])
    return lead.with_signals(plugins.own_signals(episode.route, _candidate(lead, episode, tools)))


def _elect(
    drafts: list[Draft], usable: list[int], episode: Episode, tools: Tools
) -> tuple[Draft, dict[str, int]]:
    """The draft that the others back most, with its agreement signals, and each path's vote."""

    compared, entails = list(map(_to_compare, drafts)), functools.partial(_entails, episode.route)
    weights = [weight(episode.reliability[s.path]) if s.path else 1.0 for s in episode.samples]
    sound = (
        [i for i in usable if not verified(drafts[i], episode, tools).vetoed] if episode.generates else [0]
    )
    found = compare([claims if i in usable else () for i, claims in enumerate(compared)], entails, sound)
    best = max(
        [i for i in found.tested if i in sound] or found.tested,
        key=lambda i: (vote(found, i, weights), weights[i]),
    )
    twins = scored(compared[best], found, best, weights, episode.question)
    claims = (
        *drafts[best].claims[: -len(twins)],
        *(
            replace(twin, statement=claim.statement)
            for claim, twin in zip(drafts[best].claims[-len(twins) :], twins, strict=True)
        ),
    )
    signals = {
        "agreement": fmean(twin.score for twin in twins if twin.score is not None),
        "vote": vote(found, best, weights),
        "consistent_share": found.consistent_share,
        "semantic_entropy": found.semantic_entropy,
        "delta_sp": found.semantic_entropy / math.log(len(drafts)),
        **sampling_signals(episode.samples),
    }
    if path := drafts[best].sample.path:
        signals["path_reliability"] = episode.reliability[path]
    votes = {path: found.clusters[i] for i in reversed(usable) if (path := drafts[i].sample.path)}
    return replace(drafts[best], claims=claims, signals=signals), votes


def _to_compare(draft: Draft) -> Sequence[Claim]:
    """Two right solutions may take different steps, so worked answers are compared by their conclusions."""
    return [replace(c, statement=c.conclusion) for c in draft.claims if c.conclusion] or draft.claims


def _entails(route: Route, pairs: Sequence[Pair]) -> list[Inference]:
    models, found = [checker_for(route.checkers, *pair) for pair in pairs], dict[Pair, Inference]()
    for model in filter(None, set(models)):
        its = [pair for pair, reads in zip(pairs, models, strict=True) if reads == model]
        found.update(zip(its, infer_all(model, its), strict=True))
    return [found.get(pair, Inference(0, 0)) for pair in pairs]


def disagree(first: Sample, second: Sample, episode: Episode) -> bool:
    """Whether the second is an answer, and denies a claim of the first."""
    drafts = [unassessed(sample, episode.question) for sample in (first, second)]
    if any(draft.kind != "claims" or draft.sample.ending != "complete" for draft in drafts):
        return False
    found = compare(list(map(_to_compare, drafts)), functools.partial(_entails, episode.route), [0])
    return any(node.denied for node in found.nodes[0])


def evaluate(draft: Draft, episode: Episode, tools: Tools) -> Draft:
    """All the checks of one answer that need no other sample."""
    if draft.kind != "claims":
        return draft
    draft = verified(against_sources(draft, episode, tools), episode, tools)
    if head := episode.route.tiny_prm:
        guessed = tiny_prm.score(head, episode.question, draft.sample.text)
        draft = replace(draft, steps=(*draft.steps, *guessed))
        draft = draft.with_signals({"tiny_prm": min(step.score for step in guessed)})
    return draft.with_signals(plugins.own_signals(episode.route, _candidate(draft, episode, tools)))


def verified(draft: Draft, episode: Episode, tools: Tools) -> Draft:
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
    claims = ground(draft.claims, tools.corpus, episode.question, checkers)
    relevance = relevance_signals(draft, episode.question, tools.sources, checkers)
    return replace(draft, claims=claims).with_signals(grounding_signals(claims) | relevance)
