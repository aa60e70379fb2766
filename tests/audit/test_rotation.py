"""`mstack audit rotate`: what still verifies after it, and what a retired or a strange key cannot do."""

import json
import random
import shutil
import zipfile
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

import mstack
from mstack.store import chain, rotation, tables
from mstack.store.keys import load_key
from mstack.store.ladders import Label, Ladders
from tests import world
from tests.audit.test_audit import LEEDS, edit, new_key
from tests.conftest import stack
from tests.store.test_log import rows


def problems(*keys, **options):
    return [stack().audit.verify(key, **options).problems for key in keys]


def test_the_chain_and_a_certificate_outlive_rotations_under_a_running_server(home, server, cli):
    world.World(server)
    running = stack()
    running.proposals.approve(running.proposals.add("min_confidence", 0.55).id)
    running.calibrate(world.write(world.labelled(120)), alpha=0.3)
    before = running.answer(world.question(500))
    Path("point.json").write_text(cli("audit", "checkpoint").out)
    shutil.copy(home / "signing.pub", "0.pub")
    for name in ("1.pub", "2.pub"):
        Path(name).write_text(json.loads(cli("audit", "rotate", "--json").out)["public_key"])
        for routes in (running, stack()):
            assert routes.answer(world.question(505)).guarantee.certificate == before.guarantee.certificate
    assert len({Path(f"{i}.pub").read_text() for i in range(3)}) == 3
    assert (home / "signing.pub").read_text() == Path("2.pub").read_text()
    assert sorted(path.name for path in home.glob("signing.*")) == ["signing.key", "signing.pub"]
    assert (home / "signing.key").stat().st_mode & 0o077 == 0
    running.feedback(before.id, correct=True)
    assert running.audit.erase(before.id) == 1
    assert problems("0.pub", "1.pub", "2.pub", None, checkpoint="point.json") == [[]] * 4
    assert [cli("audit", "show", before.id, "--key", f"{i}.pub").status for i in range(3)] == [0] * 3
    running.audit.copy("sqlite:///copy.db")
    assert mstack.Stack(store="sqlite:///copy.db").audit.verify("0.pub").is_intact


def test_a_ladder_and_its_labels_can_still_certify(home):
    routes = stack()
    stored = Ladders(routes.log, "test", "check")
    stored.add("plan", {}, 0)
    stored.label(routes.check("Hello!").id, Label(0, "task", "someone", "person", "right", None, {}), None)
    routes.audit.rotate()
    stored.verify()
    edit(home, "UPDATE labels SET verdict = 'wrong'")
    with pytest.raises(mstack.StoreError, match="cannot certify"):
        stored.verify()


def test_an_export_can_be_followed_through_a_rotation_without_m_stack(home, cli):
    stack().check("Hello!")
    first = shutil.copy(home / "signing.pub", "first.pub")
    assert "BEGIN PUBLIC KEY" in cli("audit", "rotate").out
    assert cli("audit", "export", "--out", "a.zip", "--key", first).status == 0
    bundle = zipfile.ZipFile("a.zip")
    facts, records = json.loads(bundle.read("events.jsonl"))["facts"], bundle.read("chain.jsonl").splitlines()
    assert facts["old"] == bundle.read("signing.pub").decode()
    for name, record in zip(("old", "new"), map(json.loads, records), strict=True):
        key = load_pem_public_key(facts[name].encode())
        text = f"mstack rotation {facts['seq']} {facts['hash']}\n{facts['old']}{facts['new']}"
        key.verify(bytes.fromhex(facts[f"by_{name}"]), text.encode())
        text = f"mstack checkpoint {record['seq']} {record['hash']}"
        key.verify(bytes.fromhex(record["signature"]), text.encode())


def forge(old, new, by_old, by_new, signer, seq=None):
    """Append a rotation as someone who can write to the database and holds these keys."""
    with stack().log.transaction() as db:
        last, hash = chain.end(db)
        facts = rotation.Rotation(seq=seq or last, hash=hash, old=old.public.pem, new=new.public.pem)
        facts.by_old, facts.by_new = by_old.sign(facts.message), by_new.sign(facts.message)
        chain.insert(db, signer, tables.events, route="", kind="key", name="rotation", facts=dict(facts))


@pytest.fixture
def keys(home):
    """A log that was rotated once. Its retired key, the key in force, and a stranger's."""
    stack().check("Hello!")
    retired = load_key(home / "signing.key")
    shutil.copy(home / "signing.pub", "first.pub")
    stack().audit.rotate()
    stack().check("Hello!")
    return retired, load_key(home / "signing.key"), load_key(Path(new_key("stranger.pem")))


@pytest.mark.parametrize("how", ["unsigned", "by the retired key", "a made-up predecessor"])
def test_a_forged_rotation_does_not_verify_from_either_key(keys, how):
    retired, real, stranger = keys
    if how == "unsigned":
        forge(real, stranger, stranger, stranger, stranger)
    elif how == "by the retired key":
        forge(retired, stranger, retired, stranger, stranger)
    else:
        forge(stranger, retired, stranger, retired, stranger, seq=10**9)
    for found in problems("first.pub", None):
        assert found[0].startswith("The rotation events/2 is not signed by two keys")
        assert "Record 4 was not signed with this key." in found


def test_any_one_changed_character_of_a_rotation_is_found(keys, home):
    ((facts,),), dice = rows(home, "SELECT facts FROM events"), random.Random(0)
    for at in dice.sample(range(len(facts)), 25):
        edit(
            home,
            f"UPDATE events SET facts = '{facts[:at]}{'2' if facts[at] == '1' else '1'}{facts[at + 1 :]}'",
        )
        assert all(problems("first.pub", None))
    edit(home, "DELETE FROM events")
    assert all(problems("first.pub", None))


def test_a_retired_key_signs_no_new_record_policy_or_approval(keys, home):
    retired, routes = keys[0], stack()
    id = routes.proposals.add("beliefs.place", LEEDS).id
    policy = routes.log.registry.add("test", "answer", "{}")
    edit(home, f"UPDATE signatures SET signature = '{retired.sign(chain.POLICY + '{}')}'")
    with routes.log.transaction() as db:
        chain.insert(
            db, retired, tables.decisions, route="test", proposal=id, move="approve", decider="hand", data={}
        )
    for _ in range(2):  # nor does a later rotation sign them
        with pytest.raises(mstack.StoreError, match="signature of the policy"):
            stack().log.registry.read(policy)
        with pytest.raises(mstack.StoreError, match="or its approval was edited"):
            stack().check("Hello!")
        expected = ["Record 6 was not signed with this key.", f"The signature of the policy {policy} fails."]
        assert problems("first.pub", None) == [expected] * 2
        stack().audit.rotate()


def test_the_new_key_cannot_rewrite_what_the_old_one_signed(keys, home):
    real, previous = keys[1], chain.FIRST
    for seq, record in rows(home, "SELECT seq, record FROM chain ORDER BY seq"):
        record = record.replace('"emit"', '"abstain"')
        previous = chain.linked(previous, record)
        signature = real.sign(chain.checkpoint(seq, previous))
        edit(
            home,
            f"UPDATE chain SET (record, hash, signature) = ('{record}', '{previous}', '{signature}') WHERE seq = {seq}",
        )
    assert problems("first.pub") == [["Record 1 is not the one that the rotation events/1 followed."]]


@pytest.mark.parametrize("step", ["set_key_in_force", "move_into_place"])
def test_a_crash_before_or_after_the_commit_loses_no_key(keys, monkeypatch, step):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(rotation, step, lambda *_: 1 / 0)
        stack().audit.rotate()
    stack().check("Hello!")
    stack().audit.rotate()
    stack().check("Hello!")
    assert problems("first.pub", None) == [[], []]


def test_servers_with_a_named_key_move_to_the_next_one_or_stop_before_spending(
    server, home, monkeypatch, cli
):
    monkeypatch.setenv("MSTACK_SIGNING_KEY", new_key("secret.pem"))
    ready, unready, old = stack(), stack(), Path("secret.pem").read_bytes()
    ready.check("Hello!"), unready.check("Hello!")
    assert "secret.pem.next" in cli("audit", "rotate").err
    shutil.copy("secret.pem", "secret.pem.next")
    assert "has signed this log already" in cli("audit", "rotate").err
    new_key("secret.pem.next")
    assert cli("audit", "rotate").status == 0 and Path("secret.pem").read_bytes() == old
    ready.check("Hello!")
    ready.audit.copy("sqlite:///copy.db")
    mstack.Stack(store="sqlite:///copy.db").check("Hello!")

    Path("secret.pem.next").rename("elsewhere.pem")
    for call in (lambda: unready.check("Hello!"), lambda: unready.answer("Hi")):
        with pytest.raises(mstack.StoreError, match="bring the new one"):
            call()
    Path("elsewhere.pem").replace("secret.pem")
    unready.check("Hello!")
    assert not server.requests and problems(None) == [[]]
