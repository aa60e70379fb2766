"""The parameters of the chat request that makes a call."""

from __future__ import annotations

from mstack.providers import quirks
from mstack.providers.base import UNCAPPED, Call
from mstack.providers.replies import Json


def params_of(call: Call, refused: set[quirks.Optional], streams: bool) -> Json:
    """The request for a call, without the parameters that the server refuses."""
    params: Json = {
        "messages": list(call.messages),
        **({"max_tokens": call.max_tokens} if call.max_tokens < UNCAPPED else {}),
        "temperature": call.temperature,
        "seed": call.seed,
        "logprobs": True,
        "top_logprobs": 5,
    }
    params |= call.params
    if call.schema:
        form = {"name": "verdict", "strict": True, "schema": call.schema}
        params |= {"temperature": 0, "response_format": {"type": "json_schema", "json_schema": form}}
        del params["logprobs"], params["top_logprobs"]
    if call.n > 1 or not call.greedy_first:  # samples at a temperature of 0 would agree for no reason
        params["temperature"] = call.temperature
    if call.n > 1:
        params["n"] = call.n
    if streams:
        params |= {"stream": True, "stream_options": {"include_usage": True}}
    for option in quirks.OPTIONAL:
        if option in refused and option.name in params:
            value = params.pop(option.name)
            if instead := option.replaced_by:  # a caller's own `user` stays
                params.setdefault(instead, f"mstack-{value}" if instead == "user" else value)
            for name in option.also_drops:
                params.pop(name, None)
    return params


def may_drop(option: quirks.Optional, call: Call) -> bool:
    """Whether a call can go without a parameter that the server refuses.

    A judge's JSON format can go, as its prompt describes it too. A caller's own format must be kept to.
    """
    if option.is_callers:
        return option.name in call.params and not call.is_answer
    return option.name != "response_format" or call.schema is not None


def value_of(option: quirks.Optional, call: Call) -> object:
    """The call's value for a parameter that a server may refuse at one value and take at another."""
    if option.name == "temperature":
        return call.temperature
    return call.params.get(option.name) if option.name in ("top_logprobs", "reasoning_effort") else None
