"""`release: sentences` and `release: at_once`, in each API. Gates, and not clocks, show what came first."""

import asyncio
import random
import threading

import pytest

from mstack.integrations import shadow
from mstack.store.tables import requests
from tests import judges, world
from tests.conftest import stack
from tests.doors import eventually
from tests.fakes import Reply, Stream
from tests.integrations.apis import APIS, FACTS, MESSAGE, RIGHT, WRONG, as_json, bare
from tests.server import Raw

FIRST, LAST = "Refunds are paid within 14 days.", "Opened software cannot be returned."
only_wrapper = pytest.mark.parametrize("doors", ["wrapper"], indirect=True)
only_chat = pytest.mark.parametrize("api", ["chat"], indirect=True)


def pause(fake, before):
    """Hold the model's stream before it writes this word. Setting the returned event lets it go on."""
    go_on, serve = threading.Event(), fake.serve

    def held(events):
        for event in events:
            if before in str(event) and "delta" in str(event):
                assert go_on.wait(20)
            yield event

    fake.serve = lambda seen: (
        Stream(held(made.events), made.named) if isinstance(made := serve(seen), Stream) else made
    )
    return go_on


def read(api, stream, until, then):
    """The stream's text and its last event. `then` is called once the text is `until`."""
    text = ""
    for event in stream:
        text += api.piece(event)
        if text == until:
            then()
    return text, event


def test_a_sentence_that_passed_goes_out_while_the_model_still_writes(doors, api, fake):
    fake.says(RIGHT)
    go_on, client = pause(fake, "Leeds"), doors.open(fake, release="sentences")
    text, last = read(api, api.resource(client).create(**api.body(fake.model), stream=True), FIRST, go_on.set)
    result = api.mark(last)
    assert (text, result["action"], result["text"], result["usage"]["calls"]) == (RIGHT, "emit", RIGHT, 3)
    assert api.text(api.final(client, api.body(fake.model))) == RIGHT


@pytest.mark.parametrize("is_slow", [False, True])
def test_a_sentence_that_failed_never_goes_out_and_the_stream_ends_with_the_message(
    doors, api, fake, is_slow
):
    fake.says(WRONG)
    go_on, client = (
        pause(fake, "returned" if is_slow else "no such word"),
        doors.open(fake, release="sentences", revise="never"),
    )
    events, text = [], ""
    for event in api.resource(client).create(**api.body(fake.model), stream=True):
        events.append(event.to_dict())
        text += api.piece(event)
        go_on.set() if text else None
    assert text == f"{FIRST}\n\n{MESSAGE}" == doors.stack.log.get(api.mark(event)["id"])["result"]["text"]
    assert api.mark(event)["action"] == "abstain" and "Paris" not in str(without_marks(events))
    assert api.text(api.final(client, api.body(fake.model))) == text  # the SDK can put the events together


def without_marks(data):
    if isinstance(data, dict):
        return {name: without_marks(value) for name, value in data.items() if name != "mstack"}
    return list(map(without_marks, data)) if isinstance(data, list) else data


def test_a_mended_reply_goes_on_from_what_was_released(doors, api, fake):
    fake.reply = lambda request: (
        judges.edits(C2="The shop is in Leeds.") if judges.asks(request, "mend") else WRONG
    )
    go_on, client = pause(fake, "returned"), doors.open(fake, release="sentences")
    text, last = read(api, api.resource(client).create(**api.body(fake.model), stream=True), FIRST, go_on.set)
    assert (text, api.mark(last)["action"]) == (f"{RIGHT} {LAST}", "emit")


@only_wrapper
@only_chat
def test_a_revision_of_what_was_released_is_withheld(doors, api, fake):
    fake.reply = lambda request: judges.edits(C1=LAST) if judges.asks(request, "mend") else RIGHT
    changes_its_mind = [
        judges.by_words,
        lambda request: judges.verdict(("contradicted", [1]), ("supported", [3])),
    ]
    fake.claims = lambda request: (changes_its_mind.pop(0) if changes_its_mind else judges.by_words)(request)
    go_on, client = pause(fake, "Leeds"), doors.open(fake, release="sentences")
    text, last = read(
        api, client.chat.completions.create(**api.body(fake.model), stream=True), FIRST, go_on.set
    )
    assert (text, last.mstack["action"]) == (f"{FIRST}\n\n{MESSAGE}", "abstain")


@only_wrapper
@only_chat
def test_whatever_the_deltas_the_text_is_the_results_and_holds_no_fault(doors, api, fake):
    client, rng = doors.open(fake, release="sentences", revise="never"), random.Random(3)
    right = [FIRST, LAST, "The shop is in Leeds."]
    fake.word_delay = 0.012
    for _ in range(8):
        lines = rng.sample(right, 3)
        lines[at : at + 1] = ["The shop is in Paris."] if (at := rng.randrange(5)) < 3 else []
        form, gap = rng.choice([("{}", " "), ("- {}", "\n"), ("**{}**", "\n\n"), ("1. {}", "\n")])
        said = gap.join(map(form.format, lines))
        cuts = [0, *sorted(rng.sample(range(1, len(said)), 8)), None]
        fake.says(Reply(said, pieces=[said[a:b] for a, b in zip(cuts, cuts[1:], strict=False)]))  # noqa: RUF007
        text, last = read(
            api, client.chat.completions.create(**api.body(fake.model), stream=True), None, None
        )
        passed = gap.join(map(form.format, lines[:at]))
        assert text == last.mstack["text"] == (said if at >= 3 else f"{passed}\n\n{MESSAGE}".lstrip())


@only_wrapper
@only_chat
@pytest.mark.parametrize(
    "route", [{"high_stakes": True, "full_review": "never"}, {"budget": {"max_tokens": 4000}}, {}]
)
def test_nothing_goes_early_at_high_stakes_with_little_budget_or_when_the_judge_is_down(
    doors, api, fake, route
):
    fake.says(RIGHT)
    fake.word_delay = 0.02
    if not route:
        failures = [Raw(500, {})]
        fake.fault = lambda body: failures.pop() if failures and not body.get("stream") else None
    stream = doors.open(fake, release="sentences", **route).chat.completions.create(
        **api.body(fake.model)
        | {
            "messages": [
                {"role": "system", "content": FACTS + " Be kind." * 600 * ("budget" in route)},
                {"role": "user", "content": "Shop?"},
            ]
        },
        stream=True,
    )
    assert [piece for piece in map(api.piece, stream) if piece] == [stream.mstack.result(30).text]


@pytest.mark.parametrize("has_context", [False, True])
def test_at_once_the_text_comes_as_it_is_written_and_the_verdict_last(doors, api, fake, has_context):
    fake.says(WRONG)
    go_on, client = pause(fake, "paid"), doors.open(fake, release="at_once")
    body = api.body(fake.model) | ({"extra_body": {"mstack": {"context": FACTS}}} if has_context else {})
    text, last = read(api, api.resource(client).create(**body, stream=True), "Refunds are", go_on.set)
    result = api.mark(last)
    assert (text, result["action"], result["text"], result["guarantee"]) == (WRONG, "abstain", WRONG, None)
    assert [claim["verdict"] for claim in result["claims"]] == ["supported", "contradicted", "supported"]
    assert len(fake.accepted) == 2 and ("Question: " in str(fake.accepted[0])) == has_context
    assert (
        as_json(api.resource(client).create(**api.body(fake.model)).mstack)["text"] == MESSAGE
    )  # not streamed


@only_chat
def test_at_once_a_reply_survives_a_judge_that_is_down(doors, api, fake):
    fake.says(RIGHT)
    fake.fault = lambda body: None if body.get("stream") else Raw(500, {})
    client = doors.open(fake, release="at_once", retries=0)
    text, last = read(api, client.chat.completions.create(**api.body(fake.model), stream=True), None, None)
    assert (text, last.mstack["action"], last.choices[0].finish_reason) == (RIGHT, "error", "stop")


@only_chat
@pytest.mark.parametrize("release", ["sentences", "at_once"])
def test_a_caller_that_leaves_stops_the_model_and_is_logged(doors, api, fake, release):
    fake.says(RIGHT + " The shop is in Leeds." * 200)
    fake.word_delay, client = 0.01, doors.open(fake, release=release)
    with client.chat.completions.create(**api.body(fake.model), stream=True) as stream:
        next(filter(api.piece, stream))
    (row,) = eventually(lambda: doors.stack.log.select(requests.select()))
    assert row.action == "error" and eventually(lambda: fake.seen[0].hung_up)


@pytest.mark.parametrize("doors", ["server"], indirect=True)
@pytest.mark.parametrize("release", ["sentences", "at_once"])
def test_the_server_tries_again_if_the_stream_never_began(doors, api, fake, release):
    fake.says(RIGHT)
    fake.fails(Raw(503, {}))
    assert api.text(api.final(doors.open(fake, release=release), api.body(fake.model))) == RIGHT


@only_wrapper
@pytest.mark.parametrize("release", ["sentences", "at_once"])
def test_an_async_client_streams_early_too(doors, api, fake, release):
    fake.says(RIGHT)
    go_on, _ = pause(fake, "Leeds"), doors.open(fake, release=release)

    async def main():
        resource, text = api.resource(doors.stack.wrap(bare(fake, is_async=True))), ""
        stream = await resource.create(**api.body(fake.model), stream=True)
        async for event in stream:
            text += api.piece(event)
            go_on.set() if text else None
        return text, (await stream.mstack).action

    assert asyncio.run(main()) == (RIGHT, "emit")


@pytest.mark.parametrize("release", ["sentences", "at_once"])
def test_only_a_reply_that_waited_for_its_decision_carries_the_guarantee(server, release):
    import openai

    world.World(server)
    routes = stack(model="openai/test", release=release, samples=[1], revise="never", verdict="yes_no")
    assert routes.calibrate(world.write(world.labelled(100)), alpha=0.4).outcome == "certified"
    create, asked = (
        routes.wrap(openai.OpenAI()).chat.completions.create,
        [{"role": "user", "content": world.question(7)}],
    )
    assert create(model="test", messages=asked).mstack.guarantee.alpha == 0.4
    result = list(create(model="test", messages=asked, stream=True))[-1].mstack
    assert result["guarantee"] is None and "released before the decision" in result["reason"]
    assert routes.log.get(result["id"])["request"]["state"]["under"] == ""  # so no calibration uses it
    shadow.finish()


def test_with_no_judge_the_local_checks_release_sentences(monkeypatch):
    api = APIS["chat"]
    with api.fake() as fake:
        fake.says(WRONG)
        go_on = pause(fake, "returned")
        client = stack(release="sentences", judge_when="never", revise="never").wrap(bare(fake))
        text, _ = read(
            api, client.chat.completions.create(**api.body(fake.model), stream=True), FIRST, go_on.set
        )
    assert text == f"{FIRST}\n\n{MESSAGE}"
