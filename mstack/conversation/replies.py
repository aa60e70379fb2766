"""The hook that adds to a reply: a question back, and a challenge to a belief that the documents deny."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mstack.config import Route
from mstack.conversation.disputes import Disputes, begin, disputes
from mstack.episode import Episode
from mstack.loop.hooks import Finished, Hook
from mstack.loop.moves.tools import Tools
from mstack.loop.reply import must_stay_bare, passes_the_decline
from mstack.result import Result
from mstack.result.explain import quoted
from mstack.text.phrases import phrases
from mstack.text.questions import core
from mstack.text.words import terms

_LONGEST_QUOTE = 200


class Replies(Hook):
    """Lists a result's discrepancies and conflicts, and words its reply as the route asks."""

    def started(self, episode: Episode, tools: Tools) -> None:
        begin(episode, tools)

    async def amend(self, finished: Finished, result: Result) -> Result:
        episode, tools, is_emitted = finished.episode, finished.tools, result.action == "emit"
        assert episode.draft is not None
        found = await disputes(episode, is_emitted, tools, finished.clock)
        if not must_stay_bare(episode, is_emitted):
            text = result.text
            if episode.route.ask_back and not (is_emitted or passes_the_decline(episode)):
                text = _question_back(episode, tools, found.readings) or text
            if (text := _with_challenges(text, episode.route, tools, found)) != result.text:
                result = replace(result, text=text, draft=episode.draft.sample.text)
        return replace(
            result,
            discrepancies=list(found.discrepancies),
            conflicts=list(found.conflicts),
            warnings=[*result.warnings, *filter(None, [found.unfinished])],
        )


def _with_challenges(text: str, route: Route, tools: Tools, found: Disputes) -> str:
    """Add each belief that the documents deny to the reply, as the route's `on_discrepancy` asks."""
    # A belief from an earlier turn was taken up then.
    said = [
        f"You said {_quoted(one.words)}, but the documents say {_quoted(one.citation.text)}"
        for one in found.discrepancies
        if one.words in tools.last_said
    ]
    if said and route.on_discrepancy == "challenge":
        return "\n\n".join([*said, text])
    if said and route.on_discrepancy == "ask":
        return "\n\n".join([text, *(f"{one} Where did you see that?" for one in said)])
    return text


def _question_back(episode: Episode, tools: Tools, readings: Sequence[str]) -> str | None:
    """Return a question to ask the user in place of an abstention.

    It is None where the user could not help: the reply broke off, was vetoed, was unsafe or went unchecked.
    """
    draft = episode.draft
    assert draft is not None
    if draft.sample.ending != "complete" or episode.unchecked or draft.vetoed:
        return None
    if any("unsafe" in step.flags for step in draft.steps):
        return None
    known = set(terms(" ".join(tools.sources)))
    topics = phrases(core(episode.question))
    missing = [topic for topic in topics if not known.intersection(terms(topic))] if episode.sourced else []
    if len(readings) > 1 and not missing:
        return (
            f"I got competing answers, and could confirm none: {' or '.join(map(_quoted, readings))}. "
            "Can you say more exactly what you mean?"
        )
    about = " or ".join(map(_quoted, (missing or topics)[:2])) or "that"
    if missing:
        return f"I found nothing on {about} in the documents. Do you have a source for it, or another name?"
    if episode.sourced:
        return f"The documents did not settle this. Can you point me to a source on {about}, or add a detail?"
    return f"I have no source to confirm this. Can you give me one on {about}?"


def _quoted(text: str) -> str:
    return quoted(text, _LONGEST_QUOTE)
