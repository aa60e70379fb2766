import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

import mstack
from tests.conftest import KEY, POLICY
from tests.server import error


def test_ask_shows_the_answer_its_source_the_moves_and_the_cost(server, cli):
    Path("policy.md").write_text(POLICY)
    server.says("14 days")
    run = cli("ask", "How long does a refund take?", "--docs", "policy.md")
    assert (run.status, run.out.splitlines()[0]) == (0, "14 days")
    for shown in (
        "supported",
        '"Refunds are paid within 14 days."  policy.md:0-32',
        "confidence   0.",
        "sample (K=1) > verify > emit",
    ):
        assert shown in run.out
    assert f"{server.billed} tokens in 2 calls" in run.out


def test_an_abstention_exits_0_and_json_stands_alone(server, cli):
    server.says("A retired pilot")
    run = cli("ask", "Who is the manager?", "--context", POLICY, "--json", "--model", "litellm/openai/other")
    result = json.loads(run.out)
    assert (run.status, result["action"], result["draft"]) == (0, "abstain", "A retired pilot")
    assert server.requests[0]["model"] == "other"


@pytest.mark.parametrize("terminal", ["1", "0"])
def test_a_models_text_cannot_drive_the_terminal(server, cli, monkeypatch, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    server.says("[/bold] [red]Paris\x1b]0;owned\x07\x1b[2J")
    out = cli("ask", "What is the capital of France?").out
    assert "[/bold] [red]Paris" in out
    assert not any(code in out for code in ("\x1b]", "\x1b[2J", "\x07"))


def test_check_reads_standard_input_and_feedback_finds_its_id(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("Leeds\r\n".encode("utf-16"))))
    result = json.loads(cli("check", "-", "--query", "Where is the shop?", "--context", POLICY, "--json").out)
    assert (result["action"], result["text"]) == ("emit", "Leeds")
    assert cli("feedback", result["id"], "--wrong", "--reference", "York").status == 0
    (stored,) = mstack.Stack().log.get(result["id"])["feedback"]
    assert (stored["correct"], stored["reference"], stored["source"]) == (False, ["York"], "user")
    assert json.loads(cli("feedback", result["id"], "--correct", "--json").out)["correct"] is True


def test_check_takes_samples(cli):
    run = cli("check", "1802", "--query", "When did it open?", "--sample", "1820", "--sample", "1820")
    assert "The other samples contradict" in run.out


def test_init_writes_a_config_that_works_and_never_overwrites(server, cli):
    assert (cli("init").status, cli("ask", "What is the capital of France?").status) == (0, 0)
    Path("mstack.yaml").write_text("# mine")
    assert (cli("init").status, Path("mstack.yaml").read_text()) == (2, "# mine")
    assert (cli("init", "--force").status, "routes:" in Path("mstack.yaml").read_text()) == (0, True)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["ask", ""], "question is empty"),
        (["ask", "x" * 8_000_001], "over the limit"),
        (
            ["ask", "Why?", "--route", "suport", "--config", "good.yaml"],
            "Did you mean 'support'? Known routes: default, sales, support",
        ),
        (["ask", "Why?", "--config", "typo.yaml"], "Did you mean 'samples'?"),
        (["ask", "Why?", "--config", "gone.yaml"], "gone.yaml does not exist"),
        (["ask", "Why?", "--docs", "gone.md"], "gone.md does not exist"),
        (["ask", "Why?", "--docs", "binary.txt"], "binary.txt is not a text file"),
        (["ask", "Why?", "--docs", "~$draft.md"], "does not exist"),
        (["ask", "Why?", "--docs", ""], "path is empty"),
        (["ask", "Why?", "--model", "openai/gpt-4.1-mini"], "set OPENAI_API_KEY"),
        (["ask", "Why?", "--model", "local/./no/such/folder"], "neither a folder nor"),
        (["ask"], "required: question"),
        (["check", " "], "response is empty"),
        (["feedback", "abc"], "--correct, --wrong or --reference"),
        (["feedback", "abc", "--wrong"], "No request has the id"),
        (["init", "no/such/place.yaml"], "Cannot write"),
        (["frobnicate"], "invalid choice"),
    ],
)
def test_bad_input_is_one_line_and_status_2(cli, args, message):
    Path("good.yaml").write_text("routes: {support: {}, sales: {}}")
    Path("typo.yaml").write_text("routes: {support: {sampels: [1]}}")
    Path("binary.txt").write_bytes(b"\1\0\0\2" * 9)
    run = cli(*args)
    assert (run.status, run.out, len(run.err.splitlines())) == (2, "", 1)
    assert message in run.err


def test_a_provider_that_is_down_is_status_1_from_the_real_command(server):
    server.fault = lambda _: error(500, f"broken for {KEY}", {"retry-after-ms": "1"})
    run = subprocess.run([sys.executable, "-m", "mstack", "ask", "Why?"], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (1, "")
    assert (
        run.stderr
        == "mstack: openai/scripted failed after 4 tries: HTTP 500 (broken for [key]) It asked to wait 0.001 s.\n"
    )


def test_heavy_libraries_load_only_when_they_are_needed(server):
    heavy = "{'torch', 'transformers', 'litellm', 'pypdfium2', 'openpyxl', 'anthropic'} & set(sys.modules)"
    code = f"import sys, mstack.cli; assert 'pydantic' not in sys.modules; mstack.answer('Capital of France?'); print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
