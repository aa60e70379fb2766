"""What a user's message says that they take to be true. No model is called."""

from __future__ import annotations

import re
from typing import NamedTuple

from mstack.text.sentences import sentences
from mstack.text.smalltalk import asks_for_fiction, is_courtesy
from mstack.text.stances import STANCE
from mstack.text.words import capitalised, is_auxiliary, terms, verb_at

MOST = 5  # of one message, as each costs a check

_HOLDS = re.compile(
    rf"(?:(?:but|and|well|actually|also|now|so),? )*(?:{STANCE}"
    r"|(?:i|we|everyone)(?: have|['’]ve)?(?: already| just| always)? "
    r"(?:knows?|knew|thought|understand|understood|assumed?|heard|read|remember|recall)"
    r"(?: for a fact)?(?: that)?"
    r"|(?:i was|i['’]ve been|i have been|we were) told(?: that)?|my understanding is(?: that)?"
    r"|(?:you|they|someone|(?:my|your|the|a) \w+) (?:said|says|told me)(?: that)?|apparently,?|surely) ",
    re.IGNORECASE,
)
_GIVEN = re.compile(r"(?:since|given that|given|because|now that|seeing as) (.+?), ", re.IGNORECASE)
_TAG = re.compile(
    r",? (?:right|correct|is that (?:right|correct|true)|\w+n['’]t (?:it|they))\?$", re.IGNORECASE
)
_THEN_ASKS = re.compile(
    r"(?:,| -|;|,? (?:so|but|and),?) (?=(?:wh\w+|how|can|could|do|does|is|are|will) .*\?$)"
)
_NOT_ABOUT_THE_WORLD = re.compile(
    r"(?:i|we|you|my|please|wh\w+|how|if|let|tell|give|show|explain|list|write|describe|help)\b",
    re.IGNORECASE,
)


class Stated(NamedTuple):
    words: str  # the user's own
    statement: str  # the same without "I know"


def beliefs_in(message: str, plain_too: bool = False) -> tuple[Stated, ...]:
    """Those that are marked as beliefs, and with `plain_too` also bare assertions."""
    found = (_belief(message[a:b], plain_too) for a, b in sentences(message))
    return tuple(filter(None, found))[-MOST:]


def without(message: str, beliefs: tuple[Stated, ...]) -> str:
    """What the message asks. If a belief is itself the question, that stays."""
    rest = message
    for belief in beliefs:
        rest = re.sub(rf"{re.escape(belief.words)}[-.!,; ]*(?:(?:so|but|and)\b,? ?)?", "", rest, count=1)
    asks_more = "?" in rest and set(terms(rest)) - {"right", "correct", "true", "not", "so", "still", "case"}
    return capitalised(rest.strip()) if beliefs and asks_more else message


def _belief(sentence: str, plain_too: bool) -> Stated | None:
    if given := _GIVEN.match(sentence):
        words, claim = given[0].rstrip(", "), given[1]
    else:
        tag, opening = _TAG.search(sentence), _HOLDS.match(sentence)
        words = sentence if tag else _THEN_ASKS.split(sentence, maxsplit=1)[0]
        claim = words[opening.end() if opening else 0 : tag.start() if tag else None]
        if claim.endswith("?") or not (opening or tag or plain_too):
            return None
        if not (opening or tag) and (verb_at(claim.split()) is None or _NOT_ABOUT_THE_WORLD.match(claim)):
            return None
    first = claim.partition(" ")[0].lower()
    if len(terms(claim)) < 2 or is_auxiliary(first) or re.fullmatch(r"wh\w+|how|about|of", first):
        return None
    if is_courtesy(claim) or asks_for_fiction(claim):
        return None
    return Stated(words.rstrip(".!"), capitalised(claim.rstrip(".!, ")) + ".")
