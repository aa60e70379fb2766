"""The console in a real browser. No test here uses the mouse."""

import io
import re
from pathlib import Path

from playwright.sync_api import expect
from pypdf import PdfReader

import mstack
from mstack.learn.climb import Climb
from mstack.store import tables
from tests.console.helpdesk import RETURNS, help_desk, is_right, order_in, question, send, settings

MARKUP = '</script><img src="/pixel.png" onerror="document.title=1"><b>{{ 7*7 }}</b> &amp;'
REVIEWER = "reviewer-key-0123456789"

expect.set_options(timeout=30_000)


def reach(page, name):
    """Press Tab until the link, button or box of this name has the focus."""
    target = page.get_by_role("link", name=name, exact=True)
    for role in ("button", "checkbox"):
        target = target.or_(page.get_by_role(role, name=name, exact=True))
    target = target.first
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {name}")


def choose(page, name):
    reach(page, name)
    page.keyboard.press("Enter")


def task_on(page, other_than=None):
    """Wait until a task, or the word that none is left, is ready. Return the task's id, or ""."""
    desk = page.locator(f'.desk[aria-busy="false"][data-task]:not([data-task="{other_than}"])')
    return desk.get_attribute("data-task")


def start_labelling(page, url, name="first"):
    page.goto(f"{url}#label")
    expect(page.get_by_label("Your name")).to_be_focused()
    page.keyboard.type(f"{name}\n")
    return task_on(page)


def labels_in(stack):
    return stack.log.select(tables.labels.select().order_by(tables.labels.c.id))


def fits(page):
    """Whether the page needs no scrolling sideways on a small phone."""
    page.set_viewport_size({"width": 320, "height": 640})
    spills = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    page.set_viewport_size({"width": 1280, "height": 720})
    return not spills


def label_all(stack):
    climb = Climb(stack.engine, *stack.config.route("help"))
    while tasks := climb.next("script"):
        is_correct = is_right(order_in(tasks[0].row["request"]["question"]))
        climb.label(tasks[0].id, "right" if is_correct else "wrong", "script")
    return climb


def test_from_shadow_traffic_to_an_active_certificate_and_the_printed_report(server, console, page):
    stack = help_desk()
    url = console(stack).url
    page.goto(url.removesuffix("console/"))
    expect(page.get_by_role("heading", name="No questions have come in yet")).to_be_visible()
    choose(page, "Certificate")
    expect(page.get_by_role("heading", name="No certificate is active")).to_be_visible()

    send(stack, server, range(72))
    choose(page, "Progress")
    estimate = Climb(stack.engine, *stack.config.route("help")).progress().message
    expect(page.locator(".estimate")).to_have_text(estimate)
    choose(page, "Start labelling")
    expect(page.get_by_label("Your name")).to_be_focused()
    page.keyboard.type("first\n")
    task, given = task_on(page), {}
    assert fits(page)
    while task:
        given[task] = "right" if is_right(order_in(page.locator(".question").inner_text())) else "wrong"
        page.keyboard.press(given[task][0])
        task = task_on(page, task)
    assert {row.task: row.verdict for row in labels_in(stack)} == given and len(given) >= 10

    choose(page, "See the progress")
    expect(page.get_by_role("heading", name="A certificate is ready")).to_be_visible()
    assert fits(page)
    choose(page, "Go to the certificate")
    choose(page, "Review and activate")
    expect(page.get_by_role("dialog")).to_contain_text("30%")
    assert stack.log.registry.active("help", "answer") is None
    choose(page, "Activate")
    expect(page.locator(".certificate.active")).to_contain_text("shadow mode")
    id = stack.log.registry.active("help", "answer")
    assert fits(page) and id in page.locator(".certificate.active").inner_text()
    live = mstack.Stack({"routes": {"help": settings(mode="enforce")}})
    assert live.answer(question(0)).guarantee.certificate == id

    choose(page, "Open the report")
    reach(page, "Print")
    (sheet,) = PdfReader(io.BytesIO(page.pdf())).pages
    assert (
        id in sheet.extract_text() and "30%" in sheet.extract_text() and "console" not in sheet.extract_text()
    )
    with page.expect_download() as saved:
        choose(page, "Save")
    assert id in Path(saved.value.path()).read_text()
    page.evaluate("addEventListener('beforeprint', () => (document.title = 'Printing'))")
    choose(page, "Print")
    expect(page).to_have_title("Printing")


def test_a_looser_certificate_needs_a_yes_and_can_be_rolled_back(server, console, page, monkeypatch):
    send(help_desk(), server, range(72))
    id = label_all(help_desk()).certify().id
    stack = help_desk(risk={"alpha": 0.1})
    running = console(stack)
    refused = running.web().post("certificates/activate", json={"id": id})
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "needs_consent")
    page.goto(f"{running.url}#certificate")
    choose(page, "Activate")
    confirm = page.get_by_role("dialog").get_by_role("button", name="Activate")
    confirm.press("Enter")
    expect(page.get_by_role("checkbox")).to_be_focused()
    assert stack.log.registry.active("help", "answer") is None
    page.keyboard.press("Space")
    confirm.press("Enter")
    expect(page.locator(".certificate.active")).to_contain_text("Looser than the goal")
    monkeypatch.setattr(stack.engine.certificates, "alarm", lambda id: "the questions are longer")
    page.reload()
    expect(page.locator(".certificate.active")).to_contain_text(
        "promises nothing now (the questions are longer)"
    )
    page.goto(f"{console(help_desk(model='openai/other')).url}#certificate")
    expect(page.locator(".certificate.active")).to_contain_text(re.compile("Not valid.*the model.* changed"))
    assert running.web().post("certificates/rollback", json={"id": "another"}).status_code == 409
    choose(page, "Roll back")
    assert stack.log.registry.active("help", "answer") == id
    page.get_by_role("dialog").get_by_role("button", name="Roll back").press("Enter")
    expect(page.get_by_role("heading", name="No certificate is active")).to_be_visible()
    assert stack.log.registry.active("help", "answer") is None


def test_a_note_claims_and_undo_outlive_a_reload_and_a_crash(server, console, page):
    stack = help_desk(risk={"alpha": 0.3, "cap": "claims"})
    send(stack, server, range(4))
    running = console(stack)
    first = start_labelling(page, running.url)
    page.keyboard.type("2nwrong, surely\nr")
    expect(page.get_by_role("alert")).to_contain_text("A claim is marked as wrong")
    page.reload()
    assert task_on(page) == first and not labels_in(stack)
    expect(page.get_by_label("Note")).to_have_value("wrong, surely")

    running.close()
    page.keyboard.press("w")
    expect(page.get_by_role("alert")).to_contain_text("Your label was not saved")
    console(help_desk(risk={"alpha": 0.3, "cap": "claims"}), running.port)
    assert task_on(page) == first
    page.keyboard.down("w")
    second = task_on(page, first)
    page.keyboard.down("w")  # still held
    page.keyboard.up("w")
    assert task_on(page) == second
    (label,) = labels_in(stack)
    assert (label.reviewer, label.verdict, label.data) == ("first", "wrong", {"note": "wrong, surely"})
    assert label.claims == {"wrong": [1], "of": 2}

    page.keyboard.press("u")
    assert task_on(page, second) == first
    expect(page.get_by_role("checkbox", checked=True)).to_have_text("Items that were made to order cannot.")
    page.keyboard.type("2s")
    task_on(page, first)
    progress = running.web().get("progress").json()
    assert (progress["labels"], progress["wrong"], progress["unsure"]) == (1, 0, 1)


def test_a_claim_past_the_ninth_is_marked_by_its_two_digits(server, console, page):
    stack = help_desk(risk={"alpha": 0.3, "cap": "claims"})
    server.says(" ".join(RETURNS.split("\n\n")[1:]))
    stack.answer(question(0))
    first = start_labelling(page, console(stack).url)
    page.clock.set_fixed_time(0)  # so that a slow machine cannot part the digits
    page.keyboard.type("123w")
    task_on(page, first)
    assert labels_in(stack)[0].claims == {"wrong": [2, 11], "of": 16}


def test_a_long_source_is_folded_and_all_of_it_can_be_searched(server, console, page):
    filler = "".join(f"😀 Shelf {n} holds the spare parts for the model of that year.\n" for n in range(1500))
    Path("docs").mkdir()
    Path("docs/returns.md").write_text(f"{filler}\n{RETURNS}\n\n{filler.replace('Shelf', 'Crate')}")
    stack = help_desk()
    send(stack, server, [0])
    start_labelling(page, console(stack).url)
    sources = page.get_by_role("region", name="Sources")
    assert (
        "Lamps can be returned within 10 days. Items that were made to order cannot."
        in page.locator("mark").all_inner_texts()
    )
    assert len(sources.inner_text()) < 5000 and "Crate 1234" not in sources.inner_text()
    page.keyboard.type("/crate 1234 (")
    expect(sources).to_contain_text("Nothing found")
    page.keyboard.press("Backspace")
    expect(page.locator("mark.hit.current")).to_have_text("Crate 1234")
    expect(page.locator("mark.hit.current")).to_be_in_viewport()
    assert not labels_in(stack)  # the r in the search was no label
    before = len(sources.inner_text())
    sources.get_by_role("button").first.press("Enter")
    assert len(sources.inner_text()) > before + 15_000


def test_markup_stays_text_on_every_page_and_the_queue_can_be_worked(server, console, page):
    route = "<i>help</i> & co"
    Path("docs").mkdir()
    Path("docs/<b>.md").write_text(f"Lamps can be returned within 10 days {MARKUP}.")
    stack = mstack.Stack({"routes": {"quiet": settings(), route: settings(mode="enforce")}})
    server.says(f"Lamps can be returned within 90 days {MARKUP}.")
    turns = [
        {"role": role, "content": f"{role} {MARKUP}"} for role in ("system", "user", "assistant", "user")
    ]
    result = stack.answer(turns, route=route)
    assert result.action == "abstain"

    def is_text(count):
        main = page.locator("body")
        expect(main).to_contain_text(MARKUP if count else route)
        assert main.inner_text().count(MARKUP) >= count and fits(page)
        assert not page.locator("body b, body i, body script, main img").count() and page.title() != "1"

    start_labelling(page, console(stack).url, "<b>first</b>")
    is_text(6)
    assert not re.search("withheld|contradict|confidence", page.locator("main").inner_text(), re.IGNORECASE)
    page.keyboard.type(f"n{MARKUP}\nw")
    task_on(page, result.id)
    choose(page, "Answers")
    choose(page, "Labelled")
    expect(page.locator(".rows")).to_contain_text(f"<b>first</b>: {MARKUP}")
    is_text(3)
    choose(page, "Queue")
    expect(page.get_by_role("status").first).to_contain_text("1 withheld question")
    is_text(2)
    page.keyboard.type("j\n")
    expect(page.get_by_role("heading", name="This answer was withheld")).to_be_focused()
    expect(page.locator(".why")).to_contain_text("The sources say otherwise")
    is_text(9)
    page.get_by_label("Your answer").press_sequentially("<b>Ten days.</b>")
    choose(page, "Save my answer")
    choose(page, "Back to the list")
    expect(page.get_by_role("heading", name="The queue is empty")).to_be_visible()
    assert stack.log.get(result.id)["feedback"][-1]["reference"] == ["<b>Ten days.</b>"]
    choose(page, "Certificate")
    choose(page, "Open the report")
    reach(page, "Print")
    assert route in page.locator("body").inner_text() and "<i>help" not in page.content()
    choose(page, "Back to the console")
    expect(page.get_by_label("Route")).to_have_value(route)
    page.get_by_label("Route").press("ArrowUp")
    expect(page).to_have_title("Certificate · quiet · M-Stack")


def test_a_search_reads_on_through_the_log(server, console, page, monkeypatch):
    monkeypatch.setattr("mstack.store.browsing._FIRST_READ", 1)
    monkeypatch.setattr("mstack.store.browsing.MOST_READ", 3)
    stack = help_desk()
    send(stack, server, range(10))
    page.goto(f"{console(stack).url}#answers")
    expect(page.locator(".rows li")).to_have_count(10)
    page.keyboard.type("/LAMPS return")
    expect(page.get_by_text("2 found.")).to_be_visible()
    page.reload()
    expect(page.locator(".rows li")).to_have_count(2)


def test_a_reviewer_signs_in_and_sees_only_the_label_page(server, console, page, monkeypatch):
    monkeypatch.setenv("MSTACK_REVIEWER_KEYS", f"Front desk:{REVIEWER}")
    stack = help_desk()
    send(stack, server, range(2))
    page.goto(f"{console(stack).url}#answers")
    expect(page.get_by_label("Your key")).to_be_focused()
    page.keyboard.type("not the kéy\n")
    expect(page.get_by_role("alert")).to_contain_text("does not open the console")
    page.keyboard.type(f" {REVIEWER} \n")
    choose(page, "Start labelling")
    first = task_on(page)
    assert not page.get_by_role("link").count()
    page.keyboard.press("r")
    task_on(page, first)
    assert [row.reviewer for row in labels_in(stack)] == ["Front desk"]
    choose(page, "Sign out")
    expect(page.get_by_label("Your key")).to_be_focused()


def test_another_site_cannot_post_a_label(server, console, page):
    stack = help_desk()
    send(stack, server, [0])
    running = console(stack)
    task = running.web().post("labels/next", json={"reviewer": "first"}).json()["task"]
    post = """([url, mode, task]) => fetch(url, {
        method: "POST", mode, headers: {"content-type": "application/json"},
        body: JSON.stringify({reviewer: "first", task, verdict: "right"}),
    }).catch(() => {})"""
    url = f"{running.url}api/labels?route=help"
    page.goto(f"http://127.0.0.1:{console(stack).port}/elsewhere")  # a page of another origin, with no policy
    for mode in ("no-cors", "cors"):
        page.evaluate(post, [url, mode, task])
    assert not labels_in(stack)
    page.goto(running.url)
    page.evaluate(post, [url, "cors", task])
    assert len(labels_in(stack)) == 1
