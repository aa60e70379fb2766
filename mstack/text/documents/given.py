"""Texts that a caller hands over with their origin: mappings, and LangChain's and LlamaIndex's documents.

Those classes are known by their attributes, so that neither library is imported.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol, Self

_NAMES = ("file_name", "file_path", "source", "url", "id", "doc_id")  # in metadata; the first that is set


class HasMetadata(Protocol):
    """A LangChain document, or a LlamaIndex document, node or scored node."""

    @property
    def metadata(self) -> Any: ...


class Chunk(str):
    """A text that was cut from a larger document, with its `place` there, such as "page 3"."""

    place: str

    def __new__(cls, text: str, place: str = "") -> Self:
        chunk = super().__new__(cls, text)
        chunk.place = place
        return chunk


def place_of(text: object) -> str:
    """A chunk's place, and "" for any other source."""
    return text.place if isinstance(text, Chunk) else ""


def named_text(item: Any) -> tuple[str | None, str] | None:
    """The id, if any, and the text of one item of a context. None if it is no form of text that is taken."""
    if isinstance(item, str):
        return None, item
    if isinstance(item, Mapping):
        if not isinstance(text := item.get("text"), str):
            return None
        place = _place(item)
        return None if item.get("id") is None else str(item["id"]), Chunk(text, place) if place else text
    if isinstance(item, tuple) and len(item) == 2 and hasattr(item[0], "page_content"):
        item = item[0]  # LangChain's document with its score
    item = getattr(item, "node", item)  # LlamaIndex's
    if hasattr(item, "page_content"):
        text, own_id = item.page_content, getattr(item, "id", None)
    elif hasattr(item, "get_content"):
        text, own_id = item.get_content(), getattr(item, "ref_doc_id", None) or getattr(item, "id_", None)
    else:
        return None
    if not isinstance(text, str) or not isinstance(metadata := getattr(item, "metadata", {}), Mapping):
        return None
    name = _first(metadata, *_NAMES) or own_id
    return None if name is None else str(name), Chunk(text, _place(metadata))


def _place(metadata: Mapping[str, Any]) -> str:
    """The page that some metadata names, as a person counts it, or ""."""
    page = metadata.get("page")
    if isinstance(page, int | float) and "total_pages" in metadata:
        page += 1  # LangChain's PDF loaders, which write both keys, count from 0
    page = _first({**metadata, "page": page}, "page_label", "page_number", "page")
    return f"page {page}" if page else ""


def _first(metadata: Mapping[str, Any], *keys: str) -> str | None:
    """The first of these keys' values that is set, as text. Some databases give whole numbers as floats."""
    for value in map(metadata.get, keys):
        if value is not None and value != "":
            return f"{value:g}" if isinstance(value, float) else printable(str(value))
    return None


def printable(name: str) -> str:
    """A name with any bytes that are not Unicode spelt out."""
    return name.encode(errors="backslashreplace").decode()
