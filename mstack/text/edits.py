"""Replacing or removing some claims of a text, and leaving the rest byte for byte."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from mstack.episode import Claim
from mstack.text.clauses import JOINT
from mstack.text.statements import plain
from mstack.text.words import capitalised


def splice(text: str, claims: Sequence[Claim], edits: Mapping[int, str]) -> str:
    """The text with the claims that start at the given offsets replaced. An empty edit removes one."""
    for sentence in reversed(_sentences(text, claims)):
        if not any(claim.start in edits for claim in sentence):
            continue
        # A replacement is a whole sentence, so it follows what is left of the one that it mends.
        kept = _without(text, sentence, edits)
        new = " ".join(filter(None, [kept, *(edits.get(claim.start) for claim in sentence)]))
        text = _replace(text, sentence[0].start, sentence[-1].end, new)
    return text.strip()


def _sentences(text: str, claims: Sequence[Claim]) -> list[list[Claim]]:
    """The claims, with the clauses of one sentence together."""
    found: list[list[Claim]] = []
    for claim in {claim.start: claim for claim in claims}.values():
        if found and JOINT.fullmatch(text, found[-1][-1].end, claim.start):
            found[-1].append(claim)
        else:
            found.append([claim])
    return found


def _without(text: str, sentence: list[Claim], edits: Mapping[int, str]) -> str:
    """The sentence less its edited clauses, or nothing if none is left."""
    left, before = "", None
    for claim in sentence:
        if claim.start not in edits:
            if before is None:
                left = claim.text
            elif left and before.start not in edits:
                left += text[before.end : claim.end]
            else:  # the clause before it is gone, and may have held its subject
                left += ". " * bool(left) + _standing_alone(claim)
        before = claim
    stop = re.search(r"[.!]*\Z", sentence[-1].text)
    assert stop is not None
    return left + stop[0] if left and sentence[-1].start in edits else left


def _standing_alone(clause: Claim) -> str:
    opening = " ".join(plain(clause.text).rstrip(".").split()[:2])
    return capitalised(clause.statement[: max(clause.statement.rfind(opening), 0)] + clause.text)


def _replace(text: str, start: int, end: int, new: str) -> str:
    before, after = text[:start], text[end:]
    if not new:
        bullet = re.search(r"(?:^|(?<=\n))[ \t]*(?:(?:[-*+•–]|\d+[.)]|#+)[ \t]+)?\Z", before)
        if bullet and (rest := re.match(r"[ \t\r]*(?:\n|\Z)", after)):  # it had a line to itself
            before, after = before[: bullet.start()], after[rest.end() :]
        elif re.match(r"[ \t]+\S", after):
            after = after.lstrip(" \t")
        else:
            before = before.rstrip(" \t")
    return before + new + after
