"""Ticks, crosses and signs of comparison: spelling out those that decide a claim, and dropping the rest."""

from __future__ import annotations

import re

from mstack.text.words import is_auxiliary

TICKS, CROSSES = "✅✓✔☑", "❌✗✘✖☒🚫⛔"
# The word checker scores only words, so signs that decide a claim's meaning are spelt out.
_SIGNS = {
    re.compile(f"[{TICKS}]"): " yes ",
    re.compile(f"[{CROSSES}]"): " no ",
    **{
        re.compile(rf"(?:{sign}) ?(?=[$£€−-]?\d)"): f" {words} "
        for sign, words in {"≤|<=": "at most", "≥|>=": "at least", "<": "under", ">": "over"}.items()
    },
}
_MARK = re.compile(rf"[{TICKS}{CROSSES}]\ufe0f? ?")
_SCOPE = re.compile(r"((?<=[.!?;]) |, (?=the |there is ))")  # between sentences, and the cells of a row
# Beside a word that is missing here a cross is still read as "no", so the claim fails and does not slip by.
_DENIAL = re.compile(
    r"\b(?:no|not|non|never|none|cannot|exclu[ds]\w+|ineligible|unavailable|prohibited)\b|n['’]t\b",
    re.IGNORECASE,
)
_CLAUSE = re.compile(r"[(,]|\b(?:that|which|who|if|when|once|after|unless|you|we)\b")


def spelt_out(text: str) -> str:
    """The text with words in place of the signs that carry meaning."""
    text = undecorated(text)
    for sign, words in _SIGNS.items():
        text = sign.sub(words, text)
    return text


def has_a_sign(claim: str) -> bool:
    """Whether a claim has a tick, a cross or a sign of comparison."""
    return any(sign.search(claim) for sign in _SIGNS)


def undecorated(text: str) -> str:
    """The text without the ticks and crosses that only repeat its words, as in "❌ Pets are not allowed"."""
    if not _MARK.search(text):
        return text
    pieces = (_MARK.sub("", one) if _is_decorated(one) else one for one in _SCOPE.split(text))
    return "".join(pieces).strip() or text


def _is_decorated(text: str) -> bool:
    """Whether a text has one sign, and says yes or no without it: it is a denial or a whole sentence."""
    if len(around := _MARK.split(text)) != 2:
        return False
    before, after = around
    if before.endswith((" is ", ": ")) and not re.search(r"\w", after):  # the sign is the value
        return False
    main_clause = _CLAUSE.split(after)[0].split()
    return bool(_DENIAL.search(text)) or any(map(is_auxiliary, main_clause[1:]))
