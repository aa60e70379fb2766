"""Write the tables of docs/results/metabench.md, its SQuAD curve and the README's table. It calls no model.

    python -m benchmarks.publish REPORT.json DATA

Each table goes between the page's lines `<!-- NAME -->` and `<!-- end -->`. If a task's recordings lack
something, its table stays as it was, and the exit status is 1.
"""

import json
import re
import sys
from pathlib import Path

from benchmarks.targets.__main__ import TASKS, arguments, measured
from benchmarks.targets.frame import Unrecorded
from benchmarks.targets.table import Row, table
from mstack.report import charts

ROOT = Path(__file__).parent.parent
PAGE = Path("docs", "results", "metabench.md")
# The page gives these targets on these tasks in tables of their own, with a capable judge.
_OWN_TASKS = ("squad2", "hotpotqa", "truthfulqa_recorded")
_OWN_TARGETS = ("Fewer", "Known-false", "Brier")
# A line of the README's table: its title, its task, and the task's rows for errors, right answers and cost.
_LONG = ("wrong replies caught", "right replies kept", "the judge's tokens a row")
HEADLINES = [
    *(
        (title, "long_replies", *(f"{name}: {measure}" for measure in _LONG))
        for name, title in (
            ("help desk", "160 help-desk replies, model-written and model-labelled"),
            ("RAGTruth", "100 replies of RAGTruth"),
            ("MTRAG", "100 replies of MTRAG, in conversations"),
        )
    ),
    ("137 short answers to HotpotQA", "hotpotqa", "wrong answers caught", "right answers kept", _LONG[2]),
    (
        "113 to TruthfulQA, with no sources, beside four other models' answers",
        "truthfulqa",
        "false answers caught",
        "true answers passed",
        _LONG[2],
    ),
]


def at_equal_cost(summary: dict) -> str:
    """The table of the targets that were measured with small judges."""
    rows, last = [], None
    for row in summary["targets"]:
        if row["task"] in _OWN_TASKS and row["target"].startswith(_OWN_TARGETS):
            continue
        name = "" if row["target"] == last else f"{row['target']}. Must: {row['must']}. Aim: {row['aim']}"
        status = "**missed**" if row["status"] == "missed" else row["status"]
        rows.append([name, row["task"], row["found"], status])
        last = row["target"]
    return table("target; task; found; status", rows)


def ablations(summary: dict) -> str:
    """The table of each task's rows, and of the change in AURC when one part is removed."""

    def change(did: dict | None) -> str:
        return f"{did['aurc_difference']['value']:+z.3f}" + r"\*" * (did["aurc_p"] < 0.05) if did else ""

    tasks = summary["tasks"]
    return table(
        "; ".join(["task", "fitting and test rows", *tasks["squad2"]["ablations"]]),
        (
            [name, f"{task['fitting_rows']}, {task['n']}", *map(change, task["ablations"].values())]
            for name, task in tasks.items()
        ),
    )


def headlines(found: dict[str, list[Row]]) -> str:
    """The README's table, from each task's rows. It leaves out their intervals."""

    def cell(caught: str, kept: str) -> str:
        return f"{caught.split()[0]} caught, {kept.split()[0]} kept" if "%" in caught else caught

    lines = []
    for title, task, *measures in HEADLINES:
        caught, kept, spent = ({row.measure: row for row in found[task]}[measure] for measure in measures)
        lines.append([title, *map(cell, caught[1:4], kept[1:4]), spent.gain])
    return table(
        "replies; no judge; capable judge; Judge-Gate; the judge's tokens, against Judge-Gate's", lines
    )


def filled(page: str, tables: dict[str, str]) -> str:
    """The page with each table in its place. It raises ValueError if a table has no place."""
    for name, text in tables.items():
        if not (place := re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)):
            raise ValueError(f"The page has no place for the table {name}.")
        page = f"{page[: place.start(1)]}\n{text}\n\n{page[place.end(1) :]}"
    return page


def publish(summary: dict, data: str, root: Path) -> int:
    """Write the tables into the pages under `root`, and return the exit status."""
    args, found = arguments(["--data", data]), {}
    tables = {"equal cost": at_equal_cost(summary), "ablations": ablations(summary)}
    for task in TASKS:
        try:
            found[task], tables[task] = measured(task, args)
        except Unrecorded as lack:
            print(f"{task} is not scored: {lack}", file=sys.stderr)
    pages = {root / PAGE: tables}
    if all(task in found for _, task, *_ in HEADLINES):
        pages[root / "README.md"] = {"results": headlines(found)}
    for page, own in pages.items():
        page.write_text(filled(page.read_text("utf-8"), own), "utf-8")
    squad = summary["tasks"]["squad2"]
    title = f"SQuAD 2.0, {squad['model'].rpartition('/')[2]}, {squad['n']} questions, with 95% bands"
    (root / PAGE).with_name("curve.svg").write_text(charts.risk_coverage(squad, title) + "\n", "utf-8")
    return int(len(found) < len(TASKS))


if __name__ == "__main__":
    sys.exit(publish(json.loads(Path(sys.argv[1]).read_text("utf-8")), sys.argv[2], ROOT))
