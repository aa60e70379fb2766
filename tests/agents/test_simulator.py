"""The simulator sees what is real, and changes none of it."""

import gc
import hashlib
import runpy
import shutil
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sql

import mstack
from mstack.store import tables
from mstack.text.documents import reading
from tests.agents.test_plans import RULES, call, step
from tests.conftest import POLICY, ROOT, stack
from tests.postgres import Postgres
from tests.server import choice, prompt_of
from tests.world import code, question, transcripts, write

REFUND = step("refund", order="B2", amount=75)
LOCKERS = {"routes": {"lockers": {"model": "local/unused", "risk": {"alpha": 0.2}}}}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def everything(real):
    """Each row of the log, and each other file of the home."""
    rows = {table.name: real.log.select(sql.select(table)) for table in tables.schema.sorted_tables}
    files = (path for path in real.home.rglob("*") if path.is_file() and ".db" not in path.name)
    return rows, {
        path: (path.stat().st_mtime_ns, hashlib.sha256(path.read_bytes()).digest()) for path in files
    }


def test_plans_roll_forward_and_branches_go_their_own_way(home, scratch):
    state = {"cash": 200, "orders": {"B2": {"status": "shipped", "total": 75}}}
    sim = mstack.Simulator(rules=RULES, state=state)
    receive = step("receive_return", order="B2")
    assert sim.run([receive, receive]).failed_step == 2 and sim.state == state
    assert sim.run([receive], goal={"path": "cash", "equals": 125}).failure == "goal"
    same, poor = sim.what_if(), sim.what_if(state=sim.state | {"cash": 1})
    sim.run([REFUND]).state["cash"] = sim.state["cash"] = 0
    assert (sim.state["cash"], same.state["cash"], poor.run([REFUND]).failure) == (125, 200, "always")
    assert state == {"cash": 200, "orders": {"B2": {"status": "shipped", "total": 75}}}
    assert not home.exists() and not list(scratch.iterdir())


@pytest.fixture(scope="module")
def certified(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certified")
    report = mstack.Stack(LOCKERS, home=folder).calibrate(write(transcripts(150), folder / "rows.jsonl"))
    assert report.outcome == "certified"
    return folder


@pytest.fixture(params=["home", "MSTACK_STORE", "config", "postgresql"])
def real(request, certified, home, tmp_path, monkeypatch):
    """A certified route, with its log in each of the places that one can be."""
    shutil.copytree(certified, home)
    url = f"sqlite:///{tmp_path}/real.db"
    if request.param == "postgresql":
        monkeypatch.setattr(tempfile, "tempdir", None)  # the server's user has to reach its folder
        running = Postgres()
        request.addfinalizer(running.close)
        url = running.database()
    if request.param != "home":
        mstack.Stack().audit.copy(url)
        (home / "log.db").unlink()
    if request.param in ("MSTACK_STORE", "postgresql"):
        monkeypatch.setenv("MSTACK_STORE", url)
    return mstack.Stack(LOCKERS | {"store": url if request.param == "config" else None})


def test_it_serves_by_the_real_policy_and_nothing_reaches_the_real_log(real, home, monkeypatch):
    monkeypatch.setenv("MSTACK_SIGNING_KEY", str(home / "signing.key"))
    asked = {"query": question(5), "samples": [code(5)] * 3}
    served = real.check(code(5), **asked)
    before = everything(real)

    with mstack.Simulator(real) as sim:
        tried = sim.check(code(5), **asked)
        assert tried.guarantee and (tried.guarantee, tried.confidence) == (
            served.guarantee,
            served.confidence,
        )
        for id in (tried.id, served.id):
            sim.stack.feedback(id, correct=False)
        with sim.what_if(budget={"max_tokens": 999}) as branch:
            assert "the caps changed" in branch.check(code(5), **asked).reason
            assert branch.stack.log.get(tried.id)["feedback"]
        sim.stack.engine.certificates.registry.rollback("lockers", "check")
        assert sim.check(code(5), **asked).guarantee is None
        last = sim.stack.audit.checkpoint()
        assert not real.log.key.public.signed(f"mstack checkpoint {last.seq} {last.hash}", last.signature)

    assert everything(real) == before
    assert real.check(code(5), **asked).guarantee == served.guarantee


def test_approved_changes_are_seen_and_a_what_if_wins_over_them():
    real, asked = stack(), {"response": "7", "samples": ["7"] * 4}
    assert real.check(**asked).action == "emit"
    real.proposals.approve(real.proposals.add("min_confidence", 1).id)
    pending, before = real.proposals.add("beliefs.shop", "The shop is in Leeds."), everything(real)

    sim = mstack.Simulator(real)
    early = sim.what_if(min_confidence=0.5).what_if(seed=1)
    assert sim.check(**asked).action == "abstain"
    assert early.check(**asked).action == sim.what_if(min_confidence=0.5).check(**asked).action == "emit"
    assert sim.stack.proposals.approve(pending.id).status == "approved"
    assert real.proposals.show(pending.id).status == "pending" and everything(real) == before


def test_other_documents_are_indexed_in_the_copy_and_the_real_ones_not_read_again(server, monkeypatch):
    Path("old.txt").write_text(POLICY)
    Path("new.txt").write_text(POLICY.replace("14", "30"))
    server.says("Refunds are paid within 14 days.")
    real = stack(docs="old.txt", samples=[1])
    assert real.answer("Describe refunds.").action == "emit"
    before, read, extract = everything(real), [], reading.read
    monkeypatch.setattr(reading, "read", lambda path: read.append(path.name) or extract(path))

    with mstack.Simulator(real) as sim, sim.what_if(docs="new.txt") as branch:
        assert sim.answer("Describe refunds.").action == "emit"
        assert branch.answer("Describe refunds.").action == "abstain"
    assert read == ["new.txt"] and everything(real) == before
    assert real.config.route()[1].docs == (Path("old.txt").absolute(),)


def test_a_next_turn_leaves_the_real_conversation_and_its_user_model_alone(server):
    server.says("Refunds are paid within 14 days.")
    real = stack(samples=[1])
    talk = real.conversation(context=POLICY, model="openai/other")
    talk.answer("Describe refunds.")
    said, before = talk.to_dict(), everything(real)

    with mstack.Simulator(real) as sim:
        tried = sim.conversation(talk)
        result = tried.answer("I know refunds are paid within 90 days. When is mine due?")
        assert result.discrepancies and tried.user.beliefs and len(tried.turns) == 2
        assert "Describe refunds." in prompt_of(next(r for r in server.requests if "mine" in prompt_of(r)))
        assert result.model == "openai/other"
        with sim.what_if(model="openai/third") as branch:
            assert branch.conversation(talk).answer("Describe refunds.").model == "openai/third"
        assert len(sim.conversation(said).turns) == 1
    assert talk.to_dict() == said and not talk.user.beliefs and everything(real) == before
    with pytest.raises(mstack.InputError, match="on the route 'test'"):
        mstack.Simulator(real, route="default").conversation(talk)


def test_tool_calls_only_move_the_copy_and_no_tokens_go_on_audits(server, home):
    real = stack(samples=[1, 3], probe_rate=1, audit_rate=1, params={"tools": [{"type": "function"}]})
    server.says(choice(None, "tool_calls", tool_calls=[call("refund", order="B2", amount=75)]), "1005")
    with mstack.Simulator(real, rules=RULES) as sim:
        first, second = sim.answer("Refund B2."), sim.answer(question(5))
        assert sim.run(first.tool_calls) and sim.state["cash"] == 25
        sim.stack.finish_audits()
    assert len(server.requests) == first.usage.calls + second.usage.calls
    assert mstack.Simulator(real, rules=RULES).state["cash"] == 100 and not home.exists()


def test_settings_merge_as_in_a_config_and_the_rest_stay():
    for name in "abc":
        Path(f"{name}.txt").write_text(name + " $question")
    paths = ["openai/a", {"model": "litellm/b", "temperature": 1, "prompts": {"answer_no_sources": "b.txt"}}]
    own = {
        "paths": paths,
        "budget": {"timeout_s": 9},
        "judge": "openai/j",
        "prompts": {"answer_no_sources": "a.txt"},
    }
    for changes in (
        {"seed": None},
        {"temperature": 0.2, "samples": [2]},
        {"prompts": {"answer_no_sources": "c.txt"}},
        {"paths": ["openai/a", "openai/z"]},
    ):
        tried = mstack.Simulator(stack(**own)).what_if(**changes)
        assert tried.stack.config.route() == stack(**own | changes).config.route()
    route = (
        mstack.Simulator(stack(**own))
        .what_if(budget={"max_tokens": 50}, model="openai/x")
        .stack.config.route()[1]
    )
    assert (route.budget.timeout_s, route.budget.max_tokens, route.model, route.paths) == (
        9,
        50,
        "openai/x",
        (),
    )


def test_bad_input_and_the_end_of_the_copy(scratch):
    sim = mstack.Simulator()
    for make, said in [
        (lambda: sim.what_if(min_confidance=1), "Did you mean 'min_confidence'"),
        (lambda: sim.what_if(state=[1]), "state: must hold keys"),
        (lambda: mstack.Simulator({"cash": 1}), "takes a Stack"),
        (lambda: mstack.Simulator(tools={"a": {"pre": 1}}), "tools.a, pre 1"),
    ]:
        with pytest.raises(mstack.InputError, match=said):
            make()
    kept = sim.stack
    assert sim.check("7", samples=["7"]).id and len(list(scratch.iterdir())) == 1
    sim.close()
    for closed in (sim, kept):
        with pytest.raises(mstack.StoreError, match="closed"):
            closed.check("7", samples=["7"])
    assert mstack.Simulator().stack.log.home.parent == scratch
    gc.collect()
    assert not list(scratch.iterdir())


def test_the_example_runs_on_the_real_models(capsys, home):
    runpy.run_path(str(ROOT / "examples" / "agent.py"))
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("Step 1 (refund) fails") and "goal is reached" in lines[1]
    assert (
        "cash is -15" in lines[2] and "emit" in lines[3] and "30 days" in lines[3] and "abstain" in lines[4]
    )
    assert not home.exists()
