"""The hash chain. Each record holds no user's text, and commits to a row that may.

hash = SHA-256(the previous hash + the record), and the signature is of `checkpoint(seq, hash)`. A signature
costs microseconds, so every record has one, and there is never an unsigned tail to rewrite.
"""

from __future__ import annotations

import hashlib
import json
import math
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sql

from mstack.store import tables
from mstack.store.keys import Key, Public, Signers

VERSION = 1
FIRST = "0" * 64  # in place of the first record's previous hash
POLICY = "mstack policy\n"  # before a policy's JSON, so that no other signature can pass for one
ERASED, EDITED = "erased", "erased after an edit"  # the only events that may follow a row's first
COVERED = (
    *(tables.calibrations, tables.activations, tables.proposals, tables.decisions),
    *(tables.requests, tables.feedback, tables.events, tables.ladders, tables.labels),
)
_OF_A_CITATION = ("doc_id", "start", "end", "sha256", "extraction")  # not its place, which may be a heading

Row = Mapping[Any, Any]


def canonical(data: object) -> str:
    """Return data as JSON in the one spelling that is hashed."""
    return json.dumps(data, sort_keys=True, separators=(",", ":"))


def linked(previous: str, record: str) -> str:
    """Return a record's hash, given the hash before it."""
    return hashlib.sha256((previous + record).encode()).hexdigest()


def checkpoint(seq: object, hash: object) -> str:
    """Return the text that is signed for the record with this number and hash."""
    return f"mstack checkpoint {seq} {hash}"


def digest(row: Row, salt: str) -> str:
    """Return a row's salted hash. Erasing removes the salt, so that a guess at the text cannot be tested."""
    return linked(salt, canonical(dict(row)))


def subject(table: sql.Table, id: object) -> str:
    """Return the name by which records refer to a row, such as `feedback/12`."""
    return f"{table.name}/{id}"


def end(db: sql.Connection) -> tuple[int, str]:
    """Return the number and the hash of the last record."""
    record = tables.chain.c
    last = db.execute(sql.select(record.seq, record.hash).order_by(record.seq.desc()).limit(1)).first()
    return (last.seq, last.hash) if last else (0, FIRST)


def add(db: sql.Connection, key: Key, table: sql.Table, ids: Sequence[Any], event: str = "added") -> None:
    """Append a signed record for each of these rows, as it now is. The transaction must hold the lock."""
    (seq, hash), records = end(db), []
    query = tables.recorded(table).where(table.c.id.in_(ids)).order_by(table.c.time, table.c.id)
    for row in db.execute(query).mappings().all():
        seq, salt, name = seq + 1, secrets.token_hex(16), subject(table, row["id"])
        head = {"version": VERSION, "seq": seq, "time": tables.now(), "subject": name, "event": event}
        facts = {} if event in (ERASED, EDITED) else _facts(table, row)
        record = canonical(head | {"digest": digest(row, salt), "facts": facts})
        hash = linked(hash, record)
        signed = {"hash": hash, "signature": key.sign(checkpoint(seq, hash))}
        records.append({"seq": seq, "subject": name, "record": record, "salt": salt} | signed)
        if table is tables.calibrations:
            signature = key.sign(POLICY + row["data"])
            db.execute(tables.signatures.insert().values(calibration=row["id"], signature=signature))
    db.execute(tables.chain.insert(), records)


def insert(db: sql.Connection, key: Key, table: sql.Table, /, **row: Any) -> None:
    """Add a row and its record. The transaction must hold the lock."""
    add(db, key, table, tables.inserted(db, table, [row]))


def unrecorded(db: sql.Connection, table: sql.Table) -> Sequence[Any]:
    """Return the ids of a table's rows that have no record, oldest first."""
    name = sql.literal(f"{table.name}/") + sql.cast(table.c.id, sql.String)
    query = sql.select(table.c.id).where(~sql.exists().where(tables.chain.c.subject == name))
    return db.scalars(query.order_by(table.c.time)).all()


def adopt(db: sql.Connection, key: Key) -> int:
    """Give records to the rows of a log from before the chain, and return how many there were."""
    found = [(table, id) for table in COVERED for id in unrecorded(db, table)]
    for table, id in found:
        add(db, key, table, [id], "adopted")
    return len(found)


def problem(db: sql.Connection, record: Any) -> str | None:
    """Return what is wrong with a record's row, going by that record alone, or None if they match."""
    name, _, written = str(record.subject).partition("/")
    try:
        (table,) = (table for table in COVERED if table.name == name)
        id = table.c.id.type.python_type(written)
        if (row := db.execute(tables.recorded(table).filter_by(id=id)).mappings().first()) is None:
            return f"The row {record.subject}, of record {record.seq}, was removed."
        # Of two equal keys Python reads the last and SQLite the first, so the text has to be checked too.
        texts = (sql.cast(column, sql.Text) for column in table.c if isinstance(column.type, sql.JSON))
        for text in db.execute(sql.select(sql.null(), *texts).select_from(table).filter_by(id=id)).one():
            json.loads(text or "null", object_pairs_hook=_no_key_twice)
        said = json.loads(record.record)
        if said["event"] == EDITED:
            return f"The row {record.subject} did not match its record when it was erased."
        if digest(row, record.salt) == said["digest"]:
            return None
    except (KeyError, TypeError, ValueError):  # an edit need not leave valid JSON
        pass
    return f"The row {record.subject} is not what record {record.seq} says: one of them was edited."


def _no_key_twice(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise ValueError


def is_intact(db: sql.Connection, key: Public | Signers, table: sql.Table, id: object) -> bool:
    """Whether a row matches its last record, and that record is signed. The rest of the chain is not read."""
    own = tables.chain.select().filter_by(subject=subject(table, id)).order_by(tables.chain.c.seq.desc())
    if not (last := db.execute(own).first()):
        return False
    previous = db.scalar(sql.select(tables.chain.c.hash).filter_by(seq=last.seq - 1)) or FIRST
    signers = key if isinstance(key, Signers) else Signers([(key, math.inf)])
    message = checkpoint(last.seq, linked(str(previous), str(last.record)))
    return signers.signed(message, last.signature, last.seq) and not problem(db, last)


def _facts(table: sql.Table, row: Row) -> dict[str, Any]:
    """Return what a record states openly about its row. None of it is a user's text."""
    facts = {name: row[name] for name in row.keys() - {"request", "result", "reference", "data"}}
    if table is not tables.requests:
        return facts
    result = row["result"]
    return facts | {
        **only(row["request"], "models", "mode"),
        "guarantee": result.get("guarantee"),
        "moves": [only(event, "move", "k", "confidence", "tokens") for event in result.get("trace", ())],
        "claims": bare_claims(result),
    }


def bare_claims(result: Row) -> list[dict[str, Any]]:
    """Return a result's claims and their citations, without any text."""
    return [
        only(claim, "start", "end", "verdict", "score")
        | {"citations": [only(cited, *_OF_A_CITATION) for cited in claim["citations"]]}
        for claim in result.get("claims", ())
    ]


def only(data: Row, *names: str) -> dict[str, Any]:
    """Return the entries of `data` that have these names."""
    return {name: data[name] for name in names if name in data}
