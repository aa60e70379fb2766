"""When the full review is due, and what can be done about its findings.

It goes by the prior's confidence under any policy, so that a recorded request replays the same under all.
"""

from __future__ import annotations

from dataclasses import replace

from mstack.control import objections
from mstack.control.confidence import PRIOR
from mstack.episode import HIGH_STAKES, Entity, Episode, Review

LOW_CONFIDENCE = 0.6
PREMISE = "premise"  # the trigger of a review that only asks what the question assumes
CLOSE = 0.1  # the two leading answers are close if their shares of the vote differ by no more


def entity_risks(episode: Episode) -> list[Entity]:
    """The draft's entities with their risks, at the prior's confidence."""
    return objections.entity_risks(episode, PRIOR.before_review(episode))


def triggers(episode: Episode) -> list[str]:
    """The names of the conditions that call for a full review of the draft. Empty once it has had one."""
    draft = episode.draft
    if not (episode.reviews and draft and draft.kind == "claims") or draft.review:
        return []
    if not episode.reviews_locally:
        return ["stakes"]
    p = PRIOR.before_review(episode)
    holds = {
        "stakes": episode.stakes >= HIGH_STAKES,
        "confidence": p is not None and p < LOW_CONFIDENCE,
        # The backward check fails if a claim lacks evidence, or the sources alone give another answer.
        "backward_check": any(c.failing for c in draft.claims) or draft.signals.get("relevance", 1) < 0.5,
        "close_candidates": draft.margin is not None and round(draft.margin, 6) <= CLOSE,
        "entity_risk": any(entity.is_risky for entity in entity_risks(episode)),
    }
    return [name for name, does in holds.items() if does]


def opened(before: Episode, after: Episode) -> Episode:
    """The episode after a verify or revise move, with a full review begun if one is due.

    A trigger that held before the judge spoke still counts. What a review held against the text that was
    revised stands against the new one, until that is reviewed in turn.
    """
    old, new = before.draft, after.draft
    assert old is not None
    assert new is not None
    is_revised = new.sample is not old.sample
    if new.review or new.kind != "claims" or (after.stage == "revised" and not is_revised):
        return after
    of_the_question = old.review if old.review and old.review.triggers == [PREMISE] else None
    if new.wrong_steps:  # that already keeps the answer back, but the cause may lie in the question
        is_due = not is_revised and _may_rest_on_a_false_premise(after)
        review = Review([PREMISE], PRIOR.before_review(after)) if is_due else of_the_question
        return replace(after, draft=replace(new, review=review))
    # The judge has passed the new text, so it no longer goes along with a false premise.
    earlier = (None if of_the_question else old.review) or Review([] if is_revised else triggers(before))
    if not (held := list(dict.fromkeys([*earlier.triggers, *triggers(after)]))):
        return after
    review = replace(
        earlier, triggers=held, confidence=PRIOR.before_review(after), entities=entity_risks(after)
    )
    return replace(after, draft=replace(new, review=review))


def _may_rest_on_a_false_premise(episode: Episode) -> bool:
    """Whether the claims judge failed the answer to a question, with no sources to show what is so."""
    draft = episode.draft
    assert draft is not None
    is_denied = draft.checked_by == "judge" and any(s.by == "judge" for s in draft.wrong_steps)
    is_wanted = episode.route.full_review != "never"
    return is_wanted and is_denied and bool(episode.question) and not episode.sourced


def objection(episode: Episode) -> str | None:
    """The full review's reason to withhold the draft, or None."""
    return objections.first(episode, PRIOR.before_review(episode))


def lacks_a_source(episode: Episode) -> bool:
    """Whether too little is known of an entity that the question names. No other answer would change that."""
    return any(entity.is_risky and entity.asked for entity in entity_risks(episode))


def is_mendable(episode: Episode) -> bool:
    """Whether the review's objection is to the answer, and another answer might meet it."""
    draft = episode.draft
    assert draft is not None
    if not draft.review or lacks_a_source(episode):
        return False
    return draft.review.wants_another_answer or any(entity.is_risky for entity in draft.review.entities)
