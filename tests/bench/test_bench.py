"""`mstack bench` on a user's own file, with a scripted model whose truth is known."""

import gzip
import json
import re
import shutil
from pathlib import Path

import pytest

import mstack
from mstack.bench.folder import Folder
from mstack.learn import identity
from tests import judges, world
from tests.conftest import ROOT
from tests.server import Raw, choice, error, is_judge, prompt_of
from tests.world import World, labelled, transcripts, write

pytestmark = pytest.mark.usefixtures("few_draws")


def bench(cli, *args, name="questions_jsonl"):
    run = cli("bench", *args, "--json")
    assert run.status == 0, run.err
    return json.loads(run.out)["tasks"][name]


def value(figures, name):
    return figures[name]["value"]


def test_five_systems_are_compared_at_equal_cost(server, cli):
    World(server, logprobs=True, judges=True)
    task = bench(cli, write(labelled(300)), "--shift", "paraphrase", "--shift-rows", 20)
    assert task["n"] + task["fitting_rows"] == 300
    assert (list(task["pairs"]), task["left_out"]) == (
        ["Base", "Self-Consistency", "Judge-Gate"],
        ["Conformal RAG"],
    )
    for pair in task["pairs"].values():
        assert (
            pair["ours"]["tokens"] == pytest.approx(pair["theirs"]["tokens"], rel=0.05)
            and pair["is_equal_cost"]
        )
        assert value(pair["theirs"], "right_kept") > 0.75 < value(pair["ours"], "right_kept")

    # A first sample is right three times in four. A prompt is 8 tokens, billed once for three samples of 1.
    assert value(task["ungated"], "accuracy") == pytest.approx(0.6 * 0.99 + 0.4 * 0.4, abs=0.08)
    assert [task["pairs"][name]["theirs"]["tokens"] for name in ("Base", "Self-Consistency")] == [9, 11]
    full = task["full"]
    assert value(full, "risk") < 0.08 and value(full, "risk_withheld") > 0.5
    assert task["against_ungated"]["mcnemar_p"] < 0.001
    assert value(task["calibration"]["M-Stack"], "ece") < value(task["calibration"]["Base"], "ece")
    assert (
        task["calibration"]["M-Stack"]["metacognition"]["d"]
        == task["calibration"]["Base"]["metacognition"]["d"]
    )

    ablations = task["ablations"]
    assert [name for name, found in ablations.items() if found] == [
        "the claim graph",
        "the judge",
        "the PRM",  # the claims judge's verdicts are step scores too
        "revision",
        "dynamic K",
        "the CMDP",
    ]
    assert ablations["the judge"]["tokens"] < 30 and ablations["dynamic K"]["tokens"] >= 13
    assert task["overhead"]["tokens"]["fixed"] >= 13
    assert task["shifts"]["paraphrase"]["n"] == 20 and task["worst_shift"]["aurc"] == "paraphrase"
    assert all(bound >= 0.02 for _, bound in full["curve"]["certified"])
    caps = {cap["alpha"]: cap for cap in task["caps"]}
    assert not caps[0.02]["certified"] and caps[0.2]["certified"] and caps[0.2]["did"]["risk"] <= 0.2
    assert caps[0.05]["did"]["coverage"] < caps[0.4]["did"]["coverage"]


def test_it_is_the_route_with_its_approved_changes_that_is_benched(server, cli, coarse_search):
    World(server)
    own = mstack.Stack()
    own.proposals.approve(own.proposals.add("citation_gate", 0.5).id)
    bench(cli, write(labelled(40)))
    assert Folder(Path("bench-run")).manifest.tasks["questions_jsonl"].citation_gate == 0.5


def test_test_rows_shape_no_threshold(server, cli):
    """With every test label turned round, each system emits just what it did before."""
    World(server, logprobs=True)
    before = bench(cli, write(labelled(80)))
    stored = gzip.decompress(Path("bench-run/questions_jsonl.questions.jsonl.gz").read_bytes()).splitlines()
    tested = {q["request"]["question"] for q in map(json.loads, stored) if not q["fits"]}
    calls = len(server.requests)
    after = bench(
        cli, write([row | {"reference": "7"} if row["query"] in tested else row for row in labelled(80)])
    )
    assert len(server.requests) == calls  # a corrected label needs no new recording
    assert after["full"]["right"] == 0 < before["full"]["right"]

    def did(task):
        systems = [
            task["full"],
            *(pair[side] for pair in task["pairs"].values() for side in ("ours", "theirs")),
        ]
        return [(system["emitted"], system["tokens"]) for system in systems]

    assert did(before) == did(after)


def test_a_stopped_run_resumes_and_the_report_needs_no_model_or_file(server, cli, coarse_search):
    World(server, logprobs=True)
    path = write(labelled(60))
    server.fault = lambda request: error(401, "Bad key") if len(server.requests) > 50 else None
    assert cli("bench", path).status == 1
    journal = Path("bench-run/questions_jsonl.jsonl")
    done = len(journal.read_text().splitlines())
    assert 0 < done < 60
    journal.write_text(journal.read_text() + '{"key": "cut short')

    server.fault = lambda request: None
    server.requests.clear()
    task = bench(cli, path)
    assert sum(request.get("n") == 5 for request in server.requests) == 60 - done
    assert not journal.exists()

    server.requests.clear()
    Path(path).unlink()
    run = cli("report", "--json")
    assert json.loads(run.out)["tasks"]["questions_jsonl"] == task and not server.requests
    assert json.loads(Path("bench-run/report.json").read_text()) == json.loads(run.out)


def test_a_rehearsal_reads_no_test_row(server, cli, coarse_search):
    World(server, logprobs=True)
    task = bench(cli, write(labelled(120)), "--test", 0, "--shift", "paraphrase")
    asked = {re.search(r"locker (\d+)", prompt_of(request))[1] for request in server.requests}
    assert task["n"] + task["fitting_rows"] == len(asked) < 70
    assert "nothing to report" in cli("report").err
    assert "rehearsal" in cli("report", "--dev").out


def test_given_responses_are_checked_and_a_judge_is_bought_where_it_pays(server, cli):
    rows = [row | {"samples": [row["response"]] * 2} for row in transcripts(200)]  # the samples tell nothing
    truth = {row["query"]: row["correct"] for row in rows}
    server.claims = lambda request: judges.verdict(
        "supported" if truth[re.search(r"What is the code.*\?", prompt_of(request))[0]] else "contradicted"
    )
    Path("mstack.yaml").write_text("defaults: {judge: openai/judge}")
    task = bench(cli, write(rows), "--note", "Run twice.")
    assert all(is_judge(request) or judges.asks(request, "premise") for request in server.requests)
    assert task["pairs"]["Base"]["ours"]["tokens"] == 0 < task["full"]["tokens"]
    assert value(task["full"], "risk") == 0 and value(task["ablations"]["the judge"], "risk") > 0.2
    assert task["overhead"] is None and list(task["calibration"]) == ["M-Stack"]
    assert "Run twice." in cli("report").out


def test_documents_are_cited_revised_and_swapped(server, cli, coarse_search):
    """The default judge. The model repeats what it remembers, and adds a false sentence to every third."""
    towns = ["Leeds", "York", "Bath", "Hull", "Derby", "Exeter"]
    Path("docs").mkdir()
    for i in range(34):
        Path(f"docs/{i}.txt").write_text(f"Depot {100 + i} is in {towns[i % 6]}.")

    def reply(request):
        if judges.asks(request, "mend"):
            return judges.edits(**{f"C{len(judges.numbered(request, 'C'))}": ""})
        i = int(re.search(r"Question: .*depot (\d+)", prompt_of(request))[1]) - 100
        extra = " It has a heliport." * (i % 3 == 0 and "Earlier answer" not in prompt_of(request))
        return choice(f"Depot {100 + i} is in {towns[i % 6]}.{extra}", logprob=-0.1)

    server.reply = reply
    Path("mstack.yaml").write_text("defaults: {checkers: {reader: null}, passages: 1, samples: [1]}")
    rows = [{"query": f"Where is depot {100 + i}?", "reference": towns[i % 6]} for i in range(34)]
    task = bench(cli, write(rows), "--docs", "docs", "--shift", "entity_swap", "--shift-rows", 4)
    assert (
        "Conformal RAG" in task["pairs"] and task["pairs"]["Conformal RAG"]["theirs"]["checking_seconds"] > 0
    )
    assert task["full"]["emitted"] == task["full"]["right"] >= 0.8 * task["ungated"]["right"] > 0
    assert task["overhead"]["tokens"]["fixed"] > task["pairs"]["Judge-Gate"]["theirs"]["tokens"]
    assert "before the judge reads them" in " ".join(task["notes"])
    assert task["ablations"]["citations"] and task["ablations"]["revision"]
    systems = task["route"]["systems"]
    assert list(systems)[:3] == ["no judge", "your route", "Judge-Gate"]
    assert value(systems["no judge"], "right_withheld") > 0 == systems["no judge"]["judging_tokens"]
    assert value(systems["your route"], "right_out") == 1
    swapped = task["shifts"]["entity_swap"]
    assert (swapped["Base"]["emitted"], swapped["Base"]["right"], swapped["M-Stack"]["emitted"]) == (4, 0, 0)
    entries = Folder(Path("bench-run")).entries("questions_jsonl").values()
    assert sum(entry.rewrite is not None for entry in entries) == 12
    assert [entry.grounded.coverage for entry in entries if entry.rewrite] == [0.5] * 12
    shutil.rmtree("docs")
    example = json.loads(cli("report", "--json").out)["tasks"]["questions_jsonl"]["examples"][0]
    assert example["pieces"][0]["citations"][0]["text"] == example["pieces"][0]["text"]


def test_a_run_refuses_other_settings(server, cli, coarse_search):
    World(server)
    bench(cli, write(labelled(50)))
    run = cli("bench", "questions.jsonl", "--model", "openai/other")
    assert run.status == 2 and "other settings (model)" in run.err


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["bench", "squad"], "Did you mean 'squad2'"),
        (["bench", "squad2"], "--data"),
        (["bench", "squad2", "--data", "."], "Pass --fetch to download it from https://"),
        (["bench", "humaneval", "--data", "."], "no security boundary. Pass --run-code"),
        (["bench", "missing.csv"], "missing.csv does not exist"),
        (["bench", "few.jsonl"], "each part needs at least 10"),
        (["bench", "bare.jsonl"], "has a label"),
        (["bench", "questions.jsonl", "--shift", "upside"], "Unknown shift"),
        (["bench", "questions.jsonl", "--shift", "entity_swap"], "fits no row"),
        (["bench", "questions.jsonl", "--test", "-1"], "not a whole number"),
        (["bench", "questions.jsonl", "--test", "3"], "at least 10"),
        (["bench", "questions.jsonl", "--test", "0", "--fit", "15"], "each half needs"),
        (["bench", "questions.jsonl", "--out", "."], "is not a run"),
        (["bench", "questions.jsonl", "questions.jsonl"], "one name"),
        (["report", "."], "has no run.json"),
        (["report", ".", "--out", "questions.jsonl"], "must end in .html"),
    ],
)
def test_bad_input_is_refused_before_anything_is_spent(server, cli, args, says):
    write(labelled(50))
    write(labelled(12), "few.jsonl")
    write([{"query": world.question(1)}], "bare.jsonl")
    run = cli(*args)
    assert (run.status, server.requests) == (2, []) and says in run.err


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    """Where the first test that makes a whole run leaves it, for the others to copy."""
    return tmp_path_factory.mktemp("finished") / "bench-run"


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("run.json", b'{"version": 2}', "from a newer M-Stack"),
        ("run.json", b"{", "run.json is damaged"),
        ("questions_jsonl.jsonl", b'{"key": 1}\n', "line 1 is damaged"),
        ("questions_jsonl.jsonl.gz", gzip.compress(b"x" * 999, mtime=0)[:-9], "is damaged"),
    ],
)
def test_a_damaged_run_is_named(server, cli, finished_run, coarse_search, name, content, says):
    if not finished_run.exists():
        World(server)
        run = cli("bench", write(labelled(50)), "--fit", 10, "--test", 10, "--out", finished_run)
        assert run.status == 0
    shutil.copytree(finished_run, "bench-run")
    Path("bench-run", name).write_bytes(content)
    run = cli("report")
    assert run.status == 2 and says in run.err


def test_rows_that_always_fail_are_reported_and_block_no_resume(server, cli, coarse_search):
    World(server)
    server.fault = lambda request: (
        error(400, "No") if re.search(r"locker \d*7\?", prompt_of(request)) else None
    )
    write(labelled(70))
    bench(cli, "questions.jsonl")
    Path("mstack.yaml").write_text("defaults: {budget: {timeout_s: 500}}")
    task = bench(cli, "questions.jsonl", "--shift", "paraphrase", "--shift-rows", 3)
    assert "7 rows of questions_jsonl failed" in " ".join(task["notes"]) and task["shifts"]
    server.fault = lambda request: None
    assert "failed" not in " ".join(
        bench(cli, "questions.jsonl", "--shift", "paraphrase", "--shift-rows", 3)["notes"]
    )


def test_the_report_says_where_a_baseline_was_at_a_loss(server, cli, coarse_search, monkeypatch):
    World(server, judges=True)
    unreadable = Raw(200, {"choices": [choice("Hard to say.")]})
    server.fault = lambda request: unreadable if is_judge(request) and "1?" in prompt_of(request) else None
    bench(cli, write(labelled(60)), "--test", 10)
    monkeypatch.setitem(identity.VERSIONS, "sample signals", 99)
    notes = " ".join(bench(cli, "questions.jsonl")["notes"])
    assert all(
        part in notes for part in ("no verdict on", "ranks its answers at random", "signal code changed")
    )


def test_a_model_that_always_declines_meets_no_target(server, cli, coarse_search):
    server.says("I don't know.")
    summary = json.loads(cli("bench", write(labelled(50)), "--json").out)
    assert {row["status"] for row in summary["targets"]} == {"missed"}
    assert cli("report").status == 0


def test_repeats_in_groups_of_their_own_count_and_another_file_of_one_name_is_refused(
    server, cli, coarse_search
):
    World(server)
    task = bench(
        cli, write([row | {"group": f"{i}/{row['query']}"} for i in range(3) for row in labelled(20)])
    )
    assert task["n"] + task["fitting_rows"] == 60
    run = cli("bench", write(labelled(50, start=100)))
    assert run.status == 2 and "questions or documents" in run.err


def test_the_committed_run_opens_and_holds_no_document():
    folder = Folder(ROOT / "benchmarks" / "recordings" / "metabench")
    assert folder.manifest.tasks.keys() >= {"squad2", "truthfulqa", "hotpotqa", "humaneval"}
    for name, settings in folder.manifest.tasks.items():
        entries = folder.entries(name).values()
        assert entries and not any(entry.quotes for entry in entries)
        texts = {said.text for entry in entries for said in entry.drafts.values()}
        assert (texts == {None}) == (settings.model == "given responses")
