"""`mstack audit`. It exits with 1 if the log is not intact."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from mstack.cli.show import inert
from mstack.episode import Citation
from mstack.stack import Stack


def run(args: Namespace) -> int:
    """Run an action of `mstack audit`, print its result, and return the exit status."""
    audit = Stack.from_config(args.config).audit
    found: dict[str, Any]
    if args.action == "checkpoint":
        print(audit.checkpoint().model_dump_json())
        return 0
    if args.action == "verify":
        verdict = audit.verify(args.key, args.checkpoint)
        found = {"intact": verdict.is_intact, "records": verdict.records, "problems": verdict.problems}
        caveat = "" if args.checkpoint else " With no --checkpoint, a cut tail would not show."
        lines = verdict.problems or [f"All {verdict.records:,} records are intact.{caveat}"]
    elif args.action == "show":
        found = audit.show(args.id, args.key)
        lines = list(_explained(found))
    elif args.action == "export":
        found = audit.export(args.out, args.since, args.until, args.key)
        lines = [f"Wrote {args.out}.", *map(_outcome, found["outcomes"]), *found["problems"]]
    elif args.action == "copy":
        found = {"copied": audit.copy(args.store)}
        lines = [
            f"Copied {found['copied']:,} rows. Name the new store in MSTACK_STORE, or as the config's store."
        ]
    elif args.action == "rotate":
        found = {"public_key": audit.rotate()}
        lines = ["A new key now signs the log. Back it up, and give auditors its public key:"]
        lines += found["public_key"].splitlines()
    elif args.action == "adopt":
        found = {"adopted": audit.adopt()}
        lines = [f"Signed {found['adopted']:,} rows."]
    else:
        found = {"erased": audit.erase(args.ids, args.older_than)}
        lines = [f"Erased the text of {found['erased']:,} requests."]
    print(json.dumps(found) if args.json else "\n".join(inert(" ".join(line.splitlines())) for line in lines))
    return int(bool(found.get("problems")) or found.get("intact") is False)


def _outcome(one: dict[str, Any]) -> str:
    """A line on one route's outcomes in an export."""
    cap = f"certified at {one['alpha']:g} by {one['certificate']}" if one["certificate"] else "no guarantee"
    cap += ", in shadow mode, where every reply went out" * (one["mode"] == "shadow")
    return (
        f"{one['route']}, {cap}: {one['emitted']} emitted and {one['withheld']} withheld. Of the "
        f"emitted answers drawn for review, {one['drawn_wrong']} of {one['drawn_labels']} were wrong, and "
        f"{one['drawn_ungraded']} more have only a reference."
    )


def _confidence(state: dict[str, Any]) -> str:
    return "none" if state["confidence"] is None else f"{state['confidence']:.2f}"


def _explained(row: dict[str, Any]) -> Iterator[str]:
    """Yield the lines that `mstack audit show` prints for one logged request."""
    request, result = row["request"], row["result"]

    def line(label: str, text: object) -> str:
        return f"{label:<13}{text}"

    yield line("request", f"{row['id']}, {row['kind']} on the route {row['route']} at {row['time']}")
    yield line("question", "(erased)" if request.get("erased") else request["question"])
    for name in ("text", "draft", "reason"):
        yield from [line(name, result[name])] if result.get(name) else []
    shadow = ", in shadow mode: the reply went out whatever this says" * (request.get("mode") == "shadow")
    yield line("decision", f"{row['action']}, with confidence {_confidence(row)}{shadow}")
    yield line(
        "models",
        ", ".join(f"{role} {name}" for role, name in request.get("models", {}).items() if name)
        or row["model"],
    )
    guarantee = result.get("guarantee")
    yield line("policy", row["policy"])
    yield line(
        "guarantee",
        f"alpha {guarantee['alpha']:g}, by certificate {guarantee['certificate']}" if guarantee else "none",
    )
    for move in result.get("trace", ()):
        state = f"K={move['k']}, confidence {_confidence(move)}, {move['tokens']} tokens"
        yield line("move", f"{move['move']} ({state}). {move.get('why', '')}")
    for claim in result.get("claims", ()):
        yield line(claim["verdict"], claim.get("text", f"characters {claim['start']} to {claim['end']}"))
        if why := claim.get("why"):
            yield line("", why)
        for cited in claim["citations"]:
            citation = Citation(**{"text": ""} | cited)  # an erased row keeps no text
            fault = " (THE TEXT DOES NOT HAVE THIS HASH)" * ("text" in cited and not citation.verify())
            yield line("", f"{citation.location} sha256 {citation.sha256}{fault} {citation.text}")
    for label in row["feedback"]:
        yield line(
            "feedback", f"{label['source']}: correct {label['correct']}, reference {label['reference']}"
        )
    numbers = ", ".join(str(record["seq"]) for record in row["records"]) or "none"
    yield line("records", f"{numbers}: {'signed, and the row matches' if row['intact'] else 'NOT INTACT'}")
