"""The exact check of links, addresses, phone numbers and citation marks against the sources.

No model can vouch for these: one that is invented reads just like one that is real.
"""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from mstack.episode import Claim
from mstack.text.claims.fences import lines_of_words
from mstack.text.references import Reference, links, marks, phones, without_marks

_A_MESSAGE = re.compile(r"(?:system|developer|tool):\d+")  # the id of a source that is a message
# As in "[2]", "Document 2:" and <doc id="2">. A label that is missed here leaves its mark to the judge.
_LABEL = re.compile(
    r"^[^\w\n]{0,4}?(?:\[(?:[^\d\]\n]{1,12})?(\d{1,3})\]"
    r"|(?:doc(?:ument)?|source|passage|article|context)[^\w\n]{0,3}(?:\w+=\W?)?(\d{1,3})\b)",
    re.IGNORECASE | re.MULTILINE,
)
_NATIONAL = 9  # the last digits of a phone number, which are the same with or without a country code
DIALLED = re.compile(r" ?\((?:tel|sms):(?P<number>\+?[\d.-]+)[^()\s]*\)")  # the target of a link to a phone
# Hosts that stand for the reader's own. One that is missed here must be in the sources.
_PLACEHOLDER = re.compile(r"(?:^|\.)(?:example\.(?:com|org|net)$|your|my)|^localhost$|^[\d.]+$")


def with_references_checked(
    claim: Claim, sources: Mapping[str, str], order: Sequence[str], said_by_user: str = ""
) -> Claim:
    """The claim, made `unsupported` if it points at something that the sources do not bear out.

    `sources` has each document's text by its id, and `order` lists the ids that [1], [2] and so on mean.
    """
    if claim.failing:
        return claim
    known = [*sources, *sources.values(), said_by_user]
    faults = (*_invented(without_marks(claim.text), known), *_miscited(claim, sources, order))
    return _failed(claim, faults[0]) if faults else claim


def with_fence_checked(claim: Claim, sources: Mapping[str, str], said_by_user: str) -> Claim:
    """The claim, made `unsupported` if it is a plain fence whose words give an invented site or phone number.

    Examples fill in paths and make up numbers. So only a link's host counts, and a full phone number.
    """
    known = [*sources, *sources.values(), said_by_user]
    for line in lines_of_words(claim.text):
        for link in links(line):
            written, host = line[link.start : link.end], re.split(r"[/:?#]", link.target)[0].split("@")[-1]
            is_an_address = re.search(r"://|@|^www\.", written) and not _PLACEHOLDER.search(host)
            if is_an_address and not any(_has_link(source, host) for source in known):
                return _failed(claim, f"No source has the address {written}.")
        for phone in phones(line):
            written = line[phone.start : phone.end]
            is_full = len(phone.target) >= _NATIONAL and re.match(r"[+(0]|\d{1,3}-", written)
            if is_full and not any(_has_phone(source, written, phone.target) for source in known):
                return _failed(claim, f"No source has the phone number {written}.")
    return claim


def _failed(claim: Claim, why: str) -> Claim:
    return replace(claim, verdict="unsupported", score=0.0, citations=[], why=why)


def _invented(text: str, known: Sequence[str]) -> Iterator[str]:
    """Yield a reason for each link, address or phone number in the text that no `known` text has."""
    for link in links(text):
        if not any(_has_link(source, link.target) for source in known):
            yield f"No source has the address {text[link.start : link.end]}."
    for phone in phones(text):
        written = text[phone.start : phone.end]
        if not any(_has_phone(source, written, phone.target) for source in known):
            yield f"No source has the phone number {written}."
    dialled = DIALLED.findall(text)
    shown = [phone.target.lstrip("0") for phone in phones(DIALLED.sub("", text))] if dialled else []
    for number in dialled:
        digits = re.sub(r"\D", "", number)
        # A number that the link shows was checked above, and may lack the target's country code.
        is_shown = any(map(digits.endswith, shown))
        if not (is_shown or any(_has_phone(source, digits, digits) for source in known)):
            yield f"No source has the phone number {number}."


def _has_link(source: str, target: str) -> bool:
    """Whether the source has this link or address.

    A link may stop at one of the slashes of the source's own, or fill in a blank such as /track/{id}.
    """
    source = html.unescape(source).replace("\\/", "/").casefold()
    stem = re.sub(r"(?<=[/=])[^/=]*$", "", target)
    if stem != target and re.search(rf"{re.escape(stem)}[{{<\[]", source):
        return True
    pattern = rf"(?:(?<![\w.+-])|(?<=www\.)){re.escape(target)}(?![\w@-]|\.\w)"
    return target in source and bool(re.search(pattern, source, re.ASCII))


def _has_phone(source: str, written: str, digits: str) -> bool:
    """Whether the source has this phone number in any format, or both ends of what is really a range."""
    groups = re.findall(r"\d+", written)
    is_a_range = len(groups) == 2 and not groups[1].startswith("0")  # such as 500-1500
    if is_a_range and all(group in source.replace(",", "") for group in groups):
        return True
    national = digits.removeprefix(groups[0]) if written.startswith("+") and len(groups[0]) <= 3 else digits
    return bool(re.search(r"[\W_]{0,3}".join(national[-_NATIONAL:]) + r"(?!\d)", source))


def _miscited(claim: Claim, sources: Mapping[str, str], order: Sequence[str]) -> Iterator[str]:
    """Yield a reason for each citation mark that names no source, and one if all name the wrong source."""
    cited = [citation.text for citation in claim.citations if citation.doc_id in sources]
    own = (mark for mark in marks(claim.text) if not _is_part_of_the_sentence(mark, claim.text, cited))
    named = {mark: texts for mark in own if (texts := _named(mark, sources, order)) is not None}
    written = {mark: claim.text[mark.start : mark.end].strip() for mark in named}
    yield from (f"The citation mark {written[mark]} names no source." for mark in named if not named[mark])
    # Of several marks, one on the right source is enough, as a claim cites no more than it needs.
    pointed = [text for texts in named.values() for text in texts]
    if pointed and cited and not any(text in source for text in cited for source in pointed):
        yield f"The citation mark {next(iter(written.values()))} names a source that does not back it."


def _is_part_of_the_sentence(mark: Reference, text: str, cited: Sequence[str]) -> bool:
    """Whether an apparent citation mark is a word of the sentence, as in "Press [2] for billing"."""
    goes_on = re.match(r" [a-z]", text[mark.end :])
    return bool(goes_on and re.search(rf"\b{re.escape(mark.target)}\b", " ".join(cited)))


def _named(mark: Reference, sources: Mapping[str, str], order: Sequence[str]) -> list[str] | None:
    """The texts of the documents or passages that a mark names. None where that cannot be told."""
    label = mark.target.casefold()
    number = re.fullmatch(r"(\D*)(\d{1,3})", label)
    is_counted_from_zero = label.isdigit() and label != "0" and "0" in sources  # as ids are by default
    by_name = [id for id in sources if label in (id.casefold(), PurePosixPath(id.casefold()).name)]
    if by_name and not is_counted_from_zero:
        return [sources[id] for id in by_name]
    # One text may hold several passages with labels of their own, as a system prompt does.
    passages = [passage for text in sources.values() for passage in _labelled(text)]
    if number and (own := [text for its, text in passages if its == number[2]]):
        return own
    inner = rf"(?:\[|\b(?:id|index)\W{{1,4}}){label}\b" if label.isdigit() else re.escape(label)
    if holders := [text for text in sources.values() if re.search(inner, text, re.IGNORECASE)]:
        return holders
    if mark.is_opaque:
        return [] if "." in label and any("." in id for id in sources) else None
    if number and not passages and any(map(_A_MESSAGE.fullmatch, sources)):
        return None  # nothing says where one document of a message ends, so they cannot be counted
    return [sources[order[int(number[2]) - 1]]] if number and 0 < int(number[2]) <= len(order) else []


def _labelled(text: str) -> list[tuple[str, str]]:
    """The number and text of each passage that opens with a label."""
    labels = list(_LABEL.finditer(text))
    ends = [*(label.start() for label in labels[1:]), len(text)]
    return [
        (label[1] or label[2], text[label.start() : end]) for label, end in zip(labels, ends, strict=False)
    ]
