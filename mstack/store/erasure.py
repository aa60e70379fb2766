"""Taking users' and models' text out of the log, wherever it was copied to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sql

from mstack.store import chain, registry, rotation, tables
from mstack.store.database import Database
from mstack.store.keys import Key
from mstack.store.tables import HAS_TEXT, draws, feedback, kept, requests

Json = dict[str, Any]

_BATCH = 200  # requests in a transaction, so that a server is never kept waiting long
# What stays is listed, so that a field which is added later cannot keep text by oversight.
_OF_A_REQUEST = ("stakes", "votes", "mode", "owner", "models", "whole", "measures", "group")
_OF_A_RESULT = (
    "id",
    "route",
    "model",
    "policy",
    "action",
    "confidence",
    "raw_confidence",
    "directive",
    "checked",
    "signals",
    "usage",
    "guarantee",
)
_OF_A_MOVE = ("move", "k", "confidence", "signals", "tokens", "seconds", "values")


def without_text(request: Json, result: Json) -> tuple[Json, Json]:
    """Return a log row's request and result with only the fields that hold no text."""
    trace = [chain.only(move, *_OF_A_MOVE) for move in result.get("trace", ())]
    return (
        chain.only(request, *_OF_A_REQUEST) | {"erased": True, "question": "", "audited": False},
        chain.only(result, *_OF_A_RESULT) | {"claims": chain.bare_claims(result), "trace": trace},
    )


def erase(database: Database, which: sql.ColumnElement[bool]) -> int:
    """Erase the text of the requests that match `which`, and return how many there were."""
    key, erased = database.key, 0
    while rows := database.select(requests.select().where(which, HAS_TEXT).limit(_BATCH)):
        with database.writing() as db:
            for row in rows:
                request, result = without_text(row.request, row.result)
                _replace(db, key, requests, row.id, request=request, result=result, behaviour=None)
                for label in db.execute(tables.labels.select().filter_by(request_id=row.id)).all():
                    if label.data:  # the verdict stays, and the reviewer's note goes
                        _replace(db, key, tables.labels, label.id, data={})
                labels = sql.select(feedback.c.id).filter_by(request_id=row.id)
                for id in db.scalars(labels.where(feedback.c.reference.is_not(None))).all():
                    _replace(db, key, feedback, id, reference=None)
            _erase_copies(db, rows)
            _erase_beliefs(db, key, [row.id for row in rows])
        erased += len(rows)
    with database.transaction() as db:
        database.backend.scrub(db)
    return erased


def _replace(db: sql.Connection, key: Key, table: sql.Table, id: object, **values: object) -> None:
    """Overwrite a row's text and record that. The record does not vouch for a row that was tampered with."""
    signers = rotation.signers(db, key.public)
    event = chain.ERASED if chain.is_intact(db, signers, table, id) else chain.EDITED
    db.execute(table.update().filter_by(id=id).values(**values))
    db.execute(tables.chain.update().filter_by(subject=chain.subject(table, id)).values(salt=None))
    chain.add(db, key, table, [id], event)


def _erase_beliefs(db: sql.Connection, key: Key, ids: Sequence[str]) -> None:
    """Withdraw and erase the beliefs learnt from these requests: each version, and each decision's reason."""
    for one in registry.withdraw(db, key, [registry.belief_key(id) for id in ids]):
        _replace(db, key, tables.proposals, one.id, data={"erased": True})
        for decision in one.decisions:
            if decision.reason:
                _replace(db, key, tables.decisions, decision.id, data={})


def _erase_copies(db: sql.Connection, rows: Sequence[Any]) -> None:
    """Delete the draws, recordings, contexts and traffic statistics that hold these requests' text."""
    ids, questions = [row.id for row in rows], {row.request.get("question") for row in rows}
    db.execute(draws.delete().where(draws.c.request_id.in_(ids)))
    db.execute(kept.delete().where(sql.or_(*(kept.c.key.like(f"recording/%/{id}-%") for id in ids))))
    contexts = {row.request.get("context") for row in rows} - {None}
    context = requests.c.request["context"].as_string()
    in_use = sql.select(context).where(context.in_(contexts))
    db.execute(kept.delete().where(kept.c.key.in_(contexts), kept.c.key.not_in(in_use)))
    # Novelty was measured against these. Without them its recordings are void, and so is the guarantee.
    for name, traffic in db.execute(kept.select().where(kept.c.key.like("known/%"))).all():
        if questions.intersection(traffic["questions"]):
            recordings_id = name.split("/")[1]
            db.execute(
                kept.delete().where((kept.c.key == name) | kept.c.key.like(f"recording/%/{recordings_id}/%"))
            )
