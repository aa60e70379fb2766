"""The endpoints of the Progress and Certificate pages, and of the report."""

from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import Field

from mstack.console.context import Form, InScope, Json, Scope, admin, body_as
from mstack.learn.certify.policies import NeedsConsent, Policies
from mstack.report.compliance import compliance_page
from mstack.serve.guards import Refusal

router = APIRouter(dependencies=[Depends(admin)])


class Activation(Form):
    id: str = Field(max_length=100)
    yes: bool = False  # to a certificate that is looser than the route's own cap


class Rollback(Form):
    id: str = Field(max_length=100)  # the one that the page showed as active


@router.get("/progress")
def progress(scope: InScope) -> Json:
    """Say what is certified so far, and what more labels would buy."""
    return scope.climb.progress().to_dict()


@router.get("/certificates")
def certificates(scope: InScope) -> Json:
    """List the route's certificates, newest first, with the route's own cap."""
    found = [one for one in _policies(scope).list(scope.name) if one["kind"] == scope.kind]
    route, active = scope.route, _active(scope)
    is_watched = route.watch_drift and any(one["status"] == "active" for one in found)
    return {
        "certificates": sorted(found, key=lambda one: one["time"], reverse=True),
        "active": active,
        "drift": scope.stack.engine.certificates.alarm(active) if active and is_watched else None,
        "alpha": route.aim.alpha,
        "delta": route.aim.delta,
        "is_shadow": route.mode == "shadow",
    }


@router.post("/certificates", dependencies=[Depends(body_as(Form))])
def certify(scope: InScope) -> Json:
    """Store a certificate for what the labels have shown so far. It is not yet active."""
    report = scope.climb.certify()
    return {"id": report.id, "reason": report.reason}


@router.post("/certificates/activate")
def activate(scope: InScope, body: Annotated[Activation, Depends(body_as(Activation))]) -> Json:
    """Put a certificate in force."""
    if body.id not in [one["id"] for one in certificates(scope)["certificates"]]:
        raise Refusal(404, "This route has no certificate with that id.")
    try:
        return _policies(scope).activate(body.id, body.yes)
    except NeedsConsent as error:
        raise Refusal(409, str(error), "needs_consent") from None


@router.post("/certificates/rollback")
def rollback(scope: InScope, body: Annotated[Rollback, Depends(body_as(Rollback))]) -> Json:
    """Go back to what was in force before. A page that is out of date cannot go back a second step."""
    if body.id != _active(scope):
        raise Refusal(409, "That certificate is no longer the active one. Nothing was changed.")
    return _policies(scope).rollback(scope.name, scope.kind)


@router.get("/report")
def report(scope: InScope) -> Json:
    """Return the report for compliance, as one HTML file."""
    return {"html": compliance_page(scope.climb)}


def _policies(scope: Scope) -> Policies:
    return Policies(scope.stack.engine, scope.stack.config)


def _active(scope: Scope) -> str | None:
    return scope.stack.log.registry.active(scope.name, scope.kind)
