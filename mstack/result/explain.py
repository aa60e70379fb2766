"""A result in words, for a person: as plain text, and as HTML for a notebook."""

from __future__ import annotations

import math
from dataclasses import replace
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mstack.episode import Citation
    from mstack.result import Result

Section = tuple[str, list[str]]

_BANDS = {
    0.95: "With high confidence",
    0.80: "I am confident",
    0.60: "With moderate confidence",
    0.40: "With low confidence",
    0.0: "I am very uncertain",
}
_SHOWS_DOUBTS_UNDER = 0.8
_DOUBTS = {  # a signal, the value under which it is worth a mention, and the words for that
    "relevance": (0.5, "The sources may not answer this question."),
    "vote": (0.7, "The samples disagree."),
    "judge": (0.5, "The judge doubts the answer."),
    "token_probability": (0.5, "The model gave its own words a low probability."),
}
_COLOURS = {"supported": "#2e7d32", "contradicted": "#c62828", "unsupported": "#b26a00", "unchecked": "#777"}
_LONGEST_QUOTE = 400


def as_text(result: Result) -> str:
    parts = ("\n".join([f"{title}:", *(f"- {line}" for line in lines)]) for title, lines in _sections(result))
    return "\n\n".join([f"{_conclusion(result)}\n{_decision(result)}", *parts])


def as_html(result: Result) -> str:
    """Return the explanation as HTML, with each claim underlined in its verdict's colour."""
    answer, marked, at = result.draft or result.text, "", 0
    for claim in result.claims:
        style = f"border-bottom:3px solid {_COLOURS[claim.verdict]}"
        marked += f'{escape(answer[at : claim.start])}<span title="{claim.verdict}" style="{style}">'
        marked, at = f"{marked}{escape(answer[claim.start : claim.end])}</span>", claim.end
    marked += escape(answer[at:])
    shown = [marked] if answer == result.text else [escape(result.text), f"<i>Draft:</i> {marked}"]
    parts = [f'<p style="white-space:pre-wrap;font-size:1.1em">{text}</p>' for text in shown]
    parts.append(f"<p><b>{escape(_band(result))}.</b> {escape(_decision(result))}</p>")
    for title, lines in _sections(result):
        items = "".join(f"<li>{escape(line)}</li>" for line in lines)
        parts.append(f"<details open><summary>{title}</summary><ul>{items}</ul></details>")
    # The classes stop a notebook from reading text between dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _band(result: Result) -> str:
    if result.confidence is None:
        return "Not checked"
    return next(words for least, words in _BANDS.items() if result.confidence >= least)


def _conclusion(result: Result) -> str:
    if result.action == "emit":
        return f"{_band(result)}: {brief(result.draft or result.text)}"
    if result.draft and result.claims:
        return f"{_band(result)}, and the answer is withheld: {brief(result.draft)}"
    return f"{_band(result)}: there is no answer." if result.confidence is not None else "There is no answer."


def _decision(result: Result) -> str:
    return f"{result.reason} Directive: {result.directive}."


def _sections(result: Result) -> list[Section]:
    is_in_doubt = result.confidence is not None and result.confidence < _SHOWS_DOUBTS_UNDER
    sections = [
        ("Evidence", _evidence(result)),
        ("Key uncertainties", _uncertainties(result) if is_in_doubt else []),
        (
            "Other answers seen",
            [quoted(text) for text in result.alternatives] or ["None."] if is_in_doubt else [],
        ),
        ("Confidence", _figures(result)),
        ("Biases", result.biases or ["None found."]),
        ("Warnings", _warnings(result)),
    ]
    return [(title, lines) for title, lines in sections if lines]


def _evidence(result: Result) -> list[str]:
    lines = [
        f"{claim.verdict.capitalize()}: {quoted(claim.text)}"
        + "".join(
            f" {'Source' if claim.verdict == 'supported' else 'Against it'}: {_cited(c)}"
            for c in claim.citations
        )
        + (f" Why: {brief(claim.why)}" if claim.why else "")
        for claim in result.claims
    ]
    if (vote := result.signals.get("vote")) is not None and result.trace[-1].k > 1:
        lines.append(f"Its share of the vote among {result.trace[-1].k} samples is {vote:.0%}.")
    if (judge := result.signals.get("judge")) is not None:
        lines.append(f"The judge scores it {judge:.2f}.")
    if result.review and result.review.score is not None:
        lines.append(f"The self-review scores its reasoning {result.review.score:.1f} of 10.")
    return lines


def _uncertainties(result: Result) -> list[str]:
    lines = [f"{quoted(claim.text)} is {claim.verdict}." for claim in result.claims if claim.failing]
    if any(claim.verdict == "unchecked" for claim in result.claims):
        lines.append("Some or all of it was tested against no source.")
    # The claims judge says whether a reply answers, and that overrules the local reader.
    signals = result.signals | (
        {"relevance": result.signals["answers"]} if "answers" in result.signals else {}
    )
    lines += [words for name, (least, words) in _DOUBTS.items() if signals.get(name, 1) < least]
    lines += [f"A weak step: {quoted(s.text)}" for s in result.steps if s.failing and s.start is not None]
    if review := result.review:
        lines += [
            f"Too little is known of {one.name} (risk {one.risk})." for one in review.entities if one.is_risky
        ]
        lines += ["The question may rest on a false premise."] * bool(review.false_premise)
    return lines or ["No check failed, but none gave strong support." if result.claims else result.reason]


def _figures(result: Result) -> list[str]:
    if result.confidence is None:
        return []
    raw = "none" if result.raw_confidence is None else _floored(result.raw_confidence)
    lines = [
        f"Raw (shipped parameters): {raw}. Calibrated (the route's policy): {_floored(result.confidence)}."
    ]
    if (level := result.track_record) and level.n:
        lines.append(
            f"Accuracy so far from {level.low:.1f} to {level.high:.1f}: {level.accuracy:.0%} of {level.n} "
            "answers with feedback."
        )
    else:
        lines.append("Accuracy so far at this level: no feedback yet.")
    if (stated := result.signals.get("stated_confidence")) is not None:
        lines.append(f"The model's stated confidence, once discounted: {stated:.2f}.")
    return [*lines, *([f"Guarantee: {result.guarantee.in_words()}."] if result.guarantee else [])]


def _warnings(result: Result) -> list[str]:
    lines = [
        f"The user said {quoted(one.words)}, against {_cited(one.citation)}" for one in result.discrepancies
    ]
    lines += [
        f"The sources conflict: {_cited(c.supporting)} and {_cited(c.opposing)}" for c in result.conflicts
    ]
    lines += [f"No check can read the part of type {part}." for part in result.unchecked_parts]
    lines += ["Tool calls are not checked."] * bool(result.tool_calls)
    if result.checked and not result.guarantee:
        lines.append("The confidence is an estimate: no certificate covers this request.")
    return [*lines, *result.warnings]


def _floored(p: float) -> str:
    return f"{math.floor(round(p * 100, 6)) / 100:.2f}"  # rounding up could show the next band's figure


def _cited(citation: Citation) -> str:
    shortened = replace(citation, doc_id=brief(citation.doc_id), place=brief(citation.place))
    return f"{quoted(citation.text)} ({shortened.location})"


def quoted(text: str, most: int = _LONGEST_QUOTE) -> str:
    return f'"{brief(text, most)}"'


def brief(text: str, most: int = _LONGEST_QUOTE) -> str:
    """Return the text on one line, cut to `most` characters."""
    text = " ".join(text.split())  # on one line, so that it cannot pose as a section
    return text if len(text) <= most else f"{text[:most]}..."
