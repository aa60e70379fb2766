"""The log of requests and feedback, in SQLite. docs/log.md describes the format."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from filelock import FileLock

from mstack.errors import InputError, StoreError

VERSION = 1

_schema = sql.MetaData()
_meta = sql.Table(
    "meta",
    _schema,
    sql.Column("key", sql.String, primary_key=True),
    sql.Column("value", sql.String, nullable=False),
)
_requests = sql.Table(
    "requests",
    _schema,
    sql.Column("id", sql.String, primary_key=True),
    sql.Column("time", sql.String, nullable=False, index=True),
    sql.Column("kind", sql.String, nullable=False),
    sql.Column("route", sql.String, nullable=False, index=True),
    sql.Column("model", sql.String),
    sql.Column("policy", sql.String, nullable=False),
    sql.Column("action", sql.String, nullable=False),
    sql.Column("confidence", sql.Float),
    sql.Column("total_tokens", sql.Integer, nullable=False),
    sql.Column("cost", sql.Float),
    sql.Column("request", sql.JSON, nullable=False),
    sql.Column("result", sql.JSON, nullable=False),
)
_feedback = sql.Table(
    "feedback",
    _schema,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("request_id", sql.ForeignKey("requests.id"), nullable=False, index=True),
    sql.Column("time", sql.String, nullable=False),
    sql.Column("source", sql.String, nullable=False),
    sql.Column("correct", sql.Boolean),
    sql.Column("reference", sql.JSON(none_as_null=True)),
)


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._engine: sql.Engine | None = None
        self._opening = threading.Lock()

    def open(self) -> None:
        """Make sure that the log can be written, before anything is paid for."""
        with self._opening, self._errors():
            if self._engine is not None and self.path.exists():
                return
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            # No pool: a connection that is kept open must not cross a fork.
            url = sql.URL.create("sqlite", database=str(self.path))
            engine = sql.create_engine(url, poolclass=sql.NullPool, connect_args={"timeout": 30})
            with FileLock(self.path.with_suffix(".lock")), engine.begin() as db:
                known = sql.inspect(db).has_table("meta")
                version = db.scalar(sql.select(_meta.c.value).filter_by(key="version")) if known else None
                if version not in (None, str(VERSION)):
                    raise StoreError(
                        f"{self.path} has format version {version}, and this M-Stack reads {VERSION}. "
                        "Upgrade M-Stack."
                    )
                if version is None:
                    db.exec_driver_sql("PRAGMA journal_mode=WAL")
                    _schema.create_all(db)
                    db.execute(_meta.insert().values(key="version", value=str(VERSION)))
            self._engine = engine

    def add(self, kind: str, request: dict[str, Any], result: dict[str, Any]) -> None:
        """Store one request. The columns repeat the parts of `result` that queries filter on."""
        row = {name: result.get(name) for name in ("id", "route", "model", "policy", "action", "confidence")}
        row |= {name: result["usage"][name] for name in ("total_tokens", "cost")}
        with self._transaction() as db:
            db.execute(
                _requests.insert().values(time=_now(), kind=kind, request=request, result=result, **row)
            )

    def add_feedback(
        self, request_id: str, source: str, correct: bool | None, reference: list[str] | None
    ) -> None:
        self.get(request_id)
        row = {"request_id": request_id, "source": source, "correct": correct, "reference": reference}
        with self._transaction() as db:
            db.execute(_feedback.insert().values(time=_now(), **row))

    def get(self, request_id: str) -> dict[str, Any]:
        """A request's row, with its feedback in the order given."""
        with self._transaction() as db:
            row = db.execute(_requests.select().filter_by(id=request_id)).mappings().first()
            if row is None:
                raise InputError(f"No request has the id '{request_id}' in {self.path}.")
            feedback = db.execute(
                _feedback.select().filter_by(request_id=request_id).order_by(_feedback.c.id)
            )
            return {**row, "feedback": [dict(entry) for entry in feedback.mappings()]}

    def votes(self, route: str, latest: int) -> list[dict[str, int]]:
        """How the paths voted in a route's latest requests."""
        return [votes for (votes,) in self._latest(route, latest, _requests.c.request["votes"]) if votes]

    def questions(self, route: str, latest: int) -> list[str]:
        """The questions of a route's latest requests, each once."""
        rows = self._latest(route, latest, _requests.c.request["question"])
        return list(dict.fromkeys(question for (question,) in rows if question))

    def judged_steps(self, route: str, latest: int) -> list[tuple[str, list[dict[str, Any]]]]:
        """For each draft that the judge scored step by step, the question and those steps."""
        found = {}
        for asked, trace in self._latest(
            route, latest, _requests.c.request["question"], _requests.c.result["trace"]
        ):
            for event in trace:
                if steps := [
                    s for s in event.get("steps", ()) if s["by"] == "judge" and s["start"] is not None
                ]:
                    found[asked, event["draft"]] = steps
        return [(asked, steps) for (asked, _), steps in found.items()]

    def _latest(self, route: str, count: int, *columns: Any) -> list[tuple[Any, ...]]:
        query = sql.select(*columns).where(_requests.c.route == route).order_by(_requests.c.time.desc())
        with self._transaction() as db:
            return list(map(tuple, db.execute(query.limit(count))))

    @contextmanager
    def _transaction(self) -> Iterator[sql.Connection]:
        self.open()
        assert self._engine is not None
        with self._errors(), self._engine.begin() as db:
            yield db

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sql.exc.SQLAlchemyError, OSError) as error:
            cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
            raise StoreError(f"Cannot use the log at {self.path}: {cause}.") from None


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
