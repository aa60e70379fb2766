"""`release: sentences` and `release: at_once`: how a request goes when its text precedes its decision."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mstack.config import Route
from mstack.episode import HIGH_STAKES, Draft, Episode, Sample
from mstack.errors import MStackError
from mstack.loop.hooks import Finished, Hook
from mstack.loop.moves.assess import assess
from mstack.loop.moves.tools import Tools
from mstack.loop.moves.verify import verify
from mstack.loop.settings import RequestSettings
from mstack.request import Request
from mstack.result import Result
from mstack.runtime.batching import batched
from mstack.text.claims.parts import parts

_SHARE = 0.25  # of budget.max_tokens, for checks of an unfinished reply. The rest is kept for the decision
_MOST_CHECKS = 20  # of one unfinished reply
_MOST_TOKENS = 250_000  # for those checks, as each reads the sources again
_PAUSE_S = 0.03  # between looks at the text, so that a long reply is not parsed again for every word


class AtOnce(Hook):
    """The model's first reply is what the user gets, so the decision is about that reply alone."""

    def __init__(self, text: Callable[[], str]) -> None:
        """`text` gives the reply so far."""
        self._text = text

    def text_after(self, error: BaseException) -> str:
        return self._text()

    def prepare(self, request: Request, settings: RequestSettings) -> RequestSettings:
        settings = replace(settings, recordings_id="")  # no calibration may take it for a usual request
        if not (settings.certificate.guarantee or settings.certificate.active):
            return settings
        cause = "the reply was released before the decision"
        return replace(settings, certificate=settings.certificate.without_guarantee(cause))

    async def amend(self, finished: Finished, result: Result) -> Result:
        text = finished.episode.samples[0].text
        return replace(result, text=text, tool_calls=list(finished.episode.samples[0].tool_calls))

    def measures(self, finished: Finished) -> dict[str, Any]:
        return {"release": finished.episode.route.release}


class Sentences(AtOnce):
    """Checks a reply while it is being written, and releases its sentences as they pass.

    Each check reads all of the finished sentences, so those that come during one check share the next. After
    a fault nothing more goes out until the decision, as the rest of the reply or a revision may mend it.
    """

    def __init__(self, text: Callable[[], str], say: Callable[[str], None], route: Route) -> None:
        """`text` gives the reply so far, and `say` sends a further piece of it to the user."""
        super().__init__(text)
        self._say, self._message = say, route.abstain_message
        self._begun: tuple[Episode, Tools] | None = None
        self._has_grown, self._has_ended = asyncio.Event(), False
        self.said = ""

    def started(self, episode: Episode, tools: Tools) -> None:
        route = episode.route
        is_checkable = episode.sourced or (episode.has_claims_judge and not route.citation_gate)
        if is_checkable and episode.stakes < HIGH_STAKES:  # high stakes call for checks of the whole reply
            self._begun = episode, tools

    def text_after(self, error: BaseException) -> str:
        return (
            f"{self.said}\n\n{self._message}" if self.said and isinstance(error, MStackError) else self.said
        )

    def grown(self) -> None:
        """Note that more of the reply has come."""
        self._has_grown.set()

    def ended(self) -> None:
        """Note that the reply is whole, so that `follow` returns once its present check is done."""
        self._has_ended = True
        self._has_grown.set()

    async def follow(self) -> None:
        """Check and release the reply as it grows. A check that fails leaves the rest to the decision."""
        if not self._begun:
            return
        (episode, tools), checked, checks = self._begun, "", 0
        room = min(_SHARE * episode.route.budget.max_tokens, _MOST_TOKENS)
        cost = await tools.meter.judge().count(tools.messages)
        while tools.meter.usage.total_tokens + cost <= room and checks < _MOST_CHECKS:
            await self._has_grown.wait()
            await asyncio.sleep(_PAUSE_S)
            if self._has_ended:
                return
            self._has_grown.clear()
            text = await batched(_finished_part, self._text())
            if text == checked:
                continue
            spent, checked, checks = tools.meter.usage.total_tokens, text, checks + 1
            try:
                draft = await _checked(text, episode, tools)
            except MStackError as error:
                return tools.meter.notes.append(f"No more sentences were released early. {error}")
            cost, passed = tools.meter.usage.total_tokens - spent, _passed(draft, episode)
            if passed.startswith(self.said) and passed != self.said:
                self._say(passed[len(self.said) :])
                self.said = passed
            if draft.faulty_claims or draft.wrong_steps:
                return
        tools.meter.notes.append("No more sentences were released early, to limit the cost.")

    async def amend(self, finished: Finished, result: Result) -> Result:
        """Make the result's text go on from what the user has already been sent."""
        draft, route, said = finished.episode.draft, finished.episode.route, self.said
        assert draft is not None
        text, is_emitted = draft.sample.text, result.action == "emit"
        if result.text.startswith(said) and (is_emitted or text in result.text):
            return result
        if is_emitted and text.startswith(said):  # words that would have gone first, such as a hedge, follow
            return replace(result, text=f"{text}\n\n{result.text.replace(text, '', 1).strip()}")
        if is_emitted:
            why = "The answer no longer begins with the sentences that had been released."
            withheld: dict[str, Any] = {"action": "abstain", "directive": "abstain", "tool_calls": []}
            result = replace(result, text=route.abstain_message, reason=why, draft=text, **withheld)
        elif self._begun and (draft.faulty_claims or draft.wrong_steps) and not text.startswith(("{", "[")):
            passed = _passed(draft, finished.episode)  # so that what goes out does not depend on timing
            said = passed if passed.startswith(said) else said
        return replace(result, text=f"{said}\n\n{result.text}") if said else result


def _finished_part(text: str) -> str:
    """The text without its last part, which the model may still be writing."""
    return _before(text, len(text) - 1, but_last=True)


def _before(text: str, limit: int, but_last: bool = False) -> str:
    """The text up to the end of the last part that lies before `limit`, with any marks that close it."""
    found = parts(text)[: -1 if but_last else None]
    end = max((part.end for part in found if part.end <= limit), default=0)
    while 0 < end < min(limit, len(text)) and not (text[end].isspace() or text[end].isalnum()):
        end += 1
    return text[:end]


async def _checked(text: str, episode: Episode, tools: Tools) -> Draft:
    """The draft of an unfinished reply, after the checks that the route gives a reply's claims."""
    episode = await assess(replace(episode, samples=(Sample(text),)), tools)
    assert episode.draft is not None
    if episode.judges_claims(episode.draft):
        episode = await verify(episode, tools)
    assert episode.draft is not None
    return episode.draft


def _passed(draft: Draft, episode: Episode) -> str:
    """As much of the draft's beginning as has passed its checks."""
    text, faults = draft.sample.text, [step.start or 0 for step in draft.wrong_steps]
    faults += [claim.start for claim in draft.faulty_claims]
    if draft.checked_by == "judge":
        is_doubted = not faults and draft.signals["judge"] < episode.route.min_confidence
    else:
        faults += [claim.start for claim in draft.claims if claim.verdict != "supported"]
        is_doubted = (
            draft.kind != "claims" or episode.has_claims_judge or episode.route.judge_when == "always"
        )
    if is_doubted or draft.kind == "declined" or (draft.vetoed and not draft.wrong_steps):
        return ""
    return _before(text, min(faults)) if faults else text
