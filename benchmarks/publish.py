"""Write a MetaBench report's figures and its SQuAD curve into docs/results.

python -m benchmarks.publish REPORT.json
"""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from mstack.report import charts
from mstack.report.wording import decimal, p_text, percent

DOCS = Path(__file__).parent.parent / "docs" / "results"
MARK = "<!-- scripts/metabench writes all that follows. -->\n"


def table(header: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [header.split("; "), ["---"] * len(header.split("; ")), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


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


def task_figures(task: dict) -> Iterator[str]:
    yield f"## {task['title']}"
    yield f"{task['n']} test questions and {task['fitting_rows']} fitting rows. " + " ".join(task["notes"])
    systems = [("Base, no threshold", task["ungated"], "")]
    for name, pair in task["pairs"].items():
        systems += [
            (name, pair["theirs"], ""),
            ("M-Stack at that cost", pair["ours"], p_text(pair["mcnemar_p"])),
        ]
    yield table(
        "system; tokens; checking s; coverage; right kept; hallucinated, of emitted; McNemar; "
        "wrong: emitted, withheld; AURC",
        (
            [
                name,
                decimal(did["tokens"], 0),
                decimal(did["checking_seconds"], 2),
                percent(value(did["coverage"])),
                percent(value(did["right_kept"])),
                percent(did["hallucination_rate"]),
                p,
                f"{percent(value(did['risk']))}, {percent(value(did['risk_withheld']))}",
                decimal(value(did["aurc"])),
            ]
            for name, did, p in (*systems, ("M-Stack, no budget", task["full"], ""))
        ),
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
    yield f"Change in AURC without: {', '.join(changes)}.".replace("*", r"\*")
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
