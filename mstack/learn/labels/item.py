"""What a reviewer sees of a logged request, in the console, the spreadsheet and the terminal."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from mstack.config import Route
from mstack.learn.labels.item_sources import Source, call_in_words, calls_of, sources_for
from mstack.learn.labels.marks import Span, marked
from mstack.providers.base import non_text_types, text_of
from mstack.store.log import Log

Json = Mapping[str, Any]

_PICTURE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[\w+/=]+")
_AROUND = (2000, 600, 150, 0)  # characters on each side of a mark, tried in turn until the text fits
_CUT = "[…]"


@dataclass(frozen=True)
class Turn:
    """One message of the user's or the assistant's."""

    role: Literal["user", "assistant"]
    text: str


@dataclass(frozen=True)
class ReviewItem:
    """A request and one answer to it, with all that is needed to judge that answer.

    It holds no decision, confidence, verdict or citation of M-Stack's, which would sway the label.
    """

    id: str
    time: str
    question: str  # the user's last message, as written
    answer: str  # the text to judge, uncut
    earlier: tuple[Turn, ...] = ()
    later: tuple[Turn, ...] = ()  # what the assistant said or called between the question and the answer
    tool_calls: tuple[str, ...] = ()  # those that came with the answer
    claims: tuple[Span, ...] = ()  # where the answer's claims are, if the log has them for this text
    pictures: tuple[str, ...] = ()  # the user's images, as data: URLs
    sources: tuple[Source, ...] = ()  # those whose words match best come first
    notes: tuple[str, ...] = ()  # what is missing, in sentences for the reviewer
    is_erased: bool = False

    def conversation(self) -> str:
        """Return the question as plain text, among the other turns if there are any."""
        if not (self.earlier or self.later):
            return self.question
        turns = (*self.earlier, Turn("user", self.question), *self.later)
        return "\n\n".join(f"{turn.role.title()}: {turn.text}" for turn in turns)

    def sources_as_text(self, limit: int | None = None) -> str:
        """Return the notes and the sources as plain text, with each marked part between » and «.

        If they do not fit in `limit` characters, only the text around the marks is given, and it says so.
        """
        text = self._sources_as_text(None, self.notes)
        notes = (*self.notes, f"The sources are shortened at each {_CUT}. mstack console shows them whole.")
        for around in _AROUND:
            if limit is None or len(text) <= limit:
                return text
            text = self._sources_as_text(around, notes)
        return text if limit is None or len(text) <= limit else text[: max(limit - len(_CUT), 0)] + _CUT

    def _sources_as_text(self, around: int | None, notes: tuple[str, ...]) -> str:
        parts = (
            "\n".join(filter(None, [f"== {one.title} ==", one.note, "".join(_pieces(one, around))]))
            for one in self.sources
        )
        return "\n\n".join([*notes, *parts])


def item_of(log: Log, row: Json, route: Route, answer: str | None = None) -> ReviewItem:
    """Return what a reviewer sees of a row of the log. It reads files, and loads no model.

    `answer` is the text to judge. By default it is the reply that the user got, or that was withheld.
    """
    request, result = row["request"], row["result"]
    if request.get("erased"):
        note = "The text of this request was erased, or was never kept."
        return ReviewItem(row["id"], row["time"], "", "", notes=(note,), is_erased=True)
    messages, answer = request["messages"], reply_of(row) if answer is None else answer
    last = max((i for i, message in enumerate(messages) if message["role"] == "user"), default=None)
    question = "" if last is None else text_of(messages[last].get("content"))
    sources, notes = sources_for(log, row, route, answer)
    # A follow-up such as "And for members?" says little, so the question that it was rewritten to counts too.
    marks = marked([one.text for one in sources], f"{question}\n{request['question']}", answer)
    best_first = sorted(zip(sources, marks, strict=True), key=lambda pair: -pair[1].weight)
    pictures = tuple(_pictures(messages))
    if kinds := [kind for kind in non_text_types(messages) if kind != "image_url" or not pictures]:
        notes.append(f"The conversation has parts that cannot be shown: {', '.join(kinds)}.")
    checked_text = result.get("text") if result.get("draft") is None else result["draft"]
    return ReviewItem(
        row["id"],
        row["time"],
        question,
        answer,
        earlier=tuple(_turns(messages[: last or 0])),
        later=tuple(_turns(messages[(last or 0) + 1 :])),
        tool_calls=tuple(map(call_in_words, calls_of(result))) if answer == reply_of(row) else (),
        claims=tuple(
            (one["start"], one["end"]) for one in result.get("claims", ()) if answer == checked_text
        ),
        pictures=pictures,
        sources=tuple(replace(one, marks=tuple(own.spans)) for one, own in best_first),
        notes=tuple(notes),
    )


def reply_of(row: Json) -> str:
    """Return the model's reply in a row of the log, without any words that M-Stack added or put in its place.

    In shadow mode it is the reply that the user got, even if the decision is about a later draft.
    """
    result = row["result"]
    is_as_sent = row["request"].get("mode") == "shadow" or result.get("draft") is None
    return str(result.get("text", "") if is_as_sent else result["draft"])


def _turns(messages: list[Json]) -> Iterator[Turn]:
    for message in messages:
        said = [text_of(message.get("content")), *(f"[calls {call_in_words(c)}]" for c in calls_of(message))]
        if message["role"] in ("user", "assistant") and any(said):
            yield Turn(message["role"], "\n".join(filter(None, said)))


def _pictures(messages: list[Json]) -> Iterator[str]:
    """The images that came inside the messages. One at an address is never fetched."""
    for part in (part for m in messages if isinstance(m.get("content"), list) for part in m["content"]):
        image = part.get("image_url")
        url = image.get("url") if isinstance(image, dict) else image
        if isinstance(url, str) and _PICTURE.fullmatch(url):
            yield url


def _pieces(source: Source, around: int | None) -> Iterator[str]:
    """A source's text with its marks. Given `around`, what is further than that from a mark is left out."""
    text, at = source.text, 0
    for start, end in [*source.marks, (len(text), len(text))]:
        head, tail = (around or 0) * (at > 0), (around or 0) * (start < end)
        if around is None or start - at <= head + tail + len(_CUT):
            yield text[at:start]
        else:
            yield f"{text[at : at + head]} {_CUT} {text[start - tail : start]}"
        yield f"»{text[start:end]}«" if start < end else ""
        at = end
