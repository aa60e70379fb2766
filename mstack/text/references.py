"""What a text points at: links, e-mail addresses, phone numbers and citation marks."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_NAME = r"[^\W\d][\w-]{0,20}[ _#-]?\d{1,3}|[\w][\w ./-]{0,80}\.[A-Za-z]{2,4}"  # "doc2", or a file's name
_LABEL = rf"(?:\d{{1,2}}|{_NAME})"
_MARK = re.compile(
    rf"""\ ?(?:
      \[\^?(?:[^\W\d]{{2,12}}:\ )?(?P<listed>{_LABEL}(?:\ ?[,;]\ ?{_LABEL}){{0,9}})\](?![(:])
    | (?:(?<=[^\W\d]{{3}})|(?<=[^\w\s]))<sup>\[?(?P<raised>\d{{1,2}}(?:,\ ?\d{{1,2}}){{0,9}})\]?</sup>
    | 【[\d:]{{1,12}}†(?P<file>[^】\n]{{0,200}})】
    )""",
    re.VERBOSE,
)
_MAY_BE_A_MARK = re.compile(r"[\[<【]")
_CODE = re.compile(r"`[^`]*`")  # where "rows[2]" is no mark
_DIGITS = re.compile(r"(?<![\w.,:/$€£¥-])\+?\(?\d[\d ().\u00a0\u2011-]{5,20}\d(?![\w:/]|[.,]\d)")
_NO_PHONE = re.compile(
    r"\d{4}[-.]\d\d?[-.]\d\d?\b.*|\d\d?[-.]\d\d?[-.]\d{4}\b.*"  # a date
    r"|\d\d?\.\d\d-\d\d?\.\d\d"  # opening hours
    r"|\d{1,3}(?:[ .\u00a0]\d{3})+|\d+\.\d+|\d+"  # one number
    r"|(?!\+).*(?: - |\. |\d \().*"  # several
)
_MAY_BE_A_LINK = re.compile(r"\.(?<=\w\.)\w|://")
_LONGEST_WORD = 2000


class Reference(NamedTuple):
    """The span of a link, phone number or citation mark, and what it points at."""

    start: int
    end: int
    target: str  # in one spelling, so that two references to the same thing are equal
    is_opaque: bool = False  # a mark that a provider's own search made, whose number means nothing here


def marks(text: str) -> Iterator[Reference]:
    """Citation marks such as [2], [doc2], [plans.md] and <sup>2</sup>: one for each source that they name."""
    if not _MAY_BE_A_MARK.search(text):  # which is far quicker to tell
        return
    for found in _MARK.finditer(_CODE.sub(lambda code: "`" * len(code[0]), text)):
        if found["file"] is not None:
            yield Reference(*found.span(), found["file"], is_opaque=True)
        for label in re.findall(r"[^,;]+", found["listed"] or found["raised"] or ""):
            yield Reference(*found.span(), label.strip())


def without_marks(text: str) -> str:
    for start, end in sorted({mark[:2] for mark in marks(text)}, reverse=True):
        text = text[:start] + text[end:]
    return text


def links(text: str) -> Iterator[Reference]:
    """Web and e-mail addresses, without their scheme, "www." or final slash."""
    if not _MAY_BE_A_LINK.search(text):
        return
    # Word by word, as the library takes quadratic time on a long text. Markup is no part of an address.
    for word in re.finditer(r"[\da-zA-Z\u00c0-\u04ff!#-)+-/:;=?@^_{}~]+", text):
        if not _MAY_BE_A_LINK.search(word[0]):
            continue
        for link in _linkify().match(word[0][:_LONGEST_WORD]) or ():
            if link.schema or link.raw.islower():  # "done.It" only lacks a space
                target = re.sub(r"^(?:https?://|mailto:)?(?:www\.)?", "", link.raw.casefold()).rstrip("/")
                yield Reference(word.start() + link.index, word.start() + link.last_index, target)


def phones(text: str) -> Iterator[Reference]:
    """Groups of seven digits or more that are no date or amount. The target is the digits alone."""
    for found in _DIGITS.finditer(text):
        digits = re.sub(r"\D", "", found[0].replace("(0)", ""))
        if len(digits) >= 7 and not _NO_PHONE.fullmatch(found[0]):
            yield Reference(*found.span(), digits)


@functools.cache
def _linkify() -> Any:
    from linkify_it import LinkifyIt
    from linkify_it.tlds import TLDS

    # Two-letter endings and the commonest others. With all of them, "item.name" would be a link.
    common = ["com", "org", "net", "edu", "gov", "info", "biz", "app", "dev", "shop", "example", "test"]
    countries = {ending for ending in TLDS if len(ending) == 2} - {"md", "py", "rs", "sh"}  # mostly files
    return LinkifyIt().tlds([*common, *sorted(countries)])
