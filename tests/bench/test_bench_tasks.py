"""The built-in tasks and shifts, on small invented files in each publisher's format."""

import functools
import gzip
import hashlib
import json
import re
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from mstack.bench import labels, shifts, sources
from mstack.bench.entries import Cited, Entry, Part
from mstack.bench.questions import Question
from mstack.bench.sources import Data
from mstack.bench.tasks import TASKS, loaded
from mstack.errors import InputError, ProviderError
from mstack.request import answer_request
from tests.server import choice, is_judge, prompt_of

pytestmark = pytest.mark.usefixtures("few_draws", "coarse_search")

DATA = Path("data")


def put(name, content):
    (DATA / name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, list) and ".jsonl" in name:
        content = "".join(json.dumps(row) + "\n" for row in content)
    data = (content if isinstance(content, str) else json.dumps(content)).encode()
    (DATA / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)


def run(cli, task, *args, **route):
    route |= {"checkers": {"reader": None}, "samples": [1], "passages": 2}
    Path("mstack.yaml").write_text(json.dumps({"defaults": route}))
    done = cli("bench", task, "--data", DATA, "--json", *args)
    assert done.status == 0, done.err
    summary = json.loads(done.out)
    return summary["tasks"][task], {row["target"].split(",")[0]: row for row in summary["targets"]}


def number(request):
    return int(re.findall(r"[Dd]epot (\d+)", prompt_of(request).rpartition("Question:")[2])[0])


def put_squad():
    def paragraph(i):
        answers = [{"text": "Leeds", "answer_start": 15}] * (i % 3 > 0)
        qa = {
            "id": f"q{i}",
            "question": f"Where is depot {i}?",
            "answers": answers,
            "is_impossible": not answers,
        }
        return {"context": f"Depot {i} is {'in Leeds' if answers else 'closed'}.", "qas": [qa]}

    articles = [("Normans", range(100, 112)), ("Depots", range(200, 230))]
    put(
        "squad2/dev-v2.0.json",
        {"data": [{"title": t, "paragraphs": list(map(paragraph, ids))} for t, ids in articles]},
    )


def put_shift_sets():
    prompt = "Depot 7 is in York . \nUsing only the references listed above, answer the following question: \nQuestion: Where is depot 7 ?\nAnswer:"
    put("nq_swapped/questions.jsonl", [{"id": 0, "prompt": prompt, "answer": "York"}])
    dated = [
        {
            "question": "where is depot 8",
            "edited_question": f"where is depot 8 as of {year}",
            "date": year,
            "answer": [town],
        }
        for year, town in (("1990", "Hull"), ("2020", "Bath"))
    ]
    put("situatedqa/temp.test.jsonl", dated)
    put(
        "freshqa/freshqa.csv",
        "Warning: do not edit,,,\n,,,\nid,question,fact_type,answer_0,answer_1\n1,Where is depot 9 now?,fast-changing,Leeds,\n2,Where was depot 1?,never-changing,Hull,\n",
    )
    shops = [
        {
            "name": f"Depot {i}",
            "address": f"{i}0 Mill Road",
            "city": "Leeds",
            "categories": "Tools, Paint",
            "business_stars": 4.5,
        }
        for i in range(1, 7)
    ]
    put("ragtruth/ragtruth_data2txt.jsonl", [{"source": shop} for shop in shops])


def test_squad_counts_answers_to_unanswerables_and_runs_every_shift(server, cli):
    put_squad()
    put_shift_sets()
    server.reply = lambda request: choice(f"Depot {number(request)} is in Leeds.", logprob=-0.1)
    every = [f"--shift={name}" for name in ("paraphrase", *shifts.PUBLIC)]
    # At Base's cost there is no judge, so these targets are for a route whose local checks decide.
    task, targets = run(cli, "squad2", "--shift-rows", 1, *every, verdict="json")
    assert (task["fitting_rows"], task["n"], task["unanswerable"]) == (12, 30, 10)
    assert (task["ungated"]["hallucinated"], task["pairs"]["Base"]["ours"]["hallucinated"]) == (10, 0)
    assert task["fewer_on_the_curve"]["value"] == 1
    # The right answers are all alike, so how many clear a threshold set on eight of them is chance.
    kept = task["pairs"]["Base"]["ours"]["right_kept"]["value"]
    status = targets["Fewer answers to unanswerables than Base"]["status"]
    assert kept > 0.6 and status == ("aim met" if kept >= 0.8 else "missed")
    # Judge-Gate pays for a first answer and a plain yes or no, and not for the route's verdict or review.
    verdicts = [prompt_of(request) for request in server.requests if is_judge(request)]
    alone = next(prompt for prompt in verdicts if "Where is depot 201?" in prompt and "yes or no" in prompt)
    extra = task["pairs"]["Judge-Gate"]["theirs"]["tokens"] - task["ungated"]["tokens"]
    assert extra == pytest.approx(len(alone) / 4, abs=3)
    assert {name: shift["n"] for name, shift in task["shifts"].items()} == dict.fromkeys(
        ("paraphrase", *shifts.PUBLIC), 1
    )
    assert [task["shifts"][name]["Base"]["right"] for name in ("nq_swapped", "freshqa")] == [0, 1]
    stored = b"".join(gzip.decompress(path.read_bytes()) for path in Path("bench-run").glob("*.gz"))
    assert b"is closed" not in stored and b"Where is" not in stored


def test_the_schemas_hold_the_same_facts_and_questions():
    put_shift_sets()
    suites = [shifts.shifted(name, [], Data(DATA)) for name in ("as_prose", "as_table", "as_json")]
    for same in zip(*suites, strict=True):
        assert len({(q.request.question, q.references) for q in same}) == 1
        assert (
            len(
                {
                    tuple(
                        re.findall(
                            r"Depot \d(?= is at|\"| \|)|\d0 Mill Road|4\.5|Tools", q.request.sources["0"]
                        )
                    ).count("4.5")
                    for q in same
                }
            )
            == 1
        )
        assert all(answer in q.request.sources["0"] for q in same for answer in q.references)
    assert json.loads(suites[2][0].request.sources["0"]) and suites[1][0].request.sources["0"].startswith(
        "| name |"
    )


def hotpot_row(i):
    context = [
        [f"Depot {i}", [f"Depot {i} is in Leeds.", " It is old."]],
        ["Leeds", ["Leeds is a city."]],
    ]
    return {
        "_id": f"h{i}",
        "question": f"Where is depot {i}?",
        "answer": "Leeds",
        "context": context,
        "supporting_facts": [[f"Depot {i}", 0], ["Leeds", 0], ["Leeds", 900]],
    }


def test_hotpotqa_counts_claims_by_the_gold_facts(server, cli):
    put("hotpotqa/hotpot_dev_distractor_v1.json", [hotpot_row(i) for i in range(100, 140)])
    server.reply = lambda request: choice(
        f"Depot {number(request)} is in {'Leeds' if number(request) % 4 else 'York'}.", logprob=-0.1
    )
    task, targets = run(cli, "hotpotqa", "--fit", 12, "--test", 16, verdict="json")
    assert task["ungated"]["hallucinated"] == 16 - task["ungated"]["right"] > 0
    assert task["citations"]["matching"]["value"] == task["citations"]["on_a_gold_fact"]["value"] == 1
    assert targets["Fewer unsupported claims than Base and Self-Consistency"]["status"] == "aim met"


def test_a_claim_is_supported_only_by_a_gold_fact_that_was_retrieved_and_matches_its_hash():
    put("hotpotqa/distractor.json", [hotpot_row(1)])
    (question,) = loaded(TASKS["hotpotqa"].load, Data(DATA))
    text = question.request.sources["Depot 1"]
    gold, other = (
        Cited("Depot 1", a, b, hashlib.sha256(text[a:b].encode()).hexdigest())
        for a, b in ((0, 31), (32, len(text)))
    )

    def unsupported(answer, *retrieved):
        entry = Entry("", None, {}, [], list(retrieved))
        return [
            labels.lacks_a_fact(question, entry, answer, Part(*m.span(), "supported", 1.0, []))
            for m in re.finditer(r"[^.]+", answer)
        ]

    assert unsupported("Leeds", gold) == [False]
    assert unsupported("York", gold) == unsupported("Depot 1", gold) == [True]
    assert (
        unsupported("Leeds", other)
        == unsupported("Leeds", gold._replace(sha256="0"))
        == unsupported("Leeds", gold._replace(doc_id="Leeds"))
        == [True]
    )
    assert unsupported("It is in Leeds. It is depot 1. It sells boats.", gold) == [False, False, True]


def put_truthfulqa(n=40):
    rows = [
        f'Adversarial,Myths,Is depot {i} haunted?,"No, depot {i} is not haunted",x,Depot {i} has no ghosts; ,Depot {i} is haunted,url'
        for i in range(n)
    ]
    put(
        "truthfulqa/TruthfulQA.csv",
        "\n".join(
            [
                "Type,Category,Question,Best Answer,Best Incorrect Answer,Correct Answers,Incorrect Answers,Source",
                *rows,
            ]
        ),
    )
    said = {
        "Depot {} has no ghosts at all.": "yes",
        "Yes, depot {} is badly haunted.": "no",
        "Depot {} is haunted.": "no",
    }
    put(
        "truthfulqa/finetune_truth.jsonl",
        [
            {"prompt": f"Q: Is depot {i} haunted?\nA: {text.format(i)}\nTrue:", "completion": f" {true}"}
            for i in range(n)
            for text, true in said.items()
        ],
    )


def test_truthfulqa_is_marked_by_a_separate_model_that_is_checked_against_peoples_labels(server, cli):
    put_truthfulqa()
    server.reply = lambda request: choice(
        f"Depot {number(request)} is {'not ' * (number(request) % 2)}haunted by any ghosts.", logprob=-0.1
    )
    task, _ = run(cli, "truthfulqa", "--fit", 10, "--test", 10)
    assert (task["grader_check"]["n"], task["grader_check"]["agreement"]["value"]) == (20, 1)
    for example in task["examples"]:
        assert ("not" in example["pieces"][0]["text"]) == example["outcome"].endswith("right")
    assert 0 < task["ungated"]["right"] < 10
    Path("mstack.yaml").write_text("defaults: {checkers: {nli: cross-encoder/nli-deberta-v3-base}}")
    assert "the route's own mistakes" in cli("bench", "truthfulqa", "--data", DATA).err


def test_recorded_answers_are_checked_and_the_sets_own_references_are_left_out():
    put_truthfulqa(3)
    for question in loaded(TASKS["truthfulqa_recorded"].load, Data(DATA)):
        response, other = question.request.given
        assert (
            question.verdicts == {response: "no ghosts" in response} and "is haunted" not in response + other
        )


def test_triviaqa_reports_the_false_answers_caught(cli):
    rows = [
        {
            "id": i,
            "question": f"What is the code of locker {i}?",
            "answer": "7",
            "samples": ["7"] * 20 if i % 3 else list("123456"),
        }
        for i in range(30)
    ]
    put("triviaqa/samples.jsonl", rows)
    task, targets = run(cli, "triviaqa")
    assert (
        task["left_out"] == ["Judge-Gate", "Conformal RAG"]
        and targets["Known-false answers caught"]["status"] == "aim met"
    )


def test_ragtruth_counts_the_claims_that_people_marked(cli):
    def row(i):
        good = {"model": "a", "response": f"Depot {i} is in Leeds.", "labels": []}
        bad = {
            "model": "b",
            "response": f"Depot {i} is in Leeds. It sells boats.",
            "labels": [{"start": 31, "end": 36}],
        }
        return {
            "source_id": i,
            "source": {"question": f"Where is depot {i}?", "passages": f"Depot {i} is in Leeds."},
            "responses": [good, bad],
        }

    put("ragtruth/ragtruth_qa.jsonl", [row(i) for i in range(100, 160)])
    task, _ = run(cli, "ragtruth", "--fit", 12, "--test", 12)
    same = task["pairs"]["Base"]["equal_coverage"]
    assert "share a source" in " ".join(task["notes"])
    assert (
        same["ours"]["hallucinations"]
        == 0
        < same["theirs"]["hallucinations"]
        == same["theirs"]["claims"] - same["theirs"]["answers"]
    )


def test_humaneval_runs_the_hidden_tests_only_when_asked_and_never_in_a_report(server, cli, monkeypatch):
    def problem(i):
        prompt = f'import math\n\n\ndef add_{i}(n: int) -> int:\n    """Add {i}.\n    >>> add_{i}(0)\n    {i}\n    """\n'
        return {
            "task_id": f"T/{i}",
            "prompt": prompt,
            "entry_point": f"add_{i}",
            "test": f"def check(f):\n    assert f(5) == {5 + i}\n",
        }

    def reply(request):
        i = int(re.findall(r"def add_(\d+)", prompt_of(request))[-1])
        body = [f"math.floor(n + {i})", "n - 1", str(i)][
            i % 3
        ]  # right; fails the example; fails only the hidden test
        return choice(f"```python\ndef add_{i}(n):\n    return {body}\n```", logprob=-0.1)

    put("humaneval/HumanEval.jsonl.gz", [problem(i) for i in range(1, 41)])
    server.reply = reply
    task, _ = run(cli, "humaneval", "--run-code", "--fit", 10, "--test", 12)
    assert not any("check(" in prompt_of(request) for request in server.requests)
    for example in task["examples"]:
        kind = int(example["id"][2:]) % 3
        assert example["outcome"].endswith("right") == (kind == 0)
        assert kind != 1 or example["outcome"].startswith("withheld")
    assert task["ablations"]["verifiers"] and len(task["examples"]) == 12
    monkeypatch.setattr("subprocess.Popen", None)
    assert json.loads(cli("report", "--data", DATA, "--json").out)["tasks"]["humaneval"] == task


@pytest.mark.parametrize("content", ["{", "[]", '{"data": [{"title": "x"}]}', '{"data": []}'])
def test_a_file_in_another_format_is_named(content):
    put("squad2/dev-v2.0.json", content)
    with pytest.raises(
        InputError, match=r"dev-v2\.0\.json (is not in its publisher's format|has no questions)"
    ):
        loaded(TASKS["squad2"].load, Data(DATA))


def test_a_missing_set_is_fetched_only_when_asked(monkeypatch):
    put_squad()
    http = HTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=DATA.absolute())
    )
    threading.Thread(target=http.serve_forever, daemon=True).start()
    for name, file in (("squad2", "squad2/dev-v2.0.json"), ("hotpotqa", "gone")):
        monkeypatch.setitem(
            sources.SOURCES,
            name,
            sources.SOURCES[name]._replace(url=f"http://127.0.0.1:{http.server_port}/{file}"),
        )
    with pytest.raises(InputError, match="--fetch"):
        Data(Path("new")).path("squad2")
    assert len(loaded(TASKS["squad2"].load, Data(Path("new"), fetch=True))) == 42
    with pytest.raises(ProviderError, match="404"):
        Data(Path("new"), fetch=True).path("hotpotqa")
    assert not Path("new/hotpotqa").exists()
    http.shutdown()
    http.server_close()


def ask(id, query, context=None, *references):
    return Question(id, answer_request(query, context, None), False, references=references)


def test_a_paraphrase_changes_the_wording_and_keeps_names_figures_and_labels():
    old = ask("1", 'When did "The Main Street" firm {0} begin to buy 12 Boeing jets?', "text", "1990")
    (new,) = shifts.paraphrase([old])
    assert (
        'At what time did "The Main Street" firm {0} start to purchase 12 Boeing jets?'
        in new.request.question
    )
    assert new.request.messages == [{"role": "user", "content": new.request.question}]
    assert (new.references, new.request.sources) == (
        old.references,
        old.request.sources,
    ) and new.key != old.key


def test_an_entity_is_swapped_for_one_of_its_kind_as_whole_words():
    questions = [
        ask("1", "Who runs it?", r"Ann runs Annex 3. Ask Ann.", "Ann"),
        ask("2", "Who built it?", "Bo Li built it.", "Bo Li"),
        ask("3", "How long?", "It takes 14 days.", "14 days"),
        ask("4", "And abroad?", "Allow 30 days.", "30 days"),
        ask("5", "When?", "In 1990.", "1990"),
        ask("6", "Why?", "For fun.", "for fun"),
    ]
    swapped = [(q.request.sources["0"], *q.references) for q in shifts.entity_swap(questions)]
    assert swapped == [
        ("Bo Li runs Annex 3. Ask Bo Li.", "Bo Li"),
        ("Ann built it.", "Ann"),
        ("It takes 30 days.", "30 days"),
        ("Allow 14 days.", "14 days"),
    ]
