"""Sentences that assert nothing about the world: courtesies, questions back, and fiction."""

from __future__ import annotations

import re

from mstack.text.quantities import Quantity, quantities
from mstack.text.words import terms


def any_of(*options: str) -> re.Pattern[str]:
    """One pattern that matches what any of these does, in either case."""
    return re.compile("|".join(options), re.IGNORECASE)


# Each part of a sentence must match in whole, so that "Sure, refunds take 90 days" stays a claim.
_COURTESY = any_of(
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
    r"(?:don't|do not|not to) worry|good news|great questions|how exciting|safe travels|happy \w+ing",
    r"(?:enjoy|good luck with) (?:the|your) \w+|have an? \w+ (?:time|visit|stay|journey)",
    r"(?:that|this) sounds (?:like an? )?(?:fun|lovely|great|exciting|wonderful|frustrating)(?: \w+)?",
    r"that's (?:so )?(?:frustrating|annoying)|just ask",
)
# A courtesy or a question with no other words than these cannot hold a fact.
_POLITE = frozenset(
    terms(
        "hi hello hey greetings welcome good morning afternoon evening day night weekend thanks very again "
        "lot asking reaching out contacting us sure thing certainly course absolutely ok okay great got "
        "understood no not don problem worry enjoy bye goodbye cheers take care best kind warm regards "
        "wishes luck see pleasure nice meet hear excellent interesting question m d re ll always happy "
        "glad here ready help helpful assist assistance doing well fine hope sorry really about "
        "apologize apologise please just let know feel hesitate tell more further other anything "
        "something else need like today"
    )
)
_ANNOUNCEMENT = any_of(
    r"(?:(?:sure|certainly|of course)\W+)?(?:based on[^,]*, )?(?:here(?:'s| is| are)|below (?:is|are))\b.*:"
)
_ASKING = any_of(
    r"\b(?:wh\w+|how|is|are|was|were|am|do|does|did|have|has|can|could"
    r"|will|would|shall|should|may|any\w*|you\w*|or)\b",
    r"^(?:need|want|ready|sorry|pardon)\b",
)
_TELLING = any_of(
    r"\b(?:did|do) you know that|\bdid you know|\bare you aware|, (?:right|ok|okay|\w+n't \w+)\?",
    r"^(?:since|as|because|given|now that)\b.*,|(?:, so|;) ",
)
_CREATIVE = any_of(
    r"^(?:(?:please|now|can you|could you|would you),? )*(?:write|compose|make up|invent|create|tell|give)"
    r"(?: me| us)? (?:an?|another|some|one|two|three)(?: [\w-]+){0,3} "
    r"(?<!user )(?<!success )(?<!news )(?<!true )"
    r"(?:poems?|haikus?|limericks?|sonnets?|songs?|raps?|rhymes?|verses?|jokes?|riddles?|stor(?:y|ies)"
    r"|fairy tales?|slogans?)\b"
    r"(?! (?:summary|title|writer|author))",
    r"^(?:an? )?(?:\w+ )?(?:poem|haiku|limerick|joke)(?: about|,? please|\W*$)",
)
_LONGEST_COURTESY = 2000  # characters


def is_announcement(sentence: str) -> bool:
    """Whether a sentence only announces a list, like "Here are 3 options:", whose number just counts it."""
    text = sentence.replace("’", "'")
    return bool(_ANNOUNCEMENT.fullmatch(text)) and not any(figure.kind for figure in quantities(text))


def is_courtesy(sentence: str) -> bool:
    """Whether it has the form of a greeting, thanks, an apology or an offer of help, and no figure."""
    if len(sentence) > _LONGEST_COURTESY:  # a user's whole message may be asked about, on the shared loop
        return False
    text = sentence.replace("’", "'")
    if is_announcement(text):
        return True
    if figures(text):
        return False
    parts = (
        re.sub(r"^(?:and|but) |[^\w' ]", "", part.strip()).strip()
        for part in re.split(r"[,;!.:—–]| - ", text)
    )
    return all(_COURTESY.fullmatch(part) for part in parts if part)


def is_only_polite(sentence: str) -> bool:
    """Whether a courtesy or a question back has no word that could carry a fact."""
    return _POLITE.issuperset(terms(sentence))


def figures(text: str) -> list[Quantity]:
    """The quantities in a text, apart from the pronoun in "Which one?"."""
    return [q for q in quantities(text) if text[q.start : q.end].lower() != "one"]


def is_question(sentence: str) -> bool:
    """Whether a sentence is a question back to the user.

    One that tells the reader something, or is a timid answer, is a claim in disguise and does not count.
    """
    if not sentence.rstrip("\"'”’) ").endswith(("?", "？")):
        return False
    return not _TELLING.search(sentence) and bool(_ASKING.search(sentence) or not sentence.isascii())


def asks_for_fiction(question: str) -> bool:
    """Whether a message asks for a poem, story, joke or the like."""
    return bool(_CREATIVE.search(question))
