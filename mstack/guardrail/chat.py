"""Chat completions and their streams, as LiteLLM hands them to a guardrail."""

from __future__ import annotations

from typing import Any

from litellm.types.utils import ModelResponseStream

from mstack.errors import MStackError
from mstack.integrations.completions import chunks
from mstack.providers.replies import Json, from_chunks
from mstack.result import Result

_SEEN = "mstack_guardrails"  # among a reply's hidden parameters, which no caller or provider can set


def marked_copy(response: Any, guardrail: str) -> Any:
    """Return a copy of a reply, marked as seen by this guardrail, or None if it has that mark already.

    It is a copy because LiteLLM's cache keeps the model's own. The mark goes in the private `_hidden_params`,
    as the oldest LiteLLM that is supported has no public name for them.
    """
    hidden = response._hidden_params
    if guardrail in (seen := hidden.get(_SEEN, [])):
        return None
    reply = response.model_copy()
    reply._hidden_params = {**hidden, _SEEN: [*seen, guardrail]}
    return reply


def is_final(chunk: Any) -> bool:
    """Whether a chunk ends one of its choices."""
    return any(part.finish_reason for part in chunk.choices)


def attach(reply: Any, results: dict[int, Result]) -> None:
    """Put the first choice's result under `mstack`. If there are several, each also gets its own."""
    reply.mstack = results[min(results)].to_dict()
    for choice in reply.choices if len(results) > 1 else ():
        if choice.finish_reason:
            choice.mstack = results[choice.index].to_dict()


def whole_choices(held: list[Any]) -> list[Json]:
    """Join a stream's chunks into whole choices."""
    parts = [chunk.model_dump(warnings=False) for chunk in held]
    indexes = dict.fromkeys(choice["index"] or 0 for part in parts for choice in part["choices"])
    try:
        choices = from_chunks(parts)["choices"]
    except ValueError as error:
        raise MStackError(f"The model's reply is not whole: {error}.") from None
    return [choice | {"index": index} for index, choice in zip(indexes, choices, strict=True)]


def chunks_to_send(held: list[Any], replaced: dict[int, Json], results: dict[int, Result]) -> list[Any]:
    """Return the model's chunks if its answer stands. Else make new ones, as any field may hold its text."""
    if replaced:
        head = {name: getattr(held[0], name) for name in ("id", "created", "model")}
        new = chunks(head | {"choices": list(replaced.values()), "mstack": None}, None)
        bills = [ModelResponseStream(**head, usage=one.usage) for one in held if getattr(one, "usage", None)]
        held = [*(ModelResponseStream(**chunk) for chunk in new), *bills]
    for chunk in filter(is_final, held):
        attach(chunk, results)
    return held
