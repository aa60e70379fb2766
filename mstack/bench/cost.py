"""A dry run: what recording a benchmark's rows would cost, worked out with no call to a model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mstack.bench.folder import Folder
from mstack.bench.jobs import Job, planned, register_task
from mstack.bench.questions import Question
from mstack.config import Endpoint, Route
from mstack.providers.base import estimate_tokens, text_of

GUESSED_ANSWER = 200  # tokens
_PASSAGE = 150  # tokens
_TEMPLATE = 60  # tokens of a short prompt's own words
_MOST_SHOWN = 8000  # tokens of documents that the claims judge reads for a given response


class _Call(NamedTuple):
    """One call that a question may take."""

    payer: str  # "model", "judge" or "grader"
    endpoint: Endpoint
    read: float
    written: float
    is_certain: bool = True


def dry_run(name: str, route: Route, job: Job) -> dict[str, Any]:
    """For each task, how many rows are still to be recorded, and the least and the most that they take."""
    plans, folder, tasks = planned(name, route, job), Folder(job.out), {}
    for plan in plans:
        register_task(folder, plan)  # it refuses what the run would, and nothing is saved
        waiting = [
            question
            for suite, rows in zip(plan.suites, plan.rows, strict=True)
            for done in [folder.entries(suite.name)]
            for question in rows
            if question.key not in done
        ]
        is_own = bool(plan.suites[0].own_grader)
        calls = [call for question in waiting for call in _calls(plan.route, question, is_own)]
        tasks[plan.suites[0].name] = {
            "rows": sum(map(len, plan.rows)),
            "to_record": len(waiting),
            "guesses_answers": any(not question.request.given for question in waiting),
            "notes": plan.settings.notes,
            "samples": plan.route.sample_sizes[-1],
            "costs": {
                payer: _range([call for call in calls if call.payer == payer])
                for payer in dict.fromkeys(call.payer for call in calls)
            },
            "total": _range(calls) | {"model": ""},
        }
    return {"version": 1, "dry_run": True, "tasks": tasks}


def _range(calls: Sequence[_Call]) -> dict[str, Any]:
    """The calls, tokens and dollars, each as its least and its most. With no price, dollars are None."""
    both = [[call for call in calls if call.is_certain], calls]
    dollars = [list(map(_dollars, some)) for some in both]
    return {
        "model": ", ".join(dict.fromkeys(call.endpoint.model for call in calls)),
        "calls": list(map(len, both)),
        "tokens": [round(sum(call.read + call.written for call in some)) for some in both],
        "dollars": None if None in dollars[1] else [sum(filter(None, some)) for some in dollars],
    }


def _dollars(call: _Call) -> float | None:
    if price := call.endpoint.price:
        return (call.read * price.input + call.written * price.output) / 1e6
    return 0.0 if call.endpoint.model.startswith("local/") else None


def _calls(route: Route, question: Question, is_own: bool) -> Iterator[_Call]:
    """The calls of one question. Those that are not certain come when samples differ and claims fail."""
    request, model, judge = question.request, route.endpoint(), route.judge or route.endpoint()
    generates, rounds = not request.given, len(route.sample_sizes)
    answer = estimate_tokens(request.given[0]) if request.given else GUESSED_ANSWER
    answer = min(answer, route.answer_tokens or answer) if generates else answer
    most = route.passages * _PASSAGE if generates or not route.judges_claims else _MOST_SHOWN
    prompt = sum(estimate_tokens(text_of(message.get("content"))) for message in request.messages)
    prompt += 0 if request.are_in_messages else min(_source_tokens(question, most), most)
    drafts, mends = (rounds, rounds * (route.revise != "never")) if generates else (1, 0)
    if generates:
        asked, samples = _TEMPLATE + prompt, route.sample_sizes[-1]
        if route.paths:
            paths = (route.paths[i % len(route.paths)] for i in range(samples))
            yield from (_Call("model", path.endpoint(), asked, answer) for path in paths)
        else:
            yield _Call("model", model, asked, answer * samples)
        mend = estimate_tokens(route.prompt("mend")) + prompt + answer
        yield from [_Call("model", model, mend, answer, False)] * (mends + 1)  # and one whole rewrite
    if route.has_judge(generates):
        gate = _Call("judge", judge, _TEMPLATE + prompt + answer, 1)
        own = estimate_tokens(route.prompt("claims")) + prompt + answer
        # A verdict on each claim is about as long as the reply.
        verdict = _Call("judge", judge, own, _TEMPLATE + answer) if route.judges_claims else gate
        yield from (gate, verdict._replace(is_certain=route.judges_claims))
        yield from [verdict._replace(is_certain=False)] * (drafts + mends if generates else 1)
    if is_own and not isinstance(route.grader, str) and not (request.given and question.verdicts):
        grade = _Call("grader", route.grader, _TEMPLATE + estimate_tokens(request.question) + 2 * answer, 1)
        yield grade
        yield from [grade._replace(is_certain=False)] * (drafts + mends + 2) * generates


def _source_tokens(question: Question, unknown: int) -> int:
    """The tokens of a question's sources. A file, a folder or a retriever is taken to have `unknown`."""
    request = question.request
    sources = (request.sources or {}).values()
    known = sum(unknown if isinstance(source, Path) else estimate_tokens(source) for source in sources)
    return known + unknown * (request.retrieved is not None and not sources)
