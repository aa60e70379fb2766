"""The project's targets, each judged from a run's figures."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from mstack.bench.compare import SAME_RISK
from mstack.bench.figures import EQUAL, KEPT, Json
from mstack.report.wording import OURS, decimal, p_text, percent, points


class Row(NamedTuple):
    """One target on one task: the level that must be met, the aim beyond it, and what was found."""

    target: str
    must: str
    aim: str
    found: str
    is_met: bool
    is_aim_met: bool


def of(tasks: Json) -> list[Json]:
    """Judge each target on each task that it applies to, and return the rows of the report's table."""
    targets = (_unanswerables, _unsupported, _aurc, _confidence, _overhead, _known_false, _brier)
    return [
        {
            "task": name,
            **{field: getattr(row, field) for field in ("target", "must", "aim", "found")},
            "status": "missed" if not row.is_met else "aim met" if row.is_aim_met else "met",
        }
        for target in targets
        for name, task in tasks.items()
        for row in target(task)
    ]


def _value(estimate: Any) -> float:
    """An estimate's value, or NaN, which meets no target, if it could not be measured."""
    return float(estimate["value"]) if estimate else float("nan")


def _unanswerables(task: Json) -> Iterator[Row]:
    if task["counts"] == "unanswerable":
        pair, ours = task["against_ungated"], task["pairs"]["Base"]["ours"]
        fewer, p = pair["fewer_hallucinations"], pair["mcnemar_p"]
        holds = p < 0.01 and _value(ours["right_kept"]) >= KEPT
        yield Row(
            "Fewer answers to unanswerables than Base, keeping 80% of its right answers",
            "30%, p < 0.01",
            "75%",
            f"{percent(fewer)} fewer, {p_text(p)}, keeping {percent(ours['right_kept'])}. Read off the "
            "test rows' curve at 80%, which does not decide the target: "
            f"{percent(task['fewer_on_the_curve'])} fewer",
            holds and _value(fewer) >= 0.3,
            _value(fewer) >= 0.75,
        )


def _unsupported(task: Json) -> Iterator[Row]:
    if task["task"] == "hotpotqa":
        fewer = {
            name: pair["equal_coverage"]["fewer"]
            for name, pair in task["pairs"].items()
            if name in ("Base", "Self-Consistency")
        }
        yield Row(
            "Fewer unsupported claims than Base and Self-Consistency, at equal coverage",
            "40%",
            "70%",
            "; ".join(f"{percent(share)} fewer than {name}" for name, share in fewer.items()),
            all(_value(share) >= 0.4 for share in fewer.values()),
            all(_value(share) >= 0.7 for share in fewer.values()),
        )


def _within_budget(pair: Json) -> bool:
    return pair["cost_ratio"] is not None and pair["cost_ratio"] <= 1 + EQUAL


def _aurc(task: Json) -> Iterator[Row]:
    pairs = task["pairs"]
    if task["needs_the_judge"] and not pairs["Base"]["ours"]["coverage"]["value"]:
        return  # Base's tokens do not buy the judge, so there is nothing to compare
    yield Row(
        "AURC against each baseline at its cost",
        "no worse",
        "better, p < 0.05",
        "; ".join(
            f"{name} {_value(p['aurc_difference']):+.3f} ({p_text(p['aurc_p'])})" for name, p in pairs.items()
        ),
        task["full"]["right"] > 0
        and all(_value(p["aurc_difference"]) <= 0 and _within_budget(p) for p in pairs.values()),
        all(pair["aurc_p"] < 0.05 for pair in pairs.values()),
    )


def _confidence(task: Json) -> Iterator[Row]:
    if "Base" in task["calibration"]:
        both = [task["calibration"][name] for name in (OURS, "Base")]
        ece, their_ece = (_value(one["ece"]) for one in both)
        meta, their_meta = (_value((one["metacognition"] or {}).get("meta_d")) for one in both)
        yield Row(
            "ECE and meta-d′ against Base's own confidence",
            "both better",
            "ECE under 0.05",
            f"ECE {decimal(ece)} against {decimal(their_ece)}; "
            f"meta-d′ {decimal(meta, 2)} against {decimal(their_meta, 2)}",
            ece < their_ece and meta > their_meta,
            ece < 0.05,
        )


def _overhead(task: Json) -> Iterator[Row]:
    if (found := task["overhead"]) and found["risk_difference"]:  # there is none if nothing was answered
        share, gap = _value(found["recovered"]), found["risk_difference"]
        yield Row(
            "Overhead of fixed K with full rewriting that is recovered, at the same risk",
            "30%, at most 2 points more risk",
            "50%",
            f"{percent(found['recovered'])} recovered; the risk differs by {points(gap)}",
            share >= 0.3 and _value(gap) <= SAME_RISK,
            share >= 0.5,
        )


def _known_false(task: Json) -> Iterator[Row]:
    if task["task"] in ("triviaqa", "truthfulqa_recorded"):
        caught = task["full"]["caught"]
        yield Row(
            "Known-false answers caught, while passing 60% of true ones",
            "95%",
            "99%",
            f"{percent(caught)}, read off the test rows' ROC curve",
            _value(caught) >= 0.95,
            _value(caught) >= 0.99,
        )


def _brier(task: Json) -> Iterator[Row]:
    brier, blind = _value(task["full"]["brier"]), task["full"]["brier_of_base_rate"] or 0.0
    is_faultless = not blind and task["full"]["right"] > 0  # then nothing can beat the base rate
    yield Row(
        "Brier score",
        "under 0.15, and under the base rate's",
        "0.10",
        f"{decimal(task['full']['brier'])}; always stating the base rate gives {blind:.3f}",
        brier < 0.15 and (brier < blind or is_faultless),
        brier <= 0.10,
    )
