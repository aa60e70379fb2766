"""A route's table and its recommended settings as text, for the page and the terminal."""

from __future__ import annotations

import yaml

from mstack.report.wording import Json, decimal, percent, points

_SHARES = {
    "right_out": "right answers out",
    "right_withheld": "right answers withheld",
    "right_damaged": "right answers damaged",
    "wrong_caught": "wrong answers caught",
    "wrong_mended": "wrong answers mended",
    "risk": "wrong, of answers out",
}
_TOKENS = {"answering_tokens": "tokens to answer", "judging_tokens": "tokens to judge and mend"}


def route_table(task: Json) -> list[list[str]]:
    """The cells of the route's table, with a column for each system. The first row is the header."""
    systems = task["route"]["systems"]
    return [
        ["", *systems],
        *([label, *(percent(did[key]) for did in systems.values())] for key, label in _SHARES.items()),
        ["Brier score", *(decimal(did["brier"]) for did in systems.values())],
        *([label, *(decimal(did[key], 0) for did in systems.values())] for key, label in _TOKENS.items()),
    ]


def route_headline(task: Json) -> str:
    """One sentence on what the route does as it is set."""
    did = task["route"]["systems"]["your route"]
    return (
        f"As it is set, your route sends out {percent(did['right_out'])} of the right first answers, and "
        f"catches {percent(did['wrong_caught'])} of the wrong ones."
    )


def route_findings(task: Json) -> list[str]:
    """Sentences on the route's table. A gap is called a gain or a loss only if its interval excludes 0."""
    route = task["route"]
    found = [f"On the test rows, {route['right']} first answers are right and {route['wrong']} are wrong."]
    if route["declines"]:
        found.append(
            f"{route['declines']} of the right ones that are withheld only decline to answer. With "
            "on_decline: pass, such a reply goes out as it was written."
        )
    for key, gap in (route["against_gate"] or {}).items():
        if gap:
            side = "better" if gap["low"] > 0 else "worse" if gap["high"] < 0 else "not shown to differ"
            found.append(f"Against Judge-Gate, in {_SHARES[key]}, your route is {side}: {points(gap)}.")
    return found


def recommendation(task: Json) -> str:
    """The recommended settings as YAML for the config, under comments that say how they were chosen."""
    route = task["route"]
    changed = [name for name, value in route["recommended"].items() if value != route["settings"][name]]
    rows = f"On the {task['fitting_rows']} fitting rows"
    comments = [
        f"Change {', '.join(changed)}. {rows}, these settings made clearly fewer mistakes than yours."
        if changed
        else f"Keep your settings. {rows}, none that were tried made clearly fewer mistakes.",
        "A right answer lost counts as much as a wrong one let out.",
        "This is no guarantee. For a certified cap on errors, run mstack calibrate.",
    ]
    if route["doubts_the_grader"]:
        comments[0] = (
            f"No change is advised. {rows}, the grader ({task['grader']}) failed nearly every answer that "
            "went out, so check it and the references first."
        )
    config = {"routes": {route["name"]: route["recommended"]}}
    return "".join(f"# {line}\n" for line in comments) + yaml.dump(config, Dumper=_Dumper, sort_keys=False)


class _Dumper(yaml.SafeDumper):
    """Writes a list on one line, and a mapping as a block."""


_Dumper.add_representer(
    list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)
)
