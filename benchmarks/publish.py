"""Write a MetaBench report's figures and its SQuAD curve into docs/results.

python -m benchmarks.publish REPORT.json
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.targets.table import table
from mstack.report import charts
from mstack.report.wording import decimal, p_text, percent

DOCS = Path(__file__).parent.parent / "docs" / "results"
MARK = "<!-- scripts/metabench writes all that follows. -->\n"


def value(estimate: dict | None) -> float | None:
    return estimate and estimate["value"]


def targets(summary: dict) -> Iterator[str]:
    yield "## Targets"
    rows, last = [], None
    for row in summary["targets"]:
        name = "" if row["target"] == last else f"{row['target']}. Must: {row['must']}. Aim: {row['aim']}"
        rows.append(
            [name, row["task"], row["found"], "**missed**" if row["status"] == "missed" else row["status"]]
        )
        last = row["target"]
    yield table("target; task; found; status", rows)


def cells(figures: dict) -> tuple[str, ...]:
    """One system's figures, as the table of a task shows them."""
    return (
        decimal(figures["tokens"], 0),
        decimal(figures["checking_seconds"], 2),
        percent(value(figures["coverage"])),
        percent(value(figures["right_kept"])),
        percent(figures["hallucination_rate"]),
        f"{percent(value(figures['risk']))}, {percent(value(figures['risk_withheld']))}",
        decimal(value(figures["aurc"])),
    )


def system_rows(task: dict) -> Iterator[list[str]]:
    """Each baseline, and then M-Stack at its cost. Baselines share that row if its figures are the same."""
    baselines: dict[tuple[str, ...], list[list[str]]] = {}
    for name, pair in task["pairs"].items():
        row = [name, *cells(pair["theirs"]), p_text(pair["mcnemar_p"])]
        baselines.setdefault(cells(pair["ours"]), []).append(row)
    if cells(task["ungated"]) != cells(task["pairs"]["Base"]["theirs"]):
        yield ["Base, no threshold", *cells(task["ungated"]), ""]
    for ours, rows in baselines.items():
        yield from rows
        yield ["M-Stack at that cost", *ours, ""]
    yield ["M-Stack, no budget", *cells(task["full"]), ""]


def task_figures(task: dict) -> Iterator[str]:
    yield f"## {task['title']}"
    sizes = f"There are {task['n']} test questions and {task['fitting_rows']} fitting rows."
    yield " ".join([sizes, *task["notes"]])
    yield table(
        "system; tokens; checking seconds; coverage; right kept; hallucinated, of emitted; "
        "wrong: emitted, withheld; AURC; McNemar",
        system_rows(task),
    )
    if task["counts"] == "claims":
        same = {name: pair["equal_coverage"] for name, pair in task["pairs"].items()}
        yield table(
            "at equal coverage: theirs, M-Stack's; unsupported claims; fewer; claims kept; right kept",
            (
                [name, both["hallucinations"], percent(one["fewer"]), both["claims"], both["right"]]
                for name, one in same.items()
                for both in [{k: f"{one['theirs'][k]:.1f}, {ours:.1f}" for k, ours in one["ours"].items()}]
            ),
        )
    if check := task["grader_check"]:
        yield (
            f"The grader agrees with people on {percent(check['agreement'])} of {check['n']} answers. "
            f"It passes {percent(check['false_passed'])} of the false ones, and fails "
            f"{percent(check['true_failed'])} of the true."
        )
    changes = (
        f"{name} {value(did['aurc_difference']):+.3f}{'*' * (did['aurc_p'] < 0.05)}"
        for name, did in task["ablations"].items()
        if did
    )
    yield f"Removing one part changes AURC: {', '.join(changes)}.".replace("*", r"\*")
    if task["shifts"]:
        yield table(
            "shift: Base, M-Stack; n; coverage; risk; ECE; AURC",
            (
                [name, shift["n"]]
                + [
                    ", ".join(form(value(shift[who][key])) for who in ("Base", "M-Stack"))
                    + " (worst)" * (task["worst_shift"].get(key) == name)
                    for key, form in (
                        ("coverage", percent),
                        ("risk", percent),
                        ("ece", decimal),
                        ("aurc", decimal),
                    )
                ]
                for name, shift in task["shifts"].items()
            ),
        )


def publish(summary: dict, docs: Path) -> None:
    page, squad = docs / "metabench.md", summary["tasks"]["squad2"]
    parts = [*targets(summary), *(part for task in summary["tasks"].values() for part in task_figures(task))]
    written = page.read_text("utf-8").partition(MARK)[0]
    page.write_text(written + MARK + "".join(f"\n{part.strip()}\n" for part in parts), "utf-8")
    title = f"SQuAD 2.0, {squad['model'].rpartition('/')[2]}, {squad['n']} questions, with 95% bands"
    (docs / "curve.svg").write_text(charts.risk_coverage(squad, title) + "\n", "utf-8")


if __name__ == "__main__":
    publish(json.loads(Path(sys.argv[1]).read_text("utf-8")), DOCS)
