"""`mstack doctor`. It exits with 1 if it found an error."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict

from mstack.cli.show import inert
from mstack.health.doctor import Diagnosis, diagnose
from mstack.health.doctor.trials import Cost, Model
from mstack.runtime.threads import wait
from mstack.stack import Stack


def run(args: Namespace) -> int:
    """Try a route's models, print what was found, and return the exit status."""
    stack = Stack.from_config(args.config)
    found = wait(diagnose(stack.engine, *stack.config.route(args.route, args.model)))
    if args.json:
        print(json.dumps({"version": 1, "ok": found.ok, **asdict(found)}))
    else:
        print("\n".join(inert(" ".join(line.splitlines())) for line in _lines(found)))
    return int(not found.ok)


def _lines(found: Diagnosis) -> Iterator[str]:
    yield f"The route '{found.route}'"
    for model in found.models:
        yield from ("", *_model(model))
    if found.request and not found.request.error:
        yield from ("", *_request(found.request))
    yield from ("", "What to change" if found.advice else "Nothing to change.")
    for one in found.advice:
        yield f"  {one.level}: {one.text}" + (f" ({one.setting})" if one.setting else "")
    yield from ("", f"These trials took {found.tokens:,} tokens.")


def _model(model: Model) -> Iterator[str]:
    yield f"{model.model}{f' at {model.base_url}' if model.base_url else ''} {' and '.join(model.roles)}"
    if model.error:
        yield "  gave no reply"
        return
    yield f"  replied in {model.seconds:.1f} s"
    for label, wanted in (("supports", True), ("lacks", False)):
        if names := [name for name, has in model.supports.items() if has == wanted]:
            yield f"  {label}: {', '.join(names)}"
    if model.passes_right is not None:
        right, wrong = (
            "passed" if y else "withheld" for y in (model.passes_right, not model.withholds_wrong)
        )
        yield f"  as a judge, it {right} a right reply and {wrong} a wrong one"


def _request(cost: Cost) -> Iterator[str]:
    yield "One checked request, on a source of three sentences"
    yield (
        f"  {cost.calls} calls, {cost.prompt_tokens:,} tokens in and {cost.completion_tokens:,} out, "
        f"in {cost.seconds:.1f} s"
    )
    if cost.dollars is not None:
        yield f"  ${cost.dollars:.4f}, or ${1000 * cost.dollars:,.2f} for 1,000 such requests"
    yield "  The answer and the verdict each read your sources, so count those twice on top of this."
    yield from (f"  {note}" for note in cost.notes)
