"""The table that this benchmark prints."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from benchmarks.local.versions import RELEASED


class Row(NamedTuple):
    """One measure of both versions. Only some have a target."""

    measure: str
    released: str
    today: str
    target: str = ""
    is_met: bool = False


def lines(rows: Iterable[Row]) -> Iterator[str]:
    """Yield the lines of a Markdown table, each as soon as its row is measured."""
    yield f"| measure | commit {RELEASED} | today | target |"
    yield "|---|---|---|---|"
    for row in rows:
        verdict = row.target and f"{row.target}: {'met' if row.is_met else '**missed**'}"
        yield f"| {row.measure} | {row.released} | {row.today} | {verdict} |"
