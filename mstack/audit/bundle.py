"""The evidence for a period, as one ZIP file."""

from __future__ import annotations

import json
import os
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from mstack.audit.verify import latest, verdict_on
from mstack.errors import InputError
from mstack.store import chain, tables
from mstack.store.keys import PUBLIC_FILE, Public
from mstack.store.log import Log
from mstack.store.tables import decisions, feedback, proposals, recorded, requests, streamed

VERSION = 1

_GROUP = ("route", "mode", "certificate", "alpha", "delta")
_COUNTED = (
    *("emitted", "unchecked", "withheld", "failed"),
    *("drawn_labels", "drawn_wrong", "drawn_ungraded", "other_labels", "other_wrong"),
)


def export(log: Log, key: Public | None, out: Path, since: str, until: str) -> dict[str, Any]:
    """Write the ZIP file and return its summary. If that fails, no partial file is left."""
    try:
        file = os.fdopen(
            os.open(out, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600), "wb"
        )
    except OSError as error:
        raise InputError(f"Cannot make {out}: {error.strerror}.") from None
    try:
        with file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as bundle, log.snapshot() as db:
            return _fill(bundle, db, key, since, until)
    except BaseException:
        out.unlink()
        raise


def _fill(
    bundle: zipfile.ZipFile, db: sql.Connection, key: Public | None, since: str, until: str
) -> dict[str, Any]:
    def lines(name: str, rows: Iterable[Mapping[Any, Any]]) -> None:
        with bundle.open(f"{name}.jsonl", "w", force_zip64=True) as file:
            for row in rows:
                file.write(chain.canonical(dict(row)).encode() + b"\n")

    in_period = sql.and_(requests.c.time >= since, requests.c.time < until)
    own = sql.select(requests.c.id).where(in_period)
    for table in (tables.calibrations, tables.signatures, tables.activations, tables.attempts, tables.events):
        lines(table.name, db.execute(streamed(table.select())).mappings())
    # One that never took effect explains no decision, and may hold the text of a request from another time.
    took_effect = proposals.c.id.in_(
        sql.select(decisions.c.proposal).filter_by(move="approve").correlate(None)
    )
    is_of_then = (proposals.c.time >= since) & (proposals.c.time < until)
    proposed = sql.select(proposals.c.id).where(took_effect | is_of_then)
    inside: dict[sql.Table, sql.Select[Any]] = {
        requests: own,
        feedback: sql.select(feedback.c.id).where(feedback.c.request_id.in_(own)),
        tables.labels: sql.select(tables.labels.c.id).where(tables.labels.c.request_id.in_(own)),
        tables.ladders: sql.select(tables.ladders.c.id),
        proposals: proposed,
        decisions: sql.select(decisions.c.id).where(decisions.c.proposal.in_(proposed)),
    }
    for table, ids in inside.items():
        rows = recorded(table).where(table.c.id.in_(ids.correlate(None))).order_by(table.c.time)
        lines(table.name, db.execute(streamed(rows)).mappings())
    lines("chain", _records(db, inside))
    verdict, last = verdict_on(db, key), latest(db)
    summary = {
        "version": VERSION,
        "since": since or None,
        "until": until if until != "9" else None,
        "records": verdict.records,
        "problems": verdict.problems,
        "outcomes": _outcomes(db, in_period),
    }
    if key:
        bundle.writestr(PUBLIC_FILE, key.pem)
    bundle.writestr("checkpoint.json", last.model_dump_json() if last else "null")
    bundle.writestr("summary.json", json.dumps(summary, indent=2))
    return summary


def _records(db: sql.Connection, inside: Mapping[sql.Table, sql.Select[Any]]) -> Iterable[Mapping[Any, Any]]:
    """Yield the whole chain, which holds no text. Only the rows that are in the bundle get their salts."""
    given = {chain.subject(table, id) for table, ids in inside.items() for id in db.scalars(ids)}
    with_text = tuple(f"{table.name}/" for table in inside)
    for one in db.execute(streamed(tables.chain.select().order_by(tables.chain.c.seq))).mappings():
        is_private = one["subject"].startswith(with_text) and one["subject"] not in given
        yield {**one, "salt": None if is_private else one["salt"]}


def _outcomes(db: sql.Connection, in_period: sql.ColumnElement[bool]) -> list[dict[str, Any]]:
    """Count the decisions and labels of each route and certificate, beside the certificate's cap.

    Labels of random draws are counted apart, as only they estimate the risk.
    """

    def last_label(*sources: str) -> Any:
        query = sql.select(feedback.c.correct).where(
            feedback.c.request_id == requests.c.id, feedback.c.source.in_(sources)
        )
        return (
            query.where(feedback.c.correct.is_not(None))
            .order_by(feedback.c.id.desc())
            .limit(1)
            .scalar_subquery()
        )

    row, counts = requests.c, defaultdict[tuple[Any, ...], Counter[str]](Counter)
    is_drawn = sql.exists().where(feedback.c.request_id == row.id, feedback.c.source == "review")
    labels = last_label("review"), last_label("user", "file", "queue", "ladder")
    query = sql.select(row.route, row.request["mode"].as_string(), row.action, row.result, is_drawn, *labels)
    for route, mode, action, result, was_drawn, drawn, other in db.execute(streamed(query.where(in_period))):
        promise = result.get("guarantee") or {}
        tally = counts[route, mode, *map(promise.get, _GROUP[2:])]
        if action != "emit" or not result.get("checked"):
            tally[{"emit": "unchecked", "abstain": "withheld"}.get(action, "failed")] += 1
            continue
        tally.update(emitted=1, drawn_ungraded=int(was_drawn and drawn is None))
        for source, right in (("drawn", drawn), ("other", other)):
            if right is not None:
                tally.update({f"{source}_labels": 1, f"{source}_wrong": int(not right)})
    return [
        dict(zip(_GROUP, group, strict=True)) | {name: tally[name] for name in _COUNTED}
        for group, tally in counts.items()
    ]
