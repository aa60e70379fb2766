"""Localized revision of GSM8K solutions (Cobbe et al.) and HumanEval programs (Chen et al.).

A stored answer is served as the model's first draft, and the capable model judges and revises it. The peer is
Judge-Gate with a full rewrite: after a no, the capable model answers afresh, and that goes out unchecked.
"""

import functools
import json
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import NamedTuple

import yaml

import mstack
from benchmarks.relayed import RECORDINGS, read_keyed
from benchmarks.targets.frame import Run
from benchmarks.targets.table import Row, difference, percent, points, rate
from mstack.bench import datasets, labels
from mstack.bench.questions import Question
from mstack.bench.sources import Data
from mstack.config.prompts import bundled
from mstack.hashing import hashed
from mstack.learn.labels.numeric import same_figure
from tests.server import Raw, is_judge

HEADER = "measure; capable judge; Judge-Gate with a full rewrite; M-Stack minus that; target"

_SYSTEMS = ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification")
_SOLUTIONS = {True: (10, 8), False: (50, 60)}  # wrong and right ones, by whether they are for development
_DEVELOPMENT_PROGRAMS = 12


class Case(NamedTuple):
    messages: list[dict]
    draft: str
    is_right: Callable[[str], bool]


class Outcome(NamedTuple):
    text: str | None  # None if it was withheld
    tokens: int  # of all the calls after the draft
    revising: tuple[int, int] | None = None  # the tokens that the revising call read and wrote


class JudgedRow(Row):
    """A row without the column for no judge, as one stored sample gives such a route nothing to go by."""

    def cells(self) -> list[str]:
        measure, _, *others = super().cells()
        return [measure, *others]


def _ends_in_the_gold_answer(row: dict, text: str) -> bool:
    return bool(same_figure(row["question"], text.strip().splitlines()[-1], [row["ground_truth"]]))


def _solutions(run: Run) -> list[Case]:
    """One system's solution to each question, with the system chosen by the question's hash."""
    lines = (run.data / "gsm8k" / "model_solutions.jsonl").read_text("utf-8").splitlines()
    pools: dict[bool, list[Case]] = {False: [], True: []}
    for row in sorted(map(json.loads, lines), key=lambda row: hashed(row["question"])):
        asked, code = row["question"], hashed(row["question"])
        if (code < "4") == run.develops:
            stored = row[_SYSTEMS[int(code[-1], 16) % len(_SYSTEMS)]]
            grade = functools.partial(_ends_in_the_gold_answer, row)
            pools[stored["is_correct"]].append(
                Case([{"role": "user", "content": asked}], stored["solution"], grade)
            )
    wrong, right = _SOLUTIONS[run.develops]
    return pools[False][:wrong] + pools[True][:right]


def _programs(run: Run) -> list[Case]:
    """The first sample of each question that MetaBench recorded. The held-back tests grade."""

    def passes(question: Question, text: str) -> bool:
        return run.kept([question.id, text], lambda: labels.passes(question, text))

    recorded = read_keyed(RECORDINGS / "metabench" / "humaneval.jsonl.gz")
    cases = [
        Case(list(q.request.messages), recorded[q.key]["samples"][0]["text"], functools.partial(passes, q))
        for q in sorted(datasets.humaneval(Data(run.data, False)), key=lambda q: hashed(q.id))
        if q.key in recorded and q.fits == run.develops
    ]
    return cases[:_DEVELOPMENT_PROGRAMS] if run.develops else cases


def _answered(run: Run, stack: mstack.Stack, case: Case) -> Outcome:
    replay, calls = run.judge.fault, []

    def counted(request: dict) -> Raw:
        calls.append((request, reply := replay(request)))
        return reply

    run.judge.first, run.judge.fault = case.draft, counted
    try:
        result = stack.answer(case.messages)
    finally:
        run.judge.fault = replay
    used = (reply.body.get("usage") for request, reply in calls[1:] if not is_judge(request))
    revising = next(((one["prompt_tokens"], one["completion_tokens"]) for one in used if one), None)
    spent = result.usage.total_tokens - result.trace[0].tokens
    return Outcome(result.text if result.action == "emit" else None, spent, revising)


def _rewritten(run: Run, case: Case) -> Outcome:
    question = case.messages[-1]["content"]
    if (gate := run.gate(question, case.draft)).passes:
        return Outcome(case.draft, gate.tokens)
    said = run.ask(question)
    written = len(said.text) // 4  # as the endpoint estimates it
    return Outcome(said.text, gate.tokens + said.tokens, (said.tokens - written, written))


def _rows(name: str, cases: list[Case], ours: list[Outcome], theirs: list[Outcome]) -> Iterator[Row]:
    were_right = [bool(case.is_right(case.draft)) for case in cases]

    def among(was_right: bool, flag: Callable[[Case, Outcome], object]) -> list[list]:
        return [
            [
                flag(case, one)
                for case, one, was in zip(cases, system, were_right, strict=True)
                if was == was_right
            ]
            for system in (ours, theirs)
        ]

    def ends_right(case: Case, one: Outcome) -> bool:
        return one.text is not None and bool(case.is_right(one.text))

    def compared(measure: str, flags: list[list], *target: object) -> Row:
        shares = (percent(rate(one)) for one in flags)
        return JudgedRow(f"{len(flags[0])} {measure}", "", *shares, points(difference(*flags)), *target)

    mended = among(False, ends_right)
    yield compared(f"wrong {name}: mended", mended, "60%", fmean(mended[0]) >= 0.6)
    broken = among(True, lambda case, one: not ends_right(case, one))
    yield compared(f"right {name}: made wrong or withheld", broken, "under 2%", fmean(broken[0]) < 0.02)
    yield compared(
        f"right {name}: changed at all", among(True, lambda case, one: one.text != case.draft.strip())
    )
    both = [(a, b) for a, b in zip(ours, theirs, strict=True) if a.revising and b.revising]
    cells = (
        "; ".join(
            f"{fmean(column):,.0f}" for column in zip(*((*o.revising, o.tokens) for o in system), strict=True)
        )
        for system in zip(*both, strict=True)
    )
    yield JudgedRow(f"tokens where both revised {name}: that call's prompt; its reply; all calls", "", *cells)


def measure(run: Run) -> Iterator[Row]:
    run.judge.scrub = str  # the revising prompt holds the judge's reason
    preset = yaml.safe_load(bundled("configs/code.yaml").read_text("utf-8"))["routes"]["code"]
    route = run.endpoint | {"samples": [1]}  # a recording has no independent samples
    solutions, programs = _solutions(run), _programs(run)
    plain, coding = run.stack(**route), run.stack(**preset | route)
    theirs, ours = run.each(
        [*((plain, case) for case in solutions), *((coding, case) for case in programs)],
        lambda pair: _rewritten(run, pair[1]),
        lambda pair: _answered(run, *pair),
    )
    split = len(solutions)
    yield from _rows("solutions", solutions, ours[:split], theirs[:split])
    yield from _rows("programs", programs, ours[split:], theirs[split:])
