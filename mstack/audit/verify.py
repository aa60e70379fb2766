"""Verifying the chain, and the rows that it commits to, with the public key alone."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import sqlalchemy as sql
from pydantic import BaseModel, Field, ValidationError

from mstack.errors import InputError
from mstack.files import read_text
from mstack.store import chain, rotation, tables
from mstack.store.keys import Public, Signers
from mstack.store.log import Log

_MOST_PROBLEMS = 100


class Checkpoint(BaseModel):
    """The chain's last record at some time. Kept elsewhere, it shows whether the end was cut off later."""

    version: Literal[1] = 1
    seq: int = Field(ge=-(2**63), lt=2**63)  # what a database can be asked for
    hash: str
    signature: str

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        try:
            return cls.model_validate_json(read_text(path, 2**20))
        except ValidationError:
            raise InputError(f"{path} is not a version 1 file from mstack audit checkpoint.") from None


@dataclass(frozen=True)
class Verdict:
    """The outcome of verifying a log: how many records it has, and what is wrong with it."""

    records: int
    problems: list[str]  # the first hundred

    @property
    def is_intact(self) -> bool:
        return not self.problems


def latest(db: sql.Connection) -> Checkpoint | None:
    last = db.execute(tables.chain.select().order_by(tables.chain.c.seq.desc()).limit(1)).first()
    return Checkpoint(seq=last.seq, hash=last.hash, signature=last.signature) if last else None


def verify(log: Log, key: Public | None, earlier: Checkpoint | None) -> Verdict:
    with log.snapshot() as db:
        return verdict_on(db, key, earlier)


def verdict_on(db: sql.Connection, key: Public | None, earlier: Checkpoint | None = None) -> Verdict:
    signers = rotation.signers(db, key)
    found = itertools.chain(
        _checkpoint_problems(db, signers, earlier) if earlier else (),
        _rotation_problems(db, signers),
        _chain_problems(db, signers),
        _row_problems(db, signers),
    )
    records = db.scalar(sql.select(sql.func.count()).select_from(tables.chain)) or 0
    return Verdict(records, list(itertools.islice(found, _MOST_PROBLEMS)))


def _checkpoint_problems(db: sql.Connection, key: Signers, earlier: Checkpoint) -> Iterator[str]:
    """Yield a problem if the log no longer holds the record that an earlier checkpoint names."""
    now = db.scalar(sql.select(tables.chain.c.hash).filter_by(seq=earlier.seq))
    if not key.signed(chain.checkpoint(earlier.seq, earlier.hash), earlier.signature, earlier.seq):
        yield "The checkpoint was not signed with this key."
    elif now is None:
        yield f"The log no longer has record {earlier.seq}, which the checkpoint names: its tail was cut."
    elif now != earlier.hash:
        yield f"Record {earlier.seq} is not the checkpoint's: the log was cut or rewritten at or before it."


def _rotation_problems(db: sql.Connection, key: Signers) -> Iterator[str]:
    """Yield each rotation that is forged, or whose keys vouched for another history than this one."""
    terms = {(public.pem, last) for public, last in key.terms}
    for id, one in rotation.rotations(db):
        if not (one and (one.old, one.seq) in terms and one.is_signed()):
            yield f"The rotation events/{id} is not signed by two keys that lead to this one."
        elif (db.scalar(sql.select(tables.chain.c.hash).filter_by(seq=one.seq)) or chain.FIRST) != one.hash:
            yield f"Record {one.seq} is not the one that the rotation events/{id} followed."


def _chain_problems(db: sql.Connection, key: Signers) -> Iterator[str]:
    """Yield each break in the chain: a record that is missing, edited, moved or wrongly signed."""
    seq, previous = 0, chain.FIRST
    for one in db.execute(tables.streamed(tables.chain.select().order_by(tables.chain.c.seq))):
        if one.seq != seq + 1:
            yield f"Records {seq + 1} to {one.seq - 1} were removed."
        elif chain.linked(previous, str(one.record)) != one.hash:
            yield f"Record {one.seq} was edited or moved, or the one before it was."
        elif not key.signed(chain.checkpoint(one.seq, one.hash), one.signature, one.seq):
            yield f"Record {one.seq} was not signed with this key."
        elif json.loads(one.record)["subject"] != one.subject:
            yield f"Record {one.seq} is filed under another row."
        seq, previous = one.seq, str(one.hash)


def _row_problems(db: sql.Connection, key: Signers) -> Iterator[str]:
    """Yield each row that does not match its last record. Only erasing a row may add a second record."""
    records, other = tables.chain, tables.chain.alias()
    same_row = sql.exists().where(other.c.subject == records.c.subject)
    for one in db.execute(
        tables.streamed(records.select().where(~same_row.where(other.c.seq > records.c.seq)))
    ):
        if problem := chain.problem(db, one):
            yield problem
    for one in db.execute(
        tables.streamed(records.select().where(same_row.where(other.c.seq < records.c.seq)))
    ):
        if f'"event":"{chain.ERASED}"' not in str(one.record):
            yield f"Record {one.seq} signs the row {one.subject} again, and it is no plain erasure."
    for table in chain.COVERED:
        for id in chain.unrecorded(db, table):
            yield f"The row {chain.subject(table, id)} has no record."
    labels, asked = tables.feedback.c, tables.requests.c
    own = sql.select(labels.id).join_from(tables.feedback, tables.requests)
    for id in db.scalars(own.where(labels.route.is_distinct_from(asked.route))):
        yield f"The row {chain.subject(tables.feedback, id)} is not filed under its request's route."
    policies = sql.select(tables.calibrations, tables.signatures.c.signature)
    for policy in db.execute(policies.outerjoin_from(tables.calibrations, tables.signatures)):
        if not key.signed(chain.POLICY + str(policy.data), policy.signature):
            yield f"The signature of the policy {policy.id} fails."
