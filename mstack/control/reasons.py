"""The reasons given for decisions, each one plain sentence, and the decisions that all policies share."""

from __future__ import annotations

import math
from collections.abc import Mapping

from mstack.control import judging
from mstack.control.confidence import PRIOR
from mstack.control.full_review import objection
from mstack.episode import Action, Episode, Move

_IN_THE_PRIOR = ("support", "relevance", "agreement", "token_probability", "judge")
_ENDINGS = {
    "cut": "The reply was cut off by the token cap (answer_tokens or budget.max_tokens).",
    "refused": "The model refused to answer.",
    "filtered": "The provider's content filter blocked the reply.",
    "empty": "The reply was empty.",
}


def settled(episode: Episode) -> Move | None:
    """The final move for a draft that is no answer, has nothing to check, or was not checked; else None."""
    draft = episode.draft
    assert draft is not None
    if draft.sample.ending != "complete":
        return Move(Action.ABSTAIN, _ENDINGS[draft.sample.ending])
    if draft.kind == "declined":
        said = "the sources do not hold the answer" if episode.sourced else "it does not know"
        found = ", as the judge read it" if draft.checked_by == "judge" else ""
        return Move(Action.ABSTAIN, f"The model said that {said}{found} (on_decline).")
    may_be_chat = draft.checked_by is None and episode.judges_claims(draft)  # the judge has yet to say
    cannot_be_cited = draft.kind == "chat" or episode.unchecked or not (episode.sourced or may_be_chat)
    if cannot_be_cited and not draft.sample.tool_calls and (move := uncited(episode)):
        return move
    is_guarded = bool(draft.sample.tool_calls and episode.route.tool_verifiers)
    if is_guarded and draft.vetoed:
        return Move(Action.ABSTAIN, next(step.rationale for step in draft.steps if step.score < 0.5))
    if is_guarded and draft.steps:
        return Move(Action.EMIT, "The reply's tool calls pass the route's verifiers.")
    if draft.kind == "chat" and not (is_guarded and episode.unchecked):
        what = "is code, which is not checked" if draft.claims else "is small talk, a question or fiction"
        if draft.sample.tool_calls:
            what = "calls a tool"
        elif episode.unseen and any(claim.statement for claim in draft.claims):
            what = f"rests on a part that no check can read ({', '.join(episode.unseen)})"
        return Move(Action.EMIT, f"The reply {what}, so it passes unchecked.")
    if episode.unchecked and episode.route.on_checker_failure == "pass":
        return Move(Action.EMIT, f"The reply passes unchecked, as {episode.unchecked}.")
    if episode.unchecked:
        return Move(
            Action.ABSTAIN, f"The answer could not be checked; {episode.unchecked} (on_checker_failure)."
        )
    return None


def uncited(episode: Episode) -> Move | None:
    """An abstention if the draft has too few citations for the route, or else None.

    Samples that agree do not count as a citation.
    """
    assert episode.draft is not None
    claims = episode.draft.claims
    cited = sum(claim.verdict == "supported" and bool(claim.citations) for claim in claims)
    if not claims or cited / len(claims) >= episode.route.citation_gate:
        return None
    why = f"{cited} of {len(claims)} claims have one" if episode.sourced else "no documents were given"
    return Move(Action.ABSTAIN, _finish(episode, f"This route needs citations, and {why} (citation_gate)"))


def best_move(values: Mapping[str, float], is_forced: bool) -> str:
    """The reason for a calibrated policy's paid move, given the value of each choice."""
    if is_forced:
        return "The stakes are high, so it takes every sample and the judge."
    ranked = sorted(values, key=values.__getitem__, reverse=True)
    return f"It is worth most after its cost: {', '.join(f'{name} {values[name]:+.3f}' for name in ranked)}."


def gated(episode: Episode, gate: float) -> str:
    """The reason for withholding a draft whose citation coverage is under a calibrated policy's gate."""
    coverage = episode.signals["citation_coverage"]
    short = f"The sources support {coverage:.0%} of the claims, under the gate of {gate:.0%} (citation_gate)"
    return _finish(episode, short + _spared_hint(episode))


def emitted(episode: Episode, p: float) -> str:
    """The reason for emitting a draft at confidence `p`."""
    assert episode.draft is not None
    claims, k = episode.draft.claims, len(episode.samples)
    supported = sum(claim.verdict == "supported" for claim in claims)
    if episode.is_cleared:
        basis = "The judge was not asked, as the tiny PRM (tiny_prm) expects it to pass the answer, with"
    elif episode.draft.is_a_program:
        basis = "Only the code was checked, and it fails no verifier, with"
    elif not episode.sourced:
        basis = f"With no sources to check, {f'{k} samples' if k > 1 else 'one sample'} gave"
    elif supported == len(claims):
        basis = f"The sources support the {'revised ' * (episode.stage == 'revised')}answer, with"
    else:
        basis = f"The sources support {supported} of {len(claims)} claims, with"
    by = {"judge": "; the judge checked it", "own": "; the route's own checker checked it"}
    return _finish(episode, f"{basis} confidence {p:.2f}{by.get(episode.draft.checked_by or '', '')}")


def withheld(episode: Episode, p: float | None, bar: float | None, setting: str = "min_confidence") -> str:
    """The reason for withholding a draft: the check that failed, with the relevant setting in brackets.

    `bar` is the confidence that it needed, or None if no confidence would have been enough.
    """
    draft = episode.draft
    assert draft is not None
    if draft.vetoed:
        worst = min((s for s in draft.steps if s.by not in ("judge", "tiny_prm")), key=lambda s: s.score)
        return _finish(
            episode, f"A verifier found an error ({worst.rationale}); it is {worst.by} (verifiers)"
        )
    is_spared = p is not None and judging.may_be_spared(episode)
    if judging.is_due(episode, PRIOR(episode)) and not (draft.faulty_claims or is_spared):
        unbought = "" if episode.capped else ", as the policy did not buy the judge (budget.mean_tokens)"
        return _finish(episode, f"The answer could not be checked{unbought}")
    if p is None:
        return _finish(episode, f"The answer could not be checked{_why_unchecked(episode)}")
    if why := judging.objection(episode):
        return _finish(episode, why + _revising_hint(episode))
    if not any(claim.verdict == "contradicted" for claim in draft.claims) and (why := objection(episode)):
        return _finish(episode, f"{why}; the full review decided that (full_review)")
    if draft.wrong_steps:  # the judge's own words may repeat the withheld text, so they stay in `steps`
        faulted = f"The judge found fault with {len(draft.wrong_steps)} of the answer's steps (judge)"
        return _finish(episode, faulted)
    cause = _weakest_check(episode)
    if bar is not None and p < bar:
        shown = math.floor(p * 100) / 100  # rounding up would give "0.50 is under 0.5"
        cause += f": confidence {shown:.2f} is under {math.ceil(round(bar * 1000, 6)) / 1000:g} ({setting})"
    return _finish(episode, cause + _judge_hint(episode))


def _why_unchecked(episode: Episode) -> str:
    if episode.capped:
        return ""
    if not episode.sourced:
        return ", as there are no sources and no other samples (docs)" + _judge_hint(episode)
    if episode.route.checkers.grounding:
        return ", as the route's checker left a claim unchecked (checkers.grounding)"
    return ", as it is not English and checkers.multilingual is not set" + _judge_hint(episode)


def _weakest_check(episode: Episode) -> str:
    """A clause that names the check which did most to lower the confidence."""
    draft = episode.draft
    assert draft is not None
    verdicts, signals = {claim.verdict for claim in draft.claims}, draft.signals
    by = "the route's own checker" if draft.checked_by == "own" else "the local grounding check"
    if "contradicted" in verdicts and not episode.sourced:
        return "The other samples contradict the answer"
    if draft.checked_by == "judge":
        doubts = signals.get("agreement", 1) < signals["judge"] and not episode.sourced
        return "The samples disagree" if doubts else f"The judge gives the answer {signals['judge']:.2f}"
    if "contradicted" in verdicts:
        return f"The sources contradict the answer, by {by}"
    if "unsupported" in verdicts:
        return f"The sources do not support {'all of ' * ('supported' in verdicts)}the answer, by {by}"
    if signals.get("relevance", 1) < 0.5:
        by = by.replace("grounding", "relevance")
        return f"The sources may not answer this question, by {by}, which scored {signals['relevance']:.2f}"
    if signals.get("judge", 1) < 0.5:
        return "The judge doubts the answer"
    if signals.get("vote", 1) < 0.7:
        return "The samples disagree"
    measured = [name for name in _IN_THE_PRIOR if name in signals]
    weakest = min(measured, key=signals.__getitem__, default=None)
    return "The evidence is too weak" + (f", with {weakest} at {signals[weakest]:.2f}" if weakest else "")


def _revising_hint(episode: Episode) -> str:
    """A clause that says why revising did not save the draft, or "" if there is nothing to say."""
    if episode.generates and episode.route.revise == "never" and episode.draft and episode.draft.wrong_steps:
        return "; the route does not mend replies (revise)"
    return "; revising did not mend it" if episode.stage == "revised" else ""


def _judge_hint(episode: Episode) -> str:
    """A clause that names the setting which would let a judge overrule the local checks, or "".

    Small local models cannot apply a rule or follow a sum, so a judge might have decided otherwise.
    """
    if episode.has_claims_judge:
        return _spared_hint(episode)
    if not (episode.sourced or "vote" not in episode.signals):
        return ""
    if episode.route.judge_when == "never":
        return "; no judge was asked, and one could overrule the local checks (judge_when)"
    if episode.has_judge and episode.has_capable_judge:
        return "; only a judge that reads claims can overrule the local checks (verdict)"
    return "; the route names no hosted judge, which could overrule the local checks (judge)"


def _spared_hint(episode: Episode) -> str:
    """A clause that says that a fitted policy decided without the judge, or "" if it did not."""
    is_spared = judging.may_be_spared(episode) and "judge" not in episode.signals and not episode.capped
    return "; the policy did not buy the judge (budget.mean_tokens)" * is_spared


def _finish(episode: Episode, sentence: str) -> str:
    """Finish a reason: add the causes of any moves that were ruled out, and the full stop."""
    return "; ".join([sentence, *dict.fromkeys(episode.capped.values())]) + "."
