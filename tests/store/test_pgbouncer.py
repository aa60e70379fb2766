"""The log behind a real PgBouncer in transaction mode, where no two transactions need share a session."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

import mstack
from tests.postgres import PgBouncer, Postgres

LOCKS = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as running:
        running.callback((postgres := Postgres()).close)
        running.callback((pooler := PgBouncer(postgres)).close)
        yield postgres, pooler


@pytest.fixture
def direct(servers):
    return servers[0].database()


@pytest.fixture
def pooled(servers, direct, monkeypatch):
    monkeypatch.setenv("MSTACK_STORE", url := servers[1].before(direct))
    return url


def value(url, statement):
    with psycopg.connect(url, autocommit=True) as db:
        found = db.execute(statement)
        return found.fetchone()[0] if found.description else None


def test_servers_share_one_chain_and_leave_nothing_in_a_session(pooled, direct, cli):
    def serve(stack):
        for _ in range(8):  # psycopg would prepare a statement on its sixth use
            stack.feedback(stack.check("Hello!").id, correct=True)

    stacks = [mstack.Stack() for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(serve, stacks))
    assert cli("audit", "rotate").status == 0
    serve(stacks[0])
    assert stacks[1].audit.erase(older_than_days=0) == 40
    assert cli("audit", "export", "--out", "a.zip").status == cli("report", "--health").status == 0
    assert cli("audit", "verify").out.startswith("All 121 records are intact.")
    assert value(direct, LOCKS) == 0
    for _ in range(3):
        assert value(pooled, "SELECT count(*) FROM pg_prepared_statements") == 0
        assert value(pooled, "SHOW lock_timeout") == "0"


def test_a_jobs_lock_excludes_others_for_just_as_long_as_the_job_runs(pooled, direct):
    value(direct, f"ALTER DATABASE {direct.rpartition('/')[2]} SET idle_in_transaction_session_timeout = 700")
    mstack.Stack(store=f"{direct}?options=-c%20idle_in_transaction_session_timeout%3D0").log.open()
    first, second = mstack.Stack().log, mstack.Stack().log
    with first.only_one("calibrate", "Busy."):
        time.sleep(0.8)
        for _ in range(4):  # in each of the pool's sessions
            with pytest.raises(mstack.InputError, match="Busy"), second.only_one("calibrate", "Busy."):
                pass
        held = "SELECT count(backend_xmin) FROM pg_stat_activity WHERE state = 'idle in transaction'"
        assert (value(direct, LOCKS), value(direct, held)) == (1, 0)
    assert value(direct, LOCKS) == 0
    with second.only_one("calibrate", "Busy."):
        assert value(direct, LOCKS) == 1


def test_a_writer_has_time_limits_unless_the_database_sets_its_own(pooled, direct):
    with mstack.Stack(store=direct).log.writing() as db:
        names = ("lock_timeout", "idle_in_transaction_session_timeout", "tcp_keepalives_idle")
        assert [db.exec_driver_sql(f"SHOW {name}").scalar() for name in names] == ["1min", "1min", "10"]
    value(direct, f"ALTER DATABASE {direct.rpartition('/')[2]} SET lock_timeout = 50")
    stalled, waiting = mstack.Stack(), mstack.Stack()
    waiting.check("Hello!")
    with stalled.log.writing(), pytest.raises(mstack.StoreError, match="lock timeout"):
        waiting.check("Hello!")


def test_an_auditor_who_may_only_select_needs_only_the_public_key(pooled, direct, home, cli, monkeypatch):
    id = mstack.Stack().check("Hello!").id
    value(direct, "CREATE ROLE auditor LOGIN PASSWORD 'reads' IN ROLE pg_read_all_data")
    monkeypatch.setenv("MSTACK_STORE", f"postgresql://auditor:reads@{direct.partition('@')[2]}")
    (home / "signing.key").unlink()
    for command in (["verify"], ["show", id[:8]], ["export", "--out", "a.zip"]):
        assert cli("audit", *command).status == 0
    assert cli("report", "--health").status == 0
