"""The word checker's input: a page's tokens, each with flags that say where else its word occurs.

A small model takes long to learn exact matching, so it is given that, and learns what a match is worth.
"""

from __future__ import annotations

import itertools
import re
from typing import Any, NamedTuple

import numpy as np

from mstack.evaluate.local.pages import Page
from mstack.evaluate.local.windows import Nearby, premise, value_terms
from mstack.text.embeddings import Vectors
from mstack.text.quantities import Quantity, absent, quantities, standard_dates
from mstack.text.words import terms

WORD = re.compile(r"\w+(?:[.,:'’]\w+)*")
_COMPOUND = re.compile(r"\b\w+(?:-\w+)+")
_MOST_OPERANDS = 12


class Flags(NamedTuple):
    """What is known of a word without the model. The trained weights depend on this order."""

    in_the_question: bool = False
    in_the_source: bool = False
    is_repeated: bool = False  # the word is the source's or the question's, and a claim has it too
    in_a_claim: bool = False
    has_meaning: bool = False
    is_new: bool = False  # neither the retrieved statements nor the question have it
    is_not_shown: bool = False
    is_asked: bool = False
    is_a_figure: bool = False
    is_a_new_figure: bool = False
    is_a_figure_from_elsewhere: bool = False  # the statements that best cover the claim lack it
    is_worked_out: bool = False  # a new figure that one sum of the figures at hand gives
    is_a_new_name: bool = False
    follows_alike: bool = False  # the source has it after the same word
    leads_alike: bool = False
    in_the_best_statement: bool = False
    in_the_best_two: bool = False
    is_in_a_copied_run: bool = False  # of three words, counting those that carry no meaning
    opens_a_claim: bool = False


class Encoded(NamedTuple):
    """A page as numbers."""

    ids: list[int]
    flags: Vectors  # token, flag
    pooling: Vectors  # word, token: each row averages the tokens of one word of the claims
    sizes: list[int]  # how many words each claim has


def encoded(page: Page, tokenizer: Any) -> Encoded:
    """Tokenize a page, with the question and the source as the first text and the claims as the second."""
    first, second = f"{page.question}\n{page.source}".lstrip(), " ".join(page.claims)
    said, source_at = value_terms(second), len(first) - len(page.source)
    shown = [
        Flags(word.start() < source_at, word.start() >= source_at, bool(said & set(terms(word[0]))))
        for word in WORD.finditer(first)
    ]
    own = [_flags(claim, near, page) for claim, near in zip(page.claims, page.evidence, strict=True)]
    tokens = tokenizer(first, second, split_special_tokens=True, verbose=False).encodings[0]
    in_first, in_second = _tokens_of_words(first, tokens, 0), _tokens_of_words(second, tokens, 1)
    rows = np.array([*shown, *itertools.chain(*own)], np.float32).reshape(-1, len(Flags._fields))
    # A matrix product would wake NumPy's threads, which then spin and take a core from the model.
    flags = np.zeros((len(tokens.ids), rows.shape[1]), np.float32)
    word, token = np.vstack([in_first, in_second]).nonzero()
    np.maximum.at(flags, token, rows[word])
    pooling = in_second / np.maximum(in_second.sum(1, keepdims=True), 1)
    return Encoded(tokens.ids, flags, pooling, list(map(len, own)))


def _tokens_of_words(text: str, tokens: Any, part: int) -> Vectors:
    """A matrix with a row for each word of one of the two texts, and a 1 for each of its tokens."""
    words, spans = np.array([w.span() for w in WORD.finditer(text)]).reshape(-1, 2), np.array(tokens.offsets)
    is_inside = (words[:, :1] < spans[:, 1]) & (spans[:, 0] < words[:, 1:])
    found: Vectors = (is_inside & [own == part for own in tokens.sequence_ids]).astype(np.float32)
    return found


def _flags(claim: str, evidence: Nearby, page: Page) -> list[Flags]:
    """The flags of each word of a claim."""
    words, shown, asked = list(WORD.finditer(claim)), value_terms(page.source), value_terms(page.question)
    # "Wi-Fi" is not new where the source has "WiFi".
    joined = (c for c in _COMPOUND.findall(claim) if set(terms(c.replace("-", ""))) <= evidence.vocabulary)
    known = evidence.vocabulary | shown | asked | set(terms(" ".join(joined)))
    best, two = (standard_dates(premise(evidence.cover(most))) for most in (1, 2))
    lacking = absent(claim, page.source, page.question)
    figures = quantities(claim), lacking, absent(claim, two), worked_out(lacking, claim, evidence, page)
    stems, pairs = [terms(word[0]) for word in words], set(itertools.pairwise(terms(page.source)))
    meaningful = [i for i, own in enumerate(stems) if own]
    alike = [(a, b) for a, b in itertools.pairwise(meaningful) if (stems[a][-1], stems[b][0]) in pairs]
    theirs = set(_triples(page.source))
    copied = {i + step for i, triple in enumerate(_triples(claim)) if triple in theirs for step in range(3)}
    found = []
    for i, (word, own) in enumerate(zip(words, map(set, stems), strict=True)):
        any_figure, new, elsewhere, summed = (
            any(one.start < word.end() and word.start() < one.end for one in kind) for kind in figures
        )
        found.append(
            Flags(
                in_a_claim=True,
                has_meaning=bool(own),
                is_new=bool(own - known),
                is_not_shown=bool(own - shown),
                is_asked=bool(own & asked),
                is_a_figure=any_figure,
                is_a_new_figure=new,
                is_a_figure_from_elsewhere=elsewhere,
                is_worked_out=summed,
                is_a_new_name=bool(own - known) and word[0][0].isupper() and i > 0,
                follows_alike=any(i == second for _, second in alike),
                leads_alike=any(i == first for first, _ in alike),
                in_the_best_statement=bool(own & value_terms(best)),
                in_the_best_two=bool(own & value_terms(two)),
                is_in_a_copied_run=i in copied,
                opens_a_claim=i == 0,
            )
        )
    return found


def worked_out(figures: list[Quantity], claim: str, evidence: Nearby, page: Page) -> list[Quantity]:
    """Those of a claim's figures that the user gave, or that one step of arithmetic gives.

    The operands come from the question, the claims up to this one, and the statements that cover it. So
    many sums can give a figure by chance, which is why the model weighs this and it decides nothing alone.
    """
    if not figures:
        return []
    before = " ".join(page.claims[: page.claims.index(claim)])
    at_hand = [*quantities(f"{before} {premise(evidence.cover(3))}"), *quantities(page.question)]
    at_hand += [one for one in quantities(claim) if one not in figures]
    found, given = [], {float(one.number) for one in quantities(page.question)}
    for figure in figures:
        operands = list(dict.fromkeys(float(one.number) for one in reversed(at_hand)))[:_MOST_OPERANDS]
        results = given | {one for pair in itertools.product(operands, repeat=2) for one in _sums(*pair)}
        if any(abs(one - float(figure.number)) < 0.0051 for one in results):
            found.append(figure)
            at_hand.append(figure)
    return found


def _sums(a: float, b: float) -> tuple[float, ...]:
    """The results of one step of arithmetic, in which `b` may be a percentage."""
    return a + b, a - b, a * b, a / b if b else a, a * b / 100, a + a * b / 100, a - a * b / 100


def _triples(text: str) -> list[tuple[str, ...]]:
    words = [word.casefold() for word in WORD.findall(text)]
    return list(zip(words, words[1:], words[2:], strict=False))
