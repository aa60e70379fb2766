"""The claims judge on replies as assistants write them, from the committed recording.

    python -m benchmarks.replies [--data DATA] [TASK ...]

The public sets need DATA. With --record URL, a prompt that the recording lacks is sent to that
OpenAI-compatible endpoint, with any key in JUDGE_API_KEY, and the recording is written again.
"""

import argparse
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import openai

import mstack
from benchmarks.relayed import Relayed, wordless
from benchmarks.replies import answering, checking
from benchmarks.replies.rows import rows
from benchmarks.replies.startup import startup

PUBLIC = ("frontier", "ragtruth_test", "mtrag")
TASKS = ("assistant", *PUBLIC, "cases", "answer", "wrap", "startup")


def measured(task: str, args: argparse.Namespace, home: str) -> Iterable[tuple[str, str]]:
    if task == "startup":
        return startup()
    server = Relayed(f"replies/{task}", args.record, args.model)
    server.scrub, generates = wordless if task in PUBLIC else str, task in ("answer", "wrap")
    endpoint = {"model": "openai/judge", "base_url": server.url}
    stack, done = mstack.Stack({"defaults": endpoint if generates else {"judge": endpoint}}, home=home), []
    for row in rows("assistant" if generates else task, args.data, args.part):
        with suppress(mstack.ProviderError, openai.PermissionDeniedError):  # the server counts these
            if generates:
                done.append(answering.served(stack, server, row, wraps=task == "wrap"))
            else:
                done.append((row, checking.checked(stack, row)))
    server.close()
    if server.missing:
        return [("not scored", f"{server.missing} prompts have no recorded reply")]
    if args.record and args.part == "report" and task != "development":
        server.save()
    if generates:
        return answering.outcomes(done)
    return checking.cases(done) if task == "cases" else checking.detection(task, done)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"of {', '.join(TASKS)} and development")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--record", metavar="URL")
    parser.add_argument("--model", default="judge", help="the model to ask for at that URL")
    parser.add_argument("--part", choices=["develop", "report"], default="report")
    args = parser.parse_args(argv)
    for task in args.tasks:
        if task not in (*TASKS, "development") or (task in PUBLIC and not args.data):
            parser.error(f"{task} needs --data" if task in PUBLIC else f"there is no task {task}")
    print("| task | measure | result |\n|---|---|---|")
    for task in args.tasks or [task for task in TASKS if args.data or task not in PUBLIC]:
        with tempfile.TemporaryDirectory() as home:
            for measure, result in measured(task, args, home):
                print(f"| {task} | {measure} | {result} |", flush=True)


if __name__ == "__main__":
    main()
