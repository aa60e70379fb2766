"""The console as an app: its files, its endpoints, and the headers that confine its pages."""

import json
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from mstack.console import answers, certificates, labels
from mstack.console.access import VARIABLES, Access
from mstack.console.context import Caller, Console, Json, console_of
from mstack.errors import InputError, MStackError
from mstack.serve import guards
from mstack.serve.guards import Refusal
from mstack.stack import Stack
from mstack.store.draws import kinds

PATH = "/console"

_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
# Not from `mimetypes`: on Windows that may call a script plain text, which a browser then refuses to run.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_CONFINED = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'"
)
# Trusted types make the browser refuse any string that would be read as markup.
_POLICY = f"{_CONFINED}; style-src 'self'; require-trusted-types-for 'script'; trusted-types 'none'"
# The report is one file with its own styles, which the server has escaped.
_REPORT_POLICY = f"{_CONFINED}; style-src 'self' 'unsafe-inline'"
_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class _Escaped(JSONResponse):
    """JSON in ASCII, as a logged tool call may hold half of a surrogate pair, which UTF-8 cannot."""

    def render(self, content: object) -> bytes:
        return json.dumps(content, allow_nan=False).encode()


def create(stack: Stack, access: Access) -> FastAPI:
    """Build the console's app. Its pages use relative addresses, so it can be mounted at any path."""
    app = FastAPI(openapi_url=None, default_response_class=_Escaped)
    app.state.console = Console(stack, access)
    app.middleware("http")(_confined)
    for kind in (Refusal, MStackError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _refused)
    app.get("/api/session")(_session)
    for part in (labels, answers, certificates):
        app.include_router(part.router, prefix="/api")
    app.get("/")(lambda: _file("index.html"))
    app.get("/{name}")(_file)
    return app


def mount(server: FastAPI, stack: Stack, api_keys: Sequence[str]) -> None:
    """Add the console to `mstack serve`, if it has keys of its own.

    An API key reads only its own requests, so it never opens the console, which shows everyone's.
    """
    if (access := Access.from_environment(api_keys)).people:
        server.mount(PATH, create(stack, access))
    else:

        @server.get(f"{PATH}/", include_in_schema=False)
        def is_off() -> None:
            raise Refusal(404, f"The console is off. To turn it on, set {' or '.join(VARIABLES.values())}.")


def _session(person: Caller, console: Annotated[Console, Depends(console_of)]) -> Json:
    """Say who is signed in, and list each route with each kind of request that it has served."""
    served = {name: kinds(console.stack.log, name) for name in console.routes}
    named = console.stack.config.routes or {"default"}
    routes = [
        {"name": name, "kind": kind, "has_traffic": bool(own)}
        for name, own in served.items()
        for kind in own or ["answer"] * (name in named)
    ]
    return {"role": person.role, "name": person.name, "routes": routes}


def _file(name: str) -> Response:
    if not (path := _FILES.get(name)):
        raise Refusal(404, "The console has no such page.")
    headers = {"content-security-policy": _REPORT_POLICY} if name == "report.html" else {}
    return Response(path.read_bytes(), media_type=_TYPES[path.suffix], headers=headers)


async def _confined(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await respond(request)
    response.headers.update(_HEADERS)
    response.headers.setdefault("content-security-policy", _POLICY)
    return response


async def _refused(request: Request, error: Exception) -> JSONResponse:
    """Word an error for the page. A server fault may name files, so only an admin is told its cause."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        error = InputError(f"{first['loc'][-1]}: {first['msg']}.")
    found = (
        Refusal(error.status_code, error.detail)
        if isinstance(error, HTTPException)
        else guards.refusal_for(error)
    )
    person = getattr(request.state, "person", None)
    if isinstance(error, MStackError) and person and person.role == "admin":
        found = Refusal(found.status, str(error))
    return _Escaped({"error": {"message": found.message, "code": found.code}}, found.status)
