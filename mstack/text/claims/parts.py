"""A reply cut into its parts: sentences, list items, headings, table rows and blocks of code or HTML."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from markdown_it.token import Token

from mstack.runtime.turns import checkpoint
from mstack.text.claims.markdown import block_tokens, line_spans
from mstack.text.documents.statements import is_json, plain, row_in_words, statements
from mstack.text.references import without_marks
from mstack.text.sentences import sentences

Form = Literal["prose", "item", "heading", "header", "row", "code", "html"]
Span = tuple[int, int]

_BULLET = re.compile(r"[•–] +")  # Markdown does not know these
_BLOCKS: dict[str, Form] = {"fence": "code", "code_block": "prose", "html_block": "html"}


class Part(NamedTuple):
    """A span of the reply. `text` is the span in plain words, and a row's names its columns."""

    start: int
    end: int
    text: str
    form: Form = "prose"
    depth: int = 0  # how many lists it lies in
    is_numbered: bool = False  # whether one of those lists is numbered


@functools.lru_cache(maxsize=256)
def parts(reply: str) -> tuple[Part, ...]:
    """A reply's parts in order. Only Markdown's own marks lie outside them, so no word escapes a check."""
    if is_json(reply):
        values = itertools.groupby(statements(reply), lambda one: (one.start, one.end))
        return tuple(Part(*span, " ".join(one.text for one in same), "row") for span, same in values)
    lines, tokens = line_spans(reply), block_tokens(reply)
    found = list(_parsed(reply, lines, tokens))
    # The parser drops link definitions, and blocks that are nested too deeply.
    read = {line for token in tokens if _holds_text(token) and token.map for line in range(*token.map)}
    for number, (start, end) in enumerate(lines):
        if number not in read and _has_words(re.sub(r"^\W*\d{1,9}[.)]", "", reply[start:end])):
            found += _sentences(reply, start, end, Part(0, 0, ""))
    return tuple(sorted(found))


def _holds_text(token: Token) -> bool:
    return token.type in ("inline", "tr_open", *_BLOCKS)


def _parsed(reply: str, lines: list[Span], tokens: Sequence[Token]) -> Iterator[Part]:
    lists: list[bool] = []  # for each open list, whether it is numbered
    header: list[str] = []
    for i, token in enumerate(tokens):
        checkpoint()
        if token.type in ("bullet_list_open", "ordered_list_open"):
            lists.append(token.type == "ordered_list_open")
        elif token.type in ("bullet_list_close", "ordered_list_close"):
            lists.pop()
        if not (token.map and _holds_text(token)):
            continue
        own, before = lines[slice(*token.map)], tokens[i - 1].type
        like = Part(0, 0, "", "item" if lists else "prose", len(lists), any(lists))
        if token.type == "tr_open":
            row = itertools.takewhile(lambda one: one.type != "tr_close", itertools.islice(tokens, i, None))
            cells = [plain(cell.content) for cell in row if cell.type == "inline"]
            header = cells if before == "thead_open" else header
            yield from _row(reply, own[0], header, cells, like, is_header=before == "thead_open")
        elif token.type == "fence":
            if not (token.content.strip() or token.info.strip()):
                continue
            start, end = _trimmed(reply, own[0][0], own[-1][1])
            yield like._replace(start=start, end=end, text=token.content.strip(), form="code")
        elif token.type in _BLOCKS:
            form = _BLOCKS[token.type]
            yield from _sentences(reply, own[0][0], own[-1][1], like._replace(form=form))
        elif before not in ("th_open", "td_open"):
            like = like._replace(form="heading") if before == "heading_open" else like
            for start, end in _entries(reply, own, token.content):
                bullet = _BULLET.match(reply, start, end)
                item = like._replace(form="item", depth=like.depth + 1) if bullet else like
                yield from _sentences(reply, bullet.end() if bullet else start, end, item)


def _entries(reply: str, lines: list[Span], content: str) -> list[Span]:
    """A paragraph's lines without their list and quotation marks. A wrapped line joins the one before."""
    found: list[Span] = []
    for (start, end), said in zip(lines, [*content.split("\n"), *[""] * len(lines)], strict=False):
        at = reply.rfind(said.strip(), start, end) if said.strip() else -1
        start, end = _trimmed(reply, start, end) if at < 0 else (at, at + len(said.strip()))
        if found and reply[start : start + 1].islower() and not reply.endswith(":", *found[-1]):
            found[-1] = (found[-1][0], end)
        elif said.strip() or _has_words(reply[start:end]):
            found.append((start, end))
    return found


def _row(
    reply: str, line: Span, header: list[str], cells: list[str], like: Part, is_header: bool
) -> Iterator[Part]:
    start, end = _trimmed(reply, *line)
    # The parser drops the cells that a row has beyond its header.
    extra = re.split(r"(?<!\\)\|", reply[start:end].removeprefix("|").removesuffix("|"))[len(header) :]
    cells = [*cells, *map(plain, extra)]
    text = ", ".join(filter(None, cells)) if is_header else row_in_words(header, cells)
    if text:
        yield like._replace(start=start, end=end, text=text, form="header" if is_header else "row")


def _sentences(reply: str, start: int, end: int, like: Part) -> list[Part]:
    """A part for each sentence in a span, with the form and depth of `like`.

    An emoji or a citation mark after a full stop belongs to the sentence before it.
    """
    spans: list[Span] = []
    for a, b in sentences(reply, start, end):
        if spans and not _has_words(without_marks(reply[a:b])):
            spans[-1] = (spans[-1][0], b)
        else:
            spans.append((a, b))
    return [like._replace(start=a, end=b, text=plain(without_marks(reply[a:b]))) for a, b in spans]


def _trimmed(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return start, start + len(piece.strip())


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))
