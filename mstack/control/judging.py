"""When a draft must wait for the judge, and what the judge's verdict holds against it."""

from __future__ import annotations

from mstack.config import Route
from mstack.episode import HIGH_STAKES, Draft, Episode

_SURE_SCORE = 0.99  # that each claim needs for the draft to skip the judge, as from a user's own checker
_SURE_RELEVANCE = 0.9
_LONGEST_BARE_FIGURE = 16  # characters in an answer that is only a figure


def is_due(episode: Episode, p: float | None) -> bool:
    """Whether the draft may not go out before the judge has read it. `p` is its confidence so far."""
    draft, route = episode.draft, episode.route
    if draft is None or draft.kind != "claims" or not episode.has_judge or "judge" in draft.signals:
        return False
    if route.judge_when == "always":
        return True
    if episode.is_cleared:
        return False
    if not episode.judges_claims(draft):
        # Any prose with two sums counts as worked. That changes the verdict's form, but must not spare it.
        return episode.has_claims_judge and not (draft.is_a_program or draft.states_a_result)
    is_sure = p is not None and p >= route.sure_confidence
    return not (_can_be_cleared(episode, draft) and (is_sure or not episode.sourced))


def is_worth_weighing(route: Route) -> bool:
    """Whether a policy that is fitted for this route should choose when to buy the claims judge.

    That takes a budget to save tokens for, and checks that cost none to go by.
    """
    has_free_checks = route.local_checks or route.checkers.grounding
    return (
        bool(route.budget.mean_tokens and has_free_checks)
        and route.judges_claims
        and route.judge_when == "auto"
    )


def may_be_spared(episode: Episode) -> bool:
    """Whether a fitted policy may emit the draft without the judge, on the checks that cost no tokens."""
    is_checked = episode.draft is not None and episode.draft.checked_by is not None
    return episode.weighs_judge and episode.has_judge and is_checked and episode.stakes < HIGH_STAKES


def _can_be_cleared(episode: Episode, draft: Draft) -> bool:
    """Whether the draft is one of the few on which the checks that cost no tokens are nearly certain."""
    if draft.checked_by is None or draft.asides:
        return False
    if not episode.sourced:  # any other reply may be "I don't know" in words that no pattern knows
        return len(draft.sample.text) <= _LONGEST_BARE_FIGURE and any(map(str.isdigit, draft.sample.text))
    if not all(claim.verdict == "supported" and (claim.score or 0) >= _SURE_SCORE for claim in draft.claims):
        return False
    # A true sentence may still be about another case than the user's.
    unmeasured = float(draft.checked_by == "own" or not episode.question)
    return draft.signals.get("relevance", unmeasured) >= _SURE_RELEVANCE


def objection(episode: Episode) -> str | None:
    """The claims judge's reason to withhold the draft at any confidence, or None if it has none.

    The judge's own words are left out, as they may repeat the withheld text.
    """
    draft = episode.draft
    if draft is None or draft.checked_by != "judge":
        return None
    verdicts = [claim.verdict for claim in draft.claims]
    by_judge = sum(step.by == "judge" for step in draft.wrong_steps)
    of_all = f"of the reply's {sum(step.by == 'judge' for step in draft.steps)} parts"
    if by_judge and draft.review and draft.review.false_premise:
        return f"The judge found that the question assumes something false, and fails {by_judge} {of_all}"
    if by_judge and not episode.sourced:
        return f"The judge doubts or denies {by_judge} {of_all}, with no sources to go by (docs)"
    if by_judge and all("audit" in step.flags for step in draft.wrong_steps):
        return f"The audit could not confirm the evidence, figures or links in {by_judge} {of_all} (judge)"
    if count := verdicts.count("contradicted"):
        return f"The judge found that the sources contradict {count} {of_all} (docs)"
    if by_judge:
        return f"The judge found that the sources do not support {by_judge} {of_all} (docs)"
    if not draft.signals["answers"] and draft.kind == "claims":
        return "The judge found that the reply does not answer the question (docs, passages)"
    is_revised = not any(draft.sample is sample for sample in episode.samples)
    if is_revised and not draft.signals["whole"]:
        return "The judge found that the revised reply is no longer whole (revise)"
    return None
