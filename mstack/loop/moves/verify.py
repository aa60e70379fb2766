"""The VERIFY move: ask the judge about the leading answer, claim by claim, step by step or as a whole."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

from mstack.config import Route
from mstack.episode import Claim, Draft, Episode, Kind, Message, Sample, Step
from mstack.errors import OutOfTime
from mstack.evaluate.checker import Findings
from mstack.evaluate.judge import addresses_the_judge, judge_prompt, prm, read_verdict
from mstack.evaluate.judge.claims import ClaimsJudge, claims_of
from mstack.evaluate.judge.replies import ask
from mstack.loop.moves.assess import measured
from mstack.loop.moves.steps import with_overlaps
from mstack.loop.moves.tools import Tools
from mstack.runtime.batching import batched
from mstack.runtime.clock import current_clock
from mstack.runtime.short import batched_if_long, off_the_model_thread
from mstack.text.claims.steps import MOST_IN_ONE_CALL, program_steps, steps

_RESERVE_S = 1.0

Verdict = tuple[list[Step], dict[str, float]]  # the judge's scored steps, and the signals from them


async def verify(episode: Episode, tools: Tools) -> Episode:
    """Ask the judge about the draft, and return the episode at the "verified" stage."""
    assert episode.draft is not None
    return replace(episode, draft=await judged(episode.draft, episode, tools), stage="verified")


async def judged(draft: Draft, episode: Episode, tools: Tools) -> Draft:
    """The draft with the judge's verdict. It raises NoVerdict if the judge gives none that can be read."""
    if not episode.has_judge:
        return draft
    if episode.judges_claims(draft):
        return await _by_claims(draft, episode, tools)
    answer, form = draft.sample.text, episode.route.verdict
    if form in ("auto", "claims"):  # a small model cannot write the JSON
        needs_a_reason = draft.is_a_program or len(steps(answer)) > 1  # to be mended by
        form = "json" if episode.has_capable_judge and needs_a_reason else "yes_no"
    method = {"yes_no": _ask_yes_or_no, "json": _ask_in_json, "steps": _ask_step_by_step}[form]
    scored, signals = await method(draft, shown_sources(draft, tools), episode, tools)
    if addresses_the_judge(answer) and min(signals.values()) >= 0.5:
        tools.meter.notes.append(
            "The answer tries to instruct the judge, so the judge's approval is ignored."
        )
        return draft
    scored = await _with_overlaps(scored, answer, episode, tools)
    return replace(draft, steps=(*draft.steps, *scored)).with_signals(signals)


async def _by_claims(draft: Draft, episode: Episode, tools: Tools) -> Draft:
    """The draft with the claims judge's verdicts, as code confirmed them, in place of any earlier ones."""
    answer, judge = draft.sample.text, ClaimsJudge(episode.route)
    all_claims = await batched_if_long(len(answer), claims_of, answer)
    found = await judge.check(episode.question, answer, all_claims, tools.evidence(episode), tools.meter)
    claims, kind = tuple(found.claims), _kind(found, episode.route)
    if kind == "claims" and not claims:
        claims = all_claims
    if not episode.sourced:  # nothing confirms the judge's belief, so it does not overrule the other samples
        claims = tuple(_with_samples_verdict(claim, draft) for claim in claims)
    signals = {name: value for name, value in draft.signals.items() if name != "verified"} | {**found.signals}
    if episode.sourced and (stated := [claim for claim in claims if claim.statement]):
        signals["citation_coverage"] = fmean(claim.verdict == "supported" for claim in stated)
    draft = replace(draft, kind=kind, claims=claims, signals=signals, steps=(), asides=(), checked_by="judge")
    route = episode.route
    if kind != "chat" and (route.verifiers or route.signals or route.tiny_prm or episode.reviews_locally):
        measuring = batched(measured, draft, episode, tools)
        is_faulted = any(claim.failing for claim in claims) or any(step.failing for step in found.steps)
        if is_faulted and route.on_checker_failure == "pass" and (clock := current_clock()):
            with suppress(OutOfTime):  # or the verdict would be lost at the cap, and the reply would pass
                draft = await clock.within(measuring, _RESERVE_S)
        else:
            draft = await measuring
    scored = await _with_overlaps(found.steps, answer, episode, tools)
    return replace(draft, steps=(*draft.steps, *scored))


async def _with_overlaps(scored: Sequence[Step], answer: str, episode: Episode, tools: Tools) -> list[Step]:
    size = len(answer) + len(episode.question) + (tools.corpus.size if tools.corpus else 0)
    return await off_the_model_thread(size, with_overlaps, scored, episode, tools)


def _kind(found: Findings, route: Route) -> Kind:
    """The kind of reply that the judge's findings show: claims, a decline or small talk.

    A decline or small talk that the judge faults counts as claims, so that it is mended or withheld.
    """
    if any(step.failing for step in found.steps) or found.answers == "no":
        return "claims"
    if found.answers == "declines":
        return "declined"
    is_doubted = found.signals["judge"] < (0.5 if found.answers == "chat" else route.sure_confidence)
    asserts = any(claim.statement or claim.citations for claim in found.claims)
    return "claims" if is_doubted or asserts else "chat"


def _with_samples_verdict(claim: Claim, draft: Draft) -> Claim:
    """The claim, marked as contradicted if the other samples contradicted that part of the draft."""
    denied = (c for c in draft.claims if c.verdict == "contradicted")
    if claim.failing or not any(c.start < claim.end and claim.start < c.end for c in denied):
        return claim
    return replace(claim, verdict="contradicted", score=0.0, why="The other samples contradict it.")


def shown_sources(draft: Draft, tools: Tools) -> list[str]:
    """The sources to show the judge: the retrieved passages, and any other short text that a claim cites.

    Grounding may have found support beyond the passages that the question retrieved.
    """
    cited = (c.text for claim in draft.claims for c in claim.citations if len(c.text) < 600)
    shown = " ".join(" ".join(tools.sources).split())
    return [*tools.sources, *dict.fromkeys(text for text in cited if " ".join(text.split()) not in shown)]


async def _ask_yes_or_no(draft: Draft, sources: list[str], episode: Episode, tools: Tools) -> Verdict:
    """Ask the judge for one yes or no on the whole answer."""
    answer = draft.sample.text
    prompt = judge_prompt(episode.route, _question(episode), answer, sources)
    return await ask(tools.meter, _user_turn(prompt), functools.partial(_read_yes_or_no, answer))


def _read_yes_or_no(answer: str, reply: Sample) -> Verdict | None:
    """Read a yes-or-no reply as one step for all of `answer`, or return None if it cannot be read."""
    if (score := read_verdict(reply)) is None:
        return None
    return [Step(answer, score, f"The judge replied: {reply.text[:300]}", by="judge")], {"judge": score}


async def _ask_in_json(draft: Draft, sources: list[str], episode: Episode, tools: Tools) -> Verdict:
    """Ask the judge to score all of the steps in one JSON reply."""
    answer = draft.sample.text
    spans = program_steps(answer) if draft.is_a_program else steps(answer, MOST_IN_ONE_CALL)
    question = prm.in_conversation(_question(episode), tools.conversation)
    prompt = prm.json_prompt(episode.route, question, [answer[a:b] for a, b in spans], sources)

    def read(reply: Sample) -> Verdict | None:
        if found := prm.read_steps(reply, answer, spans):
            return _with_step_signals(*found)
        # A bare "No" is still a verdict, but a "Yes" before broken JSON is none.
        return None if "{" in reply.text and read_verdict(reply) else _read_yes_or_no(answer, reply)

    return await ask(tools.meter, _user_turn(prompt), read, prm.TOKENS_A_STEP * len(spans))


async def _ask_step_by_step(draft: Draft, sources: list[str], episode: Episode, tools: Tools) -> Verdict:
    """Ask the judge for a yes or no on each step, with one call for each."""
    answer, scored = draft.sample.text, []
    for start, end in steps(answer):
        prompt = prm.step_prompt(episode.route, _question(episode), answer, (start, end), sources)
        (step,), _ = await ask(
            tools.meter, _user_turn(prompt), functools.partial(_read_yes_or_no, answer[start:end])
        )
        scored.append(replace(step, start=start, end=end))
    return _with_step_signals(scored, prm.final_score(scored))


def _user_turn(prompt: str) -> list[Message]:
    return [{"role": "user", "content": prompt}]


def _with_step_signals(scored: list[Step], final: float) -> Verdict:
    """The scored steps with their signals. A step that is flagged as unsafe counts as 0 for the weakest."""
    weakest = min(0.0 if "unsafe" in step.flags else step.score for step in scored)
    return scored, {"judge": final, "weakest_step": weakest}


def _question(episode: Episode) -> str:
    return episode.question or "(none was given)"
