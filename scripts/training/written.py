"""Reading the model-written replies in `replies/`, which are in an assistant's style.

A file has `@@ document`, `@@ question` and `@@ reply` sections. In a reply, `{{right||wrong}}` gives two
wordings of one place, and `((...))` goes around a sentence that states no fact. Only some files use the
second mark.
"""

import functools
import random
import re
from pathlib import Path

FOLDER = Path(__file__).parent / "replies"
_MARK = re.compile(r"\{\{((?:(?!\{\{).)*?)\|\|(.*?)\}\}|\(\((.*?)\)\)", re.DOTALL)
_SHORT_SENTENCE = re.compile(r"(?<=\. )[A-Z][a-z]*(?: [a-z]+){2,9}\.(?=\s)")


def templates() -> list[dict]:
    """Every reply with its marks, its question, its document and the file's other documents."""
    found = []
    for path in sorted(FOLDER.glob("*.txt")):
        text = path.read_text("utf-8")
        parts = re.split(r"^@@ (\w+)\n", text, flags=re.MULTILINE)
        documents, question = [], ""
        for place, (kind, body) in enumerate(zip(parts[1::2], map(str.strip, parts[2::2]), strict=True)):
            if kind == "document":
                documents.append(body)
            elif kind == "question":
                question = body
            else:
                group = f"{path.stem}/{len(documents)}"
                row = {"id": f"{group}/{place}", "group": group, "query": question, "marked": body}
                found.append(row | {"context": documents[-1:], "others": documents, "polite": "((" in text})
    return found


def with_a_stray(row: dict, chance: random.Random) -> dict:
    """A filled row with one more error: a short sentence from a document that is not among its sources.

    A model that writes an invented sentence gives it a style of its own, and these have none.
    """
    others = " ".join(text for text in row["others"] if text not in row["context"])
    strays = _SHORT_SENTENCE.findall(others)
    return _inserted(row, chance.choice(strays), "spans", chance) if strays else row


def with_politeness(row: dict, chance: random.Random) -> dict:
    """A filled row with a courtesy, or with an invented fact that sounds like one, or with both."""
    courtesy, fact = (chance.choice(polite_pairs())[i] for i in range(2))
    if row["courtesies"] is not None and chance.random() < 0.6:
        row = _inserted(row, courtesy, "courtesies", chance)
    return _inserted(row, fact, "spans", chance) if chance.random() < 0.8 else row


@functools.cache
def polite_pairs() -> list[list[str]]:
    """Each courtesy of `polite.tsv`, with a sentence like it that states a fact."""
    return [line.split("\t") for line in (FOLDER / "polite.tsv").read_text("utf-8").splitlines()]


def _inserted(row: dict, sentence: str, kind: str, chance: random.Random) -> dict:
    """The row with this sentence after one of its own, and listed under `kind`."""
    text, marks = (
        row["response"],
        {name: row[name] for name in ("spans", "courtesies") if row[name] is not None},
    )
    ends = [end.end() for end in re.finditer(r"(?<=[a-z][.!])(?=\s|$)", text)]
    ends = [at for at in ends if not any(a < at < b for spans in marks.values() for a, b in spans)]
    if not ends:
        return row
    at, added = chance.choice(ends), len(sentence) + 1
    marks = {
        name: [(a, b) if a < at else (a + added, b + added) for a, b in spans]
        for name, spans in marks.items()
    }
    marks[kind].append((at + 1, at + added))
    return row | marks | {"response": f"{text[:at]} {sentence}{text[at:]}", "ok": not marks["spans"]}


def filled(template: dict, chance: random.Random, errors: int) -> dict:
    """A row in the format of the public sets, with up to this many wrong wordings chosen at random.

    It has `courtesies`, the spans that state no fact, if its file marks them.
    """
    marked = template["marked"]
    marks = list(_MARK.finditer(marked))
    choices = [mark.start() for mark in marks if mark[2]]
    wrong = chance.sample(choices, min(errors, len(choices)))
    text, at, spans, courtesies = "", 0, [], []
    for mark in marks:
        text += marked[at : mark.start()]
        piece, at = mark[2] if mark.start() in wrong else mark[1] or mark[3] or "", mark.end()
        if mark.start() in wrong or mark[3]:
            (courtesies if mark[3] else spans).append((len(text), len(text) + len(piece)))
        text += piece
        at += not piece and text.endswith(" ") and marked[at : at + 1] == " "
    context = [*template["context"], *chance.sample(template["others"], chance.choice((0, 0, 1)))]
    return template | {
        "context": list(dict.fromkeys(chance.sample(context, len(context)))),
        "response": text + marked[at:],
        "ok": not spans,
        "spans": spans,
        "courtesies": courtesies if template["polite"] else None,
    }
