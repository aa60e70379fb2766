"""The one plain sentence that explains a decision."""

from __future__ import annotations

import math
from collections.abc import Mapping

from mstack.control.review import objection
from mstack.episode import Action, Episode, Move

_ENDINGS = {
    "cut": "The reply was cut off by the token cap (answer_tokens or budget.max_tokens).",
    "refused": "The model refused to answer.",
    "filtered": "The provider's content filter blocked the reply.",
    "empty": "The reply was empty.",
}


def settled(episode: Episode) -> Move | None:
    """The end of a request whose draft is no answer at all, has nothing to check, or was not checked."""
    draft = episode.draft
    assert draft is not None
    if draft.sample.ending != "complete":
        return Move(Action.ABSTAIN, _ENDINGS[draft.sample.ending])
    if draft.kind == "declined":
        said = "the sources do not hold the answer" if episode.sourced else "it does not know"
        return Move(Action.ABSTAIN, f"The model said that {said}.")
    cannot_be_cited = draft.kind == "chat" or episode.unchecked or not episode.sourced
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
        return Move(Action.ABSTAIN, f"The answer could not be checked; {episode.unchecked}.")
    return None


def uncited(episode: Episode) -> Move | None:
    """The end of a draft with too few citations for the route. Agreeing samples are no citation."""
    assert episode.draft is not None
    claims = episode.draft.claims
    cited = sum(claim.verdict == "supported" and bool(claim.citations) for claim in claims)
    if not claims or cited / len(claims) >= episode.route.citation_gate:
        return None
    why = f"{cited} of {len(claims)} claims have one" if episode.sourced else "no documents were given"
    return Move(Action.ABSTAIN, _close(episode, f"This route needs citations, and {why}"))


def best_move(values: Mapping[str, float], is_forced: bool) -> str:
    if is_forced:
        return "The stakes are high, so it takes every sample and the judge."
    ranked = sorted(values, key=values.__getitem__, reverse=True)
    return f"It is worth most after its cost: {', '.join(f'{name} {values[name]:+.3f}' for name in ranked)}."


def gated(episode: Episode, gate: float) -> str:
    coverage = episode.signals["citation_coverage"]
    return _close(episode, f"The sources support {coverage:.0%} of the claims, under the gate of {gate:.0%}")


def emitted(episode: Episode, p: float) -> str:
    assert episode.draft is not None
    claims, k = episode.draft.claims, len(episode.samples)
    supported = sum(claim.verdict == "supported" for claim in claims)
    if "checks_passed" in episode.draft.signals:
        basis = "Only the code was checked, and it fails no verifier, with"
    elif not episode.sourced:
        basis = f"With no sources to check, {f'{k} samples' if k > 1 else 'one sample'} gave"
    elif supported == len(claims):
        basis = f"The sources support the {'revised ' * (episode.stage == 'revised')}answer, with"
    else:
        basis = f"The sources support {supported} of {len(claims)} claims, with"
    return _close(episode, f"{basis} confidence {p:.2f}")


def withheld(episode: Episode, p: float | None, bar: float | None) -> str:
    """`bar` is the confidence that it needed, or None if no confidence would have done."""
    draft = episode.draft
    assert draft is not None
    verdicts = {claim.verdict for claim in draft.claims}
    if p is None and episode.capped:
        return _close(episode, "The answer could not be checked")
    if p is None and episode.sourced:
        return _close(
            episode,
            "The answer could not be checked, as it is not English and checkers.multilingual is not set",
        )
    if p is None:
        return _close(
            episode, "The answer could not be checked, as there are no sources and no other samples"
        )
    if draft.vetoed:
        worst = min((s for s in draft.steps if s.by not in ("judge", "tiny_prm")), key=lambda s: s.score)
        return _close(episode, f"A verifier found an error ({worst.rationale})")
    if "contradicted" not in verdicts and (why := objection(episode)):
        return _close(episode, why)
    if draft.wrong_steps:  # the judge's own words may repeat the withheld text, so they stay in `steps`
        return _close(episode, f"The judge found fault with {len(draft.wrong_steps)} of the answer's steps")
    if "contradicted" in verdicts:
        cause = f"The {'sources' if episode.sourced else 'other samples'} contradict the answer"
    elif "unsupported" in verdicts:
        cause = f"The sources do not support {'all of ' * ('supported' in verdicts)}the answer"
    elif draft.signals.get("relevance", 1) < 0.5:
        cause = "The sources may not answer this question"
    elif draft.signals.get("judge", 1) < 0.5:
        cause = "The judge doubts the answer"
    elif draft.signals.get("vote", 1) < 0.7:
        cause = "The samples disagree"
    else:
        cause = "The evidence is too weak"
    if bar is None or p >= bar:
        return _close(episode, cause)
    shown = math.floor(p * 100) / 100  # rounding up would give "0.50 is under 0.5"
    return _close(
        episode, f"{cause}: confidence {shown:.2f} is under {math.ceil(round(bar * 1000, 6)) / 1000:g}"
    )


def _close(episode: Episode, sentence: str) -> str:
    return "; ".join([sentence, *dict.fromkeys(episode.capped.values())]) + "."
