"""Whether a message is on one of its route's known limitations. The judge decides the close cases."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from pydantic import BaseModel

from mstack.config import Route
from mstack.config.prompts import instructed, quote
from mstack.episode import Sample
from mstack.errors import NoVerdict
from mstack.evaluate.judge.replies import ask, object_schema, read_json
from mstack.loop.overload import computed_or
from mstack.monitor.limitations import Match, nearest
from mstack.providers.meter import Meter
from mstack.runtime.batching import batched


class _Choice(BaseModel):
    topic: int


async def limitation(message: str, route: Route, meter: Meter, generates: bool) -> str | None:
    """Why the message is out of the route's scope, or None if it is not."""
    topics = route.known_limitations
    if not (topics and message.strip()):
        return None
    match = undecided = Match(None, True)
    if route.local_checks:
        search = functools.partial(nearest, message, topics, route.checkers)
        match = await computed_or(route, search, lambda: undecided, batched)
    topic, by = match.topic, "local models"
    if match.is_close and route.has_judge(generates) and route.has_capable_judge:
        try:
            topic, by = await _judged(message, topics, route, meter), "judge"
        except NoVerdict:
            # Where the local models gave a verdict, it stands.
            if not route.local_checks and route.on_checker_failure == "abstain":
                return "The judge gave no readable verdict on the route's topics (on_checker_failure)."
    if topic is None:
        return None
    return (
        f"This is about {topic}, which is a known limitation of the route, by the {by} (known_limitations)."
    )


async def _judged(message: str, topics: Sequence[str], route: Route, meter: Meter) -> str | None:
    """The topic that the judge puts the message under, or None if it is on none of them."""

    def read(reply: Sample) -> int | None:
        choice = read_json(reply, _Choice, [])
        return choice.topic if choice and 0 <= choice.topic <= len(topics) else None

    listed = "\n".join(f"{number}. {topic}" for number, topic in enumerate(topics, 1))
    messages = instructed(route.prompt("topics"), f"Topics:\n{listed}\n\nMessage: {quote(message)}")
    number = await ask(meter, messages, read, schema=object_schema(topic={"type": "integer"}))
    return topics[number - 1] if number else None
