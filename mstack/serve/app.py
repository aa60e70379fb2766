"""The HTTP endpoints of `mstack serve`."""

import asyncio
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeVar

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from mstack.console import app as console
from mstack.errors import InputError, MStackError
from mstack.integrations import history, shadow
from mstack.integrations.chat import Body, explained
from mstack.integrations.completions import without_notes
from mstack.integrations.dialects import CHAT, MESSAGES, RESPONSES, Dialect
from mstack.loop.engine import Caller
from mstack.loop.moves.retrieve import documents_problem
from mstack.providers.replies import Json
from mstack.request import check_request
from mstack.runtime.short import in_thread_if_long, size_of_json
from mstack.runtime.threads import hand_over
from mstack.serve import guards
from mstack.serve.answering import Answering, route_named
from mstack.serve.fields import validated
from mstack.serve.flow import Flow, outcome
from mstack.serve.guards import Refusal
from mstack.serve.metrics import HealthGauges
from mstack.serve.readiness import Readiness, Refusing, admit
from mstack.stack import Stack
from mstack.version import __version__

Form = TypeVar("Form", bound=BaseModel)

DRAIN_S = 60  # the seconds that a shutdown waits for work in progress


class Check(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    model: str | None = Field(None, description="A route. It may be left out if there is just one.")
    response: str
    query: str | list[dict[str, Any]] | None = None
    context: str | list[str | dict[str, Any]] | None = Field(
        None, description="Always text, and never a path."
    )
    samples: list[str] | None = None


class Feedback(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    id: str
    correct: bool | None = None
    reference: str | list[str] | None = None


def _request_body(form: type[BaseModel]) -> Json:
    """The OpenAPI description of a request body.

    FastAPI cannot work it out, as bodies are read by hand, under limits.
    """
    schema = form.model_json_schema(ref_template="#/components/schemas/{model}")
    for inner, spelt in schema.pop("$defs", {}).items():
        schema["properties"] = {
            k: spelt if inner in str(v.get("anyOf")) else v for k, v in schema["properties"].items()
        }
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


async def _read(request: Request, form: type[Form]) -> Form:
    try:
        return form.model_validate(await guards.json_of(request))
    except ValidationError as error:
        raise explained(error) from None


def create(stack: Stack, keys: Sequence[str], max_in_progress: int, warms: bool = False) -> FastAPI:
    """Build the app that serves a stack's routes.

    `keys` are the accepted API keys, and `max_in_progress` is the most requests that may be in progress.
    With `warms`, the routes' models load as soon as the app starts, and it is not ready until they have.
    """
    flow, routes = Flow(max_in_progress), dict(stack.config.routes) or {"default": stack.config.defaults}
    flow.metrics.registry.register(HealthGauges(stack.engine, routes))
    answering = Answering(stack.engine, flow.metrics.count)
    readiness = Readiness(stack.engine, routes, warms)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        warming = asyncio.create_task(readiness.warm())
        yield
        warming.cancel()
        await asyncio.to_thread(shadow.finish, DRAIN_S)
        await hand_over(stack.engine.finish_background())

    app = FastAPI(title="M-Stack", version=__version__, lifespan=lifespan, redoc_url=None)

    async def owner(request: Request, _: Annotated[Any, Depends(HTTPBearer(auto_error=False))]) -> str | None:
        return guards.owner_of(request, keys)

    Owner = Annotated[str | None, Depends(owner)]

    async def refuse(request: Request, error: Exception) -> JSONResponse:
        found = (
            Refusal(error.status_code, error.detail)
            if isinstance(error, HTTPException)
            else guards.refusal_for(error)
        )
        flow.metrics.refusals.labels(found.status).inc()
        body = found.body(MESSAGES if request.url.path.startswith(MESSAGES.path) else CHAT)
        return JSONResponse(body, found.status, found.headers)

    for kind in (Refusal, MStackError, HTTPException, Exception):
        app.add_exception_handler(kind, refuse)

    def own_row(id: str, owner: str | None) -> Json:
        """The caller's logged request of this id. Another key's gets the same 404 as a missing one."""
        link = history.link_of(stack.log, id) if id.startswith("resp_") else None
        id = link.request if link else id.removeprefix("chatcmpl-")
        try:
            row = stack.log.get(id)
            if row["request"].get("owner") == owner:
                return row
        except InputError:
            pass
        raise Refusal(404, f"No request of yours has the id '{id[:100]}'.", "request_not_found")

    async def answer(request: Request, dialect: Dialect, owner: str | None) -> Response:
        body = await guards.json_of(request)
        name, parts, headers = route_named(routes, body.get("model")), asyncio.Queue[Json](), dict[str, str]()
        route, betas = routes[name], request.headers.get("anthropic-beta")
        is_litellm = any(path.model.startswith("litellm/") for path in (route, *route.paths))
        fetches = is_litellm and not answering.is_native(route, dialect)

        async def work() -> None:
            size = size_of_json(body) if dialect is CHAT else math.inf  # a translation may read a PDF
            valid, chat = await in_thread_if_long(size, validated, body, dialect, fetches)
            admit(route, chat)
            await answering.answer(name, route, dialect, valid, chat, owner, betas, parts.put_nowait, headers)

        task = flow.begin(request, work())
        if body.get("stream"):
            return await flow.stream(task, parts, dialect, headers)
        await outcome(task)
        reply = to_json(await parts.get(), inf_nan_mode="null")  # in a fifth of JSONResponse's time
        return Response(reply, headers=headers, media_type="application/json")

    @app.post("/v1/chat/completions", openapi_extra=_request_body(Body))
    async def chat_completions(request: Request, owner: Owner) -> Response:
        """As OpenAI's. `model` names a route, or the model that one serves. The result is in `mstack`."""
        return await answer(request, CHAT, owner)

    @app.post("/v1/responses")
    async def responses(request: Request, owner: Owner) -> Response:
        """As OpenAI's Responses API, with `model` and `mstack` as for chat."""
        return await answer(request, RESPONSES, owner)

    @app.post(MESSAGES.path)
    async def messages(request: Request, owner: Owner) -> Response:
        """As Anthropic's Messages API, with `model` and `mstack` as for chat."""
        return await answer(request, MESSAGES, owner)

    @app.post(f"{MESSAGES.path}/count_tokens")
    async def count_tokens(request: Request, owner: Owner) -> Json:
        """As Anthropic's. It is an estimate, unless the route's model is one of theirs."""
        body = await guards.json_of(request)
        route = routes[route_named(routes, body.get("model"))]
        valid, _ = await asyncio.to_thread(validated, body, MESSAGES, False)
        return {"input_tokens": await answering.count_tokens(route, valid)}

    @app.post("/v1/check", openapi_extra=_request_body(Check))
    async def check(request: Request, owner: Owner) -> Response:
        """Check an answer that already exists."""
        body = await _read(request, Check)
        name = route_named(routes, body.model or (next(iter(routes)) if len(routes) == 1 else "default"))
        route = routes[name]
        if not (route.local_checks or route.has_judge(False) or route.checkers.grounding):
            raise Refusal(400, f"The route '{name}' has no local checks, and names no judge to check with.")

        async def work() -> Json:
            asked = await asyncio.to_thread(
                check_request, body.response, body.query, body.context, body.samples
            )
            caller = Caller(owner=owner, hook=Refusing())
            result, _ = await hand_over(stack.engine.decide(asked, name, route, caller))
            flow.metrics.count(result)
            return without_notes(result).to_dict()

        return JSONResponse(await outcome(flow.begin(request, work())))

    @app.post("/v1/feedback", openapi_extra=_request_body(Feedback))
    async def feedback(request: Request, owner: Owner) -> Json:
        """Say whether an answer was right, or what the right answer is."""
        body = await _read(request, Feedback)
        row = await asyncio.to_thread(own_row, body.id, owner)
        await stack.afeedback(row["id"], body.correct, reference=body.reference)
        return {"id": row["id"], "recorded": True}

    @app.get("/v1/requests/{id}")
    def result(id: str, owner: Owner) -> Json:
        """A logged result, such as a shadow decision, with its feedback."""
        row = own_row(id, owner)
        hidden = {"reason": "The request failed."} if row["action"] == "error" else {}
        trace = [move | {"notes": []} for move in row["result"]["trace"]]
        return {**row["result"], **hidden, "trace": trace, "feedback": row["feedback"]}

    def model(name: str) -> Json:
        return {"id": name, "object": "model", "created": 0, "owned_by": "mstack"}

    @app.get("/v1/models")
    async def models(owner: Owner) -> Json:
        return {"object": "list", "data": list(map(model, routes))}

    @app.get("/v1/models/{name:path}")
    async def one_model(name: str, owner: Owner) -> Json:
        route_named(routes, name)
        return model(name)

    @app.get("/metrics")
    def metrics(owner: Owner) -> Response:
        return Response(generate_latest(flow.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health() -> Json:
        """The process is alive."""
        return {"status": "ok"}

    @app.get("/ready")
    def ready() -> Json:
        """The log can be read, the models are warm and keep up, and each route can read its documents."""
        try:
            stack.log.kept(["ready"])
        except MStackError:
            raise Refusal(503, "The log cannot be used.") from None
        if flow.is_full:
            raise Refusal(503, "The queue is full.", retry_after=1)
        if unready := readiness.problem():
            raise Refusal(503, str(unready), retry_after=unready.retry_after)
        for name, route in routes.items():
            if documents_problem(stack.engine.index, route):  # which names files, and this needs no key
                raise Refusal(503, f"The route '{name}' cannot read its documents. mstack docs says why.")
        return {"status": "ready"}

    console.mount(app, stack, keys)
    return app
