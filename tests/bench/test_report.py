"""The report, in a real browser."""

import json
import re
from pathlib import Path

import pytest
import yaml

from tests.browser import launched
from tests.health.test_health import agreed, configure
from tests.server import choice, prompt_of
from tests.world import write

MARKUP = '</script></summary><img src="pixel.png" onerror="document.title=1"><b>{{ 7*7 }}</b> &amp;'


@pytest.fixture
def page():
    with launched() as browser:
        yield browser.new_context(offline=True).new_page()


def test_the_report_works_offline_and_markup_stays_text(server, cli, page, few_draws):
    def reply(request):
        i = int(re.findall(r"depot (\d+)", prompt_of(request))[0])
        return choice(
            f"Depot {i} is in Leeds. It sells <i>boats</i>." if i % 4 == 0 else f"Depot {i} is in Leeds.",
            logprob=-i / 1000,
        )

    server.reply = reply
    rows = [
        {
            "query": f"{MARKUP} Where is depot {i}?",
            "context": [{"id": "<u>doc</u>", "text": f"Depot {i} is in Leeds.", "page": "<b>4</b>"}],
            "reference": "Leeds" if i % 4 else [],
        }
        for i in range(100, 150)
    ]
    Path("mstack.yaml").write_text("defaults: {checkers: {reader: null}, samples: [1], verdict: json}")
    assert cli("bench", write(rows), "--note", MARKUP, "--model", "openai/<s>x</s>").status == 0
    assert cli("report", "--out", "out/page.html").status == 0
    (task,) = json.loads(Path("out/page.json").read_text())["tasks"].values()

    requests, problems = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.goto(url := Path("out/page.html").absolute().as_uri())
    assert (requests, problems, page.title()) == ([url], [], "MetaBench report")
    assert page.locator("img, b, i, u, s").count() == 0
    assert "<u>doc</u>, page <b>4</b>, 0 to " in page.locator("blockquote").first.text_content()
    assert (
        page.locator("h2").first.inner_text() == "Verdict" and MARKUP in page.locator("#verdict").inner_text()
    )
    assert page.locator("h3").all_inner_texts() == [
        "Systems",
        "Curves",
        "Cost",
        "Calibration",
        "Ablations",
        "Examples",
    ]
    assert [chart.bounding_box()["width"] > 300 for chart in page.locator("svg").all()] == [True] * 4
    assert f"{100 * task['full']['coverage']['value']:.1f}%" in page.locator(".systems tr").last.inner_text()

    ending = page.locator("section").last
    assert ending.locator("thead th").all_inner_texts()[1:4] == ["no judge", "your route", "Judge-Gate"]
    assert yaml.safe_load(ending.locator("pre").inner_text()) == {
        "routes": {"default": task["route"]["recommended"]}
    }

    slider, shown = page.get_by_role("slider"), page.locator(".cap output:visible")
    assert shown.inner_text().startswith("α = 0.1:")
    slider.press("End")
    did = task["caps"][-1]["did"]
    assert shown.inner_text().startswith(
        f"α = 0.5: coverage {100 * did['coverage']:.1f}%, at {did['tokens']:.0f} tokens"
    )
    slider.press("Home")
    assert shown.inner_text().startswith("α = 0.02:") and "passes the test" not in shown.inner_text()

    example = page.locator("details", has_text="boats").first
    assert not example.locator(".answer").is_visible()
    example.locator("summary").click()
    assert example.locator(".question").inner_text().startswith(MARKUP)
    assert "<i>boats</i>" in example.inner_text() and "<u>doc</u>" in example.inner_text()
    supported = example.locator(".answer .supported")
    assert example.locator("blockquote .text").first.inner_text() == supported.inner_text()
    colours = {
        page.locator(f".{verdict}").first.evaluate("e => getComputedStyle(e).backgroundColor")
        for verdict in ("supported", "unsupported", "contradicted", "unchecked")
    }
    assert len(colours) == 4


def test_the_health_page_works_offline_and_a_routes_name_stays_text(cli, page):
    stack = configure(name := "<b>x</b>")
    ids = [agreed(stack, i).id for i in range(20)]
    for id in ids:
        stack.feedback(id, False)
    run = cli("report", "--health", "--out", "health.html")
    assert "overconfidence: ALERT" in run.out and "until (UTC)" in run.out
    assert json.loads(Path("health.json").read_text())["brier"] == stack.health().brier

    problems = []
    page.on("console", lambda message: problems.append(message.text))
    page.goto(Path("health.html").absolute().as_uri())
    assert (problems, page.locator("b").count(), page.title()) == ([], 0, f"Health of {name}")
    assert "Alerts: overconfidence" in page.locator("#state").inner_text()
    assert page.locator("#trends svg").count() == 2 and page.locator("#trends tr").count() == 11
    page.locator("#biases summary").click()
    assert ids[0] in page.locator("#biases").inner_text()
