"""What the moves of one request work with."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from mstack.episode import Action, Episode, Message
from mstack.evaluate.checker import Evidence
from mstack.providers.base import last_said, text_of
from mstack.providers.meter import Meter
from mstack.text.beliefs import Stated
from mstack.text.documents.corpus import Corpus
from mstack.text.documents.sources import Passage, Retrieved

MoveFunction = Callable[[Episode, "Tools"], Awaitable[Episode]]


@dataclass(frozen=True)
class Tools:
    """What the moves of one request work with, and the policy never sees."""

    messages: Sequence[Message]
    corpus: Corpus | None
    sources: Sequence[str]  # the passages retrieved for the question
    meter: Meter
    are_in_messages: bool = False  # whether the model sees the sources already
    beliefs: Sequence[Stated] = ()  # what the user states as fact
    retrieved: Sequence[Passage] = ()  # the passages that `sources` was made from, with their places
    extra_moves: Mapping[Action, MoveFunction] = field(default_factory=dict)  # those that hooks add
    from_retriever: Retrieved | None = None  # what the route's own retriever gave, for the log

    def evidence(self, episode: Episode) -> Evidence:
        """What a checker may check this request's reply against."""
        is_excerpted = episode.generates and not self.are_in_messages
        return Evidence(self.messages, self.sources, self.corpus, self.retrieved, is_excerpted)

    @property
    def last_said(self) -> str:
        """The user's last message as written. In a conversation, the episode's question is made from it."""
        return last_said(self.messages)

    @property
    def conversation(self) -> list[Message]:
        """The messages before the user's last, without those that are sources."""
        asked = [i for i, message in enumerate(self.messages) if message["role"] == "user"]
        sources = {document.id for document in self.corpus.documents} if self.corpus else set()
        earlier = enumerate(self.messages[: max(asked, default=0)])
        return [message for place, message in earlier if f"{message['role']}:{place}" not in sources]

    @property
    def instructions(self) -> list[str]:
        """The text of each system and developer message."""
        return [text_of(m.get("content")) for m in self.messages if m["role"] in ("system", "developer")]
