"""Sentences that assert nothing about the world: courtesies, questions, and "I don't know"."""

from __future__ import annotations

import re

from mstack.text.quantities import quantities


def _pattern(*options: str) -> re.Pattern[str]:
    return re.compile("|".join(options), re.IGNORECASE)


# Each part of a sentence must match in whole, so that "Sure, refunds take 90 days" stays a claim.
_COURTESY = _pattern(
    r"(?:hi|hello|hey|greetings|welcome|dear|good (?:morning|afternoon|evening|day|night))(?: \w+)?",
    r"(?:many )?(?:thanks|thank you)(?: (?:so|very) much| again| a lot)?"
    r"(?: for (?:\w+ing|your|the)(?: \w+){0,3})?",
    r"sure(?: thing)?|certainly|of course|absolutely|ok(?:ay)?|great|got it|understood|no "
    r"(?:problem|worries)|enjoy",
    r"(?:good)?bye|cheers|take care|(?:best|kind|warm) (?:regards|wishes)|regards|good luck|see you(?: \w+)?",
    r"(?:you're|you are) (?:very |most )?welcome|my pleasure|(?:it's )?(?:nice|good|great) to "
    r"(?:meet|see|hear from) you",
    r"(?:that's an? |what an? )?(?:great|good|excellent|interesting) question",
    r"(?:i'm |i am |i'd be |i would be |we're |always )?(?:happy|glad|here|ready) (?:to|i could) "
    r"(?:help|assist)(?: you)?(?: with \w+(?: \w+){0,3}| \w+)?",
    r"(?:i'm|i am) (?:doing )?(?:well|fine|good|great)|(?:i'm|i am) (?:just )?an? (?:ai|virtual|helpful)"
    r"(?: \w+){0,2}",
    r"(?:i )?hope (?:this|that|it|you)(?: \w+){1,4}|have an? \w+ (?:day|evening|weekend|trip|one)",
    r"(?:i'm |i am |we're )?(?:so |very |really )?sorry(?: (?:to hear|about|for)(?: \w+){1,4})?|"
    r"(?:i|we) apologi[sz]e(?: for(?: \w+){1,3})?",
    r"(?:please |just )?(?:let (?:me|us) know|feel free to (?:ask|reach out|let me know)"
    r"|don't hesitate to (?:ask|reach out)|tell me)"
    r"(?: (?:if|whether|how|what|which|when|with any|any|more)(?: [a-z']+){0,12})?",
    r"if (?:you (?:have|need) (?:any|more|further|other|anything)|there's anything)(?: [a-z]+){0,5}",
    r"i can help(?: you)?(?: with that)?",
)
_ANNOUNCEMENT = _pattern(
    r"(?:(?:sure|certainly|of course)\W+)?(?:based on[^,]*, )?(?:here(?:'s| is| are)|below (?:is|are))\b.*:"
)
_SOURCES = r"(?:sources?|documents?|context|passages?|text|information|excerpts?|articles?)"
_DECLINE = _pattern(
    r"^\W*(?:unanswerable|unknown|no answer|no idea|not sure|n/a|not (?:stated|mentioned|specified"
    r"|provided|known))\W*$",
    r"^\W*unanswerable\b|\b(?:question|this|that|it|answer) is \W?unanswerable",
    r"\bi (?:\w+ly )?(?:do not|don't) (?:\w+ly )?"
    r"(?:know|have (?:\w+ ){0,3}(?:information|access|data|details|answer|knowledge))",
    r"\bi(?:'m| am) (?:not (?:sure|certain|able|aware)|unable|unsure)|\bi have no (?:idea|information|way)",
    r"\bi (?:cannot|can't|can not|couldn't|could not|won't) (?:\w+ly )?"
    r"(?:answer|find|tell|say|help|assist|provide|determine|confirm|verify|comply)",
    rf"\b{_SOURCES}(?: \w+){{0,2}} (?:says? nothing|(?:does|do|did) ?(?:not|n't) (?:\w+ly )?"
    r"(?:say|state|mention|specify|name|indicate"
    r"|(?:provide|contain|include|hold|give) (?:\w+ ){0,2}(?:information|details?|answer|name|mention)))",
    r"\b(?:not|n't) (?:\w+ly )?(?:mentioned|stated|specified|provided|given|found) in the "
    rf"(?:\w+ )?{_SOURCES}",
    r"\b(?:there is|there's) (?:no|not enough) (?:information|mention)|^\W*"
    r"(?:no|not enough|insufficient) information",
    r"\b(?:cannot|can't) be (?:answered|determined)|\bunable to answer",
)
_ASKING = _pattern(
    r"\b(?:wh\w+|how|is|are|was|were|am|do|does|did|have|has|can|could"
    r"|will|would|shall|should|may|any\w*|you\w*|or)\b",
    r"^(?:need|want|ready|sorry|pardon)\b",
)
_TELLING = _pattern(
    r"\b(?:did|do) you know that|\bdid you know|\bare you aware|, (?:right|ok|okay|\w+n't \w+)\?",
    r"^(?:since|as|because|given|now that)\b.*,|(?:, so|;) ",
)
_CREATIVE = _pattern(
    r"^(?:(?:please|now|can you|could you|would you),? )*(?:write|compose|make up|invent|create|tell|give)"
    r"(?: me| us)? (?:an?|another|some|one|two|three)(?: [\w-]+){0,3} "
    r"(?<!user )(?<!success )(?<!news )(?<!true )"
    r"(?:poems?|haikus?|limericks?|sonnets?|songs?|raps?|rhymes?|verses?|jokes?|riddles?|stor(?:y|ies)"
    r"|fairy tales?|slogans?)\b"
    r"(?! (?:summary|title|writer|author))",
    r"^(?:an? )?(?:\w+ )?(?:poem|haiku|limerick|joke)(?: about|,? please|\W*$)",
)


def is_courtesy(sentence: str) -> bool:
    text = sentence.replace("’", "'")
    figures = [q for q in quantities(text) if text[q.start : q.end].lower() != "one"]
    if _ANNOUNCEMENT.fullmatch(text):
        return not any(figure.kind for figure in figures)  # "3 options" only counts what follows
    if figures:
        return False
    parts = (
        re.sub(r"^(?:and|but) |[^\w' ]", "", part.strip()).strip()
        for part in re.split(r"[,;!.:—–]| - ", text)
    )
    return all(_COURTESY.fullmatch(part) for part in parts if part)


def is_question(sentence: str) -> bool:
    """A question back. One that tells the reader something, or is a timid answer, is a claim in disguise."""
    if not sentence.rstrip("\"'”’) ").endswith(("?", "？")):
        return False
    return not _TELLING.search(sentence) and bool(_ASKING.search(sentence) or not sentence.isascii())


def is_decline(sentence: str) -> bool:
    return bool(_DECLINE.search(sentence.replace("’", "'")))


def only_declines(sentence: str) -> bool:
    """Whether it says "I don't know" about something, and asserts nothing beside that."""
    return is_decline(sentence) and not re.search(
        r";|\b(?:but|(?:al)?though|while|because|so)\b|, and\b", sentence
    )


def asks_for_fiction(question: str) -> bool:
    return bool(_CREATIVE.search(question))
