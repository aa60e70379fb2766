"""Keeping API keys out of a chat completion's stream while it is passed on."""

from __future__ import annotations

import copy
from collections import defaultdict

from mstack.providers.replies import STREAMED_TEXTS, Json
from mstack.providers.secrets import Scrubber


class ChunkScrubber:
    """Removes the keys from the chunks of one stream. Text that is held back goes out in a later chunk."""

    def __init__(self, key: str | None) -> None:
        self._blank = Scrubber(key)
        # For each choice, a scrubber for each text field by its name, and for each tool call by its index.
        self._texts: dict[int, dict[str | int, Scrubber]] = defaultdict(
            lambda: defaultdict(lambda: copy.copy(self._blank))
        )
        self._logprobs: dict[int, list[Json]] = defaultdict(list)  # of the text that is held back

    def feed(self, chunk: Json) -> Json:
        """Take the next chunk, or a whole completion, and return it as it may go out. It may be changed."""
        for choice in chunk.get("choices") or ():
            if isinstance(choice, dict) and ("delta" in choice or "message" not in choice):
                self._scrub(choice)
        return self._blank.whole(chunk)

    def _scrub(self, choice: Json) -> None:
        index, delta = choice.get("index") or 0, choice.get("delta") or {}
        texts = self._texts[index]
        removed = texts["content"].removed
        for name in STREAMED_TEXTS:
            if isinstance(delta.get(name), str):
                delta[name] = texts[name].feed(delta[name])
        for call in delta.get("tool_calls") or ():
            if isinstance(given := (call.get("function") or {}).get("arguments"), str):
                call["function"]["arguments"] = texts[call.get("index") or 0].feed(given)
        if choice.get("finish_reason"):
            for place, scrubber in texts.items():
                if rest := scrubber.flush():
                    choice["delta"] = delta
                    _append(delta, place, rest)
        # Logprobs spell the text, so they wait with it, and are dropped with a key.
        own = (choice.get("logprobs") or {}).get("content") or []
        entries = [] if texts["content"].removed > removed else self._logprobs[index] + own
        self._logprobs[index], entries = (entries, []) if texts["content"].is_holding else ([], entries)
        if entries != own:
            choice["logprobs"] = (choice.get("logprobs") or {}) | {"content": entries}


def _append(delta: Json, place: str | int, text: str) -> None:
    """Add text to a delta's field of this name, or to the arguments of the tool call with this index."""
    if isinstance(place, str):
        delta[place] = (delta.get(place) or "") + text
    else:
        delta["tool_calls"] = [
            *(delta.get("tool_calls") or ()),
            {"index": place, "function": {"arguments": text}},
        ]
