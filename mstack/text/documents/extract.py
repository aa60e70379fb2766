"""Reading a file into the model of a document. Citation offsets index exactly its text."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from mstack.errors import InputError
from mstack.files import decode, read_bytes
from mstack.text.documents.grids import Refused
from mstack.text.documents.model import EXTRACTION, Content
from mstack.text.documents.readers import kinds, ocr, worker
from mstack.text.documents.statements import is_tabbed, statements

FILE_LIMIT = 50 * 2**20
SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst", ".csv", ".tsv", ".json", ".jsonl", *kinds.SUFFIXES)


def extract(file: str | os.PathLike[str]) -> str:
    """Return the text of a file, which is what the offsets of its citations index.

    A text file is decoded and has Unix line ends. HTML, PDF, Word, Excel and PowerPoint become Markdown.
    See documents.md.

    Args:
        file: The file's path.

    Raises:
        InputError: The file cannot be read, is over a limit, is damaged or encrypted, or is a scan and OCR
            is not installed.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("hours.html").write_text("<p>We open at <b>nine</b>.</p>")
        >>> mstack.extract("hours.html")
        'We open at nine.'
    """
    return read(Path(file)).text


def read(path: Path) -> Content:
    """Read a file into the model of a document. Raise InputError if none of it can be read."""
    data, suffix = read_bytes(path, FILE_LIMIT), path.suffix.lower()
    try:
        if kinds.is_plain(data, suffix):
            return parse(data, suffix, None)
        return Content.from_json(worker.call(_parsed_as_json, data, suffix, ocr.language()))
    except Refused as error:
        raise InputError(f"{path} {error}") from None


def parse(data: bytes, suffix: str, language: str | None) -> Content:
    """Read a file's bytes in this process, with OCR in `language` if one is given. Raises Refused."""
    if kinds.is_plain(data, suffix):
        return _plain(data, suffix)
    content = kinds.content(data, suffix, language)
    if content.unread and not content.statements:
        raise Refused(f"holds no text that can be read ({content.unread[0]}).")
    return content


def _parsed_as_json(data: bytes, suffix: str, language: str | None) -> dict[str, Any]:
    return parse(data, suffix, language).as_json()


def fingerprint() -> str:
    """What reading depends on besides the file. A cache of contents is stale when this changes."""
    return f"{EXTRACTION}/{ocr.language() or ''}"


def _plain(data: bytes, suffix: str) -> Content:
    try:
        text = decode(data, "")
    except InputError as error:
        raise Refused(str(error).strip()) from None
    if suffix == ".json" and text.strip():
        try:
            json.JSONDecoder(strict=False).raw_decode(text.strip())
        except json.JSONDecodeError as error:
            raise Refused(f"is not valid JSON: {error.msg} at line {error.lineno}.") from None
        except (RecursionError, ValueError):
            raise Refused("is nested too deeply, or holds a number too long to read.") from None
    is_csv = suffix in (".csv", ".tsv", ".xls") or (suffix in (".txt", ".text") and is_tabbed(text))
    return Content(text, statements(text, is_csv))
