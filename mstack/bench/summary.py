"""Computing a run's figures from its folder, as JSON. Nothing here calls a model or runs a model's code."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mstack.bench import advice, examples, targets
from mstack.bench.baselines import applies, base, judge_gate
from mstack.bench.compare import Comparison
from mstack.bench.figures import Json
from mstack.bench.folder import Folder, Settings
from mstack.bench.questions import in_first_half
from mstack.bench.record import VOTERS
from mstack.bench.sheet import Sheet
from mstack.bench.shifts import PUBLIC
from mstack.bench.sources import Data
from mstack.bench.suites import FILE, LEAST_ROWS, QUESTION, Suite
from mstack.bench.tasks import TASKS, Task, loaded
from mstack.errors import InputError
from mstack.learn.measures import Estimate
from mstack.report.wording import OURS
from mstack.version import __version__

VERSION = 1
_SELDOM = 0.2  # under this accuracy, the report warns that the model is seldom right


def summarise(
    run: Path, data_folder: Path | None, names: Sequence[str] | None = None, rehearses: bool = False
) -> Json:
    """All the figures of a run, for the named tasks or for every task.

    A rehearsal reads no test row: half of the fitting rows stand in for them.
    """
    if not (run / "run.json").exists():
        raise InputError(f"{run} is not a run of mstack bench: it has no run.json.")
    folder, data = Folder(run), Data(data_folder)
    tasks, notes = {}, list(folder.manifest.notes)
    notes += ["This is a rehearsal on the fitting rows. Half of them stand in for the test rows."] * rehearses
    for name in names or folder.manifest.tasks:
        settings = folder.manifest.tasks[name].model_copy(update={"shifts": []} if rehearses else {})
        suite, *shifts = _suites(folder, name, settings, data)
        if rehearses:
            halved = [replace(q, fits=in_first_half(q)) for q in suite.questions if q.fits]
            suite = replace(suite, questions=halved)
        entries, verdicts = folder.entries(name), folder.verdicts(name)
        fitting, test = (Sheet(suite, fits, entries, verdicts) for fits in (True, False))
        if min(len(fitting), len(test)) < LEAST_ROWS:
            notes.append(
                f"{name} is left out: {len(fitting)} fitting rows and {len(test)} test rows are recorded "
                f"that match the data, and each part needs {LEAST_ROWS}."
            )
            continue
        comparison = Comparison(fitting, test, settings)
        sheets = [Sheet(s, False, folder.entries(s.name), folder.verdicts(s.name)) for s in shifts]
        tasks[name] = _task_figures(comparison, settings, dict(zip(settings.shifts, sheets, strict=True)))
        tasks[name]["grader_check"] = examples.grader(suite, test, verdicts)
        if not rehearses and (unused := len(entries) - len(fitting) - len(test)):
            tasks[name]["notes"].append(
                f"{unused} recorded rows are left out: they are ungraded, or not in the data."
            )
    if not tasks:
        raise InputError(f"There is nothing to report in {run}. {' '.join(notes)}".strip())
    tasks = _as_json(tasks)
    return {
        "version": VERSION,
        "mstack": __version__,
        "notes": notes,
        "targets": targets.of(tasks),
        "tasks": tasks,
    }


def _suites(folder: Folder, name: str, settings: Settings, data: Data) -> Iterator[Suite]:
    """Yield a recorded task's own suite, and then those of its shifts."""
    if settings.task != FILE:
        if settings.task not in TASKS:
            raise InputError(
                f"{folder.path} names the task '{settings.task}', which this M-Stack does not have."
            )
        suite = Suite(name, TASKS[settings.task], loaded(TASKS[settings.task].load, data))
        yield from (suite, *(suite.shifted_by(shift, data) for shift in settings.shifts))
        return

    def stored(name: str) -> Suite:
        return Suite(
            name, Task(name), folder.read(f"{name}.questions", QUESTION), settings.fingerprint.get("grader")
        )

    yield (suite := stored(name))
    yield from (suite.shifted_by(s, data) if s in PUBLIC else stored(f"{name}+{s}") for s in settings.shifts)


def _caveats(test: Sheet, settings: Settings) -> Iterator[str]:
    """Yield notes on what a reader could not tell from the figures."""
    first, answerable = base(test), sum(question.references != () for question in test.questions)
    if (accuracy := first.right.sum() / max(answerable, 1)) < _SELDOM:
        yield f"The model is seldom right here: {accuracy:.0%} of its first answers. Few are left to keep."
    if first.has.any() and np.isnan(first.confidence).all():
        yield "There are no token probabilities, so Base has no confidence and ranks its answers at random."
    if 0 < (unjudged := int((first.has & np.isnan(judge_gate(test).confidence)).sum())) < first.has.sum():
        yield f"The judge gave no verdict on {unjudged} first answers. Judge-Gate ranks those lowest."
    short = sum(0 < len(entry.samples) < VOTERS for entry in test.entries)
    if short and applies("Self-Consistency", test):
        yield f"{short} questions got fewer than {VOTERS} samples, and Self-Consistency votes with those."
    if not test.independent.all():
        yield (
            "Some rows share a source. The bootstrap and the bounds allow for that, but McNemar's test and "
            "the intervals of plain rates do not, and are too sure."
        )
    for suite, count in settings.failed.items():
        yield f"{count} rows of {suite} failed, and are left out. They may be the hard ones."
    if settings.mixes_code:
        yield "M-Stack's signal code changed while this task was recorded."


def _task_figures(comparison: Comparison, settings: Settings, shifts: dict[str, Sheet]) -> Json:
    test, full = comparison.test, comparison.full(comparison.test)
    by_shift = {name: comparison.shift(sheet) for name, sheet in shifts.items() if len(sheet)}
    return {
        **settings.model_dump(include={"task", "model", "judge", "grader", "recorded", "mstack"}),
        "title": test.task.title,
        "credit": test.task.credit,
        "hallucination": test.task.hallucination,
        "counts": test.task.counts,
        "fitting_rows": len(comparison.fitting),
        "n": len(test),
        "unanswerable": sum(question.references == () for question in test.questions),
        "notes": [*settings.notes, *_caveats(test, settings), *_unaffordable(test)],
        "needs_the_judge": any(entry.is_judged_first for entry in test.entries),
        **comparison.systems(),
        "calibration": comparison.calibration(),
        "frontier": comparison.frontier(),
        "overhead": comparison.overhead(),
        "caps": comparison.caps(),
        "ablations": comparison.ablations(),
        "shifts": by_shift,
        "worst_shift": {measure: _worst(by_shift, measure) for measure in ("ece", "aurc", "risk")},
        "citations": examples.citations(test, full),
        "examples": examples.examples(test, full),
        "route": advice.route_figures(comparison.fitting, test, settings.route),
    }


def _unaffordable(test: Sheet) -> Iterator[str]:
    """Yield a note if some answers need the judge, which M-Stack cannot pay for at a baseline's cost."""
    if waiting := sum(entry.is_judged_first for entry in test.entries):
        yield (
            f"{waiting} of {len(test)} answers may not go out before the judge reads them, so M-Stack "
            "withholds them at the cost of a baseline that calls no judge. The table of your route, at the "
            "end, has no such limit."
        )


def _worst(shifts: Json, measure: str) -> str | None:
    """The name of the shift on which M-Stack does worst by a measure."""
    known = {name: value for name, one in shifts.items() if math.isfinite(value := one[OURS][measure].value)}
    return max(known, key=known.__getitem__, default=None)


def _as_json(value: Any) -> Any:
    """Convert a value to JSON data, in which what could not be measured is null."""
    if isinstance(value, Estimate):
        return _as_json(value._asdict()) if math.isfinite(value.value) else None
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    return value
