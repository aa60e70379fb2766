"""Recording and grading a benchmark. Each result is stored as it comes, so a stopped run resumes."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from mstack.bench.entries import Entry
from mstack.bench.folder import Folder, Settings
from mstack.bench.questions import Question, from_user, shuffled
from mstack.bench.record import VOTERS, record
from mstack.bench.shifts import DERIVED, PUBLIC
from mstack.bench.sources import Data
from mstack.bench.suites import FILE, LEAST_ROWS, QUESTION, Suite, answers_of
from mstack.bench.tasks import TASKS, Task, loaded
from mstack.config import Route
from mstack.engine import Engine
from mstack.errors import ConfigError, InputError, MStackError, OutOfTime, ProviderError, did_you_mean
from mstack.files import only_one, user_path
from mstack.learn.fingerprint import changed, fingerprint
from mstack.learn.graders import check_grader, grade, grader_name
from mstack.offline.collect import Watch, workers_for
from mstack.runtime.threads import compute
from mstack.runtime.workers import each
from mstack.text.documents import Context
from mstack.version import __version__

_FAILURES_IN_A_ROW = 5


@dataclass(frozen=True)
class Job:
    tasks: Sequence[str]  # built-in names, or paths of question files
    out: Path
    data: Path | None = None
    context: Context | None = None
    fit: int | None = None  # the most rows of each part
    test: int | None = None
    shifts: Sequence[str] = ()
    shift_rows: int = 100
    run_code: bool = False
    fetch: bool = False
    note: str | None = None


async def bench(engine: Engine, name: str, route: Route, job: Job, watch: Watch) -> list[str]:
    """The tasks' names in the run. All that can be refused is refused before anything is spent."""
    for shift in set(job.shifts) - {*DERIVED, *PUBLIC}:
        raise InputError(f"Unknown shift '{shift}'. Use {', '.join([*DERIVED, *PUBLIC])}.")
    if any(most is not None and most < LEAST_ROWS for most in (job.fit, job.test or None)):
        raise InputError(f"--fit and --test must be at least {LEAST_ROWS}, or --test 0 for a rehearsal.")
    if job.out.exists() and not (job.out / "run.json").exists() and _holds_other_files(job.out):
        raise InputError(f"{job.out} is not a run of mstack bench. Name a new folder with --out.")
    data = Data(job.data, job.fetch)
    plans = [await asyncio.to_thread(_plan, task, route, job, data) for task in job.tasks]
    if len({plan.suites[0].name for plan in plans}) < len(plans):
        raise InputError("Two of the tasks have one name. Rename one of the files.")
    try:
        job.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {job.out}: {error.strerror}.") from None
    with only_one(job.out / ".lock", f"Another mstack bench is writing to {job.out}."):
        folder = Folder(job.out)
        for plan in plans:
            _enter(folder, plan)
        if job.note and job.note not in folder.manifest.notes:
            folder.manifest.notes.append(job.note)
        folder.save()
        for plan in plans:
            for note in plan.settings.notes:
                watch.tell(note)
            for suite, rows in zip(plan.suites, plan.rows, strict=True):
                await _Worker(engine, name, plan.route, suite, folder, watch).run(rows)
    return [plan.suites[0].name for plan in plans]


def _holds_other_files(out: Path) -> bool:
    return not out.is_dir() or any(not path.name.startswith(".") for path in out.iterdir())


@dataclass(frozen=True)
class _Plan:
    route: Route
    settings: Settings
    suites: list[Suite]  # the task's own, and then its shifts
    rows: list[list[Question]]  # those of each suite that this job records


def _plan(wanted: str, route: Route, job: Job, data: Data) -> _Plan:
    changes: dict[str, object] = {"samples": tuple(sorted({1, VOTERS, *route.samples})), "docs": ()}
    notes: list[str] = []
    if task := TASKS.get(wanted):
        if task.verifiers and not job.run_code:
            raise InputError(
                f"{wanted} runs code that the model writes. It runs in a child process with limits, "
                "which is no security boundary. Pass --run-code to allow it."
            )
        changes["verifiers"] = tuple(dict.fromkeys((*route.verifiers, *task.verifiers)))
        suite = Suite(wanted, task, loaded(task.load, data))
    elif (path := user_path(wanted)).exists() or path.suffix:
        check_grader(route)
        questions, notes = from_user(path, route, job.context)
        name = re.sub(r"[^\w-]", "_", path.name)[:80]
        suite = Suite(name, Task(name), shuffled(questions), fingerprint(route)["grader"])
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
    shifts = [suite.under(shift, data) for shift in dict.fromkeys(job.shifts)]
    for shift, found in zip(dict.fromkeys(job.shifts), shifts, strict=True):
        if not found.questions or (shift in PUBLIC and fitting[0].request.given):
            raise InputError(
                f"The shift {shift} fits no row of {wanted}. docs/bench.md says what each one needs."
            )
    route = route.model_copy(update=changes)
    is_given = bool(fitting[0].request.given)
    settings = Settings(
        task=wanted if task else FILE,
        model="given responses"
        if is_given
        else ", ".join(dict.fromkeys(p.model for p in route.paths or [route])),
        judge=route.judge.model if route.judge else "none" if is_given else route.model,
        grader=task.grader if task else "the file's labels" if fitting[0].verdicts else grader_name(route),
        max_tokens=route.budget.max_tokens,
        citation_gate=route.citation_gate,
        fingerprint=fingerprint(route),
        recorded=date.today().isoformat(),
        mstack=__version__,
        shifts=list(dict.fromkeys(job.shifts)),
        notes=notes,
    )
    most = 0 if job.test == 0 else job.shift_rows
    wanted_rows = [fitting[: job.fit] + testing[: job.test], *(shift.questions[:most] for shift in shifts)]
    return _Plan(route, settings, [suite, *shifts], wanted_rows)


def _enter(folder: Folder, plan: _Plan) -> None:
    """Rows of one task must come from one system. Another grader only marks the same answers again."""
    name, settings = plan.suites[0].name, plan.settings
    if (before := folder.manifest.tasks.get(name)) and folder.entries(name):
        differences = set(changed(before.fingerprint, settings.fingerprint)) - {"grader", "signal code"}
        if differences:
            raise InputError(
                f"{folder.path} holds {name} with other settings ({', '.join(sorted(differences))}). "
                "Name a new folder with --out."
            )
        settings = settings.model_copy(
            update={
                "recorded": before.recorded,
                "shifts": list(dict.fromkeys(before.shifts + settings.shifts)),
            }
        )
    folder.manifest.tasks[name] = settings


class _Worker:
    def __init__(
        self, engine: Engine, name: str, route: Route, suite: Suite, folder: Folder, watch: Watch
    ) -> None:
        self._engine, self._name, self._route = engine, name, route
        self._suite, self._folder, self._watch = suite, folder, watch

    async def run(self, rows: Sequence[Question]) -> None:
        suite, folder = self._suite, self._folder
        folder.pack(suite.name)
        if suite.own_grader:  # the report then needs neither the file nor its documents
            bare = (replace(q, request=replace(q.request, sources=None)) for q in suite.questions)
            folder.replace(f"{suite.name}.questions", map(QUESTION.dump_json, bare))
        entries, verdicts = folder.entries(suite.name), folder.verdicts(suite.name)
        waiting = [q for q in rows if q.key not in entries or self._ungraded(q, entries, verdicts)]
        known = await asyncio.to_thread(self._engine.traffic.of, self._name, self._route)
        failures, in_a_row = list[MStackError](), 0

        async def one(question: Question) -> None:
            nonlocal in_a_row
            try:
                if question.key not in entries:
                    entry = await record(self._engine, self._route, known, question, bool(suite.own_grader))
                    folder.add_entry(suite.name, entries.setdefault(question.key, entry))
                for key, answer in self._ungraded(question, entries, verdicts).items():
                    folder.add_verdict(suite.name, key, await self._grade(question, answer))
                in_a_row = 0
            except (InputError, OutOfTime, ProviderError) as error:
                failures.append(error)
                in_a_row += 1
                is_final = isinstance(error, ConfigError) or getattr(error, "permanent", False)
                if is_final or in_a_row >= _FAILURES_IN_A_ROW:
                    raise

        total = len(rows)
        self._watch.tell(f"{suite.name}: {len(waiting):,} of {total:,} rows are to be recorded or graded.")
        with self._watch.progress(total, total - len(waiting)) as advance:
            await each(one, waiting, workers_for(self._route), advance)
        folder.pack(suite.name)
        if failures:
            self._watch.tell(f"{len(failures)} rows failed. A new run tries them again. {failures[-1]}")

    def _ungraded(
        self, question: Question, entries: dict[str, Entry], done: dict[str, bool | None]
    ) -> dict[str, str]:
        answers = (*answers_of(question, entries[question.key]), *question.audit)
        keys = {self._suite.verdict_key(question, answer): answer for answer in answers}
        return {key: answer for key, answer in keys.items() if key and key not in done}

    async def _grade(self, question: Question, answer: str) -> bool | None:
        if self._suite.task.dear:
            return await compute(self._suite.task.dear, question, answer)
        request = question.request
        return await grade(
            self._route, self._engine.meter, request.question, answer, question.references or ()
        )
