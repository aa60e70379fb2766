import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy as sql

import mstack
from tests.conftest import POLICY, ROOT, stack
from tests.server import error

VERSION = "SELECT value FROM meta WHERE key = 'version'"


def rows(home, query):
    with closing(sqlite3.connect(home / "log.db")) as db, db:
        return db.execute(query).fetchall()


def test_a_request_is_logged_whole(server, home):
    server.says("Leeds")
    question = "Where is the shop?'); DROP TABLE requests; --"
    result = mstack.answer(question, context=POLICY)
    ((id, policy, tokens, request, stored),) = rows(
        home, "SELECT id, policy, total_tokens, request, result FROM requests"
    )
    assert (id, policy, tokens) == (result.id, result.policy, server.billed)
    assert json.loads(stored) == result.to_dict()
    assert json.loads(request)["messages"][0]["content"] == question
    assert (rows(home, "PRAGMA journal_mode"), rows(home, VERSION)) == (
        [("wal",)],
        [("6",)],
    )
    assert (home / "log.db").stat().st_mode & 0o077 == 0


def test_a_failure_is_logged_with_what_it_cost(server, home):
    server.fault = lambda _: error(400, "no") if len(server.requests) > 1 else None
    with pytest.raises(mstack.ProviderError):
        mstack.answer("What is the capital of France?")
    assert rows(home, "SELECT action, total_tokens FROM requests") == [("error", server.billed)]


def test_feedback_is_kept_in_order_with_its_source():
    result = mstack.check("Hello!")
    mstack.feedback(result.id, correct=False)
    mstack.feedback(result.id, reference="Good morning")
    mstack.feedback(result.id, reference=[])
    found = [
        (f["source"], f["correct"], f["reference"]) for f in mstack.Stack().log.get(result.id)["feedback"]
    ]
    assert found == [("user", False, None), ("user", None, ["Good morning"]), ("user", None, [])]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"id": "nope", "correct": True}, "No request has the id 'nope'"),
        ({}, "needs correct"),
        ({"correct": "false"}, "true or false"),
        ({"reference": ""}, "empty"),
        ({"reference": 5}, "string or a list"),
    ],
)
def test_bad_feedback(arguments, message):
    with pytest.raises(mstack.InputError, match=message):
        mstack.feedback(**{"id": mstack.check("Hello!").id, **arguments})


def test_a_newer_or_damaged_log_is_left_alone_and_nothing_is_spent(server, home):
    mstack.Stack().check("Hello!")
    rows(home, "UPDATE meta SET value = '7' WHERE key = 'version'")
    with pytest.raises(mstack.StoreError, match="format version 7"):
        mstack.Stack().answer("Hi")
    (home / "log.db").write_text("not a database, but somebody's file")
    with pytest.raises(mstack.StoreError, match="not a database"):
        mstack.Stack().answer("Hi")
    assert (server.requests, (home / "log.db").read_text()) == ([], "not a database, but somebody's file")


def test_processes_can_create_and_share_one_log(home):
    code = "import mstack\nfor _ in range(15): mstack.check('Hello!')"
    children = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(4)]
    assert [child.wait(120) for child in children] == [0] * 4
    assert rows(home, "SELECT count(DISTINCT id) FROM requests") == [(60,)]
    assert mstack.Stack().audit.verify().records == 60


def test_a_version_1_log_opens_whole(home):
    home.mkdir()
    with closing(sqlite3.connect(home / "log.db")) as db:
        db.executescript((ROOT / "tests" / "data" / "log-1.sql").read_text("utf-8"))
    before = rows(home, "SELECT * FROM requests")
    stack = mstack.Stack()
    stack.check("Hello!")
    assert rows(home, "SELECT * FROM requests")[:-1] == [(*row, *[None] * 5) for row in before]
    assert stack.log.get(before[0][0])["feedback"][0]["correct"] is False
    assert (rows(home, VERSION), rows(home, "SELECT * FROM draws")) == ([("6",)], [])
    assert stack.audit.verify().is_intact


def test_a_sqlite_with_no_returning_clause_keeps_a_log(monkeypatch):
    monkeypatch.setattr(sqlite3.dbapi2, "sqlite_version_info", (3, 34, 1))
    sent, own = [], stack()

    def note(connection, cursor, statement, *_):
        sent.append(statement)

    sql.event.listen(sql.Engine, "before_cursor_execute", note)
    try:
        own.feedback(own.check("Hello!").id, correct=True)
    finally:
        sql.event.remove(sql.Engine, "before_cursor_execute", note)
    verdict = own.audit.verify()
    assert (verdict.records, verdict.is_intact) == (2, True)
    assert sent and not any("RETURNING" in statement for statement in sent)
