"""How fast one process adds signed rows to PostgreSQL, and their size: python -m benchmarks.log"""

import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import sqlalchemy as sql

import mstack
from benchmarks import faulty
from tests.postgres import Postgres

ROWS, THREADS = 4000, (1, 16)
SIZE = sql.text("SELECT pg_database_size(current_database())")


def main() -> None:
    with tempfile.TemporaryDirectory() as home, closing(Postgres(durable=True)) as postgres:
        stack = mstack.Stack(home=home, store=postgres.database())
        row = stack.log.get(stack.check(faulty.answer(7, False), context=faulty.source(7)).id)
        empty = stack.log.select(SIZE)[0][0]

        def add(_: int) -> None:
            stack.log.add("check", row["request"], row["result"] | {"id": uuid.uuid4().hex})

        for threads in THREADS:
            started = time.monotonic()
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(add, range(ROWS)))
            print(f"{threads} threads: {ROWS / (time.monotonic() - started):.0f} rows a second")
        print(f"{(stack.log.select(SIZE)[0][0] - empty) / (ROWS * len(THREADS)):.0f} bytes a row")


if __name__ == "__main__":
    main()
