"""Recording and grading a benchmark. Each result is stored as it comes, so a stopped run resumes."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from mstack.bench.entries import Entry, RouteSettings
from mstack.bench.folder import Folder
from mstack.bench.jobs import Job, planned, register_task
from mstack.bench.questions import Question
from mstack.bench.record import record
from mstack.bench.suites import QUESTION, Suite, answers_of
from mstack.config import Route
from mstack.errors import ConfigError, InputError, MStackError, OutOfTime, ProviderError
from mstack.files import only_one
from mstack.learn.collect import Watch, workers_for
from mstack.learn.engine import LearningEngine
from mstack.learn.labels.graders import grade
from mstack.runtime.threads import compute
from mstack.runtime.workers import each

_FAILURES_IN_A_ROW = 5


async def bench(engine: LearningEngine, name: str, route: Route, job: Job, watch: Watch) -> list[str]:
    """Record and grade a job's tasks in its folder, and return their names in the run."""
    route = await asyncio.to_thread(engine.changes.applied, name, route)
    plans = await asyncio.to_thread(planned, name, route, job)
    try:
        job.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {job.out}: {error.strerror}.") from None
    with only_one(job.out / ".lock", f"Another mstack bench is writing to {job.out}."):
        folder = Folder(job.out)
        for plan in plans:
            register_task(folder, plan)
        if job.note and job.note not in folder.manifest.notes:
            folder.manifest.notes.append(job.note)
        folder.save()
        for plan in plans:
            for note in plan.settings.notes:
                watch.tell(note)
            for suite, rows in zip(plan.suites, plan.rows, strict=True):
                own = plan.settings.own if suite is plan.suites[0] else None
                failed = await _SuiteRunner(engine, name, plan.route, suite, folder, watch).run(rows, own)
                settings = folder.manifest.tasks[plan.suites[0].name]
                settings.failed = {of: n for of, n in (settings.failed | {suite.name: failed}).items() if n}
                folder.save()
    return [plan.suites[0].name for plan in plans]


class _SuiteRunner:
    """Records and grades the rows of one suite."""

    def __init__(
        self, engine: LearningEngine, name: str, route: Route, suite: Suite, folder: Folder, watch: Watch
    ) -> None:
        self._engine, self._name, self._route = engine, name, route
        self._suite, self._folder, self._watch = suite, folder, watch

    async def run(self, rows: Sequence[Question], own: RouteSettings | None) -> int:
        """Record and grade the rows that are not done yet, and return how many failed."""
        suite, folder = self._suite, self._folder
        folder.pack(suite.name)
        if suite.own_grader:  # the report then needs neither the file nor its documents
            bare = (replace(q, request=replace(q.request, sources=None)) for q in suite.questions)
            folder.replace(f"{suite.name}.questions", map(QUESTION.dump_json, bare))
        entries, verdicts = folder.entries(suite.name), folder.verdicts(suite.name)
        waiting = [q for q in rows if q.key not in entries or self._ungraded(q, entries, verdicts)]
        traffic = await asyncio.to_thread(self._engine.traffic.of, self._name, self._route)
        failures, in_a_row, unstarted = list[MStackError](), 0, len(waiting)

        async def one(question: Question) -> None:
            nonlocal in_a_row, unstarted
            unstarted -= 1
            try:
                if question.key not in entries:
                    keeps_text = bool(suite.own_grader)
                    entry = await record(self._engine, self._route, traffic, question, keeps_text, own)
                    folder.add_entry(suite.name, entries.setdefault(question.key, entry))
                for key, answer in self._ungraded(question, entries, verdicts).items():
                    folder.add_verdict(suite.name, key, await self._grade(question, answer))
                in_a_row = 0
            except (InputError, OutOfTime, ProviderError) as error:
                failures.append(error)
                # A row's own fault is no sign of an outage: a resumed run may have only bad rows left.
                is_rows_fault = isinstance(error, InputError | OutOfTime) or getattr(error, "status", None)
                in_a_row += not (is_rows_fault and entries)
                is_final = isinstance(error, ConfigError) or getattr(error, "permanent", False)
                if is_final:
                    raise
                # Rows that back off end last, so failures in a row at the end are no sign of an outage.
                if in_a_row >= _FAILURES_IN_A_ROW and (unstarted or not entries):
                    error.args = (f"{error} {in_a_row} rows failed in a row. Run the same command to go on.",)
                    raise

        total = len(rows)
        self._watch.tell(f"{suite.name}: {len(waiting):,} of {total:,} rows are to be recorded or graded.")
        with self._watch.progress(total, total - len(waiting)) as advance:
            await each(one, waiting, workers_for(self._route), advance)
        folder.pack(suite.name)
        if failures:
            self._watch.tell(f"{len(failures)} rows failed. A new run tries them again. {failures[-1]}")
        return len(failures)

    def _ungraded(
        self, question: Question, entries: dict[str, Entry], done: dict[str, bool | None]
    ) -> dict[str, str]:
        """A question's answers that need a stored verdict and have none yet, by the verdict's key."""
        answers = (*answers_of(question, entries[question.key]), *question.audit)
        keys = {self._suite.verdict_key(question, answer): answer for answer in answers}
        return {key: answer for key, answer in keys.items() if key and key not in done}

    async def _grade(self, question: Question, answer: str) -> bool | None:
        if self._suite.task.costly_grader:
            return await compute(self._suite.task.costly_grader, question, answer)
        request = question.request
        return await grade(
            self._route, self._engine.meter, request.question, answer, question.references or ()
        )
