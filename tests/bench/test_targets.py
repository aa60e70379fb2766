"""Recording a capable judge for MetaBench's targets, and replaying it."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks import publish
from benchmarks.publish import PAGE, ROOT, filled
from benchmarks.targets import cmdp, long_replies
from benchmarks.targets.__main__ import TASKS
from benchmarks.targets.frame import Run, Unrecorded
from tests import judges
from tests.server import error

DOCUMENT = "The ferry leaves at noon."


@pytest.fixture
def recordings(monkeypatch):
    for module in ("benchmarks.relayed", "benchmarks.targets.frame"):
        monkeypatch.setattr(f"{module}.RECORDINGS", Path("recordings"))


def measured(url, replies):
    run = Run("task", Path(), "report", {"judge": url, "baseline": url}, "judge", afresh=False)
    stack = run.stack(judge=run.endpoint, local_checks=False)

    def ours(reply):
        return run.kept(reply, lambda: stack.check(reply, context=DOCUMENT).action)

    try:
        return run.each(replies, ours, lambda reply: run.gate("When?", reply, [DOCUMENT]).passes)
    finally:
        run.close(is_whole=False)


def test_a_recording_replays_with_no_call_and_holds_no_text(server, recordings):
    replies = [DOCUMENT, "The ferry leaves at dawn."]
    server.judge = lambda request: f"Yes. {DOCUMENT}"
    server.claims = lambda request: judges.by_words(request).replace('"why": ""', f'"why": "{DOCUMENT}"')
    assert measured(server.url, replies) == [["emit", "abstain"], [True, True]]
    assert measured(None, replies) == [["emit", "abstain"], [True, True]] and len(server.requests) == 4
    files = [gzip.decompress(file.read_bytes()) for file in Path("recordings").rglob("*.gz")]
    assert len(files) == 3 and b"ferry" not in b"".join(files)


def test_a_task_is_not_scored_while_a_reply_is_missing(server, recordings):
    server.fault = lambda request: error(403, "Not yet")
    for url in (server.url, None):
        with pytest.raises(Unrecorded, match="2 rows no result"):
            measured(url, [DOCUMENT])


def test_the_page_has_a_place_for_each_table():
    page = (ROOT / PAGE).read_text("utf-8")
    assert filled(page, dict.fromkeys(TASKS, "TABLE")).count("\nTABLE\n") == len(TASKS)
    assert "\nTABLE\n" in filled((ROOT / "README.md").read_text("utf-8"), {"results": "TABLE"})
    with pytest.raises(ValueError, match="no place"):
        filled(page, {"other": ""})


def test_one_command_rebuilds_the_help_desks_figures_from_the_committed_recordings(monkeypatch, capsys):
    """The other tables need public sets, which are not in the repository."""

    def unrecorded(run):
        raise Unrecorded("it lacks a row")

    monkeypatch.setattr(long_replies, "SETS", {"assistant": ("help desk", 20)})
    monkeypatch.setattr(cmdp, "measure", unrecorded)
    monkeypatch.setattr(publish, "TASKS", ("cmdp", "long_replies"))
    monkeypatch.setattr(publish, "HEADLINES", publish.HEADLINES[:1])
    monkeypatch.setattr(publish.charts, "risk_coverage", lambda task, title: title)
    PAGE.parent.mkdir(parents=True)
    shutil.copy(ROOT / PAGE, PAGE)
    Path("README.md").write_text("<!-- results -->\n<!-- end -->\n")
    squad = {"model": "local/t5", "n": 1, "fitting_rows": 1, "ablations": {}}

    assert publish.publish({"targets": [], "tasks": {"squad2": squad}}, "no-data", Path()) == 1
    assert "cmdp is not scored: it lacks a row" in capsys.readouterr().err
    assert " | 100% caught, 100% kept | 100% caught, 100% kept | " in Path("README.md").read_text("utf-8")
    page, committed = (root.joinpath(PAGE).read_text("utf-8") for root in (Path(), ROOT))
    assert page.count("| help desk: ") == 3 and "| RAGTruth: wrong replies caught" not in page
    tables = dict.fromkeys(["long_replies", "equal cost", "ablations"], "")
    assert filled(page, tables) == filled(committed, tables)  # the unscored task's table is as it was


def test_a_policy_is_never_fitted_on_the_group_that_it_decides():
    groups = np.array([f"source {i % 11}" for i in range(40)])

    def fit(fitting, held):
        assert not set(groups[fitting]) & set(groups[held])
        return cmdp.Decisions(np.ones(held.sum()), np.flatnonzero(held))

    found = cmdp._cross_fitted(fit, list(groups))
    assert (found.out == 1).all() and (found.tokens == np.arange(40)).all()
