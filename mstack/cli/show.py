"""Printing results and notices at a terminal."""

from __future__ import annotations

import json
import re
import sys

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from mstack.episode import Citation, Claim
from mstack.result import Result
from mstack.result.explain import brief

_COLOURS = {"supported": "green", "contradicted": "red", "unsupported": "yellow", "unchecked": "dim"}
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Replace control characters, so that text cannot move the cursor, set the title or reverse a line."""
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def notice(message: str) -> None:
    """Print an error or another notice on standard error."""
    from tqdm import tqdm

    tqdm.write(f"mstack: {inert(message)}", file=sys.stderr)  # above any progress bar


def result(found: Result, as_json: bool) -> None:
    """Print a result with its claims, citations and decision, or as JSON."""
    if as_json:
        print(json.dumps(found.to_dict()))
        return
    console = Console(highlight=False)

    def line(*parts: tuple[str, str], indent: int = 0) -> None:
        # Text objects, so that brackets in an answer are never read as markup.
        text = Text.assemble(*((inert(words), style) for words, style in parts))
        if console.is_terminal:
            console.print(Padding.indent(text, indent))
        else:
            print(" " * indent + text.plain)

    def cite(citations: list[Citation]) -> None:
        for citation in citations:
            place = f"  {citation.location}"
            line((f'"{brief(citation.text)}"', "italic"), (place, "cyan"), indent=13)

    line((found.text, "bold"))
    is_shown = found.draft == found.text or (found.action == "emit" and (found.draft or "") in found.text)
    if found.draft and not is_shown and found.claims:
        line(
            ("Withheld draft: " if found.action == "abstain" else "Checked draft: ", "dim"), (found.draft, "")
        )
    print()
    for claim in found.claims:
        line(
            (f"{claim.verdict:<13}", _COLOURS[claim.verdict]),
            (brief(claim.text), ""),
            (_score(claim), "dim"),
        )
        cite(claim.citations)
    for step in found.steps:
        if step.failing and step.start is not None:
            line((f"{'weak step':<13}", "red"), (brief(step.text), ""), (f"  ({step.score:.2f})", "dim"))
            line((brief(f"{step.by}: {step.rationale}"), "italic"), indent=13)
    disputed = [("user said", one.words, [one.citation]) for one in found.discrepancies]
    disputed += [("conflict", one.claim, [one.supporting, one.opposing]) for one in found.conflicts]
    for label, words, citations in disputed:
        line((f"{label:<13}", "red"), (brief(words), ""))
        cite(citations)
    if found.claims or disputed:
        print()
    for label, value in _summary(found):
        line((f"{label:<13}", "dim"), (value, ""))


def _summary(found: Result) -> list[tuple[str, str]]:
    usage = found.usage
    price = "price unknown" if usage.cost is None else f"${usage.cost:.6f}".rstrip("0").rstrip(".")
    calls = f"{usage.calls} call{'' if usage.calls == 1 else 's'}"
    moves = (f"sample (K={event.k})" if event.move == "sample" else event.move for event in found.trace)
    notes = dict.fromkeys(note for event in found.trace for note in event.notes)
    caveat = "an estimate" if found.guarantee else "an estimate, with no guarantee"
    return [
        ("decision", f"{found.action}: {found.reason}"),
        ("confidence", "none" if found.confidence is None else f"{found.confidence:.2f} ({caveat})"),
        *([("guarantee", found.guarantee.in_words())] if found.guarantee else []),
        ("directive", found.directive),
        ("moves", " > ".join(moves)),
        *(("note", note) for note in notes),
        ("cost", f"{usage.total_tokens} tokens in {calls}, {price}, {usage.seconds:.1f} s"),
        ("id", found.id),
    ]


def _score(claim: Claim) -> str:
    return "" if claim.score is None else f"  ({claim.score:.2f})"
