"""The calls that `mstack doctor` makes, and what they show."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from mstack.config import Endpoint, Route
from mstack.episode import Sample
from mstack.errors import MStackError
from mstack.loop.engine import Engine
from mstack.providers.base import Call, Completion
from mstack.providers.carried import carried, server_of
from mstack.providers.replies import usage_of
from mstack.request import Request, answer_request, check_request
from mstack.result import Result
from mstack.runtime.clock import Clock

SOURCE = (
    "Refunds are paid within 14 days of the day that we receive the item. Opened software cannot be "
    "returned. Delivery is free on orders over 50 pounds, and otherwise costs 4 pounds."
)
QUESTION = "How long does a refund take?"
RIGHT, WRONG = (
    f"Refunds are paid within {days} days of the day that we receive the item." for days in (14, 90)
)

_CAP = 2000  # tokens of a trial's reply, with room for a reasoning model to think
_WORD = [{"role": "user", "content": "Reply with the word ready."}]
_JSON = [{"role": "user", "content": 'Reply with the JSON {"ready": true}.'}]
_SCHEMA = {
    "type": "object",
    "properties": {"ready": {"type": "boolean"}},
    "required": ["ready"],
    "additionalProperties": False,
}
_USE_IT = [{"role": "user", "content": "Call the tool get_ready."}]
_TOOL = {
    "type": "function",
    "function": {"name": "get_ready", "parameters": {"type": "object", "properties": {}}},
}
# The settings that shape a request's calls. The others need the user's own text, or a local model.
_KEPT = (
    *Endpoint.model_fields,
    *("judge", "fallback_judges", "judge_is_private", "verdict", "revise", "prompts", "params"),
    *("temperature", "answer_tokens", "samples", "high_stakes", "budget"),
)


@dataclass
class Model:
    """What the trials showed of one hosted model."""

    model: str
    base_url: str | None
    roles: list[str]  # "answers", "judges" or both
    error: str | None = None  # why it gave no reply
    seconds: float | None = None  # for a one-word reply
    reasoning_tokens: int = 0  # before that word
    has_price: bool = False
    supports: dict[str, bool] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # the error for a feature, or for "judging"
    passes_right: bool | None = None  # as a judge; None if it was not tried, or gave no verdict
    withholds_wrong: bool | None = None


@dataclass(frozen=True)
class Cost:
    """One request that the route's model answered and its judge read, or the error that ended it."""

    error: str | None = None
    action: str | None = None
    reason: str | None = None
    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    dollars: float | None = None
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)


class Trials:
    """Makes the calls for one route, one at a time, and counts their tokens."""

    def __init__(self, engine: Engine, route: Route) -> None:
        self._engine, self._route, self.tokens = engine, route, 0
        self._plain = Route().model_copy(
            update={name: getattr(route, name) for name in _KEPT} | {"local_checks": False}
        )

    async def models(self) -> list[Model]:
        """Try each hosted model that answers or judges."""
        route, found = self._route, dict[Endpoint, Model]()
        answering = [path.endpoint() for path in route.paths or (route,)]
        judging = (route.judges or [route.endpoint()]) if route.has_judge(generates=True) else []
        for role, endpoints in (("answers", answering), ("judges", judging)):
            for endpoint in dict.fromkeys(one for one in endpoints if not one.model.startswith("local/")):
                found.setdefault(endpoint, Model(endpoint.model, endpoint.base_url, [])).roles.append(role)
        for endpoint, model in found.items():
            try:
                await self._basics(endpoint, model)
            except MStackError as error:
                model.error = str(error)
                continue
            await self._features(endpoint, model)
            if "judges" in model.roles and route.judges_claims:
                await self._judging(endpoint, model)
        return list(found.values())

    async def _call(self, endpoint: Endpoint, call: Call) -> tuple[Completion, float]:
        """Make one call with the route's privacy settings. Return its completion and its seconds."""
        kept = carried(self._route.params, server_of(endpoint) == server_of(self._route))
        call = replace(call, params={**kept, **call.params})
        clock = Clock(self._route.budget.timeout_s)
        done = await clock.within(self._engine.provider(endpoint).complete(call, clock))
        self.tokens += done.prompt_tokens + done.completion_tokens
        if any(sample.ending == "failed" for sample in done.samples):
            raise MStackError(f"{endpoint.model} failed: the reply ended in an error.")
        return done, clock.charged()

    async def _basics(self, endpoint: Endpoint, model: Model) -> None:
        """Ask for two samples with every optional parameter. The provider drops what the server refuses."""
        done, model.seconds = await self._call(
            endpoint, Call(_WORD, 2, _CAP, self._route.temperature, seed=1)
        )
        first = done.samples[0]
        model.has_price = bool(endpoint.price) or done.cost is not None
        model.reasoning_tokens = _reasoning_tokens(first) // len(done.samples)
        model.supports = {
            "n": len(done.samples) == 2,
            "logprobs": bool(first.tokens),
            "temperature": "temperature" not in done.refused,
            "seed": "seed" not in done.refused,
            "usage": usage_of(dict(first.origin or {})) is not None,
        }

    async def _features(self, endpoint: Endpoint, model: Model) -> None:
        """Try a JSON schema, a tool and a stream, each in a call of its own."""
        one = Call(_WORD, 1, _CAP, self._route.temperature, greedy_first=True)
        for name, to, call in (
            ("json_schema", endpoint, replace(one, messages=_JSON, schema=_SCHEMA)),
            ("tools", endpoint, replace(one, messages=_USE_IT, params={"tools": [_TOOL]})),
            ("stream", endpoint.model_copy(update={"stream": True}), one),
        ):
            try:
                done, _ = await self._call(to, call)
            except MStackError as error:
                model.supports[name], model.failures[name] = False, str(error)
            else:
                is_ignored = name == "tools" and not done.samples[0].tool_calls
                model.supports[name] = not (is_ignored or "response_format" in done.refused)

    async def _judging(self, endpoint: Endpoint, model: Model) -> None:
        """Have this judge alone read one right reply and one wrong one."""
        route = self._plain.model_copy(
            update={"judge": endpoint, "fallback_judges": (), "high_stakes": False}
        )
        try:
            right, wrong = [
                await self._decide(check_request(reply, QUESTION, SOURCE, None), route)
                for reply in (RIGHT, WRONG)
            ]
        except MStackError as error:
            model.failures["judging"] = str(error)
            return
        if unread := [one for one in (right, wrong) if one.action == "abstain" and one.confidence is None]:
            model.failures["judging"] = unread[0].reason
        else:
            model.passes_right, model.withholds_wrong = right.action == "emit", wrong.action == "abstain"

    async def request(self, models: list[Model]) -> Cost | None:
        """Make one whole request, if the route has a hosted model and a judge that both replied."""
        working = {role for model in models if not model.error for role in model.roles}
        is_hosted = not self._route.model.startswith("local/")
        if not (is_hosted and self._route.judges_claims and len(working) == 2):
            return None
        try:
            result = await self._decide(answer_request(QUESTION, SOURCE, None), self._plain)
        except MStackError as error:
            return Cost(error=str(error))
        used, notes = result.usage, [note for event in result.trace for note in event.notes]
        tokens = used.calls, used.prompt_tokens, used.completion_tokens
        return Cost(
            None, result.action, result.reason, *tokens, used.cost, used.seconds, [*dict.fromkeys(notes)]
        )

    async def _decide(self, request: Request, route: Route) -> Result:
        try:
            result, _ = await self._engine.decide(request, "doctor", route)
        except MStackError as error:
            self.tokens += error.usage.total_tokens if error.usage else 0
            raise
        self.tokens += result.usage.total_tokens
        return result


def _reasoning_tokens(sample: Sample) -> int:
    details: Any = ((sample.origin or {}).get("usage") or {}).get("completion_tokens_details")
    count = details.get("reasoning_tokens") if isinstance(details, dict) else None
    return count if isinstance(count, int) else 0
