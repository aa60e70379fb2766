"""Which messages are sources to check an answer against."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

from mstack.config import Route
from mstack.episode import Message
from mstack.providers.base import text_of
from mstack.request import Request
from mstack.text.documents.sources import Retrieved, sources_of
from mstack.text.documents.statements import statements

_INSTRUCTS = re.compile(
    r"\W*(?:please|always|never|only|do not|don't|if|when|unless|be|act|answer|reply|respond|use|keep|say"
    r"|write|give|provide|avoid|make|think|explain|follow|return|output|format|help|ask|speak|talk|stay|cite"
    r"|include|refuse|ensure|remember|try|assume|treat|(?:the )?(?:assistant|user)"
    r"|your (?:name|job|role|task|goal|answers?|replies|responses?|tone)"
    r"|you(?: are|'re| should| must| will| help| answer| have access| speak)"
    r"|today|(?:the )?current (?:date|time)|knowledge cutoff)\b",
    re.IGNORECASE,
)
_LEAST_WORDS = 4

ATTACHED = "mstack-document"  # the `name` of a user message that is a document, and not the user's words


@functools.lru_cache(maxsize=32)  # a system prompt comes again with each request
def states_facts(text: str) -> bool:
    """Whether a system message holds facts, and not only instructions.

    With "You are a helpful assistant" as the only source, no answer would ever be supported.
    """
    found = statements(text)
    # What follows a colon may be the facts themselves: "Answer from this: the shop is in Leeds."
    said = (one.text.rpartition(": ")[2] for one in found if one.form != "heading")
    return any(one.form == "row" for one in found) or any(
        len(one.split()) >= _LEAST_WORDS and not _INSTRUCTS.match(one) for one in said
    )


def sources_in(request: Request, route: Route) -> dict[str, str]:
    """The request's messages that are sources. System messages count only if it has no other source."""
    return in_messages(request.messages, "never" if request.is_sourced(route) else route.system_is_source)


def with_message_sources(request: Request, route: Route) -> Request:
    """Add the messages that are sources to a request. The route must have its approved changes."""
    if not (found := sources_in(request, route)):
        return request
    is_still_to_ask = route.retriever and request.sources is None
    return replace(
        request,
        sources={**sources_of(route, request.sources), **found},
        are_in_messages=not request.is_sourced(route),
        retrieved=Retrieved() if is_still_to_ask else request.retrieved,
    )


def in_messages(messages: Sequence[Message], system: str) -> dict[str, str]:
    """Return the text of each message that is a source, under an id such as `tool:2` (places start at 0).

    `system` is the route's `system_is_source`.
    """
    found = {}
    for place, message in enumerate(messages):
        role, text = message["role"], text_of(message.get("content"))
        is_system = role in ("system", "developer") and system != "never"
        is_a_document = role == "tool" or (role == "user" and message.get("name") == ATTACHED)
        if text.strip() and (is_a_document or (is_system and (system == "always" or states_facts(text)))):
            found[f"{role}:{place}"] = text
    return found
