"""Telling a wrapped client's user about calls that generate text and that M-Stack does not check."""

from __future__ import annotations

import functools
import re
import warnings
from typing import Any

from mstack.config import Route
from mstack.errors import InputError

# Calls that name a model and bring back no text of its making.
_NO_TEXT = re.compile(
    r"/(?:v1/)?(?:embeddings|moderations|images|videos|audio|fine_tuning|assistants|organizations?|agents$"
    r"|agents/[^/]+$|responses/(?:input_tokens|compact)|messages/count_tokens)"
)
# Calls that start a model writing, and need not name it.
_STARTS_A_MODEL = re.compile(
    r"/(?:v1/)?(?:batches|messages/batches|threads/(?:.+/)?runs(?:/.+/submit_tool_outputs)?|(?:realtime|live)/.+"
    r"|(?:agents/|chatkit/)?sessions(?:/.+/events)?|(?:deployments|agents/automations)/.+/(?:run|invocations))"
)
_SOCKETS = ("responses", "realtime")  # the SDK's resources that can also be reached over a WebSocket


class UncheckedWarning(UserWarning):
    """A wrapped client made a call that generates text, and M-Stack did not check it."""


class Unchecked:
    """Warns once of each kind of unchecked call, or refuses it if the route says so."""

    def __init__(self, route: Route) -> None:
        self._route, self._told = route, set[str]()

    def post(self, path: str, body: object) -> None:
        """Take note of a call that M-Stack passes on, if it generates text."""
        fields = body if isinstance(body, dict) else {}
        is_textless = _NO_TEXT.match(path) or _NO_TEXT.match(str(fields.get("endpoint")))
        if not is_textless and ("model" in fields or _STARTS_A_MODEL.fullmatch(path)):
            self.call("calls to " + re.sub(r"/[a-z]+_\w*\d\w*", "/ID", path))

    def call(self, what: str) -> None:
        if self._route.on_unchecked == "raise":
            raise InputError(f"M-Stack cannot check {what}, and the route has on_unchecked: raise.")
        if what not in self._told:
            self._told.add(what)
            message = f"M-Stack does not check {what}. To refuse them, set on_unchecked: raise on the route."
            warnings.warn(message, UncheckedWarning, stacklevel=5)

    def watching_sockets(self, plain: type) -> dict[str, Any]:
        """Properties for a client's subclass, whose resources take note of a WebSocket before it opens."""

        def watch(resource: Any, name: str) -> Any:
            for inner in _SOCKETS if name == "beta" else ():
                if hasattr(resource, inner):
                    watch(getattr(resource, inner), inner)
            if connect := getattr(resource, "connect", None):

                def noted(*args: Any, **options: Any) -> Any:
                    self.call(f"WebSocket connections of {name}")
                    return connect(*args, **options)

                resource.connect = noted
            return resource

        def watched(name: str) -> Any:
            return functools.cached_property(lambda client: watch(getattr(plain, name).func(client), name))

        return {name: watched(name) for name in (*_SOCKETS, "live", "beta") if hasattr(plain, name)}
