import functools
import os
import runpy
import sqlite3
from dataclasses import dataclass
from pathlib import Path

import httpcore2
import pytest
import sqlalchemy as sql

import mstack
from mstack.cli import main
from mstack.providers import pacing
from mstack.runtime import hub
from mstack.store import migrations
from tests.server import Server

ROOT = Path(__file__).parent.parent
KEY = "sk-test-9f8e7d6c5b4a39281706"
POLICY = "Refunds are paid within 14 days. Opened software cannot be returned. The shop is in Leeds."
LONGEST = [
    "learn/test_calibrate.py",
    "bench/test_bench.py",
    "cluster/test_ray.py",
    "project/test_docs.py",
    "evaluate/test_assistant_cases.py",
    "bench/test_bench_tasks.py",
    "health/test_health.py",
    "loop/test_check.py",
    "learn/test_solver.py",
    "providers/test_providers.py",
    "integrations/test_guardrail.py",
    "providers/test_local.py",
    "loop/test_full_review.py",
    "audit/test_audit.py",
    "learn/test_proposals.py",
    "learn/test_labelling.py",
    "serve/test_compatible.py",
    "loop/test_loop.py",
    "serve/test_mcp.py",
    "store/test_stores.py",
    "evaluate/test_replies.py",
    "project/test_package.py",
    "serve/test_load.py",
    "console/test_browser.py",
    "learn/test_climb.py",
    "text/test_index.py",
]


def pytest_configure():
    """Spare the tests some work that none of them is about."""
    startup = ROOT / "tests/startup"
    runpy.run_path(str(startup / "sitecustomize.py"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(startup)]))
    # Nearly every test makes an HTTP client, and each client would read all the system's root certificates.
    httpcore2.default_ssl_context = functools.cache(httpcore2.default_ssl_context)
    sql.event.listen(sql.Engine, "connect", _never_wait_for_the_disk)


def pytest_collection_modifyitems(config, items):
    """Hand the workers the longest files first, so that none is left working alone at the end."""
    if hasattr(config, "workerinput"):
        places = {ROOT / "tests" / name: place for place, name in enumerate(LONGEST)}
        items.sort(key=lambda item: places.get(item.path, len(places)))


def _never_wait_for_the_disk(connection, _):
    """SQLite's fsync guards only against a crash of the whole machine, which no test stages."""
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous=OFF")


# Naming the machine's own precision spares a child process from importing torch only to find it out.
_precision = functools.cache(hub.own_precision)

_migrate = migrations.upgrade
_EMPTY_LOG = []  # the SQL that makes one


def _migrate_or_copy(db, version):
    raw = db.connection.driver_connection
    if not isinstance(raw, sqlite3.Connection) or raw.execute("SELECT 1 FROM sqlite_master").fetchall():
        _migrate(db, version)
    elif _EMPTY_LOG:
        raw.executescript("\n".join(_EMPTY_LOG))
    else:
        _migrate(db, version)
        _EMPTY_LOG[:] = raw.iterdump()


@pytest.fixture(autouse=True)
def copied_tables(request, monkeypatch):
    """A new SQLite log copies the tables of the first one, as the migrations take a third of a short test.

    Logs that already have tables, and all those of tests/store, still go through the migrations.
    """
    if request.path.parent.name != "store":
        monkeypatch.setattr(migrations, "upgrade", _migrate_or_copy)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has its own state and working folder, and none of the developer's settings or keys."""
    for name in list(os.environ):
        if name.startswith(("MSTACK_", "OPENAI_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("MSTACK_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MSTACK_PRECISION", _precision())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pacing, "BACKOFF_S", 0.01)
    return tmp_path / "home"


@pytest.fixture
def server(monkeypatch):
    """The scripted provider, which is also the default model."""
    running = Server()
    monkeypatch.setenv("OPENAI_BASE_URL", running.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("MSTACK_MODEL", "openai/scripted")
    yield running
    running.close()


def stack(**route):
    return mstack.Stack({"routes": {"test": route}})


def local_stack(**route):
    """The local checks, revision and review decide, and the judge scores steps and does not read claims."""
    return stack(**{"verdict": "json"} | route)


def moves(result):
    return [event.move for event in result.trace]


def notes(result):
    return " ".join(note for event in result.trace for note in event.notes)


@dataclass
class Run:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def run(*args):
        try:
            status = main([str(arg) for arg in args])
        except SystemExit as stop:
            status = stop.code
        return Run(status, *capsys.readouterr())

    return run


@pytest.fixture
def few_draws(monkeypatch):
    """A benchmark's bootstrap is most of its time."""
    monkeypatch.setattr("mstack.learn.measures.DRAWS", 20)


@pytest.fixture
def coarse_search(monkeypatch):
    """For tests of a benchmark's rows and report. The search for a policy of equal cost takes most of their time."""
    monkeypatch.setattr("mstack.bench.policies._STEPS", 3)
    monkeypatch.setattr("mstack.bench.compare._SHARES", (0.0, 1.0))
