"""`mstack.check` with no judge on rows from standard input, with a line of results for each.

It uses only public calls, so that it also runs on the released commit.
"""

import json
import sys
import tempfile
import time

import mstack

# Loads every model, so that no row is charged for it.
_WARM_UP = {
    "response": "The ferry leaves the north pier at nine each morning, and it takes cars as well as people "
    "on foot. Tickets are sold on board, and the crossing lasts for about two hours in calm weather.",
    "query": "When does the ferry leave?",
    "context": [
        f"The ferry to island {n} leaves the north pier at 9. It does not take cars." for n in range(9)
    ],
}


def checked(stack: mstack.Stack, row: dict) -> dict:
    began = time.perf_counter()
    result = stack.check(row["response"], query=row.get("query"), context=row["context"])
    return {
        "id": row.get("id"),
        "action": result.action,
        "confidence": result.confidence and round(result.confidence, 5),
        "signals": {name: round(value, 5) for name, value in result.signals.items()},
        "claims": [
            {"start": c.start, "end": c.end, "verdict": c.verdict, "score": c.score and round(c.score, 5)}
            for c in result.claims
        ],
        "seconds": round(time.perf_counter() - began, 3),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        stack = mstack.Stack({"defaults": {"budget": {"timeout_s": 3600}}}, home=home)
        checked(stack, _WARM_UP)
        checked(stack, _WARM_UP | {"response": "At 9 in the morning."})
        checked(stack, _WARM_UP | {"query": "A qué hora sale el barco?"})  # the exact language detector
        for line in sys.stdin:
            print(json.dumps(checked(stack, json.loads(line))), flush=True)
