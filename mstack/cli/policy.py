"""`mstack policy`, and a calibration's report at the terminal."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from mstack.cli.show import inert
from mstack.errors import InputError
from mstack.learn.certify.policies import NeedsConsent, Policies
from mstack.learn.certify.report import Report
from mstack.learn.fit.replay import Figures
from mstack.learn.identity import changed
from mstack.report.wording import table
from mstack.stack import Stack

_LISTED = ("id", "time", "route", "kind", "alpha", "n", "coverage", "tokens", "status")


def run(args: Namespace) -> None:
    """Run an action of `mstack policy`, and print its result."""
    data, text = getattr(_Actions(Stack.from_config(args.config), args), args.action)()
    print(json.dumps(data) if args.json else inert(text))


class _Actions:
    """The actions of `mstack policy`, as methods. Each returns its result as data and as text."""

    def __init__(self, stack: Stack, args: Namespace) -> None:
        self._stack, self._args, self._policies = stack, args, Policies(stack.engine, stack.config)

    def list(self) -> tuple[Any, str]:
        found = self._policies.list(self._args.route)
        rows = [[_cell(about.get(key, "")) for key in _LISTED] for about in found]
        return found, table(
            [_LISTED, *rows]
        ) if found else "No route has been calibrated. See mstack calibrate."

    def show(self) -> tuple[Any, str]:
        args = self._args
        about = self._policies.show(args.id or self._policies.active(args.route, args.kind)[2])
        return about, table([(key, _cell(value)) for key, value in about.items() if key != "fingerprint"])

    def diff(self) -> tuple[Any, str]:
        old = self._policies.show(self._args.id)
        other = self._args.other or self._stack.log.registry.active(old["route"], old["kind"])
        if not other:
            raise InputError("The route has no active policy to compare with. Give a second id.")
        new = self._policies.show(other)
        parts = changed(old.pop("fingerprint"), new.pop("fingerprint"))
        both = {key: [old.get(key), new.get(key)] for key in old | new if key != "promise"}
        differs = {key: values for key, values in both.items() if values[0] != values[1]}
        rows = [(key, *map(_cell, values)) for key, values in differs.items()]
        text = table(rows) if rows else "They are the same policy."
        return differs | {"changed": parts}, text + (
            f"\nChanged between them: {', '.join(parts)}." if parts else ""
        )

    def activate(self) -> tuple[Any, str]:
        try:
            about = self._policies.activate(self._args.id, self._args.yes)
        except NeedsConsent as error:
            raise InputError(f"{error} Pass --yes to activate it all the same.") from None
        return about, f"The policy {about['id']} of the route '{about['route']}' is {about['status']}."

    def rollback(self) -> tuple[Any, str]:
        done = self._policies.rollback(self._args.route, self._args.kind)
        now = f"the policy {done['id']}" if done["id"] else "the threshold policy, with no guarantee"
        return done, f"The route '{done['route']}' is back on {now}."

    def reset(self) -> tuple[Any, str]:
        types = self._stack.stop_interventions(self._args.route)
        return types, f"Ended {', '.join(types)}." if types else "No intervention is in force."


def report(found: Report, as_json: bool) -> None:
    """Print the outcome of a calibration."""
    if as_json:
        print(json.dumps(found.to_dict()))
        return
    parts = []
    if found.before:
        rows = [
            ("before", *_figures(found.before)),
            *([("after", *_figures(found.after))] if found.after else []),
        ]
        parts.append(table([(f"{found.before.n} certifying rows", *_HEADS), *rows]))
    if found.previews:
        rows = [
            (f"alpha {one.alpha:g}, budget {one.mean_tokens or 'none'}", *_figures(one.did))
            for one in found.previews
        ]
        parts.append(table([("a next test, by the fitting rows", *_HEADS), *rows]))
    if rung := found.calibration and found.calibration.ladder:
        parts.append(
            f"It answers about {rung.coverage:.0%} of requests: those with a confidence of "
            f"{rung.threshold:.3f} or more. That rests on {rung.answers:,} of the {rung.labels:,} labels."
        )
    state = {"certified": "active", "proposed": f"not active: see mstack proposal show {found.proposal}"}
    head = f"The policy {found.id} is certified and {state[found.outcome]}. " if found.id else ""
    parts.append(head + found.reason)
    print(inert("\n\n".join(parts)))


_HEADS = ("coverage", "risk", "tokens", "seconds")


def _figures(did: Figures | None) -> Sequence[str]:
    if did is None:
        return "none likely to pass", "", "", ""
    return (
        f"{did.coverage:.1%}",
        f"{did.risk:.1%}" if did.emitted else "",
        f"{did.tokens:.0f}",
        f"{did.seconds:.2f}",
    )


def _cell(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(value)
    if isinstance(value, float):
        return f"{value:.4g}" if value < 1000 else f"{value:.0f}"
    return "none" if value is None else str(value)
