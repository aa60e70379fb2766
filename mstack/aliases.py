"""Import paths of earlier releases, each of which leads to the module that now does its job.

The public names in tests/data/interface.txt are found there. Internal ones may have been renamed.
"""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "actions": "loop.moves",
    "actions.assess": "loop.moves.assess",
    "actions.disputes": "conversation.disputes",
    "actions.phrasing": "conversation.replies",
    "actions.probes": "health.probes",
    "actions.programs": "loop.moves.programs",
    "actions.repair": "loop.moves.repair",
    "actions.retrieve": "loop.moves.retrieve",
    "actions.review": "loop.moves.full_review",
    "actions.revise": "loop.moves.revise",
    "actions.sample": "loop.moves.sample",
    "actions.second_look": "health.second_look",
    "actions.tools": "loop.moves.tools",
    "actions.verifiers": "loop.moves.verifiers",
    "actions.verify": "loop.moves.verify",
    "actions.views": "loop.moves.views",
    "calibrate": "learn.calibrate",
    "cli.review": "cli.labelling",
    "cluster.desk": "cluster.dispatcher",
    "cluster.line": "cluster.channel",
    "control.corrections": "health.corrections",
    "control.review": "control.full_review",
    "conversation": "conversation.turns",
    "ending": "loop.ending",
    "engine": "loop.engine",
    "evaluate.arithmetic": "evaluate.verifiers.arithmetic",
    "evaluate.beliefs": "conversation.beliefs",
    "evaluate.code": "evaluate.verifiers.code",
    "evaluate.conditions": "agents.conditions",
    "evaluate.conflicts": "conversation.conflicts",
    "evaluate.doses": "evaluate.verifiers.doses",
    "evaluate.equations": "evaluate.verifiers.equations",
    "evaluate.formulas": "evaluate.verifiers.formulas",
    "evaluate.grounding": "evaluate.local.grounding",
    "evaluate.imports": "evaluate.verifiers.imports",
    "evaluate.plan_format": "agents.plan_format",
    "evaluate.plans": "agents.plans",
    "evaluate.prm": "evaluate.judge.prm",
    "evaluate.relevance": "evaluate.local.relevance",
    "evaluate.self_review": "evaluate.judge.self_review",
    "evaluate.values": "agents.values",
    "evaluate.windows": "evaluate.local.windows",
    "evaluate.words": "evaluate.local.words",
    "integrations.sources": "loop.message_sources",
    "learn.calibration": "learn.certify.calibration",
    "learn.certify": "learn.certify.threshold",
    "learn.changes": "learn.proposals.changes",
    "learn.distil": "learn.fit.distil",
    "learn.drift": "learn.drift.watch",
    "learn.estimation": "learn.fit.estimation",
    "learn.figures": "learn.labels.figures",
    "learn.fingerprint": "learn.identity",
    "learn.graders": "learn.labels.graders",
    "learn.health": "health.figures",
    "learn.interventions": "health.interventions",
    "learn.known": "learn.traffic",
    "learn.logistic": "learn.fit.logistic",
    "learn.match": "learn.labels.match",
    "learn.mentions": "learn.labels.mentions",
    "learn.numeric": "learn.labels.numeric",
    "learn.online": "learn.certify.choice",
    "learn.outcomes": "learn.labels.outcomes",
    "learn.planning": "learn.fit.planning",
    "learn.replay": "learn.fit.replay",
    "learn.solver": "learn.fit.solver",
    "learn.standing": "learn.certify.serving",
    "learn.testing": "learn.certify.testing",
    "learn.track": "learn.track_record",
    "monitor.biases": "health.biases",
    "monitor.drift": "learn.drift.martingale",
    "monitor.user": "conversation.user",
    "offline": "learn",
    "offline.certifier": "learn.certify.certifier",
    "offline.checkup": "health.checkup",
    "offline.collect": "learn.collect",
    "offline.examples": "learn.labels.examples",
    "offline.proposal": "learn.proposals.proposal",
    "offline.proposals": "learn.proposals.manage",
    "offline.proposing": "learn.proposals.proposing",
    "offline.report": "learn.certify.report",
    "offline.review": "learn.labels.labelling",
    "offline.sheet": "learn.labels.sheet",
    "pipeline": "loop.run",
    "probing": "health.probing",
    "recorder": "learn.recorder",
    "reviewing": "agents.step_review",
    "simulate": "agents.simulator",
    "store.scratch": "agents.scratch",
    "text.claims": "text.claims.splitting",
    "text.clauses": "text.claims.clauses",
    "text.corpus": "text.documents.corpus",
    "text.documents": "text.documents.sources",
    "text.edits": "text.claims.edits",
    "text.extract": "text.documents.extract",
    "text.folders": "text.documents.folders",
    "text.followups": "conversation.followups",
    "text.index": "text.documents.index",
    "text.smalltalk": "text.claims.smalltalk",
    "text.stances": "text.claims.stances",
    "text.statements": "text.documents.statements",
    "text.steps": "text.claims.steps",
}


def forwarding(old: str) -> Callable[[str], Any]:
    """A module `__getattr__` that looks for names in the place that the module `old` has moved to."""

    def find(name: str) -> Any:
        if name.startswith("__") or importlib.util.find_spec(f"{old}.{name}"):
            raise AttributeError(f"module '{old}' has no attribute '{name}'")  # Python then imports it
        return getattr(importlib.import_module(f"mstack.{MOVED[old.removeprefix('mstack.')]}"), name)

    return find


class _Finder:
    """Python asks it last, so it sees only the paths that have no file."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_moved = name.startswith("mstack.") and name.removeprefix("mstack.") in MOVED
        return ModuleSpec(name, self, is_package=True) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = forwarding(module.__name__)


def install() -> None:
    sys.meta_path.append(_Finder())
