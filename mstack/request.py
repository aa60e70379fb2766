"""A caller's arguments, validated and turned into a `Request` before anything is spent on them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from mstack.config import Route
from mstack.episode import HIGH_STAKES, Message
from mstack.errors import InputError
from mstack.hashing import hashed
from mstack.providers.base import last_said, non_text_types, text_of
from mstack.store.log import Log
from mstack.text.beliefs import Stated, beliefs_in
from mstack.text.documents.folders import file_hash
from mstack.text.documents.sources import Context, Retrieved, as_logged, from_logged, gather, sources_of

Query = str | Sequence[Mapping[str, Any]]
Stakes = str | float

TEXT_LIMIT = 100_000  # characters in a given response or sample
QUERY_LIMIT = 8_000_000  # characters in a question with its earlier messages, which is over a million tokens
SAMPLES_LIMIT = 128

# Words for a sort of request, as certificates store them.
WITH_DOCUMENTS = "with documents"
HIGH_STAKES_TRAFFIC = "with high stakes"

_ROLES = ("system", "developer", "user", "assistant", "tool")
_STAKES = {"low": 0.0, "normal": 0.5, "medium": 0.5, "high": 1.0}


@dataclass(frozen=True)
class Request:
    """One validated call: a question to answer, or a given response to check."""

    messages: list[Message]
    question: str  # the last user message; in a conversation, rewritten to stand alone
    sources: dict[str, str | Path] | None
    stakes: float = 0.5
    given: tuple[str, ...] = ()  # for `check`: the response, then any other samples
    are_in_messages: bool = False  # whether the sources are the system and tool messages
    beliefs: tuple[Stated, ...] = ()  # what the user states as fact, to test against the sources
    group: str | None = None  # the id of the conversation that it is a turn of
    retrieved: Retrieved | None = None  # what the route's retriever gave, once it has been asked
    privacy: Mapping[str, Any] | None = None  # the settings that it came with, which hold if it is run again
    row: str | None = None  # of a batch's row, a hash of its group or question, which a test counts once

    @property
    def kind(self) -> str:
        return "check" if self.given else "answer"

    @property
    def message(self) -> str:
        """The user's last message as written, which may differ from `question` in a conversation."""
        return last_said(self.messages)

    def stakes_on(self, route: Route) -> float:
        """The request's stakes, or 1 if the route treats every request as high stakes."""
        return 1.0 if route.high_stakes else self.stakes

    def is_sourced(self, route: Route) -> bool:
        """Whether there are sources to check against: the request's own, or the route's."""
        return self.sources is not None or bool(route.docs or route.beliefs or route.retriever)

    def traffic(self, route: Route) -> list[str]:
        """Phrases that name this sort of request. A certificate covers only the sorts that it saw."""
        evidence = WITH_DOCUMENTS if self.is_sourced(route) else "without documents"
        evidence += " in the messages" * self.are_in_messages
        evidence += " and with parts that are not text" * bool(non_text_types(self.messages))
        if self.given:
            evidence += " and with other samples" if len(self.given) > 1 else " and with no other samples"
        has_history = sum(message["role"] == "user" for message in self.messages) > 1
        is_a_later_turn = has_history or (self.group is not None and len(self.messages) > 1)
        is_a_follow_up = is_a_later_turn or self.question != self.message
        evidence += " that lean on earlier turns or beliefs" * is_a_follow_up
        return [evidence, *[HIGH_STAKES_TRAFFIC] * (self.stakes_on(route) >= HIGH_STAKES)]

    @property
    def has_lost_a_file(self) -> bool:
        """Whether one of the request's source files no longer exists."""
        return any(isinstance(s, Path) and not s.exists() for s in (self.sources or {}).values())

    def recorded_as(self, id: str, route: Route) -> str:
        """The name of a logged request's recording.

        It includes a hash of the documents, because a recording is valid only for those that it saw.
        """
        return f"{id}-{content_hash(sources_of(route, self.sources))[:16]}"

    def to_log(self, keeps_text: bool) -> dict[str, Any]:
        """The part of a log row that says what was asked. It is `whole` if it can be run again."""
        asked: dict[str, Any] = {"messages": self.messages, "question": self.question, "stakes": self.stakes}
        asked |= {"beliefs": list(map(list, self.beliefs))} if self.beliefs else {}
        asked |= {"group": self.group} if self.group else {}
        asked |= {"row": self.row} if self.row else {}
        asked |= {"privacy": dict(self.privacy)} if self.privacy else {}
        if self.sources is None and self.retrieved is None:
            return asked | {"whole": True}
        if not keeps_text and any(isinstance(source, str) for source in (self.sources or {}).values()):
            return asked | {"whole": False}
        asked |= {"retriever": self.retrieved.by} if self.retrieved else {}
        sources = as_logged(self.sources, self.retrieved)
        return asked | {"whole": True, "context": sources, "are_in_messages": self.are_in_messages}


def content_hash(sources: Mapping[str, str | Path]) -> str:
    """A hash of the sources' names and contents."""
    return hashed({name: file_hash(s) if isinstance(s, Path) else s for name, s in sources.items()})


def from_log(log: Log, id: str) -> Request:
    """Rebuild a request from its row in the log."""
    row = log.get(id)
    asked, sources, retrieved = row["request"], None, None
    if key := asked.get("context"):
        sources, retrieved = from_logged(log.kept([key])[key], asked.get("retriever"))
    given = tuple(asked["samples"]) if row["kind"] == "check" else ()
    return Request(
        asked["messages"],
        asked["question"],
        sources,
        asked["stakes"],
        given,
        asked.get("are_in_messages", False),
        tuple(Stated(*one) for one in asked.get("beliefs", ())),
        asked.get("group"),
        retrieved=retrieved,
        privacy=asked.get("privacy"),
    )


def answer_request(query: Query, context: Context | None, stakes: Stakes | None) -> Request:
    """Build a request to generate an answer. It raises InputError if an argument is invalid."""
    messages, question = _messages(query)
    if not (question.strip() or non_text_types([m for m in messages if m["role"] == "user"][-1:])):
        raise InputError("The question is empty.")
    return Request(messages, question, _sources(context), _stakes(stakes), beliefs=beliefs_in(question))


def check_request(
    response: str, query: Query | None, context: Context | None, samples: Sequence[str] | None
) -> Request:
    """Build a request to check a given response. It raises InputError if an argument is invalid."""
    if not validated_text(response, "response").strip():
        raise InputError("The response is empty.")
    if not isinstance(samples, list | tuple | None):
        raise InputError(f"samples must be a list of strings, not a {type(samples).__name__}.")
    if len(samples or ()) > SAMPLES_LIMIT:
        raise InputError(f"There are {len(samples or ())} samples, over the limit of {SAMPLES_LIMIT}.")
    given = (response, *(validated_text(sample, "sample") for sample in samples or ()))
    messages, question = _messages(query) if query else ([], "")
    return Request(messages, question, _sources(context), given=given, beliefs=beliefs_in(question))


def from_row(
    fields: Mapping[str, Any], context: Context | None = None, stakes: Stakes | None = None
) -> Request:
    """Build a request from a row of a question file: to check its response if it has one, else to answer.

    The row's own context replaces the one given.
    """
    query: Any = fields.get("messages", fields.get("query"))
    if "messages" in fields and not isinstance(query, list):
        raise InputError("messages must be a list of chat messages.")
    context, response = fields.get("context", context), response_of(fields)
    if response is None:
        return answer_request(query, context, stakes)
    return check_request(
        response, query if "response" in fields else query[:-1], context, fields.get("samples")
    )


def response_of(fields: Mapping[str, Any]) -> Any:
    """The answer that a row brings with it: its response, or its last turn if that is the assistant's."""
    turns = fields.get("messages")
    last = turns[-1] if isinstance(turns, list) and turns else None
    if "response" not in fields and isinstance(last, dict) and last.get("role") == "assistant":
        return text_of(last.get("content"))
    return fields.get("response")


def label_of(fields: Mapping[str, Any]) -> tuple[bool | None, list[str] | None]:
    """The `correct` and `reference` of a row of a question file, each None if it gives none."""
    if not fields.keys() & {"correct", "reference"}:
        return None, None
    correct, reference = validated_label(fields.get("correct"), fields.get("reference"))
    # A verdict in the file is about the file's response, and says nothing of a new answer.
    return None if response_of(fields) is None else correct, reference


def validated_label(correct: object, reference: object) -> tuple[bool | None, list[str] | None]:
    """Validate feedback, and return `correct` and `reference` as they are stored.

    A stored reference is a list of right answers, and [] means that the question has none.
    """
    if correct is None and reference is None:
        raise InputError("Feedback needs correct (true or false) or a reference answer.")
    if correct is not None and not any(correct == value for value in (True, False)):
        raise InputError(f"correct must be true or false, not {correct!r}.")
    answers = [reference] if isinstance(reference, str) else reference
    if not isinstance(answers, list | tuple | None) or any(
        not validated_text(a, "reference").strip() for a in answers or ()
    ):
        raise InputError("reference must be a string or a list of strings, none of them empty.")
    return None if correct is None else bool(correct), None if answers is None else list(answers)


def validated_text(text: object, name: str, limit: int | None = TEXT_LIMIT) -> str:
    """Return `text` if it is a valid Unicode string within the limit, or else raise InputError."""
    if not isinstance(text, str):
        raise InputError(f"The {name} must be a string, not {type(text).__name__}.")
    if limit and len(text) > limit:
        raise InputError(f"The {name} has {len(text):,} characters, over the limit of {limit:,}.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"The {name} is not valid Unicode at character {error.start}.") from None
    return text


def _messages(query: Query) -> tuple[list[Message], str]:
    """Validate a query, and return its chat messages and the text of the last user message."""
    if isinstance(query, str):
        return [{"role": "user", "content": query}], validated_text(query, "question", QUERY_LIMIT)
    if not isinstance(query, list | tuple):
        raise InputError(
            f"The question must be a string or a list of chat messages, not {type(query).__name__}."
        )
    try:  # a copy, which also takes the SDK's own message objects
        messages = json.loads(
            json.dumps(query, allow_nan=False, default=lambda item: item.model_dump(exclude_none=True))
        )
    except (AttributeError, TypeError, ValueError, RecursionError):
        raise InputError("The chat messages must be plain JSON data.") from None
    for number, message in enumerate(messages, 1):
        if not isinstance(message, dict) or message.get("role") not in _ROLES:
            raise InputError(f"Message {number} needs a role: one of {', '.join(_ROLES)}.")
        content = message.get("content")
        parts = isinstance(content, list) and all(map(_is_part, content))
        if not (parts or isinstance(content, str) or (content is None and message["role"] == "assistant")):
            raise InputError(f"The content of message {number} must be a string or a list of typed parts.")
    validated_text(
        "".join(text_of(message.get("content")) for message in messages), "conversation", QUERY_LIMIT
    )
    validated_text(json.dumps(messages, ensure_ascii=False), "conversation", None)  # also outside its text
    asked = [text_of(message["content"]) for message in messages if message["role"] == "user"]
    if not asked:
        raise InputError("The question is empty: no message has the role 'user'.")
    return messages, asked[-1]


def _is_part(part: object) -> bool:
    return (
        isinstance(part, dict)
        and "type" in part
        and (part["type"] != "text" or isinstance(part.get("text"), str))
    )


def _sources(context: Context | None) -> dict[str, str | Path] | None:
    """Gather the context's sources by name, and validate their text."""
    sources = None if context is None else gather(context)
    for name, source in (sources or {}).items():
        validated_text(name + (source if isinstance(source, str) else ""), "context", limit=None)
    return sources


def _stakes(stakes: Stakes | None) -> float:
    """The stakes as a number from 0 to 1."""
    if stakes is None:
        return _STAKES["normal"]
    if isinstance(stakes, str) and stakes.lower() in _STAKES:
        return _STAKES[stakes.lower()]
    if isinstance(stakes, Real) and 0 <= float(stakes) <= 1:
        return float(stakes)
    raise InputError(f"stakes must be low, normal, high or a number from 0 to 1, not {stakes!r}.")
