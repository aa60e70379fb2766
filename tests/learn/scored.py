"""A route whose confidence in each reply is written in the question, for tests of the ladder. No model loads."""

import random
import re
from dataclasses import replace
from pathlib import Path

import yaml

import mstack
from mstack.learn.climb import Climb
from mstack.loop.engine import Caller
from mstack.store.outcomes import outcome_columns
from mstack.store.tables import recorded, requests

SOURCE = "The lockers are in the hall."


class Reader:
    """Supports every claim, with the score that the question names."""

    identity, power = "reader/1", 1

    async def check(self, question, answer, claims, evidence, meter):
        score, cited = float(re.search(r"score ([\d.]+\d)", question)[1]), next(iter(evidence.documents))
        found = {
            "verdict": "supported",
            "score": score**self.power,
            "citations": [evidence.cite(cited, 0, 3)],
        }
        return mstack.Findings([replace(claim, **found) for claim in claims])


class Stricter(Reader):
    identity, power = "reader/2", 2


def configure(checker="Reader", **changes):
    route = {
        "local_checks": False,
        "judge_when": "never",
        "samples": [1],
        "beliefs": {"hall": SOURCE},
        "checkers": {"grounding": f"{__name__}:{checker}"},
        "risk": {"alpha": 0.2, "labels": 60},
    }
    Path("mstack.yaml").write_text(yaml.safe_dump({"routes": {"lockers": route | changes}}))
    return mstack.Stack.from_config()


def climb_of(stack):
    return Climb(stack.engine, *stack.config.route())


def question(i, score=None):
    """Three in five have a score near 1, and right answers. The others are near 0.65, and half are wrong."""
    score = score or (0.9 if i % 5 < 3 else 0.6) + random.Random(i).random() / 11
    return f"Where is locker {i}, at score {score:.4f}?"


def is_right(text):
    """Whether the answer to a question is right."""
    return int(re.search(r"locker (\d+)", text)[1]) % 5 < 4


def check(stack, numbers, reply="It is in the hall."):
    return [stack.check(reply, query=question(i)) for i in numbers]


def verdict(task):
    return "right" if is_right(task.row["request"]["question"]) else "wrong"


def label(climb, count=1000, reviewer="", truth=verdict):
    """Label up to `count` tasks, one at a time, and return them."""
    done = []
    while len(done) < count and (tasks := climb.next(reviewer)):
        climb.label(tasks[0].id, truth(tasks[0]), reviewer)
        done += tasks
    return done


def copy(stack, result, groups, **columns):
    """Log a request again for each of `groups`, which is quicker than making them. The copies are not signed."""
    row = stack.log.select(recorded(requests).filter_by(id=result.id))[0]._asdict()
    rows = []
    for group in groups:
        id, request = Caller().id, row["request"] | ({"group": group} if group else {})
        rows.append(row | {"id": id, "request": request} | outcome_columns(id, request) | columns)
    with stack.log.transaction() as db:
        db.execute(requests.insert(), rows)
