"""A worker: one process that keeps its models loaded, and runs requests with the driver's log."""

from __future__ import annotations

import asyncio
import functools
import logging
import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from mstack.assembly import StackEngine
from mstack.cluster.channel import Channel, RemoteCall, RemoteLog, RemoteLoggingHandler, RemoteProvider
from mstack.cluster.connection import set_variables
from mstack.config import Endpoint, Route
from mstack.errors import ConfigError, MStackError
from mstack.evaluate import plugins
from mstack.learn.identity import changed, manifest
from mstack.loop.engine import Caller
from mstack.providers.base import Provider
from mstack.request import Request, content_hash
from mstack.runtime.clock import is_batch_work
from mstack.runtime.threads import compute, hand_over
from mstack.stack import find_home
from mstack.store.log import Log, Logged
from mstack.version import __version__


@dataclass(frozen=True)
class Job:
    """What a worker needs to give the results that the driver would."""

    route: Route
    documents: dict[str, str | Path]  # those that rows share
    folder: str  # where relative paths start
    variables: dict[str, str | None]
    name: str = "default"  # of the route, whose certificate may pin a precision

    def parts(self) -> dict[str, str]:
        """Return the versions and hashes that must be the same on each machine, as this one finds them."""
        own = {"M-Stack version": __version__, "documents": content_hash(self.documents)}
        return own | manifest(self.route)


class _WorkerEngine(StackEngine):
    """An engine that runs local models itself, and leaves the log and hosted models to the driver."""

    def __init__(self, channel: Channel) -> None:
        super().__init__(find_home(), log=cast(Log, RemoteLog(channel)))  # the home holds only the index
        self._remote_provider = functools.cache(functools.partial(RemoteProvider, channel))

    def provider(self, endpoint: Endpoint) -> Provider:
        is_local = endpoint.model.startswith("local/")
        return super().provider(endpoint) if is_local else self._remote_provider(endpoint)

    async def write(self, entry: Logged) -> None:
        await asyncio.to_thread(self.log.add, *entry)  # the driver groups its workers' rows


class Worker:
    """The Ray actor. It returns M-Stack's errors, so an error that is raised is Ray's own or a bug."""

    def __init__(self) -> None:
        self._engine: StackEngine | None = None

    @functools.cached_property
    def _channel(self) -> Channel:
        return Channel()  # on first use, as Ray makes the object before its event loop runs

    async def next_calls(self) -> list[RemoteCall]:
        """Wait for calls that the driver should make, and return them."""
        return await self._channel.next_calls()

    async def resolve(self, number: int, data: bytes) -> None:
        """Take the driver's pickled reply to the call with this number."""
        self._channel.resolve(number, data)

    async def prepare(self, job: Job, parts: dict[str, str]) -> MStackError | None:
        """Load the job's plug-ins and documents. Return an error if this node's `parts` differ."""
        logger = logging.getLogger("mstack")
        logger.addHandler(RemoteLoggingHandler(self._channel))
        logger.setLevel(logging.INFO)
        set_variables(job.variables)
        with suppress(OSError):  # it matters only for relative paths, and those are compared next
            os.chdir(job.folder)
        try:
            await hand_over(self._prepare(self._channel, job, parts))
        except MStackError as error:
            return ConfigError(
                f"The Ray worker on {socket.gethostname()} cannot run this batch. {error} "
                "Each node needs the same M-Stack, and the same documents and plug-ins at the same paths."
            )
        return None

    async def _prepare(self, channel: Channel, job: Job, parts: dict[str, str]) -> None:
        route = job.route
        await compute(plugins.load_all, route)
        if different := changed(parts, await compute(job.parts)):
            raise ConfigError(f"These differ from the driver's: {', '.join(different)}.")
        self._engine = await asyncio.to_thread(_WorkerEngine, channel)
        if job.documents:
            route = await asyncio.to_thread(self._engine.certificates.with_precision, job.name, route)
            await self._engine.index.ready(job.documents, route.embedder, route.passages)

    async def serve(self, id: str, request: Request, name: str, route: Route) -> dict[str, Any] | MStackError:
        """Run one request, and return its result as a dict, or its error."""
        assert self._engine
        is_batch_work.set(True)
        try:
            result, _ = await hand_over(self._engine.decide(request, name, route, Caller(id)))
        except MStackError as error:
            return error
        return result.to_dict()

    async def finish(self) -> None:
        """Wait for the background recordings and probes of the requests that were served."""
        assert self._engine
        await hand_over(self._engine.finish_background())
