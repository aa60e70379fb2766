"""How quickly the console answers in Chromium with a large log: python -m benchmarks.console [--postgres]

The log's rows are copies of some real ones, each with its own id, time and order number. The model is
scripted. Times are taken in the page, from the key press or the change of address to the next painted frame.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import tempfile
import time
import uuid
from contextlib import ExitStack, chdir, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

import mstack
from mstack.store.outcomes import outcome_columns
from mstack.store.tables import recorded, requests
from tests.console import helpdesk
from tests.judges import by_words
from tests.postgres import Postgres
from tests.server import Server, prompt_of

REAL, BATCH = 56, 2000
# It resolves with the milliseconds from `start` to the first frame after `selector` matches.
TIMED = """([start, selector]) => new Promise((resolve) => {
    const began = performance.now();
    const watcher = new MutationObserver(() => {
        if (!document.querySelector(selector)) return;
        watcher.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - began)));
    });
    watcher.observe(document.body, {subtree: true, childList: true, attributes: true});
    if (start.startsWith("#")) location.hash = start;
    else document.body.dispatchEvent(new KeyboardEvent("keydown", {key: start, bubbles: true}));
})"""


def judge(request: dict) -> str:
    """The scripted judge, with scores that differ, so that the ladder has many rungs to climb."""
    found = json.loads(by_words(request))
    return json.dumps(
        found | {"p_right": found["p_right"] * (1 - helpdesk.order_in(prompt_of(request)) / 200)}
    )


def fill(stack: mstack.Stack, count: int) -> None:
    """Copy the log's rows until it has `count`. The copies are not signed."""
    real = [json.dumps(row._asdict()) for row in stack.log.select(recorded(requests))]
    parts, now = [re.split(r"(?<=Order )\d+", text) for text in real], datetime.now(UTC)
    orders = [helpdesk.order_in(text) for text in real]
    for first in range(REAL, count, BATCH):
        rows = []
        for n in range(first, min(first + BATCH, count)):
            row, id = json.loads(str(n).join(parts[orders.index(n % REAL)])), uuid.uuid4().hex
            logged = (now - timedelta(seconds=count - n)).isoformat(timespec="microseconds")
            rows.append(row | {"id": id, "time": logged} | outcome_columns(id, row["request"]))
        with stack.log.transaction() as db:
            db.execute(requests.insert(), rows)
    print(f"{count:,} rows of about {statistics.mean(map(len, real)):,.0f} characters")


def measure(page: Page, url: str, labels: int) -> None:
    def timed(start: str, selector: str) -> float:
        return page.evaluate(TIMED, [start, selector])

    page.goto(f"{url}#label")
    page.get_by_label("Your name").fill("benchmark")
    page.keyboard.press("Enter")
    ready, times = '.desk[aria-busy="false"][data-task]', []
    page.locator(ready).wait_for()
    used = time.process_time()
    while len(times) < labels and (task := page.locator(ready).get_attribute("data-task")):
        is_right = len(times) % 16 < 15  # near the cap, where the ladder needs all of its labels
        times.append(timed("r" if is_right else "w", f'{ready}:not([data-task="{task}"])'))
    cuts = statistics.quantiles(times, n=20, method="inclusive")
    print(
        f"next item, {len(times)} labels: median {cuts[9]:.0f} ms, 95% {cuts[18]:.0f}, most {max(times):.0f}"
    )
    each = (time.process_time() - used) / len(times)
    print(f"processor time of the server and this script: {1000 * each:.0f} ms a label")
    listed = '.rows[aria-busy="false"]'
    for name, start, selector in [
        ("Progress", "#progress", ".estimate"),
        ("Answers", "#answers", listed),
        ("withheld answers", "#answers?show=abstain", listed),
        ("the queue", "#answers?show=queue", listed),
        ("a common word", "#answers?words=lamps", listed),
        ("a word that no row has", "#answers?words=zebra", listed),
    ]:
        timed("#certificate", ".certificate-page h1")
        print(f"{name}: {timed(start, selector):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--labels", type=int, default=300)
    parser.add_argument("--source", type=int, default=0, help="add a document of this many characters")
    args = parser.parse_args()
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    with ExitStack() as held:
        held.enter_context(chdir(folder := held.enter_context(tempfile.TemporaryDirectory())))
        server = held.enter_context(closing(Server()))
        store = held.enter_context(closing(Postgres(durable=True))).database() if args.postgres else None
        os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="scripted", MSTACK_HOME=f"{folder}/home")
        risk = {"alpha": 0.1, "labels": args.labels}
        stack = helpdesk.help_desk(store, model="openai/scripted", risk=risk)
        server.claims = judge
        helpdesk.send(stack, server, range(REAL))
        if args.source:
            lines = (
                f"Shelf {n} holds the spare parts for that year's model.\n" for n in range(args.source // 50)
            )
            Path("docs/manual.md").write_text("".join(lines)[: args.source])
        fill(stack, args.rows)
        running = held.enter_context(closing(helpdesk.Running(stack)))
        chromium = held.enter_context(sync_playwright()).chromium
        browser = chromium.launch(executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"))
        measure(held.enter_context(browser).new_page(), running.url, args.labels)


if __name__ == "__main__":
    main()
