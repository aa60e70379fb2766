"""Write the tables of docs/results/metabench.md, and its SQuAD curve. It calls no model.

    python -m benchmarks.publish REPORT.json DATA

Each table goes between the page's lines `<!-- NAME -->` and `<!-- end -->`.
"""

import json
import re
import sys
from pathlib import Path

from benchmarks.targets.__main__ import TASKS, arguments, measured
from benchmarks.targets.table import table
from mstack.report import charts

DOCS = Path(__file__).parent.parent / "docs" / "results"
# The page gives these targets on these tasks in tables of their own, with a capable judge.
_OWN_TASKS = ("squad2", "hotpotqa", "truthfulqa_recorded")
_OWN_TARGETS = ("Fewer", "Known-false", "Brier")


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


def filled(page: str, tables: dict[str, str]) -> str:
    """The page with each table in its place. It raises ValueError if a table has no place."""
    for name, text in tables.items():
        if not (place := re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)):
            raise ValueError(f"The page has no place for the table {name}.")
        page = f"{page[: place.start(1)]}\n{text}\n\n{page[place.end(1) :]}"
    return page


def publish(summary: dict, data: str, docs: Path) -> None:
    page, squad, args = docs / "metabench.md", summary["tasks"]["squad2"], arguments(["--data", data])
    tables = {task: measured(task, args) for task in TASKS}
    tables |= {"equal cost": at_equal_cost(summary), "ablations": ablations(summary)}
    page.write_text(filled(page.read_text("utf-8"), tables), "utf-8")
    title = f"SQuAD 2.0, {squad['model'].rpartition('/')[2]}, {squad['n']} questions, with 95% bands"
    (docs / "curve.svg").write_text(charts.risk_coverage(squad, title) + "\n", "utf-8")


if __name__ == "__main__":
    publish(json.loads(Path(sys.argv[1]).read_text("utf-8")), sys.argv[2], DOCS)
