"""The uncalibrated confidence: one probability that a draft is right, from whichever signals are present."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from mstack.control import judging, objections
from mstack.episode import Episode
from mstack.prior import HEADS, Head, sigmoid

IRRELEVANT = 0.3  # an answer with less relevance than this is taken to be about another question
_LEAST = 0.005  # no judge is certain
# A judge that is torn passes a claim and lowers its probability. In a long reply that is mostly for loose
# wording, but a bare answer has no wording to doubt. This power takes 0.84 to one half, and 0.99 to 0.96.
_BARE_POWER = 4
_LONGEST_BARE_ANSWER, _LONGEST_WORD_OR_TWO = 60, 12  # characters


@dataclass(frozen=True)
class Confidence:
    """Turns an episode's signals into a probability, with one head for sourced requests and one for others.

    There are two because the samples' agreement means far more without documents than with them.
    """

    sourced: Head
    unsourced: Head

    def __call__(self, episode: Episode) -> float | None:
        """The probability that the draft is right, or None when nothing has been able to check it."""
        p = self.before_review(episode)
        return min(p, _ceiling(p)) if p and objections.first(episode, p) else p

    def before_review(self, episode: Episode) -> float | None:
        """The confidence without the cap that an objection of the full review puts on it."""
        draft = episode.draft
        if draft is None or (draft.kind == "chat" and draft.sample.ending == "complete"):
            return None
        if draft.kind == "declined" or draft.sample.ending != "complete":
            return 0.0
        if episode.unchecked:
            return None
        own = {f"own.{name}": (s.weight, s.centre) for name, s in episode.route.signals.items() if s.weight}
        fails = any(claim.failing for claim in draft.claims)
        if draft.checked_by == "judge":
            return self._judged(episode, fails or bool(judging.objection(episode)), own)
        if episode.is_cleared:
            return draft.signals["tiny_prm_all"]
        if episode.sourced and any(c.statement and c.verdict == "unchecked" for c in draft.claims):
            return None
        if episode.has_capable_judge and not episode.sourced and "weakest_step" in draft.signals:
            return min(self._judged(episode, fails, own), draft.signals["weakest_step"])
        is_vetoed = episode.has_capable_judge and draft.signals.get("judge", 1) < 0.5
        return self.of(episode.signals, episode.sourced, fails or is_vetoed, own)

    def _judged(self, episode: Episode, fails: bool, own: Mapping[str, tuple[float, float]]) -> float:
        """The confidence in a draft that a capable judge read part by part. It starts from its probability.

        With no sources, the samples' agreement counts as much as the judge.
        """
        signals = episode.signals
        odds = _log_odds(signals["judge"] ** (_BARE_POWER if _is_a_bare_answer(episode) else 1))
        if not episode.sourced and "agreement" in signals:
            by_samples = self.unsourced.predict({k: v for k, v in signals.items() if k != "judge"})
            odds = (odds + _log_odds(by_samples or 0.0)) / 2
        p = Head(odds, own).predict(signals) or sigmoid(odds)
        return min(p, signals.get("verified", 1.0), _ceiling(p) if fails else 1.0)

    def of(
        self,
        signals: Mapping[str, float],
        sourced: bool,
        has_a_failing_claim: bool,
        own: Mapping[str, tuple[float, float]] | None = None,
    ) -> float | None:
        """Combine signals into a probability, or return None if they cannot give one.

        `own` has the weight and centre of each of the route's own signals.
        """
        head = self.sourced if sourced else self.unsourced
        fused = Head(head.bias, {**head.signals, **(own or {})}).predict(signals)
        verified = signals.get("verified", 1.0)
        if fused is None:  # a verifier alone can show an answer wrong, and not that it is right
            return verified if verified < 0.5 else None
        # No other signal can make up for a failing claim, a weak step, or an answer to another question.
        fails = has_a_failing_claim or signals.get("relevance", 1) < IRRELEVANT
        return min(fused, verified, signals.get("weakest_step", 1.0), _ceiling(fused) if fails else 1.0)


def _is_a_bare_answer(episode: Episode) -> bool:
    """Whether the draft only names an answer from the sources, such as "in 1932", in no sentence."""
    draft = episode.draft
    if not (draft and episode.sourced and episode.question and len(draft.claims) == 1):
        return False
    text = draft.sample.text.strip()
    is_a_sentence = text.endswith((".", "!", "?", "。")) and len(text) > _LONGEST_WORD_OR_TWO
    return len(text) <= _LONGEST_BARE_ANSWER and not is_a_sentence


def _log_odds(p: float) -> float:
    p = min(max(p, _LEAST), 1 - _LEAST)
    return math.log(p / (1 - p))


def _ceiling(p: float) -> float:
    """The cap on a faulty draft's confidence: under the default threshold, and still rising with `p`."""
    return 0.4 + 0.09 * p


PRIOR = Confidence(HEADS["answer, sources"], HEADS["answer, no sources"])
