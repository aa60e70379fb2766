"""Starting `mstack console`."""

from __future__ import annotations

import contextlib
import threading
import webbrowser
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI
from fastapi.responses import RedirectResponse

from mstack.console.access import VARIABLES, Access
from mstack.console.app import PATH, create
from mstack.errors import InputError
from mstack.serve.guards import is_loopback
from mstack.serve.process import listen
from mstack.stack import Stack


def alone(stack: Stack, access: Access) -> FastAPI:
    """Build an app that holds only the console, at the path that it has under `mstack serve`."""
    app = FastAPI(openapi_url=None)
    app.mount(PATH, create(stack, access))
    app.get("/")(lambda: RedirectResponse(f".{PATH}/"))
    return app


def run(stack: Stack, host: str, port: int, opens: bool, tell: Callable[[str], None]) -> None:
    """Serve the console until interrupted, and show it in the user's browser if `opens`.

    `tell` is called with a line that gives the console's address.
    """
    access = Access.from_environment()
    if not (access.people or is_loopback(host)):
        raise InputError(f"To listen on {host}, set {' or '.join(VARIABLES.values())}, as name:key.")
    stack.log.open()
    listener, address = listen(host, port)
    tell(f"The console is at {address}{PATH}/ (Ctrl-C stops it)")
    if opens:  # on a thread, as some browsers do not return until they are closed
        threading.Thread(target=webbrowser.open, args=(f"{address}{PATH}/",), daemon=True).start()
    config = uvicorn.Config(alone(stack, access), log_level="warning", timeout_graceful_shutdown=5)
    with contextlib.suppress(KeyboardInterrupt):  # uvicorn raises the signal again once it has stopped
        uvicorn.Server(config).run([listener])
