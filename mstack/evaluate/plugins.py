"""The verifiers and signals that a route lists by name."""

from __future__ import annotations

import functools
import importlib.util
import math
import os
import pkgutil
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mstack.config import Route
from mstack.episode import Candidate, Step
from mstack.errors import CheckerError, ConfigError
from mstack.evaluate.verifiers.arithmetic import arithmetic
from mstack.evaluate.verifiers.code import python, python_examples, python_tests, tested
from mstack.evaluate.verifiers.doses import doses
from mstack.evaluate.verifiers.imports import python_imports
from mstack.runtime.clock import setup

Plugin = Callable[[Candidate], Any]

_OURS: list[Plugin] = [arithmetic, doses, python, python_imports, python_examples, python_tests, tested]
BUILT_IN = {plugin.__name__: plugin for plugin in _OURS}


def load_all(route: Route) -> None:
    """Load a route's plug-ins now, so that a wrong name raises ConfigError before anything is spent."""
    with setup():
        for name in (
            *route.verifiers,
            *route.tool_verifiers,
            *(signal.use for signal in route.signals.values()),
        ):
            load(name)


def verify(route: Route, candidate: Candidate) -> tuple[Step, ...]:
    """The steps that the route's verifiers give for a candidate. Tool calls go to its `tool_verifiers`."""
    return tuple(
        step
        for name in (route.tool_verifiers if candidate.tool_calls else route.verifiers)
        for step in _call(name, candidate, functools.partial(_steps, name, candidate.text))
    )


def _steps(name: str, answer: str, found: Any) -> list[Step]:
    """Validate what a verifier returned, and place each step in the answer.

    The steps hold plain floats and strings, whatever types the verifier used.
    """
    steps = [] if found is None else list(found)
    if not all(isinstance(step, Step) and 0 <= step.score <= 1 for step in steps):
        raise TypeError("a verifier must give mstack.Step objects with scores from 0 to 1")
    plain = []
    for step in steps:
        text, by = str(step.text), name.rpartition(os.sep)[2]
        start = answer.find(text, step.start or 0) if text else -1
        at, end = (start, start + len(text)) if start >= 0 else (None, None)
        plain.append(
            Step(text, float(step.score), str(step.rationale), list(map(str, step.flags)), at, end, by)
        )
    return plain


def own_signals(route: Route, candidate: Candidate) -> dict[str, float]:
    """The route's own signals for a candidate, each named `own.LABEL`. Only finite numbers are kept."""
    signals = {}
    for label, signal in route.signals.items():
        value = _call(signal.use, candidate, lambda value: None if value is None else float(value))
        if value is not None and math.isfinite(value):
            signals[f"own.{label}"] = value
    return signals


def _call(name: str, candidate: Candidate, read: Callable[[Any], Any]) -> Any:
    """Run a plug-in and convert its result with `read`. A failure of either raises CheckerError."""
    plugin = load(name)
    try:
        return read(plugin(candidate))
    except (Exception, SystemExit) as error:  # going on without it could emit what it was there to stop
        raise CheckerError(f"The plug-in {name} failed: {type(error).__name__}: {error}") from error


@functools.cache
def load(name: str) -> Plugin:
    """A built-in plug-in, or the object that FILE.py:NAME or MODULE:NAME names."""
    place, _, function = name.rpartition(":")
    if not place:
        if name not in BUILT_IN:
            raise ConfigError(
                f"Unknown plug-in '{name}'. Use {', '.join(BUILT_IN)}, FILE.py:NAME or MODULE:NAME."
            )
        return BUILT_IN[name]
    try:
        plugin: Plugin = (
            runpy.run_path(place)[function] if place.endswith(".py") else pkgutil.resolve_name(name)
        )
    except (Exception, SystemExit) as error:  # the user's own code runs here
        raise ConfigError(f"Cannot load the plug-in {name}: {type(error).__name__}: {error}") from error
    return plugin


@functools.cache  # as the plug-in itself is loaded once
def identity(name: str) -> list[str]:
    """A plug-in's function and its file's text, and not where that lies: a project may be moved."""
    place, _, function = name.rpartition(":")
    try:
        spec = importlib.util.find_spec(place) if place and not place.endswith(".py") else None
        file = place if place.endswith(".py") else spec and spec.origin
        return [function, Path(file).read_text("utf-8", "replace") if file else place]
    except (ImportError, OSError, ValueError):  # loading it will say what is wrong
        return [name]
