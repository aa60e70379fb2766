"""Running work on short texts on the loop itself.

Such work needs no model and takes about a millisecond. Passing it to a thread costs as much again, and on the
model thread it would wait behind other requests' models. Work on a long text would hold up the loop.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from typing import Any, TypeVar

from mstack.errors import CheckerError, MStackError
from mstack.runtime.batching import batched

T = TypeVar("T")

SHORT = 16_000  # characters


async def in_thread_if_long(size: float, function: Callable[..., T], *args: Any) -> T:
    """Run blocking work on `size` characters: at once if they are few, and else in a thread."""
    return function(*args) if size <= SHORT else await asyncio.to_thread(function, *args)


async def batched_if_long(size: float, function: Callable[..., T], *args: Any) -> T:
    """As `batched`, but a check of few characters runs at once. It must then call no model."""
    return await batched(function, *args) if size > SHORT else _checked(function, *args)


async def off_the_model_thread(size: float, function: Callable[..., T], *args: Any) -> T:
    """As `batched_if_long`, for a check that must never wait for the model thread. It may call no model.

    A judge's verdict is read in this way. Lost in that line, it would let a faulted reply pass as unchecked.
    """
    return await in_thread_if_long(size, _checked, function, *args)


def _checked(function: Callable[..., T], *args: Any) -> T:
    try:
        return function(*args)
    except MStackError:
        raise
    except Exception as error:
        raise CheckerError(f"A checker failed: {type(error).__name__}: {error}") from error


def size_of_json(data: object, depth: int = 8) -> float:
    """The characters in JSON data. Anything else, such as a path, or data that is too deep, is endless."""
    if isinstance(data, dict | list) and depth:
        return sum(
            10 + size_of_json(one, depth - 1) for one in (data.values() if isinstance(data, dict) else data)
        )
    return len(data) if isinstance(data, str) else 0 if isinstance(data, int | float | None) else math.inf
