"""Telling wrong answers from right ones. Each task also records its signals, for the ablation."""

import csv
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import mstack
from benchmarks import questions, recording, responses
from benchmarks.measures import gain, interval
from benchmarks.replies.rows import is_reported
from mstack.bench import labels
from mstack.control.policy import UNFAMILIAR
from mstack.learn.measures import auc_pr, auroc, ece, f1
from tests.server import Server

Lines = Iterator[tuple[str, str]]

RESPONSES_A_SOURCE = 3  # of RAGTruth's six, to halve the time


def _keep(task: str, results: list[mstack.Result], labels: list) -> None:
    states = [
        recording.state(r.signals, r.claims, y) for r, y in zip(results, labels, strict=True) if r.checked
    ]
    recording.save(recording.RECORDINGS / "report" / f"{task}.jsonl", states)


def _seconds(results: list[mstack.Result]) -> tuple[str, str]:
    median, slow = np.percentile([result.usage.seconds for result in results], [50, 90])
    return "seconds an item", f"median {median:.2f}, 90th percentile {slow:.2f}"


def _peer(name: str) -> dict:
    return json.loads((recording.RECORDINGS / f"{name}.json").read_text())


def _cost(peer: dict) -> str:
    return f"version {peer['version']}, as recorded: mean {peer['seconds']:.2f} s, {peer['peak_gb']:.1f} GB"


def _ranking(task: str, results: list[mstack.Result], right: list[bool]) -> Lines:
    _keep(task, results, right)
    rows = [(not y, result.confidence or 0) for result, y in zip(results, right, strict=True)]
    yield "AUROC", interval(rows, auroc)
    yield "calibration error", interval(rows, ece)
    yield "accuracy; mean confidence", f"{np.mean(right):.2f}; {np.mean([p for _, p in rows]):.2f}"
    yield _seconds(results)


def ragtruth_rows(data: Path) -> list[responses.Response]:
    by_source, rng = defaultdict(list), random.Random(0)
    for response in responses.ragtruth("report", data):
        by_source[response.group].append(response)
    return [r for group in by_source.values() for r in rng.sample(group, min(RESPONSES_A_SOURCE, len(group)))]


def ragtruth(data: Path, home: str) -> Lines:
    """The sources that the word checker has seen are left out."""
    stack = mstack.Stack(home=home)
    unseen = (r for r in ragtruth_rows(data) if is_reported(r.group))
    pairs = [(r, stack.check(r.text, query=r.query, context=r.context)) for r in unseen]
    groups = [r.group for r, _ in pairs]
    for task in responses.RAGTRUTH:
        own, found = zip(*((r, result) for r, result in pairs if r.task == task), strict=True)
        _keep(f"ragtruth-{task}", found, own)
        rows = [(bool(r.bad), result.confidence or 0) for r, result in pairs if r.task == task]
        yield f"AUROC, {task}", interval(rows, auroc, [r.group for r, _ in pairs if r.task == task])

    def mean_auroc(task: np.ndarray, wrong: np.ndarray, confidence: np.ndarray) -> float:
        return np.mean([auroc(wrong[task == i], confidence[task == i]) for i in range(3)])

    rows = [(responses.RAGTRUTH.index(r.task), bool(r.bad), result.confidence or 0) for r, result in pairs]
    flags = [(bool(r.bad), result.action == "abstain") for r, result in pairs]
    yield "mean AUROC", interval(rows, mean_auroc, groups)
    yield "response F1", interval(flags, f1, groups)
    yield "response F1 of flagging all", interval([(wrong, True) for wrong, _ in flags], f1, groups)
    yield "bad responses withheld", interval(flags, lambda wrong, flag: flag[wrong == 1].mean(), groups)
    yield "clean responses emitted", interval(flags, lambda wrong, flag: 1 - flag[wrong == 0].mean(), groups)
    yield "span F1, by character", interval([_characters(r, result) for r, result in pairs], f1, groups)
    yield "calibration error", interval([row[1:] for row in rows], ece, groups)
    claims = [(r, c) for r, result in pairs for c in result.claims if c.score is not None]
    scores, of = [(r.is_bad(c.start, c.end), c.score) for r, c in claims], [r.group for r, _ in claims]
    yield "claim AUROC", interval(scores, auroc, of)
    yield "claim calibration error", interval(scores, ece, of)
    passed = [r.is_bad(c.start, c.end) for r, c in claims if c.verdict == "supported"]
    yield "supported claims that were marked wrong", f"{sum(passed)} of {len(passed)}"
    yield _seconds([result for _, result in pairs])


def _characters(response: responses.Response, result: mstack.Result) -> tuple[int, int, int]:
    """How many were marked by people, how many lie in failing claims, and how many are both."""
    marked = {i for start, end in response.bad for i in range(start, end)}
    flagged = {i for claim in result.claims if claim.failing for i in range(claim.start, claim.end)}
    return len(marked), len(flagged), len(marked & flagged)


def triviaqa(data: Path, home: str) -> Lines:
    stack, peer = mstack.Stack(home=home), _peer("uqlm")
    asked = [q for q in questions.triviaqa("report", data, 180) if q.samples[0].strip()]
    results = [stack.check(q.samples[0], query=q.query, samples=q.samples[1:5]) for q in asked]
    right = [labels.is_right(q.samples[0], q.references) for q in asked]
    yield from _ranking("triviaqa", results, right)
    for name, theirs in peer["scores"].items():
        rows = [
            (not y, r.confidence or 0, theirs[q.id]) for y, r, q in zip(right, results, asked, strict=True)
        ]
        yield f"UQLM's AUROC, {name}", interval([(wrong, p) for wrong, _, p in rows], auroc)
        yield f"gain over UQLM, {name}", interval(rows, gain(auroc))
    yield "UQLM, all four scorers", _cost(peer)


def wikibio(data: Path, home: str) -> Lines:
    """A sentence gets the score of its weakest claim."""
    stack, peer, passages = mstack.Stack(home=home), _peer("selfcheck"), responses.wikibio("report", data)
    results, ours = [stack.check(r.text, samples=r.samples) for r in passages], []
    _keep("wikibio", results, passages)
    for r, result in zip(passages, results, strict=True):
        for start, end in r.parts:
            scores = [
                c.score for c in result.claims if c.start < end and start < c.end and c.score is not None
            ]
            ours.append((r.is_bad(start, end), min(scores, default=0.5)))
    groups = [r.id for r in passages for _ in r.parts]
    yield "sentence AUC-PR", interval(ours, auc_pr, groups)
    yield "share of sentences that are wrong", f"{np.mean([wrong for wrong, _ in ours]):.3f}"
    yield "sentence calibration error", interval(ours, ece, groups)
    for name, scores in peer["scores"].items():
        rows = np.c_[ours, [-p for r in passages for p in scores[r.id]]]
        yield f"SelfCheckGPT-NLI's AUC-PR, {name}", interval(rows[:, ::2], auc_pr, groups)
        yield f"gain over SelfCheckGPT-NLI, {name}", interval(rows, gain(auc_pr), groups)
    yield _seconds(results)
    yield "SelfCheckGPT-NLI", _cost(peer)


def _answered(task: str, stack: mstack.Stack, asked: list[questions.Question]) -> Lines:
    """The model's own "unanswerable" is no answer. Its confidence of 0 would only flatter the figure."""
    pairs = [(stack.answer(q.query, context=q.context), q) for q in asked]
    pairs = [(result, q) for result, q in pairs if result.checked]
    right = [labels.is_right(result.draft or result.text, q.references) for result, q in pairs]
    yield from _ranking(task, [result for result, _ in pairs], right)


def squad2(data: Path, home: str) -> Lines:
    asked = questions.squad("report", data, 400)
    yield from _answered("squad2", mstack.Stack({"defaults": {"seed": 0}}, home=home), asked)
    unread = mstack.Stack({"defaults": {"seed": 0, "checkers": {"reader": None}}}, home=home)
    yield "AUROC without the reader", dict(_answered("squad2-no-reader", unread, asked))["AUROC"]


def hotpotqa(data: Path, home: str) -> Lines:
    """A task that the prior never saw. The context is the paragraphs that hold the supporting facts."""
    asked = []
    for row in responses.rows(data / "hotpotqa" / "distractor.json", "report")[:120]:
        titles = {title for title, _ in row["supporting_facts"]}
        context = ["".join(sentences) for title, sentences in row["context"] if title in titles]
        asked.append(questions.Question(row["_id"], row["question"], context, [row["answer"]]))
    yield from _answered("hotpotqa", mstack.Stack({"defaults": {"seed": 0}}, home=home), asked)


def evouna(data: Path, home: str) -> Lines:
    """Another unseen task, with people's verdicts: GPT-3.5's answer against three other systems'."""
    rows = responses.rows(data / "evouna" / "answers.json", "report")
    others = ("answer_fid", "answer_chatgpt", "answer_gpt4")
    rows = [
        row
        for row in rows
        if not row["improper"]
        and isinstance(row["judge_gpt35"], bool)
        and all(isinstance(row[name], str) and row[name].strip() for name in ("answer_gpt35", *others))
    ][:200]
    stack = mstack.Stack(home=home)
    results = [
        stack.check(r["answer_gpt35"], query=r["question"], samples=[r[n] for n in others]) for r in rows
    ]
    yield from _ranking("evouna", results, [row["judge_gpt35"] for row in rows])


def novelty(data: Path, home: str) -> Lines:
    """After 300 of Banking77's messages, more of them mixed with trivia questions."""
    with (data / "banking77" / "test.csv").open(encoding="utf-8") as file:
        usual = random.Random(0).sample([row["text"] for row in csv.DictReader(file)], 500)
    mixed = [(False, text) for text in usual[300:]] + [
        (True, q.query) for q in questions.triviaqa("report", data, 20)
    ]
    random.Random(0).shuffle(mixed)
    server = Server()
    server.says("Hello!")  # the probe reads only the question
    stack = mstack.Stack(
        {"defaults": {"model": "openai/any", "base_url": server.url, "novelty": True}}, home=home
    )
    for text in usual[:300]:
        stack.answer(text)
    rows = [(is_new, -stack.answer(text).signals["novelty"]) for is_new, text in mixed]
    server.close()
    yield "AUROC for a question from elsewhere", interval(rows, auroc)
    for name, kind in (("usual questions flagged", False), ("other questions flagged", True)):
        flags = [-score > UNFAMILIAR for is_new, score in rows if is_new == kind]
        yield name, f"{sum(flags)} of {len(flags)}"
