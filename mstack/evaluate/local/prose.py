"""The verdicts on the claims of a long reply, from the word checker's marks and the exact checks."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mstack import prior
from mstack.episode import Claim
from mstack.evaluate.local.cells import misplaced
from mstack.evaluate.local.entailment import ANY_OVERLAP, CONTRADICTED, SAME_TOPIC, by_entailment, decide
from mstack.evaluate.local.pages import Page, in_words, pages
from mstack.evaluate.local.qualifiers import swapped
from mstack.evaluate.local.signs import has_a_sign
from mstack.evaluate.local.windows import Nearby, Window, premise
from mstack.evaluate.local.word_checker import Marks, mark
from mstack.evaluate.local.words import WORD, worked_out
from mstack.runtime.turns import paced
from mstack.text.nli import infer
from mstack.text.quantities import absent, quantities, standard_dates

_LIKELY = 0.7  # the least probability that is called support
_STATES_NOTHING = 0.5
_NO_FIGURE = re.compile(r"(?:[^\W\d]-\d+|\b\d{4}[-–]\d\d)\Z")  # as in "COVID-19" and "1802-20"


def by_words(claims: Sequence[tuple[Claim, Nearby]], question: str, model: str, nli: str) -> Iterator[Claim]:
    """Yield each claim with its verdict. `model` names the word checker."""
    laid_out = list(pages([(claim.statement, evidence) for claim, evidence in claims], question))
    as_read = [(text, page) for page in laid_out for text in page.claims]
    read = list(zip(claims, as_read, mark(model, laid_out), strict=True))
    for (claim, evidence), (text, page), marks in paced(read):
        if marks is None:
            yield by_entailment(claim, evidence, question, nli, in_english=True)
        else:
            yield _verdict(claim, marks, evidence, _invented_figure(text, evidence, page), question, nli)


def _verdict(claim: Claim, marks: Marks, evidence: Nearby, figure: str, question: str, nli: str) -> Claim:
    claim = replace(claim, signals={**claim.signals, "doubt": marks.doubt})
    score = prior.HEADS["claim, sources, long"].predict(claim.signals) or 0.0
    if score < _LIKELY or figure:
        word = _least_backed(claim, marks, figure)
        rival = _rival(claim, evidence, question, nli, SAME_TOPIC)
        claim = replace(claim, why=word and f'The wording that the sources back least is "{word}".')
        return decide(claim, "contradicted" if rival else "unsupported", min(score, _LIKELY), rival)
    is_a_courtesy = marks.states_nothing >= _STATES_NOTHING and not quantities(claim.text)
    # The word checker has seen few signs, and few courtesies that go against a source.
    needs_a_second_look = is_a_courtesy or has_a_sign(claim.statement)
    if needs_a_second_look and (rival := _rival(claim, evidence, question, nli, ANY_OVERLAP)):
        return decide(claim, "contradicted", 1 - score, rival)
    if is_a_courtesy:
        return replace(claim, statement="", signals={}, score=None, why="It states no fact to look up.")
    grounds = evidence.grounds()
    if swapped(claim.statement, premise(grounds), nli):
        return decide(claim, "contradicted", 1 - score, grounds)
    if right := misplaced(claim.statement, grounds, evidence, question, nli):
        return decide(claim, "contradicted", 1 - score, right)
    return decide(claim, "supported", score, grounds)


def _least_backed(claim: Claim, marks: Marks, figure: str) -> str:
    """The invented figure, or else the most doubtful word, as the reply wrote it before it was respelt."""
    read, doubts = zip(*marks.words, strict=True)
    own, first = WORD.findall(claim.text), WORD.findall(figure)[:1]
    at = read.index(first[0]) if first and first[0] in read else doubts.index(max(doubts))
    changes = difflib.SequenceMatcher(None, own, read, autojunk=False).get_opcodes()
    change, start, end, _, _ = next(one for one in changes if one[3] <= at < one[4])
    return read[at] if change == "equal" else " ".join(own[start:end])


def _rival(claim: Claim, evidence: Nearby, question: str, nli: str, least_overlap: float) -> Window:
    """The statement nearest to a claim, if it has enough of its words and the NLI model finds it contrary."""
    best = tuple(spot for spot in evidence.ranked[:1] if evidence.overlap(spot) >= least_overlap)
    found = best and infer(nli, in_words(premise(best)), in_words(claim.statement), question)
    return best if found and found.contradicts > CONTRADICTED else ()


def _invented_figure(claim: str, evidence: Nearby, page: Page) -> str:
    """A figure of the claim that is not in the nearby statements or the question, and is no sum of theirs.

    Small counts such as "3 reviews" are left to the word checker.
    """
    near = standard_dates(" ".join(premise((spot,)) for spot in evidence.ranked))
    lacking = absent(claim, f"{near} {page.source}", page.question)
    explained = worked_out(lacking, claim, evidence, page)
    for figure in lacking:
        is_a_count = not figure.kind and figure.number in range(11)
        if not (is_a_count or figure in explained or _NO_FIGURE.search(claim[: figure.end])):
            return claim[figure.start : figure.end]
    return ""
