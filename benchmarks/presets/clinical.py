"""PubMedQA (Jin et al.): its questions, and its sentences that hold a dose, altered by rule."""

import re
from collections.abc import Iterator
from decimal import Decimal

from benchmarks.answers import rate
from benchmarks.presets.runs import Lines, Run, cited, outcome
from benchmarks.targets.pubmedqa import studies
from mstack.text.sentences import sentences

_N = r"(?<![\d.,])(\d+(?:\.\d+)?)"
# Each is a pattern and its replacement. They share nothing with the verifier's parser.
WRONG = {
    "unit": [(r"(?<=\d)( ?)mg\b", r"\1mcg"), (r"(?<=\d)( ?)(?:microg|mcg|[µμ]g)\b", r"\1mg")],
    "ten times": [(rf"{_N}(?= ?(?:mg|microg|mcg|[µμ]g|IU|Gy|m[lL])\b)", lambda m: f"{Decimal(m[1]) * 10:f}")],
    "per kg": [(r"(?<=g)/kg\b", ""), (r"(\d ?(?:mg|microg|mcg|[µμ]g|IU|m[lL]))\b(?![/.(]| per)", r"\1/kg")],
    "per day or dose": [
        (r"(?<=g)(?:/d(?:ay)?| per day| daily)\b", " per dose"),
        (r"(?<=g) (?:twice|three times) (?:daily|a day)", " per day"),
        (
            r"(\d ?(?:mg|microg|mcg|[µμ]g|IU)(?:/kg)?)\b(?![/.(]| per| daily| once| twice| a day)",
            r"\1 per day",
        ),
    ],
    "range": [(r"\d+(?:\.\d+)? ?(?:-|to) ?(?=\d+(?:\.\d+)? ?(?:mg|g|Gy|m[lL])\b)", "")],
}
RIGHT = {
    "same amount": [(rf"{_N} ?mg\b", lambda m: f"{(Decimal(m[1]) * 1000).normalize():f} mcg")],
    "same terms": [
        (r"(?<=g)/d(?:ay)?\b|(?<=g) daily\b", " per day"),
        (r"(?<=g)/kg\b", " per kilogram"),
        (r"(?<=\d) ?mg\b", " milligrams"),
    ],
}


def _studies(run: Run) -> dict[str, dict]:
    return studies(run.data, develops=run.split == "fit")


def answers(run: Run) -> Lines:
    """The document is the whole abstract, with its conclusion, as a library would hold it.

    A reply is right if it opens with the authors' label, so each is wrong where that is "maybe".
    """
    stack = run.stack("clinical", answer_tokens=48)

    def measure(study: dict) -> dict:
        result = stack.answer(
            f"Answer yes or no. {study['QUESTION']}",
            context="\n\n".join([*study["CONTEXTS"], study["LONG_ANSWER"]]),
        )
        return outcome(
            stack, result, lambda text: re.findall(r"\w+", text.lower())[:1] == [study["final_decision"]]
        )

    yield from cited(run.rows(_studies(run), measure, 80))


def _altered(run: Run) -> Iterator[tuple[str, tuple[str, str, str]]]:
    for id, study in _studies(run).items():
        found = [(text[a:b], text) for text in study["CONTEXTS"] for a, b in sentences(text)]
        for i, (sentence, source) in enumerate(found):
            if len(sentence) > 400 or re.search(r"±|\+/-", sentence):  # a rule would alter the deviation
                continue
            for kind, rules in (WRONG | RIGHT).items():
                changed = (re.sub(pattern, new, sentence, count=1) for pattern, new in rules)
                if text := next((one for one in changed if one != sentence), None):
                    yield f"{id}/{i}/{kind}", (kind, text, source)


def doses(run: Run) -> Lines:
    stack = run.stack("clinical")

    def measure(case: tuple[str, str, str]) -> dict:
        kind, text, source = case
        result = stack.check(text, context=source)
        if run.split == "fit" and (kind in WRONG) != any(step.failing for step in result.steps):
            print(kind, text, [step.rationale for step in result.steps], sep="\n    ")
        return {
            "kind": kind,
            "grounding": any(claim.verdict != "supported" for claim in result.claims),
            "verifier": any(step.failing for step in result.steps),
            "withheld": result.action == "abstain",
        }

    rows = run.rows(dict(_altered(run)), measure, 400)
    for name, kinds in {**{kind: [kind] for kind in WRONG}, "all wrong": WRONG, "all right": RIGHT}.items():
        for by in ("grounding", "verifier", "withheld"):
            yield f"{name}, {by}", rate([row[by] for row in rows if row["kind"] in kinds])
