"""Concurrent requests share reads and commits of the log, and lose nothing by it."""

import asyncio
import random
import threading

import pytest
import sqlalchemy as sql

import mstack
from mstack.runtime.grouping import Groups, shared, sharing_reads
from tests.conftest import POLICY, stack


@pytest.mark.parametrize("seed", range(3))
def test_a_shared_read_is_never_older_than_its_job_and_each_job_gets_its_own_outcome(seed):
    rng, state, reads = random.Random(seed), [0], []

    @shared
    def read():
        reads.append(state[0])
        return reads[-1]

    def job(number):
        if number % 7 == 0:
            raise KeyError(number)
        return number, read()

    async def one(groups, number):
        await asyncio.sleep(rng.random() / 100)
        state[0] += 1
        written = state[0]
        try:
            own, seen = await groups.join(lambda: job(number), line=number % 2)
            return own == number and seen >= written
        except KeyError as error:
            return error.args == (number,) and number % 7 == 0

    async def main():
        groups = Groups(sharing_reads)
        return await asyncio.gather(*(one(groups, number) for number in range(300)))

    assert all(asyncio.run(main())) and len(reads) < 200
    state[0] = -1
    assert read() == -1  # outside a group, nothing is kept


def test_a_cancelled_job_is_still_done_and_a_stuck_line_holds_up_no_other():
    done, release = [], threading.Event()

    async def main():
        groups = Groups(sharing_reads)
        stuck = asyncio.create_task(groups.join(lambda: release.wait(30), "a"))
        left = asyncio.create_task(groups.join(lambda: done.append("left"), "a"))
        assert await groups.join(lambda: 1, "b") == 1 and not stuck.done()
        left.cancel()
        release.set()
        assert await stuck and await groups.join(lambda: done, "a") == ["left"]

    asyncio.run(main())


def test_concurrent_requests_share_connections_and_each_gets_a_signed_record(server):
    server.says("The shop is in Leeds.")
    routes, connections = stack(local_checks=False, concurrency=40), []
    routes.answer("Describe the shop.", context=POLICY)

    async def ask():
        result = await routes.aanswer("Describe the shop.", context=POLICY)
        return result.id

    async def main():
        return await asyncio.gather(*(ask() for _ in range(40)))

    with routes.log.transaction() as db:
        sql.event.listen(db.engine, "connect", lambda *_: connections.append(1))
    ids = asyncio.run(main())
    assert len(connections) < 60  # each request alone opens two
    verdict = routes.audit.verify()
    assert verdict.is_intact and verdict.records == 41
    assert {routes.log.get(id)["action"] for id in ids} == {"emit"}


def test_a_row_that_cannot_be_stored_fails_alone(server):
    server.says("The shop is in Leeds.")
    routes = stack(local_checks=False)
    row = routes.log.get(routes.answer("Describe the shop.", context=POLICY).id)
    errors = routes.log.add_all([("answer", {}, row["result"] | {"id": id}) for id in ("a", row["id"], "b")])
    assert [type(error) for error in errors] == [type(None), mstack.StoreError, type(None)]
    assert routes.audit.verify().records == 3
