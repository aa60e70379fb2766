"""The VERIFY move: ask the judge about the leading answer, as a whole or step by step."""

from __future__ import annotations

from dataclasses import replace

from mstack.actions.tools import Tools
from mstack.episode import Draft, Episode, Step
from mstack.evaluate import prm
from mstack.evaluate.judge import addresses_the_judge, judge_prompt, read_verdict
from mstack.text.steps import steps

Verdict = tuple[list[Step], dict[str, float]]


async def verify(episode: Episode, tools: Tools) -> Episode:
    assert episode.draft is not None
    return replace(episode, draft=await judged(episode.draft, episode, tools), stage="verified")


async def judged(draft: Draft, episode: Episode, tools: Tools) -> Draft:
    route, answer = episode.route, draft.sample.text
    form = route.verdict
    if form == "auto":  # a small model cannot write the JSON, and one step needs none
        form = "json" if episode.has_capable_judge and len(steps(answer)) > 1 else "yes_no"
    ask = {"yes_no": _whole, "json": _in_json, "steps": _step_by_step}[form]
    scored, signals = await ask(answer, shown_sources(draft, tools), episode, tools)
    if not signals:
        tools.meter.notes.append("The judge gave no readable verdict.")
    elif addresses_the_judge(answer) and min(signals.values()) >= 0.5:
        tools.meter.notes.append(
            "The answer tries to instruct the judge, so the judge's approval is ignored."
        )
        return draft
    return replace(draft, steps=(*draft.steps, *scored)).with_signals(signals)


def shown_sources(draft: Draft, tools: Tools) -> list[str]:
    """Grounding may have found support beyond the passages that the question retrieved."""
    cited = (c.text for claim in draft.claims for c in claim.citations if len(c.text) < 600)
    shown = " ".join(" ".join(tools.sources).split())
    return [*tools.sources, *dict.fromkeys(text for text in cited if " ".join(text.split()) not in shown)]


async def _whole(answer: str, sources: list[str], episode: Episode, tools: Tools) -> Verdict:
    reply = await tools.meter.verdict(judge_prompt(episode.route, _question(episode), answer, sources))
    return _on_the_whole(answer, read_verdict(reply), reply.text)


def _on_the_whole(answer: str, score: float | None, reply: str) -> Verdict:
    if score is None:
        return [], {}
    return [Step(answer, score, f"The judge replied: {reply[:300]}", by="judge")], {"judge": score}


async def _in_json(answer: str, sources: list[str], episode: Episode, tools: Tools) -> Verdict:
    spans = steps(answer)
    prompt = prm.json_prompt(episode.route, _question(episode), [answer[a:b] for a, b in spans], sources)
    reply = await tools.meter.verdict(prompt, more_tokens=prm.TOKENS_A_STEP * len(spans))
    if found := prm.read_steps(reply, answer, spans):
        return _by_steps(*found)
    score = read_verdict(reply)  # a bare "No" is still a verdict, but a "Yes" before broken JSON is none
    return _on_the_whole(answer, None if "{" in reply.text and (score or 0) >= 0.5 else score, reply.text)


async def _step_by_step(answer: str, sources: list[str], episode: Episode, tools: Tools) -> Verdict:
    scored = []
    for start, end in steps(answer):
        prompt = prm.step_prompt(episode.route, _question(episode), answer, (start, end), sources)
        reply = await tools.meter.verdict(prompt)
        if (score := read_verdict(reply)) is None:
            return [], {}
        why = f"The judge replied: {reply.text[:300]}"
        scored.append(Step(answer[start:end], score, why, [], start, end, "judge"))
    return _by_steps(scored, prm.final_score(scored))


def _by_steps(scored: list[Step], final: float) -> Verdict:
    weakest = min(0.0 if "unsafe" in step.flags else step.score for step in scored)
    return scored, {"judge": final, "weakest_step": weakest}


def _question(episode: Episode) -> str:
    return episode.question or "(none was given)"
