"""A draft's steps as its judge would see them, and the tiny PRM's scores for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mstack.episode import Claim, Draft, Episode, Step
from mstack.evaluate import tiny_prm
from mstack.evaluate.judge.claims import claims_of
from mstack.evaluate.overlap import overlaps
from mstack.evaluate.references import with_references_checked
from mstack.loop.moves.tools import Tools
from mstack.prior import all_hold
from mstack.text.claims.steps import MOST_IN_ONE_CALL, steps


def with_overlaps(scored: Sequence[Step], episode: Episode, tools: Tools) -> list[Step]:
    """The steps with their signals. Those are logged, so that distilling needs no copy of the sources."""
    found = overlaps([step.text for step in scored], episode.question, tools.evidence(episode))
    return [replace(step, signals=signals) for step, signals in zip(scored, found, strict=True)]


def with_tiny_prm(draft: Draft, episode: Episode, tools: Tools) -> Draft:
    """The draft with the scores and signals of the route's tiny PRM, if it has one."""
    head, text = episode.route.tiny_prm, draft.sample.text
    if head is None:
        return draft
    if episode.judges_claims(draft) and head.version > 1:
        spans = [(claim.start, claim.end) for claim in claims_of(text)]
    else:
        spans = steps(text, MOST_IN_ONE_CALL)
    unscored = [Step(text[start:end], 0.0, "", start=start, end=end) for start, end in spans]
    guessed = tiny_prm.score(head, episode.question, with_overlaps(unscored, episode, tools))
    scores = [step.score for step in guessed]
    draft = replace(draft, steps=(*draft.steps, *guessed))
    whole = 0.0 if _invents_a_reference(text, episode, tools) else all_hold(scores)
    return draft.with_signals({"tiny_prm": min(scores), "tiny_prm_all": whole})


def _invents_a_reference(text: str, episode: Episode, tools: Tools) -> bool:
    """Whether the text has a link, phone number or citation mark that its sources lack.

    To the tiny PRM that is only one more new word, and an answer that skips the judge gets no audit.
    """
    sources, claim = tools.evidence(episode).documents, Claim(text, 0, len(text), text)
    return bool(sources) and with_references_checked(claim, sources, list(sources), episode.question).failing
