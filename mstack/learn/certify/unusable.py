"""Why logged requests are of no use to a route's ladder, and what would make them usable."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from mstack.config import Route
from mstack.learn.certify import frozen
from mstack.learn.identity import changed, manifest, recordings_id
from mstack.store.log import Log
from mstack.store.outcomes import Outcomes

_CALLERS = ("model", "temperature", "answer_tokens", "seed")  # the keys that a wrapped call can set
_AS_SENT = "(as your program sends it)"


def key_of(behaviour: str) -> str:
    """The key under which the log keeps a behaviour's description."""
    return f"behaviour/{behaviour}"


def description(route: Route) -> dict[str, Any]:
    """A behaviour's fingerprint, and the settings that a caller may have passed. It holds no text."""
    settings: dict[str, Any] = {name: getattr(route, name) for name in _CALLERS}
    url = urlsplit(route.base_url or os.environ.get("OPENAI_BASE_URL", ""))
    settings["base_url"] = (
        url._replace(netloc=url.netloc.rpartition("@")[2], query="").geturl().rstrip("/") or None
    )
    for name, value in route.shaping_params.items():
        settings[f"params.{name}"] = value if isinstance(value, int | float) else _AS_SENT
    return {"fingerprint": frozen.fingerprint(route), "settings": settings}


def _counts(outcomes: Outcomes, route: Route) -> tuple[int, Counter[str]]:
    """How many requests the route's own behaviour has logged, and how many each other one has."""
    counts = Counter[str]()
    for variant, count in outcomes.counts().items():
        counts[variant.split()[0]] += count
    return counts.pop(frozen.behaviour_id(recordings_id(manifest(route)), route), 0), counts


def usable(log: Log, name: str, route: Route, kind: str) -> int:
    """How many logged requests a ladder of this route could use, in all variants together."""
    return _counts(Outcomes(log, name, kind), route)[0]


def reasons(log: Log, name: str, route: Route, kind: str) -> Iterator[str]:
    """Say which requests a ladder cannot use because another behaviour served them, and how to mend that."""
    if route.release != "checked" and route.mode != "shadow":
        yield f"With release: {route.release}, a ladder can use only the requests of shadow mode."
    now = description(route)
    for behaviour, count in _counts(Outcomes(log, name, kind), route)[1].most_common(1):
        head = f"A ladder cannot use {count:,} requests, as they differ from the route"
        if not (then := log.kept([key_of(behaviour)]).get(key_of(behaviour))):
            yield f"{head}. It must have the model and the settings that your program passes."
            continue
        moved = " and the ".join(changed(then["fingerprint"], now["fingerprint"]))
        keys = [
            f"{key}: {value if isinstance(value, str) else json.dumps(value)}"
            for key in then["settings"] | now["settings"]
            if (value := then["settings"].get(key)) != now["settings"].get(key)
        ]
        mend = f" If your program still calls in that way, give the route these keys: {', '.join(keys)}."
        yield f"{head} in the {moved}.{mend * bool(keys)}"
