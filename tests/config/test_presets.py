"""The four routes in configs/, their examples and their benchmark."""

import runpy
import sys
from pathlib import Path

import pytest

import mstack
from mstack.text.documents import folders, stored
from tests import judges
from tests.conftest import POLICY, ROOT, stack
from tests.server import choice

NAMES = ["support", "clinical", "code", "enterprise"]
FORMULARY = ROOT / "examples" / "formulary.md"
ADULT = "The adult dose of Velorin is 250 mcg twice a day."


def preset(name):
    return mstack.Stack.from_config(ROOT / "configs" / f"{name}.yaml")


def example(name, capsys, monkeypatch, *args):
    monkeypatch.setattr(sys, "argv", [name, *args])
    runpy.run_path(str(ROOT / "examples" / f"{name}_route.py"), run_name="__main__")
    return capsys.readouterr().out


@pytest.mark.parametrize("name", NAMES)
def test_a_copy_answers_in_an_empty_folder_and_promises_nothing(name, cli, server):
    server.reply = lambda request: choice(
        "```python\nx = 1\n```" if name == "code" else "The shop is in Leeds.", logprob=-0.01
    )
    assert cli("init", "--preset", name).status == 0
    result = mstack.answer("Describe the shop.", context=None if name == "code" else POLICY)
    assert (result.route, result.action, result.guarantee) == (name, "emit", None)


def test_support_cites_the_help_centre_and_hands_the_rest_to_a_person(capsys, monkeypatch, cli):
    cited, withheld, fraud = example("support", capsys, monkeypatch).strip().split("\n\n")
    assert "intents: delivery" in cited and "[delivery.md] Express delivery costs £9." in cited
    assert "passed it to a colleague" in withheld and "no model call" in fraud
    cli("review", "--queue", "--export", "queue.csv", "--config", ROOT / "configs" / "support.yaml")
    queue = Path("queue.csv").read_text("utf-8")
    assert "Which courier" in queue and "express" not in queue


def test_clinical_keeps_to_the_exact_dose(capsys, monkeypatch):
    out = example("clinical", capsys, monkeypatch)
    actions = [line.partition(":")[0] for line in out.splitlines() if not line.startswith(" ")]
    assert actions == ["emit", "emit", "abstain", "abstain"] and "[formulary.md] The maximum" in out


@pytest.mark.parametrize(
    ("question", "reply", "context"),
    [
        ("Describe the dose.", ADULT, None),
        ("Write a poem about Velorin.", "Velorin cures all colds.", None),
        ("Describe the dose.", f"{ADULT}\n```\ndouble it at night\n```", FORMULARY),
        ("Describe the dose.", "```\ndouble it at night\n```", FORMULARY),
    ],
)
def test_no_clinical_claim_goes_out_without_a_citation(server, question, reply, context):
    server.reply = lambda request: choice(reply, logprob=-0.001)
    result = preset("clinical").answer(question, context=context)
    assert result.action == "abstain"
    assert stack().answer(question, context=context).action == "emit"


def test_the_gate_holds_at_any_confidence_and_lets_a_greeting_pass(server):
    loose = {"min_confidence": 0, "sure_confidence": 0}
    text = f"{ADULT} It is made in Norway."
    actions = [stack(**loose, citation_gate=gate).check(text, context=FORMULARY).action for gate in (0, 1)]
    assert actions == ["emit", "abstain"]
    server.says("Hello! How can I help?")
    assert preset("clinical").answer("Hello", context=FORMULARY).action == "emit"


def test_a_wrong_dose_is_written_again(server):
    mended = judges.edits(C1="Children take 5 mcg/kg per day in two divided doses.")
    server.says("Children take 5 mcg/kg per dose.", mended)
    result = stack(verifiers=["doses"], samples=[1]).answer(
        "Describe the dose for children.", context=FORMULARY
    )
    assert result.action == "emit" and "per day" in result.text


def test_code_is_run_only_when_asked(capsys, monkeypatch, server):
    wrong, right = (
        f"```python\ndef clamp(x, low, high):\n    return {body}\n```"
        for body in ("x", "max(low, min(x, high))")
    )
    server.reply = lambda request: right if len(request["messages"]) > 1 else wrong
    static = example("code", capsys, monkeypatch)
    assert wrong in static and "math has no clamp" in static
    ran = example("code", capsys, monkeypatch, "--run-code")
    assert right in ran and "revise > emit" in ran and "The tests pass." in ran


def test_a_real_models_code_is_run():
    model = {"model": "local/HuggingFaceTB/SmolLM2-135M-Instruct", "params": {"stop": ["\n```"]}}
    asked = "Write a Python function `add(a, b)`. Reply with the code alone.\nassert add(1, 2) == 3"
    route = {"answer_tokens": 24, "samples": [1], "sure_confidence": 0, "min_confidence": 0}
    result = stack(**model, **route, verifiers=["python_tests"]).answer(asked)
    assert result.steps[0].rationale == "The tests pass."


def test_enterprise_shows_the_source_that_disagrees(capsys, monkeypatch):
    out = example("enterprise", capsys, monkeypatch)
    assert out.count("But [") == 1 and "[leave.md]" in out and "[welcome.md]" in out


@pytest.mark.parametrize(
    ("other", "conflicts"),
    [
        ("The Team plan costs $12 a month.", True),
        ("The Team plan costs $9 each month.", False),
        ("The Solo plan costs $12 a month.", False),
    ],
)
@pytest.mark.parametrize("query", [None, "How much does the Team plan cost?"])
def test_a_conflict_is_another_value_for_the_same_thing(other, conflicts, query):
    said = "The Team plan costs $9 a month."
    result = preset("enterprise").check(said, query=query, context=[said, other])
    assert [(c.supporting.text, c.opposing.text) for c in result.conflicts] == [(said, other)] * conflicts


def test_a_large_folder_is_looked_over_after_the_delay_and_only_changes_are_read(monkeypatch):
    monkeypatch.setattr(folders, "LARGE", 3)
    monkeypatch.setattr(folders, "DELAY_S", 1000)
    Path("docs/sub").mkdir(parents=True)
    said = {"a.md": "Apes climb.", "b.md": "Bees hum.", "sub/c.md": "Cats purr."}
    for name, text in said.items():
        Path("docs", name).write_text(text)
    same, loaded = stack(docs="docs"), []

    def texts():
        corpus = same.engine.index.corpus(
            mstack.text.documents.sources_of(same.config.route()[1]), "unused", 5
        )
        return {document.id: document.text for document in corpus.documents}

    assert same.check("Cats purr.").claims[0].citations[0].doc_id == "sub/c.md"
    assert texts() == said
    seen = stored.Stored.last_seen
    monkeypatch.setattr(stored.Stored, "last_seen", lambda *args: loaded.append(args[1]) or seen(*args))
    Path("docs/a.md").write_text("Ants march.")
    Path("docs/b.md").unlink()
    Path("docs/d.md").write_text("Dogs bark.")
    assert texts() == said
    assert same.check("Ants march.", context=Path("docs/a.md")).action == "emit"  # one file is always fresh
    monkeypatch.setattr(folders, "DELAY_S", 0)
    assert same.check("Dogs bark.").action == "emit"
    assert texts() == {"a.md": "Ants march.", "d.md": "Dogs bark.", "sub/c.md": "Cats purr."}
    assert {Path(path.decode()).name for path in loaded} == {"a.md", "d.md"}


@pytest.mark.parametrize(
    "source",
    ["| Name | Price |\n|--|--|\n| Abacor | $5 |\n| Belvit | $20 |", "Abacor costs $5. Belvit costs $20."],
)
def test_on_any_route_a_claim_is_not_supported_by_the_row_of_another_name(source):
    claims = [f"The price of {name} is $20." for name in ("Abacor", "Belvit")]
    assert [stack().check(claim, context=source).action for claim in claims] == ["abstain", "emit"]


def test_the_benchmark_measures_a_route_and_reports_a_recording(capsys, server):
    from benchmarks.presets.__main__ import main

    server.says("unanswerable")
    main(["support", "--data", ".", "--n", "20"])
    assert not server.requests and "/20 = " in capsys.readouterr().out
    main(["support", "--data", ".", "--n", "2", "--split", "fit"])
    assert len(server.requests) == 2 and "coverage: 0/2" in capsys.readouterr().out
