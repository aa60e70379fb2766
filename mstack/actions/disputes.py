"""Where the documents disagree with the user, or with each other. It costs no provider tokens."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mstack.actions.tools import Tools
from mstack.episode import Claim, Episode
from mstack.errors import CheckerError, OutOfTime
from mstack.evaluate.conflicts import conflicts
from mstack.evaluate.grounding import ground
from mstack.result import Conflict, Discrepancy
from mstack.runtime.batching import check
from mstack.runtime.clock import Clock
from mstack.text.beliefs import Stated
from mstack.text.corpus import Corpus


class Disputes(NamedTuple):
    discrepancies: Sequence[Discrepancy] = ()
    conflicts: Sequence[Conflict] = ()
    unfinished: str | None = None


async def disputes(beliefs: Sequence[Stated], episode: Episode, tools: Tools, clock: Clock) -> Disputes:
    if tools.corpus is None or not (beliefs or episode.route.show_conflicts):
        return Disputes()
    try:
        return await clock.within(check(_search, beliefs, episode, tools.corpus))
    except (CheckerError, OutOfTime) as error:
        cause = "the time cap was reached" if isinstance(error, OutOfTime) else "a checker failed"
        return Disputes(
            unfinished=f"The search for discrepancies and conflicts was not finished, as {cause}."
        )


def _search(beliefs: Sequence[Stated], episode: Episode, corpus: Corpus) -> Disputes:
    checkers, found = episode.route.checkers, []
    for words, statement in beliefs:
        # Alone and with no question, so that neither can lend it a figure.
        (claim,) = ground([Claim(statement, 0, len(statement), statement)], corpus, "", checkers)
        if claim.verdict == "contradicted":
            found.append(Discrepancy(words, statement, claim.citations[0]))
    claims = episode.draft.claims if episode.draft and episode.route.show_conflicts else ()
    return Disputes(found, conflicts(claims, corpus, episode.question, checkers))
