"""The function of each command, under the command's name. Each returns its exit status, or None for 0."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mstack.cli import audit as audits
from mstack.cli import bench as benches
from mstack.cli import chat as chats
from mstack.cli import compliance, health, labelling, show
from mstack.cli import doctor as doctors
from mstack.cli import policy as policies
from mstack.cli.batch import Batch
from mstack.cli.progress import progress
from mstack.config import bundled
from mstack.config.schema import file_schema
from mstack.errors import InputError
from mstack.files import decode
from mstack.learn.collect import Watch
from mstack.request import QUERY_LIMIT
from mstack.runtime.threads import wait
from mstack.stack import Stack


def init(args: Namespace) -> None:
    path = args.path or args.config or Path(os.environ.get("MSTACK_CONFIG") or "mstack.yaml")
    path = path / "mstack.yaml" if path.is_dir() else path
    try:
        with path.open("wb" if args.force else "xb") as file:
            file.write(bundled(f"configs/{args.preset or 'default'}.yaml").read_bytes())
    except FileExistsError:
        raise InputError(f"{path} already exists. Pass --force to replace it.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    print(f"Wrote {path}")


def schema(args: Namespace) -> None:
    print(json.dumps(file_schema(), indent=2))


def ask(args: Namespace) -> None:
    stack, question = Stack.from_config(args.config), _text(args.question)
    result = stack.answer(
        question, context=_context(args), route=args.route, model=args.model, stakes=args.stakes
    )
    show.result(result, args.json)
    stack.finish_audits()


def chat(args: Namespace) -> int:
    return chats.run(args, _context(args))


def check(args: Namespace) -> None:
    stack, response = Stack.from_config(args.config), _text(args.response)
    result = stack.check(
        response, query=args.query, context=_context(args), samples=args.sample, route=args.route
    )
    show.result(result, args.json)
    stack.finish_audits()


def batch(args: Namespace) -> int:
    """Run `mstack batch`. The status is 1 if a row failed, else 2 if a row was bad input, else 0."""
    stack = Stack.from_config(args.config)
    tally = wait(Batch(stack, args).run())
    stack.finish_audits()
    if args.json:
        print(json.dumps(tally))
    return 1 if tally["failed"] else 2 if tally["bad"] else 0


def feedback(args: Namespace) -> None:
    if args.correct is None and args.reference is None:
        raise InputError("Say how the answer was: --correct, --wrong or --reference TEXT.")
    stack = Stack.from_config(args.config)
    stack.feedback(args.id, args.correct, reference=args.reference)
    print(
        json.dumps(stack.log.get(args.id)["feedback"][-1]) if args.json else f"Recorded feedback on {args.id}"
    )


def distil(args: Namespace) -> None:
    if args.out.exists() and not args.force:
        raise InputError(f"{args.out} already exists. Pass --force to replace it.")
    head = Stack.from_config(args.config).distil(args.out, route=args.route)
    if args.json:
        print(head.model_dump_json(include={"embedder", "steps", "explained", "skips"}))
        return
    print(f"Wrote {args.out}, fitted on {head.steps} scores. Name it as the route's tiny_prm to use it.")
    print(f"On held-out questions it explains {max(head.explained, 0):.0%} of the variance of those scores.")
    print(f"It would have spared the judge {head.skips:.0%} of those answers.")


def calibrate(args: Namespace) -> int:
    """Run `mstack calibrate`.

    The status is 1 if the test was not passed (3 with --scheduled), 4 if none was due, 5 if the policy waits
    for approval, and otherwise 0.
    """
    names = ("route", "model", "kind", "alpha", "delta", "budget", "scheduled", "dry_run", "method")
    found = Stack.from_config(args.config).calibrate(
        args.data,
        context=args.docs,
        sources_in_messages=args.sources_in_messages,
        watch=Watch(show.notice, progress),
        **{name: getattr(args, name) for name in names},
    )
    policies.report(found, args.json)
    return {"not passed": 3 if args.scheduled else 1, "not due": 4, "proposed": 5}.get(found.outcome, 0)


@contextmanager
def _needing_the_serve_extra(command: str) -> Iterator[None]:
    """Turn a failed import into an InputError that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"mstack {command} needs {error.name}: run pip install '.[serve]' in M-Stack's folder."
        ) from None


def serve(args: Namespace) -> None:
    with _needing_the_serve_extra("serve"):
        from mstack.serve.process import run
    run(Stack.from_config(args.config), args.host, args.port, args.queue, show.notice, not args.lazy)


def console(args: Namespace) -> None:
    with _needing_the_serve_extra("console"):
        from mstack.console.process import run
    opens = sys.stderr.isatty() and not args.no_browser
    run(Stack.from_config(args.config), args.host, args.port, opens, show.notice)


def docs(args: Namespace) -> None:
    from mstack.cli import docs

    docs.run(args)


def mcp(args: Namespace) -> None:
    from mstack.cli import mcp

    mcp.run(args)


def proposal(args: Namespace) -> int | None:
    from mstack.cli import proposal

    return proposal.run(args)


def report(args: Namespace) -> None:
    if args.health and args.compliance:
        raise InputError("Choose one of --health and --compliance.")
    flag = "--health" if args.health else "--compliance" if args.compliance else None
    if flag and (args.run or args.data or args.dev):
        raise InputError(f"{flag} reads the log, so it takes no bench run, --data or --dev.")
    if args.route and not flag:
        raise InputError("--route goes with --health or --compliance. A bench run has its route already.")
    if args.kind and not args.compliance:
        raise InputError("--kind goes with --compliance.")
    (health if args.health else compliance if args.compliance else benches).report(args)


review, policy, audit, bench, probe = labelling.run, policies.run, audits.run, benches.run, health.probe
doctor = doctors.run


def _text(argument: str) -> str:
    """The argument itself, or the text of standard input if it is "-"."""
    if argument != "-":
        return argument
    data = sys.stdin.buffer.read(4 * QUERY_LIMIT + 1)
    if len(data) > 4 * QUERY_LIMIT:
        raise InputError(f"Standard input is over the limit of {QUERY_LIMIT:,} characters.")
    return decode(data, "Standard input").rstrip()


def _context(args: Namespace) -> list[str | Path] | None:
    """The sources of --docs and --context, or None if there are none."""
    return [*(args.docs or ()), *(args.context or ())] or None
