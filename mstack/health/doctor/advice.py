"""What `mstack doctor` says to change, given what its trials showed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from mstack.config import Route
from mstack.health.doctor.trials import Cost, Model

_HEADROOM = 4  # a real request is longer than the sample, and may be revised and judged again
_MUCH_REASONING = 100  # tokens before a one-word reply


@dataclass(frozen=True)
class Advice:
    """One thing to change. After an `error`, requests fail or go wrong. A `hint` may save cost or replies."""

    level: Literal["error", "hint"]
    text: str
    setting: str | None = None  # the route's key that bears on it


def advice_on(route: Route, models: list[Model], request: Cost | None) -> Iterator[Advice]:
    """Yield the advice on a route's settings, on each of its models, and on the sample request."""
    if route.model.startswith("local/"):
        text = f"{route.model} runs on this machine, and was not tried. To try a hosted one, pass --model."
        yield Advice("hint", text, "model")
    if not (route.has_judge(generates=True) and route.judges_claims):
        text = (
            "No hosted judge reads this route's claims, so the cost of that was not measured. The local "
            "checks alone withhold most long, friendly replies, right or wrong."
        )
        yield Advice("hint", text, "judge")
    elif not route.judges:
        text = "mstack.check and the LiteLLM guardrail call only a judge that the route names. Name one."
        yield Advice("hint", text, "judge")
    for model in models:
        yield from _on_model(route, model)
    if request:
        yield from _on_request(route, request)


def _on_model(route: Route, model: Model) -> Iterator[Advice]:
    name, answers = model.model, "answers" in model.roles
    if model.error:
        yield Advice("error", model.error, "model" if answers else "judge")
        return
    if why := model.failures.get("judging"):
        yield Advice("error", f"{name} gave no verdict. {why}", "judge")
    if model.passes_right is False:
        yield Advice(
            "error", f"{name} withheld a reply that copies its source. Name a stronger judge.", "judge"
        )
    if model.withholds_wrong is False:
        yield Advice(
            "error", f"{name} passed 90 days where the source says 14. Name a stronger judge.", "judge"
        )
    if why := model.failures.get("stream"):
        yield Advice("hint", f"A stream failed, so release can only be checked. {why}", "release")
    if answers and (why := model.failures.get("tools")):
        yield Advice("hint", f"A request with tools failed. {why}", "model")
    if "judges" in model.roles and not model.supports["json_schema"]:
        text = f"{name} takes no JSON schema, so more of its verdicts may be unreadable, and asked for again."
        yield Advice("hint", text, "judge")
    if answers and not model.supports["n"] and route.sample_sizes[-1] > 1:
        text = f"{name} gives one sample a call, so each further sample pays for the prompt again."
        yield Advice("hint", text, "samples")
    if not model.supports["usage"]:
        yield Advice("hint", f"{name} reports no usage, so its tokens and costs are estimates.")
    if not model.has_price:
        text = (
            f"Set price: {{input: ..., output: ...}} for {name}, in dollars a million tokens, to see costs."
        )
        yield Advice("hint", text, "price")
    if model.reasoning_tokens > _MUCH_REASONING and "reasoning_effort" not in route.params:
        text = (
            f"{name} reasoned for {model.reasoning_tokens:,} billed tokens to say one word. If it takes "
            "params: {reasoning_effort: low}, that costs less; check that its verdicts stay as good."
        )
        yield Advice("hint", text, "params")


def _on_request(route: Route, request: Cost) -> Iterator[Advice]:
    if request.error:
        yield Advice("error", f"The sample request failed. {request.error}")
        return
    if request.action != "emit":
        yield Advice("error", f"The answer to the sample question was withheld. {request.reason}")
    tokens, budget = request.prompt_tokens + request.completion_tokens, route.budget
    for key, used, cap, took in (
        ("timeout_s", request.seconds, budget.timeout_s, f"{request.seconds:.1f} s"),
        ("max_tokens", tokens, budget.max_tokens, f"{tokens:,} tokens"),
    ):
        if used * _HEADROOM > cap:
            text = f"The short sample took {took}, of a cap of {cap:,g}. Raise it, or real ones may hit it."
            yield Advice("hint", text, f"budget.{key}")
