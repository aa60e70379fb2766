"""What must hold for any input. For a longer fuzz: PROPERTY_SCALE=100 pytest tests/text/test_properties.py"""

import csv
import io
import itertools
import json
import math
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import yaml

import mstack
from mstack import classify
from mstack.cli.outfile import OutFile
from mstack.config import Endpoint, load_config
from mstack.config.sections import Checkers
from mstack.conversation import followups
from mstack.episode import Claim, Sample, Token
from mstack.errors import InputError, ProviderError
from mstack.evaluate.judge import read_verdict
from mstack.evaluate.judge.prm import read_steps
from mstack.evaluate.judge.self_review import read_opinion
from mstack.evaluate.verifiers.arithmetic import findings
from mstack.evaluate.verifiers.formulas import formula
from mstack.files import csv_line, decode, delimiters, records
from mstack.learn.labels import sheet
from mstack.monitor.graph import compare
from mstack.providers import connect
from mstack.providers.base import Call
from mstack.rows import read_rows
from mstack.runtime.clock import Clock
from mstack.runtime.threads import wait
from mstack.store.draws import Draw
from mstack.text import beliefs, doses, questions
from mstack.text.claims import splitting as claims
from mstack.text.claims import stances
from mstack.text.claims.edits import splice
from mstack.text.claims.steps import steps
from mstack.text.documents.extract import extract
from mstack.text.documents.statements import statements
from mstack.text.nli import Inference
from mstack.text.quantities import absent, by_value, quantities, standard_dates
from mstack.text.sentences import sentences
from tests.conftest import ROOT, stack
from tests.jumble import FIGURES, HTML, MARKS, MATHS, ODD, PROSE, VALUES, cases, corrupted, damaged, text
from tests.server import Raw, choice

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32")


def saved(name, data):
    Path(name).write_bytes(data)
    return Path(name)


def spoilt(rng, data):
    """As a file, damaged in its values or in its bytes."""
    whole = json.dumps(data).encode()
    return json.dumps(damaged(rng, data)).encode() if rng.random() < 0.8 else corrupted(rng, whole)


def assert_in_order(spans, whole):
    edges = [0, *itertools.chain(*spans), len(whole)]
    assert edges == sorted(edges) and all(start < end for start, end in spans), whole


def test_sentences_and_steps_hold_all_of_a_text_in_order():
    for rng in cases(300):
        whole = text(rng, most=300)
        for spans in (list(sentences(whole)), steps(whole)):
            assert_in_order(spans, whole)
            assert "".join("".join(whole[a:b] for a, b in spans).split()) == "".join(whole.split())


def test_statements_lie_inside_their_text():
    for rng in cases(300):
        data = damaged(rng, {"name": text(rng), text(rng): [{"id": 1, "a_b": text(rng)}, "x"]})
        for whole, is_csv in ((text(rng), False), (text(rng, PROSE, MARKS), True), (json.dumps(data), False)):
            for one in statements(whole, is_csv):
                assert 0 <= one.start < one.end <= len(whole) and one.text.encode(), whole


def test_claims_quote_their_reply_and_an_edit_keeps_the_others():
    for rng in cases(600):
        reply = text(rng)
        kind, found, _ = claims.split(reply, text(rng, PROSE, most=8) + "?")
        assert kind == "declined" or (kind == "claims") == any(claim.statement for claim in found)
        assert all(reply[claim.start : claim.end] == claim.text for claim in found)
        assert_in_order(list(dict.fromkeys((claim.start, claim.end) for claim in found)), reply)
        assert splice(reply, found, {}) == reply.strip()
        edits = {
            claim.start: rng.choice(("", "New.")) for claim in found if claim.statement and rng.random() < 0.4
        }
        after = splice(reply, found, edits)
        assert after.count("New.") == list(edits.values()).count("New.")
        assert all(claim.text[1:].strip() in after for claim in found if claim.start not in edits), reply


def test_any_message_has_a_follow_up_and_beliefs_that_quote_it():
    for rng in cases(600):
        message, before, answer = (text(rng, most=12).strip() + rng.choice("?? .").strip() for _ in range(3))
        assert bool(followups.resolve(message, before, answer, Checkers().embedder)) == bool(message)
        assert followups.resolve(message, "", "", "") == message
        assert questions.declare(before, answer).endswith(".")
        held = beliefs.beliefs_in(message, plain_too=True)
        assert all(one.words in message and one.statement.endswith(".") for one in held)
        assert bool(beliefs.without(message, held)) == bool(message)
        assert 0 <= (stances.stated(message) or 0) <= 1


def test_a_text_holds_its_own_quantities():
    for rng in cases(600):
        whole = text(rng, FIGURES, FIGURES, FIGURES, ODD)
        assert_in_order([one[:2] for one in quantities(whole)], whole)
        assert absent(standard_dates(whole), standard_dates(whole)) == []
        assert bool(by_value(whole)) == bool(whole)
        assert all(dose.amount[0] >= 0 for dose in doses.doses(whole))


def test_a_quantity_has_one_value_in_any_unit_and_spelling():
    for rng in cases(100):
        grams = rng.randrange(1, 10 ** rng.randint(1, 9))
        forms = (f"{grams} g", f"{grams:,} grams", f"{Decimal(grams) / 1000:f} kg", f"{grams}000mg")
        assert len(set(map(by_value, forms))) == 1 and by_value(f"{grams + 1} g") != by_value(forms[0])


def expression(rng, depth):
    """In LaTeX, with its exact value."""
    if not depth:
        return str(number := rng.randint(1, 30)), Fraction(number)
    (a, x), (b, y) = (expression(rng, rng.randrange(depth)) for _ in range(2))
    forms = [(f"{a} + {b}", x + y), (f"{a} - ({b})", x - y), (rf"({a}) \cdot ({b})", x * y)]
    forms += [(f"-({a})^2", -(x**2))] + ([(rf"\frac{{{a}}}{{{b}}}", x / y)] if y else [])
    written, value = rng.choice(forms)
    return f"({written})" if written[0] == "-" else written, value


def test_a_formula_has_its_exact_value_and_only_a_wrong_result_is_a_mistake():
    for rng in cases(100):
        written, value = expression(rng, 3)
        assert formula(written).at({}) == value
        for result, is_wrong in ((value, False), (value + 2, True)):
            found = list(
                findings(rf"So $1 \cdot ({written}) = \frac{{{result.numerator}}}{{{result.denominator}}}$.")
            )
            assert [bool(one.mistake) for one in found] == [is_wrong], written


def test_findings_lie_inside_any_jumble_of_mathematics():
    for rng in cases(600):
        sides = [text(rng, MATHS, most=8) for _ in range(4)]
        for whole in (" ".join(sides), "${} = {}$ so ${} = {}$".format(*sides)):
            assert all(0 <= one.at < len(whole) for one in findings(whole))


def test_the_claim_graph_is_coherent_whatever_the_model_infers():
    pool = [
        f"The {who} {does}."
        for who in ("shop", "bank", "owl")
        for does in ("opens", "shuts", "has 2", "has 3")
    ]
    for rng in cases(100):
        said = [rng.sample(pool, rng.randint(0, 4)) for _ in range(rng.randint(1, 5))]
        samples = [[Claim(one, 0, len(one), one) for one in own] for own in (*said, said[0])]
        asked = []

        def infer(pairs, rng=rng, asked=asked):
            asked += pairs
            return [rng.choice((Inference(0.9, 0), Inference(0, 0.9), Inference(0.1, 0.1))) for _ in pairs]

        graph = compare(samples, infer)
        assert [[node.text for node in own] for own in graph.nodes] == [*said, said[0]]
        assert all(premise != claim for premise, claim in asked)
        assert graph.clusters[-1] == (0 if said[0] else len(said))  # replies with no claim agree with none
        assert 0 <= graph.semantic_entropy <= math.log(len(samples)) + 1e-9
        nodes = {node for own in graph.nodes for node in own}
        assert not any(node.backed & node.denied for node in nodes)
        assert (0 < graph.consistent_share <= 1) == bool(nodes)
        assert graph.consistent_share == bool(nodes) or any(node.denied for node in nodes)


def test_a_file_reads_the_same_in_any_encoding_and_line_ending():
    for rng in cases(200):
        whole = "x" + text(rng).replace("\r", "").replace("\0", "")
        data = whole.replace("\n", rng.choice(("\n", "\r\n", "\r"))).encode(rng.choice(ENCODINGS))
        assert decode(data, "file") == whole
        with suppress(InputError):
            assert decode(corrupted(rng, data), "file").encode().count(b"\r") == 0


def test_csv_cells_come_back_as_written_and_any_text_gives_records_in_order():
    for rng in cases(200):
        table = [["x" + text(rng).replace("\0", "").replace("\r", "") for _ in range(3)] for _ in range(3)]
        whole = decode(b"".join(map(csv_line, table)), "file")
        assert [row.cells for row in records(whole, ",")] == [list(map(str.strip, row)) for row in table]
        whole = rng.choice(("", f"sep={rng.choice(MARKS)}\n")) + text(rng, PROSE, MARKS, [*',;"\n\r'])
        whole = decode(whole.encode(), "file")
        assert_in_order([(row.start, row.end) for row in records(whole, delimiters(whole)[0])], whole)


def test_rows_come_back_from_any_format_and_damage_is_an_input_error():
    for rng in cases(200):
        rows = [
            {"id": str(i), "query": f"Why {text(rng, PROSE, PROSE, MARKS)}?".replace("\r", "")}
            for i in range(3)
        ]
        out = io.StringIO()
        writer = csv.DictWriter(out, ("id", "query"), delimiter=rng.choice(",;\t"))
        writer.writeheader()
        writer.writerows(rows)
        forms = {
            "a.csv": out.getvalue(),
            "a.json": json.dumps(rows),
            "a.jsonl": "\n".join(map(json.dumps, rows)),
        }
        name, whole = rng.choice(list(forms.items()))
        data = whole.encode(rng.choice(ENCODINGS))
        assert [row.fields for row in read_rows(saved(name, data))[0]] == rows
        labelled = [row | {"reference": ["a"], "correct": "yes", "context": "b"} for row in rows]
        for file, bad in ((name, corrupted(rng, data)), ("a.json", spoilt(rng, labelled))):
            with suppress(InputError):
                found = read_rows(saved(file, bad))[0]
                assert all(
                    row.problem or row.fields.keys() & {"query", "messages", "response"} for row in found
                )


def test_any_page_or_json_file_gives_text_or_an_input_error():
    for rng in cases(300):
        page = text(rng, HTML, HTML, HTML, ODD).encode(rng.choice(("utf-8", "cp1252")), "replace")
        for name, data in (("a.html", page), ("a.json", spoilt(rng, {"name": "Solo", "prices": [1, 2.5]}))):
            with suppress(InputError):
                whole = extract(saved(name, data))
                assert all(whole[one.start : one.end].encode() for one in statements(whole))
        seen, hidden = text(rng, PROSE), rng.choice(("<script>{}</script>", "<p hidden>{}</p>", "<!--{}-->"))
        page = f"<div>{hidden.format(text(rng, PROSE))}<b>{seen}</b></div>"
        assert extract(saved("a.html", page.encode())) == seen.strip()


def test_a_damaged_pdf_gives_text_or_an_input_error():
    from fpdf import FPDF

    pdf = FPDF()
    pdf.set_compression(False)
    pdf.add_page()
    pdf.set_font("helvetica")
    pdf.cell(text="Refunds take 14 days.")
    whole = bytes(pdf.output())
    assert extract(saved("a.pdf", whole)) == "Refunds take 14 days."
    for rng in cases(40):
        with suppress(InputError):
            assert extract(saved("a.pdf", corrupted(rng, whole))).encode()


def test_a_judges_reply_gives_scores_in_range_or_none():
    answer, step = "One. Two.", {"text": "One.", "score": 0.5, "rationale": "why", "flags": ["leap"]}
    review = {"leaps": 7, "evidence": 2, "critique": "x", "names": {"Bo": 3}, "biases": ["recency"]}
    for rng in cases(300):
        scored, opinion = (
            Sample(text(rng, most=3) + spoilt(rng, data).decode(errors="replace"))
            for data in ({"steps": [step, step], "final_score": 0.5}, review)
        )
        if found := read_steps(scored, answer, steps(answer)):
            assert [one.text for one in found[0]] == ["One.", "Two."]
            assert all(0 <= score <= 1 for score in (found[1], *(one.score for one in found[0])))
        assert all(0 <= score <= 10 for score in read_opinion(opinion, [answer]).parts.values())
        word = rng.choice(("Yes", " no", "**YES**", "yeſ", text(rng)))
        top = tuple((rng.choice((word, "yes", "No", "")), -rng.choice((0, 1, 9999))) for _ in range(3))
        assert 0 <= (read_verdict(Sample(word, tokens=(Token(word, -1, top),))) or 0) <= 1


def test_a_damaged_reply_gives_sound_samples_or_a_provider_error(server):
    provider = connect(Endpoint(model="openai/scripted", retries=0))
    call, usage = (
        Call([{"role": "user", "content": "Where?"}], 1, 9, 0.7, 0),
        {"prompt_tokens": 9, "completion_tokens": 2},
    )
    tool = {"id": "1", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
    whole = {"choices": [choice("In Paris.", logprob=-0.5, tool_calls=[tool])], "usage": usage}
    chunks = [{"choices": [{"index": 0, "delta": whole["choices"][0]["message"], "finish_reason": "stop"}]}]

    def complete(body, **params):
        server.fails(Raw(200, body))
        return wait(provider.complete(replace(call, params=params), Clock(30)))

    def stream(events):
        return "".join(f"data: {json.dumps(event)}\n\n" for event in events)

    assert complete(whole).samples[0].text == complete(stream(chunks)).samples[0].text == "In Paris."
    for rng in cases(60):
        events = [damaged(rng, chunks[0]), {"usage": usage}]
        body = rng.choice((spoilt(rng, whole).decode(errors="replace"), stream(events)))
        with suppress(ProviderError):
            done = complete(body, **rng.choice(({}, {"tools": [tool]})))
            (sample,) = done.samples
            assert all(0 <= count < 2**31 for count in (done.prompt_tokens, done.completion_tokens)), body
            assert sample.text == sample.text.encode().decode().strip()
            assert all(isinstance(one.text, str) and -math.inf < one.logprob <= 0 for one in sample.tokens), (
                body
            )


def test_a_damaged_config_loads_or_is_an_input_error():
    route = {"model": "openai/x", "base_url": "http://localhost:1/v1", "docs": ["a"], "samples": [1, 3]}
    route |= {"risk": {"alpha": 0.1}, "budget": {"max_tokens": 900}, "judge": {"model": "openai/y"}}
    route |= {
        "grader": "nli",
        "paths": ["openai/z", {"temperature": 1}],
        "prompts": {},
        "verifiers": ["arithmetic"],
    }
    own = {"version": 1, "store": "sqlite:///a.db", "defaults": {"mode": "shadow"}, "routes": {"a": route}}
    assert load_config(saved("a.yaml", json.dumps(own).encode())).route()[1].samples == (1, 3)
    shipped = [yaml.safe_load(path.read_text()) for path in sorted((ROOT / "configs").glob("*.yaml"))]
    tags = [
        "!!int ",
        "!!bool ",
        "!!float ",
        "!!timestamp ",
        "!!set ",
        "!!map ",
        "!!binary ",
        "&a ",
        "*a",
        "<<: ",
        "? ",
    ]
    for rng in cases(80):
        data = spoilt(rng, rng.choice((own, rng.choice(shipped))))
        for bad in (data, f"defaults:\n  mode: {text(rng, tags, MARKS, FIGURES, most=4)}".encode()):
            with suppress(InputError):
                assert all(one.samples for one in load_config(saved("a.yaml", bad)).routes.values())


def test_a_damaged_plan_gives_a_verdict_that_is_json_or_an_input_error():
    tool = {"takes": {"n": "number"}, "pre": [{"path": "cash", "at_least": {"arg": "n"}}]}
    tool |= {"effects": [{"path": "cash", "subtract": {"arg": "n"}}]}
    plan = {"steps": [{"name": "pay", "arguments": {"n": 2}}], "state": {"cash": 5}, "tools": {"pay": tool}}
    plan |= {"goal": {"any": [{"path": "cash", "equals": 3}]}, "version": 1}
    assert mstack.verify_plan(plan).state == {"cash": 3}
    for rng in cases(200):
        with suppress(InputError):
            given = saved(rng.choice(("a.json", "a.yaml")), spoilt(rng, plan))
            found = mstack.verify_plan(rng.choice((given, damaged(rng, plan))))
            assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["ok"] == (found.failure is None)


class Labels:
    """Stands where a review would store its labels."""

    def __init__(self):
        self.given = {}

    def drawn(self):
        return {id: Draw(id, {"An answer.": None}, None, id, "group") for id in ("a1", "b2")}

    def withheld(self):
        return []

    def label(self, id, verdicts, reference):
        self.given[id] = verdicts, reference


def test_a_review_sheet_is_taken_whole_or_not_at_all():
    for rng in cases(150):
        cells = [
            rng.choice(("yes", "FALSE", "", text(rng, most=3), json.dumps(rng.choice(VALUES))))
            for _ in range(4)
        ]
        rows = [
            ("id", "question", "correct", "reference"),
            ("a1", "Why?", *cells[:2]),
            ("B2", "How?", *cells[2:]),
        ]
        data, review = b"".join(map(csv_line, rows)), Labels()
        try:
            count = sheet.read(saved("a.csv", rng.choice((data, corrupted(rng, data)))), review)
        except InputError:
            count = 0
        assert len(review.given) == count
        for verdicts, reference in review.given.values():
            assert {type(one) for one in verdicts.values()} <= {bool} and set(map(type, reference or ())) <= {
                str
            }


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_a_batch_resumes_from_a_file_cut_at_any_byte(name):
    keys = [f"v1-{i:024x}" for i in range(3)]
    for rng in cases(40):
        out, ends = OutFile(saved(name, b""), keys), []
        out.resume()
        start = out.path.stat().st_size
        for key in keys:
            out.add({"key": key, "text": text(rng)})
            ends.append(out.path.stat().st_size)
        whole, cut = out.path.read_bytes(), rng.randint(start, ends[-1])
        again = OutFile(saved(name, whole[:cut]), keys)
        again.resume()
        assert sum(end <= cut for end in ends) <= len(again.entries) <= sum(end - 3 <= cut for end in ends)
        with suppress(InputError):
            OutFile(saved(name, corrupted(rng, whole)), keys).resume()


def test_a_damaged_conversation_loads_and_saves_or_is_an_input_error():
    own = stack()
    turn = {
        "message": "Hi",
        "question": "Hi",
        "reply": "Hello",
        "answer": "",
        "id": "1",
        "directive": "proceed",
    }
    whole = own.conversation().to_dict() | {"turns": [turn]}
    assert own.conversation(saved=whole).to_dict() == whole
    for rng in cases(100):
        for given in (saved("a.json", spoilt(rng, whole)), damaged(rng, whole)):
            with suppress(InputError):
                talk = own.conversation(saved=given)
                talk.save("b.json")
                assert own.conversation(saved="b.json").to_dict() == talk.to_dict()


def test_a_damaged_classifier_predicts_or_is_an_input_error():
    table = np.random.default_rng(0).dirichlet([1, 1, 1], 40)
    classify.calibrate(table, table.argmax(axis=1), seed=0).save("sets.json")
    classify.Interpreter.fit(table, table.argmax(axis=1)).save("markers.json")
    sets, markers = (json.loads(Path(name).read_text()) for name in ("sets.json", "markers.json"))
    expected = classify.Interpreter.load("markers.json").predict_proba(table)
    for rng in cases(100):
        with suppress(InputError):
            found = classify.load(saved("a.json", spoilt(rng, sets))).predict_one(table[0])
            assert (found.action == "emit") == (len(found.labels) == 1)
        with suppress(InputError):  # its checksum lets no change of meaning through
            found = classify.Interpreter.load(saved("a.json", spoilt(rng, markers)))
            assert (found.predict_proba(table) == expected).all()


def test_no_damaged_checkpoint_but_the_true_one_verifies():
    own = stack()
    own.log.history.add("test", "kind", "name", {})
    whole = own.audit.checkpoint().model_dump()
    assert own.audit.verify(checkpoint=saved("a.json", json.dumps(whole).encode())).is_intact
    for rng in cases(30):
        data = spoilt(rng, whole)
        with suppress(InputError):
            if own.audit.verify(checkpoint=saved("a.json", data)).is_intact:
                assert whole["hash"].encode() in data.replace(b"\0", b"")
