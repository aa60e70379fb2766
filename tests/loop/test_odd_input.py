"""The right value for each input that a fuzz once broke."""

import json
from pathlib import Path

import numpy as np
import pytest

import mstack
from mstack import classify
from mstack.classify.replies import shares
from mstack.cli.outfile import OutFile
from mstack.config import load_config
from mstack.conversation.followups import resolve
from mstack.episode import Sample, Token
from mstack.errors import ConfigError, InputError
from mstack.evaluate.judge import read_verdict
from mstack.providers.replies import sample_of, usage_of
from mstack.rows import read_rows
from mstack.text.claims.stances import stated
from mstack.text.documents.extract import extract
from mstack.text.words import wording
from tests.server import choice


def written(name, text):
    Path(name).write_text(text)
    return Path(name)


@pytest.mark.parametrize("value", ["!!bool x", "!!float ''", "!!timestamp x", '"\\ud800"'])
def test_a_value_that_yaml_cannot_make_is_a_config_error(value):
    with pytest.raises(ConfigError, match="not valid YAML"):
        load_config(written("a.yaml", f"defaults:\n  model: {value}"))


def test_a_config_written_as_json_keeps_its_emoji():
    path = written("a.yaml", json.dumps({"defaults": {"abstain_message": "Sorry 😀"}}))
    assert load_config(path).defaults.abstain_message == "Sorry 😀"


@pytest.mark.parametrize("folder", ["why?", "my%20site"])
def test_a_sqlite_store_lies_beside_its_config_whatever_the_folder_is_called(folder):
    Path(folder).mkdir()
    mstack.Stack.from_config(written(f"{folder}/mstack.yaml", "store: sqlite:///a%20b.db")).log.ready()
    assert Path(folder, "a b.db").exists()


def test_a_stray_marked_section_is_a_comment():
    assert extract(written("a.html", "<p>Refunds <![ x >take 14 days.<![x]></p>")) == "Refunds take 14 days."


def test_a_verdict_in_letters_that_only_fold_to_yes():
    assert read_verdict(Sample("yeſ", tokens=(Token("yeſ", -1, (("yeſ", -1), ("no", -1))),))) == 0.5


def test_a_null_token_is_text_and_absurd_usage_is_not_counted():
    made = choice("Yes", logprob=-1)
    made["logprobs"]["content"][0]["token"] = None
    assert read_verdict(sample_of(made)) == 1
    assert usage_of({"usage": {"prompt_tokens": 9, "completion_tokens": 2**63}}) is None


def test_a_batch_resumes_from_a_csv_cut_inside_an_answer_full_of_semicolons():
    key = f"v1-{1:024x}"
    out = OutFile(Path("out.csv"), [key])
    out.resume()
    out.add({"key": key, "text": "a"})
    with out.path.open("a") as file:
        file.write('"","","","","","x;y\nx;y\nx;y')
    again = OutFile(out.path, [key])
    again.resume()
    assert again.entries[key]["text"] == "a"


def test_a_saved_classifier_with_an_absurd_rank_is_refused():
    table = np.random.default_rng(0).dirichlet([1, 1], 20)
    classify.calibrate(table, table.argmax(axis=1)).save("a.json")
    written("a.json", json.dumps(json.loads(Path("a.json").read_text()) | {"free_ranks": 2**63}))
    with pytest.raises(InputError, match="free_ranks"):
        classify.load("a.json")


def test_a_checkpoint_with_an_absurd_number_is_refused():
    own = mstack.Stack()
    own.log.history.add("test", "kind", "name", {})
    path = written("a.json", json.dumps(own.audit.checkpoint().model_dump() | {"seq": 2**63}))
    with pytest.raises(InputError, match="not a version 1 file"):
        own.audit.verify(checkpoint=path)


def test_long_runs_that_once_took_quadratic_time():
    """At these sizes each took minutes."""
    assert wording("." * 200_000 + "x.") == "." * 200_000 + "x"
    assert stated("“" * 300_000 + " I guess so") == 0.4
    assert shares(Sample("a " * 30_000), ["a", "b"]).tolist() == [1, 0]
    asked = "We met " + "opened " * 14_000 + "doors. Is it open?"
    assert resolve(asked, "Where is the shop?", "", "") == asked
    rows, _ = read_rows(written("a.jsonl", f'["{"x" * 200}"]\n' * 20_000))
    assert {row.problem for row in rows} == {"It is not a JSON object."}


def test_half_a_surrogate_pair_in_a_tool_call_is_refused_before_any_call(server):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '"\ud800"'}}
    turns = [{"role": "assistant", "tool_calls": [call]}, {"role": "user", "content": "Well?"}]
    with pytest.raises(mstack.InputError, match="not valid Unicode"):
        mstack.answer(turns)
    assert not server.requests
