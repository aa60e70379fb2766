"""Words as the checks compare them, and the little English grammar that they need."""

from __future__ import annotations

import functools
import re
import threading
import unicodedata
from typing import Any

import Stemmer


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


AUXILIARIES = _set(
    "am is are was were has have had do does did can could will would shall should may might must cannot"
)
_STOP = AUXILIARIES | _set(
    "a an the of to in on at by for from with as and or but if it its this that these those there be been "
    "being i me my we our you your he him his she her they them their what which who whom whose when where "
    "why how much many s t so than then also any"
)
_VERBS = _set(
    "accept allow apply arrive ask be become begin belong bring build buy call carry cause charge close come "
    "contain cost cover depart die draw earn eat end expire fall find get give go grow happen hold include "
    "keep know last lead leave live lose make mean meet move need occur offer open own pay play provide put "
    "reach receive require return run say see sell send serve ship show sit speak spend stand start stay "
    "stop support take teach tell travel use want weigh win work write"
)
_PAST = _set(
    "became began begun born bought brought built came chosen done drew drawn eaten fell found gave "
    "given got "
    "grew grown held kept knew known led left lost made meant met paid ran said sat saw seen sent set shown "
    "shut sold spent stood taken taught told took went won wore worn written wrote"
)
_NO_MAIN_VERB_AFTER = _set("a an the this that these those my our your his her its their each every of to")
# Each takes about 25 MB. Another language in Latin letters is mostly nearer to one of these than to English.
_LANGUAGES = ("ENGLISH", "SPANISH", "FRENCH", "GERMAN", "ITALIAN", "PORTUGUESE", "DUTCH")
_WORD = re.compile(r"[\u3040-\u9fff]|\d+(?:[.,:]\d+)*|[^\W\d_\u3040-\u9fff]+")
_ADDRESS = re.compile(r"[@/_]|\w\.\w")  # or a name in code
_NAME = re.compile(r"[A-ZÀ-Þ](?<=[\w,] .)[^\W\d_]{2,}")  # the capital first, so that the search can skip
_stemmers = threading.local()  # a stemmer is not thread-safe


def fold(text: str) -> str:
    """The text in lower case, with no accents."""
    if text.isascii():  # most text is, and the loop below would be half the time of indexing
        return text.lower()
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))


@functools.lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    if not hasattr(_stemmers, "english"):
        _stemmers.english = Stemmer.Stemmer("english")
    return str(_stemmers.english.stemWord(word.replace(",", "")))


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning. Chinese and Japanese count by character."""
    return [_stem(word) for word in _WORD.findall(fold(text)) if word not in _STOP]


def wording(text: str) -> str:
    """The text without case, spacing and sentence punctuation, for comparing two texts word for word."""
    return " ".join(re.sub(r"(?<![.,!;:。])[.,!;:。]++(?=\s|$)|[\"“”*`]", " ", text.casefold()).split())


def names(text: str) -> set[str]:
    """The terms of capitalised words that do not merely open a sentence."""
    return set(terms(" ".join(_NAME.findall(text.rpartition(": ")[2]))))


def capitalised(text: str) -> str:
    """The text with a capital first letter, unless it opens with a name such as "iPhone"."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].islower() else text


@functools.lru_cache(maxsize=4096)
def is_english(text: str) -> bool:
    """Whether an English checker can read the text. Names, figures and single words count as English."""
    letters = [c for c in text if c.isalpha()]
    if sum(c > "\u024f" for c in letters) > 0.3 * len(letters):
        return False
    words = re.findall(r"[^\W\d_]+", " ".join(w for w in text[:2000].split() if not _ADDRESS.search(w)))
    if len(words) > 1 and words[1].islower():
        words[0] = words[0].lower()  # it opens a sentence, and not a name
    plain = [word for word in words if word.islower()]
    if len(plain) < 2 or _english_odds(" ".join(plain), roughly=True) == 1:
        return True
    # Two words are little to go by, and terms such as "viral antigens" belong to several languages.
    return _english_odds(" ".join(plain), roughly=False) >= (0.05 if len(plain) == 2 else 0.4)


@functools.lru_cache(maxsize=4096)  # texts that differ only in names and figures share their plain words
def _english_odds(text: str, roughly: bool) -> float:
    """The probability of English, as a share of that of the likeliest language."""
    found = {
        one.language.name: one.value for one in _detector(roughly).compute_language_confidence_values(text)
    }
    return float(found["ENGLISH"] / best) if (best := max(found.values())) else 0.0


@functools.cache
def _detector(roughly: bool) -> Any:
    """The language detector, rough or exact.

    The rough one is a tenth of the size, and spares most English text the loading of the other.
    """
    from lingua import Language, LanguageDetectorBuilder

    builder = LanguageDetectorBuilder.from_languages(*(getattr(Language, name) for name in _LANGUAGES))
    return (builder.with_low_accuracy_mode() if roughly else builder).build()


def is_auxiliary(word: str) -> bool:
    return word.lower() in AUXILIARIES - {"may", "am"} or word == "may" or word.endswith(("n't", "n’t"))


def is_participle(word: str) -> bool:
    return word in _PAST or (word.endswith("ed") and "-" not in word)


def verb_at(words: list[str]) -> int | None:
    """The index of the word that is probably the verb after a clause's subject, or None."""
    for i, word in enumerate(words[1:], 1):
        if is_auxiliary(word) and word.islower():
            return i
        verb = is_participle(word) or word.removesuffix("s") in _VERBS
        before_auxiliary = i + 1 < len(words) and is_auxiliary(words[i + 1])
        if (
            verb
            and word.islower()
            and words[i - 1].lower() not in _NO_MAIN_VERB_AFTER
            and not before_auxiliary
        ):
            return i
    return None
