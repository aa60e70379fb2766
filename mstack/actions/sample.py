"""The SAMPLE move: draw answers until there are K."""

from __future__ import annotations

from dataclasses import replace

from mstack.actions.tools import Tools
from mstack.config import render
from mstack.episode import Episode, Message
from mstack.text.questions import core
from mstack.text.smalltalk import asks_for_fiction, is_courtesy


async def sample(episode: Episode, tools: Tools, k: int) -> Episode:
    drawn = await tools.meter.draw(_prompt(episode, tools), k - len(episode.samples), not episode.samples)
    return replace(episode, samples=(*episode.samples, *drawn))


def _prompt(episode: Episode, tools: Tools) -> list[Message]:
    """The caller's messages, with the last question set in the route's template."""
    # Told to answer a greeting from the sources, a model would call it unanswerable.
    chatting = is_courtesy(episode.question) or asks_for_fiction(core(episode.question))
    name = "answer" if episode.sourced and not chatting else "answer_no_sources"
    text = render(episode.route.prompt(name), episode.question, tools.sources)
    messages = list(tools.messages)
    last = max(i for i, message in enumerate(messages) if message["role"] == "user")
    content = messages[last]["content"]
    others = [part for part in content if part["type"] != "text"] if isinstance(content, list) else []
    messages[last] = {
        **messages[last],
        "content": [{"type": "text", "text": text}, *others] if others else text,
    }
    return messages
