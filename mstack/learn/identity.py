"""The identity of a route's behaviour: the manifest that certificates and recordings are bound to.

It lists the version of each part that can change a decision, the route's settings and prompts, and each local
model's revision. It holds no hash of M-Stack's code, so editing a comment or moving a file voids nothing.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from mstack.config import Endpoint, Route
from mstack.config.prompts import PLACEHOLDERS
from mstack.evaluate.judge.claims import ClaimsJudge
from mstack.evaluate.own_checker import own_checker
from mstack.evaluate.plugins import identity as plugin_identity
from mstack.hashing import hashed
from mstack.runtime.hub import revision

# Raise a part's version when its outputs change for any input. tests/golden/ fails if you forget.
VERSIONS = {
    "claim splitting": 4,  # text/claims/
    "document retrieval": 2,  # text/documents/
    "grounding checks": 5,  # evaluate/local/
    "sample signals": 2,  # monitor/
    "judging": 3,  # evaluate/judge/
    "verifiers": 1,  # evaluate/verifiers/
    "moves": 4,  # loop/ and providers/
    "decision rules": 2,  # control/ and prior/
}
GRADING_VERSION = 3  # learn/labels/. It is in the grader's entry, as another grader voids no recording
NEED_DOCUMENTS = frozenset({"document retrieval", "grounding checks"})  # no other request uses these

CHECKING = "way of checking"  # who has the last word on a claim. A route that checks only locally has none
_NOT_SERVED = ("grade", "classify")  # prompts that no request uses
_REVISION = "revision of "

_CODE = "signal code"  # in format 1, a hash of source files in place of the versions

BEHAVIOUR = frozenset({*VERSIONS, _CODE})  # the entries that an upgrade changes, and no setting does


def manifest(route: Route) -> dict[str, str]:
    """The route's identity, entry by entry, so that a result can name the entries that changed."""
    paths, checkers = (route, *route.paths), route.checkers
    plugins = [*route.verifiers, *route.tool_verifiers, *(signal.use for signal in route.signals.values())]
    parts: dict[str, object] = {
        "model": [_model(path) for path in paths],
        "judge": [route.judge and _model(route.judge), route.verdict],
        "prompts": [
            [path.prompt(name) for name in PLACEHOLDERS if name not in _NOT_SERVED] for path in paths
        ],
        "prompt_version": str(route.prompt_version),
        "sampling settings": [
            route.samples,
            route.seed,
            [(path.temperature, path.answer_tokens) for path in paths],
            *sorted(route.shaping_params.items()),
        ],
        "checkers": [checkers.nli, checkers.multilingual, checkers.reader],
        "retriever": [checkers.embedder, route.passages],
        "signals": [
            [plugin_identity(name) for name in plugins],
            {name: (signal.weight, signal.centre) for name, signal in route.signals.items()},
            route.tiny_prm and route.tiny_prm.model_dump(),
            route.novelty,
            route.full_review,
            route.show_conflicts,
        ],
        "known limitations": sorted(route.known_limitations),
        "stakes": route.high_stakes,
        "caps": [route.budget.max_tokens, route.budget.timeout_s],
        "grader": [
            route.grader if isinstance(route.grader, str) else [_model(route.grader), route.prompt("grade")],
            GRADING_VERSION,
        ],
    }
    settings = [route.judge_when, route.revise, route.local_checks]
    if route.judges_claims or checkers.grounding or settings != ["auto", "auto", True]:
        own = checkers.grounding and own_checker(checkers.grounding).identity
        parts[CHECKING] = [route.judges_claims and ClaimsJudge(route).identity, own, *settings]
    if route.retriever:
        parts["retriever function"] = plugin_identity(route.retriever)
    settings_by_name = {name: hashed(part)[:16] for name, part in parts.items()}
    return settings_by_name | _versions(route) | _revisions(route)


def changed(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The names of the entries that differ between a stored manifest, of either format, and a current one."""
    # A version or revision that only one lists is of a part or model that the other could not use.
    return [
        name
        for name in {**then, **now}
        if then.get(name) != now.get(name)
        and ((name in then and name in now) or not (name in VERSIONS or name.startswith(_REVISION)))
    ]


def recordings_id(entries: Mapping[str, str]) -> str:
    """What recordings are filed under: a hash of the manifest without the grader, which only marks them."""
    return hashed({name: value for name, value in entries.items() if name != "grader"})[:16]


def regime_id(entries: Mapping[str, str], certificate: str | None) -> str:
    """What measurements and interventions are filed under. Another model or certificate starts afresh."""
    return hashed([entries["model"], certificate])[:16]


def _versions(route: Route) -> dict[str, str]:
    """The versions of the parts that the route can use."""
    is_used = {
        "grounding checks": route.local_checks,
        "verifiers": bool(route.verifiers or route.tool_verifiers),
    }
    return {name: str(version) for name, version in VERSIONS.items() if is_used.get(name, True)}


def _revisions(route: Route) -> dict[str, str]:
    """The revision of each local model. A hosted model's cannot be known, and its name stands for it."""
    endpoints = (route, *route.paths, *filter(None, [route.judge]))
    names = [one.model.removeprefix("local/") for one in endpoints if one.model.startswith("local/")]
    names += route.checkers.local_models.values()
    names += [route.tiny_prm.embedder] if route.tiny_prm and route.tiny_prm.embedder else []
    found: dict[str, str] = {}
    for name in dict.fromkeys(names) if route.local_checks else ():
        key = _REVISION + Path(name).name  # a folder's place on this machine is no part of a certificate
        if own := revision(name):
            found[key] = f"{found.get(key, '')} {own}".strip()
    return found


def _model(endpoint: Endpoint) -> list[str]:
    usual = os.environ.get("OPENAI_BASE_URL") if endpoint.model.startswith("openai/") else None
    return [endpoint.model, (endpoint.base_url or usual or "").strip().rstrip("/")]
