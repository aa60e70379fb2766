"""Which headings each part of a reply stands under. A line in bold, or a short lead-in, is a heading too."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from mstack.text.claims.parts import Part, parts

_BOLD = re.compile(r"[^\w*]*(\*\*|__)[^*\n]+\1(?:\W*| ?[(:–—-].{0,60})")  # as in "**Team** (most popular)"
_BREAK = re.compile(r"[:(|–—]| - ")
_PHRASE = re.compile(r"\W*+(?:\d{1,2}(?:[.)] |\ufe0f?\u20e3))?\W*+(.*\w\+?)")
_MOST_LABEL_WORDS = 4
_LABEL_LEVEL = 7  # under all of Markdown's six


class Section(NamedTuple):
    """A heading's phrases, and the parts that are about it: its first paragraph, its lists and tables."""

    phrases: list[str]  # "Team" and "most popular" for "2. 🚀 Team (most popular)"
    parts: list[Part]


def sections(reply: str) -> Iterator[Section]:
    """Yield a section for each heading, in order. A part may lie in several, the outermost first."""
    found = parts(reply)
    levels = [_level(reply, part, after) for part, after in itertools.pairwise(found)] + [None]
    for at, level in enumerate(levels):
        if not level:
            continue
        own, opens = [], True
        for i in range(at + 1, len(found)):
            part, inner = found[i], levels[i]
            if (inner and inner <= level) or 0 < found[at].depth >= part.depth:
                break
            # A later paragraph often closes the whole reply, whatever heading it happens to follow.
            is_a_break = i > at + 1 and reply.count("\n", found[i - 1].end, part.start) > 1
            opens = bool(inner) or (opens and (bool(levels[i - 1]) or not is_a_break))
            if part.form in ("item", "row") or (opens and not inner):
                own.append(part)
            elif level >= _LABEL_LEVEL and not inner and part.form != "header":
                break
        pieces = _BREAK.split(found[at].text.replace("__", ""))
        yield Section([phrase[1] for phrase in map(_PHRASE.match, pieces) if phrase], own)


def _level(reply: str, part: Part, following: Part) -> int | None:
    """How deep a heading lies, from 1. None for any other part."""
    if part.form == "heading":
        line = reply[reply.rfind("\n", 0, part.start) + 1 : part.start]
        return min(line.count("#"), _LABEL_LEVEL - 1) or 1
    has_items = following.depth > part.depth
    if part.form not in ("prose", "item") or "\n" not in reply[part.end : following.start]:
        return None
    if _BOLD.fullmatch(reply, part.start, part.end) and (has_items or part.form == "prose"):
        return _LABEL_LEVEL + 2 * part.depth
    is_short = len(part.text.split()) <= _MOST_LABEL_WORDS and not part.text.endswith((".", "!", "?"))
    return _LABEL_LEVEL + 2 * part.depth + 1 if is_short and has_items else None
