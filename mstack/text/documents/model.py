"""The one model of a document, which every reader writes and which the checkers and retrieval read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

EXTRACTION = 2  # raise it when the text or the statements of some file change

Form = Literal["prose", "item", "heading", "row", "code"]


class Place(NamedTuple):
    """Where a person would look in a file. Pages and slides count from 1, and `cells` is as in "A3:C3"."""

    page: int | None = None
    slide: int | None = None
    sheet: str | None = None
    cells: str | None = None

    def __str__(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in zip(self._fields, self, strict=True) if value)


NOWHERE = Place()


class Statement(NamedTuple):
    """A sentence, list item, heading, table row or JSON value: what a claim can cite.

    `start` and `end` are its offsets, `text` says it in plain words, and `heading` is the headings above it.
    A table's row has its `cells`, each as the column's header and the value, and its `text` names both.
    """

    start: int
    end: int
    text: str
    form: Form = "prose"
    heading: str = ""
    place: Place = NOWHERE
    cells: tuple[tuple[str, str], ...] = ()


class Unread(NamedTuple):
    """A part of a file that was left out, such as a scanned page, and why."""

    place: Place
    why: str

    def __str__(self) -> str:
        return f"{self.place}: {self.why}" if any(self.place) else self.why


@dataclass(frozen=True)
class Content:
    """What was read from a file: the text that offsets index, its statements, and what was left unread."""

    text: str
    statements: Sequence[Statement]
    unread: Sequence[Unread] = ()

    def as_json(self) -> dict[str, Any]:
        """The content as data for `json.dumps`."""
        return {"text": self.text, "statements": self.statements, "unread": self.unread}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Content:
        """The content that `as_json` gave. Other data raises KeyError, TypeError or ValueError."""
        statements = [
            Statement(start, end, text, form, heading, Place(*place), tuple(map(tuple, cells)))
            for start, end, text, form, heading, place, cells in data["statements"]
        ]
        return cls(data["text"], statements, [Unread(Place(*place), why) for place, why in data["unread"]])
