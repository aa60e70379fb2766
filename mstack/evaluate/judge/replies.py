"""Asking the judge for JSON, and reading it. A reply that cannot be read is never taken for approval."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mstack.episode import Message, Sample
from mstack.errors import NoVerdict
from mstack.evaluate.judge.prm import objects
from mstack.providers.meter import Meter

T = TypeVar("T")
Form = TypeVar("Form", bound=BaseModel)

_AGAIN = "Your last reply was cut off or could not be read. Reply again, briefly, in just the form asked for."
_MORE_ROOM = 3  # times the provider's usual cap, for a model that spent all of it on reasoning


async def ask(
    meter: Meter,
    messages: Sequence[Message],
    read: Callable[[Sample], T | None],
    more_tokens: int = 0,
    schema: dict[str, Any] | None = None,
) -> T:
    """Ask the judge, and return what `read` makes of its reply.

    If `read` returns None it asks once more, and after a second failure it raises NoVerdict.
    """
    reply = await meter.verdict(messages, more_tokens, schema)
    if (found := read(reply)) is not None:
        return found
    meter.notes.append("The judge gave no readable verdict, so it was asked once more.")
    more_tokens += _MORE_ROOM * meter.judge().verdict_tokens * (reply.ending in ("cut", "empty"))
    reply = await meter.verdict(followed_by(messages, _AGAIN), more_tokens, schema)
    if (found := read(reply)) is None:
        raise NoVerdict(is_cut=reply.ending == "cut")
    return found


def followed_by(messages: Sequence[Message], note: str) -> list[Message]:
    """The messages with a note at the end of the last, as some servers refuse two user turns in a row."""
    return [*messages[:-1], {**messages[-1], "content": f"{messages[-1]['content']}\n\n{note}"}]


def read_json(reply: Sample, form: type[Form], quoted: Sequence[str]) -> Form | None:
    """The JSON object of this form in a reply, or None unless the reply is complete and has just one.

    An object that also appears in a `quoted` text was planted there, and is ignored.
    """
    planted = [one for text in quoted if "{" in text for one in objects(text)]
    found = [one for one in objects(reply.text) if one.keys() & form.model_fields and one not in planted]
    if reply.ending != "complete" or not found or any(other != found[0] for other in found):
        return None
    try:
        return form.model_validate(found[0])
    except ValidationError:
        return None


def object_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    """A JSON Schema for an object, in the strict form that structured output needs."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def list_schema(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}
