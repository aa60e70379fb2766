"""A few workers over many jobs."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from mstack.errors import MStackError

T = TypeVar("T")


async def each(
    work: Callable[[T], Awaitable[None]], jobs: Iterable[T], workers: int, advance: Callable[[], None]
) -> None:
    """After an error no job starts. Those in flight still finish, as they are being paid for."""
    waiting, stops = iter(jobs), list[MStackError]()

    async def worker() -> None:
        for job in waiting:
            if stops:
                return
            try:
                await work(job)
            except MStackError as error:
                stops.append(error)
            advance()

    await asyncio.gather(*(worker() for _ in range(workers)))
    if stops:
        raise stops[0]
