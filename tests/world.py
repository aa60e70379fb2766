"""A scripted model with a known truth, for tests of calibration. Answers are numbers, so no checker loads."""

import json
import random
import re
from collections import Counter
from pathlib import Path

from tests.judges import by_words, numbered, verdict
from tests.server import choice, prompt_of


def question(i):
    return f"What is the code of locker {i}?"


def code(i):
    return str(1000 + i)


def is_easy(i):
    return i % 5 < 3


def has_the_code(request):
    """Whether the reply in a claims judge's brief is right."""
    return code(int(re.search(r"locker (\d+)", prompt_of(request))[1])) in numbered(request, "C")[1]


def _passes(request, is_right):
    return is_right == (random.Random(prompt_of(request)).random() < 0.95)


class World:
    """Nearly always right on 60% of questions, and unsure on the rest. A question's samples never change."""

    def __init__(self, server, logprobs=False, judges=False):
        self.logprobs, self.drawn = logprobs, Counter()
        server.keeps_alive = True  # these tests make hundreds of calls
        server.reply, server.judge = self.reply, self.judge if judges else lambda _: "Yes"
        server.claims = self.claims if judges else by_words  # with no sources, that passes every answer

    def judge(self, request):
        i = int(re.search(r"locker (\d+)", prompt_of(request))[1])
        is_right = f'""" {code(i)} """' in prompt_of(request)
        return "Yes" if _passes(request, is_right) else "No"

    def claims(self, request):
        return verdict("supported" if _passes(request, has_the_code(request)) else "contradicted")

    def reply(self, request):
        i = int(re.search(r"locker (\d+)", prompt_of(request))[1])
        self.drawn[i] += 1
        rng = random.Random(f"{i}/{self.drawn[i]}")
        is_right = rng.random() < (0.99 if is_easy(i) else 0.4)
        text = code(i) if is_right else str(90_000 + rng.randrange(4))
        logprob = -abs(rng.gauss(0.1 if is_easy(i) else 0.9, 0.2))
        return choice(text, logprob=logprob if self.logprobs else None)


def write(rows, name="questions.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def transcripts(n, start=0, slips=0.02):
    """Answers with three other samples. `slips` is how often all four agree and are wrong."""
    rows = []
    for i in range(start, start + n):
        rng = random.Random(i)
        others = [code(i) if is_easy(i) else str(rng.randrange(100)) for _ in range(3)]
        correct = rng.random() > (slips if is_easy(i) else 0.8)
        rows.append({"query": question(i), "response": code(i), "samples": others, "correct": correct})
    return rows


def labelled(n, start=0):
    return [{"query": question(i), "reference": code(i)} for i in range(start, start + n)]
