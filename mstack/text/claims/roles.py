"""What each part of a reply does: state something, or only label, decline or be polite.

Patterns can only take a part out of the claims. So one that they miss is checked, and all that they
match is still shown as not checked, apart from a courtesy with no word that could carry a fact.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

from mstack.runtime.turns import checkpoint
from mstack.text import questions
from mstack.text.claims import declines, labels, smalltalk
from mstack.text.claims.parts import Part, parts
from mstack.text.claims.stances import STANCE
from mstack.text.documents.statements import WITHDRAWN, is_json, plain
from mstack.text.quantities import quantities
from mstack.text.references import links, marks, phones, without_marks
from mstack.text.words import terms

# A "label" names the topic of what follows, and a "lead-in" only announces it. A "remark" is any other part
# that asserts nothing.
Role = Literal["claim", "code", "label", "lead-in", "remark", "decline", "courtesy"]

_ONLY_A_STANCE = re.compile(rf"{STANCE}(?: (?:about|of) (?:it|this|that))?(?:, though)?[.!]?", re.IGNORECASE)
_BARE_TAG = re.compile(r"</?(?:p|br|hr|div|span|[uo]l|li|b|i|em|strong|h[1-6]|details|summary) ?/?>")
_TITLE_CASE = re.compile(r"\b[A-Z][a-z]+\b")
_BOLD = re.compile(r"\*\*[^*.!]+\*\*")


def roles(reply: str, query: str) -> list[tuple[Part, Role]]:
    """The reply's parts with their roles. A sentence that both declines and asserts is cut in two."""
    found = list(_as_read(parts(reply)))
    question = questions.core(query)
    uses = Counter(term for text in (query, *(part.text for part in found)) for term in set(terms(text)))
    assigned: list[tuple[Part, Role]] = []
    for part, following in zip(found, [*found[1:], None], strict=False):
        checkpoint()
        repeated = {term for term in terms(part.text) if uses[term] > 1}
        if part.form == "code":
            assigned.append((part, "code"))
        elif questions.is_polar(question) and _is_a_verdict(part, assigned):
            assigned.append((part, "claim"))
        elif declines.is_decline(part.text):
            assigned += _declining(reply, part)
        else:
            assigned.append((part, _label(reply, part, following, repeated) or _sentence(reply, part, query)))
    # With nothing else in the reply, a label is the answer.
    if all(role in ("label", "lead-in", "remark", "courtesy") for _, role in assigned):
        return [(part, "claim" if role == "label" and part.text else role) for part, role in assigned]
    return assigned


def _as_read(found: Iterable[Part]) -> Iterator[Part]:
    """The parts without bare HTML tags, and with column titles in lower case, so as not to pass for names."""
    titles: set[str] = set()
    for part in found:
        if part.form == "header":
            titles = set(_TITLE_CASE.findall(part.text))
        elif part.form == "row":
            words = (word.lower() if word in titles else word for word in re.split(r"(\W+)", part.text))
            part = part._replace(text="".join(words))
        elif part.form == "html":
            part = part._replace(text=" ".join(_BARE_TAG.sub(" ", part.text).split()))
        yield part


def _is_a_verdict(part: Part, earlier: list[tuple[Part, Role]]) -> bool:
    """Whether it is the reply's opening yes or no. Anywhere else, "Absolutely" is a courtesy."""
    return questions.yes_or_no(part.text) is not None and all(role != "claim" for _, role in earlier)


def _label(reply: str, part: Part, following: Part | None, repeated: set[str]) -> Role | None:
    """The role of a heading, a table's header or a lead-in. None for any other part."""
    if part.form == "header" and following and following.form == "row":  # each row is read with its words
        return "claim" if any(figure.kind for figure in quantities(part.text)) else "label"
    is_bold = part.form == "prose" and part.start > 0 and _BOLD.fullmatch(reply, part.start, part.end)
    if part.text.endswith(":") and part.form != "heading":
        if labels.is_a_lead_in(part.text):
            return "lead-in"
        return "label" if following and labels.is_a_lead_in(part.text, repeated) else "claim"
    if part.form in ("heading", "header") or (is_bold and following):
        return "label" if labels.is_a_title(part.text, repeated) else "claim"
    return None


def _sentence(reply: str, part: Part, query: str) -> Role:
    """The role of an ordinary sentence: a claim, unless it is only a stance, a courtesy or a question."""
    if _ONLY_A_STANCE.fullmatch(part.text):
        return "remark"
    if part.form == "row" or not (smalltalk.is_courtesy(part.text) or smalltalk.is_question(part.text)):
        return "claim"
    given = quantities(query)
    if not all(any(map(figure.equals, given)) for figure in smalltalk.figures(part.text)):
        return "claim"
    return "courtesy" if smalltalk.is_only_polite(reply[part.start : part.end]) else "remark"


def _declining(reply: str, part: Part) -> Iterator[tuple[Part, Role]]:
    """Cut a part that declines into the pieces that decline and the piece, if any, that makes a claim."""
    if declines.asserted(part.text) is None:
        yield part, "decline"
        return
    sentence = reply[part.start : part.end]
    start, end = (part.form != "row" and declines.asserted(sentence)) or (0, len(sentence))
    # Words such as "Unfortunately" stay with the claim.
    start = start if declines.is_decline(sentence[:start]) else 0
    end = end if declines.is_decline(sentence[end:]) else len(sentence)
    if (start, end) == (0, len(sentence)):
        yield part, "claim"
        return
    for a, b, is_claim in ((0, start, False), (start, end, True), (end, len(sentence), False)):
        if piece := sentence[a:b].strip(" ,;"):
            at = part.start + sentence.index(piece, a)
            cut = part._replace(start=at, end=at + len(piece), text=plain(without_marks(piece)))
            yield cut, "claim" if is_claim and cut.text else "decline"


def has_a_reference(text: str, query: str) -> bool:
    """Whether it has a citation mark, or a link or phone number that the user did not give."""
    pointed = (text[one.start : one.end] for one in (*links(text), *phones(text)))
    return any(marks(text)) or any(written not in query for written in pointed)


def withdrawn(reply: str) -> list[tuple[Part, Role]]:
    """The reply's HTML comments and struck-out text outside code, each with its role.

    A comment can be a claim, since a reader of the plain text sees it.
    """
    outside_code = blanked(reply, (part for part in parts(reply) if part.form == "code"))
    found: list[tuple[Part, Role]] = []
    for one in () if is_json(reply) else WITHDRAWN.finditer(outside_code):
        if one[0] != reply[one.start() : one.end()]:  # it holds code
            continue
        is_struck = one[0].startswith("~~")
        text = plain(one[0][2:-2] if is_struck else one[0][4:-3])
        is_a_claim = has_a_reference(text, "") or not (is_struck or labels.is_a_title(text, ()))
        found.append((Part(*one.span(), text), "claim" if is_a_claim else "remark"))
    return found


def blanked(reply: str, hidden: Iterable[Part]) -> str:
    """The reply with blanks in place of these parts, so that its offsets stay."""
    shown = list(reply)
    for part in hidden:
        shown[part.start : part.end] = re.sub(r"[^\r\n]", " ", reply[part.start : part.end])
    return "".join(shown)
