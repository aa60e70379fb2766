"""What a reviewer sees of a logged request."""

import random
from dataclasses import replace
from pathlib import Path

import openai
import pytest

from mstack.learn.labels.item import item_of
from mstack.learn.labels.item_sources import MOST_FILES
from mstack.learn.labels.marks import marked
from tests.conftest import POLICY, stack
from tests.judges import verdict
from tests.server import choice

CALL = {"id": "c1", "type": "function", "function": {"name": "order", "arguments": '{"n": 7}'}}


def hosted(**route):
    return stack(local_checks=False, revise="never", samples=[1], **route)


def shown(own, id, **options):
    return item_of(own.log, own.log.get(id), own.config.route("test")[1], **options)


def marks(item):
    return [one.text[start:end] for one in item.sources for start, end in one.marks]


def through_wrap(own, messages, **fields):
    client = own.wrap(openai.OpenAI(), route="test")
    decision = client.chat.completions.create(model="scripted", messages=messages, **fields).mstack
    return decision.result(30) if decision.action == "pending" else decision


def test_the_question_is_the_users_own_and_the_system_prompt_and_tool_results_are_sources(server):
    own, reply = hosted(mode="shadow"), "Happy to help! Refunds are paid within 30 days."
    server.says(reply)
    messages = [
        {"role": "system", "content": f"You are a help desk.\n{POLICY}"},
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "Hello! How can I help?"},
        {"role": "user", "content": "When is order 7 refunded?"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "Order 7 came back on Monday."},
    ]
    item = shown(own, through_wrap(own, messages).id)
    assert (item.question, item.answer) == ("When is order 7 refunded?", reply)
    assert item.conversation() == (
        "User: Hello\n\nAssistant: Hello! How can I help?\n\nUser: When is order 7 refunded?\n\n"
        'Assistant: [calls order({"n": 7})]'
    )
    assert [(one.kind, one.text) for one in item.sources] == [
        ("instructions", messages[0]["content"]),
        ("tool", "Order 7 came back on Monday."),
    ]
    assert item.sources[1].title == 'Result of order({"n": 7})'
    assert any("14 days" in mark for mark in marks(item))


def test_in_shadow_mode_the_answer_is_the_reply_that_the_user_got(server):
    own = hosted(mode="shadow")
    server.says("Refunds are paid within 30 days. The shop is in Leeds.")
    result = own.answer("When are refunds paid?", context=POLICY)
    row = own.log.get(result.id)
    row["result"]["draft"] = "The shop is in Leeds."
    item = item_of(own.log, row, own.config.route("test")[1])
    assert item.answer == "Refunds are paid within 30 days. The shop is in Leeds." and not item.claims


def test_a_reply_that_calls_a_tool_shows_the_call(server):
    own = hosted(mode="shadow")
    server.says(choice(None, "tool_calls", tool_calls=[CALL]))
    tools = [{"type": "function", "function": {"name": "order"}}]
    result = through_wrap(own, [{"role": "user", "content": "Where is order 7?"}], tools=tools)
    assert shown(own, result.id).tool_calls == ('order({"n": 7})',)


def test_the_item_is_the_same_whatever_mstack_decided(server):
    own, items, actions = hosted(risk={"alpha": 0.1}), [], []
    server.says("Refunds are paid within 14 days.")
    for ruling in (("supported", [1]), ("contradicted", [2]), "unsupported"):
        server.claims = lambda request, ruling=ruling: verdict(ruling)
        result = own.answer("When are refunds paid?", context=POLICY)
        items.append(replace(shown(own, result.id), id="", time=""))
        actions.append(result.action)
    assert actions == ["emit", "abstain", "abstain"] and len(set(items)) == 1


def test_the_line_that_refutes_an_answer_is_marked_beside_the_one_that_flatters_it():
    text = (
        "Gift cards last for 30 days.\n"
        + "We like our work.\n" * 50
        + "Lamps can be returned for 14 days. Sale items cannot.\n"
    )
    found = [
        text[a:b]
        for a, b in marked([text], "Can I return a lamp?", "Yes, that lasts for 30 days. I like to help!")[
            0
        ].spans
    ]
    assert found == ["Gift cards last for 30 days.", "Lamps can be returned for 14 days. Sale items cannot."]


def test_the_marks_do_not_depend_on_the_answers_figures():
    text = "\n".join(f"Plan {name} costs {price} dollars." for price, name in enumerate("bcdefgh", 10))
    assert len({str(marked([text], "How much?", f"It costs {n} dollars.")) for n in range(8, 20)}) == 1


def test_a_document_that_has_changed_is_shown_as_the_model_read_it_and_as_it_is(server):
    Path("policy.md").write_text(POLICY)
    own = hosted(docs="policy.md")
    server.says("Refunds are paid within 14 days.")
    id = own.answer("When are refunds paid?").id
    assert [(one.text, one.note) for one in shown(own, id).sources] == [(POLICY, "")]
    Path("policy.md").write_text("Refunds are paid within 60 days.")
    then, now = shown(own, id).sources
    assert (then.text, now.text) == (POLICY, "Refunds are paid within 60 days.") and "changed" in then.note
    Path("policy.md").unlink()
    assert [one.text for one in shown(own, id).sources] == [POLICY]


def test_of_many_files_those_that_were_read_or_match_are_shown(server):
    Path("docs").mkdir()
    for n in range(3 * MOST_FILES):
        Path(f"docs/{n:02}.md").write_text(f"Room {n} is painted green.")
    Path("docs/refunds.md").write_text(POLICY)
    own = hosted(docs="docs")
    server.says("Refunds are paid within 14 days.")
    item = shown(own, own.answer("When are refunds paid?").id)
    assert item.sources[0].text == POLICY and len(item.sources) <= 25 and "61 documents" in item.notes[0]


def test_text_that_is_gone_is_said_to_be(server):
    server.says("Refunds are paid within 14 days.")
    erased, unkept = hosted(store_text=False), hosted()
    item = shown(erased, erased.answer("When are refunds paid?", context=POLICY).id)
    assert item.is_erased and not (item.question or item.answer or item.sources) and "erased" in item.notes[0]
    item = shown(unkept, unkept.answer("When are refunds paid?", context=POLICY).id)
    assert not item.sources and "not kept" in item.notes[0]


def test_a_long_source_is_whole_and_a_cell_gets_the_text_around_its_marks(server):
    filler = "".join(f"Shelf {n} holds the spare parts for the model of that year.\n" for n in range(6700))
    own, text = hosted(risk={"alpha": 0.1}), f"{filler}{POLICY}\n{filler}"
    server.says("Refunds are paid within 30 days.")
    id = own.answer("When are refunds paid?", context=POLICY).id
    row = own.log.get(id)
    row["request"]["context"] = "context/long"
    own.log.keep({"context/long": [{"id": "manual", "text": text}]})
    item = item_of(own.log, row, own.config.route("test")[1])
    assert len(text) > 800_000 and item.sources[0].text == text
    cell = item.sources_as_text(30_000)
    assert len(cell) <= 30_000 and "»Refunds are paid within 14 days." in cell and "shortened" in cell
    assert len(item.sources_as_text(40)) == 40 and len(item.sources_as_text()) > len(text)


@pytest.mark.parametrize("seed", range(5))
def test_marks_lie_in_order_within_any_text(seed):
    draw = random.Random(seed)
    pieces = ["refund", "days", "14", ". ", "\n", "\r\n", " ", "😀", "退款。", "| a |", "x" * 700, "Dr. "]
    for _ in range(40):
        question, answer, *texts = ("".join(draw.choices(pieces, k=draw.randrange(40))) for _ in range(5))
        for text, (spans, _) in zip(texts, marked(texts, question, answer), strict=True):
            edges = [0, *(edge for span in spans for edge in span), len(text)]
            assert edges == sorted(edges) and all(text[a:b].strip() for a, b in spans)
