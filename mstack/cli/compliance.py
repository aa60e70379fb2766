"""`mstack report --compliance`."""

from __future__ import annotations

import json
from argparse import Namespace
from pathlib import Path

from mstack.cli.pages import validated_page_path, write_page
from mstack.cli.show import inert
from mstack.learn.climb import Climb
from mstack.report.compliance import TEMPLATE, compliance
from mstack.report.wording import percent, table
from mstack.stack import Stack


def report(args: Namespace) -> None:
    """Run `mstack report --compliance`: write a route's page and its JSON, and print the main figures."""
    out = args.out or Path()
    out = validated_page_path(out / "compliance.html" if out.is_dir() else out)
    stack = Stack.from_config(args.config)
    name, route = stack.config.route(args.route)
    # A certificate made from a file may be for a kind that the route has not served yet.
    active = [
        one for one in ("answer", "check") if stack.log.exists() and stack.log.registry.active(name, one)
    ]
    found = compliance(
        Climb(stack.engine, name, route, args.kind or (active[0] if len(active) == 1 else None))
    )
    if args.out or not args.json:
        write_page(out, TEMPLATE, found)
    if args.json:
        print(json.dumps(found))
        return
    said = found["certificate"]["promise"] if found["certificate"] else found["progress"]
    print(inert(" ".join([f"{found['route']}: {found['status']}.", *found["faults"], said])))
    rows = [
        [one["title"], percent(one), f"{round(one['events'], 1):g} of {one['of']:,}"]
        for one in found["rates"]
    ]
    if rows:
        print("\n" + table(rows, figures_from=1))
