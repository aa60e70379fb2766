"""The examples for other frameworks, run with their real libraries against the strict fake of OpenAI."""

import runpy
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.fakes import KEY, FakeOpenAI, Reply
from tests.integrations.apis import MESSAGE

RIGHT, WRONG = "Refunds are paid within 14 days.", "Refunds are paid within 40 days."


@pytest.fixture
def run(monkeypatch, capsys):
    with FakeOpenAI() as fake:
        for name, value in {"OPENAI_BASE_URL": fake.url, "OPENAI_API_KEY": KEY, "MODEL": fake.model}.items():
            monkeypatch.setenv(name, value)
        Path("mstack.yaml").write_text("defaults: {local_checks: false, revise: never, on_unchecked: raise}")

        def example(name, *replies):
            fake.says(*replies)
            runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
            return capsys.readouterr().out

        yield example


def test_langchain_is_checked_under_invoke_and_ainvoke(run):
    assert run("langchain_chat", RIGHT) == f"{RIGHT} emit ['supported']\n" * 2
    assert run("langchain_chat", WRONG) == f"{MESSAGE} abstain ['contradicted']\n" * 2


@pytest.mark.parametrize("name", ["openai_agents", "pydantic_ai_agent"])
def test_an_agents_answer_is_checked_against_what_its_tool_found(run, name):
    call = Reply(calls=[("look_up", {"topic": "refunds"})])
    assert (run(name, call, RIGHT), run(name, call, WRONG)) == (f"{RIGHT}\n", f"{MESSAGE}\n")


def test_llamaindex_is_checked_against_its_nodes(run):
    assert (run("llama_index_query", RIGHT), run("llama_index_query", WRONG)) == (
        f"{RIGHT}\n",
        f"{MESSAGE}\n",
    )
