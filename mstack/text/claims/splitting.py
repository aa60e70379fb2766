"""Splitting a reply into claims that stand alone, with no model call."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from mstack.episode import Claim, Kind
from mstack.runtime.turns import checkpoint
from mstack.text import questions
from mstack.text.claims import declines, smalltalk
from mstack.text.claims.clauses import clauses
from mstack.text.claims.fences import unfenced
from mstack.text.claims.parts import Part, parts
from mstack.text.claims.roles import Role, blanked, has_a_reference, roles, withdrawn
from mstack.text.claims.stances import STANCE
from mstack.text.documents.statements import plain
from mstack.text.references import without_marks
from mstack.text.words import capitalised, is_auxiliary, terms, verb_at

_SOURCE = (
    r"(?:(?:the|these|this|your) (?:\w+ )?(?:sources?|documents?|context|passages?|text|information|data)"
    r"(?: provided)?|(?:sources?|documents?|passages?) \d(?:(?:,| and|, and| &) (?:passage )?\d)*)"
)
_POINTER = re.compile(rf" ?[(\[](?:see |from )?{_SOURCE}[)\]]", re.IGNORECASE)  # "(passage 2)"
_PREAMBLE = re.compile(
    r"(?:(?:sure|certainly|of course|also|additionally|however|in addition|in summary|overall"
    r"|unfortunately|good news)[,!:] "
    rf"|{STANCE} (?!(?:so|not|about|of)\b)"
    rf"|(?:according to|based on|as (?:stated|mentioned) in) {_SOURCE}, "
    rf"|{_SOURCE} (?:also )?(?:states?|says?|mentions?|notes?|explains?) that "
    r"|(?:the )?(?:final |correct )?answer(?: to (?:this|the|your) question)?(?: is:?|:) )+",
    re.IGNORECASE,
)
_CONCLUSION = re.compile(
    r"\\boxed\{((?:[^{}]|\{[^{}]*\})+)\}|(?:^A:|\b(?i:answer)(?: is:?|:))\** ((?:\S+ ){0,5}\S+)$"
)
_SYMBOLS = re.compile(r"\W*(?:[A-Z]|(?!(?:yes|no)\b)[a-z]+)\W*")  # an option's letter, or a worked-out string
_PRONOUN = re.compile(r"(?:(It|He|She|They)|(Its|His|Her|Their)) (?=\w)")
_OPENERS = r"In|On|At|With|For|To|As|By|If|When|While|After|Before|Since|Despite|Although|Yes|No|\w+ly"
_STEPS = re.compile(r"\b(?:steps|how to)\b", re.IGNORECASE)
_NO_TOPIC = ("There", "You", "We", "I", "This", "That")
_EMPTY_IT = re.compile(r"It (?:takes|is (?:\w+ (?:to|that))\b)")  # "It takes an hour" is about nothing


class Split(NamedTuple):
    """A reply's kind, the claims to check, and the parts that are only shown. No two of them overlap."""

    kind: Kind
    claims: tuple[Claim, ...]
    asides: tuple[Claim, ...]


def split(reply: str, query: str = "", allows_fiction: bool = False) -> Split:
    """What kind of reply this is, with its claims and its asides, all still unchecked.

    Code is a claim with no statement: it is listed, and no model reads it. Prose in a fence is no code.
    A reply that declines keeps its other claims. With `allows_fiction`, all of a reply to a request for
    fiction is asides.
    """
    if allows_fiction and smalltalk.asks_for_fiction(questions.core(query)):
        is_refused = any(declines.is_decline(part.text) for part in parts(reply)[:1])
        return Split(
            "declined" if is_refused else "chat", (), tuple(_as_claim(reply, p) for p in parts(reply))
        )
    reply = unfenced(reply)
    hidden = withdrawn(reply)
    shown = blanked(reply, (part for part, _ in hidden))
    assigned = roles(shown, query)
    question = declines.remaining(query, [part.text for part, role in assigned if role == "decline"])
    claims = list(_claims(shown, assigned, question))
    if len(claims) > 1 and claims[-1].statement:
        claims[-1] = _concluded(claims[-1], question)
    kind = _kind(assigned, claims, query)
    starts = {claim.start for claim in claims}
    asides = [
        _as_claim(shown, part) for part, role in assigned if role != "courtesy" and part.start not in starts
    ]
    claims, asides = _around(claims, hidden), _around(asides, hidden)
    for part, role in hidden:
        if role == "claim":
            claims.append(_as_claim(reply, part, part.text))
            kind = "claims" if kind == "chat" else kind
        else:
            asides.append(_as_claim(reply, part))
    return Split(kind, _in_order(claims), _in_order(asides))


def _kind(assigned: list[tuple[Part, Role]], claims: list[Claim], query: str) -> Kind:
    """Whether the reply makes claims, declines or only chats."""
    # A sentence that could not be cut is a claim, and still declines.
    declining = {p.start: p.text for p, role in assigned if role != "code" and declines.is_decline(p.text)}
    stated = [claim for claim in claims if claim.statement and claim.start not in declining]
    if not declining:
        return "claims" if stated else "chat"
    opens = not stated or min(declining) < stated[0].start
    is_answered = declines.is_answered(query, list(declining.values()), [c.text for c in stated], opens)
    return "claims" if is_answered else "declined"


def _claims(reply: str, assigned: list[tuple[Part, Role]], question: str) -> Iterator[Claim]:
    """The claims of the parts that need a check. A lead-in is checked as part of each bare item under it."""
    topic, last = questions.subject(question), ""
    lead_ins: list[Part] = []  # those that the part lies under, the outermost first
    is_alone = sum(role in ("claim", "code") for _, role in assigned) == 1
    for (part, role), following in zip(assigned, [*(part for part, _ in assigned[1:]), None], strict=False):
        checkpoint()
        lead_ins = [one for one in lead_ins if one.depth < part.depth]
        text = " ".join([*(one.text[:-1] for one in lead_ins), _bare(part.text)])
        is_cited = has_a_reference(reply[part.start : part.end], question)
        found = []
        if role == "code":
            found = [_as_claim(reply, part)]
        elif following and role in ("claim", "label") and _leads_into(part, following):
            lead_ins.append(part._replace(text=_bare(part.text)))
            found = [_as_claim(reply, part, f"{text[:-1]} {following.text}")] if is_cited else []
        elif lead_ins and (role in ("claim", "label", "remark") or is_cited):
            found = [_as_claim(reply, part, text)]
        elif role != "claim":
            # The marks in a line such as "Sources: [1]" are about what came before.
            statement = last if set(terms(text)) <= set(terms("sources references")) else text
            found = [_as_claim(reply, part, statement or reply[part.start : part.end])] if is_cited else []
        elif _answers_in_brief(part, text, question, is_alone, is_first=not last):
            found = [_as_claim(reply, part, questions.declare(question, text))]
        else:
            found, topic = _clause_claims(reply, part, topic)
        last = found[-1].statement if found else last
        yield from found


def _leads_into(part: Part, item: Part) -> bool:
    """Whether the items after it need its words, as "5 seats" needs "The plan includes:". Steps do not."""
    if not (part.text.endswith(":") and item.form == "item" and item.depth > part.depth):
        return False
    is_a_step = item.text.endswith((".", "!")) and (item.is_numbered or _STEPS.search(part.text))
    return _is_fragment(item.text, "") and not is_a_step


def _answers_in_brief(part: Part, text: str, question: str, is_alone: bool, is_first: bool) -> bool:
    """Whether a part is a short answer that needs the question's words to be a statement.

    In a longer reply, only "Yes." or a bare list item is.
    """
    if is_first and questions.is_polar(question) and questions.yes_or_no(text) is not None:
        return True
    is_terse = len(part.text.split()) <= 4 and (is_first or (part.form == "item" and part.text[-1] != "."))
    is_a_step = part.is_numbered and part.text.endswith(".") and not is_alone
    return bool(question) and _is_fragment(text, question) and (is_alone or is_terse) and not is_a_step


def _as_claim(reply: str, part: Part, statement: str = "") -> Claim:
    return Claim(reply[part.start : part.end], part.start, part.end, statement)


def _around(claims: list[Claim], hidden: list[tuple[Part, Role]]) -> list[Claim]:
    """The claims, cut where a comment or struck text lies in one, so that its verdict does not cover that."""
    found, starts = [], [part.start for part, _ in hidden]
    for claim in claims:
        inside = hidden[bisect_left(starts, claim.start) : bisect_left(starts, claim.end)]
        edges = [edge for part, _ in inside for edge in (part.start, part.end)]
        for start, end in zip([claim.start, *edges[1::2]], [*edges[::2], claim.end], strict=True):
            piece = claim.text[start - claim.start : end - claim.start]
            if not edges or any(map(str.isalnum, piece)):
                start += len(piece) - len(piece.lstrip())
                found.append(replace(claim, text=piece.strip(), start=start, end=start + len(piece.strip())))
    return found


def _in_order(claims: list[Claim]) -> tuple[Claim, ...]:
    return tuple(sorted(claims, key=lambda claim: claim.start))


def _bare(text: str) -> str:
    """The text without the words that only introduce it, or say which source it is from."""
    rest = _POINTER.sub("", text[opening.end() :] if (opening := _PREAMBLE.match(text)) else text) or text
    return capitalised(rest) if opening and verb_at(rest.split()) else rest


def _clause_claims(reply: str, part: Part, topic: str | None) -> tuple[list[Claim], str | None]:
    """A claim for each clause of a sentence, and what a pronoun after it would mean."""
    sentence, found = reply[part.start : part.end], []
    skipped = opening.end() if (opening := _PREAMBLE.match(sentence)) else 0
    cuts = (
        []
        if part.form in ("row", "header", "html") or _CONCLUSION.search(sentence)
        else list(clauses(sentence[skipped:]))
    )
    if len(cuts) < 2:
        text = _resolve(_bare(part.text), topic)
        return [Claim(sentence, part.start, part.end, text)], _subject(text) or topic
    subject = ""
    for cut in cuts:
        start, end = part.start + (cut.start and skipped + cut.start), part.start + skipped + cut.end
        text = _bare(plain(without_marks(reply[start:end]))).rstrip(".") + "."
        if cut.shares_subject:
            text = f"{subject} {text}"
        else:
            text = capitalised(text)
            own = text.split()[: verb_at(text.split()) or 1]
            subject = _resolve(" ".join([*own, "is"]), topic).removesuffix(" is").removesuffix(" also")
            text = _resolve(text, topic)
            topic = _subject(text) or topic
        found.append(Claim(reply[start:end], start, end, text))
    return found, topic


def _concluded(last: Claim, question: str) -> Claim:
    """Mark the result of a calculation. Prose that ends in "the answer is Paris" is compared in full."""
    stated = [(found[1] or found[2]).strip("*$ ") for found in _CONCLUSION.finditer(last.text)]
    if not (stated and (re.search(r"\d|\\boxed", last.text) or _SYMBOLS.fullmatch(stated[-1]))):
        return last
    conclusion = questions.declare(question, " and ".join(stated)).strip()
    says_more = set(terms(_CONCLUSION.sub("", last.text))) - {"therefor", "thus", "final", "answer"}
    return replace(last, conclusion=conclusion, statement=last.statement if says_more else conclusion)


def _is_fragment(text: str, question: str) -> bool:
    """Whether it is a bare answer such as "in 1932" or "Yes", and not a sentence."""
    words = text.split()
    if not words or any(word.islower() and is_auxiliary(word) for word in words) or _PRONOUN.match(text):
        return False
    if not text[0].islower() and len(set(terms(text)) & set(terms(question))) >= 2 and verb_at(words):
        return False
    written_as_sentence = text[0].isupper() and text[-1] in ".!:"
    return len(words) <= (8 if verb_at(words) is None else 1) if written_as_sentence else len(words) <= 25


def _resolve(text: str, topic: str | None) -> str:
    """The text with an opening pronoun replaced by `topic`."""
    pronoun = _PRONOUN.match(text)
    if not (pronoun and topic) or _EMPTY_IT.match(text):
        return text
    owner = "'s" if pronoun[2] else ""
    return f"{topic[0].upper()}{topic[1:]}{owner} {text[pronoun.end() :]}"


def _subject(text: str) -> str | None:
    """The subject of a sentence, if a later pronoun could stand for it."""
    words = re.sub(rf"^\W+|^(?:{_OPENERS})\b[^,]*, |\s?\([^()]*\)", "", text).split()
    verb = verb_at(words)
    if verb is None or verb > 8 or _PRONOUN.match(text) or words[0] in _NO_TOPIC:
        return None
    if {"it", "he", "she", "they"} & set(words[:verb]):  # "Open all week, it has ..."
        return None
    return re.split(r",|'s (?![A-Z])", " ".join(words[:verb]))[0]
