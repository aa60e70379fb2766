"""The word checker, which reads long replies, with its training scripts and its benchmark."""

import gzip
import json
import os
import random
import subprocess
import sys

import pytest

import mstack
from benchmarks.local import __main__ as benchmark
from benchmarks.local import checking, quality
from benchmarks.local.fairness import facts
from benchmarks.replies.rows import rows
from mstack.evaluate.local import word_checker
from mstack.evaluate.local.pages import pages
from mstack.evaluate.local.windows import Nearby
from mstack.text.documents.index import Index
from scripts.training import examples, train, written
from tests.conftest import ROOT

POLICY = (
    "Members may borrow up to ten books for three weeks. A late book costs 20 cents a day. "
    "A loan can be renewed twice, unless another member has reserved the book."
)
REPLY = (
    "As a member, you can take out as many as ten books, and keep them for {} weeks. "
    "You can renew each loan twice, unless another member has it reserved. "
    "If a book comes back late, you pay 20 cents a day."
)


@pytest.mark.parametrize("place", [0, 15, 30, 45, 60])
def test_evidence_is_found_at_every_position_of_a_long_source(place):
    filler = [stated for (stated, _), _ in zip(facts(), range(60), strict=False)]
    source = " ".join([*filler[:place], POLICY, *filler[place:]])
    right, wrong = (mstack.check(REPLY.format(weeks), context=source) for weeks in ("three", "twelve"))
    assert right.action == "emit" and all(claim.citations[0].text in POLICY for claim in right.claims)
    assert [claim.failing for claim in wrong.claims] == [True, False, False]
    assert 'is "twelve' in wrong.claims[0].why


def test_a_courtesy_is_left_unchecked_and_does_not_block_a_reply():
    courtesy = "What a lovely way to spend a rainy afternoon with the family!"
    result = mstack.check(f"{courtesy} {REPLY.format('three')}", context=POLICY)
    assert (result.action, result.claims[0].text, result.claims[0].verdict) == ("emit", courtesy, "unchecked")


@pytest.mark.parametrize(
    "sentence",
    [
        "Feel free to bring your dog along!",
        "Don't worry, I've waived your late fee!",
        "Enjoy your free coffee at the front desk!",
    ],
)
def test_a_fact_in_a_polite_voice_is_no_courtesy(sentence):
    result = mstack.check(f"{REPLY.format('three')} {sentence}", context=f"{POLICY} Dogs are not allowed.")
    assert (result.action, [claim.failing for claim in result.claims]) == ("abstain", [False] * 3 + [True])


@pytest.mark.parametrize(
    ("text", "given", "right", "wrong"),
    [
        ("| Card | E-books |\n|---|---|\n| Junior | {} |", "❌", "❌", "✅"),
        ("| Card | E-books |\n|---|---|\n| Junior | {} |", "Yes", "✓", "✗"),
        ("The archive is kept at {} 15 °C.", "<", "<", ">"),
    ],
)
def test_a_sign_decides_a_claim(text, given, right, wrong):
    source = f"{POLICY}\n\n{text.format(given)}"
    replies = (f"{REPLY.format('three')}\n\n{text.format(sign)}" for sign in (right, wrong))
    assert [mstack.check(reply, context=source).claims[-1].failing for reply in replies] == [False, True]


def test_pages_hold_every_claim_once_and_fit_the_model(tmp_path):
    chance, new = random.Random(0), facts()
    stated, reworded = zip(*(next(new) for _ in range(80)), strict=True)
    corpus = Index(tmp_path).corpus({"0": " ".join(stated)}, None, 5)
    claims = chance.sample(reworded, 50)
    laid_out = list(pages([(claim, Nearby(corpus, claim, claim)) for claim in claims], "Why? " * 500))
    assert [claim for page in laid_out for claim in page.claims] == claims and len(laid_out) < len(claims) / 4
    for page in laid_out:
        assert all(stated[reworded.index(claim)] in page.source for claim in page.claims)
        assert len(page.question + page.source + " ".join(page.claims)) <= 1800


def test_a_claim_that_is_too_long_for_the_model_gets_no_marks(tmp_path):
    corpus, claim = Index(tmp_path).corpus({"0": POLICY}, None, 5), "Members borrow " + "x7; " * 600
    laid_out = list(pages([(claim, Nearby(corpus, claim, claim))], ""))
    assert word_checker.mark(word_checker.ENCODER, laid_out) == [None]


def test_every_written_reply_fills_in_with_its_errors_where_the_spans_say():
    chance, reported = random.Random(0), {text for row in rows("assistant", None) for text in row["context"]}
    for template in written.templates():
        right, wrong = (written.filled(template, chance, errors) for errors in (0, 2))
        wrong = written.with_politeness(written.with_a_stray(wrong, chance), chance)
        inserted = " ".join([*template["others"], *(fact for _, fact in written.polite_pairs())])
        assert right["ok"] and not reported & set(template["context"])
        assert not any(mark in right["response"] + wrong["response"] for mark in ("{{", "}}", "||", "(("))
        for start, end in wrong["spans"]:
            text = wrong["response"][start:end]
            assert f"||{text}}}}}" in template["marked"] or text in inserted


@pytest.fixture
def data(tmp_path):
    """Made-up rows in the public sets' files. RAGTruth's test split shares its sources with frontier."""
    (tmp_path / "replies").mkdir()
    for name in ("frontier", *examples.SHARES):
        row = {"query": None, "context": [POLICY], "response": "Members borrow ten books.", "ok": True}
        lines = "".join(json.dumps(row | {"id": str(i), "group": str(i)}) + "\n" for i in range(64))
        (tmp_path / "replies" / f"{name}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    return tmp_path


def test_no_source_that_is_reported_on_is_trained_or_tuned_on(data):
    reported = {row["group"] for name in ("ragtruth_test", "frontier") for row in rows(name, data)}
    trained, tuned = (
        {
            row["group"]
            for name in ("ragtruth_test", "ragtruth_train")
            for row in examples.sets(data, part)[name]
        }
        for part in ("train", "tune")
    )
    assert reported and trained and tuned
    assert not (reported & trained or reported & tuned or trained & tuned)


def test_training_resumes_and_writes_weights_of_the_shipped_shapes(data, monkeypatch, capsys):
    from safetensors.numpy import load

    monkeypatch.setattr(train, "SHARES", {"factcg": 1})
    monkeypatch.setattr(train, "PAGES_A_STEP", 1)
    for planned in (2, 3):
        train.train(data, data, planned, None, 0, Index(data))
    assert [line.split(",")[0] for line in capsys.readouterr().out.splitlines()] == ["2 pages", "3 pages"]
    ours, shipped = (
        load(one.read_bytes()) for one in (data / word_checker.WEIGHTS.name, word_checker.WEIGHTS)
    )
    assert {name: one.shape for name, one in ours.items()} == {
        name: one.shape for name, one in shipped.items()
    }
    assert ours["flags"].any()  # which starts as zeros


def test_the_benchmarks_recording_is_of_the_shipped_checker():
    recorded = quality.recorded("assistant")
    for row in [row for row in rows("assistant", None) if row["kind"] == "paraphrase"][:2]:
        found = checking.checked(mstack.Stack(), row)
        assert found["confidence"] == pytest.approx(recorded[row["id"]]["confidence"], abs=0.03)


def test_the_manual_has_the_benchmarks_figures(capsys):
    benchmark.main(["quality"])
    page = (benchmark.versions.TODAY / "docs" / "results" / "local.md").read_text("utf-8")
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) > 4 and all(line in page for line in lines)


def test_the_evidence_for_a_claim_is_the_same_in_every_process(tmp_path):
    program = """if True:
        import pathlib, sys
        from benchmarks.replies.rows import rows
        from mstack.evaluate.local.windows import Nearby
        from mstack.text.claims.splitting import split
        from mstack.text.documents.index import Index

        for row in rows("development", None):
            corpus = Index(pathlib.Path(sys.argv[1])).corpus(dict(zip("abcdefgh", row["context"])), None, 5)
            for claim in split(row["response"]).claims:
                near = Nearby(corpus, claim.text, claim.text)
                print([(spot.document.id, spot.index) for spot in (*near.ranked, *near.cover(4))])
    """
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program, tmp_path],
            env=os.environ | {"PYTHONHASHSEED": seed},
            cwd=ROOT,
        )
        for seed in "12"
    )
    assert len(first.splitlines()) > 100 and first == second
