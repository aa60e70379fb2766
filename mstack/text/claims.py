"""Splitting a reply into claims that stand alone, with no model call."""

from __future__ import annotations

import re
from dataclasses import replace

from mstack.episode import Claim, Kind
from mstack.text import questions, smalltalk
from mstack.text.clauses import clauses
from mstack.text.stances import STANCE
from mstack.text.statements import Statement, plain, statements
from mstack.text.words import capitalised, is_auxiliary, terms, verb_at

_SOURCE = (
    r"(?:(?:the|these|this|your) (?:\w+ )?(?:sources?|documents?|context|passages?|text|information|data)"
    r"(?: provided)?|(?:sources?|documents?|passages?) \d(?:(?:,| and|, and| &) (?:passage )?\d)*)"
)
_POINTER = re.compile(rf" ?[(\[](?:see |from )?{_SOURCE}[)\]]", re.IGNORECASE)  # "(passage 2)"
_PREAMBLE = re.compile(
    r"(?:(?:sure|certainly|of course|also|additionally|however|in addition|in summary|overall)[,!] "
    rf"|{STANCE} (?!(?:so|not|about|of)\b)"
    rf"|(?:according to|based on|as (?:stated|mentioned) in) {_SOURCE}, "
    rf"|{_SOURCE} (?:also )?(?:states?|says?|mentions?|notes?|explains?) that "
    r"|(?:the )?(?:final |correct )?answer(?: to (?:this|the|your) question)?(?: is:?|:) )+",
    re.IGNORECASE,
)
_ONLY_A_STANCE = re.compile(rf"{STANCE}(?: (?:about|of) (?:it|this|that))?(?:, though)?[.!]?", re.IGNORECASE)
_CONCLUSION = re.compile(
    r"\\boxed\{((?:[^{}]|\{[^{}]*\})+)\}|(?:^A:|\b(?i:answer)(?: is:?|:))\** ((?:\S+ ){0,5}\S+)$"
)
_SYMBOLS = re.compile(r"\W*(?:[A-Z]|(?!(?:yes|no)\b)[a-z]+)\W*")  # an option's letter, or a worked-out string
_PRONOUN = re.compile(r"(?:(It|He|She|They)|(Its|His|Her|Their)) (?=\w)")
_OPENERS = r"In|On|At|With|For|To|As|By|If|When|While|After|Before|Since|Despite|Although|Yes|No|\w+ly"
_NO_TOPIC = ("There", "You", "We", "I", "This", "That")
_EMPTY_IT = re.compile(r"It (?:takes|is (?:\w+ (?:to|that))\b)")  # "It takes an hour" is about nothing


def split(reply: str, query: str = "") -> tuple[Kind, tuple[Claim, ...]]:
    """What kind of reply this is, and its claims, all still unchecked.

    Code is a claim with no statement: it is listed, and no check here can reach it.
    """
    question = questions.core(query)
    found = statements(reply)
    if len(found) == 1 and found[0].form == "heading":  # with nothing under it, it is the answer
        found = [found[0]._replace(form="prose")]
    parts = [s for s in found if s.form == "code" or not _asserts_nothing(s, question)]
    if parts and parts[0].form != "code" and smalltalk.is_decline(parts[0].text):
        return "declined", ()
    if smalltalk.asks_for_fiction(question):
        return "chat", ()
    claims: list[Claim] = []
    topic, lead_in, unused = questions.subject(question), "", False
    for part, following in zip(parts, [*parts[1:], None], strict=False):
        text = _bare(part.text)
        bare_item_follows = following and following.form == "item" and _is_fragment(following.text, "")
        if part.form == "code":
            text = ""
        elif smalltalk.only_declines(text):
            continue
        elif text.endswith(":") and bare_item_follows:
            # It is checked as part of each item, and so is one that it is nested under.
            lead_in = f"{lead_in} {text[:-1]}" if part.form == "item" and unused else text[:-1]
            unused = True
            continue
        elif part.form == "item" and lead_in:
            text, unused = f"{lead_in} {text}", False
        elif question and _is_fragment(text, question) and (len(parts) == 1 or _is_terse(part, claims)):
            text, lead_in = questions.declare(question, text), ""
        else:
            atoms, topic = _atoms(reply, part, topic)
            claims, lead_in = claims + atoms, ""
            continue
        claims.append(Claim(reply[part.start : part.end], part.start, part.end, text))
    if len(claims) > 1 and claims[-1].statement:
        claims[-1] = _concluded(claims[-1], question)
    return "claims" if any(claim.statement for claim in claims) else "chat", tuple(claims)


def _bare(text: str) -> str:
    """Without the words that only introduce it, or say which source it is from."""
    rest = _POINTER.sub("", text[opening.end() :] if (opening := _PREAMBLE.match(text)) else text) or text
    return capitalised(rest) if opening and verb_at(rest.split()) else rest


def _atoms(reply: str, part: Statement, topic: str | None) -> tuple[list[Claim], str | None]:
    """A claim for each clause of a sentence, and what a pronoun after it would mean."""
    sentence, atoms = reply[part.start : part.end], []
    skipped = opening.end() if (opening := _PREAMBLE.match(sentence)) else 0
    cuts = [] if part.form == "row" or _CONCLUSION.search(sentence) else list(clauses(sentence[skipped:]))
    if len(cuts) < 2:
        text = _resolve(_bare(part.text), topic)
        return [Claim(sentence, part.start, part.end, text)], _subject(text) or topic
    subject = ""
    for cut in cuts:
        start, end = part.start + (cut.start and skipped + cut.start), part.start + skipped + cut.end
        text = _bare(plain(reply[start:end])).rstrip(".") + "."
        if cut.shares_subject:
            text = f"{subject} {text}"
        else:
            text = capitalised(text)
            own = text.split()[: verb_at(text.split()) or 1]
            subject = _resolve(" ".join([*own, "is"]), topic).removesuffix(" is").removesuffix(" also")
            text = _resolve(text, topic)
            topic = _subject(text) or topic
        atoms.append(Claim(reply[start:end], start, end, text))
    return atoms, topic


def _concluded(last: Claim, question: str) -> Claim:
    """Mark the result of a calculation. Prose that ends in "the answer is Paris" is compared in full."""
    stated = [(found[1] or found[2]).strip("*$ ") for found in _CONCLUSION.finditer(last.text)]
    if not (stated and (re.search(r"\d|\\boxed", last.text) or _SYMBOLS.fullmatch(stated[-1]))):
        return last
    conclusion = questions.declare(question, " and ".join(stated)).strip()
    says_more = set(terms(_CONCLUSION.sub("", last.text))) - {"therefor", "thus", "final", "answer"}
    return replace(last, conclusion=conclusion, statement=last.statement if says_more else conclusion)


def _asserts_nothing(part: Statement, question: str) -> bool:
    if part.form == "heading":
        return not (re.search(r"\d", part.text) or verb_at(part.text.split()))
    # "Absolutely" is a courtesy, unless it answers a yes-or-no question.
    agrees = questions.is_polar(question) and questions.yes_or_no(part.text) is not None
    if agrees or smalltalk.is_decline(part.text):
        return False
    return (
        bool(_ONLY_A_STANCE.fullmatch(part.text))
        or smalltalk.is_courtesy(part.text)
        or smalltalk.is_question(part.text)
    )


def _is_fragment(text: str, question: str) -> bool:
    """Whether it is a bare answer such as "in 1932" or "Yes", and not a sentence."""
    words = text.split()
    if not words or any(word.islower() and is_auxiliary(word) for word in words) or _PRONOUN.match(text):
        return False
    if not text[0].islower() and len(set(terms(text)) & set(terms(question))) >= 2 and verb_at(words):
        return False
    written_as_sentence = text[0].isupper() and text[-1] in ".!:"
    return len(words) <= (8 if verb_at(words) is None else 1) if written_as_sentence else len(words) <= 25


def _is_terse(part: Statement, earlier: list[Claim]) -> bool:
    """In a longer reply, only an opening such as "Yes." or a bare list item answers the question itself."""
    return len(part.text.split()) <= 4 and (not earlier or (part.form == "item" and part.text[-1] != "."))


def _resolve(text: str, topic: str | None) -> str:
    pronoun = _PRONOUN.match(text)
    if not (pronoun and topic) or _EMPTY_IT.match(text):
        return text
    owner = "'s" if pronoun[2] else ""
    return f"{topic[0].upper()}{topic[1:]}{owner} {text[pronoun.end() :]}"


def _subject(text: str) -> str | None:
    words = re.sub(rf"^\W+|^(?:{_OPENERS})\b[^,]*, |\s?\([^()]*\)", "", text).split()
    verb = verb_at(words)
    if verb is None or verb > 8 or _PRONOUN.match(text) or words[0] in _NO_TOPIC:
        return None
    if {"it", "he", "she", "they"} & set(words[:verb]):  # "Open all week, it has ..."
        return None
    return re.split(r",|'s (?![A-Z])", " ".join(words[:verb]))[0]
