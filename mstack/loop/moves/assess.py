"""The checks that run after each new sample. Only a route's own checker can spend tokens here."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from mstack.config import Route
from mstack.control.confidence import PRIOR
from mstack.episode import HIGH_STAKES, Claim, Draft, Episode, Sample
from mstack.evaluate import plugins
from mstack.evaluate.checker import Checker
from mstack.evaluate.entities import entities
from mstack.evaluate.judge.claims import claims_of
from mstack.evaluate.local.checker import LocalChecker
from mstack.evaluate.local.grounding import grounding_signals
from mstack.evaluate.own_checker import own_checker
from mstack.loop.moves.programs import leading_program, program
from mstack.loop.moves.shortcut import for_the_judge
from mstack.loop.moves.steps import with_tiny_prm
from mstack.loop.moves.tools import Tools
from mstack.loop.moves.verifiers import candidate, verified
from mstack.monitor.consistency import scored, vote
from mstack.monitor.dawid_skene import weight
from mstack.monitor.graph import compare
from mstack.monitor.stated import stated_signals
from mstack.monitor.tokens import sampling_signals, token_signals
from mstack.runtime.batching import batched
from mstack.runtime.short import batched_if_long
from mstack.text.claims.smalltalk import asks_for_fiction, is_courtesy
from mstack.text.claims.splitting import split
from mstack.text.nli import Inference, Pair, checker_for, infer_all
from mstack.text.questions import core, is_polar
from mstack.text.words import is_english, wording


def unassessed(sample: Sample, question: str, allows_fiction: bool = False) -> Draft:
    """A draft with its claims found, and none of them checked."""
    kind, claims, asides = split(sample.text, question, allows_fiction)
    return Draft(sample, "chat" if sample.tool_calls else kind, claims, asides=asides)


async def assess(episode: Episode, tools: Tools) -> Episode:
    """Choose the leading sample, and measure it."""
    size = len(episode.samples[0].text) + len(tools.last_said) + sum(map(len, tools.sources))
    if episode.has_claims_judge and (draft := await batched_if_long(size, for_the_judge, episode, tools)):
        return replace(episode, draft=draft)
    if draft := await batched(_other_than_prose, episode, tools):
        return replace(episode, draft=draft)
    return await assess_prose(episode, tools)


async def assess_prose(episode: Episode, tools: Tools, keeps_first: bool = False) -> Episode:
    """Choose the leading sample among answers in prose, and check it.

    With `keeps_first`, or in `check`, the other samples are only evidence and cannot lead.
    """
    lead, votes = await batched(_lead, replace(episode, generates=False) if keeps_first else episode, tools)
    return replace(episode, draft=await evaluate(lead, episode, tools), votes=votes or episode.votes)


def _other_than_prose(episode: Episode, tools: Tools) -> Draft | None:
    """The draft if the reply is a tool call, a program or about a picture, and None for prose."""
    first = episode.samples[0]
    # With no sources, the evidence is in the picture, and the judge and the other samples can add little.
    if first.tool_calls or (episode.unseen and episode.generates and not episode.sourced):
        draft = unassessed(first, episode.question)
        if first.tool_calls and episode.route.tool_verifiers:
            draft = verified(draft, episode, tools)
        return replace(draft, kind="chat") if draft.kind == "claims" else draft
    found = (program(sample, episode.route) for sample in episode.samples[: None if episode.generates else 1])
    programs = [verified(draft, episode, tools) for draft in found if draft]
    return leading_program(programs, episode, tools) if programs else None


def _lead(episode: Episode, tools: Tools) -> tuple[Draft, dict[str, int]]:
    """Choose the leading draft, and return it with each path's vote."""
    # With sources, or where citations are required, asking for a poem does not excuse its claims.
    allows_fiction = not (episode.sourced or episode.route.citation_gate)
    drafts = [unassessed(sample, episode.question, allows_fiction) for sample in episode.samples]
    usable = [
        i for i, draft in enumerate(drafts) if draft.kind == "claims" and draft.sample.ending == "complete"
    ]
    if 0 not in usable and not (episode.generates and len(usable) > len(drafts) / 2):
        return drafts[0], {}
    is_a_vote = len(drafts) > 1 and episode.route.local_checks
    lead, votes = _elect(drafts, usable, episode, tools) if is_a_vote else (drafts[0], {})
    signals = token_signals(lead.sample.tokens) | stated_signals(lead.sample.text, episode.brier)
    return lead.with_signals(signals), votes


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
    rated = scored(compared[best], found, best, weights, episode.question)
    claims = (
        *drafts[best].claims[: -len(rated)],
        *(
            replace(one, statement=claim.statement)
            for claim, one in zip(drafts[best].claims[-len(rated) :], rated, strict=True)
        ),
    )
    signals = {
        "agreement": fmean(one.score for one in rated if one.score is not None),
        "vote": vote(found, best, weights),
        "consistent_share": found.consistent_share,
        "semantic_entropy": found.semantic_entropy,
        "delta_sp": found.semantic_entropy / math.log(len(drafts)),
        **sampling_signals(episode.samples),
    }
    if path := drafts[best].sample.path:
        signals["path_reliability"] = episode.reliability[path]
    votes = {path: found.clusters[i] for i in reversed(usable) if (path := drafts[i].sample.path)}
    shares, texts = defaultdict[int, float](float), dict[int, str]()
    for i in sorted({best, *sound}):
        shares[found.clusters[i]] += weights[i] / sum(weights)
        texts.setdefault(found.clusters[i], drafts[i].sample.text)
    own = shares.pop(found.clusters[best])
    rivals = tuple(texts[cluster] for cluster in sorted(shares, key=lambda cluster: -shares[cluster]))
    margin = own - max(shares.values()) if shares else None
    return replace(drafts[best], claims=claims, signals=signals, rivals=rivals, margin=margin), votes


def _to_compare(draft: Draft) -> Sequence[Claim]:
    """The claims to compare with other samples: a worked answer's conclusions, or else all of them.

    Two right solutions may take different steps.
    """
    return [replace(c, statement=c.conclusion) for c in draft.claims if c.conclusion] or draft.claims


def _entails(route: Route, pairs: Sequence[Pair]) -> list[Inference]:
    """Run NLI on each pair with the model for its language. A pair that no model reads is neutral."""
    models, found = [checker_for(route.checkers, *pair) for pair in pairs], dict[Pair, Inference]()
    for model in filter(None, set(models)):
        its = [pair for pair, reads in zip(pairs, models, strict=True) if reads == model]
        found.update(zip(its, infer_all(model, its), strict=True))
    return [found.get(pair, Inference(0, 0)) for pair in pairs]


def disagree(first: Sample, second: Sample, episode: Episode) -> bool:
    """Whether both samples are complete answers, and the second denies a claim of the first."""
    drafts = [unassessed(sample, episode.question) for sample in (first, second)]
    if any(draft.kind != "claims" or draft.sample.ending != "complete" for draft in drafts):
        return False
    found = compare(list(map(_to_compare, drafts)), functools.partial(_entails, episode.route), [0])
    return any(node.denied for node in found.nodes[0])


async def evaluate(draft: Draft, episode: Episode, tools: Tools) -> Draft:
    """The draft after all of the checks that need no other sample and no judge."""
    if draft.sample.ending != "complete":
        return draft
    if episode.judges_claims(draft) and not _may_need_no_judge(draft, episode, tools):
        may_be_cleared = episode.route.tiny_prm and draft.kind == "claims"
        draft = replace(draft, kind="claims", claims=await batched(claims_of, draft.sample.text), asides=())
        return await batched(measured, draft, episode, tools) if may_be_cleared else draft
    if draft.kind == "chat" and episode.sourced and not (draft.claims or episode.has_claims_judge):
        draft = await batched(_as_claim_if_it_may_mean_yes, draft, episode.question)
    draft = await against_sources(draft, episode, tools)
    if draft.kind != "claims":
        return draft
    draft = await batched(measured, draft, episode, tools)
    # The judge's verdicts will replace these, and a fitted policy can still use a second opinion.
    p = PRIOR(replace(episode, draft=draft)) if episode.weighs_judge else None
    return draft if p is None else draft.with_signals({"local_confidence": p})


def _as_claim_if_it_may_mean_yes(draft: Draft, question: str) -> Draft:
    """Turn small talk into a claim where it may mean yes, and otherwise leave the draft as it is.

    A courtesy or an emoji may mean yes after a yes-or-no question, or one that is not in English.
    """
    asked, text = core(question), draft.sample.text
    if "?" in text or is_courtesy(asked) or (is_english(asked) and not is_polar(asked)):
        return draft
    return replace(draft, kind="claims", claims=(Claim(text, 0, len(text), text),), asides=())


def _may_need_no_judge(draft: Draft, episode: Episode, tools: Tools) -> bool:
    """Whether the checks that cost no tokens might settle the draft without the claims judge.

    Where they cannot, running the local models would only keep the judge waiting.
    """
    route = episode.route
    if draft.kind == "declined":
        return draft.is_the_set_word
    if draft.kind == "chat" and route.judge_when == "always":
        return False
    if draft.kind == "chat" and episode.sourced:  # "Sure, no problem!" may well be an answer
        return is_courtesy(tools.last_said) and not (draft.claims or draft.asides)
    if draft.kind == "chat":  # there is little to hold it to, but a "story" may be a true one
        return not asks_for_fiction(core(episode.question))
    if not episode.sourced or route.checkers.grounding:
        return True
    if episode.weighs_judge and episode.stage == "sampled" and episode.stakes < HIGH_STAKES:
        return True  # a revised reply, or one with high stakes, is judged in any case
    is_a_copy = len(draft.claims) == 1 and wording(draft.sample.text) in wording(" ".join(tools.sources))
    is_a_sentence = draft.claims[0].statement == draft.claims[0].text
    is_a_follow_up = any(message["role"] == "assistant" for message in tools.messages)
    return (
        route.local_checks
        and route.judge_when == "auto"
        and is_a_copy
        and is_a_sentence
        and not is_a_follow_up
    )


async def against_sources(draft: Draft, episode: Episode, tools: Tools) -> Draft:
    """The draft with the verdicts of the route's own checker, or else of the local one."""
    route, own = episode.route, episode.route.checkers.grounding
    if draft.kind == "chat" or not draft.claims or (tools.corpus and not (own or route.local_checks)):
        return draft
    if tools.corpus is None:
        return replace(draft, checked_by="local")
    checker: Checker = own_checker(own) if own else LocalChecker(route.checkers, tools.beliefs)
    evidence = tools.evidence(episode)
    found = await checker.check(episode.question, draft.sample.text, draft.claims, evidence, tools.meter)
    signals = {**grounding_signals(found.claims), **found.signals}
    signals |= {"relevance": float(found.answers != "no")} if found.answers else {}
    kind = "declined" if found.answers == "declines" else draft.kind
    # The local checker takes the statement from a claim that it finds to be only a courtesy.
    courtesies = [
        new
        for old, new in zip(draft.claims, found.claims, strict=True)
        if old.statement and not new.statement
    ]
    claims, asides = tuple(c for c in found.claims if c not in courtesies), (*draft.asides, *courtesies)
    draft = replace(draft, kind=kind, claims=claims, asides=asides, checked_by="own" if own else "local")
    return draft.with_signals(signals)


def measured(draft: Draft, episode: Episode, tools: Tools) -> Draft:
    """The draft with the results of the verifiers, its entities, the tiny PRM and the route's own signals."""
    draft = verified(draft, episode, tools)
    if episode.reviews_locally:
        found = entities(episode.question, draft.claims, tools.corpus, [*tools.sources, *tools.instructions])
        draft = replace(draft, entities=tuple(found))
    draft = with_tiny_prm(draft, episode, tools)
    return draft.with_signals(plugins.own_signals(episode.route, candidate(draft, episode, tools)))
