"""The hash chain, signatures, export and erasure, through `mstack audit`."""

import hashlib
import json
import random
import shutil
import sqlite3
import threading
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import mstack
from tests import world
from tests.conftest import POLICY, stack
from tests.store.test_log import rows

LEEDS = "The shop is in Leeds."


@pytest.fixture
def ids():
    """Five requests, and feedback on the last."""
    made = [mstack.check(LEEDS, query=f"Describe shop {i}.", context=POLICY).id for i in range(5)]
    mstack.feedback(made[-1], correct=False, reference="York")
    return made


def edit(home, script):
    with closing(sqlite3.connect(home / "log.db")) as db:
        db.executescript(script)


def stored(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_a_record_holds_the_claims_citations_moves_models_and_policy_and_no_text(ids, home, cli):
    shown = json.loads(cli("audit", "show", ids[0], "--json").out)
    (record,) = shown["records"]
    facts = json.loads(record["record"])["facts"]
    start = POLICY.index(LEEDS)
    assert facts["claims"][0]["citations"] == [
        {
            "doc_id": "0",
            "start": start,
            "end": len(POLICY),
            "sha256": hashlib.sha256(LEEDS.encode()).hexdigest(),
            "extraction": None,
        }
    ]
    assert [move["move"] for move in facts["moves"]] == ["check", "emit"]
    assert facts["policy"] == shown["result"]["policy"] and "DeBERTa" in facts["models"]["nli"]
    assert not any(
        word in text
        for (text,) in rows(home, "SELECT record FROM chain")
        for word in ("Leeds", "York", "shop")
    )
    said = cli("audit", "show", ids[-1])
    assert said.status == 0 and all(
        part in said.out for part in ("Describe shop 4", "supported", "York", "the row matches")
    )


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("UPDATE requests SET action = 'abstain' WHERE rowid = 2", "not what record 2 says"),
        ("UPDATE requests SET request = replace(request, 'shop 1', 'shop 9')", "not what record 2 says"),
        ("UPDATE requests SET result = '{' WHERE rowid = 2", "not what record 2 says"),
        (
            """UPDATE requests SET request = '{"question":"forged",' || substr(request, 2)""",
            "not what record 2 says",
        ),
        ("UPDATE feedback SET correct = 1", "not what record 6 says"),
        ("DELETE FROM feedback", "of record 6, was removed"),
        ("DELETE FROM requests WHERE rowid = 2", "of record 2, was removed"),
        (
            "DELETE FROM requests WHERE rowid = 2; DELETE FROM chain WHERE seq = 2",
            "Records 2 to 2 were removed",
        ),
        ("DELETE FROM chain WHERE seq = 1", "Records 1 to 1 were removed"),
        ("DELETE FROM chain WHERE seq = 6", "feedback/1 has no record"),
        ("UPDATE chain SET record = replace(record, 'emit', 'abstain') WHERE seq = 3", "Record 3 was edited"),
        (
            "UPDATE chain SET seq = -seq WHERE seq IN (2, 3); UPDATE chain SET seq = 5 + seq WHERE seq < 0",
            "Record 2 was edited or moved",
        ),
        (
            "INSERT INTO feedback SELECT 9, request_id, time, 'review', 1, NULL, route FROM feedback",
            "feedback/9 has no record",
        ),
    ],
)
def test_verify_finds_an_edited_removed_reordered_or_added_row(ids, home, cli, script, says):
    assert cli("audit", "verify").out.startswith("All 6 records are intact.")
    edit(home, script)
    run = cli("audit", "verify")
    assert run.status == 1 and says in run.out


def test_any_one_changed_character_of_the_chain_is_found(ids, home):
    dice, audit = random.Random(0), mstack.Stack().audit
    for _ in range(40):
        column, seq = dice.choice(["subject", "record", "hash", "signature", "salt"]), dice.randint(1, 6)
        ((old,),) = rows(home, f"SELECT {column} FROM chain WHERE seq = {seq}")
        at = dice.randrange(len(old))
        for text in (old[:at] + ("1" if old[at] != "1" else "2") + old[at + 1 :], old):
            edit(home, f"UPDATE chain SET {column} = '{text}' WHERE seq = {seq}")
            assert audit.verify().is_intact == (text == old)


@pytest.mark.parametrize("seed", range(3))
def test_any_edit_removal_or_reordering_in_a_covered_table_is_found(home, seed):
    dice, routes = random.Random(seed), stack()
    for i in range(3):
        routes.feedback(routes.check("Hello!").id, correct=True, reference=f"Good day {i}")
        routes.proposals.approve(routes.proposals.add(f"beliefs.{i}", LEEDS).id, "Seen")
        routes.log.history.add("test", "probe", "recency", {"score": i, "under": ""})
    Path("point.json").write_text(routes.audit.checkpoint().model_dump_json())
    with closing(sqlite3.connect(home / "log.db")) as db, closing(sqlite3.connect(":memory:")) as clean:
        db.backup(clean)
        for _ in range(20):
            table = dice.choice(["requests", "feedback", "proposals", "decisions", "events", "chain"])
            _, column, kind, *_ = dice.choice(db.execute(f"PRAGMA table_info({table})").fetchall())
            place = "seq" if table == "chain" else "rowid" if table in ("requests", "proposals") else "id"
            order = "time" if place == "rowid" else place
            a, b = dice.sample(db.execute(f"SELECT {place}, {order} FROM {table}").fetchall(), 2)
            other = {"VARCHAR": "'other'", "TEXT": "'{}'", "JSON": "'{\"a\": 1}'", "BOOLEAN": "0"}.get(
                kind, "777"
            )
            swap = [(-1, a[1]), (a[1], b[1]), (b[1], -1)]
            script = dice.choice(
                [
                    f"UPDATE {table} SET {column} = {other} WHERE {place} = {a[0]}",
                    f"DELETE FROM {table} WHERE {place} = {a[0]}",
                    ";".join(
                        f"UPDATE {table} SET {order} = {new!r} WHERE {order} = {old!r}" for new, old in swap
                    ),
                ]
            )
            db.executescript(script)
            assert routes.audit.verify(checkpoint="point.json").problems, script
            clean.backup(db)
    assert routes.audit.verify(checkpoint="point.json").is_intact


def test_mending_the_hashes_after_an_edit_breaks_the_signatures(ids, home, cli):
    (previous,), (record,) = (
        rows(home, "SELECT hash FROM chain WHERE seq = 5")[0],
        rows(home, "SELECT record FROM chain WHERE seq = 6")[0],
    )
    record = record.replace('"correct":false', '"correct":true')
    edit(
        home,
        f"UPDATE chain SET record = '{record}', hash = '{hashlib.sha256((previous + record).encode()).hexdigest()}' WHERE seq = 6",
    )
    assert "Record 6 was not signed" in cli("audit", "verify").out


def test_a_cut_tail_shows_against_a_checkpoint_and_needs_only_the_public_key(ids, home, cli, monkeypatch):
    Path("checkpoint.json").write_text(cli("audit", "checkpoint").out, "utf-16")  # as PowerShell saves it
    Path("auditor").mkdir()
    shutil.copy(home / "log.db", "auditor")
    monkeypatch.setenv("MSTACK_HOME", "auditor")
    verify = ("audit", "verify", "--key", home / "signing.pub", "--checkpoint", "checkpoint.json")
    assert cli(*verify).status == 0 and not Path("auditor/signing.key").exists()
    with pytest.raises(mstack.StoreError, match="signing key is needed"):
        mstack.check("Hello!")

    monkeypatch.setenv("MSTACK_HOME", str(home))
    edit(home, "DELETE FROM feedback; DELETE FROM chain WHERE seq = 6")
    assert cli(*verify[:2]).status == 0 and "tail was cut" in cli(*verify).out
    mstack.check("Hello!")
    assert "cut or rewritten" in cli(*verify).out


def test_it_verifies_while_others_write(ids):
    audit, done = mstack.Stack().audit, threading.Event()

    def write():
        while not done.is_set():
            mstack.feedback(mstack.check("Hello!").id, correct=True)

    writers = [threading.Thread(target=write) for _ in range(2)]
    for writer in writers:
        writer.start()
    try:
        while (verdict := audit.verify()).records < 40:
            assert verdict.problems == []
    finally:
        done.set()
        for writer in writers:
            writer.join()


def new_key(path):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    Path(path).write_bytes(Ed25519PrivateKey.generate().private_bytes(*form))
    return str(path)


def test_the_key_may_lie_elsewhere_and_another_is_refused_before_any_spending(server, home, monkeypatch):
    monkeypatch.setenv("MSTACK_SIGNING_KEY", new_key("mine.pem"))
    stack().check("Hello!")
    assert stack().audit.verify().records == 1 and not (home / "signing.key").exists()
    monkeypatch.setenv("MSTACK_SIGNING_KEY", new_key("other.pem"))
    with pytest.raises(mstack.StoreError, match="signed with another key"):
        stack().answer("Hi")
    assert not server.requests


@pytest.fixture
def certified(server):
    world.World(server)
    routes = stack()
    assert routes.calibrate(world.write(world.labelled(120)), alpha=0.3).outcome == "certified"
    return routes


AS_VERSION_2 = (
    "DROP TABLE chain; DROP TABLE signatures; DELETE FROM meta; INSERT INTO meta VALUES ('version', '2')"
)


def test_a_policy_whose_signature_fails_does_not_load(certified, home):
    ((old, data),) = rows(home, "SELECT id, data FROM calibrations")
    data = data.replace('"alpha":0.3', '"alpha":0.01')
    new = hashlib.sha256(data.encode()).hexdigest()[:16]
    edit(
        home,
        f"UPDATE calibrations SET id = '{new}', data = '{data}'; UPDATE activations SET calibration = '{new}'; UPDATE signatures SET calibration = '{new}'",
    )
    for script in ("", AS_VERSION_2):  # passing the log off as an older one gets it no signature
        edit(home, script)
        with pytest.raises(mstack.StoreError, match=f"signature of the policy {new} fails"):
            stack().answer(world.question(1))
        assert not stack().audit.verify().is_intact and new != old


def test_a_version_2_log_opens_with_its_certificate_and_gains_a_chain(certified, home):
    before = certified.answer(world.question(500))
    certified.feedback(before.id, correct=True)
    edit(home, AS_VERSION_2)
    for name in ("signing.key", "signing.pub"):
        (home / name).unlink()
    assert stack().answer(world.question(505)).guarantee.certificate == before.guarantee.certificate
    assert (stack().audit.verify().records, stack().audit.verify().problems) == (7, [])


def test_an_export_holds_the_period_and_can_be_checked_without_m_stack(certified, home, cli):
    early = certified.answer(world.question(495))
    results = [certified.answer(world.question(i)) for i in (500, 505, 510)]
    certified.log.add_feedback(results[0].id, "review", False, None)
    certified.feedback(results[1].id, correct=True)
    since = certified.log.get(results[0].id)["time"]
    run = cli("audit", "export", "--since", since, "--out", "evidence.zip")
    assert run.status == 0 and "certified at 0.3" in run.out and "1 of 1 were wrong" in run.out
    assert "File exists" in cli("audit", "export", "--out", "evidence.zip").err

    with zipfile.ZipFile("evidence.zip") as bundle:
        files = {name: bundle.read(name) for name in bundle.namelist()}
    read = {
        name[:-6]: list(map(json.loads, data.splitlines()))
        for name, data in files.items()
        if name.endswith(".jsonl")
    }
    (outcome,) = json.loads(files["summary.json"])["outcomes"]
    assert [outcome[name] for name in ("emitted", "drawn_wrong", "other_labels", "other_wrong")] == [
        3,
        1,
        1,
        0,
    ]
    assert [row["id"] for row in read["requests"]] == [result.id for result in results]
    key, previous = serialization.load_pem_public_key(files["signing.pub"]), "0" * 64
    for record in read["chain"]:
        previous = hashlib.sha256((previous + record["record"]).encode()).hexdigest()
        key.verify(
            bytes.fromhex(record["signature"]), f"mstack checkpoint {record['seq']} {previous}".encode()
        )
    by_row = {record["subject"]: record for record in read["chain"]}
    for line, row in zip(files["requests.jsonl"].splitlines(), read["requests"], strict=True):
        record = by_row[f"requests/{row['id']}"]
        assert (
            hashlib.sha256(record["salt"].encode() + line).hexdigest()
            == json.loads(record["record"])["digest"]
        )
    assert by_row[f"requests/{early.id}"]["salt"] is None
    key.verify(
        bytes.fromhex(read["signatures"][0]["signature"]),
        f"mstack policy\n{read['calibrations'][0]['data']}".encode(),
    )


def test_erasing_leaves_the_text_nowhere_and_the_chain_intact(server, home, cli):
    Path("mstack.yaml").write_text("defaults: {audit_rate: 1, samples: [1]}")
    routes, asked = mstack.Stack.from_config(), {}
    for name in ("Zanzibar", "Quixote"):
        server.says(f"{name} owes 14 pounds.")
        asked[name] = routes.answer(f"Describe {name}.", context=f"{name} owes 14 pounds.").id
        routes.finish_audits()
        routes.feedback(asked[name], reference=f"{name} owes nothing")
    assert cli("review", "--export", "before.csv").status == 0

    assert json.loads(cli("audit", "erase", asked["Zanzibar"], "--json").out) == {"erased": 1}
    assert b"Zanzibar" not in stored(home) and b"Quixote" in stored(home)
    assert cli("audit", "verify").status == cli("review", "--export", "after.csv").status == 0
    assert "Quixote" in Path("after.csv").read_text("utf-8-sig")
    shown = cli("audit", "show", asked["Zanzibar"])
    assert shown.status == 0 and "(erased)" in shown.out and "supported" in shown.out
    assert rows(home, f"SELECT salt IS NULL FROM chain WHERE subject = 'requests/{asked['Zanzibar']}'") == [
        (1,),
        (0,),
    ]

    assert [routes.audit.erase(older_than_days=days) for days in (1, 0, 0)] == [0, 1, 0]
    assert b"Quixote" not in stored(home) and routes.audit.verify().is_intact
    edit(home, "UPDATE requests SET action = 'abstain'")
    assert not routes.audit.verify().is_intact


def test_a_route_may_never_store_text(server, home):
    server.says("Zanzibar owes 14 pounds.")
    routes = stack(store_text=False, audit_rate=1, risk={"alpha": 0.1})
    result = routes.answer("Describe Zanzibar.", context="Zanzibar owes 14 pounds.")
    routes.finish_audits()
    routes.feedback(result.id, correct=False, reference="Zanzibar owes nothing")
    with pytest.raises(mstack.InputError, match="takes no reference"):
        routes.feedback(result.id, reference="Zanzibar owes nothing")
    assert result.text == "Zanzibar owes 14 pounds." and b"Zanzibar" not in stored(home)
    assert b"coin" not in stored(home)  # it is a hash of the question
    assert routes.audit.verify().records == 2 and routes.audit.verify().is_intact


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["erase"], "either"),
        (["erase", "nope"], "No request has the id"),
        (["show", "nope"], "No request has the id"),
        (["verify", "--key", __file__], "not an Ed25519 public key"),
        (["verify", "--checkpoint", __file__], "from mstack audit checkpoint"),
        (["export", "--out", "x.zip", "--since", "May"], "must be a date"),
    ],
)
def test_bad_input(cli, args, says):
    assert "There is no log" in cli("audit", "verify").err
    mstack.check("Hello!")
    run = cli("audit", *args)
    assert run.status == 2 and says in run.err


def test_neither_erasing_nor_an_upgrade_signs_an_edit(ids, home, cli):
    edit(home, "UPDATE requests SET action = 'abstain' WHERE rowid = 2; UPDATE feedback SET correct = 1")
    assert cli("audit", "show", ids[-1]).status == 1
    edit(home, "UPDATE meta SET value = '2' WHERE key = 'version'")
    (home / "signing.pub").unlink()
    assert len(mstack.Stack().audit.verify().problems) == 2
    assert (mstack.Stack().audit.adopt(), mstack.Stack().audit.erase(older_than_days=0)) == (0, 5)
    assert sum("when it was erased" in problem for problem in mstack.Stack().audit.verify().problems) == 2


def test_an_older_log_beside_an_existing_key_is_signed_only_when_asked(ids, home, cli):
    edit(home, AS_VERSION_2)
    assert "has no record" in cli("audit", "verify").out
    assert cli("audit", "adopt").out == "Signed 6 rows.\n" and cli("audit", "verify").status == 0


def test_erasing_a_question_that_novelty_was_calibrated_on_ends_the_guarantee(server, monkeypatch):
    monkeypatch.setattr(
        "mstack.loop.engine.novelty_signals", lambda *_: {}
    )  # its model is not what is tested
    world.World(server)
    routes = stack(novelty=True)
    first = routes.answer(world.question(900))
    assert routes.calibrate(world.write(world.labelled(120)), alpha=0.3).outcome == "certified"
    assert routes.answer(world.question(500)).guarantee
    routes.audit.erase(first.id)
    after = routes.answer(world.question(505))
    assert after.guarantee is None and "were erased" in after.reason
    with pytest.raises(mstack.InputError, match="one class only"):  # by then it has pinned other questions
        routes.calibrate(world.write(row | {"reference": "none"} for row in world.labelled(30)), alpha=0.5)
    assert "were erased" in routes.answer(world.question(510)).reason


def test_an_audit_that_ends_after_its_request_is_erased_stores_nothing(server, home):
    erased = threading.Event()
    server.reply = lambda _: "Zanzibar owes 14 pounds." * (len(server.requests) == 1 or erased.wait(30))
    routes = stack(audit_rate=1, samples=[1], sure_confidence=0, min_confidence=0)
    routes.audit.erase(routes.answer("Describe Zanzibar.", context="Zanzibar owes 14 pounds.").id)
    erased.set()
    routes.finish_audits()
    assert len(server.requests) > 1 and b"Zanzibar" not in stored(home)
