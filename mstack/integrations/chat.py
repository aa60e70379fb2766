"""Reading a chat-completions request and deciding on it. The wrapper and the server share this."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mstack.config import Route
from mstack.config.route import OWN_PARAMS
from mstack.episode import Sample
from mstack.errors import InputError
from mstack.learn.engine import LearningEngine
from mstack.loop.engine import Caller
from mstack.loop.message_sources import with_message_sources
from mstack.request import Request, answer_request
from mstack.result import Result

MOST_CHOICES = 16

Decided = tuple[Result, Sample]


class Options(BaseModel):
    """What a caller may put under `mstack`, beside OpenAI's own fields."""

    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)
    context: Any = Field(default=None, description='Text, or a list of texts and {"id", "text"} objects.')
    stakes: Literal["low", "normal", "high"] | Annotated[float, Field(ge=0, le=1)] | None = None


class Body(BaseModel):
    """The fields of OpenAI's request that M-Stack reads. The others go to the model as they are."""

    model_config = ConfigDict(extra="allow", strict=True, allow_inf_nan=False)
    model: str
    messages: list[dict[str, Any]] = Field(min_length=1)
    n: int | None = Field(None, ge=1, le=MOST_CHOICES)
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    seed: int | None = None
    stop: str | list[str] | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = Field(None, ge=0, le=20)
    response_format: dict[str, Any] | None = None
    tools: list[dict[str, Any]] | None = None
    mstack: Options | None = None


def explained(error: ValidationError) -> InputError:
    """Return an InputError that names the first invalid field."""
    first = error.errors(include_input=False)[0]
    return InputError(f"{'.'.join(map(str, first['loc'])) or 'The body'}: {first['msg']}.")


def parsed(body: Mapping[str, Any]) -> Body:
    """Validate a request's body. Raise InputError if a field is invalid."""
    try:
        return Body.model_validate(body)
    except ValidationError as error:
        raise explained(error) from None


@dataclass(frozen=True)
class Chat:
    """A chat-completions request, with the M-Stack request and the named route that will serve it."""

    body: Body
    request: Request
    name: str
    route: Route  # with the caller's settings, so that they are part of its manifest


def read_chat(
    engine: LearningEngine, body: Body, name: str, route: Route, learnt: Route | None = None
) -> Chat:
    """Turn a body into a request, and apply its sampling settings to the route.

    It reads the registry, unless it is given the route with its approved changes as `learnt`. It lists the
    files of the body's context or of the route.
    """
    options = body.mstack or Options()
    request = answer_request(body.messages, options.context, options.stakes)
    if (body.model_extra or {}).get("functions"):
        raise InputError("functions is not supported. Use tools, which replaced it.")
    learnt = learnt or engine.changes.applied(name, route)  # approved beliefs are sources too
    request = with_message_sources(request, learnt)
    params = body.model_dump(
        exclude={*OWN_PARAMS, "mstack", "temperature", "top_logprobs"}, exclude_none=True
    )
    params |= {"temperature": 0} if body.temperature == 0 else {}
    params |= {"top_logprobs": body.top_logprobs} if (body.top_logprobs or 0) > 5 else {}
    given = {"temperature": body.temperature, "answer_tokens": body.max_completion_tokens or body.max_tokens}
    own: dict[str, Any] = {key: value for key, value in given.items() if value}
    own |= {
        "paths": tuple(path.model_copy(update=own) for path in route.paths),
        "params": {k: v for k, v in route.params.items() if not (k == "temperature" and body.temperature)}
        | params,
    }
    return Chat(
        body, request, name, route.model_copy(update=own | ({} if body.seed is None else {"seed": body.seed}))
    )


async def decide(engine: LearningEngine, chat: Chat, caller: Caller) -> list[Decided]:
    """Run each of the `n` choices as a request of its own, and return their results and samples."""
    callers = [
        caller,
        *(Caller(owner=caller.owner, provider=caller.provider) for _ in range((chat.body.n or 1) - 1)),
    ]
    seed = chat.route.seed
    routes = [
        chat.route.model_copy(update={"seed": None if seed is None else seed + i})
        for i in range(len(callers))
    ]
    return await together(
        engine.decide(chat.request, chat.name, route, one) for route, one in zip(routes, callers, strict=True)
    )


async def together(decisions: Iterable[Awaitable[Decided]]) -> list[Decided]:
    """Await the decisions at once. If one fails, cancel the others so that they stop spending."""
    tasks = list(map(asyncio.ensure_future, decisions))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            if not task.cancelling():  # a second cancel would cut off its entry in the log
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
