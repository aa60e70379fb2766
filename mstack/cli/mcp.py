"""`mstack mcp`. What would fail every call is found before it serves."""

from __future__ import annotations

import asyncio
import signal
from argparse import Namespace

from mstack.errors import InputError
from mstack.stack import Stack


def run(args: Namespace) -> None:
    try:
        from mstack.serve import mcp
    except ImportError:  # also the SDK's version 1, which has other names
        raise InputError(
            "mstack mcp needs version 2 of the mcp package: run pip install '.[mcp]' in M-Stack's folder."
        ) from None
    stack = Stack.from_config(args.config)
    server = mcp.create(stack, args.route, args.model, args.docs or ())
    for path in args.docs or stack.config.route(args.route)[1].docs:
        if (
            not path.exists()
        ):  # indexing waits for the first call, as a client gives the handshake little time
            raise InputError(f"{path} does not exist.")
    stack.log.ready()
    # The SDK reads on a thread that no interrupt can end. The log takes a sudden stop, as it does a crash.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_DFL)
    asyncio.run(mcp.serve(server, stack))
