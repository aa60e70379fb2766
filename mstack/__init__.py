"""M-Stack: a cited answer or an honest abstention, in place of a chat call."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from mstack import aliases
from mstack.errors import ConfigError, InputError, MStackError, OutOfTime, ProviderError, StoreError
from mstack.runtime.imports import collector_paused
from mstack.version import __version__

if TYPE_CHECKING:
    from mstack import classify
    from mstack.agents.plans import PlanCheck, verify_plan
    from mstack.agents.simulator import Simulator
    from mstack.agents.step_review import StepReview
    from mstack.api import aanswer, acheck, afeedback, answer, check, feedback, wrap
    from mstack.conversation.turns import Conversation
    from mstack.episode import Candidate, Citation, Claim, Review, Step
    from mstack.evaluate.checker import Checker, Evidence, Findings
    from mstack.health.figures import Health
    from mstack.learn.certify.ladder import Ladder
    from mstack.learn.certify.threshold import Certificate, certify
    from mstack.loop.handoff import Withheld
    from mstack.result import Conflict, Discrepancy, Event, Guarantee, Result, Usage
    from mstack.stack import Stack
    from mstack.text.documents.extract import extract

aliases.install()

# These load on first use, which keeps `import mstack` and `mstack --help` instant.
_LAZY = {
    "api": ("aanswer", "acheck", "afeedback", "answer", "check", "feedback", "wrap"),
    "conversation.turns": ("Conversation",),
    "episode": ("Candidate", "Citation", "Claim", "Review", "Step"),
    "evaluate.checker": ("Checker", "Evidence", "Findings"),
    "agents.plans": ("PlanCheck", "verify_plan"),
    "learn.certify.ladder": ("Ladder",),
    "learn.certify.threshold": ("Certificate", "certify"),
    "health.figures": ("Health",),
    "loop.handoff": ("Withheld",),
    "result": ("Conflict", "Discrepancy", "Event", "Guarantee", "Result", "Usage"),
    "agents.step_review": ("StepReview",),
    "agents.simulator": ("Simulator",),
    "stack": ("Stack",),
    "text.documents.extract": ("extract",),
}

__all__ = [
    "Candidate", "Certificate", "Checker", "Citation", "Claim", "ConfigError", "Conflict", "Conversation",
    "Discrepancy", "Event", "Evidence", "Findings", "Guarantee", "Health", "InputError", "Ladder",
    "MStackError", "OutOfTime", "PlanCheck", "ProviderError", "Result", "Review", "Simulator", "Stack",
    "Step", "StepReview", "StoreError", "Usage", "Withheld", "__version__",
    "aanswer", "acheck", "afeedback", "answer",
    "certify", "check", "classify", "extract", "feedback", "verify_plan", "wrap",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "classify":
        return importlib.import_module("mstack.classify")
    for module, names in _LAZY.items():
        if name in names:
            with collector_paused():
                globals()[name] = getattr(importlib.import_module(f"mstack.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'mstack' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
