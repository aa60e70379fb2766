"""Telling a file's format from its bytes, as a name often lies, and choosing its reader."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator
from importlib import import_module

from mstack.errors import InputError
from mstack.text.documents.grids import Refused
from mstack.text.documents.model import Content
from mstack.text.documents.readers.blocks import Block, compose

ARCHIVE_LIMIT = 250 * 2**20  # bytes that the parts of an Office file may expand to
PARTS_LIMIT = 50_000

_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<!doctype html|<html|<table|<meta)", re.IGNORECASE)
_NAMES = {
    "word": ("Word file", ".docx", ".docm", ".dotx", ".doc"),
    "sheets": ("Excel file", ".xlsx", ".xlsm", ".xltx", ".xls", ".xlsb"),
    "slides": ("PowerPoint file", ".pptx", ".pptm", ".ppsx", ".ppt"),
    "pdf": ("PDF", ".pdf"),
    "html": ("web page", ".html", ".htm", ".xhtml"),
}
_UNSUPPORTED = (".odt", ".ods", ".odp", ".rtf", ".pages", ".numbers")  # so that a folder names them
SUFFIXES = (*(suffix for _, *own in _NAMES.values() for suffix in own), *_UNSUPPORTED)
_SAVE_AS = "Save it as .docx, .xlsx, .pptx or PDF."
ENCRYPTED = "is encrypted. Save a copy without a password."


def is_plain(data: bytes, suffix: str) -> bool:
    """Whether a file is read as text. Many programs export tab-separated text under the name .xls."""
    is_marked = data.startswith((_ZIP, _OLE, b"%PDF-", b"{\\rtf"))
    is_markup = data[:200].lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n\0").startswith(b"<")
    return not is_marked and (
        not data or suffix not in SUFFIXES or (suffix == ".xls" and not is_markup and b"\t" in data[:4096])
    )


def content(data: bytes, suffix: str, language: str | None) -> Content:
    """Read a file that is not plain text, with OCR in `language` if one is given. Raises Refused."""
    name = next((own[0] for own in _NAMES.values() if suffix in own), "file")
    try:
        return compose(_blocks(data, suffix, language))
    except InputError as error:
        raise Refused(str(error).strip()) from None
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # a damaged file can fail anywhere in a parser
        raise Refused(
            f"is not a readable {name}, and may be damaged: {str(error)[:200] or type(error).__name__}"
        ) from None


def _blocks(data: bytes, suffix: str, language: str | None) -> Iterator[Block]:
    if data.startswith(_OLE):
        return _old_office(data)
    if data.startswith(_ZIP):
        reader = _office(zipfile.ZipFile(io.BytesIO(data)))
    elif data.startswith(b"%PDF-") or (suffix == ".pdf" and not _PAGE.match(data)):
        from mstack.text.documents.readers import pdf

        return pdf.read(data, language)
    elif suffix in _NAMES["html"] or (suffix in (".doc", ".xls") and _PAGE.match(data)):
        reader = "html"
    elif data.startswith(b"{\\rtf"):
        raise Refused(f"is in Rich Text Format, which is not read. {_SAVE_AS}")
    elif _PAGE.match(data):
        raise Refused(f"is a web page under the name {suffix}, perhaps from a download that failed.")
    else:
        raise Refused(f"is not the kind of file that {suffix} names, or it is damaged. {_SAVE_AS}")
    found: Iterator[Block] = import_module(f"{__package__}.{reader}").read(data)
    return found


def _office(archive: zipfile.ZipFile) -> str:
    """The reader for an archive. zipfile never gives more of a part than the size that is checked here."""
    parts = archive.infolist()
    if sum(part.file_size for part in parts) > ARCHIVE_LIMIT or len(parts) > PARTS_LIMIT:
        raise Refused(f"expands past the limit of {ARCHIVE_LIMIT // 2**20} MiB or {PARTS_LIMIT:,} parts.")
    if any(part.flag_bits & 1 for part in parts):
        raise Refused(ENCRYPTED)
    names = "\n".join(archive.namelist())
    for reader, main in (
        ("word", r"word/document\d*"),
        ("sheets", r"xl/workbook\d*"),
        ("slides", "ppt/presentation"),
    ):
        if found := re.search(rf"^{main}\.xml$", names, re.MULTILINE):
            with archive.open(found[0]) as part:
                if reader != "word" and b'="http://purl.oclc.org/ooxml/' in part.read(2000):
                    raise Refused(f"is in the Strict Open XML format, which is not read. {_SAVE_AS}")
            return reader
    for mark, kind in (
        ("xl/workbook.bin", "a binary Excel workbook"),
        ("content.xml", "an OpenDocument file"),
        (".iwa", "an Apple iWork file"),
    ):
        if mark in names:
            raise Refused(f"is {kind}, which is not read. {_SAVE_AS}")
    raise Refused("is a zip archive with no Word, Excel or PowerPoint document in it. Unpack it.")


def _old_office(data: bytes) -> Iterator[Block]:
    import olefile

    streams = {path[0].lower() for path in olefile.OleFileIO(io.BytesIO(data)).listdir()}
    if "encryptedpackage" in streams:
        raise Refused(ENCRYPTED)
    if streams & {"workbook", "book"}:
        from mstack.text.documents.readers import sheets

        return sheets.read_old(data)
    kind = (
        "Word"
        if "worddocument" in streams
        else "PowerPoint"
        if "powerpoint document" in streams
        else "Office"
    )
    raise Refused(f"is in {kind}'s format from before 2007, which is not read. {_SAVE_AS}")
