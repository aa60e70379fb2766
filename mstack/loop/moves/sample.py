"""The SAMPLE move: draw answers until there are K."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from mstack.config import Route, render
from mstack.episode import Episode, Message, Sample
from mstack.errors import ProviderError
from mstack.evaluate.local.relevance import prepare_relevance
from mstack.loop.moves.tools import Tools
from mstack.providers.meter import OverBudget
from mstack.text.claims.smalltalk import asks_for_fiction, is_courtesy
from mstack.text.questions import core


async def sample(episode: Episode, tools: Tools, k: int) -> Episode:
    """Draw samples until the episode has `k`, from the route's paths in turn.

    The paths are called one after another, so that the token cap holds.
    """
    paths, samples = episode.route.paths or (episode.route,), list(episode.samples)
    earlier_tokens = episode.features.get("reply_tokens", 0) * len(samples)
    earlier_tokens -= tools.meter.usage.completion_tokens
    places = list(range(len(samples)))
    is_read_locally = not (episode.has_claims_judge or episode.route.checkers.grounding)
    if is_read_locally and not samples and not paths[0].model.startswith("local/"):
        prepare_relevance(episode.question, tools.sources, episode.route.checkers)
    for turn, n in Counter(i % len(paths) for i in range(len(samples), k)).items():
        path = paths[turn]
        name = path.path_name() if episode.route.paths else None
        is_first = all(earlier.path != name for earlier in samples)
        calls, drawn, has_failed = [(prompt_for(path, episode, tools), n)], list[Sample](), False
        if episode.plain_first and not samples and calls[0][0] != list(tools.messages):
            calls = [(list(tools.messages), 1), *[(calls[0][0], n - 1)] * (n > 1)]
        try:
            for prompt, count in calls:
                is_greedy = is_first and not drawn
                drawn += await tools.meter.draw(
                    path, prompt, count, is_greedy, episode.route.params, is_answer=True
                )
        except (OverBudget, ProviderError):  # keep what is paid for; the policy may ask for the rest again
            if len(samples) + len(drawn) == len(episode.samples):
                raise
            has_failed = True
        if episode.drops_logprobs and not samples:
            drawn[0] = replace(drawn[0], tokens=())
        samples += [replace(one, path=name) for one in drawn]
        places += [i for i in range(len(episode.samples), k) if i % len(paths) == turn][: len(drawn)]
        if has_failed:
            break
    # Ties go to the earlier sample, so the order must not depend on how many rounds it took.
    samples = [one for _, one in sorted(zip(places, samples, strict=False), key=lambda pair: pair[0])]
    reply_tokens = round((earlier_tokens + tools.meter.usage.completion_tokens) / len(samples), 6)
    return replace(
        episode, samples=tuple(samples), features={**episode.features, "reply_tokens": reply_tokens}
    )


def prompt_for(path: Route, episode: Episode, tools: Tools) -> list[Message]:
    """The caller's messages, with the last question set in the route's template."""
    text = render(path.prompt(_template(path, episode, tools)), tools.last_said, tools.sources)
    messages = list(tools.messages)
    if text == tools.last_said:  # so the parts of a message stay in their order
        return messages
    last = max(i for i, message in enumerate(messages) if message["role"] == "user")
    content = messages[last]["content"]
    others = [part for part in content if part["type"] != "text"] if isinstance(content, list) else []
    messages[last] = {
        **messages[last],
        "content": [{"type": "text", "text": text}, *others] if others else text,
    }
    return messages


def _template(path: Route, episode: Episode, tools: Tools) -> str:
    """The name of the prompt template to ask this path with."""
    if not episode.sourced or tools.are_in_messages or is_courtesy(episode.question):
        return "answer_no_sources"
    # Only the claims judge can tell a decline in the model's own words, so other routes ask for a set word.
    if episode.has_claims_judge and not path.model.startswith("local/") and "answer" not in path.prompts:
        return "answer_in_full"
    # Told to write a poem from the sources, a model would call it unanswerable.
    return "answer_no_sources" if asks_for_fiction(core(episode.question)) else "answer"
