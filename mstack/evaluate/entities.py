"""The named entities of a question and its answer, and what the route knows of each."""

from __future__ import annotations

import calendar
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from mstack.episode import Claim, Entity
from mstack.runtime.turns import paced
from mstack.text import questions
from mstack.text.documents.corpus import Corpus
from mstack.text.words import is_english, terms

_MOST_NAMES = 12  # for one request, as each may take a search

_WORD = r"[A-ZÀ-ÖØ-Þ][^\W\d_]+"
_RUN = re.compile(rf"(?<![\w'’]){_WORD}(?:(?: (?:of|de|van|von|der|la|al))?[ -]{_WORD})*(?!\w)")
_NOT_NAMES = frozenset(
    terms(" ".join([*calendar.day_name, *calendar.month_name, "AM PM OK Yes No Mr Mrs Ms Dr"]))
)
_MID_SENTENCE = re.compile(r"(?:[\w,;]|\b(?:[A-Z]|Dr|Mr|Ms|St)\.) [\"“'‘(]?\Z")
_PASSAGES = 5
_SAME_WORD = 0.85  # the similarity at which two spellings match, so that a typo passes


def named(text: str, opens_with_a_name: bool = False) -> Iterator[str]:
    """Yield the names in an English text, which are taken to be runs of capitalised words.

    A word that opens a sentence has a capital anyway, so it counts only with `opens_with_a_name`.
    """
    if not is_english(text) or (len(text.split()) > 3 and not any(word.islower() for word in text.split())):
        return
    for found in _RUN.finditer(text):
        words = found[0].split()
        if not (opens_with_a_name or _MID_SENTENCE.search(text[: found.start()][-5:])):
            words = words[1:]
        while words and not _name_terms(words[0]):
            words = words[1:]
        if words:
            yield " ".join(words)


def entities(
    question: str, claims: Sequence[Claim], corpus: Corpus | None, shown: Sequence[str]
) -> list[Entity]:
    """The names in the question and the claims, each with whether the route knows it and the evidence for it.

    `shown` is the route's knowledge that needs no search: the retrieved passages and the instructions.
    """
    stated = [claim for claim in claims if claim.statement]
    asked = dict.fromkeys(named(questions.core(question)))
    said = dict.fromkeys(name for claim in paced(stated) for name in named(claim.text, _is_bare(claim)))
    given, at_hand, found = set(terms(question)), _vocabulary(shown), []
    for name in list(asked | said)[:_MOST_NAMES]:
        known = _is_in(name, at_hand) or (corpus is not None and _is_in(name, _near(name, corpus)))
        if name not in asked and not known and _name_terms(name) <= given:
            continue  # the user's own name, say, or a part of one that was asked about
        about = stated if name in asked else [claim for claim in stated if name in claim.text]
        # A claim that the sources seem to back is no evidence about something that they never mention.
        scores = [c.score for c in about if c.score is not None] if known or corpus is None else [0.0]
        disputed = corpus is None and any(claim.verdict == "contradicted" for claim in about)
        found.append(Entity(name, name in asked, known, min(scores, default=None), disputed))
    return found


def _is_bare(claim: Claim) -> bool:
    """Whether the claim is a fragment of a few words, such as a name given as the whole answer."""
    return len(claim.text.split()) <= 5 and len(claim.statement) > len(claim.text) + 1


def _name_terms(name: str) -> set[str]:
    return set(terms(name)) - _NOT_NAMES


def _near(name: str, corpus: Corpus) -> set[str]:
    """The vocabulary of the passages that a search for the name finds."""
    return _vocabulary([f"{p.document.id}\n{p.text()}" for p in corpus.search(name, _PASSAGES)])


def _vocabulary(texts: Sequence[str]) -> set[str]:
    """The terms of the texts, and the initials of their names, so that "EU" matches "European Union"."""
    runs = (found[0].removeprefix("The ") for text in texts for found in _RUN.finditer(text))
    initials = " ".join("".join(filter(str.isupper, run)) for run in runs)
    return set(terms(" ".join([*texts, initials])))


def _is_in(name: str, vocabulary: set[str]) -> bool:
    """Whether the vocabulary has the name, written as one word or word by word, allowing for typos."""
    return _name_terms(name.replace(" ", "").replace("-", "")) <= vocabulary or all(
        term in vocabulary or (len(term) > 4 and get_close_matches(term, vocabulary, 1, _SAME_WORD))
        for term in _name_terms(name)
    )
