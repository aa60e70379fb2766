"""A reviewer's item as the page takes it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict

from mstack.console.context import Json
from mstack.learn.labels.item import ReviewItem
from mstack.learn.labels.marks import Span


def as_json(item: ReviewItem) -> Json:
    """Return an item as JSON data, with its offsets as a browser counts them."""
    sources = [{**vars(one), "marks": in_utf16(one.text, one.marks)} for one in item.sources]
    return asdict(item) | {"claims": in_utf16(item.answer, item.claims), "sources": sources}


def in_utf16(text: str, spans: Iterable[Span]) -> list[Span]:
    """Return spans of a text in JavaScript's offsets, in which an emoji takes two places."""
    spans, moved, before, units = list(spans), dict[int, int](), 0, 0
    for edge in sorted({edge for span in spans for edge in span}):
        units += len(text[before:edge].encode("utf-16-le", "surrogatepass")) // 2
        moved[edge], before = units, edge
    return [(moved[start], moved[end]) for start, end in spans]
