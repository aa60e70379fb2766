"""The commands and their flags."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, NoReturn

from mstack.cli import proposal_arguments as proposal
from mstack.errors import InputError
from mstack.version import __version__


class _Parser(argparse.ArgumentParser):
    """A parser that reports a bad argument in one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def _path(text: str) -> Path:
    if not text.strip():  # an unset shell variable, which would mean the whole current folder
        raise argparse.ArgumentTypeError("the path is empty")
    from mstack.files import user_path

    try:
        return user_path(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error).rstrip(".")) from None


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 0")
    return int(text)


def _flag(*names: str, **options: Any) -> _Parser:
    """A parent parser that holds one flag, so that several commands can share it."""
    holder = _Parser(add_help=False)
    holder.add_argument(*names, **options)
    return holder


def parser() -> argparse.ArgumentParser:
    """Build the parser of the `mstack` command and all its subcommands."""
    config = _flag("--config", type=_path, metavar="FILE", help="default: $MSTACK_CONFIG, else ./mstack.yaml")
    route = _flag("--route", metavar="NAME", help="a route of the config")
    docs = _flag(
        "--docs", type=_path, action="append", metavar="PATH", help="a file or folder of sources; repeatable"
    )
    context = _flag("--context", action="append", metavar="TEXT", help="a source given as text; repeatable")
    model = _flag("--model", help="local/<hub id or folder>, openai/<name> or litellm/<name>")
    stakes = _flag(
        "--stakes", choices=["low", "normal", "high"], help="high takes every sample and the judge"
    )
    as_json = _flag("--json", action="store_true", help="print only JSON on standard output")

    top = _Parser(prog="mstack", description="A cited answer or an honest abstention.")
    top.add_argument("--version", action="version", version=f"mstack {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *flags: _Parser) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, parents=flags)

    init = command("init", "write a commented config", config)
    init.add_argument("path", nargs="?", type=_path, help="where to write it")
    init.add_argument("--force", action="store_true", help="replace a file that is there")
    init.add_argument(
        "--preset", choices=["support", "clinical", "code", "enterprise"], help="start from a ready route"
    )

    command("schema", "print the config's JSON Schema")

    ask = command(
        "ask", "answer a question, or abstain", docs, context, route, model, stakes, config, as_json
    )
    ask.add_argument("question", help="the question, or - for standard input")

    chat = command("chat", "hold a conversation", docs, context, route, model, stakes, config, as_json)
    chat.add_argument("--save", type=_path, metavar="FILE", help="go on from this file, and keep it current")

    check = command("check", "check an answer that already exists", docs, context, route, config, as_json)
    check.add_argument("response", help="the answer, or - for standard input")
    check.add_argument("--query", "--question", metavar="TEXT", help="the question that it answers")
    check.add_argument(
        "--sample", action="append", metavar="TEXT", help="another answer to compare with; repeatable"
    )

    in_messages = "take rows' system and tool messages as sources, as the wrapper does"
    wrapped = _flag("--sources-in-messages", action="store_true", help=in_messages)
    batch = command(
        "batch", "answer or check each row of a file", docs, wrapped, route, model, stakes, config, as_json
    )
    batch.add_argument("input", type=_path, help="JSON Lines or CSV")
    batch.add_argument(
        "--out", type=_path, required=True, metavar="FILE", help="JSON Lines, or CSV if it ends in .csv"
    )
    batch.add_argument("--concurrency", type=int, metavar="N", help="rows at once; default: the route's")
    batch.add_argument("--engine", choices=["local", "ray"], default="local", help="ray uses a Ray cluster")
    batch.add_argument("--ray-address", metavar="HOST:PORT", help="default: $RAY_ADDRESS, else a new cluster")
    batch.add_argument("--workers", type=int, metavar="N", help="Ray's; default: one for a GPU, or 4 CPUs")

    read = command("docs", "show what is read from each file, and what is skipped", route, config, as_json)
    read.add_argument("paths", nargs="*", type=_path, metavar="PATH", help="default: the route's docs")
    read.add_argument("--text", action="store_true", help="also print each passage as the models read it")

    feedback = command("feedback", "record whether an answer was right", config, as_json)
    feedback.add_argument("id", help="the result's id")
    verdict = feedback.add_mutually_exclusive_group()
    verdict.add_argument("--correct", action="store_const", const=True, help="it was right")
    verdict.add_argument(
        "--wrong", "--incorrect", dest="correct", action="store_const", const=False, help="it was wrong"
    )
    feedback.add_argument("--reference", action="append", metavar="TEXT", help="the right answer; repeatable")

    distil = command("distil", "fit a tiny step scorer to the judge's logged scores", route, config, as_json)
    distil.add_argument("--out", type=_path, required=True, metavar="FILE", help="the JSON file to write")
    distil.add_argument("--force", action="store_true", help="replace a file that is there")

    kind = _flag("--kind", choices=["answer", "check"], help="needed only if the route has served both")
    method = _flag("--method", choices=("ladder", "fit"), help="default: the ladder, or what was begun")
    yes = _flag("--yes", action="store_true", help="activate it even if it is looser than the route's risk")
    calibrate = command(
        "calibrate",
        "certify a route from labelled answers",
        method,
        docs,
        wrapped,
        route,
        model,
        kind,
        config,
        as_json,
    )
    calibrate.add_argument(
        "--data", type=_path, metavar="FILE", help="as for batch; default: the log's draws"
    )
    calibrate.add_argument(
        "--alpha", type=float, help="the cap on the share of emitted answers that are wrong"
    )
    calibrate.add_argument("--delta", type=float, help="the chance that the certificate is false")
    calibrate.add_argument("--budget", type=float, metavar="TOKENS", help="the mean for a request")
    calibrate.add_argument("--dry-run", action="store_true", help="only estimate what recording would cost")
    calibrate.add_argument("--scheduled", action="store_true", help="do nothing until a new test is due")

    review = command("review", "label answers from the log", method, route, kind, config, as_json)
    review.add_argument("--reviewer", default="", metavar="NAME", help="who gives the labels")
    review.add_argument("--fresh", action="store_true", help="start a new ladder, on requests not yet used")
    review.add_argument("--count", "-n", type=int, metavar="N", help="new requests to draw")
    review.add_argument("--queue", action="store_true", help="answer withheld requests instead")
    review.add_argument("--force", action="store_true", help="let --export replace a file")
    how = review.add_mutually_exclusive_group()
    how.add_argument("--export", type=_path, metavar="FILE", help="write them to a CSV file to fill in")
    how.add_argument("--import", dest="import_", type=_path, metavar="FILE", help="read that file back")
    how.add_argument("--status", action="store_true", help="only say how many labels are still needed")

    data = _flag("--data", type=_path, metavar="FOLDER", help="holds a folder for each public data set")
    bench = command(
        "bench", "compare five systems at equal tokens", data, docs, route, model, config, as_json
    )
    bench.add_argument(
        "tasks",
        nargs="+",
        metavar="TASK",
        help="a labelled question file, or squad2, truthfulqa, hotpotqa, humaneval and others",
    )
    bench.add_argument(
        "--out",
        type=_path,
        default=Path("bench-run"),
        metavar="FOLDER",
        help="default: bench-run; it resumes",
    )
    bench.add_argument(
        "--sources-in-messages",
        action=argparse.BooleanOptionalAction,
        default=True,
        help=f"{in_messages}; default: yes",
    )
    bench.add_argument("--fit", type=_count, metavar="N", help="the most fitting rows; default: all")
    bench.add_argument("--test", type=_count, metavar="N", help="the most test rows; 0 while developing")
    bench.add_argument(
        "--shift", action="append", metavar="NAME", help="paraphrase, entity_swap and others; repeatable"
    )
    bench.add_argument("--shift-rows", type=_count, default=100, metavar="N", help="for each; default: 100")
    bench.add_argument("--run-code", action="store_true", help="run model-written code; no security boundary")
    bench.add_argument("--dry-run", action="store_true", help="only estimate what recording would cost")
    bench.add_argument("--fetch", action="store_true", help="download missing sets from their publishers")
    bench.add_argument(
        "--note", metavar="TEXT", help="a remark for the report, such as that test rows ran twice"
    )

    report = command(
        "report", "report on a bench run, or on a route's log", data, route, kind, config, as_json
    )
    report.add_argument("run", nargs="?", type=_path, help="default: bench-run")
    report.add_argument("--health", action="store_true", help="from the log; a page only with --out")
    report.add_argument("--compliance", action="store_true", help="from the log; writes compliance.html")
    report.add_argument("--out", type=_path, metavar="FILE", help="default: report.html in the run's folder")
    report.add_argument("--dev", action="store_true", help="use the fitting rows alone, and no test row")

    probe = command("probe", "test the model for biases, on logged requests", route, model, config, as_json)
    probe.add_argument("--count", "-n", type=_count, default=30, metavar="N", help="requests; default: 30")
    probe.add_argument("--bias", action="append", metavar="NAME", help="only this one; repeatable")

    command(
        "doctor", "try a route's models, and say what they support and cost", route, model, config, as_json
    )

    serve = command("serve", "serve the routes as an OpenAI-compatible API", config)
    serve.add_argument("--port", type=_count, default=8000, help="default: 8000; 0 takes a free one")
    serve.add_argument("--host", default="127.0.0.1", help="any other than loopback needs MSTACK_API_KEYS")
    serve.add_argument("--queue", type=_count, default=256, metavar="N", help="the most requests in progress")
    serve.add_argument(
        "--lazy", action="store_true", help="load each local model only when it is first needed"
    )

    console = command("console", "label answers, read the log and activate certificates in a browser", config)
    console.add_argument("--port", type=_count, default=8100, help="default: 8100; 0 takes a free one")
    console.add_argument("--host", default="127.0.0.1", help="any other than loopback needs keys")
    console.add_argument("--no-browser", action="store_true", help="only print the address")

    command("mcp", "serve the routes as MCP tools, on standard input and output", docs, route, model, config)

    proposal.add_arguments(command("proposal", "review what has been learnt"), [route, config, as_json])

    actions = command("policy", "see and switch a route's policies").add_subparsers(
        dest="action", required=True
    )

    def action(name: str, purpose: str, *flags: _Parser) -> argparse.ArgumentParser:
        return actions.add_parser(
            name, help=purpose, description=purpose, parents=[*flags, route, config, as_json]
        )

    action("list", "list the calibrated policies")
    action("show", "show one, with its certificate", kind).add_argument(
        "id", nargs="?", help="default: active"
    )
    diff = action("diff", "compare two")
    diff.add_argument("id")
    diff.add_argument("other", nargs="?", help="default: the active one")
    action("activate", "put one in force", yes).add_argument("id", help="its id, or the start of it")
    action("rollback", "go back to the one before", kind)
    action("reset", "end the interventions that are in force")

    audits = command("audit", "verify, explain, export or erase the log").add_subparsers(
        dest="action", required=True
    )

    def audit(name: str, purpose: str) -> argparse.ArgumentParser:
        return audits.add_parser(name, help=purpose, description=purpose, parents=[config, as_json])

    verify = audit("verify", "find edited, removed or reordered records")
    verify.add_argument("--checkpoint", type=_path, metavar="FILE", help="an earlier one, to find a cut tail")
    audit("checkpoint", "print the latest checkpoint, to keep somewhere else")
    audit("adopt", "sign the rows of an older log, as they are found")
    audit("copy", "copy the whole log to an empty store").add_argument("store", metavar="URL")
    audit("rotate", "replace the signing key")
    show = audit("show", "explain one decision")
    show.add_argument("id", help="the result's id, or the start of it")
    export = audit("export", "bundle the evidence for a period")
    export.add_argument("--out", type=_path, required=True, metavar="FILE", help="a new ZIP file")
    export.add_argument("--since", metavar="TIME", help="ISO 8601, in UTC unless it says otherwise")
    export.add_argument("--until", metavar="TIME", help="not included")
    for reader in (verify, show, export):
        reader.add_argument(
            "--key", type=_path, metavar="FILE", help="the public key; default: the home's signing.pub"
        )
    erase = audit("erase", "erase users' text for good, and keep the records")
    erase.add_argument("ids", nargs="*", metavar="ID", help="results' ids")
    erase.add_argument("--older-than", type=_count, metavar="DAYS", help="all requests of this age")
    return top
