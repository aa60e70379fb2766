"""Running a route's local models in the number format that its certificate was made with.

A model gives slightly different scores in bfloat16 and in float32, and each processor has its own default.
"""

from __future__ import annotations

from collections.abc import Callable

from mstack.config import Endpoint, Route
from mstack.providers.base import Provider
from mstack.runtime.hub import in_precision


def route_in_precision(route: Route, precision: str | None) -> Route:
    """The route with its checking models named for that precision. With None it is left as it is."""
    if precision is None:
        return route
    checkers = {role: in_precision(name, precision) for role, name in route.checkers.local_models.items()}
    head = route.tiny_prm
    embedder = head and head.embedder and in_precision(head.embedder, precision)
    return route.model_copy(
        update={
            "checkers": route.checkers.model_copy(update=checkers),
            "tiny_prm": head and head.model_copy(update={"embedder": embedder}),
        }
    )


def providers_in_precision(
    provider_for: Callable[[Endpoint], Provider], precision: str | None
) -> Callable[[Endpoint], Provider]:
    """`provider_for`, except that a `local/` model runs in that precision."""

    def provider(endpoint: Endpoint) -> Provider:
        if precision and endpoint.model.startswith("local/"):
            endpoint = endpoint.model_copy(update={"model": in_precision(endpoint.model, precision)})
        return provider_for(endpoint)

    return provider
