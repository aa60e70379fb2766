"""Checks on what a caller passes, each with a message that says what to fix."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstack.classify.sets import Probabilities
from mstack.errors import InputError, did_you_mean

Label = str | bool | int | float  # what JSON can hold

_ROUNDING = 0.01  # how far a row may be from summing to 1, as after bfloat16 or a rounded export


def checked_alpha(alpha: object) -> float:
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise InputError(f"alpha must be a number above 0 and below 1, such as 0.1, not {alpha!r}.")
    return float(alpha)


def listed(values: object, name: str) -> list[Any]:
    """As a list, with Python's values in place of NumPy's."""
    is_ordered = isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping)
    if not is_ordered or isinstance(values, set | frozenset) or getattr(values, "ndim", 1) != 1:
        raise InputError(f"{name} must be a flat list, not this {type(values).__name__}.")
    return [value.item() if isinstance(value, np.generic) else value for value in values]  # type: ignore[attr-defined]


def checked_classes(classes: object) -> tuple[Label, ...]:
    found = listed(classes, "classes")
    for label in found:
        if not isinstance(label, Label) or (isinstance(label, float) and not math.isfinite(label)):
            raise InputError(f"A class must be a string or a number, not {label!r}.")
    if len(found) < 2:
        raise InputError(f"A classifier needs at least two classes, and this has {len(found)}.")
    for label, count in Counter(found).items():
        if count > 1:
            raise InputError(f"The class {label!r} is listed {count} times.")
    return tuple(found)


def columns_of(labels: Sequence[Any], classes: Sequence[Label]) -> NDArray[np.intp]:
    """The column of each row's right label."""
    column = {label: i for i, label in enumerate(classes)}
    for row, label in enumerate(labels):
        if not isinstance(label, Label) or label not in column:
            known = ", ".join(map(repr, classes[:8])) + (", …" if len(classes) > 8 else "")
            hint = did_you_mean(label, map(str, classes)) if isinstance(label, str) else ""
            if list(classes) == list(range(len(classes))):
                hint = " Pass classes= to name the columns of the probabilities."
            raise InputError(f"Row {row} has the unknown label {label!r}. The classes are {known}.{hint}")
    if len(set(labels)) == 1:
        raise InputError(
            f"Every row has the label {labels[0]!r}. One class is not enough: draw the rows at random."
        )
    return np.array([column[label] for label in labels], dtype=np.intp)


def checked_probabilities(rows: object, width: int | None = None) -> Probabilities:
    """A row for each input and a column for each class, scaled to sum to exactly 1."""
    try:
        table = np.array(rows, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "The probabilities must be numbers, in rows of equal length. For other inputs, pass model=."
        ) from None
    if table.shape == (0,) and width:
        return np.empty((0, width))
    if table.ndim != 2:
        raise InputError(
            f"The probabilities need a row for each input and a column for each class, not the shape "
            f"{table.shape}. For one row use predict_one, and for two classes give both columns."
        )
    if width is not None and table.shape[1] != width:
        raise InputError(f"There are {width} classes, but the probabilities have {table.shape[1]} columns.")
    for row in np.flatnonzero(~np.isfinite(table).all(axis=1)):
        raise InputError(f"Row {row} of the probabilities holds NaN or infinity.")
    for row in np.flatnonzero((table < 0).any(axis=1)):
        raise InputError(f"Row {row} of the probabilities is negative in places. Apply softmax to logits.")
    sums = table.sum(axis=1, keepdims=True)
    for row in np.flatnonzero(abs(sums - 1) > _ROUNDING + 1e-9):
        raise InputError(f"Row {row} of the probabilities sums to {sums[row, 0]:.4g}, not to 1.")
    return np.asarray(table / sums)
