"""Listing, activating and rolling back certificates, for the command line and the console."""

from __future__ import annotations

import builtins
from typing import Any

from mstack.config import Config, Route
from mstack.errors import InputError, StoreError
from mstack.learn.engine import LearningEngine
from mstack.learn.proposals import proposing
from mstack.store.registry import HAND, Entry


class NeedsConsent(InputError):
    """A certificate promises less than its route asks for, so activating it takes an explicit yes."""


class Policies:
    """The stored certificates of a config's routes. Each is described by a dict of JSON data."""

    def __init__(self, engine: LearningEngine, config: Config) -> None:
        self._engine, self._config, self._registry = engine, config, engine.log.registry

    def list(self, route: str | None = None) -> builtins.list[dict[str, Any]]:
        """Return the certificates of one route, or of all, oldest first."""
        found = []
        for entry in self._registry.entries(route and self._config.route(route)[0]):
            try:
                found.append(self._about(entry))
            except StoreError:  # the others must still be listed, to find one to go back to
                found.append({**entry._asdict(), "status": "damaged"})
        return found

    def show(self, id: str) -> dict[str, Any]:
        """Return the certificate whose id starts with `id`."""
        return self._about(self._registry.find(id))

    def activate(self, id: str, yes: bool = False) -> dict[str, Any]:
        """Put a certificate in force, and return it. A looser one raises NeedsConsent without a `yes`."""
        about = self.show(id)
        if about["is_looser"] and not yes:
            risk = self._config.route(about["route"])[1].aim
            raise NeedsConsent(
                f"This certificate caps wrong {about['cap']} at {100 * about['alpha']:g}% with delta="
                f"{about['delta']:g}. The route asks for {100 * risk.alpha:g}% of {risk.cap} with delta="
                f"{risk.delta:g}."
            )
        proposing.policy(self._engine, about["id"], HAND, HAND)
        return self.show(about["id"])

    def rollback(self, route: str | None = None, kind: str | None = None) -> dict[str, Any]:
        """Undo a route's latest activation. The `id` now in force is None for the threshold policy."""
        name, kind, _ = self.active(route, kind)
        return {"route": name, "kind": kind, "id": self._registry.rollback(name, kind)}

    def active(self, route: str | None = None, kind: str | None = None) -> tuple[str, str, str]:
        """Return the route's name, and the kind and id of its one active certificate."""
        name, kinds = self._config.route(route)[0], [kind] if kind else ["answer", "check"]
        found = [(name, one, id) for one in kinds if (id := self._registry.active(name, one))]
        if len(found) > 1:
            raise InputError(
                f"The route '{name}' has a policy for answer and one for check. Choose with --kind."
            )
        if not found:
            raise InputError(f"The route '{name}' has no active policy.")
        return found[0]

    def _about(self, entry: Entry) -> dict[str, Any]:
        """A certificate's summary with its status, which says if a change has voided it."""
        certificates, route = self._engine.certificates, self._route(entry.route)
        calibration = certificates.load(entry.id)
        status = "active" if self._registry.active(entry.route, entry.kind) == entry.id else "inactive"
        moved = calibration.voided_by(route) if route else []
        if moved := moved + ["labels"] * certificates.is_withdrawn(entry.id):
            status += f", and void: the {' and the '.join(moved)} changed. mstack calibrate renews it"
        is_looser = bool(route and calibration.is_looser(route))
        head = {"id": entry.id, "time": entry.time[:19], "status": status, "is_looser": is_looser}
        return head | calibration.summary()

    def _route(self, name: str) -> Route | None:
        """A route with its approved changes, or None if the config no longer has it."""
        is_known = name in ("default", *self._config.routes)
        return self._engine.changes.applied(*self._config.route(name)) if is_known else None
