"""A certificate belongs to a behaviour: it outlives edits of the code, and not changes of what decides."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import torch

import mstack
from mstack.config import Route
from mstack.evaluate.local import word_checker
from mstack.learn import identity
from mstack.learn.labels.graders import DEFAULT_NLI
from mstack.runtime import hub
from mstack.text import nli
from tests import world
from tests.conftest import POLICY, ROOT, stack
from tests.project.test_promises import restored

RISK = {"alpha": 0.2}


def easy(routes):
    return routes.check("1007", query=world.question(7), samples=["1007"] * 3)


def test_a_certificate_of_format_1_opens_and_says_that_the_behaviour_has_changed(home):
    routes = restored(ROOT / "tests" / "data" / "home_before_manifest", home)
    result = easy(routes)
    assert (result.action, result.guarantee) == ("emit", None) and "changed since" in result.reason
    assert routes.audit.verify().is_intact and len(routes.log.registry.attempts("lockers", "check")) == 1


def test_recordings_are_used_until_a_part_has_a_new_version(monkeypatch):
    routes, rows = stack(risk=RISK), world.write(world.transcripts(120))
    routes.calibrate(rows)
    assert routes.calibrate(rows, dry_run=True).reason.startswith("0 of 120 rows")
    monkeypatch.setitem(identity.VERSIONS, "claim splitting", 99)
    assert routes.calibrate(rows, dry_run=True).reason.startswith("120 of 120 rows")
    result = easy(routes)
    assert result.guarantee is None and "; the claim splitting changed since" in result.reason


def test_a_new_version_voids_only_the_certificates_that_used_that_part(monkeypatch):
    routes = stack(risk=RISK)
    routes.calibrate(world.write(world.transcripts(120)))
    for part in ("document retrieval", "grounding checks", "verifiers"):
        monkeypatch.setitem(identity.VERSIONS, part, 99)
    assert easy(routes).guarantee
    monkeypatch.setitem(identity.VERSIONS, "decision rules", 99)
    assert "; the decision rules changed since" in easy(routes).reason


def test_a_certificate_on_documents_is_void_after_a_new_version_of_retrieval(server, monkeypatch):
    def row(i):
        source = f"The code of locker {i} is {world.code(i)}."
        return {"query": world.question(i), "context": source, "correct": i % 4 > 0} | {
            "response": source if i % 4 else "Lockers are painted green."
        }

    routes = stack(risk=RISK, judge="openai/scripted", local_checks=False)
    assert routes.calibrate(world.write(map(row, range(80)))).calibration.precision is None
    asked = {key: row(1001)[key] for key in ("response", "query", "context")}
    assert routes.check(**asked).guarantee
    monkeypatch.setitem(identity.VERSIONS, "document retrieval", 99)
    assert "; the document retrieval changed since" in routes.check(**asked).reason


def test_editing_comments_in_every_file_voids_nothing(tmp_path):
    stack(risk=RISK).calibrate(world.write(world.transcripts(120)))
    for folder in ("mstack", "prompts", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (tmp_path / "mstack").rglob("*.py"):
        file.write_text(file.read_text("utf-8") + "# An edit.\n", "utf-8")
    program = f"""
import mstack
result = mstack.Stack({{"routes": {{"test": {{}}}}}}).check("1007", query={world.question(7)!r}, samples=["1007"] * 3)
print(mstack.__file__, result.guarantee.alpha)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout.split() == [str(tmp_path / "mstack" / "__init__.py"), "0.2"], run.stderr


def test_each_default_model_is_pinned_and_loaded_at_its_revision():
    route = Route()
    defaults = [route.model.removeprefix("local/"), *route.checkers.model_dump(exclude_none=True).values()]
    assert sorted(hub.PINNED) == sorted([*defaults, DEFAULT_NLI, word_checker.ENCODER])
    for name in defaults:
        assert identity.manifest(route)[f"revision of {Path(name).name}"] == hub.PINNED[name]
        assert Path(hub.folder(name)).name == hub.PINNED[name]


def test_other_weights_under_the_same_name_void_a_certificate(monkeypatch):
    os.makedirs("embedder/2_Dense")
    Path("embedder/2_Dense/model.safetensors").write_bytes(b"one")
    routes = stack(risk=RISK, checkers={"embedder": str(Path("embedder").absolute())})
    routes.calibrate(world.write(world.transcripts(120)))
    assert easy(routes).guarantee
    Path("embedder/2_Dense/model.safetensors").write_bytes(b"two")
    monkeypatch.setattr(hub, "_revisions", {})  # as in a new process
    assert "; the revision of embedder changed since" in easy(routes).reason


def test_a_new_pin_of_a_default_model_voids_a_certificate_and_its_recordings(monkeypatch):
    routes, rows = stack(risk=RISK), world.write(world.transcripts(120))
    routes.calibrate(rows)
    monkeypatch.setitem(hub.PINNED, Route().checkers.reader, "0" * 40)
    monkeypatch.setattr(hub, "_revisions", {})
    assert "; the revision of roberta-base-squad2 changed since" in easy(routes).reason
    assert routes.calibrate(rows, dry_run=True).reason.startswith("120 of 120 rows")


def test_routes_that_share_recordings_are_certified_in_the_precision_of_those(monkeypatch):
    routes, rows = (
        mstack.Stack({"routes": {"a": {"risk": RISK}, "b": {"risk": RISK}}}),
        world.transcripts(120),
    )
    for name, precision in zip("ab", hub.PRECISIONS, strict=True):
        monkeypatch.setenv("MSTACK_PRECISION", precision)
        assert routes.calibrate(world.write(rows), route=name).calibration.precision == hub.PRECISIONS[0]


def test_a_manifest_downloads_no_model_and_leaves_out_one_that_cannot_be_found(monkeypatch):
    monkeypatch.setattr("huggingface_hub.snapshot_download", None)
    entries = identity.manifest(
        Route(model="local/google/flan-t5-small", judge={"model": "local/no such model"})
    )
    assert len(entries["revision of flan-t5-small"]) == 40 and "revision of no such model" not in entries


def test_switching_the_local_checks_off_changes_the_manifest():
    route = {"model": "openai/m", "judge": {"model": "local/google/flan-t5-base"}}
    on, off = (identity.manifest(Route(**route, local_checks=value)) for value in (True, False))
    assert identity.changed(on, off) == ["way of checking"]


def test_the_index_keeps_the_vectors_of_each_precision_apart(home, monkeypatch):
    Path("doc.md").write_text("\n\n".join(f"# Part {i}\n\n" + f"Locker {i} is red. " * 40 for i in range(4)))
    for precision in hub.PRECISIONS:
        monkeypatch.setenv("MSTACK_PRECISION", precision)
        name = hub.in_precision(Route().checkers.embedder, precision)
        asyncio.run(stack(docs="doc.md", passages=1, checkers={"embedder": name}).aindex())
    (file,) = (home / "index").iterdir()
    name = Route().checkers.embedder
    with closing(sqlite3.connect(file)) as db:
        models = [model for (model,) in db.execute("SELECT model FROM vectors ORDER BY model")]
    assert models == [f"{name}@{hub.PINNED[name]}:{precision}" for precision in hub.PRECISIONS]


def test_a_route_can_pin_a_model_of_its_own():
    name = Route().checkers.embedder
    assert hub.revision(f"{name}@{hub.PINNED[name]}") == hub.PINNED[name]
    with pytest.raises(mstack.MStackError, match="all-MiniLM-L6-v2"):
        stack(checkers={"embedder": f"{name}@{'0' * 40}"}, known_limitations=["law"]).check(
            "Yes.", query="Is it open?", context=POLICY
        )


def test_a_certificate_keeps_its_precision_on_a_machine_with_another(monkeypatch):
    own = hub.own_precision()
    other = next(one for one in hub.PRECISIONS if one != own)
    routes = stack(risk=RISK)
    monkeypatch.setenv("MSTACK_PRECISION", other)
    assert routes.calibrate(world.write(world.transcripts(120))).calibration.precision == other
    monkeypatch.setenv("MSTACK_PRECISION", own)

    used, load = set(), nli.pretrained
    monkeypatch.setattr(nli, "pretrained", lambda *args: used.add(load(*args)[1].dtype) or load(*args))
    asked = {"query": world.question(7), "samples": ["It was lost in a fire.", "It is on the door."]}
    assert routes.check("It is written on the key.", **asked).guarantee
    assert used == {getattr(torch, other)}
    used.clear()
    mstack.Stack(home="other").check("It is written on the lock.", **asked)
    assert used == {getattr(torch, own)}
