"""A reply's lines and Markdown blocks, from which both its claims and its steps are cut."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

_PARSER = MarkdownIt("commonmark").enable("table").disable("inline")  # only the blocks are read
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")  # the parser's own line endings
_LONGEST_KEPT = 4_000  # characters. Tokens take far more memory than their text


def line_spans(text: str) -> list[tuple[int, int]]:
    """The span of each line, as a token's `map` numbers them."""
    return [found.span() for found in _LINE.finditer(text)]


def block_tokens(text: str) -> Sequence[Token]:
    """The parser's tokens for the text's blocks. Callers share them, and must not change them."""
    return _kept(text) if len(text) <= _LONGEST_KEPT else _PARSER.parse(text)


_kept = functools.lru_cache(maxsize=256)(_PARSER.parse)
