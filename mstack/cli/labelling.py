"""`mstack review`: labelling and answering at the terminal, or through a spreadsheet."""

from __future__ import annotations

import json
import re
import sys
from argparse import Namespace
from contextlib import suppress
from typing import Any

from mstack.cli.show import inert
from mstack.errors import InputError
from mstack.learn.climb import Climb, Task
from mstack.learn.labels import sheet
from mstack.learn.labels.item import item_of
from mstack.learn.labels.labelling import Item, Labelling, method_of
from mstack.stack import Stack

_EXPORTED_ROWS = 100  # when --count is not given
_SHEET_HOLD_S = 7 * 24 * 3600  # how long a sheet's answers are kept from other reviewers
_SOURCES_SHOWN = 4000  # characters
_VERDICTS = {"y": "right", "n": "wrong", "?": "unsure"}
_KEYS = ("y", "yes", "n", "no", "s", "skip", "q", "quit")


def run(args: Namespace) -> None:
    """Run `mstack review`: export, import or ask for labels, and then print how many are still needed."""
    if args.count is not None and args.count < 0:
        raise InputError("--count cannot be negative.")
    stack = Stack.from_config(args.config)
    name, route = stack.config.route(args.route)
    labelling = Labelling(stack.engine, name, route, args.kind)
    climb = Climb(stack.engine, name, route, labelling.kind)
    if args.fresh and args.method == "fit":
        raise InputError("--fresh starts a new ladder, so it does not go with --method fit.")
    method = "ladder" if args.fresh else method_of(stack.log, name, labelling.route, climb.kind, args.method)
    if args.export:
        _validate_sheet(args)
    if args.fresh and climb.restart():
        _say("The earlier labels are set aside with their requests. An active certificate stays as it is.")

    def status() -> dict[str, Any]:
        return _ladder_status(climb, labelling) if method == "ladder" else labelling.status()

    on_the_ladder = climb if method == "ladder" and not args.queue else None
    if args.export:
        _export(args, labelling, on_the_ladder)
    elif args.import_:
        _say(f"Imported {sheet.read(args.import_, labelling, climb, args.reviewer)} rows.")
    elif not (args.json or args.status):
        print(inert(_in_words(status())))
        with suppress(EOFError):
            if on_the_ladder:
                _climb(climb, args.reviewer, args.count)
            for item in (
                () if on_the_ladder else (labelling.queue if args.queue else labelling.items)(args.count)
            ):
                (_answer if args.queue else _label)(labelling, item)
        print()
    if labelling.proposed:
        _say(f"{len(labelling.proposed)} of the answers are proposed as beliefs. See mstack proposal list.")
    print(json.dumps(status()) if args.json else inert(_in_words(status())))


def _validate_sheet(args: Namespace) -> None:
    """Report a bad path to export to, before anything is handed out or set aside."""
    sheet.validate_name(path := args.export)
    if path.exists() and not args.force:
        raise InputError(f"{path} already exists, and may hold labels. Pass --force to replace it.")
    if not path.absolute().parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist.")


def _export(args: Namespace, labelling: Labelling, climb: Climb | None) -> None:
    """Write a sheet to fill in."""
    path, count = args.export, _EXPORTED_ROWS if args.count is None else args.count
    if climb:
        tasks = climb.next(args.reviewer, count or climb.progress().waiting, _SHEET_HOLD_S, bool(args.count))
        rows, to_fill = sheet.write_tasks(path, climb, tasks), "correct (yes, no or not sure)"
    else:
        items = (labelling.queue if args.queue else labelling.items)(count)
        rows = sheet.write(path, labelling, items, args.queue)
        to_fill = "reference" if args.queue else "correct (yes or no), and reference where you know it"
    _say(f"Wrote {rows} rows to {path}. Fill in {to_fill}, then use --import.")


def _say(text: str) -> None:
    print(inert(text), file=sys.stderr)


def _show(label: str, text: str) -> None:
    # Indented, so that no line of the text can pass for one of ours.
    print(f"{label:<10}" + inert(text).replace("\n", "\n" + " " * 10))


def _introduce(about: Labelling | Climb, row: dict[str, Any], answer: str) -> None:
    item = item_of(about.log, row, about.route, answer)
    print()
    if sources := item.sources_as_text(_SOURCES_SHOWN):
        _show("sources", sources)
    _show("question", item.conversation() or "(none)")


def _key(prompt: str, keys: tuple[str, ...], hint: str) -> str:
    """Ask until one of the keys is typed, and return its first letter. Quitting raises EOFError."""
    while (key := input(prompt).strip().lower()) not in keys:
        print(hint)
    if key[0] == "q":
        raise EOFError
    return key[0]


def _climb(climb: Climb, reviewer: str, count: int | None) -> None:
    """Ask about the ladder's answers: those that wait, and `count` more or else all that are planned."""
    skipped, left = set[str](), None if count is None else count + climb.progress().waiting
    while left is None or left > 0:
        tasks = climb.next(reviewer, len(skipped) + 1, past_plan=count is not None)
        if not (task := next((one for one in tasks if one.id not in skipped), None)):
            return
        _introduce(climb, task.row, task.text)
        _show("answer", task.text)
        prompt = "Right? [y]es, [n]o, [?] not sure, [u]ndo, [s]kip, [q]uit: "
        key = _key(prompt, (*_KEYS, "?", "u", "undo"), "Type y, n, ?, u, s or q.")
        step = 1
        if key == "u":
            step = -bool(climb.undo(reviewer))
        elif key == "s":
            skipped.add(task.id)
        else:
            marked = _wrong_claims(task) if key == "n" and len(task.claims) > 1 else []
            climb.label(task.id, _VERDICTS[key], reviewer, wrong_claims=marked)
        left = None if left is None else left - step


def _wrong_claims(task: Task) -> list[int]:
    """Ask which of an answer's claims are wrong, and return their indexes."""
    known = {str(number): number - 1 for number in range(1, len(task.claims) + 1)}
    for number, (start, end) in zip(known, task.claims, strict=True):
        _show(f"claim {number}", task.text[start:end])
    while not set(typed := re.findall(r"[^\s,]+", input("Wrong claims, or Enter for all: "))) <= known.keys():
        print(f"Type numbers from 1 to {len(known)}.")
    return [known[number] for number in typed]


def _label(labelling: Labelling, item: Item) -> None:
    """Ask whether each of a draw's answers is right."""
    _introduce(labelling, labelling.log.get(item.id), item.answers[0])
    verdicts = []
    for answer in item.answers:
        _show("answer", answer)
        if (key := _key("Right? [y]es, [n]o, [s]kip, [q]uit: ", _KEYS, "Type y, n, s or q.")) != "s":
            verdicts.append(key == "y")
            labelling.label(item.id, {answer: verdicts[-1]})
    if verdicts and not any(verdicts) and labelling.kind == "answer":
        typed = input("The right answer, - if there is none, or Enter to go on: ").strip()
        if typed:
            labelling.label(item.id, {}, [] if typed == "-" else [typed])


def _answer(labelling: Labelling, item: Item) -> None:
    """Ask for the answer to a withheld request. Quitting raises EOFError, as Ctrl-D does."""
    _introduce(labelling, labelling.log.get(item.id), item.answers[0])
    _show("withheld", item.answers[0])
    _show("stakes", f"{item.stakes:g}")
    _show("id", item.id)
    typed = input("Your answer, + for the withheld one, Enter to skip, or q to quit: ").strip()
    if typed.lower() == "q":
        raise EOFError
    if typed:
        labelling.answer(item.id, None if typed == "+" else [typed])


def _ladder_status(climb: Climb, labelling: Labelling) -> dict[str, Any]:
    """The ladder's progress, with the keys that the status of a fit has too."""
    found = climb.progress()
    return found.to_dict() | {
        "method": "ladder",
        "labelled": found.labels,
        "unlabelled": found.waiting,
        "undrawn": max(found.requests - found.labels - found.waiting, 0),
        "without_context": climb.planner.outcomes.without_context(),
        "queue": labelling.queued(),
        "needed_at_least": found.needed,
    }


def _in_words(status: dict[str, Any]) -> str:
    """Word the state of labelling: what is labelled, and how many more labels are needed."""
    counts = (
        "{labelled} answers are labelled, {unlabelled} wait for a label, and {requests} requests are usable."
        if status["method"] == "ladder"
        else "{labelled} draws are labelled, {unlabelled} wait for a label, and {undrawn} requests can still "
        "be drawn."
    )
    lines = [
        counts.format_map(status),
        status["message"],
        *status.get("notes", ()),
    ]
    if status["method"] == "fit" and status["unlabelled"]:
        lines.append("A drawn answer with no label counts as wrong.")
    if status["method"] == "fit" and status["without_context"]:
        lines.append(
            f"{status['without_context']} requests cannot be drawn, as their context was not kept. "
            "Setting the route's risk keeps it."
        )
    if (both := status.get("agreement")) and both["pairs"]:
        lines.append(
            f"Two reviewers agreed on {both['agreed']} of the {both['pairs']} answers that both labelled."
        )
    if status.get("is_certifiable") or (status["method"] == "fit" and status["needed"] == 0):
        lines.append("Run mstack calibrate to put a certificate in force.")
    if status["queue"]:
        lines.append(f"{status['queue']} withheld requests wait for an answer: mstack review --queue.")
    return "\n".join(lines)
