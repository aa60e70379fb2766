"""Starting the server. A fault that would fail every request is reported before it listens."""

from __future__ import annotations

import contextlib
import gc
import os
import socket
from collections.abc import Callable

import uvicorn
from uvicorn.loops.auto import auto_loop_factory

from mstack.errors import InputError
from mstack.integrations import shadow
from mstack.loop.engine import require_installed
from mstack.loop.moves import retriever
from mstack.runtime.threads import make_loop_with, wait
from mstack.serve.app import DRAIN_S, create
from mstack.serve.guards import is_loopback
from mstack.stack import Stack

_SHORTEST_KEY = 16


def run(
    stack: Stack, host: str, port: int, max_in_progress: int, tell: Callable[[str], None], warms: bool = True
) -> None:
    """Validate the API keys, prepare each route, and serve until interrupted.

    `tell` is called with a line that gives the server's address. With `warms`, the local models load at
    once, and else with the first request that needs them.
    """
    keys = os.environ.get("MSTACK_API_KEYS", "").replace(",", " ").split()
    if not (keys or is_loopback(host)):
        raise InputError(f"To listen on {host}, set MSTACK_API_KEYS to one or more keys, parted by commas.")
    if any(len(key) < _SHORTEST_KEY or not key.isascii() for key in keys):
        raise InputError(f"Each key in MSTACK_API_KEYS needs at least {_SHORTEST_KEY} ASCII characters.")
    if not max_in_progress:
        raise InputError("--queue must be at least 1.")
    make_loop_with(auto_loop_factory())  # the faster uvloop, where uvicorn would use it too
    stack.log.open()
    for name in stack.config.routes or ["default"]:
        route = stack.engine.changes.applied(*stack.config.route(name))
        require_installed(name, route)
        for endpoint in filter(
            None, (route.endpoint(), route.judge, *(path.endpoint() for path in route.paths))
        ):
            stack.engine.provider(endpoint)
        if route.docs or route.beliefs:
            wait(stack.aindex(route=name))
        if route.retriever:
            wait(retriever.load(route.retriever))
    app = create(stack, keys, max_in_progress, warms)
    listener, address = listen(host, port)
    tell(f"Serving at {address}/v1")
    # What is loaded by now stays, and a request's objects are freed as it ends. Sweeping them took a fifth
    # of a busy server's time.
    gc.freeze()
    gc.set_threshold(100_000)
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=DRAIN_S)
    with contextlib.suppress(KeyboardInterrupt):  # uvicorn raises the signal again once it has drained
        uvicorn.Server(config).run([listener])
    shadow.leave_unfinished()  # they have had their time, in the app's shutdown


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """Return a listening socket and its address. Raise InputError if the port cannot be had."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}.") from None
    # Else each reply on a kept connection waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
