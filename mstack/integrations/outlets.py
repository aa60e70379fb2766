"""Sending a streamed reply's text to the caller before the decision on it is made."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable

from mstack.integrations.dialects import CHAT, Dialect
from mstack.providers.replies import Json
from mstack.result import Usage

Put = Callable[[Json], None]


class Passing:
    """Passes on the model's own events as they come. Those that close the stream wait for `close`."""

    def __init__(self, dialect: Dialect, put: Put) -> None:
        self._dialect, self._put, self._held = dialect, put, list[Json]()

    def take(self, event: Json, is_urgent: bool) -> None:
        """Pass an event on or hold it. With `is_urgent`, text that comes in a closing chunk does not wait."""
        is_late = self._held and not self._dialect.text_in(event)  # such as usage, in a chunk with a choice
        if not (is_late or self._dialect.is_closing(event)):
            return self._put(event)
        if is_urgent and self._dialect is CHAT and CHAT.text_in(event):
            (choice,) = event["choices"]
            self._put(event | {"choices": [choice | {"finish_reason": None}], "usage": None})
            event = event | {"choices": [choice | {"delta": {}, "logprobs": None}]}
        self._held.append(event)

    def close(self, mark: Json, usage: Usage | None = None) -> None:
        """End the stream, with `mark` as its `mstack`."""
        for event in self._held:
            event = self._dialect.with_usage(event, usage) if usage else event
            is_marked = self._dialect is CHAT or self._dialect.is_closing(event)
            self._put(self._dialect.marked(event, mark) if is_marked else event)


class Pieces:
    """Streams a reply as one text, in pieces of M-Stack's choosing."""

    def __init__(self, dialect: Dialect, body: Json, put: Put) -> None:
        self._dialect, self._body, self._put = dialect, body, put
        self._numbers = itertools.count()
        self._pattern: Json = {}  # the event that held the first piece
        self.said = ""

    def say(self, text: str, so_far: Callable[[], Json]) -> None:
        """Send a further piece. `so_far` gives the reply as far as it has come, to open the stream with."""
        if self.said:
            self._send(self._with_text(self._pattern, text))
        else:
            for event in self._dialect.events(self._dialect.rewritten(so_far(), text, False), self._body):
                self._send(event)
                if self._dialect.text_in(event):
                    self._pattern = event
                    break
        self.said += text

    def close(self, reply: Json) -> None:
        """Send all of the reply that is still to come. Its one text must begin with what was said."""
        events = self._dialect.events(reply, self._body)
        if self.said:
            event, (holder, key) = next((e, slot) for e in events if (slot := self._dialect.text_in(e)))
            text = holder[key]
            self._send(self._with_text(event, text[text.index(self.said) + len(self.said) :]))
        for event in events:
            self._send(event)

    def _with_text(self, event: Json, text: str) -> Json:
        event = copy.deepcopy(event)
        slot = self._dialect.text_in(event)
        assert slot is not None
        slot[0][slot[1]] = text
        return event

    def _send(self, event: Json) -> None:
        self._put(self._dialect.numbered(event, next(self._numbers)))
