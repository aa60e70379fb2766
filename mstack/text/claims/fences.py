"""Telling prose in a code fence from code, since models also use fences to set a summary apart."""

from __future__ import annotations

import re

from mstack.text.claims.parts import Part, parts
from mstack.text.quantities import quantities

_OPENING = re.compile(r"(?:`{3,}|~{3,})[ \t]*(?P<label>[^\r\n]*)")
_CLOSING = re.compile(r"(?:`{3,}|~{3,})\Z")
_MARKDOWN = ("markdown", "md")
_PLAIN = ("", "text", "txt", "plain", "plaintext")
_ADDRESS = re.compile(r"\b(?:https?://|www\.)\S+|(?<!\S)[\w.+-]+@\S+")
# Signs that prose hardly has, a call, an option, a path, a prompt or comment, and keywords in capitals.
_CODE = re.compile(
    r"[=<>{}\[\]\\_`\"]|;$|\w\(|(?:^|\s)(?:--?[a-z]|[~.]?/\w)|^[$#%] |\b[A-Z]{4,}\b.* [A-Z]{4,}\b"
)


def unfenced(reply: str) -> str:
    """The reply with blanks for each fence that holds prose, so that its offsets stay.

    That is one that is labelled as Markdown, or a plain one that has only words and states an amount.
    """
    for part in (part for part in parts(reply) if part.form == "code"):
        block = reply[part.start : part.end]
        if _holds_prose(_label(block), part):
            block = _CLOSING.sub(_blank, _OPENING.sub(_blank, block, count=1))
            reply = reply[: part.start] + block + reply[part.end :]
    return reply


def lines_of_words(block: str) -> list[str]:
    """The lines of a plain fence that read as words or an address, and not as a command or a program."""
    lines = map(str.strip, block.splitlines()[1:]) if _label(block) in _PLAIN else ()
    return [line for line in lines if _opens_as_words(line) and not _has_code(line)]


def _label(block: str) -> str | None:
    opening = _OPENING.search(block.partition("\n")[0])
    return opening["label"].strip().lower() if opening else None


def _holds_prose(label: str | None, part: Part) -> bool:
    if label not in _PLAIN:
        return label in _MARKDOWN
    lines = [line.strip() for line in part.text.splitlines()]
    has_only_words = _opens_as_words(part.text) and not any(map(_has_code, lines))
    return has_only_words and any(figure.kind not in (None, "clock") for figure in quantities(part.text))


def _opens_as_words(line: str) -> bool:
    """Whether a line opens with a capital, a digit or an address. Commands and keys are in lower case."""
    first = re.search(r"\w", line)
    return bool(first and (not first[0].islower() or _ADDRESS.match(line)))


def _has_code(line: str) -> bool:
    return bool(_CODE.search(_ADDRESS.sub("", line)))


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])
