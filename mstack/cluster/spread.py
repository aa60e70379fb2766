"""The entry point for a batch: a cluster and its workers, for as long as the batch runs."""

from __future__ import annotations

import math
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from mstack.cluster.connection import connected, shares
from mstack.cluster.private import HOME_VARIABLES
from mstack.cluster.worker import Job
from mstack.config import Route
from mstack.learn.engine import LearningEngine
from mstack.request import Request

Serve = Callable[[Request, str, Route], Awaitable[dict[str, Any]]]


@asynccontextmanager
async def spread(
    engine: LearningEngine,
    name: str,
    route: Route,
    documents: dict[str, str | Path],
    address: str | None,
    workers: int | None,
    rows_for: Callable[[int], int],
    tell: Callable[[str], None],
) -> AsyncIterator[tuple[Serve, int]]:
    """Start the workers. Yield a function that serves a request on one, and how many rows to run at once.

    `address` names a cluster to join, and None starts a private one. `rows_for` turns the number of workers
    into the number of rows, and `tell` shows the user a message.
    """
    names = ("OPENAI_BASE_URL", *(() if address else HOME_VARIABLES))  # the first is in the manifest
    job = Job(route, documents, os.getcwd(), {one: os.environ.get(one) for one in names}, name)
    with connected(address, engine.home) as ray:
        from mstack.cluster.pool import Pool  # it imports Ray

        workers, needs = shares(ray, workers)
        rows = rows_for(workers)
        workers = min(workers, rows)
        tell(f"Ray workers: {workers}, each with {needs['num_cpus']:g} CPUs and {needs['num_gpus']:g} GPUs.")
        pool = Pool(engine, job, math.ceil(rows / workers), tell)
        async with pool.running(workers, needs):
            yield pool.serve, rows
