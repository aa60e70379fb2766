"""The numbers of a list's items, headings and clauses, which Word and browsers count and do not store."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from mstack.text.documents.readers.word import Part

_ROMAN = (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1), "m cm d cd c xc l xl x ix v iv i"
_DEEPEST = 9  # levels of a list, and styles that are built on each other
# A text box is stored twice, and a paragraph whose mark was deleted is gone.
_SHOWN = "//w:p[not(ancestor::*[local-name()='Choice'] | w:pPr/w:rPr/w:del | w:pPr/w:rPr/w:moveFrom)]"


class _Level(NamedTuple):
    """How one level of a list is numbered. In `pattern`, "%2" stands for the count of the second level."""

    start: int = 1
    kind: str = "none"
    pattern: str = ""
    is_legal: bool = False  # the levels above it are written in digits too
    restarts: bool = True


def spelt(number: int, kind: str) -> str:
    """A number as one of Word's kinds writes it, such as "lowerRoman". An unknown kind gives digits."""
    text = f"{number:02}" if kind == "decimalZero" else str(number)
    if kind.endswith("Letter") and 0 < number < 800:
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif kind.endswith("Roman") and 0 < number < 4000:
        text = ""
        for value, letters in zip(_ROMAN[0], _ROMAN[1].split(), strict=True):
            text, number = text + letters * (number // value), number % value
    return text.upper() if kind.startswith("upper") else text


def labels(body: Part, styles: Part | None, numbering: Part) -> Iterator[tuple[Any, str]]:
    """Each numbered paragraph of a Word document, with its label, such as "4.2" or "(a)"."""
    by_id = {styles.first("@w:styleId", one): one for one in styles.find("w:style")} if styles else {}
    lists = dict(_lists(numbering))
    counts: dict[str, dict[int, int]] = {}
    for paragraph in body.find(_SHOWN):
        id, depth, node = "", "", paragraph
        for _ in range(_DEEPEST):
            id = id or body.first("w:pPr/w:numPr/w:numId/@w:val", node)
            depth = depth or body.first("w:pPr/w:numPr/w:ilvl/@w:val", node)
            node = None if id else by_id.get(body.first("w:pPr/w:pStyle/@w:val | w:basedOn/@w:val", node))
            if node is None:
                break
        if id not in lists:
            continue
        family, levels, fresh = lists[id]
        at, own = _number(depth, 0), counts.setdefault(family, {})
        level = levels.get(at, _Level())
        own[at] = own[at] + 1 if at in own and at not in fresh else level.start
        fresh.discard(at)
        for deeper in [n for n in own if n > at and levels.get(n, _Level()).restarts]:
            del own[deeper]
        label = level.pattern
        for n, one in levels.items():
            if n < at:
                own.setdefault(n, one.start)  # a level that was skipped counts as begun
            kind = "decimal" if level.is_legal else one.kind
            label = label.replace(f"%{n + 1}", spelt(own.get(n, one.start), kind))
        if level.kind not in ("bullet", "none") and label.strip():
            yield paragraph, label.strip()


def _lists(part: Part) -> Iterator[tuple[str, tuple[str, dict[int, _Level], set[int]]]]:
    """Each list by its id: the definition whose count it shares, its levels, and those that it restarts."""
    definitions = {part.first("@w:abstractNumId", one): one for one in part.find("w:abstractNum")}
    named = {part.first("w:styleLink/@w:val", one): id for id, one in definitions.items()}
    for own in part.find("w:num"):
        family = part.first("w:abstractNumId/@w:val", own)
        if family not in definitions:
            continue
        if link := part.first("w:numStyleLink/@w:val", definitions[family]):
            family = named.get(link, family)
        levels = {
            _number(part.first("@w:ilvl", one), 0): _Level(
                _number(part.first("w:start/@w:val", one), 0),
                part.first("w:numFmt/@w:val", one) or "decimal",
                part.first("w:lvlText/@w:val", one)[:100],
                bool(part.find("w:isLgl[not(@w:val='0' or @w:val='false')]", one)),
                part.first("w:lvlRestart/@w:val", one) != "0",
            )
            for one in [*part.find("w:lvl", definitions[family]), *part.find("w:lvlOverride/w:lvl", own)]
        }
        fresh = set()
        for one in part.find("w:lvlOverride[w:startOverride]", own):
            fresh.add(at := _number(part.first("@w:ilvl", one), 0))
            start = _number(part.first("w:startOverride/@w:val", one), 1)
            levels[at] = levels.get(at, _Level())._replace(start=start)
        yield part.first("@w:numId", own), (family, levels, fresh)


def _number(text: str, default: int) -> int:
    return int(text) if re.fullmatch(r"\d{1,9}", text) else default
