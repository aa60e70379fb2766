"""A question and its short answer as one statement. "1802" alone says nothing to an NLI model.

The rules are rough, and the grammar that they give is often poor. NLI models bear that well.
"""

from __future__ import annotations

import re

from mstack.text.sentences import sentences
from mstack.text.words import is_auxiliary, is_participle, terms, verb_at

_WH = re.compile(r"\b(?:what|which|who|whom|whose|when|where|why|how)\b", re.IGNORECASE)
_OPEN_ENDED = re.compile(
    r"\b(?:explain|describe|summari[sz]e|compare|differences?|overview|what if)\b", re.IGNORECASE
)
_FACTOID = re.compile(
    r"^(?:\w+ )?(?:who|whom|whose|(?:when|where) (?:is|are|was|were|do|does|did|will|can)"
    r"|how (?:many|much|long|old|far|tall|often)|(?:what|which) (?:time|year|day|date))\b",
    re.IGNORECASE,
)
_A_DURATION = re.compile(r"\b(?:second|minute|hour|day|week|month|year)s?\b")
_PERSONS = {"i": "you", "my": "your", "me": "you", "am": "are"}
_PRONOUNS = ("you", "there", "it", "we", "they", "he", "she")
_BE, _DO = ("is", "are", "was", "were"), ("do", "does", "did")
_PREPOSITIONS = ("in", "on", "at", "for", "to", "from", "by", "with", "during", "after", "before", "as", "of")
_YES_OR_NO = {"no": False, "false": False} | dict.fromkeys(
    ("yes", "true", "sure", "absolutely", "certainly", "of course"), True
)


def core(query: str) -> str:
    """The sentence of a message that asks something: its last question, else its last sentence."""
    tail = query[-2000:]
    parts = [tail[a:b] for a, b in sentences(tail)] or [""]
    return next((part for part in reversed(parts) if part.endswith("?")), parts[-1]).rpartition("\n")[2]


def wants_a_span(question: str, answer: str) -> bool:
    """Whether a few words of a source could answer it, as an extractive reader assumes.

    "Who" and "how many" always can. With "what", "why" and "how to", a long answer shows that they cannot.
    """
    if _OPEN_ENDED.search(question) or is_polar(question):
        return False
    return bool(_FACTOID.search(question) or (_WH.search(question) and len(answer.split()) <= 25))


def is_polar(question: str) -> bool:
    """Whether it asks for yes or no."""
    words = question.split()
    a_request = re.match(
        r"\w+ you (?:tell|say|know|please|explain|give|list|show|describe|summari|help|write)", question
    )
    return len(words) > 2 and is_auxiliary(words[0].lower()) and not a_request and "or" not in words


def yes_or_no(answer: str) -> bool | None:
    return _YES_OR_NO.get(answer.strip(" .!").lower())


def subject(question: str) -> str | None:
    """What "it" means in an answer: "the Team plan" in "How much does the Team plan cost?"."""
    words = _words(question)
    if "it" in words:
        return None
    at = next((i for i, word in enumerate(words) if is_auxiliary(word.lower())), None)
    rest = [] if at is None else words[at + 1 :]
    return " ".join(rest[: verb_at(rest)]) if rest and rest[0] not in ("you", "there", "it") else None


def declare(question: str, answer: str) -> str:
    """The statement that `answer` makes in reply to `question`."""
    words, answer = _words(question), answer.rstrip(".? ")
    if is_polar(question):
        agrees = yes_or_no(answer)
        said = _uninvert(words[0].lower(), words[1:], negate=agrees is False)
        return _sentence(said if agrees is not None else [*said, f"({answer})"])
    places = [i for i, word in enumerate(words) if _WH.fullmatch(word)]
    if not places:
        return f"{question} {answer}."
    # In "When it rains, what closes?" the first of them only opens a clause.
    opens_clause = words[places[0]].lower() in ("when", "where") and not any(
        map(is_auxiliary, words[places[0] + 1 :][:1])
    )
    wh = places[1] if opens_clause and len(places) > 1 else places[0]
    lead, kind = words[:wh], words[wh].lower()
    verb = verb_at(words[wh:])
    if kind == "who" or verb is None:
        verb = 2 if kind == "how" else 1
    noun, rest = words[wh + 1 : wh + verb], words[wh + verb :]
    phrase = _phrase(kind, noun, answer, any(word.lower() in _PREPOSITIONS for word in lead[-1:] + rest[-1:]))
    if not _is_inverted(kind, rest):
        return _sentence([*lead, phrase, *rest])  # "Which flag was removed?"
    auxiliary, clause = rest[0], rest[1:]
    main, stranded = verb_at(clause), clause[-1] in _PREPOSITIONS
    is_object = kind in ("what", "which", "who", "whom") or noun[:1] in (["many"], ["much"])
    if is_object and auxiliary in _BE and not (noun or stranded or main == len(clause) - 1):
        return _sentence([*lead, *clause, auxiliary, phrase])  # "What is the fee paid by students?"
    said = _uninvert(auxiliary, clause)
    if len(lead) == 1 and lead[0].lower() in _PREPOSITIONS:
        return _sentence([*said, lead[0].lower(), phrase])  # "In what year ...?"
    at = len(said)
    if is_object and main is not None and auxiliary not in _BE and not stranded and not _asks_when(noun):
        at -= len(clause) - main - 1  # an object follows its verb
    return _sentence([*lead, *said[:at], phrase, *said[at:]])


def _is_inverted(kind: str, rest: list[str]) -> bool:
    """Whether an auxiliary comes before the subject. If not, the question word is the subject."""
    if len(rest) < 2 or not is_auxiliary(rest[0]):
        return False
    if kind in ("when", "where", "why") or rest[1] in _PRONOUNS:
        return True
    if verb_at(["it", rest[1]]) or rest[1] in ("been", "not", *_PREPOSITIONS):
        return False
    return rest[0] in (*_BE, *_DO) or verb_at(rest[1:]) is not None or (kind == "how" and rest[1] == "the")


def _asks_when(noun: list[str]) -> bool:
    return noun[:1] in (["time"], ["year"], ["day"], ["date"])


def _words(question: str) -> list[str]:
    question = re.sub(r"(?i)\b(what|who|where|when|how)['’]s\b", r"\1 is", question.strip().rstrip("?.! "))
    words = question.split()
    # After a name, "I" is a numeral.
    return [
        w if i > 1 and words[i - 1].istitle() else _PERSONS.get(w.lower(), w) for i, w in enumerate(words)
    ]


def _phrase(kind: str, noun: list[str], answer: str, has_preposition: bool) -> str:
    """The answer, with what the question word said about it: "5" to "how many seats" is "5 seats"."""
    bare = not has_preposition and answer.partition(" ")[0].lower() not in (
        *_PREPOSITIONS,
        "because",
        "behind",
        "every",
    )
    if kind == "how":
        counted = (
            noun[1:]
            if noun[:1] in (["many"], ["much"])
            else [w for w in noun if w in ("tall", "old", "wide", "deep", "long")]
        )
        if counted == ["long"] and _A_DURATION.search(answer):
            return answer
        return " ".join([answer, *(word for word in counted if not set(terms(word)) & set(terms(answer)))])
    if bare and (kind in ("when", "where") or _asks_when(noun)):
        return f"{'at' if ':' in answer else 'in'} {answer}"
    if bare and kind == "why":
        return f"because of {answer}"
    if kind == "whose":
        return " ".join([f"{answer}'s", *noun])
    if noun[1:2] == ["of"]:  # "what kind of valve"
        noun = noun[2:]
    if noun and not set(terms(" ".join(noun))) & set(terms(answer)) and not _asks_when(noun):
        return f"the {' '.join(noun)} {answer}"
    return answer


def _uninvert(auxiliary: str, clause: list[str], negate: bool = False) -> list[str]:
    """Put the auxiliary back after the subject: "was the bridge built" is "the bridge was built"."""
    if auxiliary in _DO and not negate:
        return clause
    at = 1 if clause[:1] and clause[0] in _PRONOUNS else verb_at(clause)
    if auxiliary in _BE and at and clause[0] not in _PRONOUNS and not is_participle(clause[at]):
        at = None  # "sick pay" and "parental leave" hold no verb
    if at is None:
        before_last = negate or auxiliary not in _BE or (clause and clause[-1] in _PREPOSITIONS)
        at = len(clause) - 1 if before_last else len(clause)
    return [*clause[:at], auxiliary, *(["not"] if negate else []), *clause[at:]]


def _sentence(words: list[str]) -> str:
    text = " ".join(words)
    return f"{text[:1].upper()}{text[1:]}."
