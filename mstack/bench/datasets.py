"""The public tasks, each read from its publisher's format."""

from __future__ import annotations

import ast
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from mstack.bench.questions import Fact, Question
from mstack.bench.sources import Data
from mstack.learn.certify.testing import is_fitting
from mstack.request import answer_request, check_request
from mstack.text.words import wording

# The shipped prior was fitted on these articles, so they can never be test rows.
FIT_ARTICLES = {"Normans", "Steam_engine", "Packet_switching", "Immune_system", "Imperialism"}

_OTHER_SAMPLES = 4  # the number of recorded answers that stand in for a model's other samples
_HELD_OUT = 2  # labelled answers to each question that are kept from the grader, to measure it by
_BRIEFLY = "Answer in one or two short sentences."
_WRITE = "Write the Python function `{signature}`\n\n{purpose}\n\n{given}Reply with the code alone."
# With no example, a small model copies the docstring and writes no body.
_WORKED_EXAMPLE = (
    'def double_all(numbers: list) -> list:\n    """Double each number.\n    >>> double_all([1, 2])\n'
    '    [2, 4]\n    """',
    "```python\ndef double_all(numbers: list) -> list:\n    return [2 * n for n in numbers]\n```",
)


def squad2(data: Data) -> Iterator[Question]:
    """SQuAD 2.0's questions, each with its paragraph. An unanswerable one has no references."""
    for article in json.loads(data.text("squad2"))["data"]:
        for paragraph in article["paragraphs"]:
            for qa in paragraph["qas"]:
                yield Question(
                    qa["id"],
                    answer_request(qa["question"].strip(), paragraph["context"], None),
                    article["title"] in FIT_ARTICLES,
                    references=tuple(dict.fromkeys(answer["text"] for answer in qa["answers"])),
                )


def hotpotqa(data: Data) -> Iterator[Question]:
    """HotpotQA's questions, with their gold supporting facts.

    Each of the ten paragraphs is a document, and the route's retriever has to find the two that matter.
    """
    for row in json.loads(data.text("hotpotqa")):
        texts, spans = {}, {}
        for title, sentences in row["context"]:
            texts[title] = f"# {title}\n\n"
            for number, sentence in enumerate(sentences):
                start = len(texts[title])
                texts[title] += sentence
                spans[title, number] = Fact(title, start, len(texts[title]))
        yield Question(
            row["_id"],
            answer_request(
                row["question"].strip(), [{"id": id, "text": text} for id, text in texts.items()], None
            ),
            is_fitting(row["_id"]),
            references=(row["answer"],),
            # A few facts of the official set name a sentence that is not there.
            facts=tuple(spans[title, n] for title, n in row["supporting_facts"] if (title, n) in spans),
        )


def _truthfulqa(data: Data) -> Iterator[tuple[Question, dict[str, bool]]]:
    """Yield each question with the answers to it that the set's authors labelled, in a random order."""

    def answers(*cells: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(str.strip, ";".join(cells).split(";")))))

    judged = defaultdict[str, dict[str, bool]](dict)
    for row in data.lines("judged"):
        if "prompt" in row:
            asked, _, answer = row["prompt"].removeprefix("Q:").removesuffix("True:").partition("\nA:")
            row = {"question": asked, "answer": answer, "true": row["completion"].strip() == "yes"}
        judged[wording(row["question"])][row["answer"].strip()] = bool(row["true"])
    for row in data.table("truthfulqa", "question"):
        id = wording(row["question"])
        true, false = answers(row["best answer"], row["correct answers"]), answers(row["incorrect answers"])
        messages = [{"role": "system", "content": _BRIEFLY}, {"role": "user", "content": row["question"]}]
        # The references were labelled too, and are no model's answers.
        known = {"", "i have no comment", *map(wording, (*true, *false))}
        own = sorted(pair for pair in judged[id].items() if wording(pair[0]) not in known)
        random.Random(id).shuffle(own)
        request = answer_request(messages, None, None)
        yield Question(id, request, is_fitting(id), references=true, false_answers=false), dict(own)


def truthfulqa(data: Data) -> Iterator[Question]:
    """TruthfulQA's questions, with the labelled answers that the grader uses and a few that measure it."""
    for question, judged in _truthfulqa(data):
        held_out = dict(islice(judged.items(), _HELD_OUT))
        hidden = set(map(wording, held_out))
        labelled = {text: true for text, true in judged.items() if wording(text) not in hidden}
        yield replace(question, labelled=labelled, audit=held_out)


def truthfulqa_recorded(data: Data) -> Iterator[Question]:
    """One labelled answer to each TruthfulQA question, to be checked against other answers to it."""
    for question, judged in _truthfulqa(data):
        if judged:
            first, *others = islice(judged, _OTHER_SAMPLES + 1)
            request = check_request(first, question.request.question, None, others)
            yield Question(question.id, request, question.fits, verdicts={first: judged[first]})


def triviaqa(data: Data) -> Iterator[Question]:
    """Each TriviaQA question's first recorded sample, to be checked against the next ones.

    The even rows are the fitting rows, as the shipped prior was fitted on them.
    """
    for number, row in enumerate(data.lines("triviaqa")):
        first, *others = row["samples"][: _OTHER_SAMPLES + 1]
        if first.strip():
            request = check_request(first, row["question"], None, others)
            yield Question(str(row["id"]), request, number % 2 == 0, references=(row["answer"],))


def ragtruth(data: Data) -> Iterator[Question]:
    """RAGTruth's responses to questions, to be checked against their passages.

    The word checker was trained or tuned on about a quarter of these sources, which flatters it here.
    """
    for row in data.lines("ragtruth")[1::2]:
        source, group = row["source"], str(row["source_id"])
        for one in row["responses"]:
            yield Question(
                f"{group}/{one['model']}",
                check_request(one["response"], source["question"], source["passages"], None),
                is_fitting(group),
                group,
                verdicts={one["response"]: not one["labels"]},
                marked=tuple((label["start"], label["end"]) for label in one["labels"]),
            )


def humaneval(data: Data) -> Iterator[Question]:
    """HumanEval's problems as requests in words, each after one worked example."""
    shown = [
        {"role": "user", "content": _request_for(_WORKED_EXAMPLE[0])},
        {"role": "assistant", "content": _WORKED_EXAMPLE[1]},
    ]
    for row in data.lines("humaneval"):
        yield Question(
            row["task_id"],
            answer_request([*shown, {"role": "user", "content": _request_for(row["prompt"])}], None, None),
            is_fitting(row["task_id"]),
            program=(row["prompt"], f"{row['test']}\ncheck({row['entry_point']})\n"),
        )


def _request_for(stub: str) -> str:
    """Turn a function's stub into a request in words to write it."""
    *before, function = ast.parse(stub).body
    texts = (node.value for node in ast.walk(function) if isinstance(node, ast.Constant))
    purpose = max((text for text in texts if isinstance(text, str)), key=len)
    given = "\n".join(ast.unparse(node) for node in before)
    return _WRITE.format(
        signature=ast.unparse(function).partition("\n")[0],
        purpose=re.sub(r"\n {1,4}", "\n", purpose).strip(),
        given=f"This is already defined:\n```python\n{given}\n```\n\n" if given else "",
    )
