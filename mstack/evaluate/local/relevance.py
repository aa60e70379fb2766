"""Relevance: whether a reply answers the question. A true sentence that does not is not a right answer."""

from __future__ import annotations

import re
from collections.abc import Sequence

from mstack.config.sections import Checkers
from mstack.episode import Claim, Draft
from mstack.evaluate.local.grounding import is_long
from mstack.evaluate.local.windows import value_terms
from mstack.text import questions
from mstack.text.claims import declines
from mstack.text.nli import infer
from mstack.text.quantities import MONEY, quantities
from mstack.text.reader import read, read_ahead
from mstack.text.sentences import LONGEST
from mstack.text.words import is_english, terms

_HOW_LONG = re.compile(r"\bhow long\b", re.IGNORECASE)
_JSON_FIELD = re.compile(r'"[^"]*"\s*:')


def relevance_signals(
    draft: Draft, query: str, sources: Sequence[str], checkers: Checkers
) -> dict[str, float]:
    """Signals of how likely the answer is to be what was asked for.

    There are none without sources or an English question. A request such as "summarise" has no `relevance`,
    nor has a long reply: both models were trained on short answers, and fail most long ones that are right.
    """
    declining = [aside.text for aside in draft.asides if declines.is_decline(aside.text)]
    question = declines.remaining(query, declining)
    if not (sources and is_english(question)):
        return {}
    answer = " ".join(claim.text for claim in draft.claims) if declining else draft.sample.text
    asked, said = value_terms(question), value_terms(answer)
    is_polar = questions.is_polar(question)
    signals = {
        "yes_or_no": float(is_polar),
        "question_coverage": _question_coverage(asked, frozenset() if is_polar else said, sources),
    }
    has_rows = is_long(draft.claims) and any("cites_rows" in claim.signals for claim in draft.claims)
    if has_rows or any("doubt" in claim.signals for claim in draft.claims):
        return signals
    if is_polar:
        stated = " ".join(claim.statement for claim in draft.claims)
        return signals | _polar_relevance(stated, question, checkers.nli)
    if not (checkers.reader and questions.wants_a_span(question, answer)):
        return signals
    if _retells_a_record(draft.claims) or any(_gives_the_period(c.statement, question) for c in draft.claims):
        return signals  # the reader would find no answer, rightly or not
    text = "\n".join(sources)
    found = []
    for read_in in filter(None, (text, _rows_retold(draft.claims, asked, text))):
        spans = read(checkers.reader, question, read_in)
        own = (span for span in spans if _overlaps(value_terms(span.text), said, asked))
        found.append((sum(span.probability for span in own), sum(span.probability for span in spans)))
    relevance, answerable = max(found, default=(0.0, 0.0))
    return signals | {"answerable": answerable, "relevance": relevance}


def prepare_relevance(query: str, sources: Sequence[str], checkers: Checkers) -> None:
    """Start the reader model on the question, so that it works while a provider writes the answer."""
    question = questions.core(query)
    if checkers.reader and sources and is_english(question) and questions.wants_a_span(question, ""):
        read_ahead(checkers.reader, question, "\n".join(sources))


def _retells_a_record(claims: Sequence[Claim]) -> bool:
    """Whether the claims cite several fields of JSON. The reader learnt from prose, and picks one span."""
    cited = {citation.text for claim in claims for citation in claim.citations}
    return len(cited) > 2 and all(map(_JSON_FIELD.match, cited))


def _rows_retold(claims: Sequence[Claim], asked: frozenset[str], sources: str) -> str:
    """The claims, if rows of a table support them and they are about the cell that the question names.

    The reader learnt from prose, and often finds no answer in a row. These claims say the same in prose.
    """
    stated = [claim for claim in claims if claim.statement]
    if not all(claim.verdict == "supported" and "cites_rows" in claim.signals for claim in stated):
        return ""
    text, known = " ".join(claim.statement for claim in stated), value_terms(sources)
    figures = quantities(text)
    others = value_terms(text) & known - asked - value_terms(
        " , ".join(text[q.start : q.end] for q in figures)
    )
    # A price may name more than was asked, as in "$49 a month". Any other value is then another column's.
    is_a_price = any(q.kind in MONEY for q in figures) or others == {"free"}
    return text if asked & known and asked & known <= value_terms(text) and (is_a_price or not others) else ""


def _gives_the_period(statement: str, question: str) -> bool:
    """Whether a statement repeats all of a question about how long, and adds a length of time."""
    given = quantities(question)
    periods = [q for q in quantities(statement) if q.kind in ("duration", "months")]
    repeats = set(terms(_HOW_LONG.sub("", question))) <= set(terms(statement))
    return (
        bool(_HOW_LONG.search(question)) and repeats and any(not any(map(q.equals, given)) for q in periods)
    )


def _question_coverage(asked: frozenset[str], said: frozenset[str], sources: Sequence[str]) -> float:
    """The share of the question's terms in the best two sources, of which one holds the answer.

    It is low where a question takes two steps, and the source for one of them was not retrieved.
    """
    held, own = list(map(value_terms, sources)), said - asked or said
    holding = [found for found in held if 2 * len(own & found) >= len(own)]
    return max((len(asked & (a | b)) for a in holding for b in held), default=0) / max(len(asked), 1)


def _polar_relevance(answer: str, question: str, nli: str) -> dict[str, float]:
    """The relevance of an answer to a yes-or-no question.

    It is the probability that the answer's words decide the question, and in the same way as any yes or no
    that it opens with.
    """
    agrees, rest = questions.opening_verdict(answer)
    found = infer(nli, rest[:LONGEST], questions.declare(question, "yes"), question)
    if agrees is None:
        return {"relevance": found.entails + found.contradicts}
    return {"relevance": found.entails if agrees else found.contradicts}


def _overlaps(span: frozenset[str], answer: frozenset[str], asked: frozenset[str]) -> bool:
    """Whether the reader's span and the answer mostly overlap, in words that the question did not supply."""
    if span - asked:
        span, answer = span - asked, answer - asked
    return len(span & answer) > min(len(span), len(answer)) / 2
