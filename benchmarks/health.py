"""The time of `health` on a large log: python -m benchmarks.health [--requests N] [--store postgresql]

The rows are copies of real ones, written straight to the tables, so the log has no chain.
"""

import argparse
import itertools
import os
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import mstack
from mstack.store.tables import feedback, requests
from tests.world import transcripts

CONFIG = {"routes": {"busy": {}, "quiet": {}, "retired": {}}}


def route_of(i: int, count: int) -> str:
    return "quiet" if i < 500 else "retired" if i < 500 + 0.03 * count else "busy"


def fill(stack: mstack.Stack, count: int) -> None:
    """One request in ten has feedback. The quiet route has the first 500, and the retired one the next 3%."""
    asked = (
        stack.check(row["response"], query=row["query"], samples=row["samples"], route="busy")
        for row in transcripts(20)
    )
    real = [{k: v for k, v in stack.log.get(result.id).items() if k != "feedback"} for result in asked]
    start, copies = datetime(2020, 1, 1, tzinfo=UTC), itertools.cycle(real)
    for first in range(0, count, 10_000):
        rows = [
            next(copies)
            | {"id": f"{i * 2654435761 % 2**32:032x}", "route": route_of(i, count)}
            | {"time": (start + timedelta(seconds=i)).isoformat(timespec="microseconds")}
            for i in range(first, min(first + 10_000, count))
        ]
        labels = [
            {"request_id": row["id"], "time": row["time"], "source": "user", "correct": i % 3 > 0}
            | {"route": row["route"]}
            for i, row in enumerate(rows[::10])
        ]
        with stack.log.transaction() as db:
            db.execute(requests.insert(), rows)
            db.execute(feedback.insert(), labels)
    with stack.log.transaction() as db:
        if db.dialect.name == "postgresql":  # it does this by itself for a log that grows at a usual pace
            db.exec_driver_sql("ANALYZE")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--store", choices=["sqlite", "postgresql"], default="sqlite")
    args = parser.parse_args()
    with ExitStack() as held:
        home, store = held.enter_context(tempfile.TemporaryDirectory()), None
        if args.store == "postgresql":
            from tests.postgres import Postgres

            held.callback((postgres := Postgres()).close)
            store = postgres.database()
        fill(mstack.Stack(CONFIG, home=home, store=store), args.requests)
        os.sync()  # or the first look waits behind the gigabytes that were just written
        for route in CONFIG["routes"]:
            seconds = []
            for _ in range(3):
                stack, started = mstack.Stack(CONFIG, home=home, store=store), time.monotonic()
                found = stack.health(route)
                seconds.append(f"{time.monotonic() - started:.2f}")
            print(f"{route}: {found.outcomes} outcomes, in {', '.join(seconds)} s")


if __name__ == "__main__":
    main()
