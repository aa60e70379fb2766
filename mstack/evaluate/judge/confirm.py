"""Confirming the judge's verdicts in code. This can take support away from a claim, and never gives any."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from mstack.episode import Claim, Verdict
from mstack.evaluate.checker import Evidence
from mstack.evaluate.judge.brief import Brief
from mstack.evaluate.judge.figures import Figures
from mstack.evaluate.judge.sums import Worked, rework
from mstack.evaluate.judge.verdicts import ClaimVerdict
from mstack.evaluate.references import with_references_checked
from mstack.text.beliefs import beliefs_in
from mstack.text.references import without_marks
from mstack.text.words import wording

_LONGEST_WHY = 300
_SHORTEST_QUOTE = 8  # characters; a shorter one would be found anywhere
_MOST_SUMS = 20  # of one claim


class Confirmed(NamedTuple):
    """A claim with its final verdict, whether it passes, and whether it asserts anything."""

    claim: Claim
    holds: bool
    is_a_claim: bool = True


def confirmed(
    claims: Sequence[Claim], verdicts: Sequence[ClaimVerdict], shown: Brief, evidence: Evidence
) -> list[Confirmed]:
    """Each claim with the verdict that stands after code has tested its evidence, sums, figures and links."""
    cited = [list(dict.fromkeys(_places(verdict, shown))) for verdict in verdicts]
    # A total rests on lines that other claims cite, and on their results.
    operands = Figures.of(*(shown.said[i] for i in shown.by_user.union(*cited)))
    outcomes = _reworked(verdicts, operands)
    results = Figures.of(*(one.result for own in outcomes for one in own if not one.fault))
    stated = Figures.of(*shown.said) | results
    by_user = "\n".join(shown.said[i] for i in sorted(shown.by_user))
    sources = evidence.documents | _other_turns(shown, evidence)
    found = []
    for claim, verdict, places, sums in zip(claims, verdicts, cited, outcomes, strict=True):
        why = (verdict.why or "")[:_LONGEST_WHY].encode(errors="replace").decode()
        claim = replace(claim, citations=[shown.lines[i] for i in places])
        mistake = next((one.fault for one in sums if one.is_wrong and one.is_in(claim.text)), None)
        if verdict.verdict in ("contradicted", "unsupported"):
            is_denied = verdict.verdict == "contradicted" and (places or evidence.corpus is None)
            found.append(_failed(claim, "contradicted" if is_denied else "unsupported", why or "It fails."))
        elif mistake:
            found.append(_failed(claim, "contradicted", mistake))
        elif evidence.corpus is None:  # the judge's belief is no support
            found.append(Confirmed(claim, True, verdict.verdict == "supported"))
        elif (linked := with_references_checked(claim, sources, shown.order, by_user)).failing:
            found.append(Confirmed(linked, False))
        elif verdict.verdict == "supported" and not (places if sums else _evidence_among(places, shown)):
            found.append(_failed(claim, "unchecked", "The judge cited no evidence that could be found."))
        elif doubt := _doubt(claim, sums, stated, operands | results):
            found.append(_failed(claim, "unchecked", doubt))
        elif verdict.verdict == "supported":
            found.append(Confirmed(replace(claim, verdict="supported", score=1.0), True))
        else:
            found.append(Confirmed(replace(claim, citations=[]), True, is_a_claim=False))
    return found


def _failed(claim: Claim, verdict: Verdict, why: str) -> Confirmed:
    """A claim that fails, with this verdict and reason. Only a contradicted one keeps its citations."""
    citations = claim.citations if verdict == "contradicted" else []
    score = None if verdict == "unchecked" else 0.0
    return Confirmed(replace(claim, verdict=verdict, score=score, citations=citations, why=why), False)


def _places(verdict: ClaimVerdict, shown: Brief) -> Iterator[int]:
    """The indices of the brief's lines that a verdict names by number or by quotation."""
    for given in map(str, verdict.evidence):
        if number := re.fullmatch(r"E?(\d{1,9})", given.strip()):
            yield from [int(number[1]) - 1] if 0 < int(number[1]) <= len(shown.lines) else []
        elif len(quoted := wording(given)) >= _SHORTEST_QUOTE:
            yield from [i for i, line in enumerate(shown.said) if quoted in wording(line)][:1]


def _evidence_among(places: Sequence[int], shown: Brief) -> list[int]:
    """The lines that can back a claim by themselves. What a user asks or believes cannot."""
    lines = ((place, shown.said[place]) for place in places)
    return [i for i, line in lines if i not in shown.by_user or not (line.endswith("?") or beliefs_in(line))]


def _other_turns(shown: Brief, evidence: Evidence) -> dict[str, str]:
    """The system and tool messages that were numbered as evidence, and are not among the documents."""
    turns: dict[str, str] = {}
    for place, line in enumerate(shown.lines):
        if place not in shown.by_user and line.doc_id not in evidence.documents:
            turns[line.doc_id] = f"{turns.get(line.doc_id, '')}\n{shown.said[place]}"
    return turns


def _reworked(verdicts: Sequence[ClaimVerdict], operands: Figures) -> list[list[Worked]]:
    """Recompute each claim's sums, where a later sum may use the results of earlier ones.

    There are two passes, as a reply may open with a total and work it out below.
    """
    outcomes: list[list[Worked]] = []
    for _ in range(2):
        outcomes, exact = [], dict[str, Fraction]()
        for verdict in verdicts:
            outcomes.append([])
            for written in verdict.sums[:_MOST_SUMS]:
                if worked := rework(written, operands, exact):
                    outcomes[-1].append(worked)
                    if worked.value is not None:  # a step that was cut short may still lead to a right figure
                        exact[worked.result] = worked.value
                    if worked.value is not None or not worked.fault:
                        operands |= Figures.of(worked.result)
    return outcomes


def _doubt(claim: Claim, sums: Sequence[Worked], stated: Figures, cited: Figures) -> str | None:
    """Why the figures of a claim that the judge passed cannot be confirmed, if they cannot."""
    if not claim.statement:
        return None  # example code has figures of its own
    if fault := next((one.fault for one in sums if one.fault and one.is_in(claim.text)), None):
        return fault
    text = without_marks(claim.text)
    # Lines with no digits give their figures in words, such as "half" or "noventa", which the judge reads.
    has_digits = any(map(str.isdigit, "".join(citation.text for citation in claim.citations)))
    lacking = stated.lacks(text, only_money=not has_digits)
    results = [one for one in sums if not one.is_a_moment]
    if results and Figures.of().lacks(text, only_money=True) and not any(one.is_in(text) for one in results):
        return "None of the judge's sums gives a figure that the claim states."
    if any(one.is_a_moment for one in sums):
        lacking = lacking or cited.lacks_moment(text)
    return f"The figure {lacking} is not in the evidence, and no sum gives it." if lacking else None
