"""Writing a report: one HTML page, with its JSON beside it."""

from __future__ import annotations

import json
from pathlib import Path

from mstack.cli import show
from mstack.errors import InputError
from mstack.files import write_whole
from mstack.report import page
from mstack.report.wording import Json


def checked(out: Path) -> Path:
    if out.suffix.lower() not in (".html", ".htm") or out.with_suffix(".json").name == "run.json":
        raise InputError(f"--out must end in .html, and its .json must not replace a run.json: {out}.")
    return out


def write_page(out: Path, template: str, summary: Json) -> None:
    try:
        checked(out).parent.mkdir(parents=True, exist_ok=True)
        write_whole(out, page(summary, template).encode(errors="replace"))
        write_whole(out.with_suffix(".json"), json.dumps(summary, indent=1).encode() + b"\n")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    show.problem(f"Wrote {out} and {out.with_suffix('.json')}.")
