"""`mstack bench` and `mstack report`."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from mstack.bench.cost import GUESSED_ANSWER, dry_run
from mstack.bench.figures import Json
from mstack.bench.jobs import Job
from mstack.bench.run import bench
from mstack.bench.summary import summarise
from mstack.cli import show
from mstack.cli.pages import validated_page_path, write_page
from mstack.cli.progress import progress
from mstack.learn.collect import Watch
from mstack.report.advice import recommendation, route_findings, route_headline, route_table
from mstack.report.wording import decimal, percent, table, verdict
from mstack.runtime.threads import wait
from mstack.stack import Stack


def run(args: Namespace) -> None:
    """Run `mstack bench`: record the tasks and print their figures, or only estimate the cost."""
    stack = Stack.from_config(args.config)
    names = ("tasks", "out", "data", "fit", "test", "shift_rows", "run_code", "fetch", "note")
    given = {name: getattr(args, name) for name in (*names, "sources_in_messages")}
    job = Job(context=args.docs, shifts=args.shift or (), **given)
    name, route = stack.config.route(args.route, args.model)
    if args.dry_run:
        _print_costs(dry_run(name, stack.engine.changes.applied(name, route), job), args.json)
        return
    recorded = wait(bench(stack.engine, name, route, job, Watch(show.notice, progress)))
    summary = summarise(args.out, args.data, recorded, args.test == 0)
    if args.test != 0:
        show.notice(
            f"For the whole report, run: mstack report {args.out}" + f" --data {args.data}" * bool(args.data)
        )
    _print(summary, args.json)


def report(args: Namespace) -> None:
    """Run `mstack report` on a bench run: write its page and JSON, and print its figures."""
    run: Path = args.run or Path("bench-run")
    out: Path = args.out or run
    out = validated_page_path(out / "report.html" if out.is_dir() or not args.out else out)
    summary = summarise(run, args.data, rehearses=args.dev)
    write_page(out, "report.html", summary)
    _print(summary, args.json)


def _print(summary: Json, as_json: bool) -> None:
    if as_json:
        print(json.dumps(summary))
        return
    console = Console(highlight=False, markup=False, emoji=False)
    console.width = max(console.width, 110)
    for task in summary["tasks"].values():
        console.print(
            show.inert(f"{task['title']}: {task['model']}, {task['n']} test questions"), style="bold"
        )
        headline = [route_headline(task)] if task["route"] else []
        console.print(show.inert(" ".join(headline + verdict(task) + task["notes"])))
        print(_table(task), end="\n\n")
    for row in summary["targets"]:
        line = f"{row['status']:<8} {row['task']}: {row['target']} (must: {row['must']}): {row['found']}"
        console.print(show.inert(line), soft_wrap=True)
    for note in summary["notes"]:
        console.print(show.inert(note))
    for task in (task for task in summary["tasks"].values() if task["route"]):
        console.print(show.inert(f"\nYour route on {task['title']}, with no fitted policy"), style="bold")
        print(table(route_table(task), figures_from=1), *route_findings(task), "", sep="\n")
        print(recommendation(task), end="")


def _print_costs(estimate: Json, as_json: bool) -> None:
    if as_json:
        print(json.dumps(estimate))
        return
    for name, task in estimate["tasks"].items():
        print(f"{name}: {task['to_record']:,} of {task['rows']:,} rows are to be recorded.")
        for note in task["notes"]:
            print(show.inert(note))
        lines: list[Sequence[str]] = [("", "", "calls", "tokens", "dollars")]
        total = {"total": task["total"]} if len(task["costs"]) > 1 else {}
        for payer, cost in (task["costs"] | total).items():
            counts = ("{:,} to {:,}".format(*cost[key]) for key in ("calls", "tokens"))
            dollars = "{:,.2f} to {:,.2f}".format(*cost["dollars"]) if cost["dollars"] else "set its price"
            lines.append((payer, show.inert(cost["model"]), *counts, dollars))
        if not task["costs"]:
            print("That takes no provider call.")
            continue
        print(table(lines, figures_from=2))
        print("The first figure is for answers that pass at once, and the second for ones that keep failing.")
        if task["guesses_answers"]:
            print(f"Each answer is taken to be {GUESSED_ANSWER} tokens, so shorter ones cost less than this.")
        if task["guesses_answers"] and task["samples"] > 1:
            print(f"A server that gives one sample a call takes {task['samples']} calls for each row.")
        print("A model's hidden reasoning is not counted.")


def _table(task: Json) -> str:
    rates = {
        "coverage": "coverage",
        "right_kept": "right, of Base's",
        "hallucination_rate": "hallucinated",
        "risk": "wrong",
    }
    lines: list[Sequence[str]] = [("", "tokens", "checking s", *rates.values(), "AURC")]
    rows = [("Base, no threshold", task["ungated"])]
    for name, pair in task["pairs"].items():
        rows += [(name, pair["theirs"]), ("  M-Stack at that cost", pair["ours"])]
    for name, did in (*rows, ("M-Stack, no budget", task["full"])):
        costs = decimal(did["tokens"], 0), decimal(did["checking_seconds"], 2)
        shares = (percent(did[key] and did[key]["value"]) for key in rates)
        lines.append((name, *costs, *shares, decimal(did["aurc"]["value"])))
    return table(lines, figures_from=1)
