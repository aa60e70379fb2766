"""Finding where the documents disagree with the user, or with each other. It costs no provider tokens."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from mstack.config.sections import Checkers
from mstack.conversation.beliefs import denial
from mstack.conversation.conflicts import conflicts
from mstack.episode import Episode, Sample
from mstack.errors import CheckerError, OutOfTime
from mstack.loop.moves.assess import against_sources, unassessed
from mstack.loop.moves.tools import Tools
from mstack.providers.meter import Meter
from mstack.result import Conflict, Discrepancy
from mstack.runtime.batching import batched
from mstack.runtime.clock import Clock, excused, is_batch_work, setup_seconds
from mstack.text.beliefs import Stated
from mstack.text.documents.corpus import Corpus

_MOST_READINGS = 3

_begun = WeakKeyDictionary[Meter, asyncio.Task[list[Discrepancy]]]()  # by its request's meter


class Disputes(NamedTuple):
    discrepancies: Sequence[Discrepancy] = ()
    conflicts: Sequence[Conflict] = ()
    readings: Sequence[str] = ()  # the competing answers that a question back may name
    unfinished: str | None = None


def begin(episode: Episode, tools: Tools) -> None:
    """On a judge's route, start to test the user's beliefs, so that nobody waits for that after the judge.

    It has a clock of its own, as a model thread that is too busy for it must not fail the reply.
    """
    is_due = tools.beliefs and tools.corpus and episode.route.local_checks and episode.has_claims_judge
    if is_due and not is_batch_work.get() and (request := asyncio.current_task()):
        about = tools.beliefs, tools.corpus, episode.route.checkers
        clock = Clock(episode.route.budget.timeout_s)
        search = asyncio.create_task(clock.within(batched(_discrepancies, *about)))
        search.add_done_callback(lambda done: done.cancelled() or done.exception())  # `disputes` raises it
        request.add_done_callback(lambda _: search.cancel())
        _begun[tools.meter] = search


async def disputes(episode: Episode, is_emitted: bool, tools: Tools, clock: Clock) -> Disputes:
    """Find a request's discrepancies, conflicts and competing answers.

    If time runs out or a checker fails, `unfinished` says so and the request goes on.
    """
    draft, route = episode.draft, episode.route
    assert draft is not None
    asks_back = route.ask_back and not is_emitted and draft.kind == "claims" and draft.rivals
    readings = [draft.sample.text, *draft.rivals][:_MOST_READINGS] if asks_back else []
    if tools.corpus is None:
        return Disputes(readings=readings)
    if not (tools.beliefs or route.show_conflicts or readings):
        return Disputes()
    try:
        return await clock.within(_disputes(episode, tools, readings))
    except (CheckerError, OutOfTime) as error:
        cause = "the time cap was reached" if isinstance(error, OutOfTime) else "a checker failed"
        return Disputes(
            unfinished=f"The search for discrepancies and conflicts was not finished, as {cause}."
        )


async def _disputes(episode: Episode, tools: Tools, readings: list[str]) -> Disputes:
    drafts = [
        await against_sources(unassessed(Sample(one), episode.question), episode, tools) for one in readings
    ]
    backed = [draft.sample.text for draft in drafts if {c.verdict for c in draft.claims} == {"supported"}]
    route, found = episode.route, Disputes(readings=backed)
    if search := _begun.pop(tools.meter, None):
        with excused(setup_seconds):
            found = found._replace(discrepancies=await search)
    elif route.local_checks and tools.beliefs:
        about = tools.beliefs, tools.corpus, route.checkers
        found = found._replace(discrepancies=await batched(_discrepancies, *about))
    if route.show_conflicts:
        assert episode.draft is not None
        arguments = episode.draft.claims, tools.corpus, episode.question, route.checkers
        found = found._replace(conflicts=await batched(conflicts, *arguments))
    return found


def _discrepancies(beliefs: Sequence[Stated], corpus: Corpus, checkers: Checkers) -> list[Discrepancy]:
    denied = ((belief, denial(belief, corpus, checkers)) for belief in beliefs)
    return [Discrepancy(belief.words, belief.statement, against) for belief, against in denied if against]
