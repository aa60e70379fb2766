"""Certifying a wrapped program from a file, whose rows have their documents in the system prompt."""

import json
import re
from pathlib import Path

import openai
import pytest

import mstack
from tests.server import prompt_of
from tests.world import write

pytestmark = pytest.mark.usefixtures("few_draws", "coarse_search")


def chat(i):
    told = f"Answer from this: Depot {i} is in Leeds."
    return [{"role": "system", "content": told}, {"role": "user", "content": f"Where is depot {i}?"}]


@pytest.fixture
def rows(server):
    def reply(request):
        i = int(re.search(r"Depot (\d+)", prompt_of(request))[1])
        return f"Depot {i} is in {'York' if i % 4 == 1 else 'Leeds'}."

    server.reply, server.keeps_alive = reply, True
    Path("mstack.yaml").write_text("defaults: {local_checks: false, revise: never, risk: {alpha: 0.3}}")
    return [{"messages": chat(i), "reference": "Leeds"} for i in range(100, 200)]


def test_a_certificate_from_a_file_covers_the_wrappers_requests(rows, cli):
    assert "pass --sources-in-messages" in cli("calibrate", "--data", write(rows), "--dry-run").err
    run = cli("calibrate", "--data", "questions.jsonl", "--sources-in-messages")
    assert run.status == 0 and "pass --sources-in-messages" not in run.err
    reply = mstack.wrap(openai.OpenAI()).chat.completions.create(model="scripted", messages=chat(7))
    assert reply.mstack.guarantee, reply.mstack.reason
    assert not mstack.answer(chat(7)).guarantee


def test_a_batch_cites_the_messages_only_when_asked_and_says_so(rows, cli):
    def cited(*flags):
        run = cli("batch", write(rows[:1]), "--out", "out.jsonl", *flags)
        (claim,) = json.loads(Path("out.jsonl").read_text())["claims"]
        return [one["doc_id"] for one in claim["citations"]], "pass --sources-in-messages" in run.err

    assert cited() == ([], True)
    assert cited("--sources-in-messages") == (["system:0"], False)
    Path("depots.txt").write_text("Depot 100 is in Leeds.")
    assert cited("--docs", "depots.txt") == (["depots.txt"], False)
