"""What the console's endpoints share: the stack, the caller, and the route that a page is about."""

from __future__ import annotations

import functools
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel, ConfigDict, ValidationError

from mstack.config import Route
from mstack.console.access import Access, Person
from mstack.integrations.chat import explained
from mstack.learn.climb import Climb
from mstack.serve import guards
from mstack.serve.guards import Refusal
from mstack.stack import Stack

Json = dict[str, Any]
Kind = Literal["answer", "check"]


class Form(BaseModel):
    """The body of a POST."""

    model_config = ConfigDict(extra="forbid", strict=True)


AnyForm = TypeVar("AnyForm", bound=Form)


class Console:
    """One stack's console: who may use it, and each route's labelling."""

    def __init__(self, stack: Stack, access: Access) -> None:
        self.stack, self.access = stack, access
        self.routes = {**stack.config.routes, "default": stack.config.route("default")[1]}
        self._lock = threading.Lock()
        self._climb = functools.cache(lambda name, kind: Climb(stack.engine, name, self.routes[name], kind))

    def climb(self, name: str, kind: Kind) -> Climb:
        """Return the labelling of one route and kind. It is kept, as it caches what it has read."""
        with self._lock:
            return self._climb(name, kind)


@dataclass(frozen=True)
class Scope:
    """The route, and the kind of its requests, that a call is about."""

    console: Console
    name: str
    kind: Kind

    @property
    def stack(self) -> Stack:
        return self.console.stack

    @property
    def climb(self) -> Climb:
        return self.console.climb(self.name, self.kind)

    @property
    def configured(self) -> Route:
        return self.console.routes[self.name]

    @property
    def route(self) -> Route:
        """The route with its approved changes."""
        return self.stack.engine.changes.applied(self.name, self.configured)


async def console_of(request: Request) -> Console:
    console: Console = request.app.state.console
    return console


async def anyone(request: Request, console: Annotated[Console, Depends(console_of)]) -> Person:
    """Let a reviewer or an admin through."""
    request.state.person = person = console.access.person_of(request)
    return person


async def admin(person: Annotated[Person, Depends(anyone)]) -> Person:
    """Let only an admin through."""
    if person.role != "admin":
        raise Refusal(403, "A reviewer's key can only label.")
    return person


async def _scope(
    console: Annotated[Console, Depends(console_of)], route: str, kind: Kind = "answer"
) -> Scope:
    if route not in console.routes:
        raise Refusal(404, f"There is no route '{route[:100]}'.")
    return Scope(console, route, kind)


def body_as(form: type[AnyForm]) -> Callable[[Request], Awaitable[AnyForm]]:
    """Return a dependency that reads a body under the server's limits. It takes JSON alone."""

    async def read(request: Request) -> AnyForm:
        try:
            return form.model_validate(await guards.json_of(request))
        except ValidationError as error:
            raise explained(error) from None

    return read


Caller = Annotated[Person, Depends(anyone)]
InScope = Annotated[Scope, Depends(_scope)]
