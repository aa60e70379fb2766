"""`mstack.wrap`: a copy of an OpenAI or Anthropic client whose answers go through M-Stack.

Every method of those SDKs that answers ends in the client's `post`, so that is all that is replaced. The
reply is then handed back to the SDK as an HTTP response, and it makes its own objects of it as usual.

This module relies on the SDKs' internals: the `post_parser`, `extra_json` and `idempotency_key` options of
`post`, the raw-response header, and Anthropic's `prepare_request_data`. A test fails if they change.
"""

from __future__ import annotations

import asyncio
import functools
import json
import os
import sys
from types import ModuleType
from typing import Any, TypeVar

from mstack.config import Endpoint, Route
from mstack.errors import InputError, MStackError, OutOfTime
from mstack.integrations import flows
from mstack.integrations.connection import UNLIMITED, Connection
from mstack.integrations.dialects import CHAT, MESSAGES, RESPONSES, Dialect
from mstack.integrations.exchange import Exchange
from mstack.integrations.unchecked import Unchecked
from mstack.integrations.upstream import ClientProvider, ClientUpstream
from mstack.learn.engine import LearningEngine
from mstack.providers.replies import Json

Client = TypeVar("Client")

_RAW = "x-stainless-raw-response"  # the header by which the SDK asks itself for a raw response
# For each SDK: its client's name, its APIs, the prefix of its models in a route, and its usual address.
_SDKS = {
    "openai": ("OpenAI", (CHAT, RESPONSES), "openai/", "https://api.openai.com/v1"),
    "anthropic": ("Anthropic", (MESSAGES,), "litellm/anthropic/", "https://api.anthropic.com"),
}
_OF_THE_BYTES = ("content-length", "content-encoding", "content-type", "transfer-encoding", "connection")


def wrap(client: Client, engine: LearningEngine, name: str, route: Route) -> Client:
    """Return a copy of a client, or of a LangChain model that holds two, whose answers the route serves."""
    given: Any = client
    if hasattr(given, "root_client") and hasattr(given, "root_async_client"):
        own = {}
        for kind in ("client", "async_client"):
            if root := getattr(given, f"root_{kind}"):
                own[f"root_{kind}"] = wrap(root, engine, name, route)
                own[kind] = own[f"root_{kind}"].chat.completions
        return given.model_copy(update=own)  # type: ignore[no-any-return]
    for sdk in filter(None, map(sys.modules.get, _SDKS)):
        kind = _SDKS[sdk.__name__][0]
        if isinstance(client, getattr(sdk, kind) | getattr(sdk, f"Async{kind}")):
            return _Wrapping(sdk, engine, name, route).of(client)  # type: ignore[no-any-return]
    raise InputError(
        "wrap takes an OpenAI or Anthropic client, sync or async, or LangChain's ChatOpenAI, "
        f"not {type(client).__name__}."
    )


class _Wrapping:
    """What the calls of one wrapped client share."""

    def __init__(self, sdk: ModuleType, engine: LearningEngine, name: str, route: Route) -> None:
        self.sdk, self.engine, self.name, self.route = sdk, engine, name, route
        self.kind, dialects, self._prefix, self._usual_url = _SDKS[sdk.__name__]
        self._dialects = {dialect.path: dialect for dialect in dialects}
        self._unchecked = Unchecked(route)
        # By process, as a forked child inherits no locks. A provider remembers what its server refuses.
        self._provider = functools.cache(
            lambda to, dialect, pid: ClientProvider(to.model.removeprefix(self._prefix), to)
        )

    def of(self, client: Any) -> Any:
        plain = getattr(type(client), "unwrapped", type(client))

        def post(wrapped: Any, path: str, **call: Any) -> Any:
            return self._post(wrapped, functools.partial(plain.post, wrapped, path), path, call)

        copy = client.copy()
        # A class and not an attribute, so that `with_options` gives a wrapped client too.
        own = {"post": post, "unwrapped": plain, **self._unchecked.watching_sockets(plain)}
        copy.__class__ = type(plain.__name__, (plain,), own)
        return copy

    def _post(self, client: Any, send: Any, path: str, call: Json) -> Any:
        options, path = dict(call.get("options") or {}), path.partition("?")[0]
        given = call.get("body")
        body = {**given, **(options.get("extra_json") or {})} if isinstance(given, dict) else None
        body = body and {name: value for name, value in body.items() if not isinstance(value, self.sdk.Omit)}
        dialect = self._dialects.get(path)
        field = dialect and body is not None and dialect.uncheckable(body)
        if dialect and body is not None and not field:
            return _Call(self, client, send, dialect, body, call).run()
        self._unchecked.call(f"responses that have {field}") if field else self._unchecked.post(path, body)
        if extra := options.get("extra_json"):
            call = call | {
                "options": options | {"extra_json": {k: v for k, v in extra.items() if k != "mstack"}}
            }
        return send(**call)

    def upstream(
        self, client: Any, model: object, dialect: Dialect, connection: Connection
    ) -> ClientUpstream:
        """The caller's own model, through the caller's client, on the route's other settings."""
        url = str(client.base_url.copy_with(userinfo=b"")).rstrip("/")
        endpoint = Endpoint.model_construct(
            model=f"{self._prefix}{model}",
            # So that a route which names the same model, with no address, has the same manifest.
            base_url=None if url == self._usual_url else url,
            concurrency=UNLIMITED,
            retries=0,
        )
        own = endpoint.model_dump(exclude={"price"} if endpoint.model == self.route.model else None)
        route = self.route.model_copy(update=own | {"paths": ()})
        provider = self._provider(endpoint, dialect, os.getpid())
        provider.queues_limits = client.max_retries > 0  # the SDK retries all else
        return ClientUpstream(self.engine, route, dialect, connection, provider, is_callers=True)


class _Call:
    """One answering call on a wrapped client, from its arguments to the SDK's reply object."""

    def __init__(
        self, wrapping: _Wrapping, client: Any, send: Any, dialect: Dialect, body: Json, call: Json
    ) -> None:
        self._wrapping, self._client, self._send, self._dialect = wrapping, client, send, dialect
        self._sdk, self._call = wrapping.sdk, call
        self._is_async = isinstance(client, getattr(self._sdk, f"Async{wrapping.kind}"))
        if self._sdk.__name__ == "anthropic":  # which turns its models and files into JSON only as it sends
            from anthropic._utils._prepare import prepare_request_data

            body = prepare_request_data(body | {"mstack": None}, location="body") | {
                "mstack": body.get("mstack")
            }
        self._body = _copied(body)

    def run(self) -> Any:
        return self._run_async() if self._is_async else self._run_sync()

    def _run_sync(self) -> Any:
        parts = self._begin(None)
        return self._as_sdk_reply(parts.next(), parts)

    async def _run_async(self) -> Any:
        parts = self._begin(asyncio.get_running_loop())
        return await self._as_sdk_reply(await parts.anext(), parts)

    def _begin(self, loop: asyncio.AbstractEventLoop | None) -> Any:
        from mstack.integrations.parts import Parts  # which imports the HTTP library

        given, wrapping = self._call.get("options") or {}, self._wrapping
        options = {
            k: v for k, v in given.items() if k not in ("post_parser", "extra_json", "idempotency_key")
        }
        options["headers"] = {k: v for k, v in (given.get("headers") or {}).items() if k.lower() != _RAW}
        self._connection = Connection(self._sdk, self._client, self._send, options, loop)
        self._upstream = wrapping.upstream(
            self._client, self._body.get("model"), self._dialect, self._connection
        )
        self._exchange = Exchange(wrapping.engine, wrapping.name, self._dialect, self._body, self._upstream)
        return Parts(functools.partial(flows.run, self._exchange), self._dialect, self._as_sdk_error, loop)

    def _as_sdk_error(self, error: MStackError) -> Exception:
        """Return the error that the SDK raised, or else one that is both the SDK's kind and M-Stack's."""
        import httpx2

        if self._connection.failure and self._upstream.route.model in str(error):
            return self._connection.failure
        request = httpx2.Request("POST", self._client.base_url.join(self._dialect.path[1:]))
        status = 400 if isinstance(error, InputError) else 500
        theirs: type[Exception] = (
            self._sdk.BadRequestError if status == 400 else self._sdk.InternalServerError
        )
        theirs = self._sdk.APITimeoutError if isinstance(error, OutOfTime) else theirs
        fields = {
            "message": str(error),
            "request": request,
            "response": httpx2.Response(status, request=request),
        }
        fields |= {"status_code": status, **dict.fromkeys(("body", "code", "param", "type", "request_id"))}
        both: Exception = type(type(error).__name__, (theirs, type(error)), {"__init__": Exception.__init__})(
            str(error)
        )
        both.__dict__ |= fields | error.__dict__
        return both

    def _as_sdk_reply(self, first: Json | None, parts: Any) -> Any:
        """Have the SDK parse the reply from a mock HTTP response, and attach the results as `mstack`."""
        import httpx2

        exchange, id = self._exchange, self._exchange.pending.id
        headers = {"x-request-id": id, "request-id": id} | {
            name: value for name, value in exchange.headers.items() if name.lower() not in _OF_THE_BYTES
        }
        is_a_stream = bool(self._body.get("stream"))
        headers |= {
            "x-mstack-id": id,
            "content-type": "text/event-stream" if is_a_stream else "application/json",
        }
        content: Json = (
            {"stream": parts.after(first)} if is_a_stream else {"content": json.dumps(first).encode()}
        )
        transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, **content))
        kind, http = ("Async", httpx2.AsyncClient) if self._is_async else ("", httpx2.Client)
        echo = getattr(self._sdk, kind + self._wrapping.kind)(
            api_key="none",
            base_url=self._client.base_url,
            max_retries=0,
            http_client=http(transport=transport),
        )
        is_early = self._upstream.route.mode == "shadow" or (
            is_a_stream and self._upstream.route.release != "checked"
        )
        options = self._call.get("options") or {}
        parse = options.get("post_parser")

        def parser(reply: Any) -> Any:
            reply = parse(reply) if callable(parse) else reply
            reply.mstack = exchange.pending if is_early else exchange.results[0]
            if exchange.results[1:]:
                for choice, result in zip(getattr(reply, "choices", ()), exchange.results, strict=False):
                    choice.mstack = result
            return reply

        kept = {"headers": options.get("headers") or {}, "post_parser": parser}
        return echo.post(self._dialect.path, **self._call | {"body": {}, "options": kept})


def _copied(data: Any) -> Any:
    """A copy of a body's lists and mappings, as the caller may change its messages before the decision."""
    if isinstance(data, dict):
        return {name: _copied(value) for name, value in data.items()}
    return list(map(_copied, data)) if isinstance(data, list | tuple) else data
