"""Planning what a `mstack bench` job records. Bad input is refused here, before anything is spent."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from statistics import median

from mstack.bench import labels
from mstack.bench.folder import Folder, Settings
from mstack.bench.questions import Question, from_user, in_first_half, shuffled
from mstack.bench.record import VOTERS
from mstack.bench.shifts import DERIVED, PUBLIC
from mstack.bench.sources import Data
from mstack.bench.suites import FILE, LEAST_ROWS, Suite
from mstack.bench.tasks import TASKS, Task, loaded
from mstack.bench.trials import settings_of
from mstack.config import Route
from mstack.errors import InputError, did_you_mean
from mstack.files import user_path
from mstack.learn.identity import BEHAVIOUR, changed, manifest
from mstack.learn.labels.graders import grader_name, validate_grader
from mstack.loop.engine import require_hosted_checks
from mstack.text.documents.sources import Context
from mstack.version import __version__

_LONGEST_MATCHED = 40  # characters in a reference that an answer is likely to repeat


@dataclass(frozen=True)
class Job:
    """The arguments of one `mstack bench` command."""

    tasks: Sequence[str]  # built-in names, or paths of question files
    out: Path
    data: Path | None = None
    context: Context | None = None
    fit: int | None = None  # the most fitting rows to record; `test` is the same for test rows
    test: int | None = None
    shifts: Sequence[str] = ()
    shift_rows: int = 100
    run_code: bool = False
    fetch: bool = False
    note: str | None = None
    sources_in_messages: bool = True


@dataclass(frozen=True)
class Plan:
    """What to record for one task, and the route to record it with."""

    route: Route
    settings: Settings
    suites: list[Suite]  # the task's own, and then its shifts
    rows: list[list[Question]]  # those of each suite that this job records


def planned(name: str, route: Route, job: Job) -> list[Plan]:
    """Validate a job, and return a plan for each of its tasks."""
    for shift in set(job.shifts) - {*DERIVED, *PUBLIC}:
        raise InputError(f"Unknown shift '{shift}'. Use {', '.join([*DERIVED, *PUBLIC])}.")
    if any(most is not None and most < LEAST_ROWS for most in (job.fit, job.test or None)):
        raise InputError(f"--fit and --test must be at least {LEAST_ROWS}, or --test 0 for a rehearsal.")
    if job.out.exists() and not (job.out / "run.json").exists() and _holds_other_files(job.out):
        raise InputError(f"{job.out} is not a run of mstack bench. Name a new folder with --out.")
    data = Data(job.data, job.fetch)
    plans = [_plan(task, name, route, job, data) for task in job.tasks]
    if len({plan.suites[0].name for plan in plans}) < len(plans):
        raise InputError("Two of the tasks have one name. Rename one of the files.")
    return plans


def _holds_other_files(out: Path) -> bool:
    return not out.is_dir() or any(not path.name.startswith(".") for path in out.iterdir())


def _plan(wanted: str, route_name: str, route: Route, job: Job, data: Data) -> Plan:
    """The plan for one task, where `wanted` is a built-in task's name or the path of a question file."""
    changes: dict[str, object] = {"samples": tuple(sorted({1, VOTERS, *route.samples}))}
    changes |= {"docs": (), "beliefs": {}}  # each question brings its own sources
    notes: list[str] = []
    if task := TASKS.get(wanted):
        if task.verifiers and not job.run_code:
            raise InputError(
                f"{wanted} runs code that the model writes. It runs in a child process with limits, "
                "which is no security boundary. Pass --run-code to allow it."
            )
        if task.costly_grader is labels.is_true:
            validate_grader(route.model_copy(update={"grader": "nli"}))
        changes["retriever"] = None
        changes["verifiers"] = tuple(dict.fromkeys((*route.verifiers, *task.verifiers)))
        suite = Suite(wanted, task, loaded(task.load, data))
    elif (path := user_path(wanted)).exists() or path.suffix:
        validate_grader(route)
        questions, notes = from_user(path, route, job.context, job.sources_in_messages)
        notes += _pitfalls(questions, route)
        name = re.sub(r"[^\w-]", "_", path.name)[:80]
        suite = Suite(name, Task(name), shuffled(questions), manifest(route)["grader"])
    else:
        raise InputError(
            f"'{wanted}' is no file or task.{did_you_mean(wanted, TASKS)} Tasks: {', '.join(TASKS)}."
        )
    fitting, testing = ([q for q in suite.questions if q.fits == fits] for fits in (True, False))
    if min(len(fitting), len(testing)) < LEAST_ROWS:
        raise InputError(
            f"{wanted} has {len(fitting)} fitting rows and {len(testing)} test rows, and each part needs "
            f"at least {LEAST_ROWS}. Some hundreds of labelled rows give a useful comparison."
        )
    first_half = sum(map(in_first_half, fitting[: job.fit]))
    if job.test == 0 and min(first_half, len(fitting[: job.fit]) - first_half) < LEAST_ROWS:
        raise InputError(f"A rehearsal halves the fitting rows, and each half needs at least {LEAST_ROWS}.")
    shifts = [suite.shifted_by(shift, data) for shift in dict.fromkeys(job.shifts)]
    for shift, found in zip(dict.fromkeys(job.shifts), shifts, strict=True):
        if not found.questions or (shift in PUBLIC and fitting[0].request.given):
            raise InputError(
                f"The shift {shift} fits no row of {wanted}. docs/reference/bench.md says what each needs."
            )
    is_given = bool(fitting[0].request.given)
    if not route.local_checks:
        require_hosted_checks(route, not is_given)
    own, route = settings_of(route, not is_given), route.model_copy(update=changes)
    settings = Settings(
        task=wanted if task else FILE,
        model="given responses"
        if is_given
        else ", ".join(dict.fromkeys(p.model for p in route.paths or [route])),
        judge=route.judge.model if route.judge else "none" if is_given else route.model,
        grader=task.grader if task else "the file's labels" if fitting[0].verdicts else grader_name(route),
        max_tokens=route.budget.max_tokens,
        citation_gate=route.citation_gate,
        # The time cap is left out: a longer one lets failed rows be retried, and changes no other row.
        fingerprint=manifest(route) | {"caps": str(route.budget.max_tokens)},
        recorded=date.today().isoformat(),
        mstack=__version__,
        shifts=list(dict.fromkeys(job.shifts)),
        notes=notes,
        route=route_name,
        own=own,
    )
    most = 0 if job.test == 0 else job.shift_rows
    wanted_rows = [fitting[: job.fit] + testing[: job.test], *(shift.questions[:most] for shift in shifts)]
    return Plan(route, settings, [suite, *shifts], wanted_rows)


def _pitfalls(questions: Sequence[Question], route: Route) -> Iterator[str]:
    """Yield a note for each way in which a run on a user's file would not measure what they expect."""
    if questions[0].request.given and not route.judge and route.has_capable_judge and route.has_judge(True):
        yield (
            "The route names no judge, so these responses get no judge, as with mstack.check. To measure the "
            f"one that the wrapper and mstack.answer use, set judge: {route.model}."
        )
    shortest = [min(map(len, q.references)) for q in questions if q.references and not q.verdicts]
    if route.grader == "match" and shortest and median(shortest) > _LONGEST_MATCHED:
        yield (
            "The references are long, and the grader `match` passes only answers that use their words. "
            "Shorten them to the bare fact, or name a model as the route's grader."
        )


def register_task(folder: Folder, plan: Plan) -> None:
    """Add a task's settings to the run, or refuse if the run holds that task's rows under other settings.

    The rows of one task must come from one system. Another grader is allowed, as it only marks the same
    answers again. A new version of the code is allowed too, and is noted in `mixes_code`.
    """
    name, settings = plan.suites[0].name, plan.settings
    if (before := folder.manifest.tasks.get(name)) and (entries := folder.entries(name)):
        differences = set(changed(before.fingerprint, settings.fingerprint))
        differences |= {
            key for key, value in (before.own or {}).items() if value != (settings.own or {}).get(key)
        }
        if not any(question.key in entries for question in plan.suites[0].questions):
            differences.add("questions or documents")
        if refused := sorted(differences - {"grader", *BEHAVIOUR}):
            raise InputError(
                f"{folder.path} holds {name} with other settings ({', '.join(refused)}). "
                "Name a new folder with --out."
            )
        adds_rows = any(question.key not in entries for question in plan.rows[0]) or settings.shifts
        settings.recorded, settings.failed = before.recorded, before.failed
        settings.shifts = list(dict.fromkeys(before.shifts + settings.shifts))
        settings.mixes_code = before.mixes_code or bool(adds_rows and differences & BEHAVIOUR)
        if not adds_rows:
            settings.fingerprint = before.fingerprint | {"grader": settings.fingerprint["grader"]}
    folder.manifest.tasks[name] = settings
