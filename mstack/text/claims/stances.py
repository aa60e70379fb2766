"""Words with which a speaker says how sure they are, or that something is their belief. English only."""

from __future__ import annotations

import re

_I_AM = r"i(?:['’]m| am| feel)"
_SURE = r"(?:sure|certain|confident|positive)"
# The probabilities are round figures for what such words commonly mean. Nothing was fitted.
_DEGREES = {
    rf"{_I_AM} (?:about |around |roughly )?(?P<percent>100|\d\d?(?:\.\d+)?) ?(?:%|percent) {_SURE}": 0.0,
    r"(?:my )?confidence(?: level)?(?::| is) (?P<percent>100|\d\d?(?:\.\d+)?) ?%": 0.0,
    rf"{_I_AM} not {_SURE}(?=,? but)": 0.4,
    rf"{_I_AM} not (?:entirely|completely|totally|quite|fully|100 ?%) {_SURE}": 0.5,
    rf"{_I_AM} (?:pretty|fairly|quite|reasonably|mostly|almost) {_SURE}": 0.8,
    rf"{_I_AM} (?:(?:absolutely|completely|totally|very|highly) )?{_SURE}|without (?:a|any) doubt": 0.95,
    r"i (?:think|believe|reckon)|as far as i (?:know|can tell)|if i (?:recall|remember)(?: correctly)?": 0.65,
    r"i (?:guess|suspect|suppose)|my (?:best )?guess is": 0.4,
}
_ADVERBS = {r"definitely|undoubtedly": 0.95, r"probably|most likely": 0.7, r"maybe|perhaps|possibly": 0.4}
_SAID = [
    (re.compile(rf"\b(?:{words})(?!\w)", re.IGNORECASE), p) for words, p in (_DEGREES | _ADVERBS).items()
]
_ANY = re.compile(rf"\b(?:{'|'.join(_DEGREES | _ADVERBS).replace('?P<percent>', '?:')})", re.IGNORECASE)

# How a sentence opens when the rest of it is the claim.
STANCE = rf"(?:{'|'.join(_DEGREES).replace('?P<percent>', '?:')})(?:,? but| that|,)?"


def stated(text: str) -> float | None:
    """The lowest confidence that the text puts into words outside quotation marks, or None."""
    own = re.sub(r'"[^"\n]*"|“[^“”\n]*”', " ", text)
    if not _ANY.search(own):  # as in most replies, and one search is quicker than many
        return None
    found = [
        float(said["percent"]) / 100 if said.groupdict() else p
        for pattern, p in _SAID
        for said in pattern.finditer(own)
    ]
    return min(found, default=None)
