"""The rows that the claims judge is developed on, and those that it is reported on."""

import gzip
import json
from pathlib import Path

from mstack import Claim, Result
from mstack.hashing import hashed

HERE = Path(__file__).parent
CASES = HERE.parent.parent / "tests" / "data" / "assistant.jsonl"
OWN = {"assistant": HERE / "assistant.jsonl", "development": HERE / "development.jsonl", "cases": CASES}
# Right and wrong rows to draw. With one number the draw ignores the label, as F1 depends on the mix.
_DRAWN = {
    "report": {"ragtruth_test": (220,), "frontier": (110, 50), "mtrag": (276,)},
    "develop": {"ragtruth_test": (80,), "frontier": (60, 20)},
}


def is_reported(source: str) -> bool:
    """Whether a source of RAGTruth is among the three quarters that nothing is developed or trained on."""
    return hashed(source) >= "4"


def rows(name: str, data: Path | None, part: str = "report") -> list[dict]:
    if name in OWN:
        return list(map(json.loads, OWN[name].read_text("utf-8").splitlines()))
    with gzip.open(data / "replies" / f"{name}.jsonl.gz") as file:
        found = sorted(map(json.loads, file), key=lambda row: hashed(row["id"]))
    if name in _DRAWN["develop"]:
        found = [row for row in found if is_reported(row["group"]) == (part == "report")]
    sizes = _DRAWN[part][name]
    pools = (
        [found] if len(sizes) == 1 else [[row for row in found if row["ok"] == ok] for ok in (True, False)]
    )
    return [row for pool, size in zip(pools, sizes, strict=True) for row in pool[:size]]


def holds(case: dict, result: Result) -> bool:
    """Whether a result is what a hard case asks for."""

    def covering(piece: str) -> list[Claim]:
        start = case["response"].index(piece)
        return [claim for claim in result.claims if claim.start < start + len(piece) and claim.end > start]

    backed = [covering(piece) for piece in case.get("supported", ())]
    return (
        result.action == case.get("action", result.action)
        and all(claims and all(c.verdict == "supported" and c.citations for c in claims) for claims in backed)
        and all(any(c.verdict != "supported" for c in covering(p)) for p in case.get("not_supported", ()))
        and not any(c.failing for piece in case.get("not_flagged", ()) for c in covering(piece))
    )
