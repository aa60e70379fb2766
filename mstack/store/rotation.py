"""Replacing the signing key, and finding all the keys of a log from any one of them.

A rotation is an event in the chain. The old key and the new both sign it, with the record that it follows, so
trust passes from one to the other in either direction. A retired key's signature counts only up to there.
"""

from __future__ import annotations

import itertools
import math
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sql
from pydantic import BaseModel, Field, ValidationError

from mstack.errors import InputError
from mstack.files import write_whole
from mstack.store import chain, keys, tables
from mstack.store.keys import Key, Public, Signers
from mstack.store.tables import events, meta

_EVENT = {"route": "", "kind": "key", "name": "rotation"}


class Rotation(BaseModel):
    """The facts of a rotation's event: the last record before it, both public keys and their signatures."""

    seq: int = Field(ge=0, lt=2**63)
    hash: str
    old: str
    new: str
    by_old: str = ""
    by_new: str = ""

    @property
    def message(self) -> str:
        """The text that both keys sign."""
        return f"mstack rotation {self.seq} {self.hash}\n{self.old}{self.new}"

    def is_signed(self) -> bool:
        """Whether both of the keys that it names have signed it."""
        pairs = (Public.parse(self.old), self.by_old), (Public.parse(self.new), self.by_new)
        return all(key and key.signed(self.message, signature) for key, signature in pairs)


def key_in_force(db: sql.Connection) -> str | None:
    """Return the public key, in PEM, that the log asks its writers to use. It is a hint, and no proof."""
    pem: str | None = db.scalar(sql.select(meta.c.value).filter_by(key="public_key"))
    return pem


def set_key_in_force(db: sql.Connection, pem: str | None) -> None:
    """Name the public key that the log's writers must use from now on."""
    db.execute(meta.update().filter_by(key="public_key").values(value=pem))


def rotations(db: sql.Connection) -> list[tuple[int, Rotation | None]]:
    """Return the id of each rotation's event, oldest first, with its facts unless they are malformed."""

    def parsed(facts: str) -> Rotation | None:
        try:
            return Rotation.model_validate_json(facts)
        except ValidationError:
            return None

    query = sql.select(events.c.id, sql.cast(events.c.facts, sql.Text)).filter_by(**_EVENT)
    return [(id, parsed(facts)) for id, facts in db.execute(query.order_by(events.c.id))]


def signers(db: sql.Connection, trusted: Public | None) -> Signers:
    """Return a trusted key, with the keys before and after it that signed rotations link it to."""
    if trusted is None:
        return Signers([])
    signed = [one for _, one in rotations(db) if one and one.is_signed()]
    line = [trusted.pem]
    for one in signed:
        if one.old == line[-1] and one.new not in line:
            line.append(one.new)
    for one in reversed(signed):
        if one.new == line[0] and one.old not in line:
            line.insert(0, one.old)
    ends = {(one.old, one.new): one.seq for one in signed}
    terms: list[tuple[Public, float]] = []
    last = math.inf
    for pem, successor in reversed(list(itertools.zip_longest(line, line[1:]))):
        # No term ends after the next one. Else a retired key could make up a predecessor that never retires.
        last = min(last, ends.get((pem, successor), math.inf))
        if key := trusted if pem == trusted.pem else Public.parse(pem):
            terms.insert(0, (key, last))
    return Signers(terms)


def hand_over(db: sql.Connection, old: Key, home: Path) -> Key:
    """Put the next key in force, and return it. The transaction must hold the lock.

    The next key is on disk before the log names it, so a crash at any point loses neither.
    """
    path = keys.next_key_path(home)
    if path.exists() and keys.load_key(path).public.pem == old.public.pem:  # the last rotation was cut short
        move_into_place(home, old)
    if not (path.exists() or keys.is_home_made()):
        raise InputError(
            "MSTACK_SIGNING_KEY names the key, so the next one is yours to make. On each server, put the "
            f"same new key at {path}, such as from: openssl genpkey -algorithm ed25519"
        )
    new = keys.load_key(path, may_create=True)
    if any(new.public.pem == key.pem for key, _ in signers(db, old.public).terms):
        raise InputError(
            f"The key at {path} has signed this log already. If it is the key in force, move it to "
            f"{keys.key_path(home)}. A rotation needs a new one."
        )
    seq, hash = chain.end(db)
    facts = Rotation(seq=seq, hash=hash, old=old.public.pem, new=new.public.pem)
    facts.by_old, facts.by_new = old.sign(facts.message), new.sign(facts.message)
    _sign_again(db, old.public, new)
    chain.insert(db, new, events, facts=facts.model_dump(), **_EVENT)
    set_key_in_force(db, new.public.pem)
    return new


def move_into_place(home: Path, key: Key) -> None:
    """Let the files in the home follow a rotation that is committed. That deletes the old private key."""
    if keys.is_home_made():
        keys.next_key_path(home).replace(keys.key_path(home))
    with suppress(OSError):  # the old one still verifies the whole log
        write_whole(home / keys.PUBLIC_FILE, key.public.pem.encode())


def _sign_again(db: sql.Connection, old: Public, new: Key) -> None:
    """Give the new key's signature to each policy, proposal, decision, ladder and label with the old one's.

    A server checks these one at a time, and takes only the key in force. So a retired key steers nothing.
    """
    policies = sql.select(tables.calibrations.c.data, tables.signatures)
    for one in db.execute(policies.join_from(tables.calibrations, tables.signatures)).all():
        if old.signed(message := chain.POLICY + one.data, one.signature):
            update = tables.signatures.update().filter_by(calibration=one.calibration)
            db.execute(update.values(signature=new.sign(message)))
    record = tables.chain.c
    for table in (tables.proposals, tables.decisions, tables.ladders, tables.labels):
        own = sql.select(sql.literal(f"{table.name}/") + sql.cast(table.c.id, sql.String))
        for one in db.execute(tables.chain.select().where(record.subject.in_(own))).all():
            if old.signed(message := chain.checkpoint(one.seq, one.hash), one.signature):
                db.execute(tables.chain.update().filter_by(seq=one.seq).values(signature=new.sign(message)))
