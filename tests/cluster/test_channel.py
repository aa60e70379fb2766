"""What passes between a worker and its driver. Both run in this process, with no Ray cluster."""

import asyncio
import logging
import operator
import pickle
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import mstack
from mstack.cluster.channel import LOG_METHODS, RemoteLog
from mstack.cluster.dispatcher import Dispatcher
from mstack.cluster.worker import Job, Worker
from mstack.request import answer_request
from mstack.runtime.threads import wait
from mstack.text.documents.index import Index
from tests.conftest import stack
from tests.world import World, labelled, question, write


@asynccontextmanager
async def connected_worker(engine, sent):
    """Yield a worker that a dispatcher serves, and add each pickle that passes between them to `sent`."""
    worker, replies = Worker(), []

    async def next_calls():
        calls = await worker.next_calls()
        sent.extend(call.arguments for call in calls)
        return calls

    def resolve(number, data):
        sent.append(data)
        replies.append(asyncio.create_task(worker.resolve(number, data)))

    actor = SimpleNamespace(
        next_calls=SimpleNamespace(remote=next_calls), resolve=SimpleNamespace(remote=resolve)
    )
    dispatching = asyncio.create_task(Dispatcher(engine, actor).run())
    try:
        yield worker
    finally:
        dispatching.cancel()


def test_a_worker_serves_a_certified_route_and_no_sql_crosses_to_the_driver(server, cli, monkeypatch):
    # `prepare` would else leave its handler on the logger that other tests use.
    monkeypatch.setattr("mstack.cluster.worker.logging", SimpleNamespace(getLogger=logging.Logger, INFO=20))
    World(server)
    settings = {"samples": [1, 3], "risk": {"alpha": 0.2}, "audit_rate": 1}
    Path("mstack.yaml").write_text(yaml.safe_dump({"routes": {"lockers": settings}}))
    assert cli("calibrate", "--data", write(labelled(150))).status == 0
    driver, sent = mstack.Stack.from_config("mstack.yaml"), []
    name, route = driver.config.route(None)

    async def serve():
        async with connected_worker(driver.engine, sent) as worker:
            job = Job(route, {}, ".", {})
            assert await worker.prepare(job, job.parts()) is None
            result = await worker.serve("a" * 32, answer_request(question(1000), None, None), name, route)
            await worker.finish()
            return result

    assert wait(serve())["guarantee"]["alpha"] == 0.2
    assert driver.log.get("a" * 32)["route"] == "lockers"
    assert not [data for data in sent if b"sqlalchemy" in data]
    called = {one[0] for one in map(pickle.loads, sent) if type(one) is tuple and one and type(one[0]) is str}
    assert called >= {"add", "keep", "registry.active", "registry.read", "history.news"}


def test_a_worker_indexes_the_documents_in_the_precision_that_the_certificate_pins(server, monkeypatch):
    monkeypatch.setattr("mstack.cluster.worker.logging", SimpleNamespace(getLogger=logging.Logger, INFO=20))
    monkeypatch.setenv("MSTACK_PRECISION", "float32")
    World(server)
    driver, embedders = stack(samples=[1]), []
    assert driver.calibrate(write(labelled(80)), alpha=0.3).outcome == "certified"
    name, route = driver.config.route(None)
    monkeypatch.setenv("MSTACK_PRECISION", "bfloat16")

    async def ready(index, sources, embedder, k):
        embedders.append(embedder)

    async def prepare():
        async with connected_worker(driver.engine, []) as worker:
            job = Job(route, {"1": "A text."}, ".", {}, name)
            return await worker.prepare(job, job.parts())

    monkeypatch.setattr(Index, "ready", ready)
    assert wait(prepare()) is None and embedders == [f"{route.embedder}:float32"]


def test_each_method_that_a_worker_may_call_exists():
    assert all(callable(operator.attrgetter(method)(stack().log)) for method in LOG_METHODS)


@pytest.mark.parametrize("method", ["select", "transaction", "key.sign", "registry.decide"])
def test_neither_end_lets_a_worker_call_another_method_of_the_log(method):
    with pytest.raises(AttributeError, match="A Ray worker cannot use"):
        operator.attrgetter(method)(RemoteLog(None))
    with pytest.raises(mstack.MStackError, match="A Ray worker cannot call"):
        wait(Dispatcher(stack().engine, None).log(method, [], {}))
