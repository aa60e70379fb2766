"""A log as an auditor gets it: read-only, with no private key."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

import mstack
from mstack.learn.drift.watch import Watch
from tests.conftest import ROOT, stack
from tests.project.test_promises import STORED, restored

# Root is bound by file modes once it has no capabilities.
AS_AN_AUDITOR = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
AUDIT = """
import contextlib, io, json, os, sys
from mstack.cli import main

for home, commands in json.loads(sys.argv[1]):
    assert not os.access(home, os.W_OK) or not os.access(home + "/log.db", os.W_OK)
    os.environ["MSTACK_HOME"] = home
    for command in commands:
        with contextlib.redirect_stdout(io.StringIO()) as out:
            status = main([*command, "--json"])
        print(json.dumps([status, json.loads(out.getvalue() or "null")]))
"""


def hand_over(home, file=0o444, folder=0o555):
    (home / "signing.key").unlink(missing_ok=True)
    for path in home.glob("log.*"):
        path.chmod(file)
    home.chmod(folder)


def files(home):
    return {path.name: path.read_bytes() for path in home.iterdir() if path.is_file()}


def audit(*homes):
    """Verify, show, export and report on each home, a request in it and a route. Return what each printed."""
    work = [
        [
            str(home),
            [
                ["audit", "verify"],
                ["audit", "show", id[:12]],
                ["audit", "export", "--out", f"{home.name}.zip"],
                ["report", "--health", *route],
            ],
        ]
        for home, id, *route in homes
    ]
    before = [files(home) for home, *_ in homes]
    Path("temporary").mkdir()
    done = subprocess.run(
        [*AS_AN_AUDITOR, sys.executable, "-c", AUDIT, json.dumps(work)],
        env=os.environ | {"TMPDIR": str(Path("temporary").absolute())},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert [files(home) for home, *_ in homes] == before and not any(Path("temporary").iterdir())
    printed = list(map(json.loads, done.stdout.splitlines()))
    return [printed[at : at + 4] for at in range(0, len(printed), 4)]


def test_every_reading_command_works_and_changes_nothing(home, tmp_path):
    routes, homes = mstack.Stack(), []
    routes.check("Hello!")
    with closing(sqlite3.connect(home / "log.db")) as reader:  # it keeps the next rows in the WAL
        reader.execute("SELECT * FROM meta").fetchall()
        routes.proposals.approve(routes.proposals.add("beliefs.place", "The shop is in Leeds.").id)
        routes.audit.rotate()
        id = routes.check("Hello!").id
        assert id.encode() not in (home / "log.db").read_bytes()
        shutil.copytree(home, tmp_path / "wal")
        shutil.copytree(home, tmp_path / "wal-alone", ignore=shutil.ignore_patterns("*-shm"))
    for name in ("closed", "file", "folder"):
        shutil.copytree(home, tmp_path / name)
    for name in ("wal", "wal-alone", "closed", "file", "folder"):
        hand_over(tmp_path / name, 0o644 if name == "folder" else 0o444, 0o755 if name == "file" else 0o555)
        homes.append((tmp_path / name, id))
    for (folder, _), (verified, shown, exported, health) in zip(homes, audit(*homes), strict=True):
        assert verified == [0, {"intact": True, "records": 5, "problems": []}]
        assert (shown[0], shown[1]["id"], exported[0], health[0], health[1]["requests"]) == (0, id, 0, 0, 2)
        assert id.encode() in zipfile.ZipFile(f"{folder.name}.zip").read("requests.jsonl")


def test_older_formats_are_read_as_they_are(tmp_path):
    released, first = tmp_path / "released", tmp_path / "first"
    restored(STORED, released)
    first.mkdir()
    with closing(sqlite3.connect(first / "log.db")) as db:
        db.executescript((ROOT / "tests" / "data" / "log-1.sql").read_text("utf-8"))
        (oldest,) = db.execute("SELECT id FROM requests").fetchone()
    id = json.loads((STORED / "expected.json").read_text("utf-8"))["requests"][0]["result"]["id"]
    hand_over(released), hand_over(first)
    route = "--config", str(released / "mstack.yaml"), "--route", "lockers"
    signed, unsigned = audit((released, id, *route), (first, oldest))
    assert [status for status, _ in signed] == [0] * 4 and signed[3][1]["outcomes"] == 1
    assert [status for status, _ in unsigned] == [1, 1, 1, 0] and unsigned[1][1]["id"] == oldest
    assert all("has no record" in problem for problem in unsigned[0][1]["problems"])


def test_nothing_is_spent_or_silently_lost_and_a_reader_follows_the_original(home, server, cli):
    id = stack().check("Hello!").id
    home.chmod(0o555)
    reader = stack()
    for write in (lambda: reader.answer("Hi"), lambda: reader.audit.erase(id), reader.audit.rotate):
        with pytest.raises(mstack.StoreError, match="it or its folder is read-only"):
            write()
    with pytest.raises(mstack.StoreError, match="readonly"):
        reader.log.keep({"a": 1})
    assert not server.requests and reader.audit.verify().records == 1
    home.chmod(0o700)
    stack().check("Hello!")
    home.chmod(0o555)
    assert reader.audit.verify().records == 2
    home.chmod(0o700)
    assert reader.check("Hello!").action == "emit"


def test_a_read_only_file_that_is_no_log_does_not_verify(home, cli):
    home.mkdir()
    with closing(sqlite3.connect(home / "log.db")) as db:
        db.execute("CREATE TABLE recipes (name)")
    hand_over(home)
    run = cli("audit", "verify")
    assert run.status == 1 and "holds no log" in run.err


def test_drift_that_cannot_be_logged_is_still_reported(home, monkeypatch):
    routes = restored(STORED, home)
    hand_over(home)
    monkeypatch.setattr(Watch, "_traffic_drift", lambda _: "the questions are longer")
    assert routes.health("lockers").drift == "the questions are longer"


def test_show_takes_the_start_of_an_id(cli):
    routes = stack()
    first = routes.check("Hello!").to_dict()
    for id in ("zz1", "zz12", "zz2a", *(f"y{i}" for i in range(7))):
        routes.log.add("check", {"question": "Hi"}, first | {"id": id})
    starts = (first["id"][:6], f" {first['id'][:6]}\n", "zz1", "zz2")
    assert [routes.audit.show(start)["id"] for start in starts] == [first["id"], first["id"], "zz1", "zz2a"]
    assert "starts with 'zz': zz1, zz12, zz2a." in cli("audit", "show", "zz").err
    assert "y3, y4 and more." in cli("audit", "show", "y").err
    for start in ("", "%", "z_", "zz3"):
        assert "No request has the id" in cli("audit", "show", start).err
    assert "No request has the id" in cli("audit", "erase", "zz2").err  # erasing is for good
