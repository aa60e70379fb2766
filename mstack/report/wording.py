"""Figures as text, for the page and the terminal."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from mstack.health.biases import BIASES

Json = dict[str, Any]

OURS = "M-Stack"
NONE = "n/a"


def _formatted(value: Any, form: Callable[[float], str], unit: str = "") -> str:
    """Format a number, or an estimate with its interval. A missing value is "n/a"."""
    if isinstance(value, dict):
        return f"{form(value['value'])}{unit} ({form(value['low'])} to {form(value['high'])})"
    return NONE if value is None or math.isnan(value) else form(value) + unit


def percent(value: Any) -> str:
    """Format a share, or an estimate of one, as a percentage."""
    return _formatted(value, lambda share: f"{100 * share:z.1f}", "%")


def points(value: Any) -> str:
    """Format a difference of shares, or an estimate of one, as signed percentage points."""
    return _formatted(value, lambda share: f"{100 * share:+z.1f}", " points")


def decimal(value: Any, places: int = 3) -> str:
    """Format a number, or an estimate, to a fixed number of places."""
    return _formatted(value, lambda number: f"{number:z.{places}f}")


def p_text(p: float) -> str:
    """Format a p-value, as in "p = 0.042" or "p < 0.001"."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def table(rows: Sequence[Sequence[str]], figures_from: int | None = None) -> str:
    """Lay rows out in plain columns, which are never cut to a terminal's width.

    The columns from `figures_from` on are aligned right.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    words = len(widths) if figures_from is None else figures_from
    lines = ([c.ljust(widths[i]) if i < words else c.rjust(widths[i]) for i, c in enumerate(r)] for r in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def verdict(task: Json) -> list[str]:
    """Sentences that sum up one task's results. A gap is called a gain only if its test bears that out."""
    pairs, before = task["pairs"], task["ungated"]
    after, gated = pairs["Base"]["ours"], pairs["Base"]["theirs"]
    kept, gated_kept = (did["right_kept"] and did["right_kept"]["value"] for did in (after, gated))
    at_its_cost = (
        f"At the same cost M-Stack does on {after['hallucinated']} "
        f"({p_text(task['against_ungated']['mcnemar_p'])}), answering {percent(after['coverage']['value'])} "
        f"and keeping {percent(kept)} of Base's right answers. Base with a threshold does on "
        f"{gated['hallucinated']} ({p_text(pairs['Base']['mcnemar_p'])} against M-Stack), keeping "
        f"{percent(gated_kept)}."
        if after["coverage"]["value"]
        else "Held to the same cost, M-Stack answers none of them, so that comparison shows nothing."
    )
    found = [
        f"Base, the model alone with no threshold, gives a hallucination ({task['hallucination']}) on "
        f"{before['hallucinated']} of {task['n']} questions. {at_its_cost}"
    ]
    sides: dict[str, list[str]] = {"better than": [], "not shown to differ from": [], "worse than": []}
    for name, pair in pairs.items():
        is_better = pair["aurc_difference"]["value"] < 0
        sides[
            "not shown to differ from"
            if pair["aurc_p"] >= 0.05
            else "better than"
            if is_better
            else "worse than"
        ].append(name)
    said = "; ".join(f"{how} {', '.join(names)}" for how, names in sides.items() if names)
    found.append(f"Over all thresholds (AURC, at each one's cost) it is {said}.")
    if unequal := [name for name, pair in pairs.items() if not pair["is_equal_cost"]]:
        found.append(f"On the test rows its cost was not within 5% of that of {', '.join(unequal)}.")
    return found


def state_of(health: Json) -> list[str]:
    """Sentences that sum up a route's health: what it rests on, any drift, and any alerts."""
    if not health["requests"]:
        return ["The log has no requests for it."]
    found = [f"From the latest {health['requests']} requests and {health['outcomes']} outcomes."]
    if health["drift"]:
        found.append(f"The guarantee is suspended, as {health['drift']}. Calibrate again.")
    if alerts := [alert["type"] for alert in health["biases"]]:
        found.append(f"Alerts: {', '.join(alerts)}.")
    else:
        found.append(f"No alerts, with {len(health['measured'])} of {len(BIASES)} biases measured.")
    return found
