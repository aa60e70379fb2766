"""The store as a URL: its migrations, and a real PostgreSQL that several servers share."""

import json
import os
import random
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import mstack
from mstack.learn.climb import Climb
from mstack.store import moving
from mstack.store.draws import Draws
from mstack.store.tables import requests, schema
from tests import world
from tests.chance import seeded  # noqa: F401
from tests.conftest import POLICY, stack
from tests.learn import scored
from tests.learn.test_calibrate import ROUTE, configure
from tests.learn.test_labelling import read, save, truth
from tests.learn.test_proposals import AS_VERSION_4, erase_a_belief, race
from tests.postgres import PASSWORD, Postgres
from tests.project.test_promises import STORED, holds, restored


@pytest.fixture(scope="module")
def postgres():
    running = Postgres()
    yield running
    running.close()


@pytest.fixture
def url(postgres, monkeypatch):
    monkeypatch.setenv("MSTACK_STORE", postgres.database())
    return os.environ["MSTACK_STORE"]


@pytest.fixture(params=["sqlite", "postgresql"])
def either(request):
    return request.param == "postgresql" and request.getfixturevalue("url")


def run(url, statement):
    with psycopg.connect(url) as db:
        found = db.execute(statement)
        return found.fetchall() if found.description else None


def test_the_migrations_make_the_tables_that_the_code_uses(either):
    with stack().log.transaction() as db:
        context = MigrationContext.configure(db, opts={"version_table": "mstack_revision"})
        assert (compare_metadata(context, schema), context.get_current_revision()) == ([], "6")


def test_any_text_comes_back_as_it_went_in_and_breaks_no_query(either):
    log, rng = stack().log, random.Random(0)
    pieces = [
        "\0",
        "\\",
        "u0000",
        "\ud800",
        "x\udc00",
        "\uf8fe",
        "f8fe",
        "0000",
        "😀",
        '"',
        "%s",
        "\\uf8fe0000",
    ]
    texts = list(dict.fromkeys("".join(rng.choices(pieces, k=6)) for _ in range(100)))
    log.keep({str(i): {text: [text]} for i, text in enumerate(texts)})
    assert log.kept(map(str, range(len(texts)))) == {str(i): {t: [t]} for i, t in enumerate(texts)}
    result = mstack.check("Hello!", query="a\0b \uf8fe0000")
    assert log.get(result.id)["request"]["question"] == "a\0b \uf8fe0000"
    assert len(log.questions("default", 5)) == 1 and stack().audit.erase(older_than_days=0) == 1
    assert stack().audit.verify().is_intact
    with pytest.raises(mstack.InputError, match="No request has the id"):
        mstack.feedback("a\0b", correct=True)


def test_rows_that_wait_are_committed_together_and_a_bad_one_fails_alone(either):
    routes = stack()
    first = routes.check("Hello!").to_dict()
    ids = [first["id"], *(f"row {i}" for i in range(7))]
    with ThreadPoolExecutor(8) as pool:
        with routes.log._own.writing:
            added = [pool.submit(routes.log.add, "check", {}, first | {"id": id}) for id in ids]
            while len(routes.log._own.waiting) < 8:
                os.sched_yield()
        assert [type(one.exception()) for one in added] == [mstack.StoreError, *[type(None)] * 7]
    assert routes.log.select(requests.select().with_only_columns(requests.c.id).order_by("time"))[0] == (
        ids[0],
    )
    assert (routes.audit.verify().records, routes.audit.verify().problems) == (8, [])


def test_from_shadow_traffic_to_a_certificate_and_its_evidence(url, server, cli, home):
    world.World(server)
    routes = configure(**ROUTE, mode="shadow")
    ids = [routes.answer(world.question(i)).id for i in range(100)]
    assert cli("review", "--export", "sheet.csv", "--count", 100).status == 0
    save([row | {"correct": row["response"] == truth(row), "reference": truth(row)} for row in read()])
    assert f"{len(read())} answers are labelled" in cli("review", "--import", "sheet.csv").out
    assert cli("review", "--queue", "--export", "queue.csv").status == 0
    routes.feedback(ids[0], correct=True)
    assert cli("calibrate", "--alpha", 0.45).status == 0
    served = [configure(**ROUTE).answer(world.question(i)) for i in (1000, 1005)]
    assert all(result.guarantee for result in served)
    assert cli("audit", "erase", ids[1]).status == cli("audit", "export", "--out", "a.zip").status == 0
    assert len(zipfile.ZipFile("a.zip").read("requests.jsonl").splitlines()) == 102
    assert cli("policy", "rollback").status == cli("audit", "verify").status == 0
    assert not (home / "log.db").exists()

    run(
        url,
        f"UPDATE requests SET confidence = 0.123 WHERE id = '{ids[2]}'; DELETE FROM feedback WHERE id = 3",
    )
    assert sorted(problem.split()[2].strip(",") for problem in routes.audit.verify().problems) == [
        "feedback/3",
        f"requests/{ids[2]}",
    ]


def test_proposals_are_decided_one_at_a_time_and_erased(url, server):
    race()
    server.says("I don't know.")
    routes = mstack.Stack(
        {"routes": {"shop": {"beliefs": {"policy": POLICY}, "samples": [1], "auto_approve": ["belief"]}}},
    )
    erase_a_belief(routes)
    assert "Zanzibar" not in str(run(url, "SELECT * FROM proposals, decisions"))


def test_a_version_4_log_gains_its_feedbacks_routes(url):
    stack().feedback(stack().check("Hello!").id, correct=True)
    run(url, AS_VERSION_4)
    assert (stack().audit.verify().problems, run(url, "SELECT route FROM feedback")) == ([], [("test",)])


AS_VERSION_5 = (
    "DROP TABLE ladders, labels, holds; ALTER TABLE draws DROP COLUMN unit;"
    "ALTER TABLE requests DROP behaviour, DROP place, DROP score, DROP claims, DROP traffic;"
    "UPDATE meta SET value = '5' WHERE key = 'version'"
)


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_the_stored_version_5_log_opens_whole_and_takes_a_ladder(store, request, home, monkeypatch):
    old = restored(STORED, home)
    if store == "postgresql":
        moving.copy(old.log, url := request.getfixturevalue("postgres").database())
        run(url, AS_VERSION_5)
        monkeypatch.setenv("MSTACK_STORE", url)
    routes = scored.configure(risk={"alpha": 0.6, "labels": 10})
    expected = json.loads((home / "expected.json").read_text("utf-8"))
    assert all(holds(routes.log.get(row["result"]["id"]), row) for row in expected["requests"])
    scored.check(routes, range(50))
    climb = Climb(routes.engine, *routes.config.route(), "check")
    for task in climb.next(count=10):
        climb.label(task.id, "right", note="Quince")
    assert (climb.certify().outcome, routes.audit.erase([task.request_id])) == ("proposed", 1)
    assert (climb.progress().labels, routes.audit.verify().problems) == (10, [])
    assert Draws(routes.log, "lockers", "check").has_groups() is False


def test_processes_and_a_forked_child_can_create_and_share_one_log(url):
    code = (
        "import mstack, os\nmstack.check('Hello!')\nchild = os.fork()\n"
        "for _ in range(15): mstack.check('Hello!')\nif not child: os._exit(0)\nassert os.wait()[1] == 0"
    )
    children = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
    assert [child.wait(120) for child in children] == [0] * 3
    assert (stack().audit.verify().records, stack().audit.verify().problems) == (93, [])


def test_a_second_server_needs_the_key_and_shares_the_calibration_lock(url, server, home, monkeypatch):
    first = stack()
    id = first.check("Hello!").id
    with pytest.raises(mstack.StoreError, match="signing key is needed"):
        mstack.Stack(home="second").answer("Hi")
    assert not server.requests
    monkeypatch.setenv("MSTACK_SIGNING_KEY", str(home / "signing.key"))
    second = mstack.Stack(home="second")
    second.feedback(id, correct=True)
    assert second.audit.verify().records == 2
    with first.log.only_one("calibrate default", ""), pytest.raises(mstack.InputError, match="already being"):
        second.calibrate(world.write(world.labelled(120)))


def test_an_outage_is_a_clear_error_with_no_password_and_then_it_goes_on(url, postgres, server):
    routes = stack()
    routes.check("Hello!")
    postgres.stop()
    try:
        with pytest.raises(mstack.StoreError, match="Cannot use the log at postgresql://mstack") as raised:
            routes.answer("Hi")
    finally:
        postgres.start()
    assert not server.requests and PASSWORD not in str(raised.value)
    routes.check("Hello!")
    assert (routes.audit.verify().records, routes.audit.verify().problems) == (2, [])


def test_a_log_moves_to_postgresql_with_its_chain_and_certificate(postgres, server, cli, monkeypatch):
    world.World(server)
    routes, url = stack(), postgres.database()
    routes.calibrate(world.write(world.labelled(120)), alpha=0.3)
    before = routes.answer(world.question(500))
    routes.feedback(before.id, correct=True)
    Path("point.json").write_text(cli("audit", "checkpoint").out)
    assert json.loads(cli("audit", "copy", url, "--json").out)["copied"] > 120
    assert "already" in cli("audit", "copy", url).err
    monkeypatch.setenv("MSTACK_STORE", url)
    assert stack().answer(world.question(505)).guarantee.certificate == before.guarantee.certificate
    stack().feedback(before.id, correct=False)
    assert cli("audit", "verify", "--checkpoint", "point.json").status == 0
    assert run(url, "SELECT id FROM feedback") == [(1,), (2,)]


def test_an_empty_database_does_not_verify(url, cli):
    assert "There is no log" in cli("audit", "verify").err
    assert run(url, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == [(0,)]


def test_a_sqlite_store_lies_beside_its_config(home):
    Path("site").mkdir()
    Path("site/mstack.yaml").write_text("store: sqlite:///data/my log.db")
    mstack.Stack.from_config("site/mstack.yaml").check("Hello!")
    assert Path("site/data/my log.db").exists() and not (home / "log.db").exists()


@pytest.mark.parametrize(
    "store",
    [
        "log.db",
        "mysql://u:secret@127.0.0.1/d",
        "sqlite://",
        "sqlite:///:memory:",
        "postgresql://u:a@secret@127.0.0.1/d",
        5,
    ],
)
def test_a_bad_store_is_named_without_its_password(store):
    with pytest.raises(mstack.ConfigError, match="must be a URL") as raised:
        mstack.Stack({"store": store})
    assert "secret" not in str(raised.value)
