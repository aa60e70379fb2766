"""Who may use the console, and for what.

A key travels in a header and never in a cookie, so another site cannot make a browser send it.
"""

from __future__ import annotations

import hashlib
import hmac
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from fastapi import Request

from mstack.errors import InputError
from mstack.serve.guards import Refusal, is_loopback

Role = Literal["admin", "reviewer"]

VARIABLES: dict[Role, str] = {"admin": "MSTACK_ADMIN_KEYS", "reviewer": "MSTACK_REVIEWER_KEYS"}
LONGEST_NAME = 60
_SHORTEST_KEY = 16


@dataclass(frozen=True)
class Person:
    """Someone who uses the console. Without keys they have no name here, and give their own."""

    role: Role
    name: str | None = None


@dataclass(frozen=True)
class Access:
    """The people who may sign in, by the hash of their key. With none, it is open to this machine alone."""

    people: dict[bytes, Person] = field(default_factory=dict, repr=False)

    @classmethod
    def from_environment(cls, api_keys: Sequence[str] = ()) -> Access:
        """Read the keys, each as `name:key`. Raise InputError if one is malformed, short or used twice."""
        people: dict[bytes, Person] = {}
        for role, variable in VARIABLES.items():
            for entry in filter(str.strip, os.environ.get(variable, "").split(",")):
                name, _, key = (part.strip() for part in entry.partition(":"))
                if not (key and 0 < len(name) <= LONGEST_NAME):
                    raise InputError(f"Write each entry of {variable} as name:key, and part them by commas.")
                if len(key) < _SHORTEST_KEY or not key.isascii() or len(key.split()) > 1:
                    raise InputError(
                        f"Each key in {variable} needs at least {_SHORTEST_KEY} ASCII characters, no spaces."
                    )
                if _digest(key) in people or key in api_keys:
                    raise InputError(
                        f"A key in {variable} is used twice. Each person and program needs its own."
                    )
                people[_digest(key)] = Person(role, name)
        return cls(people)

    def person_of(self, request: Request) -> Person:
        """Return who sent a request. Raise Refusal if it comes from another site or lacks a valid key."""
        from_elsewhere = Refusal(403, "The console takes no requests from another site.")
        if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            raise from_elsewhere
        if not self.people:
            if not is_loopback(
                request.url.hostname or ""
            ):  # a web page whose name was pointed at this machine
                raise Refusal(403, "This console has no keys, so it answers only as localhost.")
            if request.headers.get("origin") not in (None, f"http://{request.headers.get('host')}"):
                raise from_elsewhere
            return Person("admin")
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        digest = _digest(given.strip())
        found = [person for own, person in self.people.items() if hmac.compare_digest(own, digest)]
        if scheme.lower() != "bearer" or not found:
            raise Refusal(401, "That key is not one of this console's.", "invalid_key")
        return found[0]


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
