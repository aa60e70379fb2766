"""When the full review is due, and what in its findings keeps an answer back.

It goes by the prior's confidence under any policy, so that a recorded request replays the same under all.
"""

from __future__ import annotations

from dataclasses import replace

from mstack.control.confidence import PRIOR
from mstack.episode import HIGH_STAKES, Entity, Episode, Review

LOW_CONFIDENCE = 0.6
CLOSE = 0.1  # between the shares of the two leading answers


def rated(episode: Episode) -> list[Entity]:
    """The draft's entities with their risks: as reviewed, or else by the checks that cost nothing."""
    assert episode.draft is not None
    if review := episode.draft.review:
        return review.entities
    return [entity.at(PRIOR(episode)) for entity in episode.draft.entities]


def triggers(episode: Episode) -> list[str]:
    draft = episode.draft
    if not (episode.reviews and draft and draft.kind == "claims") or draft.review:
        return []
    p = PRIOR(episode)
    holds = {
        "stakes": episode.stakes >= HIGH_STAKES,
        "confidence": p is not None and p < LOW_CONFIDENCE,
        # From the answer back to its evidence: each claim has some, and read alone it gives that answer.
        "backward_check": any(c.failing for c in draft.claims) or draft.signals.get("relevance", 1) < 0.5,
        "close_candidates": draft.margin is not None and round(draft.margin, 6) <= CLOSE,
        "entity_risk": any(entity.is_risky for entity in rated(episode)),
    }
    return [name for name, does in holds.items() if does]


def opened(before: Episode, after: Episode) -> Episode:
    """What a verify or revise move left, with a review begun if one is due.

    A trigger that held before the judge spoke still counts. What a review held against the text that was
    revised stands against the new one, until that is reviewed in turn.
    """
    old, new = before.draft, after.draft
    assert old is not None
    assert new is not None
    is_revised = new.sample is not old.sample
    if new.review or (after.stage == "revised" and not is_revised):
        return after
    earlier = old.review or Review([] if is_revised else triggers(before))
    if not (held := list(dict.fromkeys([*earlier.triggers, *triggers(after)]))):
        return after
    review = replace(earlier, triggers=held, confidence=PRIOR(after), entities=rated(after))
    return replace(after, draft=replace(new, review=review))


def objection(episode: Episode) -> str | None:
    """Why the draft may not go out as it stands. The judge's words may repeat it, so they are left out."""
    assert episode.draft is not None
    if risky := [entity for entity in rated(episode) if entity.is_risky]:
        asked = " or ".join(entity.name for entity in risky if entity.asked)
        about = asked or "a name in the answer"
        return f"Too little is known about {about}, so please give a source that covers it"
    review = episode.draft.review
    if review is None:
        return None
    if review.false_premise:
        return "The question seems to assume something false"
    if review.is_weak:
        return f"The self-review scored the reasoning {review.score:g} of 10, and it needs {Review.PASS}"
    shown = {"confirmation"} if episode.route.show_conflicts else set()
    return next((how for bias, how in review.biases.items() if bias not in shown), None)


def lacks_a_source(episode: Episode) -> bool:
    """Whether the question's own subject is too risky, which no other answer would change."""
    return any(entity.is_risky and entity.asked for entity in rated(episode))


def is_mendable(episode: Episode) -> bool:
    """Whether the review's objection is to the answer, and another answer might meet it."""
    draft = episode.draft
    assert draft is not None
    if not draft.review or lacks_a_source(episode):
        return False
    return draft.review.wants_another_answer or any(entity.is_risky for entity in draft.review.entities)
