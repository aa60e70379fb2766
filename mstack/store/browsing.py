"""Paging through a route's requests and searching them, newest first.

The log has no index of words, which would be one more copy of the text to erase. So a search reads the rows
in order, a bounded number at a time, and says where to go on. The newest matches come at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sql

from mstack.store.database import Database
from mstack.store.ladders import UNDONE
from mstack.store.tables import labels, recorded, requests

MOST_READ = 4000  # rows, in one call
_FIRST_READ = 250  # a common word needs no more

_row = requests.c
_NEWEST_FIRST = (_row.time.desc(), _row.id.desc())


class Place(NamedTuple):
    """A request's place in the order of the log."""

    time: str
    id: str


class Page(NamedTuple):
    """The ids of the requests that were found, and how far the search came."""

    ids: list[str]
    read: int  # how many requests were looked at
    last: Place | None  # where to go on from, or None at the end of the log


def count(database: Database, route: str) -> int:
    """Return the number of a route's requests."""
    return int(database.select(sql.select(sql.func.count()).where(_row.route == route))[0][0])


def rows(database: Database, ids: Sequence[str]) -> list[dict[str, Any]]:
    """Return the rows of these requests in the order given, without their feedback."""
    found = {row.id: row._asdict() for row in database.select(recorded(requests).where(_row.id.in_(ids)))}
    return [found[id] for id in ids if id in found]


def labelled(database: Database, **where: str) -> dict[str, list[dict[str, Any]]]:
    """Return the labels that stand, by request id, with the request that was labelled last first."""
    latest, found = dict[tuple[str, str], Any](), dict[str, list[dict[str, Any]]]()
    for row in database.select(labels.select().filter_by(**where).order_by(labels.c.id.desc())):
        if latest.setdefault((row.task, row.reviewer), row) is row and row.verdict != UNDONE:
            label = {"reviewer": row.reviewer, "verdict": row.verdict, "time": row.time, "task": row.task}
            found.setdefault(row.request_id, []).append(label | {"note": row.data.get("note", "")})
    return found


def search(
    database: Database, route: str, words: str, action: str | None, after: Place | None, most: int
) -> Page:
    """Find up to `most` requests older than `after`, with this action and each of the words, in any case.

    The words are sought in the question, the reply and any withheld draft.
    """
    wanted, ids, read = words.casefold().split(), list[str](), 0
    texts = [_row.request["question"], _row.result["text"], _row.result["draft"]] if wanted else []
    query = sql.select(_row.time, _row.id, _row.action, *(text.as_string() for text in texts))
    query = query.where(_row.route == route).order_by(*_NEWEST_FIRST)
    for size in (_FIRST_READ, MOST_READ - _FIRST_READ):
        older = (
            [_row.time <= after.time, sql.or_(_row.time < after.time, _row.id < after.id)] if after else []
        )
        found = database.select(query.where(*older).limit(size))
        for time, id, ended, *own in found:
            if action in (None, ended) and _holds(wanted, own):
                if len(ids) == most:
                    return Page(ids, read, after)
                ids.append(id)
            after, read = Place(time, id), read + 1
        if len(found) < size:
            return Page(ids, read, None)
    return Page(ids, read, after)


def _holds(words: list[str], texts: list[str | None]) -> bool:
    text = "\n".join(filter(None, texts)).casefold()
    return all(word in text for word in words)
